#!/bin/sh
# The opencl backend agrees with reference.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin opencl
"$SHUNT_BUILD/t/backends/compare" opencl brief
