/* Plans that serve every position of a growing state. Such a plan is laid out and bound for the
 * longest shape that the steps will reach, and each step then changes only its sizes. */
#include "dispatch/plan.h"

#include <stdlib.h>
#include <string.h>

/* A run that adds more positions is a prompt, whose longest shape would be costly and unused. */
enum { MOST_GROWTH = 16 };

static int64_t growth_at(const shunt_shape *shape, const struct variant *form,
                         const struct tie *tie, const struct update *update)
{
    const shunt_value *input = form->plain->graph->info.inputs[tie->input];

    return dim_value(shape, update->dims[tie->axis]) -
           dim_value(shape, input->info.dims[tie->axis]);
}

/* Marks the symbols that grow with the state: its lengths, and any that the run before had smaller,
 * such as a mask's. Gives the positions left, or 0 if the run is no step of a growing state. */
static int64_t find_moving(const shunt_session *session, const struct plan *plan, bool *moving)
{
    const struct variant *form = plan->variant;
    const struct plan *before = session->plans;
    int64_t left = 0;

    for (size_t i = 0; i < session->model->tie_count; i++) {
        const struct state *state = &session->states[i];
        const struct update *update = &form->updates[i];
        const size_t axis = state->tie->axis;

        if (update->kind != UPDATE_APPEND &&
            (update->kind != UPDATE_REPLACE || !state->tie->counted))
            continue;
        if (state_is_empty(state) || state->coming[axis] > state->dims[axis] + MOST_GROWTH)
            return 0;
        left = session->model->setup->settings->state_capacity - state->coming[axis];
        dim_lateness(form->graph->dims,
                     form->plain->graph->info.inputs[state->tie->input]->declared[axis], moving);
        if (update->kind == UPDATE_REPLACE)
            dim_lateness(form->graph->dims, update->room, moving);
    }
    for (size_t i = 0; before && before->variant == form && i < before->shape->count; i++)
        moving[i] |= plan->shape->values[i] > before->shape->values[i];
    return left;
}

/* Moves the longest shape that far ahead, and says whether it is a step like this one. */
static bool move_ahead(const shunt_session *session, struct plan *plan, const bool *moving,
                       int64_t distance)
{
    const struct variant *form = plan->variant;

    for (size_t i = 0; i < plan->shape->count; i++)
        plan->longest->values[i] = plan->shape->values[i] + (moving[i] ? distance : 0);
    for (size_t i = 0; i < session->model->tie_count; i++)
        if (form->updates[i].kind == UPDATE_APPEND &&
            growth_at(plan->longest, form, &session->model->ties[i], &form->updates[i]) !=
                growth_at(plan->shape, form, &session->model->ties[i], &form->updates[i]))
            return false;
    return shape_check_guards(plan->longest, 0) == SHUNT_OK;
}

/* Marks the key's numbers that may differ from step to step. */
static void loosen_key(const shunt_session *session, struct plan *plan)
{
    const shunt_graph_info *info = &plan->variant->plain->graph->info;

    for (size_t i = 0; i < info->input_count; i++) {
        const struct binding *binding = &session->inputs[i];
        const struct state *state = state_of(session, binding);
        const size_t rank = info->inputs[i]->info.rank;

        for (size_t axis = 0; axis < rank; axis++) {
            const shunt_dim dim = info->inputs[i]->declared[axis];

            plan->loose[binding->key_dims + axis] =
                dim_value(plan->longest, dim) != dim_value(plan->shape, dim);
        }
        if (state) {
            const shunt_dim room = plan->variant->updates[state - session->states].room;

            plan->loose[binding->key_dims + rank] =
                dim_value(plan->longest, room) != dim_value(plan->shape, room);
        }
    }
}

shunt_status plan_stretch(const shunt_session *session, struct plan *plan)
{
    const struct binding *end = session->outputs + session->model->output_count;

    if (!plan->variant->updates || plan->variant->flow)
        return SHUNT_OK;
    /* A strided tensor on a device has a segment of its own, bound to its very dims. */
    for (const struct binding *binding = session->inputs; binding < end; binding++)
        if (binding->lane ? binding->lane->place && binding->layout.strided
                          : !binding->is_output && !binding->state)
            return SHUNT_OK;

    bool *moving = arena_array(&plan->arena, dim_symbol_count(plan->variant->graph->dims), 1);

    if (!moving)
        return fail_memory();

    int64_t good = 0;
    int64_t bad = find_moving(session, plan, moving) + 1;

    if (bad == 1)
        return SHUNT_OK;
    TRY(shape_copy(plan->variant->graph, plan->shape, &plan->longest));
    /* The model may allow fewer positions than the capacity does. */
    while (bad - good > 1) {
        const int64_t distance = good + (bad - good) / 2;

        *(move_ahead(session, plan, moving, distance) ? &good : &bad) = distance;
    }
    if (!good) {
        free(plan->longest);
        plan->longest = NULL;
        return SHUNT_OK;
    }
    move_ahead(session, plan, moving, good);
    if (!(plan->loose = arena_array(&plan->arena, plan->key_count, sizeof *plan->loose)))
        return fail_memory();
    loosen_key(session, plan);
    return SHUNT_OK;
}

static shunt_status rebind(shunt_session *session, struct step *step, const shunt_shape *shape)
{
    TRY(lanes_wait(&session->lanes));
    step_unbind(step);
    return step_bind(session, step, shape);
}

shunt_status step_resize(shunt_session *session, const struct plan *plan, struct step *step,
                         bool is_longest)
{
    const struct device *device = step->segment->candidate->device;
    const shunt_backend *backend = device->plugin->backend;
    shunt_status status = backend->resize && step->binding
                              ? backend->resize(step->binding, plan->shape)
                              : SHUNT_ERROR_UNSUPPORTED;

    /* A binding for one short step is soon outgrown, and the longest one may serve by now. */
    if (status == SHUNT_ERROR_UNSUPPORTED && backend->resize && !is_longest) {
        TRY(rebind(session, step, plan->longest));
        status = backend->resize(step->binding, plan->shape);
    }
    return status == SHUNT_ERROR_UNSUPPORTED ? rebind(session, step, plan->shape)
                                             : device_result(device, status, "resize a segment");
}

static shunt_status resize_slot(const struct plan *plan, struct slot *slot, bool *fits)
{
    if (slot->value)
        TRY(shape_value_bytes(plan->shape, slot->value, &slot->bytes));
    *fits &= !slot_in_arena(slot) || slot->bytes <= slot->room;
    return SHUNT_OK;
}

shunt_status plan_resize(shunt_session *session, struct plan *plan, bool *fits)
{
    for (size_t i = 0; i < session->model->output_count; i++)
        TRY(plan_size_output(session, plan, i));
    for (size_t n = 0; *fits && n < plan->step_count; n++) {
        struct step *step = &plan->steps[n];

        if (step->kind == STEP_SEGMENT)
            TRY(step_resize(session, plan, step, false));
        for (size_t i = 0; i < step->slot_count; i++)
            TRY(resize_slot(plan, step->slots[i], fits));
        if (step->kind != STEP_SEGMENT) {
            TRY(resize_slot(plan, step->to, fits));
            TRY(resize_slot(plan, step->from, fits));
        }
    }
    return SHUNT_OK;
}
