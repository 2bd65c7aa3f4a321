/* Interval arithmetic: the least and greatest value of an expression. */
#include "graph/dim/expression.h"

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static bool unbounded(int64_t bound)
{
    return bound == INT64_MIN || bound == INT64_MAX;
}

int64_t saturated_add(int64_t a, int64_t b)
{
    int64_t sum;

    if (__builtin_add_overflow(a, b, &sum))
        return a < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

int64_t saturated_multiply(int64_t a, int64_t b)
{
    int64_t product;

    if (a == 0 || b == 0)
        return 0;
    if (unbounded(a) || unbounded(b) || __builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    return product;
}

int64_t floor_divide(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return saturated_multiply(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t floor_remainder(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return 0;
    return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
}

struct range range_of(struct dim_table *table, shunt_dim dim)
{
    return shunt_dim_is_constant(dim) ? (struct range){dim, dim} : expression_of(table, dim)->range;
}

static struct range range_add(struct range a, struct range b)
{
    const bool no_lowest = a.lowest == INT64_MIN || b.lowest == INT64_MIN;
    const bool no_highest = a.highest == INT64_MAX || b.highest == INT64_MAX;

    return (struct range){no_lowest ? INT64_MIN : saturated_add(a.lowest, b.lowest),
                          no_highest ? INT64_MAX : saturated_add(a.highest, b.highest)};
}

/* For an operation that is monotonic in each operand. */
static struct range over_corners(int64_t (*operation)(int64_t, int64_t), struct range a,
                                 struct range b)
{
    const int64_t corners[] = {operation(a.lowest, b.lowest), operation(a.lowest, b.highest),
                               operation(a.highest, b.lowest), operation(a.highest, b.highest)};

    return (struct range){smaller(smaller(corners[0], corners[1]), smaller(corners[2], corners[3])),
                          larger(larger(corners[0], corners[1]), larger(corners[2], corners[3]))};
}

static int64_t divide_bound(int64_t bound, int64_t positive)
{
    return unbounded(bound) ? bound : floor_divide(bound, positive);
}

static struct range range_divide(struct range a, struct range b)
{
    if (b.lowest > 0)
        return over_corners(divide_bound, a, b);
    /* No quotient is larger than the one by 1 or -1, and a zero divisor gives 0. */
    return over_corners(saturated_multiply, a, (struct range){b.lowest < 0 ? -1 : 0, 1});
}

static struct range range_remainder(struct range a, struct range b)
{
    struct range range = {b.lowest < 0 ? b.lowest + 1 : 0, b.highest > 0 ? b.highest - 1 : 0};

    if (a.lowest >= 0 && b.lowest >= 0)
        range.highest = smaller(range.highest, a.highest);
    return range;
}

static struct range range_of_sum(struct dim_table *table, const struct expression *sum)
{
    struct range range = {0, 0};

    for (size_t i = 0; i < sum->count; i += 2) {
        const struct range coefficient = {sum->words[i + 1], sum->words[i + 1]};

        range = range_add(
            range, over_corners(saturated_multiply, range_of(table, sum->words[i]), coefficient));
    }
    return range;
}

struct range range_derive(struct dim_table *table, const struct expression *expression)
{
    if (expression->kind == EXPRESSION_SUM)
        return range_of_sum(table, expression);

    struct range a = range_of(table, expression->words[0]);
    const struct range b = range_of(table, expression->words[1]);

    switch (expression->kind) {
    case EXPRESSION_DIV:
        return range_divide(a, b);
    case EXPRESSION_MOD:
        return range_remainder(a, b);
    case EXPRESSION_MIN:
        return (struct range){smaller(a.lowest, b.lowest), smaller(a.highest, b.highest)};
    case EXPRESSION_MAX:
        return (struct range){larger(a.lowest, b.lowest), larger(a.highest, b.highest)};
    default:
        for (size_t i = 1; i < expression->count; i++)
            a = over_corners(saturated_multiply, a, range_of(table, expression->words[i]));
        return a;
    }
}
