#!/bin/sh
# `shunt test` passes what is right, and catches what is not.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

run "$SHUNT" test right --backend reference --report report.json
ok "right answers pass" printed "# 4 passed, 0 failed, 0 skipped"
ok "there is a plan, and a line for each case" \
    test "$(head -n 3 "$work/out" | tr '\n' /)" = "1..4/ok 1 - close/ok 2 - dense/"
# 20 log10(1000.5 / 0.5) is 66.02.
ok "the report has the SNR and the largest error" holds report.json \
    'abs($_->{cases}[0]{snr_db} - 66.025) < 0.01 && $_->{cases}[0]{largest_error} == 0.5'
run "$SHUNT" test right/dense/ loose
ok "a path may be one case" matched 0 '^ok 1 - dense$'
ok "a case may state its tolerance" matched 0 '^ok 2 - loose$'

run "$SHUNT" test wrong right --backend reference
for name in far finite infinite integer nan no_data second_set shape; do
    ok "the wrong case '$name' fails" matched 1 "^not ok [0-9] - $name\$"
done
ok "a failure shows the first wrong value" matched 1 'at \[0\] it is 1000, not 1002'
ok "later cases still run" matched 1 '^# 4 passed, 8 failed'
run "$SHUNT" test odd
ok "a name is never a directive" matched 1 '^not ok 1 - a \\# TODO$'
run "$SHUNT" test bad
ok "a folder with no case is refused" refused 1 "bad has no model.onnx"
run "$SHUNT" test absent
ok "a missing folder is refused" refused 1 "absent"

run "$SHUNT" test lists --backend reference
ok "sequences and optionals may be full, empty or absent" matched 1 '^ok [0-9] - right$'
ok "a sequence's values are compared" matched 1 "output 'y': 1 of 3 values wrong"
ok "so are its shapes" matched 1 "output 'y.shapes': 2 of 4 values wrong"
ok "and whether it is present" matched 1 "output 'y.present': 1 of 1 value wrong"
ok "a damaged one is an invalid case" matched 1 '^# invalid case: cannot read lists/cut'

run "$SHUNT" test wrong right --backend reference
mv "$work/out" in-turn
run "$SHUNT" test wrong right --backend reference --jobs 3
ok "parallel jobs print the same" cmp -s in-turn "$work/out"
run "$SHUNT" test right --name 'n*' --name close --flow reference --flow reference/bf16
ok "each flow runs the cases so named" test "$(grep '^ok' "$work/out" | cut -d- -f2 | tr -d '\n')" = \
    " reference: close reference: nan reference/bf16: close reference/bf16: nan"
run "$SHUNT" test right --name absent
ok "a filter that leaves nothing is an error" refused 1 "no case matches"

printf '# a comment\nref* fa? # too far\ncpu nan # another flow\n' >known
run "$SHUNT" test right wrong/far --backend reference --known known
ok "a known failure is a TODO" matched 0 '^not ok 5 - far # TODO too far$'
run "$SHUNT" test right wrong/nan --backend reference --known known
ok "but only in its own flow" matched 1 '^not ok 5 - nan$'
echo '* close # once wrong' >known
run "$SHUNT" test right --known known
ok "one that passes is flagged" matched 1 '^# it now passes'
echo 'cpu far' >known
run "$SHUNT" test right --known known
ok "one with no reason is refused" refused 1 "known:1: a line must be"

cp -R right/dense 'a|b<i>'
run "$SHUNT" test 'a|b<i>' --report report.md
ok "a name stays text in Markdown" grep -qF '| a\|b\<i\> | any | passed |' report.md

SHUNT_PLUGIN_PATH=$SHUNT_PLUGIN_PATH:$SHUNT_BUILD/t/cli/.libs
while read -r fault line; do
    run "$SHUNT" test right/dense --backend faulty --set "backend.faulty.fault=$fault" --timeout 2 \
        --set backend.faulty.millionths=2000
    ok "a backend's fault '$fault' is reported" matched 1 "$line"
done <<'END'
decline ^ok 1 - dense # SKIP .*it claims nothing
driver ^ok 1 - dense # SKIP .*the driver is missing
compile ^# failed to compile: .*the compiler gave up
error ^# failed to run: .*the device was lost
slight ^# wrong output: 
crash ^# it crashed
hang ^# it timed out after 2 seconds
exit ^# its process exited early
END
ok "what a plugin prints is not TAP" test "$(grep -c '^ok' "$work/out")" -eq 0
run "$SHUNT" test right/dense --backend faulty --set backend.faulty.fault=decline \
    --set dispatch.fallback=error
ok "declining is a skip under fallback = error too" matched 1 '^ok 1 - dense # SKIP'
done_testing
