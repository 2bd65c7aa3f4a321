/* Arrays of values as they are computed on: f32, f16 and bf16 as float, f64 as double, and every
 * integer and bool as an int64_t, extended by its dtype's sign. */
#ifndef SHUNT_CPU_VALUES_H
#define SHUNT_CPU_VALUES_H

#include "program.h"

static inline bool cpu_is_single(shunt_dtype dtype)
{
    return shunt_dtype_is_float(dtype) && dtype != SHUNT_F64;
}

static inline int64_t cpu_value_size(shunt_dtype dtype)
{
    return cpu_is_single(dtype) ? sizeof(float) : sizeof(int64_t);
}

/* Between values and elements of `dtype` in memory that are `stride` elements apart. */
void cpu_load_values(const struct cpu_kernels *kernels, shunt_dtype dtype, void *values,
                     const void *memory, int64_t stride, int64_t count);
void cpu_store_values(const struct cpu_kernels *kernels, shunt_dtype dtype, const void *values,
                      void *memory, int64_t stride, int64_t count);

/* Repeats one value. */
void cpu_fill_values(const struct cpu_kernels *kernels, shunt_dtype dtype, void *values,
                     const void *value, int64_t count);

/* Brings integers into their dtype's range, by its low bits. */
void cpu_wrap_values(shunt_dtype dtype, int64_t *values, int64_t count);

/* An elementwise op. */
struct cpu_operation {
    shunt_op op;
    shunt_dtype dtype;
    shunt_dtype from; /* of the last argument */
    cpu_map_fn *map;  /* the vector kernel, if there is one */
    bool tanh_form;
};

struct cpu_operation cpu_operation_of(const struct cpu_kernels *kernels, shunt_op op,
                                      shunt_dtype dtype, shunt_dtype from, bool tanh_form);
/* The op that combines two values in a reduction, scan or scatter. */
struct cpu_operation cpu_combination_of(const struct cpu_kernels *kernels, shunt_combine kind,
                                        shunt_dtype dtype);

/* Arguments that the op lacks repeat the first. The result may be an argument of its own size. */
void cpu_apply(const struct cpu_kernels *kernels, const struct cpu_operation *operation,
               void *result, const void *a, const void *b, const void *c, int64_t count);

/* The result overlaps nothing. */
void cpu_cast(const struct cpu_kernels *kernels, shunt_dtype to, shunt_dtype from, void *result,
              const void *values, int64_t count);
void cpu_bitcast(const struct cpu_kernels *kernels, shunt_dtype to, shunt_dtype from, void *result,
                 const void *values, int64_t count);

int64_t cpu_lowest_integer(shunt_dtype dtype);
int64_t cpu_highest_integer(shunt_dtype dtype);

#endif
