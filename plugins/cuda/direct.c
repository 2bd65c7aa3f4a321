/* Writes the kernels that read weights straight from memory: for a quantised matmul, and for the
 * few rows of a decoder's step. */
#include "gemm.h"
#include "kit/quantised.h"

static const char weights_source[] = {
#include "plugins/cuda/kernels/direct_weights.cu.inc"
};
static const char tile_source[] = {
#include "plugins/cuda/kernels/direct.cu.inc"
};
static const char row_source[] = {
#include "plugins/cuda/kernels/direct_row.cu.inc"
};

enum { PANEL = 16, STEP = 32, FEW_ROWS = 8, MOST_SLICES = 16, LONGEST_STAGED = 16384 };
enum { MOST_ACROSS = 8, EARLY_BYTES = 16 << 20 };

/* With no halves, it is for direct_row.cu. */
struct schedule {
    int64_t halves, panels, across, slices, ahead, early_steps;
};

/* Packed codes, or else the floats of a gemm. */
struct weights {
    const struct kit_blocks *blocks;
    const struct cuda_gemm *gemm;
};

static shunt_dim has_more_rows(const struct cuda_program *program, const struct kit_step *step,
                               int64_t rows)
{
    return kit_dim_exceeds(program->kit, step->chain.rows, rows);
}

static bool has_fitting_rows(const struct cuda_program *program, const struct kit_step *step)
{
    const struct kit_view *a = &step->operands[0];

    return program->engine != CUDA_SCALAR && step->kind == KIT_MATMUL && step->chain.batches == 1 &&
           (a->dtype == SHUNT_F16 || a->dtype == SHUNT_BF16) && a->dims[2] > 0 &&
           step->chain.columns > 0 && cuda_view_is_wide(program, a, 2);
}

bool cuda_blocks_fit(const struct cuda_program *program, const struct kit_step *step)
{
    return kit_step_is_blocked(step) && has_fitting_rows(program, step);
}

static bool streams_floats(const struct cuda_program *program, const struct kit_step *step)
{
    return program->kit->decodes && cuda_gemm_fits(program, step) &&
           has_fitting_rows(program, step) &&
           kit_view_is_fixed_constant(program->kit, &step->operands[1]);
}

bool cuda_stages_row(const struct cuda_program *program, const struct kit_step *step)
{
    return (cuda_blocks_fit(program, step) || streams_floats(program, step)) &&
           step->operands[0].dims[2] <= LONGEST_STAGED;
}

/* The neighbouring pieces of a column that are sure to have one scale. */
static int64_t span_of(const struct weights *weights)
{
    const int64_t block = weights->blocks ? weights->blocks->block : 8;

    return block % 32 == 0 ? 4 : block % 16 == 0 ? 2 : 1;
}

/* Of one multiprocessor. Floats need more bytes on their way, and codes more warps to expand them.
 */
static int64_t resident_warps(const struct weights *weights)
{
    return weights->blocks ? 32 : 16;
}

/* A few rows are as fast as their weights can be read. The depth is sliced until there are warps
 * enough to keep the memory busy, and what registers cannot hold is sent for in the L2 cache. */
static struct schedule schedule_stream(const struct cuda_program *program,
                                       const struct kit_step *step, const struct weights *weights,
                                       bool one_row)
{
    const int64_t bits = weights->blocks ? weights->blocks->bits : 16;
    const int64_t steps = kit_ceil_div(step->operands[0].dims[2], STEP);
    const int64_t panels = kit_ceil_div(step->chain.columns, PANEL);
    const int64_t early = EARLY_BYTES / (panels * PANEL * STEP * bits / 8);
    const int64_t span = one_row ? span_of(weights) : 1;
    const int64_t warps = one_row ? resident_warps(weights) : MOST_SLICES;
    struct schedule s = {.halves = !one_row, .panels = 1, .across = 1, .slices = 1};

    while (s.slices < MOST_SLICES && s.slices * span * 2 <= steps &&
           (s.slices * 16 < steps ||
            panels * s.slices * 2 <= warps * program->device->multiprocessors))
        s.slices *= 2;
    s.ahead = one_row ? (bits < 16 ? 64 : 128) / bits : bits == 4 ? 8 : 4;
    if (s.ahead > kit_ceil_div(steps, s.slices))
        s.ahead = kit_ceil_div(steps, s.slices * span) * span;
    while (one_row && s.across < MOST_ACROSS && s.across * s.slices < MOST_SLICES &&
           panels >= 3 * s.across * program->device->multiprocessors)
        s.across *= 2;
    s.early_steps = early < steps ? early : steps;
    return s;
}

