#include "kit/fixture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANK 8
#define NAME_BYTES 24

/* Relative to the largest magnitude in an output. */
#define F32_TOLERANCE 1e-4
#define F16_TOLERANCE 1e-2

shunt_graph *graph;
uint64_t seed;

static size_t input_count;
static size_t output_count;
static size_t step_count;
static char step_list[1 << 14];

shunt_dim symbol(void)
{
    return shunt_graph_symbol(graph, "n", 0, 64);
}

shunt_dim times(shunt_dim a, shunt_dim b)
{
    return shunt_graph_dim(graph, SHUNT_DIM_MUL, a, b);
}

const shunt_value_info *about(value tensor)
{
    return shunt_value_describe(tensor);
}

shunt_attribute ints(const char *name, size_t count, const shunt_dim *values)
{
    return (shunt_attribute){name, SHUNT_ATTRIBUTE_INTS, count, values};
}

static value built(value tensor)
{
    if (!tensor)
        tap_bail("the test's graph is wrong: %s", shunt_error_message());
    return tensor;
}

value input(shunt_dtype dtype, size_t rank, const shunt_dim *dims)
{
    char name[NAME_BYTES];

    snprintf(name, sizeof name, "x%zu", input_count++);
    return built(shunt_graph_input(graph, name, dtype, rank, dims));
}

