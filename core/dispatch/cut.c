#include "dispatch/cut.h"

#include "graph/build.h"
#include "graph/copy.h"

struct counterpart {
    size_t cut; /* the one in which `value` is valid */
    const shunt_value *value;
};

shunt_status cutter_start(struct cutter *cutter, const shunt_graph *graph, struct arena *arena)
{
    *cutter = (struct cutter){.graph = graph, .arena = arena};
    cutter->counterparts = arena_array(arena, graph->info.value_count, sizeof(struct counterpart));
    return cutter->counterparts ? SHUNT_OK : fail_memory();
}

static const shunt_value *pair(struct cutter *cutter, const shunt_value *old,
                               const shunt_value *value)
{
    cutter->counterparts[old->info.index] = (struct counterpart){cutter->cuts, value};
    return value;
}

static const shunt_value *import_value(struct cutter *cutter, struct piece *piece,
                                       const shunt_value *value)
{
    if (!value)
        return NULL;
    if (cutter->counterparts[value->info.index].cut == cutter->cuts)
        return cutter->counterparts[value->info.index].value;
    if (!value->info.producer && !value->is_input)
        return pair(cutter, value, graph_import_constant(piece->graph, value));
    piece->inputs = arena_grow(cutter->arena, piece->inputs, piece->input_count, sizeof value);
    if (!piece->inputs) {
        piece->input_count = 0;
        graph_fail(piece->graph, fail_memory());
        return NULL;
    }
    piece->inputs[piece->input_count++] = value;
    return pair(cutter, value, graph_import_input(piece->graph, value));
}

static shunt_status import_node(struct cutter *cutter, struct piece *piece, const shunt_node *node)
{
    const shunt_value **operands =
        arena_array(&piece->graph->arena, node->info.input_count, sizeof *operands);

    if (!operands)
        return fail_memory();
    for (size_t i = 0; i < node->info.input_count; i++)
        operands[i] = import_value(cutter, piece, node->info.inputs[i]);
    TRY(shunt_graph_status(piece->graph));

    const shunt_node *copy = graph_import_node(piece->graph, node, operands);

    for (size_t i = 0; copy && i < node->info.output_count; i++)
        pair(cutter, node->info.outputs[i], copy->info.outputs[i]);
    return shunt_graph_status(piece->graph);
}

/* A reshape that changes nothing, which the builder would leave out. */
static const shunt_value *remake(shunt_graph *graph, const shunt_value *value)
{
    const shunt_attribute dims = ATTRIBUTE_INTS("dims", value->info.rank, value->info.dims);
    const shunt_node pattern = {.info = {.size = sizeof pattern.info,
                                         .op = SHUNT_OP_RESHAPE,
                                         .type = "reshape",
                                         .name = value->info.name,
                                         .input_count = 1,
                                         .inputs = &value,
                                         .attribute_count = 1,
                                         .attributes = &dims,
                                         .output_count = 1,
                                         .outputs = &value}};
    const shunt_node *node = graph_import_node(graph, &pattern, &value);

    return node ? node->info.outputs[0] : NULL;
}

static shunt_status fill_piece(struct cutter *cutter, struct piece *piece)
{
    for (size_t i = 0; i < piece->input_count; i++)
        pair(cutter, piece->inputs[i], graph_import_input(piece->graph, piece->inputs[i]));
    for (size_t i = 0; i < piece->node_count; i++)
        TRY(import_node(cutter, piece, piece->nodes[i]));
    for (size_t i = 0; i < piece->output_count; i++) {
        const shunt_value *value = import_value(cutter, piece, piece->outputs[i]);
        /* Values' names need not be distinct, but those of outputs must. */
        const char *name =
            arena_format(&piece->graph->arena, "%s (%zu)", piece->outputs[i]->info.name, i);

        if (!name)
            return fail_memory();
        if (value && (!value->info.producer || value->is_output))
            value = remake(piece->graph, value);
        TRY(shunt_graph_output(piece->graph, name, value));
    }
    return SHUNT_OK;
}

shunt_status cut_piece(struct cutter *cutter, struct piece *piece)
{
    TRY(graph_create_sibling(cutter->graph, &piece->graph));
    cutter->cuts++;

    const shunt_status status = fill_piece(cutter, piece);

    if (status != SHUNT_OK) {
        graph_destroy(piece->graph);
        piece->graph = NULL;
    }
    return status;
}
