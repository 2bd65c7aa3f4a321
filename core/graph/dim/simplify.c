/* Division, remainders, minima and maxima in normal form, and the proofs that simplify them. */
#include "graph/dim/expression.h"

/* How many atoms one proof may open up. */
enum { PROOF_STEPS = 48 };

static bool proves_natural(struct dim_table *table, shunt_dim dim, int *steps);

/* Tries a proof with the term's atom replaced by something that bounds it. */
static bool proves_by_opening(struct dim_table *table, shunt_dim dim, struct term term, int *steps)
{
    const struct expression *atom = expression_of(table, term.monomial);
    const bool divides =
        atom->kind == EXPRESSION_DIV && shunt_dim_is_constant(atom->words[1]) && atom->words[1] > 0;

    if ((!divides && atom->kind != EXPRESSION_MIN && atom->kind != EXPRESSION_MAX) || --*steps < 0)
        return false;

    const shunt_dim rest = polynomial_add(table, dim, term.monomial, -term.coefficient);
    const shunt_dim a = atom->words[0];
    const shunt_dim b = atom->words[1];

    if (divides) {
        /* b * (a / b) lies between a - b + 1 and a, and b * dim > -b shows that dim >= 0. */
        const shunt_dim bound = term.coefficient > 0 ? polynomial_add(table, a, 1, 1 - b) : a;
        const shunt_dim scaled = polynomial_add(table, b - 1, rest, b);

        return proves_natural(table, polynomial_add(table, scaled, bound, term.coefficient), steps);
    }

    const bool one_suffices = (atom->kind == EXPRESSION_MAX) == (term.coefficient > 0);

    if (proves_natural(table, polynomial_add(table, rest, a, term.coefficient), steps) ==
        one_suffices)
        return one_suffices;
    return proves_natural(table, polynomial_add(table, rest, b, term.coefficient), steps);
}

static bool proves_natural(struct dim_table *table, shunt_dim dim, int *steps)
{
    const struct range range = range_of(table, dim);

    if (table->trouble || range.highest < 0)
        return false;
    if (range.lowest >= 0 || expression_of(table, dim)->guarded[0])
        return true;
    /* Later atoms first, since they may contain the earlier ones. */
    for (size_t i = term_count(table, dim); i-- > 0;) {
        const struct term term = term_at(table, dim, i);

        if (term.monomial != 1 && proves_by_opening(table, dim, term, steps))
            return true;
    }
    return false;
}

bool expression_at_most(struct dim_table *table, shunt_dim a, int64_t margin, shunt_dim b)
{
    const int64_t highest = range_of(table, a).highest;
    int steps = PROOF_STEPS;

    if (table->trouble)
        return false;
    if (highest != INT64_MAX ? highest + margin <= range_of(table, b).lowest
                             : b == INT64_MAX && !margin)
        return true;

    const shunt_dim slack = polynomial_add(table, polynomial_add(table, b, a, -1), margin, -1);
    const bool proved = proves_natural(table, slack, &steps);

    if (table->trouble != TROUBLE_MEMORY)
        table->trouble = TROUBLE_NONE;
    return proved;
}

static shunt_dim atom_of(struct dim_table *table, enum expression_kind kind, shunt_dim a,
                         shunt_dim b)
{
    return expression_intern(table, kind, 2, (int64_t[]){a, b});
}

static shunt_dim extreme(struct dim_table *table, enum expression_kind kind, shunt_dim a,
                         shunt_dim b)
{
    if (expression_at_most(table, a, 0, b))
        return kind == EXPRESSION_MIN ? a : b;
    if (expression_at_most(table, b, 0, a))
        return kind == EXPRESSION_MIN ? b : a;
    return a < b ? atom_of(table, kind, a, b) : atom_of(table, kind, b, a);
}

/* Writes dim as divisor * whole + rest, and gives the rest. Its number is from 0 to divisor - 1,
 * and none of its other coefficients is a multiple of the divisor. */
