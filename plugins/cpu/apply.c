/* Elementwise ops that have no vector kernel: integers, f64, and the rarer ones on f32. */
#include "values.h"

#include <math.h>
#include <string.h>

#define BATCH 128

#define EACH(expression)                                                                           \
    for (int64_t i = 0; i < count; i++)                                                            \
        result[i] = (expression);                                                                  \
    break

struct cpu_operation cpu_operation_of(const struct cpu_kernels *kernels, shunt_op op,
                                      shunt_dtype dtype, shunt_dtype from, bool tanh_form)
{
    return (struct cpu_operation){
        op, dtype, from, cpu_is_single(dtype) ? kernels->find_map(op, tanh_form) : NULL, tanh_form};
}

struct cpu_operation cpu_combination_of(const struct cpu_kernels *kernels, shunt_combine kind,
                                        shunt_dtype dtype)
{
    static const shunt_op ops[] = {
        [SHUNT_COMBINE_SUM] = SHUNT_OP_ADD,  [SHUNT_COMBINE_PRODUCT] = SHUNT_OP_MUL,
        [SHUNT_COMBINE_MIN] = SHUNT_OP_MIN,  [SHUNT_COMBINE_MAX] = SHUNT_OP_MAX,
        [SHUNT_COMBINE_MEAN] = SHUNT_OP_ADD, [SHUNT_COMBINE_REPLACE] = SHUNT_OP_CUSTOM,
    };
    const shunt_op op = dtype == SHUNT_BOOL && kind == SHUNT_COMBINE_SUM ? SHUNT_OP_OR : ops[kind];

    return cpu_operation_of(kernels, op, dtype, dtype, false);
}

