/* Deciding which backend runs each node, and in which segment. */
#ifndef SHUNT_CORE_PARTITION_H
#define SHUNT_CORE_PARTITION_H

#include "dispatch/offer.h"

/* One backend's answer about one node. */
struct verdict {
    struct verdict *next; /* by rank */
    const struct candidate *candidate;
    enum { TAKEN_WHOLE, NOT_WHOLE, TAKEN_DECOMPOSED, REFUSED } answer;
    const char *reason; /* why it is refused, or not taken whole */
};

/* A `dim` or `iota` node that every reader repeats for itself needs no segment. */
#define NO_SEGMENT SIZE_MAX

struct placement {
    struct verdict *verdicts;
    const struct candidate *candidate;
    const struct pin *pin; /* the first that matches the node */
    bool pinned;           /* its backend took the node */
    bool merged;           /* moved there as part of an island */
    size_t segment;
};

struct partition {
    const shunt_graph *graph;
    struct arena *arena;
    struct ranking ranking;
    struct cutter cutter;
    shunt_status status;          /* the first failure of partition_takes */
    struct placement *placements; /* by node */
    size_t segment_count;         /* numbered in running order */
};

shunt_status partition_start(struct partition *partition, const shunt_graph *graph,
                             struct setup *setup, struct arena *arena, bool for_folding);

/* Places every node and forms the segments. It may be called again after partition_withdraw. */
shunt_status partition_place(struct partition *partition);

/* Has the node's backend refuse it from now on. */
void partition_withdraw(struct partition *partition, const shunt_node *node, const char *reason);

/* Warns of each pin that matches no node of the graph or of its bodies. */
void partition_check_pins(const struct setup *setup, const shunt_graph *graph);

/* Records as fallbacks the nodes on the unwritten end of the backend list, and the pinned ones that
 * are elsewhere. */
shunt_status partition_note_fallbacks(struct partition *partition);

/* Why the verdict's backend, which ranks above the node's own, does not run the node. */
const char *partition_refusal(const struct placement *placement, const struct verdict *verdict);

/* Whether the backend takes the node in some form. */
bool partition_takes(struct partition *partition, const struct candidate *candidate,
                     const shunt_node *node);

/* The node whose result `reader` must wait for to have `value`. NULL for an input, a constant, or a
 * `dim` or `iota` that the reader's backend repeats. */
const shunt_node *partition_supplier(struct partition *partition, const shunt_node *reader,
                                     const shunt_value *value);

/* Sets each placement's segment, and their count, from the placements' candidates. */
shunt_status schedule_segments(struct partition *partition, struct arena *scratch);

/* Moves small islands to the backend that surrounds them, and says whether any moved. */
shunt_status merge_islands(struct partition *partition, struct arena *scratch, bool *moved);

#endif
