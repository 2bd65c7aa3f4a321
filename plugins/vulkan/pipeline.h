/* From the kit's source to a compute pipeline. Argument N is binding N of set 0. The push constants
 * are the number of workgroups, then the kernel's sizes. A resizable kernel has those in a uniform
 * buffer instead, which is bound after the arguments. */
#ifndef SHUNT_VULKAN_PIPELINE_H
#define SHUNT_VULKAN_PIPELINE_H

#include "device.h"

struct vulkan_pipeline {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline handle;
};

shunt_status vulkan_pipeline_create(void *opened, const shunt_scope *scope,
                                    const struct kit_kernel *kernel, void **code);
void vulkan_pipeline_destroy(void *opened, void *code);

/* Sets the device's prelude, from its abilities. */
shunt_status vulkan_write_prelude(struct vulkan_device *device);

/* Whether the kernel's threads are numbered by full subgroups of the dialect's size. */
bool vulkan_has_full_subgroups(const struct vulkan_device *device, const struct kit_kernel *kernel);

/* The whole of a kernel's GLSL, which the caller frees. NULL if memory runs out. */
char *vulkan_shader_text(const struct vulkan_device *device, const struct kit_kernel *kernel);

/* Compiles GLSL to SPIR-V, which the caller frees. */
shunt_status vulkan_shader_compile(const struct vulkan_device *device, const char *text,
                                   uint32_t **words, size_t *bytes);

#endif
