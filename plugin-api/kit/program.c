/* A program's life, its buffers and its dim arithmetic. */
#include "state.h"

#include <stdlib.h>

const shunt_host *kit_host;

shunt_status kit_out_of_memory(void)
{
    return kit_host->fail(SHUNT_ERROR_MEMORY, "out of memory while preparing a segment");
}

shunt_status kit_program_create(const shunt_scope *scope, const shunt_graph *segment,
                                const struct kit_target *target, struct kit_program **program)
{
    struct kit_state *state = calloc(1, sizeof *state);

    *program = NULL;
    if (!state)
        return kit_out_of_memory();
    state->alarm = KIT_NO_BUFFER;
    state->program.scope = scope;
    state->program.graph = segment;
    state->program.max_buffers = target->max_buffers ? target->max_buffers : SIZE_MAX;
    state->program.max_buffer_bytes =
        target->max_buffer_bytes ? target->max_buffer_bytes : UINT64_MAX;

    const shunt_status status = kit_lower(state, target);

    if (status != SHUNT_OK) {
        kit_program_destroy(&state->program);
        return status;
    }
    for (size_t i = 0; i < state->program.step_count; i++)
        kit_host->log(scope, SHUNT_LOG_DEBUG, "step %zu of %zu: %s", i + 1,
                      state->program.step_count, state->program.steps[i].label);
    *program = &state->program;
    return SHUNT_OK;
}

void kit_program_destroy(struct kit_program *program)
{
    struct kit_state *state = kit_state_of(program);

    if (!state)
        return;
    kit_arena_clear(&state->arena);
    free(state->buffers);
    free(state->residences);
    free(state);
}

static bool grow_buffers(struct kit_state *state)
{
    const size_t capacity = 2 * state->buffer_capacity + 16;
    struct kit_buffer *buffers = reallocarray(state->buffers, capacity, sizeof *buffers);

    if (!buffers)
        return false;
    state->program.buffers = state->buffers = buffers;

    struct kit_residence *residences =
        reallocarray(state->residences, capacity, sizeof *residences);

    if (!residences)
        return false;
    state->residences = residences;
    state->buffer_capacity = capacity;
    return true;
}

shunt_status kit_add_buffer(struct kit_state *state, const struct kit_buffer *buffer,
                            const struct kit_residence *residence, size_t *index)
{
    if (state->program.buffer_count == state->buffer_capacity && !grow_buffers(state))
        return kit_out_of_memory();
    *index = state->program.buffer_count++;
    state->buffers[*index] = *buffer;
    state->residences[*index] = *residence;
    return SHUNT_OK;
}

shunt_status kit_workspace(struct kit_program *program, const struct kit_step *step,
                           shunt_dtype dtype, shunt_dim elements, size_t *buffer)
{
    const size_t position = (size_t)(step - program->steps);
    const struct kit_buffer scratch = {
        .storage = KIT_SCRATCH, .dtype = dtype, .elements = elements};
    const struct kit_residence residence = {.first_step = position, .last_step = position};

    return kit_add_buffer(kit_state_of(program), &scratch, &residence, buffer);
}

shunt_status kit_alarm(struct kit_program *program, size_t *buffer)
{
    struct kit_state *state = kit_state_of(program);
    const struct kit_buffer word = {.storage = KIT_SCRATCH, .dtype = SHUNT_U32, .elements = 1};

    if (state->alarm == KIT_NO_BUFFER)
        TRY(kit_add_buffer(state, &word, &(struct kit_residence){.last_step = program->step_count},
                           &state->alarm));
    *buffer = state->alarm;
    return SHUNT_OK;
}

shunt_dim kit_dim(const struct kit_program *program, shunt_dim_op op, shunt_dim a, shunt_dim b)
{
    return kit_host->dim_apply(program->graph, op, a, b);
}

shunt_dim kit_dim_ceil_div(const struct kit_program *program, shunt_dim a, int64_t b)
{
    return kit_dim(program, SHUNT_DIM_DIV, kit_dim(program, SHUNT_DIM_ADD, a, b - 1), b);
}

shunt_dim kit_dim_exceeds(const struct kit_program *program, shunt_dim a, int64_t b)
{
    return kit_dim(program, SHUNT_DIM_MIN, 1,
                   kit_dim(program, SHUNT_DIM_MAX, 0, kit_dim(program, SHUNT_DIM_SUB, a, b)));
}

bool kit_dim_is_multiple(const struct kit_program *program, shunt_dim dim, int64_t factor)
{
    return kit_dim(program, SHUNT_DIM_MOD, dim, factor) == 0;
}

int64_t kit_guess(const struct kit_program *program, shunt_dim dim, int64_t guess)
{
    int64_t lowest;
    int64_t highest;

    kit_host->dim_bounds(program->graph, dim, &lowest, &highest);
    return guess < lowest ? lowest : guess > highest ? highest : guess;
}

bool kit_view_is_fixed(const struct kit_view *view)
{
    for (size_t axis = 0; axis < view->rank; axis++)
        if (!shunt_dim_is_constant(view->dims[axis]) || !shunt_dim_is_constant(view->strides[axis]))
            return false;
    return shunt_dim_is_constant(view->offset);
}

bool kit_view_is_fixed_constant(const struct kit_program *program, const struct kit_view *view)
{
    return kit_view_is_fixed(view) && program->buffers[view->buffer].storage == KIT_CONSTANT;
}

bool kit_view_is_vector(const struct kit_program *program, const struct kit_view *view, size_t axis,
                        int64_t width)
{
    if (view->strides[axis] != 1 || !kit_dim_is_multiple(program, view->dims[axis], width) ||
        !kit_dim_is_multiple(program, view->offset, width))
        return false;
    for (size_t i = 0; i < view->rank; i++)
        if (i != axis && view->dims[i] != 1 &&
            !kit_dim_is_multiple(program, view->strides[i], width))
            return false;
    return true;
}
