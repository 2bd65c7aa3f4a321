/* The promises of kit/program.h that hold for every shape. */
#include "interpreter.h"

#include <stdlib.h>

#define PROMISE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return #condition;                                                                     \
    } while (0)

struct access {
    const struct kit_view *view;
    bool stored;
};

static shunt_dim product(const struct kit_program *program, const shunt_dim *dims, size_t count)
{
    shunt_dim total = 1;

    for (size_t i = 0; i < count; i++)
        total = kit_dim(program, SHUNT_DIM_MUL, total, dims[i]);
    return total;
}

static bool is_dense(const struct kit_program *program, const struct kit_view *view)
{
    for (size_t i = 0; product(program, view->dims, view->rank) != 0 && i < view->rank; i++)
        if (view->strides[i] != product(program, view->dims + i + 1, view->rank - i - 1))
            return false;
    return view->offset == 0;
}

static const char *check_terms(const struct kit_step *step)
{
    const struct kit_chain *chain = &step->chain;
    bool reduces = false;

    for (size_t t = 0; t < chain->term_count; t++) {
        const struct kit_term *term = &chain->terms[t];

        for (size_t i = 0; i < term->argument_count; i++)
            PROMISE(term->arguments[i] < t);
        PROMISE(term->kind != KIT_RESULT || step->operand_count > 0);
        PROMISE(term->kind != KIT_RESULT || term->dtype == step->operands[0].dtype);
        PROMISE(term->kind != KIT_INDEX || term->view.buffer == KIT_NO_BUFFER);
        PROMISE(term->kind != KIT_APPLY || term->argument_count < 2 ||
                chain->terms[term->arguments[term->argument_count - 1]].dtype ==
                    chain->terms[term->arguments[term->argument_count - 2]].dtype);
        reduces |= term->kind == KIT_REDUCE;
    }
    for (size_t s = 0; s < chain->store_count; s++) {
        PROMISE(chain->terms[chain->stores[s].term].dtype == chain->stores[s].view.dtype);
        PROMISE(!chain->stores[s].per_row || reduces);
    }
    PROMISE(reduces == (step->kind == KIT_ROWS));
    return NULL;
}

static const char *check_space(const struct kit_program *program, const struct kit_chain *chain,
                               const struct access *accesses, size_t count)
{
    const size_t first_column = chain->batch_rank + chain->row_rank;
    const size_t rank = first_column + chain->column_rank;

    PROMISE(chain->store_count > 0);
    PROMISE(chain->batches == product(program, chain->dims, chain->batch_rank));
    PROMISE(chain->rows == product(program, chain->dims + chain->batch_rank, chain->row_rank));
    PROMISE(chain->columns == product(program, chain->dims + first_column, chain->column_rank));
    for (size_t i = 0; i < count; i++)
        PROMISE(accesses[i].view->rank == rank &&
                memcmp(accesses[i].view->dims, chain->dims, rank * sizeof(shunt_dim)) == 0);
    for (size_t axis = 1; axis < rank; axis++) {
        bool mergeable = axis != chain->batch_rank && axis != first_column;

        for (size_t i = 0; i < count; i++)
            mergeable &=
                accesses[i].view->strides[axis - 1] ==
                kit_dim(program, SHUNT_DIM_MUL, accesses[i].view->strides[axis], chain->dims[axis]);
        PROMISE(!mergeable);
    }
    return NULL;
}

static const char *check_buffers(const struct kit_program *program, const struct kit_target *target,
                                 const struct access *accesses, size_t count)
{
    size_t distinct = 0;

    for (size_t i = 0; i < count; i++) {
        const struct kit_view *view = accesses[i].view;
        bool first = true;

        if (view->buffer == KIT_NO_BUFFER)
            continue;
        PROMISE(view->buffer < program->buffer_count);
        PROMISE(view->dtype == program->buffers[view->buffer].dtype);
        PROMISE(!accesses[i].stored || program->buffers[view->buffer].storage == KIT_SCRATCH ||
                program->buffers[view->buffer].storage == KIT_OUTPUT);
        for (size_t j = 0; j < i; j++) {
            first &= accesses[j].view->buffer != view->buffer;
            PROMISE(first || accesses[j].view->buffer != view->buffer ||
                    accesses[j].stored == accesses[i].stored);
        }
        distinct += first;
    }
    PROMISE(!target->max_buffers || distinct <= target->max_buffers);
    return NULL;
}

static const char *check_kind(const struct kit_program *program, const struct kit_target *target,
                              const struct kit_step *step)
{
    const struct kit_chain *chain = &step->chain;
    const struct kit_view *a = step->operands;
    const struct kit_view *b = a + 1;

    PROMISE(step->kind == KIT_MATMUL || chain->batch_rank == 0);
    switch (step->kind) {
    case KIT_MAP:
        PROMISE(chain->column_rank == 1);
        for (size_t i = 0; i < chain->row_rank; i++)
            PROMISE(chain->stores->view.strides[i] != 1);
        break;
    case KIT_MATMUL:
        PROMISE(step->operand_count == 2 && a->rank == 3 && b->rank == 3 && a->dtype == b->dtype);
        PROMISE(a->strides[2] == 1 && a->dims[2] == b->dims[1] && a->dims[0] == b->dims[0]);
        PROMISE(chain->batches == a->dims[0] && chain->rows == a->dims[1]);
        PROMISE(chain->columns == b->dims[2]);
        break;
    case KIT_CONV:
    case KIT_POOL:
        PROMISE(a->rank == 4 && (a->dims[1] < target->channels_last_from || a->strides[1] == 1));
        PROMISE(chain->rows == kit_dim(program, SHUNT_DIM_MUL, a->dims[0],
                                       product(program, step->window.output, 2)));
        PROMISE(chain->columns == (step->kind == KIT_CONV ? b->dims[0] : a->dims[1]));
        break;
    case KIT_ATTENTION:
        for (size_t i = 0; i < 4; i++)
            PROMISE(a[i].rank == 4 && a[i].strides[3] == 1 && a[i].dtype == a->dtype);
        break;
    case KIT_NODE:
        for (size_t i = 0; i < step->operand_count; i++)
            PROMISE(is_dense(program, &a[i]));
        break;
    case KIT_ROWS:
        break;
    }
    return NULL;
}

const char *broken_promise(const struct kit_program *program, const struct kit_target *target,
                           const struct kit_step *step)
{
    const struct kit_chain *chain = &step->chain;
    const bool has_chain = step->kind != KIT_ATTENTION && step->kind != KIT_NODE;
    const size_t result = step->kind == KIT_NODE ? step->operand_count - 1 : 3;
    struct access *accesses =
        calloc(step->operand_count + chain->term_count + chain->store_count, sizeof *accesses);
    const char *broken = check_terms(step);
    size_t count = 0;

    if (!accesses)
        return "out of memory";
    for (const struct kit_term *term = chain->terms; term < chain->terms + chain->term_count;
         term++)
        if (term->kind == KIT_LOAD || term->kind == KIT_GATHER || term->kind == KIT_INDEX)
            accesses[count++] = (struct access){&term->view, false};
    for (size_t s = 0; s < chain->store_count; s++)
        accesses[count++] = (struct access){&chain->stores[s].view, true};
    if (!broken && has_chain)
        broken = check_space(program, chain, accesses, count);
    for (size_t i = 0; i < step->operand_count; i++)
        accesses[count++] = (struct access){&step->operands[i], i == result};
    if (!broken)
        broken = check_buffers(program, target, accesses, count);
    free(accesses);
    return broken ? broken : check_kind(program, target, step);
}
