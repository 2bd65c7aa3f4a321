/* Memory that dies with its owner. A zeroed arena is empty and ready. Not thread-safe. */
#ifndef SHUNT_CORE_ARENA_H
#define SHUNT_CORE_ARENA_H

#include <shunt/types.h>

struct arena {
    struct arena_chunk *chunks;
    bool exhausted; /* some request has failed */
};

/* Each returns NULL when memory runs out, and never for a count of 0. Memory starts zeroed. */
void *arena_array(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);
char *arena_format(struct arena *arena, const char *format, ...) SHUNT_PRINTF(2, 3);

/* Makes room for one more item in an array of `count` that only this function has allocated, and
 * returns the array, which may have moved. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size);

void arena_clear(struct arena *arena);

#endif
