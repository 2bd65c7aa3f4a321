#!/bin/sh
# The reference backend at the edges of its arithmetic.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

run "$SHUNT" test exact --backend reference
for folder in exact/*; do
    ok "${folder#*/}" grep -q "^ok [0-9]* - ${folder#*/}\$" "$work/out"
done
run "$SHUNT" run gather.onnx -i b.npy --backend reference
ok "an index out of range names its node" refused 1 "gather node 'make y': index 4 is out of range"
done_testing
