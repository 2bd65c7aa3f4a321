#include "number.h"

#include <math.h>

#define LOAD(type, member, widen)                                                                  \
    do {                                                                                           \
        type element;                                                                              \
        memcpy(&element, tensor->data + (size_t)index * sizeof element, sizeof element);           \
        return (number){.member = widen(element)};                                                 \
    } while (0)

#define STORE(type, narrowed)                                                                      \
    do {                                                                                           \
        const type element = (type)(narrowed);                                                     \
        memcpy(tensor->data + (size_t)index * sizeof element, &element, sizeof element);           \
        return;                                                                                    \
    } while (0)

number number_load(const struct tensor *tensor, int64_t index)
{
    switch (tensor->dtype) {
    case SHUNT_I8:
        LOAD(int8_t, integer, (int64_t));
    case SHUNT_I16:
        LOAD(int16_t, integer, (int64_t));
    case SHUNT_I32:
        LOAD(int32_t, integer, (int64_t));
    case SHUNT_BOOL:
    case SHUNT_U8:
        LOAD(uint8_t, bits, (uint64_t));
    case SHUNT_U16:
        LOAD(uint16_t, bits, (uint64_t));
    case SHUNT_U32:
        LOAD(uint32_t, bits, (uint64_t));
    case SHUNT_F16:
        LOAD(uint16_t, real, shunt_float_from_f16);
    case SHUNT_BF16:
        LOAD(uint16_t, real, shunt_float_from_bf16);
    case SHUNT_F32:
        LOAD(float, real, (double));
    default:
        LOAD(uint64_t, bits, (uint64_t));
    }
}

/* Rounds to the neighbour whose last bit is set, so that rounding again to a narrower format gives
 * what rounding once would have. */
static float round_to_odd(double value)
{
    const float nearest = (float)value;

    if (nearest == value || isnan(value) || shunt_float_bits(nearest) & 1U)
        return nearest;
    return nextafterf(nearest, value > nearest ? INFINITY : -INFINITY);
}

void number_store(const struct tensor *tensor, int64_t index, number value)
{
    switch (tensor->dtype) {
    case SHUNT_BOOL:
        STORE(uint8_t, value.bits != 0);
    case SHUNT_I8:
    case SHUNT_U8:
        STORE(uint8_t, value.bits);
    case SHUNT_I16:
    case SHUNT_U16:
        STORE(uint16_t, value.bits);
    case SHUNT_I32:
    case SHUNT_U32:
        STORE(uint32_t, value.bits);
    case SHUNT_F16:
        STORE(uint16_t, shunt_f16_from_float(round_to_odd(value.real)));
    case SHUNT_BF16:
        STORE(uint16_t, shunt_bf16_from_float(round_to_odd(value.real)));
    case SHUNT_F32:
        STORE(float, value.real);
    default:
        STORE(uint64_t, value.bits);
    }
}

static number highest(shunt_dtype dtype)
{
    static const uint64_t integers[] = {
        [SHUNT_BOOL] = 1,         [SHUNT_I8] = INT8_MAX,    [SHUNT_I16] = INT16_MAX,
        [SHUNT_I32] = INT32_MAX,  [SHUNT_I64] = INT64_MAX,  [SHUNT_U8] = UINT8_MAX,
        [SHUNT_U16] = UINT16_MAX, [SHUNT_U32] = UINT32_MAX, [SHUNT_U64] = UINT64_MAX,
    };

    if (shunt_dtype_is_float(dtype))
        return (number){.real = INFINITY};
    return (number){.bits = integers[dtype]};
}

static number lowest(shunt_dtype dtype)
{
    if (shunt_dtype_is_float(dtype))
        return (number){.real = -INFINITY};
    return (number){.bits = dtype_is_signed(dtype) ? ~highest(dtype).bits : 0};
}

static bool is_negative(shunt_dtype dtype, number x)
{
    return dtype_is_signed(dtype) && x.integer < 0;
}

static number saturate(double value, shunt_dtype to)
{
    if (isnan(value))
        return (number){0};
    if (value >= (double)highest(to).bits)
        return highest(to);
    if (value <= (double)lowest(to).integer)
        return lowest(to);
    return value < 0 ? (number){.integer = (int64_t)value} : (number){.bits = (uint64_t)value};
}

