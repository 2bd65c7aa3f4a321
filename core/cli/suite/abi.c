/* The plugin's contract, as an application sees it: buffers, copies, shapes, threads and teardown.
 * Each case uses the first of a few small graphs that the backend takes whole. */
#include "suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 24, ROWS = 19, THREADS = 4, ROUNDS = 8, IN_FLIGHT = 3 };

/* Every probe has one input and one output, of the same dtype and dims. */
static operand probe_input(struct trial *trial)
{
    trial->n = trial->brief ? 0 : shunt_graph_symbol(trial->graph, "n", 0, INT64_MAX);
    return input(trial, SHUNT_F32, DIMS(trial->n ? trial->n : ROWS, WIDTH));
}

static operand project(struct trial *trial, operand x)
{
    return node(trial, SHUNT_OP_MATMUL, ON(x, constant(trial, SHUNT_F32, DIMS(WIDTH, WIDTH))),
                NULL);
}

/* It has weights, needs scratch memory, and reads its input both first and last. */
static void build_block(struct trial *trial)
{
    operand x = probe_input(trial);
    operand y = project(trial, node(trial, SHUNT_OP_RELU, ON(project(trial, x)), NULL));

    expect(trial, node(trial, SHUNT_OP_ADD, ON(y, x), NULL), MATCH_SUMS, "y");
}

static void build_product(struct trial *trial)
{
    expect(trial, project(trial, probe_input(trial)), MATCH_SUMS, "y");
}

static void build_sum(struct trial *trial)
{
    operand x = probe_input(trial);

    expect(trial, node(trial, SHUNT_OP_ADD, ON(x, constant(trial, SHUNT_F32, DIMS(WIDTH))), NULL),
           MATCH_SUMS, "y");
}

struct check {
    struct suite *suite;
    const json_t *item;
    struct blueprint blueprint;
    struct duel duel;
    struct finding finding;
    uint64_t seed;
};

/* The memory of one run. */
struct round {
    int64_t dims[2];
    shunt_tensor data;
    struct guarded input;
    struct guarded output;
};

static bool ran(struct check *check, shunt_status status)
{
    return succeeded(status) || finding_fault(&check->finding, OUTCOME_RUN_FAILED);
}

static bool round_start(struct check *check, struct round *round, const char *device, int64_t rows,
                        size_t skew)
{
    shunt_context *context = check->duel.context;

    *round = (struct round){.dims = {check->duel.trial.n ? rows : ROWS, WIDTH}};
    round->data = make_tensor(&check->seed, SHUNT_F32, 2, round->dims, FILL_PLAIN);
    return (guarded_create(&round->input, context, device, &round->data, true, skew) &&
            guarded_create(&round->output, context, device, &round->data, false, 3 * skew)) ||
           finding_fault(&check->finding, OUTCOME_RUN_FAILED);
}

static void round_end(struct round *round)
{
    guarded_destroy(&round->input);
    guarded_destroy(&round->output);
    free(round->data.data);
}

/* Any thread may call this. */
static shunt_status launch(const struct check *check, shunt_session *session,
                           const struct round *round)
{
    shunt_status status = shunt_session_bind_input(session, "x0", &round->input.view);

    if (status == SHUNT_OK)
        status = shunt_session_bind_output(session, check->duel.trial.outputs->name,
                                           &round->output.view);
    return status == SHUNT_OK ? shunt_session_start(session) : status;
}

static bool intact(struct check *check, struct guarded *guarded)
{
    const enum outcome outcome = guarded_check(guarded);

    return outcome == OUTCOME_PASSED || finding_fault(&check->finding, outcome);
}

static bool is_answer(struct check *check, const shunt_tensor *actual, const shunt_tensor *data)
{
    return ran(check, shunt_session_bind_input(check->duel.oracle, "x0", data)) &&
           ran(check, shunt_session_run(check->duel.oracle)) &&
           (duel_judge(&check->duel, 0, actual, &check->finding) ||
            finding_fault(&check->finding, OUTCOME_WRONG));
}

static bool round_is_right(struct check *check, struct round *round)
{
    return intact(check, &round->input) && intact(check, &round->output) &&
           is_answer(check, &round->output.host, &round->data);
}

static bool run_round(struct check *check, shunt_session *session, const struct round *round)
{
    const double start = now_ms();
    const bool done =
        ran(check, launch(check, session, round)) && ran(check, shunt_session_wait(session));

    check->finding.run_ms += now_ms() - start;
    return done;
}

static bool play(struct check *check, shunt_session *session, const char *device, int64_t rows,
                 size_t skew)
{
    struct round round;
    const bool right = round_start(check, &round, device, rows, skew) &&
                       run_round(check, session, &round) && round_is_right(check, &round);

    round_end(&round);
    return right;
}

