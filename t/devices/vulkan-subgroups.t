#!/bin/sh
# Reductions hold at other subgroup sizes. lavapipe has a lane for each 32 bits of its vectors.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_device vulkan
grep -Eq '^vulkan +vulkan:0 .*llvmpipe' "$work/devices" || skip_all "only lavapipe can vary it"

for lanes in 4 16; do
    run validated env LP_NATIVE_VECTOR_WIDTH=$((32 * lanes)) "$SHUNT" test --flow vulkan --quick \
        --name 'reductions/*' --name 'norms/*' --name 'attention/*'
    ok "subgroups of $lanes" printed ", 0 failed, 0 skipped"
done
done_testing
