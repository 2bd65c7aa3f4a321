#include "lower.h"

enum { BATCH, HEAD, POSITION, FEATURE, RANK };
enum { QUERY, KEY, VALUE, RESULT, MASK, OPERAND_COUNT };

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

    struct draft *step = lower_step(lowering, KIT_ATTENTION, mask ? OPERAND_COUNT : MASK, operands);

    step->attention = (struct kit_attention){.scale = lower_float(lowering, "scale"),
                                             .causal = *lower_ints(lowering, "causal"),
                                             .offset = *lower_ints(lowering, "offset"),
                                             .zero_empty = *lower_ints(lowering, "zero_empty")};
    return view;
}
