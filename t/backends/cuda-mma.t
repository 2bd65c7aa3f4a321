#!/bin/sh
# The cuda backend agrees with reference in the attention kernel that it has for other GPUs than Hopper.
. "$SHUNT_SOURCE/t/backends/suite.sh"
suite_passes cuda --set backend.cuda.tensor_cores=mma --op attention --graphs 0 --jobs 4
