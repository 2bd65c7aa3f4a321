#include "slices.h"

#include <string.h>

/* A tensor of this size for each thread is still in cache for the next step. */
#define CACHED_BYTES (2 << 20)
/* Moving this much takes as long as one thread's start on a step. */
#define START_BYTES 16384

struct use {
    bool is_read, is_written; /* by the steps taken so far */
    bool overreaches;         /* some view of it goes outside its slice */
    int64_t pitch;
    size_t first, last; /* of all the steps */
};

struct slicer {
    struct cpu_binder *binder;
    const struct kit_program *program;
    int64_t count;
    int64_t threads; /* that share a slice */
    struct use *uses;
};

static int64_t buffer_bytes(const struct slicer *slicer, size_t index)
{
    const struct kit_buffer *buffer = &slicer->program->buffers[index];

    return cpu_value(slicer->binder, buffer->elements) * kit_dtype_bytes(buffer->dtype);
}

static double stored_bytes(const struct slicer *slicer, const struct kit_step *step)
{
    double bytes = 0;

    for (size_t i = 0; i < step->chain.store_count; i++)
        bytes += (double)buffer_bytes(slicer, step->chain.stores[i].view.buffer);
    return bytes;
}

/* The fewest slices in which each conv's result stays in cache: if the batch divides evenly, some
 * for each thread. */
static void count_slices(struct slicer *slicer)
{
    const struct kit_program *program = slicer->program;
    const int64_t threads = slicer->binder->threads;
    int64_t images = 0;
    double largest = 0;

    for (const struct kit_step *step = program->steps; step < program->steps + program->step_count;
         step++) {
        if (step->kind != KIT_CONV)
            continue;
        images = images ? images : cpu_value(slicer->binder, step->operands[0].dims[0]);
        largest = stored_bytes(slicer, step) > largest ? stored_bytes(slicer, step) : largest;
    }
    if (largest <= (double)threads * CACHED_BYTES || images < 2)
        return;

    const int64_t crews = images % threads == 0 ? threads : 1;

    slicer->threads = threads / crews;
    slicer->count = crews;
    while (slicer->count < images &&
           (images % slicer->count ||
            largest > (double)(slicer->threads * slicer->count) * CACHED_BYTES))
        slicer->count += crews;
}

/* False if slices of the buffer's views would then depend on each other. */
static bool note_view(struct slicer *slicer, const struct kit_view *view, bool moves, bool writes)
{
    const struct cpu_binder *binder = slicer->binder;
    struct use *use = &slicer->uses[view->buffer];
    const int64_t size = kit_dtype_bytes(view->dtype);
    const int64_t pitch = moves ? view->dims[0] * cpu_value(binder, view->strides[0]) * size : 0;
    int64_t lowest = cpu_value(binder, view->offset);
    int64_t highest = lowest;

    for (size_t i = 0; i < view->rank; i++) {
        const int64_t reach =
            (cpu_value(binder, view->dims[i]) - 1) * cpu_value(binder, view->strides[i]);

        *(reach < 0 ? &lowest : &highest) += reach;
    }
    if ((use->is_read || use->is_written) && use->pitch != pitch)
        return false;
    use->pitch = pitch;
    use->overreaches |= lowest < 0 || highest * size >= pitch;
    *(writes ? &use->is_written : &use->is_read) = true;
    return !use->is_written || !use->overreaches;
}

static void *copy_of(struct slicer *slicer, const void *items, size_t count, size_t size)
{
    void *copy = cpu_allocate(slicer->binder, count, size);

    return copy && count ? memcpy(copy, items, count * size) : copy;
}

/* NULL unless the first axis divides. */
static const shunt_dim *sliced_dims(struct slicer *slicer, const shunt_dim *dims, size_t rank)
{
    const int64_t length = rank ? cpu_value(slicer->binder, dims[0]) : 0;
    shunt_dim *sliced =
        length && length % slicer->count == 0 ? copy_of(slicer, dims, rank, sizeof *dims) : NULL;

    if (sliced)
        sliced[0] = length / slicer->count;
    return sliced;
}

static bool slice_chain(struct slicer *slicer, struct kit_chain *chain)
{
    struct kit_term *terms = copy_of(slicer, chain->terms, chain->term_count, sizeof *terms);
    struct kit_store *stores = copy_of(slicer, chain->stores, chain->store_count, sizeof *stores);
    shunt_dim *length = chain->row_rank ? &chain->rows : &chain->columns;

    chain->dims = sliced_dims(slicer, chain->dims, chain->row_rank + chain->column_rank);
    if (!terms || !stores || !chain->dims)
        return false;
    chain->terms = terms;
    chain->stores = stores;
    *length = cpu_value(slicer->binder, *length) / slicer->count;
    for (size_t i = 0; i < chain->term_count; i++) {
        terms[i].view.dims = chain->dims;
        if (terms[i].kind == KIT_GATHER || terms[i].kind == KIT_INDEX ||
            (terms[i].kind == KIT_LOAD && !note_view(slicer, &terms[i].view, true, false)))
            return false;
    }
    for (size_t i = 0; i < chain->store_count; i++) {
        stores[i].view.dims = chain->dims;
        if (!note_view(slicer, &stores[i].view, true, true))
            return false;
    }
    return true;
}

