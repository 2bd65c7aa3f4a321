/* Matmul and convolution on tensor cores. Both are one problem: a window slides over a
 * channels-last A, and each position's elements multiply a packed B. A matmul's window is 1 x 1. */
#ifndef SHUNT_CUDA_GEMM_H
#define SHUNT_CUDA_GEMM_H

#include "program.h"

enum {
    GEMM_LINE_BYTES = 128, /* the depth of one block */
    GEMM_CHUNK = 32,       /* columns that are shuffled together */
};

struct cuda_gemm {
    const struct kit_chain *chain;
    shunt_dtype dtype;
    /* A is [images or batches, channels, height, width], with channels contiguous. */
    size_t a_buffer;
    shunt_dim a_offset;
    shunt_dim a_dims[4];
    shunt_dim a_strides[4];
    struct kit_window window;
    bool windowed; /* if not, A's height is 1 and its width is the rows */
    size_t b_buffer;
    bool b_constant;
    shunt_dim packed_columns;
    shunt_dim tap_blocks; /* blocks that one tap's channels take */
    shunt_dim blocks;
    int64_t item_rows; /* the rows of one image or sequence, or a guess at them */
    shunt_dim runs;    /* 1 for the shapes that its tiles take, and 0 for those that are streamed */
};

/* The sizes of one run, or a guess at them. */
struct gemm_sizes {
    int64_t batches;
    int64_t rows;
    int64_t columns;
    int64_t blocks;
};

bool cuda_gemm_fits(const struct cuda_program *program, const struct kit_step *step);
shunt_status cuda_gemm_add(struct cuda_program *program, const struct kit_step *step);

/* Fills in the operands, packing weights and adding the tasks that rewrite other operands. */
shunt_status gemm_prepare(struct cuda_program *program, const struct kit_step *step,
                          struct cuda_gemm *gemm);

/* In a decoder, adds a task that streams the packed weights past a few rows, and sets `runs`. */
shunt_status gemm_add_stream(struct cuda_program *program, const struct kit_step *step,
                             struct cuda_gemm *gemm);

static inline struct kit_view gemm_a_view(const struct cuda_gemm *gemm)
{
    return (struct kit_view){gemm->a_buffer, gemm->dtype,    gemm->a_offset, 4,
                             gemm->a_dims,   gemm->a_strides};
}

static inline int64_t gemm_block_elements(const struct cuda_gemm *gemm)
{
    return GEMM_LINE_BYTES / kit_dtype_bytes(gemm->dtype);
}

/* Defines the window's size, steps, dilations and padding for a template. */
void gemm_define_window(struct kit_writer *writer, const struct kit_window *window);

/* Packs a constant B. `folded_rows` is how many window rows each pixel of A holds, or 0 if A is the
 * step's own operand. */
shunt_status gemm_pack_weights(struct cuda_program *program, const struct kit_step *step,
                               int64_t folded_rows, struct cuda_gemm *gemm);

static inline int gemm_tile_rows(const struct cuda_tile *tile)
{
    return 64 * tile->groups * tile->strips;
}

/* The engine's tiles, and whether one can take the problem at all. */
const struct cuda_tile *gemm_all_tiles(const struct cuda_program *program, size_t *count);
bool gemm_tile_is_possible(const struct cuda_gemm *gemm, const struct cuda_tile *tile);

enum { GEMM_MOST_TILES = 12 };

/* The tiles worth compiling for the problem, and how many there are. */
size_t gemm_choose_tiles(const struct cuda_program *program, const struct cuda_gemm *gemm,
                         struct cuda_tile tiles[GEMM_MOST_TILES]);

/* A model of the time that a tile takes, in nanoseconds. */
double gemm_estimate(const struct cuda_program *program, const struct cuda_gemm *gemm,
                     const struct cuda_tile *tile, const struct gemm_sizes *sizes);

/* The task's best kernel for this shape. */
const struct cuda_kernel *gemm_pick(const struct cuda_program *program,
                                    const struct cuda_task *task, const shunt_shape *shape);

/* Whether every size is known at load. */
bool gemm_is_fixed(const struct cuda_gemm *gemm);

/* Returns how many blocks the tile keeps in shared memory, and gives the bytes that it needs. */
int gemm_stages(const struct cuda_program *program, const struct cuda_gemm *gemm,
                const struct cuda_tile *tile, int *shared_bytes);

#endif
