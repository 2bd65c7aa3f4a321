#!/bin/sh
# Installs shunt, and builds the example plugin as a stranger would.
. "$SHUNT_SOURCE/t/cli/fixtures.sh"
command -v autoreconf >/dev/null || skip_all "autoreconf is not installed"
unset MAKEFLAGS MAKELEVEL

# installed NAME: the folder in the staged tree that holds the file.
installed() {
    dirname "$(find "$work/stage" -name "$1" ! -type d)"
}

ok "the example has at most 200 lines" \
    test "$(wc -l <"$SHUNT_SOURCE/plugin-api/example/example.c")" -le 200
run make -C "$SHUNT_BUILD" install DESTDIR="$work/stage"
ok "shunt installs" test "$status" -eq 0
PKG_CONFIG_PATH=$(installed shunt.pc)
ACLOCAL_PATH=$(installed shunt.m4)
LD_LIBRARY_PATH=$(installed libshunt.so)
SHUNT_PLUGIN_PATH=$(installed reference.so)
SHUNT=$(installed shunt)/shunt
export PKG_CONFIG_PATH ACLOCAL_PATH LD_LIBRARY_PATH
sed -i "s|=/|=$work/stage/|" "$PKG_CONFIG_PATH"/*.pc

cat >version.c <<'END'
#include <shunt/shunt.h>
#include <stdio.h>
int main(void) { return puts(shunt_version()) < 0; }
END
run sh -c 'cc version.c $(pkg-config --cflags --libs shunt) -o version && ./version'
ok "an application builds with pkg-config" printed "$(pkg-config --modversion shunt)"

cp -R "$SHUNT_SOURCE/plugin-api/example" example
chmod -R u+w example
run sh -c 'cd example && autoreconf -i && ./configure CFLAGS="-Wall -Wextra -Werror" && make install'
ok "the example builds, and installs beside shunt's plugins" test -e "$SHUNT_PLUGIN_PATH/example.so"
run "$SHUNT" devices
ok "it is found with no config" matched 0 '^example +example:0 +cpu '
run "$SHUNT" plan dense.onnx --format json --backend example --set dispatch.merge_islands=off
ok "it takes its ops, and no others" reported \
    'join(" ", map { $_->{op} } map { @{$_->{nodes}} } grep { $_->{backend} eq "example" }
         @{$_->{segments}}) eq "matmul add relu"'
run "$SHUNT" plan dense.onnx
ok "it is used without being named" matched 0 '^segment 0: example'
run "$SHUNT" test right/dense --backend example
ok "its results are right" matched 0 '^ok 1 - dense$'
run "$SHUNT" test --flow example --quick --graphs 20
ok "it passes the built-in cases that it takes" matched 0 '^ok [0-9]+ - abi/threads share a model$'
done_testing
