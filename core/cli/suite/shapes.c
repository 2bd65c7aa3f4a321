/* Unusual ranks, broadcasts and attributes, sizes of zero, and views of symbolic size. */
#include "trial.h"

static void add_broadcasts(struct trial *trial, shunt_dtype dtype)
{
    const struct {
        const char *name;
        struct dims a, b;
    } pairs[] = {
        {"scalars", SCALAR, SCALAR},
        {"a scalar and a vector", SCALAR, DIMS(67)},
        {"a column and a row", DIMS(9, 1), DIMS(1, 35)},
        {"an image and its channels", DIMS(2, 8, 5, 3), DIMS(8, 1, 1)},
        {"six axes in turn", DIMS(2, 1, 3, 1, 5, 1), DIMS(3, 1, 2, 1, 4)},
        {"nothing and a row", DIMS(0, 1), DIMS(7)},
    };

    for (size_t i = 0; i < COUNT(pairs); i++) {
        operand a = input(trial, dtype, pairs[i].a);
        operand b = input(trial, dtype, pairs[i].b);

        expect(trial, node(trial, SHUNT_OP_ADD, ON(a, b), NULL), MATCH_EACH, "a sum of %s",
               pairs[i].name);
    }
}

static void add_empty_results(struct trial *trial)
{
    operand x = input(trial, SHUNT_F32, DIMS(0, 4, 5, 6));
    operand table = input(trial, SHUNT_F32, DIMS(4, 6));
    operand no_rows = input(trial, SHUNT_I64, DIMS(0));
    const struct {
        const char *name;
        operand result;
    } cases[] = {
        {"softmax", node(trial, SHUNT_OP_SOFTMAX, ON(x), NULL)},
        {"layer norm", node(trial, SHUNT_OP_LAYER_NORM, ON(x, NULL, NULL), NULL)},
        {"sort", node(trial, SHUNT_OP_SORT, ON(x), NULL)},
        {"gather", node(trial, SHUNT_OP_GATHER, ON(table, no_rows), NULL)},
        {"scatter", node(trial, SHUNT_OP_SCATTER,
                         ON(table, no_rows, input(trial, SHUNT_F32, DIMS(0, 6))), NULL)},
        {"pad", node(trial, SHUNT_OP_PAD, ON(x, input(trial, SHUNT_F32, SCALAR)),
                     WITH(INTS("before", 1, 0, 0, 0)))},
        {"conv", node(trial, SHUNT_OP_CONV,
                      ON(x, constant(trial, SHUNT_F32, DIMS(2, 4, 3, 3)), NULL), NULL)},
        {"matmul",
         node(trial, SHUNT_OP_MATMUL, ON(x, constant(trial, SHUNT_F32, DIMS(6, 3))), NULL)},
    };

    /* An empty result leaves a backend nothing to do, so each is joined to a real one. */
    for (size_t i = 0; i < COUNT(cases); i++) {
        const shunt_value_info *info = shunt_value_describe(cases[i].result);
        shunt_dim dims[4] = {2};

        for (size_t axis = 1; axis < info->rank; axis++)
            dims[axis] = info->dims[axis];

        operand more = input(trial, info->dtype, (struct dims){info->rank, dims});

        expect(trial,
               node(trial, SHUNT_OP_CONCAT,
                    ON(cases[i].result, node(trial, SHUNT_OP_NEG, ON(more), NULL)), NULL),
               MATCH_EXACT, "a %s of nothing", cases[i].name);
    }
}

/* Each row of 16 holds every hard value, so rows of 4 keep NaN out of most results. */
static void add_extremes(struct trial *trial, shunt_dtype dtype)
{
    operand x = node(trial, SHUNT_OP_RESHAPE,
                     ON(filled_input(trial, dtype, DIMS(EDGE_PAIRS + 64), FILL_EDGES)),
                     WITH(INTS("dims", 1, EDGE_PAIRS / 4 + 16, 4)));

    for (shunt_combine kind = SHUNT_COMBINE_MIN; kind <= SHUNT_COMBINE_MAX; kind++) {
        const char *name = kind == SHUNT_COMBINE_MIN ? "min" : "max";

        expect(trial,
               node(trial, SHUNT_OP_REDUCE, ON(x), WITH(INTS("kind", kind), INTS("axes", 2))),
               MATCH_EXACT, "a %s of hard values", name);
        expect(trial, node(trial, SHUNT_OP_SCAN, ON(x), WITH(INTS("kind", kind), INTS("axis", 2))),
               MATCH_EXACT, "a running %s of hard values", name);
    }
    expect(trial, node(trial, SHUNT_OP_SORT, ON(x), NULL), MATCH_EXACT, "a sort of hard %s",
           shunt_dtype_name(dtype));
}

