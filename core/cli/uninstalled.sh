#!/bin/sh
# Runs the command of this build tree, with the tree's plugins.
build=$(dirname "$(readlink -f "$0")")
case :${SHUNT_PLUGIN_PATH-}: in
*:"$build/plugins/.libs":*) ;;
*) export SHUNT_PLUGIN_PATH="${SHUNT_PLUGIN_PATH:+$SHUNT_PLUGIN_PATH:}$build/plugins/.libs" ;;
esac
exec "$build/core/cli/shunt" "$@"
