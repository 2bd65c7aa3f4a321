#!/bin/sh
# tune = load searches once, keeps the winners on disk, and leaves the result right.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

entries() {
    find cache -type f | wc -l
}

for backend in vulkan opencl; do
    if ! has_device "$backend"; then
        skip "$backend tunes" "$backend has no device"
        continue
    fi
    rm -rf cache result
    set -- run dense.onnx -i x.npy -o result --backend "$backend" --set dispatch.fallback=error \
        --set dims.batch=2 --set cache.directory=cache
    run "$SHUNT" "$@"
    untuned=$(entries)
    run "$SHUNT" "$@" --set dispatch.tune=load
    ok "$backend is right when tuned" wrote result/y.npy y.npy
    ok "it has tried other kernels" test "$(entries)" -gt "$((untuned + 1))"
    find cache -type f -printf '%i\n' | sort >before
    run "$SHUNT" "$@" --set dispatch.tune=load
    ok "it is right with the winners from disk" wrote result/y.npy y.npy
    ok "and writes no entry again" sh -c "find cache -type f -printf '%i\n' | sort | cmp -s - before"
done
done_testing
