/* Short ways to add nodes. Each gives NULL once the graph has failed, and then accepts NULL, so
 * calls nest and the caller checks once. Nodes are named by the graph's `origin`. */
#ifndef SHUNT_CORE_BUILD_H
#define SHUNT_CORE_BUILD_H

#include "graph/graph.h"

#define ATTRIBUTE_INTS(name, count, values)                                                        \
    ((shunt_attribute){name, SHUNT_ATTRIBUTE_INTS, count, values})
#define ATTRIBUTE_INT(name, value) ATTRIBUTE_INTS(name, 1, &(shunt_dim){(shunt_dim)(value)})
#define ATTRIBUTE_FLOAT(name, value)                                                               \
    ((shunt_attribute){name, SHUNT_ATTRIBUTE_FLOATS, 1, &(double){value}})

/* Each stands for a count and an array:
 * build_node(graph, SHUNT_OP_SOFTMAX, OPERANDS(x), ATTRIBUTES(ATTRIBUTE_INT("axis", -1))) */
#define COUNTED(type, ...) sizeof((type[]){__VA_ARGS__}) / sizeof(type), ((type[]){__VA_ARGS__})
#define OPERANDS(...) COUNTED(const shunt_value *, __VA_ARGS__)
#define ATTRIBUTES(...) COUNTED(shunt_attribute, __VA_ARGS__)
#define DIMS(...) COUNTED(shunt_dim, __VA_ARGS__)

const shunt_value *build_node(shunt_graph *graph, shunt_op op, size_t operand_count,
                              const shunt_value *const *operands, size_t attribute_count,
                              const shunt_attribute *attributes);

/* Room for dims, zeroed, or holding a value's with one to spare. It dies with the graph. These give
 * NULL once the graph has failed. */
shunt_dim *build_dims(shunt_graph *graph, size_t count);
shunt_dim *build_dims_like(shunt_graph *graph, const shunt_value *value);

/* A constant of rank 0, converted as `cast` would. */
const shunt_value *build_scalar(shunt_graph *graph, shunt_dtype dtype, double number);
/* A dim as a tensor of rank 0. */
const shunt_value *build_dim(shunt_graph *graph, shunt_dtype dtype, shunt_dim dim);
const shunt_value *build_iota(shunt_graph *graph, shunt_dim length);

const shunt_value *build_unary(shunt_graph *graph, shunt_op op, const shunt_value *x);
const shunt_value *build_binary(shunt_graph *graph, shunt_op op, const shunt_value *a,
                                const shunt_value *b); /* also matmul */
/* The second operand is `number`, in the dtype of the first. */
const shunt_value *build_with_scalar(shunt_graph *graph, shunt_op op, const shunt_value *a,
                                     double number);
const shunt_value *build_select(shunt_graph *graph, const shunt_value *condition,
                                const shunt_value *if_true, const shunt_value *if_false);
const shunt_value *build_cast(shunt_graph *graph, const shunt_value *x, shunt_dtype dtype);

const shunt_value *build_reshape(shunt_graph *graph, const shunt_value *x, size_t rank,
                                 const shunt_dim *dims);
const shunt_value *build_broadcast(shunt_graph *graph, const shunt_value *x, size_t rank,
                                   const shunt_dim *dims);
const shunt_value *build_transpose(shunt_graph *graph, const shunt_value *x, size_t rank,
                                   const shunt_dim *axes);
/* `length` elements from `start` along one axis, which is not negative. */
const shunt_value *build_slice(shunt_graph *graph, const shunt_value *x, size_t axis,
                               shunt_dim start, shunt_dim length);
/* Over `count` axes from `first`, which stay with length 1. */
const shunt_value *build_reduce(shunt_graph *graph, shunt_combine kind, const shunt_value *x,
                                size_t first, size_t count);

#endif
