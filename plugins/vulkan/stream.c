/* A stream is a ring of submissions to the device's queue. Copies pass through host-visible memory
 * in chunks, so that the host copies one while the device moves another. */
#include "memory.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHUNK_BYTES (UINT64_C(2) << 20)
#define WORK_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

enum { SLOTS = 8 };

/* Waking from a driver's wait takes longer than a small model does. */
static const double spin_seconds = 0.005;

struct slot {
    VkFence fence;
    VkCommandBuffer commands; /* for copies */
    struct vulkan_staging staging;
    void *destination; /* of a download, which is finished when the slot is retired */
    uint64_t bytes;
};

struct stream {
    pthread_mutex_t lock; /* the default stream serves many threads */
    VkCommandPool pool;
    size_t submitted; /* since it was last idle */
    size_t retired;
    struct slot slots[SLOTS];
};

shunt_status vulkan_command_pool_create(const struct vulkan_device *device, VkCommandPool *pool)
{
    const VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                          VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          device->queue_family};

    CREATE(vkCreateCommandPool, device, &info, *pool);
    return SHUNT_OK;
}

shunt_status vulkan_commands_begin(const struct vulkan_device *device, VkCommandPool pool,
                                   VkCommandBufferUsageFlags usage, VkCommandBuffer *commands)
{
    const VkCommandBufferAllocateInfo wanted = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                NULL, pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL,
                                            usage, NULL};
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, WRITES,
                                     READS | WRITES};

    if (!*commands)
        TRY(VULKAN(vkAllocateCommandBuffers, device->handle, &wanted, commands));
    TRY(VULKAN(vkBeginCommandBuffer, *commands, &begin));
    vkCmdPipelineBarrier(*commands, WORK_STAGES, WORK_STAGES, 0, 1, &barrier, 0, NULL, 0, NULL);
    return SHUNT_OK;
}

/* A driver may report a loss once and then succeed at nothing, so it is remembered. */
static shunt_status check_queue(struct vulkan_device *device, VkResult result, const char *function)
{
    if (result == VK_ERROR_DEVICE_LOST)
        device->lost = true;
    if (result >= VK_SUCCESS && device->lost)
        return kit_host->fail(SHUNT_ERROR_BACKEND, "the device was lost earlier");
    return vulkan_check(result, function);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static shunt_status retire_oldest(struct vulkan_device *device, struct stream *stream)
{
    const struct slot *slot = &stream->slots[stream->retired++ % SLOTS];
    const bool spins = !device->compiler.dialect.software;
    const double end = now() + spin_seconds;

    while (spins && vkGetFenceStatus(device->handle, slot->fence) == VK_NOT_READY && now() < end)
        continue;

    const VkResult result = vkWaitForFences(device->handle, 1, &slot->fence, VK_TRUE, UINT64_MAX);

    /* A wait that ran out of memory leaves the work going, on buffers that may now be freed. */
    while (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST &&
           vkGetFenceStatus(device->handle, slot->fence) == VK_NOT_READY)
        sched_yield();
    TRY(check_queue(device, result, "vkWaitForFences"));
    if (slot->destination)
        memcpy(slot->destination, slot->staging.mapped, slot->bytes);
    return SHUNT_OK;
}

static shunt_status next_slot(struct vulkan_device *device, struct stream *stream,
                              struct slot **slot)
{
    const VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};

    if (stream->submitted - stream->retired == SLOTS)
        TRY(retire_oldest(device, stream));
    TRY(check_queue(device, VK_SUCCESS, ""));
    *slot = &stream->slots[stream->submitted % SLOTS];
    (*slot)->destination = NULL;
    if ((*slot)->fence)
        return VULKAN(vkResetFences, device->handle, 1, &(*slot)->fence);
    CREATE(vkCreateFence, device, &info, (*slot)->fence);
    return SHUNT_OK;
}

static shunt_status submit(struct vulkan_device *device, struct stream *stream,
                           VkCommandBuffer commands)
{
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 1,
                               .pCommandBuffers = &commands};

    pthread_mutex_lock(&device->queue_lock);

    const VkResult result =
        vkQueueSubmit(device->queue, 1, &info, stream->slots[stream->submitted % SLOTS].fence);

    pthread_mutex_unlock(&device->queue_lock);
    stream->submitted += result == VK_SUCCESS;
    return check_queue(device, result, "vkQueueSubmit");
}

static struct stream *enter(const struct vulkan_device *device, void *given)
{
    struct stream *stream = given ? given : device->default_stream;

