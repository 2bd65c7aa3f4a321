/* Runs a segment element by element, in doubles. It overwrites its outputs and scratch block before
 * it reads anything, so memory that the host has wrongly shared gives wrong results. */
#include "device.h"

#include <stdlib.h>
#include <string.h>

enum { SCRATCH_BYTES = 300 };

struct program {
    struct device *device;
    const shunt_graph_info *graph;
    shunt_buffer weights[]; /* by value */
};

struct array {
    const shunt_value_info *info;
    int64_t *dims;
    size_t count;
    double *elements;
};

struct binding {
    const struct program *program;
    struct array arrays[]; /* by value */
};

struct run {
    struct job job;
    struct binding *binding;
    shunt_buffer scratch;
    shunt_buffer buffers[]; /* the inputs, and then the outputs */
};

bool interpreter_knows(const shunt_node_info *node)
{
    static const shunt_op known[] = {SHUNT_OP_NEG,    SHUNT_OP_ABS,     SHUNT_OP_ADD,
                                     SHUNT_OP_SUB,    SHUNT_OP_MUL,     SHUNT_OP_MAX,
                                     SHUNT_OP_CAST,   SHUNT_OP_DIM,     SHUNT_OP_IOTA,
                                     SHUNT_OP_GATHER, SHUNT_OP_SCATTER, SHUNT_OP_RESHAPE};
    const shunt_dtype dtype = host->value_info(node->outputs[0])->dtype;

    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (node->op == known[i])
            return dtype == SHUNT_F32 || dtype == SHUNT_I64;
    return strcmp(node->type, "test::Twice") == 0;
}

shunt_status interpreter_compile(void *device, const shunt_scope *scope, const shunt_graph *segment,
                                 void **result)
{
    const shunt_graph_info *graph = host->graph_info(segment);
    struct program *program =
        must_allocate(sizeof *program + graph->value_count * sizeof(shunt_buffer), 1);
    shunt_status status = SHUNT_OK;

    program->device = device;
    program->graph = graph;
    for (size_t i = 0; i < graph->value_count && status == SHUNT_OK; i++) {
        const shunt_weight_request request = {
            .size = sizeof request, .source_count = 1, .sources = &graph->values[i]};

        if (host->value_info(graph->values[i])->data)
            status = host->weight(scope, &request, &program->weights[i]);
    }
    if (status == SHUNT_OK)
        *result = program;
    else
        free(program);
    return status;
}

static struct array *array_of(struct binding *binding, const shunt_value *value)
{
    return &binding->arrays[host->value_info(value)->index];
}

shunt_status interpreter_bind(void *program, const shunt_shape *shape, void **result,
                              uint64_t *scratch_bytes)
{
    const shunt_graph_info *graph = ((struct program *)program)->graph;
    struct binding *binding = *result =
        must_allocate(sizeof *binding + graph->value_count * sizeof(struct array), 1);

    binding->program = program;
    for (size_t i = 0; i < graph->value_count; i++) {
        const shunt_value_info *info = host->value_info(graph->values[i]);
        struct array *array = &binding->arrays[i];
        const shunt_dim *values =
            info->producer ? host->node_ints(info->producer, "values", &(size_t){0}) : NULL;

        *array = (struct array){info, must_allocate(info->rank, sizeof(int64_t)), 1, NULL};
        for (size_t axis = 0; axis < info->rank; axis++) {
            array->dims[axis] = host->dim_value(shape, info->dims[axis]);
            array->count *= (size_t)array->dims[axis];
        }
        array->elements = must_allocate(array->count, sizeof(double));
        for (size_t k = 0; values && k < array->count; k++)
            array->elements[k] = (double)host->dim_value(shape, values[k]);
    }
    *scratch_bytes = SCRATCH_BYTES;
    return SHUNT_OK;
}

static void transfer(struct device *device, struct array *array, shunt_buffer buffer, bool store)
{
    const size_t bytes = array->count * shunt_dtype_size(array->info->dtype);
    void *plain = must_allocate(bytes, 1);
    const bool is_float = array->info->dtype == SHUNT_F32;
    float *floats = plain;
    int64_t *integers = plain;

    if (buffer.offset % DEVICE_ALIGNMENT)
        host->log(device->scope, SHUNT_LOG_ERROR, "a tensor is not aligned");
    if (!store)
        device_read(device, buffer, plain, bytes);
    for (size_t i = 0; i < array->count; i++) {
        if (!store)
            array->elements[i] = is_float ? floats[i] : (double)integers[i];
        else if (is_float)
            floats[i] = (float)array->elements[i];
        else
            integers[i] = (int64_t)array->elements[i];
    }
    if (store)
        device_write(device, buffer, plain, bytes);
    free(plain);
}

