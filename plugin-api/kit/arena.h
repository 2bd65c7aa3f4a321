/* Memory that is freed all at once. */
#ifndef SHUNT_KIT_ARENA_H
#define SHUNT_KIT_ARENA_H

#include <stddef.h>

/* All zeros is an empty arena. */
struct kit_arena {
    struct kit_arena_block *newest;
};

/* Zeroed, and aligned for any type. NULL if memory runs out or the size overflows. */
void *kit_arena_allocate(struct kit_arena *arena, size_t count, size_t size);
void kit_arena_clear(struct kit_arena *arena);

#endif
