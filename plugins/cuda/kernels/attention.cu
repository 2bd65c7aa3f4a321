/* Attention in one pass over the keys, with a running maximum and total for the softmax.
 * Each of WARPS warps takes 16 queries, and keys and values arrive in tiles of 64. */

#define THREADS (WARPS * 32)
#define QUERIES (WARPS * 16)
#define KEYS 64

/* Head sizes are padded to DEPTH and WIDTH, multiples of 16. A further 16 bytes on each row spread
 * the rows over the banks. The queries' rows later stage the result. */
#define Q_PITCH ((DEPTH > WIDTH ? DEPTH : WIDTH) * 2 + 16)
#define K_PITCH (DEPTH * 2 + 16)
#define V_PITCH (WIDTH * 2 + 16)
#define STAGE_BYTES (KEYS * (K_PITCH + V_PITCH))

#define INFINITE __int_as_float(0x7f800000)
#define LOG2_E 1.44269504089f

/* Without a mask, a positive scale can wait and share the exponent's multiplication. */
#define SCALE_LATE (!MASKED && SCALE_POSITIVE)

template <int rows, int padded, int pitch>
KIT_FUNCTION void copy_rows(unsigned to, const unsigned short *from, int stride, int present_rows,
                            int length)
{
    const int pieces = padded / 8;

#pragma unroll
    for (int first = 0; first < rows * pieces; first += THREADS) {
        const int row = (first + threadIdx.x) / pieces, piece = (first + threadIdx.x) % pieces;
        const bool present = row < present_rows && piece * 8 < length;

        if (rows * pieces % THREADS == 0 || row < rows)
            copy_async(to + row * pitch + piece * 16,
                       from + (present ? row * stride + piece * 8 : 0), present);
    }
}

KIT_FUNCTION unsigned stage_of(int tile)
{
    return shared_base() + QUERIES * Q_PITCH + tile % STAGES * STAGE_BYTES;
}

KIT_FUNCTION void copy_keys(KIT_PARAMETERS, int batch, int group, int tile, int keys)
{
    const int key = tile * KEYS;

    if (key < keys) {
        copy_rows<KEYS, DEPTH, K_PITCH>(
            stage_of(tile), K + K_OFFSET + batch * K_STRIDE0 + group * K_STRIDE1 + key * K_STRIDE2,
            K_STRIDE2, keys - key, K_DIM3);
        copy_rows<KEYS, WIDTH, V_PITCH>(stage_of(tile) + KEYS * K_PITCH,
                                        V + V_OFFSET + batch * V_STRIDE0 + group * V_STRIDE1 +
                                            key * V_STRIDE2,
                                        V_STRIDE2, keys - key, V_DIM3);
    }
    copy_commit();
}

KIT_FUNCTION unsigned pack_pair(float low, float high)
{
    unsigned pair;

    asm("cvt.rn." OPERAND "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

KIT_FUNCTION float power_of_two(float exponent)
{
    float power;

    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

#if MASKED
KIT_FUNCTION float widen_mask(float value)
{
    return value;
}

KIT_FUNCTION float widen_mask(unsigned short value)
{
    float wide = __uint_as_float((unsigned)value << 16);

    if (MASK_IS_F16)
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
    return wide;
}
#endif

/* The state of a lane's two queries. */
struct progress {
    float sums[WIDTH / 2];
    float highest[2];
    float total[4]; /* the sums of one more product, whose values are all 1 */
};

/* Turns scores into weights, and rescales what has been summed under an earlier maximum. */
KIT_FUNCTION void weigh(float (&scores)[KEYS / 2], progress &state)
{
    const float factor = SCALE_LATE ? SCALE * LOG2_E : LOG2_E;

#pragma unroll
    for (int half = 0; half < 2; half++) {
        float highest = state.highest[half];

#pragma unroll
        for (int i = 0; i < KEYS / 4; i++)
            highest = fmaxf(highest, scores[i / 2 * 4 + half * 2 + i % 2]);
        highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, 1));
        highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, 2));

        const float base = highest == -INFINITE ? 0.0f : highest;
        const float shrink = power_of_two((state.highest[half] - base) * factor);

        state.highest[half] = highest;
        state.total[half * 2] *= shrink;
#pragma unroll
        for (int i = 0; i < WIDTH / 4; i++)
            state.sums[i / 2 * 4 + half * 2 + i % 2] *= shrink;
#pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
            float &score = scores[i / 2 * 4 + half * 2 + i % 2];

            /* A mask's lowest float would overflow if it were multiplied first. */
            score = power_of_two(SCALE_LATE ? fmaf(score, factor, -base * factor)
                                            : (score - base) * factor);
        }
    }
}

