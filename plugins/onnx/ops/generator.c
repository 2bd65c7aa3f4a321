/* Ops that make a tensor from attributes, sizes or positions. */
#include "../narrow.h"
#include "../tensor.h"
#include "families.h"

#include <math.h>

static value tensor_attribute(struct onnx *onnx, const char *name)
{
    const struct texts outputs = onnx->call->node->outputs;
    const struct bytes tensor =
        wire_part(onnx, required_attribute(onnx, name)->bytes, ATTRIBUTE_TENSOR);

    if (!tensor.data)
        malformed(onnx, "its attribute %s is not a tensor", name);
    return tensor_constant(onnx, outputs.count ? outputs.at[0] : "", tensor);
}

static value literal(struct onnx *onnx)
{
    static const struct {
        const char *name;
        uint32_t field;
        shunt_dtype dtype;
        size_t rank;
    } forms[] = {
        {"value_float", ATTRIBUTE_FLOAT, SHUNT_F32, 0},
        {"value_floats", ATTRIBUTE_FLOATS, SHUNT_F32, 1},
        {"value_int", ATTRIBUTE_INT, SHUNT_I64, 0},
        {"value_ints", ATTRIBUTE_INTS, SHUNT_I64, 1},
    };

    if (has_attribute(onnx, "value"))
        return tensor_attribute(onnx, "value");
    for (size_t i = 0; i < COUNT(forms); i++) {
        if (!has_attribute(onnx, forms[i].name))
            continue;

        const struct bytes bytes = required_attribute(onnx, forms[i].name)->bytes;
        const enum encoding encoding = forms[i].dtype == SHUNT_F32 ? FIXED32 : VARINT;
        const size_t width = shunt_dtype_size(forms[i].dtype);
        shunt_dim count = (shunt_dim)wire_numbers(onnx, bytes, forms[i].field, encoding, NULL, 0);
        /* One more, as a writer may leave out a single 0. */
        void *elements = allocate(onnx, (size_t)count + 1, width);

        wire_numbers(onnx, bytes, forms[i].field, encoding, elements, width);
        return constant(onnx, "", forms[i].dtype, (struct list){forms[i].rank, &count}, elements,
                        true);
    }
    unsupported(onnx, "only dense constants of numbers are supported");
}

static value constant_of_shape(struct onnx *onnx)
{
    const value fill = has_attribute(onnx, "value") ? tensor_attribute(onnx, "value")
                                                    : typed_scalar(onnx, SHUNT_F32, 0);
    const struct list dims = elements_as_dims(onnx, operand(onnx, 0));

    return inherit_narrow(onnx, broadcast(onnx, as_scalar(onnx, fill), dims), fill);
}

/* The dim that a float operand holds, where the float is only a cast of a size. */
static bool holds_dim(struct onnx *onnx, value x, shunt_dim *dim)
{
    const shunt_value_info *info = onnx->host->value_info(x);

    while (shunt_dtype_is_float(info->dtype) && info->producer) {
        const shunt_node_info *node = onnx->host->node_info(info->producer);

        if (node->op != SHUNT_OP_CAST && node->op != SHUNT_OP_RESHAPE)
            break;
        x = node->inputs[0];
        info = onnx->host->value_info(x);
    }
    if (!shunt_dtype_is_float(info->dtype)) {
        *dim = element_as_dim(onnx, x);
        return true;
    }

    const double number = element_as_float(onnx, x);

    if (number != floor(number) || fabs(number) > 0x1p53)
        return false;
    *dim = (shunt_dim)number;
    return true;
}

static shunt_dim range_length(struct onnx *onnx)
{
    shunt_dim start = 0;
    shunt_dim limit = 0;
    shunt_dim step = 0;

    if (holds_dim(onnx, operand(onnx, 0), &start) && holds_dim(onnx, operand(onnx, 1), &limit) &&
        holds_dim(onnx, operand(onnx, 2), &step))
        return dim_max(onnx, dim_div_up(onnx, dim_sub(onnx, limit, start), step), 0);

    const double span =
        element_as_float(onnx, operand(onnx, 1)) - element_as_float(onnx, operand(onnx, 0));
    const double steps = span / element_as_float(onnx, operand(onnx, 2));
    const double length =
        ceil(dtype_of(onnx, operand(onnx, 0)) == SHUNT_F64 ? steps : (float)steps);

    if (!(length < 0x1p62))
        malformed(onnx, "the range has no end");
    return length > 0 ? (shunt_dim)length : 0;
}

static bool is_constant_equal_to(struct onnx *onnx, value x, double number)
{
    return onnx->host->value_info(x)->data && element_as_float(onnx, x) == number;
}

