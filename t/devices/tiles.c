/* Usage: tiles BACKEND [KEY=VALUE]...
 * Every tile gives what `reference` gives, whichever the plugin would pick. A software device gets
 * only the problems that it is quick at. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"
#include "tiles.h"

struct problem {
    const char *name;
    shunt_dtype dtype;
    bool brief;
    size_t rank;
    int64_t x[4];
    int64_t weight[4];
    int64_t result[4];
    int64_t block; /* of 4-bit weights; 0 for floats */
};

static const struct problem problems[] = {
    {"a deep f16 matmul with ragged edges",
     SHUNT_F16,
     false,
     2,
     {333, 1000},
     {1000, 328},
     {333, 328},
     0},
    {"a tall bf16 matmul of many rounds",
     SHUNT_BF16,
     false,
     2,
     {70001, 136},
     {136, 24},
     {70001, 24},
     0},
    {"a strided f16 conv",
     SHUNT_F16,
     true,
     4,
     {3, 72, 23, 21},
     {104, 72, 3, 3},
     {3, 104, 12, 11},
     0},
    {"a strided f32 conv", SHUNT_F32, false, 4, {2, 40, 13, 15}, {44, 40, 3, 3}, {2, 44, 7, 8}, 0},
    {"an f16 matmul of 4-bit weights", SHUNT_F16, true, 2, {53, 160}, {200, 80}, {53, 200}, 32},
};

static operand multiply(struct trial *trial, const struct problem *problem, operand x,
                        operand weight, operand scale)
{
    if (scale)
        return node(trial, SHUNT_OP_QUANTISED_MATMUL, ON(x, weight, scale, NULL),
                    WITH(INTS("bits", 4), INTS("block", problem->block), INTS("axis", 1),
                         INTS("quantise", 0)));
    if (problem->rank == 2)
        return node(trial, SHUNT_OP_MATMUL, ON(x, weight), NULL);
    return node(trial, SHUNT_OP_CONV, ON(x, weight, NULL),
                WITH(INTS("strides", 2, 2), INTS("dilations", 1, 1), INTS("before", 1, 1),
                     INTS("after", 1, 1), INTS("groups", 1)));
}

/* Floats start as bf16, which tf32 holds exactly, so that only the sums round. */
static void build(struct trial *trial, const struct problem *problem, size_t copies)
{
    const size_t rank = problem->rank;
    const struct dims weight_dims = {rank, problem->weight};
    operand weight = problem->block
                         ? constant(trial, SHUNT_U8, weight_dims)
                         : cast(trial, constant(trial, SHUNT_BF16, weight_dims), problem->dtype);
    operand scale = problem->block
                        ? constant(trial, problem->dtype,
                                   DIMS(problem->weight[0], problem->x[1] / problem->block))
                        : NULL;
    operand residual = input(trial, problem->dtype, (struct dims){rank, problem->result});

    for (size_t copy = 0; copy < copies; copy++) {
        operand x =
            cast(trial, input(trial, SHUNT_BF16, (struct dims){rank, problem->x}), problem->dtype);
        operand product = multiply(trial, problem, x, weight, scale);

        expect(trial, node(trial, SHUNT_OP_ADD, ON(product, residual), NULL), MATCH_SUMS,
               "copy %zu", copy);
    }
}

static shunt_session *run(shunt_context *context, struct trial *trial,
                          const struct problem *problem, const char *backend, size_t copies)
{
    uint64_t seed = 1;
    const shunt_tensor inputs[] = {
        make_tensor(&seed, problem->dtype, problem->rank, problem->result, FILL_PLAIN),
        make_tensor(&seed, SHUNT_BF16, problem->rank, problem->x, FILL_PLAIN),
    };
    shunt_session *session;

    *trial = (struct trial){0};
    require(shunt_graph_create(context, &trial->graph));
    build(trial, problem, copies);

    shunt_model *model = compile_for(context, trial, backend);

    require(shunt_session_create(model, &session));
    shunt_model_destroy(model);
    for (size_t i = 0; i < trial->input_count; i++)
        require(shunt_session_bind_input(
            session, shunt_value_describe(trial->inputs[i].value)->name, &inputs[i > 0]));
    require(shunt_session_run(session));
    free(inputs[0].data);
    free(inputs[1].data);
    return session;
}

static void check(shunt_context *context, const struct problem *problem, const char *backend)
{
    struct trial oracle;
    struct trial trial;
    shunt_session *plain = run(context, &oracle, problem, "reference", 1);
    shunt_session *session = run(context, &trial, problem, backend, TILE_COPIES);
    const shunt_tensor *expected = shunt_session_output(plain, oracle.outputs->name);
    size_t wrong = 0;

    for (size_t i = 0; i < trial.output_count; i++)
        if (!tensors_match(shunt_session_output(session, trial.outputs[i].name), expected,
                           MATCH_SUMS)) {
            tap_note("in %s", trial.outputs[i].name);
            wrong++;
        }
    tap_ok(wrong == 0, "%s, on every tile of %s", problem->name, backend);
    shunt_session_destroy(session);
    shunt_session_destroy(plain);
    trial_end(&trial);
    trial_end(&oracle);
}

static bool is_software(shunt_context *context, const char *backend)
{
    shunt_report *report;
    bool software = false;

    require(shunt_report_plugins(context, &report));
    for (const shunt_plugin_report *const *plugin = report->plugins; *plugin; plugin++)
        if (strcmp((*plugin)->name, backend) == 0 && !(*plugin)->skipped)
            software = (*plugin)->devices[0]->device_class == SHUNT_DEVICE_SOFTWARE;
    shunt_report_destroy(report);
    return software;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        tap_bail("usage: tiles BACKEND [KEY=VALUE]...");
    setenv(
        "SHUNT_PLUGIN_PATH",
        text("%s/t/devices/each_tile/.libs:%s", getenv("SHUNT_BUILD"), getenv("SHUNT_PLUGIN_PATH")),
        1);

    shunt_context *context = gpu_context(argv[1]);
    const bool brief = is_software(context, argv[1]);

    for (int i = 2; i < argc; i++) {
        const char *key = strsep(&argv[i], "=");

        require(shunt_context_set(context, key, argv[i]));
    }
    for (size_t i = 0; i < COUNT(problems); i++)
        if (problems[i].brief || !brief)
            check(context, &problems[i], argv[1]);
    shunt_context_destroy(context);
    return tap_done();
}
