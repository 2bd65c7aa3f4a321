/* Shape rules of the ops that compute, but for those with sliding windows. */
#include "graph/draft.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

shunt_status rule_same(struct draft *draft)
{
    const struct operand *x = &draft->operands[0];

    return draft_result(draft, x->rank, x->rank, x->dims);
}

/* The operand's dim that lines up with the result's `axis`, or NULL. */
static shunt_dim *aligned_dim(const struct draft *draft, size_t operand, size_t axis)
{
    const size_t missing = draft->result.rank - draft->operands[operand].rank;

    return axis < missing ? NULL : &draft->operands[operand].dims[axis - missing];
}

static shunt_status broadcast_axis(struct draft *draft, size_t axis)
{
    struct dim_table *table = draft->graph->dims;
    const size_t count = draft->node.info.input_count;
    shunt_dim *result = &draft->result.dims[axis];

    /* A dim that is known to exceed 1 cannot be the one that stretches. */
    *result = 1;
    for (size_t i = 0; i < count; i++) {
        const shunt_dim *dim = aligned_dim(draft, i, axis);

        if (dim && *dim != *result && (*result == 1 || dim_proves_at_most(table, 2, *dim)))
            *result = *dim;
    }
    for (size_t i = 0; i < count; i++)
        if (aligned_dim(draft, i, axis))
            TRY(draft_stretch(draft, aligned_dim(draft, i, axis), result));
    for (size_t i = 0; i < count; i++) {
        shunt_dim *dim = aligned_dim(draft, i, axis);

        if (dim && *dim != 1)
            *dim = *result;
    }
    return SHUNT_OK;
}

/* Broadcasts all the operands, but for their last `kept` axes. */
static shunt_status broadcast_operands(struct draft *draft, size_t kept)
{
    size_t rank = 0;

    for (size_t i = 0; i < draft->node.info.input_count; i++)
        rank = draft->operands[i].rank > rank ? draft->operands[i].rank : rank;
    TRY(draft_result(draft, rank, 0, NULL));
    for (size_t axis = 0; axis + kept < rank; axis++)
        TRY(broadcast_axis(draft, axis));
    return SHUNT_OK;
}

shunt_status rule_elementwise(struct draft *draft)
{
    return broadcast_operands(draft, 0);
}

shunt_status rule_compare(struct draft *draft)
{
    draft->result.dtype = SHUNT_BOOL;
    return rule_elementwise(draft);
}

shunt_status rule_select(struct draft *draft)
{
    if (draft->operands[0].dtype != SHUNT_BOOL)
        return REFUSE("the condition must be bool");
    return rule_elementwise(draft);
}

shunt_status rule_cast(struct draft *draft)
{
    draft->result.dtype = (shunt_dtype)draft_int(draft, "dtype");
    return rule_same(draft);
}

shunt_status rule_bitcast(struct draft *draft)
{
    const shunt_dtype dtype = (shunt_dtype)draft_int(draft, "dtype");

    if (dtype == SHUNT_BOOL || shunt_dtype_size(dtype) != shunt_dtype_size(draft->result.dtype))
        return REFUSE("the bits of %s cannot be read as %s", shunt_dtype_name(draft->result.dtype),
                      shunt_dtype_name(dtype));
    return rule_cast(draft);
}

shunt_status check_kind_suits_dtype(const struct draft *draft)
{
    const shunt_dim kind = draft_int(draft, "kind");

    if (draft->result.dtype == SHUNT_BOOL &&
        (kind == SHUNT_COMBINE_SUM || kind == SHUNT_COMBINE_PRODUCT || kind == SHUNT_COMBINE_MEAN))
        return REFUSE("bool has no sum, product or mean");
    return SHUNT_OK;
}

static int compare_axes(const void *first, const void *second)
{
    const shunt_dim a = *(const shunt_dim *)first;
    const shunt_dim b = *(const shunt_dim *)second;

    return (a > b) - (a < b);
}

shunt_status rule_reduce(struct draft *draft)
{
    size_t count;
    shunt_dim *axes = draft_ints(draft, "axes", &count);

    TRY(rule_scan(draft));
    qsort(axes, count, sizeof *axes, compare_axes);
    for (size_t i = 0; i < count; i++) {
        if (i && axes[i] == axes[i - 1])
            return REFUSE("axis %" PRId64 " is named twice", axes[i]);
        draft->result.dims[axes[i]] = 1;
    }
    return SHUNT_OK;
}

shunt_status rule_scan(struct draft *draft)
{
    TRY(check_kind_suits_dtype(draft));
    return rule_same(draft);
}

