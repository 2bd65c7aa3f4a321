#include "arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>

#define BLOCK_BYTES 65536

struct kit_arena_block {
    struct kit_arena_block *older;
    size_t used;
    size_t capacity;
    alignas(max_align_t) char bytes[];
};

void *kit_arena_allocate(struct kit_arena *arena, size_t count, size_t size)
{
    struct kit_arena_block *block = arena->newest;
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;
    bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    if (!block || block->capacity - block->used < bytes) {
        const size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;

        block = calloc(1, sizeof *block + capacity);
        if (!block)
            return NULL;
        block->older = arena->newest;
        block->capacity = capacity;
        arena->newest = block;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

void kit_arena_clear(struct kit_arena *arena)
{
    while (arena->newest) {
        struct kit_arena_block *older = arena->newest->older;

        free(arena->newest);
        arena->newest = older;
    }
}
