/* The elements of a value, for a reader that needs them to go on building. */
#include "graph/copy.h"
#include "graph/family.h"

#include <stdlib.h>

/* A value with all that it is computed from. Each is marked until cone_clear. */
struct cone {
    struct arena arena;
    shunt_value **values;
    size_t count;
};

static shunt_status cone_add(struct cone *cone, const shunt_value *value)
{
    if (value->mark)
        return SHUNT_OK;

    shunt_value **values = arena_grow(&cone->arena, cone->values, cone->count, sizeof *values);

    if (!values)
        return fail_memory();
    cone->values = values;
    values[cone->count] = (shunt_value *)value;
    values[cone->count++]->mark = value;
    return SHUNT_OK;
}

static void cone_clear(struct cone *cone)
{
    for (size_t i = 0; i < cone->count; i++)
        cone->values[i]->mark = NULL;
    arena_clear(&cone->arena);
}

static int compare_indices(const void *first, const void *second)
{
    const size_t a = (*(const shunt_value *const *)first)->info.index;
    const size_t b = (*(const shunt_value *const *)second)->info.index;

    return (a > b) - (a < b);
}

static shunt_status cone_collect(struct cone *cone, const shunt_value *root)
{
    TRY(cone_add(cone, root));
    for (size_t i = 0; i < cone->count; i++) {
        const shunt_node *producer = cone->values[i]->info.producer;

        for (size_t j = 0; producer && j < producer->info.input_count; j++)
            if (producer->info.inputs[j])
                TRY(cone_add(cone, producer->info.inputs[j]));
        for (size_t j = 0; producer && j < producer->info.output_count; j++)
            TRY(cone_add(cone, producer->info.outputs[j]));
    }
    if (cone->count)
        qsort(cone->values, cone->count, sizeof *cone->values, compare_indices);
    return SHUNT_OK;
}

static bool has_symbolic_attribute(const shunt_node *node)
{
    for (size_t i = 0; node->info.op != SHUNT_OP_CUSTOM && i < node->info.attribute_count; i++) {
        const shunt_attribute *attribute = &node->info.attributes[i];

        for (size_t j = 0; attribute->type == SHUNT_ATTRIBUTE_INTS && j < attribute->count; j++)
            if (!shunt_dim_is_constant(((const shunt_dim *)attribute->values)[j]))
                return true;
    }
    return false;
}

/* Records all that must be fixed before the cone can be evaluated. */
static shunt_status check_closed(shunt_graph *graph, const struct cone *cone, const char *name)
{
    const char *input = NULL;
    bool symbolic = false;

    for (size_t i = 0; i < cone->count; i++) {
        shunt_value *value = cone->values[i];

        symbolic |= value_count(value) < 0 ||
                    (value->info.producer && has_symbolic_attribute(value->info.producer));
        if (value->is_input) {
            value->needed = true;
            input = value->info.name;
        }
    }
    graph->needs_inputs |= input != NULL;
    graph->needs_shape |= symbolic;
    if (input)
        return fail(SHUNT_ERROR_UNSUPPORTED,
                    "\"%s\" decides a shape, and depends on the data of input \"%s\"", name, input);
    if (symbolic)
        return fail(SHUNT_ERROR_UNSUPPORTED,
                    "\"%s\" must be known at load, and depends on the sizes of the inputs", name);
    return SHUNT_OK;
}

/* Leaves each value's copy in its mark. */
static shunt_status copy_cone(struct cone *cone, shunt_graph *to)
{
    for (size_t i = 0; i < cone->count && !to->status; i++) {
        shunt_value *value = cone->values[i];
        const shunt_node *producer = value->info.producer;

        if (!producer)
            value->mark = graph_import_constant(to, value);
        if (!producer || value != producer->info.outputs[0])
            continue;

        const shunt_node_info *info = &producer->info;
        const shunt_value **operands = graph_array(to, NULL, info->input_count, sizeof *operands);

        for (size_t j = 0; operands && j < info->input_count; j++)
            operands[j] = info->inputs[j] ? info->inputs[j]->mark : NULL;

        const shunt_node *copy = graph_import_node(to, producer, operands);

        for (size_t j = 0; copy && j < info->output_count; j++)
            ((shunt_value *)info->outputs[j])->mark = copy->info.outputs[j];
    }
    return shunt_graph_status(to);
}

