/* Building a model in C, with no file.
 *
 * The first failure sticks to the graph: that call and all later ones return NULL or 0, and
 * shunt_graph_status and shunt_model_compile report it. So a caller checks once, at the end.
 * One thread at a time per graph. Values live as long as their graph. */
#ifndef SHUNT_GRAPH_H
#define SHUNT_GRAPH_H

#include <shunt/ops.h>
#include <shunt/shunt.h>

#ifdef __cplusplus
extern "C" {
#endif

SHUNT_API shunt_status shunt_graph_create(shunt_context *context, shunt_graph **graph);
SHUNT_API void shunt_graph_destroy(shunt_graph *graph);
SHUNT_API shunt_status shunt_graph_status(const shunt_graph *graph);

/* A size that is known only at run time, from the shape of an input. One name is one symbol.
 * The bounds are inclusive; pass 0 and INT64_MAX for none. */
SHUNT_API shunt_dim shunt_graph_symbol(shunt_graph *graph, const char *name, int64_t lowest,
                                       int64_t highest);
SHUNT_API shunt_dim shunt_graph_dim(const shunt_graph *graph, shunt_dim_op op, shunt_dim a,
                                    shunt_dim b);

SHUNT_API const shunt_value *shunt_graph_input(shunt_graph *graph, const char *name,
                                               shunt_dtype dtype, size_t rank,
                                               const shunt_dim *dims);

/* The tensor is dense and on the host. Without `copy`, its memory must stay unchanged for as long
 * as the graph or a model made from it lives. */
SHUNT_API const shunt_value *shunt_graph_constant(shunt_graph *graph, const char *name,
                                                  const shunt_tensor *tensor, bool copy);

/* Adds a node and returns its first result; `outputs`, unless NULL, receives them all. A result
 * that follows from shapes and constants alone, or that equals an operand, may add no node. */
SHUNT_API const shunt_value *shunt_graph_node(shunt_graph *graph, const shunt_node_info *node,
                                              const shunt_value **outputs);

SHUNT_API shunt_status shunt_graph_output(shunt_graph *graph, const char *name,
                                          const shunt_value *value);

SHUNT_API const shunt_value_info *shunt_value_describe(const shunt_value *value);

/* Partitions and compiles the graph, under its context's settings. The graph takes no more nodes
 * afterwards, but may be compiled again, and destroyed at once. */
SHUNT_API shunt_status shunt_model_compile(shunt_graph *graph, shunt_model **model);

#ifdef __cplusplus
}
#endif

#endif
