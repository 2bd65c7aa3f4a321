#include "device.h"

#include <stdlib.h>

enum { SCRAMBLE = 0xa5 };

struct allocation {
    const struct device *device;
    uint64_t bytes;
    unsigned char data[];
};

struct stream {
    struct job *first;
    struct job *last;
    size_t enqueued;
    size_t done;
};

/* A point in a stream. */
struct event {
    struct stream *stream;
    size_t position;
};

void *must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    if (!memory)
        abort();
    return memory;
}

/* An allocation's handle is the complement of its address, so using it as a pointer faults. */
static void *flip(void *pointer)
{
    return (void *)~(uintptr_t)pointer; /* NOLINT(performance-no-int-to-ptr) */
}

static unsigned char *reach(struct device *device, shunt_buffer buffer, uint64_t bytes)
{
    struct allocation *allocation = flip(buffer.handle);

    if (allocation->device == device && buffer.offset <= allocation->bytes &&
        bytes <= allocation->bytes - buffer.offset)
        return allocation->data + buffer.offset;
    host->log(device->scope, SHUNT_LOG_ERROR, "memory of another device, or out of bounds");
    return NULL;
}

void device_read(struct device *device, shunt_buffer from, void *to, uint64_t bytes)
{
    const unsigned char *data = reach(device, from, bytes);

    for (uint64_t i = 0; data && i < bytes; i++)
        ((unsigned char *)to)[i] = data[i] ^ SCRAMBLE;
}

void device_write(struct device *device, shunt_buffer to, const void *from, uint64_t bytes)
{
    unsigned char *data = reach(device, to, bytes);

    for (uint64_t i = 0; data && i < bytes; i++)
        data[i] = ((const unsigned char *)from)[i] ^ SCRAMBLE;
}

static shunt_status allocate(void *device, uint64_t bytes, void **handle)
{
    struct allocation *allocation = must_allocate(sizeof *allocation + bytes, 1);

    allocation->device = device;
    allocation->bytes = bytes;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the handle is the pointer, disguised */
    *handle = flip(allocation);
    return SHUNT_OK;
}

static void release(void *device, void *handle)
{
    struct allocation *allocation = flip(handle);

    (void)device;
    *(const struct device *volatile *)&allocation->device = NULL;
    free(allocation);
}

static struct stream *stream_of(struct device *device, void *stream)
{
    return stream ? stream : device->default_stream;
}

void device_enqueue(struct device *device, void *handle, struct job *job)
{
    struct stream *stream = stream_of(device, handle);

    *(stream->first ? &stream->last->next : &stream->first) = job;
    stream->last = job;
    stream->enqueued++;
}

static void advance(struct stream *stream, size_t position)
{
    for (; stream->done < position; stream->done++) {
        struct job *job = stream->first;

        stream->first = job->next;
        job->run(job);
        free(job);
    }
}

/* A NULL device is the host. */
struct copy {
    struct job job;
    struct device *to_device;
    shunt_buffer to;
    struct device *from_device;
    shunt_buffer from;
    uint64_t bytes;
};

static void run_copy(struct job *job)
{
    const struct copy *copy = (struct copy *)job;
    char *between = must_allocate(copy->bytes, 1);
    char *plain = !copy->to_device     ? (char *)copy->to.handle + copy->to.offset
                  : !copy->from_device ? (char *)copy->from.handle + copy->from.offset
                                       : between;

    if (copy->from_device)
        device_read(copy->from_device, copy->from, plain, copy->bytes);
    if (copy->to_device)
        device_write(copy->to_device, copy->to, plain, copy->bytes);
    free(between);
}

static shunt_status enqueue_copy(struct device *device, void *stream, struct copy copy)
{
    struct copy *kept = must_allocate(1, sizeof copy);

    *kept = copy;
    kept->job.run = run_copy;
    device_enqueue(device, stream, &kept->job);
    return SHUNT_OK;
}

static shunt_status copy(void *device, shunt_direction direction, shunt_buffer to,
                         shunt_buffer from, uint64_t bytes, void *stream)
{
    void *to_device = direction == SHUNT_TO_HOST ? NULL : device;
    void *from_device = direction == SHUNT_TO_DEVICE ? NULL : device;

    return enqueue_copy(device, stream,
                        (struct copy){{0}, to_device, to, from_device, from, bytes});
}

static shunt_status copy_peer(void *device, shunt_buffer to, void *from_device, shunt_buffer from,
                              uint64_t bytes, void *stream)
{
    return enqueue_copy(device, stream, (struct copy){{0}, device, to, from_device, from, bytes});
}

static shunt_status stream_create(void *device, void **stream)
{
    (void)device;
    *stream = must_allocate(1, sizeof(struct stream));
    return SHUNT_OK;
}

static void stream_destroy(void *device, void *stream)
{
    if (((struct stream *)stream)->first)
        host->log(((struct device *)device)->scope, SHUNT_LOG_ERROR, "a stream still holds work");
    free(stream);
}

static shunt_status stream_wait(void *device, void *handle)
{
    struct stream *stream = stream_of(device, handle);

    advance(stream, stream->enqueued);
    return SHUNT_OK;
}

static shunt_status event_create(void *device, void **event)
{
    (void)device;
    *event = must_allocate(1, sizeof(struct event));
    return SHUNT_OK;
}

static void event_destroy(void *device, void *event)
{
    (void)device;
    free(event);
}

static shunt_status event_record(void *device, void *event, void *handle)
{
    struct stream *stream = stream_of(device, handle);

    *(struct event *)event = (struct event){stream, stream->enqueued};
    return SHUNT_OK;
}

struct await {
    struct job job;
    struct event event;
};

static void run_await(struct job *job)
{
    const struct event *event = &((struct await *)job)->event;

    advance(event->stream, event->position);
}

static shunt_status event_await(void *device, void *event, void *stream)
{
    struct await *await = must_allocate(1, sizeof *await);

    *await = (struct await){{NULL, run_await}, *(struct event *)event};
    device_enqueue(device, stream, &await->job);
    return SHUNT_OK;
}

const shunt_memory device_memory = {
    .size = sizeof device_memory,
    .allocate = allocate,
    .free = release,
    .copy = copy,
    .copy_peer = copy_peer,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_await = event_await,
};

shunt_status device_open(const shunt_scope *scope, size_t index, void **handle)
{
    struct device *device = *handle = must_allocate(1, sizeof *device);

    *device = (struct device){scope, index, must_allocate(1, sizeof(struct stream))};
    return SHUNT_OK;
}

void device_close(void *device)
{
    stream_destroy(device, ((struct device *)device)->default_stream);
    free(device);
}
