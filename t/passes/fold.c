/* Merging, joining casts, and constant folding. */
#include "graph/family.h"
#include "passes/rig.h"

static void test_merging(void)
{
    rig_start();

    const shunt_value *x = input(DIMS(3, 3));

    UNARY(SIN, x);
    output(BINARY(ADD, UNARY(EXP, WITH(MUL, x, 2)), UNARY(EXP, WITH(MUL, x, 2))));
    expect_rewrite(SHUNT_OP_EXP, 1, 3, "repeated nodes merge, and dead ones go");
    tap_ok(count_op(optimised("merge"), SHUNT_OP_EXP) == 2, "merging can be disabled");

    rig_start();
    x = input(DIMS(3, 3));
    output(BINARY(ADD, softmax(x, 0), softmax(x, 1)));
    output(BINARY(SUB, BINARY(DIV, x, scalar(0.0)), BINARY(DIV, x, scalar(-0.0))));
    expect_rewrite(SHUNT_OP_DIV, 2, 6, "nodes that differ in an attribute or a zero's sign do not");
}

static void test_joining(void)
{
    rig_start();

    const shunt_value *x = build_cast(graph, input(DIMS(9)), SHUNT_F64);

    output(UNARY(NEG, build_cast(graph, x, SHUNT_F32)));
    expect_rewrite(SHUNT_OP_CAST, 0, 1, "a cast to a wider float and back is nothing");

    rig_start();
    output(build_cast(graph, build_cast(graph, input(DIMS(9)), SHUNT_F16), SHUNT_F32));
    expect_rewrite(SHUNT_OP_CAST, 2, 2, "a cast to a narrower float and back stays");
}

static size_t evaluations;

static const shunt_status *forced_status;
static const struct graph_hooks *true_hooks;

static shunt_status count_evaluation(void *user, shunt_graph *work, void *const *results)
{
    evaluations++;
    return forced_status ? *forced_status : true_hooks->evaluate(user, work, results);
}

static size_t nodes_after(const shunt_status *forced)
{
    const struct graph_hooks hooks = *graph->hooks;
    shunt_graph *result;

    forced_status = forced;
    true_hooks = &hooks;
    graph->family->hooks.evaluate = count_evaluation;

    const shunt_status status = passes_optimise(graph, &(struct pass_options){0}, &result);

    graph->family->hooks = hooks;
    true_hooks = NULL;
    if (status != SHUNT_OK)
        return 0;

    const size_t count = result->info.node_count;

    graph_destroy(result);
    return count;
}

static void test_folding(void)
{
    rig_start();

    const shunt_value *x = BINARY(ADD, input(DIMS(4)), UNARY(EXP, UNARY(NEG, weight(DIMS(4)))));

    output(BINARY(MUL, x, UNARY(SIN, weight(DIMS(4)))));
    expect_rewrite(SHUNT_OP_EXP, 0, 2, "constants fold");
    tap_ok(nodes_after(NULL) == 2 && evaluations == 1, "all in one evaluation");
    tap_ok(optimised("*")->info.node_count == 5, "disabling every rewrite leaves them");
    tap_ok(nodes_after(&(shunt_status){SHUNT_ERROR_UNAVAILABLE}) == 5,
           "with nothing to evaluate them, they stay");
    tap_ok(nodes_after(&(shunt_status){SHUNT_ERROR_MEMORY}) == 0, "another failure is passed on");

    rig_start();
    x = build_transpose(graph, weight(DIMS(200, 100)), DIMS(1, 0));
    output(BINARY(MATMUL, input(DIMS(1, 100)), x));
    expect_rewrite(SHUNT_OP_TRANSPOSE, 1, 2, "a view of a large weight stays");

    rig_start();
    x = BINARY(MUL, UNARY(EXP, weight(DIMS(200, 1))), weight(DIMS(1, 200)));
    output(BINARY(ADD, input(DIMS(200)), x));
    expect_rewrite(SHUNT_OP_EXP, 0, 2, "a large outer product stays, but its operands fold");

    rig_start();

    void *data;

    x = graph_new_constant(graph, "", SHUNT_I8, DIMS(200, 200), &data);
    output(BINARY(ADD, input(DIMS(200)), WITH(MUL, build_cast(graph, x, SHUNT_F32), 0.5)));
    expect_rewrite(SHUNT_OP_CAST, 1, 3, "a large weight is not widened");

    rig_start();
    x = build_slice(graph, weight(DIMS(8)), 0, shunt_graph_symbol(graph, "start", 0, 4), 4);
    output(UNARY(EXP, x));
    tap_ok(optimised(NULL)->info.node_count == 2, "a slice from a symbolic start stays");
}

int main(void)
{
    test_merging();
    test_joining();
    test_folding();
    return rig_done();
}
