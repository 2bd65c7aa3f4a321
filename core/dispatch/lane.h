/* A session's share of each place: an arena and a stream.
 *
 * All of a session's work is in one order. Before work goes to a lane, that lane is made to follow
 * the one that worked last, by an event if it can and otherwise by waiting. So no two steps race,
 * whether of one run or of two, however the arenas are reused. */
#ifndef SHUNT_CORE_LANE_H
#define SHUNT_CORE_LANE_H

#include "dispatch/device.h"
#include "graph/error.h"

struct lane {
    struct lane *next;
    struct device *place;
    shunt_buffer arena;
    uint64_t arena_bytes; /* 0 until it is allocated */
    enum { STREAM_NONE, STREAM_OWN, STREAM_CALLERS } stream_kind;
    void *stream;
    bool has_own_stream; /* which outlasts its use, since bindings may remember it */
    void *own_stream;
    bool has_event;
    void *event;
    void *alarm; /* NULL until a segment needs one */
    bool armed;  /* such a segment has run since the alarm was last taken */
};

struct lanes {
    struct lane host;  /* the first of the list */
    struct lane *busy; /* the one whose stream may hold work, or NULL */
};

shunt_status lane_get(struct lanes *lanes, struct device *place, struct lane **result);

/* Gives the lane its stream, and an arena of `bytes`, or with `spare` perhaps more. Growing loses
 * the contents. */
shunt_status lane_prepare(struct lanes *lanes, struct lane *lane, shunt_context *context,
                          uint64_t bytes, bool spare);
shunt_status lane_set_stream(struct lanes *lanes, struct lane *lane, void *stream);

/* Gives the lane its alarm, if its device has them. */
shunt_status lane_watch(struct lane *lane);

shunt_status lanes_switch(struct lanes *lanes, struct lane *lane);

/* Orders the lane's next work after all that the session has enqueued. */
static inline shunt_status lane_enter(struct lanes *lanes, struct lane *lane)
{
    if (lanes->busy && lanes->busy != lane)
        TRY(lanes_switch(lanes, lane));
    lanes->busy = lane->stream_kind == STREAM_NONE ? NULL : lane;
    return SHUNT_OK;
}

/* Puts each stream of the caller's at this point of the order. */
shunt_status lanes_meet_caller(struct lanes *lanes);
shunt_status lanes_wait(struct lanes *lanes);
/* Waits, and then fails if a kernel has raised an alarm. */
shunt_status lanes_finish(struct lanes *lanes);

/* The lanes must be idle. */
void lanes_release(struct lanes *lanes);

#endif
