/* Norms, activations and conv folds, with their near misses. */
#include "passes/rig.h"

#include <math.h>

static const shunt_value *mean(const shunt_value *x, size_t first, size_t count)
{
    return build_reduce(graph, SHUNT_COMBINE_MEAN, x, first, count);
}

static const shunt_value *cube_input(void)
{
    rig_start();
    return input(DIMS(4, 4, 4));
}

static const shunt_value *normalised(const shunt_value *x, size_t mean_axis, size_t variance_axis,
                                     size_t count, double power)
{
    const shunt_value *centred = BINARY(SUB, x, mean(x, mean_axis, count));
    const shunt_value *variance = mean(WITH(POW, centred, power), variance_axis, count);

    return BINARY(DIV, BINARY(SUB, x, mean(x, mean_axis, count)),
                  UNARY(SQRT, WITH(ADD, variance, 0.01)));
}

static void test_layer_norm(void)
{
    const shunt_value *norm = normalised(cube_input(), 2, 2, 1, 2);

    output(BINARY(ADD, BINARY(MUL, norm, weight(DIMS(4))), weight(DIMS(1, 1, 4))));
    expect_rewrite(SHUNT_OP_LAYER_NORM, 1, 1, "layer norm takes in its scale and bias");
    tap_ok(count_op(optimised("layer_norm"), SHUNT_OP_LAYER_NORM) == 0, "it can be disabled");

    norm = normalised(cube_input(), 1, 1, 2, 2);
    output(BINARY(MUL, weight(DIMS(4, 4)), norm));
    expect_rewrite(SHUNT_OP_LAYER_NORM, 1, 1, "layer norm over two axes");

    norm = normalised(cube_input(), 2, 2, 1, 2);
    output(BINARY(MUL, norm, weight(DIMS(4, 1))));
    expect_rewrite(SHUNT_OP_MUL, 1, 2, "a scale along another axis stays outside");

    norm = normalised(cube_input(), 2, 2, 1, 2);
    output(BINARY(MUL, BINARY(ADD, norm, weight(DIMS(4))), weight(DIMS(4))));
    expect_rewrite(SHUNT_OP_MUL, 1, 2, "a scale after the bias stays outside");

    norm = normalised(cube_input(), 2, 2, 1, 2);
    output(BINARY(MUL, norm, weight(DIMS(4))));
    output(norm);
    expect_rewrite(SHUNT_OP_LAYER_NORM, 1, 2, "a norm with a second reader is not repeated");

    output(normalised(cube_input(), 1, 1, 1, 2));
    expect_rewrite(SHUNT_OP_LAYER_NORM, 0, -1, "a norm over a middle axis is no layer norm");
    output(normalised(cube_input(), 1, 2, 1, 2));
    expect_rewrite(SHUNT_OP_LAYER_NORM, 0, -1, "nor is one whose means differ in axis");
    output(normalised(cube_input(), 2, 2, 1, 4));
    expect_rewrite(SHUNT_OP_LAYER_NORM, 0, -1, "nor is one of the fourth power");
}

static const shunt_value *root_mean_square(const shunt_value *x, shunt_combine kind)
{
    return UNARY(SQRT, WITH(ADD, build_reduce(graph, kind, BINARY(MUL, x, x), 2, 1), 0.01));
}

static void test_rms_norm(void)
{
    const shunt_value *x = cube_input();
    const shunt_value *inverse = BINARY(DIV, scalar(1), root_mean_square(x, SHUNT_COMBINE_MEAN));

    output(BINARY(MUL, weight(DIMS(4)), BINARY(MUL, x, inverse)));
    expect_rewrite(SHUNT_OP_RMS_NORM, 1, 1, "RMS norm by a reciprocal root");

    x = cube_input();
    output(BINARY(DIV, x, root_mean_square(x, SHUNT_COMBINE_SUM)));
    expect_rewrite(SHUNT_OP_RMS_NORM, 0, -1, "a sum of squares is no RMS norm");

    x = cube_input();
    output(BINARY(DIV, x, root_mean_square(UNARY(EXP, x), SHUNT_COMBINE_MEAN)));
    expect_rewrite(SHUNT_OP_RMS_NORM, 0, -1, "nor is another tensor's mean square");
}

static const shunt_value *erf_gate(const shunt_value *x, double divisor)
{
    return WITH(ADD, UNARY(ERF, WITH(DIV, x, divisor)), 1);
}

