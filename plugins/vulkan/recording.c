#include "recording.h"

#include "pipeline.h"

#include <stdlib.h>

struct recorder {
    const struct vulkan_device *device;
    const struct kit_calls *calls;
    const struct vulkan_table *table;
    const shunt_launch *launch;
    VkQueryPool timestamps;
    struct vulkan_recording *recording;
    /* Every call's arguments in turn. Those from `unfenced` on have had no barrier after them. */
    size_t count;
    size_t unfenced;
    VkDescriptorBufferInfo *ranges;
    VkWriteDescriptorSet *updates;
    bool *written;
};

static VkDescriptorBufferInfo range_of(const struct recorder *recorder, size_t buffer)
{
    const uint64_t bytes = kit_buffer_bytes(recorder->calls->binding, buffer);
    const shunt_buffer place = bytes
                                   ? kit_locate(recorder->calls->binding, recorder->launch, buffer)
                                   : (shunt_buffer){recorder->device->spare, 0};
    const struct vulkan_allocation *allocation = place.handle;
    const uint64_t range = (bytes ? (bytes - 1) / VULKAN_RANGE_STEP + 1 : 1) * VULKAN_RANGE_STEP;
    /* After a resize, the caller's tensors may be smaller than those that were bound. */
    const uint64_t left = allocation->length - place.offset;

    return (VkDescriptorBufferInfo){allocation->buffer, place.offset, range < left ? range : left};
}

/* Whether an argument from `first` on overlaps an unfenced one before it, and either is written. */
static bool needs_barrier(const struct recorder *recorder, size_t first)
{
    for (size_t i = first; i < recorder->count; i++) {
        for (size_t k = recorder->unfenced; k < first; k++) {
            const VkDescriptorBufferInfo *a = &recorder->ranges[i];
            const VkDescriptorBufferInfo *b = &recorder->ranges[k];

            if ((recorder->written[i] || recorder->written[k]) && a->buffer == b->buffer &&
                a->offset < b->offset + b->range && b->offset < a->offset + a->range)
                return true;
        }
    }
    return false;
}

static void bind_sizes(const struct recorder *recorder, const struct kit_call *call,
                       VkDescriptorSet set)
{
    const struct vulkan_table *table = recorder->table;
    const VkDescriptorBufferInfo range = {table->device.buffer,
                                          (uint64_t)(call - recorder->calls->items) * table->pitch,
                                          table->pitch};
    const VkWriteDescriptorSet update = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                         .dstSet = set,
                                         .dstBinding =
                                             (uint32_t)call->compiled->kernel.argument_count,
                                         .descriptorCount = 1,
                                         .descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                                         .pBufferInfo = &range};

    vkUpdateDescriptorSets(recorder->device->handle, 1, &update, 0, NULL);
}

static shunt_status bind_arguments(struct recorder *recorder, const struct kit_call *call)
{
    const struct kit_kernel *kernel = &call->compiled->kernel;
    const struct vulkan_pipeline *pipeline = call->compiled->code;
    const VkDescriptorSetAllocateInfo wanted = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                                NULL, recorder->recording->descriptors, 1,
                                                &pipeline->set_layout};
    const size_t first = recorder->count;
    VkDescriptorSet set;

    TRY(VULKAN(vkAllocateDescriptorSets, recorder->device->handle, &wanted, &set));
    for (uint32_t i = 0; i < kernel->argument_count; i++) {
        const size_t at = recorder->count++;

        recorder->ranges[at] = range_of(recorder, kernel->arguments[i].buffer);
        recorder->written[at] = kernel->arguments[i].written;
        recorder->updates[at] =
            (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .dstBinding = i,
                                   .descriptorCount = 1,
                                   .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                   .pBufferInfo = &recorder->ranges[at]};
    }
    vkUpdateDescriptorSets(recorder->device->handle, (uint32_t)kernel->argument_count,
                           &recorder->updates[first], 0, NULL);
    if (kernel->resizable)
        bind_sizes(recorder, call, set);
    vkCmdBindDescriptorSets(recorder->recording->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                            pipeline->layout, 0, 1, &set, 0, NULL);
    return SHUNT_OK;
}

/* Workgroups past the limit of one axis go on in further lines, and the last line's excess idles.
 */
