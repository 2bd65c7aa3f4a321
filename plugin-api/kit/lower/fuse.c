/* Finding the step in which a store is made. */
#include "lower.h"

/* Longer chains spill registers and compile slowly, and each reduction is a pass over the row. */
#define MAX_STEP_TERMS 96
#define MAX_STEP_REDUCTIONS 4
/* One thread or workgroup takes a row, so work at each point of a lone, longer one runs apart. */
#define MAX_SHARED_LONE_ROW 16384

/* A run of points that is part of one axis on each side: the step's, then the work's. */
struct overlap {
    shunt_dim length;
    size_t axes[2];
    shunt_dim scales[2];
};

/* Walks a term's axes from its stride of 1 outwards. */
struct cursor {
    const struct formula *formula;
    const struct term *term;
    bool *visited;
    size_t axis;
    shunt_dim left;
    shunt_dim scale;
};

static void note_load(struct storage *storage)
{
    storage->loaded = true;
    if (storage->writer)
        storage->writer->pinned = true;
}

static void note_store(struct storage *storage, struct draft *step)
{
    step->pinned |= storage->in_parts;
    if (!storage->writer || storage->writer->turn < step->turn)
        storage->writer = step;
}

static void set_chain(struct draft *step, const struct formula *chain)
{
    step->chain = chain;
    for (size_t t = 0; t < chain->term_count; t++) {
        if (chain->terms[t].store)
            note_store(chain->terms[t].storage, step);
        else if (chain->terms[t].storage)
            note_load(chain->terms[t].storage);
    }
}

struct draft *lower_step(struct lowering *lowering, enum kit_step_kind kind, size_t operand_count,
                         const struct operand *operands)
{
    struct draft *step = NEW(lowering, 1, struct draft);

    *step = (struct draft){.kind = kind,
                           .node = lowering->node,
                           .operand_count = operand_count,
                           .operands = NEW(lowering, operand_count, struct operand),
                           .turn = lowering->turns++,
                           .older = lowering->newest};
    for (size_t i = 0; i < operand_count; i++) {
        step->operands[i] = operands[i];
        if (operands[i].written)
            note_store(operands[i].storage, step);
        else
            note_load(operands[i].storage);
    }
    lowering->newest = step;
    return step;
}

static bool spans(const struct cursor *cursor, size_t axis)
{
    return !cursor->term->per_row || cursor->formula->axes[axis].group != GROUP_COLUMN;
}

/* Makes sure that the cursor is inside an axis, moving to the one with this stride if need be. */
static bool reach(struct cursor *cursor, shunt_dim stride)
{
    for (size_t i = 0; cursor->left == 1 && i < cursor->formula->axis_count; i++) {
        if (cursor->visited[i] || !spans(cursor, i) || cursor->term->strides[i] != stride)
            continue;
        cursor->visited[i] = true;
        cursor->axis = i;
        cursor->left = cursor->formula->axes[i].length;
        cursor->scale = 1;
    }
    return cursor->left != 1;
}

static bool exhausted(const struct cursor *cursor)
{
    for (size_t i = 0; i < cursor->formula->axis_count; i++)
        if (!cursor->visited[i] && spans(cursor, i))
            return false;
    return cursor->left == 1;
}

/* Pairs off the points of two terms that each cover a dense block of memory once. */
static bool find_overlaps(struct lowering *lowering, struct cursor sides[2],
                          struct overlap *overlaps, size_t *count)
{
    shunt_dim stride = 1;

    while (reach(&sides[0], stride) && reach(&sides[1], stride)) {
        struct overlap *overlap = &overlaps[(*count)++];
        shunt_dim quotient;

        overlap->length = lower_divide(lowering, sides[0].left, sides[1].left, &quotient)
                              ? sides[1].left
                              : sides[0].left;
        for (size_t i = 0; i < 2; i++) {
            if (!lower_divide(lowering, sides[i].left, overlap->length, &sides[i].left))
                return false;
            overlap->axes[i] = sides[i].axis;
            overlap->scales[i] = sides[i].scale;
            sides[i].scale = lower_multiply(lowering, overlap->length, sides[i].scale);
        }
        stride = lower_multiply(lowering, overlap->length, stride);
    }
    return exhausted(&sides[0]) && exhausted(&sides[1]);
}

/* Puts the step's chain and the work on the same axes, in the step's order, such that `anchor` and
 * `load` agree at each point. Work that reduces decides which axes of a map become columns. */
