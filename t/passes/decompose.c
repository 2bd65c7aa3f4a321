/* Decompositions, against arithmetic and against the loops that `reference` has for conv, pool and
 * attention. */
#include "passes/rig.h"

#include <math.h>

enum { TRIALS = 40, MOST_SPATIAL = 3 };

static uint64_t seed = 11;

static int64_t pick(int64_t lowest, int64_t highest)
{
    return tap_random_between(&seed, lowest, highest);
}

static const shunt_value *pair(shunt_dtype dtype, double first, double second)
{
    const shunt_value *a = build_reshape(graph, build_scalar(graph, dtype, first), DIMS(1, 1));
    const shunt_value *b = build_reshape(graph, build_scalar(graph, dtype, second), DIMS(1, 1));

    return build_node(graph, SHUNT_OP_CONCAT, OPERANDS(a, b), ATTRIBUTES(ATTRIBUTE_INT("axis", 1)));
}

static const shunt_value *vector(double first, double second)
{
    return build_reshape(graph, pair(SHUNT_F32, first, second), DIMS(2));
}

static void expect_second(const shunt_value *result, double wanted, const char *name)
{
    output(build_cast(graph, result, SHUNT_F32));
    tap_ok(fabs(element_of(decomposed(), 1) - wanted) < 1e-6, "%s", name);
    rig_start();
}

#define NORM_ATTRIBUTES(epsilon)                                                                   \
    ATTRIBUTES(ATTRIBUTE_INT("axis", 1), ATTRIBUTE_FLOAT("epsilon", epsilon))

static void test_known_values(void)
{
    rig_start();
    expect_second(UNARY(RELU, vector(1, -2)), 0, "relu");
    expect_second(UNARY(SIGMOID, vector(0, log(3))), 0.75, "sigmoid");
    expect_second(UNARY(SIGMOID, vector(0, -200)), 0, "sigmoid, where exp overflows");
    for (int form = 0; form <= 1; form++)
        expect_second(build_node(graph, SHUNT_OP_GELU, OPERANDS(vector(0, 2)),
                                 ATTRIBUTES(ATTRIBUTE_INT("tanh", form))),
                      1 + (form ? tanh(sqrt(2 / M_PI) * (2 + 0.044715 * 8)) : erf(M_SQRT2)),
                      form ? "gelu by tanh" : "gelu by erf");
    expect_second(softmax(vector(1000, 1001), 0), M_E / (1 + M_E), "softmax of large numbers");
    expect_second(build_node(graph, SHUNT_OP_LAYER_NORM,
                             OPERANDS(pair(SHUNT_F32, 1, 7), vector(1, 10), vector(0, 2)),
                             NORM_ATTRIBUTES(16)),
                  8, "layer norm");
    expect_second(build_node(graph, SHUNT_OP_LAYER_NORM, OPERANDS(pair(SHUNT_F16, -3000, 3000)),
                             NORM_ATTRIBUTES(0)),
                  1, "layer norm of f16 whose squares overflow it");
    expect_second(build_node(graph, SHUNT_OP_RMS_NORM,
                             OPERANDS(pair(SHUNT_F32, 1, 7), vector(1, 5)), NORM_ATTRIBUTES(0)),
                  7, "RMS norm");
    expect_second(build_node(graph, SHUNT_OP_BATCH_NORM,
                             OPERANDS(pair(SHUNT_F32, 0, 9), vector(1, 4), vector(0, 1),
                                      vector(0, 3), vector(1, 8)),
                             ATTRIBUTES(ATTRIBUTE_FLOAT("epsilon", 1))),
                  9, "batch norm");
}

struct geometry {
    size_t spatial;
    shunt_dim image[2 + MOST_SPATIAL];
    shunt_dim kernel[2 + MOST_SPATIAL];
    shunt_dim strides[MOST_SPATIAL];
    shunt_dim dilations[MOST_SPATIAL];
    shunt_dim before[MOST_SPATIAL];
    shunt_dim after[MOST_SPATIAL];
};

