/* Device memory, streams and events. A handle is a cl_mem, and a stream an in-order queue. */
#include "opencl.h"

#include <inttypes.h>
#include <stdlib.h>

struct event {
    cl_context context;
    cl_event marker; /* NULL until it is recorded */
};

static shunt_status allocate(void *opened, uint64_t bytes, void **handle)
{
    const struct opencl_device *device = opened;
    cl_int error;

    if (bytes > device->compiler.target.max_buffer_bytes)
        return kit_host->fail(SHUNT_ERROR_MEMORY,
                              "%" PRIu64 " bytes are past this device's limit of %" PRIu64
                              " for one buffer",
                              bytes, device->compiler.target.max_buffer_bytes);
    *handle = clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes ? bytes : 1, NULL, &error);
    return opencl_check(error, "allocating a buffer");
}

static void release(void *opened, void *handle)
{
    (void)opened;
    clReleaseMemObject(handle);
}

static shunt_status copy(void *opened, shunt_direction direction, shunt_buffer to,
                         shunt_buffer from, uint64_t bytes, void *stream)
{
    cl_command_queue queue = opencl_queue(opened, stream);
    cl_int error;

    if (bytes == 0)
        return SHUNT_OK;
    if (direction == SHUNT_TO_DEVICE)
        error = clEnqueueWriteBuffer(queue, to.handle, CL_FALSE, to.offset, bytes,
                                     (const char *)from.handle + from.offset, 0, NULL, NULL);
    else if (direction == SHUNT_TO_HOST)
        error = clEnqueueReadBuffer(queue, from.handle, CL_FALSE, from.offset, bytes,
                                    (char *)to.handle + to.offset, 0, NULL, NULL);
    else
        error = clEnqueueCopyBuffer(queue, from.handle, to.handle, from.offset, to.offset, bytes, 0,
                                    NULL, NULL);
    return opencl_check(error, "copying a tensor");
}

static shunt_status stream_create(void *opened, void **stream)
{
    const struct opencl_device *device = opened;
    cl_int error;

    *stream = clCreateCommandQueue(device->context, device->id, 0, &error);
    return opencl_check(error, "creating a queue");
}

static void stream_destroy(void *opened, void *stream)
{
    (void)opened;
    clReleaseCommandQueue(stream);
}

static shunt_status stream_wait(void *opened, void *stream)
{
    return opencl_check(clFinish(opencl_queue(opened, stream)), "waiting for a queue");
}

static shunt_status event_create(void *opened, void **created)
{
    (void)opened;
    *created = calloc(1, sizeof(struct event));
    return opencl_check(*created ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "creating an event");
}

static void event_destroy(void *opened, void *created)
{
    struct event *event = created;

    (void)opened;
    if (event->marker)
        clReleaseEvent(event->marker);
    free(event);
}

static shunt_status event_record(void *opened, void *created, void *stream)
{
    const struct opencl_device *device = opened;
    cl_command_queue queue = opencl_queue(device, stream);
    struct event *event = created;
    cl_event marker;
    cl_int error = clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);

    if (error == CL_SUCCESS) {
        if (event->marker)
            clReleaseEvent(event->marker);
        *event = (struct event){device->context, marker};
        error = clFlush(queue);
    }
    return opencl_check(error, "recording an event");
}

static void CL_CALLBACK pass_on(cl_event marker, cl_int outcome, void *relay)
{
    (void)marker;
    clSetUserEventStatus(relay, outcome);
    clReleaseEvent(relay);
}

/* A queue can wait only for events of its own context, so another's is relayed by the host. */
static cl_int await_foreign(cl_context context, cl_command_queue queue, cl_event marker)
{
    cl_int error;
    cl_event relay = clCreateUserEvent(context, &error);

    if (!relay)
        return error;
    error = clEnqueueBarrierWithWaitList(queue, 1, &relay, NULL);
    if (error == CL_SUCCESS)
        error = clSetEventCallback(marker, CL_COMPLETE, pass_on, relay);
    if (error != CL_SUCCESS)
        pass_on(marker, error, relay);
    return error;
}

static shunt_status event_await(void *opened, void *created, void *stream)
{
    const struct opencl_device *device = opened;
    cl_command_queue queue = opencl_queue(device, stream);
    const struct event *event = created;

    if (!event->marker)
        return SHUNT_OK;
    return opencl_check(event->context == device->context
                            ? clEnqueueBarrierWithWaitList(queue, 1, &event->marker, NULL)
                            : await_foreign(device->context, queue, event->marker),
                        "waiting for an event");
}

static shunt_status alarm_create(void *opened, void **handle)
{
    const struct opencl_device *device = opened;
    uint32_t zero = 0;
    cl_int error;

    *handle = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof zero,
                             &zero, &error);
    return opencl_check(error, "allocating a buffer");
}

static shunt_status alarm_take(void *opened, void *handle, uint32_t *value)
{
    static const uint32_t zero;
    cl_command_queue queue = opencl_queue(opened, NULL);
    cl_int error =
        clEnqueueReadBuffer(queue, handle, CL_TRUE, 0, sizeof zero, value, 0, NULL, NULL);

    if (error != CL_SUCCESS || !*value)
        return opencl_check(error, "reading a buffer");
    error = clEnqueueWriteBuffer(queue, handle, CL_FALSE, 0, sizeof zero, &zero, 0, NULL, NULL);
    return opencl_check(error == CL_SUCCESS ? clFinish(queue) : error, "writing a buffer");
}

const shunt_memory opencl_memory = {
    .size = sizeof opencl_memory,
    .allocate = allocate,
    .free = release,
    .copy = copy,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_await = event_await,
    .alarm_create = alarm_create,
    .alarm_destroy = release,
    .alarm_take = alarm_take,
};
