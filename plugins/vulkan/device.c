/* Finding and opening devices. */
#include "device.h"

#include "memory.h"
#include "pipeline.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct device_list {
    VkInstance instance;
    uint32_t count;
    VkPhysicalDevice *devices;
};

shunt_status vulkan_out_of_memory(void)
{
    return kit_host->fail(SHUNT_ERROR_MEMORY, "the host's memory ran out in the vulkan backend");
}

shunt_status vulkan_check(VkResult result, const char *function)
{
    if (result >= VK_SUCCESS)
        return SHUNT_OK;
    if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "the %s memory ran out in %s",
                              result == VK_ERROR_OUT_OF_HOST_MEMORY ? "host's" : "device's",
                              function);
    if (result == VK_ERROR_DEVICE_LOST)
        return kit_host->fail(SHUNT_ERROR_BACKEND, "the device was lost, as %s reports", function);
    return kit_host->fail(SHUNT_ERROR_BACKEND, "%s failed with VkResult %d", function, (int)result);
}

/* The version is the highest that is used. A device needs only 1.1. */
static VkResult create_instance(VkInstance *instance)
{
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pEngineName = "shunt",
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};

    return vkCreateInstance(&info, NULL, instance);
}

/* The first family that computes, which every device that can run a kernel has. */
static bool find_queue(VkPhysicalDevice physical, uint32_t *family, uint32_t *timestamp_bits)
{
    VkQueueFamilyProperties families[16];
    uint32_t count = sizeof families / sizeof *families;

    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    for (*family = 0; *family < count; ++*family) {
        *timestamp_bits = families[*family].timestampValidBits;
        if (families[*family].queueFlags & VK_QUEUE_COMPUTE_BIT)
            return true;
    }
    return false;
}

/* Software devices go last. The caller frees the devices and destroys the instance, also after a
 * failure. */
static shunt_status list_devices(struct device_list *list)
{
    const VkResult result = create_instance(&list->instance);
    uint32_t count = 0;

    if (result != VK_SUCCESS)
        list->instance = VK_NULL_HANDLE;
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return kit_host->fail(SHUNT_ERROR_UNAVAILABLE,
                              "the Vulkan loader found no driver: install the GPU's Vulkan driver, "
                              "such as mesa-vulkan-drivers");
    TRY(vulkan_check(result, "vkCreateInstance"));
    if (vkEnumeratePhysicalDevices(list->instance, &count, NULL) < VK_SUCCESS)
        count = 0;
    list->devices = calloc(count + 1, sizeof *list->devices);
    if (!list->devices)
        return vulkan_out_of_memory();
    if (count)
        TRY(VULKAN(vkEnumeratePhysicalDevices, list->instance, &count, list->devices));
    for (uint32_t i = 0, hardware = 0; i < count; i++) {
        VkPhysicalDevice device = list->devices[i];
        VkPhysicalDeviceProperties properties;
        uint32_t family;
        uint32_t bits;

        vkGetPhysicalDeviceProperties(device, &properties);
        if (properties.apiVersion < VK_API_VERSION_1_1 || !find_queue(device, &family, &bits))
            continue;

        const uint32_t at =
            properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? list->count : hardware++;

        memmove(&list->devices[at + 1], &list->devices[at], (list->count++ - at) * sizeof device);
        list->devices[at] = device;
    }
    return list->count ? SHUNT_OK
                       : kit_host->fail(SHUNT_ERROR_UNAVAILABLE,
                                        "no installed Vulkan driver has a device of version 1.1");
}

static void describe(VkInstance instance, VkPhysicalDevice physical,
                     void (*found)(void *user, const shunt_device_info *info), void *user)
{
    VkPhysicalDeviceIDProperties id = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &id};
    const VkPhysicalDeviceProperties *properties = &all.properties;
    VkPhysicalDeviceMemoryProperties memory;
    char description[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE + 64];

    vkGetPhysicalDeviceProperties2(physical, &all);
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    snprintf(description, sizeof description, "%s%s", properties->deviceName,
             vulkan_describe_matrices(instance, physical));

    const uint64_t alignment = properties->limits.minStorageBufferOffsetAlignment;
    shunt_device_info info = {
        .size = sizeof info,
        .description = description,
        .device_class = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU
                            ? SHUNT_DEVICE_SOFTWARE
                        : properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                            ? SHUNT_DEVICE_DISCRETE
                            : SHUNT_DEVICE_INTEGRATED,
        .alignment = alignment > 16 ? alignment : 16,
        .opaque_handles = true,
    };

    for (uint32_t i = 0; i < memory.memoryHeapCount; i++)
        if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT &&
            memory.memoryHeaps[i].size > info.memory_bytes)
            info.memory_bytes = memory.memoryHeaps[i].size;
    memcpy(info.uuid, id.deviceUUID, sizeof info.uuid);
    found(user, &info);
}

