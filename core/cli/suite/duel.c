/* Runs a trial on the backend under test and on `reference`, and compares them. */
#include "suite.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The symbols n and m in each run. */
static const int64_t sizes[][2] = {{3, 37}, {0, 5}, {2, 0}, {1, 1}, {2, 136}};

static bool set(shunt_context *context, const char *key, const char *value)
{
    return succeeded(shunt_context_set(context, key, value));
}

static bool prepare_suite(struct suite *suite)
{
    static const char *const settings[][2] = {
        {"dispatch.backends", "reference"}, {"dispatch.io", "host"},
        {"dispatch.disable_rewrites", "*"}, {"backend.reference.precision", "exact"},
        {"backend.reference.deny_ops", ""},
    };
    shunt_context *context = suite->tester->context;
    const char *fallback;
    bool done;

    if (suite->oracle)
        return true;
    fallback = setting_of(context, NULL, "dispatch.fallback");
    suite->whole = fallback && strcasecmp(fallback, "error") == 0;
    suite->rewrites = setting_of(context, NULL, "dispatch.disable_rewrites");
    suite->islands = setting_of(context, NULL, "dispatch.merge_islands");
    done = request_context(suite->tester->request, &suite->oracle);
    for (size_t i = 0; done && i < COUNT(settings); i++)
        done = set(suite->oracle, settings[i][0], settings[i][1]);
    if (done) {
        shunt_context_set_progress(suite->oracle, NULL, NULL);
    } else {
        shunt_context_destroy(suite->oracle);
        suite->oracle = NULL;
    }
    return done;
}

static size_t chosen_count(const struct blueprint *blueprint, const struct trial *trial)
{
    return blueprint->chosen_count ? blueprint->chosen_count : trial->output_count;
}

static size_t chosen_output(const struct blueprint *blueprint, size_t index)
{
    return blueprint->chosen_count ? blueprint->chosen[index] : index;
}

bool blueprint_build(const struct blueprint *blueprint, shunt_context *context, struct trial *trial)
{
    *trial = blueprint->start;
    trial->unmarked = true;
    if (!succeeded(shunt_graph_create(context, &trial->graph)))
        return false;
    blueprint->build(trial);
    for (size_t i = 0; i < chosen_count(blueprint, trial); i++) {
        const struct trial_output *output = &trial->outputs[chosen_output(blueprint, i)];

        if (!succeeded(shunt_graph_output(trial->graph, output->name, output->value)))
            return false;
    }
    return true;
}

static bool open_oracle(struct duel *duel)
{
    struct trial twin;
    shunt_model *model = NULL;
    const bool opened = blueprint_build(duel->blueprint, duel->suite->oracle, &twin) &&
                        succeeded(shunt_model_compile(twin.graph, &model)) &&
                        succeeded(shunt_session_create(model, &duel->oracle));

    shunt_model_destroy(model);
    trial_end(&twin);
    return opened || fail("on reference: %s", failure());
}

/* Fallback is allowed so that the plan tells which cases of a batch the backend has. */
bool duel_open(struct duel *duel, struct suite *suite, shunt_context *context, const json_t *item,
               const struct blueprint *blueprint)
{
    const bool rewritten = blueprint->rewritten;

    *duel = (struct duel){suite, blueprint, context, member(item, "backend"),
                          .precision = member(item, "precision")};
    if (!prepare_suite(suite) || !flow_enter(context, item) ||
        !set(context, "dispatch.fallback", "allow") ||
        !set(context, "dispatch.merge_islands", rewritten ? suite->islands : "off") ||
        !set(context, "dispatch.disable_rewrites", rewritten ? suite->rewrites : "*") ||
        !blueprint_build(blueprint, context, &duel->trial))
        return false;

    const double start = now_ms();

    if (!succeeded(shunt_model_compile(duel->trial.graph, &duel->model)))
        return false;
    duel->compile_ms = now_ms() - start;
    if (!succeeded(shunt_session_create(duel->model, &duel->session)) ||
        !succeeded(shunt_report_plan(duel->session, &duel->plan)))
        return false;
    for (const shunt_segment_report *const *segment = duel->plan->segments; *segment; segment++)
        if (is_under_test(duel->backend, *segment))
            duel->device = text("%s", (*segment)->device);
    return !duel->device || open_oracle(duel);
}

void duel_close(struct duel *duel)
{
    shunt_report_destroy(duel->plan);
    shunt_session_destroy(duel->session);
    shunt_session_destroy(duel->oracle);
    shunt_model_destroy(duel->model);
    trial_end(&duel->trial);
    *duel = (struct duel){0};
}

