/* Symbolic dims: integer polynomials over symbols, floor divisions, remainders, minima and maxima,
 * interned in one normal form. Any thread may call any function on a table. */
#ifndef SHUNT_CORE_DIM_H
#define SHUNT_CORE_DIM_H

#include "graph/arena.h"

/* No real size comes near this. It lets min(n + 1, INT64_MAX) and its like simplify. */
#define SYMBOL_HIGHEST (INT64_C(1) << 48)

struct dim_table;

struct dim_table *dim_table_create(void);
void dim_table_destroy(struct dim_table *table);

/* The first failure of dim_symbol or dim_compute, whose message it records again. */
shunt_status dim_table_status(struct dim_table *table);

/* One name is one symbol, with the bounds first given. Equal bounds give that number. */
shunt_dim dim_symbol(struct dim_table *table, const char *name, int64_t lowest, int64_t highest);
size_t dim_symbol_count(struct dim_table *table);
const char *dim_symbol_name(struct dim_table *table, size_t index);

/* A late symbol gets its value while the graphs of `scope` run. It is always new, and is called
 * `name` with a number after it if that is taken. */
shunt_dim dim_late_symbol(struct dim_table *table, const char *name, int64_t highest, size_t scope);

/* What a dim depends on. */
struct lateness {
    size_t order; /* 0 with no late symbol, and otherwise the higher, the later the last was made */
    size_t scope; /* the highest of its symbols' */
};

/* Unless `marks` is NULL, also sets the entry of each symbol in the dim. */
struct lateness dim_lateness(struct dim_table *table, shunt_dim dim, bool *marks);

/* Whether `dim` is a number or a handle of this table. */
bool dim_is_valid(struct dim_table *table, shunt_dim dim);

/* Gives 0 on a failure, which sticks to the table. */
shunt_dim dim_compute(struct dim_table *table, shunt_dim_op op, shunt_dim a, shunt_dim b);

/* For a caller that can do without the result: a failure leaves no trace. */
bool dim_try(struct dim_table *table, shunt_dim_op op, shunt_dim a, shunt_dim b, shunt_dim *result);

shunt_dim dim_product(struct dim_table *table, size_t count, const shunt_dim *dims);
void dim_range(struct dim_table *table, shunt_dim dim, int64_t *lowest, int64_t *highest);

/* True only if a <= b for all values of the symbols that pass the guards. */
bool dim_proves_at_most(struct dim_table *table, shunt_dim a, shunt_dim b);

/* Guards, for shape_check. Each returns false, and records nothing, if it can never hold.
 * `reason` starts the message of a failed check, and is copied. With `unify`, one side is from
 * then on rewritten to the other by dim_resolve, where that is possible. A guard need hold only
 * where a graph of its `scope` runs. */
bool dim_guard_equal(struct dim_table *table, size_t scope, shunt_dim a, shunt_dim b, bool unify,
                     const char *reason);
bool dim_guard_at_most(struct dim_table *table, size_t scope, shunt_dim a, shunt_dim b,
                       const char *reason);

/* The simplest form of `dim`, given the equalities that were unified. */
shunt_dim dim_resolve(struct dim_table *table, shunt_dim dim);

/* The one with the smaller expression; `a` in a tie. */
shunt_dim dim_simpler(struct dim_table *table, shunt_dim a, shunt_dim b);

/* Text such as "2*batch + 1" and "[batch, 128]", in `arena`; "?" when memory runs out. */
const char *dim_text(struct dim_table *table, struct arena *arena, shunt_dim dim);
const char *dims_text(struct dim_table *table, struct arena *arena, size_t rank,
                      const shunt_dim *dims);

#endif