static const shunt_value *tanh_gate(const shunt_value *x, double cubic)
{
    const shunt_value *sum = BINARY(ADD, x, WITH(MUL, WITH(POW, x, 3), cubic));

    return BINARY(ADD, scalar(1), UNARY(TANH, WITH(MUL, sum, sqrt(2 / M_PI))));
}

static void test_activations(void)
{
    const shunt_value *x = cube_input();

    output(WITH(MUL, BINARY(MUL, x, erf_gate(x, M_SQRT2)), 0.5));
    expect_rewrite(SHUNT_OP_GELU, 1, 1, "gelu halved last");
    x = WITH(MUL, cube_input(), 3);
    output(BINARY(MUL, x, BINARY(MUL, scalar(0.5), erf_gate(x, M_SQRT2))));
    expect_rewrite(SHUNT_OP_GELU, 1, 2, "gelu of a product, with its gate halved");
    x = cube_input();
    output(BINARY(MUL, WITH(MUL, x, 0.5), tanh_gate(x, 0.044715)));
    expect_rewrite(SHUNT_OP_GELU, 1, 1, "gelu's tanh form");
    x = cube_input();
    output(BINARY(MUL, WITH(MUL, x, 0.5), tanh_gate(x, 0.0447)));
    expect_rewrite(SHUNT_OP_GELU, 0, -1, "another cubic is no gelu");
    x = cube_input();
    output(WITH(MUL, BINARY(MUL, x, erf_gate(x, 1.414)), 0.5));
    expect_rewrite(SHUNT_OP_GELU, 0, -1, "nor is another divisor");
    x = cube_input();
    output(WITH(MUL, BINARY(MUL, UNARY(ABS, x), erf_gate(x, M_SQRT2)), 0.5));
    expect_rewrite(SHUNT_OP_GELU, 0, -1, "nor is a gate on another tensor");

    x = cube_input();
    output(BINARY(MAX, scalar(0), x));
    expect_rewrite(SHUNT_OP_RELU, 1, 1, "max with zero is relu");
    x = cube_input();
    output(WITH(MAX, x, 0.1));
    output(BINARY(MAX, x, build_reshape(graph, scalar(0), DIMS(1, 1, 1, 1))));
    expect_rewrite(SHUNT_OP_RELU, 0, 2, "max with another number, or one of higher rank, is not");
}

static const shunt_value *conv(bool with_bias)
{
    rig_start();
    return build_node(graph, SHUNT_OP_CONV,
                      OPERANDS(input(DIMS(2, 4, 6, 6)), weight(DIMS(4, 2, 3, 3)),
                               with_bias ? weight(DIMS(4)) : NULL),
                      ATTRIBUTES(ATTRIBUTE_INT("groups", 2)));
}

static const shunt_value *batch_norm(const shunt_value *x, const shunt_value *scale)
{
    return build_node(graph, SHUNT_OP_BATCH_NORM,
                      OPERANDS(x, scale, weight(DIMS(4)), weight(DIMS(4)), weight(DIMS(4))),
                      ATTRIBUTES(ATTRIBUTE_FLOAT("epsilon", 1.5)));
}

static void test_conv(void)
{
    const shunt_value *x;

    for (int with_bias = 0; with_bias <= 1; with_bias++) {
        x = conv(with_bias);
        output(BINARY(ADD, batch_norm(x, weight(DIMS(4))), weight(DIMS(4, 1, 1))));
        expect_rewrite(SHUNT_OP_CONV, 1, 1,
                       with_bias ? "a conv with a bias takes in a batch norm and an add"
                                 : "a conv with no bias takes in a batch norm and an add");
    }
    x = conv(true);
    output(batch_norm(x, weight(DIMS(4))));
    output(UNARY(NEG, x));
    expect_rewrite(SHUNT_OP_BATCH_NORM, 1, 3, "a conv with a second reader takes in nothing");
    x = conv(true);
    output(batch_norm(x, input(DIMS(4))));
    expect_rewrite(SHUNT_OP_BATCH_NORM, 1, 2, "a batch norm whose scale is an input stays");
    x = conv(true);
    output(BINARY(ADD, BINARY(ADD, x, weight(DIMS(4))), weight(DIMS(4, 1))));
    expect_rewrite(SHUNT_OP_ADD, 2, 3, "an add along the width stays");
}

int main(void)
{
    test_layer_norm();
    test_rms_norm();
    test_activations();
    test_conv();
    return rig_done();
}
