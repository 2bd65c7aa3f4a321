/* DequantizePacked: GGUF's blocks of small codes with their scales. The bytes stay packed in the
 * graph. Every value here has a row per block. */
#include "../narrow.h"
#include "families.h"

#include <string.h>

struct blocks {
    struct onnx *onnx;
    value bytes;
};

static value bytes_at(struct blocks blocks, int start, int count)
{
    return slice_axis(blocks.onnx, blocks.bytes, 1, start, 1, count);
}

static value as_float(struct blocks blocks, value x)
{
    return cast(blocks.onnx, x, SHUNT_F32);
}

static value half_at(struct blocks blocks, int start)
{
    const value word = regroup_bits(blocks.onnx, bytes_at(blocks, start, 2), 8, 16, 1);

    return as_float(blocks, bitcast(blocks.onnx, cast(blocks.onnx, word, SHUNT_U16), SHUNT_F16));
}

static value signed_at(struct blocks blocks, int start, int count)
{
    return as_float(blocks, cast(blocks.onnx, bytes_at(blocks, start, count), SHUNT_I8));
}

/* Codes of `bits`, from `count` bytes in runs of `run`: the lowest field of every byte of a run
 * comes first, then the next field of each, and so on. */
static value codes_at(struct blocks blocks, int start, int count, int bits, int run)
{
    struct onnx *onnx = blocks.onnx;
    value x = reshape_axes(onnx, bytes_at(blocks, start, count), 1, 2, LIST(count / run, run, 1));

    x = swap_axes(onnx, regroup_bits(onnx, x, 8, bits, 8 / bits), 2, 3);
    return reshape_axes(onnx, x, 1, 4, LIST(count * 8 / bits));
}

/* low + high * weight - offset, as floats. `high` may be NULL. */
static value levels(struct blocks blocks, value low, value high, int weight, int offset)
{
    struct onnx *onnx = blocks.onnx;
    const value x = as_float(blocks, high ? add(onnx, low, scaled(onnx, high, weight)) : low);

    return offset ? with_scalar(onnx, SHUNT_OP_SUB, x, offset) : x;
}

/* Applies each of a block's parameters to its equal share of the elements. */
static value by_share(struct blocks blocks, shunt_op op, value x, value parameters)
{
    struct onnx *onnx = blocks.onnx;
    const shunt_dim times = dim_of(onnx, x, 1) / dim_of(onnx, parameters, 1);

    return binary(onnx, op, x, repeat_each(onnx, parameters, 1, times));
}

static value times_half(struct blocks blocks, value x, int start)
{
    return mul(blocks.onnx, as_float(blocks, x), half_at(blocks, start));
}

static value q4_0(struct blocks blocks)
{
    return times_half(blocks, levels(blocks, codes_at(blocks, 2, 16, 4, 16), NULL, 0, 8), 0);
}

static value q4_1(struct blocks blocks)
{
    return add(blocks.onnx, times_half(blocks, codes_at(blocks, 4, 16, 4, 16), 0),
               half_at(blocks, 2));
}

static value five_bits(struct blocks blocks, int start, int offset)
{
    const value low = codes_at(blocks, start + 4, 16, 4, 16);

    return times_half(blocks, levels(blocks, low, codes_at(blocks, start, 4, 1, 1), 16, offset), 0);
}

static value q5_0(struct blocks blocks)
{
    return five_bits(blocks, 2, 16);
}

static value q5_1(struct blocks blocks)
{
    return add(blocks.onnx, five_bits(blocks, 4, 0), half_at(blocks, 2));
}

/* Q8_0 and Q8_1, which end with their codes. */
static value q8(struct blocks blocks)
{
    const int size = (int)dim_of(blocks.onnx, blocks.bytes, 1);

    return times_half(blocks, signed_at(blocks, size - 32, 32), 0);
}

static value q8_k(struct blocks blocks)
{
    const value word = regroup_bits(blocks.onnx, bytes_at(blocks, 0, 4), 8, 32, 1);

    return mul(blocks.onnx, signed_at(blocks, 4, 256), bitcast(blocks.onnx, word, SHUNT_F32));
}

/* The halves at `start` and after it scale the scales and the minima. */
static value with_minima(struct blocks blocks, value codes, value scales, value minima, int start)
{
    const value x =
        by_share(blocks, SHUNT_OP_MUL, as_float(blocks, codes), times_half(blocks, scales, start));

    return by_share(blocks, SHUNT_OP_SUB, x, times_half(blocks, minima, start + 2));
}

