#!/bin/sh
# The opencl backend agrees with reference.
. "$SHUNT_SOURCE/t/backends/suite.sh"

# PoCL spends most of this test compiling, unless it builds each kernel once and plainly.
export POCL_WORK_GROUP_SPECIALIZATION=0 POCL_WORK_GROUP_METHOD=loops
suite_passes opencl --quick
