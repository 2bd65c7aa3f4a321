#!/bin/sh
# ONNX's own test cases, on the reference backend.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin onnx
data=${ONNX_TEST_DATA:-/usr/share/libonnx-testdata/data}
[ -d "$data/node" ] || skip_all "ONNX's test cases (libonnx-testdata) are not installed"

# conforms FLOOR: the last run had no failure, and at least FLOOR passes.
conforms() {
    [ "$status" -eq 0 ] && [ "$(grep '^ok ' "$work/out" | grep -vc '# SKIP')" -ge "$1" ]
}

# check SUITE FLOOR
check() {
    suite=$1
    floor=$2
    set --
    for case in "$data/$suite"/*; do
        # In ONNX 1.12, these cases' input files contradict the shapes that their models declare.
        case $case in
        */test_castlike_*BFLOAT16*) skip "${case##*/}" "its data does not fit its model" ;;
        *) set -- "$@" "$case" ;;
        esac
    done
    run "$SHUNT" test --backend reference "$@"
    grep -A1 '^not ok' "$work/out" >>"$work/err"
    ok "$suite has no wrong result, and at least $floor passes" conforms "$floor"
}

check node 812
check pytorch-converted 82
check pytorch-operator 35
check simple 7

done_testing
