/* Ops that read a shape, or keep every element and change the shape. */
#include "families.h"

#include <inttypes.h>

static size_t clamped_axis(int64_t axis, size_t rank)
{
    if (axis < 0)
        axis += (int64_t)rank;
    return axis < 0 ? 0 : axis > (int64_t)rank ? rank : (size_t)axis;
}

static value shape(struct onnx *onnx)
{
    const struct list dims = dims_of(onnx, operand(onnx, 0));
    const size_t start = clamped_axis(int_attribute(onnx, "start", 0), dims.count);
    const size_t end = clamped_axis(int_attribute(onnx, "end", INT64_MAX), dims.count);

    return dims_as_value(onnx, list_part(dims, start, end < start ? start : end));
}

static value size(struct onnx *onnx)
{
    return dim_as_scalar(onnx, dim_product(onnx, dims_of(onnx, operand(onnx, 0))));
}

static value reshape_to(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const struct list old = dims_of(onnx, x);
    const struct list dims = onnx->call->opset < 5 ? list_attribute(onnx, "shape")
                                                   : elements_as_dims(onnx, operand(onnx, 1));
    const size_t unknown = list_find(dims, -1);
    const bool zero_copies = !int_attribute(onnx, "allowzero", 0);

    for (size_t i = 0; i < dims.count; i++) {
        if (i != unknown && shunt_dim_is_constant(dims.at[i]) && dims.at[i] < 0)
            malformed(onnx, "its shape has the size %" PRId64 " at axis %zu", dims.at[i], i);
        if (dims.at[i] == 0 && zero_copies)
            dims.at[i] = dim_of(onnx, x, i);
    }
    if (unknown < dims.count) {
        dims.at[unknown] = 1;
        dims.at[unknown] = dim_div(onnx, dim_product(onnx, old), dim_product(onnx, dims));
    }
    return reshape(onnx, x, dims);
}

static value flatten(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const struct list dims = dims_of(onnx, x);
    const int64_t given = int_attribute(onnx, "axis", 1);
    const size_t axis =
        given == (int64_t)dims.count ? dims.count : checked_axis(onnx, given, dims.count);

    return reshape(onnx, x,
                   LIST(dim_product(onnx, list_part(dims, 0, axis)),
                        dim_product(onnx, list_part(dims, axis, dims.count))));
}

static value squeeze(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const struct list dims = dims_of(onnx, x);
    const struct list axes = list_argument(onnx, "axes", 1);
    const struct list marks = axis_marks(onnx, axes, dims.count);
    struct list kept = {0, dims.at};

    for (size_t i = 0; i < dims.count; i++) {
        const shunt_dim dim = dims.at[i];

        /* With no axes given, a symbolic size stays on the guard that it is not 1. */
        if (!axes.count && !shunt_dim_is_constant(dim))
            dim_agreed(onnx, dim_max(onnx, dim, 2), dim);
        if (axes.count ? marks.at[i] : dim == 1)
            dim_agreed(onnx, dim, 1);
        else
            kept.at[kept.count++] = dim;
    }
    return reshape(onnx, x, kept);
}

static value unsqueeze(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const struct list axes = list_argument(onnx, "axes", 1);
    const size_t rank = rank_of(onnx, x) + axes.count;
    const struct list dims = axis_marks(onnx, checked_axes(onnx, axes, rank), rank);

    for (size_t i = 0, next = 0; i < rank; i++)
        if (!dims.at[i])
            dims.at[i] = dim_of(onnx, x, next++);
    return reshape(onnx, x, dims);
}

static value permute(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const struct list axes = sized_attribute(onnx, "perm", rank_of(onnx, x), 0);

    if (!has_attribute(onnx, "perm"))
        for (size_t i = 0; i < axes.count; i++)
            axes.at[i] = (shunt_dim)(axes.count - 1 - i);
    return transpose(onnx, x, checked_axes(onnx, axes, axes.count));
}