static bool align(struct lowering *lowering, const struct draft *step, const struct term *anchor,
                  const struct formula *work, const struct term *load, struct formula *aligned[2])
{
    const struct formula *chain = step->chain;
    const size_t room = chain->axis_count + work->axis_count;
    const bool reduces = formula_count(work, KIT_REDUCE) > 0;
    struct cursor sides[2] = {{chain, anchor, NEW(lowering, room, bool), 0, 1, 1},
                              {work, load, NEW(lowering, room, bool), 0, 1, 1}};
    struct overlap *overlaps = NEW(lowering, room, struct overlap);
    size_t overlap_count = 0;

    if ((reduces && anchor->per_row) || !find_overlaps(lowering, sides, overlaps, &overlap_count))
        return false;

    struct axis_map *ours = NEW(lowering, room, struct axis_map);
    struct axis_map *theirs = NEW(lowering, room, struct axis_map);
    size_t count = 0;

    for (size_t axis = 0; axis < chain->axis_count; axis++) {
        const struct axis *old = &chain->axes[axis];

        if (!spans(&sides[0], axis)) {
            ours[count] = (struct axis_map){old->length, old->group, axis, 1};
            theirs[count++] = (struct axis_map){old->length, old->group, NO_AXIS, 1};
        }
        for (size_t i = overlap_count; i-- > 0;) {
            const struct overlap *part = &overlaps[i];
            const size_t group = reduces ? work->axes[part->axes[1]].group : old->group;

            if (part->axes[0] != axis)
                continue;
            if (step->kind != KIT_MAP && group != old->group)
                return false;
            ours[count] = (struct axis_map){part->length, group, axis, part->scales[0]};
            theirs[count++] =
                (struct axis_map){part->length, group, part->axes[1], part->scales[1]};
        }
    }
    aligned[0] = formula_remap(lowering, chain, GROUP_COUNT, count, ours);
    aligned[1] = formula_remap(lowering, work, GROUP_COUNT, count, theirs);
    aligned[1]->terms[work->term_count - 1].per_row |= anchor->per_row;
    return true;
}

/* The term that the chain stores where `load` reads, or NO_TERM. */
static size_t stored_term(const struct formula *chain, const struct term *load)
{
    for (size_t t = 0; load->kind == KIT_LOAD && t < chain->term_count; t++) {
        const struct term *store = &chain->terms[t];

        if (store->store && store->storage == load->storage &&
            formula_same_position(chain, store, load))
            return store->arguments[0];
    }
    return NO_TERM;
}

/* A buffer to which the chain already writes just what `store` would. */
static struct storage *twin_of(const struct formula *chain, const struct term *store, size_t term)
{
    for (size_t t = 0; !store->storage->in_parts && t < chain->term_count; t++) {
        const struct term *other = &chain->terms[t];

        if (other->store && other->arguments[0] == term && !other->storage->in_parts &&
            other->storage->buffer.storage == KIT_SCRATCH && other->per_row == store->per_row &&
            formula_same_position(chain, other, store))
            return other->storage;
    }
    return NULL;
}

/* Adds aligned work to the chain, and returns the buffer of its result. NULL if the work needs what
 * the step computes at other points. */
static struct storage *splice(struct lowering *lowering, const struct draft *step,
                              struct formula *chain, const struct formula *work)
{
    const struct term *store = &work->terms[work->term_count - 1];
    size_t *places = NEW(lowering, work->term_count, size_t);

    for (const struct term *term = work->terms; term < store; term++) {
        const bool own = term_reads(term) && term->storage->writer == step;
        const size_t place =
            own ? stored_term(chain, term) : formula_import(lowering, chain, *term, places);

        if (place == NO_TERM)
            return NULL;
        places[term - work->terms] = place;
    }

    struct storage *twin = twin_of(chain, store, places[store->arguments[0]]);

    if (!twin)
        formula_import(lowering, chain, *store, places);
    else if (twin->needed_until < lowering->position)
        twin->needed_until = lowering->position;
    chain->root = NO_TERM;
    return twin ? twin : store->storage;
}

static bool may_be_loaded(const struct lowering *lowering, const struct storage *storage)
{
    return storage->loaded || storage->buffer.storage == KIT_OUTPUT ||
           storage->needed_until >= lowering->position;
}

