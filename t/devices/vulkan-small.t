#!/bin/sh
# On a device with the lowest limits and no optional feature, vulkan still agrees with reference.
. "$SHUNT_SOURCE/t/backends/suite.sh"
needs_plugin vulkan
export SHIM_SMALL=1 LD_PRELOAD=$SHUNT_BUILD/t/devices/.libs/vulkan_shim.so
may_decline="$may_decline|has no 64-bit integer products"
validated suite_passes vulkan --quick
