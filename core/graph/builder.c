/* Adding a node: check it, apply its op's rule, and fold it away or store it. */
#include "graph/draft.h"

#include <string.h>

/* What a C caller can get wrong, whatever the op. */
static shunt_status check_pointers(const shunt_graph *graph, const shunt_node_info *given)
{
    if ((given->input_count && !given->inputs) || (given->attribute_count && !given->attributes))
        return fail(SHUNT_ERROR_ARGUMENT, "a list has a count but is NULL");
    for (size_t i = 0; i < given->input_count; i++)
        if (given->inputs[i] && given->inputs[i]->graph != graph)
            return fail(SHUNT_ERROR_ARGUMENT, "operand %zu is a value of another graph", i);
    for (size_t i = 0; i < given->attribute_count; i++) {
        const shunt_attribute *attribute = &given->attributes[i];

        if (!attribute->name || (attribute->count && !attribute->values) ||
            attribute->type < SHUNT_ATTRIBUTE_INTS || attribute->type > SHUNT_ATTRIBUTE_BYTES)
            return fail(SHUNT_ERROR_ARGUMENT, "attribute %zu lacks a name, a type or values", i);
    }
    return SHUNT_OK;
}

static void resolve_all(const shunt_graph *graph, size_t count, shunt_dim *dims)
{
    for (size_t i = 0; i < count; i++)
        dims[i] = dim_resolve(graph->dims, dims[i]);
}

static shunt_status read_operands(struct draft *draft, const shunt_node_info *given)
{
    const struct op_spec *spec = draft->spec;
    const bool variadic = spec->most_operands == SIZE_MAX;
    const size_t count = variadic ? given->input_count : spec->most_operands;

    if (given->input_count < spec->least_operands || given->input_count > count)
        return REFUSE("it has %zu operands, but takes (%s)", given->input_count, spec->operands);
    draft->inputs = arena_array(&draft->scratch, count, sizeof *draft->inputs);
    draft->operands = arena_array(&draft->scratch, count, sizeof *draft->operands);
    if (!draft->inputs || !draft->operands)
        return fail_memory();
    for (size_t i = 0; i < given->input_count; i++) {
        const shunt_value *value = draft->inputs[i] = given->inputs[i];

        if (!value && (variadic || i < spec->least_operands))
            return REFUSE("operand %zu is missing", i);
        if (!value)
            continue;

        const size_t rank = value->info.rank;
        shunt_dim *dims = arena_copy(&draft->scratch, value->info.dims, rank, sizeof *dims);

        if (!dims)
            return fail_memory();
        resolve_all(draft->graph, rank, dims);
        draft->operands[i] = (struct operand){value->info.dtype, rank, dims};
    }
    draft->node.info.inputs = draft->inputs;
    draft->node.info.input_count = count;
    return SHUNT_OK;
}

static shunt_status check_dtypes(struct draft *draft)
{
    const struct op_spec *spec = draft->spec;
    shunt_dtype shared = 0;

    for (size_t i = 0; i < draft->node.info.input_count; i++) {
        const shunt_dtype dtype = draft->operands[i].dtype;

        if (!dtype || (spec->own_dtype && spec->own_dtype >> i & 1U))
            continue;
        if (shared && dtype != shared)
            return REFUSE("operand %zu is %s, but an earlier one is %s", i, shunt_dtype_name(dtype),
                          shunt_dtype_name(shared));
        shared = dtype;
    }
    if (shared && !dtype_class_holds(spec->dtypes, shared))
        return REFUSE("it takes %s, not %s", dtype_class_name(spec->dtypes),
                      shunt_dtype_name(shared));
    draft->result.dtype = shared;
    return SHUNT_OK;
}

