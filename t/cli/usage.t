#!/bin/sh
# Help, wrong usage, and the commands that need no model.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

run "$SHUNT" --version
ok "--version gives the version" matched 0 '^shunt [0-9]+\.[0-9]+'
for command in run plan bench test devices ops config; do
    run "$SHUNT" --help
    ok "--help lists $command" matched 0 "^  $command "
    run "$SHUNT" "$command" --help
    ok "$command has help" printed "Usage: shunt $command"
done

while IFS='|' read -r arguments cause; do
    # shellcheck disable=SC2086
    run "$SHUNT" $arguments
    ok "'shunt $arguments' is wrong usage" refused 2 "$cause"
done <<'END'
|no command
walk|unknown command 'walk'
run|needs a MODEL
test a --quick|--quick is for the built-in suite
test --flow cpu/fp8|not 'cpu/fp8'
test --flow cpu,cuda|needs one backend
test --jobs 0|--jobs needs a whole number
run a b|unexpected argument 'b'
run a --fast|unknown option '--fast'
run a -i|-i needs a value
plan a --random|has no option --random
plan a --format yaml|not 'yaml'
bench a --format dot|not 'dot'
bench a --runs 0|--runs needs a whole number
plan a --dim batch|NAME=N
plan a --dim batch=-1|not '-1'
config --set precision|SECTION.KEY=VALUE
END

printf '[dispatch]\nprecision = fp16\nfallback = allow\n' >my.conf
run "$SHUNT" config --config my.conf --set dispatch.fallback=error --backend reference
ok "config names the file and line" matched 0 '^dispatch.precision += fp16 +; .*my.conf:2$'
ok "--set wins over a file" matched 0 '^dispatch.fallback += error '
ok "--backend sets dispatch.backends" matched 0 '^dispatch.backends += reference '
run "$SHUNT" config --set dispatch.precison=fp16
ok "a misspelt key gets the nearest name" refused 1 "precision"
run "$SHUNT" config --config absent.conf
ok "a missing config file is named" refused 1 "absent.conf"

run "$SHUNT" ops --format json
ok "ops tells the tiers apart" reported \
    '"@{[map { $_->{composite} + 0 } grep { $_->{name} =~ /^(matmul|conv)$/ } @{$_->{ops}}]}" eq "0 1"'
run env -u SHUNT_PLUGIN_PATH "$SHUNT" devices
ok "the uninstalled command finds its plugins" matched 0 '^reference +reference:0 +cpu '

mkdir broken
echo "no ELF file" >broken/junk.so
SHUNT_PLUGIN_PATH=$SHUNT_PLUGIN_PATH:$work/broken
run "$SHUNT" devices
ok "devices says why a plugin was skipped" matched 0 '^  junk.*(ELF|too short)'
run "$SHUNT" devices --format json
ok "so does its JSON" reported 'grep { $_->{name} =~ /junk/ && $_->{skipped} } @{$_->{plugins}}'
run "$SHUNT" run dense.onnx -i x.npy -o result --backend reference
ok "a broken plugin does not stop a run" wrote result/y.npy y.npy

run sh -c '"$SHUNT" ops >/dev/full'
ok "output that cannot be written is a failure" refused 1 "cannot write"
done_testing
