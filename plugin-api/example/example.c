/* A complete shunt backend. It takes the f32 ops of a dense layer: matmul, add and relu. */
#include <shunt/plugin.h>
#include <stdlib.h>

static const shunt_host *host;

/* A tensor of the segment, for one shape. */
struct slot {
    int64_t count;
    int64_t columns;    /* the length of its last axis */
    shunt_buffer place; /* with no handle, it lies in scratch at that offset */
    float *data;
};

struct program {
    const shunt_graph_info *graph;
    struct slot slots[]; /* by the value's index */
};

static shunt_status devices(const shunt_scope *scope,
                            void (*found)(void *user, const shunt_device_info *info), void *user)
{
    (void)scope;
    found(user, &(shunt_device_info){.size = sizeof(shunt_device_info),
                                     .description = "dense layers on the host",
                                     .device_class = SHUNT_DEVICE_CPU,
                                     .alignment = sizeof(float)});
    return SHUNT_OK;
}

static shunt_status open_device(const shunt_scope *scope, size_t index, void **device)
{
    (void)scope, (void)index;
    *device = NULL;
    return SHUNT_OK;
}

static void close_device(void *device)
{
    (void)device;
}

static shunt_status supports(void *device, const shunt_scope *scope, const shunt_graph *graph,
                             const shunt_node *node)
{
    const shunt_node_info *info = host->node_info(node);
    const shunt_value_info *y = host->value_info(info->outputs[0]);

    (void)device, (void)scope, (void)graph;
    if (info->op != SHUNT_OP_MATMUL && info->op != SHUNT_OP_ADD && info->op != SHUNT_OP_RELU)
        return host->fail(SHUNT_ERROR_UNSUPPORTED, "it has only matmul, add and relu");
    if (y->dtype != SHUNT_F32)
        return host->fail(SHUNT_ERROR_UNSUPPORTED, "it has only f32");
    if (info->op == SHUNT_OP_MATMUL && host->value_info(info->inputs[1])->rank != 2)
        return host->fail(SHUNT_ERROR_UNSUPPORTED, "the second operand is not a matrix");
    for (size_t i = 0; info->op == SHUNT_OP_ADD && i < 2; i++) {
        const shunt_value_info *x = host->value_info(info->inputs[i]);

        for (size_t axis = 0; axis < x->rank; axis++)
            if (x->dims[axis] != y->dims[y->rank - x->rank + axis])
                return host->fail(SHUNT_ERROR_UNSUPPORTED, "it broadcasts only over new axes");
    }
    return SHUNT_OK;
}

/* Constants may be unaligned in the file, so ask the host for its shared, aligned copy of each. */
static shunt_status compile(void *device, const shunt_scope *scope, const shunt_graph *segment,
                            void **result)
{
    const shunt_graph_info *graph = host->graph_info(segment);
    struct program *program = calloc(1, sizeof *program + graph->value_count * sizeof(struct slot));
    shunt_status status = SHUNT_OK;

    (void)device;
    if (!program)
        return host->fail(SHUNT_ERROR_MEMORY, "out of memory");
    program->graph = graph;
    for (size_t i = 0; !status && i < graph->value_count; i++) {
        const shunt_value_info *value = host->value_info(graph->values[i]);
        const shunt_weight_request request = {
            .size = sizeof request, .source_count = 1, .sources = &graph->values[i]};

        if (value->data)
            status = host->weight(scope, &request, &program->slots[i].place);
    }
    if (status)
        free(program);
    *result = status ? NULL : program;
    return status;
}

/* A binding is a copy of the program with sizes. host->plan_memory could shrink its scratch. */
static shunt_status bind_shape(void *compiled, const shunt_shape *shape, void **result,
                               uint64_t *scratch)
{
    const struct program *program = compiled;
    const shunt_graph_info *graph = program->graph;
    struct program *binding = malloc(sizeof *binding + graph->value_count * sizeof(struct slot));

    if (!binding)
        return host->fail(SHUNT_ERROR_MEMORY, "out of memory");
    binding->graph = graph;
    *result = binding;
    *scratch = 0;
    for (size_t i = 0; i < graph->value_count; i++) {
        const shunt_value_info *value = host->value_info(graph->values[i]);
        struct slot *slot = &binding->slots[i];

        *slot = (struct slot){.count = 1, .place = program->slots[i].place};
        for (size_t axis = 0; axis < value->rank; axis++) {
            slot->columns = host->dim_value(shape, value->dims[axis]);
            slot->count *= slot->columns;
        }
        if (value->producer) {
            slot->place.offset = *scratch;
            *scratch += (uint64_t)slot->count * sizeof(float);
        }
    }
    return SHUNT_OK;
}

static struct slot *slot_of(struct program *binding, const shunt_value *value)
{
    return &binding->slots[host->value_info(value)->index];
}

static float *address(shunt_buffer buffer, uint64_t more)
{
    return buffer.handle ? (float *)((char *)buffer.handle + buffer.offset + more) : NULL;
}

static float element(shunt_op op, const struct slot *a, const struct slot *b, int64_t i)
{
    float sum = 0;

    if (op == SHUNT_OP_RELU)
        return a->data[i] < 0 ? 0 : a->data[i];
    if (op == SHUNT_OP_ADD)
        return a->data[i % a->count] + b->data[i % b->count];
    for (int64_t k = 0; k < a->columns; k++)
        sum += a->data[i / b->columns * a->columns + k] * b->data[k * b->columns + i % b->columns];
    return sum;
}

static shunt_status run(void *bound, const shunt_launch *launch)
{
    struct program *binding = bound;
    const shunt_graph_info *graph = binding->graph;

    for (struct slot *slot = binding->slots; slot < binding->slots + graph->value_count; slot++)
        slot->data = slot->place.handle ? address(slot->place, 0)
                                        : address(launch->scratch, slot->place.offset);
    for (size_t i = 0; i < graph->input_count; i++)
        slot_of(binding, graph->inputs[i])->data = address(launch->inputs[i], 0);
    for (size_t i = 0; i < graph->output_count; i++)
        slot_of(binding, graph->outputs[i])->data = address(launch->outputs[i], 0);
    for (size_t n = 0; n < graph->node_count; n++) {
        const shunt_node_info *node = host->node_info(graph->nodes[n]);
        const struct slot *a = slot_of(binding, node->inputs[0]);
        const struct slot *b = slot_of(binding, node->inputs[node->input_count - 1]);
        const struct slot *y = slot_of(binding, node->outputs[0]);

        for (int64_t i = 0; i < y->count; i++)
            y->data[i] = element(node->op, a, b, i);
    }
    return SHUNT_OK;
}

static void release(void *program, void *binding)
{
    free(binding ? binding : program);
}

const shunt_plugin *shunt_plugin_entry(const shunt_host *table)
{
    static const shunt_backend backend = {.size = sizeof backend,
                                          .priority = 200, /* above all of shunt's own */
                                          .last_op = SHUNT_OP_LAST,
                                          .last_dtype = SHUNT_DTYPE_LAST,
                                          .devices = devices,
                                          .open = open_device,
                                          .close = close_device,
                                          .supports = supports,
                                          .compile = compile,
                                          .bind = bind_shape,
                                          .run = run,
                                          .release = release};
    static const shunt_plugin plugin = {.size = sizeof plugin,
                                        .abi = SHUNT_PLUGIN_ABI,
                                        .name = "example",
                                        .description = "a backend to copy from",
                                        .backend = &backend};

    host = table;
    return &plugin;
}