/* Leaves each size under one name throughout the node, for backends compare dims by handle. */
static shunt_status unify_dims(struct draft *draft)
{
    const shunt_node_info *info = &draft->node.info;

    resolve_all(draft->graph, draft->result.rank, draft->result.dims);
    for (size_t i = 0; i < info->attribute_count; i++)
        if (info->attributes[i].type == SHUNT_ATTRIBUTE_INTS)
            resolve_all(draft->graph, info->attributes[i].count,
                        (shunt_dim *)info->attributes[i].values);
    for (size_t i = 0; i < info->input_count && info->op != SHUNT_OP_RESHAPE; i++) {
        const struct operand operand = draft->operands[i];

        resolve_all(draft->graph, operand.rank, operand.dims);
        if (!draft->inputs[i] || memcmp(operand.dims, draft->inputs[i]->info.dims,
                                        operand.rank * sizeof *operand.dims) == 0)
            continue;
        TRY(check_tensor_type(draft->graph, operand.dtype, operand.rank, operand.dims));
        draft->inputs[i] = draft_emit_reshape(draft, draft->inputs[i], operand);
        TRY(shunt_graph_status(draft->graph));
    }
    return SHUNT_OK;
}

static shunt_status add_known(struct draft *draft, const shunt_node_info *given,
                              const shunt_value **result)
{
    shunt_graph *graph = draft->graph;

    TRY(read_operands(draft, given));
    TRY(check_dtypes(draft));
    TRY(draft_read_attributes(draft, given));

    const shunt_status ruled = draft->spec->rule(draft);

    /* An overflow gives zeros, which may be all that the rule complains of. */
    TRY(shunt_graph_status(graph));
    TRY(ruled);
    TRY(unify_dims(draft));
    TRY(check_tensor_type(graph, draft->result.dtype, draft->result.rank, draft->result.dims));
    *result = draft_simplify(draft);
    if (!*result && !graph->status)
        *result = draft_fold(draft);
    if (!*result && !graph->status) {
        const shunt_value_info type = {.name = draft->node.info.name,
                                       .dtype = draft->result.dtype,
                                       .rank = draft->result.rank,
                                       .dims = draft->result.dims};
        const shunt_node *node = graph_append_node(graph, &draft->node.info, &type);

        *result = node ? node->info.outputs[0] : NULL;
    }
    return draft->scratch.exhausted ? fail_memory() : shunt_graph_status(graph);
}

struct inference {
    struct draft *draft;
    shunt_value_info *results;
};

static void take_result(void *user, size_t index, shunt_dtype dtype, size_t rank,
                        const shunt_dim *dims)
{
    const struct inference *inference = user;
    struct draft *draft = inference->draft;

    if (index < draft->node.info.output_count)
        inference->results[index] = (shunt_value_info){
            .name = draft->node.info.name,
            .dtype = dtype,
            .rank = rank,
            .dims = dims ? arena_copy(&draft->scratch, dims, rank, sizeof *dims) : NULL};
}

static shunt_status add_custom(struct draft *draft, const shunt_node_info *given,
                               const shunt_value **first, const shunt_value **outputs)
{
    shunt_graph *graph = draft->graph;
    shunt_node_info *info = &draft->node.info;
    const size_t count = given->output_count;
    struct inference inference = {draft,
                                  arena_array(&draft->scratch, count, sizeof(shunt_value_info))};

    if (!given->type || !count)
        return fail(SHUNT_ERROR_ARGUMENT, "a custom op needs a type and an output count");
    if (!graph->hooks->infer_custom || !graph_knows_custom(graph, given->type))
        return fail(SHUNT_ERROR_UNSUPPORTED, "no installed backend knows this op");
    if (!inference.results)
        return fail_memory();
    info->input_count = given->input_count;
    info->inputs = given->inputs;
    info->attribute_count = given->attribute_count;
    info->attributes = given->attributes;
    info->output_count = count;
    TRY(graph->hooks->infer_custom(graph->hooks->context, graph, info, take_result, &inference));
    if (draft->scratch.exhausted)
        return fail_memory();
    for (size_t i = 0; i < count; i++) {
        const shunt_value_info *result = &inference.results[i];

        if (check_tensor_type(graph, result->dtype, result->rank, result->dims) != SHUNT_OK)
            return fail(SHUNT_ERROR_BACKEND,
                        "the backend's shape rule gave no valid result %zu: %s", i,
                        shunt_error_message());
    }

    const shunt_node *node = graph_append_node(graph, info, inference.results);

    if (!node)
        return graph->status;
    *first = node->info.outputs[0];
    if (outputs)
        memcpy(outputs, node->info.outputs, count * sizeof *outputs);
    return SHUNT_OK;
}

