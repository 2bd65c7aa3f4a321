#!/bin/sh
# Attention is right on cooperative matrices that cannot reduce their rows.
. "$SHUNT_SOURCE/t/backends/suite.sh"
needs_device vulkan
grep -q '^vulkan .*cooperative matrices' "$work/devices" ||
    skip_all "the driver or this build has no cooperative matrices"
export SHIM_HIDES=VK_NV_cooperative_matrix2 LD_PRELOAD=$SHUNT_BUILD/t/devices/.libs/vulkan_shim.so
validated suite_passes vulkan --quick --name 'attention/*f16'
