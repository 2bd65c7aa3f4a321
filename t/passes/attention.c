/* Each spelling of attention becomes one node, and each near miss stays as it was. */
#include "passes/rig.h"

#include <float.h>
#include <math.h>

enum scaling { ON_SCORES, ON_Q, ON_WHOLE_Q, ON_K, ON_BOTH, NEGATIVE };
enum keys { TRANSPOSED, HEADS_SPLIT, THROUGH_RESHAPES, GIVEN_TRANSPOSED, ONE_HEAD, ONE_BATCH };
enum masking { NO_MASK, ADDED, KEPT, FILLED, SCALED_AFTER, ENLARGING };
enum ending {
    PLAIN,
    GUARDED,
    GUARDED_WITH_ONE,
    ROWS_GUARDED,
    COLUMNS_GUARDED,
    MASK_ROWS_GUARDED,
    MASK_COLUMNS_GUARDED,
    OTHER_MASK_GUARDED,
    WRONG_AXIS,
    WEIGHTS_READ,
    SCORES_READ
};

struct spelling {
    const char *name;
    int nodes; /* left with the attention; 0 for a near miss */
    enum scaling scaling;
    enum keys keys;
    enum masking masking;
    double fill;
    enum ending ending;
};

static const struct spelling spellings[] = {
    {"scores over a constant", .nodes = 1},
    {"a scale on q", 1, .scaling = ON_Q},
    {"a scale on q, before its heads are split", 3, .scaling = ON_WHOLE_Q},
    {"a scale on k, before its transpose", 1, .scaling = ON_K},
    {"square roots of a computed scale on both", 1, .scaling = ON_BOTH},
    {"k split into heads and transposed in one step", 2, .keys = HEADS_SPLIT},
    {"k transposed through reshapes", 1, ON_BOTH, .keys = THROUGH_RESHAPES},
    {"k given transposed", 2, .keys = GIVEN_TRANSPOSED},
    {"one head of k and v for all of q", 1, .keys = ONE_HEAD},
    {"an added mask", 4, .masking = ADDED, .fill = -FLT_MAX},
    {"a guard after rows of minus infinity", 4, .masking = ADDED, -INFINITY, GUARDED},
    {"a guard that tests the scores' rows", 4, .masking = ADDED, -INFINITY, ROWS_GUARDED},
    {"a guard that tests their columns", .masking = ADDED, -INFINITY, COLUMNS_GUARDED},
    {"a guard that tests the mask's rows", 4, .masking = ADDED, -INFINITY, MASK_ROWS_GUARDED},
    {"a guard that tests its columns", .masking = ADDED, -INFINITY, MASK_COLUMNS_GUARDED},
    {"a guard that tests another mask", .masking = ADDED, -INFINITY, OTHER_MASK_GUARDED},
    {"no guard after rows of minus infinity", 4, .masking = ADDED, .fill = -INFINITY},
    {"scores kept by a condition", 4, .masking = KEPT, .fill = -FLT_MAX},
    {"scores filled by a condition", 4, .masking = FILLED, -INFINITY, GUARDED},
    {"a fill too mild to hide a key", .masking = FILLED, .fill = -2},
    {"a negative scale", .scaling = NEGATIVE},
    {"k shared across the batch", .keys = ONE_BATCH},
    {"a scale after the mask", .masking = SCALED_AFTER, .fill = -1},
    {"a mask larger than the scores", .masking = ENLARGING},
    {"a guard that gives one", .masking = ADDED, -INFINITY, GUARDED_WITH_ONE},
    {"a softmax over the queries", .ending = WRONG_AXIS},
    {"a second reader of the weights", .ending = WEIGHTS_READ},
    {"a second reader of the scores", .ending = SCORES_READ},
};

/* The lengths are equal, so that a wrong axis still has a valid shape. */
enum { BATCH = 2, HEADS = 3, LENGTH = 4, DEPTH = 4 };

static const shunt_value *transposed_keys(const struct spelling *spelling)
{
    const shunt_value *k = spelling->keys == HEADS_SPLIT
                               ? input(DIMS(BATCH, LENGTH, HEADS, DEPTH))
                               : input(DIMS(spelling->keys == ONE_BATCH ? 1 : BATCH,
                                            spelling->keys == ONE_HEAD ? 1 : HEADS, LENGTH, DEPTH));

    if (spelling->scaling == ON_K)
        k = WITH(MUL, k, 0.5);
    switch (spelling->keys) {
    case HEADS_SPLIT:
        return build_transpose(graph, k, DIMS(0, 2, 3, 1));
    case THROUGH_RESHAPES:
        k = build_reshape(graph, k, DIMS((shunt_dim)BATCH * HEADS, LENGTH, DEPTH));
        return build_reshape(graph, build_transpose(graph, k, DIMS(0, 2, 1)),
                             DIMS(BATCH, HEADS, DEPTH, LENGTH));
    case GIVEN_TRANSPOSED:
        return k;
    default:
        return build_transpose(graph, k, DIMS(0, 1, 3, 2));
    }
}

