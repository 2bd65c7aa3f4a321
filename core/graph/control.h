/* Nodes that the executor runs itself. To a pass, each is a custom node. */
#ifndef SHUNT_CORE_CONTROL_H
#define SHUNT_CORE_CONTROL_H

#include "graph/graph.h"

/* A node's operands are its carried values, and then each body's inputs past those it declared. */
struct control {
    shunt_control_kind kind; /* 0 for a node that measures its one operand, of i64 */
    shunt_dim decider;
    size_t carried_count;
    const shunt_graph *bodies[2]; /* they die with the graph that the reader built */

    /* Symbols are here as they were made, whatever they resolve to. */
    const shunt_dim **result_dims;
    const shunt_dim *measures; /* for each element: how far above 0 it is, and how far below */
};

bool graph_has_control(const shunt_graph *graph);

#endif