static void define_weights(struct kit_writer *writer, shunt_dtype dtype,
                           const struct weights *weights)
{
    const struct kit_blocks *blocks = weights->blocks;

    if (blocks) {
        kit_define_blocks(writer, blocks);
        /* Integer zero points are exact in f16. */
        kit_define(writer, "IN_HALVES",
                   dtype == SHUNT_F16 && blocks->bits == 4 && blocks->scale_dtype == SHUNT_F16 &&
                       blocks->zero_dtype == SHUNT_F16);
    } else {
        kit_define_buffer(writer, "B", weights->gemm->b_buffer, false);
        kit_define(writer, "PACKED_COLUMNS", weights->gemm->packed_columns);
    }
}

/* `runs` is 1 for the shapes at which the kernel runs, and else 0. */
static shunt_status add_task(struct cuda_program *program, const struct kit_step *step,
                             const struct weights *weights, struct schedule s, shunt_dim runs)
{
    if (runs == 0)
        return SHUNT_OK;

    const struct kit_program *kit = program->kit;
    const struct kit_view *a = &step->operands[0];
    const shunt_dim tiles = kit_dim(
        kit, SHUNT_DIM_MUL, kit_dim_ceil_div(kit, step->chain.rows, s.halves ? 8 * s.halves : 1),
        kit_ceil_div(step->chain.columns, PANEL * s.panels * s.across));
    struct kit_writer *writer = cuda_tensor_writer(program, a->dtype);

    define_weights(writer, a->dtype, weights);
    if (s.halves) {
        kit_define_view(writer, "A", a, false);
        kit_define(writer, "HALVES", s.halves);
        kit_define(writer, "PANELS", s.panels);
    } else {
        kit_define_row(writer, step);
        kit_define(writer, "SPAN", span_of(weights));
        kit_define(writer, "RESIDENT", kit_ceil_div(resident_warps(weights), s.across * s.slices));
    }
    kit_define(writer, "DEPTH", a->dims[2]);
    kit_define(writer, "ACROSS", s.across);
    kit_define(writer, "SLICES", s.slices);
    kit_define(writer, "AHEAD", s.ahead);
    kit_define(writer, "EARLY_STEPS", s.early_steps);
    kit_write_epilogue(writer, &step->chain, 4);
    kit_write(writer, "%s%s", weights_source, s.halves ? tile_source : row_source);
    return cuda_task_finish(program, step, NULL, writer, kit_dim(kit, SHUNT_DIM_MUL, tiles, runs),
                            32 * s.across * s.slices);
}

/* The tasks for up to FEW_ROWS rows. */
static shunt_status add_streams(struct cuda_program *program, const struct kit_step *step,
                                const struct weights *weights)
{
    const shunt_dim several = cuda_stages_row(program, step) ? has_more_rows(program, step, 1) : 1;

    TRY(add_task(program, step, weights, schedule_stream(program, step, weights, true),
                 kit_dim(program->kit, SHUNT_DIM_SUB, 1, several)));
    return add_task(
        program, step, weights, schedule_stream(program, step, weights, false),
        kit_dim(program->kit, SHUNT_DIM_SUB, several, has_more_rows(program, step, FEW_ROWS)));
}

shunt_status cuda_blocks_add(struct cuda_program *program, const struct kit_step *step)
{
    /* The largest tile needs about this many rows to give each multiprocessor two blocks. */
    const int64_t many_rows = 64 * kit_ceil_div(INT64_C(2) * program->device->multiprocessors,
                                                kit_ceil_div(step->chain.columns, 256));
    const shunt_dim many = has_more_rows(program, step, many_rows);
    struct kit_blocks blocks;
    const struct weights weights = {.blocks = &blocks};

    TRY(kit_blocks_pack(program->kit, step, PANEL, true, &blocks));
    TRY(add_streams(program, step, &weights));
    TRY(add_task(
        program, step, &weights, (struct schedule){4, 4, 1, 4, 2, 0},
        kit_dim(program->kit, SHUNT_DIM_SUB, has_more_rows(program, step, FEW_ROWS), many)));
    return add_task(program, step, &weights, (struct schedule){8, 4, 4, 1, 2, 0}, many);
}

shunt_status gemm_add_stream(struct cuda_program *program, const struct kit_step *step,
                             struct cuda_gemm *gemm)
{
    if (!streams_floats(program, step))
        return SHUNT_OK;
    gemm->runs = has_more_rows(program, step, FEW_ROWS);
    return add_streams(program, step, &(struct weights){.gemm = gemm});
}
