/* A segment at one shape. It keeps a recording for each of the last few sets of addresses, so that
 * a caller who rotates buffers records nothing and waits for nothing. */
#include "recording.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT = 8 };

struct address {
    uint64_t serial;
    uint64_t offset;
};

struct entry {
    struct vulkan_recording recording;
    uint64_t last_run;
    void *stream;
};

struct binding {
    struct vulkan_device *device;
    struct kit_calls *calls;
    struct vulkan_table table; /* of a segment that decodes */
    const struct entry *latest;
    size_t input_count;
    size_t port_count; /* inputs, outputs, the scratch and the alarm */
    uint64_t runs;
    struct entry entries[KEPT];
    struct address addresses[]; /* each entry's ports, then those of the current launch */
};

shunt_status vulkan_bind(void *program, const shunt_shape *shape, void **bound,
                         uint64_t *scratch_bytes)
{
    const struct kit_sequence *sequence = program;
    const shunt_graph_info *graph = kit_host->graph_info(sequence->program->graph);
    const size_t ports = graph->input_count + graph->output_count + 2;
    struct binding *binding =
        calloc(1, sizeof *binding + (KEPT + 1) * ports * sizeof *binding->addresses);

    if (!binding)
        return vulkan_out_of_memory();
    binding->device = sequence->compiler->device;
    binding->input_count = graph->input_count;
    binding->port_count = ports;

    shunt_status status = kit_calls_create(sequence, shape, &binding->calls, scratch_bytes);

    if (status == SHUNT_OK && sequence->program->decodes && binding->calls->count)
        status = vulkan_table_create(binding->calls, &binding->table);
    if (status == SHUNT_OK)
        *bound = binding;
    else
        vulkan_unbind(binding);
    return status;
}

shunt_status vulkan_resize(void *bound, const shunt_shape *shape)
{
    struct binding *binding = bound;

    if (!binding->table.pitch)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED, "its recordings hold their sizes");
    TRY(kit_calls_resize(binding->calls, shape));
    if (binding->latest)
        TRY(vulkan_memory.stream_wait(binding->device, binding->latest->stream));
    binding->latest = NULL;
    vulkan_table_fill(&binding->table, binding->calls);
    return SHUNT_OK;
}

void vulkan_unbind(void *bound)
{
    struct binding *binding = bound;

    for (size_t i = 0; i < KEPT; i++)
        vulkan_recording_clear(binding->device, &binding->entries[i].recording);
    vulkan_table_clear(binding->device, &binding->table);
    if (binding->calls)
        kit_calls_destroy(binding->calls);
    free(binding);
}

static struct address address_of(const struct binding *binding, const shunt_launch *launch,
                                 size_t port)
{
    const shunt_buffer buffer =
        port < binding->input_count      ? launch->inputs[port]
        : port + 2 < binding->port_count ? launch->outputs[port - binding->input_count]
        : port + 1 < binding->port_count ? launch->scratch
                                         : (shunt_buffer){kit_alarm_of(launch), 0};
    const struct vulkan_allocation *allocation = buffer.handle;

    return (struct address){allocation ? allocation->serial : 0, buffer.offset};
}

static shunt_status find_entry(struct binding *binding, const shunt_launch *launch,
                               struct entry **found)
{
    const size_t ports = binding->port_count;
    struct address *current = &binding->addresses[KEPT * ports];
    size_t oldest = 0;

    for (size_t i = 0; i < ports; i++)
        current[i] = address_of(binding, launch, i);
    for (size_t i = 0; i < KEPT; i++) {
        *found = &binding->entries[i];
        if ((*found)->recording.commands &&
            memcmp(&binding->addresses[i * ports], current, ports * sizeof *current) == 0)
            return SHUNT_OK;
        oldest = (*found)->last_run < binding->entries[oldest].last_run ? i : oldest;
    }
    *found = &binding->entries[oldest];
    if ((*found)->recording.commands)
        TRY(vulkan_memory.stream_wait(binding->device, (*found)->stream));
    vulkan_recording_clear(binding->device, &(*found)->recording);
    memcpy(&binding->addresses[oldest * ports], current, ports * sizeof *current);
    kit_host->count(binding->calls->sequence->program->scope, SHUNT_COUNT_RECORDINGS, 1);
    return vulkan_record(binding->calls, &binding->table, launch, VK_NULL_HANDLE,
                         &(*found)->recording);
}

shunt_status vulkan_run(void *bound, const shunt_launch *launch)
{
    struct binding *binding = bound;
    struct entry *entry;

    if (binding->calls->count == 0)
        return SHUNT_OK;
    TRY(find_entry(binding, launch, &entry));
    entry->last_run = ++binding->runs;
    entry->stream = launch->stream;
    binding->latest = entry;
    kit_host->count(binding->calls->sequence->program->scope, SHUNT_COUNT_REPLAYS, 1);
    return vulkan_submit(binding->device, launch->stream, entry->recording.commands);
}

struct stopwatch {
    VkQueryPool queries;
    struct vulkan_recording recording;
    uint64_t *ticks;
};

static shunt_status run_timed(const struct binding *binding, const shunt_launch *launch,
                              struct stopwatch *watch)
{
    struct vulkan_device *device = binding->device;
    const uint32_t count = (uint32_t)binding->calls->count + 1;
    const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                        .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                        .queryCount = count};

    CREATE(vkCreateQueryPool, device, &info, watch->queries);
    TRY(vulkan_record(binding->calls, &binding->table, launch, watch->queries, &watch->recording));
    TRY(vulkan_submit(device, launch->stream, watch->recording.commands));
    TRY(vulkan_memory.stream_wait(device, launch->stream));
    return VULKAN(vkGetQueryPoolResults, device->handle, watch->queries, 0, count,
                  count * sizeof *watch->ticks, watch->ticks, sizeof *watch->ticks,
                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

static double milliseconds(const struct vulkan_device *device, uint64_t from, uint64_t to)
{
    const uint64_t ticks = (to - from) & UINT64_MAX >> (64 - device->timestamp_bits);

    return (double)ticks * device->properties.limits.timestampPeriod / 1e6;
}

shunt_status vulkan_profile(void *bound, const shunt_launch *launch, shunt_span_fn *span,
                            void *user)
{
    const struct binding *binding = bound;
    const struct kit_calls *calls = binding->calls;
    struct vulkan_device *device = binding->device;

    if (device->timestamp_bits == 0 || calls->count == 0) {
        TRY(vulkan_run(bound, launch));
        return vulkan_memory.stream_wait(device, launch->stream);
    }

    struct stopwatch watch = {.ticks = calloc(calls->count + 1, sizeof *watch.ticks)};

    if (!watch.ticks)
        return vulkan_out_of_memory();

    const shunt_status status = run_timed(binding, launch, &watch);

    for (size_t i = 0; i < calls->count && status == SHUNT_OK; i++)
        span(user, calls->items[i].step->label, milliseconds(device, *watch.ticks, watch.ticks[i]),
             milliseconds(device, watch.ticks[i], watch.ticks[i + 1]));
    vulkan_recording_clear(device, &watch.recording);
    vkDestroyQueryPool(device->handle, watch.queries, NULL);
    free(watch.ticks);
    return status;
}
