#!/bin/sh
# With no GPU: NVRTC compiles the test models' kernels, and the idle driver takes their launches.
. "$SHUNT_SOURCE/t/models/small.sh"
needs_plugin cuda
export_small_models
export LD_LIBRARY_PATH=$SHUNT_BUILD/t/cuda/driver/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

is_one_quiet_segment() {
    [ "$status" -eq 0 ] && perl -MJSON::PP -0777 -ne '$_ = decode_json $_;
        exit !($_->{segments} == 1 && $_->{devices}[0]{device} eq "cuda:1" &&
               join("", @{$_->{counters}}{qw(uploads downloads allocations compiles)}) eq "0000")' \
        "$work/out"
}

# compiles CAPABILITY PRECISION MODEL...
compiles() {
    export IDLE_DRIVER_CAPABILITY=$1
    precision=$2
    shift 2
    for model; do
        run "$SHUNT" bench "$models/$model/model.onnx" --backend cuda:1 --runs 2 --format json \
            --set dispatch.fallback=error --set dispatch.io=device \
            --set "dispatch.precision=$precision"
        ok "$model, $precision, capability $IDLE_DRIVER_CAPABILITY: one segment, quiet when warm" \
            is_one_quiet_segment
    done
}

compiles 90 fp16 resnet50-small-torchscript mobilenet_v2-small-dynamo \
    mobilenet_v3-small-torchscript vit-small-dynamo bert-small-torchscript
compiles 90 tf32 vit-small-torchscript
compiles 80 bf16 resnet50-small-dynamo vit-small-torchscript
compiles 75 exact bert-small-dynamo
done_testing