static const shunt_value *scores_of(const struct spelling *spelling)
{
    const shunt_value *q = input(DIMS(BATCH, HEADS, LENGTH, DEPTH));
    const shunt_value *k = transposed_keys(spelling);
    const shunt_value *root =
        UNARY(SQRT, BINARY(DIV, scalar(1), UNARY(SQRT, build_dim(graph, SHUNT_F32, DEPTH))));

    switch (spelling->scaling) {
    case ON_Q:
        return BINARY(MATMUL, BINARY(MUL, scalar(0.5), q), k);
    case ON_WHOLE_Q:
        q = WITH(MUL, input(DIMS(BATCH, LENGTH, (shunt_dim)HEADS * DEPTH)), 0.5);
        q = build_reshape(graph, q, DIMS(BATCH, LENGTH, HEADS, DEPTH));
        return BINARY(MATMUL, build_transpose(graph, q, DIMS(0, 2, 1, 3)), k);
    case ON_K:
        return BINARY(MATMUL, q, k);
    case ON_BOTH:
        return BINARY(MATMUL, BINARY(MUL, q, root), BINARY(MUL, k, root));
    default:
        return WITH(DIV, BINARY(MATMUL, q, k), spelling->scaling == NEGATIVE ? -2 : 2);
    }
}

static const shunt_value *masked(const struct spelling *spelling, const shunt_value *scores)
{
    /* With 12 rows of 4 keys, each hidden at a chance of 3 in 4, some rows are wholly hidden. */
    const shunt_value *random = input(DIMS(HEADS, LENGTH, LENGTH));
    const shunt_value *hidden = WITH(LESS, random, 0.5);
    const shunt_value *fill = scalar(spelling->fill);
    const shunt_value *mask = build_select(graph, hidden, fill, scalar(0));

    switch (spelling->masking) {
    case ADDED:
        return BINARY(ADD, mask, scores);
    case KEPT:
        return build_select(graph, WITH(LESS, random, -0.5), scores, fill);
    case FILLED:
        return build_select(graph, hidden, fill, scores);
    case SCALED_AFTER:
        return WITH(MUL, BINARY(ADD, scores, mask), 3);
    case ENLARGING:
        return BINARY(ADD, scores, input(DIMS(2, 1, 1, 1, LENGTH)));
    default:
        return scores;
    }
}

static const shunt_value *guarded_by_mask(const shunt_value *weights, enum ending ending)
{
    const shunt_value *sum = weights->info.producer->info.inputs[0];
    const shunt_value *mask = ending == OTHER_MASK_GUARDED ? input(DIMS(HEADS, LENGTH, LENGTH))
                                                           : sum->info.producer->info.inputs[0];
    const shunt_value *top =
        build_node(graph, SHUNT_OP_REDUCE, OPERANDS(mask),
                   ATTRIBUTES(ATTRIBUTE_INT("kind", SHUNT_COMBINE_MAX),
                              ATTRIBUTE_INT("axes", ending == MASK_COLUMNS_GUARDED ? 1 : 2)));

    return build_select(graph, WITH(EQUAL, top, -INFINITY), scalar(0), weights);
}

static void test_spelling(const struct spelling *spelling)
{
    rig_start();

    const enum ending ending = spelling->ending;
    const shunt_value *scores = scores_of(spelling);
    const shunt_value *weights = softmax(masked(spelling, scores), ending == WRONG_AXIS ? -2 : -1);
    const shunt_value *v = input(DIMS(BATCH, spelling->keys == ONE_HEAD ? 1 : HEADS, LENGTH, 5));

    if (ending == GUARDED || ending == GUARDED_WITH_ONE)
        weights = build_select(graph, UNARY(NOT, BINARY(EQUAL, weights, weights)),
                               scalar(ending == GUARDED_WITH_ONE), weights);
    if (ending == ROWS_GUARDED || ending == COLUMNS_GUARDED) {
        const shunt_value *tested = weights->info.producer->info.inputs[0];
        const shunt_value *seen = UNARY(NOT, WITH(EQUAL, tested, -INFINITY));

        seen = build_node(graph, SHUNT_OP_REDUCE, OPERANDS(seen),
                          ATTRIBUTES(ATTRIBUTE_INT("kind", SHUNT_COMBINE_MAX),
                                     ATTRIBUTE_INT("axes", ending == ROWS_GUARDED ? 3 : 2)));
        weights = build_select(graph, UNARY(NOT, seen), scalar(0), weights);
    }
    if (ending >= MASK_ROWS_GUARDED && ending <= OTHER_MASK_GUARDED)
        weights = guarded_by_mask(weights, ending);
    output(BINARY(MATMUL, weights, v));
    if (ending == WEIGHTS_READ || ending == SCORES_READ)
        output(ending == WEIGHTS_READ ? weights : UNARY(NEG, scores));
    expect_rewrite(SHUNT_OP_ATTENTION, spelling->nodes != 0, spelling->nodes ? spelling->nodes : -1,
                   spelling->name);
}

