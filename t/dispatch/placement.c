/* Ranking, fallbacks, islands, custom ops, and the errors of loading. */
#include "dispatch/fixture.h"

#include <stdio.h>
#include <string.h>

static float x[] = {1, -2, 3, -4};
static const int64_t dims[] = {2, 2};

/* Runs the chain, and checks the segments' devices and a part of the first fallback. */
static void expect_devices(shunt_context *context, const char *devices, const char *fallback,
                           const char *name)
{
    shunt_session *session = session_of(chain_graph(context));
    const shunt_tensor input = host_tensor(x, dims);
    char found[256] = "";
    shunt_report *plan;

    must(shunt_session_bind_input(session, "x", &input));
    must(shunt_session_run(session));
    must(shunt_report_plan(session, &plan));
    for (size_t i = 0; plan->segments[i]; i++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s", i ? " " : "",
                 plan->segments[i]->device);

    const char *noted = plan->fallbacks[0];

    if (!tap_ok(strcmp(found, devices) == 0 &&
                    (fallback ? noted && strstr(noted, fallback) : !noted) &&
                    is_chain_of(shunt_session_output(session, "y")->data, x, 4),
                "%s", name))
        tap_note("%s; %s", found, noted ? noted : "no fallback");
    shunt_report_destroy(plan);
    shunt_session_destroy(session);
    shunt_context_destroy(context);
}

static void expect_refusal(shunt_context *context, const char *cause, const char *name)
{
    shunt_graph *graph = chain_graph(context);
    shunt_model *model;

    tap_contains(shunt_model_compile(graph, &model) ? shunt_error_message() : "", cause, name);
    shunt_model_destroy(model);
    shunt_graph_destroy(graph);
    shunt_context_destroy(context);
}

static void test_ranking(void)
{
    expect_devices(CONTEXT("dispatch.backends", "far:1"), "far:1", NULL, "a list names a device");
    expect_devices(CONTEXT("dispatch.backends", "far", "backend.far.device", "1"), "far:1", NULL,
                   "a backend's section picks its device");
    expect_devices(CONTEXT("dispatch.backends", "near, far", "backend.near.deny_ops", "abs"),
                   "near:0 far:0 near:0", NULL,
                   "an island stays if the backend around it cannot take it");
    expect_devices(CONTEXT("dispatch.backends", "near, far", "backend.near.deny_ops", "mul"),
                   "far:0", NULL, "an island between two segments of another backend moves there");
    expect_devices(CONTEXT("dispatch.backends", "near, far", "backend.near.deny_ops", "mul",
                           "dispatch.merge_islands", "off"),
                   "far:0 near:0 far:0", NULL, "merge_islands = off leaves it");
    expect_devices(CONTEXT("dispatch.backends", "near, reference", "backend.near.deny_ops", "mul"),
                   "cpu near:0 cpu", NULL, "an island never moves to reference");
    expect_devices(CONTEXT("dispatch.backends", "near, *", "backend.near.deny_ops", "abs",
                           "backend.cuda.deny_ops", "abs", "backend.opencl.deny_ops", "abs"),
                   "near:0 cpu near:0", NULL, "* leaves out a second way to the same hardware");
    expect_devices(CONTEXT("dispatch.backends", "near", "dispatch.precision", "fp16"), "near:0",
                   NULL, "a backend with no 16-bit kernels keeps its nodes under fp16");
}

static void test_fallbacks(void)
{
    expect_devices(CONTEXT("dispatch.backends", "near", "backend.near.deny_ops", "neg",
                           "dispatch.fallback", "allow"),
                   "near:0 cpu near:0", "deny_ops", "a node on the unwritten end is a fallback");
    tap_ok(!logged_warnings, "which fallback = allow does not log");
    expect_devices(CONTEXT("dispatch.backends", "near, far", "backend.near.no_driver", "on"),
                   "far:0", "driver is missing", "so is a named backend with no driver");
    tap_ok(logged_warnings == 1, "which is logged by default");
    expect_devices(CONTEXT("dispatch.backends", "near, far", "backend.near.no_compiler", "on"),
                   "far:0", "compiler is broken", "a failed compile offers the nodes on");
    expect_refusal(CONTEXT("dispatch.backends", "near", "backend.near.no_driver", "on",
                           "dispatch.fallback", "error"),
                   "driver is missing", "fallback = error refuses a missing driver");
    expect_refusal(CONTEXT("dispatch.backends", "near", "backend.near.no_compiler", "on",
                           "dispatch.fallback", "error"),
                   "compiler is broken", "and a failed compile");
    expect_refusal(CONTEXT("dispatch.backends", "near", "backend.near.deny_ops", "neg",
                           "dispatch.fallback", "error"),
                   "neg 'negate'", "and a node on the unwritten end");
    expect_refusal(CONTEXT("dispatch.backends", "near:2", "dispatch.fallback", "error"),
                   "there is no near:2", "and a device that is not there");
    expect_refusal(CONTEXT("dispatch.backends", "nowhere", "dispatch.fallback", "error"),
                   "no backend named 'nowhere'", "and a backend that is not installed");
    expect_refusal(CONTEXT("dispatch.backends", "near", "backend.near.sead", "1"), "sead",
                   "an unknown option fails the load");
}