/* The loader unloads a driver with its last instance, and NVIDIA's fails to load after some dozens
 * of times. So the first instance that finds a device lasts as long as the process. */
static void retire_instance(VkInstance instance, bool has_devices)
{
    static _Atomic(VkInstance) kept;

    if (!has_devices || !atomic_compare_exchange_strong(&kept, &(VkInstance){NULL}, instance))
        vkDestroyInstance(instance, NULL);
}

shunt_status vulkan_devices(const shunt_scope *scope,
                            void (*found)(void *user, const shunt_device_info *info), void *user)
{
    struct device_list list = {0};
    const shunt_status status = list_devices(&list);

    (void)scope;
    for (uint32_t i = 0; i < list.count && status == SHUNT_OK; i++)
        describe(list.instance, list.devices[i], found, user);
    free(list.devices);
    retire_instance(list.instance, status == SHUNT_OK);
    return status;
}

/* One more resource is a decoding kernel's sizes. */
static size_t most_buffers(const VkPhysicalDeviceLimits *limits)
{
    const uint32_t storage =
        limits->maxPerStageDescriptorStorageBuffers < limits->maxDescriptorSetStorageBuffers
            ? limits->maxPerStageDescriptorStorageBuffers
            : limits->maxDescriptorSetStorageBuffers;

    return storage < limits->maxPerStageResources ? storage : limits->maxPerStageResources - 1;
}

static shunt_status prepare_compiler(struct vulkan_device *device)
{
    const VkPhysicalDeviceProperties *properties = &device->properties;
    const VkPhysicalDeviceLimits *limits = &properties->limits;
    struct kit_compiler *compiler = &device->compiler;
    char cache[2 * VK_UUID_SIZE + 1];

    for (size_t i = 0; i < VK_UUID_SIZE; i++)
        snprintf(&cache[2 * i], 3, "%02x", properties->pipelineCacheUUID[i]);
    if (asprintf(&device->identity, "vulkan %s, driver %u, cache %s", properties->deviceName,
                 properties->driverVersion, cache) < 0) {
        device->identity = NULL;
        return vulkan_out_of_memory();
    }
    TRY(vulkan_write_prelude(device));
    compiler->target = (struct kit_target){
        .channels_last_from = 8,
        .merge_matmuls = true,
        .max_buffers = most_buffers(limits),
        .max_buffer_bytes = limits->maxStorageBufferRange / VULKAN_RANGE_STEP * VULKAN_RANGE_STEP,
    };
    compiler->dialect.prelude = device->prelude;
    compiler->identity = device->identity;
    compiler->backend = &vulkan_backend;
    compiler->device = device;
    compiler->compile = vulkan_pipeline_create;
    compiler->release = vulkan_pipeline_destroy;
    return SHUNT_OK;
}

static shunt_status start(struct vulkan_device *device, size_t index)
{
    struct device_list list = {0};
    const shunt_status status = list_devices(&list);

    device->instance = list.instance;
    device->physical = index < list.count ? list.devices[index] : VK_NULL_HANDLE;
    free(list.devices);
    TRY(status);
    if (!device->physical)
        return kit_host->fail(SHUNT_ERROR_UNAVAILABLE, "Vulkan has no device %zu", index);
    vkGetPhysicalDeviceMemoryProperties(device->physical, &device->memory);
    find_queue(device->physical, &device->queue_family, &device->timestamp_bits);
    TRY(vulkan_negotiate(device));
    vkGetDeviceQueue(device->handle, device->queue_family, 0, &device->queue);
    TRY(prepare_compiler(device));
    TRY(vulkan_memory.stream_create(device, &device->default_stream));
    return vulkan_memory.allocate(device, SHUNT_ALIGNMENT, &device->spare);
}

shunt_status vulkan_open(const shunt_scope *scope, size_t index, void **opened)
{
    struct vulkan_device *device = calloc(1, sizeof *device);

    (void)scope;
    if (!device)
        return vulkan_out_of_memory();
    pthread_mutex_init(&device->queue_lock, NULL);
    pthread_mutex_init(&device->memory_lock, NULL);

    const shunt_status status = start(device, index);

    if (status == SHUNT_OK)
        *opened = device;
    else
        vulkan_close(device);
    return status;
}

void vulkan_close(void *opened)
{
    struct vulkan_device *device = opened;

    if (device->default_stream)
        vulkan_memory.stream_destroy(device, device->default_stream);
    if (device->spare)
        vulkan_memory.free(device, device->spare);
    if (device->handle)
        vkDestroyDevice(device->handle, NULL);
    vkDestroyInstance(device->instance, NULL);
    pthread_mutex_destroy(&device->queue_lock);
    pthread_mutex_destroy(&device->memory_lock);
    free(device->identity);
    free(device->prelude);
    free(device);
}
