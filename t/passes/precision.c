/* What the precision pass lowers, and what it must leave in f32. */
#include "passes/rig.h"

#include <float.h>
#include <math.h>

static shunt_dtype dtype_of(const shunt_graph *in, shunt_op op)
{
    return find_op(in, op)->info.outputs[0]->info.dtype;
}

static const shunt_graph *in_fp16(void)
{
    return lowered(SHUNT_PRECISION_FP16, NULL, NULL);
}

static void test_choice(void)
{
    const shunt_precision each[] = {SHUNT_PRECISION_BF16, SHUNT_PRECISION_BF16,
                                    SHUNT_PRECISION_TF32, SHUNT_PRECISION_FP16};

    rig_start();

    const shunt_value *w = weight(DIMS(8, 8));
    const shunt_value *view = build_transpose(graph, w, DIMS(1, 0));

    graph->origin = "/body/dense";

    const shunt_value *x = BINARY(MATMUL, input(DIMS(8, 8)), view);

    graph->origin = "/head/out";
    output(BINARY(ADD, UNARY(TANH, x), w));

    const shunt_graph *result = in_fp16();
    const shunt_value *stored = find_op(result, SHUNT_OP_TRANSPOSE)->info.inputs[0];

    tap_ok(dtype_of(result, SHUNT_OP_MATMUL) == SHUNT_F16 && count_op(result, SHUNT_OP_CAST) == 2,
           "only the input and the output are cast");
    tap_ok(stored->info.data && stored->info.dtype == SHUNT_F16 &&
               stored == find_op(result, SHUNT_OP_ADD)->info.inputs[1],
           "a weight is converted once, before its view");
    tap_ok(same_values(graph, result, 3e-3) && !same_values(graph, result, 0),
           "the values are those of f16");

    result = lowered(SHUNT_PRECISION_FP16, NULL, "matmul");
    tap_ok(dtype_of(result, SHUNT_OP_MATMUL) == SHUNT_F32 &&
               dtype_of(result, SHUNT_OP_TRANSPOSE) == SHUNT_F32 &&
               dtype_of(result, SHUNT_OP_TANH) == SHUNT_F16,
           "an op that is kept reads its weight unrounded");
    result = lowered(SHUNT_PRECISION_FP16, NULL, "/head/*");
    tap_ok(dtype_of(result, SHUNT_OP_MATMUL) == SHUNT_F16 &&
               dtype_of(result, SHUNT_OP_ADD) == SHUNT_F32,
           "nodes are kept by a glob");
    result = lowered(SHUNT_PRECISION_EXACT, each, NULL);
    tap_ok(dtype_of(result, SHUNT_OP_MATMUL) == SHUNT_BF16 &&
               dtype_of(result, SHUNT_OP_TANH) == SHUNT_F32 &&
               dtype_of(result, SHUNT_OP_ADD) == SHUNT_F16 && same_values(graph, result, 2e-2),
           "each node may have its own precision");
}

static void test_saturation(void)
{
    float numbers[] = {1e6F, -FLT_MAX, -INFINITY, 2};
    const shunt_tensor tensor = {.size = sizeof tensor,
                                 .dtype = SHUNT_F32,
                                 .rank = 1,
                                 .dims = (int64_t[]){4},
                                 .data = numbers};

    rig_start();
    output(BINARY(MUL, input(DIMS(4)), shunt_graph_constant(graph, "", &tensor, true)));

    const shunt_value *half = find_op(in_fp16(), SHUNT_OP_MUL)->info.inputs[1];
    const shunt_value *brain =
        find_op(lowered(SHUNT_PRECISION_BF16, NULL, NULL), SHUNT_OP_MUL)->info.inputs[1];

    tap_ok(constant_float(half, 0) == 65504 && constant_float(half, 1) == -65504 &&
               constant_float(half, 2) == -INFINITY && constant_float(half, 3) == 2 &&
               constant_float(brain, 1) == -0x1.fep127,
           "finite weights saturate, and infinities stay");
}

static void test_ranges(void)
{
    rig_start();

    const shunt_value *x = WITH(MUL, input(DIMS(2, 64)), 1000);
    const shunt_value *length =
        UNARY(SQRT, build_reduce(graph, SHUNT_COMBINE_SUM, WITH(POW, x, 2), 1, 1));

    output(BINARY(MATMUL, BINARY(DIV, x, length), weight(DIMS(64, 2))));
    tap_ok(same_values(graph, in_fp16(), 3e-3) && dtype_of(in_fp16(), SHUNT_OP_MATMUL) == SHUNT_F16,
           "a sum of squares stays in f32, up to the next matmul");

    rig_start();
    x = build_reshape(graph, build_cast(graph, build_iota(graph, 5000), SHUNT_F32), DIMS(5000, 1));
    output(UNARY(SIN, BINARY(MATMUL, x, weight(DIMS(1, 2)))));
    tap_ok(same_values(graph, in_fp16(), 0), "angles made from positions stay in f32");

    rig_start();
    x = UNARY(RELU, input(DIMS(16)));
    output(BINARY(DIV, x, WITH(MAX, x, 1e-12)));
    tap_ok(same_values(graph, in_fp16(), 1e-3), "an epsilon does not become zero");
}

/* The second row is wholly masked. Its size comes from an input, so no constant gives it away. */
static const shunt_value *lowest_mask(void)
{
    float rows[] = {0, -FLT_MAX, 0, -FLT_MAX, -FLT_MAX, -FLT_MAX};
    const shunt_tensor tensor = {.size = sizeof tensor,
                                 .dtype = SHUNT_F32,
                                 .rank = 4,
                                 .dims = (int64_t[]){1, 1, 2, 3},
                                 .data = rows};
    const shunt_value *two_or_more = WITH(ADD, UNARY(ABS, input(DIMS(1))), 2);

    return BINARY(MUL, WITH(MUL, shunt_graph_constant(graph, "", &tensor, true), 0.25),
                  two_or_more);
}

static void test_masks(void)
{
    for (int composite = 0; composite <= 1; composite++) {
        rig_start();

        const shunt_value *q = input(DIMS(1, 1, 2, 3));
        const shunt_value *k = input(DIMS(1, 1, 3, 3));
        const shunt_value *mask = lowest_mask();

        output(composite ? build_node(graph, SHUNT_OP_ATTENTION, OPERANDS(q, k, k, mask),
                                      ATTRIBUTES(ATTRIBUTE_FLOAT("scale", 1)))
                         : BINARY(MATMUL, softmax(BINARY(ADD, BINARY(MATMUL, q, k), mask), -1), k));

        const shunt_graph *result = in_fp16();

        tap_ok(dtype_of(result, composite ? SHUNT_OP_ATTENTION : SHUNT_OP_MATMUL) == SHUNT_F16 &&
                   isfinite(element_of(result, 5)) && same_values(graph, result, 3e-3),
               "a mask far past f16's range masks, with no NaN, in %s",
               composite ? "attention" : "a softmax");
    }
}

int main(void)
{
    test_choice();
    test_saturation();
    test_ranges();
    test_masks();
    return rig_done();
}