#define GEOMETRY_ATTRIBUTES(shape)                                                                 \
    ATTRIBUTE_INTS("strides", (shape).spatial, (shape).strides),                                   \
        ATTRIBUTE_INTS("dilations", (shape).spatial, (shape).dilations),                           \
        ATTRIBUTE_INTS("before", (shape).spatial, (shape).before),                                 \
        ATTRIBUTE_INTS("after", (shape).spatial, (shape).after)

static struct geometry random_geometry(shunt_dim groups)
{
    struct geometry shape = {.spatial = (size_t)pick(1, MOST_SPATIAL)};

    shape.kernel[0] = groups * pick(1, 2);
    shape.kernel[1] = pick(1, 2);
    shape.image[0] = pick(1, 2);
    shape.image[1] = groups * shape.kernel[1];
    for (size_t i = 0; i < shape.spatial; i++) {
        shape.image[2 + i] = pick(5, 7);
        shape.kernel[2 + i] = pick(1, 3);
        shape.strides[i] = pick(1, 3);
        shape.dilations[i] = pick(1, 2);
        shape.before[i] = pick(0, shape.kernel[2 + i] - 1);
        shape.after[i] = pick(0, shape.kernel[2 + i] - 1);
    }
    return shape;
}

static const shunt_value *random_conv(void)
{
    const shunt_dim groups = pick(1, 3);
    const struct geometry shape = random_geometry(groups);

    return build_node(graph, SHUNT_OP_CONV,
                      OPERANDS(input(2 + shape.spatial, shape.image),
                               weight(2 + shape.spatial, shape.kernel),
                               pick(0, 1) ? weight(1, shape.kernel) : NULL),
                      ATTRIBUTES(GEOMETRY_ATTRIBUTES(shape), ATTRIBUTE_INT("groups", groups)));
}

static const shunt_value *random_pool(void)
{
    const struct geometry shape = random_geometry(1);
    const shunt_combine kind = pick(0, 2) ? SHUNT_COMBINE_MEAN : SHUNT_COMBINE_MAX;
    const shunt_dim overhang = pick(0, 1);

    return build_node(graph, SHUNT_OP_POOL, OPERANDS(input(2 + shape.spatial, shape.image)),
                      ATTRIBUTES(GEOMETRY_ATTRIBUTES(shape), ATTRIBUTE_INT("kind", kind),
                                 ATTRIBUTE_INTS("window", shape.spatial, shape.kernel + 2),
                                 ATTRIBUTE_INT("ceil", overhang),
                                 ATTRIBUTE_INT("count_padding", pick(0, 1))));
}

static const shunt_value *random_attention(void)
{
    const shunt_dim groups = pick(1, 2);
    const shunt_dim heads = groups * pick(1, 3);
    const shunt_dim causal = pick(0, 1);
    const shunt_dim offset = pick(-2, 2);
    const shunt_dim zero_empty = pick(0, 1);
    const shunt_value *q = input(DIMS(2, heads, 3, 4));
    const shunt_value *k = input(DIMS(2, groups, 5, 4));
    const shunt_value *v = input(DIMS(2, groups, 5, 2));

    return build_node(graph, SHUNT_OP_ATTENTION,
                      OPERANDS(q, k, v, pick(0, 1) ? input(DIMS(1, heads, 1, 5)) : NULL),
                      ATTRIBUTES(ATTRIBUTE_FLOAT("scale", 0.7), ATTRIBUTE_INT("causal", causal),
                                 ATTRIBUTE_INT("offset", offset),
                                 ATTRIBUTE_INT("zero_empty", zero_empty)));
}

static void test_random(const shunt_value *(*make)(void), const char *name)
{
    bool same = true;

    for (size_t trial = 0; same && trial < TRIALS; trial++) {
        rig_start();
        output(make());
        same = same_values(graph, decomposed(), 1e-5);
    }
    tap_ok(same, "%s agrees with its decomposition on %d random nodes", name, TRIALS);
}

int main(void)
{
    test_known_values();
    test_random(random_conv, "conv");
    test_random(random_pool, "pool");
    test_random(random_attention, "attention");
    return rig_done();
}
