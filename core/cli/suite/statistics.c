/* Reductions, softmax and the norms. */
#include "trial.h"

struct reduction {
    const char *name;
    shunt_dtype dtype;
    shunt_combine kind;
    shunt_dim dims[3];
    size_t axis_count;
    shunt_dim axes[3];
};

/* A brief run takes the first of each table. */
enum { BRIEF_REDUCTIONS = 8, BRIEF_NORMS = 2 };

static const struct reduction reductions[] = {
    {"a sum of long odd rows", SHUNT_F32, SHUNT_COMBINE_SUM, {2, 3, 4999}, 1, {2}},
    {"a mean down columns", SHUNT_F16, SHUNT_COMBINE_MEAN, {3, 49, 72}, 1, {1}},
    {"a max down long odd columns", SHUNT_BF16, SHUNT_COMBINE_MAX, {2, 777, 5}, 1, {1}},
    {"a min of the outer and inner axes", SHUNT_I64, SHUNT_COMBINE_MIN, {5, 7, 6}, 2, {0, 2}},
    {"a product of everything", SHUNT_F32, SHUNT_COMBINE_PRODUCT, {2, 3, 2}, 3, {0, 1, 2}},
    {"a mean of integers", SHUNT_I32, SHUNT_COMBINE_MEAN, {4, 9, 2}, 1, {2}},
    {"a max of nothing", SHUNT_I16, SHUNT_COMBINE_MAX, {3, 0, 2}, 1, {1}},
    {"a mean of nothing", SHUNT_F32, SHUNT_COMBINE_MEAN, {3, 2, 0}, 1, {2}},
    {"a sum of everything", SHUNT_F16, SHUNT_COMBINE_SUM, {16, 32, 64}, 3, {0, 1, 2}},
    {"a mean down long columns", SHUNT_F16, SHUNT_COMBINE_MEAN, {1, 3136, 16}, 1, {1}},
    {"a sum of the outer axis", SHUNT_F32, SHUNT_COMBINE_SUM, {200, 6, 20}, 1, {0}},
    {"a max of bytes", SHUNT_U8, SHUNT_COMBINE_MAX, {3, 5, 48}, 1, {2}},
    {"a wrapping product", SHUNT_I8, SHUNT_COMBINE_PRODUCT, {9, 5, 16}, 1, {1}},
};

void build_reductions(struct trial *trial)
{
    for (size_t i = 0; i < (trial->brief ? BRIEF_REDUCTIONS : COUNT(reductions)); i++) {
        const struct reduction *row = &reductions[i];
        operand x = input(trial, row->dtype, (struct dims){3, row->dims});
        const shunt_attribute axes = {"axes", SHUNT_ATTRIBUTE_INTS, row->axis_count, row->axes};

        expect(trial, node(trial, SHUNT_OP_REDUCE, ON(x), WITH(INTS("kind", row->kind), axes)),
               MATCH_SUMS, "%s", row->name);
    }
}

static void add_norms(struct trial *trial, shunt_dtype dtype, int length)
{
    operand x = input(trial, dtype, DIMS(2, 5, length));
    operand scale = constant(trial, dtype, DIMS(length));
    operand sum = node(trial, SHUNT_OP_ADD, ON(x, input(trial, dtype, DIMS(2, 5, length))), NULL);
    const shunt_attribute *last_axis = WITH(INTS("axis", 2), FLOATS("epsilon", 1e-5));

    expect(trial,
           node(trial, SHUNT_OP_LAYER_NORM, ON(sum, scale, constant(trial, dtype, DIMS(length))),
                last_axis),
           MATCH_SUMS, "a layer norm of sums of length %d", length);
    if (!trial->brief || dtype == SHUNT_F32)
        expect(trial, node(trial, SHUNT_OP_RMS_NORM, ON(x, scale), last_axis), MATCH_SUMS,
               "an RMS norm of length %d", length);
    expect(trial, node(trial, SHUNT_OP_SOFTMAX, ON(x), WITH(INTS("axis", length % 2 ? 2 : 1))),
           MATCH_SUMS, "a softmax %s rows of length %d", length % 2 ? "along" : "across", length);
}

void build_norms(struct trial *trial)
{
    static const struct {
        shunt_dtype dtype;
        int length;
    } norms[] = {{SHUNT_F16, 768}, {SHUNT_F32, 197},   {SHUNT_BF16, 384},
                 {SHUNT_F32, 768}, {SHUNT_F16, 20000}, {SHUNT_F16, 3}};
    operand statistic[4];

    for (size_t i = 0; i < (trial->brief ? BRIEF_NORMS : COUNT(norms)); i++)
        add_norms(trial, norms[i].dtype, norms[i].length);
    for (size_t i = 0; i < COUNT(statistic); i++)
        statistic[i] = constant(trial, SHUNT_F32, DIMS(6));
    expect(trial,
           node(trial, SHUNT_OP_BATCH_NORM,
                ON(input(trial, SHUNT_F32, DIMS(2, 6, 3, 4)), statistic[0], statistic[1],
                   statistic[2], node(trial, SHUNT_OP_ABS, ON(statistic[3]), NULL)),
                WITH(FLOATS("epsilon", 1e-3))),
           MATCH_SUMS, "a batch norm");
}
