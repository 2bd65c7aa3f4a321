/* One graph at a time, for tests of the builder. */
#ifndef SHUNT_TEST_SKETCH_H
#define SHUNT_TEST_SKETCH_H

#include "graph/build.h"
#include "graph/copy.h"
#include "graph/shape.h"
#include "lib/tap.h"

extern shunt_graph *sketch;

/* Destroys the last graph and starts another. */
void sketch_start(const struct graph_hooks *hooks);
int sketch_done(void);

shunt_dim symbol(const char *name);
shunt_dim apply(shunt_dim_op op, shunt_dim a, shunt_dim b);
const shunt_value *typed(shunt_dtype dtype, size_t rank, const shunt_dim *dims);
const shunt_value *floats(size_t rank, const shunt_dim *dims);
const shunt_value *integers(size_t count, const int64_t *elements);

bool is_text(const char *text, const char *wanted, const char *name);
/* `type` is such as "f32[n, 3]". */
bool has_type(const shunt_value *value, const char *type, const char *name);
/* Checks that the graph has failed with `part` in its message, and starts another. */
bool was_refused(const char *part, const char *name);

/* Checks the guards with these values for the symbols, in the order of their first use. */
shunt_status check_guards(size_t count, const int64_t *values);

#endif
