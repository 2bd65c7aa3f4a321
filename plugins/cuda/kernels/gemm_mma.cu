/* Matmul and implicit-GEMM convolution with mma.sync: four warps and one tile per block. */

/* A thread copies one 16-byte piece of every 16th line. */
#define A_LINES (TILE_ROWS / 16)

KIT_FUNCTION unsigned swizzled(int line, int piece)
{
    return line * LINE_BYTES + (piece ^ line % 8) * 16;
}

KIT_FUNCTION void copy_block(KIT_PARAMETERS, place tile, const corner (&corners)[A_LINES],
                             int block)
{
    const unsigned stage = shared_base() + block % STAGES * STAGE_BYTES;
    const int piece = threadIdx.x % 8, first = threadIdx.x / 8;
    const int tap = block / TAP_BLOCKS;
    const int depth = block % TAP_BLOCKS * BLOCK_ELEMENTS + piece * (16 / ELEMENT_BYTES);

#pragma unroll
    for (int i = 0; i < A_LINES; i++) {
        const int line = first + 16 * i;
        const int y = corners[i].y + tap / WINDOW_WIDTH * DILATION_Y;
        const int x = corners[i].x + tap % WINDOW_WIDTH * DILATION_X;
        const bool present = tile.row + line < ROWS && depth < A_DIM1 &&
                             (unsigned)y < (unsigned)A_DIM2 && (unsigned)x < (unsigned)A_DIM3;
        const int index = A_OFFSET + (tile.batch + corners[i].image) * A_STRIDE0 + y * A_STRIDE2 +
                          x * A_STRIDE3 + depth;

        copy_async(stage + swizzled(line, piece), A + (present ? index : 0), present);
    }

    const char *lines = b_lines(KIT_ARGUMENTS, tile, block);

#pragma unroll
    for (int i = 0; i < TILE_COLUMNS / 16; i++) {
        const int offset = (threadIdx.x + 128 * i) * 16;
        const bool present = tile.column + first + 16 * i < PACKED_COLUMNS;

        copy_async(stage + A_BYTES + offset, lines + (present ? offset : 0), present);
    }
}

KIT_FUNCTION void multiply_stage(float (&sums)[STRIPS][TILE_COLUMNS / 2], unsigned stage)
{
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;

#pragma unroll
    for (int slice = 0; slice < SLICES; slice++) {
        unsigned a[STRIPS][4];

#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            load_blocks(a[strip], stage + swizzled(strip * 64 + warp * 16 + lane % 16,
                                                   slice * 2 + lane / 16));
#if ELEMENT_BYTES == 4
            /* The tensor cores would truncate, and that bias adds up over layers. */
#pragma unroll
            for (int i = 0; i < 4; i++)
                asm("cvt.rna.tf32.f32 %0, %1;"
                    : "=r"(a[strip][i])
                    : "f"(__uint_as_float(a[strip][i])));
#endif
        }
#pragma unroll
        for (int pair = 0; pair < TILE_COLUMNS / 16; pair++) {
            unsigned b[4];

            load_blocks(
                b, stage + A_BYTES +
                       swizzled(pair * 16 + lane / 16 * 8 + lane % 8, slice * 2 + lane / 8 % 2));
#pragma unroll
            for (int strip = 0; strip < STRIPS; strip++) {
                multiply_blocks(&sums[strip][pair * 8], a[strip], b[0], b[1]);
                multiply_blocks(&sums[strip][pair * 8 + 4], a[strip], b[2], b[3]);
            }
        }
    }
}

KIT_KERNEL __launch_bounds__(128) shunt_kernel(KIT_PARAMETERS)
{
    const place tile = place_tile(KIT_ARGUMENTS, blockIdx.x);
    const place lane = place_lane(tile, 0);
    float sums[STRIPS][TILE_COLUMNS / 2] = {};
    epilogue_inputs inputs[PATCHES][2];
    corner corners[A_LINES];

#pragma unroll
    for (int i = 0; i < A_LINES; i++)
        corners[i] = window_corner(KIT_ARGUMENTS, tile.row + threadIdx.x / 8 + 16 * i);
    KIT_BEGIN();

    for (int block = 0; block < STAGES - 1; block++) {
        if (block < BLOCKS)
            copy_block(KIT_ARGUMENTS, tile, corners, block);
        copy_commit();
    }
#pragma unroll 1
    for (int block = 0; block < BLOCKS; block++) {
        copy_wait<STAGES - 2>();
        __syncthreads();
        if (block + STAGES - 1 < BLOCKS)
            copy_block(KIT_ARGUMENTS, tile, corners, block + STAGES - 1);
        copy_commit();
        multiply_stage(sums, shared_base() + block % STAGES * STAGE_BYTES);
    }
    load_first_patches(KIT_ARGUMENTS, lane, inputs);
    store_tile(KIT_ARGUMENTS, tile, lane, inputs, sums);
}
