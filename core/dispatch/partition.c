#include "dispatch/partition.h"

#include "graph/op-table.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

shunt_status partition_start(struct partition *partition, const shunt_graph *graph,
                             struct setup *setup, struct arena *arena, bool for_folding)
{
    *partition = (struct partition){
        .graph = graph,
        .arena = arena,
        .ranking = ranking_start(setup, arena, for_folding),
        .placements = arena_array(arena, graph->info.node_count, sizeof(struct placement)),
    };
    return partition->placements ? cutter_start(&partition->cutter, graph, arena) : fail_memory();
}

/* Keeps the reason if `status` is a refusal, and passes on any other failure. */
static shunt_status keep_reason(struct partition *partition, struct verdict *verdict,
                                shunt_status status)
{
    if (status != SHUNT_ERROR_UNSUPPORTED)
        return status;

    const char *reason = arena_format(partition->arena, "%s", shunt_error_message());

    if (!reason)
        return fail_memory();
    verdict->reason = reason;
    return SHUNT_OK;
}

/* Offers the node whole, unless that was done before. */
static shunt_status judge(struct partition *partition, const struct candidate *candidate,
                          const shunt_node *node, struct verdict **result)
{
    struct verdict **link = &partition->placements[node->index].verdicts;

    while (*link && (*link)->candidate->rank < candidate->rank)
        link = &(*link)->next;
    if (!*link || (*link)->candidate != candidate) {
        struct verdict verdict = {*link, candidate, REFUSED, candidate->unavailable};

        if (!candidate->unavailable) {
            TRY(keep_reason(partition, &verdict, offer_whole(candidate, &partition->cutter, node)));
            verdict.answer = verdict.reason ? NOT_WHOLE : TAKEN_WHOLE;
        }

        struct verdict *kept = arena_copy(partition->arena, &verdict, 1, sizeof verdict);

        if (!kept)
            return fail_memory();
        *link = kept;
    }
    *result = *link;
    return SHUNT_OK;
}

static shunt_status judge_fully(struct partition *partition, const struct candidate *candidate,
                                const shunt_node *node, bool *taken)
{
    struct verdict *verdict;

    TRY(judge(partition, candidate, node, &verdict));
    if (verdict->answer == NOT_WHOLE) {
        const shunt_status status =
            offer_decomposed(candidate, &partition->cutter, node, verdict->reason);

        TRY(keep_reason(partition, verdict, status));
        verdict->answer = status == SHUNT_OK ? TAKEN_DECOMPOSED : REFUSED;
    }
    *taken = verdict->answer != REFUSED;
    return SHUNT_OK;
}

bool partition_takes(struct partition *partition, const struct candidate *candidate,
                     const shunt_node *node)
{
    bool taken = false;

    if (partition->status == SHUNT_OK)
        partition->status = judge_fully(partition, candidate, node, &taken);
    return taken;
}

const shunt_node *partition_supplier(struct partition *partition, const shunt_node *reader,
                                     const shunt_value *value)
{
    const shunt_node *producer = value ? value->info.producer : NULL;

    if (producer && op_spec(producer->info.op)->op_class == OP_CLASS_SOURCE &&
        partition_takes(partition, partition->placements[reader->index].candidate, producer))
        return NULL;
    return producer;
}

/* A heavy op's decomposition is so slow that any listed backend's own kernel is better. */
static shunt_status place_whole(struct partition *partition, const shunt_node *node)
{
    struct candidate *candidate;
    struct verdict *verdict;

    for (size_t rank = 0;; rank++) {
        TRY(ranking_get(&partition->ranking, rank, &candidate));
        if (!candidate || (candidate->unwritten && !partition->ranking.quiet))
            return SHUNT_OK;
        if (candidate->reference)
            continue;
        TRY(judge(partition, candidate, node, &verdict));
        if (verdict->answer == TAKEN_WHOLE) {
            partition->placements[node->index].candidate = candidate;
            return SHUNT_OK;
        }
    }
}

static bool matches(const struct pin *pin, const shunt_node *node)
{
    return fnmatch(pin->pattern, node->info.name, 0) == 0;
}

