/* Recording what a graph assumes of its symbols, and rewriting dims by the assumed equalities. */
#include "graph/dim/expression.h"

#include <string.h>

/* These bound the recursion of resolve. An equality past them is still guarded. */
enum { MOST_UNIFICATIONS = 512, MOST_REPLACEMENT_DEPTH = 8 };

static shunt_dim resolve(struct dim_table *table, shunt_dim dim);

static shunt_dim resolve_parts(struct dim_table *table, const struct expression *expression)
{
    static const shunt_dim_op operations[] = {[EXPRESSION_PRODUCT] = SHUNT_DIM_MUL,
                                              [EXPRESSION_DIV] = SHUNT_DIM_DIV,
                                              [EXPRESSION_MOD] = SHUNT_DIM_MOD,
                                              [EXPRESSION_MIN] = SHUNT_DIM_MIN,
                                              [EXPRESSION_MAX] = SHUNT_DIM_MAX};
    const int64_t *words = expression->words;

    if (expression->kind == EXPRESSION_SYMBOL)
        return expression->handle;
    if (expression->kind == EXPRESSION_SUM) {
        struct sum sum = {0};

        for (size_t i = 0; i < expression->count; i += 2)
            sum_add(table, &sum, resolve(table, words[i]), words[i + 1]);
        return sum_finish(table, &sum);
    }

    shunt_dim result = resolve(table, words[0]);

    for (size_t i = 1; i < expression->count; i++)
        result =
            expression_apply(table, operations[expression->kind], result, resolve(table, words[i]));
    return result;
}

static shunt_dim resolve(struct dim_table *table, shunt_dim dim)
{
    if (shunt_dim_is_constant(dim) || !table->unifications || table->trouble)
        return dim;

    struct expression *expression = expression_of(table, dim);

    if (expression->resolved_at != table->unifications) {
        expression->resolved = expression->replaced ? resolve(table, expression->replacement)
                                                    : resolve_parts(table, expression);
        expression->resolved_at = table->trouble ? 0 : table->unifications;
    }
    return expression->resolved;
}

shunt_dim dim_resolve(struct dim_table *table, shunt_dim dim)
{
    if (shunt_dim_is_constant(dim))
        return dim;
    table_lock(table);
    const shunt_dim resolved = resolve(table, dim);
    return table_unlock(table, false) ? resolved : dim;
}

/* Whether resolving `dim` might come to `atom`. */
static bool may_reach(struct dim_table *table, shunt_dim dim, shunt_dim atom)
{
    if (shunt_dim_is_constant(dim))
        return false;

    const struct expression *expression = expression_of(table, dim);

    if (dim == atom || expression->replaced)
        return true;
    if (expression->kind == EXPRESSION_SYMBOL)
        return false;
    for (size_t i = 0; i < expression->count; i += expression_stride(expression))
        if (may_reach(table, expression->words[i], atom))
            return true;
    return false;
}

/* Solves `zero` = 0 for one of its atoms: the largest that can be, and of those the latest.
 * Nothing is replaced by what a run learns later. */
static void unify_atom(struct dim_table *table, shunt_dim zero)
{
    struct expression *chosen = NULL;
    shunt_dim replacement = 0;
    const size_t order = dim_lateness(table, zero, NULL).order;

    if (!polynomial_divide_exactly(table, zero, polynomial_content(table, zero, 0), &zero))
        return;
    for (size_t i = 0; i < term_count(table, zero); i++) {
        const struct term term = term_at(table, zero, i);

        if (term.monomial == 1 || (term.coefficient != 1 && term.coefficient != -1))
            continue;

        struct expression *atom = expression_of(table, term.monomial);

        if (atom->kind == EXPRESSION_PRODUCT || atom->replaced ||
            (chosen && atom->weight < chosen->weight) ||
            dim_lateness(table, term.monomial, NULL).order < order)
            continue;

        const shunt_dim solution = polynomial_add(table, term.monomial, zero, -term.coefficient);

        if (shunt_dim_is_constant(solution) ||
            (expression_of(table, solution)->depth <= MOST_REPLACEMENT_DEPTH &&
             !may_reach(table, solution, term.monomial))) {
            chosen = atom;
            replacement = solution;
        }
    }
    if (chosen && !table->trouble) {
        chosen->replaced = true;
        chosen->replacement = replacement;
        table->unifications++;
    }
}

static void append(struct dim_table *table, struct guard guard)
{
    struct guard *guards =
        arena_grow(&table->arena, table->guards, table->guard_count, sizeof *guards);

    guard.reason = arena_copy(&table->arena, guard.reason, strlen(guard.reason) + 1, 1);
    if (!guards || !guard.reason) {
        expression_trouble(table, TROUBLE_MEMORY);
        return;
    }
    table->guards = guards;
    guards[table->guard_count++] = guard;
}

/* A body's guard must not stand in for one of the graphs round it, which run more often. */
static bool is_recorded(struct dim_table *table, struct guard guard, shunt_dim slack)
{
    bool *guarded = &expression_of(table, slack)->guarded[guard.equal];
    const bool before = *guarded;

    *guarded |= !guard.scope;
    for (size_t i = 0; guard.scope && !before && i < table->guard_count; i++) {
        const struct guard *old = &table->guards[i];

        if (old->scope == guard.scope && old->a == guard.a && old->b == guard.b &&
            old->equal == guard.equal)
            return true;
    }
    return before;
}

static bool record(struct dim_table *table, struct guard guard, bool unify)
{
    const shunt_dim a = resolve(table, guard.a);
    const shunt_dim b = resolve(table, guard.b);

    if (a == b || (!guard.equal && expression_at_most(table, a, 0, b)))
        return true;
    if (expression_at_most(table, b, 1, a) || (guard.equal && expression_at_most(table, a, 1, b)))
        return false;

    const shunt_dim slack = polynomial_add(table, b, a, -1);

    if (shunt_dim_is_constant(slack))
        return guard.equal ? slack == 0 : slack >= 0;

    const size_t order = dim_lateness(table, slack, NULL).order;

    /* It is checked once its symbols are set, so none may delay that and yet cancel out. */
    if (dim_lateness(table, guard.a, NULL).order > order ||
        dim_lateness(table, guard.b, NULL).order > order) {
        guard.a = 0;
        guard.b = slack;
    }
    if (is_recorded(table, guard, slack))
        return true;
    append(table, guard);
    if (unify && table->unifications < MOST_UNIFICATIONS)
        unify_atom(table, slack);
    return true;
}

static bool record_locked(struct dim_table *table, struct guard guard, bool unify)
{
    table_lock(table);
    const bool possible = record(table, guard, unify);
    table_unlock(table, true);
    return possible;
}

bool dim_guard_equal(struct dim_table *table, size_t scope, shunt_dim a, shunt_dim b, bool unify,
                     const char *reason)
{
    return record_locked(table, (struct guard){a, b, true, reason, scope}, unify);
}

bool dim_guard_at_most(struct dim_table *table, size_t scope, shunt_dim a, shunt_dim b,
                       const char *reason)
{
    return record_locked(table, (struct guard){a, b, false, reason, scope}, false);
}
