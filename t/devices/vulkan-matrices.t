#!/bin/sh
# Cooperative matrices, on the driver that $VULKAN_MATRIX_DRIVER names, such as a recent lavapipe.
. "$SHUNT_SOURCE/t/backends/suite.sh"
[ -n "${VULKAN_MATRIX_DRIVER-}" ] || skip_all "VULKAN_MATRIX_DRIVER names no driver's manifest"
export VK_ICD_FILENAMES=$VULKAN_MATRIX_DRIVER VK_DRIVER_FILES=$VULKAN_MATRIX_DRIVER
needs_device vulkan
grep -q '^vulkan .*cooperative matrices' "$work/devices" ||
    skip_all "the driver or this build has no cooperative matrices"
suite_passes vulkan --quick --name 'matmuls/*f16' --name 'convs/*f16' --name 'attention/*f16'
