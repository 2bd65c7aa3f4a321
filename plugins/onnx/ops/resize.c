/* Resize and Upsample, an axis at a time: a gather of each element's neighbours, and their weighted
 * sum. Positions and weights are computed in the graph, so sizes may be symbolic. */
#include "families.h"

#include <math.h>

enum mode { NEAREST, LINEAR, CUBIC };
enum rounding { HALF_DOWN, HALF_UP, DOWN, UP };
enum mapping {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP,
};
enum aspect_policy { STRETCH, NOT_LARGER, NOT_SMALLER };

struct method {
    enum mode mode;
    enum mapping mapping;
    enum rounding rounding;
    bool antialias;
};

struct resized_axis {
    size_t axis;
    shunt_dim from, to;
    double scale;      /* 0 where it is to / from */
    double start, end; /* of the crop, as parts of the length */
};

static value real(struct onnx *onnx, shunt_dim dim)
{
    return cast(onnx, dim_as_scalar(onnx, dim), SHUNT_F32);
}

/* The new length before it was rounded. */
static value exact_length(struct onnx *onnx, const struct resized_axis *axis)
{
    return axis->scale != 0 ? scaled(onnx, real(onnx, axis->from), axis->scale)
                            : real(onnx, axis->to);
}

static value unscaled(struct onnx *onnx, const struct resized_axis *axis, value places)
{
    if (axis->scale != 0)
        return with_scalar(onnx, SHUNT_OP_DIV, places, axis->scale);
    return divide(onnx, mul(onnx, places, real(onnx, axis->from)), real(onnx, axis->to));
}

/* Where each new element lies among the old ones. */
static value source_places(struct onnx *onnx, enum mapping mapping, const struct resized_axis *axis)
{
    const value places = cast(onnx, positions(onnx, axis->to, 0), SHUNT_F32);
    const value one = scalar(onnx, places, 1);
    const value length = real(onnx, axis->to);
    const value several = less(onnx, one, length);
    const value last = real(onnx, dim_sub(onnx, axis->from, 1));

    if (mapping == ASYMMETRIC)
        return unscaled(onnx, axis, places);
    if (mapping == ALIGN_CORNERS || mapping == CROP) {
        const value spread = divide(onnx, mul(onnx, places, last), sub(onnx, length, one));

        if (mapping == ALIGN_CORNERS)
            return choose(onnx, several, spread, scalar(onnx, places, 0));
        return choose(onnx, several,
                      add(onnx, scaled(onnx, spread, axis->end - axis->start),
                          scaled(onnx, last, axis->start)),
                      scaled(onnx, last, (axis->start + axis->end) / 2));
    }

    const value centres = unscaled(onnx, axis, with_scalar(onnx, SHUNT_OP_ADD, places, 0.5));
    const value result = with_scalar(onnx, SHUNT_OP_SUB, centres, 0.5);

    if (mapping == PYTORCH_HALF_PIXEL)
        return choose(onnx, several, result, scalar(onnx, places, 0));
    if (mapping == HALF_PIXEL_SYMMETRIC) {
        const value lost = sub(onnx, one, divide(onnx, length, exact_length(onnx, axis)));

        return add(onnx, result, mul(onnx, scaled(onnx, real(onnx, axis->from), 0.5), lost));
    }
    return mapping == TF_HALF_PIXEL ? centres : result;
}

static value within_axis(struct onnx *onnx, const struct resized_axis *axis, value places)
{
    return clamp(onnx, places, scalar(onnx, places, 0), real(onnx, dim_sub(onnx, axis->from, 1)));
}

static value elements_at(struct onnx *onnx, const struct resized_axis *axis, value x, value places)
{
    return gather(onnx, x, cast(onnx, within_axis(onnx, axis, places), SHUNT_I64), axis->axis);
}

static value rounded(struct onnx *onnx, enum rounding rounding, value places)
{
    if (rounding == HALF_DOWN || rounding == HALF_UP)
        places = with_scalar(onnx, SHUNT_OP_ADD, places, rounding == HALF_UP ? 0.5 : -0.5);
    return unary(onnx, rounding == HALF_UP || rounding == DOWN ? SHUNT_OP_FLOOR : SHUNT_OP_CEIL,
                 places);
}

static value cubic_polynomial(struct onnx *onnx, value x, const double coefficients[4])
{
    value sum = scalar(onnx, x, coefficients[0]);

    for (size_t i = 1; i < 4; i++)
        sum = with_scalar(onnx, SHUNT_OP_ADD, mul(onnx, sum, x), coefficients[i]);
    return sum;
}

value cubic_weights(struct onnx *onnx, value distances, double a)
{
    const value near = cubic_polynomial(onnx, distances, (double[]){a + 2, -a - 3, 0, 1});
    const value far = cubic_polynomial(onnx, with_scalar(onnx, SHUNT_OP_MIN, distances, 2),
                                       (double[]){a, -5 * a, 8 * a, -4 * a});

    return choose(onnx, with_scalar(onnx, SHUNT_OP_LESS, distances, 1), near, far);
}

