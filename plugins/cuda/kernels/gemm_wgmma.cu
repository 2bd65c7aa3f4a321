/* Matmul and implicit-GEMM convolution on Hopper.
 *
 * One thread feeds a ring of STAGES blocks through the copy engine. A team of GROUPS warpgroups
 * multiplies a tile; with two TEAMS, one runs its epilogue while the other has the tensor cores.
 * Blocks are persistent, except that SPLIT blocks of a cluster may share the depth of one tile. */

#define TEAM_THREADS (GROUPS * 128)
#define MATH_THREADS (TEAMS * TEAM_THREADS)
#define TILE_STRIDE (gridDim.x / SPLIT)

/* A share is half a patch. Under a split, each block finishes every SPLIT-th share of a warp. */
#define OWN_SHARES ((2 * PATCHES + SPLIT - 1) / SPLIT)
#define SHARE_BYTES 1024
#define INBOX (STAGES * STAGE_BYTES)
#define BARRIERS (INBOX + (SPLIT > 1 ? GROUPS * 4 * OWN_SHARES * SPLIT * SHARE_BYTES : 0))

KIT_FUNCTION unsigned filled(int slot)
{
    return shared_base() + BARRIERS + slot * 8;
}

KIT_FUNCTION unsigned drained(int slot)
{
    return filled(STAGES + slot);
}

KIT_FUNCTION unsigned delivered(int warp)
{
    return filled(2 * STAGES + warp);
}

struct cursor {
    int slot;
    unsigned parity;

    __device__ void advance()
    {
        if (++slot == STAGES) {
            slot = 0;
            parity ^= 1;
        }
    }
};

KIT_FUNCTION int b_bytes(KIT_PARAMETERS, place tile)
{
    return min(TILE_COLUMNS, PACKED_COLUMNS - tile.column) * LINE_BYTES;
}

KIT_FUNCTION void feed_b(KIT_PARAMETERS, place tile, int block, int slot)
{
    const int bytes = b_bytes(KIT_ARGUMENTS, tile);

    barrier_expect(filled(slot), A_BYTES + bytes);
    copy_bytes(shared_base() + slot * STAGE_BYTES + A_BYTES, b_lines(KIT_ARGUMENTS, tile, block),
               bytes, filled(slot));
}

KIT_FUNCTION void feed_a(KIT_PARAMETERS, const tensor_map *map, place tile, corner from,
                         unsigned block, int slot)
{
    const unsigned to = shared_base() + slot * STAGE_BYTES;

#if WINDOWED
    const unsigned tap = block / TAP_BLOCKS;

    copy_tap(to, map, block % TAP_BLOCKS * BLOCK_ELEMENTS, from.x, from.y, from.image,
             tap % WINDOW_WIDTH * DILATION_X, tap / WINDOW_WIDTH * DILATION_Y, filled(slot));
#else
    copy_box(to, map, block * BLOCK_ELEMENTS, tile.row, tile.batch, filled(slot));
#endif
}

KIT_FUNCTION void feed(KIT_PARAMETERS, const tensor_map *map, int first, int end)
{
    place tile = place_tile(KIT_ARGUMENTS, blockIdx.x / SPLIT);
    int early = B_CONSTANT ? min(STAGES, end - first) : 0;
    cursor ring = {0, 1};

    /* Weights do not depend on the kernel before, so they travel while it still runs. */
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
#pragma unroll 1
    for (int i = 0; i < early; i++)
        feed_b(KIT_ARGUMENTS, tile, first + i, i);
    if (B_CONSTANT && TILES * SPLIT <= gridDim.x)
#pragma unroll 1
        for (int block = first + early + tile.row / TILE_ROWS; block < end; block += ROW_TILES)
            prefetch_bytes(b_lines(KIT_ARGUMENTS, tile, block), b_bytes(KIT_ARGUMENTS, tile));
    KIT_BEGIN();

#pragma unroll 1
    for (unsigned index = blockIdx.x / SPLIT; index < TILES; index += TILE_STRIDE) {
        tile = place_tile(KIT_ARGUMENTS, index);

        const corner from = window_corner(KIT_ARGUMENTS, tile.row);

#pragma unroll 1
        for (int block = first; block < end; block++, ring.advance()) {
            if (early > 0) {
                early--;
            } else {
                barrier_wait(drained(ring.slot), ring.parity);
                feed_b(KIT_ARGUMENTS, tile, block, ring.slot);
            }
            feed_a(KIT_ARGUMENTS, map, tile, from, block, ring.slot);
        }
    }
}

KIT_FUNCTION void multiply_stage(float (&sums)[STRIPS][TILE_COLUMNS / 2], int first_strip, int slot,
                                 bool add)
{
    const unsigned stage = shared_base() + slot * STAGE_BYTES;
    const unsigned long long a = describe_lines(stage + first_strip * 64 * LINE_BYTES);
    const unsigned long long b = describe_lines(stage + A_BYTES);

    products_begin();
#pragma unroll
    for (int slice = 0; slice < SLICES; slice++)
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++)
            multiply_strip(sums[strip], a + (strip * 64 * LINE_BYTES + slice * 32) / 16,
                           b + slice * 32 / 16, add || slice > 0);
    products_commit();
}

KIT_FUNCTION void release(int slot)
{
    if (threadIdx.x % 32 == 0)
        barrier_arrive(drained(slot));
}

/* Each warp sends its partial sums to the blocks that own them, and adds up those that it owns in
 * the order of their ranks, so that the result is the same on every run. */
