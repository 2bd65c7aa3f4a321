#!/bin/sh
# What `shunt plan` shows, in each format.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"

run "$SHUNT" plan dense.onnx --backend reference
ok "the text names each segment's backend and device" matched 0 '^segment 0: reference on cpu '
ok "and its inputs" matched 0 '^  input +x +f32\[.*\] +on cpu$'
run "$SHUNT" plan dense.onnx --backend reference --format json
ok "the JSON has segments and copies" reported \
    '@{$_->{segments}} == 1 && $_->{segments}[0]{backend} eq "reference" &&
     $_->{segments}[0]{device} eq "cpu" && @{$_->{segments}[0]{nodes}} >= 5 && !@{$_->{copies}}'
run "$SHUNT" plan dense.onnx --backend reference --format json --dim batch=1000
ok "--dim sizes the plan" reported '$_->{segments}[0]{scratch_bytes} >= 1000 * 2 * 4'
run "$SHUNT" plan dense.onnx --backend reference --format dot
ok "the dot has a cluster for each segment" printed 'label="segment 0: reference on cpu"'
ok "and an edge for each operand" matched 0 '^  t[0-9]+ -> t[0-9]+ \[label="f32\[.*, 3\]"\];$'

run "$SHUNT" plan names.onnx --format dot
ok "names are escaped in dot" printed 'say \"\\x1b[2J\\x0a\\xff'
run "$SHUNT" plan names.onnx
ok "names are escaped in text" printed 'say "\x1b[2J\x0a\xff'
run "$SHUNT" plan names.onnx --format json
ok "a name that is not UTF-8 leaves the JSON valid" reported \
    'grep { $_->{name} =~ /^say/ } map { @{$_->{outputs}} } @{$_->{segments}}'

done_testing
