/* Ops that slide a window over the axes after the batch and the channels. */
#include "families.h"

#include <math.h>

enum auto_pad { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };

/* Each list has a value per spatial axis. */
struct geometry {
    enum auto_pad auto_pad;
    struct list sizes, window, strides, dilations, before, after;
};

static struct list spatial_dims(struct onnx *onnx, value x)
{
    const struct list dims = dims_of(onnx, x);

    if (dims.count < 3)
        malformed(onnx, "an input has rank %zu, but needs at least 3", dims.count);
    return list_part(dims, 2, dims.count);
}

/* The window is the weight's, or with no weight an attribute. */
static struct geometry read_geometry(struct onnx *onnx, value x, value weight)
{
    const struct list sizes = spatial_dims(onnx, x);
    const struct list pads = sized_attribute(onnx, "pads", 2 * sizes.count, 0);
    const struct geometry geometry = {
        .auto_pad = choice_attribute(onnx, "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER"),
        .sizes = sizes,
        .window = weight ? spatial_dims(onnx, weight) : list_attribute(onnx, "kernel_shape"),
        .strides = sized_attribute(onnx, "strides", sizes.count, 1),
        .dilations = sized_attribute(onnx, "dilations", sizes.count, 1),
        .before = list_part(pads, 0, sizes.count),
        .after = list_part(pads, sizes.count, pads.count),
    };

    expect_count(onnx, "kernel axes", geometry.window.count, sizes.count);
    for (size_t i = 0; i < sizes.count; i++)
        if (geometry.strides.at[i] < 1 || geometry.dilations.at[i] < 1)
            malformed(onnx, "its strides and dilations must be positive");
    return geometry;
}

/* From the first element of the first of `count` windows to the last of the last. */
static shunt_dim span_of(struct onnx *onnx, const struct geometry *geometry, size_t axis,
                         shunt_dim count)
{
    const shunt_dim reach =
        dim_mul(onnx, dim_sub(onnx, geometry->window.at[axis], 1), geometry->dilations.at[axis]);
    const shunt_dim travel = dim_mul(onnx, dim_sub(onnx, count, 1), geometry->strides.at[axis]);

    return dim_add(onnx, dim_add(onnx, travel, reach), 1);
}

static void share_padding(struct onnx *onnx, const struct geometry *geometry, size_t axis,
                          shunt_dim total)
{
    const shunt_dim half = dim_div(onnx, total, 2);

    geometry->before.at[axis] =
        geometry->auto_pad == SAME_UPPER ? half : dim_sub(onnx, total, half);
    geometry->after.at[axis] = dim_sub(onnx, total, geometry->before.at[axis]);
}

static struct geometry sliding_geometry(struct onnx *onnx, value x, value weight)
{
    const struct geometry geometry = read_geometry(onnx, x, weight);

    for (size_t i = 0; geometry.auto_pad != EXPLICIT && i < geometry.sizes.count; i++) {
        const shunt_dim size = geometry.sizes.at[i];
        const shunt_dim count = dim_div_up(onnx, size, geometry.strides.at[i]);
        const shunt_dim lack = dim_sub(onnx, span_of(onnx, &geometry, i, count), size);

        share_padding(onnx, &geometry, i, geometry.auto_pad == VALID ? 0 : dim_max(onnx, lack, 0));
    }
    return geometry;
}

static value build_conv(struct onnx *onnx, const struct geometry *geometry, value x, value weight,
                        value bias)
{
    const int64_t groups = int_attribute(onnx, "group", 1);

    return build(onnx, SHUNT_OP_CONV, OPERANDS(x, weight, bias),
                 ATTRIBUTES(INTS("strides", geometry->strides),
                            INTS("dilations", geometry->dilations),
                            INTS("before", geometry->before), INTS("after", geometry->after),
                            INT("groups", groups)));
}

