#!/bin/sh
# A model cut across every kind of device gives what it gives on one.
. "$SHUNT_SOURCE/t/models/small.sh"
needs_plugin cpu
needs_device vulkan
needs_device opencl
export_small_models
validated match --backend vulkan,opencl,cpu --set backend.vulkan.deny_ops=attention,pool,reduce \
    --set backend.opencl.deny_ops=conv,matmul --set dispatch.merge_islands=off \
    --set 'dispatch.pin=*layer2* cpu, *layer.1/* cpu' \
    "$models/resnet50-small-torchscript" "$models/bert-small-torchscript"
