/* Device memory and streams. */
#ifndef SHUNT_VULKAN_MEMORY_H
#define SHUNT_VULKAN_MEMORY_H

#include "device.h"

/* Kernels reach a tensor in words of up to this many bytes, so its range is a multiple of it. */
#define VULKAN_RANGE_STEP UINT64_C(16)

/* What a shunt_buffer's handle points to. */
struct vulkan_allocation {
    VkBuffer buffer;
    uint64_t serial; /* never that of another allocation, even a freed one */
    struct vulkan_block *block;
    uint64_t offset;                /* in the block */
    uint64_t bytes;                 /* that it takes there */
    uint64_t length;                /* of the buffer */
    struct vulkan_allocation *next; /* by offset */
};

shunt_status vulkan_allocate(void *opened, uint64_t bytes, void **handle);
void vulkan_free(void *opened, void *handle);

shunt_status vulkan_alarm_create(void *opened, void **handle);
void vulkan_alarm_destroy(void *opened, void *handle);
shunt_status vulkan_alarm_take(void *opened, void *handle, uint32_t *value);

/* Host memory that copies pass through. Zeros stand for none. */
struct vulkan_staging {
    VkBuffer buffer;
    VkDeviceMemory memory;
    void *mapped;
    uint64_t bytes;
};

/* Replaces the memory if it has fewer bytes. */
shunt_status vulkan_staging_reserve(const struct vulkan_device *device,
                                    struct vulkan_staging *staging, uint64_t bytes);
/* A uniform buffer on the device, which is not mapped, and is cleared in the same way. */
shunt_status vulkan_uniforms_create(const struct vulkan_device *device,
                                    struct vulkan_staging *uniforms, uint64_t bytes);
void vulkan_staging_clear(const struct vulkan_device *device, struct vulkan_staging *staging);

/* A pool whose command buffers can be recorded again. */
shunt_status vulkan_command_pool_create(const struct vulkan_device *device, VkCommandPool *pool);

/* Allocates the command buffer if it is null, and begins it with a barrier after all earlier work.
 */
shunt_status vulkan_commands_begin(const struct vulkan_device *device, VkCommandPool pool,
                                   VkCommandBufferUsageFlags usage, VkCommandBuffer *commands);

shunt_status vulkan_submit(struct vulkan_device *device, void *stream, VkCommandBuffer commands);

extern const shunt_memory vulkan_memory;

#endif
