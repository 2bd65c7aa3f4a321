#!/bin/sh
# An index that is out of range touches no other memory, and is an error.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin onnx
python=${PYTHON:-python3}
"$python" -c 'import onnx, shunt' 2>/dev/null || skip_all "PYTHON lacks onnx or shunt"

is_clean() {
    [ "$status" -eq 0 ] && ! grep -q Invalid "$work/err"
}

for backend in reference cpu vulkan opencl cuda; do
    has_device "$backend" || { skip "$backend" "$backend has no device" && continue; }
    # Oclgrind sees each stray access. It crashes if two kernels are built at once.
    watcher=validated
    [ "$backend" = opencl ] && command -v oclgrind >/dev/null &&
        watcher="taskset -c $(taskset -cp $$ | sed 's/.*[ ,-]//') oclgrind"
    run $watcher "$python" "$SHUNT_SOURCE/t/reliability/indices.py" "$backend"
    ok "$backend reports each bad index" is_clean
done
done_testing