/* One tile, of which `present` keys exist; `whole` says that all do. */
template <bool whole>
KIT_FUNCTION void attend(KIT_PARAMETERS, const unsigned (&queries)[DEPTH / 16][4], int batch,
                         int head, int query, int tile, int present, progress &state)
{
    const int lane = threadIdx.x % 32, first_key = tile * KEYS + lane % 4 * 2;
    const unsigned keys = stage_of(tile) + (lane / 16 * 8 + lane % 8) * K_PITCH + lane / 8 % 2 * 16;
    const unsigned values = stage_of(tile) + KEYS * K_PITCH + lane % 16 * V_PITCH + lane / 16 * 16;
    float scores[KEYS / 2] = {}, mask[KEYS / 2] = {};

#if MASKED
#pragma unroll
    for (int i = 0; i < KEYS / 2; i++) {
        const int key = first_key + i / 4 * 8 + i % 2;

        mask[i] = widen_mask(MASK[MASK_OFFSET + batch * MASK_STRIDE0 + head * MASK_STRIDE1 +
                                  min(query + i / 2 % 2 * 8, Q_DIM2 - 1) * MASK_STRIDE2 +
                                  (whole ? key : min(key, K_DIM2 - 1)) * MASK_STRIDE3]);
    }
#endif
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
#pragma unroll
    for (int i = 0; i < KEYS / 2; i++) {
        const int key = first_key + i / 4 * 8 + i % 2;

        if (!SCALE_LATE)
            scores[i] = fmaf(scores[i], SCALE, mask[i]);
        if ((!whole && key >= tile * KEYS + present) ||
            (CAUSAL && key > query + i / 2 % 2 * 8 + CAUSAL_OFFSET))
            scores[i] = -INFINITE;
    }
    weigh(scores, state);
#pragma unroll
    for (int part = 0; part < KEYS / 16; part++) {
        if (!whole && part * 16 >= present)
            break;

        const float *from = &scores[part * 8];
        const unsigned weights[4] = {pack_pair(from[0], from[1]), pack_pair(from[2], from[3]),
                                     pack_pair(from[4], from[5]), pack_pair(from[6], from[7])};

        /* The total is of the rounded weights, so that their shares add up to 1. */
        multiply_blocks(state.total, weights, pack_pair(1.0f, 1.0f), pack_pair(1.0f, 1.0f));
#pragma unroll
        for (int slice = 0; slice < WIDTH / 16; slice++) {
            unsigned b[4];

            load_blocks_transposed(b, values + part * 16 * V_PITCH + slice * 32);
            multiply_blocks(&state.sums[slice * 8], weights, b[0], b[1]);
            multiply_blocks(&state.sums[slice * 8 + 4], weights, b[2], b[3]);
        }
    }
}

/* The result passes through the warp's rows of shared memory, to leave in 16-byte pieces. */
KIT_FUNCTION void store_results(KIT_PARAMETERS, int batch, int head, int first_query,
                                const progress &state)
{
    const int lane = threadIdx.x % 32, pieces = WIDTH / 8;
    unsigned char *rows = shared_memory + threadIdx.x / 32 * 16 * Q_PITCH;

    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const float total = state.total[half * 2];
        const float share = total == 0.0f && (ZERO_EMPTY || K_DIM2 == 0) ? 0.0f : __frcp_rn(total);

#pragma unroll
        for (int i = 0; i < pieces; i++)
            *(unsigned *)(rows + (half * 8 + lane / 4) * Q_PITCH + i * 16 + lane % 4 * 4) =
                pack_pair(state.sums[i * 4 + half * 2] * share,
                          state.sums[i * 4 + half * 2 + 1] * share);
    }
    __syncwarp();
#pragma unroll
    for (int i = lane; i < 16 * pieces; i += 32) {
        const int row = i / pieces, piece = i % pieces;

        if (first_query + row < Q_DIM2 && piece * 8 < V_DIM3)
            *(uint4 *)(OUT + OUT_OFFSET + batch * OUT_STRIDE0 + head * OUT_STRIDE1 +
                       (first_query + row) * OUT_STRIDE2 + piece * 8) =
                *(const uint4 *)(rows + row * Q_PITCH + piece * 16);
    }
}

KIT_KERNEL __launch_bounds__(THREADS, RESIDENT) shunt_kernel(KIT_PARAMETERS)
{
    const unsigned blocks = (Q_DIM2 + QUERIES - 1) / QUERIES;
    const int batch = blockIdx.x / blocks / Q_DIM1, head = blockIdx.x / blocks % Q_DIM1;
    const int group = head / (Q_DIM1 / K_DIM1), block_query = blockIdx.x % blocks * QUERIES;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, query = block_query + warp * 16;
    const int keys = CAUSAL ? min(K_DIM2, block_query + QUERIES + CAUSAL_OFFSET) : K_DIM2;
    progress state = {{}, {-INFINITE, -INFINITE}, {}};
    unsigned queries[DEPTH / 16][4];

    KIT_BEGIN();
    copy_rows<QUERIES, DEPTH, Q_PITCH>(shared_base(),
                                       Q + Q_OFFSET + batch * Q_STRIDE0 + head * Q_STRIDE1 +
                                           block_query * Q_STRIDE2,
                                       Q_STRIDE2, Q_DIM2 - block_query, Q_DIM3);
#pragma unroll
    for (int tile = 0; tile < STAGES; tile++)
        copy_keys(KIT_ARGUMENTS, batch, group, tile, keys);
    copy_wait<STAGES - 1>();
    __syncthreads();
#pragma unroll
    for (int slice = 0; slice < DEPTH / 16; slice++)
        load_blocks(queries[slice], shared_base() + (warp * 16 + lane % 16) * Q_PITCH + slice * 32 +
                                        lane / 16 * 16);

#pragma unroll 1
    for (int tile = 0; tile * KEYS < keys; tile++) {
        const int present = keys - tile * KEYS;

        if (tile > 0) {
            copy_wait<STAGES - 2>();
            __syncthreads();
            copy_keys(KIT_ARGUMENTS, batch, group, tile + STAGES - 1, keys);
        }
        if (query >= Q_DIM2)
            continue;
        if (present >= KEYS || (!CAUSAL && K_DIM2 % KEYS == 0))
            attend<true>(KIT_ARGUMENTS, queries, batch, head, query + lane / 4, tile, KEYS, state);
        else
            attend<false>(KIT_ARGUMENTS, queries, batch, head, query + lane / 4, tile, present,
                          state);
    }
    store_results(KIT_ARGUMENTS, batch, head, query, state);
}