bool duel_judge(const struct duel *duel, size_t output, const shunt_tensor *actual,
                struct finding *finding)
{
    const struct trial_output *port = &duel->trial.outputs[output];
    const shunt_tensor *expected = shunt_session_output(duel->oracle, port->name);
    const shunt_dtype lowered = finding_lowered(finding, duel->precision);

    finding->compared = true;
    finding->compile_ms = duel->compile_ms;
    return tensors_agree(actual, expected, match_tolerance(port->match, expected->dtype, lowered),
                         &finding->accuracy);
}

/* One case of a fight. */
struct entrant {
    struct finding finding;
    size_t value_count;
    bool *values; /* those of the trial that it depends on */
};

struct fight {
    struct duel *duel;
    size_t entrant_count;
    struct entrant *entrants;
    size_t output_count;
    shunt_tensor *data; /* for each input */
    struct guarded *inputs;
    struct guarded *outputs;
    const char *where; /* the sizes of this run */
};

static bool has_node(const void *user, const char *name)
{
    const struct entrant *entrant = user;
    char *end;
    const uintmax_t number = strtoumax(name, &end, 10);

    return end == name || number >= entrant->value_count || entrant->values[number];
}

static void enter(struct fight *fight)
{
    const struct duel *duel = fight->duel;

    for (size_t i = 0; i < fight->entrant_count; i++)
        fight->entrants[i] = (struct entrant){finding_start(), duel->trial.value_count,
                                              kept(duel->trial.value_count, sizeof(bool))};
    for (size_t i = 0; i < fight->output_count; i++)
        trial_trace(&duel->trial, chosen_output(duel->blueprint, i),
                    fight->entrants[i % fight->entrant_count].values);
    for (size_t i = 0; i < fight->entrant_count; i++)
        finding_place(&fight->entrants[i].finding, duel->plan, duel->backend,
                      fight->entrant_count > 1 ? has_node : NULL, &fight->entrants[i]);
}

static bool reads(const struct fight *fight, size_t entrant, size_t input)
{
    const struct trial *trial = &fight->duel->trial;

    return fight->entrants[entrant].values[trial_number(trial, trial->inputs[input].value)];
}

/* An input that no chosen output reads needs no data. */
static bool bind_input(struct fight *fight, size_t index, const int64_t size[2])
{
    struct duel *duel = fight->duel;
    struct trial_input *port = &duel->trial.inputs[index];
    const shunt_value_info *info = shunt_value_describe(port->value);
    int64_t *dims = kept(info->rank, sizeof *dims);
    shunt_tensor *data = &fight->data[index];
    bool read = false;

    for (size_t axis = 0; axis < info->rank; axis++)
        dims[axis] = shunt_dim_is_constant(info->dims[axis])
                         ? info->dims[axis]
                         : size[info->dims[axis] == duel->trial.m];
    for (size_t i = 0; i < fight->entrant_count; i++)
        read |= reads(fight, i, index);
    if (read) {
        *data = make_tensor(&port->seed, info->dtype, info->rank, dims, port->fill);
    } else {
        *data = (shunt_tensor){sizeof *data, info->dtype, info->rank, .dims = dims};
        data->data = reallocate(NULL, tensor_count(data), shunt_dtype_size(info->dtype));
    }
    return succeeded(shunt_session_bind_input(duel->oracle, info->name, data)) &&
           (!read ||
            guarded_create(&fight->inputs[index], duel->context, duel->device, data, true, 0)) &&
           succeeded(shunt_session_bind_input(duel->session, info->name,
                                              read ? &fight->inputs[index].view : data));
}

static bool bind_output(struct fight *fight, size_t index)
{
    struct duel *duel = fight->duel;
    const char *name = duel->trial.outputs[chosen_output(duel->blueprint, index)].name;

    return guarded_create(&fight->outputs[index], duel->context, duel->device,
                          shunt_session_output(duel->oracle, name), false, 0) &&
           succeeded(shunt_session_bind_output(duel->session, name, &fight->outputs[index].view));
}

/* A case that the backend has no part in says nothing about it. */
static void blame(struct fight *fight, size_t entrant, enum outcome outcome, const char *reason)
{
    struct finding *finding = &fight->entrants[entrant].finding;

    fail("%s%s", fight->where, reason);
    if (json_object_size(finding->delegated) > 0)
        finding_fault(finding, outcome);
}

