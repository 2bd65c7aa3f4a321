#!/bin/sh
# Each driver call that can fail does so in turn. The run is then right or a clear error.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

is_right_or_refused() {
    wrote result/y.npy y.npy || { refused 1 "shunt: " && [ ! -e result/y.npy ]; }
}

survives_every_fault() {
    number=0 fallbacks=0 errors=0
    while number=$((number + 1)); rm -rf result cache; do
        run env LD_PRELOAD="$SHUNT_BUILD/t/devices/.libs/$1_shim.so" SHIM_FAILS=$number \
            "$SHUNT" run dense.onnx -i x.npy -o result --backend "$1" --set cache.directory=cache
        grep -q '^shim: failing' err || break
        is_right_or_refused || return
        [ "$status" -eq 0 ] || errors=$((errors + 1))
        # A run that went on without the backend must have said so.
        [ "$status" -ne 0 ] || ! grep -q 'warning: .*'"$1" err || fallbacks=$((fallbacks + 1))
    done
    echo "# $((number - 1)) faults: $fallbacks reported fallbacks, $errors errors"
    [ "$fallbacks" -gt 0 ] && [ "$errors" -gt 0 ] && wrote result/y.npy y.npy
}

for backend in vulkan opencl; do
    name="$backend survives lost devices, failed allocations and failed compiles"
    if has_device "$backend"; then
        ok "$name" survives_every_fault "$backend"
    else
        skip "$name" "$backend has no device"
    fi
done

name="with no driver, vulkan says so"
if [ -e "$SHUNT_BUILD/plugins/.libs/vulkan.so" ]; then
    run env VK_ICD_FILENAMES=absent.json VK_DRIVER_FILES=absent.json "$SHUNT" plan dense.onnx \
        --backend vulkan --set dispatch.fallback=error
    ok "$name" refused 1 "the Vulkan loader found no driver"
else
    skip "$name" "the vulkan plugin is not built"
fi
done_testing
