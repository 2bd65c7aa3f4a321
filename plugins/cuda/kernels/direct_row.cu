/* A matmul of one row, on direct_weights.cu. A warp has a panel; ACROSS warps stand side by side,
 * and SLICES of them share the depth. Each loads AHEAD steps at once, the first of them while the
 * kernel before still runs. A lane takes SPAN neighbouring pieces in turn, which share a scale.
 *
 * The row is staged in shared memory, and with EPSILON is normalised on the way. */

#define WARPS (ACROSS * SLICES)
#define ROUND_PIECES (AHEAD * SLICES * 4)
#define ROUNDS ((DEPTH_PIECES + ROUND_PIECES - 1) / ROUND_PIECES)
#define STAGED (ROUNDS * ROUND_PIECES)
#define OWN ((STAGED + WARPS * 32 - 1) / (WARPS * 32))

static_assert(ACROSS * 4 <= 32, "one warp finishes every panel");

typedef KIT_PACK(TYPE, 8) piece_type;

/* Spreads the four pieces of a step over the banks. */
KIT_FUNCTION int place_of(int piece)
{
    return SPAN == 4 ? piece ^ (piece >> 3 & 1) : piece;
}

KIT_FUNCTION void load_own(piece_type (&own)[OWN], const ELEMENT *row)
{
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        const int piece = i * WARPS * 32 + threadIdx.x;

        own[i] = piece < DEPTH_PIECES ? piece_type::read(row + piece * 8) : piece_type{};
    }
}

#ifdef EPSILON
KIT_FUNCTION float inverse_deviation(const piece_type (&own)[OWN])
{
    __shared__ float partial[WARPS];
    float squares = 0.0f;

#pragma unroll
    for (int i = 0; i < OWN * 8; i++)
        squares += own[i / 8].lane(i % 8) * own[i / 8].lane(i % 8);
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2)
        squares += __shfl_xor_sync(~0u, squares, mask);
    partial[threadIdx.x / 32] = squares;
    __syncthreads();
    squares = 0.0f;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++)
        squares += partial[warp];
    return rsqrtf(squares * (1.0f / DEPTH) + EPSILON);
}
#endif

KIT_FUNCTION void stage_row(KIT_PARAMETERS, uint4 *staged, const piece_type (&gains)[OWN])
{
    piece_type own[OWN];

    load_own(own, A + A_OFFSET);
#ifdef EPSILON
    const float factor = inverse_deviation(own);
#endif
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        const int piece = i * WARPS * 32 + threadIdx.x;
        unsigned(&words)[4] = own[i].words;

#ifdef EPSILON
        float values[8];

#pragma unroll
        for (int at = 0; at < 8; at++) {
            values[at] = own[i].lane(at) * factor;
#ifdef GAIN
            values[at] *= gains[i].lane(at);
#endif
        }
#pragma unroll
        for (int at = 0; at < 4; at++)
            words[at] = piece_type::word_of(values, at);
#endif
        if (STAGED % (WARPS * 32) == 0 || piece < STAGED)
            staged[place_of(piece)] = {words[0], words[1], words[2], words[3]};
    }
    __syncthreads();
}

/* The weights are the instruction's rows, and each of its columns is the same. */
KIT_FUNCTION void multiply_step(float (&sums)[2][4], const weights &from, uint4 row)
{
    unsigned left[4], right[4];

    expand(from, 0, left);
    expand(from, 1, right);
    multiply_blocks(sums[0], {left[0], right[0], left[1], right[1]}, row.x, row.y);
    multiply_blocks(sums[1], {left[2], right[2], left[3], right[3]}, row.z, row.w);
}

KIT_KERNEL __launch_bounds__(32 * WARPS, RESIDENT) shunt_kernel(KIT_PARAMETERS)
{
    __shared__ uint4 staged[STAGED];
    __shared__ __align__(16) float2 partial[WARPS][8];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, slice = warp % SLICES;
    const int panel = min((int)blockIdx.x * ACROSS + warp / SLICES, ALL_PANELS - 1);
    const int column = blockIdx.x * ACROSS * 16 + threadIdx.x * 4;
    const bool finishes = threadIdx.x < ACROSS * 4 && column < COLUMNS;
    float sums[2][4] = {};
    weights held[AHEAD];
    piece_type gains[OWN];

    const auto piece_of = [&](int round, int turn) {
        return (slice * 4 + lane % 4) * SPAN + round * ROUND_PIECES +
               turn / SPAN * SPAN * SLICES * 4 + turn % SPAN;
    };
    /* Past the depth, the row is zero and any weights will do. */
    const auto fetch = [&](int round) {
#pragma unroll
        for (int turn = 0; turn < AHEAD; turn++) {
            const int piece = piece_of(round, turn);

            held[turn] = load_weights(KIT_ARGUMENTS, panel,
                                      STAGED == DEPTH_PIECES || piece < DEPTH_PIECES ? piece : 0);
            share_block(held[turn], held[turn - turn % SPAN]);
        }
    };

    fetch(0);
    if (EARLY_STEPS > AHEAD * SLICES && slice == 0)
        prefetch_panel(KIT_ARGUMENTS, panel, EARLY_STEPS);
#ifdef GAIN
    load_own(gains, GAIN + GAIN_OFFSET);
#endif
    KIT_BEGIN();

    const epilogue_inputs inputs = epilogue_load(KIT_ARGUMENTS, 0, 0, finishes ? column : 0);

    stage_row(KIT_ARGUMENTS, staged, gains);
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
#pragma unroll
        for (int turn = 0; turn < AHEAD; turn++)
            multiply_step(sums, held[turn], staged[place_of(piece_of(round, turn))]);
        if (round + 1 < ROUNDS)
            fetch(round + 1);
    }
    if (lane % 4 == 0)
        partial[warp][lane / 4] = {sums[0][0] + sums[1][0], sums[0][2] + sums[1][2]};
    __syncthreads();
    if (!finishes)
        return;

    float total[4] = {};

#pragma unroll
    for (int other = 0; other < SLICES; other++) {
        const float4 part = ((const float4 *)partial[lane / 4 * SLICES + other])[lane % 4];

        total[0] += part.x, total[1] += part.y, total[2] += part.z, total[3] += part.w;
    }
    epilogue_store(KIT_ARGUMENTS, 0, 0, column, inputs, total);
}
