#!/bin/sh
# The cuda backend agrees with reference.
. "$SHUNT_SOURCE/t/backends/suite.sh"
suite_passes cuda --graphs 50 --jobs 4