static void test_rank_three(void)
{
    rig_start();

    const shunt_value *k = build_transpose(graph, input(DIMS(3, 5, 4)), DIMS(0, 2, 1));
    const shunt_value *scores =
        BINARY(ADD, BINARY(MATMUL, input(DIMS(3, 2, 4)), k), input(DIMS(3, 1, 5)));

    output(BINARY(MATMUL, softmax(scores, -1), input(DIMS(3, 5, 6))));
    expect_rewrite(SHUNT_OP_ATTENTION, 1, -1, "rank 3, with a mask for each of the batch");
    tap_ok(count_op(optimised("attention"), SHUNT_OP_ATTENTION) == 0,
           "the rewrite can be disabled");
}

static void test_half_with_wide_softmax(void)
{
    rig_start();

    const shunt_value *x = build_cast(graph, input(DIMS(1, 2, 3, 3)), SHUNT_F16);
    const shunt_value *scores = build_cast(graph, BINARY(MATMUL, x, x), SHUNT_F32);
    const shunt_value *weights = build_cast(graph, softmax(scores, -1), SHUNT_F16);

    output(build_cast(graph, BINARY(MATMUL, weights, x), SHUNT_F32));

    const shunt_graph *result = optimised(NULL);

    tap_ok(count_op(result, SHUNT_OP_ATTENTION) == 1 && same_values(graph, result, 2e-3),
           "f16 with its softmax in f32");
}

/* Each head repeated in turn, or else all of them together. */
static const shunt_value *repeated_heads(shunt_dim heads, shunt_dim times, bool in_turn)
{
    const shunt_value *x = in_turn
                               ? build_broadcast(graph, input(DIMS(BATCH, heads, 1, LENGTH, DEPTH)),
                                                 DIMS(BATCH, heads, times, LENGTH, DEPTH))
                               : build_broadcast(graph, input(DIMS(BATCH, 1, heads, LENGTH, DEPTH)),
                                                 DIMS(BATCH, times, heads, LENGTH, DEPTH));

    return build_reshape(graph, x, DIMS(BATCH, heads * times, LENGTH, DEPTH));
}

static void test_groups(bool whole, bool in_turn, shunt_dim value_heads, const char *name)
{
    rig_start();

    const shunt_value *q = input(DIMS(BATCH, 6, LENGTH, DEPTH));
    const shunt_value *k = repeated_heads(2, 3, in_turn);
    const shunt_value *v = repeated_heads(value_heads, 6 / value_heads, in_turn);
    const shunt_value *scores = BINARY(MATMUL, q, build_transpose(graph, k, DIMS(0, 1, 3, 2)));

    output(whole ? build_node(graph, SHUNT_OP_ATTENTION, OPERANDS(q, k, v), 0, NULL)
                 : BINARY(MATMUL, softmax(scores, -1), v));
    expect_rewrite(SHUNT_OP_BROADCAST, in_turn && value_heads == 2 ? 0 : 2, -1, name);
}

static void test_rotary(shunt_dim negated_start, shunt_dim kept_start, shunt_dim depth,
                        const char *name)
{
    rig_start();

    const shunt_value *x = input(DIMS(BATCH, HEADS, LENGTH, depth));
    const shunt_value *negated = UNARY(NEG, build_slice(graph, x, 3, negated_start, 3));

    output(build_node(graph, SHUNT_OP_CONCAT,
                      OPERANDS(negated, build_slice(graph, x, 3, kept_start, 3)),
                      ATTRIBUTES(ATTRIBUTE_INT("axis", 3))));
    expect_rewrite(SHUNT_OP_CONCAT, negated_start != 3 || kept_start || depth != 6, -1, name);
}

int main(void)
{
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        test_spelling(&spellings[i]);
    test_rank_three();
    test_half_with_wide_softmax();
    test_groups(false, true, 2, "repeated heads become groups");
    test_groups(true, true, 2, "and so they do before an attention node");
    test_groups(false, false, 2, "heads that are tiled are no groups");
    test_groups(true, true, 3, "nor are keys and values that repeat differently");
    test_rotary(3, 0, 6, "swapped halves need no concat");
    test_rotary(0, 3, 6, "halves in their own order keep it");
    test_rotary(3, 0, 8, "and so do parts that are not halves");
    return rig_done();
}
