#!/bin/sh
# Without 64-bit integers or narrow storage, indices and masks do not cut a transformer.
. "$SHUNT_SOURCE/t/models/small.sh"
needs_device vulkan
export_small_models
export SHIM_SMALL=1 LD_PRELOAD=$SHUNT_BUILD/t/devices/.libs/vulkan_shim.so
validated match --backend vulkan --precision fp16 "$models/bert-small-torchscript"
