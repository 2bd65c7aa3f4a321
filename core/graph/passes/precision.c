/* The precision pass: rebuilds each chosen node on 16-bit operands, converts each weight once, and
 * casts only where the two precisions meet. */
#include "graph/passes/precision.h"

#include <shunt/half.h>

#include <fnmatch.h>
#include <string.h>

/* What an f32 value of the old graph has been made in, by dtype from SHUNT_F16. */
struct forms {
    const shunt_value *in[SHUNT_F32 - SHUNT_F16 + 1];
};

struct lowering {
    struct graph_copy copy;
    struct arena arena;
    struct forms *forms; /* by value */
};

/* A finite number stays finite. The bits of non-negative floats are in the order of their values.
 */
static float saturated(const unsigned char *element, uint32_t largest)
{
    const uint32_t infinity = 0x7f800000U;
    uint32_t bits;

    memcpy(&bits, element, sizeof bits);

    const uint32_t magnitude = bits & 0x7fffffffU;

    if (magnitude > largest && magnitude < infinity)
        bits = bits - magnitude + largest;
    return shunt_float_from_bits(bits);
}

static const shunt_value *convert_constant(shunt_graph *graph, const shunt_value *constant,
                                           shunt_dtype dtype)
{
    const shunt_value_info *info = &constant->info;
    const unsigned char *from = info->data;
    const size_t count = (size_t)value_count(constant);
    void *data = NULL;
    const shunt_value *converted =
        graph_new_constant(graph, info->name, dtype, info->rank, info->dims, &data);
    uint16_t *to = data;

    if (converted && dtype == SHUNT_F16)
        for (size_t i = 0; i < count; i++)
            to[i] = shunt_f16_from_float(saturated(from + i * sizeof(float), 0x477fe000U));
    if (converted && dtype == SHUNT_BF16)
        for (size_t i = 0; i < count; i++)
            to[i] = shunt_bf16_from_float(saturated(from + i * sizeof(float), 0x7f7f0000U));
    return converted;
}

/* The counterpart of a value, in `dtype` if it was f32. */
static const shunt_value *value_in(struct lowering *pass, const shunt_value *value,
                                   shunt_dtype dtype)
{
    if (!value || value->info.dtype != SHUNT_F32)
        return graph_copy_value(&pass->copy, value);

    const shunt_value **form = &pass->forms[value->info.index].in[dtype - SHUNT_F16];

    if (!*form)
        *form = value->info.data && dtype != SHUNT_F32
                    ? convert_constant(pass->copy.to, value, dtype)
                    : build_cast(pass->copy.to, graph_copy_value(&pass->copy, value), dtype);
    return *form;
}

static shunt_status lower_node(struct lowering *pass, const shunt_node *node, shunt_dtype dtype)
{
    shunt_graph *graph = pass->copy.to;
    const shunt_node_info *info = &node->info;
    const shunt_value **operands =
        arena_array(&pass->arena, info->input_count + info->output_count, sizeof *operands);

    if (!operands)
        return fail_memory();

    const shunt_value **results = operands + info->input_count;

    graph->origin = info->name;
    for (size_t i = 0; i < info->input_count; i++)
        operands[i] = info->op == SHUNT_OP_CAST || precision_is_mask(node, i)
                          ? graph_copy_value(&pass->copy, info->inputs[i])
                          : value_in(pass, info->inputs[i], dtype);
    if (info->op == SHUNT_OP_CAST && result_of(node)->info.dtype == SHUNT_F32)
        results[0] = build_cast(graph, operands[0], dtype);
    else
        graph_rebuild_node(graph, node, operands, results);
    for (size_t i = 0; i < info->output_count; i++)
        pass->copy.values[info->outputs[i]->info.index] = results[i];
    return graph->status;
}

static shunt_dtype permitted_dtype(const shunt_node *node, shunt_precision precision,
                                   const char *const *keep_fp32)
{
    for (; keep_fp32 && *keep_fp32; keep_fp32++)
        if (strcmp(*keep_fp32, node->info.type) == 0 ||
            fnmatch(*keep_fp32, node->info.name, 0) == 0)
            return SHUNT_F32;
    if (precision == SHUNT_PRECISION_FP16)
        return SHUNT_F16;
    return precision == SHUNT_PRECISION_BF16 ? SHUNT_BF16 : SHUNT_F32;
}

static shunt_status lower(struct lowering *pass, shunt_precision precision,
                          const shunt_precision *precisions, const char *const *keep_fp32)
{
    const shunt_graph_info *info = &pass->copy.from->info;
    shunt_dtype *dtypes = arena_array(&pass->arena, info->node_count, sizeof *dtypes);

    pass->forms = arena_array(&pass->arena, info->value_count, sizeof *pass->forms);
    if (!dtypes || !pass->forms)
        return fail_memory();
    for (size_t i = 0; i < info->node_count; i++)
        dtypes[i] =
            permitted_dtype(info->nodes[i], precisions ? precisions[i] : precision, keep_fp32);
    TRY(precision_choose(pass->copy.from, dtypes));
    for (size_t i = 0; i < info->node_count; i++)
        TRY(lower_node(pass, info->nodes[i], dtypes[i]));
    for (size_t i = 0; i < info->output_count; i++) {
        const shunt_value *output = info->outputs[i];

        pass->copy.to->origin = output->info.producer ? output->info.producer->info.name : NULL;
        pass->copy.values[output->info.index] = value_in(pass, output, SHUNT_F32);
    }
    return SHUNT_OK;
}

shunt_status passes_lower_precision(const shunt_graph *graph, shunt_precision precision,
                                    const shunt_precision *precisions, const char *const *keep_fp32,
                                    shunt_graph **result)
{
    struct lowering pass = {0};

    TRY(graph_copy_begin(&pass.copy, graph));
    graph_fail(pass.copy.to, lower(&pass, precision, precisions, keep_fp32));
    pass.copy.to->origin = NULL;
    arena_clear(&pass.arena);
    return graph_copy_finish(&pass.copy, result);
}