static void test_pins(void)
{
    const int warnings = logged_warnings;

    expect_devices(CONTEXT("dispatch.backends", "far:0", "dispatch.pin", "sum far:0, s[iu]* Far:1"),
                   "far:0 far:1 far:0", NULL,
                   "the first pin that matches places a node, even as an island");
    expect_devices(CONTEXT("dispatch.backends", "near", "dispatch.pin", "rescale  reference",
                           "dispatch.fallback", "error"),
                   "near:0 cpu", NULL, "a node pinned to the unwritten end is no fallback");
    tap_ok(logged_warnings == warnings, "neither warns");
    expect_devices(CONTEXT("dispatch.backends", "near", "dispatch.pin", "no such node far"),
                   "near:0", NULL, "a pin that matches nothing moves nothing");
    tap_ok(logged_warnings == warnings + 1, "and is a warning");
    expect_devices(CONTEXT("dispatch.backends", "near", "dispatch.pin", "size far",
                           "backend.far.deny_ops", "abs"),
                   "near:0", "1 node pinned to 'far' runs elsewhere",
                   "a pinned node that its device refuses is a fallback");
    expect_devices(CONTEXT("dispatch.backends", "near", "dispatch.pin", "* far",
                           "backend.far.no_compiler", "on"),
                   "near:0", "compiler is broken", "so is one that it cannot compile");
    expect_refusal(CONTEXT("dispatch.backends", "near", "dispatch.pin", "size far:2",
                           "dispatch.fallback", "error"),
                   "there is no far:2", "and one whose device is not there");
}

static void test_pinned_weights(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "far:0", "dispatch.pin", "late far:1");
    const shunt_tensor small = host_tensor(x, (const int64_t[]){1, 2});
    const shunt_tensor large = host_tensor(x, dims);
    const shunt_value *y;
    shunt_graph *graph = start_graph(context, &y);
    uint64_t bytes[2] = {0};
    shunt_report *plan;

    y = apply(graph, SHUNT_OP_MUL, "early", y, shunt_graph_constant(graph, "a", &small, true));
    y = apply(graph, SHUNT_OP_MUL, "late", y, shunt_graph_constant(graph, "b", &large, true));
    must(shunt_graph_output(graph, "y", y));

    shunt_session *session = session_of(graph);

    must(shunt_session_bind_input(session, "x", &large));
    must(shunt_report_plan(session, &plan));
    for (size_t i = 0; plan->memory[i]; i++)
        if (strncmp(plan->memory[i]->device, "far:", 4) == 0)
            bytes[plan->memory[i]->device[4] == '1'] = plan->memory[i]->weight_bytes;
    tap_ok(bytes[0] == 8 && bytes[1] == 16, "each device holds only its own nodes' weights");
    tap_contains(plan->segments[1]->nodes[0]->refusals[0]->reason, "pinned to far:1",
                 "the plan gives the pin as the reason");
    tap_ok(shunt_context_set(context, "dispatch.pin", "far:1") == SHUNT_ERROR_CONFIG &&
               shunt_context_set(context, "dispatch.pin", "late *") == SHUNT_ERROR_CONFIG,
           "a pin needs both a pattern and a backend");
    shunt_report_destroy(plan);
    shunt_session_destroy(session);
    shunt_context_destroy(context);
}

static void test_unplaced(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "reference", "backend.reference.deny_ops",
                                     "mul, abs", "backend.cpu.deny_ops", "mul, abs");
    shunt_graph *graph = chain_graph(context);
    shunt_model *model;

    tap_ok(shunt_model_compile(graph, &model) == SHUNT_ERROR_UNSUPPORTED &&
               strstr(shunt_error_message(), "abs 'size'") &&
               strstr(shunt_error_message(), "2 like mul"),
           "the nodes that no backend takes are listed at once");
    shunt_graph_destroy(graph);
    shunt_context_destroy(context);
}

static void test_custom_op(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "reference, near");
    const shunt_tensor input = host_tensor(x, dims);
    const shunt_value *value;
    shunt_graph *graph = start_graph(context, &value);
    const shunt_node_info twice = {.size = sizeof twice,
                                   .op = SHUNT_OP_CUSTOM,
                                   .type = "test::Twice",
                                   .input_count = 1,
                                   .inputs = &value,
                                   .output_count = 1};

    must(shunt_graph_output(graph, "y", shunt_graph_node(graph, &twice, NULL)));

    shunt_session *session = session_of(graph);

    shunt_context_destroy(context);
    must(shunt_session_bind_input(session, "x", &input));
    must(shunt_session_run(session));
    tap_ok(((float *)shunt_session_output(session, "y")->data)[3] == -8,
           "a plugin shapes and runs a custom op, after the caller has let the context go");
    shunt_session_destroy(session);
}

int main(void)
{
    test_ranking();
    test_fallbacks();
    test_pins();
    test_pinned_weights();
    test_unplaced();
    test_custom_op();
    tap_ok(!logged_errors, "no device was misused");
    return tap_done();
}
