/* Ops that move data in ways that strides cannot describe. */
#include "lower.h"

/* With more borders than this, a pad fills the whole result first. */
#define MAX_BORDER_STEPS 2
#define MAX_GATHERED_OPERATIONS 2
#define MAX_STACKED_PARTS 4

/* The result's axes in the order that the inputs have in memory, by the one with the most axes. */
static size_t *inherited_order(struct lowering *lowering)
{
    const struct formula *model = lower_input(lowering, 0);
    size_t *order = NEW(lowering, model->rank, size_t);

    for (size_t i = 1; i < lowering->info->input_count; i++)
        if (lower_input(lowering, i)->axis_count > model->axis_count)
            model = lower_input(lowering, i);

    const size_t *axes = lower_memory_order(lowering, model, NULL);

    /* Axes of length 1 keep their places. */
    for (size_t place = 0; place < model->rank; place++) {
        order[place] = place;
        if (formula_innermost(model, place) == NO_AXIS)
            continue;
        while (formula_innermost(model, model->axes[*axes].group) != *axes)
            axes++;
        order[place] = model->axes[*axes++].group;
    }
    return order;
}

static const struct formula *result_in_parts(struct lowering *lowering)
{
    const shunt_value_info *result = lowering->result;
    const bool output = lower_binding(lowering, lowering->info->outputs[0])->output;
    const struct formula *whole = lower_scratch(lowering, result->dtype, result->rank, result->dims,
                                                output ? NULL : inherited_order(lowering));

    formula_root(whole)->storage->in_parts = true;
    return whole;
}

/* `region` is an unsplit view with the part's dims. */
static void write_part(struct lowering *lowering, const struct formula *part,
                       const struct formula *region, enum placement placement)
{
    struct axis_map *maps = formula_maps(lowering, part, 0);

    for (size_t i = part->axis_count; i-- > 0;) {
        maps[i].source = formula_innermost(region, maps[i].group);
        if (i + 1 < part->axis_count && maps[i + 1].group == maps[i].group)
            maps[i].scale = lower_multiply(lowering, maps[i + 1].length, maps[i + 1].scale);
    }
    lower_write(lowering, part, formula_remap(lowering, region, part->rank, part->axis_count, maps),
                placement);
}

/* A few single slices that read no memory, such as the coordinates of an index, as a choice by
 * position. NULL for any other concat. */
static const struct formula *stacked(struct lowering *lowering, size_t axis)
{
    const size_t count = lowering->info->input_count;
    const struct formula *parts[MAX_STACKED_PARTS];

    if (count > MAX_STACKED_PARTS)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        parts[i] = lower_inlined(lowering, lower_input(lowering, i));
        if (formula_buffer_count(parts[i]) || formula_extent(lowering, parts[i], axis) != 1)
            return NULL;
    }
    return lower_stack(lowering, axis, count, parts);
}

const struct formula *lower_concat(struct lowering *lowering)
{
    const size_t axis = (size_t)*lower_ints(lowering, "axis");
    const struct formula *stack = stacked(lowering, axis);

    if (stack)
        return stack;

    const struct formula *whole = result_in_parts(lowering);
    shunt_dim start = 0;

    for (size_t i = 0; i < lowering->info->input_count; i++) {
        const shunt_dim length = kit_host->value_info(lowering->info->inputs[i])->dims[axis];

        write_part(lowering, lower_input(lowering, i),
                   lower_sliced(lowering, whole, axis, start, 1, length), PLACE_ANYWHERE);
        start = lower_add(lowering, start, length);
    }
    return whole;
}

/* The result is an output, whose memory holds the rest already. */
const struct formula *lower_cache_update(struct lowering *lowering)
{
    const size_t axis = (size_t)*lower_ints(lowering, "axis");
    const shunt_dim length = kit_host->value_info(lowering->info->inputs[1])->dims[axis];
    const struct formula *whole = result_in_parts(lowering);

    lowering->program->decodes = true;
    write_part(lowering, lower_input(lowering, 1),
               lower_sliced(lowering, whole, axis, *lower_ints(lowering, "start"), 1, length),
               PLACE_ANYWHERE);
    return whole;
}