static value q2_k(struct blocks blocks)
{
    const value both = codes_at(blocks, 0, 16, 4, 16);

    return with_minima(blocks, codes_at(blocks, 16, 64, 2, 32),
                       slice_axis(blocks.onnx, both, 1, 0, 1, 16),
                       slice_axis(blocks.onnx, both, 1, 16, 1, 16), 80);
}

static value q3_k(struct blocks blocks)
{
    const value codes =
        levels(blocks, codes_at(blocks, 32, 64, 2, 32), codes_at(blocks, 0, 32, 1, 32), 4, 4);
    const value scales =
        levels(blocks, codes_at(blocks, 96, 8, 4, 8), codes_at(blocks, 104, 4, 2, 4), 16, 32);

    return by_share(blocks, SHUNT_OP_MUL, codes, times_half(blocks, scales, 108));
}

/* The eight scales (0) or minima (1) of Q4_K and Q5_K. The last four borrow the first's top bits.
 */
static value six_bit_parameters(struct blocks blocks, int which)
{
    struct onnx *onnx = blocks.onnx;
    const value own = bytes_at(blocks, 4 + 4 * which, 4);
    const value low = slice_axis(onnx, codes_at(blocks, 12, 4, 4, 4), 1, which ? 4 : 0, 1, 4);

    return concat(onnx, as_float(blocks, with_scalar(onnx, SHUNT_OP_AND, own, 63)),
                  levels(blocks, low, with_scalar(onnx, SHUNT_OP_SHIFT_RIGHT, own, 6), 16, 0), 1);
}

static value with_six_bit_parameters(struct blocks blocks, value codes)
{
    const value scales = six_bit_parameters(blocks, 0);

    return with_minima(blocks, codes, scales, six_bit_parameters(blocks, 1), 0);
}

static value q4_k(struct blocks blocks)
{
    return with_six_bit_parameters(blocks, codes_at(blocks, 16, 128, 4, 32));
}

static value q5_k(struct blocks blocks)
{
    return with_six_bit_parameters(blocks, levels(blocks, codes_at(blocks, 48, 128, 4, 32),
                                                  codes_at(blocks, 16, 32, 1, 32), 16, 0));
}

static value q6_k(struct blocks blocks)
{
    const value codes =
        levels(blocks, codes_at(blocks, 0, 128, 4, 64), codes_at(blocks, 128, 64, 2, 32), 16, 32);

    return by_share(blocks, SHUNT_OP_MUL, codes,
                    times_half(blocks, signed_at(blocks, 192, 16), 208));
}

static value looked_up(struct blocks blocks, const float table[16], value codes)
{
    return gather(blocks.onnx, constant(blocks.onnx, "", SHUNT_F32, LIST(16), table, true),
                  cast(blocks.onnx, codes, SHUNT_I32), 0);
}

static const float uneven_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

static value iq4_nl(struct blocks blocks)
{
    return times_half(blocks, looked_up(blocks, uneven_levels, codes_at(blocks, 2, 16, 4, 16)), 0);
}

static value iq4_xs(struct blocks blocks)
{
    const value codes = looked_up(blocks, uneven_levels, codes_at(blocks, 8, 128, 4, 16));
    const value scales =
        levels(blocks, codes_at(blocks, 4, 4, 4, 1), codes_at(blocks, 2, 2, 2, 1), 16, 32);

    return by_share(blocks, SHUNT_OP_MUL, codes, times_half(blocks, scales, 0));
}

/* A byte is a fraction of 256, whose first digits in base 3 are the codes. */
static value ternary_at(struct blocks blocks, int start, int count, int digits)
{
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    struct onnx *onnx = blocks.onnx;
    value x = reshape_axes(onnx, bytes_at(blocks, start, count), 1, 1, LIST(1));

    x = mul(onnx, x, constant(onnx, "", SHUNT_U8, LIST(digits, 1), powers, true));
    x = with_scalar(onnx, SHUNT_OP_SHIFT_RIGHT, scaled(onnx, cast(onnx, x, SHUNT_I32), 3), 8);
    return reshape_axes(onnx, x, 1, 3, LIST(dim_mul(onnx, count, digits)));
}