static shunt_status dispatch(const struct recorder *recorder, const struct kit_call *call)
{
    const struct vulkan_pipeline *pipeline = call->compiled->code;
    const uint32_t *most = recorder->device->properties.limits.maxComputeWorkGroupCount;
    const struct kit_kernel *kernel = &call->compiled->kernel;
    const int32_t groups = (int32_t)call->most_groups;
    const int64_t lines = (groups - 1) / most[0] + 1;
    VkCommandBuffer commands = recorder->recording->commands;

    if (lines > most[1])
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                              "\"%s\" needs %d workgroups, more than this device launches",
                              call->step->label, groups);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    if (!kernel->resizable)
        vkCmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           sizeof groups, &groups);
    if (!kernel->resizable && kernel->size_count)
        vkCmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, sizeof groups,
                           (uint32_t)(kernel->size_count * sizeof *call->sizes), call->sizes);
    vkCmdDispatch(commands, (uint32_t)((groups - 1) / lines + 1), (uint32_t)lines, 1);
    return SHUNT_OK;
}

static void stamp(const struct recorder *recorder, size_t index)
{
    if (recorder->timestamps)
        vkCmdWriteTimestamp(recorder->recording->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                            recorder->timestamps, (uint32_t)index);
}

static shunt_status record_calls(struct recorder *recorder)
{
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT,
                                     VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    const struct kit_calls *calls = recorder->calls;
    VkCommandBuffer commands = recorder->recording->commands;

    if (recorder->table->pitch)
        vulkan_table_record(recorder->table, calls, commands);
    if (recorder->timestamps)
        vkCmdResetQueryPool(commands, recorder->timestamps, 0, (uint32_t)calls->count + 1);
    stamp(recorder, 0);
    for (size_t i = 0; i < calls->count; i++) {
        const size_t first = recorder->count;

        TRY(bind_arguments(recorder, &calls->items[i]));
        if (recorder->timestamps || needs_barrier(recorder, first)) {
            vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                 VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, NULL, 0,
                                 NULL);
            recorder->unfenced = first;
        }
        TRY(dispatch(recorder, &calls->items[i]));
        stamp(recorder, i + 1);
    }
    if (kit_alarm_of(recorder->launch))
        vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                             VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0, NULL);
    return VULKAN(vkEndCommandBuffer, commands);
}

static shunt_status record(struct recorder *recorder, size_t arguments)
{
    const struct vulkan_device *device = recorder->device;
    struct vulkan_recording *recording = recorder->recording;
    const VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, (uint32_t)arguments},
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, (uint32_t)recorder->calls->count}};
    const VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = (uint32_t)recorder->calls->count,
                                             .poolSizeCount = recorder->table->pitch ? 2 : 1,
                                             .pPoolSizes = sizes};

    CREATE(vkCreateDescriptorPool, device, &pool, recording->descriptors);
    TRY(vulkan_command_pool_create(device, &recording->pool));
    TRY(vulkan_commands_begin(device, recording->pool, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
                              &recording->commands));
    return record_calls(recorder);
}

shunt_status vulkan_record(const struct kit_calls *calls, const struct vulkan_table *table,
                           const shunt_launch *launch, VkQueryPool timestamps,
                           struct vulkan_recording *recording)
{
    struct recorder recorder = {calls->sequence->compiler->device,
                                calls,
                                table,
                                launch,
                                timestamps,
                                .recording = recording};
    size_t arguments = 1;

    for (size_t i = 0; i < calls->count; i++)
        arguments += calls->items[i].compiled->kernel.argument_count;
    recorder.ranges = calloc(arguments, sizeof *recorder.ranges);
    recorder.updates = calloc(arguments, sizeof *recorder.updates);
    recorder.written = calloc(arguments, sizeof *recorder.written);

    const shunt_status status = recorder.ranges && recorder.updates && recorder.written
                                    ? record(&recorder, arguments)
                                    : vulkan_out_of_memory();

    if (status != SHUNT_OK)
        vulkan_recording_clear(recorder.device, recording);
    free(recorder.ranges);
    free(recorder.updates);
    free(recorder.written);
    return status;
}

void vulkan_recording_clear(const struct vulkan_device *device, struct vulkan_recording *recording)
{
    vkDestroyCommandPool(device->handle, recording->pool, NULL);
    vkDestroyDescriptorPool(device->handle, recording->descriptors, NULL);
    *recording = (struct vulkan_recording){0};
}
