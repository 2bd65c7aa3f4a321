#!/bin/sh
# Attention is right on matrices that cannot reduce their rows. vulkan-matrices.t has those that can.
. "$SHUNT_SOURCE/t/backends/suite.sh"
needs_device vulkan
grep -q '^vulkan .*cooperative matrices with reductions' "$work/devices" ||
    skip_all "the driver or this build has no matrix reductions to hide"
export SHIM_HIDES=VK_NV_cooperative_matrix2 LD_PRELOAD=$SHUNT_BUILD/t/devices/.libs/vulkan_shim.so
if "$SHUNT" devices | grep -q 'with reductions'; then
    echo "Bail out! the shim did not hide the reductions"
    exit 1
fi
validated suite_passes vulkan --quick --name 'attention/*f16'
