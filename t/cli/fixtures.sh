# Writes the files of fixtures.pl to $work, and goes there.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin onnx
cd "$work" || exit 1
perl "$SHUNT_SOURCE/t/cli/fixtures.pl" || exit 1

# holds FILE CONDITION: the Perl condition is true of $_, which is the file's JSON.
holds() {
    perl -MJSON::PP -0777 -ne "\$_ = decode_json(\$_); exit !($2)" "$1"
}

# reported CONDITION: the last `run` succeeded, and the condition holds for its output.
reported() {
    [ "$status" -eq 0 ] && holds "$work/out" "$1"
}

# wrote FILE EXPECTED: the last `run` succeeded, and the files are the same.
wrote() {
    [ "$status" -eq 0 ] && cmp -s "$1" "$2"
}

# matched STATUS PATTERN: the last `run` exited with STATUS, and a line of its output matches.
matched() {
    [ "$status" -eq "$1" ] && grep -qE -- "$2" "$work/out"
}
