#include "dispatch/segments.h"

shunt_status segment_compile(struct segment *segment, struct weights *weights)
{
    const struct device *device = segment->candidate->device;

    segment->scope = offer_scope(segment->candidate);
    segment->scope.weights = weights;

    shunt_status status = offer_prepare(segment->candidate, &segment->piece.graph);

    if (status == SHUNT_OK) {
        segment->piece.graph->sealed = true;
        context_count(segment->scope.setup->context, SHUNT_COUNT_COMPILES, 1);
        status = device->plugin->backend->compile(device->handle, &segment->scope,
                                                  segment->piece.graph, &segment->program);
    }
    segment->compiled = status == SHUNT_OK;
    return device_result(device, status, "compile a segment");
}

void segment_release(struct segment *segment)
{
    if (segment->compiled)
        segment->scope.plugin->backend->release(segment->program, NULL);
    weights_release(&segment->scope);
    graph_destroy(segment->piece.graph);
    segment->piece.graph = NULL;
    segment->compiled = false;
}

void segments_release(struct segments *segments)
{
    for (size_t i = 0; i < segments->count; i++)
        segment_release(&segments->items[i]);
    segments->count = 0;
}

static bool leaves_segment(struct partition *partition, const shunt_value *value, size_t segment)
{
    for (const struct use *use = value->readers; use; use = use->next)
        if (partition->placements[use->node->index].segment != segment &&
            partition_supplier(partition, use->node, value))
            return true;
    return value->is_output;
}

static shunt_status add_node(struct arena *arena, struct piece *piece, const shunt_node *node)
{
    const shunt_node **nodes =
        arena_grow(arena, (void *)piece->nodes, piece->node_count, sizeof node);

    if (!nodes)
        return fail_memory();
    nodes[piece->node_count++] = node;
    piece->nodes = nodes;
    return SHUNT_OK;
}

static shunt_status add_output(struct arena *arena, struct piece *piece, const shunt_value *value)
{
    const shunt_value **outputs =
        arena_grow(arena, (void *)piece->outputs, piece->output_count, sizeof value);

    if (!outputs)
        return fail_memory();
    outputs[piece->output_count++] = value;
    piece->outputs = outputs;
    return SHUNT_OK;
}

/* Puts a `dim` or `iota` in each other segment that repeats it. */
static shunt_status add_repeats(struct segments *segments, struct partition *partition,
                                const shunt_value *value)
{
    const shunt_node *node = value->info.producer;

    for (const struct use *use = value->readers; use; use = use->next) {
        struct piece *piece =
            &segments->items[partition->placements[use->node->index].segment].piece;

        if (!partition_supplier(partition, use->node, value) &&
            (!piece->node_count || piece->nodes[piece->node_count - 1] != node))
            TRY(add_node(partition->arena, piece, node));
    }
    return SHUNT_OK;
}

static shunt_status list_segments(struct segments *segments, struct partition *partition)
{
    const shunt_graph_info *info = &partition->graph->info;
    struct arena *arena = partition->arena;

    segments->items = arena_array(arena, partition->segment_count, sizeof *segments->items);
    if (!segments->items)
        return fail_memory();
    segments->count = partition->segment_count;
    for (size_t i = 0; i < info->node_count; i++) {
        const struct placement *placement = &partition->placements[i];
        const shunt_node *node = info->nodes[i];

        if (placement->segment != NO_SEGMENT) {
            struct segment *segment = &segments->items[placement->segment];

            segment->candidate = placement->candidate;
            TRY(add_node(arena, &segment->piece, node));
            for (size_t k = 0; k < node->info.output_count; k++)
                if (leaves_segment(partition, node->info.outputs[k], placement->segment))
                    TRY(add_output(arena, &segment->piece, node->info.outputs[k]));
        }
        if (!node->info.input_count)
            TRY(add_repeats(segments, partition, node->info.outputs[0]));
    }
    return partition->status;
}

static shunt_status offer_on(struct partition *partition, const struct piece *piece, size_t segment,
                             shunt_status status)
{
    const char *reason = arena_format(partition->arena, "%s", shunt_error_message());

    if (!reason)
        return fail_memory();
    TRY(ranking_fall_back(&partition->ranking, status));
    for (size_t i = 0; i < piece->node_count; i++)
        if (partition->placements[piece->nodes[i]->index].segment == segment)
            partition_withdraw(partition, piece->nodes[i], reason);
    return SHUNT_OK;
}

/* Tries every segment, so that many failures cost one more round, not one each. */
static shunt_status compile_round(struct segments *segments, struct partition *partition,
                                  struct weights *weights, bool *again)
{
    const struct setup *setup = partition->ranking.setup;

    TRY(partition_place(partition));
    if (setup->settings->fallback == FALLBACK_ERROR)
        TRY(partition_note_fallbacks(partition));
    TRY(list_segments(segments, partition));
    for (size_t i = 0; i < segments->count; i++) {
        struct segment *segment = &segments->items[i];

        if (!partition->ranking.quiet)
            context_progress(setup->context, "compiling", i, segments->count);
        TRY(cut_piece(&partition->cutter, &segment->piece));

        const shunt_status status = segment_compile(segment, weights);

        if (status != SHUNT_OK) {
            const shunt_status outcome = offer_on(partition, &segment->piece, i, status);

            segment_release(segment);
            TRY(outcome);
            *again = true;
        }
    }
    if (!partition->ranking.quiet && segments->count)
        context_progress(setup->context, "compiling", segments->count, segments->count);
    return dim_table_status(partition->graph->dims);
}

shunt_status segments_compile(struct segments *segments, struct partition *partition,
                              struct weights *weights)
{
    for (bool again = true; again;) {
        /* The last round's segments keep their weights on the devices for this one. */
        struct segments earlier = *segments;

        *segments = (struct segments){0};
        again = false;

        const shunt_status status = compile_round(segments, partition, weights, &again);

        segments_release(&earlier);
        TRY(status);
    }
    return partition_note_fallbacks(partition);
}
