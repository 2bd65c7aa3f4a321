/* Writes the matrix kernels. */
#include "gemm.h"

#include <stdlib.h>

static const char tile_source[] = {
#include "plugins/cuda/kernels/gemm_tile.cu.inc"
};
static const char mma_source[] = {
#include "plugins/cuda/kernels/gemm_mma.cu.inc"
};
const char cuda_hopper_source[] = {
#include "plugins/cuda/kernels/hopper.cu.inc"
};
static const char wgmma_source[] = {
#include "plugins/cuda/kernels/gemm_wgmma.cu.inc"
};

bool cuda_gemm_fits(const struct cuda_program *program, const struct kit_step *step)
{
    if (program->engine == CUDA_SCALAR || (step->kind != KIT_MATMUL && step->kind != KIT_CONV))
        return false;

    const struct kit_view *b = &step->operands[1];
    const bool tf32 =
        b->dtype == SHUNT_F32 && kit_host->precision(program->scope) != SHUNT_PRECISION_EXACT;

    if (b->dtype != SHUNT_F16 && b->dtype != SHUNT_BF16 && !tf32)
        return false;
    for (size_t i = 0; i < 2; i++)
        for (size_t axis = 0; axis < step->operands[i].rank; axis++)
            if (step->operands[i].dims[axis] == 0)
                return false;
    if (step->kind == KIT_MATMUL)
        return true;
    /* A depthwise conv has no depth to speak of, and the kit's kernel streams it better. */
    return step->window.groups == 1 && kit_view_is_fixed_constant(program->kit, b);
}

void gemm_define_window(struct kit_writer *writer, const struct kit_window *window)
{
    kit_define(writer, "WINDOW_WIDTH", window->size[1]);
    kit_define(writer, "STEP_Y", window->strides[0]);
    kit_define(writer, "STEP_X", window->strides[1]);
    kit_define(writer, "DILATION_Y", window->dilations[0]);
    kit_define(writer, "DILATION_X", window->dilations[1]);
    kit_define(writer, "BEFORE_Y", window->before[0]);
    kit_define(writer, "BEFORE_X", window->before[1]);
    kit_define(writer, "OUT_HEIGHT", window->output[0]);
    kit_define(writer, "OUT_WIDTH", window->output[1]);
}

/* The instruction names every register of its sums, so its text depends on the tile. */
static void write_multiply_strip(struct kit_writer *writer, shunt_dtype dtype, int columns)
{
    const int sums = columns / 2;

    kit_write(writer,
              "KIT_FUNCTION void multiply_strip(float (&sums)[%d], unsigned long long a,\n"
              "                                 unsigned long long b, bool add)\n{\n"
              "    asm volatile(\"{ .reg .pred add; setp.ne.b32 add, %%%d, 0; \"\n"
              "        \"wgmma.mma_async.sync.aligned.m64n%dk%d.f32.\" OPERAND \".\" OPERAND \" {",
              sums, sums + 2, columns, dtype == SHUNT_F32 ? 8 : 16);
    for (int i = 0; i < sums; i++)
        kit_write(writer, "%s%%%d", i ? ", " : "", i);
    kit_write(writer, "}, %%%d, %%%d, add, 1, 1%s; }\"\n        : ", sums, sums + 1,
              dtype == SHUNT_F32 ? "" : ", 0, 0");
    for (int i = 0; i < sums; i++)
        kit_write(writer, "%s\"+f\"(sums[%d])", i ? ", " : "", i);
    kit_write(writer, "\n        : \"l\"(a), \"l\"(b), \"r\"((int)add));\n}\n");
}

/* How many patches' epilogue inputs fit in the registers that the sums leave. */
static int lookahead(const struct cuda_gemm *gemm, const struct cuda_tile *tile, int registers)
{
    int per_patch = 1;

    for (size_t i = 0; i < gemm->chain->term_count; i++) {
        const struct kit_term *term = &gemm->chain->terms[i];

        if (term->kind == KIT_LOAD || term->kind == KIT_GATHER)
            per_patch += 3 * (int)shunt_dtype_size(term->dtype);
    }

    const int patches = (registers - tile->strips * tile->columns / 2 - 44) / per_patch;

    return patches < 1 ? 1 : patches;
}

