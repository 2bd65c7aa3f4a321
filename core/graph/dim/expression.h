/* The inside of a dim table. The caller of each function holds the table's lock.
 *
 * A dim is a number, an atom, a product of atoms, or a sum of such monomials with coefficients.
 * A function that fails sets the table's `trouble` and gives some valid dim. */
#ifndef SHUNT_CORE_EXPRESSION_H
#define SHUNT_CORE_EXPRESSION_H

#include "graph/dim.h"

#include <pthread.h>
#include <stdatomic.h>

enum expression_kind {
    EXPRESSION_SUM,     /* words: terms, the leading monomial first and the number last */
    EXPRESSION_PRODUCT, /* words: two or more atoms, ascending */
    EXPRESSION_SYMBOL,  /* words: the name */
    EXPRESSION_DIV,     /* words: the two operands, as for the rest */
    EXPRESSION_MOD,
    EXPRESSION_MIN,
    EXPRESSION_MAX,
};

/* Inclusive. INT64_MIN and INT64_MAX stand for no bound. */
struct range {
    int64_t lowest;
    int64_t highest;
};

struct term {
    shunt_dim monomial; /* 1, an atom or a product */
    int64_t coefficient;
};

struct expression {
    enum expression_kind kind;
    size_t count;
    const int64_t *words;
    struct range range;
    size_t symbol; /* a symbol's index */
    bool late;
    size_t scope; /* of a late symbol */
    /* The size and height of its tree. They are limited, so a walk may recurse. */
    size_t weight;
    size_t depth;

    /* The rest changes under the lock. */
    shunt_dim handle;
    uint64_t hash;
    struct expression *next; /* in its bucket */
    bool guarded[2];         /* as at least zero, and as zero */
    bool replaced;
    shunt_dim replacement;
    size_t resolved_at; /* the number of unifications when `resolved` was worked out */
    shunt_dim resolved;
};

struct guard {
    shunt_dim a;
    shunt_dim b;
    bool equal; /* otherwise a <= b */
    const char *reason;
    size_t scope;
};

enum trouble { TROUBLE_NONE, TROUBLE_MEMORY, TROUBLE_OVERFLOW, TROUBLE_SIZE, TROUBLE_ARGUMENT };

struct dim_table {
    pthread_mutex_t lock;
    struct arena arena;
    /* A reader needs no lock: the arena keeps each outgrown copy of this array. */
    _Atomic(struct expression **) expressions;
    size_t count;
    struct expression **buckets;
    size_t bucket_count;
    shunt_dim *symbols;
    size_t symbol_count;
    struct guard *guards;
    size_t guard_count;
    size_t unifications;
    enum trouble trouble; /* of the call in progress */
    enum trouble stuck;
};

/* Unlocking says whether the call went well; with `stick`, a failure stays with the table. */
void table_lock(struct dim_table *table);
bool table_unlock(struct dim_table *table, bool stick);

/* `dim` is a handle. Needs no lock. */
static inline struct expression *expression_of(struct dim_table *table, shunt_dim dim)
{
    return atomic_load(&table->expressions)[dim - INT64_MIN];
}

static inline bool expression_is(struct dim_table *table, shunt_dim dim, enum expression_kind kind)
{
    return !shunt_dim_is_constant(dim) && expression_of(table, dim)->kind == kind;
}

static inline size_t expression_weight(struct dim_table *table, shunt_dim dim)
{
    return shunt_dim_is_constant(dim) ? 0 : expression_of(table, dim)->weight;
}

/* The step between the words that are dims. */
static inline size_t expression_stride(const struct expression *expression)
{
    return expression->kind == EXPRESSION_SUM ? 2 : 1;
}

/* expression.c. The words must be in normal form. */
shunt_dim expression_intern(struct dim_table *table, enum expression_kind kind, size_t count,
                            const int64_t *words);
shunt_dim expression_symbol(struct dim_table *table, const char *name, struct range range);
shunt_dim expression_trouble(struct dim_table *table, enum trouble trouble);

/* range.c. These need no lock. */
struct range range_of(struct dim_table *table, shunt_dim dim);
struct range range_derive(struct dim_table *table, const struct expression *expression);
int64_t saturated_add(int64_t a, int64_t b);
int64_t saturated_multiply(int64_t a, int64_t b);
int64_t floor_divide(int64_t a, int64_t b);
int64_t floor_remainder(int64_t a, int64_t b);

/* polynomial.c. Any dim can be read as terms, and any monomial as factors. */
size_t term_count(struct dim_table *table, shunt_dim dim);
struct term term_at(struct dim_table *table, shunt_dim dim, size_t index);

/* A sum in the making. It starts zeroed, and sum_finish frees it. */
struct sum {
    struct term *terms;
    size_t count;
    size_t capacity;
};

void sum_add(struct dim_table *table, struct sum *sum, shunt_dim dim, int64_t coefficient);
shunt_dim sum_finish(struct dim_table *table, struct sum *sum);

/* a + coefficient * b */
shunt_dim polynomial_add(struct dim_table *table, shunt_dim a, shunt_dim b, int64_t coefficient);
shunt_dim polynomial_multiply(struct dim_table *table, shunt_dim a, shunt_dim b);
bool polynomial_divide_exactly(struct dim_table *table, shunt_dim a, shunt_dim b,
                               shunt_dim *quotient);
/* The greatest common divisor of `start` and the coefficients, but for the number's. */
int64_t polynomial_content(struct dim_table *table, shunt_dim dim, int64_t start);

/* simplify.c */
shunt_dim expression_apply(struct dim_table *table, shunt_dim_op op, shunt_dim a, shunt_dim b);
/* Whether a + margin <= b is certain. Never sets `trouble`. */
bool expression_at_most(struct dim_table *table, shunt_dim a, int64_t margin, shunt_dim b);

#endif