/* Moves the padding that depends on an input's size, or that is negative, into x. */
static value pad_explicitly(struct onnx *onnx, const struct geometry *geometry, value x,
                            double fill)
{
    for (size_t i = 0; i < geometry->sizes.count; i++) {
        shunt_dim *before = &geometry->before.at[i];
        shunt_dim *after = &geometry->after.at[i];

        if (shunt_dim_is_constant(*before) && shunt_dim_is_constant(*after) && *before >= 0 &&
            *after >= 0)
            continue;
        x = pad_axis(onnx, x, scalar(onnx, x, fill), 2 + i, *before, *after);
        *before = *after = 0;
    }
    return x;
}

value convolve(struct onnx *onnx, value x, value weight, value bias)
{
    const struct geometry geometry = sliding_geometry(onnx, x, weight);

    return build_conv(onnx, &geometry, pad_explicitly(onnx, &geometry, x, 0), weight, bias);
}

static value conv(struct onnx *onnx)
{
    return convolve(onnx, operand(onnx, 0), operand(onnx, 1), optional_operand(onnx, 2));
}

/* A convolution per channel, over the samples that earlier runs left and then the new ones. */
static value causal_conv(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const value weight = operand(onnx, 1);
    const value past = optional_operand(onnx, 3);
    const int64_t dilation = int_attribute(onnx, "dilation", 1);
    const shunt_dim length = dim_of(onnx, x, 2);
    const shunt_dim kept = dim_mul(onnx, dim_sub(onnx, dim_of(onnx, weight, 2), 1), dilation);
    const value samples =
        past ? concat(onnx, past, x, 2) : pad_axis(onnx, x, scalar(onnx, x, 0), 2, kept, 0);

    expect_count(onnx, "axes in its input", rank_of(onnx, x), 3);
    if (past)
        dim_agreed(onnx, dim_of(onnx, past, 2), kept);
    set_result(onnx, 1, slice_axis(onnx, samples, 2, length, 1, kept));
    if (length == 0)
        return x;

    const value bias = optional_operand(onnx, 2);
    value y = build(
        onnx, SHUNT_OP_CONV,
        OPERANDS(widened(onnx, samples), widened(onnx, weight), bias ? widened(onnx, bias) : NULL),
        ATTRIBUTES(INT("dilations", dilation), INT("groups", dim_of(onnx, x, 1))));

    if (choice_attribute(onnx, "activation", "none|silu|swish"))
        y = mul(onnx, y, unary(onnx, SHUNT_OP_SIGMOID, y));
    return cast_like(onnx, y, x);
}

/* Puts stride - 1 zeros after each element along the axis. */
static value spread_out(struct onnx *onnx, value x, size_t axis, shunt_dim stride)
{
    const shunt_dim length = dim_mul(onnx, dim_of(onnx, x, axis), stride);

    x = reshape_axes(onnx, x, axis + 1, axis + 1, LIST(1));
    x = pad_axis(onnx, x, scalar(onnx, x, 0), axis + 1, 0, stride - 1);
    return reshape_axes(onnx, x, axis, axis + 2, LIST(length));
}

/* From [channels, filters / groups, ...] to a plain convolution's order, mirrored in space. */
static value mirrored_weight(struct onnx *onnx, value weight)
{
    const shunt_dim groups = int_attribute(onnx, "group", 1);
    const shunt_dim channels = dim_div(onnx, dim_of(onnx, weight, 0), groups);
    const shunt_dim filters = dim_mul(onnx, dim_of(onnx, weight, 1), groups);

    weight = swap_axes(onnx, reshape_axes(onnx, weight, 0, 1, LIST(groups, channels)), 1, 2);
    weight = reshape_axes(onnx, weight, 0, 2, LIST(filters));
    for (size_t axis = 2; axis < rank_of(onnx, weight); axis++)
        weight = reversed(onnx, weight, axis);
    return weight;
}