static bool matches_any(const struct pin *pin, const shunt_graph *graph)
{
    for (size_t i = 0; i < graph->info.node_count; i++)
        if (matches(pin, graph->info.nodes[i]))
            return true;
    for (const shunt_graph *body = graph->latest_body; body; body = body->earlier_body)
        if (matches_any(pin, body))
            return true;
    return false;
}

void partition_check_pins(const struct setup *setup, const shunt_graph *graph)
{
    for (size_t i = 0; i < setup->settings->pin_count; i++)
        if (!matches_any(&setup->settings->pins[i], graph))
            context_log(setup->context, SHUNT_LOG_WARNING,
                        "dispatch.pin: no node's name matches \"%s\"",
                        setup->settings->pins[i].pattern);
}

static shunt_status place_pinned(struct partition *partition, const shunt_node *node)
{
    const struct settings *settings = partition->ranking.setup->settings;
    struct placement *placement = &partition->placements[node->index];
    struct candidate *candidate;
    size_t pin = 0;

    while (pin < settings->pin_count && !matches(&settings->pins[pin], node))
        pin++;
    if (pin == settings->pin_count || partition->ranking.quiet)
        return SHUNT_OK;
    TRY(ranking_get_pinned(&partition->ranking, pin, &candidate));
    placement->pin = &settings->pins[pin];
    placement->pinned = partition_takes(partition, candidate, node);
    if (placement->pinned)
        placement->candidate = candidate;
    return partition->status;
}

static shunt_status place_node(struct partition *partition, const shunt_node *node)
{
    struct placement *placement = &partition->placements[node->index];
    const struct op_spec *spec = op_spec(node->info.op);
    struct candidate *candidate;

    placement->candidate = NULL;
    placement->merged = false;
    TRY(place_pinned(partition, node));
    if (placement->pinned)
        return SHUNT_OK;
    TRY(ranking_get(&partition->ranking, 0, &candidate));
    if (candidate && !candidate->reference && spec->composite && spec->op_class == OP_CLASS_HEAVY)
        TRY(place_whole(partition, node));
    for (size_t rank = 1; candidate && !placement->candidate; rank++) {
        if (partition_takes(partition, candidate, node))
            placement->candidate = candidate;
        else if (partition->status == SHUNT_OK)
            TRY(ranking_get(&partition->ranking, rank, &candidate));
        TRY(partition->status);
    }
    return SHUNT_OK;
}

const char *partition_refusal(const struct placement *placement, const struct verdict *verdict)
{
    if (placement->merged && verdict->answer != REFUSED)
        return "it is in a small island between another backend's segments (merge_islands)";
    return verdict->reason ? verdict->reason : "another backend has a kernel for it";
}

/* Adds a node and its refusals to this thread's message. */
static void describe_node(const struct partition *partition, const shunt_node *node)
{
    const struct placement *placement = &partition->placements[node->index];

    fail(SHUNT_ERROR_UNSUPPORTED, "%s %s '%s'", shunt_error_message(), node->info.type,
         node->info.name);
    for (const struct verdict *verdict = placement->verdicts;
         verdict && verdict->candidate != placement->candidate; verdict = verdict->next)
        fail(SHUNT_ERROR_UNSUPPORTED, "%s; %s: %s", shunt_error_message(), verdict->candidate->name,
             partition_refusal(placement, verdict));
}

/* Orders nodes by their op, and then by their reasons. */
static int compare_kinds(const void *left, const void *right, void *user)
{
    const struct placement *placements = user;
    const shunt_node *a = *(const shunt_node *const *)left;
    const shunt_node *b = *(const shunt_node *const *)right;
    const struct verdict *x = placements[a->index].verdicts;
    const struct verdict *y = placements[b->index].verdicts;
    int order = strcmp(a->info.type, b->info.type);

    for (; !order && x && y; x = x->next, y = y->next)
        order = strcmp(x->reason, y->reason);
    return order;
}

/* Lists each kind of node once, so that thousands of one kind do not hide another. */
static shunt_status list_unplaced(struct partition *partition, const shunt_node **nodes,
                                  size_t count)
{
    qsort_r(nodes, count, sizeof *nodes, compare_kinds, partition->placements);
    fail(SHUNT_ERROR_UNSUPPORTED, "no backend takes %zu of the nodes:", count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_kinds(&nodes[first], &nodes[end], partition->placements))
            end++;
        fail(SHUNT_ERROR_UNSUPPORTED, "%s\n ", shunt_error_message());
        if (end - first > 1)
            fail(SHUNT_ERROR_UNSUPPORTED, "%s %zu like", shunt_error_message(), end - first);
        describe_node(partition, nodes[first]);
    }
    return SHUNT_ERROR_UNSUPPORTED;
}