static bool within_limits(const struct lowering *lowering, const struct draft *step,
                          const struct formula *chain)
{
    const size_t buffers = step->operand_count + formula_buffer_count(chain);
    const size_t allowed = lowering->target->max_buffers;

    return chain->term_count <= MAX_STEP_TERMS && buffers <= KIT_MOST_STEP_BUFFERS &&
           formula_count(chain, KIT_REDUCE) <= MAX_STEP_REDUCTIONS &&
           (!allowed || buffers <= allowed);
}

/* Whether the work reads something that is not complete until after the step has begun. */
static bool must_wait(const struct draft *step, const struct formula *work)
{
    for (size_t t = 0; t < work->term_count; t++) {
        const struct storage *storage = work->terms[t].storage;

        if (term_reads(&work->terms[t]) && storage->writer &&
            storage->writer->turn + storage->in_parts > step->turn)
            return true;
    }
    return false;
}

static struct storage *join_at(struct lowering *lowering, struct draft *step,
                               const struct term *anchor, const struct formula *work,
                               const struct term *load)
{
    struct formula *aligned[2];

    if (!align(lowering, step, anchor, work, load, aligned))
        return NULL;

    struct storage *result = splice(lowering, step, aligned[0], aligned[1]);
    const struct formula *chain = formula_prune(lowering, aligned[0], may_be_loaded);

    if (!result || !within_limits(lowering, step, chain))
        return NULL;
    if (must_wait(step, work))
        step->turn = lowering->turns++;
    if (formula_count(work, KIT_REDUCE) && step->kind == KIT_MAP) {
        step->kind = KIT_ROWS;
        step->node = lowering->node;
    }
    set_chain(step, formula_merge(lowering, chain));
    return result;
}

static bool is_long_lone_row(struct lowering *lowering, const struct formula *chain)
{
    return formula_innermost(chain, GROUP_ROW) == NO_AXIS &&
           kit_guess(lowering->program, formula_extent(lowering, chain, GROUP_COLUMN), INT32_MAX) >
               MAX_SHARED_LONE_ROW;
}

/* The anchor is a store of the step that the work loads. After a reduction it may also be a load
 * that both make, as in x - mean(x). */
static struct storage *join(struct lowering *lowering, struct draft *step,
                            const struct formula *work)
{
    const struct formula *chain = step->chain;

    if (!chain || (step->pinned && must_wait(step, work)) ||
        (formula_count(work, KIT_REDUCE) && step->kind != KIT_MAP && step->kind != KIT_ROWS))
        return NULL;

    const bool shares_loads = step->kind == KIT_ROWS && !is_long_lone_row(lowering, chain);

    for (const struct term *load = work->terms; load < work->terms + work->term_count; load++) {
        for (size_t t = 0; term_is(load, KIT_LOAD) && t < chain->term_count; t++) {
            const struct term *anchor = &chain->terms[t];

            if (anchor->storage != load->storage || (!anchor->store && !shares_loads))
                continue;

            struct storage *result = join_at(lowering, step, anchor, work, load);

            if (result)
                return result;
        }
    }
    return NULL;
}

/* The latest step before turn `limit` that writes something which the work reads. */
static struct draft *latest_source(const struct formula *work, size_t limit)
{
    struct draft *latest = NULL;

    for (size_t t = 0; t < work->term_count; t++) {
        struct draft *writer = term_reads(&work->terms[t]) ? work->terms[t].storage->writer : NULL;

        if (writer && writer->turn < limit && (!latest || writer->turn > latest->turn))
            latest = writer;
    }
    return latest;
}

struct storage *lower_place(struct lowering *lowering, const struct formula *work,
                            enum placement placement)
{
    const struct term *store = &work->terms[work->term_count - 1];
    const size_t *order = lower_memory_order(lowering, work, store->per_row ? NULL : store);

    work = formula_merge(lowering, lower_reorder(lowering, work, order));
    for (struct draft *step = latest_source(work, SIZE_MAX); step && placement != PLACE_LAST;
         step = latest_source(work, step->turn)) {
        struct storage *result =
            placement == PLACE_IF_FREE && step->pinned ? NULL : join(lowering, step, work);

        if (result)
            return result;
    }
    if (placement == PLACE_IF_FREE)
        return NULL;
    set_chain(lower_step(lowering, formula_count(work, KIT_REDUCE) ? KIT_ROWS : KIT_MAP, 0, NULL),
              work);
    return store->storage;
}
