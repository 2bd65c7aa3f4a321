/* Usage: compare BACKEND brief|full [TRIAL]
 * Checks that a backend runs every op, and gives what `reference` gives. */
#include "trial.h"

#include <inttypes.h>
#include <shunt/inspect.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct recipe {
    const char *name;
    void (*build)(struct trial *trial);
    size_t runs;
};

/* The symbols n and m in each run. */
static const int64_t sizes[][2] = {{3, 37}, {0, 5}, {2, 0}, {1, 1}, {2, 136}};

static const struct recipe recipes[] = {
    {"floats", build_float_ops, 1},
    {"integers", build_integer_ops, 1},
    {"f64", build_f64, 1},
    {"casts", build_casts, 1},
    {"views", build_views, 1},
    {"indexing", build_indexing, 1},
    {"reductions", build_reductions, 1},
    {"norms", build_norms, 1},
    {"matmuls", build_matmuls, 1},
    {"convs", build_convs, 1},
    {"pools", build_pools, 1},
    {"attention", build_attention, 1},
    {"symbolic", build_symbolic, COUNT(sizes)},
};

static void must(shunt_status status)
{
    if (status != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
}

static void show_warning(void *user, shunt_log_level level, const char *message)
{
    (void)user;
    if (level <= SHUNT_LOG_WARNING)
        fprintf(stderr, "%s\n", message);
}

static void require_device(shunt_context *context, const char *backend)
{
    shunt_report *report;

    must(shunt_report_plugins(context, &report));
    for (const shunt_plugin_report *const *plugin = report->plugins; *plugin; plugin++)
        if (strcmp((*plugin)->name, backend) == 0 && (*plugin)->skipped)
            tap_skip_all((*plugin)->skipped);
    shunt_report_destroy(report);
}

static shunt_session *start(shunt_context *context, const struct trial *trial, const char *backend)
{
    shunt_model *model;
    shunt_session *session;

    must(shunt_context_set(context, "dispatch.backends", backend));
    must(shunt_model_compile(trial->graph, &model));
    must(shunt_session_create(model, &session));
    shunt_model_destroy(model);
    return session;
}

/* Only f64 is optional for a device. */
static bool check_placement(shunt_session *session, const char *backend, const char *name)
{
    const shunt_node_report *stray = NULL;
    shunt_report *plan;

    must(shunt_report_plan(session, &plan));
    for (const shunt_segment_report *const *segment = plan->segments; *segment; segment++)
        if (!stray && strcmp((*segment)->backend, backend) != 0)
            stray = (*segment)->nodes[0];

    const char *reason = stray && stray->refusals[0] ? stray->refusals[0]->reason : "";

    if (strstr(reason, "this device has no f64"))
        tap_skip(name, reason);
    else if (!tap_ok(plan->segments[0] && !stray, "%s runs every node of %s", backend, name) &&
             stray)
        tap_note("it left a %s: %s", stray->op, reason);
    shunt_report_destroy(plan);
    return !stray;
}

static shunt_tensor bind_input(struct trial *trial, size_t index, const int64_t size[2],
                               shunt_session *const sessions[2])
{
    const shunt_value_info *info = shunt_value_describe(trial->inputs[index].value);
    int64_t *dims = allocate(NULL, info->rank, sizeof *dims);

    for (size_t axis = 0; axis < info->rank; axis++)
        dims[axis] = shunt_dim_is_constant(info->dims[axis]) ? info->dims[axis]
                                                             : size[info->dims[axis] == trial->m];

    const shunt_tensor tensor =
        make_tensor(&trial->seed, info->dtype, info->rank, dims, trial->inputs[index].fill);

    for (int i = 0; i < 2; i++)
        must(shunt_session_bind_input(sessions[i], info->name, &tensor));
    return tensor;
}

static void run_once(struct trial *trial, const int64_t size[2], shunt_session *const sessions[2])
{
    shunt_tensor *inputs = allocate(NULL, trial->input_count, sizeof *inputs);
    char where[64] = "";

    if (trial->n)
        snprintf(where, sizeof where, ", at n = %" PRId64 ", m = %" PRId64, size[0], size[1]);
    for (size_t i = 0; i < trial->input_count; i++)
        inputs[i] = bind_input(trial, i, size, sessions);
    must(shunt_session_run(sessions[0]));
    must(shunt_session_run(sessions[1]));
    for (size_t i = 0; i < trial->output_count; i++) {
        const struct trial_output *output = &trial->outputs[i];
        const shunt_tensor *found = shunt_session_output(sessions[0], output->name);
        const shunt_tensor *expected = shunt_session_output(sessions[1], output->name);

        tap_ok(found && expected && tensors_match(found, expected, output->match), "%s%s",
               output->name, where);
    }
    for (size_t i = 0; i < trial->input_count; i++) {
        free(inputs[i].data);
        free((void *)inputs[i].dims);
    }
    free(inputs);
}

static void run_trial(shunt_context *context, const struct recipe *recipe, const char *backend,
                      bool brief)
{
    struct trial trial = {.brief = brief, .seed = (uint64_t)(recipe - recipes)};

    must(shunt_graph_create(context, &trial.graph));
    recipe->build(&trial);

    shunt_session *const sessions[2] = {start(context, &trial, backend),
                                        start(context, &trial, "reference")};
    const bool placed = check_placement(sessions[0], backend, recipe->name);
    const uint64_t compiles = shunt_context_counter(context, SHUNT_COUNT_COMPILES);

    for (size_t run = 0; placed && run < recipe->runs; run++)
        run_once(&trial, sizes[run], sessions);
    if (placed && recipe->runs > 1)
        tap_ok(shunt_context_counter(context, SHUNT_COUNT_COMPILES) == compiles,
               "new shapes compile nothing");
    shunt_session_destroy(sessions[0]);
    shunt_session_destroy(sessions[1]);
    shunt_graph_destroy(trial.graph);
    for (size_t i = 0; i < trial.output_count; i++)
        free(trial.outputs[i].name);
    free(trial.outputs);
    free(trial.inputs);
}

int main(int argc, char **argv)
{
    shunt_context *context;
    bool ran = false;

    if (argc < 3)
        tap_bail("usage: compare BACKEND brief|full [TRIAL]");
    must(shunt_context_create(NULL, 0, &context));
    shunt_context_set_log(context, show_warning, NULL);
    require_device(context, argv[1]);
    for (size_t i = 0; i < COUNT(recipes); i++) {
        if (argc > 3 && strcmp(argv[3], recipes[i].name) != 0)
            continue;
        run_trial(context, &recipes[i], argv[1], strcmp(argv[2], "brief") == 0);
        ran = true;
    }
    if (!ran)
        tap_bail("no trial has that name");
    shunt_context_destroy(context);
    return tap_done();
}
