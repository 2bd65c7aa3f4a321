/* Shape arithmetic and identities in the builder. */
#include "graph/sketch.h"

#define I64(...) integers(DIMS(__VA_ARGS__))
#define BINARY(op, a, b) build_binary(sketch, SHUNT_OP_##op, a, b)

static const shunt_value *shape_of(size_t count, const shunt_dim *dims)
{
    return build_node(sketch, SHUNT_OP_DIM, 0, NULL, 1, &ATTRIBUTE_INTS("values", count, dims));
}

static const shunt_value *along(shunt_op op, int axis, const shunt_value *a, const shunt_value *b)
{
    return build_node(sketch, op, OPERANDS(a, b), ATTRIBUTES(ATTRIBUTE_INT("axis", axis)));
}

static void holds(const shunt_value *value, const char *text, const char *name)
{
    const shunt_dim *dims;
    size_t count;

    if (graph_dims_of(sketch, value, &dims, &count) == SHUNT_OK)
        is_text(dims_text(sketch->dims, &sketch->arena, count, dims), text, name);
    else
        is_text(shunt_error_message(), text, name);
}

static bool stays(const shunt_value *value, shunt_op op)
{
    return value && value->info.producer && value->info.producer->info.op == op && !value->contents;
}

static void test_exporter_chain(void)
{
    const shunt_dim batch = symbol("batch");
    const shunt_dim length = symbol("length");
    const shunt_value *shape = shape_of(DIMS(batch, length, 768));
    const shunt_value *joined =
        along(SHUNT_OP_CONCAT, 0, along(SHUNT_OP_GATHER, 0, shape, I64(0, -2)), I64(-1));
    const shunt_value *target =
        build_select(sketch, BINARY(EQUAL, joined, I64(-1)), I64(1), joined);
    const shunt_value *narrow = build_cast(sketch, target, SHUNT_I32);

    holds(target, "[batch, length, 1]", "an exporter's expand chain folds");
    holds(build_reduce(sketch, SHUNT_COMBINE_PRODUCT, shape, 0, 1), "[768*batch*length]",
          "a product of dims folds");
    holds(BINARY(DIV, shape, I64(-2)), "[-(batch/2), -(length/2), -384]",
          "division rounds towards zero");
    holds(build_reshape(sketch, build_dim(sketch, SHUNT_I64, length), DIMS(1)), "[length]",
          "a scalar dim that is unsqueezed is still known");
    holds(narrow, "[batch, length, 1]", "dims pass through i32");
    tap_ok(check_guards(DIMS(1, INT64_C(1) << 31)) != SHUNT_OK, "provided that they fit");
    tap_ok(stays(BINARY(EQUAL, shape, I64(1)), SHUNT_OP_EQUAL), "an undecided comparison stays");
    tap_ok(stays(build_cast(sketch, shape, SHUNT_U8), SHUNT_OP_CAST), "so does a cast that wraps");
    shunt_graph_output(sketch, "target", target);
    tap_ok(graph_prune(sketch) == SHUNT_OK && sketch->info.node_count == 1 &&
               sketch->info.nodes[0]->info.op == SHUNT_OP_DIM,
           "one dim node is all that survives");
}

static void test_constants(void)
{
    const shunt_value *matrix = build_reshape(sketch, build_iota(sketch, 6), DIMS(2, 3));
    const shunt_value *extreme = I64(INT64_MIN + 1, INT64_MAX);

    holds(build_transpose(sketch, matrix, DIMS(1, 0)), "[0, 3, 1, 4, 2, 5]", "transpose");
    holds(build_slice(sketch, matrix, 1, 1, 2), "[1, 2, 4, 5]", "slice");
    holds(along(SHUNT_OP_GATHER, 1, matrix, I64(2, 0)), "[2, 0, 5, 3]", "gather on an inner axis");
    holds(along(SHUNT_OP_CONCAT, 1, matrix, build_slice(sketch, matrix, 1, 0, 1)),
          "[0, 1, 2, 0, 3, 4, 5, 3]", "concat on an inner axis");
    holds(build_reduce(sketch, SHUNT_COMBINE_SUM, matrix, 0, 1), "[3, 5, 7]", "a sum of rows");
    holds(BINARY(SUB, matrix, I64(1, 2, 3)), "[-1, -1, -1, 2, 2, 2]", "operands broadcast");
    holds(BINARY(DIV, I64(7, -7, 7, 7), I64(2, 2, -2, 0)), "[3, -3, -3, 0]", "quotients");
    holds(BINARY(REM, I64(7, -7, 7, 7), I64(2, 2, -2, 0)), "[1, -1, 1, 0]", "remainders");
    holds(extreme, "[-4611686018427387904, 9223372036854775807]", "extremes are clamped as dims");
    tap_ok(stays(build_slice(sketch, extreme, 0, 0, 1), SHUNT_OP_SLICE), "but never as data");
    tap_ok(stays(BINARY(ADD, I64(INT64_MAX), I64(1)), SHUNT_OP_ADD), "an overflow stays to wrap");
    tap_ok(stays(along(SHUNT_OP_GATHER, 0, matrix, I64(2)), SHUNT_OP_GATHER),
           "an index out of range stays");
}

