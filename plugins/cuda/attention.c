/* Writes the tensor-core attention kernels. */
#include "program.h"

static const char shared_source[] = {
#include "plugins/cuda/kernels/attention.cu.inc"
};
static const char mma_source[] = {
#include "plugins/cuda/kernels/attention_mma.cu.inc"
};
static const char wgmma_source[] = {
#include "plugins/cuda/kernels/attention_wgmma.cu.inc"
};

enum { QUERY, KEY, VALUE, RESULT, MASK };
enum { LARGEST_HEAD = 256, LARGEST_GROUPED_HEAD = 128, LINE = 64, KEYS = 64 };

struct schedule {
    bool grouped; /* it is for wgmma */
    int64_t warps, stages, resident;
};

/* In shared memory. */
struct layout {
    int64_t depth, width, key_pitch, value_pitch, key_bytes, stage_bytes, bytes;
};

static struct layout lay_out(const struct kit_step *step, const struct schedule *s)
{
    struct layout l = {.depth = kit_round_up(step->operands[KEY].dims[3], 16),
                       .width =
                           kit_round_up(step->operands[VALUE].dims[3], s->grouped ? LINE : 16)};

    l.key_pitch = s->grouped ? 0 : l.depth * 2 + 16;
    l.value_pitch = s->grouped ? 0 : l.width * 2 + 16;
    l.key_bytes = KEYS * (s->grouped ? kit_round_up(l.depth, LINE) * 2 : l.key_pitch);
    l.stage_bytes = l.key_bytes + KEYS * (s->grouped ? l.width * 2 : l.value_pitch);
    l.bytes = 16 * s->warps * ((l.depth > l.width ? l.depth : l.width) * 2 + 16) +
              l.stage_bytes * s->stages;
    return l;
}

static int64_t largest_head(const struct kit_step *step)
{
    const int64_t depth = step->operands[KEY].dims[3];
    const int64_t width = step->operands[VALUE].dims[3];

    return depth > width ? depth : width;
}

static const struct schedule plainest = {false, 4, 2, 1};

bool cuda_attention_fits(const struct cuda_program *program, const struct kit_step *step)
{
    if (program->engine == CUDA_SCALAR || step->kind != KIT_ATTENTION ||
        step->attention.stage != KIT_ATTENTION_WHOLE)
        return false;
    for (size_t i = QUERY; i <= RESULT; i++) {
        const struct kit_view *view = &step->operands[i];

        if ((view->dtype != SHUNT_F16 && view->dtype != SHUNT_BF16) || view->dims[3] < 1 ||
            view->dims[3] > LARGEST_HEAD || !cuda_view_is_wide(program, view, 3))
            return false;
    }
    return (step->operand_count <= MASK || step->operands[MASK].dtype != SHUNT_F64) &&
           lay_out(step, &plainest).bytes <= program->device->block_shared_bytes;
}

static void define_operands(struct kit_writer *writer, const struct kit_step *step)
{
    static const char *const names[] = {"Q", "K", "V", "OUT", "MASK"};
    const bool masked = step->operand_count > MASK;

    for (size_t i = QUERY; i <= (masked ? MASK : RESULT); i++)
        kit_define_view(writer, names[i], &step->operands[i], i == RESULT);
    kit_define(writer, "MASKED", masked);
    kit_define(writer, "MASK_IS_F16", masked && step->operands[MASK].dtype == SHUNT_F16);
    kit_define_real(writer, "SCALE", step->attention.scale);
    kit_define(writer, "SCALE_POSITIVE", step->attention.scale > 0);
    kit_define(writer, "CAUSAL", step->attention.causal);
    kit_define(writer, "CAUSAL_OFFSET", step->attention.offset);
    kit_define(writer, "ZERO_EMPTY", step->attention.zero_empty);
}

static shunt_dim count_blocks(const struct kit_program *kit, const struct kit_step *step,
                              const struct schedule *s)
{
    const shunt_dim *dims = step->operands[QUERY].dims;

    return kit_dim(kit, SHUNT_DIM_MUL, kit_dim(kit, SHUNT_DIM_MUL, dims[0], dims[1]),
                   kit_dim_ceil_div(kit, dims[2], 16 * s->warps));
}

/* `runs` is 1 for the shapes at which the kernel runs, and else 0. */
static shunt_status add_task(struct cuda_program *program, const struct kit_step *step,
                             struct schedule s, shunt_dim runs)
{
    if (runs == 0)
        return SHUNT_OK;

    const struct layout layout = lay_out(step, &s);
    struct kit_writer *writer = cuda_tensor_writer(program, step->operands[QUERY].dtype);

    define_operands(writer, step);
    kit_define(writer, "DEPTH", layout.depth);
    kit_define(writer, "WIDTH", layout.width);
    kit_define(writer, "K_PITCH", layout.key_pitch);
    kit_define(writer, "V_PITCH", layout.value_pitch);
    kit_define(writer, "K_BYTES", layout.key_bytes);
    kit_define(writer, "STAGE_BYTES", layout.stage_bytes);
    kit_define(writer, "WARPS", s.warps);
    kit_define(writer, "KEYS", KEYS);
    kit_define(writer, "STAGES", s.stages);
    kit_define(writer, "RESIDENT", s.resident);
    kit_write(writer, "%s%s%s", s.grouped ? cuda_hopper_source : "", shared_source,
              s.grouped ? wgmma_source : mma_source);
    TRY(cuda_task_finish(
        program, step, NULL, writer,
        kit_dim(program->kit, SHUNT_DIM_MUL, count_blocks(program->kit, step, &s), runs),
        s.warps * 32));
    program->tasks[program->task_count - 1].kernels->shared_bytes = (int)layout.bytes;
    return SHUNT_OK;
}

static struct schedule schedule_warps(const struct cuda_program *program,
                                      const struct kit_step *step)
{
    const shunt_dim blocks = count_blocks(program->kit, step, &plainest);
    struct schedule s = plainest;

    /* With few blocks, nothing else hides the wait for keys, so more are fetched ahead. */
    if (shunt_dim_is_constant(blocks) && blocks <= program->device->multiprocessors) {
        s.stages = 4;
        return lay_out(step, &s).bytes <= program->device->block_shared_bytes ? s : plainest;
    }
    s.resident = largest_head(step) <= LINE ? 4 : 1;
    return s;
}

shunt_status cuda_attention_add(struct cuda_program *program, const struct kit_step *step)
{
    const struct kit_program *kit = program->kit;
    const shunt_dim runs = step->attention.runs;

    if (program->engine != CUDA_WGMMA || largest_head(step) > LARGEST_GROUPED_HEAD)
        return add_task(program, step, schedule_warps(program, step), runs);

    /* Two warpgroups share their keys, but make half as many blocks to spread over the device. */
    const bool narrow = largest_head(step) <= LINE;
    const struct schedule one = {true, 4, narrow ? 4 : 3, narrow ? 3 : 2};
    const struct schedule two = {true, 8, 4, narrow ? 2 : 1};
    const shunt_dim many =
        kit_dim(kit, SHUNT_DIM_MUL, runs,
                kit_dim_exceeds(kit, count_blocks(kit, step, &two),
                                4 * two.resident * program->device->multiprocessors));

    TRY(add_task(program, step, one, kit_dim(kit, SHUNT_DIM_SUB, runs, many)));
    return add_task(program, step, two, many);
}