static void fill(struct lowering *lowering, const struct formula *region)
{
    const struct operand shape = lower_operand(lowering, region, NULL);

    write_part(lowering, lower_expanded(lowering, lower_input(lowering, 1), shape.rank, shape.dims),
               region, PLACE_LAST);
}

const struct formula *lower_pad(struct lowering *lowering)
{
    const shunt_value_info *x = kit_host->value_info(lowering->info->inputs[0]);
    const shunt_dim *before = lower_ints(lowering, "before");
    const shunt_dim *after = lower_ints(lowering, "after");
    const struct formula *whole = result_in_parts(lowering);
    const struct formula *inside = whole;
    size_t borders = 0;

    for (size_t i = 0; i < x->rank; i++)
        borders += (size_t)(before[i] != 0) + (after[i] != 0);
    if (borders > MAX_BORDER_STEPS)
        fill(lowering, whole);
    for (size_t i = 0; i < x->rank; i++) {
        const shunt_dim end = lower_add(lowering, before[i], x->dims[i]);

        if (borders <= MAX_BORDER_STEPS) {
            fill(lowering, lower_sliced(lowering, inside, i, 0, 1, before[i]));
            fill(lowering, lower_sliced(lowering, inside, i, end, 1, after[i]));
        }
        inside = lower_sliced(lowering, inside, i, before[i], 1, x->dims[i]);
    }
    write_part(lowering, lower_input(lowering, 0), inside,
               borders > MAX_BORDER_STEPS ? PLACE_LAST : PLACE_ANYWHERE);
    return whole;
}

/* The table and the indices, each on the axes of the result, with the table at index 0. */
static void spread_gather(struct lowering *lowering, size_t axis, const struct formula **table,
                          const struct formula **indices)
{
    const struct formula *x = *table;
    const struct formula *index = *indices;
    const size_t room = x->axis_count + index->axis_count;
    struct axis_map *of_table = NEW(lowering, room, struct axis_map);
    struct axis_map *of_indices = NEW(lowering, room, struct axis_map);
    size_t count = 0;

    for (size_t group = 0; group < lowering->result->rank; group++) {
        const bool indexed = group >= axis && group < axis + index->rank;
        const struct formula *owner = indexed ? index : x;
        const size_t own = indexed ? group - axis : group < axis ? group : group + 1 - index->rank;

        for (size_t i = 0; i < owner->axis_count; i++) {
            const shunt_dim length = owner->axes[i].length;

            if (owner->axes[i].group != own)
                continue;
            of_table[count] = (struct axis_map){length, group, indexed ? NO_AXIS : i, 1};
            of_indices[count++] = (struct axis_map){length, group, indexed ? i : NO_AXIS, 1};
        }
    }
    *table = formula_remap(lowering, x, lowering->result->rank, count, of_table);
    *indices = formula_remap(lowering, index, lowering->result->rank, count, of_indices);
}

/* Whether every index is one number that is surely in range, which makes the gather a view. */
static bool fixed_index(struct lowering *lowering, const struct formula *indices, shunt_dim extent,
                        shunt_dim *start)
{
    const struct term *index = formula_root(indices);
    const int64_t least = lower_lowest(lowering, extent);

    if (index->kind != KIT_LITERAL || index->integer >= least || index->integer < -least)
        return false;
    *start = index->integer < 0 ? lower_add(lowering, extent, index->integer) : index->integer;
    return true;
}

/* Whether the table can be computed at just the points that are gathered, by moving its terms. */
static bool gathers_in_place(const struct lowering *lowering, const struct formula *table,
                             const struct formula *indices)
{
    return lower_is_cheap(table, MAX_GATHERED_OPERATIONS) && !formula_count(table, KIT_GATHER) &&
           lower_fits(lowering, table->term_count + indices->term_count,
                      formula_buffer_count(table) + formula_buffer_count(indices) + 1);
}