static void test_identities(void)
{
    const shunt_value *x = floats(DIMS(symbol("n"), 3, 3));
    const shunt_value *turned = build_transpose(sketch, x, DIMS(1, 2, 0));
    const shunt_value *flat = build_reshape(sketch, x, DIMS(x->info.dims[0], 9));
    void *data;
    const shunt_value *weight = graph_new_constant(sketch, "w", SHUNT_F32, DIMS(64, 64), &data);
    const shunt_value *vector = build_reshape(sketch, weight, DIMS(4096));

    tap_ok(build_cast(sketch, x, SHUNT_F32) == x && build_slice(sketch, x, 1, 0, 3) == x &&
               build_broadcast(sketch, x, 3, x->info.dims) == x,
           "a node that changes nothing is not added");
    tap_ok(build_reshape(sketch, flat, 3, x->info.dims) == x, "reshapes cancel");
    tap_ok(build_transpose(sketch, turned, DIMS(2, 0, 1)) == x, "inverse transposes cancel");
    has_type(build_transpose(sketch, turned, DIMS(1, 2, 0)), "f32[3, n, 3]", "others compose");
    tap_ok(stays(build_transpose(sketch, x, DIMS(0, 2, 1)), SHUNT_OP_TRANSPOSE),
           "a transpose that keeps the dims is no identity");
    tap_ok(vector->info.data == data && vector->identity == weight->identity,
           "a reshaped constant shares its data");
    tap_ok(stays(build_transpose(sketch, weight, DIMS(1, 0)), SHUNT_OP_TRANSPOSE),
           "no other view of a weight is folded");
}

/* Knows only the square root of an f32 scalar. */
static shunt_status evaluate_root(void *context, shunt_graph *graph, void *const *outputs)
{
    const shunt_node_info *node = &graph->info.nodes[0]->info;

    (void)context;
    if (graph->info.node_count != 1 || node->op != SHUNT_OP_SQRT)
        return fail(SHUNT_ERROR_UNSUPPORTED, "not one square root");
    *(float *)outputs[0] = __builtin_sqrtf((float)constant_float(node->inputs[0], 0));
    return SHUNT_OK;
}

static void test_specialising(void)
{
    const shunt_tensor given = {.size = sizeof given,
                                .dtype = SHUNT_I64,
                                .rank = 1,
                                .dims = (int64_t[]){2},
                                .data = (int64_t[]){4, 5}};
    const shunt_dim *dims;
    const double *numbers;
    size_t count;

    sketch_start(&(struct graph_hooks){.evaluate = evaluate_root});
    build_unary(sketch, SHUNT_OP_EXP, floats(0, NULL));
    tap_ok(graph_floats_of(sketch,
                           build_unary(sketch, SHUNT_OP_SQRT, build_scalar(sketch, SHUNT_F32, 9)),
                           &numbers, &count) == SHUNT_OK &&
               count == 1 && numbers[0] == 3,
           "float constants are evaluated through the hook, alone");

    const shunt_value *sizes = typed(SHUNT_I64, DIMS(2));

    graph_dims_of(sketch, BINARY(ADD, sizes, I64(1)), &dims, &count);
    tap_ok(sketch->needs_inputs && sizes->needed && !sketch->info.inputs[0]->needed,
           "the inputs that decide a shape are recorded");
    was_refused("the data of input \"x1\"", "and named");

    graph_fix_input(sketch, "x0", &given);
    graph_bound_symbol(sketch, "n", 2, 2);
    holds(BINARY(ADD, typed(SHUNT_I64, DIMS(symbol("n"))), shape_of(DIMS(symbol("n")))), "[6, 7]",
          "fixed inputs and symbols are numbers");
    tap_ok(sketch->info.input_count == 1, "a fixed input is still an input");
}

int main(void)
{
    sketch_start(NULL);
    test_exporter_chain();
    sketch_start(NULL);
    test_constants();
    test_identities();
    test_specialising();
    return sketch_done();
}
