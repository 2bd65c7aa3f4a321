#!/bin/sh
# The cpu backend agrees with reference.
. "$SHUNT_SOURCE/t/backends/suite.sh"
suite_passes cpu --flow cpu/fp16