static number integer_to_real(number value, shunt_dtype from, shunt_dtype to)
{
    const bool negative = is_negative(from, value);
    uint64_t magnitude = negative ? -value.bits : value.bits;

    /* The bits that a double drops must still break a tie when it is rounded again. */
    if (to != SHUNT_F64 && magnitude >> 53 && magnitude & 0x7ffU)
        magnitude = (magnitude & ~UINT64_C(0x7ff)) | 0x800U;
    return (number){.real = negative ? -(double)magnitude : (double)magnitude};
}

number number_cast(number value, shunt_dtype from, shunt_dtype to)
{
    if (shunt_dtype_is_float(from) == shunt_dtype_is_float(to))
        return value;
    if (shunt_dtype_is_float(to))
        return integer_to_real(value, from, to);
    return to == SHUNT_BOOL ? (number){.bits = value.real != 0} : saturate(value.real, to);
}

static double negate(double x)
{
    return -x;
}

static double sign(double x)
{
    return x == 0 || isnan(x) ? x : copysign(1, x);
}

number number_unary(shunt_op op, shunt_dtype dtype, number x)
{
    static double (*const functions[])(double) = {
        [SHUNT_OP_NEG] = negate,  [SHUNT_OP_ABS] = fabs,  [SHUNT_OP_SIGN] = sign,
        [SHUNT_OP_FLOOR] = floor, [SHUNT_OP_CEIL] = ceil, [SHUNT_OP_ROUND] = nearbyint,
        [SHUNT_OP_SQRT] = sqrt,   [SHUNT_OP_EXP] = exp,   [SHUNT_OP_EXPM1] = expm1,
        [SHUNT_OP_LOG] = log,     [SHUNT_OP_SIN] = sin,   [SHUNT_OP_LOG1P] = log1p,
        [SHUNT_OP_COS] = cos,     [SHUNT_OP_ATAN] = atan, [SHUNT_OP_TANH] = tanh,
        [SHUNT_OP_ERF] = erf,
    };

    if (op == SHUNT_OP_NOT)
        return (number){.bits = dtype == SHUNT_BOOL ? !x.bits : ~x.bits};
    if (shunt_dtype_is_float(dtype))
        return (number){.real = functions[op](x.real)};
    if (op == SHUNT_OP_NEG || (op == SHUNT_OP_ABS && is_negative(dtype, x)))
        return (number){.bits = -x.bits};
    if (op == SHUNT_OP_SIGN)
        return (number){.integer = is_negative(dtype, x) ? -1 : x.bits != 0};
    return x;
}

static number real_binary(shunt_op op, double a, double b)
{
    switch (op) {
    case SHUNT_OP_ADD:
        return (number){.real = a + b};
    case SHUNT_OP_SUB:
        return (number){.real = a - b};
    case SHUNT_OP_MUL:
        return (number){.real = a * b};
    case SHUNT_OP_DIV:
        return (number){.real = a / b};
    case SHUNT_OP_REM:
        return (number){.real = fmod(a, b)};
    case SHUNT_OP_POW:
        return (number){.real = pow(a, b)};
    case SHUNT_OP_MIN:
        return (number){.real = a < b || isnan(a) ? a : b};
    case SHUNT_OP_MAX:
        return (number){.real = a > b || isnan(a) ? a : b};
    case SHUNT_OP_LESS:
        return (number){.bits = a < b};
    case SHUNT_OP_LESS_EQUAL:
        return (number){.bits = a <= b};
    default:
        return (number){.bits = a == b};
    }
}

static uint64_t quotient(shunt_dtype dtype, number a, number b)
{
    if (b.bits == 0)
        return 0;
    if (!dtype_is_signed(dtype))
        return a.bits / b.bits;
    /* The lowest integer over -1 would trap. */
    return b.integer == -1 ? -a.bits : (uint64_t)(a.integer / b.integer);
}

static uint64_t power(shunt_dtype dtype, number base, number exponent)
{
    uint64_t result = 1;

    if (is_negative(dtype, exponent) && base.integer != 1 && base.integer != -1)
        return 0;
    for (; exponent.bits; exponent.bits >>= 1, base.bits *= base.bits)
        if (exponent.bits & 1U)
            result *= base.bits;
    return result;
}

static uint64_t shift_right(shunt_dtype dtype, number a, uint64_t count)
{
    const uint64_t fill = is_negative(dtype, a) ? UINT64_MAX : 0;

    return count < 64 ? ((a.bits ^ fill) >> count) ^ fill : fill;
}

