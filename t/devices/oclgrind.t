#!/bin/sh
# Oclgrind simulates a small OpenCL device, and finds no race, stray access or misuse of the API.
. "$SHUNT_SOURCE/t/lib/tap.sh"
needs_plugin opencl
command -v oclgrind >/dev/null || skip_all "oclgrind is not installed"

is_clean() {
    printed ", 0 failed, 0 skipped" && ! grep -Eqv '^[0-9]+ warnings? generated' "$work/err"
}

# Oclgrind crashes if two kernels are built at once, and the kit builds one on each processor.
processor=$(taskset -cp $$ | sed 's/.*[ ,-]//')

for group in views indexing reductions norms matmuls convs pools attention; do
    run taskset -c "$processor" oclgrind --check-api --data-races --max-wgsize 128 \
        --local-mem-size 16384 --compute-units 4 \
        "$SHUNT" test --flow opencl --quick --name "$group/*" --set cache.directory="$work/cache"
    ok "$group are right, with no finding" is_clean
done
done_testing
