# The built-in suite of `shunt test`, for the backends of this tree.
. "$SHUNT_SOURCE/t/lib/tap.sh"

# The reasons for which a case may be declined, as an extended regular expression with no slash.
may_decline='this device has no f64|works in host memory'

# suite_passes BACKEND [OPTION]...: the whole of a test. These backends have every op, so to decline
# a case for another reason, even in part, is a failure here.
suite_passes() {
    needs_device "$1"
    "$SHUNT" test --set dispatch.fallback=error --flow "$@" >"$work/out" && status=0 || status=$?
    sed -E "/ # SKIP .*($may_decline)/! s/^(ok .*) # SKIP /not \\1: /" "$work/out"
    return "$status"
}
