#include "lower.h"

enum { BATCH, HEAD, POSITION, FEATURE, RANK };
enum { QUERY, KEY, VALUE, RESULT, MASK, OPERAND_COUNT };

/* Up to FEW_QUERIES, attention goes in parts, each of about PART_KEYS keys or more. */
enum { FEW_QUERIES = 4, PART_KEYS = 128, MOST_PARTS = 32, LARGEST_HEAD = 256 };

/* The mask, stored along only the axes on which it varies. */
static struct operand mask_operand(struct lowering *lowering, const struct formula *mask,
                                   shunt_dim keys)
{
    const shunt_value_info *declared = kit_host->value_info(lowering->info->inputs[3]);
    struct axis_map *maps = formula_maps(lowering, mask, 0);
    bool varies[RANK] = {false};

    for (size_t i = 0; i < mask->axis_count; i++)
        varies[maps[i].group] |= formula_varies(mask, i);
    for (size_t i = 0; i < mask->axis_count; i++)
        if (!varies[maps[i].group])
            maps[i].length = 1;
    mask = formula_remap(lowering, mask, RANK, mask->axis_count, maps);
    mask = lower_strided(lowering, mask, NULL, true);
    lower_replace_input(lowering, 3, lower_expanded(lowering, mask, RANK, declared->dims));

    const struct operand operand = lower_operand(lowering, mask, NULL);

    for (size_t i = 0; i < RANK; i++) {
        if (operand.dims[i] == 1)
            operand.strides[i] = 0;
        operand.dims[i] = i == FEATURE ? keys : lowering->result->dims[i];
    }
    return operand;
}

static bool is_in_pieces(const struct lowering *lowering, const struct operand *operand)
{
    const shunt_dtype dtype = operand->storage->buffer.dtype;
    const struct kit_view view = {.offset = operand->offset,
                                  .rank = RANK,
                                  .dims = operand->dims,
                                  .strides = operand->strides};

    return dtype != SHUNT_F64 && view.dims[HEAD] > 0 && view.dims[FEATURE] > 0 &&
           view.dims[FEATURE] <= LARGEST_HEAD &&
           kit_view_is_vector(lowering->program, &view, FEATURE, 16 / kit_dtype_bytes(dtype));
}

/* 1 for the shapes at which the attention goes in parts, and 0 for the others. */
static shunt_dim goes_in_parts(const struct lowering *lowering, const struct operand *operands)
{
    const struct kit_program *program = lowering->program;
    const shunt_dim queries = operands[QUERY].dims[POSITION];
    const shunt_dim keys = operands[KEY].dims[POSITION];

    if (!lowering->target->attention_tasks || keys == queries ||
        (shunt_dim_is_constant(keys) && keys <= PART_KEYS) || operands[QUERY].dims[HEAD] <= 0 ||
        !is_in_pieces(lowering, &operands[KEY]) || !is_in_pieces(lowering, &operands[VALUE]))
        return 0;
    return kit_dim(program, SHUNT_DIM_SUB, 1, kit_dim_exceeds(program, queries, FEW_QUERIES));
}

static struct operand records_operand(struct lowering *lowering, const struct operand *operands)
{
    const struct kit_program *program = lowering->program;
    const shunt_dim *dims = lowering->result->dims;
    const int64_t wanted = (lowering->target->attention_tasks - 1) / operands[KEY].dims[HEAD] + 1;
    const shunt_dim parts =
        kit_dim(program, SHUNT_DIM_MIN, wanted < MOST_PARTS ? wanted : MOST_PARTS,
                kit_dim_ceil_div(program, operands[KEY].dims[POSITION], PART_KEYS));
    const shunt_dim records[] = {dims[BATCH], dims[HEAD],
                                 kit_dim(program, SHUNT_DIM_MIN, dims[POSITION], FEW_QUERIES),
                                 parts, dims[FEATURE] + 2};

    return lower_operand(lowering, lower_scratch(lowering, SHUNT_F32, RANK + 1, records, NULL),
                         NULL);
}

static void add_step(struct lowering *lowering, enum kit_attention_stage stage, shunt_dim runs,
                     size_t count, const struct operand *operands)
{
    lower_step(lowering, KIT_ATTENTION, count, operands)->attention =
        (struct kit_attention){.stage = stage,
                               .runs = runs,
                               .scale = lower_float(lowering, "scale"),
                               .causal = *lower_ints(lowering, "causal"),
                               .offset = *lower_ints(lowering, "offset"),
                               .zero_empty = *lower_ints(lowering, "zero_empty")};
}

const struct formula *lower_attention(struct lowering *lowering)
{
    /* With the heads side by side, the projection that follows needs no copy. */
    static const size_t heads_inside[RANK] = {BATCH, POSITION, HEAD, FEATURE};
    const shunt_value_info *result = lowering->result;
    const bool output = lower_binding(lowering, lowering->info->outputs[0])->output;
    const size_t *order = output ? NULL : heads_inside;
    const struct formula *view = lower_scratch(lowering, result->dtype, RANK, result->dims, order);
    const struct formula *mask = lower_input(lowering, 3);
    struct operand operands[OPERAND_COUNT];

    for (size_t i = QUERY; i <= VALUE; i++)
        operands[i] = lower_operand(
            lowering, lower_strided(lowering, lower_input(lowering, i), NULL, true), NULL);
    operands[RESULT] = lower_operand(lowering, view, order);
    operands[RESULT].written = true;
    if (mask)
        operands[MASK] = mask_operand(lowering, mask, operands[KEY].dims[POSITION]);

    const size_t count = mask ? OPERAND_COUNT : MASK;
    const shunt_dim in_parts = goes_in_parts(lowering, operands);

    if (in_parts != 1)
        add_step(lowering, KIT_ATTENTION_WHOLE,
                 kit_dim(lowering->program, SHUNT_DIM_SUB, 1, in_parts), count, operands);
    if (in_parts != 0) {
        const struct operand merged[] = {records_operand(lowering, operands), operands[RESULT]};

        operands[RESULT] = merged[0];
        operands[RESULT].written = true;
        add_step(lowering, KIT_ATTENTION_PARTS, in_parts, count, operands);
        add_step(lowering, KIT_ATTENTION_MERGE, in_parts, 2, merged);
    }
    return view;
}
