/* Recognising attention, backwards from its second matmul:
 *
 *     matmul(guard?(softmax(mask?(scale* matmul(scale* q, scale* k')))), v)
 *
 * Nothing else may read the scores or the weights, which the composite never stores. */
#include "graph/passes/rewrite.h"

#include <math.h>
#include <string.h>

/* Selecting a score this low hides a key just as adding HIDDEN does. HIDDEN swallows any score, so
 * a query with every key hidden weighs them equally, as it did; and a kernel can scale it safely.
 */
#define HIDING_SCORE (-6e4)
#define HIDDEN (-1e30)

enum { RANK = 4, MOST_CASTS = 2 };

struct attention {
    shunt_dtype dtype;
    const shunt_node *product; /* of q and k' */
    double scale;
    bool zero_empty;
    const shunt_value *tested;    /* the scores, where the guard reads them too */
    const shunt_value *mask;      /* one that is added */
    const shunt_value *condition; /* or one that selects, between the scores and `fill` */
    bool seen_if;
    double fill;
};

static bool is_private(const struct attention *found, const shunt_value *scores)
{
    return read_only_by(scores, scores == found->tested ? 2 : 1);
}

/* Steps back over the casts with which a half model does its softmax in f32. */
static const shunt_value *before_casts(const struct attention *found, const shunt_value *value)
{
    for (size_t i = 0; i < MOST_CASTS && is_private(found, value); i++) {
        const shunt_value *x = operand_of(made_by(value, SHUNT_OP_CAST), 0);

        if (!x || !shunt_dtype_is_float(x->info.dtype) ||
            (x->info.dtype != found->dtype &&
             shunt_dtype_size(x->info.dtype) <= shunt_dtype_size(found->dtype)))
            break;
        value = x;
    }
    return value;
}

/* If the value is `x where x equals itself, else 0`, gives x. */
static const shunt_value *under_guard(const shunt_value *value)
{
    const shunt_node *select = made_by(value, SHUNT_OP_SELECT);
    const shunt_node *negation = made_by(operand_of(select, 0), SHUNT_OP_NOT);
    const shunt_node *test = made_by(operand_of(negation ? negation : select, 0), SHUNT_OP_EQUAL);
    const shunt_value *x = operand_of(select, negation ? 2 : 1);

    if (!test || operand_of(test, 0) != x || operand_of(test, 1) != x ||
        !scalar_is(operand_of(select, negation ? 1 : 2), 0) || !value_same_dims(value, x))
        return NULL;
    return read_only_by(x, 3) && read_only_by(result_of(test), 1) &&
                   read_only_by(operand_of(select, 0), 1)
               ? x
               : NULL;
}

/* If the value is `0 in each row of s that is all minus infinity, else softmax(s)`, gives the
 * softmax. */
static const shunt_value *under_row_guard(struct attention *found, const shunt_value *value)
{
    static const shunt_op steps[] = {SHUNT_OP_SELECT, SHUNT_OP_NOT, SHUNT_OP_REDUCE, SHUNT_OP_NOT,
                                     SHUNT_OP_EQUAL};
    const shunt_node *nodes[sizeof steps / sizeof *steps];
    const shunt_value *scores = value;
    size_t count = 0;

    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        nodes[i] = read_only_by(scores, 1) ? made_by(scores, steps[i]) : NULL;
        scores = operand_of(nodes[i], 0);
    }

    const shunt_value *weights = operand_of(nodes[0], 2);
    const shunt_dim *axes = scores ? node_ints(nodes[2], "axes", &count) : NULL;

    if (count != 1 || (size_t)*axes + 1 != value->info.rank ||
        node_int(nodes[2], "kind") != SHUNT_COMBINE_MAX ||
        !scalar_is(operand_of(nodes[4], 1), -INFINITY) || !scalar_is(operand_of(nodes[0], 1), 0) ||
        operand_of(made_by(weights, SHUNT_OP_SOFTMAX), 0) != scores || !read_only_by(weights, 1) ||
        !value_same_dims(value, scores))
        return NULL;
    found->tested = scores;
    return weights;
}