static bool check_new_values(struct check *check)
{
    struct duel *duel = &check->duel;
    struct round round;
    bool right = round_start(check, &round, duel->device, ROWS, 0);

    for (int i = 0; right && i < ROUNDS; i++) {
        tensor_randomise(&round.data, random_bits(&check->seed));
        right = ran(check, shunt_tensor_copy(duel->context, &round.input.view, &round.data)) &&
                run_round(check, duel->session, &round) && intact(check, &round.output) &&
                is_answer(check, &round.output.host, &round.data);
    }
    round_end(&round);
    return right;
}

static uint64_t cold_work(const struct check *check)
{
    return shunt_context_counter(check->duel.context, SHUNT_COUNT_ALLOCATIONS) +
           shunt_context_counter(check->duel.context, SHUNT_COUNT_COMPILES);
}

/* The first runs wait, so that a backend which records them is warm. */
static bool check_in_flight(struct check *check)
{
    shunt_session *session = check->duel.session;
    struct round rounds[2 * IN_FLIGHT];
    bool right = true;

    for (size_t i = 0; i < COUNT(rounds); i++)
        right &= round_start(check, &rounds[i], check->duel.device, ROWS, 0);
    for (size_t i = 0; right && i < IN_FLIGHT; i++)
        right = run_round(check, session, &rounds[i]);

    const uint64_t before = cold_work(check);

    for (size_t i = IN_FLIGHT; right && i < COUNT(rounds); i++)
        right = ran(check, launch(check, session, &rounds[i]));
    right &= ran(check, shunt_session_wait(session));
    if (right && cold_work(check) != before) {
        fail("a warm run allocated or compiled");
        right = finding_fault(&check->finding, OUTCOME_BROKE_CONTRACT);
    }
    for (size_t i = 0; i < COUNT(rounds); i++) {
        right = right && round_is_right(check, &rounds[i]);
        round_end(&rounds[i]);
    }
    return right;
}

static bool check_shapes(struct check *check)
{
    static const int64_t lengths[] = {1, 300, ROWS, 0, 129, 1, 300, ROWS};
    bool right = true;

    if (!check->duel.trial.n) {
        fail("%s takes no symbolic dim", check->duel.backend);
        return finding_fault(&check->finding, OUTCOME_DECLINED);
    }
    for (size_t i = 0; right && i < COUNT(lengths); i++)
        right = play(check, check->duel.session, check->duel.device, lengths[i], 0);
    return right;
}

static bool check_placings(struct check *check)
{
    return play(check, check->duel.session, NULL, ROWS, 0) &&
           play(check, check->duel.session, NULL, ROWS, sizeof(float)) &&
           play(check, check->duel.session, check->duel.device, ROWS, sizeof(float));
}

static bool check_in_place(struct check *check)
{
    struct duel *duel = &check->duel;
    struct round round;
    bool right = round_start(check, &round, duel->device, ROWS, 0) &&
                 ran(check, shunt_tensor_copy(duel->context, &round.output.view, &round.data));

    round.input.view = round.output.view;
    right = right && run_round(check, duel->session, &round) && intact(check, &round.output) &&
            is_answer(check, &round.output.host, &round.data);
    round_end(&round);
    return right;
}

/* From the host to the device, within it, and back. */
static bool copy_bytes(struct check *check, int64_t length, size_t skew)
{
    shunt_context *context = check->duel.context;
    const shunt_tensor data = make_tensor(&check->seed, SHUNT_U8, 1, &length, FILL_EDGES);
    struct guarded places[2] = {0};
    bool right = true;

    for (size_t i = 0; right && i < COUNT(places); i++)
        right =
            guarded_create(&places[i], context, check->duel.device, &data, false, skew * (i + 1)) ||
            finding_fault(&check->finding, OUTCOME_RUN_FAILED);
    right = right && ran(check, shunt_tensor_copy(context, &places[0].view, &data)) &&
            ran(check, shunt_tensor_copy(context, &places[1].view, &places[0].view));
    for (size_t i = 0; i < COUNT(places); i++) {
        shunt_tensor *back = NULL;

        right = right && intact(check, &places[i]) &&
                ((back = tensor_clone(context, &places[i].view, NULL)) ||
                 finding_fault(&check->finding, OUTCOME_RUN_FAILED)) &&
                (tensors_agree(back, &data, (struct tolerance){0}, &check->finding.accuracy) ||
                 finding_fault(&check->finding, OUTCOME_WRONG));
        shunt_tensor_destroy(back);
        guarded_destroy(&places[i]);
    }
    free(data.data);
    return right;
}

static bool check_copies(struct check *check)
{
    static const int64_t lengths[] = {0, 1, 7, 256, 100003};
    bool right = true;

    if (strcmp(check->duel.device, "cpu") == 0) {
        fail("%s works in host memory", check->duel.backend);
        return finding_fault(&check->finding, OUTCOME_DECLINED);
    }
    for (size_t i = 0; right && i < COUNT(lengths); i++)
        right = copy_bytes(check, lengths[i], 0) && copy_bytes(check, lengths[i], 1);
    return right;
}

struct runner {
    const struct check *check;
    pthread_t thread;
    bool started;
    const char *error;
    struct round rounds[ROUNDS];
};

