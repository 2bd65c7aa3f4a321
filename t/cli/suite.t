#!/bin/sh
# The built-in suite passes a sound plugin, and tells each kind of fault from the others.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"
SHUNT_PLUGIN_PATH=$SHUNT_PLUGIN_PATH:$SHUNT_BUILD/t/cli/.libs

# with FAULT OP [OPTION]...: runs the suite on a plugin with that fault in that op, or in any.
with() {
    fault=$1
    op=$2
    shift 2
    run "$SHUNT" test --flow faulty --set "backend.faulty.fault=$fault" \
        --set "backend.faulty.op=$op" --report report.json --graphs 0 "$@"
}

# outcomes LIST: the last run's cases had these outcomes, in order.
outcomes() {
    holds report.json "join(' ', map { \$_->{outcome} } @{\$_->{cases}}) eq '$1'"
}

with none '' --quick --graphs 5 --jobs 2
ok "a sound plugin passes" matched 0 '^# [0-9]+ passed, 0 failed, 1 skipped$'
ok "the quick cases hold every op that is offered to backends" holds report.json \
    '!grep { !$_->{faulty}{passed} } values %{$_->{ops}}'
ok "the report has times and counts" holds report.json \
    '$_ = $_->{cases}[0], $_->{compile_ms} > 0 && $_->{run_ms} > 0 && $_->{delegated_ops}{exp} == 1'

set -- --name 'elementwise/add of f32*'
while read -r fault outcome line; do
    with "$fault" '' "$@"
    ok "the fault '$fault' is reported as $outcome" outcomes "$outcome"
    ok "and fails the run, with its cause" matched 1 "$line"
done <<'END'
decline  declined       # SKIP .*it claims nothing
driver   declined       # SKIP .*the driver is missing
compile  compile_failed ^# failed to compile: .*the compiler gave up
error    run_failed     ^# failed to run: .*the device was lost
slight   wrong          ^# wrong output: 1 of 293 values wrong; at \[292\]
idle     wrong          ^# wrong output: 293 of 293 values wrong
overrun  overran        it wrote to byte 1172 of an output of 1172 bytes
underrun overran        it wrote 1 byte before an output
input    overran        it wrote to byte 0 of an input
crash    crashed        ^# it crashed
END
with hang '' --quick --name 'abi/shapes*' --timeout 2
ok "a hang is reported" outcomes timed_out
with close '' "$@"
ok "a crash in closing the device fails the run" refused 1 "did not close its devices cleanly"
with close '' --quick --name 'abi/closing*'
ok "and the case for teardown" outcomes crashed
with stale '' --quick --name 'abi/each run*' --name 'abi/warm*' --name 'abi/threads*'
ok "a plugin that runs only once fails the ABI cases" outcomes "wrong wrong wrong"
with recompile '' --quick --name 'symbolic/a mean*' --name 'abi/warm*'
ok "one that compiles in each run breaks the contract" outcomes "broke_contract broke_contract"

set -- --name 'elementwise/[asm][du][dbl] of f32*'
with crash sub "$@"
ok "a crash in a batch is pinned on its case" outcomes "passed crashed passed"
with compile sub "$@" --report report.md
ok "so is a failed compile" outcomes "passed compile_failed passed"
ok "and the matrix shows its op" grep -qF '| sub | 0/1, **1 failed** |' report.md
ok "beside a sound one" grep -qF '| add | 1/1 |' report.md
with crowd '' "$@"
ok "a fault that needs the batch is not lost" matched 1 '^# only in one graph with the next 2 cases'
with decline sub "$@"
ok "a batch's cases are declined one by one" outcomes "passed declined passed"
with decline add --quick --op matmul --name '*residual*'
ok "a case may pass partly delegated" holds report.json \
    '$_ = $_->{cases}[0], $_->{outcome} eq "partial" && join("", %{$_->{undelegated_ops}}) eq "add1"'
with decline add --quick --op matmul --name '*residual*' --set dispatch.fallback=error
ok "but not under fallback = error" outcomes declined
with none '' --op conv --op nonsense
ok "an unknown op is refused" refused 1 "no op is called 'nonsense'"

# first_graph: what the last run printed of its first failure.
first_graph() {
    sed -n '/^not ok/,/^# repeat/p; /^# repeat/q' "$work/out" | tail -n +2
}

with crash gather --quick --graphs 30 --name 'random/*'
first_graph >graph
ok "a random graph is shrunk to the node at fault" \
    test "$(grep -E '^#   v[0-9]+: .* = [a-z_]+\(' graph | sed 's/.* = //; s/(.*//')" = gather
# shellcheck disable=SC2046
with crash gather --quick $(sed -n 's/^# repeat with: //p' graph)
ok "and its seed repeats it" test -s graph -a "$(first_graph)" = "$(cat graph)"

run "$SHUNT" test --quick --name 'abi/shapes*' --set backend.faulty.fault=crash
ok "with no backend named, each is tested" matched 1 '^not ok [0-9]+ - (faulty: )?abi/shapes'
done_testing