static void add_uncommon_attributes(struct trial *trial)
{
    operand volume = input(trial, SHUNT_F32, DIMS(2, 3, 5, 6, 7));
    operand line = input(trial, SHUNT_F32, DIMS(2, 3, 20));
    operand batches = input(trial, SHUNT_F32, DIMS(2, 1, 5, 7));

    expect(trial,
           node(trial, SHUNT_OP_CONV,
                ON(volume, constant(trial, SHUNT_F32, DIMS(4, 3, 2, 3, 3)), NULL),
                WITH(INTS("strides", 1, 2, 1), INTS("before", 1, 0, 1))),
           MATCH_SUMS, "a conv along three axes");
    expect(trial,
           node(trial, SHUNT_OP_CONV,
                ON(input(trial, SHUNT_I32, DIMS(1, 3, 6, 7)),
                   constant(trial, SHUNT_I32, DIMS(5, 3, 3, 3)), NULL),
                NULL),
           MATCH_EXACT, "a conv of integers");
    expect(trial,
           node(trial, SHUNT_OP_POOL, ON(volume),
                WITH(INTS("kind", SHUNT_COMBINE_MEAN), INTS("window", 2, 3, 2))),
           MATCH_SUMS, "a pool along three axes");
    expect(trial,
           node(trial, SHUNT_OP_POOL, ON(line),
                WITH(INTS("kind", SHUNT_COMBINE_MAX), INTS("window", 3), INTS("strides", 2),
                     INTS("ceil", 1))),
           MATCH_EXACT, "a pool that overhangs one axis");
    expect(trial, node(trial, SHUNT_OP_LAYER_NORM, ON(volume, NULL, NULL), WITH(INTS("axis", 2))),
           MATCH_SUMS, "a bare layer norm of three axes");
    expect(trial, node(trial, SHUNT_OP_RMS_NORM, ON(line, NULL), WITH(INTS("axis", 1))), MATCH_SUMS,
           "a bare RMS norm of two axes");
    expect(trial, node(trial, SHUNT_OP_SOFTMAX, ON(line), WITH(INTS("axis", 0))), MATCH_SUMS,
           "a softmax of the first axis");
    expect(trial,
           node(trial, SHUNT_OP_SOFTMAX, ON(filled_input(trial, SHUNT_F32, DIMS(4, 21), FILL_MASK)),
                NULL),
           MATCH_SUMS, "a softmax of minus infinities");
    expect(trial,
           node(trial, SHUNT_OP_MATMUL, ON(batches, input(trial, SHUNT_F32, DIMS(3, 7, 4))), NULL),
           MATCH_SUMS, "a matmul that broadcasts both batches");
    expect(trial,
           node(trial, SHUNT_OP_GATHER, ON(line, input(trial, SHUNT_I64, SCALAR)),
                WITH(INTS("axis", 2))),
           MATCH_EXACT, "a gather by a scalar");
}

void build_shapes(struct trial *trial)
{
    static const shunt_dtype hard[] = {SHUNT_BOOL, SHUNT_I64, SHUNT_U64, SHUNT_F16, SHUNT_F32};

    if (trial->brief)
        return;
    add_broadcasts(trial, SHUNT_F32);
    add_broadcasts(trial, SHUNT_F16);
    add_broadcasts(trial, SHUNT_I8);
    add_empty_results(trial);
    add_uncommon_attributes(trial);
    for (size_t i = 0; i < COUNT(hard); i++)
        add_extremes(trial, hard[i]);
}

void build_symbolic_views(struct trial *trial)
{
    if (trial->brief)
        return;

    const shunt_dim n = trial->n = shunt_graph_symbol(trial->graph, "n", 0, INT64_MAX);
    const shunt_dim m = trial->m = shunt_graph_symbol(trial->graph, "m", 0, INT64_MAX);
    const shunt_dim half = shunt_graph_dim(trial->graph, SHUNT_DIM_DIV, m, 2);
    const shunt_dim all = shunt_graph_dim(trial->graph, SHUNT_DIM_MUL, n, m);
    operand x = input(trial, SHUNT_F32, DIMS(n, m, 6));
    operand counts = input(trial, SHUNT_I32, DIMS(n, m));
    operand turned = node(trial, SHUNT_OP_TRANSPOSE, ON(x), WITH(INTS("axes", 1, 0, 2)));

    expect(trial, node(trial, SHUNT_OP_RESHAPE, ON(turned), WITH(INTS("dims", all, 6))),
           MATCH_EXACT, "a reshape of a transpose");
    expect(trial,
           node(trial, SHUNT_OP_SLICE, ON(x),
                WITH(INTS("starts", 0, half, 1), INTS("dims", n, half, 4))),
           MATCH_EXACT, "a slice from the middle");
    expect(trial,
           node(trial, SHUNT_OP_PAD, ON(x, input(trial, SHUNT_F32, SCALAR)),
                WITH(INTS("before", 0, n, 0), INTS("after", 1, 2, 0))),
           MATCH_EXACT, "a pad by a symbol");
    expect(trial,
           node(trial, SHUNT_OP_CONCAT, ON(x, input(trial, SHUNT_F32, DIMS(n, 1, 6)), x),
                WITH(INTS("axis", 1))),
           MATCH_EXACT, "a concat along a symbol");
    expect(trial,
           node(trial, SHUNT_OP_BROADCAST, ON(input(trial, SHUNT_F16, DIMS(n, 1, 3))),
                WITH(INTS("dims", n, m, 3))),
           MATCH_EXACT, "a broadcast to a symbol");
    expect(trial,
           node(trial, SHUNT_OP_GATHER, ON(constant(trial, SHUNT_F32, DIMS(9, 8)), counts), NULL),
           MATCH_EXACT, "an embedding");
    expect(trial,
           node(trial, SHUNT_OP_SCAN, ON(counts),
                WITH(INTS("kind", SHUNT_COMBINE_SUM), INTS("axis", 1))),
           MATCH_EXACT, "a running sum");
    expect(trial, node(trial, SHUNT_OP_SORT, ON(counts), NULL), MATCH_EXACT, "a sort");
    expect(trial, node(trial, SHUNT_OP_LAYER_NORM, ON(x, NULL, NULL), WITH(INTS("axis", 1))),
           MATCH_SUMS, "a layer norm");
}