static shunt_status run_cone(shunt_graph *graph, struct cone *cone, const shunt_value *root,
                             shunt_graph **small, const shunt_value **constant)
{
    const shunt_value_info *info = &root->info;
    void *data;

    TRY(cone_collect(cone, root));
    TRY(check_closed(graph, cone, info->name));
    if (!graph->hooks->evaluate)
        return fail(SHUNT_ERROR_UNAVAILABLE, "there is no backend to evaluate \"%s\"", info->name);
    TRY(graph_create_sibling(graph, small));
    TRY(copy_cone(cone, *small));
    TRY(shunt_graph_output(*small, info->name, root->mark));
    *constant = graph_new_constant(graph, info->name, info->dtype, info->rank, info->dims, &data);
    if (!*constant)
        return graph->status;
    return graph->hooks->evaluate(graph->hooks->context, *small, &data);
}

/* Gives a constant that equals the value, and room for as many items of `size`. */
static shunt_status evaluate(shunt_graph *graph, const shunt_value **value, size_t size,
                             void **items, size_t *count)
{
    shunt_status status = SHUNT_OK;

    if (!(*value)->info.data) {
        struct cone cone = {0};
        shunt_graph *small = NULL;

        status = run_cone(graph, &cone, *value, &small, value);
        graph_destroy(small);
        cone_clear(&cone);
    }
    if (status != SHUNT_OK)
        return graph_fail(graph, status);
    *count = (size_t)value_count(*value);
    *items = *count > SIZE_MAX / size ? NULL : graph_allocate(graph, *count * size);
    return *items ? SHUNT_OK : graph_fail(graph, fail_memory());
}

static shunt_status check_asked(shunt_graph *graph, const shunt_value *value)
{
    if (graph_is_open(graph) && (!value || value->graph != graph))
        graph_fail(graph, fail(SHUNT_ERROR_MODEL, "a value that decides a shape is missing"));
    return shunt_graph_status(graph);
}

shunt_status graph_dims_of(shunt_graph *graph, const shunt_value *value, const shunt_dim **dims,
                           size_t *count)
{
    void *room = NULL;

    TRY(check_asked(graph, value));
    if (shunt_dtype_is_float(value->info.dtype))
        return graph_fail(graph, fail(SHUNT_ERROR_MODEL, "\"%s\" must hold integers, but is %s",
                                      value->info.name, shunt_dtype_name(value->info.dtype)));
    if (value->contents) {
        *count = (size_t)value_count(value);
        room = graph_allocate(graph, *count * sizeof **dims);
    } else {
        TRY(evaluate(graph, &value, sizeof **dims, &room, count));
    }

    shunt_dim *elements = room;

    for (size_t i = 0; elements && i < *count; i++) {
        if (value->contents) {
            elements[i] = dim_resolve(graph->dims, value->contents[i]);
        } else {
            const int64_t number = constant_integer(value, i);

            elements[i] = shunt_dim_is_constant(number) ? number : SHUNT_DIM_LOWEST;
        }
    }
    *dims = elements;
    return shunt_graph_status(graph);
}

shunt_status graph_floats_of(shunt_graph *graph, const shunt_value *value, const double **floats,
                             size_t *count)
{
    void *room = NULL;

    TRY(check_asked(graph, value));
    TRY(evaluate(graph, &value, sizeof **floats, &room, count));
    for (size_t i = 0; room && i < *count; i++)
        ((double *)room)[i] = constant_float(value, i);
    *floats = room;
    return SHUNT_OK;
}
