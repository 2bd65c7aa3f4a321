/* An island is a connected part of a segment. A small one between two segments of another backend
 * costs more in copies and waits than its own backend saves. */
#include "dispatch/partition.h"

#include "graph/op-table.h"

enum { LARGEST_ISLAND = 8 };

struct island {
    struct partition *partition;
    bool *seen; /* by node */
    const shunt_node **nodes;
    size_t count;
    const struct candidate *around;
    bool fed;   /* by a neighbour */
    bool feeds; /* a neighbour */
    bool fixed;
};

static void visit(struct island *island, const shunt_node *node, bool *side)
{
    const struct placement *home = &island->partition->placements[island->nodes[0]->index];
    const struct placement *placement = &island->partition->placements[node->index];

    if (placement->segment != home->segment) {
        island->fixed |= island->around && island->around != placement->candidate;
        island->around = placement->candidate;
        *side = true;
    } else if (!island->seen[node->index]) {
        island->seen[node->index] = true;
        island->nodes[island->count++] = node;
    }
}

static void explore(struct island *island)
{
    for (size_t at = 0; at < island->count; at++) {
        const shunt_node *node = island->nodes[at];

        island->fixed |= op_spec(node->info.op)->op_class == OP_CLASS_HEAVY ||
                         island->partition->placements[node->index].pinned;
        for (size_t i = 0; i < node->info.input_count; i++) {
            const shunt_node *supplier =
                partition_supplier(island->partition, node, node->info.inputs[i]);

            if (supplier && island->partition->placements[supplier->index].segment != NO_SEGMENT)
                visit(island, supplier, &island->fed);
        }
        for (size_t i = 0; i < node->info.output_count; i++)
            for (const struct use *use = node->info.outputs[i]->readers; use; use = use->next)
                if (partition_supplier(island->partition, use->node, node->info.outputs[i]))
                    visit(island, use->node, &island->feeds);
    }
}

static bool can_move(const struct island *island)
{
    if (island->fixed || island->count > LARGEST_ISLAND || !island->fed || !island->feeds ||
        island->around->reference ||
        island->around == island->partition->placements[island->nodes[0]->index].candidate)
        return false;
    for (size_t i = 0; i < island->count; i++)
        if (!partition_takes(island->partition, island->around, island->nodes[i]))
            return false;
    return true;
}

shunt_status merge_islands(struct partition *partition, struct arena *scratch, bool *moved)
{
    const shunt_graph_info *info = &partition->graph->info;
    bool *seen = arena_array(scratch, info->node_count, sizeof *seen);
    const shunt_node **nodes = arena_array(scratch, info->node_count, sizeof *nodes);

    if (!seen || !nodes)
        return fail_memory();
    for (size_t i = 0; i < info->node_count; i++) {
        struct island island = {.partition = partition, .seen = seen, .nodes = nodes, .count = 1};

        if (seen[i] || partition->placements[i].segment == NO_SEGMENT)
            continue;
        seen[i] = true;
        nodes[0] = info->nodes[i];
        explore(&island);
        if (!can_move(&island))
            continue;
        for (size_t k = 0; k < island.count; k++) {
            partition->placements[nodes[k]->index].candidate = island.around;
            partition->placements[nodes[k]->index].merged = true;
        }
        *moved = true;
    }
    return partition->status;
}
