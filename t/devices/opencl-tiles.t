#!/bin/sh
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_device opencl
! grep -Eq "^opencl +opencl:0 +software" "$work/devices" ||
    skip_all "PoCL takes minutes over them; vulkan runs the same tiles"
"$SHUNT_BUILD/t/devices/tiles" opencl
