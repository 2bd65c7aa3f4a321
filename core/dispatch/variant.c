#include "dispatch/flow.h"

#include "graph/passes/passes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VARIANTS = 16 };

/* With `io = device`, an input lives where it is first read, and an output where it is made. */
static shunt_status place_ports(struct variant *variant, bool on_device)
{
    const shunt_graph_info *info = &variant->graph->info;
    struct device **places = arena_array(&variant->arena, info->value_count, sizeof *places);

    variant->input_places = arena_array(&variant->arena, info->input_count, sizeof *places);
    variant->output_places = arena_array(&variant->arena, info->output_count, sizeof *places);
    if (variant->arena.exhausted)
        return fail_memory();
    for (size_t i = variant->segments.count; i--;) {
        const struct piece *piece = &variant->segments.items[i].piece;
        struct device *device = variant->segments.items[i].candidate->device;

        if (!device->memory && device->info.alignment > variant->host_alignment)
            variant->host_alignment = device->info.alignment;
        for (size_t k = 0; k < piece->input_count; k++)
            places[piece->inputs[k]->info.index] = device_place(device);
        for (size_t k = 0; k < piece->output_count; k++)
            places[piece->outputs[k]->info.index] = device_place(device);
    }
    if (variant->flow)
        flow_find_places(variant->flow, places);
    for (size_t i = 0; on_device && i < info->input_count; i++)
        variant->input_places[i] = places[info->inputs[i]->info.index];
    for (size_t i = 0; on_device && i < info->output_count; i++)
        variant->output_places[i] = places[info->outputs[i]->info.index];
    return SHUNT_OK;
}

shunt_status model_optimise(const shunt_model *model, const shunt_graph *graph,
                            shunt_graph **result)
{
    const struct setup *setup = model->setup;
    const struct pass_options options = {setup->settings->disable_rewrites};

    context_progress(setup->context, "optimising", 0, 1);
    TRY(passes_optimise(graph, &options, result));
    context_progress(setup->context, "optimising", 1, 1);
    return SHUNT_OK;
}

static shunt_status fill_variant(shunt_model *model, shunt_graph *graph, enum variant_kind kind,
                                 struct variant *variant)
{
    variant->borrowed = kind != VARIANT_OPTIMISED;
    if (kind == VARIANT_OPTIMISED) {
        partition_check_pins(model->setup, graph);
        TRY(model_optimise(model, graph, &graph));
    }
    variant->graph = graph;
    if (kind == VARIANT_OPTIMISED && graph_has_control(graph)) {
        TRY(flow_compile(model, graph, &variant->arena, &variant->flow));
    } else if (kind != VARIANT_DEFERRED) {
        TRY(partition_start(&variant->partition, graph, model->setup, &variant->arena,
                            kind == VARIANT_BORROWED));
        TRY(segments_compile(&variant->segments, &variant->partition, &model->weights));
    }
    TRY(place_ports(variant, kind == VARIANT_STAGE || model->setup->settings->io_on_device));
    variant->borrowed &= kind != VARIANT_DEFERRED;
    return SHUNT_OK;
}

static void destroy(struct variant *variant)
{
    segments_release(&variant->segments);
    flow_release(variant->flow);
    if (!variant->borrowed)
        shunt_graph_destroy(variant->graph);
    arena_clear(&variant->arena);
    free(variant->key);
    free(variant);
}

shunt_status variant_create(shunt_model *model, shunt_graph *graph, enum variant_kind kind,
                            struct variant **result)
{
    struct variant *variant = calloc(1, sizeof *variant);

    if (!variant)
        return fail_memory();
    variant->references = 1;

    const shunt_status status = fill_variant(model, graph, kind, variant);

    if (status == SHUNT_OK)
        *result = variant;
    else
        destroy(variant);
    return status;
}

struct variant *variant_retain(struct variant *variant)
{
    variant->references++;
    return variant;
}

void variant_release(struct variant *variant)
{
    if (variant && !--variant->references)
        destroy(variant);
}

