#!/bin/sh
# The vulkan backend agrees with reference.
. "$SHUNT_SOURCE/t/backends/suite.sh"
validated suite_passes vulkan --quick