/* A plain convolution of the spread-out input. */
static value conv_transpose(struct onnx *onnx)
{
    value x = operand(onnx, 0);
    const value weight = operand(onnx, 1);
    const struct geometry geometry = read_geometry(onnx, x, weight);
    const size_t count = geometry.sizes.count;
    const struct list extra = sized_attribute(onnx, "output_padding", count, 0);
    const struct list wanted = list_attribute(onnx, "output_shape");

    if (wanted.count && wanted.count != count + 2)
        expect_count(onnx, "sizes in output_shape", wanted.count, count);
    for (size_t i = 0; i < count; i++) {
        const shunt_dim stride = geometry.strides.at[i];
        const shunt_dim spread = dim_mul(onnx, geometry.sizes.at[i], stride);
        const shunt_dim reach = dim_sub(onnx, span_of(onnx, &geometry, i, 1), 1);
        const shunt_dim full =
            dim_add(onnx, span_of(onnx, &geometry, i, geometry.sizes.at[i]), extra.at[i]);
        shunt_dim length =
            dim_sub(onnx, full, dim_add(onnx, geometry.before.at[i], geometry.after.at[i]));

        if (wanted.count || geometry.auto_pad >= SAME_UPPER) {
            length = wanted.count ? wanted.at[wanted.count - count + i] : spread;
            share_padding(onnx, &geometry, i, dim_max(onnx, dim_sub(onnx, full, length), 0));
        }
        geometry.after.at[i] = dim_add(onnx, dim_sub(onnx, length, spread), geometry.before.at[i]);
        geometry.before.at[i] = dim_sub(onnx, reach, geometry.before.at[i]);
        geometry.strides.at[i] = 1;
        x = spread_out(onnx, x, 2 + i, stride);
    }
    return build_conv(onnx, &geometry, pad_explicitly(onnx, &geometry, x, 0),
                      mirrored_weight(onnx, weight), optional_operand(onnx, 2));
}

static value build_pool(struct onnx *onnx, const struct geometry *geometry, shunt_combine kind,
                        value x, bool count_padding)
{
    const bool rounds_up = int_attribute(onnx, "ceil_mode", 0) && geometry->auto_pad == EXPLICIT;

    return build(onnx, SHUNT_OP_POOL, OPERANDS(x),
                 ATTRIBUTES(INT("kind", kind), INTS("window", geometry->window),
                            INTS("strides", geometry->strides),
                            INTS("dilations", geometry->dilations),
                            INTS("before", geometry->before), INTS("after", geometry->after),
                            INT("ceil", rounds_up), INT("count_padding", count_padding)));
}

static value pool(struct onnx *onnx, shunt_combine kind, value x, bool count_padding)
{
    const struct geometry geometry = sliding_geometry(onnx, x, NULL);

    return build_pool(onnx, &geometry, kind,
                      pad_explicitly(onnx, &geometry, x, kind == SHUNT_COMBINE_MAX ? -INFINITY : 0),
                      count_padding);
}

static value average_pool(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const bool count_padding = int_attribute(onnx, "count_include_pad", 0);
    const struct geometry geometry = sliding_geometry(onnx, x, NULL);
    const value padded = pad_explicitly(onnx, &geometry, x, 0);
    const value mean = build_pool(onnx, &geometry, SHUNT_COMBINE_MEAN, padded, count_padding);

    if (count_padding || padded == x)
        return mean;

    /* The mean has counted the zeros that became part of its input. */
    const value ones =
        broadcast(onnx, scalar(onnx, x, 1), list_joined(onnx, LIST(1, 1), geometry.sizes));

    return divide(onnx, mean, pool(onnx, SHUNT_COMBINE_MEAN, ones, false));
}

/* The windows behind each element of `pooled`, along one new last axis. */
static value pool_windows(struct onnx *onnx, value x, value fill, value pooled)
{
    const struct geometry geometry = sliding_geometry(onnx, x, NULL);
    const size_t rank = rank_of(onnx, x);

    for (size_t i = 0; i < geometry.sizes.count; i++) {
        const shunt_dim span = span_of(onnx, &geometry, i, dim_of(onnx, pooled, 2 + i));
        const shunt_dim before = geometry.before.at[i];

        x = pad_axis(onnx, x, fill, 2 + i, before,
                     dim_sub(onnx, span, dim_add(onnx, before, geometry.sizes.at[i])));
        x = windows(onnx, x, 2 + i, geometry.window.at[i], geometry.strides.at[i],
                    geometry.dilations.at[i]);
    }
    return reshape_axes(onnx, x, rank, rank_of(onnx, x), LIST(dim_product(onnx, geometry.window)));
}