static value range(struct onnx *onnx)
{
    const value start = widened(onnx, as_scalar(onnx, operand(onnx, 0)));
    const value step = widened(onnx, as_scalar(onnx, operand(onnx, 2)));
    value result = cast_like(onnx, positions(onnx, range_length(onnx), 0), start);

    if (!is_constant_equal_to(onnx, step, 1))
        result = mul(onnx, result, step);
    if (!is_constant_equal_to(onnx, start, 0))
        result = add(onnx, result, start);
    return cast_like(onnx, result, operand(onnx, 0));
}

/* Column less row, over x's last two axes. */
static value diagonals(struct onnx *onnx, value x)
{
    const size_t rank = rank_of(onnx, x);
    const value columns = positions(onnx, dim_of(onnx, x, rank - 1), 0);

    return sub(onnx, columns, positions(onnx, dim_of(onnx, x, rank - 2), 1));
}

static value eye_like(struct onnx *onnx)
{
    const value x = ranked_operand(onnx, 0, 2);
    const value diagonal = dim_as_scalar(onnx, int_attribute(onnx, "k", 0));

    return cast(onnx, equal(onnx, diagonals(onnx, x), diagonal),
                dtype_attribute(onnx, "dtype", dtype_of(onnx, x)));
}

static value triangle(struct onnx *onnx)
{
    const value x = ranked_operand(onnx, 0, 2);
    const value given = optional_operand(onnx, 1);
    const value limit = given ? as_scalar(onnx, given) : dim_as_scalar(onnx, 0);
    const value places = diagonals(onnx, x);
    const value dropped =
        int_attribute(onnx, "upper", 1) ? less(onnx, places, limit) : less(onnx, limit, places);

    return choose(onnx, dropped, scalar(onnx, x, 0), x);
}

static value one_hot(struct onnx *onnx)
{
    value indices = cast(onnx, operand(onnx, 0), SHUNT_I64);
    const shunt_dim depth = element_as_dim(onnx, cast(onnx, operand(onnx, 1), SHUNT_I64));
    const value pair = operand(onnx, 2);
    const size_t rank = rank_of(onnx, indices);
    const size_t axis = axis_attribute(onnx, -1, rank + 1);

    if (onnx->call->opset >= 11)
        indices = choose(onnx, with_scalar(onnx, SHUNT_OP_LESS, indices, 0),
                         add(onnx, indices, dim_as_scalar(onnx, depth)), indices);
    indices = reshape_axes(onnx, indices, axis, axis, LIST(1));
    return choose(onnx, equal(onnx, indices, positions(onnx, depth, rank - axis)),
                  slice_axis(onnx, pair, 0, 1, 1, 1), slice_axis(onnx, pair, 0, 0, 1, 1));
}

enum { HANN, HAMMING, BLACKMAN };

static value cosine_window(struct onnx *onnx)
{
    static const double terms[][3] = {[HANN] = {0.5, -0.5, 0},
                                      [HAMMING] = {25.0 / 46, -21.0 / 46, 0},
                                      [BLACKMAN] = {0.42, -0.5, 0.08}};
    const double chosen[] = {float_attribute(onnx, "alpha", 0.54),
                             -float_attribute(onnx, "beta", 0.46), 0};
    const double *weights = onnx->call->variant == HAMMING && onnx->call->opset >= 29
                                ? chosen
                                : terms[onnx->call->variant];
    const shunt_dim length = element_as_dim(onnx, operand(onnx, 0));
    const shunt_dim period = dim_sub(onnx, length, !int_attribute(onnx, "periodic", 1));
    const value turns = divide(onnx, cast(onnx, positions(onnx, length, 0), SHUNT_F64),
                               cast(onnx, dim_as_scalar(onnx, period), SHUNT_F64));
    value sum = scalar(onnx, turns, weights[0]);

    for (int i = 1; i < 3; i++) {
        const value wave = unary(onnx, SHUNT_OP_COS, scaled(onnx, turns, 2 * M_PI * i));

        sum = add(onnx, sum, scaled(onnx, wave, weights[i]));
    }
    return cast(onnx, sum, dtype_attribute(onnx, "output_datatype", SHUNT_F32));
}

const struct translation generator_ops[] = {
    {"BlackmanWindow", cosine_window, BLACKMAN},
    {"Constant", literal, 0},
    {"ConstantOfShape", constant_of_shape, 0},
    {"EyeLike", eye_like, 0},
    {"HammingWindow", cosine_window, HAMMING},
    {"HannWindow", cosine_window, HANN},
    {"OneHot", one_hot, 0},
    {"Range", range, 0},
    {"Trilu", triangle, 0},
    {0},
};
