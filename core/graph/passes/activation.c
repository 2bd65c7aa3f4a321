/* Recognising relu and gelu. Exporters order gelu's factors in many ways, so its argument is read
 * as a polynomial in x, and the coefficients are compared. */
#include "graph/passes/rewrite.h"

#include <math.h>

enum { TERMS = 4, MOST_DEPTH = 6 };

struct polynomial {
    double terms[TERMS]; /* by power */
};

const shunt_value *recognise_relu(struct graph_copy *copy, const shunt_node *node)
{
    double bound;
    const shunt_value *x = node->info.op == SHUNT_OP_MAX ? beside_scalar(node, &bound) : NULL;

    if (!x || bound != 0)
        return NULL;
    return build_unary(copy->to, SHUNT_OP_RELU, graph_copy_value(copy, x));
}

static bool multiply(struct polynomial *product, const struct polynomial *factor)
{
    const struct polynomial first = *product;

    *product = (struct polynomial){0};
    for (size_t i = 0; i < TERMS; i++) {
        for (size_t j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product->terms[i + j] += first.terms[i] * factor->terms[j];
            else if (first.terms[i] != 0 && factor->terms[j] != 0)
                return false;
        }
    }
    return true;
}

static bool combine(const shunt_node *node, struct polynomial *a, const struct polynomial *b)
{
    const struct polynomial base = *a;
    const shunt_value *second = operand_of(node, 1);
    double divisor;

    switch (node->info.op) {
    case SHUNT_OP_ADD:
        for (size_t i = 0; i < TERMS; i++)
            a->terms[i] += b->terms[i];
        return true;
    case SHUNT_OP_MUL:
        return multiply(a, b);
    case SHUNT_OP_DIV:
        return scalar_of(second, &divisor) && multiply(a, &(struct polynomial){{1 / divisor}});
    case SHUNT_OP_POW:
        if (scalar_is(second, 3))
            return multiply(a, &base) && multiply(a, &base);
        return scalar_is(second, 2) && multiply(a, &base);
    default:
        return false;
    }
}

static bool read_polynomial(const shunt_value *value, const shunt_value *x, size_t depth,
                            struct polynomial *result)
{
    const shunt_node *node = value ? value->info.producer : NULL;
    struct polynomial second;

    *result = (struct polynomial){{0, value == x}};
    if (value == x || scalar_of(value, &result->terms[0]))
        return true;
    return node && depth < MOST_DEPTH &&
           read_polynomial(operand_of(node, 0), x, depth + 1, result) &&
           read_polynomial(operand_of(node, 1), x, depth + 1, &second) &&
           combine(node, result, &second);
}

/* Within a few roundings of the dtype, as a product of stored constants is. */
static bool is_polynomial(const shunt_value *value, const shunt_value *x, struct polynomial wanted)
{
    static const double tolerances[SHUNT_DTYPE_LAST + 1] = {
        [SHUNT_F16] = 0x1p-10, [SHUNT_BF16] = 0x1p-7, [SHUNT_F32] = 0x1p-20, [SHUNT_F64] = 0x1p-48};
    struct polynomial found;
    bool same = read_polynomial(value, x, 0, &found);

    for (size_t i = 0; same && i < TERMS; i++)
        same =
            fabs(found.terms[i] - wanted.terms[i]) <= tolerances[x->info.dtype] * wanted.terms[i];
    return same;
}

/* `gate` is a multiple of 1 + curve, and `linear` is a multiple of x. */
static const shunt_value *match_gelu(struct graph_copy *copy, const shunt_value *linear,
                                     const shunt_value *gate, double factor)
{
    static const struct polynomial for_erf = {{0, M_SQRT1_2}};
    static const struct polynomial for_tanh = {{0, GELU_SLOPE, 0, GELU_SLOPE * GELU_CUBIC}};
    const shunt_value *sum = without_factors(gate, &factor);
    double one;
    const shunt_value *curve = beside_scalar(made_by(sum, SHUNT_OP_ADD), &one);
    const bool is_tanh = made_by(curve, SHUNT_OP_TANH) != NULL;

    if (!(is_tanh || made_by(curve, SHUNT_OP_ERF)) || one != 1 || !read_only_by(curve, 1) ||
        !read_only_by(sum, 1))
        return NULL;

    const shunt_value *x = factor == 0.5 ? linear : without_factor(linear, &factor);

    if (!x || factor != 0.5 ||
        !is_polynomial(operand_of(curve->info.producer, 0), x, is_tanh ? for_tanh : for_erf))
        return NULL;
    return build_node(copy->to, SHUNT_OP_GELU, OPERANDS(graph_copy_value(copy, x)),
                      ATTRIBUTES(ATTRIBUTE_INT("tanh", is_tanh)));
}

const shunt_value *recognise_gelu(struct graph_copy *copy, const shunt_node *node)
{
    double factor = 1;
    const shunt_node *product = made_by(without_factors(result_of(node), &factor), SHUNT_OP_MUL);
    const shunt_value *gelu = NULL;

    for (size_t side = 0; product && !gelu && side < 2; side++)
        gelu = match_gelu(copy, operand_of(product, side), operand_of(product, 1 - side), factor);
    return gelu;
}
