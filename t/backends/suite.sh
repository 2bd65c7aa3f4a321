# The built-in suite of `shunt test`, for the backends of this tree.
. "$SHUNT_SOURCE/t/lib/tap.sh"

# suite_passes BACKEND [OPTION]...: the whole of a test. These backends have every op, so to decline
# a case, even in part, is a failure here. Only f64 and memory of its own are optional for a device.
suite_passes() {
    needs_plugin "$1"
    "$SHUNT" devices >"$work/devices" || exit 1
    grep -Eq "^$1 +$1:0 " "$work/devices" || skip_all "$1 has no device"
    "$SHUNT" test --set dispatch.fallback=error --flow "$@" >"$work/out" && status=0 || status=$?
    sed -E '/this device has no f64|works in host memory/! s/^(ok .*) # SKIP /not \1: /' "$work/out"
    return "$status"
}
