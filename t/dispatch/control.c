/* Branches, loops and measured sizes, on devices that the host cannot address. */
#include "dispatch/fixture.h"
#include "graph/build.h"

#include <string.h>

static float x[] = {1, -2, 3, -4};
static const int64_t dims[] = {2, 2};

static shunt_dim count_input(shunt_graph *graph)
{
    return graph_measure(graph, shunt_graph_input(graph, "count", SHUNT_I64, 0, NULL));
}

static shunt_status run_with(shunt_session *session, int64_t count)
{
    const shunt_tensor input = host_tensor(x, dims);
    const shunt_tensor scalar = {.size = sizeof scalar, .dtype = SHUNT_I64, .data = &count};

    must(shunt_session_bind_input(session, "x", &input));
    must(shunt_session_bind_input(session, "count", &scalar));
    return shunt_session_run(session);
}

static float last_of(shunt_session *session, const char *name)
{
    const shunt_tensor *tensor = shunt_session_output(session, name);
    int64_t count = 1;

    for (size_t axis = 0; axis < tensor->rank; axis++)
        count *= tensor->dims[axis];
    return ((const float *)tensor->data)[count - 1];
}

static const shunt_value *carried_input(shunt_graph *body, const shunt_value *like)
{
    shunt_graph_input(body, "trip", SHUNT_I64, 0, NULL);
    return shunt_graph_input(body, "carried", like->info.dtype, like->info.rank, like->info.dims);
}

/* Adds x to -x, `count` times. "sum" is the last sum, and "all" stacks their magnitudes. */
static shunt_session *summing_session(shunt_context *context)
{
    const shunt_value *input;
    const shunt_value *results[2];
    shunt_graph *graph = start_graph(context, &input);
    const shunt_dim count = count_input(graph);
    const shunt_value *first = build_unary(graph, SHUNT_OP_NEG, input);
    shunt_graph *body = graph_body(graph);
    const shunt_value *sum = build_binary(body, SHUNT_OP_ADD, carried_input(body, input), input);
    const shunt_control loop = {sizeof loop, SHUNT_CONTROL_LOOP, "loop", count, body, NULL, 1,
                                &first};

    shunt_graph_output(body, "sum", sum);
    shunt_graph_output(body, "size", build_unary(body, SHUNT_OP_ABS, sum));
    must(graph_control(graph, &loop, results));
    shunt_graph_output(graph, "sum", results[0]);
    shunt_graph_output(graph, "all", results[1]);
    return session_of(graph);
}

static uint64_t preparations(const shunt_context *context)
{
    return shunt_context_counter(context, SHUNT_COUNT_ALLOCATIONS) +
           shunt_context_counter(context, SHUNT_COUNT_COMPILES) +
           shunt_context_counter(context, SHUNT_COUNT_BINDS);
}

static void count_segment(void *user, const shunt_span *span)
{
    *(int *)user += strcmp(span->category, "segment") == 0;
}

