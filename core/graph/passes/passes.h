/* Graph passes. Each leaves its graph as it is and makes a new one, which the caller releases. The
 * new graph has the same inputs and outputs, in the same order, and shares the old one's symbols
 * and constants, so the old one may be released at once. */
#ifndef SHUNT_CORE_PASSES_H
#define SHUNT_CORE_PASSES_H

#include <shunt/plugin.h>

struct pass_options {
    const char *const *disable_rewrites; /* ended by NULL; may be NULL */
};

/* Merges repeated nodes, drops dead ones, recognises composites and folds constants. */
shunt_status passes_optimise(const shunt_graph *graph, const struct pass_options *options,
                             shunt_graph **result);

/* The names that `disable_rewrites` takes, ended by NULL. */
extern const char *const passes_rewrite_names[];

/* Lowers f32 nodes to 16 bits. `precisions` has an entry per node, in the graph's order; NULL gives
 * every node `precision`. Only fp16 and bf16 change anything. Inputs and outputs keep their dtypes,
 * so a segment's graph may be lowered as well as a model's. `keep_fp32` holds op names and globs of
 * node names, is ended by NULL, and may be NULL. */
shunt_status passes_lower_precision(const shunt_graph *graph, shunt_precision precision,
                                    const shunt_precision *precisions, const char *const *keep_fp32,
                                    shunt_graph **result);

/* Adds to `graph` the decomposition of a composite, and returns its result. `node` is as it is
 * read back from any graph of the family; `inputs` are node->input_count values of `graph`, with
 * the dims of the node's own. The new nodes take the composite's name, and may be simpler
 * composites. A failure sticks to the graph, and gives NULL. */
const shunt_value *passes_decompose(shunt_graph *graph, const shunt_node_info *node,
                                    const shunt_value *const *inputs);

#endif
