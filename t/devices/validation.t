#!/bin/sh
# The validation that other tests run under is at work: it catches a barrier that is left out.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_device vulkan
VK_LOADER_DEBUG=layer validated "$SHUNT" devices 2>&1 | grep -q 'Insert.*KHRONOS_validation' ||
    skip_all "Vulkan's validation layer is not installed, so no test is validated"

set -- "$SHUNT" test --flow vulkan --name 'random/*' --graphs 3
run validated "$@"
ok "random graphs give no finding" printed "3 passed, 0 failed"
run validated env SHIM_DROPS_BARRIERS=1 LD_PRELOAD="$SHUNT_BUILD/t/devices/.libs/vulkan_shim.so" "$@"
ok "without barriers, a hazard is found and fails the test" refused 1 SYNC-HAZARD
done_testing
