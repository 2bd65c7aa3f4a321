#!/bin/sh
# To renew the page: t/env build/shunt ops >doc/ops.md
. "$SHUNT_SOURCE/t/lib/tap.sh"

"$SHUNT_BUILD/shunt" ops >"$work/ops.md"
run diff "$SHUNT_SOURCE/doc/ops.md" "$work/ops.md"
ok "the manual's page on ops is the output of shunt ops" [ "$status" -eq 0 ]

sed -n 's/^ *SHUNT_OP_\([A-Z0-9_]*\) = .*/\1/p' "$SHUNT_SOURCE/plugin-api/include/shunt/ops.h" |
    LC_ALL=C tr A-Z a-z >"$work/header"
sed -n 's/^### //p' "$work/ops.md" >"$work/table"
run diff "$work/header" "$work/table"
ok "the table has every op of the header, under its name" [ "$status" -eq 0 ]

done_testing
