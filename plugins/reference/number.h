/* Elements of every dtype, widened so that one loop serves them all. */
#ifndef REFERENCE_NUMBER_H
#define REFERENCE_NUMBER_H

#include <shunt/half.h>
#include <shunt/ops.h>

/* A dense host tensor. The data may be unaligned. */
struct tensor {
    shunt_dtype dtype;
    size_t rank;
    int64_t *dims;
    int64_t count;
    unsigned char *data;
};

/* Floats are held in `real`. Integers are extended to 64 bits, and arithmetic on `bits` wraps.
 * Zeroed, it is zero in every dtype. */
typedef union number {
    uint64_t bits;
    int64_t integer;
    double real;
} number;

static inline bool dtype_is_signed(shunt_dtype dtype)
{
    return dtype >= SHUNT_I8 && dtype <= SHUNT_I64;
}

number number_load(const struct tensor *tensor, int64_t index);
/* Rounds a float to the nearest, and keeps an integer's low bits. */
void number_store(const struct tensor *tensor, int64_t index, number value);

number number_cast(number value, shunt_dtype from, shunt_dtype to);
number number_unary(shunt_op op, shunt_dtype dtype, number x);
number number_binary(shunt_op op, shunt_dtype dtype, number a, number b);

number number_identity(shunt_combine kind, shunt_dtype dtype);
/* A mean is combined as a sum, and ended by number_mean. */
number number_combine(shunt_combine kind, shunt_dtype dtype, number total, number next);
number number_mean(shunt_dtype dtype, number sum, int64_t count);

/* The sum of row[i] * tensor[start + i]. */
number number_dot(const number *row, const struct tensor *tensor, int64_t start, int64_t count);

#endif
