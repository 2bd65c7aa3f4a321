#include "lower.h"

#include <math.h>
#include <string.h>

/* Arithmetic that overflows or runs out of memory gives 0, on which no layout may be built. */
static shunt_dim checked_dim(struct lowering *lowering, shunt_dim_op op, shunt_dim a, shunt_dim b)
{
    const shunt_dim result = kit_dim(lowering->program, op, a, b);
    const shunt_status status =
        result ? SHUNT_OK : kit_host->graph_status(lowering->program->graph);

    if (status != SHUNT_OK)
        lower_fail(lowering, status);
    return result;
}

shunt_dim lower_add(struct lowering *lowering, shunt_dim a, shunt_dim b)
{
    return b == 0 ? a : checked_dim(lowering, SHUNT_DIM_ADD, a, b);
}

shunt_dim lower_multiply(struct lowering *lowering, shunt_dim a, shunt_dim b)
{
    return b == 1 ? a : checked_dim(lowering, SHUNT_DIM_MUL, a, b);
}

bool lower_divide(struct lowering *lowering, shunt_dim a, shunt_dim b, shunt_dim *quotient)
{
    if (a == b) {
        *quotient = 1;
        return true;
    }
    if (b == 0 || (shunt_dim_is_constant(a) && !shunt_dim_is_constant(b)) ||
        checked_dim(lowering, SHUNT_DIM_MOD, a, b) != 0)
        return false;

    const shunt_dim exact = checked_dim(lowering, SHUNT_DIM_DIV, a, b);

    if (lower_multiply(lowering, exact, b) != a)
        return false;
    *quotient = exact;
    return true;
}

int64_t lower_lowest(struct lowering *lowering, shunt_dim dim)
{
    int64_t lowest;
    int64_t highest;

    kit_host->dim_bounds(lowering->program->graph, dim, &lowest, &highest);
    return lowest;
}

struct formula *formula_create(struct lowering *lowering, size_t rank, const shunt_dim *dims,
                               struct term term)
{
    struct formula whole = {.rank = rank,
                            .axis_count = rank,
                            .axes = NEW(lowering, rank, struct axis),
                            .term_count = 1,
                            .terms = &term};

    term.node = lowering->node;
    for (size_t i = 0; i < rank; i++)
        whole.axes[i] = (struct axis){dims[i], i};
    return formula_remap(lowering, &whole, rank, rank, formula_maps(lowering, &whole, 0));
}

struct formula *formula_blank(struct lowering *lowering, const struct formula *like)
{
    struct formula *blank = NEW(lowering, 1, struct formula);

    blank->rank = like->rank;
    blank->axis_count = like->axis_count;
    blank->axes = NEW(lowering, like->axis_count, struct axis);
    for (size_t i = 0; i < like->axis_count; i++)
        blank->axes[i] = like->axes[i];
    blank->root = NO_TERM;
    return blank;
}

static void set_terms(struct lowering *lowering, struct formula *formula, const struct term *terms,
                      size_t count, size_t capacity)
{
    formula->terms = NEW(lowering, capacity, struct term);
    formula->term_count = count;
    formula->term_capacity = capacity;
    if (count)
        memcpy(formula->terms, terms, count * sizeof *terms);
}

struct formula *formula_copy(struct lowering *lowering, const struct formula *formula)
{
    struct formula *copy = formula_blank(lowering, formula);

    set_terms(lowering, copy, formula->terms, formula->term_count, formula->term_count + 1);
    copy->root = formula->root;
    return copy;
}

bool formula_same_position(const struct formula *formula, const struct term *a,
                           const struct term *b)
{
    if (!a->strides || !b->strides)
        return a->strides == b->strides;
    return a->offset == b->offset &&
           memcmp(a->strides, b->strides, formula->axis_count * sizeof *a->strides) == 0;
}