static uint64_t integer_binary(shunt_op op, shunt_dtype dtype, number a, number b)
{
    const bool less = dtype_is_signed(dtype) ? a.integer < b.integer : a.bits < b.bits;

    switch (op) {
    case SHUNT_OP_ADD:
        return a.bits + b.bits;
    case SHUNT_OP_SUB:
        return a.bits - b.bits;
    case SHUNT_OP_MUL:
        return a.bits * b.bits;
    case SHUNT_OP_DIV:
        return quotient(dtype, a, b);
    case SHUNT_OP_REM:
        return b.bits ? a.bits - quotient(dtype, a, b) * b.bits : 0;
    case SHUNT_OP_POW:
        return power(dtype, a, b);
    case SHUNT_OP_MIN:
        return less ? a.bits : b.bits;
    case SHUNT_OP_MAX:
        return less ? b.bits : a.bits;
    case SHUNT_OP_AND:
        return a.bits & b.bits;
    case SHUNT_OP_OR:
        return a.bits | b.bits;
    case SHUNT_OP_XOR:
        return a.bits ^ b.bits;
    case SHUNT_OP_SHIFT_LEFT:
        return b.bits < 64 ? a.bits << b.bits : 0;
    case SHUNT_OP_SHIFT_RIGHT:
        return shift_right(dtype, a, b.bits);
    case SHUNT_OP_LESS:
        return less;
    case SHUNT_OP_LESS_EQUAL:
        return less || a.bits == b.bits;
    default:
        return a.bits == b.bits;
    }
}

number number_binary(shunt_op op, shunt_dtype dtype, number a, number b)
{
    if (shunt_dtype_is_float(dtype))
        return real_binary(op, a.real, b.real);
    return (number){.bits = integer_binary(op, dtype, a, b)};
}

number number_identity(shunt_combine kind, shunt_dtype dtype)
{
    if (kind == SHUNT_COMBINE_MIN)
        return highest(dtype);
    if (kind == SHUNT_COMBINE_MAX)
        return lowest(dtype);
    return number_cast((number){.bits = kind == SHUNT_COMBINE_PRODUCT}, SHUNT_U64, dtype);
}

number number_combine(shunt_combine kind, shunt_dtype dtype, number total, number next)
{
    static const shunt_op ops[] = {
        [SHUNT_COMBINE_SUM] = SHUNT_OP_ADD,  [SHUNT_COMBINE_PRODUCT] = SHUNT_OP_MUL,
        [SHUNT_COMBINE_MIN] = SHUNT_OP_MIN,  [SHUNT_COMBINE_MAX] = SHUNT_OP_MAX,
        [SHUNT_COMBINE_MEAN] = SHUNT_OP_ADD,
    };

    return kind == SHUNT_COMBINE_REPLACE ? next : number_binary(ops[kind], dtype, total, next);
}

number number_mean(shunt_dtype dtype, number sum, int64_t count)
{
    return number_binary(SHUNT_OP_DIV, dtype, sum,
                         number_cast((number){.integer = count}, SHUNT_I64, dtype));
}

/* Nearly all of a real model's time is spent here. Separate sums let the additions overlap. */
#define LANES 8

static double dot_f32(const number *row, const unsigned char *data, int64_t blocks)
{
    double sums[LANES] = {0};
    double sum = 0;

    for (; blocks > 0; blocks--, row += LANES, data += LANES * sizeof(float)) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++) {
            float element;

            memcpy(&element, data + lane * sizeof element, sizeof element);
            sums[lane] += row[lane].real * element;
        }
    }
    for (size_t lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum;
}

number number_dot(const number *row, const struct tensor *tensor, int64_t start, int64_t count)
{
    number sum = {0};
    int64_t i = 0;

    if (tensor->dtype == SHUNT_F32 && count >= LANES) {
        sum.real = dot_f32(row, tensor->data + (size_t)start * sizeof(float), count / LANES);
        i = count - count % LANES;
    }
    for (; i < count; i++) {
        const number element = number_load(tensor, start + i);

        if (shunt_dtype_is_float(tensor->dtype))
            sum.real += row[i].real * element.real;
        else
            sum.bits += row[i].bits * element.bits;
    }
    return sum;
}