static void judge_run(struct fight *fight)
{
    const struct duel *duel = fight->duel;

    for (size_t i = 0; i < duel->trial.input_count; i++) {
        const enum outcome outcome =
            fight->inputs[i].block ? guarded_check(&fight->inputs[i]) : OUTCOME_PASSED;
        const char *reason = failure();

        for (size_t k = 0; outcome != OUTCOME_PASSED && k < fight->entrant_count; k++)
            if (reads(fight, k, i))
                blame(fight, k, outcome, reason);
    }
    for (size_t i = 0; i < fight->output_count; i++) {
        const size_t entrant = i % fight->entrant_count;
        const size_t output = chosen_output(duel->blueprint, i);
        const char *name = duel->trial.outputs[output].name;
        enum outcome outcome = guarded_check(&fight->outputs[i]);

        if (outcome == OUTCOME_PASSED &&
            !duel_judge(duel, output, &fight->outputs[i].host, &fight->entrants[entrant].finding))
            outcome = OUTCOME_WRONG;
        if (outcome != OUTCOME_PASSED)
            blame(fight, entrant, outcome,
                  duel->blueprint->chosen_count ? failure() : text("%s: %s", name, failure()));
    }
}

static bool run_once(struct fight *fight, const int64_t size[2])
{
    struct duel *duel = fight->duel;
    bool done = true;

    if (duel->trial.n)
        fight->where = text("at n = %" PRId64 "%s, ", size[0],
                            duel->trial.m ? text(", m = %" PRId64, size[1]) : "");
    for (size_t i = 0; done && i < duel->trial.input_count; i++)
        done = bind_input(fight, i, size);
    done =
        done && (succeeded(shunt_session_run(duel->oracle)) || fail("on reference: %s", failure()));
    for (size_t i = 0; done && i < fight->output_count; i++)
        done = bind_output(fight, i);

    const double start = now_ms();

    done = done && succeeded(shunt_session_run(duel->session));
    for (size_t i = 0; i < fight->entrant_count; i++)
        fight->entrants[i].finding.run_ms += now_ms() - start;
    if (done)
        judge_run(fight);
    for (size_t i = 0; i < duel->trial.input_count; i++) {
        guarded_destroy(&fight->inputs[i]);
        free(fight->data[i].data);
        fight->data[i].data = NULL;
    }
    for (size_t i = 0; i < fight->output_count; i++)
        guarded_destroy(&fight->outputs[i]);
    return done || fail("%s%s", fight->where, failure());
}

/* The outcome is one that belongs to the whole graph, or else OUTCOME_PASSED. */
static enum outcome run_sizes(struct fight *fight)
{
    const struct duel *duel = fight->duel;
    const uint64_t compiles = shunt_context_counter(duel->context, SHUNT_COUNT_COMPILES);
    const size_t runs = !duel->device ? 0 : duel->trial.n ? COUNT(sizes) : 1;

    for (size_t i = 0; i < fight->entrant_count; i++)
        if (fight->entrants[i].finding.outcome == OUTCOME_COMPILE_FAILED) {
            fail("%s", fight->entrants[i].finding.reason);
            return OUTCOME_COMPILE_FAILED;
        }
    for (size_t run = 0; run < runs; run++)
        if (!run_once(fight, sizes[run]))
            return OUTCOME_RUN_FAILED;
    if (runs < 2 || shunt_context_counter(duel->context, SHUNT_COUNT_COMPILES) == compiles)
        return OUTCOME_PASSED;
    fail("a new shape made it compile");
    return OUTCOME_BROKE_CONTRACT;
}

json_t *duel_fight(struct duel *duel)
{
    const size_t inputs = duel->trial.input_count;
    const size_t outputs = chosen_count(duel->blueprint, &duel->trial);
    struct fight fight = {
        .duel = duel,
        .entrant_count = duel->blueprint->chosen_count ? outputs : 1,
        .entrants = kept(outputs, sizeof *fight.entrants),
        .output_count = outputs,
        .data = kept(inputs, sizeof *fight.data),
        .inputs = kept(inputs, sizeof *fight.inputs),
        .outputs = kept(outputs, sizeof *fight.outputs),
        .where = "",
    };
    json_t *results = json_array();

    enter(&fight);

    const enum outcome shared = run_sizes(&fight);

    for (size_t i = 0; i < fight.entrant_count; i++) {
        json_t *result =
            finding_result(&fight.entrants[i].finding, duel->backend, duel->suite->whole);

        json_object_set_new(result, "batch", json_integer((json_int_t)fight.entrant_count));
        json_array_append_new(results, result);
    }
    if (shared == OUTCOME_PASSED)
        return results;
    json_decref(results);
    return result_make(shared, failure());
}
