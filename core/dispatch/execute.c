/* Running a plan. Nothing here allocates or searches. */
#include "dispatch/flow.h"
#include "dispatch/plan.h"

#include <string.h>

static const shunt_launch *fill_launch(struct step *step)
{
    for (size_t i = 0; i < step->slot_count; i++)
        step->buffers[i] = slot_buffer(step->slots[i]);
    step->launch.scratch = step->buffers[step->slot_count - 1];
    step->launch.stream = step->lane->stream;
    step->lane->armed |= step->launch.alarm != NULL;
    return &step->launch;
}

static shunt_status run_copy(shunt_session *session, const struct step *step)
{
    struct device *to_place = step->to->lane->place;
    struct device *from_place = step->from->lane->place;
    const uint64_t bytes = step->to->bytes - step->skipped;
    shunt_buffer to = slot_buffer(step->to);
    shunt_buffer from = slot_buffer(step->from);

    if (!bytes)
        return SHUNT_OK;
    to.offset += step->skipped;
    from.offset += step->skipped;
    if (!to_place && !from_place) {
        memcpy(host_address(to), host_address(from), bytes);
        return SHUNT_OK;
    }
    if (!to_place)
        return device_copy(from_place, SHUNT_TO_HOST, to, from, bytes, step->lane->stream);
    if (!from_place || from_place == to_place)
        return device_copy(to_place, from_place ? SHUNT_ON_DEVICE : SHUNT_TO_DEVICE, to, from,
                           bytes, step->lane->stream);
    context_count(session->model->context, SHUNT_COUNT_DEVICE_COPIES, 1);
    return device_result(to_place,
                         to_place->memory->copy_peer(to_place->handle, to, from_place->handle, from,
                                                     bytes, step->lane->stream),
                         "copy from another device");
}

static shunt_status run_step(shunt_session *session, struct step *step)
{
    /* A driver may read an upload's source when it is enqueued, which no event would delay. */
    if (step->kind == STEP_COPY && step->from->downloaded)
        TRY(lanes_wait(&session->lanes));
    TRY(lane_enter(&session->lanes, step->lane));
    if (step->kind == STEP_SEGMENT) {
        const struct device *device = step->segment->scope.device;

        return device_result(device, device->plugin->backend->run(step->binding, fill_launch(step)),
                             "run a segment");
    }
    if (step->kind == STEP_COPY)
        return run_copy(session, step);
    layout_copy(&step->strided->tensor,
                host_address(step->strided->buffer) + step->strided->layout.below,
                host_address(slot_buffer(step->to)), step->kind == STEP_GATHER);
    return SHUNT_OK;
}

static shunt_status begin_run(shunt_session *session)
{
    if (!session)
        return fail(SHUNT_ERROR_ARGUMENT, "there is no session to run");
    session->ran = false;
    session->cancelled = false;
    if (!session->settled)
        TRY(session_settle(session));

    /* Compiling for new inputs does not count. */
    const int64_t most_ms = session->model->setup->settings->most_run_ms;

    session->deadline_ms = most_ms ? clock_ms() + (double)most_ms : 0;
    return lanes_meet_caller(&session->lanes);
}

/* After a failure, waits so that the caller's memory is free again. A bad index that this brings
 * to light came first, and is the failure. */
static shunt_status end_run(shunt_session *session, shunt_status status)
{
    if (status == SHUNT_OK)
        status = lanes_meet_caller(&session->lanes);
    if (status == SHUNT_OK && session->states)
        status = states_commit(session);
    if (status != SHUNT_OK && lanes_finish(&session->lanes) == SHUNT_ERROR_ARGUMENT)
        status = SHUNT_ERROR_ARGUMENT;
    session->ran = status == SHUNT_OK;
    return status;
}

struct profile {
    void (*report)(void *user, const shunt_span *span);
    void *user;
    double zero_ms;
    shunt_span step;
    struct arena arena;
};

