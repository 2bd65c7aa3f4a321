/* Finds the RMS norms that their matmuls can apply themselves. A decoder's step is mostly waits
 * between kernels, and a kernel for one row reads all of it anyway. */
#include "state.h"

enum { VECTOR = 8 };

static bool applies(const struct kit_term *term, shunt_op op)
{
    return term->kind == KIT_APPLY && term->op == op;
}

static bool is_narrow_float(shunt_dtype dtype)
{
    return shunt_dtype_is_float(dtype) && dtype != SHUNT_F64;
}

static const struct kit_term *uncast(const struct kit_chain *chain, size_t index)
{
    while (applies(&chain->terms[index], SHUNT_OP_CAST) &&
           is_narrow_float(chain->terms[index].dtype))
        index = chain->terms[index].arguments[0];
    return &chain->terms[index];
}

/* The arguments of `term` if it applies `op`, with one of that kind first if either is. */
static bool split(const struct kit_chain *chain, const struct kit_term *term, shunt_op op,
                  enum kit_term_kind kind, const struct kit_term **sides)
{
    if (!applies(term, op))
        return false;

    const bool swaps = op != SHUNT_OP_DIV && uncast(chain, term->arguments[0])->kind != kind;

    sides[0] = uncast(chain, term->arguments[swaps]);
    sides[1] = uncast(chain, term->arguments[!swaps]);
    return sides[0]->kind == kind;
}

static bool is_plain_row(const struct kit_program *program, const struct kit_view *view,
                         shunt_dtype dtype)
{
    return view->dtype == dtype && kit_view_is_vector(program, view, view->rank - 1, VECTOR);
}

/* Matches scale * (x * (1 / sqrt(epsilon + mean(x * x)))), where the scale is optional. */
static bool match_norm(const struct kit_program *program, const struct kit_chain *chain,
                       struct kit_norm *norm)
{
    const struct kit_view *result = &chain->stores->view;
    const struct kit_term *outer[2];
    const struct kit_term *inner[2];
    const struct kit_term *sides[2];

    if (chain->store_count != 1 || chain->stores->per_row || chain->column_rank != 1 ||
        !is_narrow_float(result->dtype) || !is_plain_row(program, result, result->dtype) ||
        !split(chain, uncast(chain, chain->stores->term), SHUNT_OP_MUL, KIT_LOAD, outer))
        return false;

    const bool scaled = split(chain, outer[1], SHUNT_OP_MUL, KIT_LOAD, inner);
    const struct kit_term *x = scaled ? inner[0] : outer[0];

    if (!split(chain, scaled ? inner[1] : outer[1], SHUNT_OP_DIV, KIT_LITERAL, sides) ||
        sides[0]->real != 1 || !applies(sides[1], SHUNT_OP_SQRT) ||
        !split(chain, uncast(chain, sides[1]->arguments[0]), SHUNT_OP_ADD, KIT_LITERAL, sides) ||
        sides[1]->kind != KIT_REDUCE || sides[1]->combine != SHUNT_COMBINE_MEAN)
        return false;
    *norm = (struct kit_norm){.x = x->view, .scale = outer[0]->view, .epsilon = sides[0]->real};
    if (!scaled)
        norm->scale.buffer = KIT_NO_BUFFER;
    return split(chain, uncast(chain, sides[1]->arguments[0]), SHUNT_OP_MUL, KIT_LOAD, sides) &&
           sides[0] == x && sides[1] == x && is_plain_row(program, &norm->x, result->dtype) &&
           (!scaled || (program->buffers[norm->scale.buffer].storage == KIT_CONSTANT &&
                        is_plain_row(program, &norm->scale, result->dtype)));
}

/* Leaves out the first operands. */
static bool touches(const struct kit_step *step, size_t skipped, size_t buffer)
{
    bool found = false;

    for (size_t i = skipped; i < step->operand_count; i++)
        found |= step->operands[i].buffer == buffer;
    for (size_t i = 0; i < step->chain.term_count; i++)
        found |= step->chain.terms[i].view.buffer == buffer;
    for (size_t i = 0; i < step->chain.store_count; i++)
        found |= step->chain.stores[i].view.buffer == buffer;
    return found;
}

static bool multiplies(const struct kit_step *step, const struct kit_chain *norm)
{
    const struct kit_view *a = step->operands;

    return step->kind == KIT_MATMUL && a->buffer == norm->stores->view.buffer &&
           a->offset == norm->stores->view.offset && a->dims[2] == norm->columns &&
           step->chain.batches == 1 && step->chain.rows == norm->rows;
}

static void fold(struct kit_state *state, size_t index, struct kit_norm norm,
                 kit_takes_norm_fn *takes, const void *user)
{
    const struct kit_program *program = &state->program;
    struct kit_step *steps = (struct kit_step *)program->steps;
    const struct kit_chain *chain = &steps[index].chain;
    const size_t result = chain->stores->view.buffer;
    const struct kit_residence *life = &state->residences[result];

    if (program->buffers[result].storage != KIT_SCRATCH || life->first_step != index)
        return;
    for (size_t i = index + 1; i <= life->last_step; i++) {
        const bool reads = multiplies(&steps[i], chain);

        if (touches(&steps[i], reads, result) || (reads && !takes(user, &steps[i])))
            return;
    }
    norm.folded = kit_dim(program, SHUNT_DIM_SUB, 1, kit_dim_exceeds(program, chain->rows, 1));
    steps[index].norm = norm;
    for (size_t i = index + 1; i <= life->last_step; i++)
        if (multiplies(&steps[i], chain))
            steps[i].norm = norm;
    if (state->residences[norm.x.buffer].last_step < life->last_step)
        state->residences[norm.x.buffer].last_step = life->last_step;
}

void kit_fold_norms(struct kit_program *program, kit_takes_norm_fn *takes, const void *user)
{
    struct kit_norm norm;

    for (size_t i = 0; program->decodes && i < program->step_count; i++)
        if (program->steps[i].kind == KIT_ROWS &&
            match_norm(program, &program->steps[i].chain, &norm))
            fold(kit_state_of(program), i, norm, takes, user);
}
