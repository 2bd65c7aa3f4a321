/* Decoding with a cache, on the backend and at the precision that the arguments name. Each step
 * must give what `reference` gives for the whole sequence at once, with no state. With a third
 * argument, the driver computes nothing, and only the counters are judged. */
#include "dispatch/fixture.h"
#include "graph/build.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 2, HEADS = 6, GROUPS = 2, DEPTH = 32, PROMPT = 5, LENGTH = 300, WARM = PROMPT + 3 };
enum { POSITION = HEADS * DEPTH, WIDTH = 75, ELEMENTS = BATCH * LENGTH * POSITION };

static float sequence[ELEMENTS]; /* [BATCH, LENGTH, HEADS, DEPTH] */
static float expected[BATCH * LENGTH * WIDTH];
static float projection[POSITION * WIDTH];
static float masks[BATCH * LENGTH];
static int64_t lines = BATCH; /* how many of the sequences are decoded */

static const shunt_value *cached(shunt_graph *graph, const char *input, const char *output,
                                 const shunt_value *heads, shunt_dim first)
{
    const shunt_value *past = shunt_graph_input(
        graph, input, SHUNT_F32,
        DIMS(heads->info.dims[0], GROUPS, shunt_graph_symbol(graph, "past", 0, INT64_MAX), DEPTH));
    const shunt_value *added =
        build_with_scalar(graph, SHUNT_OP_MUL, build_slice(graph, heads, 1, first, GROUPS), 2);
    const shunt_value *present = build_node(graph, SHUNT_OP_CONCAT, OPERANDS(past, added),
                                            ATTRIBUTES(ATTRIBUTE_INT("axis", 2)));

    shunt_graph_output(graph, output, present);
    return present;
}

/* Causal attention of x's heads on keys and values that are made from some of them, and then
 * projections of the result, before and after a norm. */
static shunt_session *decoder(shunt_context *context)
{
    shunt_graph *graph;

    must(shunt_graph_create(context, &graph));

    const shunt_dim batch = shunt_graph_symbol(graph, "batch", 0, INT64_MAX);
    const shunt_dim added = shunt_graph_symbol(graph, "added", 0, INT64_MAX);
    const shunt_dim total = shunt_graph_symbol(graph, "total", 0, INT64_MAX);
    const shunt_value *x =
        shunt_graph_input(graph, "x", SHUNT_F32, DIMS(batch, added, HEADS, DEPTH));
    const shunt_value *mask = shunt_graph_input(graph, "mask", SHUNT_F32, DIMS(batch, 1, 1, total));
    const shunt_value *heads = build_transpose(graph, x, DIMS(0, 2, 1, 3));
    const shunt_value *keys = cached(graph, "past_key_values.key", "present.key", heads, 1);
    const shunt_value *values = cached(graph, "past_key_values.value", "present.value", heads, 3);
    const shunt_value *y = build_node(
        graph, SHUNT_OP_ATTENTION, OPERANDS(heads, keys, values, mask),
        ATTRIBUTES(ATTRIBUTE_INT("causal", 1),
                   ATTRIBUTE_INT("offset", shunt_graph_symbol(graph, "past", 0, INT64_MAX))));
    const shunt_tensor weight = host_tensor(projection, (int64_t[]){POSITION, WIDTH});
    const shunt_tensor gain = {.size = sizeof gain,
                               .dtype = SHUNT_F32,
                               .rank = 1,
                               .dims = (int64_t[]){POSITION},
                               .data = projection};

    y = build_reshape(graph, build_transpose(graph, y, DIMS(0, 2, 1, 3)),
                      DIMS(batch, added, POSITION));

    const shunt_value *w = shunt_graph_constant(graph, "w", &weight, false);
    const shunt_value *normalised = build_node(
        graph, SHUNT_OP_RMS_NORM, OPERANDS(y, shunt_graph_constant(graph, "gain", &gain, false)),
        ATTRIBUTES(ATTRIBUTE_INT("axis", 2), ATTRIBUTE_FLOAT("epsilon", 0.01)));

    shunt_graph_output(graph, "y",
                       build_binary(graph, SHUNT_OP_ADD, build_binary(graph, SHUNT_OP_MATMUL, y, w),
                                    build_binary(graph, SHUNT_OP_MATMUL, normalised, w)));
    return session_of(graph);
}

static shunt_status step(shunt_session *session, int64_t first, int64_t count)
{
    const shunt_tensor x = {.size = sizeof x,
                            .dtype = SHUNT_F32,
                            .rank = 4,
                            .dims = (int64_t[]){lines, count, HEADS, DEPTH},
                            .strides = (int64_t[]){(int64_t)LENGTH * POSITION, POSITION, DEPTH, 1},
                            .data = &sequence[first * POSITION]};
    static float dense[BATCH * LENGTH];
    const int64_t total = first + count;
    const shunt_tensor mask = {.size = sizeof mask,
                               .dtype = SHUNT_F32,
                               .rank = 4,
                               .dims = (int64_t[]){lines, 1, 1, total},
                               .data = dense};

    for (int64_t line = 0; line < lines; line++)
        memcpy(&dense[line * total], &masks[line * LENGTH], (size_t)total * sizeof *dense);
    must(shunt_session_bind_input(session, "x", &x));
    must(shunt_session_bind_input(session, "mask", &mask));
    return shunt_session_run(session);
}

