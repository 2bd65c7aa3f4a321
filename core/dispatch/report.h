/* Building reports. Running out of memory sticks to the report's arena, and is noticed at the end.
 */
#ifndef SHUNT_CORE_REPORT_H
#define SHUNT_CORE_REPORT_H

#include "graph/arena.h"

#include <shunt/inspect.h>

typedef shunt_status report_filler(void *subject, struct arena *arena, shunt_report *report);

/* Has `fill` build a report in its arena. */
shunt_status report_create(report_filler *fill, void *subject, shunt_report **result);

/* A list that is ended by NULL. A zeroed one is empty. */
struct list {
    const void **items;
    size_t count;
};

/* Appends a copy of `bytes` of `item`. */
void list_add(struct arena *arena, struct list *list, const void *item, size_t bytes);
const void *list_end(struct arena *arena, struct list *list);

const char *report_text(struct arena *arena, const char *text);

#endif