/* If the value is `0 in each row of m whose maximum is minus infinity, else softmax(s + m)`, as in
 * ONNX's own expansion of Attention, gives the softmax. */
static const shunt_value *under_mask_guard(const shunt_value *value)
{
    const shunt_node *select = made_by(value, SHUNT_OP_SELECT);
    const shunt_node *test = made_by(operand_of(select, 0), SHUNT_OP_EQUAL);
    const shunt_node *top = made_by(operand_of(test, 0), SHUNT_OP_REDUCE);
    const shunt_value *mask = operand_of(top, 0);
    const shunt_value *weights = operand_of(select, 2);
    const shunt_node *sum =
        made_by(operand_of(made_by(weights, SHUNT_OP_SOFTMAX), 0), SHUNT_OP_ADD);
    size_t count = 0;
    const shunt_dim *axes = top ? node_ints(top, "axes", &count) : NULL;

    if (count != 1 || (size_t)*axes + 1 != mask->info.rank ||
        node_int(top, "kind") != SHUNT_COMBINE_MAX || !scalar_is(operand_of(test, 1), -INFINITY) ||
        !scalar_is(operand_of(select, 1), 0))
        return NULL;
    return (operand_of(sum, 0) == mask || operand_of(sum, 1) == mask) && read_only_by(weights, 1) &&
                   value_same_dims(value, weights)
               ? weights
               : NULL;
}

static bool match_product(struct attention *found, const shunt_value *scores,
                          const shunt_value *whole)
{
    enum { MOST_STEPS = 4 };

    found->scale = 1;
    if (!scores || !value_same_dims(scores, whole))
        return false;
    for (size_t i = 0; i < MOST_STEPS; i++) {
        scores = before_casts(found, scores);
        if (!is_private(found, scores))
            return false;
        found->product = made_by(scores, SHUNT_OP_MATMUL);
        if (found->product)
            return scores->info.dtype == found->dtype;
        scores = without_factor(scores, &found->scale);
    }
    return false;
}

static bool match_scores(struct attention *found, const shunt_value *scores)
{
    const shunt_node *sum = made_by(scores, SHUNT_OP_ADD);
    const shunt_node *select = made_by(scores, SHUNT_OP_SELECT);

    if (!is_private(found, scores))
        return false;
    for (size_t side = 0; side < 2; side++) {
        if (match_product(found, operand_of(sum, side), scores)) {
            found->mask = operand_of(sum, 1 - side);
            return true;
        }
        if (scalar_of(operand_of(select, 2 - side), &found->fill) && found->fill <= HIDING_SCORE &&
            match_product(found, operand_of(select, 1 + side), scores)) {
            found->condition = operand_of(select, 0);
            found->seen_if = side == 0;
            return true;
        }
    }
    return match_product(found, scores, scores);
}

static bool match_weights(struct attention *found, const shunt_value *weights)
{
    weights = before_casts(found, weights);
    if (!read_only_by(weights, 1))
        return false;

    const shunt_value *guarded = under_row_guard(found, weights);

    guarded = guarded ? guarded : under_mask_guard(weights);
    guarded = guarded ? guarded : under_guard(weights);

    const shunt_node *softmax = made_by(guarded ? guarded : weights, SHUNT_OP_SOFTMAX);

    found->zero_empty = guarded != NULL;
    return softmax && (size_t)node_int(softmax, "axis") + 1 == weights->info.rank &&
           match_scores(found, before_casts(found, operand_of(softmax, 0)));
}

/* The dims as [batch, heads, rows, columns]. Where the scores have rank 3, their first axis serves
 * as the batch. */
