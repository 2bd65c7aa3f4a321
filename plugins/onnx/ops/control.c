/* Ops that pass values on. */
#include "../walk.h"
#include "families.h"

static value identity(struct onnx *onnx)
{
    return operand(onnx, 0);
}

static value dropout(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const value ratio = optional_operand(onnx, 1);
    const value training = optional_operand(onnx, 2);

    if (training && element_as_dim(onnx, training) &&
        (!ratio || element_as_float(onnx, ratio) != 0))
        unsupported(onnx, "training mode needs random numbers");
    if (wants_result(onnx, 1)) {
        const shunt_dtype dtype = onnx->call->opset < 10 ? dtype_of(onnx, x) : SHUNT_BOOL;

        set_result(onnx, 1, broadcast(onnx, typed_scalar(onnx, dtype, 1), dims_of(onnx, x)));
    }
    return x;
}

static value branch(struct onnx *onnx)
{
    const shunt_dim condition = element_as_dim(onnx, operand(onnx, 0));

    /* A condition on sizes is guessed to be false. Where it is not, the host reads the model
     * again with constant sizes. */
    if (!shunt_dim_is_constant(condition))
        dim_agreed(onnx, condition, 0);

    const char *name = condition == 1 ? "then_branch" : "else_branch";
    const struct graph *graph = required_attribute(onnx, name)->graph;

    if (!graph)
        malformed(onnx, "its %s is not a graph", name);
    expect_count(onnx, "outputs of a branch", graph->outputs.count,
                 onnx->call->node->outputs.count);
    return inline_branch(onnx, graph);
}

const struct translation control_ops[] = {
    {"Dropout", dropout, 0},
    {"Identity", identity, 0},
    {"If", branch, 0},
    {0},
};
