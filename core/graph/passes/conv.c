/* Taking a batch norm or a per-channel constant into the conv before it. The new weights are left
 * as nodes, for constant folding. */
#include "graph/passes/rewrite.h"

/* The conv of the new graph that makes `value`, if no other node reads it. */
static const shunt_node *conv_behind(struct graph_copy *copy, const shunt_value *value)
{
    return read_only_by(value, 1) ? made_by(graph_copy_value(copy, value), SHUNT_OP_CONV) : NULL;
}

static const shunt_value *rebuild_conv(shunt_graph *graph, const shunt_node *conv,
                                       const shunt_value *weight, const shunt_value *bias)
{
    const shunt_value *x = operand_of(conv, 0);
    const shunt_value *const operands[] = {x, build_cast(graph, weight, x->info.dtype),
                                           build_cast(graph, bias, x->info.dtype)};

    return graph_rebuild_node(graph, conv, operands, NULL);
}

const shunt_value *recognise_conv_batch_norm(struct graph_copy *copy, const shunt_node *node)
{
    enum { SCALE = 1, BIAS, MEAN, VARIANCE, OPERAND_COUNT };
    shunt_graph *graph = copy->to;
    const shunt_node *conv =
        node->info.op == SHUNT_OP_BATCH_NORM ? conv_behind(copy, operand_of(node, 0)) : NULL;
    const shunt_value *weight = operand_of(conv, 1);
    const shunt_value *given[OPERAND_COUNT];

    if (!weight || !weight->info.data)
        return NULL;
    for (size_t i = SCALE; i < OPERAND_COUNT; i++) {
        if (!operand_of(node, i)->info.data)
            return NULL;
        given[i] = build_widened(graph, graph_copy_value(copy, operand_of(node, i)));
    }

    const shunt_value *factor = batch_norm_factor(graph, node, given[SCALE], given[VARIANCE]);
    const shunt_value *shift =
        operand_of(conv, 2) ? build_binary(graph, SHUNT_OP_SUB,
                                           build_widened(graph, operand_of(conv, 2)), given[MEAN])
                            : build_unary(graph, SHUNT_OP_NEG, given[MEAN]);

    shift = build_binary(graph, SHUNT_OP_MUL, shift, factor);
    weight = build_binary(graph, SHUNT_OP_MUL, build_widened(graph, weight),
                          build_along_axis(graph, factor, weight->info.rank - 1));
    return rebuild_conv(graph, conv, weight, build_binary(graph, SHUNT_OP_ADD, shift, given[BIAS]));
}

/* Whether the constant has an element per channel of `image`, and lies along that axis. */
static bool is_per_channel(const shunt_value *constant, const shunt_value *image)
{
    const size_t rank = constant->info.rank;
    const size_t from_channels = image->info.rank - 1;

    return constant->info.data && rank >= from_channels &&
           constant->info.dims[rank - from_channels] == image->info.dims[1] &&
           value_count(constant) == image->info.dims[1];
}

const shunt_value *recognise_conv_bias(struct graph_copy *copy, const shunt_node *node)
{
    for (size_t side = 0; node->info.op == SHUNT_OP_ADD && side < 2; side++) {
        const shunt_value *image = operand_of(node, side);
        const shunt_value *constant = operand_of(node, 1 - side);
        const shunt_node *conv = conv_behind(copy, image);

        if (!conv || !is_per_channel(constant, image))
            continue;

        const shunt_value *bias =
            build_reshape(copy->to, graph_copy_value(copy, constant), DIMS(image->info.dims[1]));

        if (operand_of(conv, 2))
            bias = build_binary(copy->to, SHUNT_OP_ADD, operand_of(conv, 2), bias);
        return rebuild_conv(copy->to, conv, operand_of(conv, 1), bias);
    }
    return NULL;
}
