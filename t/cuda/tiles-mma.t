#!/bin/sh
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_device cuda
"$SHUNT_BUILD/t/devices/tiles" cuda dispatch.precision=tf32 backend.cuda.tensor_cores=mma
