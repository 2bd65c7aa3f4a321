/* Writes direct.cu: for a quantised matmul, and for the few rows of a decoder's step. */
#include "gemm.h"
#include "kit/quantised.h"

#include <stdlib.h>
static int64_t knob(const char *name, int64_t value)
{
    const char *text = getenv(name);
    return text ? atol(text) : value;
}

static const char source[] = {
#include "plugins/cuda/kernels/direct.cu.inc"
};

enum { PANEL = 16, STEP = 32, FEW_ROWS = 8, MOST_SLICES = 16 };

struct schedule {
    int64_t halves, panels, across, slices, ahead, resident, early_steps;
};

static int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

/* 1 for the shapes at which the step has more rows than that, and 0 for the others. */
static shunt_dim has_more_rows(const struct cuda_program *program, const struct kit_step *step,
                               int64_t rows)
{
    const struct kit_program *kit = program->kit;
    const shunt_dim more = kit_dim(kit, SHUNT_DIM_SUB, step->chain.rows, rows);

    return kit_dim(kit, SHUNT_DIM_MIN, 1, kit_dim(kit, SHUNT_DIM_MAX, 0, more));
}

static bool has_fitting_rows(const struct cuda_program *program, const struct kit_step *step)
{
    const struct kit_view *a = &step->operands[0];

    return program->engine != CUDA_SCALAR && step->kind == KIT_MATMUL && step->chain.batches == 1 &&
           (a->dtype == SHUNT_F16 || a->dtype == SHUNT_BF16) && a->dims[2] > 0 &&
           step->chain.columns > 0 && cuda_view_is_wide(program, a, 2);
}

/* For a few rows, which are as fast as their weights can be read. The depth is sliced until there
 * are warps enough to keep the memory busy. */
static struct schedule schedule_stream(const struct cuda_program *program,
                                       const struct kit_step *step, int64_t bits)
{
    const int64_t steps = ceil_div(step->operands[0].dims[2], STEP);
    const int64_t panels = ceil_div(step->chain.columns, PANEL);
    const int64_t early = (knob("K_EARLY", 16) << 20) / (panels * PANEL * STEP * bits / 8);
    struct schedule s = {.halves = 1,
                         .panels = 1,
                         .across = 1,
                         .slices = knob("K_LEAST", 2),
                         .ahead = knob("K_AHEAD", bits == 4 ? 8 : 4)};

    while (s.slices < knob("K_SLICES", MOST_SLICES) && s.slices * 2 <= steps &&
           panels * s.slices * 2 <= knob("K_WARPS", 16) * program->device->multiprocessors)
        s.slices *= 2;
    if (s.ahead > ceil_div(steps, s.slices))
        s.ahead = ceil_div(steps, s.slices);
    s.resident = 1;
    s.early_steps = early < steps ? early : steps;
    return s;
}

static void define_blocks(struct kit_writer *writer, const struct kit_step *step,
                          const struct kit_blocks *blocks)
{
    kit_define_blocks(writer, blocks);
    /* Integer zero points are exact in f16. */
    kit_define(writer, "IN_HALVES",
               step->operands[0].dtype == SHUNT_F16 && blocks->bits == 4 &&
                   blocks->scale_dtype == SHUNT_F16 && blocks->zero_dtype == SHUNT_F16);
}

/* `writer` has the weights. `runs` is 1 for the shapes at which the kernel runs, and else 0. */
static shunt_status add_task(struct cuda_program *program, const struct kit_step *step,
                             struct kit_writer *writer, const struct schedule *s, shunt_dim runs)
{
    const struct kit_program *kit = program->kit;
    const struct kit_view *a = &step->operands[0];
    const shunt_dim tiles =
        kit_dim(kit, SHUNT_DIM_MUL, kit_dim_ceil_div(kit, step->chain.rows, 8 * s->halves),
                ceil_div(step->chain.columns, PANEL * s->panels * s->across));

    kit_write(writer, "#define TYPE %s\n", shunt_dtype_name(a->dtype));
    kit_define_view(writer, "A", a, false);
    kit_define(writer, "DEPTH", a->dims[2]);
    kit_define(writer, "HALVES", s->halves);
    kit_define(writer, "PANELS", s->panels);
    kit_define(writer, "ACROSS", s->across);
    kit_define(writer, "SLICES", s->slices);
    kit_define(writer, "AHEAD", s->ahead);
    kit_define(writer, "RESIDENT", s->resident);
    kit_define(writer, "EARLY_STEPS", s->early_steps);
    kit_define(writer, "LATE", knob("K_LATE", 0));
    kit_write_epilogue(writer, &step->chain, 4);
    kit_write(writer, "%s", source);
    return cuda_task_finish(program, step, NULL, writer, kit_dim(kit, SHUNT_DIM_MUL, tiles, runs),
                            32 * s->across * s->slices);
}

bool cuda_blocks_fit(const struct cuda_program *program, const struct kit_step *step)
{
    return kit_step_is_blocked(step) && has_fitting_rows(program, step);
}

shunt_status cuda_blocks_add(struct cuda_program *program, const struct kit_step *step)
{
    /* The largest tile needs about this many rows to give each multiprocessor two blocks. */
    const int64_t many_rows = 64 * ceil_div(knob("K_MANY", 2) * program->device->multiprocessors,
                                            ceil_div(step->chain.columns, 256));
    const shunt_dim reached[] = {1, has_more_rows(program, step, FEW_ROWS),
                                 has_more_rows(program, step, many_rows), 0};
    struct kit_blocks blocks;

    TRY(kit_blocks_pack(program->kit, step, PANEL, true, &blocks));

    const struct schedule schedules[] = {
        schedule_stream(program, step, blocks.bits), {4, 4, 1, 4, 2, 1, 0}, {8, 4, 4, 1, 2, 1, 0}};

    for (size_t i = 0; i < sizeof schedules / sizeof *schedules; i++) {
        const shunt_dim runs = kit_dim(program->kit, SHUNT_DIM_SUB, reached[i], reached[i + 1]);

        if (runs == 0)
            continue;

        struct kit_writer *writer = cuda_tensor_writer(program, step->operands[0].dtype);

        define_blocks(writer, step, &blocks);
        TRY(add_task(program, step, writer, &schedules[i], runs));
    }
    return SHUNT_OK;
}

shunt_status gemm_add_stream(struct cuda_program *program, const struct kit_step *step,
                             struct cuda_gemm *gemm)
{
    if (!program->kit->decodes || !gemm->b_constant || gemm->a_buffer != step->operands[0].buffer ||
        !has_fitting_rows(program, step) || !knob("K_DIRECT", 1))
        return SHUNT_OK;
    gemm->runs = has_more_rows(program, step, FEW_ROWS);
    if (gemm->runs == 1)
        return SHUNT_OK;

    const struct schedule schedule = schedule_stream(program, step, 16);
    struct kit_writer *writer = cuda_tensor_writer(program, gemm->dtype);

    kit_define_buffer(writer, "B", gemm->b_buffer, false);
    kit_define(writer, "PACKED_COLUMNS", gemm->packed_columns);
    return add_task(program, step, writer, &schedule,
                    kit_dim(program->kit, SHUNT_DIM_SUB, 1, gemm->runs));
}
