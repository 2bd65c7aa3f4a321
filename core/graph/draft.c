/* What shape rules say about a node's dims. */
#include "graph/draft.h"

#include "graph/build.h"

#include <string.h>

const char *draft_label(struct draft *draft)
{
    const shunt_node_info *info = &draft->node.info;

    if (!draft->label && *info->name)
        draft->label = arena_format(&draft->scratch, "%s node \"%s\"", info->type, info->name);
    else if (!draft->label)
        draft->label =
            arena_format(&draft->scratch, "%s node %zu", info->type, draft->graph->info.node_count);
    return draft->label ? draft->label : "a node";
}

const char *draft_text(struct draft *draft, shunt_dim dim)
{
    return dim_text(draft->graph->dims, &draft->scratch, dim);
}

shunt_dim *draft_ints(struct draft *draft, const char *name, size_t *count)
{
    return (shunt_dim *)node_ints(&draft->node, name, count);
}

shunt_dim draft_int(const struct draft *draft, const char *name)
{
    return node_int(&draft->node, name);
}

shunt_dim draft_apply(const struct draft *draft, shunt_dim_op op, shunt_dim a, shunt_dim b)
{
    return dim_compute(draft->graph->dims, op, a, b);
}

shunt_status draft_result(struct draft *draft, size_t rank, size_t count, const shunt_dim *dims)
{
    draft->result.rank = rank;
    draft->result.dims = arena_array(&draft->scratch, rank, sizeof *dims);
    if (!draft->result.dims)
        return fail_memory();
    if (count)
        memcpy(draft->result.dims, dims, (count < rank ? count : rank) * sizeof *dims);
    return SHUNT_OK;
}

static bool assume_equal(struct draft *draft, shunt_dim *a, shunt_dim *b)
{
    struct dim_table *dims = draft->graph->dims;

    if (*a == *b)
        return true;
    if (!dim_guard_equal(dims, draft->graph->scope, *a, *b, draft->graph->first,
                         draft_label(draft)))
        return false;
    *a = *b = dim_simpler(dims, dim_resolve(dims, *a), dim_resolve(dims, *b));
    return true;
}

shunt_status draft_agree(struct draft *draft, shunt_dim *a, shunt_dim *b, const char *what)
{
    if (assume_equal(draft, a, b))
        return SHUNT_OK;
    return REFUSE("%s differ: %s and %s", what, draft_text(draft, *a), draft_text(draft, *b));
}

shunt_status draft_at_most(struct draft *draft, shunt_dim a, shunt_dim b, const char *what)
{
    struct dim_table *dims = draft->graph->dims;

    if (dim_proves_at_most(dims, a, b) ||
        dim_guard_at_most(dims, draft->graph->scope, a, b, draft_label(draft)))
        return SHUNT_OK;
    return REFUSE("%s: %s is more than %s", what, draft_text(draft, a), draft_text(draft, b));
}

shunt_status draft_stretch(struct draft *draft, shunt_dim *from, shunt_dim *to)
{
    shunt_dim one = 1;

    if (*from == 1 || assume_equal(draft, from, to) || assume_equal(draft, from, &one))
        return SHUNT_OK;
    return REFUSE("a dim of %s does not broadcast to %s", draft_text(draft, *from),
                  draft_text(draft, *to));
}

shunt_status draft_need_number(struct draft *draft, shunt_dim dim, const char *what)
{
    if (shunt_dim_is_constant(dim))
        return SHUNT_OK;
    graph_outermost(draft->graph)->needs_shape = true;
    return fail(SHUNT_ERROR_UNSUPPORTED, "%s must be a number, not %s", what,
                draft_text(draft, dim));
}

shunt_status draft_need_rank(const struct draft *draft, size_t operand, size_t least, size_t most)
{
    const size_t rank = draft->operands[operand].rank;

    if (rank >= least && rank <= most)
        return SHUNT_OK;
    return REFUSE("operand %zu has rank %zu, but needs %s%zu", operand, rank,
                  least == most ? "" : "at least ", least);
}

shunt_value *draft_emit(struct draft *draft, shunt_op op, const shunt_value *operand,
                        shunt_attribute attribute, struct operand result)
{
    const shunt_node_info info = {.op = op,
                                  .type = op_spec(op)->name,
                                  .name = draft->node.info.name,
                                  .input_count = operand != NULL,
                                  .inputs = &operand,
                                  .attribute_count = 1,
                                  .attributes = &attribute,
                                  .output_count = 1};
    const shunt_value_info type = {
        .name = info.name, .dtype = result.dtype, .rank = result.rank, .dims = result.dims};
    const shunt_node *node = graph_append_node(draft->graph, &info, &type);

    return node ? (shunt_value *)node->info.outputs[0] : NULL;
}

shunt_value *draft_emit_reshape(struct draft *draft, const shunt_value *x, struct operand result)
{
    return draft_emit(draft, SHUNT_OP_RESHAPE, x, ATTRIBUTE_INTS("dims", result.rank, result.dims),
                      result);
}
