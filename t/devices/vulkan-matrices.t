#!/bin/sh
# Cooperative matrices agree with reference.
. "$SHUNT_SOURCE/t/backends/suite.sh"
needs_device vulkan
grep -q '^vulkan .*cooperative matrices' "$work/devices" ||
    skip_all "the driver or this build has no cooperative matrices"
validated suite_passes vulkan --quick --name 'matmuls/*f16' --name 'convs/*f16' --name 'attention/*f16' \
    --name 'symbolic/attention*'
