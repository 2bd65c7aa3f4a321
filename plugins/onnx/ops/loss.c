/* Classification losses. */
#include "families.h"

enum reduction { MEAN, SUM, NONE };

static value total(struct onnx *onnx, value x)
{
    return as_scalar(onnx,
                     reduce(onnx, SHUNT_COMBINE_SUM, x, list_counting(onnx, 0, rank_of(onnx, x))));
}

static value likelihood_loss(struct onnx *onnx, value logarithms)
{
    const enum reduction reduction = choice_attribute(onnx, "reduction", "mean|sum|none");
    const value wide = widened(onnx, logarithms);
    const value zero = scalar(onnx, wide, 0);
    const value class_weights = optional_operand(onnx, 2);
    value labels = cast(onnx, operand(onnx, 1), SHUNT_I64);
    const struct list dims = dims_of(onnx, labels);
    value ignored = typed_scalar(onnx, SHUNT_BOOL, 0);

    if (has_attribute(onnx, "ignore_index"))
        ignored = equal(onnx, labels, dim_as_scalar(onnx, int_attribute(onnx, "ignore_index", 0)));
    labels = choose(onnx, ignored, scalar(onnx, labels, 0), labels);

    const value weights = class_weights ? gather(onnx, widened(onnx, class_weights), labels, 0)
                                        : broadcast(onnx, scalar(onnx, wide, 1), dims);
    value loss = gather_elements(onnx, wide, reshape_axes(onnx, labels, 1, 1, LIST(1)), 1);

    loss = mul(onnx, unary(onnx, SHUNT_OP_NEG, reshape(onnx, loss, dims)), weights);
    loss = choose(onnx, ignored, zero, loss);
    if (reduction != NONE)
        loss = total(onnx, loss);
    if (reduction == MEAN)
        loss = divide(onnx, loss, total(onnx, choose(onnx, ignored, zero, weights)));
    return cast_like(onnx, loss, logarithms);
}

static value negative_log_likelihood(struct onnx *onnx)
{
    return likelihood_loss(onnx, ranked_operand(onnx, 0, 2));
}

static value cross_entropy(struct onnx *onnx)
{
    const value logarithms = log_softmax(onnx, ranked_operand(onnx, 0, 2), 1);

    set_result(onnx, 1, logarithms);
    return likelihood_loss(onnx, logarithms);
}

const struct translation loss_ops[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood, 0},
    {"SoftmaxCrossEntropyLoss", cross_entropy, 0},
    {0},
};
