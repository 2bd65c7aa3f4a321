#!/bin/sh
# The worked deployments in conf/ load, and do what they say on whatever this machine has.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"
needs_plugin cpu
examples=$SHUNT_SOURCE/conf/examples

for file in "$examples"/*.conf; do
    run "$SHUNT" config --config "$file"
    ok "${file##*/} loads without a complaint" test "$status" -eq 0 -a ! -s err
done

run "$SHUNT" plan dense.onnx --format json --config "$examples/cpu-only.conf"
ok "cpu-only runs on cpu" reported '@{$_->{segments}} == 1 && $_->{segments}[0]{backend} eq "cpu"'
run "$SHUNT" run dense.onnx -i x.npy -o result --config "$examples/mixed-fleet.conf"
ok "mixed-fleet runs anywhere" wrote result/y.npy y.npy
run env CUDA_VISIBLE_DEVICES= "$SHUNT" plan dense.onnx --config "$examples/gpu-strict.conf"
ok "gpu-strict refuses a machine with no GPU" refused 1 "cuda"

name="two-gpus puts its pinned nodes on each GPU"
if [ -e "$SHUNT_BUILD/t/cuda/driver/.libs/libcuda.so.1" ]; then
    perl -pe 's{make p}{/body/}; s{make y}{/head/}' dense.onnx >parts.onnx
    run env LD_LIBRARY_PATH="$SHUNT_BUILD/t/cuda/driver/.libs" "$SHUNT" plan parts.onnx \
        --format json --config "$examples/two-gpus.conf"
    ok "$name" reported 'join(" ", map { $_->{device} } @{$_->{segments}}) eq "cuda:0 cuda:1"'
else
    skip "$name" "the cuda plugin is not built"
fi
done_testing