static double broadcast(const struct array *from, const struct array *to, size_t index)
{
    size_t place = 0;
    size_t stride = 1;

    for (size_t back = 1; back <= from->info->rank; back++) {
        const size_t length = (size_t)from->dims[from->info->rank - back];

        place += index % length * stride;
        stride *= length;
        index /= (size_t)to->dims[to->info->rank - back];
    }
    return from->elements[place];
}

static double element(shunt_op op, const struct array *a, const struct array *b,
                      const struct array *result, size_t i)
{
    if (op == SHUNT_OP_IOTA || op == SHUNT_OP_DIM)
        return op == SHUNT_OP_IOTA ? (double)i : result->elements[i];
    if (op == SHUNT_OP_GATHER)
        return a->elements[(size_t)b->elements[i]];
    if (op == SHUNT_OP_RESHAPE || op == SHUNT_OP_SCATTER || op == SHUNT_OP_CAST)
        return a->elements[i];

    const double x = broadcast(a, result, i);
    const double y = broadcast(b, result, i);

    switch (op) {
    case SHUNT_OP_NEG:
        return -x;
    case SHUNT_OP_ABS:
        return x < 0 ? -x : x;
    case SHUNT_OP_SUB:
        return x - y;
    case SHUNT_OP_MUL:
        return x * y;
    case SHUNT_OP_MAX:
        return x > y ? x : y;
    default: /* add, and test::Twice, whose one operand is both */
        return x + y;
    }
}

static void compute(struct binding *binding, const shunt_node_info *node)
{
    struct array *result = array_of(binding, node->outputs[0]);
    const struct array *a = node->input_count ? array_of(binding, node->inputs[0]) : result;
    const struct array *b = node->input_count > 1 ? array_of(binding, node->inputs[1]) : a;

    for (size_t i = 0; i < result->count; i++) {
        const double exact = element(node->op, a, b, result, i);

        result->elements[i] = result->info->dtype == SHUNT_F32 ? (float)exact : exact;
    }
    for (size_t i = 0; node->op == SHUNT_OP_SCATTER && i < b->count; i++)
        result->elements[(size_t)b->elements[i]] = array_of(binding, node->inputs[2])->elements[i];
}

static void run_segment(struct job *job)
{
    static const char junk[SCRATCH_BYTES] = {0};
    const struct run *run = (struct run *)job;
    struct binding *binding = run->binding;
    const struct program *program = binding->program;
    const shunt_graph_info *graph = program->graph;
    const shunt_buffer *outputs = run->buffers + graph->input_count;

    for (size_t i = 0; i < graph->output_count; i++)
        transfer(program->device, array_of(binding, graph->outputs[i]), outputs[i], true);
    device_write(program->device, run->scratch, junk, sizeof junk);
    for (size_t i = 0; i < graph->input_count; i++)
        transfer(program->device, array_of(binding, graph->inputs[i]), run->buffers[i], false);
    for (size_t i = 0; i < graph->value_count; i++)
        if (binding->arrays[i].info->data)
            transfer(program->device, &binding->arrays[i], program->weights[i], false);
    for (size_t i = 0; i < graph->node_count; i++)
        compute(binding, host->node_info(graph->nodes[i]));
    for (size_t i = 0; i < graph->output_count; i++)
        transfer(program->device, array_of(binding, graph->outputs[i]), outputs[i], true);
    device_write(program->device, run->scratch, junk, sizeof junk);
}

shunt_status interpreter_run(void *binding, const shunt_launch *launch)
{
    const struct program *program = ((struct binding *)binding)->program;
    const size_t inputs = program->graph->input_count;
    const size_t count = inputs + program->graph->output_count;
    struct run *run = must_allocate(sizeof *run + count * sizeof(shunt_buffer), 1);

    run->job.run = run_segment;
    run->binding = binding;
    run->scratch = launch->scratch;
    for (size_t i = 0; i < count; i++)
        run->buffers[i] = i < inputs ? launch->inputs[i] : launch->outputs[i - inputs];
    device_enqueue(program->device, launch->stream, &run->job);
    return SHUNT_OK;
}

void interpreter_release(void *program, void *handle)
{
    struct binding *binding = handle;

    for (size_t i = 0; binding && i < binding->program->graph->value_count; i++) {
        free(binding->arrays[i].dims);
        free(binding->arrays[i].elements);
    }
    free(binding ? handle : program);
}
