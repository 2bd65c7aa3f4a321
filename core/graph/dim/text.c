/* Dims as people read them. */
#include "graph/dim/expression.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_dim(FILE *out, struct dim_table *table, shunt_dim dim);

static void print_operand(FILE *out, struct dim_table *table, shunt_dim dim)
{
    const bool bare = shunt_dim_is_constant(dim) || expression_is(table, dim, EXPRESSION_SYMBOL) ||
                      expression_is(table, dim, EXPRESSION_MIN) ||
                      expression_is(table, dim, EXPRESSION_MAX);

    fputs(bare ? "" : "(", out);
    print_dim(out, table, dim);
    fputs(bare ? "" : ")", out);
}

static void print_term(FILE *out, struct dim_table *table, struct term term, bool first)
{
    const int64_t magnitude = term.coefficient < 0 ? -term.coefficient : term.coefficient;

    if (term.coefficient < 0)
        fputs(first ? "-" : " - ", out);
    else if (!first)
        fputs(" + ", out);
    if (term.monomial == 1 || magnitude != 1)
        fprintf(out, "%" PRId64 "%s", magnitude, term.monomial == 1 ? "" : "*");
    if (term.coefficient == 1 ? term.monomial != 1
                              : expression_is(table, term.monomial, EXPRESSION_PRODUCT))
        print_dim(out, table, term.monomial);
    else if (term.monomial != 1)
        print_operand(out, table, term.monomial);
}

static void print_dim(FILE *out, struct dim_table *table, shunt_dim dim)
{
    static const char *const signs[] = {
        [EXPRESSION_PRODUCT] = "*", [EXPRESSION_DIV] = "/", [EXPRESSION_MOD] = "%"};

    if (shunt_dim_is_constant(dim)) {
        fprintf(out, "%" PRId64, dim);
        return;
    }

    const struct expression *expression = expression_of(table, dim);

    switch (expression->kind) {
    case EXPRESSION_SYMBOL:
        fputs((const char *)expression->words, out);
        break;
    case EXPRESSION_SUM:
        for (size_t i = 0; i < term_count(table, dim); i++)
            print_term(out, table, term_at(table, dim, i), i == 0);
        break;
    case EXPRESSION_MIN:
    case EXPRESSION_MAX:
        fputs(expression->kind == EXPRESSION_MIN ? "min(" : "max(", out);
        print_dim(out, table, expression->words[0]);
        fputs(", ", out);
        print_dim(out, table, expression->words[1]);
        fputs(")", out);
        break;
    default:
        for (size_t i = 0; i < expression->count; i++) {
            fputs(i ? signs[expression->kind] : "", out);
            print_operand(out, table, expression->words[i]);
        }
    }
}

static const char *list_text(struct dim_table *table, struct arena *arena, size_t count,
                             const shunt_dim *dims, bool brackets)
{
    char *buffer = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&buffer, &length);
    const char *text = NULL;

    if (!out)
        return "?";
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", out);
        print_dim(out, table, dims[i]);
    }
    if (fclose(out) == 0 && buffer)
        text = arena_format(arena, brackets ? "[%s]" : "%s", buffer);
    free(buffer);
    return text ? text : "?";
}

const char *dim_text(struct dim_table *table, struct arena *arena, shunt_dim dim)
{
    return list_text(table, arena, 1, &dim, false);
}

const char *dims_text(struct dim_table *table, struct arena *arena, size_t rank,
                      const shunt_dim *dims)
{
    return list_text(table, arena, rank, dims, true);
}
