/* Drivers allow as few as 4,096 allocations and are slow to make one, so small buffers share
 * blocks.
 */
#include "memory.h"

#include <inttypes.h>
#include <stdlib.h>

#define BLOCK_BYTES (UINT64_C(32) << 20)

struct vulkan_block {
    VkDeviceMemory memory;
    uint64_t bytes;
    struct vulkan_allocation *first;
    struct vulkan_block *next;
};

static shunt_status create_buffer(const struct vulkan_device *device, uint64_t bytes,
                                  VkBufferUsageFlags usage, VkBuffer *buffer,
                                  VkMemoryRequirements *needs)
{
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = bytes,
                                     .usage = usage | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                              VK_BUFFER_USAGE_TRANSFER_DST_BIT};

    CREATE(vkCreateBuffer, device, &info, *buffer);
    vkGetBufferMemoryRequirements(device->handle, *buffer, needs);
    return SHUNT_OK;
}

/* Takes the first allowed type with the `required` properties, and with `preferred` if any has. */
static shunt_status allocate_memory(const struct vulkan_device *device, uint64_t bytes,
                                    uint32_t allowed, VkMemoryPropertyFlags required,
                                    VkMemoryPropertyFlags preferred, VkDeviceMemory *memory)
{
    const VkPhysicalDeviceMemoryProperties *kinds = &device->memory;
    const VkMemoryPropertyFlags wanted[] = {required | preferred, required};

    for (size_t attempt = 0; attempt < 2; attempt++) {
        for (uint32_t type = 0; type < kinds->memoryTypeCount; type++) {
            const VkMemoryType *kind = &kinds->memoryTypes[type];
            const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, bytes,
                                               type};

            if (!(allowed >> type & 1) ||
                (kind->propertyFlags & wanted[attempt]) != wanted[attempt])
                continue;
            if (bytes > kinds->memoryHeaps[kind->heapIndex].size)
                return kit_host->fail(SHUNT_ERROR_MEMORY, "the device has %" PRIu64 " bytes in all",
                                      (uint64_t)kinds->memoryHeaps[kind->heapIndex].size);
            CREATE(vkAllocateMemory, device, &info, *memory);
            return SHUNT_OK;
        }
    }
    return kit_host->fail(SHUNT_ERROR_BACKEND, "the device has no memory of the kind needed");
}

/* Puts the allocation in the block's first gap that is large enough. */
static bool place(struct vulkan_block *block, struct vulkan_allocation *allocation,
                  uint64_t alignment)
{
    struct vulkan_allocation **link = &block->first;
    uint64_t offset = 0;

    for (; *link && offset + allocation->bytes > (*link)->offset; link = &(*link)->next)
        offset = ((*link)->offset + (*link)->bytes + alignment - 1) / alignment * alignment;
    if (offset + allocation->bytes > block->bytes)
        return false;
    allocation->block = block;
    allocation->offset = offset;
    allocation->next = *link;
    *link = allocation;
    return true;
}

/* Buffers of one usage all allow the same memory types, so any block will do. */
static shunt_status find_room(struct vulkan_device *device, struct vulkan_allocation *allocation,
                              const VkMemoryRequirements *needs)
{
    const bool small = needs->size <= BLOCK_BYTES / 4;
    const uint64_t alignment =
        needs->alignment > SHUNT_ALIGNMENT ? needs->alignment : SHUNT_ALIGNMENT;

    allocation->serial = ++device->allocations;
    allocation->bytes = needs->size;
    for (struct vulkan_block *block = device->blocks; block && small; block = block->next)
        if (place(block, allocation, alignment))
            return SHUNT_OK;

    struct vulkan_block *block = calloc(1, sizeof *block);

    if (!block)
        return vulkan_out_of_memory();
    block->bytes = small ? BLOCK_BYTES : needs->size;

    const shunt_status status =
        allocate_memory(device, block->bytes, needs->memoryTypeBits, 0,
                        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &block->memory);

    if (status != SHUNT_OK) {
        free(block);
        return status;
    }
    block->next = device->blocks;
    device->blocks = block;
    place(block, allocation, alignment);
    return SHUNT_OK;
}

static shunt_status furnish(struct vulkan_device *device, struct vulkan_allocation *allocation,
                            uint64_t bytes)
{
    VkMemoryRequirements needs;

    if (bytes > device->max_allocation_bytes)
        return kit_host->fail(SHUNT_ERROR_MEMORY,
                              "that is past this device's limit of %" PRIu64 " for one allocation",
                              device->max_allocation_bytes);
    TRY(create_buffer(device, bytes, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, &allocation->buffer,
                      &needs));
    allocation->length = bytes;
    pthread_mutex_lock(&device->memory_lock);

    const shunt_status status = find_room(device, allocation, &needs);

    pthread_mutex_unlock(&device->memory_lock);
    TRY(status);
    return VULKAN(vkBindBufferMemory, device->handle, allocation->buffer, allocation->block->memory,
                  allocation->offset);
}

