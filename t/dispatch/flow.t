#!/bin/sh
# Branches, loops, recurrent cells and data-dependent sizes, against ONNX Runtime.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin onnx
python=${PYTHON:-python3}
"$python" -c 'import onnx, onnxruntime' 2>/dev/null ||
    skip_all "PYTHON ($python) lacks onnx or onnxruntime"
"$python" "$SHUNT_SOURCE/t/dispatch/flow.py" "$work/cases" || exit 1
set -- "$work"/cases/*

for backend in reference cpu; do
    if [ -e "$SHUNT_BUILD/plugins/.libs/$backend.so" ]; then
        run "$SHUNT" test --backend $backend --set dispatch.fallback=error "$@"
        ok "$backend runs all $# models" printed "# $# passed"
    else
        skip "$backend runs the models" "it is not built"
    fi
done

done_testing
