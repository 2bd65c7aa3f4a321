/* Cutting nodes out of a graph, as a small graph of their own. */
#ifndef SHUNT_CORE_CUT_H
#define SHUNT_CORE_CUT_H

#include "graph/graph.h"

/* Serves any number of cuts from one graph, each in time linear in its own size. */
struct cutter {
    const shunt_graph *graph;
    struct arena *arena;
    struct counterpart *counterparts;
    size_t cuts;
};

/* The lists hold values and nodes of the graph that is cut. */
struct piece {
    size_t node_count;
    const shunt_node *const *nodes; /* producers first */
    size_t output_count;
    const shunt_value *const *outputs;
    size_t input_count;
    const shunt_value **inputs;
    shunt_graph *graph;
};

shunt_status cutter_start(struct cutter *cutter, const shunt_graph *graph, struct arena *arena);

/* Makes the piece's graph from its nodes and outputs, and lists its inputs unless they are given.
 * The graph's outputs are distinct, and each is made by a node. */
shunt_status cut_piece(struct cutter *cutter, struct piece *piece);

#endif
