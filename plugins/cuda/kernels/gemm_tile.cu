/* What both matrix engines share: the order of tiles, and the way from sums to the epilogue.
 *
 * The depth is cut into blocks of 128 bytes, TAP_BLOCKS of them for each tap of the window. In
 * shared memory a block is one 128-byte line per row of A or column of B, with its 16-byte pieces
 * swizzled by the line's number. B is stored that way already, as [batch][block][column], and its
 * columns are shuffled within each 32 so that a lane's sums are 8 neighbouring columns. */

#define LINE_BYTES 128
#define BLOCK_ELEMENTS (LINE_BYTES / ELEMENT_BYTES)
#define A_BYTES (TILE_ROWS * LINE_BYTES)
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * LINE_BYTES)
#define ROW_TILES ((unsigned)(ROWS + TILE_ROWS - 1) / TILE_ROWS)
#define COLUMN_TILES ((unsigned)(COLUMNS + TILE_COLUMNS - 1) / TILE_COLUMNS)
#define TILES (BATCHES * ROW_TILES * COLUMN_TILES)

/* Four warps cover STRIPS strips of 64 rows. A patch is a warp's 16 rows by 32 columns. */
#define CHUNKS (TILE_COLUMNS / 32)
#define PATCHES (STRIPS * CHUNKS)
#define PATCHES_AHEAD (PATCHES < LOOKAHEAD ? PATCHES : LOOKAHEAD)

/* Column tiles go in bands, so that tiles in flight share rows of A and a part of B that stays in
 * the cache. */
#define BAND (4096 / TILE_COLUMNS)

struct place {
    int batch, row, column;
};

KIT_FUNCTION place place_tile(KIT_PARAMETERS, unsigned tile)
{
    const unsigned batch = BATCHES == 1 ? 0 : tile / (ROW_TILES * COLUMN_TILES);
    const unsigned in_batch = tile - batch * ROW_TILES * COLUMN_TILES;
    const unsigned first = COLUMN_TILES <= BAND ? 0 : in_batch / (ROW_TILES * BAND) * BAND;
    const unsigned width = min(COLUMN_TILES - first, (unsigned)BAND);
    const unsigned in_band = in_batch - first * ROW_TILES;

    return {(int)batch, (int)(in_band / width * TILE_ROWS),
            (int)((first + in_band % width) * TILE_COLUMNS)};
}

/* The first row and column of a lane's sums, for a warp whose strips start at `strip`. */
KIT_FUNCTION place place_lane(place tile, int strip)
{
    const int warp = threadIdx.x / 32 % 4, lane = threadIdx.x % 32;

    return {tile.batch, tile.row + strip * 64 + warp * 16 + lane / 4, tile.column + lane % 4 * 8};
}

KIT_FUNCTION place place_patch(place lane, int patch, int half)
{
    return {lane.batch, lane.row + patch / CHUNKS * 64 + half * 8,
            lane.column + patch % CHUNKS * 32};
}

KIT_FUNCTION const char *b_lines(KIT_PARAMETERS, place tile, int block)
{
    const size_t line = ((size_t)tile.batch * BLOCKS + block) * PACKED_COLUMNS + tile.column;

    return (const char *)B + line * LINE_BYTES;
}

/* The corner of an output pixel's window in the input. */
struct corner {
    int image, y, x;
};

KIT_FUNCTION corner window_corner(KIT_PARAMETERS, unsigned row)
{
    const unsigned line = row / OUT_WIDTH;

    return {(int)(line / OUT_HEIGHT), (int)(line % OUT_HEIGHT) * STEP_Y - BEFORE_Y,
            (int)(row % OUT_WIDTH) * STEP_X - BEFORE_X};
}

/* Points past the edge load a valid neighbour's inputs, so that no load waits on a branch. */
KIT_FUNCTION void load_patch(KIT_PARAMETERS, place lane, int patch, epilogue_inputs (&inputs)[2])
{
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const place at = place_patch(lane, patch, half);
        const int row = ROWS % TILE_ROWS ? min(at.row, ROWS - 1) : at.row;
        const int column = COLUMNS % TILE_COLUMNS && at.column >= COLUMNS ? 0 : at.column;

        inputs[half] = epilogue_load(KIT_ARGUMENTS, at.batch, row, column);
    }
}

KIT_FUNCTION void load_first_patches(KIT_PARAMETERS, place lane,
                                     epilogue_inputs (&inputs)[PATCHES][2])
{
#pragma unroll
    for (int patch = 0; patch < PATCHES_AHEAD; patch++)
        load_patch(KIT_ARGUMENTS, lane, patch, inputs[patch]);
}

KIT_FUNCTION void pick_sums(const float (&sums)[STRIPS][TILE_COLUMNS / 2], int patch, int half,
                            float (&result)[8])
{
#pragma unroll
    for (int i = 0; i < 8; i++)
        result[i] = sums[patch / CHUNKS][patch % CHUNKS * 16 + i / 2 * 4 + half * 2 + i % 2];
}

template <bool whole>
KIT_FUNCTION void store_result(KIT_PARAMETERS, place at, const epilogue_inputs &inputs,
                               const float (&result)[8])
{
    if (whole || ((ROWS % TILE_ROWS == 0 || at.row < ROWS) &&
                  (COLUMNS % TILE_COLUMNS == 0 || at.column < COLUMNS)))
        epilogue_store(KIT_ARGUMENTS, at.batch, at.row, at.column, inputs, result);
}

/* Follows load_first_patches, and keeps as many loads in flight. */
template <bool whole>
KIT_FUNCTION void store_patches(KIT_PARAMETERS, place lane, epilogue_inputs (&inputs)[PATCHES][2],
                                const float (&sums)[STRIPS][TILE_COLUMNS / 2])
{
#pragma unroll
    for (int patch = 0; patch < PATCHES; patch++) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float result[8];

            pick_sums(sums, patch, half, result);
            store_result<whole>(KIT_ARGUMENTS, place_patch(lane, patch, half), inputs[patch][half],
                                result);
        }
        if (patch + PATCHES_AHEAD < PATCHES)
            load_patch(KIT_ARGUMENTS, lane, patch + PATCHES_AHEAD, inputs[patch + PATCHES_AHEAD]);
    }
}

/* A test round each store keeps their arithmetic from overlapping, so inner tiles go without. */
KIT_FUNCTION void store_tile(KIT_PARAMETERS, place tile, place lane,
                             epilogue_inputs (&inputs)[PATCHES][2],
                             const float (&sums)[STRIPS][TILE_COLUMNS / 2])
{
    if ((ROWS % TILE_ROWS == 0 || tile.row + TILE_ROWS <= ROWS) && ROWS >= TILE_ROWS &&
        (COLUMNS % TILE_COLUMNS == 0 || tile.column + TILE_COLUMNS <= COLUMNS) &&
        COLUMNS >= TILE_COLUMNS)
        store_patches<true>(KIT_ARGUMENTS, lane, inputs, sums);
    else
        store_patches<false>(KIT_ARGUMENTS, lane, inputs, sums);
}
