#!/bin/sh
# The opencl backend agrees with reference.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin opencl

# PoCL spends most of this test compiling, unless it builds each kernel once and plainly.
export POCL_WORK_GROUP_SPECIALIZATION=0 POCL_WORK_GROUP_METHOD=loops
"$SHUNT_BUILD/t/backends/compare" opencl brief