static bool same_term(const struct formula *formula, const struct term *a, const struct term *b)
{
    return a->kind == b->kind && a->store == b->store && a->dtype == b->dtype && a->op == b->op &&
           a->tanh_form == b->tanh_form && a->combine == b->combine && a->storage == b->storage &&
           memcmp(a->arguments, b->arguments, sizeof a->arguments) == 0 && a->extent == b->extent &&
           a->stride == b->stride && a->integer == b->integer && a->real == b->real &&
           !signbit(a->real) == !signbit(b->real) && formula_same_position(formula, a, b);
}

size_t formula_add(struct lowering *lowering, struct formula *formula, struct term term)
{
    size_t place = 0;

    while (place < formula->term_count && !same_term(formula, &formula->terms[place], &term))
        place++;
    if (place == formula->term_count) {
        if (place == formula->term_capacity)
            set_terms(lowering, formula, formula->terms, place, 2 * place + 2);
        if (!term.node)
            term.node = lowering->node;
        formula->terms[formula->term_count++] = term;
    }
    formula->root = term.store ? NO_TERM : place;
    return place;
}

size_t formula_import(struct lowering *lowering, struct formula *formula, struct term term,
                      const size_t *places)
{
    for (size_t i = 0; i < term.argument_count; i++)
        term.arguments[i] = places[term.arguments[i]];
    return formula_add(lowering, formula, term);
}

struct formula *formula_prune(struct lowering *lowering, const struct formula *formula,
                              bool (*wanted)(const struct lowering *, const struct storage *))
{
    struct formula *pruned = formula_blank(lowering, formula);
    bool *used = NEW(lowering, formula->term_count, bool);
    size_t *places = NEW(lowering, formula->term_count, size_t);

    for (size_t i = formula->term_count; i-- > 0;) {
        const struct term *term = &formula->terms[i];

        used[i] |= i == formula->root || (term->store && wanted && wanted(lowering, term->storage));
        for (size_t j = 0; used[i] && j < term->argument_count; j++)
            used[term->arguments[j]] = true;
    }
    set_terms(lowering, pruned, NULL, 0, formula->term_count);
    for (size_t i = 0; i < formula->term_count; i++)
        if (used[i])
            places[i] = formula_import(lowering, pruned, formula->terms[i], places);
    pruned->root = formula->root == NO_TERM ? NO_TERM : places[formula->root];
    return pruned;
}

struct formula *formula_remap(struct lowering *lowering, const struct formula *formula, size_t rank,
                              size_t count, const struct axis_map *maps)
{
    struct formula *mapped = formula_copy(lowering, formula);

    mapped->rank = rank;
    mapped->axis_count = 0;
    mapped->axes = NEW(lowering, count, struct axis);
    for (size_t i = 0; i < count; i++)
        if (maps[i].length != 1)
            mapped->axes[mapped->axis_count++] = (struct axis){maps[i].length, maps[i].group};
    for (size_t t = 0; t < mapped->term_count; t++) {
        const shunt_dim *old = mapped->terms[t].strides;

        if (!old)
            continue;

        shunt_dim *strides = NEW(lowering, count, shunt_dim);

        mapped->terms[t].strides = strides;
        for (const struct axis_map *map = maps; map < maps + count; map++)
            if (map->length != 1)
                *strides++ = map->source == NO_AXIS
                                 ? 0
                                 : lower_multiply(lowering, old[map->source], map->scale);
    }
    return mapped;
}

struct axis_map *formula_maps(struct lowering *lowering, const struct formula *formula,
                              size_t spare)
{
    struct axis_map *maps = NEW(lowering, formula->axis_count + spare, struct axis_map);

    for (size_t i = 0; i < formula->axis_count; i++)
        maps[i] = (struct axis_map){formula->axes[i].length, formula->axes[i].group, i, 1};
    return maps;
}

struct formula *formula_regroup(struct lowering *lowering, const struct formula *formula,
                                size_t rank, const size_t *groups)
{
    struct axis_map *maps = NEW(lowering, formula->axis_count, struct axis_map);
    size_t count = 0;

    for (size_t group = 0; group < rank; group++)
        for (size_t i = 0; i < formula->axis_count; i++)
            if (groups[formula->axes[i].group] == group)
                maps[count++] = (struct axis_map){formula->axes[i].length, group, i, 1};
    return formula_remap(lowering, formula, rank, count, maps);
}

