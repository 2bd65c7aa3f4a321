/* Every tile of both matrix engines gives what `reference` gives, whichever the plugin would pick.
 */
#include <stdio.h>
#include <stdlib.h>

#include "gpu.h"
#include "tiles.h"

struct problem {
    const char *name;
    shunt_dtype dtype;
    size_t rank;
    int64_t x[4];
    int64_t weight[4];
    int64_t result[4];
};

static const struct problem problems[] = {
    {"a deep f16 matmul with ragged edges", SHUNT_F16, 2, {333, 1000}, {1000, 328}, {333, 328}},
    {"a tall bf16 matmul of many rounds", SHUNT_BF16, 2, {70001, 136}, {136, 24}, {70001, 24}},
    {"a strided f16 conv", SHUNT_F16, 4, {3, 72, 23, 21}, {104, 72, 3, 3}, {3, 104, 12, 11}},
    {"a strided tf32 conv", SHUNT_F32, 4, {2, 40, 13, 15}, {44, 40, 3, 3}, {2, 44, 7, 8}},
};

/* Operands start as bf16, which tf32 holds exactly, so that only the sums round. */
static void build(struct trial *trial, const struct problem *problem, size_t copies)
{
    const size_t rank = problem->rank;
    operand weight = cast(trial, constant(trial, SHUNT_BF16, (struct dims){rank, problem->weight}),
                          problem->dtype);
    operand residual = input(trial, problem->dtype, (struct dims){rank, problem->result});

    for (size_t copy = 0; copy < copies; copy++) {
        operand x =
            cast(trial, input(trial, SHUNT_BF16, (struct dims){rank, problem->x}), problem->dtype);
        operand product =
            rank == 2 ? node(trial, SHUNT_OP_MATMUL, ON(x, weight), NULL)
                      : node(trial, SHUNT_OP_CONV, ON(x, weight, NULL),
                             WITH(INTS("strides", 2, 2), INTS("dilations", 1, 1),
                                  INTS("before", 1, 1), INTS("after", 1, 1), INTS("groups", 1)));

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

static void check(shunt_context *context, const struct problem *problem)
{
    static const char *const engines[] = {"auto", "mma"};
    struct trial oracle;
    shunt_session *plain = run(context, &oracle, problem, "reference", 1);
    const shunt_tensor *expected = shunt_session_output(plain, oracle.outputs->name);

    for (size_t i = 0; i < COUNT(engines); i++) {
        struct trial trial;
        size_t wrong = 0;

        require(shunt_context_set(context, "backend.cuda.tensor_cores", engines[i]));

        shunt_session *session = run(context, &trial, problem, "cuda", TILE_COPIES);

        for (size_t k = 0; k < trial.output_count; k++)
            if (!tensors_match(shunt_session_output(session, trial.outputs[k].name), expected,
                               MATCH_SUMS)) {
                tap_note("in %s", trial.outputs[k].name);
                wrong++;
            }
        tap_ok(wrong == 0, "%s, on every tile of tensor_cores = %s", problem->name, engines[i]);
        shunt_session_destroy(session);
        trial_end(&trial);
    }
    shunt_session_destroy(plain);
    trial_end(&oracle);
}

int main(void)
{
    char *path;

    if (asprintf(&path, "%s/t/cuda/each_tile/.libs:%s", getenv("SHUNT_BUILD"),
                 getenv("SHUNT_PLUGIN_PATH")) < 0)
        tap_bail("out of memory");
    setenv("SHUNT_PLUGIN_PATH", path, 1);
    free(path);

    shunt_context *context = gpu_context();

    require(shunt_context_set(context, "dispatch.precision", "tf32"));
    for (size_t i = 0; i < COUNT(problems); i++)
        check(context, &problems[i]);
    shunt_context_destroy(context);
    return tap_done();
}
