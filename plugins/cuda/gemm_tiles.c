/* Chooses tiles for the matrix kernels, by a model of their time. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gemm.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* groups, strips, columns, teams, resident, split */
static const struct cuda_tile hopper_tiles[] = {
    /* Small problems: two blocks fit, so the next kernel's weights load during this one. */
    {1, 1, 32, 1, 2, 1},
    {1, 1, 32, 1, 2, 2},
    {1, 1, 32, 1, 2, 4},
    {1, 1, 32, 1, 2, 8},
    {1, 1, 64, 1, 2, 1},
    {1, 1, 64, 1, 2, 2},
    {1, 1, 64, 1, 2, 4},
    {1, 1, 64, 1, 2, 8},
    {1, 1, 96, 1, 2, 1},
    {1, 1, 128, 1, 2, 1},
    {2, 1, 64, 1, 2, 1},
    /* Shallow problems, bound by memory: many tiles in flight. */
    {1, 1, 32, 1, 4, 1},
    {1, 1, 64, 1, 4, 1},
    {1, 1, 96, 1, 3, 1},
    {1, 1, 128, 1, 3, 1},
    /* Large problems: epilogues hide behind the other team's products. */
    {1, 4, 32, 2, 1, 1},
    {1, 2, 64, 2, 1, 1},
    {1, 4, 64, 2, 1, 1},
    {1, 2, 96, 2, 1, 1},
    {1, 2, 128, 2, 1, 1},
    {1, 2, 160, 2, 1, 1},
    /* Deep problems: the fewest bytes for each product. */
    {2, 1, 64, 1, 1, 1},
    {2, 1, 128, 1, 1, 1},
    {2, 1, 128, 1, 1, 2},
    {2, 1, 192, 1, 1, 1},
    {2, 1, 256, 1, 1, 1},
    {3, 1, 128, 1, 1, 1},
    {3, 1, 192, 1, 1, 1},
};

static const struct cuda_tile mma_tiles[] = {
    {1, 1, 32, 1, 2, 1}, {1, 1, 64, 1, 2, 1},  {1, 2, 32, 1, 2, 1},
    {1, 2, 64, 1, 2, 1}, {1, 2, 128, 1, 2, 1},
};

enum {
    BARRIER_BYTES = 512,
    SYSTEM_BYTES = 1024, /* of shared memory, that the driver takes for each block */
    MOST_STAGES = 12,
    TUNED_TILES = 10,
};

static int64_t count_tiles(const struct cuda_tile *tile, const struct gemm_sizes *sizes)
{
    return sizes->batches * kit_ceil_div(sizes->rows, gemm_tile_rows(tile)) *
           kit_ceil_div(sizes->columns, tile->columns);
}

bool gemm_is_fixed(const struct cuda_gemm *gemm)
{
    return shunt_dim_is_constant(gemm->chain->batches) &&
           shunt_dim_is_constant(gemm->chain->rows) &&
           shunt_dim_is_constant(gemm->chain->columns) && shunt_dim_is_constant(gemm->blocks);
}

/* The sizes at a batch of `items`, where they are open. */
static struct gemm_sizes guess_sizes(const struct cuda_program *program,
                                     const struct cuda_gemm *gemm, int64_t items)
{
    return (struct gemm_sizes){
        .batches = kit_guess(program->kit, gemm->chain->batches, items),
        .rows = kit_guess(program->kit, gemm->chain->rows, gemm->item_rows * items),
        .columns = kit_guess(program->kit, gemm->chain->columns, 256),
        .blocks = kit_guess(program->kit, gemm->blocks, 4),
    };
}

int gemm_stages(const struct cuda_program *program, const struct cuda_gemm *gemm,
                const struct cuda_tile *tile, int *shared_bytes)
{
    const struct cuda_device *device = program->device;
    const int stage_bytes = (gemm_tile_rows(tile) + tile->columns) * GEMM_LINE_BYTES;

    if (program->engine == CUDA_MMA) {
        const int fitting = device->block_shared_bytes / stage_bytes;
        const int stages = fitting < 3 ? 2 : 3;

        *shared_bytes = stages * stage_bytes;
        return stages;
    }

    const int64_t shares =
        kit_ceil_div(tile->strips * tile->columns / 16, tile->split) * tile->split;
    const int fixed = BARRIER_BYTES + (tile->split > 1 ? (int)shares * tile->groups * 4096 : 0);
    const int room = device->multiprocessor_shared_bytes / tile->resident - SYSTEM_BYTES - fixed;
    int64_t stages = room / stage_bytes < MOST_STAGES ? room / stage_bytes : MOST_STAGES;

    /* Memory that a short kernel leaves free lets the ones after it start early. */
    if (gemm_is_fixed(gemm)) {
        const struct gemm_sizes sizes = guess_sizes(program, gemm, 1);
        const int64_t rounds = kit_ceil_div(count_tiles(tile, &sizes),
                                            (int64_t)device->multiprocessors * tile->resident);
        const int64_t needed = rounds * kit_ceil_div(sizes.blocks, tile->split);

        stages = needed > 0 && needed < stages ? needed : stages;
    }
    *shared_bytes = (int)stages * stage_bytes + fixed;
    return (int)stages;
}