static bool continues_previous(struct lowering *lowering, const struct formula *formula,
                               size_t axis)
{
    if (axis == 0 || formula->axes[axis - 1].group != formula->axes[axis].group)
        return false;
    for (size_t t = 0; t < formula->term_count; t++) {
        const shunt_dim *strides = formula->terms[t].strides;

        if (strides && strides[axis - 1] !=
                           lower_multiply(lowering, formula->axes[axis].length, strides[axis]))
            return false;
    }
    return true;
}

struct formula *formula_merge(struct lowering *lowering, const struct formula *formula)
{
    struct axis_map *maps = formula_maps(lowering, formula, 0);

    for (size_t i = 1; i < formula->axis_count; i++) {
        if (!continues_previous(lowering, formula, i))
            continue;
        maps[i].length = lower_multiply(lowering, maps[i].length, maps[i - 1].length);
        maps[i - 1].length = 1;
    }
    return formula_remap(lowering, formula, formula->rank, formula->axis_count, maps);
}

struct formula *formula_split(struct lowering *lowering, const struct formula *formula, size_t rank,
                              size_t count, const struct axis *axes)
{
    struct axis_map *maps = NEW(lowering, formula->axis_count + count, struct axis_map);
    size_t map_count = 0;
    size_t next = 0;
    shunt_dim left = 1; /* of the axis before `next` */

    for (size_t i = 0; i < count; i++) {
        for (shunt_dim wanted = axes[i].length; wanted != 1;) {
            struct axis_map map = {.group = axes[i].group};

            if (left == 1 && next == formula->axis_count)
                return NULL;
            if (left == 1)
                left = formula->axes[next++].length;
            if (lower_divide(lowering, left, wanted, &left)) {
                map.length = wanted;
                wanted = 1;
            } else if (lower_divide(lowering, wanted, left, &wanted)) {
                map.length = left;
                left = 1;
            } else {
                return NULL;
            }
            map.source = next - 1;
            map.scale = left;
            maps[map_count++] = map;
        }
    }
    if (left != 1 || next != formula->axis_count)
        return NULL;
    return formula_remap(lowering, formula, rank, map_count, maps);
}

shunt_dim formula_extent(struct lowering *lowering, const struct formula *formula, size_t group)
{
    shunt_dim extent = 1;

    for (size_t i = 0; i < formula->axis_count; i++)
        if (formula->axes[i].group == group)
            extent = lower_multiply(lowering, formula->axes[i].length, extent);
    return extent;
}

size_t formula_innermost(const struct formula *formula, size_t group)
{
    for (size_t i = formula->axis_count; i-- > 0;)
        if (formula->axes[i].group == group)
            return i;
    return NO_AXIS;
}

bool formula_is_split(const struct formula *formula, size_t group)
{
    const size_t last = formula_innermost(formula, group);

    return last != NO_AXIS && last > 0 && formula->axes[last - 1].group == group;
}

bool formula_varies(const struct formula *formula, size_t axis)
{
    for (size_t t = 0; t < formula->term_count; t++)
        if (formula->terms[t].strides && formula->terms[t].strides[axis] != 0)
            return true;
    return false;
}

size_t formula_count(const struct formula *formula, enum kit_term_kind kind)
{
    size_t count = 0;

    for (size_t t = 0; t < formula->term_count; t++)
        count += term_is(&formula->terms[t], kind);
    return count;
}

size_t formula_buffer_count(const struct formula *formula)
{
    size_t count = formula_count(formula, KIT_GATHER) > 0;

    for (size_t t = 0; t < formula->term_count; t++) {
        size_t first = 0;

        while (formula->terms[first].storage != formula->terms[t].storage)
            first++;
        count += formula->terms[t].storage && first == t;
    }
    return count;
}
