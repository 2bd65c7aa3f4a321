/* Asking one backend about nodes, and putting a graph in the form that it takes.
 * A refusal is SHUNT_ERROR_UNSUPPORTED, with the reason as its message. */
#ifndef SHUNT_CORE_OFFER_H
#define SHUNT_CORE_OFFER_H

#include "dispatch/cut.h"
#include "dispatch/ranking.h"

/* The scope for the candidate's `supports`, and with weights added, for its `compile`. */
shunt_scope offer_scope(const struct candidate *candidate);

/* Whether the backend takes the node as it is, or at the lower precision that it is permitted. */
shunt_status offer_whole(const struct candidate *candidate, struct cutter *cutter,
                         const shunt_node *node);

/* Whether it takes all of the decomposition of a node that it refused whole, for `reason`. */
shunt_status offer_decomposed(const struct candidate *candidate, struct cutter *cutter,
                              const shunt_node *node, const char *reason);

/* Replaces a piece's graph by one with the same inputs and outputs and only nodes that the backend
 * takes: lowered as far as it permits and supports, and decomposed where need be. The caller still
 * owns a graph after a failure. */
shunt_status offer_prepare(const struct candidate *candidate, shunt_graph **graph);

#endif
