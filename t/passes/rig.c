#include "passes/rig.h"

#include "graph/op-table.h"

#include <math.h>
#include <string.h>

shunt_graph *graph;

static shunt_context *context;
static struct arena arena;
static shunt_graph **made;
static size_t made_count;
static uint64_t weight_seed = 1;

static void require(shunt_status status)
{
    if (status != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
}

static void *present(void *memory)
{
    if (!memory)
        tap_bail("out of memory");
    return memory;
}

static shunt_graph *kept(shunt_graph *new_graph)
{
    made = present(arena_grow(&arena, made, made_count, sizeof *made));
    made[made_count++] = new_graph;
    return new_graph;
}

static void clear(void)
{
    while (made_count)
        graph_destroy(made[--made_count]);
    shunt_graph_destroy(graph);
    arena_clear(&arena);
}

static void create_context(void)
{
    const char *rewrites = "";

    for (const char *const *name = passes_rewrite_names; *name; name++)
        rewrites = present(arena_format(&arena, "%s,%s", rewrites, *name));
    require(shunt_context_create(NULL, 0, &context));
    require(shunt_context_set(context, "dispatch.backends", "reference"));
    require(shunt_context_set(context, "dispatch.precision", "exact"));
    require(shunt_context_set(context, "dispatch.disable_rewrites", rewrites));
}

void rig_start(void)
{
    if (!context)
        create_context();
    clear();
    require(shunt_graph_create(context, &graph));
}

int rig_done(void)
{
    clear();
    shunt_context_destroy(context);
    return tap_done();
}

static shunt_tensor random_tensor(uint64_t *seed, size_t rank, const shunt_dim *dims)
{
    const size_t count = (size_t)dim_product(graph->dims, rank, dims);
    float *data = present(arena_array(&arena, count, sizeof *data));

    for (size_t i = 0; i < count; i++)
        data[i] = (float)tap_random_real(seed);
    return (shunt_tensor){
        .size = sizeof(shunt_tensor), .dtype = SHUNT_F32, .rank = rank, .dims = dims, .data = data};
}

const shunt_value *input(size_t rank, const shunt_dim *dims)
{
    return shunt_graph_input(graph, arena_format(&arena, "in%zu", graph->info.input_count),
                             SHUNT_F32, rank, dims);
}

const shunt_value *weight(size_t rank, const shunt_dim *dims)
{
    const shunt_tensor tensor = random_tensor(&weight_seed, rank, dims);

    return shunt_graph_constant(graph, "", &tensor, true);
}

void output(const shunt_value *value)
{
    require(
        shunt_graph_output(graph, arena_format(&arena, "out%zu", graph->info.output_count), value));
}

const shunt_value *scalar(double number)
{
    return build_scalar(graph, SHUNT_F32, number);
}

const shunt_value *softmax(const shunt_value *x, shunt_dim axis)
{
    return build_node(graph, SHUNT_OP_SOFTMAX, OPERANDS(x),
                      ATTRIBUTES(ATTRIBUTE_INT("axis", axis)));
}

const shunt_graph *optimised(const char *disabled_rewrite)
{
    const char *const disabled[] = {disabled_rewrite, NULL};
    const struct pass_options options = {disabled};
    shunt_graph *result;

    require(passes_optimise(graph, &options, &result));
    return kept(result);
}

const shunt_graph *lowered(shunt_precision precision, const shunt_precision *precisions,
                           const char *keep_fp32)
{
    const char *const keep[] = {keep_fp32, NULL};
    shunt_graph *result;

    require(passes_lower_precision(graph, precision, precisions, keep, &result));
    return kept(result);
}

const shunt_graph *decomposed(void)
{
    shunt_graph *result = graph;

    for (bool changed = true; changed;) {
        struct graph_copy copy;

        changed = false;
        require(graph_copy_begin(&copy, result));
        for (size_t i = 0; i < copy.from->info.node_count; i++) {
            const shunt_node *node = copy.from->info.nodes[i];
            const shunt_value *rebuilt = graph_copy_node(&copy, node);

            if (!rebuilt || !op_spec(node->info.op)->composite)
                continue;
            copy.values[node->info.outputs[0]->info.index] =
                passes_decompose(copy.to, &node->info, rebuilt->info.producer->info.inputs);
            changed = true;
        }
        require(graph_copy_finish(&copy, &result));
        kept(result);
    }
    return result;
}

size_t count_op(const shunt_graph *in, shunt_op op)
{
    size_t count = 0;

    for (size_t i = 0; i < in->info.node_count; i++)
        count += in->info.nodes[i]->info.op == op;
    return count;
}

const shunt_node *find_op(const shunt_graph *in, shunt_op op)
{
    for (size_t i = 0; i < in->info.node_count; i++)
        if (in->info.nodes[i]->info.op == op)
            return in->info.nodes[i];
    tap_bail("the graph has no %s", op_spec(op)->name);
}

static shunt_session *run(const shunt_graph *in)
{
    shunt_graph *copy;
    shunt_model *model;
    shunt_session *session;
    uint64_t seed = 7;

    require(graph_duplicate(in, &copy));
    require(shunt_model_compile(kept(copy), &model));
    require(shunt_session_create(model, &session));
    shunt_model_destroy(model);
    for (size_t i = 0; i < in->info.input_count; i++) {
        const shunt_value_info *port = &in->info.inputs[i]->info;
        const shunt_tensor tensor = random_tensor(&seed, port->rank, port->dims);

        require(shunt_session_bind_input(session, port->name, &tensor));
    }
    require(shunt_session_run(session));
    return session;
}

static double element(shunt_session *session, const char *name, size_t index)
{
    const shunt_tensor *tensor = shunt_session_output(session, name);
    float number;

    if (!tensor || tensor->dtype != SHUNT_F32)
        tap_bail("%s is no f32 output", name);
    memcpy(&number, (const char *)tensor->data + tensor->offset + index * sizeof number,
           sizeof number);
    return number;
}

double element_of(const shunt_graph *in, size_t index)
{
    shunt_session *session = run(in);
    const double number = element(session, in->output_names[0], index);

    shunt_session_destroy(session);
    return number;
}

bool same_values(const shunt_graph *a, const shunt_graph *b, double tolerance)
{
    shunt_session *first = run(a);
    shunt_session *second = run(b);
    bool same = true;

    for (size_t i = 0; same && i < a->info.output_count; i++) {
        same = value_same_dims(a->info.outputs[i], b->info.outputs[i]);
        for (size_t j = 0; same && j < (size_t)value_count(a->info.outputs[i]); j++) {
            const double x = element(first, a->output_names[i], j);
            const double y = element(second, a->output_names[i], j);

            same = isfinite(x) ? fabs(x - y) <= tolerance * (1 + fabs(x))
                               : x == y || (isnan(x) && isnan(y));
            if (!same)
                tap_note("element %zu of output %zu is %g, and was %g", j, i, y, x);
        }
    }
    shunt_session_destroy(first);
    shunt_session_destroy(second);
    return same;
}

void expect_rewrite(shunt_op op, size_t count, int nodes, const char *name)
{
    const shunt_graph *result = optimised(NULL);
    const bool shaped =
        count_op(result, op) == count && (nodes < 0 || result->info.node_count == (size_t)nodes);

    if (!tap_ok(shaped && same_values(graph, result, 1e-5), "%s", name))
        for (size_t i = 0; i < result->info.node_count; i++)
            tap_note("%s", result->info.nodes[i]->info.type);
}
