/* An open Vulkan device. All work goes to one queue, and each command buffer starts with a barrier,
 * so work is done in the order in which it is submitted. */
#ifndef SHUNT_VULKAN_DEVICE_H
#define SHUNT_VULKAN_DEVICE_H

#include "kit/emit/sequence.h"

#include <pthread.h>
#include <stdatomic.h>
#include <vulkan/vulkan.h>

/* Calls a Vulkan function, and turns its result into a status with a message. */
#define VULKAN(function, ...) vulkan_check(function(__VA_ARGS__), #function)

/* Calls a vkCreate function. If it fails, nulls `result`, which it may have spoilt, and returns. */
#define CREATE(function, device, info, result)                                                     \
    do {                                                                                           \
        const shunt_status created = VULKAN(function, (device)->handle, info, NULL, &(result));    \
        if (created != SHUNT_OK) {                                                                 \
            (result) = VK_NULL_HANDLE;                                                             \
            return created;                                                                        \
        }                                                                                          \
    } while (0)

/* The optional features that kernels use. All of them are enabled on the device. */
struct vulkan_abilities {
    bool int64;
    bool f64;
    bool storage8;
    bool storage16;
    bool keeps_specials; /* infinities, NaNs and signed zeros, when a kernel asks */
    bool rounds_f16;     /* to nearest and with subnormals, likewise */
    bool sets_subgroup_size;
};

struct vulkan_device {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    struct vulkan_abilities abilities;
    uint64_t max_allocation_bytes;
    struct kit_compiler compiler;
    char *prelude;
    char *identity;

    VkDevice handle;
    uint32_t queue_family;
    uint32_t timestamp_bits;
    VkQueue queue;
    pthread_mutex_t queue_lock;
    atomic_bool lost;

    pthread_mutex_t memory_lock;
    struct vulkan_block *blocks;
    uint64_t allocations; /* ever made */
    void *spare;          /* an allocation, bound in place of an empty tensor */
    void *default_stream;
};

shunt_status vulkan_check(VkResult result, const char *function);
shunt_status vulkan_out_of_memory(void);

shunt_status vulkan_devices(const shunt_scope *scope,
                            void (*found)(void *user, const shunt_device_info *info), void *user);
shunt_status vulkan_open(const shunt_scope *scope, size_t index, void **opened);
void vulkan_close(void *opened);

/* Ends a device's description with the cooperative matrices that its kernels would use, if any. */
const char *vulkan_describe_matrices(VkInstance instance, VkPhysicalDevice physical);

/* Reads what the physical device can do, and creates `handle` with those features. Fills in the
 * abilities and the numbers of the compiler's dialect. */
shunt_status vulkan_negotiate(struct vulkan_device *device);

extern const shunt_backend vulkan_backend;

#endif