/* The offset in x of each window's first maximum. */
static value max_pool_indices(struct onnx *onnx, value x, value pooled)
{
    const struct list dims = dims_of(onnx, x);
    const shunt_dim count = dim_product(onnx, dims);
    const value none = dim_as_scalar(onnx, count);
    const value all = positions(onnx, count, 0);
    const value elements = pool_windows(onnx, x, scalar(onnx, x, 0), pooled);
    const value hits =
        binary(onnx, SHUNT_OP_OR, equal(onnx, elements, with_trailing_axes(onnx, pooled, 1)),
               is_nan(onnx, elements));
    value offsets = pool_windows(onnx, reshape(onnx, all, dims), none, pooled);

    offsets = reduce_axis(onnx, SHUNT_COMBINE_MIN, choose(onnx, hits, offsets, none), dims.count);
    offsets = reshape(onnx, offsets, dims_of(onnx, pooled));
    if (!int_attribute(onnx, "storage_order", 0))
        return offsets;

    const struct list axes = list_counting(onnx, 0, dims.count);

    for (size_t i = 2; i < dims.count; i++) {
        axes.at[i] = (shunt_dim)(dims.count + 1 - i);
        dims.at[i] = dim_of(onnx, x, dims.count + 1 - i);
    }
    return gather(onnx, flattened(onnx, transpose(onnx, reshape(onnx, all, dims), axes)), offsets,
                  0);
}

static value max_pool(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const value pooled = pool(onnx, SHUNT_COMBINE_MAX, x, false);

    if (wants_result(onnx, 1))
        set_result(onnx, 1, max_pool_indices(onnx, x, pooled));
    return pooled;
}

static value global_pool(struct onnx *onnx)
{
    const value x = ranked_operand(onnx, 0, 2);

    return reduce(onnx, onnx->call->variant, x, list_counting(onnx, 2, rank_of(onnx, x)));
}

enum { WINDOWED, GLOBAL };

static value lp_pool(struct onnx *onnx)
{
    const value x = widened(onnx, ranked_operand(onnx, 0, 3));
    const size_t rank = rank_of(onnx, x);
    const double order = (double)int_attribute(onnx, "p", 2);
    value sum = with_scalar(onnx, SHUNT_OP_POW, unary(onnx, SHUNT_OP_ABS, x), order);

    if (onnx->call->variant == GLOBAL) {
        sum = reduce(onnx, SHUNT_COMBINE_SUM, sum, list_counting(onnx, 2, rank));
    } else {
        /* Nothing reads this pool, which is here for its shape. */
        const value pooled = pool(onnx, SHUNT_COMBINE_MAX, x, false);

        sum = pool_windows(onnx, sum, scalar(onnx, x, 0), pooled);
        sum = reshape(onnx, reduce_axis(onnx, SHUNT_COMBINE_SUM, sum, rank), dims_of(onnx, pooled));
    }
    return cast_like(onnx, with_scalar(onnx, SHUNT_OP_POW, sum, 1 / order), operand(onnx, 0));
}

const struct translation convolution_ops[] = {
    {"AveragePool", average_pool, 0},
    {"CausalConvWithState", causal_conv, 0},
    {"Conv", conv, 0},
    {"ConvTranspose", conv_transpose, 0},
    {"GlobalAveragePool", global_pool, SHUNT_COMBINE_MEAN},
    {"GlobalLpPool", lp_pool, GLOBAL},
    {"GlobalMaxPool", global_pool, SHUNT_COMBINE_MAX},
    {"LpPool", lp_pool, WINDOWED},
    {"MaxPool", max_pool, 0},
    {0},
};
