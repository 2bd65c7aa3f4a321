/* Ops that only rearrange, as changes to a formula's axes. */
#include "lower.h"

/* A broadcast repeats its operand's work at every point, so a longer formula is stored first. */
#define MAX_BROADCAST_OPERATIONS 6

static struct formula *flattened(struct lowering *lowering, const struct formula *formula)
{
    const size_t *zeros = NEW(lowering, formula->rank, size_t);

    return formula_merge(lowering, formula_regroup(lowering, formula, 1, zeros));
}

const struct formula *lower_reshaped(struct lowering *lowering, const struct formula *formula,
                                     size_t rank, const shunt_dim *dims)
{
    const struct formula *flat = flattened(lowering, formula);

    if (flat->axis_count > 1) {
        struct axis *axes = NEW(lowering, rank, struct axis);

        for (size_t i = 0; i < rank; i++)
            axes[i] = (struct axis){dims[i], i};

        const struct formula *split = formula_split(lowering, flat, rank, rank, axes);

        if (split)
            return split;
        flat = flattened(lowering, lower_copied(lowering, formula, NULL));
    }

    /* One axis takes any shape, with no need to prove that the sizes divide. */
    struct axis_map *maps = NEW(lowering, rank, struct axis_map);
    shunt_dim scale = 1;

    for (size_t i = rank; i-- > 0;) {
        maps[i] = (struct axis_map){dims[i], i, flat->axis_count ? 0 : NO_AXIS, scale};
        scale = lower_multiply(lowering, scale, dims[i]);
    }
    return formula_remap(lowering, flat, rank, rank, maps);
}

const struct formula *lower_expanded(struct lowering *lowering, const struct formula *formula,
                                     size_t rank, const shunt_dim *dims)
{
    const size_t added = rank - formula->rank;
    bool *repeats = NEW(lowering, rank, bool);

    for (size_t i = 0; i < rank; i++) {
        repeats[i] = i < added || formula_innermost(formula, i - added) == NO_AXIS;
        if (repeats[i] && dims[i] != 1 && formula->axis_count &&
            !lower_is_cheap(formula, MAX_BROADCAST_OPERATIONS))
            formula = lower_stored(lowering, formula);
    }

    struct axis_map *maps = NEW(lowering, formula->axis_count + rank, struct axis_map);
    size_t count = 0;
    size_t next = 0;

    for (size_t i = 0; i < rank; i++) {
        if (repeats[i])
            maps[count++] = (struct axis_map){dims[i], i, NO_AXIS, 1};
        for (; next < formula->axis_count && formula->axes[next].group + added == i; next++)
            maps[count++] = (struct axis_map){formula->axes[next].length, i, next, 1};
    }
    return formula_remap(lowering, formula, rank, count, maps);
}

const struct formula *lower_per_channel(struct lowering *lowering, const struct formula *vector,
                                        size_t rank)
{
    return formula_regroup(lowering, vector, rank, (const size_t[]){1});
}

const struct formula *lower_unsplit(struct lowering *lowering, const struct formula *formula,
                                    size_t axis)
{
    formula = formula_merge(lowering, formula);
    return formula_is_split(formula, axis) ? lower_copied(lowering, formula, NULL) : formula;
}

/* Maps in which the unsplit `axis` has `length` points, `step` apart. There is room for one more.
 */
static struct axis_map *resampled(struct lowering *lowering, const struct formula *formula,
                                  size_t axis, shunt_dim step, shunt_dim length, size_t *count)
{
    const struct axis_map *old = formula_maps(lowering, formula, 0);
    struct axis_map *maps = NEW(lowering, formula->axis_count + 2, struct axis_map);

    *count = 0;
    for (size_t i = 0; i < formula->axis_count && old[i].group < axis; i++)
        maps[(*count)++] = old[i];
    maps[(*count)++] = (struct axis_map){length, axis, formula_innermost(formula, axis), step};
    for (size_t i = 0; i < formula->axis_count; i++)
        if (old[i].group > axis)
            maps[(*count)++] = old[i];
    return maps;
}

const struct formula *lower_sliced(struct lowering *lowering, const struct formula *formula,
                                   size_t axis, shunt_dim start, shunt_dim step, shunt_dim length)
{
    if (start == 0 && step == 1 && length == formula_extent(lowering, formula, axis))
        return formula;

    struct formula *moved = formula_copy(lowering, lower_unsplit(lowering, formula, axis));
    const size_t source = formula_innermost(moved, axis);
    size_t count;
    const struct axis_map *maps = resampled(lowering, moved, axis, step, length, &count);

    for (size_t t = 0; source != NO_AXIS && t < moved->term_count; t++) {
        struct term *term = &moved->terms[t];

        if (term->strides)
            term->offset = lower_add(lowering, term->offset,
                                     lower_multiply(lowering, start, term->strides[source]));
    }
    return formula_remap(lowering, moved, moved->rank, count, maps);
}

const struct formula *lower_reshape(struct lowering *lowering)
{
    return lower_reshaped(lowering, lower_input(lowering, 0), lowering->result->rank,
                          lowering->result->dims);
}

const struct formula *lower_transpose(struct lowering *lowering)
{
    const size_t rank = lowering->result->rank;
    const shunt_dim *axes = lower_ints(lowering, "axes");
    size_t *groups = NEW(lowering, rank, size_t);

    for (size_t i = 0; i < rank; i++)
        groups[axes[i]] = i;
    return formula_regroup(lowering, lower_input(lowering, 0), rank, groups);
}

const struct formula *lower_broadcast(struct lowering *lowering)
{
    return lower_expanded(lowering, lower_input(lowering, 0), lowering->result->rank,
                          lowering->result->dims);
}

const struct formula *lower_slice(struct lowering *lowering)
{
    const shunt_dim *starts = lower_ints(lowering, "starts");
    const shunt_dim *steps = lower_ints(lowering, "steps");
    const struct formula *formula = lower_input(lowering, 0);

    for (size_t i = 0; i < lowering->result->rank; i++)
        formula =
            lower_sliced(lowering, formula, i, starts[i], steps[i], lowering->result->dims[i]);
    return formula;
}

const struct formula *lower_window(struct lowering *lowering)
{
    const shunt_value_info *result = lowering->result;
    const size_t axis = (size_t)*lower_ints(lowering, "axis");
    const struct formula *x = lower_input(lowering, 0);
    size_t count;

    if (!lower_is_cheap(x, MAX_BROADCAST_OPERATIONS))
        x = lower_stored(lowering, x);
    x = lower_unsplit(lowering, x, axis);

    struct axis_map *maps =
        resampled(lowering, x, axis, *lower_ints(lowering, "stride"), result->dims[axis], &count);

    maps[count++] = (struct axis_map){result->dims[x->rank], x->rank, formula_innermost(x, axis),
                                      *lower_ints(lowering, "dilation")};
    return formula_remap(lowering, x, result->rank, count, maps);
}
