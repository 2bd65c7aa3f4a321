#!/bin/sh
# The cuda backend agrees with reference.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin cuda
"$SHUNT_BUILD/t/backends/compare" cuda full