static value weights_at(struct onnx *onnx, enum mode mode, value distances)
{
    if (mode == CUBIC)
        return cubic_weights(onnx, distances, float_attribute(onnx, "cubic_coeff_a", -0.75));
    return with_scalar(onnx, SHUNT_OP_MAX, sub(onnx, scalar(onnx, distances, 1), distances), 0);
}

/* Antialiasing widens the filter by the factor by which the axis shrinks. */
static double filter_scale(struct onnx *onnx, const struct resized_axis *axis)
{
    const char *what = "the scale of an antialiased resize";
    const double scale = axis->scale != 0 ? axis->scale
                                          : (double)dim_constant(onnx, axis->to, what) /
                                                (double)dim_constant(onnx, axis->from, what);

    return scale < 1 && axis->to != 0 ? fmax(scale, 0x1p-60) : 1;
}

static value interpolated(struct onnx *onnx, const struct method *method,
                          const struct resized_axis *axis, value x, value places)
{
    const double scale = method->antialias ? filter_scale(onnx, axis) : 1;
    const shunt_dim reach = (shunt_dim)ceil((method->mode == CUBIC ? 2 : 1) / scale);
    const bool exclude_outside = int_attribute(onnx, "exclude_outside", 0);
    const value centres = with_trailing_axes(onnx, places, 1);
    const value steps =
        with_scalar(onnx, SHUNT_OP_SUB, cast(onnx, positions(onnx, 2 * reach, 0), SHUNT_F32),
                    (double)(reach - 1));
    const value taps = add(onnx, unary(onnx, SHUNT_OP_FLOOR, centres), steps);
    const value distances = unary(onnx, SHUNT_OP_ABS, sub(onnx, taps, centres));
    value weights = weights_at(onnx, method->mode, scaled(onnx, distances, scale));

    if (exclude_outside)
        weights = choose(onnx, equal(onnx, taps, within_axis(onnx, axis, taps)), weights,
                         scalar(onnx, weights, 0));
    if (exclude_outside || scale != 1)
        weights = divide(onnx, weights, reduce_axis(onnx, SHUNT_COMBINE_SUM, weights, 1));
    weights = with_trailing_axes(onnx, weights, rank_of(onnx, x) - 1 - axis->axis);
    x = mul(onnx, elements_at(onnx, axis, x, taps), cast_like(onnx, weights, x));
    return reshape_axes(onnx, reduce_axis(onnx, SHUNT_COMBINE_SUM, x, axis->axis + 1),
                        axis->axis + 1, axis->axis + 2, EMPTY_LIST);
}

/* How many times each element is repeated, or 0 where the resize does more than that. */
static shunt_dim plain_repeats(struct onnx *onnx, const struct method *method,
                               const struct resized_axis *axis)
{
    const shunt_dim times = axis->from == 0 ? 1 : dim_div(onnx, axis->to, axis->from);

    if (!shunt_dim_is_constant(times) || dim_mul(onnx, axis->from, times) != axis->to ||
        (axis->scale != 0 && axis->scale != (double)times))
        return 0;
    if (method->mapping == CROP)
        return times == 1 && axis->start == 0 && axis->end == 1;
    if (times == 1 && (method->mapping != TF_HALF_PIXEL || method->rounding == DOWN))
        return 1;
    if (method->mode != NEAREST)
        return 0;
    if (method->mapping == ASYMMETRIC)
        return method->rounding == DOWN ? times : 0;
    return method->mapping <= PYTORCH_HALF_PIXEL && method->rounding <= HALF_UP ? times : 0;
}

/* Adds to `*outside`, which starts as NULL, the elements that a crop takes from beyond x. */
static value resize_axis(struct onnx *onnx, const struct method *method,
                         const struct resized_axis *axis, value x, value *outside)
{
    const shunt_dim times = plain_repeats(onnx, method, axis);

    if (times)
        return times == 1 ? x : repeat_each(onnx, x, axis->axis, times);

    const value places =
        broadcast(onnx, source_places(onnx, method->mapping, axis), LIST(axis->to));

    if (method->mapping == CROP) {
        value beyond =
            unary(onnx, SHUNT_OP_NOT, equal(onnx, places, within_axis(onnx, axis, places)));

        beyond = with_trailing_axes(onnx, beyond, rank_of(onnx, x) - 1 - axis->axis);
        *outside = *outside ? binary(onnx, SHUNT_OP_OR, *outside, beyond) : beyond;
    }
    if (method->mode == NEAREST)
        return elements_at(onnx, axis, x, rounded(onnx, method->rounding, places));
    return interpolated(onnx, method, axis, x, places);
}

