/* A matmul on direct_weights.cu. A warp has HALVES times 8 rows and PANELS panels. ACROSS warps
 * stand side by side, and SLICES of them share the depth. A lane reads its piece of one row of each
 * half. */

#define STEPS ((DEPTH + 31) / 32)
#define COLUMN_TILES ((ALL_PANELS + PANELS * ACROSS - 1) / (PANELS * ACROSS))
#define STRIPS ((HALVES + 1) / 2)
/* A quad is four neighbouring columns for each lane. The slices take turns to finish them. */
#define QUADS (HALVES * PANELS)
#define OWN_QUADS ((QUADS + SLICES - 1) / SLICES)

KIT_FUNCTION void load_rows(KIT_PARAMETERS, int first_row, int step, uint4 (&rows)[HALVES])
{
    const int depth = step * 32 + threadIdx.x % 4 * 8;

#pragma unroll
    for (int half = 0; half < HALVES; half++) {
        const int row = first_row + half * 8;

        rows[half] = row < ROWS && (DEPTH % 32 == 0 || depth < DEPTH)
                         ? *(const uint4 *)(A + A_OFFSET + row * A_STRIDE1 + depth)
                         : uint4{};
    }
}

KIT_FUNCTION void multiply_step(float (&sums)[STRIPS][PANELS][2][4], const uint4 (&rows)[HALVES],
                                const weights (&from)[PANELS])
{
#pragma unroll
    for (int i = 0; i < 2 * PANELS; i++) {
        unsigned pairs[4];

        expand(from[i / 2], i % 2, pairs);
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            const uint4 top = rows[2 * strip],
                        low = HALVES > 1 ? rows[(2 * strip + 1) % HALVES] : uint4{};

            multiply_blocks(sums[strip][i / 2][i % 2], {top.x, low.x, top.y, low.y}, pairs[0],
                            pairs[1]);
            multiply_blocks(sums[strip][i / 2][i % 2], {top.z, low.z, top.w, low.w}, pairs[2],
                            pairs[3]);
        }
    }
}

KIT_FUNCTION float4 quad_of(const float (&sums)[STRIPS][PANELS][2][4], int quad)
{
    const float(&sides)[2][4] = sums[quad / PANELS / 2][quad % PANELS];
    const int at = quad / PANELS % 2 * 2;

    return {sides[0][at], sides[1][at], sides[0][at + 1], sides[1][at + 1]};
}

KIT_KERNEL __launch_bounds__(32 * ACROSS * SLICES) shunt_kernel(KIT_PARAMETERS)
{
    __shared__ float4 partial[SLICES > 1 ? ACROSS * SLICES * QUADS : 1][32];
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const int slice = warp % SLICES;
    const int first_panel = (blockIdx.x % COLUMN_TILES * ACROSS + warp / SLICES) * PANELS;
    const int first_row = blockIdx.x / COLUMN_TILES * HALVES * 8 + lane / 4;
    float sums[STRIPS][PANELS][2][4] = {};
    weights held[AHEAD][PANELS];
    uint4 rows[AHEAD][HALVES];

    /* Past the depth, A is zero and any weights will do. */
    const auto fetch = [&](int turn, int step) {
        const int wanted = step * 4 + lane % 4;
        const int piece = DEPTH % 32 == 0 || wanted < DEPTH_PIECES ? wanted : 0;

#pragma unroll
        for (int i = 0; i < PANELS; i++)
            held[turn][i] =
                load_weights(KIT_ARGUMENTS, min(first_panel + i, ALL_PANELS - 1), piece);
    };
    const auto row_of = [&](int quad) { return first_row + quad / PANELS * 8; };
    const auto column_of = [&](int quad) {
        return (first_panel + quad % PANELS) * 16 + lane % 4 * 4;
    };
    const auto exists = [&](int quad) {
        return quad < QUADS && row_of(quad) < ROWS && column_of(quad) < COLUMNS;
    };
    const auto inputs_of = [&](int quad) {
        return epilogue_load(KIT_ARGUMENTS, 0, exists(quad) ? row_of(quad) : 0,
                             exists(quad) ? column_of(quad) : 0);
    };

    /* Weights do not depend on the kernel before, so they travel while it still runs. */
#pragma unroll
    for (int turn = 0; turn < AHEAD; turn++)
        fetch(turn, min(turn * SLICES + slice, STEPS - 1));
    if (EARLY_STEPS > AHEAD * SLICES && slice == 0)
        for (int panel = first_panel; panel < min(first_panel + PANELS, ALL_PANELS); panel++)
            prefetch_panel(KIT_ARGUMENTS, panel, EARLY_STEPS);
    KIT_BEGIN();
#pragma unroll
    for (int turn = 0; turn < AHEAD; turn++)
        load_rows(KIT_ARGUMENTS, first_row, min(turn * SLICES + slice, STEPS - 1), rows[turn]);

    const epilogue_inputs first_inputs = inputs_of(slice);

    /* A wait for one load is a wait for later ones too, so a stream loads in batches. */
#pragma unroll 1
    for (int first = slice; first < STEPS; first += AHEAD * SLICES) {
        const auto refill = [&](int turn) {
            const int next = first + (AHEAD + turn) * SLICES;

            if (STEPS > AHEAD * SLICES && next < STEPS) {
                fetch(turn, next);
                load_rows(KIT_ARGUMENTS, first_row, next, rows[turn]);
            }
        };

#pragma unroll
        for (int turn = 0; turn < AHEAD; turn++) {
            if (STEPS % (AHEAD * SLICES) == 0 || first + turn * SLICES < STEPS)
                multiply_step(sums, rows[turn], held[turn]);
            if (HALVES > 1)
                refill(turn);
        }
#pragma unroll
        for (int turn = 0; turn < AHEAD && HALVES == 1; turn++)
            refill(turn);
    }

    if (SLICES > 1) {
#pragma unroll
        for (int quad = 0; quad < QUADS; quad++)
            partial[warp * QUADS + quad][lane] = quad_of(sums, quad);
        __syncthreads();
    }
#pragma unroll
    for (int turn = 0; turn < OWN_QUADS; turn++) {
        const int quad = turn * SLICES + slice;
        float total[4] = {};

        if (!exists(quad))
            continue;
#pragma unroll
        for (int other = 0; other < SLICES; other++) {
            const float4 part = SLICES > 1 ? partial[(warp - slice + other) * QUADS + quad][lane]
                                           : quad_of(sums, turn);

            total[0] += part.x, total[1] += part.y, total[2] += part.z, total[3] += part.w;
        }
        epilogue_store(KIT_ARGUMENTS, 0, row_of(quad), column_of(quad),
                       turn ? inputs_of(quad) : first_inputs, total);
    }
}
