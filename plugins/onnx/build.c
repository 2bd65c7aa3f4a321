/* First, as its parameters would shadow the type `value`. */
#include <shunt/half.h>

#include "build.h"

#include "call.h"

#include <inttypes.h>
#include <math.h>

value checked(struct onnx *onnx, value result)
{
    if (!result) {
        const shunt_status status = onnx->host->graph_status(onnx->graph);

        give_up(onnx, status ? status : SHUNT_ERROR_MODEL);
    }
    return result;
}

value build(struct onnx *onnx, shunt_op op, size_t operand_count, const value *operands,
            size_t attribute_count, const shunt_attribute *attributes)
{
    /* A packed initializer that is an output is unpacked outside any call. */
    const struct node *source = onnx->call ? onnx->call->node : &(struct node){.name = ""};
    const shunt_node_info node = {
        .size = sizeof node,
        .op = op,
        .name = *source->name || !source->outputs.count ? source->name : source->outputs.at[0],
        .input_count = operand_count,
        .inputs = operands,
        .attribute_count = attribute_count,
        .attributes = attributes,
    };

    return checked(onnx, onnx->host->graph_node(onnx->graph, &node, NULL));
}

shunt_dtype dtype_of(const struct onnx *onnx, value x)
{
    return onnx->host->value_info(x)->dtype;
}

size_t rank_of(const struct onnx *onnx, value x)
{
    return onnx->host->value_info(x)->rank;
}

struct list dims_of(struct onnx *onnx, value x)
{
    const shunt_value_info *info = onnx->host->value_info(x);

    return list_joined(onnx, (struct list){info->rank, (shunt_dim *)info->dims}, EMPTY_LIST);
}

shunt_dim dim_of(struct onnx *onnx, value x, size_t axis)
{
    return onnx->host->value_info(x)->dims[checked_axis(onnx, (shunt_dim)axis, rank_of(onnx, x))];
}

shunt_dim dim_add(const struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    return onnx->host->dim_apply(onnx->graph, SHUNT_DIM_ADD, a, b);
}

shunt_dim dim_sub(const struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    return onnx->host->dim_apply(onnx->graph, SHUNT_DIM_SUB, a, b);
}

shunt_dim dim_mul(const struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    return onnx->host->dim_apply(onnx->graph, SHUNT_DIM_MUL, a, b);
}

shunt_dim dim_div(struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    if (b == 0)
        malformed(onnx, "a size is divided by zero");
    return onnx->host->dim_apply(onnx->graph, SHUNT_DIM_DIV, a, b);
}

shunt_dim dim_div_up(struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    if (shunt_dim_is_constant(b) && b > 0 && b <= INT32_MAX)
        return dim_div(onnx, dim_add(onnx, a, b - 1), b);
    return dim_sub(onnx, 0, dim_div(onnx, dim_sub(onnx, 0, a), b));
}

shunt_dim dim_min(const struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    return onnx->host->dim_apply(onnx->graph, SHUNT_DIM_MIN, a, b);
}

shunt_dim dim_max(const struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    return onnx->host->dim_apply(onnx->graph, SHUNT_DIM_MAX, a, b);
}

shunt_dim dim_product(const struct onnx *onnx, struct list dims)
{
    shunt_dim product = 1;

    for (size_t i = 0; i < dims.count; i++)
        product = dim_mul(onnx, product, dims.at[i]);
    return product;
}

shunt_dim dim_agreed(struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    if (a == b)
        return a;
    if (shunt_dim_is_constant(a) && shunt_dim_is_constant(b))
        malformed(onnx, "the sizes %" PRId64 " and %" PRId64 " should be equal", a, b);
    return onnx->host->graph_assume_equal(onnx->graph, a, b);
}

shunt_dim dim_broadcast(struct onnx *onnx, shunt_dim a, shunt_dim b)
{
    return a == 1 ? b : b == 1 ? a : dim_agreed(onnx, a, b);
}

int64_t dim_constant(struct onnx *onnx, shunt_dim dim, const char *what)
{
    if (!shunt_dim_is_constant(dim))
        unsupported(onnx, "%s must not depend on the size of an input", what);
    return dim;
}

void expect_count(struct onnx *onnx, const char *what, size_t count, size_t expected)
{
    if (count != expected)
        malformed(onnx, "it needs %zu %s, but has %zu", expected, what, count);
}

