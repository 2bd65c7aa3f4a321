/* Attention on mma.sync, after attention.cu. It skips absent keys 16 at a time. */

/* `whole` says that all of the tile's keys exist. */
template <bool whole>
KIT_FUNCTION void attend(KIT_PARAMETERS, const unsigned (&queries)[DEPTH / 16][4], station at,
                         int tile, progress &state)
{
    const int lane = threadIdx.x % 32, present = at.keys - tile * KEYS;
    const unsigned keys = stage_of(tile) + (lane / 16 * 8 + lane % 8) * K_PITCH + lane / 8 % 2 * 16;
    const unsigned values = stage_of(tile) + K_BYTES + lane % 16 * V_PITCH + lane / 16 * 16;
    float scores[KEYS / 2] = {}, mask[KEYS / 2] = {}, shrink[2];

    load_mask(KIT_ARGUMENTS, at, tile, whole, mask);
#pragma unroll
    for (int part = 0; part < KEYS / 16; part++)
        if (whole || part * 16 < present)
#pragma unroll
            for (int slice = 0; slice < DEPTH / 16; slice++) {
                unsigned b[4];

                load_blocks(b, keys + part * 16 * K_PITCH + slice * 32);
                multiply_blocks(&scores[part * 8], queries[slice], b[0], b[1]);
                multiply_blocks(&scores[part * 8 + 4], queries[slice], b[2], b[3]);
            }
    apply_masks(KIT_ARGUMENTS, at, tile, whole, mask, scores);
    weigh(scores, state, shrink);
    rescale(state, shrink);
#pragma unroll
    for (int part = 0; part < KEYS / 16; part++) {
        unsigned weights[4];

        if (!whole && part * 16 >= present)
            break;
        round_weights(&scores[part * 8], weights, state);
#pragma unroll
        for (int slice = 0; slice < WIDTH / 16; slice++) {
            unsigned b[4];

            load_blocks_transposed(b, values + part * 16 * V_PITCH + slice * 32);
            multiply_blocks(&state.sums[slice * 8], weights, b[0], b[1]);
            multiply_blocks(&state.sums[slice * 8 + 4], weights, b[2], b[3]);
        }
    }
}

KIT_KERNEL __launch_bounds__(THREADS, RESIDENT) shunt_kernel(KIT_PARAMETERS)
{
    progress state = {{}, {-INFINITE, -INFINITE}, {}};
    unsigned queries[DEPTH / 16][4];
    const station at = begin<STAGES>(KIT_ARGUMENTS, queries);

#pragma unroll 1
    for (int tile = 0; tile * KEYS < at.keys; tile++) {
        if (tile > 0) {
            await_tile<STAGES - 2>();
            copy_keys(KIT_ARGUMENTS, at.batch, at.group, tile + STAGES - 1, at.keys);
        }
        if (at.query >= Q_DIM2)
            continue;
        if (at.keys - tile * KEYS >= KEYS || (!CAUSAL && K_DIM2 % KEYS == 0))
            attend<true>(KIT_ARGUMENTS, queries, at, tile, state);
        else
            attend<false>(KIT_ARGUMENTS, queries, at, tile, state);
    }
    store_results(KIT_ARGUMENTS, at, state);
}
