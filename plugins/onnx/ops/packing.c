/* Codes of a few bits, packed into words with the least significant bit first. */
#include "families.h"

#include <math.h>

static int common_divisor(int a, int b)
{
    int divisor = a;

    while (divisor > 1 && (a % divisor || b % divisor))
        divisor--;
    return divisor > 1 ? divisor : 1;
}

static value multiples(struct onnx *onnx, value like, int count, int step)
{
    return cast_like(onnx, scaled(onnx, positions(onnx, count, 0), step), like);
}

/* Fits the last axis to `count` runs of `each`, with zeros, and gives each run an axis. */
static value in_runs(struct onnx *onnx, value x, shunt_dim count, shunt_dim each)
{
    const size_t last = rank_of(onnx, x) - 1;
    const shunt_dim lack = dim_sub(onnx, dim_mul(onnx, count, each), dim_of(onnx, x, last));

    x = pad_axis(onnx, x, scalar(onnx, x, 0), last, 0, lack);
    return reshape_axes(onnx, x, last, last + 1, LIST(count, each));
}

static value joined_runs(struct onnx *onnx, value x)
{
    const size_t rank = rank_of(onnx, x);
    const struct list runs = list_part(dims_of(onnx, x), rank - 2, rank);

    return reshape_axes(onnx, x, rank - 2, rank, LIST(dim_product(onnx, runs)));
}

static value summed_runs(struct onnx *onnx, value x)
{
    const size_t last = rank_of(onnx, x) - 1;

    if (dim_of(onnx, x, last) != 1)
        x = reduce_axis(onnx, SHUNT_COMBINE_SUM, x, last);
    return joined_runs(onnx, x);
}

value regroup_bits(struct onnx *onnx, value x, int from, int to, shunt_dim count)
{
    const int unit = common_divisor(from, to);

    if (from > unit) {
        x = binary(onnx, SHUNT_OP_SHIFT_RIGHT, with_trailing_axes(onnx, x, 1),
                   multiples(onnx, x, from / unit, unit));
        x = joined_runs(onnx, with_scalar(onnx, SHUNT_OP_AND, x, ldexp(1, unit) - 1));
    }
    x = cast(onnx, x, to <= 8 ? SHUNT_U8 : to <= 32 ? SHUNT_U32 : SHUNT_I64);
    x = in_runs(onnx, x, count, to / unit);
    if (to > unit)
        x = binary(onnx, SHUNT_OP_SHIFT_LEFT, x, multiples(onnx, x, to / unit, unit));
    return summed_runs(onnx, x);
}

/* Each group of codes is the digits of one number of `width` bits. */
struct packing {
    int64_t radix;
    struct list powers; /* of the radix, one per code of a group */
    int width;
};

static struct packing read_packing(struct onnx *onnx)
{
    enum { MOST_DIGITS = 62 };
    const bool plain = has_attribute(onnx, "bits");
    const int64_t bits = int_attribute(onnx, "bits", 1);

    if (plain == has_attribute(onnx, "radix") || plain == has_attribute(onnx, "group_size"))
        malformed(onnx, "it needs either bits, or both radix and group_size");
    if (bits < 1 || bits > 8)
        malformed(onnx, "its bits must be from 1 to 8");

    const int64_t digits = int_attribute(onnx, "group_size", 1);
    struct packing packing = {.radix = int_attribute(onnx, "radix", INT64_C(1) << bits)};
    int64_t power = 1;

    if (packing.radix < 2 || packing.radix > UINT8_MAX + 1 || digits < 1 || digits > MOST_DIGITS)
        malformed(onnx, "its radix or its group_size is out of range");
    packing.powers = list_filled(onnx, (size_t)digits, 0);
    for (int64_t i = 0; i < digits; i++) {
        packing.powers.at[i] = power;
        if (__builtin_mul_overflow(power, packing.radix, &power))
            malformed(onnx, "a group does not fit in 63 bits");
    }
    while ((power - 1) >> packing.width)
        packing.width++;
    return packing;
}

static shunt_dim words_needed(struct onnx *onnx, const struct packing *packing, shunt_dim groups,
                              shunt_dtype word)
{
    if (word != SHUNT_U8 && word != SHUNT_U32)
        malformed(onnx, "its words are %s, not u8 or u32", shunt_dtype_name(word));
    return dim_div_up(onnx, dim_mul(onnx, groups, packing->width),
                      8 * (shunt_dim)shunt_dtype_size(word));
}

static value pack(struct onnx *onnx)
{
    const struct packing packing = read_packing(onnx);
    const shunt_dim digits = (shunt_dim)packing.powers.count;
    const shunt_dtype word = dtype_attribute(onnx, "output_type", SHUNT_U8);
    value x = ranked_operand(onnx, 0, 1);
    const size_t last = rank_of(onnx, x) - 1;
    const size_t axis = axis_attribute(onnx, -1, last + 1);
    const shunt_dim groups = dim_div_up(onnx, dim_of(onnx, x, axis), digits);
    const shunt_dim words = words_needed(onnx, &packing, groups, word);

    x = swap_axes(onnx, x, axis, last);
    if (digits > 1)
        x = summed_runs(onnx, mul(onnx, in_runs(onnx, cast(onnx, x, SHUNT_I64), groups, digits),
                                  dims_as_value(onnx, packing.powers)));
    x = regroup_bits(onnx, x, packing.width, 8 * (int)shunt_dtype_size(word), words);
    return swap_axes(onnx, x, axis, last);
}

static value unpack(struct onnx *onnx)
{
    const struct packing packing = read_packing(onnx);
    const shunt_dim digits = (shunt_dim)packing.powers.count;
    value x = ranked_operand(onnx, 0, 1);
    const shunt_dtype word = dtype_of(onnx, x);
    const size_t last = rank_of(onnx, x) - 1;
    const size_t axis = axis_attribute(onnx, -1, last + 1);
    const shunt_dim count = element_as_dim(onnx, operand(onnx, 1));
    const shunt_dim groups = dim_div_up(onnx, count, digits);

    dim_agreed(onnx, dim_of(onnx, x, axis), words_needed(onnx, &packing, groups, word));
    x = regroup_bits(onnx, swap_axes(onnx, x, axis, last), 8 * (int)shunt_dtype_size(word),
                     packing.width, groups);
    if (digits > 1) {
        x = divide(onnx, with_trailing_axes(onnx, cast(onnx, x, SHUNT_I64), 1),
                   dims_as_value(onnx, packing.powers));
        x = joined_runs(onnx, with_scalar(onnx, SHUNT_OP_REM, x, (double)packing.radix));
    }
    return swap_axes(onnx, cast(onnx, slice_axis(onnx, x, last, 0, 1, count), SHUNT_U8), axis,
                     last);
}

const struct translation packing_ops[] = {
    {"Pack", pack, 0},
    {"Unpack", unpack, 0},
    {0},
};