size_t checked_axis(struct onnx *onnx, shunt_dim axis, size_t rank)
{
    if (dim_constant(onnx, axis, "an axis") < -(int64_t)rank || axis >= (int64_t)rank)
        malformed(onnx, "the axis %" PRId64 " is out of range for rank %zu", axis, rank);
    return (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
}

struct list checked_axes(struct onnx *onnx, struct list axes, size_t rank)
{
    const struct list result = list_filled(onnx, axes.count, 0);
    bool *seen = allocate(onnx, rank, sizeof *seen);

    for (size_t i = 0; i < axes.count; i++) {
        const size_t axis = checked_axis(onnx, axes.at[i], rank);

        if (seen[axis])
            malformed(onnx, "the axis %zu is given twice", axis);
        seen[axis] = true;
        result.at[i] = (shunt_dim)axis;
    }
    return result;
}

struct list axis_marks(struct onnx *onnx, struct list axes, size_t rank)
{
    const struct list marks = list_filled(onnx, rank, 0);

    for (size_t i = 0; i < axes.count; i++)
        marks.at[checked_axis(onnx, axes.at[i], rank)] = 1;
    return marks;
}

value constant(struct onnx *onnx, const char *name, shunt_dtype dtype, struct list dims,
               const void *elements, bool copy)
{
    const shunt_tensor tensor = {.size = sizeof tensor,
                                 .dtype = dtype,
                                 .rank = dims.count,
                                 .dims = dims.at,
                                 .data = (void *)elements};

    return checked(onnx, onnx->host->graph_constant(onnx->graph, name, &tensor, copy));
}

value typed_scalar(struct onnx *onnx, shunt_dtype dtype, double number)
{
    union {
        double f64;
        float f32;
        uint16_t half;
        int64_t integer; /* a narrower one is its first bytes */
    } element;

    if (dtype == SHUNT_F64)
        element.f64 = number;
    else if (dtype == SHUNT_F32)
        element.f32 = (float)number;
    else if (dtype == SHUNT_F16)
        element.half = shunt_f16_from_float((float)number);
    else if (dtype == SHUNT_BF16)
        element.half = shunt_bf16_from_float((float)number);
    else if (dtype != SHUNT_BOOL && number >= 0 &&
             number < ldexp(1, 8 * (int)shunt_dtype_size(dtype) - 1))
        element.integer = (int64_t)number;
    else
        return cast(onnx, typed_scalar(onnx, SHUNT_F64, number), dtype);
    return constant(onnx, "", dtype, EMPTY_LIST, &element, true);
}

value scalar(struct onnx *onnx, value like, double number)
{
    return typed_scalar(onnx, dtype_of(onnx, like), number);
}

value dims_as_value(struct onnx *onnx, struct list dims)
{
    return build(onnx, SHUNT_OP_DIM, 0, NULL, ATTRIBUTES(INTS("values", dims)));
}

value dim_as_scalar(struct onnx *onnx, shunt_dim dim)
{
    return as_scalar(onnx, dims_as_value(onnx, LIST(dim)));
}

value positions(struct onnx *onnx, shunt_dim length, size_t trailing)
{
    return with_trailing_axes(
        onnx, build(onnx, SHUNT_OP_IOTA, 0, NULL, ATTRIBUTES(INT("length", length))), trailing);
}

value unary(struct onnx *onnx, shunt_op op, value x)
{
    return build(onnx, op, OPERANDS(x), 0, NULL);
}

value binary(struct onnx *onnx, shunt_op op, value a, value b)
{
    return build(onnx, op, OPERANDS(a, b), 0, NULL);
}

value with_scalar(struct onnx *onnx, shunt_op op, value x, double number)
{
    return binary(onnx, op, x, scalar(onnx, x, number));
}

value add(struct onnx *onnx, value a, value b)
{
    return binary(onnx, SHUNT_OP_ADD, a, b);
}

value sub(struct onnx *onnx, value a, value b)
{
    return binary(onnx, SHUNT_OP_SUB, a, b);
}

value mul(struct onnx *onnx, value a, value b)
{
    return binary(onnx, SHUNT_OP_MUL, a, b);
}

value divide(struct onnx *onnx, value a, value b)
{
    return binary(onnx, SHUNT_OP_DIV, a, b);
}

value less(struct onnx *onnx, value a, value b)
{
    return binary(onnx, SHUNT_OP_LESS, a, b);
}

value equal(struct onnx *onnx, value a, value b)
{
    return binary(onnx, SHUNT_OP_EQUAL, a, b);
}

value is_nan(struct onnx *onnx, value x)
{
    return unary(onnx, SHUNT_OP_NOT, equal(onnx, x, x));
}

value choose(struct onnx *onnx, value condition, value if_true, value if_false)
{
    return build(onnx, SHUNT_OP_SELECT, OPERANDS(condition, if_true, if_false), 0, NULL);
}

value clamp(struct onnx *onnx, value x, value lowest, value highest)
{
    return binary(onnx, SHUNT_OP_MIN, binary(onnx, SHUNT_OP_MAX, x, lowest), highest);
}

value scaled(struct onnx *onnx, value x, double factor)
{
    return factor == 1 ? x : with_scalar(onnx, SHUNT_OP_MUL, x, factor);
}

value floor_mod(struct onnx *onnx, value a, value b)
{
    const value zero = scalar(onnx, a, 0);
    const value rest = binary(onnx, SHUNT_OP_REM, a, b);
    const value wrong_sign =
        choose(onnx, less(onnx, b, zero), less(onnx, zero, rest), less(onnx, rest, zero));

    return choose(onnx, wrong_sign, add(onnx, rest, b), rest);
}

value cast(struct onnx *onnx, value x, shunt_dtype dtype)
{
    if (dtype_of(onnx, x) == dtype)
        return x;
    return build(onnx, SHUNT_OP_CAST, OPERANDS(x), ATTRIBUTES(INT("dtype", dtype)));
}

value bitcast(struct onnx *onnx, value x, shunt_dtype dtype)
{
    return build(onnx, SHUNT_OP_BITCAST, OPERANDS(x), ATTRIBUTES(INT("dtype", dtype)));
}

value cast_like(struct onnx *onnx, value x, value like)
{
    return cast(onnx, x, dtype_of(onnx, like));
}

value widened(struct onnx *onnx, value x)
{
    const shunt_dtype dtype = dtype_of(onnx, x);

    return dtype == SHUNT_F16 || dtype == SHUNT_BF16 ? cast(onnx, x, SHUNT_F32) : x;
}

value reshape(struct onnx *onnx, value x, struct list dims)
{
    return build(onnx, SHUNT_OP_RESHAPE, OPERANDS(x), ATTRIBUTES(INTS("dims", dims)));
}

value as_scalar(struct onnx *onnx, value x)
{
    return rank_of(onnx, x) ? reshape(onnx, x, EMPTY_LIST) : x;
}

value reshape_axes(struct onnx *onnx, value x, size_t first, size_t end, struct list dims)
{
    const struct list old = dims_of(onnx, x);

    if (end > old.count)
        malformed(onnx, "an input has rank %zu, but needs at least %zu", old.count, end);
    dims = list_joined(onnx, list_part(old, 0, first), dims);
    return reshape(onnx, x, list_joined(onnx, dims, list_part(old, end, old.count)));
}

value with_trailing_axes(struct onnx *onnx, value x, size_t count)
{
    const size_t rank = rank_of(onnx, x);

    return count ? reshape_axes(onnx, x, rank, rank, list_filled(onnx, count, 1)) : x;
}

value flattened(struct onnx *onnx, value x)
{
    return reshape(onnx, x, LIST(dim_product(onnx, dims_of(onnx, x))));
}

value transpose(struct onnx *onnx, value x, struct list axes)
{
    return build(onnx, SHUNT_OP_TRANSPOSE, OPERANDS(x), ATTRIBUTES(INTS("axes", axes)));
}

value swap_axes(struct onnx *onnx, value x, size_t first, size_t second)
{
    const struct list axes = list_counting(onnx, 0, rank_of(onnx, x));

    axes.at[checked_axis(onnx, (shunt_dim)first, axes.count)] = (shunt_dim)second;
    axes.at[checked_axis(onnx, (shunt_dim)second, axes.count)] = (shunt_dim)first;
    return transpose(onnx, x, axes);
}

value broadcast(struct onnx *onnx, value x, struct list dims)
{
    return build(onnx, SHUNT_OP_BROADCAST, OPERANDS(x), ATTRIBUTES(INTS("dims", dims)));
}

value slice(struct onnx *onnx, value x, struct list starts, struct list steps, struct list dims)
{
    return build(onnx, SHUNT_OP_SLICE, OPERANDS(x),
                 ATTRIBUTES(INTS("starts", starts), INTS("steps", steps), INTS("dims", dims)));
}

value slice_axis(struct onnx *onnx, value x, size_t axis, shunt_dim start, shunt_dim step,
                 shunt_dim length)
{
    const struct list dims = dims_of(onnx, x);
    const struct list starts = list_filled(onnx, dims.count, 0);
    const struct list steps = list_filled(onnx, dims.count, 1);

    dims.at[checked_axis(onnx, (shunt_dim)axis, dims.count)] = length;
    starts.at[axis] = start;
    steps.at[axis] = step;
    return slice(onnx, x, starts, steps, dims);
}

value reversed(struct onnx *onnx, value x, size_t axis)
{
    const shunt_dim length = dim_of(onnx, x, axis);

    return length == 0 ? x : slice_axis(onnx, x, axis, dim_sub(onnx, length, 1), -1, length);
}

value pad(struct onnx *onnx, value x, value fill, struct list before, struct list after)
{
    const struct list dims = dims_of(onnx, x);
    const struct list starts = list_filled(onnx, dims.count, 0);
    const struct list leading = list_filled(onnx, dims.count, 0);
    const struct list trailing = list_filled(onnx, dims.count, 0);

    for (size_t i = 0; i < dims.count; i++) {
        leading.at[i] = dim_max(onnx, before.at[i], 0);
        trailing.at[i] = dim_max(onnx, after.at[i], 0);
        starts.at[i] = dim_sub(onnx, leading.at[i], before.at[i]);
        dims.at[i] = dim_add(onnx, dims.at[i], dim_add(onnx, before.at[i], after.at[i]));
    }
    x = build(onnx, SHUNT_OP_PAD, OPERANDS(x, fill),
              ATTRIBUTES(INTS("before", leading), INTS("after", trailing)));
    return slice(onnx, x, starts, list_filled(onnx, dims.count, 1), dims);
}

value pad_axis(struct onnx *onnx, value x, value fill, size_t axis, shunt_dim before,
               shunt_dim after)
{
    const struct list leading = list_filled(onnx, rank_of(onnx, x), 0);
    const struct list trailing = list_filled(onnx, leading.count, 0);

    leading.at[checked_axis(onnx, (shunt_dim)axis, leading.count)] = before;
    trailing.at[axis] = after;
    return pad(onnx, x, fill, leading, trailing);
}

value concat(struct onnx *onnx, value a, value b, size_t axis)
{
    return build(onnx, SHUNT_OP_CONCAT, OPERANDS(a, b), ATTRIBUTES(INT("axis", axis)));
}

value gather(struct onnx *onnx, value x, value indices, size_t axis)
{
    return build(onnx, SHUNT_OP_GATHER, OPERANDS(x, indices), ATTRIBUTES(INT("axis", axis)));
}

value reduce(struct onnx *onnx, shunt_combine kind, value x, struct list axes)
{
    const struct list marks = axis_marks(onnx, axes, rank_of(onnx, x));
    struct list ascending = {0, marks.at};

    for (size_t axis = 0; axis < marks.count; axis++)
        if (marks.at[axis])
            ascending.at[ascending.count++] = (shunt_dim)axis;
    if (!ascending.count)
        return x;
    return build(onnx, SHUNT_OP_REDUCE, OPERANDS(x),
                 ATTRIBUTES(INT("kind", kind), INTS("axes", ascending)));
}

value reduce_axis(struct onnx *onnx, shunt_combine kind, value x, size_t axis)
{
    return reduce(onnx, kind, x, LIST((shunt_dim)axis));
}

value softmax(struct onnx *onnx, value x, size_t axis)
{
    return build(onnx, SHUNT_OP_SOFTMAX, OPERANDS(x), ATTRIBUTES(INT("axis", axis)));
}

value windows(struct onnx *onnx, value x, size_t axis, shunt_dim length, shunt_dim stride,
              shunt_dim dilation)
{
    return build(onnx, SHUNT_OP_WINDOW, OPERANDS(x),
                 ATTRIBUTES(INT("axis", axis), INT("length", length), INT("stride", stride),
                            INT("dilation", dilation)));
}

value repeat_each(struct onnx *onnx, value x, size_t axis, shunt_dim times)
{
    const shunt_dim length = dim_mul(onnx, dim_of(onnx, x, axis), times);
    const value spread = reshape_axes(onnx, x, axis + 1, axis + 1, LIST(1));
    const struct list dims = dims_of(onnx, spread);

    dims.at[axis + 1] = times;
    return reshape_axes(onnx, broadcast(onnx, spread, dims), axis, axis + 2, LIST(length));
}
