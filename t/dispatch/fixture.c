#include "dispatch/fixture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

atomic_int logged_errors;
atomic_int logged_warnings;

static const float factors[] = {2, 3};

void must(shunt_status status)
{
    if (status != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
}

static void count_message(void *user, shunt_log_level level, const char *message)
{
    (void)user;
    logged_warnings += level == SHUNT_LOG_WARNING;
    if (level == SHUNT_LOG_ERROR && !logged_errors++)
        tap_note("%s", message);
}

shunt_context *context_with(const char *const *settings)
{
    const char *build = getenv("SHUNT_BUILD");
    shunt_context *context;
    char *directories;

    if (!build ||
        asprintf(&directories, "%s/t/dispatch/plugin/.libs, %s/plugins/.libs", build, build) < 0)
        tap_bail("run this test through t/env");
    must(shunt_context_create(NULL, SHUNT_CONTEXT_ISOLATED, &context));
    must(shunt_context_set(context, "plugins.directories", directories));
    free(directories);
    shunt_context_set_log(context, count_message, NULL);
    for (; *settings; settings += 2)
        must(shunt_context_set(context, settings[0], settings[1]));
    return context;
}

const shunt_value *apply(shunt_graph *graph, shunt_op op, const char *name, const shunt_value *a,
                         const shunt_value *b)
{
    const shunt_node_info node = {.size = sizeof node,
                                  .op = op,
                                  .name = name,
                                  .input_count = b ? 2 : 1,
                                  .inputs = (const shunt_value *[]){a, b}};

    return shunt_graph_node(graph, &node, NULL);
}

shunt_graph *start_graph(shunt_context *context, const shunt_value **x)
{
    shunt_graph *graph;

    must(shunt_graph_create(context, &graph));
    *x = shunt_graph_input(graph, "x", SHUNT_F32, 2,
                           (shunt_dim[]){shunt_graph_symbol(graph, "n", 0, 1000), 2});
    return graph;
}

shunt_graph *chain_graph(shunt_context *context)
{
    const shunt_tensor tensor = host_tensor((void *)factors, (const int64_t[]){1, 2});
    const shunt_value *x;
    shunt_graph *graph = start_graph(context, &x);
    const shunt_value *weight = shunt_graph_constant(graph, "weight", &tensor, false);
    const shunt_value *y = apply(graph, SHUNT_OP_MUL, "scale", x, weight);

    y = apply(graph, SHUNT_OP_ADD, "sum", apply(graph, SHUNT_OP_NEG, "negate", y, NULL), x);
    y = apply(graph, SHUNT_OP_MUL, "rescale", apply(graph, SHUNT_OP_ABS, "size", y, NULL), weight);
    must(shunt_graph_output(graph, "y", y));
    return graph;
}

bool is_chain_of(const float *y, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (y[i] != fabsf(x[i] - x[i] * factors[i % 2]) * factors[i % 2])
            return false;
    return true;
}

shunt_session *session_of(shunt_graph *graph)
{
    shunt_model *model;
    shunt_session *session;

    must(shunt_model_compile(graph, &model));
    shunt_graph_destroy(graph);
    must(shunt_session_create(model, &session));
    shunt_model_destroy(model);
    return session;
}

shunt_tensor host_tensor(void *data, const int64_t dims[2])
{
    return (shunt_tensor){
        .size = sizeof(shunt_tensor), .dtype = SHUNT_F32, .rank = 2, .dims = dims, .data = data};
}
