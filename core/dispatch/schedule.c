/* Forms segments by running the graph on paper: a backend runs until it has no node that is ready,
 * and that is one segment. So segments come out in running order, and cannot form a cycle. The
 * turn always goes to the lowest-ranked backend that can go on, which leaves the higher ones the
 * largest sets. */
#include "dispatch/partition.h"

#include "graph/op-table.h"

struct ticket {
    const shunt_node *node;
    size_t missing;      /* operands that are not made yet */
    struct ticket *next; /* among those that are ready, and then in its segment */
};

struct schedule {
    struct partition *partition;
    struct ticket *tickets;   /* by node */
    struct ticket **ready;    /* by rank */
    struct ticket **segments; /* each one's nodes */
    size_t count;
};

static bool is_needed(struct partition *partition, const shunt_node *node)
{
    const shunt_value *value = node->info.outputs[0];

    if (op_spec(node->info.op)->op_class != OP_CLASS_SOURCE || value->is_output)
        return true;
    for (const struct use *use = value->readers; use; use = use->next)
        if (partition_supplier(partition, use->node, value))
            return true;
    return false;
}

static void push(struct ticket **list, struct ticket *ticket)
{
    ticket->next = *list;
    *list = ticket;
}

static void make_ready(struct schedule *schedule, struct ticket *ticket)
{
    const struct placement *placement = &schedule->partition->placements[ticket->node->index];

    push(&schedule->ready[placement->candidate->rank], ticket);
}

static void run_segment(struct schedule *schedule, size_t rank)
{
    while (schedule->ready[rank]) {
        struct ticket *ticket = schedule->ready[rank];
        const shunt_node_info *node = &ticket->node->info;

        schedule->ready[rank] = ticket->next;
        push(&schedule->segments[schedule->count], ticket);
        schedule->partition->placements[ticket->node->index].segment = schedule->count;
        for (size_t i = 0; i < node->output_count; i++)
            for (const struct use *use = node->outputs[i]->readers; use; use = use->next)
                if (partition_supplier(schedule->partition, use->node, node->outputs[i]) &&
                    --schedule->tickets[use->node->index].missing == 0)
                    make_ready(schedule, &schedule->tickets[use->node->index]);
    }
    schedule->count++;
}

static bool is_read_before(struct schedule *schedule, size_t segment, size_t later)
{
    for (const struct ticket *ticket = schedule->segments[segment]; ticket; ticket = ticket->next) {
        const shunt_node_info *node = &ticket->node->info;

        for (size_t i = 0; i < node->output_count; i++) {
            for (const struct use *use = node->outputs[i]->readers; use; use = use->next) {
                const size_t reader = schedule->partition->placements[use->node->index].segment;

                if (reader != segment && reader < later &&
                    partition_supplier(schedule->partition, use->node, node->outputs[i]))
                    return true;
            }
        }
    }
    return false;
}

/* A segment that nothing waits for until its backend's next one joins that one. */
static void join_early_segments(struct schedule *schedule, size_t *next_of_rank)
{
    struct placement *placements = schedule->partition->placements;

    for (size_t segment = schedule->count; segment--;) {
        struct ticket *first = schedule->segments[segment];
        size_t *next = &next_of_rank[placements[first->node->index].candidate->rank];

        if (!*next || is_read_before(schedule, segment, *next)) {
            *next = segment;
            continue;
        }
        for (const struct ticket *ticket = first; ticket; ticket = ticket->next)
            placements[ticket->node->index].segment = *next;
        schedule->segments[segment] = NULL;
    }
}

static void renumber(struct schedule *schedule, size_t *numbers)
{
    struct partition *partition = schedule->partition;

    partition->segment_count = 0;
    for (size_t segment = 0; segment < schedule->count; segment++)
        if (schedule->segments[segment])
            numbers[segment] = partition->segment_count++;
    for (size_t i = 0; i < partition->graph->info.node_count; i++)
        if (partition->placements[i].segment != NO_SEGMENT)
            partition->placements[i].segment = numbers[partition->placements[i].segment];
}

shunt_status schedule_segments(struct partition *partition, struct arena *scratch)
{
    const shunt_graph_info *info = &partition->graph->info;
    const size_t ranks = partition->ranking.count;
    size_t *next_of_rank = arena_array(scratch, ranks, sizeof *next_of_rank);
    size_t *numbers = arena_array(scratch, info->node_count, sizeof *numbers);
    struct schedule schedule = {
        .partition = partition,
        .tickets = arena_array(scratch, info->node_count, sizeof *schedule.tickets),
        .ready = arena_array(scratch, ranks, sizeof *schedule.ready),
        .segments = arena_array(scratch, info->node_count, sizeof *schedule.segments),
    };

    if (scratch->exhausted)
        return fail_memory();
    for (size_t i = 0; i < info->node_count; i++) {
        const shunt_node *node = info->nodes[i];
        struct ticket *ticket = &schedule.tickets[i];

        ticket->node = node;
        partition->placements[i].segment = NO_SEGMENT;
        for (size_t k = 0; k < node->info.input_count; k++)
            ticket->missing += partition_supplier(partition, node, node->info.inputs[k]) != NULL;
        if (!ticket->missing && is_needed(partition, node))
            make_ready(&schedule, ticket);
    }
    TRY(partition->status);
    for (size_t rank = ranks; rank--;) {
        if (schedule.ready[rank]) {
            run_segment(&schedule, rank);
            rank = ranks;
        }
    }
    join_early_segments(&schedule, next_of_rank);
    renumber(&schedule, numbers);
    return SHUNT_OK;
}