static void report_kernel(void *user, const char *name, double start_ms, double duration_ms)
{
    const struct profile *profile = user;
    const shunt_span span = {sizeof span,
                             "kernel",
                             name ? name : "",
                             profile->step.device,
                             profile->step.start_ms + start_ms,
                             duration_ms};

    profile->report(profile->user, &span);
}

static shunt_span describe_step(struct arena *arena, const struct plan *plan,
                                const struct step *step)
{
    const struct segments *segments = &plan->variant->segments;
    shunt_span span = {sizeof span, "copy", "strides", place_name(step->lane->place), 0, 0};

    if (step->kind == STEP_COPY) {
        span.name =
            arena_format(arena, "%s: %s to %s", step->to->value->info.name,
                         place_name(step->from->lane->place), place_name(step->to->lane->place));
    } else if (step->kind == STEP_SEGMENT && step->segment->piece.node_count) {
        span.category = "segment";
        span.name = arena_format(arena, "segment %td (%s)", step->segment - segments->items,
                                 step->segment->candidate->name);
    }
    return span;
}

static shunt_status profile_step(shunt_session *session, struct profile *profile, struct step *step)
{
    profile->step = describe_step(&profile->arena, session->plans, step);
    if (!profile->step.name)
        return fail_memory();
    TRY(lanes_wait(&session->lanes));
    profile->step.start_ms = clock_ms() - profile->zero_ms;
    if (step->kind == STEP_SEGMENT && step->segment->scope.device->plugin->backend->profile) {
        const struct device *device = step->segment->scope.device;
        const shunt_backend *backend = device->plugin->backend;

        TRY(lane_enter(&session->lanes, step->lane));
        TRY(device_result(
            device, backend->profile(step->binding, fill_launch(step), report_kernel, profile),
            "profile a segment"));
    } else {
        TRY(run_step(session, step));
    }
    TRY(lanes_wait(&session->lanes));
    profile->step.duration_ms = clock_ms() - profile->zero_ms - profile->step.start_ms;
    profile->report(profile->user, &profile->step);
    return SHUNT_OK;
}

shunt_status session_run_steps(shunt_session *session, struct profile *profile)
{
    const struct plan *plan = session->plans;

    for (size_t i = 0; i < plan->step_count; i++) {
        TRY(session_check_time(session));
        for (const struct index_check *check = plan->steps[i].checks; check; check = check->next)
            TRY(indices_check(check, plan->shape));
        TRY(profile ? profile_step(session, profile, &plan->steps[i])
                    : run_step(session, &plan->steps[i]));
    }
    return SHUNT_OK;
}

shunt_status session_start(shunt_session *session, struct profile *profile)
{
    TRY(begin_run(session));
    if (profile && !profile->zero_ms)
        profile->zero_ms = clock_ms();
    return end_run(session, session->plans->variant->flow ? flow_run(session, profile)
                                                          : session_run_steps(session, profile));
}

shunt_status shunt_session_start(shunt_session *session)
{
    return session_start(session, NULL);
}

shunt_status shunt_session_wait(shunt_session *session)
{
    if (!session)
        return fail(SHUNT_ERROR_ARGUMENT, "there is no session to wait for");

    const shunt_status status = lanes_finish(&session->lanes);

    session->ran &= status == SHUNT_OK;
    return status;
}

shunt_status shunt_session_run(shunt_session *session)
{
    TRY(shunt_session_start(session));
    return shunt_session_wait(session);
}

shunt_status shunt_session_profile(shunt_session *session,
                                   void (*span)(void *user, const shunt_span *span), void *user)
{
    if (!span)
        return fail(SHUNT_ERROR_ARGUMENT, "shunt_session_profile needs a function to report to");

    struct profile profile = {.report = span, .user = user};
    const shunt_status status = session_start(session, &profile);

    arena_clear(&profile.arena);
    TRY(status);
    return shunt_session_wait(session);
}