shunt_status rule_sort(struct draft *draft)
{
    draft->result.dtype = SHUNT_I64;
    return rule_same(draft);
}

shunt_status rule_matmul(struct draft *draft)
{
    const struct operand *a = &draft->operands[0];
    const struct operand *b = &draft->operands[1];

    TRY(draft_need_rank(draft, 0, 2, SIZE_MAX));
    TRY(draft_need_rank(draft, 1, 2, SIZE_MAX));
    TRY(draft_agree(draft, &a->dims[a->rank - 1], &b->dims[b->rank - 2], "the inner dims"));
    TRY(broadcast_operands(draft, 2));
    draft->result.dims[draft->result.rank - 2] = a->dims[a->rank - 2];
    draft->result.dims[draft->result.rank - 1] = b->dims[b->rank - 1];
    return SHUNT_OK;
}

/* Every operand after x has x's `rank` dims from `first`. */
static shunt_status agree_parameters(struct draft *draft, size_t first, size_t rank)
{
    shunt_dim *dims = draft->operands[0].dims + first;

    /* The second round spreads a simpler dim that a later operand brought. */
    for (int round = 0; round < 2; round++)
        for (size_t i = 1; i < draft->node.info.input_count; i++) {
            if (!draft->inputs[i])
                continue;
            TRY(draft_need_rank(draft, i, rank, rank));
            for (size_t j = 0; j < rank; j++)
                TRY(draft_agree(draft, &dims[j], &draft->operands[i].dims[j],
                                "the dims of x and of a parameter"));
        }
    return rule_same(draft);
}

shunt_status rule_norm(struct draft *draft)
{
    const size_t axis = (size_t)draft_int(draft, "axis");

    return agree_parameters(draft, axis, draft->operands[0].rank - axis);
}

shunt_status rule_batch_norm(struct draft *draft)
{
    TRY(draft_need_rank(draft, 0, 2, SIZE_MAX));
    return agree_parameters(draft, 1, 1);
}

static shunt_status check_mask(struct draft *draft)
{
    shunt_dim *q = draft->operands[0].dims;
    shunt_dim *scores[] = {&q[0], &q[1], &q[2], &draft->operands[1].dims[2]};
    const struct operand *mask = &draft->operands[3];

    if (!draft->inputs[3])
        return SHUNT_OK;
    if (!shunt_dtype_is_float(mask->dtype))
        return REFUSE("the mask must be a float");
    TRY(draft_need_rank(draft, 3, 4, 4));
    for (size_t i = 0; i < 4; i++)
        TRY(draft_stretch(draft, &mask->dims[i], scores[i]));
    return SHUNT_OK;
}

static shunt_status agree_heads(struct draft *draft)
{
    shunt_dim *q = draft->operands[0].dims;
    shunt_dim *k = draft->operands[1].dims;
    shunt_dim *v = draft->operands[2].dims;

    TRY(draft_agree(draft, &q[0], &k[0], "the batches of q and k"));
    TRY(draft_agree(draft, &k[0], &v[0], "the batches of k and v"));
    TRY(draft_agree(draft, &k[1], &v[1], "the head counts of k and v"));
    TRY(draft_agree(draft, &k[2], &v[2], "the lengths of k and v"));
    TRY(draft_agree(draft, &q[3], &k[3], "the head sizes of q and k"));
    return check_mask(draft);
}

shunt_status rule_attention(struct draft *draft)
{
    const shunt_dim *q = draft->operands[0].dims;
    const shunt_dim *k = draft->operands[1].dims;

    for (size_t i = 0; i < 3; i++)
        TRY(draft_need_rank(draft, i, 4, 4));
    /* The second round spreads a simpler dim that a later operand brought. */
    TRY(agree_heads(draft));
    TRY(agree_heads(draft));

    shunt_dim heads = q[1];
    shunt_dim grouped =
        draft_apply(draft, SHUNT_DIM_MUL, k[1], draft_apply(draft, SHUNT_DIM_DIV, heads, k[1]));

    TRY(draft_agree(draft, &heads, &grouped, "the query heads and those in whole groups"));
    /* The scale is the op's first attribute. */
    if (draft->defaulted & 1U) {
        TRY(draft_need_number(draft, q[3], "with no scale given, the head size"));
        *(double *)node_floats(&draft->node, "scale", NULL) = q[3] ? 1 / sqrt((double)q[3]) : 1;
    }
    TRY(rule_same(draft));
    draft->result.dims[3] = draft->operands[2].dims[3];
    return SHUNT_OK;
}