KIT_FUNCTION void store_split(KIT_PARAMETERS, place lane, epilogue_inputs (&inputs)[PATCHES][2],
                              const float (&sums)[STRIPS][TILE_COLUMNS / 2])
{
    const int warp = threadIdx.x / 32, rank = blockIdx.x % SPLIT;
    const int inbox = INBOX + warp * OWN_SHARES * SPLIT * SHARE_BYTES + threadIdx.x % 32 * 16;
    int owned = 0;

#pragma unroll
    for (int share = 0; share < 2 * PATCHES; share++) {
        const int owner = (share + warp) % SPLIT;
        const unsigned barrier = in_block(delivered(warp), owner);
        const unsigned to =
            in_block(shared_base() + inbox + (share / SPLIT * SPLIT + rank) * SHARE_BYTES, owner);
        float part[8];

        pick_sums(sums, share / 2, share % 2, part);
        send_floats(to, part, barrier);
        send_floats(to + SHARE_BYTES / 2, part + 4, barrier);
        owned += owner == rank;
    }
    if (threadIdx.x % 32 == 0)
        barrier_expect(delivered(warp), owned * SPLIT * SHARE_BYTES);
    barrier_wait(delivered(warp), 0);

#pragma unroll
    for (int share = 0; share < 2 * PATCHES; share++) {
        if ((share + warp) % SPLIT != rank)
            continue;

        float total[8] = {};

#pragma unroll
        for (int i = 0; i < 2 * SPLIT; i++) {
            const float4 part =
                *(const float4 *)(shared_memory + inbox +
                                  (share / SPLIT * SPLIT * 2 + i) * SHARE_BYTES / 2);

            total[i % 2 * 4] += part.x;
            total[i % 2 * 4 + 1] += part.y;
            total[i % 2 * 4 + 2] += part.z;
            total[i % 2 * 4 + 3] += part.w;
        }
        store_result<false>(KIT_ARGUMENTS, place_patch(lane, share / 2, share % 2),
                            inputs[share / 2][share % 2], total);
    }
}

KIT_FUNCTION void multiply(KIT_PARAMETERS, int warp, int blocks)
{
    const int team = warp / (4 * GROUPS), first_strip = warp / 4 % GROUPS * STRIPS;
    unsigned turn = team;

    if (SPLIT > 1)
        cluster_wait();
    KIT_BEGIN();

#pragma unroll 1
    for (unsigned index = blockIdx.x / SPLIT + team * TILE_STRIDE; index < TILES;
         index += TEAMS * TILE_STRIDE, turn += TEAMS) {
        const place tile = place_tile(KIT_ARGUMENTS, index), lane = place_lane(tile, first_strip);
        cursor ring = {(int)(turn * blocks % STAGES), turn * blocks / STAGES % 2};
        float sums[STRIPS][TILE_COLUMNS / 2];
        epilogue_inputs inputs[PATCHES][2];
        int previous = 0;

        load_first_patches(KIT_ARGUMENTS, lane, inputs);
        /* A parity tells only neighbouring laps of the ring apart, so the teams take turns. */
        if (TEAMS > 1 && turn > 0)
            asm volatile("bar.sync %0, %1;" ::"r"(1 + team), "n"(MATH_THREADS) : "memory");
#pragma unroll 1
        for (int block = 0; block < blocks; block++, ring.advance()) {
            barrier_wait(filled(ring.slot), ring.parity);
            multiply_stage(sums, first_strip, ring.slot, block > 0);
            products_wait<1>();
            if (block > 0)
                release(previous);
            previous = ring.slot;
        }
        if (TEAMS > 1 && index + TILE_STRIDE < TILES)
            asm volatile("bar.arrive %0, %1;" ::"r"(2 - team), "n"(MATH_THREADS) : "memory");
        products_wait<0>();
        release(previous);
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++)
            pin_sums(sums[strip]);

        if (SPLIT > 1)
            store_split(KIT_ARGUMENTS, lane, inputs, sums);
        else
            store_tile(KIT_ARGUMENTS, tile, lane, inputs, sums);
    }
}

#if SPLIT > 1
#define CLUSTER __cluster_dims__(SPLIT, 1, 1)
#else
#define CLUSTER
#endif

KIT_KERNEL CLUSTER __launch_bounds__(THREADS, RESIDENT)
    shunt_kernel(KIT_PARAMETERS, const __grid_constant__ tensor_map map)
{
    /* Through a shuffle, the compiler knows that it is the same across the warp. */
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const int rank = blockIdx.x % SPLIT;
    const int first = rank * BLOCKS / SPLIT, end = (rank + 1) * BLOCKS / SPLIT;

    if (threadIdx.x < STAGES) {
        barrier_init(filled(threadIdx.x), 1);
        barrier_init(drained(threadIdx.x), 4 * GROUPS);
    }
    if (SPLIT > 1 && threadIdx.x < 4 * GROUPS)
        barrier_init(delivered(threadIdx.x), 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
    if (SPLIT > 1)
        cluster_arrive_relaxed();

    if (warp >= MATH_THREADS / 32) {
#if MATH_REGISTERS
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(FEED_REGISTERS));
#endif
        if (warp == MATH_THREADS / 32 && elect_lane())
            feed(KIT_ARGUMENTS, &map, first, end);
    } else {
#if MATH_REGISTERS
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(MATH_REGISTERS));
#endif
        multiply(KIT_ARGUMENTS, warp, end - first);
    }
}