static value expand(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const struct list own = dims_of(onnx, x);
    const struct list given = elements_as_dims(onnx, operand(onnx, 1));
    const struct list dims = own.count > given.count ? own : given;
    const struct list other = own.count > given.count ? given : own;

    for (size_t i = 0; i < other.count; i++) {
        shunt_dim *dim = &dims.at[dims.count - other.count + i];

        *dim = dim_broadcast(onnx, *dim, other.at[i]);
    }
    return broadcast(onnx, x, dims);
}

static value tile(struct onnx *onnx)
{
    value x = operand(onnx, 0);
    const struct list dims = dims_of(onnx, x);
    const struct list repeats = elements_as_dims(onnx, operand(onnx, 1));
    struct list spread = list_filled(onnx, 2 * dims.count, 1);

    expect_count(onnx, "repeats", repeats.count, dims.count);
    for (size_t i = 0; i < dims.count; i++)
        spread.at[2 * i + 1] = dims.at[i];
    x = reshape(onnx, x, spread);
    for (size_t i = 0; i < dims.count; i++) {
        spread.at[2 * i] = repeats.at[i];
        dims.at[i] = dim_mul(onnx, dims.at[i], repeats.at[i]);
    }
    return reshape(onnx, broadcast(onnx, x, spread), dims);
}

static value join(struct onnx *onnx)
{
    const size_t axis = axis_attribute(onnx, 1, rank_of(onnx, operand(onnx, 0)));

    return build(onnx, SHUNT_OP_CONCAT, operand_count(onnx), onnx->call->inputs,
                 ATTRIBUTES(INT("axis", axis)));
}

static value depth_to_space(struct onnx *onnx)
{
    value x = operand(onnx, 0);
    const shunt_dim block = required_int_attribute(onnx, "blocksize");
    const shunt_dim depth = dim_div(onnx, dim_of(onnx, x, 1), dim_mul(onnx, block, block));
    const struct list dims =
        LIST(dim_of(onnx, x, 0), depth, dim_mul(onnx, dim_of(onnx, x, 2), block),
             dim_mul(onnx, dim_of(onnx, x, 3), block));

    if (choice_attribute(onnx, "mode", "DCR|CRD"))
        x = transpose(onnx, reshape_axes(onnx, x, 1, 2, LIST(depth, block, block)),
                      LIST(0, 1, 4, 2, 5, 3));
    else
        x = transpose(onnx, reshape_axes(onnx, x, 1, 2, LIST(block, block, depth)),
                      LIST(0, 3, 4, 1, 5, 2));
    return reshape(onnx, x, dims);
}

static value space_to_depth(struct onnx *onnx)
{
    value x = operand(onnx, 0);
    const shunt_dim block = required_int_attribute(onnx, "blocksize");
    const shunt_dim depth = dim_mul(onnx, dim_of(onnx, x, 1), dim_mul(onnx, block, block));
    const shunt_dim height = dim_div(onnx, dim_of(onnx, x, 2), block);
    const shunt_dim width = dim_div(onnx, dim_of(onnx, x, 3), block);
    const bool depth_first = choice_attribute(onnx, "mode", "DCR|CRD");

    x = reshape_axes(onnx, x, 2, 4, LIST(height, block, width, block));
    x = transpose(onnx, x, depth_first ? LIST(0, 1, 3, 5, 2, 4) : LIST(0, 3, 5, 1, 2, 4));
    return reshape_axes(onnx, x, 1, 4, LIST(depth));
}

const struct translation shape_ops[] = {
    {"Concat", join, 0},
    {"DepthToSpace", depth_to_space, 0},
    {"Expand", expand, 0},
    {"Flatten", flatten, 0},
    {"Reshape", reshape_to, 0},
    {"Shape", shape, 0},
    {"Size", size, 0},
    {"SpaceToDepth", space_to_depth, 0},
    {"Squeeze", squeeze, 0},
    {"Tile", tile, 0},
    {"Transpose", permute, 0},
    {"Unsqueeze", unsqueeze, 0},
    {0},
};