shunt_status vulkan_allocate(void *opened, uint64_t bytes, void **handle)
{
    struct vulkan_allocation *allocation = calloc(1, sizeof *allocation);

    if (!allocation)
        return vulkan_out_of_memory();

    const shunt_status status = furnish(opened, allocation, bytes);

    if (status == SHUNT_OK)
        *handle = allocation;
    else
        vulkan_free(opened, allocation);
    return status;
}

static void vacate(struct vulkan_device *device, const struct vulkan_allocation *allocation)
{
    struct vulkan_block *block = allocation->block;
    struct vulkan_allocation **link = &block->first;
    struct vulkan_block **owner = &device->blocks;

    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
    if (block->first)
        return;
    while (*owner != block)
        owner = &(*owner)->next;
    *owner = block->next;
    vkFreeMemory(device->handle, block->memory, NULL);
    free(block);
}

void vulkan_free(void *opened, void *handle)
{
    struct vulkan_device *device = opened;
    struct vulkan_allocation *allocation = handle;

    vkDestroyBuffer(device->handle, allocation->buffer, NULL);
    pthread_mutex_lock(&device->memory_lock);
    if (allocation->block)
        vacate(device, allocation);
    pthread_mutex_unlock(&device->memory_lock);
    free(allocation);
}

static shunt_status create_mapped(const struct vulkan_device *device, uint64_t size,
                                  VkBufferUsageFlags usage, struct vulkan_staging *staging)
{
    VkMemoryRequirements needs;

    TRY(create_buffer(device, size, usage, &staging->buffer, &needs));
    TRY(allocate_memory(device, needs.size, needs.memoryTypeBits,
                        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                        VK_MEMORY_PROPERTY_HOST_CACHED_BIT, &staging->memory));
    TRY(VULKAN(vkBindBufferMemory, device->handle, staging->buffer, staging->memory, 0));
    TRY(VULKAN(vkMapMemory, device->handle, staging->memory, 0, VK_WHOLE_SIZE, 0,
               &staging->mapped));
    staging->bytes = size;
    return SHUNT_OK;
}

shunt_status vulkan_staging_reserve(const struct vulkan_device *device,
                                    struct vulkan_staging *staging, uint64_t bytes)
{
    uint64_t size = 1 << 16;

    if (bytes <= staging->bytes)
        return SHUNT_OK;
    while (size < bytes)
        size *= 2;
    vulkan_staging_clear(device, staging);
    return create_mapped(device, size, 0, staging);
}

shunt_status vulkan_uniforms_create(const struct vulkan_device *device,
                                    struct vulkan_staging *uniforms, uint64_t bytes)
{
    VkMemoryRequirements needs;

    TRY(create_buffer(device, bytes, VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT, &uniforms->buffer,
                      &needs));
    TRY(allocate_memory(device, needs.size, needs.memoryTypeBits, 0,
                        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &uniforms->memory));
    uniforms->bytes = bytes;
    return VULKAN(vkBindBufferMemory, device->handle, uniforms->buffer, uniforms->memory, 0);
}

void vulkan_staging_clear(const struct vulkan_device *device, struct vulkan_staging *staging)
{
    vkDestroyBuffer(device->handle, staging->buffer, NULL);
    vkFreeMemory(device->handle, staging->memory, NULL);
    *staging = (struct vulkan_staging){0};
}

/* Its handle is that of an allocation, in memory that the host has mapped. */
struct alarm {
    struct vulkan_allocation allocation;
    struct vulkan_staging word;
};

shunt_status vulkan_alarm_create(void *opened, void **handle)
{
    struct vulkan_device *device = opened;
    struct alarm *alarm = calloc(1, sizeof *alarm);

    if (!alarm)
        return vulkan_out_of_memory();

    const shunt_status status =
        create_mapped(device, VULKAN_RANGE_STEP, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT, &alarm->word);

    if (status != SHUNT_OK) {
        vulkan_alarm_destroy(device, alarm);
        return status;
    }
    *(uint32_t *)alarm->word.mapped = 0;
    alarm->allocation.buffer = alarm->word.buffer;
    alarm->allocation.length = alarm->word.bytes;
    pthread_mutex_lock(&device->memory_lock);
    alarm->allocation.serial = ++device->allocations;
    pthread_mutex_unlock(&device->memory_lock);
    *handle = alarm;
    return SHUNT_OK;
}

void vulkan_alarm_destroy(void *opened, void *handle)
{
    vulkan_staging_clear(opened, &((struct alarm *)handle)->word);
    free(handle);
}

shunt_status vulkan_alarm_take(void *opened, void *handle, uint32_t *value)
{
    uint32_t *word = ((struct alarm *)handle)->word.mapped;

    (void)opened;
    *value = *word;
    *word = 0;
    return SHUNT_OK;
}
