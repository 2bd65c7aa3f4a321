/* Making inputs and comparing outputs. */
#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <shunt/half.h>

enum { EDGES = 16 };

static void put_bits(const shunt_tensor *tensor, size_t at, uint64_t bits)
{
    switch (shunt_dtype_size(tensor->dtype)) {
    case 1:
        ((uint8_t *)tensor->data)[at] = (uint8_t)(tensor->dtype == SHUNT_BOOL ? bits & 1 : bits);
        break;
    case 2:
        ((uint16_t *)tensor->data)[at] = (uint16_t)bits;
        break;
    case 4:
        ((uint32_t *)tensor->data)[at] = (uint32_t)bits;
        break;
    default:
        ((uint64_t *)tensor->data)[at] = bits;
    }
}

static void put_real(const shunt_tensor *tensor, size_t at, double real)
{
    if (tensor->dtype == SHUNT_F64)
        ((double *)tensor->data)[at] = real;
    else
        put_bits(tensor, at,
                 tensor->dtype == SHUNT_F16    ? shunt_f16_from_float((float)real)
                 : tensor->dtype == SHUNT_BF16 ? shunt_bf16_from_float((float)real)
                                               : shunt_float_bits((float)real));
}

static const void *element(const shunt_tensor *tensor, size_t at)
{
    return (const char *)tensor->data + tensor->offset + at * shunt_dtype_size(tensor->dtype);
}

static double real_at(const shunt_tensor *tensor, size_t at)
{
    const void *place = element(tensor, at);

    if (tensor->dtype == SHUNT_F64)
        return *(const double *)place;
    if (tensor->dtype == SHUNT_F32)
        return *(const float *)place;
    return tensor->dtype == SHUNT_F16 ? shunt_float_from_f16(*(const uint16_t *)place)
                                      : shunt_float_from_bf16(*(const uint16_t *)place);
}

static size_t elements_of(const shunt_tensor *tensor)
{
    size_t count = 1;

    for (size_t axis = 0; axis < tensor->rank; axis++)
        count *= (size_t)tensor->dims[axis];
    return count;
}

/* Values just above a tie show a cast that rounds twice. */
static void put_edge(const shunt_tensor *tensor, size_t at, size_t edge)
{
    static const double reals[EDGES] = {
        0,   1,    -1,    0.5,  2.5,      -3.5,      1e-3, 1 + 0x1p-11 + 0x1p-40,
        100, -200, 60000, -3e9, INFINITY, -INFINITY, NAN,  1e19};
    const int64_t bits = 8 * (int64_t)shunt_dtype_size(tensor->dtype);
    const uint64_t sign = UINT64_C(1) << (bits - 1);
    const uint64_t integers[EDGES] = {0,
                                      1,
                                      2,
                                      3,
                                      -1,
                                      -2,
                                      -7,
                                      100,
                                      bits - 1,
                                      bits,
                                      sign,
                                      sign - 1,
                                      sign + 1,
                                      0x40400001,
                                      (UINT64_C(1) << 53) + 1,
                                      0x4040000000000001};

    if (shunt_dtype_is_float(tensor->dtype))
        put_real(tensor, at, reals[edge]);
    else
        put_bits(tensor, at, integers[edge]);
}

shunt_tensor make_tensor(uint64_t *seed, shunt_dtype dtype, size_t rank, const int64_t *dims,
                         enum fill fill)
{
    shunt_tensor tensor = {.size = sizeof tensor, .dtype = dtype, .rank = rank, .dims = dims};
    const size_t count = elements_of(&tensor);
    const size_t length = rank ? (size_t)dims[rank - 1] : 1;
    const bool edges = fill == FILL_EDGES || fill == FILL_OTHER_EDGES;

    tensor.data = allocate(NULL, count, shunt_dtype_size(dtype));
    for (size_t at = 0; at < count; at++) {
        const size_t column = at % length;

        if (edges && column < EDGE_PAIRS)
            put_edge(&tensor, at, fill == FILL_EDGES ? column % EDGES : column / EDGES);
        else if (!shunt_dtype_is_float(dtype))
            put_bits(&tensor, at,
                     edges ? tap_random(seed) : (uint64_t)tap_random_between(seed, -3, 3));
        else if (fill == FILL_MASK && (at / length == 1 || (column && tap_random(seed) % 4 == 0)))
            put_real(&tensor, at, -INFINITY);
        else
            put_real(&tensor, at, tap_random_real(seed) * (edges ? 5 : 1));
    }
    return tensor;
}

/* Four units in the last place of the 16-bit floats. The others also allow for long sums. */
static double tolerance_of(shunt_dtype dtype)
{
    return dtype == SHUNT_F16    ? 0x1p-8
           : dtype == SHUNT_BF16 ? 0x1p-5
           : dtype == SHUNT_F32  ? 1e-5
                                 : 1e-12;
}

static double typical_size(const shunt_tensor *tensor)
{
    double squares = 0;
    double finite = 0;

    for (size_t at = 0; at < elements_of(tensor); at++) {
        const double real = real_at(tensor, at);

        squares += isfinite(real) ? real * real : 0;
        finite += isfinite(real) ? 1 : 0;
    }
    return finite > 0 ? sqrt(squares / finite) : 0;
}

static bool reals_match(const shunt_tensor *found, const shunt_tensor *expected, enum match match)
{
    const double tolerance = match == MATCH_EXACT ? 0 : tolerance_of(expected->dtype);
    const double least = match == MATCH_SUMS ? typical_size(expected) : 0.25;

    for (size_t at = 0; at < elements_of(expected); at++) {
        const double a = real_at(found, at);
        const double b = real_at(expected, at);

        if (a == b || (isnan(a) && isnan(b)) ||
            (isfinite(b) && fabs(a - b) <= tolerance * (fabs(b) + least)))
            continue;
        tap_note("element %zu is %.17g, and should be %.17g", at, a, b);
        return false;
    }
    return true;
}

bool tensors_match(const shunt_tensor *found, const shunt_tensor *expected, enum match match)
{
    const size_t size = shunt_dtype_size(expected->dtype);

    if (found->dtype != expected->dtype || found->rank != expected->rank ||
        (found->rank && memcmp(found->dims, expected->dims, found->rank * sizeof(int64_t)) != 0)) {
        tap_note("the dtypes or shapes differ");
        return false;
    }
    if (shunt_dtype_is_float(expected->dtype))
        return reals_match(found, expected, match);
    for (size_t at = 0; at < elements_of(expected); at++) {
        uint64_t a = 0;
        uint64_t b = 0;

        memcpy(&a, element(found, at), size);
        memcpy(&b, element(expected, at), size);
        if (a != b) {
            tap_note("element %zu is 0x%" PRIx64 ", and should be 0x%" PRIx64, at, a, b);
            return false;
        }
    }
    return true;
}