/* Runs a step, and gives its largest error. */
static double error_of(shunt_session *session, int64_t first, int64_t count)
{
    double worst = 0;

    must(step(session, first, count));

    const float *y = shunt_session_output(session, "y")->data;

    for (int64_t line = 0; line < lines; line++) {
        for (int64_t i = 0; i < count * WIDTH; i++) {
            const double error =
                fabsf(y[line * count * WIDTH + i] - expected[(line * LENGTH + first) * WIDTH + i]);

            worst = error <= worst ? worst : isnan(error) ? INFINITY : error;
        }
    }
    return worst;
}

static void make_sequence(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "reference", "state.tie", "");
    shunt_session *session = decoder(context);
    const shunt_tensor none = {.size = sizeof none,
                               .dtype = SHUNT_F32,
                               .rank = 4,
                               .dims = (int64_t[]){BATCH, GROUPS, 0, DEPTH}};
    uint64_t seed = 1;

    for (size_t i = 0; i < ELEMENTS; i++)
        sequence[i] = (float)tap_random_real(&seed);
    for (size_t i = 0; i < sizeof projection / sizeof *projection; i++)
        projection[i] = (float)tap_random_real(&seed) / 8;
    /* The second line hides a run of keys that is longer than any kernel's block of them. */
    for (size_t i = 0; i < sizeof masks / sizeof *masks; i++)
        masks[i] = i > LENGTH + 1 && i < LENGTH + 200 ? -INFINITY : (float)tap_random_real(&seed);
    must(shunt_session_bind_input(session, "past_key_values.key", &none));
    must(shunt_session_bind_input(session, "past_key_values.value", &none));
    must(step(session, 0, LENGTH));
    memcpy(expected, shunt_session_output(session, "y")->data, sizeof expected);
    shunt_session_destroy(session);
    shunt_context_destroy(context);
}

struct counters {
    uint64_t of[SHUNT_COUNT_REPLAYS + 1];
};

static struct counters counted_since(const shunt_context *context, struct counters before)
{
    for (shunt_counter counter = 0; counter <= SHUNT_COUNT_REPLAYS; counter++)
        before.of[counter] = shunt_context_counter(context, counter) - before.of[counter];
    return before;
}

static void judge_counters(const char *backend, struct counters counted)
{
    const bool on_host = strcmp(backend, "cpu") == 0 || strcmp(backend, "reference") == 0;
    const uint64_t steps = LENGTH - WARM;

    tap_ok(!counted.of[SHUNT_COUNT_COMPILES] && !counted.of[SHUNT_COUNT_ALLOCATIONS],
           "a step compiles and allocates nothing");
    if (on_host)
        return;
    tap_ok(counted.of[SHUNT_COUNT_UPLOADS] == 2 * steps && !counted.of[SHUNT_COUNT_DEVICE_COPIES] &&
               counted.of[SHUNT_COUNT_DOWNLOADS] == steps,
           "it copies only its two inputs and its one output");
    tap_ok(!counted.of[SHUNT_COUNT_BINDS] && !counted.of[SHUNT_COUNT_RECORDINGS] &&
               (strcmp(backend, "opencl") == 0 || counted.of[SHUNT_COUNT_REPLAYS] == steps),
           "one binding, and one recording, serve every position");
}

/* Where the bounds allow only a few rows, a backend may compile only the kernels for those. */
static double error_of_few_rows(shunt_context *context)
{
    double worst = 0;

    must(shunt_context_set(context, "dims.batch", "1..2"));
    must(shunt_context_set(context, "dims.added", "1..3"));

    shunt_session *session = decoder(context);

    for (; lines > 0; lines--) {
        must(shunt_session_reset(session));
        worst = fmax(worst, error_of(session, 0, 3));
        for (int64_t position = 3; position < 6; position++)
            worst = fmax(worst, error_of(session, position, 1));
    }
    shunt_session_destroy(session);
    return worst;
}

int main(int count, char **arguments)
{
    if (count < 3)
        tap_bail("usage: decode BACKEND PRECISION [idle]");

    const bool exact = strcmp(arguments[2], "exact") == 0;
    const double tolerance = exact ? 1e-5 : 8e-3;
    shunt_context *context =
        CONTEXT("dispatch.backends", arguments[1], "dispatch.fallback", "error",
                "dispatch.precision", arguments[2], "state.capacity", "300");
    struct counters counters = {0};

    make_sequence();

    shunt_session *session = decoder(context);
    double worst = error_of(session, 0, PROMPT);

    for (int64_t position = PROMPT; position < LENGTH; position++) {
        if (position == WARM)
            counters = counted_since(context, counters);
        worst = fmax(worst, error_of(session, position, 1));
    }
    judge_counters(arguments[1], counted_since(context, counters));
    tap_ok(shunt_session_output(session, "present.key")->dtype == (exact ? SHUNT_F32 : SHUNT_F16),
           "the cache is stored at the precision in force");
    must(shunt_session_truncate(session, 100));
    for (int64_t position = 100; position < 112; position += 3)
        worst = fmax(worst, error_of(session, position, 3));
    worst = fmax(worst, error_of(session, 112, 70));
    worst = fmax(worst, error_of(session, 182, 1));
    worst = fmax(worst, error_of_few_rows(context));
    if (count == 3 && !tap_ok(worst <= tolerance, "prompts, steps and retaken steps all match"))
        tap_note("the largest error is %g", worst);
    shunt_session_destroy(session);
    shunt_context_destroy(context);
    return tap_done();
}