static shunt_status place_nodes(struct partition *partition, struct arena *scratch)
{
    const shunt_graph_info *info = &partition->graph->info;
    const shunt_node **unplaced = arena_array(scratch, info->node_count, sizeof *unplaced);
    size_t count = 0;
    bool moved = false;

    if (!unplaced)
        return fail_memory();
    for (size_t i = 0; i < info->node_count; i++) {
        TRY(place_node(partition, info->nodes[i]));
        if (!partition->placements[i].candidate)
            unplaced[count++] = info->nodes[i];
    }
    if (count && !partition->ranking.count)
        return fail(SHUNT_ERROR_UNAVAILABLE, "no backend is installed, not even 'reference'");
    if (count)
        return list_unplaced(partition, unplaced, count);
    TRY(schedule_segments(partition, scratch));
    if (partition->ranking.setup->settings->merge_islands)
        TRY(merge_islands(partition, scratch, &moved));
    return moved ? schedule_segments(partition, scratch) : SHUNT_OK;
}

shunt_status partition_place(struct partition *partition)
{
    struct arena scratch = {0};
    const shunt_status status = place_nodes(partition, &scratch);

    arena_clear(&scratch);
    return status == SHUNT_OK ? partition->status : status;
}

void partition_withdraw(struct partition *partition, const shunt_node *node, const char *reason)
{
    const struct placement *placement = &partition->placements[node->index];

    for (struct verdict *verdict = placement->verdicts; verdict; verdict = verdict->next) {
        if (verdict->candidate == placement->candidate) {
            verdict->answer = REFUSED;
            verdict->reason = reason;
        }
    }
}

static shunt_status note_loose_pin(struct partition *partition, size_t pin)
{
    const struct pin *wanted = &partition->ranking.setup->settings->pins[pin];
    const shunt_graph_info *info = &partition->graph->info;
    const shunt_node *first = NULL;
    size_t count = 0;

    for (size_t i = 0; i < info->node_count; i++) {
        const struct placement *placement = &partition->placements[i];

        if (placement->pin == wanted && !placement->pinned && placement->segment != NO_SEGMENT &&
            !count++)
            first = info->nodes[i];
    }
    if (!first)
        return SHUNT_OK;

    const struct verdict *verdict = partition->placements[first->index].verdicts;

    while (verdict->candidate != partition->ranking.pinned[pin])
        verdict = verdict->next;
    fail(SHUNT_ERROR_UNSUPPORTED, "%zu %s pinned to '%s' %s elsewhere, starting with %s '%s': %s",
         count, count == 1 ? "node" : "nodes", wanted->target, count == 1 ? "runs" : "run",
         first->info.type, first->info.name, verdict->reason);
    return ranking_fall_back(&partition->ranking, SHUNT_ERROR_UNSUPPORTED);
}

shunt_status partition_note_fallbacks(struct partition *partition)
{
    const shunt_graph_info *info = &partition->graph->info;

    for (size_t pin = 0; pin < partition->ranking.setup->settings->pin_count; pin++)
        TRY(note_loose_pin(partition, pin));
    for (size_t rank = 0; rank < partition->ranking.count; rank++) {
        const struct candidate *candidate = partition->ranking.candidates[rank];
        const shunt_node *first = NULL;
        size_t count = 0;

        for (size_t i = 0; candidate->unwritten && i < info->node_count; i++) {
            const struct placement *placement = &partition->placements[i];

            if (placement->candidate == candidate && !placement->pinned &&
                placement->segment != NO_SEGMENT && !count++)
                first = info->nodes[i];
        }
        if (!first)
            continue;
        fail(SHUNT_ERROR_UNSUPPORTED, "%zu %s back to '%s', starting with", count,
             count == 1 ? "node falls" : "nodes fall", candidate->name);
        describe_node(partition, first);
        TRY(ranking_fall_back(&partition->ranking, SHUNT_ERROR_UNSUPPORTED));
    }
    return SHUNT_OK;
}
