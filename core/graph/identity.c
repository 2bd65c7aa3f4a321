/* Nodes that change nothing, and views of views. */
#include "graph/draft.h"

#include <string.h>

static bool all_equal(struct draft *draft, const char *name, shunt_dim wanted)
{
    size_t count;
    const shunt_dim *values = draft_ints(draft, name, &count);

    for (size_t i = 0; i < count; i++)
        if (values[i] != wanted)
            return false;
    return true;
}

static bool has_result_type(const struct draft *draft, const shunt_value *value)
{
    return value->info.dtype == draft->result.dtype && value->info.rank == draft->result.rank &&
           memcmp(value->info.dims, draft->result.dims, value->info.rank * sizeof(shunt_dim)) == 0;
}

/* If the operand comes from the draft's own op, reads that node's operand instead. */
static const shunt_node *skip_producer(struct draft *draft)
{
    const shunt_node *producer = draft->inputs[0]->info.producer;

    if (!producer || producer->info.op != draft->node.info.op)
        return NULL;
    draft->inputs[0] = producer->info.inputs[0];
    return producer;
}

static bool transposes_nothing(struct draft *draft)
{
    const shunt_node *inner = skip_producer(draft);
    const shunt_dim *inner_axes = inner ? node_ints(inner, "axes", NULL) : NULL;
    shunt_dim *axes = draft_ints(draft, "axes", NULL);
    bool in_order = true;

    for (size_t i = 0; i < draft->result.rank; i++) {
        if (inner_axes)
            axes[i] = inner_axes[axes[i]];
        in_order &= axes[i] == (shunt_dim)i;
    }
    return in_order;
}

/* Whether the first operand is the result, provided that it has the result's dtype and dims. */
static bool passes_through(struct draft *draft)
{
    size_t count;

    switch (draft->node.info.op) {
    case SHUNT_OP_RESHAPE:
        if (!has_result_type(draft, draft->inputs[0]))
            skip_producer(draft);
        return true;
    case SHUNT_OP_TRANSPOSE:
        return transposes_nothing(draft);
    case SHUNT_OP_SLICE:
        return all_equal(draft, "starts", 0) && all_equal(draft, "steps", 1);
    case SHUNT_OP_REDUCE:
        draft_ints(draft, "axes", &count);
        return count == 0;
    case SHUNT_OP_CAST:
    case SHUNT_OP_BITCAST:
    case SHUNT_OP_BROADCAST:
    case SHUNT_OP_PAD:
    case SHUNT_OP_CONCAT:
        return true;
    default:
        return false;
    }
}

const shunt_value *draft_simplify(struct draft *draft)
{
    if (!passes_through(draft))
        return NULL;

    const shunt_value *x = draft->inputs[0];

    if (has_result_type(draft, x))
        return x;
    if (draft->node.info.op != SHUNT_OP_RESHAPE || !x->info.data)
        return NULL;
    for (size_t axis = 0; axis < draft->result.rank; axis++)
        if (!shunt_dim_is_constant(draft->result.dims[axis]))
            return NULL;
    return constant_share(draft->graph, x, draft->result.rank, draft->result.dims);
}
