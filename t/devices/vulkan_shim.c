/* Preloaded over the Vulkan loader. It fails one call, or with $SHIM_SMALL shows a device with low
 * limits and no optional feature, and aborts if the plugin goes past one of those limits.
 * With $SHIM_DROPS_BARRIERS, it makes the fault that validation must catch. $SHIM_HIDES names an
 * extension to leave out. */
#define LIBRARY "libvulkan.so.1"
#include "shim.h"

#include <string.h>

#pragma GCC visibility push(default)
#include <vulkan/vulkan.h>
#pragma GCC visibility pop

/* All but the first two are the least that Vulkan allows. */
enum { GROUPS = 3, RANGE = 1 << 20, THREADS = 128, SHARED_BYTES = 16384, BUFFERS = 4 };

static bool is_small(void)
{
    return getenv("SHIM_SMALL");
}

static void insist(bool within, const char *limit)
{
    if (within || !is_small())
        return;
    fprintf(stderr, "shim: past the limit on %s\n", limit);
    abort();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all)
{
    VkPhysicalDeviceLimits *limits = &all->properties.limits;

    REAL(vkGetPhysicalDeviceProperties2)(device, all);
    if (!is_small())
        return;
    limits->maxComputeWorkGroupCount[0] = GROUPS;
    limits->maxStorageBufferRange = RANGE;
    limits->maxComputeWorkGroupInvocations = THREADS;
    limits->maxComputeSharedMemorySize = SHARED_BYTES;
    limits->maxPerStageDescriptorStorageBuffers = BUFFERS;
    limits->minStorageBufferOffsetAlignment = 256;
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *all)
{
    if (!is_small())
        REAL(vkGetPhysicalDeviceFeatures2)(device, all);
}

VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                              uint32_t *count, VkExtensionProperties *extensions)
{
    const char *hidden = getenv("SHIM_HIDES");

    if (is_small()) {
        *count = 0;
        return VK_SUCCESS;
    }

    const VkResult result =
        REAL(vkEnumerateDeviceExtensionProperties)(device, layer, count, extensions);

    for (uint32_t i = 0; hidden && extensions && i < *count; i++)
        if (strcmp(extensions[i].extensionName, hidden) == 0)
            extensions[i] = extensions[--*count];
    return result;
}

void vkCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    insist(x <= GROUPS, "workgroups");
    REAL(vkCmdDispatch)(commands, x, y, z);
}

void vkUpdateDescriptorSets(VkDevice device, uint32_t count, const VkWriteDescriptorSet *writes,
                            uint32_t copy_count, const VkCopyDescriptorSet *copies)
{
    for (uint32_t i = 0; i < count; i++) {
        insist(writes[i].dstBinding < BUFFERS, "bindings");
        insist(writes[i].pBufferInfo->range <= RANGE, "a buffer's range");
        insist(writes[i].pBufferInfo->offset % 256 == 0, "alignment");
    }
    REAL(vkUpdateDescriptorSets)(device, count, writes, copy_count, copies);
}

void vkCmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags before,
                          VkPipelineStageFlags after, VkDependencyFlags flags, uint32_t count,
                          const VkMemoryBarrier *barriers, uint32_t buffer_count,
                          const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                          const VkImageMemoryBarrier *images)
{
    if (!getenv("SHIM_DROPS_BARRIERS"))
        REAL(vkCmdPipelineBarrier)
    (commands, before, after, flags, count, barriers, buffer_count, buffers, image_count, images);
}

#define CREATOR(name, info_type, result_type)                                                      \
    VkResult name(VkDevice device, const info_type *info, const VkAllocationCallbacks *allocator,  \
                  result_type *result)                                                             \
    {                                                                                              \
        return fails(#name) ? VK_ERROR_OUT_OF_DEVICE_MEMORY                                        \
                            : REAL(name)(device, info, allocator, result);                         \
    }

CREATOR(vkAllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory)
CREATOR(vkCreateBuffer, VkBufferCreateInfo, VkBuffer)
CREATOR(vkCreateCommandPool, VkCommandPoolCreateInfo, VkCommandPool)
CREATOR(vkCreateDescriptorPool, VkDescriptorPoolCreateInfo, VkDescriptorPool)
CREATOR(vkCreateFence, VkFenceCreateInfo, VkFence)
CREATOR(vkCreateShaderModule, VkShaderModuleCreateInfo, VkShaderModule)

VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                  const VkComputePipelineCreateInfo *infos,
                                  const VkAllocationCallbacks *allocator, VkPipeline *pipelines)
{
    return fails(__func__)
               ? VK_ERROR_UNKNOWN
               : REAL(vkCreateComputePipelines)(device, cache, count, infos, allocator, pipelines);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    return fails(__func__) ? VK_ERROR_DEVICE_LOST : REAL(vkQueueSubmit)(queue, count, infos, fence);
}

VkResult vkWaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                         uint64_t timeout)
{
    const VkResult result = REAL(vkWaitForFences)(device, count, fences, all, timeout);

    return fails(__func__) ? VK_ERROR_DEVICE_LOST : result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
