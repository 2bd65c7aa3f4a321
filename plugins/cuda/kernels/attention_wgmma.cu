/* Attention on Hopper's warpgroup instructions, after hopper.cu and attention.cu. While a warp
 * turns one tile's scores into weights, the tensor cores sum the values of the tile before. */

static_assert(KEYS == 64, "one instruction is as wide as a tile");

#define PANEL_BYTES (KEYS * 128)
#define FOUR(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])

/* 64 x 64 sums, 16 deep. The lines of B run along its depth, or if it is `turned`, across. */
template <int turned>
KIT_FUNCTION void multiply_panel(float *sums, const unsigned (&a)[4], unsigned long long b,
                                 bool add)
{
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %37, 0; "
                 "wgmma.mma_async.sync.aligned.m64n64k16.f32." OPERAND "." OPERAND " "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, "
                 "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                 "{%32, %33, %34, %35}, %36, add, 1, 1, %38; }"
                 : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)add), "n"(turned));
}

KIT_FUNCTION void start_scores(float (&scores)[KEYS / 2], const unsigned (&queries)[DEPTH / 16][4],
                               int tile)
{
    const unsigned long long keys = describe_lines(stage_of(tile));

    products_begin();
#pragma unroll
    for (int slice = 0; slice < DEPTH / 16; slice++)
        multiply_panel<0>(scores, queries[slice],
                          keys + (slice / 4 * PANEL_BYTES + slice % 4 * 32) / 16, slice > 0);
    products_commit();
}

KIT_FUNCTION void start_sums(progress &state, const unsigned (&weights)[KEYS / 16][4], int tile)
{
    const unsigned long long values = describe_lines(stage_of(tile) + K_BYTES);

    pin_sums(state.sums);
    products_begin();
#pragma unroll
    for (int part = 0; part < KEYS / 16; part++)
#pragma unroll
        for (int panel = 0; panel < WIDTH / 64; panel++)
            multiply_panel<1>(&state.sums[panel * 32], weights[part],
                              values + (panel * PANEL_BYTES + part * 16 * 128) / 16, true);
    products_commit();
}

/* `weights` are those of the tile before, and become this one's. */
template <bool first>
KIT_FUNCTION void attend(KIT_PARAMETERS, const unsigned (&queries)[DEPTH / 16][4], station at,
                         int tile, unsigned (&weights)[KEYS / 16][4], progress &state)
{
    const bool whole = at.keys - tile * KEYS >= KEYS;
    float scores[KEYS / 2], mask[KEYS / 2] = {}, shrink[2];

    start_scores(scores, queries, tile);
    if (!first)
        start_sums(state, weights, tile - 1);
    load_mask(KIT_ARGUMENTS, at, tile, false, mask);
    products_wait<first ? 0 : 1>();
    pin_sums(scores);
    apply_masks(KIT_ARGUMENTS, at, tile, whole, mask, scores);
    weigh(scores, state, shrink);
    pin_sums(scores);
    /* Its branch also keeps the assembler from moving the next wait up. */
    copy_keys(KIT_ARGUMENTS, at.batch, at.group, tile + STAGES - 2, at.keys);
    if (!first) {
        products_wait<0>();
        pin_sums(state.sums);
        rescale(state, shrink);
    }
#pragma unroll
    for (int part = 0; part < KEYS / 16; part++)
        round_weights(&scores[part * 8], weights[part], state);
}

KIT_KERNEL __launch_bounds__(THREADS, RESIDENT) shunt_kernel(KIT_PARAMETERS)
{
    progress state = {{}, {-INFINITE, -INFINITE}, {}};
    unsigned queries[DEPTH / 16][4], weights[KEYS / 16][4];
    const station at = begin<STAGES - 2>(KIT_ARGUMENTS, queries);

    if (at.keys > 0) {
        int tile = 1;

        attend<true>(KIT_ARGUMENTS, queries, at, 0, weights, state);
#pragma unroll 1
        for (; tile * KEYS < at.keys; tile++) {
            await_tile<STAGES - 3>();
            attend<false>(KIT_ARGUMENTS, queries, at, tile, weights, state);
        }
        start_sums(state, weights, tile - 1);
        products_wait<0>();
        pin_sums(state.sums);
    }
    store_results(KIT_ARGUMENTS, at, state);
}
