/* What the attention kernels share. They make one pass over the keys, in tiles of KEYS, with a
 * running maximum and total for the softmax. Each of WARPS warps takes 16 queries. */

#define THREADS (WARPS * 32)
#define QUERIES (WARPS * 16)

/* Head sizes are padded to DEPTH and WIDTH. A further 16 bytes on each row spread the rows over the
 * banks. A pitch of 0 stands for panels of swizzled 128-byte lines. The queries' rows later stage
 * the result. */
#define Q_PITCH ((DEPTH > WIDTH ? DEPTH : WIDTH) * 2 + 16)

#define INFINITE __int_as_float(0x7f800000)
#define LOG2_E 1.44269504089f
#define PAIR KIT_TYPE(TYPE)::encode_pair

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
        const int place = pitch ? row * pitch + piece * 16
                                : (piece / 8 * rows + row) * 128 + (piece ^ row) % 8 * 16;

        if (rows * pieces % THREADS == 0 || row < rows)
            copy_async(to + place, from + (present ? row * stride + piece * 8 : 0), present);
    }
}

KIT_FUNCTION unsigned stage_of(int tile)
{
    return shared_base() + QUERIES * Q_PITCH + (unsigned)tile % STAGES * STAGE_BYTES;
}

KIT_FUNCTION void copy_keys(KIT_PARAMETERS, int batch, int group, int tile, int keys)
{
    const int key = tile * KEYS;

    if (key < keys) {
        copy_rows<KEYS, DEPTH, K_PITCH>(
            stage_of(tile), K + K_OFFSET + batch * K_STRIDE0 + group * K_STRIDE1 + key * K_STRIDE2,
            K_STRIDE2, keys - key, K_DIM3);
        copy_rows<KEYS, WIDTH, V_PITCH>(stage_of(tile) + K_BYTES,
                                        V + V_OFFSET + batch * V_STRIDE0 + group * V_STRIDE1 +
                                            key * V_STRIDE2,
                                        V_STRIDE2, keys - key, V_DIM3);
    }
    copy_commit();
}

