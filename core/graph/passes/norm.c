/* Recognising layer norm and RMS norm. The bare norm is found first, and then takes in the scale
 * and the bias as the sweep reaches them. */
#include "graph/passes/rewrite.h"

#include <math.h>

struct norm {
    const shunt_value *x;
    const shunt_value *scale;
    const shunt_value *bias;
    shunt_dim axis;
    double epsilon;
};

/* If the value is a mean over the last axes, gives its operand and the first of those axes. */
static const shunt_value *under_trailing_mean(const shunt_value *value, shunt_dim *axis)
{
    const shunt_node *mean = made_by(value, SHUNT_OP_REDUCE);
    size_t count = 0;
    const shunt_dim *axes = mean ? node_ints(mean, "axes", &count) : NULL;

    if (!count || node_int(mean, "kind") != SHUNT_COMBINE_MEAN ||
        (size_t)axes[0] + count != value->info.rank)
        return NULL;
    *axis = axes[0];
    return operand_of(mean, 0);
}

static bool is_square_of(const shunt_value *value, const shunt_value *x)
{
    const shunt_node *product = made_by(value, SHUNT_OP_MUL);
    const shunt_node *power = made_by(value, SHUNT_OP_POW);

    if (product)
        return operand_of(product, 0) == x && operand_of(product, 1) == x;
    return operand_of(power, 0) == x && scalar_is(operand_of(power, 1), 2) &&
           value_same_dims(value, x);
}

/* If the value is sqrt(s), or its reciprocal with `inverse`, gives s. */
static const shunt_value *under_root(const shunt_value *value, bool inverse)
{
    const shunt_node *power = made_by(value, SHUNT_OP_POW);
    const shunt_node *quotient = made_by(value, SHUNT_OP_DIV);

    if (scalar_is(operand_of(power, 1), inverse ? -0.5 : 0.5))
        return operand_of(power, 0);
    if (inverse)
        value = scalar_is(operand_of(quotient, 0), 1) ? operand_of(quotient, 1) : NULL;
    return operand_of(made_by(value, SHUNT_OP_SQRT), 0);
}

/* x / sqrt(mean(x^2) + epsilon) */
static bool match_rms(const shunt_node *node, struct norm *norm)
{
    const bool product = node->info.op == SHUNT_OP_MUL;

    if (!product && node->info.op != SHUNT_OP_DIV)
        return false;
    for (size_t side = 0; side <= product; side++) {
        const shunt_value *sum = under_root(operand_of(node, 1 - side), product);
        const shunt_value *variance = beside_scalar(made_by(sum, SHUNT_OP_ADD), &norm->epsilon);

        norm->x = operand_of(node, side);
        if (variance && isfinite(norm->epsilon) && norm->epsilon >= 0 &&
            is_square_of(under_trailing_mean(variance, &norm->axis), norm->x))
            return true;
    }
    return false;
}

/* Whether the parameter has one element for each place along the norm's axes, and no more. */
static bool spans_norm(const shunt_value *parameter, const struct norm *norm)
{
    const shunt_value_info *x = &norm->x->info;
    const size_t spanned = x->rank - (size_t)norm->axis;
    const size_t rank = parameter->info.rank;

    if (rank < spanned || rank > x->rank)
        return false;
    for (size_t back = 1; back <= rank; back++)
        if (parameter->info.dims[rank - back] != (back <= spanned ? x->dims[x->rank - back] : 1))
            return false;
    return true;
}

/* The norm's values are of the new graph. */
static const shunt_value *build_norm(shunt_graph *graph, shunt_op op, const struct norm *norm)
{
    const shunt_value *const operands[] = {norm->x, norm->scale, norm->bias};

    return build_node(
        graph, op, op_spec(op)->most_operands, operands,
        ATTRIBUTES(ATTRIBUTE_INT("axis", norm->axis), ATTRIBUTE_FLOAT("epsilon", norm->epsilon)));
}

static const shunt_value *absorb_parameter(struct graph_copy *copy, const shunt_node *node,
                                           shunt_op op)
{
    const bool scales = node->info.op == SHUNT_OP_MUL;

    if (!scales && !(node->info.op == SHUNT_OP_ADD && op == SHUNT_OP_LAYER_NORM))
        return NULL;
    for (size_t side = 0; side < 2; side++) {
        const shunt_node *found = made_by(graph_copy_value(copy, operand_of(node, side)), op);
        const shunt_value *parameter = graph_copy_value(copy, operand_of(node, 1 - side));

        if (!found || !parameter || !read_only_by(operand_of(node, side), 1))
            continue;

        struct norm norm = {operand_of(found, 0), operand_of(found, 1), operand_of(found, 2),
                            node_int(found, "axis"), node_float(found, "epsilon")};

        if (norm.bias || (scales && norm.scale) || !spans_norm(parameter, &norm))
            continue;
        *(scales ? &norm.scale : &norm.bias) =
            build_reshape(copy->to, parameter, norm.x->info.rank - (size_t)norm.axis,
                          norm.x->info.dims + norm.axis);
        return build_norm(copy->to, op, &norm);
    }
    return NULL;
}

const shunt_value *recognise_layer_norm(struct graph_copy *copy, const shunt_node *node)
{
    struct norm norm = {0};
    shunt_dim axis = 0;

    if (!match_rms(node, &norm))
        return absorb_parameter(copy, node, SHUNT_OP_LAYER_NORM);

    const shunt_node *centring = made_by(norm.x, SHUNT_OP_SUB);
    const shunt_value *x = under_trailing_mean(operand_of(centring, 1), &axis);

    if (!x || x != operand_of(centring, 0) || axis != norm.axis)
        return NULL;
    norm.x = graph_copy_value(copy, x);
    return build_norm(copy->to, SHUNT_OP_LAYER_NORM, &norm);
}

const shunt_value *recognise_rms_norm(struct graph_copy *copy, const shunt_node *node)
{
    struct norm norm = {0};

    if (!match_rms(node, &norm))
        return absorb_parameter(copy, node, SHUNT_OP_RMS_NORM);
    norm.x = graph_copy_value(copy, norm.x);
    return build_norm(copy->to, SHUNT_OP_RMS_NORM, &norm);
}