static void dims_in_four(const shunt_value *value, size_t scores_rank, shunt_dim dims[RANK])
{
    const size_t missing = RANK - value->info.rank;

    for (size_t axis = 0; axis < RANK; axis++)
        dims[axis] = axis < missing ? 1 : value->info.dims[axis - missing];
    if (scores_rank < RANK) {
        dims[0] = dims[1];
        dims[1] = 1;
    }
}

/* A matmul may broadcast any leading axis; the composite only shares k and v among heads. */
static bool operands_line_up(const shunt_node *product, const shunt_value *v, size_t rank)
{
    shunt_dim of_q[RANK];
    shunt_dim of_k[RANK];
    shunt_dim of_v[RANK];

    dims_in_four(operand_of(product, 0), rank, of_q);
    dims_in_four(operand_of(product, 1), rank, of_k);
    dims_in_four(v, rank, of_v);
    return of_k[0] == of_q[0] && of_v[0] == of_q[0] && of_v[1] == of_k[1] &&
           (of_k[1] == of_q[1] || of_k[1] == 1);
}

static const shunt_value *in_four(shunt_graph *graph, const shunt_value *value, size_t scores_rank)
{
    shunt_dim dims[RANK];

    if (!value)
        return NULL;
    dims_in_four(value, scores_rank, dims);
    return build_reshape(graph, value, RANK, dims);
}

static void swap_last_two(shunt_dim *list, size_t count)
{
    const shunt_dim last = list[count - 1];

    list[count - 1] = list[count - 2];
    list[count - 2] = last;
}

/* Steps back over a reshape that only regroups the leading axes. */
static const shunt_value *before_regrouping(const shunt_value *value)
{
    const shunt_value *x = operand_of(made_by(value, SHUNT_OP_RESHAPE), 0);

    return x && x->info.rank >= 2 &&
                   memcmp(x->info.dims + x->info.rank - 2, value->info.dims + value->info.rank - 2,
                          2 * sizeof(shunt_dim)) == 0
               ? x
               : value;
}

/* Gives q without its factors, which may come before its heads are split. */
static const shunt_value *build_queries(struct graph_copy *copy, const shunt_value *scaled,
                                        double *scale)
{
    const shunt_value *q = without_factors(scaled, scale);
    const shunt_node *transpose = made_by(q, SHUNT_OP_TRANSPOSE);
    const shunt_node *split = made_by(operand_of(transpose, 0), SHUNT_OP_RESHAPE);
    const shunt_value *x = split ? without_factors(operand_of(split, 0), scale) : NULL;
    size_t rank;

    if (x == operand_of(split, 0))
        return graph_copy_value(copy, q);

    const shunt_dim *axes = node_ints(transpose, "axes", &rank);

    x = build_reshape(copy->to, graph_copy_value(copy, x), rank, result_of(split)->info.dims);
    return build_transpose(copy->to, x, rank, axes);
}

/* Gives k from k', undoing the model's own transpose where there is one. */
static const shunt_value *build_keys(struct graph_copy *copy, const shunt_value *transposed,
                                     double *scale)
{
    const shunt_value *x = before_regrouping(without_factors(transposed, scale));
    const shunt_node *transpose = made_by(x, SHUNT_OP_TRANSPOSE);
    size_t rank = x->info.rank;
    const shunt_dim *done = transpose ? node_ints(transpose, "axes", &rank) : NULL;
    shunt_dim *axes = build_dims(copy->to, rank);
    shunt_dim *dims = build_dims_like(copy->to, transposed);

    if (!axes || !dims)
        return NULL;
    for (size_t axis = 0; axis < rank; axis++)
        axes[axis] = done ? done[axis] : (shunt_dim)axis;
    if (transpose)
        x = without_factors(operand_of(transpose, 0), scale);
    swap_last_two(axes, rank);
    swap_last_two(dims, transposed->info.rank);
    return build_reshape(copy->to, build_transpose(copy->to, graph_copy_value(copy, x), rank, axes),
                         transposed->info.rank, dims);
}