/* An index term moved as a gather moves a load. */
static size_t moved_index(struct lowering *lowering, struct formula *formula, size_t position,
                          size_t index, shunt_dim extent, shunt_dim stride)
{
    const size_t zero = lower_integer(lowering, formula, 0);
    const size_t last = lower_integer(lowering, formula, lower_add(lowering, extent, -1));
    const size_t wide = lower_cast(lowering, formula, index, SHUNT_I64);
    const size_t negative = formula_add(lowering, formula,
                                        (struct term){.kind = KIT_APPLY,
                                                      .dtype = SHUNT_BOOL,
                                                      .op = SHUNT_OP_LESS,
                                                      .argument_count = 2,
                                                      .arguments = {wide, zero}});
    const size_t wrapped = lower_apply(lowering, formula, SHUNT_OP_ADD, wide,
                                       lower_integer(lowering, formula, extent));
    size_t steps = formula_add(lowering, formula,
                               (struct term){.kind = KIT_APPLY,
                                             .dtype = SHUNT_I64,
                                             .op = SHUNT_OP_SELECT,
                                             .argument_count = 3,
                                             .arguments = {negative, wrapped, wide}});

    steps = lower_apply(lowering, formula, SHUNT_OP_MAX, steps, zero);
    steps = lower_apply(lowering, formula, SHUNT_OP_MIN, steps, last);
    if (stride != 1)
        steps = lower_apply(lowering, formula, SHUNT_OP_MUL, steps,
                            lower_integer(lowering, formula, stride));
    return lower_apply(lowering, formula, SHUNT_OP_ADD, position, steps);
}

const struct formula *lower_gather(struct lowering *lowering)
{
    const size_t axis = (size_t)*lower_ints(lowering, "axis");
    const struct formula *table = lower_input(lowering, 0);
    const struct formula *indices = lower_inlined(lowering, lower_input(lowering, 1));
    const shunt_dim extent = formula_extent(lowering, table, axis);
    shunt_dim start = 0;

    if (fixed_index(lowering, indices, extent, &start)) {
        table = lower_sliced(lowering, table, axis, start, 1, 1);
        spread_gather(lowering, axis, &table, &indices);
        return table;
    }
    /* Only a load checks its index. */
    if (!gathers_in_place(lowering, table, indices) || !formula_count(table, KIT_LOAD))
        table = lower_stored(lowering, table);
    if (!gathers_in_place(lowering, table, indices))
        indices = lower_stored(lowering, indices);
    table = lower_unsplit(lowering, table, axis);

    const struct formula *unspread = table;
    const size_t along = formula_innermost(table, axis);
    size_t *places = NEW(lowering, table->term_count, size_t);

    spread_gather(lowering, axis, &table, &indices);

    struct formula *gathered = formula_copy(lowering, indices);

    for (size_t t = 0; t < table->term_count; t++) {
        struct term term = table->terms[t];
        const shunt_dim stride =
            term.strides && along != NO_AXIS ? unspread->terms[t].strides[along] : 0;

        if (term.kind != KIT_LOAD) {
            places[t] = formula_import(lowering, gathered, term, places);
            if (stride != 0)
                places[t] =
                    moved_index(lowering, gathered, places[t], indices->root, extent, stride);
            continue;
        }
        term.kind = KIT_GATHER;
        term.argument_count = 1;
        term.arguments[0] = indices->root;
        term.extent = extent;
        term.stride = stride;
        term.node = lowering->node;
        places[t] = formula_add(lowering, gathered, term);
    }
    gathered->root = places[table->root];
    return formula_prune(lowering, gathered, NULL);
}

const struct formula *lower_whole_node(struct lowering *lowering)
{
    const shunt_value_info *result = lowering->result;
    const size_t count = lowering->info->input_count;
    struct operand *operands = NEW(lowering, count + 1, struct operand);
    const struct formula *view =
        lower_scratch(lowering, result->dtype, result->rank, result->dims, NULL);

    for (size_t i = 0; i < count; i++)
        operands[i] =
            lower_operand(lowering, lower_dense(lowering, lower_input(lowering, i)), NULL);
    operands[count] = lower_operand(lowering, view, NULL);
    operands[count].written = true;
    lower_step(lowering, KIT_NODE, count + 1, operands);
    return view;
}
