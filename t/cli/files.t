#!/bin/sh
# The tensor files that `shunt run` reads and writes.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

for file in x.npy same/*; do
    run "$SHUNT" run dense.onnx -i "$file" -o "result/$file" --backend reference
    ok "$file is read right" wrote "result/$file/y.npy" y.npy
done
run sh -c 'cat x.npy | "$SHUNT" run dense.onnx -i /dev/stdin -o piped --backend reference'
ok "an input may be a pipe" wrote piped/y.npy y.npy
run "$SHUNT" run bf16.onnx -i x.npy -o widened
ok "bf16 is written as f32" wrote widened/y.npy x.npy

while read -r file cause; do
    run "$SHUNT" run dense.onnx -i "bad/$file"
    ok "$file is refused with its cause" refused 1 "bad/$file: $cause"
done <<'END'
absent.npy No such file
short.npy its 23 bytes of data do not fit f32[2, 3]
header.npy its header is cut short
complex.npy its dtype '<c8'
format-4.npy .npy format 4
negative.npy its 24 bytes of data do not fit
overflow.npy its 0 bytes of data do not fit
shape.npy its shape is malformed
cut.pb it is neither
empty.pb it is neither
few.pb its shape [2, 3] does not hold 1 element
strings.pb ONNX element type 8
END

run "$SHUNT" run names.onnx -i x.npy -o safe/inner
ok "no output's name leaves the folder" test "$(ls -A safe)" = inner
ok "each output gets a visible file of its own" test "$(ls safe/inner | wc -l)" -eq 4
ok "a safe name keeps its file" matched 0 '^a_b .*/a_b.npy$'
ok "names reach the terminal escaped" printed 'say "\x1b[2J\x0a\xff'
run "$SHUNT" run dense.onnx -i x.npy -o x.npy
ok "an output folder that is a file is refused" refused 1 "x.npy"
for file in narrow/*; do
    run "$SHUNT" run bytes.onnx -i "$file" -o unpacked
    ok "$file is read with a byte for each element" wrote unpacked/y.npy bytes.npy
done
done_testing
