#!/bin/sh
# With no OpenCL driver, the backend says why it has no device.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin opencl

mkdir "$work/vendors"
run env -u OCL_ICD_FILENAMES OCL_ICD_VENDORS="$work/vendors" "$SHUNT" devices
ok "a missing platform is named as the cause" printed "found no platform"
done_testing
