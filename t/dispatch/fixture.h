/* Contexts, graphs and tensors for the dispatcher's tests. A step that should work bails out. */
#ifndef SHUNT_TEST_FIXTURE_H
#define SHUNT_TEST_FIXTURE_H

#include "lib/tap.h"

#include <shunt/graph.h>
#include <shunt/inspect.h>

#include <stdatomic.h>

/* Messages logged so far. The test devices log their misuse as errors. */
extern atomic_int logged_errors;
extern atomic_int logged_warnings;

void must(shunt_status status);

/* An isolated context that has the test plugins, with pairs of keys and values. */
#define CONTEXT(...) context_with((const char *const[]){__VA_ARGS__, NULL})
shunt_context *context_with(const char *const *settings);

/* `b` is NULL for an op with one operand. */
const shunt_value *apply(shunt_graph *graph, shunt_op op, const char *name, const shunt_value *a,
                         const shunt_value *b);

/* A graph with the f32 input "x" of shape [n, 2], where n is at most 1000. */
shunt_graph *start_graph(shunt_context *context, const shunt_value **x);

/* y = |-(x * [2, 3]) + x| * [2, 3], as the nodes mul, neg, add, abs and mul. */
shunt_graph *chain_graph(shunt_context *context);
/* Whether `y` is that function of `x`, over `count` elements. */
bool is_chain_of(const float *y, const float *x, size_t count);

/* Compiles the graph and destroys it. */
shunt_session *session_of(shunt_graph *graph);

shunt_tensor host_tensor(void *data, const int64_t dims[2]);

#endif
