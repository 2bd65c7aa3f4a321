/* Conv and pool as a pad, a window along each spatial axis, and a matmul or a reduction. */
#include "graph/passes/rewrite.h"

#include <math.h>

/* The batch and the channels come before the spatial axes. */
enum { LEADING = 2 };

static const shunt_dim *per_spatial_axis(const shunt_node *node, const char *name)
{
    size_t count;

    return node_ints(node, name, &count);
}

/* `before` and `after` are per spatial axis; `before` may be NULL. */
static const shunt_value *pad_spatial(shunt_graph *graph, const shunt_value *x, double fill,
                                      const shunt_dim *before, const shunt_dim *after)
{
    const size_t rank = x ? x->info.rank : 0;
    shunt_dim *amounts = build_dims(graph, 2 * rank);

    if (!amounts || !x)
        return NULL;
    for (size_t axis = LEADING; axis < rank; axis++) {
        amounts[axis] = before ? before[axis - LEADING] : 0;
        amounts[rank + axis] = after[axis - LEADING];
    }
    return build_node(graph, SHUNT_OP_PAD, OPERANDS(x, build_scalar(graph, x->info.dtype, fill)),
                      ATTRIBUTES(ATTRIBUTE_INTS("before", rank, amounts),
                                 ATTRIBUTE_INTS("after", rank, amounts + rank)));
}

static const shunt_value *pad_as_asked(shunt_graph *graph, const shunt_node *node,
                                       const shunt_value *x, double fill)
{
    return pad_spatial(graph, x, fill, per_spatial_axis(node, "before"),
                       per_spatial_axis(node, "after"));
}

/* From [N, C, padded...] to [N, C, the node's output positions..., window...]. */
static const shunt_value *slide(shunt_graph *graph, const shunt_node *node, const shunt_value *x,
                                const shunt_dim *window)
{
    const shunt_value_info *output = &result_of(node)->info;
    const shunt_dim *strides = per_spatial_axis(node, "strides");
    const shunt_dim *dilations = per_spatial_axis(node, "dilations");

    for (size_t axis = LEADING; axis < output->rank; axis++) {
        x = build_node(graph, SHUNT_OP_WINDOW, OPERANDS(x),
                       ATTRIBUTES(ATTRIBUTE_INT("axis", axis),
                                  ATTRIBUTE_INT("length", window[axis - LEADING]),
                                  ATTRIBUTE_INT("stride", strides[axis - LEADING]),
                                  ATTRIBUTE_INT("dilation", dilations[axis - LEADING])));
        x = build_slice(graph, x, axis, 0, output->dims[axis]);
    }
    return x;
}

const shunt_value *decompose_conv(shunt_graph *graph, const shunt_node *node,
                                  const shunt_value *const *inputs)
{
    const shunt_value_info *output = &result_of(node)->info;
    const shunt_value_info *weight = &inputs[1]->info;
    const size_t spatial = output->rank - LEADING;
    const shunt_dim groups = node_int(node, "groups");
    const shunt_dim filters = dim_apply(graph, SHUNT_DIM_DIV, weight->dims[0], groups);
    const shunt_dim taps = dim_product(graph->dims, weight->rank - 1, weight->dims + 1);
    const shunt_dim positions = dim_product(graph->dims, spatial, output->dims + LEADING);
    const shunt_value *x =
        slide(graph, node, pad_as_asked(graph, node, inputs[0], 0), weight->dims + LEADING);
    shunt_dim *taps_first = build_dims(graph, LEADING + 2 * spatial);

    if (!taps_first)
        return NULL;
    taps_first[1] = 1;
    for (size_t axis = LEADING; axis < output->rank; axis++) {
        taps_first[axis] = (shunt_dim)(axis + spatial);
        taps_first[axis + spatial] = (shunt_dim)axis;
    }
    x = build_transpose(graph, x, LEADING + 2 * spatial, taps_first);
    x = build_binary(graph, SHUNT_OP_MATMUL,
                     build_reshape(graph, inputs[1], DIMS(groups, filters, taps)),
                     build_reshape(graph, x, DIMS(output->dims[0], groups, taps, positions)));
    x = build_reshape(graph, x, output->rank, output->dims);
    if (inputs[2])
        x = build_binary(graph, SHUNT_OP_ADD, x, build_along_axis(graph, inputs[2], spatial));
    return x;
}

/* Combines each window of a padded tensor, taking `overhang` for what lies beyond it. */
static const shunt_value *combine_windows(shunt_graph *graph, const shunt_node *node,
                                          const shunt_value *x, shunt_combine kind, double overhang)
{
    const size_t rank = result_of(node)->info.rank;
    const shunt_dim *strides = per_spatial_axis(node, "strides");
    shunt_dim *extra = build_dims(graph, rank);

    if (!extra)
        return NULL;
    if (node_int(node, "ceil")) {
        for (size_t axis = 0; axis < rank - LEADING; axis++)
            extra[axis] = strides[axis] - 1;
        x = pad_spatial(graph, x, overhang, NULL, extra);
    }
    x = slide(graph, node, x, per_spatial_axis(node, "window"));
    x = build_reduce(graph, kind, x, rank, rank - LEADING);
    return x ? build_reshape(graph, x, rank, x->info.dims) : NULL;
}

static bool counts_whole_windows(const shunt_node *node)
{
    const shunt_dim *before = per_spatial_axis(node, "before");
    const shunt_dim *after = per_spatial_axis(node, "after");
    bool padded = false;

    for (size_t axis = 0; axis < result_of(node)->info.rank - LEADING; axis++)
        padded |= before[axis] || after[axis];
    return !node_int(node, "ceil") && (!padded || node_int(node, "count_padding"));
}

const shunt_value *decompose_pool(shunt_graph *graph, const shunt_node *node,
                                  const shunt_value *const *inputs)
{
    const shunt_value *x = inputs[0];

    if (node_int(node, "kind") == SHUNT_COMBINE_MAX)
        return combine_windows(graph, node, pad_as_asked(graph, node, x, -INFINITY),
                               SHUNT_COMBINE_MAX, -INFINITY);
    if (counts_whole_windows(node))
        return combine_windows(graph, node, pad_as_asked(graph, node, x, 0), SHUNT_COMBINE_MEAN, 0);

    const shunt_value *sums = combine_windows(
        graph, node, pad_as_asked(graph, node, build_widened(graph, x), 0), SHUNT_COMBINE_SUM, 0);
    shunt_dim *plane = build_dims_like(graph, x);

    if (!sums || !plane)
        return NULL;
    plane[0] = plane[1] = 1;

    const shunt_value *counted =
        build_broadcast(graph, build_scalar(graph, sums->info.dtype, 1), x->info.rank, plane);

    counted = pad_as_asked(graph, node, counted, (double)node_int(node, "count_padding"));
    return build_binary(graph, SHUNT_OP_DIV, sums,
                        combine_windows(graph, node, counted, SHUNT_COMBINE_SUM, 0));
}
