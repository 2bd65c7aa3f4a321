/* Builds small f32 graphs, puts them through the passes, and runs them on `reference`. */
#ifndef SHUNT_TEST_PASSES_RIG_H
#define SHUNT_TEST_PASSES_RIG_H

#include "graph/build.h"
#include "graph/copy.h"
#include "graph/passes/passes.h"
#include "lib/tap.h"

/* The graph that the functions below build in. */
extern shunt_graph *graph;

/* Destroys the last graph, and those made from it by this rig, and starts another. */
void rig_start(void);
int rig_done(void);

/* Both hold seeded numbers from -1 to 1. */
const shunt_value *input(size_t rank, const shunt_dim *dims);
const shunt_value *weight(size_t rank, const shunt_dim *dims);
void output(const shunt_value *value);

#define UNARY(op, x) build_unary(graph, SHUNT_OP_##op, x)
#define BINARY(op, a, b) build_binary(graph, SHUNT_OP_##op, a, b)
#define WITH(op, a, number) build_with_scalar(graph, SHUNT_OP_##op, a, number)
const shunt_value *scalar(double number);
const shunt_value *softmax(const shunt_value *x, shunt_dim axis);

const shunt_graph *optimised(const char *disabled_rewrite);
const shunt_graph *lowered(shunt_precision precision, const shunt_precision *precisions,
                           const char *keep_fp32);
const shunt_graph *decomposed(void); /* into primitives */

size_t count_op(const shunt_graph *in, shunt_op op);
const shunt_node *find_op(const shunt_graph *in, shunt_op op);

/* Runs both with every rewrite off. Every output must agree within `tolerance` times one more than
 * its size, and have NaN in the same places. */
bool same_values(const shunt_graph *a, const shunt_graph *b, double tolerance);

/* One element of the first output, run in the same way. */
double element_of(const shunt_graph *in, size_t index);

/* One test: the optimised graph has `count` of `op`, `nodes` in all unless that is negative, and
 * the values that the graph had. */
void expect_rewrite(shunt_op op, size_t count, int nodes, const char *name);

#endif