static void test_loop(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "near", "dispatch.fallback", "error");
    shunt_session *session = summing_session(context);
    float sum[4] = {0};
    const shunt_tensor bound = host_tensor(sum, dims);
    float all[4];
    const shunt_tensor one_trip = {.size = sizeof one_trip,
                                   .dtype = SHUNT_F32,
                                   .rank = 3,
                                   .dims = (const int64_t[]){1, 2, 2},
                                   .data = all};
    int segments = 0;

    must(run_with(session, 50));
    tap_ok(last_of(session, "sum") == -4 * 49 && last_of(session, "all") == 4 * 49 &&
               shunt_session_output(session, "all")->dims[0] == 50,
           "a loop carries one value and stacks another");

    const uint64_t prepared = preparations(context);
    const uint64_t downloads = shunt_context_counter(context, SHUNT_COUNT_DOWNLOADS);

    must(run_with(session, 50));
    tap_ok(preparations(context) == prepared, "a second run allocates, compiles and binds nothing");
    tap_ok(shunt_context_counter(context, SHUNT_COUNT_DOWNLOADS) == downloads + 2,
           "and only its two outputs leave the device");
    must(shunt_session_bind_output(session, "sum", &bound));
    must(run_with(session, -1));
    tap_ok(sum[3] == 4 && shunt_session_output(session, "all")->dims[0] == 0,
           "with no trips, a bound output gets the first value");
    must(shunt_session_bind_output(session, "all", &one_trip));
    tap_contains(run_with(session, 3) ? shunt_error_message() : "", "output \"all\" is bound as",
                 "a bound output must have the shape that the run finds");
    must(shunt_session_bind_output(session, "all", NULL));

    int64_t three = 3;
    const shunt_tensor count = {.size = sizeof count, .dtype = SHUNT_I64, .data = &three};

    must(shunt_session_bind_input(session, "count", &count));
    must(shunt_session_profile(session, count_segment, &segments));
    tap_ok(sum[3] == -8 && segments == 1 + 3 + 1, "a profile has a segment for each trip");
    shunt_session_destroy(session);
    shunt_context_destroy(context);
}

static void test_split_body(void)
{
    shunt_context *context =
        CONTEXT("dispatch.backends", "near, far", "backend.near.deny_ops", "abs");
    shunt_session *session = summing_session(context);
    size_t far = 0;
    shunt_report *plan;

    must(run_with(session, 6));
    must(shunt_report_plan(session, &plan));
    for (size_t i = 0; plan->segments[i]; i++)
        far += strcmp(plan->segments[i]->backend, "far") == 0;
    tap_ok(far == 1 && last_of(session, "all") == 20, "a body is partitioned like any graph");
    shunt_report_destroy(plan);
    shunt_session_destroy(session);
    shunt_context_destroy(context);
}

/* The branch that is taken for a count above 0 needs x to have that many rows. */
static void test_branch(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "near");
    const shunt_value *input;
    const shunt_value *result;
    shunt_graph *graph = start_graph(context, &input);
    const shunt_dim count = count_input(graph);
    const shunt_control branch = {sizeof branch,     SHUNT_CONTROL_IF,  "if", count,
                                  graph_body(graph), graph_body(graph), 0,    NULL};

    shunt_graph_output(branch.body, "y", build_reshape(branch.body, input, DIMS(count, 2)));
    shunt_graph_output(branch.otherwise, "y", build_unary(branch.otherwise, SHUNT_OP_NEG, input));
    must(graph_control(graph, &branch, &result));
    shunt_graph_output(graph, "y", result);

    shunt_session *session = session_of(graph);

    tap_ok(run_with(session, 0) == SHUNT_OK && last_of(session, "y") == 4,
           "the guards of a branch that is not taken need not hold");
    tap_contains(run_with(session, 3) ? shunt_error_message() : "", "do not suit",
                 "those of the one that is taken must");
    tap_ok(run_with(session, 2) == SHUNT_OK && last_of(session, "y") == -4,
           "and the session stays usable");
    shunt_session_destroy(session);
    shunt_context_destroy(context);
}

static void test_refusal(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "near");
    const shunt_value *input;
    const shunt_value *result;
    shunt_graph *graph = start_graph(context, &input);
    shunt_graph *body = graph_body(graph);
    const shunt_control loop = {sizeof loop, SHUNT_CONTROL_LOOP, "loop", 3, body, NULL, 1, &input};

    shunt_graph_output(body, "y", build_cast(body, carried_input(body, input), SHUNT_I64));
    tap_contains(graph_control(graph, &loop, &result) ? shunt_error_message() : "",
                 "a carried value changes", "a carried value must keep its dtype");
    shunt_graph_destroy(graph);
    shunt_context_destroy(context);
}

int main(void)
{
    test_loop();
    test_split_body();
    test_branch();
    test_refusal();
    tap_ok(!logged_errors, "no device was misused");
    return tap_done();
}