    pthread_mutex_lock(&stream->lock);
    return stream;
}

static shunt_status leave(struct stream *stream, shunt_status status)
{
    pthread_mutex_unlock(&stream->lock);
    return status;
}

shunt_status vulkan_submit(struct vulkan_device *device, void *stream, VkCommandBuffer commands)
{
    struct stream *entered = enter(device, stream);
    struct slot *slot;
    const shunt_status status = next_slot(device, entered, &slot);

    return leave(entered, status == SHUNT_OK ? submit(device, entered, commands) : status);
}

static VkBuffer buffer_of(shunt_buffer buffer)
{
    return ((const struct vulkan_allocation *)buffer.handle)->buffer;
}

static shunt_status copy_chunk(struct vulkan_device *device, struct stream *stream,
                               shunt_direction direction, shunt_buffer to, shunt_buffer from,
                               uint64_t bytes)
{
    const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    const bool up = direction == SHUNT_TO_DEVICE;
    const bool down = direction == SHUNT_TO_HOST;
    const VkBufferCopy region = {up ? 0 : from.offset, down ? 0 : to.offset, bytes};
    struct slot *slot;

    TRY(next_slot(device, stream, &slot));
    if (up || down)
        TRY(vulkan_staging_reserve(device, &slot->staging, bytes));
    if (up)
        memcpy(slot->staging.mapped, (const char *)from.handle + from.offset, bytes);
    TRY(vulkan_commands_begin(device, stream->pool, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
                              &slot->commands));
    vkCmdCopyBuffer(slot->commands, up ? slot->staging.buffer : buffer_of(from),
                    down ? slot->staging.buffer : buffer_of(to), 1, &region);
    if (down) {
        vkCmdPipelineBarrier(slot->commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                             VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0, NULL);
        slot->destination = (char *)to.handle + to.offset;
        slot->bytes = bytes;
    }
    TRY(VULKAN(vkEndCommandBuffer, slot->commands));
    return submit(device, stream, slot->commands);
}

static shunt_status copy(void *opened, shunt_direction direction, shunt_buffer to,
                         shunt_buffer from, uint64_t bytes, void *stream)
{
    struct stream *entered = enter(opened, stream);
    shunt_status status = SHUNT_OK;

    while (bytes > 0 && status == SHUNT_OK) {
        const uint64_t chunk =
            direction != SHUNT_ON_DEVICE && bytes > CHUNK_BYTES ? CHUNK_BYTES : bytes;

        status = copy_chunk(opened, entered, direction, to, from, chunk);
        to.offset += chunk;
        from.offset += chunk;
        bytes -= chunk;
    }
    return leave(entered, status);
}

/* Starts the ring afresh, so that a run like the last one finds its staging memory in place. */
static shunt_status stream_wait(void *opened, void *stream)
{
    struct stream *entered = enter(opened, stream);
    shunt_status status = SHUNT_OK;

    while (entered->retired < entered->submitted) {
        const shunt_status retired = retire_oldest(opened, entered);

        status = status == SHUNT_OK ? retired : status;
    }
    entered->submitted = entered->retired = 0;
    return leave(entered, status);
}

static void stream_destroy(void *opened, void *created)
{
    const struct vulkan_device *device = opened;
    struct stream *stream = created;

    for (size_t i = 0; i < SLOTS; i++)
        stream->slots[i].destination = NULL;
    stream_wait(opened, stream);
    for (size_t i = 0; i < SLOTS; i++) {
        vkDestroyFence(device->handle, stream->slots[i].fence, NULL);
        vulkan_staging_clear(device, &stream->slots[i].staging);
    }
    vkDestroyCommandPool(device->handle, stream->pool, NULL);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

static shunt_status stream_create(void *opened, void **created)
{
    struct stream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return vulkan_out_of_memory();
    pthread_mutex_init(&stream->lock, NULL);

    const shunt_status status = vulkan_command_pool_create(opened, &stream->pool);

    if (status == SHUNT_OK)
        *created = stream;
    else
        stream_destroy(opened, stream);
    return status;
}

const shunt_memory vulkan_memory = {
    .size = sizeof vulkan_memory,
    .allocate = vulkan_allocate,
    .free = vulkan_free,
    .copy = copy,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .alarm_create = vulkan_alarm_create,
    .alarm_destroy = vulkan_alarm_destroy,
    .alarm_take = vulkan_alarm_take,
};
