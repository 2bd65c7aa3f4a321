/* Result types, defaults and refusals. */
#include "graph/sketch.h"

#define INTS(name, ...) ((shunt_attribute){name, SHUNT_ATTRIBUTE_INTS, DIMS(__VA_ARGS__)})
#define F32(...) floats(DIMS(__VA_ARGS__))
#define NODE(op, operands, ...) build_node(sketch, SHUNT_OP_##op, operands, ATTRIBUTES(__VA_ARGS__))
#define PLAIN(op, ...) build_node(sketch, SHUNT_OP_##op, OPERANDS(__VA_ARGS__), 0, NULL)

static const shunt_value *max_pool(shunt_dim size, int window, int stride, int padding)
{
    return NODE(POOL, OPERANDS(F32(1, 1, size)), INTS("kind", SHUNT_COMBINE_MAX),
                INTS("window", window), INTS("strides", stride), INTS("before", padding),
                INTS("after", padding), INTS("ceil", 1));
}

static void test_result_types(void)
{
    const shunt_dim n = symbol("n");
    const shunt_value *x = F32(n, 3, 4);
    const shunt_value *indices = typed(SHUNT_I32, DIMS(5, 6));

    has_type(PLAIN(LESS, F32(n, 1, 4), F32(3, 1)), "bool[n, 3, 4]", "comparisons broadcast");
    has_type(PLAIN(MATMUL, F32(2, 1, 7, 3), x), "f32[2, n, 7, 4]", "matmul broadcasts batches");
    has_type(NODE(TRANSPOSE, OPERANDS(x), INTS("axes", -1, 0, 1)), "f32[4, n, 3]", "transpose");
    has_type(NODE(CONCAT, OPERANDS(x, x, F32(1, 3, 4)), INTS("axis", 0)), "f32[2*n + 1, 3, 4]",
             "concat adds lengths");
    has_type(NODE(GATHER, OPERANDS(x, indices), INTS("axis", 1)), "f32[n, 5, 6, 4]", "gather");
    has_type(NODE(PAD, OPERANDS(x, floats(0, NULL)), INTS("after", 1, n, 0)),
             "f32[n + 1, n + 3, 4]", "pad");
    has_type(NODE(WINDOW, OPERANDS(F32(10, 2)), INTS("axis", 0), INTS("length", 3),
                  INTS("stride", 2), INTS("dilation", 2)),
             "f32[3, 2, 3]", "window counts those that fit");
    has_type(PLAIN(SORT, x), "i64[n, 3, 4]", "sort gives positions");
    has_type(NODE(CONV, OPERANDS(F32(1, 6, 224, n), F32(8, 3, 7, 7)), INTS("groups", 2),
                  INTS("strides", 2, 2), INTS("before", 3, 3), INTS("after", 3, 3)),
             "f32[1, 8, 112, (n + 1)/2]", "a strided conv halves, rounding up");
    has_type(max_pool(6, 3, 2, 0), "f32[1, 1, 3]", "with ceil, a last window overhangs");
    has_type(max_pool(3, 2, 2, 1), "f32[1, 1, 2]", "but not if it would start in the padding");

    const shunt_value *reduced =
        NODE(REDUCE, OPERANDS(x), INTS("kind", SHUNT_COMBINE_SUM), INTS("axes", -1, 0));
    const shunt_value *attended =
        PLAIN(ATTENTION, F32(n, 4, 5, 16), F32(n, 2, 7, 16), F32(n, 2, 7, 8));

    if (has_type(reduced, "f32[1, 3, 1]", "reduce keeps its axes"))
        tap_ok(node_ints(reduced->info.producer, "axes", NULL)[1] == 2,
               "axes are read back ascending and not negative");
    if (has_type(attended, "f32[n, 4, 5, 8]", "attention takes grouped heads")) {
        const shunt_node *node = attended->info.producer;

        tap_ok(node_float(node, "scale") == 0.25 && node->info.attribute_count == 4,
               "defaults are filled in");
        tap_ok(node->info.input_count == 4 && !node->info.inputs[3], "an absent operand is NULL");
    }
    sketch_start(NULL);
}