/* Leaves that many later tiles on their way. */
template <int pending>
KIT_FUNCTION void await_tile()
{
    copy_wait<pending>();
#if K_PITCH == 0
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
    __syncthreads();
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

/* Where a warp works. `keys` are those that its block sees. */
struct station {
    int batch, head, group, query, keys;
};

/* Sends for the queries and the first tiles, and waits for the queries. */
template <int tiles>
KIT_FUNCTION station begin(KIT_PARAMETERS, unsigned (&queries)[DEPTH / 16][4])
{
    const unsigned blocks = (Q_DIM2 + QUERIES - 1) / QUERIES;
    const int batch = blockIdx.x / blocks / Q_DIM1, head = blockIdx.x / blocks % Q_DIM1;
    /* Under a causal mask the last queries have the most to do, so they start first. */
    const int first = (CAUSAL ? blocks - 1 - blockIdx.x % blocks : blockIdx.x % blocks) * QUERIES;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const station at = {batch, head, head / (Q_DIM1 / K_DIM1), first + warp * 16,
                        CAUSAL ? min(K_DIM2, first + QUERIES + CAUSAL_OFFSET) : K_DIM2};

    KIT_BEGIN();
    copy_rows<QUERIES, DEPTH, Q_PITCH>(
        shared_base(), Q + Q_OFFSET + batch * Q_STRIDE0 + head * Q_STRIDE1 + first * Q_STRIDE2,
        Q_STRIDE2, Q_DIM2 - first, Q_DIM3);
#pragma unroll
    for (int tile = 0; tile < tiles; tile++)
        copy_keys(KIT_ARGUMENTS, batch, at.group, tile, at.keys);
    await_tile<tiles - 1>();
#pragma unroll
    for (int slice = 0; slice < DEPTH / 16; slice++)
        load_blocks(queries[slice], shared_base() + (warp * 16 + lane % 16) * Q_PITCH + slice * 32 +
                                        lane / 16 * 16);
    return at;
}

/* `whole` says that all of the tile's keys exist. */
KIT_FUNCTION void load_mask(KIT_PARAMETERS, station at, int tile, bool whole,
                            float (&mask)[KEYS / 2])
{
#if MASKED
#pragma unroll
    for (int i = 0; i < KEYS / 2; i++) {
        const int key = tile * KEYS + threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2;
        const int query = at.query + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;

        mask[i] = widen_mask(MASK[MASK_OFFSET + at.batch * MASK_STRIDE0 + at.head * MASK_STRIDE1 +
                                  min(query, Q_DIM2 - 1) * MASK_STRIDE2 +
                                  (whole ? key : min(key, K_DIM2 - 1)) * MASK_STRIDE3]);
    }
#endif
}

KIT_FUNCTION void apply_masks(KIT_PARAMETERS, station at, int tile, bool whole,
                              const float (&mask)[KEYS / 2], float (&scores)[KEYS / 2])
{
#pragma unroll
    for (int i = 0; i < KEYS / 2 && !SCALE_LATE; i++)
        scores[i] = fmaf(scores[i], SCALE, mask[i]);
    if (whole && !(CAUSAL && (tile + 1) * KEYS > at.query + 1 + CAUSAL_OFFSET))
        return;
#pragma unroll
    for (int i = 0; i < KEYS / 2; i++) {
        const int key = tile * KEYS + threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2;
        const int query = at.query + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;

        if (key >= at.keys || (CAUSAL && key > query + CAUSAL_OFFSET))
            scores[i] = -INFINITE;
    }
}

/* Turns scores into weights. What was summed under an earlier maximum must then `shrink`. */
KIT_FUNCTION void weigh(float (&scores)[KEYS / 2], progress &state, float (&shrink)[2])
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

        shrink[half] = power_of_two((state.highest[half] - base) * factor);
        state.highest[half] = highest;
#pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
            float &score = scores[i / 2 * 4 + half * 2 + i % 2];

            /* A mask's lowest float would overflow if it were multiplied first. */
            score = power_of_two(SCALE_LATE ? fmaf(score, factor, -base * factor)
                                            : (score - base) * factor);
        }
    }
}

KIT_FUNCTION void rescale(progress &state, const float (&shrink)[2])
{
    state.total[0] *= shrink[0];
    state.total[2] *= shrink[1];
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i++)
        state.sums[i] *= shrink[i / 2 % 2];
}

/* Rounds the weights of 16 keys. The total is of those, so that their shares add up to 1. */
KIT_FUNCTION void round_weights(const float *from, unsigned (&weights)[4], progress &state)
{
#pragma unroll
    for (int i = 0; i < 4; i++)
        weights[i] = PAIR(from[2 * i], from[2 * i + 1]);
    multiply_blocks(state.total, weights, PAIR(1.0f, 1.0f), PAIR(1.0f, 1.0f));
}

/* The result passes through the warp's rows of shared memory, to leave in 16-byte pieces. */
KIT_FUNCTION void store_results(KIT_PARAMETERS, station at, const progress &state)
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
            *(unsigned *)(rows + (half * 8 + lane / 4) * Q_PITCH + i * 16 + lane % 4 * 4) = PAIR(
                state.sums[i * 4 + half * 2] * share, state.sums[i * 4 + half * 2 + 1] * share);
    }
    __syncwarp();
#pragma unroll
    for (int i = lane; i < 16 * pieces; i += 32) {
        const int row = i / pieces, piece = i % pieces;

        if (at.query + row < Q_DIM2 && piece * 8 < V_DIM3)
            *(uint4 *)(OUT + OUT_OFFSET + at.batch * OUT_STRIDE0 + at.head * OUT_STRIDE1 +
                       (at.query + row) * OUT_STRIDE2 + piece * 8) =
                *(const uint4 *)(rows + row * Q_PITCH + piece * 16);
    }
}