static shunt_status read_graph(shunt_model *model, const struct specialisation *fixed,
                               shunt_graph *graph)
{
    if (fixed && fixed->shape)
        TRY(graph_fix_shape(graph, fixed->shape));
    if (fixed && fixed->measured)
        TRY(graph_fix_shape(graph, fixed->measured));
    for (size_t i = 0; fixed && i < model->input_count; i++)
        if (fixed->values[i])
            TRY(graph_fix_input(graph, model->inputs[i].name, fixed->values[i]));
    TRY(source_read(&model->source, graph));
    if (fixed && (graph->info.input_count != model->input_count ||
                  (!graph_is_deferred(graph) && graph->info.output_count != model->output_count)))
        return fail(SHUNT_ERROR_BACKEND, "the reader '%s' gave other inputs or outputs this time",
                    model->source.reader->name);
    return SHUNT_OK;
}

shunt_status variant_read(shunt_model *model, const struct specialisation *fixed,
                          struct variant **variant)
{
    shunt_graph *graph;

    TRY(source_new_graph(model->setup, &graph));

    shunt_status status = read_graph(model, fixed, graph);
    const bool deferred = graph_is_deferred(graph);

    if (status == SHUNT_OK)
        status =
            variant_create(model, graph, deferred ? VARIANT_DEFERRED : VARIANT_OPTIMISED, variant);
    if (status != SHUNT_OK || !deferred)
        graph_destroy(graph);
    return status;
}

static shunt_status make_key(const shunt_model *model, const struct specialisation *fixed,
                             char **text, size_t *bytes)
{
    FILE *key = open_memstream(text, bytes);

    if (!key)
        return fail_memory();
    for (size_t i = 0; i < model->input_count; i++) {
        const shunt_tensor *value = fixed->values[i];
        size_t data_bytes = value ? shunt_dtype_size(value->dtype) : 0;

        fputc(value != NULL, key);
        for (size_t axis = 0; value && axis < value->rank; axis++) {
            fwrite(&value->dims[axis], sizeof *value->dims, 1, key);
            data_bytes *= (size_t)value->dims[axis];
        }
        if (data_bytes)
            fwrite(value->data, 1, data_bytes, key);
    }
    if (fixed->shape) {
        fputc(1, key);
        fwrite(fixed->shape->values, sizeof *fixed->shape->values, fixed->shape->count, key);
    }
    for (size_t i = 0; fixed->measured && i < fixed->measured->count; i++)
        fprintf(key, "%c%s%c%" PRId64, 0, dim_symbol_name(fixed->measured->table, i), 0,
                fixed->measured->values[i]);

    const bool failed = ferror(key);

    return fclose(key) != 0 || failed || !*text ? fail_memory() : SHUNT_OK;
}

/* Takes the variant out of the cache if it is there; else makes it, and room for it. */
static shunt_status take_variant(shunt_model *model, const struct specialisation *fixed, char **key,
                                 size_t key_bytes, struct variant **result)
{
    struct variant **link = &model->variants;

    for (size_t count = 1; *link; link = &(*link)->older, count++) {
        struct variant *variant = *link;

        if (variant->key_bytes == key_bytes && memcmp(variant->key, *key, key_bytes) == 0) {
            *link = variant->older;
            *result = variant;
            return SHUNT_OK;
        }
        if (count == MOST_VARIANTS) {
            *link = NULL;
            variant_release(variant);
            break;
        }
    }
    TRY(variant_read(model, fixed, result));
    (*result)->key = *key;
    (*result)->key_bytes = key_bytes;
    *key = NULL;
    return SHUNT_OK;
}

shunt_status variant_get(shunt_model *model, const struct specialisation *fixed,
                         struct variant **variant)
{
    char *key = NULL;
    size_t key_bytes = 0;
    shunt_status status = make_key(model, fixed, &key, &key_bytes);

    pthread_mutex_lock(&model->lock);
    if (status == SHUNT_OK)
        status = take_variant(model, fixed, &key, key_bytes, variant);
    if (status == SHUNT_OK) {
        (*variant)->older = model->variants;
        model->variants = variant_retain(*variant);
    }
    pthread_mutex_unlock(&model->lock);
    free(key);
    return status;
}