static shunt_dim split_multiples(struct dim_table *table, shunt_dim dim, int64_t divisor,
                                 shunt_dim *whole)
{
    struct sum multiples = {0};
    struct sum rest = {0};

    for (size_t i = 0; i < term_count(table, dim); i++) {
        const struct term term = term_at(table, dim, i);
        const int64_t remainder = floor_remainder(term.coefficient, divisor);
        const bool splits = term.monomial == 1 || remainder == 0;

        if (splits)
            sum_add(table, &multiples, term.monomial, floor_divide(term.coefficient, divisor));
        sum_add(table, &rest, term.monomial, splits ? remainder : term.coefficient);
    }
    *whole = sum_finish(table, &multiples);
    return sum_finish(table, &rest);
}

/* The divisor is positive. */
static shunt_dim divide_by_number(struct dim_table *table, shunt_dim dim, int64_t divisor)
{
    shunt_dim whole;
    shunt_dim rest = split_multiples(table, dim, divisor, &whole);

    if (shunt_dim_is_constant(rest))
        return whole;

    /* (g * x + c) / (g * d) is (x + c / g) / d. */
    const int64_t common = polynomial_content(table, rest, divisor);

    split_multiples(table, rest, common, &rest);
    divisor /= common;

    /* (x / c + y) / d is (x + c * y) / (c * d), so a chain of strided layers stays flat. */
    for (size_t i = 0; i < term_count(table, rest); i++) {
        const struct term term = term_at(table, rest, i);
        int64_t joined;

        if (term.coefficient != 1 || !expression_is(table, term.monomial, EXPRESSION_DIV))
            continue;

        const int64_t *inner = expression_of(table, term.monomial)->words;

        if (inner[1] <= 0 || __builtin_mul_overflow(inner[1], divisor, &joined))
            continue;

        const shunt_dim others = polynomial_add(table, rest, term.monomial, -1);
        const shunt_dim dividend = polynomial_add(table, inner[0], others, inner[1]);

        return polynomial_add(table, whole, divide_by_number(table, dividend, joined), 1);
    }
    return polynomial_add(table, whole, atom_of(table, EXPRESSION_DIV, rest, divisor), 1);
}

static shunt_dim remainder_by_number(struct dim_table *table, shunt_dim dim, int64_t divisor)
{
    shunt_dim whole;
    const shunt_dim rest = split_multiples(table, dim, divisor, &whole);
    const struct range range = range_of(table, rest);

    if (range.lowest >= 0 && range.highest < divisor)
        return rest;
    return atom_of(table, EXPRESSION_MOD, rest, divisor);
}

static shunt_dim negate(struct dim_table *table, shunt_dim dim)
{
    return polynomial_add(table, 0, dim, -1);
}

static shunt_dim divide(struct dim_table *table, enum expression_kind kind, shunt_dim a,
                        shunt_dim b)
{
    shunt_dim quotient;

    if (b == 0)
        return 0;
    if (!shunt_dim_is_constant(b)) {
        if (polynomial_divide_exactly(table, a, b, &quotient))
            return kind == EXPRESSION_DIV ? quotient : 0;
        return atom_of(table, kind, a, b);
    }
    if (b > 0)
        return kind == EXPRESSION_DIV ? divide_by_number(table, a, b)
                                      : remainder_by_number(table, a, b);

    const shunt_dim mirrored = divide(table, kind, negate(table, a), -b);

    return kind == EXPRESSION_DIV ? mirrored : negate(table, mirrored);
}

shunt_dim expression_apply(struct dim_table *table, shunt_dim_op op, shunt_dim a, shunt_dim b)
{
    switch (op) {
    case SHUNT_DIM_ADD:
        return polynomial_add(table, a, b, 1);
    case SHUNT_DIM_SUB:
        return polynomial_add(table, a, b, -1);
    case SHUNT_DIM_MUL:
        return polynomial_multiply(table, a, b);
    case SHUNT_DIM_DIV:
        return divide(table, EXPRESSION_DIV, a, b);
    case SHUNT_DIM_MOD:
        return divide(table, EXPRESSION_MOD, a, b);
    case SHUNT_DIM_MIN:
        return extreme(table, EXPRESSION_MIN, a, b);
    case SHUNT_DIM_MAX:
        return extreme(table, EXPRESSION_MAX, a, b);
    }
    return expression_trouble(table, TROUBLE_ARGUMENT);
}
