/* Sums and products in normal form. */
#include "graph/dim/expression.h"

#include <stdlib.h>

enum { MOST_TERMS = 1 << 16, MOST_DIVISION_STEPS = 256 };

size_t term_count(struct dim_table *table, shunt_dim dim)
{
    if (expression_is(table, dim, EXPRESSION_SUM))
        return expression_of(table, dim)->count / 2;
    return dim != 0;
}

struct term term_at(struct dim_table *table, shunt_dim dim, size_t index)
{
    if (shunt_dim_is_constant(dim))
        return (struct term){1, dim};

    const struct expression *expression = expression_of(table, dim);

    if (expression->kind != EXPRESSION_SUM)
        return (struct term){dim, 1};
    return (struct term){expression->words[2 * index], expression->words[2 * index + 1]};
}

struct factors {
    size_t count;
    const shunt_dim *atoms;
};

static struct factors factors_of(struct dim_table *table, const shunt_dim *monomial)
{
    if (expression_is(table, *monomial, EXPRESSION_PRODUCT)) {
        const struct expression *product = expression_of(table, *monomial);

        return (struct factors){product->count, product->words};
    }
    return (struct factors){*monomial != 1, monomial};
}

/* Frees `atoms`. */
static shunt_dim monomial_of(struct dim_table *table, size_t count, shunt_dim *atoms)
{
    shunt_dim monomial = count ? atoms[0] : 1;

    if (count > 1)
        monomial = expression_intern(table, EXPRESSION_PRODUCT, count, atoms);
    free(atoms);
    return monomial;
}

static shunt_dim monomial_multiply(struct dim_table *table, shunt_dim first, shunt_dim second)
{
    const struct factors a = factors_of(table, &first);
    const struct factors b = factors_of(table, &second);
    shunt_dim *atoms = calloc(a.count + b.count + 1, sizeof *atoms);

    if (!atoms)
        return expression_trouble(table, TROUBLE_MEMORY);
    for (size_t i = 0, j = 0; i < a.count || j < b.count;) {
        shunt_dim *next = &atoms[i + j];

        if (j == b.count || (i < a.count && a.atoms[i] < b.atoms[j]))
            *next = a.atoms[i++];
        else
            *next = b.atoms[j++];
    }
    return monomial_of(table, a.count + b.count, atoms);
}

/* 0 unless the division is exact. */
static shunt_dim monomial_divide(struct dim_table *table, shunt_dim dividend, shunt_dim divisor)
{
    const struct factors a = factors_of(table, &dividend);
    const struct factors b = factors_of(table, &divisor);
    shunt_dim *atoms = calloc(a.count + 1, sizeof *atoms);
    size_t kept = 0;
    size_t cancelled = 0;

    if (!atoms)
        return expression_trouble(table, TROUBLE_MEMORY);
    for (size_t i = 0; i < a.count; i++) {
        if (cancelled < b.count && a.atoms[i] == b.atoms[cancelled])
            cancelled++;
        else
            atoms[kept++] = a.atoms[i];
    }
    if (cancelled == b.count)
        return monomial_of(table, kept, atoms);
    free(atoms);
    return 0;
}

/* By degree and then by atoms. Multiplying keeps this order, which long division relies on. */
static int compare_terms(const void *first, const void *second, void *table)
{
    const struct factors a = factors_of(table, &((const struct term *)first)->monomial);
    const struct factors b = factors_of(table, &((const struct term *)second)->monomial);

    if (a.count != b.count)
        return a.count > b.count ? -1 : 1;
    for (size_t i = 0; i < a.count; i++)
        if (a.atoms[i] != b.atoms[i])
            return a.atoms[i] < b.atoms[i] ? -1 : 1;
    return 0;
}

static void sum_append(struct dim_table *table, struct sum *sum, struct term term)
{
    if (sum->count == sum->capacity) {
        const size_t capacity = sum->capacity ? 2 * sum->capacity : 8;
        struct term *terms =
            capacity > MOST_TERMS ? NULL : realloc(sum->terms, capacity * sizeof *terms);

        if (!terms) {
            expression_trouble(table, capacity > MOST_TERMS ? TROUBLE_SIZE : TROUBLE_MEMORY);
            return;
        }
        sum->terms = terms;
        sum->capacity = capacity;
    }
    sum->terms[sum->count++] = term;
}

