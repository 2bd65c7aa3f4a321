#!/bin/sh
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_device vulkan
validated "$SHUNT_BUILD/t/devices/tiles" vulkan
