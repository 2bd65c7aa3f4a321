/* Copies, pruning, lifetimes, custom ops and shapes from inputs. */
#include "graph/sketch.h"

#include <stdlib.h>
#include <string.h>

static void count_release(void *counter)
{
    ++*(int *)counter;
}

static void test_copies(void)
{
    int released = 0;
    shunt_graph *copy;

    sketch_start(&(struct graph_hooks){.context = &released, .release = count_release});
    graph_defer(sketch, count_release, &released);

    const shunt_value *x = floats(DIMS(3));
    const shunt_value *half = build_scalar(sketch, SHUNT_F32, 0.5);
    const uint64_t identity = half->identity;
    const shunt_value *product = build_binary(sketch, SHUNT_OP_MUL, x, half);

    build_with_scalar(sketch, SHUNT_OP_ADD, build_unary(sketch, SHUNT_OP_EXP, x), 1);
    shunt_graph_output(sketch, "product", product);
    shunt_graph_output(sketch, "again", product);
    shunt_graph_output(sketch, "input", x);
    shunt_graph_output(sketch, "half", half);
    if (graph_duplicate(sketch, &copy) != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
    sketch_start(NULL);

    const shunt_value *const *outputs = copy->info.outputs;

    tap_ok(copy->info.node_count == 1 && copy->info.value_count == 3, "dead nodes are removed");
    tap_ok(outputs[2]->reader_count == 1 && !outputs[2]->readers->next, "with their readings");
    tap_ok(outputs[0] == outputs[1] && outputs[2] == copy->info.inputs[0] &&
               strcmp(copy->output_names[1], "again") == 0,
           "an output may repeat, or be an input");
    tap_ok(constant_float(outputs[3], 0) == 0.5 && outputs[3]->identity == identity && !released,
           "a copy's constants outlive the original");
    build_unary(sketch, SHUNT_OP_EXP, outputs[0]);
    was_refused("another graph", "a value of another graph is refused");
    graph_destroy(copy);
    tap_ok(released == 2, "the hooks are released with the last graph");
}

static void test_depth(void)
{
    enum { DEPTH = 100000 };
    const shunt_value *x = floats(DIMS(symbol("n")));
    shunt_graph *copy;

    for (int i = 0; i < DEPTH; i++)
        x = build_unary(sketch, SHUNT_OP_NEG, x);
    shunt_graph_output(sketch, "y", x);
    tap_ok(graph_duplicate(sketch, &copy) == SHUNT_OK && copy->info.node_count == DEPTH,
           "a very deep graph is built and copied");
    graph_destroy(copy);
    sketch->sealed = true;
    build_unary(sketch, SHUNT_OP_NEG, x);
    was_refused("no more", "a sealed graph takes no nodes");
}

static bool knows_pair(void *context, const char *type)
{
    (void)context;
    return strcmp(type, "test::Pair") == 0;
}

static shunt_status infer_pair(void *context, const shunt_graph *graph, const shunt_node_info *node,
                               shunt_result_fn *result, void *user)
{
    (void)context;
    (void)graph;
    result(user, 0, SHUNT_F32, 0, NULL);
    result(user, 1, SHUNT_I32, 1, node->inputs[0]->info.dims);
    return SHUNT_OK;
}

static const shunt_value *second_of_custom(const char *type, size_t output_count)
{
    const shunt_value *outputs[3];

    sketch_start(&(struct graph_hooks){.knows_custom = knows_pair, .infer_custom = infer_pair});
    shunt_graph_node(sketch,
                     &(shunt_node_info){.size = sizeof(shunt_node_info),
                                        .type = type,
                                        .input_count = 1,
                                        .inputs = (const shunt_value *[]){floats(DIMS(7))},
                                        .output_count = output_count},
                     outputs);
    return outputs[1];
}

static void test_custom(void)
{
    has_type(second_of_custom("test::Pair", 2), "i32[7]", "a backend's rule types a custom op");
    second_of_custom("test::Pair", 3);
    was_refused("no valid result 2", "a rule that leaves a result out is caught");
    second_of_custom("test::Other", 2);
    was_refused("test::Other", "an unknown custom op is named");
}

static const char *refusal_of(const shunt_value *input, size_t rank, const int64_t *dims)
{
    shunt_shape *shape;
    uint64_t bytes;
    const bool refused =
        shape_create(sketch, &shape) || shape_take_input(shape, input, rank, dims) ||
        shape_check_input(shape, input, dims) || shape_value_bytes(shape, input, &bytes);

    free(shape);
    return refused ? shunt_error_message() : "";
}

static void test_shapes(void)
{
    const shunt_dim n = symbol("n");
    const shunt_value *x = floats(DIMS(n, n, shunt_graph_symbol(sketch, "m", 1, 8), 3));
    const int64_t huge = INT64_C(1) << 40;

    is_text(refusal_of(x, DIMS(0, 0, 8, 3)), "", "an input within its declaration is taken");
    tap_contains(refusal_of(x, DIMS(2, 2)),
                 "\"x0\" has shape [2, 2], but the model takes [n, n, m, 3]",
                 "a wrong rank names the input and both shapes");
    tap_contains(refusal_of(x, DIMS(2, 2, 1, 4)), "axis 3 must be 3", "a wrong fixed dim");
    tap_contains(refusal_of(x, DIMS(2, 5, 1, 3)), "axis 1 must be 2", "a symbol with two values");
    tap_contains(refusal_of(x, DIMS(2, 2, 9, 3)), "at most 8", "a symbol past its bound");
    tap_contains(refusal_of(x, DIMS(huge, huge, 1, 3)), "overflows", "a size past 64 bits");
    tap_contains(refusal_of(floats(DIMS(apply(SHUNT_DIM_MUL, n, 2))), DIMS(4)),
                 "no input has \"n\"", "a symbol that no input gives");
}

int main(void)
{
    test_copies();
    test_depth();
    test_custom();
    test_shapes();
    return sketch_done();
}
