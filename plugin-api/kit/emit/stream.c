/* Schedules a matmul of a few rows for stream.kit. */
#include "generate.h"
#include "kit/quantised.h"
#include "units.h"

static const char stream_source[] = {
#include "plugin-api/kit/emit/stream.kit.inc"
};

enum { MOST_THREADS = 256, RUNS_AHEAD = 2, WARP = 32 };

bool kit_can_stream(const struct kit_program *program, const struct kit_step *step)
{
    const struct kit_view *weight = &step->operands[1];

    if (step->kind != KIT_MATMUL || kit_step_is_blocked(step))
        return kit_step_is_blocked(step);
    /* Elsewhere a single row is too rare to be worth compiling for. */
    return program->decodes && shunt_dtype_is_float(weight->dtype) && weight->dtype != SHUNT_F64 &&
           kit_problem_of(program, step).parts == 1 &&
           kit_view_is_fixed_constant(program, weight) && weight->dims[1] > 0 &&
           weight->dims[2] >= KIT_FLOAT_PANEL &&
           (uint64_t)(weight->dims[1] * (weight->dims[2] + KIT_FLOAT_PANEL)) <=
               program->max_buffer_bytes / (uint64_t)kit_dtype_bytes(weight->dtype);
}

void kit_define_row(struct kit_writer *writer, const struct kit_step *step)
{
    const struct kit_norm *norm = &step->norm;
    const struct kit_view *row = norm->folded ? &norm->x : &step->operands[0];

    kit_define_buffer(writer, "A", row->buffer, false);
    kit_define(writer, "A_OFFSET", row->offset);
    if (!norm->folded)
        return;
    kit_define_real(writer, "EPSILON", norm->epsilon);
    if (norm->scale.buffer == KIT_NO_BUFFER)
        return;
    kit_define_buffer(writer, "GAIN", norm->scale.buffer, false);
    kit_define(writer, "GAIN_OFFSET", norm->scale.offset);
}

struct kit_grid kit_generate_stream(struct kit_writer *writer, const struct kit_step *step,
                                    int64_t rows)
{
    const struct kit_view *a = &step->operands[0];
    const bool blocked = kit_step_is_blocked(step);
    const int64_t lanes = writer->dialect->subgroup_size;
    const int64_t most_threads = lanes >= WARP ? 2 * MOST_THREADS : MOST_THREADS;
    const int64_t columns = kit_guess(writer->program, step->chain.columns, INT32_MAX);
    int64_t width = blocked ? KIT_CODE_PANEL : KIT_FLOAT_PANEL;
    int64_t threads = lanes > WARP ? lanes : WARP;

    /* Half of a panel's line is still a whole sector of memory. */
    if (!blocked && columns < width * writer->dialect->compute_units)
        width /= 2;

    const shunt_dim strips = kit_dim_ceil_div(writer->program, step->chain.columns, width);

    while (threads < most_threads && threads / (width / 4) * RUNS_AHEAD * KIT_CODE_RUN < a->dims[2])
        threads *= 2;
    threads = kit_group_size(writer, threads);
    kit_write_epilogue(writer, &step->chain, 4);
    kit_define_type(writer, "TYPE", a->dtype);
    if (rows == 1 && step->norm.folded)
        kit_define_row(writer, step);
    else
        kit_define_view(writer, "A", a, false);
    kit_define(writer, "WIDTH", width);
    kit_define(writer, "STRIPS", strips);
    kit_define(writer, "A_WIDTH", kit_view_width(writer->program, a, 2, KIT_CODE_RUN));
    kit_define(writer, "DEPTH", a->dims[2]);
    kit_define(writer, "EACH_ROWS", rows);
    kit_define(writer, "AHEAD", writer->dialect->software || rows > 1 ? 1 : RUNS_AHEAD);
    kit_define(writer, "GROUP", threads);
    kit_define(writer, "LANES", lanes <= threads ? lanes : 1);
    if (blocked)
        kit_write_blocks(writer, step);
    else
        kit_define_panels(writer, step);
    kit_write(writer, "%s", stream_source);
    return (struct kit_grid){
        kit_times(writer, strips, kit_dim_ceil_div(writer->program, step->chain.rows, rows)),
        threads};
}