/* floor(length * scale). The product is a float's, as in ONNX's shape inference. */
static shunt_dim scaled_length(struct onnx *onnx, shunt_dim length, double scale)
{
    shunt_dim divisor = 1;

    if (!(scale > 0x1p-30 && scale < 0x1p30))
        malformed(onnx, "a scale is out of range");
    if (shunt_dim_is_constant(length) && length < 1 << 24)
        return (shunt_dim)((float)length * (float)scale);
    for (scale = (float)scale; scale != floor(scale); divisor *= 2)
        scale *= 2;
    return dim_div(onnx, dim_mul(onnx, length, (shunt_dim)scale), divisor);
}

static void apply_sizes(struct onnx *onnx, struct resized_axis *axes, struct list sizes)
{
    const enum aspect_policy policy =
        choice_attribute(onnx, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    const char *what = "a size that keeps its aspect ratio";
    double scale = NAN;

    for (size_t i = 0; i < sizes.count; i++) {
        axes[i].to = sizes.at[i];
        if (policy == STRETCH)
            continue;

        const double ratio = (double)dim_constant(onnx, axes[i].to, what) /
                             (double)dim_constant(onnx, axes[i].from, what);

        scale = policy == NOT_LARGER ? fmin(scale, ratio) : fmax(scale, ratio);
    }
    for (size_t i = 0; policy != STRETCH && i < sizes.count; i++) {
        const double length = round(scale * (double)axes[i].from);

        if (!(length >= 0 && length < 0x1p62))
            malformed(onnx, "a size is out of range");
        axes[i].scale = scale;
        axes[i].to = (shunt_dim)length;
    }
}

static void read_lengths(struct onnx *onnx, struct resized_axis *axes, size_t count)
{
    const value sizes = optional_operand(onnx, 3);

    if (sizes && dim_of(onnx, sizes, 0) != 0) {
        const struct list list = elements_as_dims(onnx, sizes);

        expect_count(onnx, "sizes", list.count, count);
        apply_sizes(onnx, axes, list);
        return;
    }

    const struct floats scales =
        has_attribute(onnx, "scales")
            ? attribute_floats(onnx, required_attribute(onnx, "scales"), ATTRIBUTE_FLOATS)
            : elements_as_floats(onnx, operand(onnx, onnx->call->opset < 11 ? 1 : 2));

    expect_count(onnx, "scales", scales.count, count);
    for (size_t i = 0; i < count; i++) {
        axes[i].scale = scales.at[i];
        axes[i].to = scaled_length(onnx, axes[i].from, scales.at[i]);
    }
}

static void read_crop(struct onnx *onnx, struct resized_axis *axes, size_t count)
{
    const struct floats bounds = elements_as_floats(onnx, operand(onnx, 1));

    expect_count(onnx, "bounds in its roi", bounds.count, 2 * count);
    for (size_t i = 0; i < count; i++) {
        axes[i].start = bounds.at[i];
        axes[i].end = bounds.at[count + i];
    }
}

static struct method read_method(struct onnx *onnx)
{
    const enum mode mode = choice_attribute(onnx, "mode", "nearest|linear|cubic");

    if (onnx->call->opset < 11)
        return (struct method){mode, ASYMMETRIC, DOWN, false};
    return (struct method){
        mode,
        choice_attribute(onnx, "coordinate_transformation_mode",
                         "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                         "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize"),
        choice_attribute(onnx, "nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil"),
        int_attribute(onnx, "antialias", 0),
    };
}

static value resize(struct onnx *onnx)
{
    const value given = operand(onnx, 0);
    const size_t rank = rank_of(onnx, given);
    const struct method method = read_method(onnx);
    const struct list chosen = has_attribute(onnx, "axes")
                                   ? checked_axes(onnx, list_attribute(onnx, "axes"), rank)
                                   : list_counting(onnx, 0, rank);
    struct resized_axis *axes = allocate(onnx, chosen.count, sizeof *axes);
    const bool through_floats =
        method.mode != NEAREST && !shunt_dtype_is_float(dtype_of(onnx, given));
    value x = through_floats ? cast(onnx, given, SHUNT_F32) : given;
    value outside = NULL;

    for (size_t i = 0; i < chosen.count; i++) {
        axes[i].axis = (size_t)chosen.at[i];
        axes[i].from = dim_of(onnx, x, axes[i].axis);
    }
    read_lengths(onnx, axes, chosen.count);
    if (method.mapping == CROP)
        read_crop(onnx, axes, chosen.count);
    for (size_t i = 0; i < chosen.count; i++)
        x = resize_axis(onnx, &method, &axes[i], x, &outside);
    if (outside)
        x = choose(onnx, outside, scalar(onnx, x, float_attribute(onnx, "extrapolation_value", 0)),
                   x);
    return through_floats ? cast_like(onnx, unary(onnx, SHUNT_OP_ROUND, x), given) : x;
}

const struct translation resize_ops[] = {
    {"Resize", resize, 0},
    {"Upsample", resize, 0},
    {0},
};