static size_t element_count(const shunt_tensor *tensor)
{
    size_t count = 1;

    for (size_t i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->dims[i];
    return count;
}

/* Gives an f32 or i64 tensor seeded data, which the caller frees. */
static void fill(shunt_tensor *tensor, uint64_t *state)
{
    tensor->data = calloc(element_count(tensor) + 1, sizeof(int64_t));
    if (!tensor->data)
        tap_bail("out of memory");
    for (size_t i = 0; i < element_count(tensor); i++) {
        if (tensor->dtype == SHUNT_F32)
            ((float *)tensor->data)[i] = (float)tap_random_real(state);
        else
            ((int64_t *)tensor->data)[i] = tap_random_between(state, 0, 1);
    }
}

static value constant_of(shunt_dtype dtype, size_t rank, const shunt_dim *dims, void *data)
{
    const shunt_tensor tensor = {
        .size = sizeof tensor, .dtype = dtype, .rank = rank, .dims = dims, .data = data};

    return built(shunt_graph_constant(graph, "", &tensor, true));
}

value constant(size_t rank, const shunt_dim *dims)
{
    shunt_tensor tensor = {.dtype = SHUNT_F32, .rank = rank, .dims = dims};

    fill(&tensor, &seed);

    const value made = constant_of(SHUNT_F32, rank, dims, tensor.data);

    free(tensor.data);
    return made;
}

value scalar(float number)
{
    return constant_of(SHUNT_F32, 0, NULL, &number);
}

value index_constant(int64_t index)
{
    return constant_of(SHUNT_I64, 0, NULL, &index);
}

void output(value tensor)
{
    char name[NAME_BYTES];

    snprintf(name, sizeof name, "y%zu", output_count++);
    shunt_graph_output(graph, name, tensor);
}

value node(shunt_op op, size_t count, const value *inputs, size_t attribute_count,
           const shunt_attribute *attributes)
{
    const shunt_node_info info = {.size = sizeof info,
                                  .op = op,
                                  .input_count = count,
                                  .inputs = inputs,
                                  .attribute_count = attribute_count,
                                  .attributes = attributes};

    return built(shunt_graph_node(graph, &info, NULL));
}

value unary(shunt_op op, value x)
{
    return node(op, OF(x), PLAIN);
}

value binary(shunt_op op, value a, value b)
{
    return node(op, OF(a, b), PLAIN);
}

value cast(value x, shunt_dtype dtype)
{
    return node(SHUNT_OP_CAST, OF(x), WITH(INTS("dtype", dtype)));
}

value reshape(value x, size_t rank, const shunt_dim *dims)
{
    return node(SHUNT_OP_RESHAPE, OF(x), WITH(ints("dims", rank, dims)));
}

value transpose(value x, size_t rank, const shunt_dim *axes)
{
    return node(SHUNT_OP_TRANSPOSE, OF(x), WITH(ints("axes", rank, axes)));
}

static void record_step(void *user, shunt_log_level level, const char *message)
{
    const char *step = strstr(message, "step ");

    (void)user;
    if (level != SHUNT_LOG_DEBUG || !step)
        return;
    /* Programs that fold constants come before the model's own. */
    if (strstr(step, "step 1 of ")) {
        step_count = 0;
        step_list[0] = '\0';
    }

    const size_t used = strlen(step_list);

    step_count++;
    snprintf(step_list + used, sizeof step_list - used, "%s\n", step);
}

void note_steps(void)
{
    for (const char *line = step_list; strchr(line, '\n'); line = strchr(line, '\n') + 1)
        tap_note("%.*s", (int)strcspn(line, "\n"), line);
}

static bool succeeded(shunt_status status)
{
    if (status != SHUNT_OK)
        tap_note("%s", shunt_error_message());
    return status == SHUNT_OK;
}

static shunt_context *context_for(const struct trial *trial, bool interpreter)
{
    const char *build = getenv("SHUNT_BUILD");
    char *directories = NULL;
    shunt_context *context;

    if (!build || asprintf(&directories, "%s/plugins/.libs, %s/t/kit/.libs", build, build) < 0 ||
        !succeeded(shunt_context_create(NULL, SHUNT_CONTEXT_ISOLATED, &context)))
        tap_bail("cannot make a context; run this under t/env");

    const char *const settings[][2] = {
        {"plugins.directories", directories},
        {"cache.size", "0"},
        {"dispatch.backends", interpreter ? "interpreter" : "reference"},
        {"dispatch.fallback", "error"},
        {"dispatch.precision", interpreter ? trial->precision : NULL},
        {"backend.interpreter.max_buffers", trial->max_buffers},
    };

    for (size_t i = 0; i < COUNT(settings); i++)
        if (settings[i][1] &&
            !succeeded(shunt_context_set(context, settings[i][0], settings[i][1])))
            tap_bail("cannot set %s", settings[i][0]);
    shunt_context_set_log(context, record_step, NULL);
    free(directories);
    return context;
}

static shunt_model *compile(const struct trial *trial, bool interpreter)
{
    shunt_context *context = context_for(trial, interpreter);
    shunt_model *model = NULL;

    seed = trial->seed;
    input_count = output_count = step_count = 0;
    step_list[0] = '\0';
    if (succeeded(shunt_graph_create(context, &graph))) {
        trial->build();
        succeeded(shunt_model_compile(graph, &model));
        shunt_graph_destroy(graph);
    }
    shunt_context_destroy(context);
    return model;
}

static bool close_enough(const shunt_tensor *wanted, const shunt_tensor *got, double tolerance)
{
    const float *a = (const float *)((const char *)wanted->data + wanted->offset);
    const float *b = (const float *)((const char *)got->data + got->offset);
    float largest = 1;

    if (element_count(wanted) != element_count(got))
        return false;
    for (size_t i = 0; i < element_count(wanted); i++)
        if (isfinite(a[i]))
            largest = fmaxf(largest, fabsf(a[i]));
    for (size_t i = 0; i < element_count(wanted); i++) {
        if (a[i] == b[i] || (isnan(a[i]) && isnan(b[i])) ||
            fabsf(a[i] - b[i]) <= tolerance * largest)
            continue;
        tap_note("element %zu is %g, not %g", i, b[i], a[i]);
        return false;
    }
    return true;
}

static bool runs_agree(const struct trial *trial, shunt_model *models[2], int64_t size)
{
    shunt_session *sessions[2] = {NULL, NULL};
    void **data = calloc(input_count + 1, sizeof *data);
    uint64_t state = trial->seed;
    bool agree = data && succeeded(shunt_session_create(models[0], &sessions[0])) &&
                 succeeded(shunt_session_create(models[1], &sessions[1]));

    for (size_t i = 0; agree && i < input_count; i++) {
        const shunt_port *port = shunt_model_input(models[0], i);
        int64_t dims[MAX_RANK];
        shunt_tensor tensor = {
            .size = sizeof tensor, .dtype = port->dtype, .rank = port->rank, .dims = dims};

        for (size_t axis = 0; axis < port->rank; axis++)
            dims[axis] = port->dims[axis] < 0 ? size : port->dims[axis];
        fill(&tensor, &state);
        data[i] = tensor.data;
        agree = succeeded(shunt_session_bind_input(sessions[0], port->name, &tensor)) &&
                succeeded(shunt_session_bind_input(sessions[1], port->name, &tensor));
    }
    agree = agree && succeeded(shunt_session_run(sessions[0])) &&
            succeeded(shunt_session_run(sessions[1]));
    for (size_t i = 0; agree && i < output_count; i++) {
        const char *name = shunt_model_output(models[0], i)->name;

        agree = close_enough(shunt_session_output(sessions[0], name),
                             shunt_session_output(sessions[1], name),
                             trial->precision ? F16_TOLERANCE : F32_TOLERANCE);
    }
    if (!agree)
        tap_note("with n = %d", (int)size);
    shunt_session_destroy(sessions[0]);
    shunt_session_destroy(sessions[1]);
    for (size_t i = 0; data && i < input_count; i++)
        free(data[i]);
    free(data);
    return agree;
}

bool matches_reference(const struct trial *trial, size_t *steps)
{
    shunt_model *models[2];

    models[0] = compile(trial, false);
    models[1] = compile(trial, true);

    bool agree = models[0] && models[1];

    for (size_t i = 0; agree && i < trial->size_count; i++)
        agree = runs_agree(trial, models, trial->sizes[i]);
    *steps = step_count;
    shunt_model_destroy(models[0]);
    shunt_model_destroy(models[1]);
    return agree;
}