/* Such as " on f32[2, 3], f32[4]". */
static const char *operands_text(struct draft *draft)
{
    enum { MOST_SHOWN = 6 };
    const char *text = "";

    for (size_t i = 0; text && i < draft->node.info.input_count && i < MOST_SHOWN; i++) {
        const shunt_value *value = draft->node.info.inputs[i];

        if (value)
            text = arena_format(
                &draft->scratch, "%s%s%s%s", text, *text ? ", " : " on ",
                shunt_dtype_name(value->info.dtype),
                dims_text(draft->graph->dims, &draft->scratch, value->info.rank, value->info.dims));
    }
    return text ? text : "";
}

static shunt_status capture_operands(struct draft *draft, shunt_node_info *given)
{
    const shunt_value **inputs = arena_array(&draft->scratch, given->input_count, sizeof *inputs);

    if (!inputs)
        return fail_memory();
    for (size_t i = 0; i < given->input_count; i++)
        inputs[i] = graph_capture(draft->graph, given->inputs[i]);
    given->inputs = inputs;
    return shunt_graph_status(draft->graph);
}

static const shunt_value *add_node(shunt_graph *graph, shunt_node_info *given,
                                   const shunt_value **outputs)
{
    const bool custom = given->op == SHUNT_OP_CUSTOM;
    const char *name = given->name && *given->name ? given->name : graph->origin;
    struct draft draft = {.graph = graph, .spec = op_spec(given->op)};
    const shunt_value *result = NULL;

    draft.node.info =
        (shunt_node_info){.size = sizeof *given,
                          .op = given->op,
                          .type = custom && given->type ? given->type : draft.spec->name,
                          .name = name ? name : "",
                          .output_count = 1};

    shunt_status status =
        graph->parent && given->inputs ? capture_operands(&draft, given) : SHUNT_OK;

    if (status == SHUNT_OK)
        status = check_pointers(graph, given);
    if (status == SHUNT_OK)
        status = custom ? add_custom(&draft, given, &result, outputs)
                        : add_known(&draft, given, &result);
    if (status != SHUNT_OK) {
        graph_fail(graph, fail(status, "%s%s: %s", draft_label(&draft), operands_text(&draft),
                               shunt_error_message()));
        result = NULL;
    }
    arena_clear(&draft.scratch);
    return result;
}

const shunt_value *shunt_graph_node(shunt_graph *graph, const shunt_node_info *node,
                                    const shunt_value **outputs)
{
    const shunt_value *result = NULL;
    shunt_node_info given = {0};

    if (node)
        read_sized(&given, sizeof given, node);
    for (size_t i = 0; outputs && given.op == SHUNT_OP_CUSTOM && i < given.output_count; i++)
        outputs[i] = NULL;
    if (graph_is_open(graph)) {
        if (!given.size)
            graph_fail(graph, fail(SHUNT_ERROR_ARGUMENT, "a node's info has no `size` set"));
        else if (!op_spec(given.op))
            graph_fail(graph, fail(SHUNT_ERROR_UNSUPPORTED, "node \"%s\" has the unknown op %d",
                                   given.name ? given.name : "", (int)given.op));
        else
            result = add_node(graph, &given, outputs);
    }
    if (outputs && given.op != SHUNT_OP_CUSTOM)
        outputs[0] = result;
    return result;
}