/* An H100's rates, for one multiprocessor. Only their ratios matter. */
static const double products_per_ns = 3000;
static const double bytes_per_ns = 80;
static const double results_per_ns = 9;
static const double split_ns = 700;

double gemm_estimate(const struct cuda_program *program, const struct cuda_gemm *gemm,
                     const struct cuda_tile *tile, const struct gemm_sizes *sizes)
{
    const double rows = gemm_tile_rows(tile);
    const double results = rows * tile->columns;
    const int64_t blocks = count_tiles(tile, sizes) * tile->split;
    const double rounds = (double)kit_ceil_div(blocks, program->device->multiprocessors);
    const double per_block = fmax(results * 64 / products_per_ns,
                                  (rows + tile->columns) * GEMM_LINE_BYTES / bytes_per_ns);
    const double products = per_block * (double)kit_ceil_div(sizes->blocks, tile->split);
    const double epilogue = 300 + results / results_per_ns / tile->groups / tile->split;
    const double overlap = fmin(rounds, tile->teams * tile->resident);

    (void)gemm;
    if (tile->split > 1)
        return rounds * (products + epilogue + split_ns);
    return fmax((rounds - 1) * products, (rounds / overlap - 1) * (products + epilogue)) +
           products + epilogue;
}

const struct cuda_tile *gemm_all_tiles(const struct cuda_program *program, size_t *count)
{
    *count = program->engine == CUDA_WGMMA ? COUNT(hopper_tiles) : COUNT(mma_tiles);
    return program->engine == CUDA_WGMMA ? hopper_tiles : mma_tiles;
}

bool gemm_tile_is_possible(const struct cuda_gemm *gemm, const struct cuda_tile *tile)
{
    return tile->split == 1 || (shunt_dim_is_constant(gemm->blocks) && gemm->blocks >= tile->split);
}

static bool is_among(const struct cuda_tile *tile, const struct cuda_tile *tiles, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (memcmp(tile, &tiles[i], sizeof *tile) == 0)
            return true;
    return false;
}

/* The best tile for the sizes, leaving out the first `taken` of `tiles`; NULL if none is left. */
static const struct cuda_tile *best_tile(const struct cuda_program *program,
                                         const struct cuda_gemm *gemm,
                                         const struct gemm_sizes *sizes,
                                         const struct cuda_tile *tiles, size_t taken)
{
    size_t count;
    const struct cuda_tile *table = gemm_all_tiles(program, &count);
    const struct cuda_tile *best = NULL;
    double best_time = 0;

    for (const struct cuda_tile *tile = table; tile < table + count; tile++) {
        const double time = gemm_estimate(program, gemm, tile, sizes);

        if (gemm_tile_is_possible(gemm, tile) && !is_among(tile, tiles, taken) &&
            (!best || time < best_time)) {
            best = tile;
            best_time = time;
        }
    }
    return best;
}

size_t gemm_choose_tiles(const struct cuda_program *program, const struct cuda_gemm *gemm,
                         struct cuda_tile tiles[GEMM_MOST_TILES])
{
    static const int64_t batches[] = {1, 4, 12, 32, 128};
    const bool timed = program->tuning && gemm_is_fixed(gemm);
    size_t count = 0;

    for (size_t i = 0; i < (timed ? TUNED_TILES : COUNT(batches)); i++) {
        const struct gemm_sizes sizes = guess_sizes(program, gemm, timed ? 1 : batches[i]);
        const struct cuda_tile *tile = best_tile(program, gemm, &sizes, tiles, timed ? count : 0);

        if (tile && !is_among(tile, tiles, count))
            tiles[count++] = *tile;
    }
    return count;
}

const struct cuda_kernel *gemm_pick(const struct cuda_program *program,
                                    const struct cuda_task *task, const shunt_shape *shape)
{
    const struct cuda_gemm *gemm = task->gemm;
    const struct gemm_sizes sizes = {
        .batches = kit_host->dim_value(shape, gemm->chain->batches),
        .rows = kit_host->dim_value(shape, gemm->chain->rows),
        .columns = kit_host->dim_value(shape, gemm->chain->columns),
        .blocks = kit_host->dim_value(shape, gemm->blocks),
    };
    const struct cuda_kernel *best = task->kernels;
    double least = INFINITY;

    for (size_t i = 0; i < task->kernel_count; i++) {
        const double time = gemm_estimate(program, gemm, &task->kernels[i].tile, &sizes);

        if (time < least) {
            least = time;
            best = &task->kernels[i];
        }
    }
    return best;
}
