#!/bin/sh
# The cpu backend agrees with reference.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin cpu
"$SHUNT_BUILD/t/backends/compare" cpu full