static const shunt_value *build_mask(struct graph_copy *copy, const struct attention *found)
{
    if (!found->condition)
        return graph_copy_value(copy, found->mask);

    const shunt_value *seen = build_scalar(copy->to, SHUNT_F32, 0);
    const shunt_value *hidden =
        build_scalar(copy->to, SHUNT_F32, isinf(found->fill) ? found->fill : HIDDEN);

    return build_select(copy->to, graph_copy_value(copy, found->condition),
                        found->seen_if ? seen : hidden, found->seen_if ? hidden : seen);
}

/* If x[B, H, T, D] repeats each of its G heads H / G times, gives them once, as [B, G, 1, T, D]. */
static const shunt_value *before_repeating(const shunt_value *x)
{
    const shunt_value *spread = operand_of(made_by(x, SHUNT_OP_RESHAPE), 0);
    const shunt_value *once = operand_of(made_by(spread, SHUNT_OP_BROADCAST), 0);

    if (!once || once->info.rank != RANK + 1 || spread->info.rank != RANK + 1)
        return NULL;

    const shunt_dim *dims = x->info.dims;
    const shunt_dim wanted[] = {dims[0], spread->info.dims[1], 1, dims[2], dims[3]};

    for (size_t axis = 0; axis <= RANK; axis++)
        if (once->info.dims[axis] != wanted[axis] ||
            (axis != 2 && spread->info.dims[axis] != wanted[axis]))
            return NULL;
    return once;
}

/* The composite shares a group's keys and values among its heads, so no cache need be repeated. */
static bool share_groups(shunt_graph *graph, const shunt_value **operands)
{
    const shunt_value *once[] = {before_repeating(operands[1]), before_repeating(operands[2])};

    if (!once[0] || !once[1] || once[0]->info.dims[1] != once[1]->info.dims[1])
        return false;
    for (size_t i = 0; i < 2; i++) {
        const shunt_dim *dims = once[i]->info.dims;

        operands[1 + i] = build_reshape(graph, once[i], DIMS(dims[0], dims[1], dims[3], dims[4]));
    }
    return true;
}

static const shunt_value *regroup_attention(struct graph_copy *copy, const shunt_node *node)
{
    const shunt_value *operands[4];

    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++)
        operands[i] = graph_copy_value(copy, operand_of(node, i));
    if (!share_groups(copy->to, operands))
        return NULL;
    return build_node(copy->to, SHUNT_OP_ATTENTION, sizeof operands / sizeof *operands, operands,
                      node->info.attribute_count, node->info.attributes);
}

const shunt_value *recognise_attention(struct graph_copy *copy, const shunt_node *node)
{
    const shunt_value_info *result = &result_of(node)->info;
    const shunt_value *v = operand_of(node, 1);
    struct attention found = {.dtype = result->dtype};
    shunt_graph *graph = copy->to;

    if (node->info.op == SHUNT_OP_ATTENTION)
        return regroup_attention(copy, node);
    if (node->info.op != SHUNT_OP_MATMUL || result->rank > RANK ||
        !match_weights(&found, operand_of(node, 0)) ||
        !operands_line_up(found.product, v, result->rank))
        return NULL;

    const shunt_value *q = build_queries(copy, operand_of(found.product, 0), &found.scale);
    const shunt_value *k = build_keys(copy, operand_of(found.product, 1), &found.scale);

    if (!(found.scale > 0) || !isfinite(found.scale))
        return NULL;

    const shunt_value *operands[] = {q, k, graph_copy_value(copy, v), build_mask(copy, &found)};

    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++)
        operands[i] = in_four(graph, operands[i], result->rank);
    share_groups(graph, operands);

    const shunt_value *attention =
        build_node(graph, SHUNT_OP_ATTENTION, sizeof operands / sizeof *operands, operands,
                   ATTRIBUTES(ATTRIBUTE_FLOAT("scale", found.scale),
                              ATTRIBUTE_INT("zero_empty", found.zero_empty)));

    return build_reshape(graph, attention, result->rank, result->dims);
}