/* Returns the threads in a block. */
static int write_hopper(struct kit_writer *writer, const struct cuda_gemm *gemm,
                        const struct cuda_tile *tile)
{
    /* In a block that has the multiprocessor to itself, a whole warpgroup feeds the others, since
     * only a whole warpgroup can hand over its registers. */
    const int groups = tile->groups * tile->teams;
    const bool trading = tile->resident == 1 && groups > 1;
    const int warps = 4 * groups + (trading ? 4 : 1);
    const int even_share = 512 / ((warps * tile->resident + 3) / 4) / 8 * 8;
    const int traded_share = groups == 2 ? 232 : 160;

    kit_define(writer, "THREADS", warps * INT64_C(32));
    kit_define(writer, "GROUPS", tile->groups);
    kit_define(writer, "TEAMS", tile->teams);
    kit_define(writer, "RESIDENT", tile->resident);
    kit_define(writer, "SPLIT", tile->split);
    kit_define(writer, "MATH_REGISTERS", trading ? traded_share : 0);
    kit_define(writer, "FEED_REGISTERS", groups == 2 ? 40 : 32);
    kit_define(writer, "LOOKAHEAD", lookahead(gemm, tile, trading ? traded_share : even_share));
    kit_define(writer, "WINDOWED", gemm->windowed);
    kit_define(writer, "B_CONSTANT", gemm->b_constant);
    write_multiply_strip(writer, gemm->dtype, tile->columns);
    kit_write(writer, "%s%s%s", cuda_hopper_source, tile_source, wgmma_source);
    return warps * 32;
}

static int write_mma(struct kit_writer *writer, const struct cuda_gemm *gemm,
                     const struct cuda_tile *tile)
{
    const struct kit_view a = gemm_a_view(gemm);

    kit_define_view(writer, "A", &a, false);
    kit_define(writer, "LOOKAHEAD", lookahead(gemm, tile, 232));
    kit_write(writer, "%s%s", tile_source, mma_source);
    return 128;
}

/* The 32-byte slices of a block that can hold anything but zeros. */
static int64_t slices(const struct cuda_gemm *gemm)
{
    if (gemm->tap_blocks != 1 || !shunt_dim_is_constant(gemm->a_dims[1]))
        return GEMM_LINE_BYTES / 32;
    return (gemm->a_dims[1] * (int64_t)shunt_dtype_size(gemm->dtype) + 31) / 32;
}

static shunt_dim count_blocks(const struct cuda_program *program, const struct cuda_gemm *gemm,
                              const struct cuda_tile *tile)
{
    const struct kit_program *kit = program->kit;
    const shunt_dim per_batch =
        kit_dim(kit, SHUNT_DIM_MUL, kit_dim_ceil_div(kit, gemm->chain->rows, gemm_tile_rows(tile)),
                kit_dim_ceil_div(kit, gemm->chain->columns, tile->columns));
    const shunt_dim tiles = kit_dim(kit, SHUNT_DIM_MUL, per_batch,
                                    kit_dim(kit, SHUNT_DIM_MUL, gemm->chain->batches, gemm->runs));

    if (program->engine == CUDA_WGMMA && tile->split == 1)
        return kit_dim(kit, SHUNT_DIM_MIN, tiles,
                       (shunt_dim)program->device->multiprocessors * tile->resident);
    return kit_dim(kit, SHUNT_DIM_MUL, tiles, tile->split);
}

static shunt_status write_kernel(struct cuda_program *program, const struct cuda_gemm *gemm,
                                 const struct cuda_tile *tile, struct cuda_kernel *kernel)
{
    struct kit_writer *writer = cuda_tensor_writer(program, gemm->dtype);

    kernel->tile = *tile;
    kit_define(writer, "TILE_ROWS", gemm_tile_rows(tile));
    kit_define(writer, "TILE_COLUMNS", tile->columns);
    kit_define(writer, "STRIPS", tile->strips);
    kit_define(writer, "STAGES", gemm_stages(program, gemm, tile, &kernel->shared_bytes));
    kit_define(writer, "SLICES", slices(gemm));
    kit_define(writer, "TAP_BLOCKS", gemm->tap_blocks);
    kit_define(writer, "BLOCKS", gemm->blocks);
    kit_define(writer, "PACKED_COLUMNS", gemm->packed_columns);
    kit_define_buffer(writer, "B", gemm->b_buffer, false);
    gemm_define_window(writer, &gemm->window);
    kit_write_epilogue(writer, gemm->chain, 8);

    const int threads =
        (program->engine == CUDA_WGMMA ? write_hopper : write_mma)(writer, gemm, tile);

    return kit_writer_finish(writer, count_blocks(program, gemm, tile), threads, &kernel->code);
}

shunt_status cuda_gemm_add(struct cuda_program *program, const struct kit_step *step)
{
    struct cuda_gemm gemm = {.chain = &step->chain, .dtype = step->operands[0].dtype, .runs = 1};
    struct cuda_tile tiles[GEMM_MOST_TILES];

    TRY(gemm_prepare(program, step, &gemm));
    TRY(gemm_add_stream(program, step, &gemm));
    if (gemm.runs == 0)
        return SHUNT_OK;

    struct cuda_task *task =
        cuda_task_add(program, step, NULL, gemm_choose_tiles(program, &gemm, tiles));

    if (!task)
        return SHUNT_ERROR_MEMORY;
    task->gemm = malloc(sizeof gemm);
    if (!task->gemm)
        return cuda_out_of_memory();
    *task->gemm = gemm;
    for (size_t i = 0; i < task->kernel_count; i++)
        TRY(write_kernel(program, &gemm, &tiles[i], &task->kernels[i]));
    return SHUNT_OK;
}
