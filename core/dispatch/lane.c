#include "dispatch/lane.h"

#include <inttypes.h>
#include <stdlib.h>

shunt_status lane_get(struct lanes *lanes, struct device *place, struct lane **result)
{
    struct lane *lane = &lanes->host;

    while (lane->place != place && lane->next)
        lane = lane->next;
    if (lane->place != place) {
        lane = lane->next = calloc(1, sizeof *lane);
        if (!lane)
            return fail_memory();
        lane->place = place;
    }
    *result = lane;
    return SHUNT_OK;
}

shunt_status lanes_wait(struct lanes *lanes)
{
    const struct lane *busy = lanes->busy;

    if (!busy)
        return SHUNT_OK;
    lanes->busy = NULL;
    return device_result(busy->place,
                         busy->place->memory->stream_wait(busy->place->handle, busy->stream),
                         "finish its work");
}

shunt_status lane_watch(struct lane *lane)
{
    const struct device *place = lane->place;
    void *alarm = NULL;

    if (lane->alarm || !place->memory->alarm_create)
        return SHUNT_OK;
    TRY(device_result(place, place->memory->alarm_create(place->handle, &alarm), "make an alarm"));
    lane->alarm = alarm;
    return SHUNT_OK;
}

static shunt_status take_alarm(struct lane *lane)
{
    const struct device *place = lane->place;
    uint32_t value = 0;

    TRY(device_result(place, place->memory->alarm_take(place->handle, lane->alarm, &value),
                      "read its alarm"));
    lane->armed = false;
    if (value)
        return fail(SHUNT_ERROR_ARGUMENT,
                    "a gather or scatter on %s: an index is out of range for an axis of length "
                    "%" PRIu32,
                    place->name, value - 1);
    return SHUNT_OK;
}

shunt_status lanes_finish(struct lanes *lanes)
{
    shunt_status status = SHUNT_OK;

    TRY(lanes_wait(lanes));
    for (struct lane *lane = lanes->host.next; lane; lane = lane->next) {
        const shunt_status taken = lane->armed ? take_alarm(lane) : SHUNT_OK;

        status = taken == SHUNT_OK ? status : taken;
    }
    return status;
}

shunt_status lanes_switch(struct lanes *lanes, struct lane *lane)
{
    struct lane *busy = lanes->busy;
    const struct device *from = busy->place;
    const shunt_memory *memory = from->memory;

    if (lane->stream_kind == STREAM_NONE || lane->place->driver != from->driver ||
        !memory->event_create)
        return lanes_wait(lanes);
    if (!busy->has_event)
        TRY(device_result(from, memory->event_create(from->handle, &busy->event), "make an event"));
    busy->has_event = true;
    TRY(device_result(from, memory->event_record(from->handle, busy->event, busy->stream),
                      "record an event"));
    return device_result(lane->place,
                         memory->event_await(lane->place->handle, busy->event, lane->stream),
                         "await an event");
}

shunt_status lanes_meet_caller(struct lanes *lanes)
{
    for (struct lane *lane = lanes->host.next; lane; lane = lane->next)
        if (lane->stream_kind == STREAM_CALLERS)
            TRY(lane_enter(lanes, lane));
    return SHUNT_OK;
}

static void drop_arena(struct lane *lane)
{
    if (lane->arena_bytes)
        place_free(lane->place, lane->arena.handle);
    lane->arena_bytes = 0;
}

shunt_status lane_prepare(struct lanes *lanes, struct lane *lane, shunt_context *context,
                          uint64_t bytes, bool spare)
{
    struct device *place = lane->place;

    if (place && place->memory->stream_create && lane->stream_kind == STREAM_NONE) {
        TRY(device_result(place, place->memory->stream_create(place->handle, &lane->stream),
                          "make a stream"));
        lane->stream_kind = STREAM_OWN;
        lane->own_stream = lane->stream;
        lane->has_own_stream = true;
    }
    if (bytes <= lane->arena_bytes)
        return SHUNT_OK;

    /* Room to spare, so that slowly growing shapes do not allocate on every run. */
    const uint64_t ample = spare ? lane->arena_bytes + lane->arena_bytes / 2 : 0;

    TRY(lanes_wait(lanes));
    drop_arena(lane);
    if (ample > bytes && place_allocate(context, place, ample, &lane->arena.handle) == SHUNT_OK)
        bytes = ample;
    else
        TRY(place_allocate(context, place, bytes, &lane->arena.handle));
    lane->arena_bytes = bytes;
    return SHUNT_OK;
}

shunt_status lane_set_stream(struct lanes *lanes, struct lane *lane, void *stream)
{
    if (!lane->place || !lane->place->memory->stream_create)
        return fail(SHUNT_ERROR_ARGUMENT, "the device '%s' has no streams",
                    place_name(lane->place));
    if (lane->stream_kind == STREAM_CALLERS && lane->stream == stream)
        return SHUNT_OK;
    TRY(lanes_wait(lanes));
    lane->stream = stream;
    lane->stream_kind = STREAM_CALLERS;
    return SHUNT_OK;
}

void lanes_release(struct lanes *lanes)
{
    for (struct lane *lane = &lanes->host, *next; lane; lane = next) {
        next = lane->next;
        drop_arena(lane);
        if (lane->has_own_stream)
            lane->place->memory->stream_destroy(lane->place->handle, lane->own_stream);
        if (lane->has_event)
            lane->place->memory->event_destroy(lane->place->handle, lane->event);
        if (lane->alarm)
            lane->place->memory->alarm_destroy(lane->place->handle, lane->alarm);
        if (lane != &lanes->host)
            free(lane);
    }
}