static int64_t checked_multiply(struct dim_table *table, int64_t a, int64_t b)
{
    int64_t product;

    if (__builtin_mul_overflow(a, b, &product) || product == INT64_MIN)
        return expression_trouble(table, TROUBLE_OVERFLOW);
    return product;
}

void sum_add(struct dim_table *table, struct sum *sum, shunt_dim dim, int64_t coefficient)
{
    for (size_t i = 0; i < term_count(table, dim); i++) {
        struct term term = term_at(table, dim, i);

        term.coefficient = checked_multiply(table, term.coefficient, coefficient);
        sum_append(table, sum, term);
    }
}

/* Leaves the sorted terms distinct, and none of them zero. */
static void merge_terms(struct dim_table *table, struct sum *sum)
{
    size_t kept = 0;

    for (size_t i = 0; i < sum->count;) {
        struct term term = sum->terms[i++];

        for (; i < sum->count && sum->terms[i].monomial == term.monomial; i++)
            if (__builtin_add_overflow(term.coefficient, sum->terms[i].coefficient,
                                       &term.coefficient) ||
                term.coefficient == INT64_MIN)
                expression_trouble(table, TROUBLE_OVERFLOW);
        if (term.coefficient)
            sum->terms[kept++] = term;
    }
    sum->count = kept;
}

static shunt_dim intern_terms(struct dim_table *table, const struct sum *sum)
{
    if (table->trouble || !sum->count)
        return 0;

    const struct term first = sum->terms[0];

    if (first.monomial == 1)
        return shunt_dim_is_constant(first.coefficient)
                   ? first.coefficient
                   : expression_trouble(table, TROUBLE_OVERFLOW);
    if (sum->count == 1 && first.coefficient == 1)
        return first.monomial;
    return expression_intern(table, EXPRESSION_SUM, 2 * sum->count, (const int64_t *)sum->terms);
}

shunt_dim sum_finish(struct dim_table *table, struct sum *sum)
{
    if (sum->count)
        qsort_r(sum->terms, sum->count, sizeof *sum->terms, compare_terms, table);
    merge_terms(table, sum);

    const shunt_dim dim = intern_terms(table, sum);

    free(sum->terms);
    return dim;
}

shunt_dim polynomial_add(struct dim_table *table, shunt_dim a, shunt_dim b, int64_t coefficient)
{
    struct sum sum = {0};

    sum_add(table, &sum, a, 1);
    sum_add(table, &sum, b, coefficient);
    return sum_finish(table, &sum);
}

shunt_dim polynomial_multiply(struct dim_table *table, shunt_dim a, shunt_dim b)
{
    struct sum sum = {0};

    for (size_t i = 0; i < term_count(table, a); i++)
        for (size_t j = 0; j < term_count(table, b) && !table->trouble; j++) {
            const struct term x = term_at(table, a, i);
            const struct term y = term_at(table, b, j);

            sum_add(table, &sum, monomial_multiply(table, x.monomial, y.monomial),
                    checked_multiply(table, x.coefficient, y.coefficient));
        }
    return sum_finish(table, &sum);
}

bool polynomial_divide_exactly(struct dim_table *table, shunt_dim a, shunt_dim b,
                               shunt_dim *quotient)
{
    const struct term divisor = term_at(table, b, 0);

    *quotient = 0;
    for (int step = 0; a != 0 && step < MOST_DIVISION_STEPS; step++) {
        const struct term leading = term_at(table, a, 0);

        if (leading.coefficient % divisor.coefficient != 0)
            return false;

        const int64_t coefficient = leading.coefficient / divisor.coefficient;
        const shunt_dim monomial = monomial_divide(table, leading.monomial, divisor.monomial);

        if (!monomial)
            return false;
        *quotient = polynomial_add(table, *quotient, monomial, coefficient);
        a = polynomial_add(table, a, polynomial_multiply(table, monomial, b), -coefficient);
    }
    return a == 0;
}

int64_t polynomial_content(struct dim_table *table, shunt_dim dim, int64_t start)
{
    for (size_t i = 0; i < term_count(table, dim); i++) {
        const struct term term = term_at(table, dim, i);

        for (int64_t other = term.monomial == 1 ? 0 : llabs(term.coefficient); other;) {
            const int64_t remainder = start % other;

            start = other;
            other = remainder;
        }
    }
    return start;
}
