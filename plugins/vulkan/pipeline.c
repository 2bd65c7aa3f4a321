/* A kernel's entry in the disk cache is the length of its SPIR-V, the SPIR-V, and the driver's
 * pipeline cache for that one kernel. */
#include "pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct build {
    const struct vulkan_device *device;
    const shunt_scope *scope;
    const struct kit_kernel *kernel;
    struct vulkan_pipeline *pipeline;
    char *key;
    uint32_t *words;
    size_t bytes;
    VkPipelineCache cache;
    VkShaderModule module;
};

static shunt_status create_layout(const struct build *build, VkDescriptorSetLayoutBinding *bindings)
{
    const struct kit_kernel *kernel = build->kernel;
    const VkPhysicalDeviceLimits *limits = &build->device->properties.limits;
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                       (uint32_t)((kernel->size_count + 1) * sizeof(int32_t))};
    const VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = (uint32_t)kernel->argument_count + kernel->resizable,
        .pBindings = bindings};
    const VkPipelineLayoutCreateInfo layout = {.sType =
                                                   VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .setLayoutCount = 1,
                                               .pSetLayouts = &build->pipeline->set_layout,
                                               .pushConstantRangeCount = !kernel->resizable,
                                               .pPushConstantRanges = &range};

    if (!kernel->resizable && range.size > limits->maxPushConstantsSize)
        return kit_host->fail(
            SHUNT_ERROR_UNSUPPORTED,
            "it has %zu sizes that vary, more than the device's push constants hold",
            kernel->size_count);
    if (kernel->argument_count > build->device->compiler.target.max_buffers)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                              "it needs %zu buffers, and the device binds %zu",
                              kernel->argument_count, build->device->compiler.target.max_buffers);
    for (uint32_t i = 0; i < set.bindingCount; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    if (kernel->resizable)
        bindings[kernel->argument_count].descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
    CREATE(vkCreateDescriptorSetLayout, build->device, &set, build->pipeline->set_layout);
    CREATE(vkCreatePipelineLayout, build->device, &layout, build->pipeline->layout);
    return SHUNT_OK;
}

static shunt_status create_pipeline(struct build *build, const void *cached, size_t cached_bytes)
{
    const struct vulkan_device *device = build->device;
    const bool full = vulkan_has_full_subgroups(device, build->kernel);
    const VkShaderModuleCreateInfo module = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, NULL, 0,
                                             build->bytes, build->words};
    const VkPipelineCacheCreateInfo cache = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, NULL, 0,
                                             cached_bytes, cached};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT, NULL,
        (uint32_t)device->compiler.dialect.subgroup_size};

    CREATE(vkCreateShaderModule, device, &module, build->module);
    CREATE(vkCreatePipelineCache, device, &cache, build->cache);

    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = full && device->abilities.sets_subgroup_size ? &size : NULL,
                  .flags =
                      full ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = build->module,
                  .pName = "main"},
        .layout = build->pipeline->layout,
    };

    return VULKAN(vkCreateComputePipelines, device->handle, build->cache, 1, &info, NULL,
                  &build->pipeline->handle);
}

/* A failure here only costs a compile next time. */
static void save(const struct build *build)
{
    const uint64_t length = build->bytes;
    const size_t start = sizeof length + build->bytes;
    size_t bytes;

    if (vkGetPipelineCacheData(build->device->handle, build->cache, &bytes, NULL) != VK_SUCCESS)
        return;

    char *entry = malloc(start + bytes);

    if (entry && vkGetPipelineCacheData(build->device->handle, build->cache, &bytes,
                                        entry + start) == VK_SUCCESS) {
        memcpy(entry, &length, sizeof length);
        memcpy(entry + sizeof length, build->words, build->bytes);
        kit_host->cache_write(build->scope, build->key, strlen(build->key), entry, start + bytes);
    }
    free(entry);
}

static shunt_status load(struct build *build, const char *entry, size_t bytes)
{
    uint64_t length = UINT64_MAX;

    if (bytes >= sizeof length)
        memcpy(&length, entry, sizeof length);
    if (length == UINT64_MAX || length > bytes - sizeof length)
        return kit_host->fail(SHUNT_ERROR_BACKEND, "its entry in the disk cache is damaged");
    build->bytes = length;
    build->words = malloc(length);
    if (!build->words)
        return vulkan_out_of_memory();
    memcpy(build->words, entry + sizeof length, length);
    return create_pipeline(build, entry + sizeof length + length, bytes - sizeof length - length);
}

static shunt_status obtain(struct build *build, const char *text)
{
    void *entry;
    size_t bytes;

    if (asprintf(&build->key, "%s\n%s", build->device->identity, text) < 0) {
        build->key = NULL;
        return vulkan_out_of_memory();
    }
    if (kit_host->cache_read(build->scope, build->key, strlen(build->key), &entry, &bytes)) {
        const shunt_status status = load(build, entry, bytes);

        kit_host->cache_release(entry);
        return status;
    }
    TRY(vulkan_shader_compile(build->device, text, &build->words, &build->bytes));
    TRY(create_pipeline(build, NULL, 0));
    save(build);
    return SHUNT_OK;
}

shunt_status vulkan_pipeline_create(void *opened, const shunt_scope *scope,
                                    const struct kit_kernel *kernel, void **code)
{
    struct build build = {opened, scope, kernel, .pipeline = calloc(1, sizeof *build.pipeline)};
    VkDescriptorSetLayoutBinding *bindings = calloc(kernel->argument_count + 1, sizeof *bindings);
    char *text = vulkan_shader_text(opened, kernel);
    shunt_status status = SHUNT_ERROR_MEMORY;

    if (!build.pipeline || !bindings || !text)
        vulkan_out_of_memory();
    else if ((status = create_layout(&build, bindings)) == SHUNT_OK)
        status = obtain(&build, text);
    vkDestroyPipelineCache(build.device->handle, build.cache, NULL);
    vkDestroyShaderModule(build.device->handle, build.module, NULL);
    free(build.words);
    free(build.key);
    free(text);
    free(bindings);
    if (status == SHUNT_OK)
        *code = build.pipeline;
    else if (build.pipeline)
        vulkan_pipeline_destroy(opened, build.pipeline);
    return status;
}

void vulkan_pipeline_destroy(void *opened, void *code)
{
    const struct vulkan_device *device = opened;
    struct vulkan_pipeline *pipeline = code;

    vkDestroyPipeline(device->handle, pipeline->handle, NULL);
    vkDestroyPipelineLayout(device->handle, pipeline->layout, NULL);
    vkDestroyDescriptorSetLayout(device->handle, pipeline->set_layout, NULL);
    free(pipeline);
}
