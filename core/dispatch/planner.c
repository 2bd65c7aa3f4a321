/* Largest block first, each at the lowest offset that is free for all its life.
 *
 * Two blocks are live together exactly when one starts during the other. So a segment tree over the
 * starting times keeps, per tree node, the memory of the blocks that start under it and of those
 * that span it. Touching ranges are joined, which keeps the lists short even when thousands of
 * blocks are live at once. */
#include "dispatch/planner.h"

#include "graph/arena.h"
#include "graph/error.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct range {
    uint64_t start;
    uint64_t end;
};

/* Ascending, and with gaps between them. */
struct ranges {
    struct range *items;
    size_t count;
    size_t capacity;
};

struct tree_node {
    struct ranges starting;
    struct ranges spanning;
};

struct planner {
    struct arena arena;
    size_t count;
    size_t *starts; /* ascending; one leaf for each */
    struct tree_node *tree;
};

/* The lists that a block must avoid, and those that it joins: up to three per level of the tree. */
struct lists {
    const struct ranges *avoided[3 * sizeof(size_t) * CHAR_BIT];
    struct ranges *joined[3 * sizeof(size_t) * CHAR_BIT];
    size_t count;
};

static int compare_steps(const void *left, const void *right)
{
    const size_t a = *(const size_t *)left;
    const size_t b = *(const size_t *)right;

    return (a > b) - (a < b);
}

static int compare_blocks(const void *left, const void *right)
{
    const shunt_block *a = *(shunt_block *const *)left;
    const shunt_block *b = *(shunt_block *const *)right;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    return (a > b) - (a < b);
}

/* The leaf of the latest start that is not after `step`. */
static size_t leaf_at(const struct planner *planner, size_t step)
{
    size_t low = 0;

    for (size_t high = planner->count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;

        *(planner->starts[middle] <= step ? &low : &high) = middle;
    }
    return planner->count + low;
}

static size_t first_ending_after(const struct ranges *ranges, uint64_t offset)
{
    size_t low = 0;

    for (size_t high = ranges->count; low < high;) {
        const size_t middle = low + (high - low) / 2;

        if (ranges->items[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool add_range(struct arena *arena, struct ranges *ranges, struct range range)
{
    const size_t from = range.start ? first_ending_after(ranges, range.start - 1) : 0;
    size_t to = from;

    for (; to < ranges->count && ranges->items[to].start <= range.end; to++) {
        if (ranges->items[to].start < range.start)
            range.start = ranges->items[to].start;
        if (ranges->items[to].end > range.end)
            range.end = ranges->items[to].end;
    }
    if (to == from && ranges->count == ranges->capacity) {
        struct range *larger = arena_array(arena, 2 * ranges->count + 1, sizeof range);

        if (!larger)
            return false;
        if (ranges->count)
            memcpy(larger, ranges->items, ranges->count * sizeof range);
        ranges->items = larger;
        ranges->capacity = 2 * ranges->count + 1;
    }
    memmove(ranges->items + from + 1, ranges->items + to, (ranges->count - to) * sizeof range);
    ranges->items[from] = range;
    ranges->count = ranges->count + 1 - (to - from);
    return true;
}

static void add_lists(struct lists *lists, const struct ranges *avoided, struct ranges *joined)
{
    lists->avoided[lists->count] = avoided;
    lists->joined[lists->count++] = joined;
}

static void find_lists(const struct planner *planner, const shunt_block *block, struct lists *lists)
{
    struct tree_node *tree = planner->tree;
    size_t low = leaf_at(planner, block->first);
    size_t high = leaf_at(planner, block->last) + 1;

    lists->count = 0;
    for (size_t at = low; at; at /= 2)
        add_lists(lists, &tree[at].spanning, &tree[at].starting);
    for (; low < high; low = (low + 1) / 2, high /= 2) {
        if (low % 2)
            add_lists(lists, &tree[low].starting, &tree[low].spanning);
        if (high % 2)
            add_lists(lists, &tree[high - 1].starting, &tree[high - 1].spanning);
    }
}

static uint64_t lowest_gap(const struct lists *lists, uint64_t bytes)
{
    uint64_t offset = 0;

    for (size_t at = 0, clear = 0; clear < lists->count; at = (at + 1) % lists->count, clear++) {
        const struct ranges *ranges = lists->avoided[at];

        for (size_t i = first_ending_after(ranges, offset);
             i < ranges->count && ranges->items[i].start < offset + bytes; i++) {
            offset = ranges->items[i].end;
            clear = 0;
        }
    }
    return offset;
}

static shunt_status place(struct planner *planner, shunt_block *block, uint64_t *total_bytes)
{
    const uint64_t limit = INT64_MAX - SHUNT_ALIGNMENT;
    struct lists lists;

    block->offset = 0;
    if (block->last < block->first)
        return fail(SHUNT_ERROR_ARGUMENT, "a block of memory ends before it starts");
    if (block->bytes > limit - *total_bytes || *total_bytes > limit)
        return fail(SHUNT_ERROR_MEMORY, "the tensors need more memory than can be addressed");
    if (!block->bytes)
        return SHUNT_OK;

    const uint64_t bytes = (block->bytes + SHUNT_ALIGNMENT - 1) & ~(uint64_t)(SHUNT_ALIGNMENT - 1);

    find_lists(planner, block, &lists);
    block->offset = lowest_gap(&lists, bytes);

    const struct range range = {block->offset, block->offset + bytes};

    for (size_t i = 0; i < lists.count; i++)
        if (!add_range(&planner->arena, lists.joined[i], range))
            return fail_memory();
    if (range.end > *total_bytes)
        *total_bytes = range.end;
    return SHUNT_OK;
}

shunt_status plan_memory(shunt_block *blocks, size_t count, uint64_t *total_bytes)
{
    struct planner planner = {.count = count};
    shunt_block **order = arena_array(&planner.arena, count, sizeof *order);
    shunt_status status = SHUNT_OK;

    planner.starts = arena_array(&planner.arena, count, sizeof *planner.starts);
    planner.tree = arena_array(&planner.arena, count, 2 * sizeof *planner.tree);
    *total_bytes = 0;
    if (planner.arena.exhausted) {
        arena_clear(&planner.arena);
        return fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        order[i] = &blocks[i];
        planner.starts[i] = blocks[i].first;
    }
    qsort(order, count, sizeof *order, compare_blocks);
    qsort(planner.starts, count, sizeof *planner.starts, compare_steps);
    for (size_t i = 0; i < count && status == SHUNT_OK; i++)
        status = place(&planner, order[i], total_bytes);
    arena_clear(&planner.arena);
    return status;
}