static value tq1_0(struct blocks blocks)
{
    value x = ternary_at(blocks, 0, 32, 5);

    x = concat(blocks.onnx, x, ternary_at(blocks, 32, 16, 5), 1);
    x = concat(blocks.onnx, x, ternary_at(blocks, 48, 4, 4), 1);
    return times_half(blocks, levels(blocks, x, NULL, 0, 1), 52);
}

static value tq2_0(struct blocks blocks)
{
    return times_half(blocks, levels(blocks, codes_at(blocks, 0, 64, 2, 32), NULL, 0, 1), 64);
}

static value q1_0(struct blocks blocks)
{
    const value bits = codes_at(blocks, 2, 16, 1, 1);

    return times_half(blocks, levels(blocks, bits, bits, 1, 1), 0);
}

static value q2_0(struct blocks blocks)
{
    return times_half(blocks, levels(blocks, codes_at(blocks, 2, 16, 2, 1), NULL, 0, 1), 0);
}

/* Unlike in ONNX's own types, no scale of these two formats is NaN. */
static value scaled_float4(struct blocks blocks, value codes, value scales, int64_t scale_code,
                           double instead_of_nan)
{
    struct onnx *onnx = blocks.onnx;

    scales = narrow_numbers(onnx, scales, narrow_from_code(scale_code));
    scales = choose(onnx, is_nan(onnx, scales), scalar(onnx, scales, instead_of_nan), scales);
    return by_share(blocks, SHUNT_OP_MUL,
                    narrow_numbers(onnx, codes, narrow_from_code(CODE_FLOAT4)), scales);
}

static value mxfp4(struct blocks blocks)
{
    struct onnx *onnx = blocks.onnx;
    const value exponent = bytes_at(blocks, 0, 1);
    const value x = scaled_float4(blocks, codes_at(blocks, 1, 16, 4, 16), exponent,
                                  CODE_FLOAT8_EXPONENT, 0x1p127);

    return choose(onnx, with_scalar(onnx, SHUNT_OP_EQUAL, exponent, UINT8_MAX), add(onnx, x, x), x);
}

static value nvfp4(struct blocks blocks)
{
    struct onnx *onnx = blocks.onnx;
    const value scales = bytes_at(blocks, 0, 4);
    const value x =
        scaled_float4(blocks, codes_at(blocks, 4, 32, 4, 8),
                      with_scalar(onnx, SHUNT_OP_AND, scales, INT8_MAX), CODE_FLOAT8_E4M3, 480);
    const value used =
        unary(onnx, SHUNT_OP_NOT, with_scalar(onnx, SHUNT_OP_EQUAL, scales, INT8_MAX));

    return by_share(blocks, SHUNT_OP_MUL, x, as_float(blocks, used));
}

static const struct format {
    const char *name;
    int elements, bytes;
    value (*decode)(struct blocks blocks);
} formats[] = {
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8},       {"gguf:q8_1", 32, 36, q8},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
};

static const struct format *read_format(struct onnx *onnx)
{
    const char *name = wire_text(onnx, required_attribute(onnx, "format")->bytes, ATTRIBUTE_TEXT);

    for (size_t i = 0; i < COUNT(formats); i++)
        if (!strcmp(name, formats[i].name))
            return &formats[i];
    unsupported(onnx, "the format '%s' is not supported", name);
}

static value dequantize_blocks(struct onnx *onnx)
{
    const struct format *format = read_format(onnx);
    const struct list dims = list_attribute(onnx, "shape");
    const value x = operand(onnx, 0);

    if (!dims.count || dims.at[dims.count - 1] % format->elements)
        malformed(onnx, "its shape must end with a multiple of %d", format->elements);
    if (dtype_of(onnx, x) != SHUNT_U8 || rank_of(onnx, x) != 1)
        malformed(onnx, "its input must be a vector of u8");

    const shunt_dim count = dim_div(onnx, dim_product(onnx, dims), format->elements);

    dim_agreed(onnx, dim_of(onnx, x, 0), dim_mul(onnx, count, format->bytes));

    const struct blocks blocks = {onnx, reshape(onnx, x, LIST(count, format->bytes))};

    return cast(onnx, reshape(onnx, format->decode(blocks), dims),
                dtype_attribute(onnx, "output_dtype", SHUNT_F32));
}

const struct translation block_ops[] = {
    {"DequantizePacked", dequantize_blocks, 0},
    {0},
};
