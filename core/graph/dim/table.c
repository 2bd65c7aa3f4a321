/* A dim table as others use it: locking, symbols and arithmetic. */
#include "graph/dim/expression.h"
#include "graph/error.h"

#include <stdlib.h>

struct dim_table *dim_table_create(void)
{
    struct dim_table *table = calloc(1, sizeof *table);

    if (table && pthread_mutex_init(&table->lock, NULL) != 0) {
        free(table);
        return NULL;
    }
    return table;
}

void dim_table_destroy(struct dim_table *table)
{
    if (!table)
        return;
    pthread_mutex_destroy(&table->lock);
    arena_clear(&table->arena);
    free(table);
}

void table_lock(struct dim_table *table)
{
    pthread_mutex_lock(&table->lock);
}

bool table_unlock(struct dim_table *table, bool stick)
{
    const enum trouble trouble = table->trouble;

    if (!table->stuck && (stick || trouble == TROUBLE_MEMORY))
        table->stuck = trouble;
    table->trouble = TROUBLE_NONE;
    pthread_mutex_unlock(&table->lock);
    return !trouble;
}

shunt_status dim_table_status(struct dim_table *table)
{
    table_lock(table);
    const enum trouble stuck = table->stuck;
    table_unlock(table, false);

    switch (stuck) {
    case TROUBLE_MEMORY:
        return fail_memory();
    case TROUBLE_OVERFLOW:
        return fail(SHUNT_ERROR_MODEL, "a size overflows 64 bits");
    case TROUBLE_SIZE:
        return fail(SHUNT_ERROR_UNSUPPORTED, "a size is too long an expression of the symbols");
    case TROUBLE_ARGUMENT:
        return fail(SHUNT_ERROR_ARGUMENT,
                    "dim arithmetic was given an unknown operation, or a dim of another graph");
    default:
        return SHUNT_OK;
    }
}

shunt_dim dim_symbol(struct dim_table *table, const char *name, int64_t lowest, int64_t highest)
{
    if (highest > SYMBOL_HIGHEST && lowest < SYMBOL_HIGHEST)
        highest = SYMBOL_HIGHEST;
    table_lock(table);
    const shunt_dim symbol = expression_symbol(table, name, (struct range){lowest, highest});
    return table_unlock(table, true) ? symbol : 0;
}

shunt_dim dim_late_symbol(struct dim_table *table, const char *name, int64_t highest, size_t scope)
{
    const struct range range = {0, highest < SYMBOL_HIGHEST ? highest : SYMBOL_HIGHEST};
    struct arena arena = {0};
    shunt_dim symbol = 0;

    table_lock(table);

    const size_t count = table->symbol_count;

    for (size_t i = 1; table->symbol_count == count && !table->trouble; i++) {
        const char *text = i == 1 ? name : arena_format(&arena, "%s#%zu", name, i);

        symbol = text ? expression_symbol(table, text, range)
                      : expression_trouble(table, TROUBLE_MEMORY);
    }
    if (!table->trouble) {
        expression_of(table, symbol)->late = true;
        expression_of(table, symbol)->scope = scope;
    }
    arena_clear(&arena);
    return table_unlock(table, true) ? symbol : 0;
}

struct lateness dim_lateness(struct dim_table *table, shunt_dim dim, bool *marks)
{
    struct lateness most = {0};

    if (shunt_dim_is_constant(dim))
        return most;

    const struct expression *expression = expression_of(table, dim);

    if (expression->kind == EXPRESSION_SYMBOL) {
        if (marks)
            marks[expression->symbol] = true;
        return (struct lateness){expression->late ? expression->symbol + 1 : 0, expression->scope};
    }
    for (size_t i = 0; i < expression->count; i += expression_stride(expression)) {
        const struct lateness part = dim_lateness(table, expression->words[i], marks);

        most.order = part.order > most.order ? part.order : most.order;
        most.scope = part.scope > most.scope ? part.scope : most.scope;
    }
    return most;
}

size_t dim_symbol_count(struct dim_table *table)
{
    table_lock(table);
    const size_t count = table->symbol_count;
    table_unlock(table, false);
    return count;
}

const char *dim_symbol_name(struct dim_table *table, size_t index)
{
    table_lock(table);
    const shunt_dim symbol = table->symbols[index];
    table_unlock(table, false);
    return (const char *)expression_of(table, symbol)->words;
}

static bool is_known(const struct dim_table *table, shunt_dim dim)
{
    return shunt_dim_is_constant(dim) || (uint64_t)(dim - INT64_MIN) < table->count;
}

bool dim_is_valid(struct dim_table *table, shunt_dim dim)
{
    if (shunt_dim_is_constant(dim))
        return true;
    table_lock(table);
    const bool known = is_known(table, dim);
    table_unlock(table, false);
    return known;
}

static bool apply(struct dim_table *table, shunt_dim_op op, shunt_dim a, shunt_dim b, bool stick,
                  shunt_dim *result)
{
    table_lock(table);
    *result = is_known(table, a) && is_known(table, b)
                  ? expression_apply(table, op, a, b)
                  : expression_trouble(table, TROUBLE_ARGUMENT);
    return table_unlock(table, stick);
}

shunt_dim dim_compute(struct dim_table *table, shunt_dim_op op, shunt_dim a, shunt_dim b)
{
    shunt_dim result;

    return apply(table, op, a, b, true, &result) ? result : 0;
}

bool dim_try(struct dim_table *table, shunt_dim_op op, shunt_dim a, shunt_dim b, shunt_dim *result)
{
    return apply(table, op, a, b, false, result);
}

shunt_dim dim_product(struct dim_table *table, size_t count, const shunt_dim *dims)
{
    shunt_dim product = 1;

    for (size_t i = 0; i < count; i++)
        product = dim_compute(table, SHUNT_DIM_MUL, product, dims[i]);
    return product;
}

void dim_range(struct dim_table *table, shunt_dim dim, int64_t *lowest, int64_t *highest)
{
    const struct range range = range_of(table, dim);
    const bool open = !shunt_dim_is_constant(dim) && range.highest >= SYMBOL_HIGHEST;

    *lowest = range.lowest;
    *highest = open ? INT64_MAX : range.highest;
}

bool dim_proves_at_most(struct dim_table *table, shunt_dim a, shunt_dim b)
{
    if (shunt_dim_is_constant(a) && shunt_dim_is_constant(b))
        return a <= b;
    table_lock(table);
    const bool proved = expression_at_most(table, a, 0, b);
    return table_unlock(table, false) && proved;
}

shunt_dim dim_simpler(struct dim_table *table, shunt_dim a, shunt_dim b)
{
    return expression_weight(table, b) < expression_weight(table, a) ? b : a;
}
