/* A matmul whose operands go from memory straight to the registers of mma.sync. Its weights are
 * CODES, which are expanded on the way, or floats as gemm_tile.cu lays them out.
 *
 * A warp has HALVES times 8 rows and PANELS panels of 16 columns. ACROSS warps stand side by side,
 * and SLICES of them share the depth, in steps of 32. The order within a step is free, so a lane
 * takes 8 neighbouring elements of it, for one row of each half and two columns of each panel. */

#define STEPS ((DEPTH + 31) / 32)
#define ALL_PANELS ((COLUMNS + 15) / 16)
#define COLUMN_TILES ((ALL_PANELS + PANELS * ACROSS - 1) / (PANELS * ACROSS))
#define STRIPS ((HALVES + 1) / 2)
/* A piece is four neighbouring columns for each lane. The slices take turns to finish them. */
#define PIECES (HALVES * PANELS)
#define OWN_PIECES ((PIECES + SLICES - 1) / SLICES)

KIT_FUNCTION void prefetch(const void *from, int bytes)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
#endif
}

#ifdef CODES

struct weights {
    uint2 codes[BITS / 4];
    KIT_PACK(SCALE_TYPE, 2) scales;
    KIT_PACK(ZERO_TYPE, 2) zeros;
};

/* Past the depth, A is zero and any weights will do. */
KIT_FUNCTION weights load_weights(KIT_PARAMETERS, int panel, int step)
{
    const int lane = threadIdx.x % 32, wanted = step * 32 + lane % 4 * 8;
    const unsigned depth = DEPTH % 32 == 0 || wanted < DEPTH ? wanted : 0;
    const int block = (panel * BLOCKS + depth / BLOCK) * 16 + lane / 4 * 2;
    weights loaded = {};

#pragma unroll
    for (int i = 0; i < BITS / 4; i++)
        loaded.codes[i] =
            __ldcs((const uint2 *)CODES + (panel * WORDS + depth * BITS / 32 + i) * 8 + lane / 4);
    loaded.scales = KIT_READ(SCALE_TYPE, 2, SCALES, block);
#ifdef ZEROS
    loaded.zeros = KIT_READ(ZERO_TYPE, 2, ZEROS, block);
#endif
    return loaded;
}

KIT_FUNCTION void prefetch_panel(KIT_PARAMETERS, int panel, int steps)
{
    const int lane = threadIdx.x % 32;

    if (lane == 0)
        prefetch(CODES + panel * WORDS * 16, min(steps * BITS, WORDS) * 64);
    if (lane == 1)
        prefetch(SCALES + panel * BLOCKS * 16, BLOCKS * 16 * sizeof *SCALES);
}