static void *run_rounds(void *user)
{
    struct runner *runner = user;
    shunt_session *session = NULL;
    shunt_status status = shunt_session_create(runner->check->duel.model, &session);

    for (size_t i = 0; status == SHUNT_OK && i < ROUNDS; i++) {
        status = launch(runner->check, session, &runner->rounds[i]);
        if (status == SHUNT_OK)
            status = shunt_session_wait(session);
    }
    if (status != SHUNT_OK)
        runner->error = text("%s", shunt_error_message());
    shunt_session_destroy(session);
    return NULL;
}

static bool check_threads(struct check *check)
{
    struct runner *runners = kept(THREADS, sizeof *runners);
    bool right = true;

    for (struct runner *runner = runners; runner < runners + THREADS; runner++) {
        runner->check = check;
        for (int i = 0; i < ROUNDS; i++)
            right &= round_start(check, &runner->rounds[i], check->duel.device,
                                 random_between(&check->seed, 1, 3) * 150, 0);
    }
    for (struct runner *runner = runners; right && runner < runners + THREADS; runner++)
        runner->started = pthread_create(&runner->thread, NULL, run_rounds, runner) == 0;
    for (struct runner *runner = runners; runner < runners + THREADS; runner++)
        if (runner->started)
            pthread_join(runner->thread, NULL);
    for (struct runner *runner = runners; runner < runners + THREADS; runner++) {
        if (right && (!runner->started || runner->error)) {
            fail("%s", runner->started ? runner->error : "cannot start a thread");
            right = finding_fault(&check->finding, OUTCOME_RUN_FAILED);
        }
        for (int i = 0; i < ROUNDS; i++) {
            right = right && round_is_right(check, &runner->rounds[i]);
            round_end(&runner->rounds[i]);
        }
    }
    return right;
}

/* A second context opens the device, and gives up its model while a session still needs it. */
static bool outlive_model(struct check *check)
{
    const struct duel first = check->duel;
    shunt_context *context = NULL;
    bool right = request_context(check->suite->tester->request, &context);

    check->duel = (struct duel){0};
    right =
        (right && duel_open(&check->duel, check->suite, context, check->item, first.blueprint) &&
         (check->duel.device ||
          fail("a second context cannot use it: %s", printable(*check->duel.plan->fallbacks)))) ||
        finding_fault(&check->finding, OUTCOME_COMPILE_FAILED);
    shunt_model_destroy(check->duel.model);
    check->duel.model = NULL;
    right = right && play(check, check->duel.session, check->duel.device, ROWS, 0);
    shunt_context_destroy(context);
    duel_close(&check->duel);
    check->duel = first;
    return right;
}

static bool check_teardown(struct check *check)
{
    bool right = true;

    for (int i = 0; right && i < 2; i++)
        right = outlive_model(check) && play(check, check->duel.session, check->duel.device, 7, 0);
    return right;
}

static const struct {
    const char *name;
    bool (*run)(struct check *check);
} checks[] = {
    {"each run reads the new values of its buffers", check_new_values},
    {"warm runs in flight keep their own buffers, and allocate nothing", check_in_flight},
    {"shapes come and go", check_shapes},
    {"buffers may be on the host, or unaligned", check_placings},
    {"the output may overwrite the input", check_in_place},
    {"copies move exactly their bytes", check_copies},
    {"threads share a model", check_threads},
    {"closing one context leaves another working", check_teardown},
};

const char *abi_name(size_t index)
{
    return index < COUNT(checks) ? checks[index].name : NULL;
}

/* Tries each graph with a symbolic dim, and then each without. */
static bool find_probe(struct check *check)
{
    static void (*const probes[])(struct trial *) = {build_block, build_product, build_sum};
    struct finding *finding = &check->finding;

    for (size_t i = 0; i < 2 * COUNT(probes); i++) {
        check->blueprint = (struct blueprint){
            probes[i % COUNT(probes)], .start = {.brief = i >= COUNT(probes), .seed = check->seed}};
        duel_close(&check->duel);
        if (!duel_open(&check->duel, check->suite, check->suite->tester->context, check->item,
                       &check->blueprint))
            return finding_fault(finding, OUTCOME_COMPILE_FAILED);
        finding_place(finding, check->duel.plan, check->duel.backend, NULL, NULL);
        if (finding->outcome != OUTCOME_PASSED || json_object_size(finding->undelegated) == 0)
            return finding->outcome == OUTCOME_PASSED;
    }
    return false;
}

json_t *abi_run(struct suite *suite, const json_t *item, size_t index)
{
    struct check check = {suite, item, .finding = finding_start(),
                          .seed = (uint64_t)suite->tester->request->seed};

    if (find_probe(&check))
        checks[index].run(&check);
    duel_close(&check.duel);
    /* These cases are not about their ops, so they stay out of the matrix. */
    json_t *result = finding_result(&check.finding, member(item, "backend"), true);

    json_object_del(result, "delegated_ops");
    json_object_del(result, "undelegated_ops");
    return result;
}
