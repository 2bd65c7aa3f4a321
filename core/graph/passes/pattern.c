#include "graph/passes/rewrite.h"

/* Keeps the work per node bounded, whatever the graph. */
enum { MOST_FACTORS = 4 };

const shunt_node *made_by(const shunt_value *value, shunt_op op)
{
    const shunt_node *node = value ? value->info.producer : NULL;

    return node && node->info.op == op ? node : NULL;
}

const shunt_value *operand_of(const shunt_node *node, size_t index)
{
    return node && index < node->info.input_count ? node->info.inputs[index] : NULL;
}

const shunt_value *result_of(const shunt_node *node)
{
    return node ? node->info.outputs[0] : NULL;
}

bool read_only_by(const shunt_value *value, size_t count)
{
    return value && !value->is_output && value->reader_count == count;
}

bool scalar_of(const shunt_value *value, double *number)
{
    if (!value || !value->info.data || value_count(value) != 1)
        return false;
    *number = constant_float(value, 0);
    return true;
}

bool scalar_is(const shunt_value *value, double number)
{
    double found;

    return scalar_of(value, &found) && found == number;
}

const shunt_value *beside_scalar(const shunt_node *node, double *number)
{
    for (size_t side = 0; node && side < 2; side++)
        if (scalar_of(operand_of(node, 1 - side), number) &&
            value_same_dims(operand_of(node, side), result_of(node)))
            return operand_of(node, side);
    return NULL;
}

const shunt_value *without_factor(const shunt_value *value, double *factor)
{
    const shunt_node *quotient = made_by(value, SHUNT_OP_DIV);
    double number;
    const shunt_value *x = beside_scalar(made_by(value, SHUNT_OP_MUL), &number);

    if (x) {
        *factor *= number;
        return x;
    }
    if (!scalar_of(operand_of(quotient, 1), &number) ||
        !value_same_dims(operand_of(quotient, 0), value))
        return NULL;
    *factor /= number;
    return operand_of(quotient, 0);
}

const shunt_value *without_factors(const shunt_value *value, double *factor)
{
    for (size_t i = 0; i < MOST_FACTORS; i++) {
        const shunt_value *inner = without_factor(value, factor);

        if (!inner)
            break;
        value = inner;
    }
    return value;
}

const shunt_value *build_widened(shunt_graph *graph, const shunt_value *x)
{
    const bool half = x && (x->info.dtype == SHUNT_F16 || x->info.dtype == SHUNT_BF16);

    return half ? build_cast(graph, x, SHUNT_F32) : x;
}

const shunt_value *build_along_axis(shunt_graph *graph, const shunt_value *vector, size_t trailing)
{
    shunt_dim *dims = build_dims(graph, trailing + 1);

    if (!dims || !vector)
        return NULL;
    dims[0] = vector->info.dims[0];
    for (size_t axis = 1; axis <= trailing; axis++)
        dims[axis] = 1;
    return build_reshape(graph, vector, trailing + 1, dims);
}
