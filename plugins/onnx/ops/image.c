#include "image.h"

/* Each tap of each axis is a gather in the graph. */
enum { MOST_SPATIAL_AXES = 5 };

struct image image_of(struct onnx *onnx, value x)
{
    const struct list dims = dims_of(onnx, x);

    if (dims.count < 3 || dims.count > 2 + MOST_SPATIAL_AXES)
        unsupported(onnx, "its input must have from 1 to %d spatial axes", MOST_SPATIAL_AXES);

    const struct list sizes = list_part(dims, 2, dims.count);
    const shunt_dim pixels = dim_product(onnx, sizes);

    x = swap_axes(onnx, reshape_axes(onnx, x, 2, dims.count, LIST(pixels)), 1, 2);
    return (struct image){reshape_axes(onnx, x, 0, 2, LIST(dim_mul(onnx, dims.at[0], pixels))),
                          sizes};
}

value dim_like(struct onnx *onnx, shunt_dim dim, value like)
{
    return cast_like(onnx, dim_as_scalar(onnx, dim), like);
}

struct taps linear_taps(struct onnx *onnx, value places)
{
    const value first = unary(onnx, SHUNT_OP_FLOOR, places);
    const value part = sub(onnx, places, first);
    const value one = scalar(onnx, places, 1);

    return (struct taps){
        2, {{first, sub(onnx, one, part), NULL}, {add(onnx, first, one), part, NULL}}};
}

struct reading {
    const struct image *image;
    const struct taps *taps;
    shunt_op op;
};

static value read_axis(struct onnx *onnx, const struct reading *reading, size_t axis, value rows,
                       value inside)
{
    const struct image *image = reading->image;

    if (axis == image->sizes.count) {
        const value pixels = gather(onnx, image->rows, rows, 0);

        if (!inside)
            return pixels;
        return choose(onnx, with_trailing_axes(onnx, inside, 1), pixels, scalar(onnx, pixels, 0));
    }

    const shunt_dim size = image->sizes.at[axis];
    const value start = mul(onnx, rows, dim_as_scalar(onnx, size));
    value result = NULL;

    for (size_t i = 0; i < reading->taps[axis].count; i++) {
        const struct tap *tap = &reading->taps[axis].at[i];
        const value place = clamp(onnx, cast(onnx, tap->place, SHUNT_I64), dim_as_scalar(onnx, 0),
                                  dim_as_scalar(onnx, dim_sub(onnx, size, 1)));
        const value both = !inside       ? tap->inside
                           : tap->inside ? binary(onnx, SHUNT_OP_AND, inside, tap->inside)
                                         : inside;
        value term = read_axis(onnx, reading, axis + 1, add(onnx, start, place), both);

        if (tap->weight)
            term = mul(onnx, term, with_trailing_axes(onnx, cast_like(onnx, tap->weight, term), 1));
        result = result ? binary(onnx, reading->op, result, term) : term;
    }
    return result;
}

value read_image(struct onnx *onnx, const struct image *image, value items, const struct taps *taps,
                 shunt_op op)
{
    return read_axis(onnx, &(struct reading){image, taps, op}, 0, items, NULL);
}