static bool slice_operands(struct slicer *slicer, struct kit_step *step)
{
    struct kit_view *views = copy_of(slicer, step->operands, step->operand_count, sizeof *views);

    if (!views)
        return false;
    step->operands = views;
    views[0].dims = sliced_dims(slicer, views[0].dims, views[0].rank);
    for (size_t i = 0; views[0].dims && i < step->operand_count; i++)
        if (!note_view(slicer, &views[i], i == 0, false))
            return false;
    return views[0].dims;
}

static bool slice_step(struct slicer *slicer, struct kit_step *step)
{
    if (step->kind == KIT_CONV || step->kind == KIT_POOL)
        return step->chain.row_rank && slice_operands(slicer, step) &&
               slice_chain(slicer, &step->chain);
    return (step->kind == KIT_MAP || (step->kind == KIT_ROWS && step->chain.row_rank)) &&
           slice_chain(slicer, &step->chain);
}

/* Slicing a step saves writing and reading its results, and costs reading its weights again. */
static size_t count_gainful_steps(struct slicer *slicer)
{
    const struct kit_program *program = slicer->program;
    double gain = 0;
    double best = 0;
    size_t count = 0;

    for (size_t i = 0; i < program->step_count; i++) {
        struct kit_step step = program->steps[i];

        if (!slice_step(slicer, &step))
            break;

        const int64_t weights =
            step.kind == KIT_CONV ? buffer_bytes(slicer, step.operands[1].buffer) : 0;

        gain += 2 * stored_bytes(slicer, &step) -
                (double)slicer->count * (double)(weights + slicer->threads * START_BYTES);
        if (gain > best) {
            best = gain;
            count = i + 1;
        }
    }
    return count;
}

static void note_use(struct slicer *slicer, size_t buffer, size_t step)
{
    struct use *use = &slicer->uses[buffer];

    use->first = step < use->first ? step : use->first;
    use->last = step;
}

static void find_lifetimes(struct slicer *slicer)
{
    const struct kit_program *program = slicer->program;

    for (size_t i = 0; i < program->buffer_count; i++)
        slicer->uses[i] = (struct use){.first = SIZE_MAX};
    for (size_t i = 0; i < program->step_count; i++) {
        const struct kit_step *step = &program->steps[i];
        const struct kit_chain *chain = &step->chain;

        for (size_t j = 0; j < step->operand_count; j++)
            if (step->operands[j].buffer != KIT_NO_BUFFER)
                note_use(slicer, step->operands[j].buffer, i);
        for (size_t j = 0; j < chain->term_count; j++)
            if (chain->terms[j].kind == KIT_LOAD || chain->terms[j].kind == KIT_GATHER)
                note_use(slicer, chain->terms[j].view.buffer, i);
        for (size_t j = 0; j < chain->store_count; j++)
            note_use(slicer, chain->stores[j].view.buffer, i);
    }
}

/* The buffers that stay where they were are all live after the last sliced step, so none overlap.
 */
static void place_buffers(struct slicer *slicer, struct cpu_slices *slices)
{
    const size_t count = slicer->program->buffer_count;
    struct cpu_sliced_buffer *buffers = cpu_allocate(slicer->binder, count, sizeof *buffers);
    shunt_block *blocks = cpu_allocate(slicer->binder, count, sizeof *blocks);
    size_t locals = 0;

    if (!buffers || !blocks)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct use *use = &slicer->uses[i];

        buffers[i].pitch = use->pitch;
        buffers[i].is_local = use->is_written && use->last < slices->step_count &&
                              slicer->program->buffers[i].storage == KIT_SCRATCH;
        if (buffers[i].is_local)
            blocks[locals++] = (shunt_block){(uint64_t)use->pitch, use->first, use->last, 0};
    }
    slicer->binder->failed |=
        kit_host->plan_memory(blocks, locals, &slices->local_bytes) != SHUNT_OK;
    for (size_t i = count; i-- > 0;)
        if (buffers[i].is_local)
            buffers[i].offset = (int64_t)blocks[--locals].offset;
    slices->buffers = buffers;
}

struct cpu_slices cpu_plan_slices(struct cpu_binder *binder, const struct kit_program *program)
{
    struct slicer slicer = {.binder = binder, .program = program, .count = 1};

    if (!program->decodes)
        count_slices(&slicer);

    struct cpu_slices slices = {.count = slicer.count};

    if (slices.count > 1)
        slicer.uses = cpu_allocate(binder, program->buffer_count, sizeof *slicer.uses);
    if (!slicer.uses)
        return slices;
    slices.step_count = count_gainful_steps(&slicer);
    slices.apart = slices.step_count && slicer.threads < binder->threads;

    struct kit_step *steps = copy_of(&slicer, program->steps, slices.step_count, sizeof *steps);

    find_lifetimes(&slicer);
    for (size_t i = 0; steps && i < slices.step_count; i++)
        slice_step(&slicer, &steps[i]);
    slices.steps = steps;
    place_buffers(&slicer, &slices);
    return slices;
}