static void test_refusals(void)
{
    sketch->origin = "residual";
    PLAIN(ADD, F32(2), F32(3));
    tap_ok(!F32(1) && !symbol("n"), "after a failure, later calls give nothing");
    was_refused("add node \"residual\" on f32[2], f32[3]: ", "the first failure names its node");
    PLAIN(ADD, F32(2), typed(SHUNT_F16, DIMS(2)));
    was_refused("operand 1 is f16", "mixed dtypes");
    PLAIN(EXP, typed(SHUNT_I32, DIMS(2)));
    was_refused("takes floats, not i32", "a dtype that the op lacks");
    PLAIN(ADD, F32(2));
    was_refused("it has 1 operands", "too few operands");
    PLAIN(ADD, F32(2), NULL);
    was_refused("operand 1 is missing", "a NULL operand");
    build_unary(sketch, (shunt_op)(SHUNT_OP_LAST + 1), F32(2));
    was_refused("unknown op", "an op from a newer header");
    NODE(SOFTMAX, OPERANDS(F32(2)), INTS("axes", 0));
    was_refused("no attribute \"axes\"", "a misspelt attribute");
    NODE(SOFTMAX, OPERANDS(F32(2)), INTS("axis", -2));
    was_refused("-2 is not an axis", "an axis out of range");
    NODE(SOFTMAX, OPERANDS(F32(2)), ATTRIBUTE_FLOAT("axis", 0));
    was_refused("takes integers", "an attribute of the wrong type");
    PLAIN(RESHAPE, F32(2));
    was_refused("\"dims\": it is required", "a missing attribute");
    NODE(TRANSPOSE, OPERANDS(F32(2, 3)), INTS("axes", 1, 1));
    was_refused("named twice", "a transpose that is no permutation");
    build_reshape(sketch, F32(2, 3), DIMS(7));
    was_refused("element counts differ: 6 and 7", "a reshape that changes the count");
    build_slice(sketch, F32(5), 0, 3, 3);
    was_refused("past the end", "a slice past the end");
    NODE(SLICE, OPERANDS(F32(5)), INTS("starts", 1), INTS("steps", -1), INTS("dims", 3));
    was_refused("before the start", "a reversed slice past the start");
    PLAIN(MATMUL, F32(2, 3), F32(4, 2));
    was_refused("inner dims differ", "a matmul that does not chain");
    PLAIN(CONV, F32(1, 4, 9), F32(2, 3, 3));
    was_refused("channels", "a conv with the wrong channels");
    PLAIN(CONV, F32(1, 3, 2), F32(2, 3, 7));
    was_refused("window is longer", "a conv larger than its input");
    PLAIN(ATTENTION, F32(1, 3, 5, 8), F32(1, 2, 5, 8), F32(1, 2, 5, 8));
    was_refused("whole groups", "heads that make no groups");
    build_broadcast(sketch, F32(1), DIMS(INT64_C(1) << 40, INT64_C(1) << 40));
    was_refused("overflows", "a result too large to count");
    F32(-1);
    was_refused("negative length", "a negative dim");
    NODE(CONV, OPERANDS(F32(1, 1, 9), F32(1, 1, 3)), INTS("before", symbol("n")));
    tap_ok(sketch->needs_shape, "a symbol where a number is needed asks for fixed symbols");
    was_refused("must be a number, not n", "and says so");
}

static void test_guards(void)
{
    const shunt_dim a = symbol("a");
    const shunt_dim b = symbol("b");
    const shunt_value *x = F32(a, 4);
    const shunt_value *y = F32(b, 4);
    const shunt_value *sum = PLAIN(ADD, x, y);
    shunt_graph *copy;

    has_type(PLAIN(RELU, y), "f32[a, 4]", "a broadcast unifies two symbols");
    tap_ok(value_same_dims(sum->info.producer->info.inputs[1], sum),
           "the node's operands have its result's dims");
    shunt_graph_output(sketch, "sum", sum);
    tap_ok(graph_duplicate(sketch, &copy) == SHUNT_OK && copy->info.node_count == 1,
           "a copy needs no reshape for that");
    tap_ok(copy && copy->info.inputs[1]->declared[0] == b, "and keeps the declared dims");
    graph_destroy(copy);

    build_slice(sketch, x, 0, 2, apply(SHUNT_DIM_SUB, a, 2));
    tap_ok(check_guards(DIMS(2, 2)) == SHUNT_OK, "a shape that keeps the guards passes");
    check_guards(DIMS(3, 1));
    tap_contains(shunt_error_message(), "b (1) must equal a (3)", "one that breaks one is named");
    tap_ok(check_guards(DIMS(1, 1)) == SHUNT_ERROR_ARGUMENT, "a size may not turn out negative");
}

int main(void)
{
    sketch_start(NULL);
    test_result_types();
    test_refusals();
    test_guards();
    return sketch_done();
}
