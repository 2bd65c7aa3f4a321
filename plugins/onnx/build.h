/* The host's graph builder, as functions that nest. Nodes take the name of the current call. */
#ifndef ONNX_BUILD_H
#define ONNX_BUILD_H

#include "reader.h"

#define INTS(name, list)                                                                           \
    {                                                                                              \
        name, SHUNT_ATTRIBUTE_INTS, (list).count, (list).at                                        \
    }
#define INT(name, number)                                                                          \
    {                                                                                              \
        name, SHUNT_ATTRIBUTE_INTS, 1, (shunt_dim[])                                               \
        {                                                                                          \
            (shunt_dim)(number)                                                                    \
        }                                                                                          \
    }
#define FLOAT(name, number)                                                                        \
    {                                                                                              \
        name, SHUNT_ATTRIBUTE_FLOATS, 1, (double[])                                                \
        {                                                                                          \
            number                                                                                 \
        }                                                                                          \
    }
/* Each gives `build` a count and an array. */
#define OPERANDS(...)                                                                              \
    COUNT(((value[]){__VA_ARGS__})), (value[])                                                     \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define ATTRIBUTES(...)                                                                            \
    COUNT(((shunt_attribute[]){__VA_ARGS__})), (shunt_attribute[])                                 \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

value build(struct onnx *onnx, shunt_op op, size_t operand_count, const value *operands,
            size_t attribute_count, const shunt_attribute *attributes);
/* Gives up if the builder's result is NULL. */
value checked(struct onnx *onnx, value result);

/* Values. Every list that a function returns is the caller's to change. */
shunt_dtype dtype_of(const struct onnx *onnx, value x);
size_t rank_of(const struct onnx *onnx, value x);
struct list dims_of(struct onnx *onnx, value x);
shunt_dim dim_of(struct onnx *onnx, value x, size_t axis);

/* Dims. */
shunt_dim dim_add(const struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_sub(const struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_mul(const struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_div(struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_div_up(struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_min(const struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_max(const struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_product(const struct onnx *onnx, struct list dims);
/* Two dims that the model needs to be equal. */
shunt_dim dim_agreed(struct onnx *onnx, shunt_dim a, shunt_dim b);
shunt_dim dim_broadcast(struct onnx *onnx, shunt_dim a, shunt_dim b);
/* For a dim that decides the graph's structure. */
int64_t dim_constant(struct onnx *onnx, shunt_dim dim, const char *what);

/* Checks. Axes come back non-negative, and distinct. */
void expect_count(struct onnx *onnx, const char *what, size_t count, size_t expected);
size_t checked_axis(struct onnx *onnx, shunt_dim axis, size_t rank);
struct list checked_axes(struct onnx *onnx, struct list axes, size_t rank);
/* For each of `rank` axes, 1 if it is among `axes` and 0 if not. */
struct list axis_marks(struct onnx *onnx, struct list axes, size_t rank);

/* Constants. A scalar has the dtype of `like`. */
value constant(struct onnx *onnx, const char *name, shunt_dtype dtype, struct list dims,
               const void *elements, bool copy);
value typed_scalar(struct onnx *onnx, shunt_dtype dtype, double number);
value scalar(struct onnx *onnx, value like, double number);
value dims_as_value(struct onnx *onnx, struct list dims);
value dim_as_scalar(struct onnx *onnx, shunt_dim dim);
/* 0, 1, 2... along an axis that has `trailing` axes of length 1 after it. */
value positions(struct onnx *onnx, shunt_dim length, size_t trailing);

/* Elementwise. */
value unary(struct onnx *onnx, shunt_op op, value x);
value binary(struct onnx *onnx, shunt_op op, value a, value b);
value with_scalar(struct onnx *onnx, shunt_op op, value x, double number);
value add(struct onnx *onnx, value a, value b);
value sub(struct onnx *onnx, value a, value b);
value mul(struct onnx *onnx, value a, value b);
value divide(struct onnx *onnx, value a, value b);
value less(struct onnx *onnx, value a, value b);
value equal(struct onnx *onnx, value a, value b);
value is_nan(struct onnx *onnx, value x);
value choose(struct onnx *onnx, value condition, value if_true, value if_false);
value clamp(struct onnx *onnx, value x, value lowest, value highest);
/* x * factor, with no node when the factor is 1. */
value scaled(struct onnx *onnx, value x, double factor);
/* The remainder that has the divisor's sign. */
value floor_mod(struct onnx *onnx, value a, value b);
value cast(struct onnx *onnx, value x, shunt_dtype dtype);
value bitcast(struct onnx *onnx, value x, shunt_dtype dtype);
value cast_like(struct onnx *onnx, value x, value like);
/* f16 and bf16 as f32, for steps that would overflow or lose too much. */
value widened(struct onnx *onnx, value x);

/* Rearranging. */
value reshape(struct onnx *onnx, value x, struct list dims);
value as_scalar(struct onnx *onnx, value x);
/* Replaces the axes from `first` up to `end` by `dims`. */
value reshape_axes(struct onnx *onnx, value x, size_t first, size_t end, struct list dims);
value with_trailing_axes(struct onnx *onnx, value x, size_t count);
value flattened(struct onnx *onnx, value x);
value transpose(struct onnx *onnx, value x, struct list axes);
value swap_axes(struct onnx *onnx, value x, size_t first, size_t second);
value broadcast(struct onnx *onnx, value x, struct list dims);
value slice(struct onnx *onnx, value x, struct list starts, struct list steps, struct list dims);
value slice_axis(struct onnx *onnx, value x, size_t axis, shunt_dim start, shunt_dim step,
                 shunt_dim length);
value reversed(struct onnx *onnx, value x, size_t axis);
value repeat_each(struct onnx *onnx, value x, size_t axis, shunt_dim times);
/* A negative amount crops. */
value pad(struct onnx *onnx, value x, value fill, struct list before, struct list after);
value pad_axis(struct onnx *onnx, value x, value fill, size_t axis, shunt_dim before,
               shunt_dim after);
value windows(struct onnx *onnx, value x, size_t axis, shunt_dim length, shunt_dim stride,
              shunt_dim dilation);
value concat(struct onnx *onnx, value a, value b, size_t axis);
value gather(struct onnx *onnx, value x, value indices, size_t axis);

/* Combining. Reduced axes stay, with length 1. */
value reduce(struct onnx *onnx, shunt_combine kind, value x, struct list axes);
value reduce_axis(struct onnx *onnx, shunt_combine kind, value x, size_t axis);
value softmax(struct onnx *onnx, value x, size_t axis);

#endif
