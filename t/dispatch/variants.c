/* Models that are read again for particular sizes or values, and files that cannot be read. */
#include "dispatch/fixture.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static shunt_status load(shunt_context *context, const char *text, shunt_model **model)
{
    char path[] = "/tmp/shunt-model-XXXXXX";
    const int file = mkstemp(path);

    if (file < 0 || write(file, text, strlen(text)) < 0)
        tap_bail("cannot write a model");
    close(file);

    const shunt_status status = shunt_model_load(context, path, model);

    unlink(path);
    return status;
}

static shunt_status add(shunt_session *session, int64_t n, int64_t m, float *last)
{
    static float a[] = {1, 2, 3};
    static float b[] = {10, 20, 30};

    must(shunt_session_bind_input(
        session, "a", &(shunt_tensor){sizeof(shunt_tensor), SHUNT_F32, 1, &n, NULL, NULL, a, 0}));
    must(shunt_session_bind_input(
        session, "b", &(shunt_tensor){sizeof(shunt_tensor), SHUNT_F32, 1, &m, NULL, NULL, b, 0}));

    const shunt_status status = shunt_session_run(session);
    const shunt_tensor *y = status == SHUNT_OK ? shunt_session_output(session, "y") : NULL;

    *last = y ? ((float *)y->data)[y->dims[0] - 1] : 0;
    return status;
}

static void test_guard(shunt_context *context)
{
    shunt_session *sessions[2];
    shunt_model *model;
    float last;

    must(load(context, "test guard", &model));
    must(shunt_session_create(model, &sessions[0]));
    must(shunt_session_create(model, &sessions[1]));
    logged_warnings = 0;
    must(add(sessions[0], 3, 3, &last));
    tap_ok(last == 33 && !logged_warnings, "sizes that meet the guards need no second reading");
    must(add(sessions[0], 3, 1, &last));
    tap_ok(last == 13 && logged_warnings == 1, "a failed guard has the model read again");
    must(add(sessions[1], 3, 1, &last));
    tap_ok(last == 13 && logged_warnings == 1, "and another session shares the result");
    tap_ok(add(sessions[0], 3, 2, &last) == SHUNT_ERROR_ARGUMENT,
           "sizes that no reading can serve are the caller's error");
    tap_note("%s", shunt_error_message());
    shunt_session_destroy(sessions[0]);
    shunt_session_destroy(sessions[1]);
    shunt_model_destroy(model);
}

static void test_value(shunt_context *context)
{
    int64_t count;
    const shunt_tensor input = {.size = sizeof input, .dtype = SHUNT_I64, .data = &count};
    shunt_session *session;
    shunt_model *model;
    bool right = true;

    must(load(context, "test value", &model));
    tap_ok(shunt_model_output(model, 0)->deferred, "an output that data shapes is deferred");
    must(shunt_session_create(model, &session));
    must(shunt_session_bind_input(session, "count", &input));
    logged_warnings = 0;
    for (int run = 0; run < 200; run++) {
        count = run / 2 + 1;
        must(shunt_session_run(session));

        const shunt_tensor *y = shunt_session_output(session, "y");

        right &= y->dims[0] == count && ((int64_t *)y->data)[count - 1] == count - 1;
    }
    tap_ok(right, "each run follows the data, though the input is bound only once");
    tap_ok(logged_warnings == 100, "the model is read once for each value");
    count = 1;
    must(shunt_session_run(session));
    tap_ok(logged_warnings == 101, "and the oldest readings are dropped");
    shunt_session_destroy(session);
    shunt_model_destroy(model);
}

/* Folding evaluates a graph that shares the model's symbols, with none of them set. */
static void test_folding_beside_a_guard(shunt_context *context)
{
    float elements[] = {1, 2, 3, 4};
    const shunt_tensor tensor = host_tensor(elements, (const int64_t[]){2, 2});
    const shunt_value *x;
    shunt_graph *graph = start_graph(context, &x);
    const shunt_value *weight = shunt_graph_constant(graph, "weight", &tensor, false);
    const shunt_value *folded = apply(graph, SHUNT_OP_NEG, "negate", weight, NULL);
    shunt_model *model;

    shunt_graph_output(graph, "y", apply(graph, SHUNT_OP_ADD, "sum", x, folded));
    tap_ok(shunt_model_compile(graph, &model) == SHUNT_OK,
           "constants fold in a model that needs a symbol to be 2");
    shunt_model_destroy(model);
    shunt_graph_destroy(graph);
}

int main(void)
{
    shunt_context *context = CONTEXT("dispatch.backends", "near");
    shunt_model *model;

    test_guard(context);
    test_folding_beside_a_guard(context);
    test_value(context);
    tap_ok(load(context, "", &model) == SHUNT_ERROR_MODEL &&
               strstr(shunt_error_message(), "shunt-model-") &&
               strstr(shunt_error_message(), "empty"),
           "an empty file is refused by name");
    tap_ok(shunt_model_load(context, "/", &model) == SHUNT_ERROR_FILE, "so is a directory");
    shunt_context_destroy(context);
    tap_ok(!logged_errors, "no device was misused");
    return tap_done();
}
