#include "call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct allocation {
    struct allocation *next;
    max_align_t memory[];
};

void give_up(struct onnx *onnx, shunt_status status)
{
    const shunt_host *host = onnx->host;
    const struct node *node = onnx->call ? onnx->call->node : NULL;

    if (onnx->stage)
        host->fail(status, "%s: %s", onnx->stage, host->message());
    if (node && *node->name)
        host->fail(status, "%s node '%s': %s", node->type, node->name, host->message());
    else if (node)
        host->fail(status, "%s node for '%s': %s", node->type,
                   node->outputs.count ? node->outputs.at[0] : "", host->message());
    onnx->status = status;
    longjmp(onnx->failure, 1);
}

void *allocate(struct onnx *onnx, size_t count, size_t size)
{
    struct allocation *allocation = NULL;

    if (count <= (SIZE_MAX - sizeof *allocation) / size)
        allocation = calloc(1, sizeof *allocation + count * size);
    if (!allocation)
        give_up(onnx, onnx->host->fail(SHUNT_ERROR_MEMORY, "out of memory"));
    allocation->next = onnx->allocations;
    onnx->allocations = allocation;
    return allocation->memory;
}

void release_allocations(struct onnx *onnx)
{
    while (onnx->allocations) {
        struct allocation *next = onnx->allocations->next;

        free(onnx->allocations);
        onnx->allocations = next;
    }
}

SHUNT_PRINTF(2, 0) static char *format_list(struct onnx *onnx, const char *format, va_list list)
{
    va_list copy;

    va_copy(copy, list);
    const int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);

    const size_t size = length < 0 ? 1 : (size_t)length + 1;
    char *text = allocate(onnx, size, 1);

    vsnprintf(text, size, format, list);
    return text;
}

char *format_text(struct onnx *onnx, const char *format, ...)
{
    va_list list;

    va_start(list, format);
    char *text = format_list(onnx, format, list);
    va_end(list);
    return text;
}

void malformed(struct onnx *onnx, const char *format, ...)
{
    va_list list;

    va_start(list, format);
    onnx->host->fail(SHUNT_ERROR_MODEL, "%s", format_list(onnx, format, list));
    va_end(list);
    give_up(onnx, SHUNT_ERROR_MODEL);
}

void unsupported(struct onnx *onnx, const char *format, ...)
{
    va_list list;

    va_start(list, format);
    onnx->host->fail(SHUNT_ERROR_UNSUPPORTED, "%s", format_list(onnx, format, list));
    va_end(list);
    give_up(onnx, SHUNT_ERROR_UNSUPPORTED);
}

struct list list_filled(struct onnx *onnx, size_t count, shunt_dim fill)
{
    const struct list list = {count, allocate(onnx, count, sizeof(shunt_dim))};

    for (size_t i = 0; i < count; i++)
        list.at[i] = fill;
    return list;
}

struct list list_counting(struct onnx *onnx, size_t first, size_t end)
{
    const struct list list = list_filled(onnx, end > first ? end - first : 0, 0);

    for (size_t i = 0; i < list.count; i++)
        list.at[i] = (shunt_dim)(first + i);
    return list;
}

struct list list_joined(struct onnx *onnx, struct list first, struct list second)
{
    const struct list list = list_filled(onnx, first.count + second.count, 0);

    for (size_t i = 0; i < first.count; i++)
        list.at[i] = first.at[i];
    for (size_t i = 0; i < second.count; i++)
        list.at[first.count + i] = second.at[i];
    return list;
}

struct list list_part(struct list list, size_t first, size_t end)
{
    return (struct list){end - first, list.at + first};
}

size_t list_find(struct list list, shunt_dim item)
{
    size_t place = 0;

    while (place < list.count && list.at[place] != item)
        place++;
    return place;
}
