#!/bin/sh
# The opencl backend agrees with reference.
. "$SHUNT_SOURCE/t/backends/suite.sh"

suite_passes opencl --quick