#if IN_HALVES
/* A code becomes the low bits of an f16 near 1024, whose unit is 1, or else the bits above them. */
KIT_FUNCTION void expand(const weights &from, int side, unsigned (&pairs)[4])
{
    const unsigned word = side ? from.codes[0].y : from.codes[0].x;
    const unsigned both = side ? 0x3232 : 0x1010;
    const unsigned scale = __byte_perm(from.scales.words[0], 0, both);
#ifdef ZEROS
    const unsigned zero = __byte_perm(from.zeros.words[0], 0, both);
    unsigned offsets[2];

    asm("sub.f16x2 %0, %1, %2;" : "=r"(offsets[0]) : "r"(0xe400e400), "r"(zero));
    asm("sub.f16x2 %0, %1, %2;" : "=r"(offsets[1]) : "r"(0xd400d400), "r"(zero));
#else
    const unsigned offsets[2] = {0xe400e400 + MIDDLE * 0x10001, 0xd400d400 + MIDDLE * 0x100010};
#endif

#pragma unroll
    for (int i = 0; i < 4; i++) {
        asm("lop3.b32 %0, %1, %2, 0x64006400, 0xea;"
            : "=r"(pairs[i])
            : "r"(word >> i / 2 * 8), "r"(i % 2 ? 0x00f000f0 : 0x000f000f));
        asm("fma.rn.f16x2 %0, %0, %1, %2;"
            : "+r"(pairs[i])
            : "r"(i % 2 ? 0x2c002c00 : 0x3c003c00), "r"(offsets[i % 2]));
        asm("mul.f16x2 %0, %0, %1;" : "+r"(pairs[i]) : "r"(scale));
    }
}
#else
/* Converting an integer is slow, so a code becomes the low bits of a float whose unit is 1. */
KIT_FUNCTION void expand(const weights &from, int side, unsigned (&pairs)[4])
{
    float values[8];

#pragma unroll
    for (int i = 0; i < 8; i++) {
        const uint2 words = from.codes[i * BITS / 32];
        const int shift = BITS == 4 ? i / 2 * 4 + i % 2 * 16 : i % 4 * 8;
        const unsigned code = (side ? words.y : words.x) >> shift & ((1 << BITS) - 1);

        values[i] = __uint_as_float(code | 0x4b000000) - (8388608.0f + MIDDLE);
#ifdef ZEROS
        values[i] -= from.zeros.lane(side);
#endif
        values[i] *= from.scales.lane(side);
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        pairs[i] = KIT_TYPE(TYPE)::encode_pair(values[2 * i], values[2 * i + 1]);
}
#endif

#else

struct weights {
    uint4 sides[2];
};

KIT_FUNCTION const uint4 *line_of(KIT_PARAMETERS, int block, int place)
{
    return (const uint4 *)B + ((size_t)block * PACKED_COLUMNS + place) * 8;
}

KIT_FUNCTION weights load_weights(KIT_PARAMETERS, int panel, int step)
{
    const int lane = threadIdx.x % 32;
    weights loaded;

#pragma unroll
    for (int side = 0; side < 2; side++) {
        const int place = panel / 2 * 32 + lane / 4 % 4 * 8 + panel % 2 * 4 + lane / 16 * 2 + side;

        loaded.sides[side] = __ldcs(line_of(KIT_ARGUMENTS, step / 2, place) +
                                    ((step % 2 * 4 + lane % 4) ^ place % 8));
    }
    return loaded;
}

/* Two panels share each run of 32 lines, and fetch a half of it each. */
KIT_FUNCTION void prefetch_panel(KIT_PARAMETERS, int panel, int steps)
{
    for (int block = threadIdx.x % 32; block < (steps + 1) / 2; block += 32)
        prefetch(line_of(KIT_ARGUMENTS, block, panel * 16), 16 * 128);
}

KIT_FUNCTION void expand(const weights &from, int side, unsigned (&pairs)[4])
{
    const uint4 piece = from.sides[side];

    pairs[0] = piece.x, pairs[1] = piece.y, pairs[2] = piece.z, pairs[3] = piece.w;
}

#endif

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

KIT_FUNCTION float4 piece_of(const float (&sums)[STRIPS][PANELS][2][4], int piece)
{
    const float(&sides)[2][4] = sums[piece / PANELS / 2][piece % PANELS];
    const int at = piece / PANELS % 2 * 2;

    return {sides[0][at], sides[1][at], sides[0][at + 1], sides[1][at + 1]};
}

KIT_KERNEL __launch_bounds__(32 * ACROSS * SLICES, RESIDENT) shunt_kernel(KIT_PARAMETERS)
{
    __shared__ float4 partial[SLICES > 1 ? ACROSS * SLICES * PIECES : 1][32];
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const int slice = warp % SLICES;
    const int first_panel = (blockIdx.x % COLUMN_TILES * ACROSS + warp / SLICES) * PANELS;
    const int first_row = blockIdx.x / COLUMN_TILES * HALVES * 8 + lane / 4;
    float sums[STRIPS][PANELS][2][4] = {};
    weights held[AHEAD][PANELS];
    uint4 rows[AHEAD][HALVES];

    const auto fetch = [&](int turn, int step) {
#pragma unroll
        for (int i = 0; i < PANELS; i++)
            held[turn][i] = load_weights(KIT_ARGUMENTS, min(first_panel + i, ALL_PANELS - 1), step);
    };
    const auto row_of = [&](int piece) { return first_row + piece / PANELS * 8; };
    const auto column_of = [&](int piece) {
        return (first_panel + piece % PANELS) * 16 + lane % 4 * 4;
    };
    const auto exists = [&](int piece) {
        return piece < PIECES && row_of(piece) < ROWS && column_of(piece) < COLUMNS;
    };
    const auto inputs_of = [&](int piece) {
        return epilogue_load(KIT_ARGUMENTS, 0, exists(piece) ? row_of(piece) : 0,
                             exists(piece) ? column_of(piece) : 0);
    };

    /* Weights do not depend on the kernel before, so they travel while it still runs. */
#pragma unroll
    for (int turn = 0; turn < AHEAD; turn++)
        fetch(turn, min(turn * SLICES + slice, STEPS - 1));
    if (EARLY_STEPS > AHEAD * SLICES && slice == 0)
        for (int panel = first_panel; panel < min(first_panel + PANELS, ALL_PANELS); panel++)
            prefetch_panel(KIT_ARGUMENTS, panel, EARLY_STEPS);
#if LATE && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    KIT_BEGIN();
#pragma unroll
    for (int turn = 0; turn < AHEAD; turn++)
        load_rows(KIT_ARGUMENTS, first_row, min(turn * SLICES + slice, STEPS - 1), rows[turn]);

    const epilogue_inputs first_inputs = inputs_of(slice);

#pragma unroll 1
    for (int first = slice; first < STEPS; first += AHEAD * SLICES) {
#pragma unroll
        for (int turn = 0; turn < AHEAD; turn++) {
            const int step = first + turn * SLICES, next = step + AHEAD * SLICES;

            if (STEPS % (AHEAD * SLICES) == 0 || step < STEPS)
                multiply_step(sums, rows[turn], held[turn]);
            if (STEPS > AHEAD * SLICES && next < STEPS) {
                fetch(turn, next);
                load_rows(KIT_ARGUMENTS, first_row, next, rows[turn]);
            }
        }
    }

    if (SLICES > 1) {
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++)
            partial[warp * PIECES + piece][lane] = piece_of(sums, piece);
        __syncthreads();
    }
#pragma unroll
    for (int turn = 0; turn < OWN_PIECES; turn++) {
        const int piece = turn * SLICES + slice;
        float total[4] = {};

        if (!exists(piece))
            continue;
#pragma unroll
        for (int other = 0; other < SLICES; other++) {
            const float4 part = SLICES > 1 ? partial[(warp - slice + other) * PIECES + piece][lane]
                                           : piece_of(sums, turn);

            total[0] += part.x, total[1] += part.y, total[2] += part.z, total[3] += part.w;
        }
        epilogue_store(KIT_ARGUMENTS, 0, row_of(piece), column_of(piece),
                       turn ? inputs_of(piece) : first_inputs, total);
    }
}