static double sigmoid(double x)
{
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

static double gelu(double x, bool tanh_form)
{
    if (tanh_form)
        return x * sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
    return 0.5 * x * erfc(-x * M_SQRT1_2);
}

static void apply_to_doubles(const struct cpu_operation *operation, double *result, const double *a,
                             const double *b, int64_t count)
{
    static double (*const functions[SHUNT_OP_LAST + 1])(double) = {
        [SHUNT_OP_ABS] = fabs,        [SHUNT_OP_FLOOR] = floor,     [SHUNT_OP_CEIL] = ceil,
        [SHUNT_OP_ROUND] = nearbyint, [SHUNT_OP_SQRT] = sqrt,       [SHUNT_OP_EXP] = exp,
        [SHUNT_OP_EXPM1] = expm1,     [SHUNT_OP_LOG] = log,         [SHUNT_OP_LOG1P] = log1p,
        [SHUNT_OP_SIN] = sin,         [SHUNT_OP_COS] = cos,         [SHUNT_OP_ATAN] = atan,
        [SHUNT_OP_TANH] = tanh,       [SHUNT_OP_SIGMOID] = sigmoid, [SHUNT_OP_ERF] = erf,
    };

    switch (operation->op) {
    case SHUNT_OP_NEG:
        EACH(-a[i]);
    case SHUNT_OP_SIGN:
        EACH(a[i] > 0 ? 1 : a[i] < 0 ? -1 : a[i]);
    case SHUNT_OP_ADD:
        EACH(a[i] + b[i]);
    case SHUNT_OP_SUB:
        EACH(a[i] - b[i]);
    case SHUNT_OP_MUL:
        EACH(a[i] * b[i]);
    case SHUNT_OP_DIV:
        EACH(a[i] / b[i]);
    case SHUNT_OP_REM:
        EACH(fmod(a[i], b[i]));
    case SHUNT_OP_POW:
        EACH(pow(a[i], b[i]));
    case SHUNT_OP_MIN:
        EACH(b[i] < a[i] || isnan(b[i]) ? b[i] : a[i]);
    case SHUNT_OP_MAX:
        EACH(b[i] > a[i] || isnan(b[i]) ? b[i] : a[i]);
    case SHUNT_OP_RELU:
        EACH(a[i] < 0 ? 0 : a[i]);
    case SHUNT_OP_GELU:
        EACH(gelu(a[i], operation->tanh_form));
    default:
        EACH(functions[operation->op](a[i]));
    }
}

static void apply_to_floats(const struct cpu_kernels *kernels,
                            const struct cpu_operation *operation, float *result, const float *a,
                            const float *b, int64_t count)
{
    double x[BATCH];
    double y[BATCH];

    for (int64_t i = 0; i < count; i += BATCH) {
        const int64_t length = cpu_min(BATCH, count - i);

        cpu_cast(kernels, SHUNT_F64, SHUNT_F32, x, a + i, length);
        cpu_cast(kernels, SHUNT_F64, SHUNT_F32, y, b + i, length);
        apply_to_doubles(operation, x, x, y, length);
        cpu_cast(kernels, SHUNT_F32, SHUNT_F64, result + i, x, length);
    }
}

/* Integers are held unsigned, so that they wrap. `sign` is the top bit if they can be negative. */
static bool is_less(uint64_t a, uint64_t b, uint64_t sign)
{
    return (a ^ sign) < (b ^ sign);
}

static uint64_t absolute(uint64_t a, uint64_t sign)
{
    return a & sign ? -a : a;
}

static uint64_t quotient(uint64_t a, uint64_t b, uint64_t sign)
{
    const uint64_t size = b ? absolute(a, sign) / absolute(b, sign) : 0;

    return (a ^ b) & sign ? -size : size;
}

static uint64_t power(uint64_t base, uint64_t exponent, uint64_t sign)
{
    uint64_t product = 1;

    if (exponent & sign && absolute(base, sign) != 1)
        return 0;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            product *= base;
    return product;
}

static uint64_t shift_right(uint64_t a, uint64_t count, uint64_t sign)
{
    const uint64_t fill = a & sign ? UINT64_MAX : 0;

    return count < 64 ? ((a ^ fill) >> count) ^ fill : fill;
}

static void apply_to_integers(const struct cpu_operation *operation, uint64_t *result,
                              const uint64_t *a, const uint64_t *b, int64_t count)
{
    const uint64_t sign = operation->from == SHUNT_U64 ? 0 : UINT64_C(1) << 63;

    switch (operation->op) {
    case SHUNT_OP_NEG:
        EACH(-a[i]);
    case SHUNT_OP_ABS:
        EACH(absolute(a[i], sign));
    case SHUNT_OP_SIGN:
        EACH(a[i] & sign ? UINT64_MAX : a[i] != 0);
    case SHUNT_OP_NOT:
        EACH(~a[i]);
    case SHUNT_OP_ADD:
        EACH(a[i] + b[i]);
    case SHUNT_OP_SUB:
        EACH(a[i] - b[i]);
    case SHUNT_OP_MUL:
        EACH(a[i] * b[i]);
    case SHUNT_OP_DIV:
        EACH(quotient(a[i], b[i], sign));
    case SHUNT_OP_REM:
        EACH(b[i] ? a[i] - quotient(a[i], b[i], sign) * b[i] : 0);
    case SHUNT_OP_POW:
        EACH(power(a[i], b[i], sign));
    case SHUNT_OP_MIN:
        EACH(is_less(b[i], a[i], sign) ? b[i] : a[i]);
    case SHUNT_OP_MAX:
        EACH(is_less(a[i], b[i], sign) ? b[i] : a[i]);
    case SHUNT_OP_AND:
        EACH(a[i] & b[i]);
    case SHUNT_OP_OR:
        EACH(a[i] | b[i]);
    case SHUNT_OP_XOR:
        EACH(a[i] ^ b[i]);
    case SHUNT_OP_SHIFT_LEFT:
        EACH(b[i] < 64 ? a[i] << b[i] : 0);
    case SHUNT_OP_SHIFT_RIGHT:
        EACH(shift_right(a[i], b[i], sign));
    case SHUNT_OP_RELU:
        EACH(a[i] & sign ? 0 : a[i]);
    default: /* floor, ceil and round */
        EACH(a[i]);
    }
    cpu_wrap_values(operation->dtype, (int64_t *)result, count);
}

#define COMPARE(type)                                                                              \
    switch (operation->op) {                                                                       \
    case SHUNT_OP_EQUAL:                                                                           \
        EACH(((const type *)a)[i] == ((const type *)b)[i]);                                        \
    case SHUNT_OP_LESS:                                                                            \
        EACH(((const type *)a)[i] < ((const type *)b)[i]);                                         \
    default:                                                                                       \
        EACH(((const type *)a)[i] <= ((const type *)b)[i]);                                        \
    }

static void compare(const struct cpu_operation *operation, int64_t *result, const void *a,
                    const void *b, int64_t count)
{
    if (cpu_is_single(operation->from)) {
        COMPARE(float)
    } else if (operation->from == SHUNT_F64) {
        COMPARE(double)
    } else if (operation->from == SHUNT_U64) {
        COMPARE(uint64_t)
    } else {
        COMPARE(int64_t)
    }
}

static inline void select_values(size_t size, char *result, const int64_t *condition,
                                 const char *if_true, const char *if_false, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        memmove(result + i * size, (condition[i] ? if_true : if_false) + i * size, size);
}

void cpu_apply(const struct cpu_kernels *kernels, const struct cpu_operation *operation,
               void *result, const void *a, const void *b, const void *c, int64_t count)
{
    const shunt_op op = operation->op;
    const bool single = cpu_is_single(operation->dtype);

    if (operation->map)
        operation->map(result, a, b, count);
    else if (op == SHUNT_OP_CAST)
        cpu_cast(kernels, operation->dtype, operation->from, result, a, count);
    else if (op == SHUNT_OP_BITCAST)
        cpu_bitcast(kernels, operation->dtype, operation->from, result, a, count);
    else if (op == SHUNT_OP_SELECT && single)
        select_values(sizeof(float), result, a, b, c, count);
    else if (op == SHUNT_OP_SELECT)
        select_values(sizeof(int64_t), result, a, b, c, count);
    else if (op == SHUNT_OP_EQUAL || op == SHUNT_OP_LESS || op == SHUNT_OP_LESS_EQUAL)
        compare(operation, result, a, b, count);
    else if (single)
        apply_to_floats(kernels, operation, result, a, b, count);
    else if (operation->dtype == SHUNT_F64)
        apply_to_doubles(operation, result, a, b, count);
    else
        apply_to_integers(operation, result, a, b, count);
}
