#include "graph/build.h"

#include "graph/family.h"

#include <math.h>
#include <shunt/half.h>
#include <string.h>

const shunt_value *build_node(shunt_graph *graph, shunt_op op, size_t operand_count,
                              const shunt_value *const *operands, size_t attribute_count,
                              const shunt_attribute *attributes)
{
    const shunt_node_info info = {.size = sizeof info,
                                  .op = op,
                                  .input_count = operand_count,
                                  .inputs = operands,
                                  .attribute_count = attribute_count,
                                  .attributes = attributes};

    return shunt_graph_node(graph, &info, NULL);
}

static bool is_present(shunt_graph *graph, const shunt_value *value)
{
    if (graph_is_open(graph) && !value)
        graph_fail(graph, fail(SHUNT_ERROR_ARGUMENT, "an operand is missing"));
    return value && !graph->status;
}

shunt_dim *build_dims(shunt_graph *graph, size_t count)
{
    return graph_is_open(graph) ? graph_array(graph, NULL, count, sizeof(shunt_dim)) : NULL;
}

shunt_dim *build_dims_like(shunt_graph *graph, const shunt_value *value)
{
    shunt_dim *dims = is_present(graph, value) ? build_dims(graph, value->info.rank + 1) : NULL;

    if (dims)
        memcpy(dims, value->info.dims, value->info.rank * sizeof *dims);
    return dims;
}

static int64_t to_integer(shunt_dtype dtype, double number)
{
    int64_t lowest;
    int64_t highest;

    dtype_limits(dtype, &lowest, &highest);
    if (dtype == SHUNT_BOOL)
        return number != 0;
    if (dtype == SHUNT_U64 && number >= 0x1p63)
        return (int64_t)(number >= 0x1p64 ? UINT64_MAX : (uint64_t)number);
    if (isnan(number))
        return 0;
    if (number >= (double)highest)
        return highest;
    return number <= (double)lowest ? lowest : (int64_t)number;
}

const shunt_value *build_scalar(shunt_graph *graph, shunt_dtype dtype, double number)
{
    void *data;
    const shunt_value *scalar = graph_new_constant(graph, graph->origin, dtype, 0, NULL, &data);

    if (!scalar)
        return NULL;
    if (dtype == SHUNT_F64)
        *(double *)data = number;
    else if (dtype == SHUNT_F32)
        *(float *)data = (float)number;
    else if (dtype == SHUNT_F16)
        *(uint16_t *)data = shunt_f16_from_float((float)number);
    else if (dtype == SHUNT_BF16)
        *(uint16_t *)data = shunt_bf16_from_float((float)number);
    else
        element_store(data, dtype, 0, to_integer(dtype, number));
    return scalar;
}

const shunt_value *build_dim(shunt_graph *graph, shunt_dtype dtype, shunt_dim dim)
{
    if (shunt_dim_is_constant(dim) && shunt_dtype_is_float(dtype))
        return build_scalar(graph, dtype, (double)dim);

    const shunt_value *vector =
        build_node(graph, SHUNT_OP_DIM, 0, NULL, ATTRIBUTES(ATTRIBUTE_INT("values", dim)));

    return build_cast(graph, build_reshape(graph, vector, 0, NULL), dtype);
}

const shunt_value *build_iota(shunt_graph *graph, shunt_dim length)
{
    return build_node(graph, SHUNT_OP_IOTA, 0, NULL, ATTRIBUTES(ATTRIBUTE_INT("length", length)));
}

const shunt_value *build_unary(shunt_graph *graph, shunt_op op, const shunt_value *x)
{
    return build_node(graph, op, OPERANDS(x), 0, NULL);
}

const shunt_value *build_binary(shunt_graph *graph, shunt_op op, const shunt_value *a,
                                const shunt_value *b)
{
    return build_node(graph, op, OPERANDS(a, b), 0, NULL);
}

const shunt_value *build_with_scalar(shunt_graph *graph, shunt_op op, const shunt_value *a,
                                     double number)
{
    if (!is_present(graph, a))
        return NULL;
    return build_binary(graph, op, a, build_scalar(graph, a->info.dtype, number));
}

const shunt_value *build_select(shunt_graph *graph, const shunt_value *condition,
                                const shunt_value *if_true, const shunt_value *if_false)
{
    return build_node(graph, SHUNT_OP_SELECT, OPERANDS(condition, if_true, if_false), 0, NULL);
}

const shunt_value *build_cast(shunt_graph *graph, const shunt_value *x, shunt_dtype dtype)
{
    return build_node(graph, SHUNT_OP_CAST, OPERANDS(x), ATTRIBUTES(ATTRIBUTE_INT("dtype", dtype)));
}

const shunt_value *build_reshape(shunt_graph *graph, const shunt_value *x, size_t rank,
                                 const shunt_dim *dims)
{
    return build_node(graph, SHUNT_OP_RESHAPE, OPERANDS(x), 1, &ATTRIBUTE_INTS("dims", rank, dims));
}

const shunt_value *build_broadcast(shunt_graph *graph, const shunt_value *x, size_t rank,
                                   const shunt_dim *dims)
{
    return build_node(graph, SHUNT_OP_BROADCAST, OPERANDS(x), 1,
                      &ATTRIBUTE_INTS("dims", rank, dims));
}

const shunt_value *build_transpose(shunt_graph *graph, const shunt_value *x, size_t rank,
                                   const shunt_dim *axes)
{
    return build_node(graph, SHUNT_OP_TRANSPOSE, OPERANDS(x), 1,
                      &ATTRIBUTE_INTS("axes", rank, axes));
}

const shunt_value *build_slice(shunt_graph *graph, const shunt_value *x, size_t axis,
                               shunt_dim start, shunt_dim length)
{
    shunt_dim *dims = build_dims_like(graph, x);
    shunt_dim *starts = dims ? build_dims(graph, x->info.rank) : NULL;

    if (!starts)
        return NULL;
    starts[axis] = start;
    dims[axis] = length;
    return build_node(graph, SHUNT_OP_SLICE, OPERANDS(x),
                      ATTRIBUTES(ATTRIBUTE_INTS("starts", x->info.rank, starts),
                                 ATTRIBUTE_INTS("dims", x->info.rank, dims)));
}

const shunt_value *build_reduce(shunt_graph *graph, shunt_combine kind, const shunt_value *x,
                                size_t first, size_t count)
{
    shunt_dim *axes = build_dims(graph, count);

    for (size_t i = 0; axes && i < count; i++)
        axes[i] = (shunt_dim)(first + i);
    return build_node(graph, SHUNT_OP_REDUCE, OPERANDS(x),
                      ATTRIBUTES(ATTRIBUTE_INT("kind", kind), ATTRIBUTE_INTS("axes", count, axes)));
}
