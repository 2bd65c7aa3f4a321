/* The reports on ops, settings and plugins. */
#include "dispatch/report.h"

#include "dispatch/device.h"
#include "graph/error.h"
#include "graph/op-table.h"

#include <stdlib.h>
#include <string.h>

struct owned_report {
    shunt_report report;
    struct arena arena;
};

shunt_status report_create(report_filler *fill, void *subject, shunt_report **result)
{
    if (!result)
        return fail(SHUNT_ERROR_ARGUMENT, "there is no place for the report");
    *result = NULL;

    struct owned_report *owned = calloc(1, sizeof *owned);

    if (!owned)
        return fail_memory();
    owned->report.size = sizeof owned->report;

    shunt_status status = fill(subject, &owned->arena, &owned->report);

    if (status == SHUNT_OK && owned->arena.exhausted)
        status = fail_memory();
    if (status == SHUNT_OK)
        *result = &owned->report;
    else
        shunt_report_destroy(&owned->report);
    return status;
}

void shunt_report_destroy(shunt_report *report)
{
    if (report)
        arena_clear(&((struct owned_report *)report)->arena);
    free(report);
}

void list_add(struct arena *arena, struct list *list, const void *item, size_t bytes)
{
    const void **items = arena_grow(arena, list->items, list->count, sizeof *items);

    if (!items)
        return;
    items[list->count++] = item ? arena_copy(arena, item, 1, bytes) : NULL;
    list->items = items;
}

const void *list_end(struct arena *arena, struct list *list)
{
    list_add(arena, list, NULL, 0);
    return list->items;
}

const char *report_text(struct arena *arena, const char *text)
{
    return text ? arena_format(arena, "%s", text) : NULL;
}

static shunt_status fill_ops(void *subject, struct arena *arena, shunt_report *report)
{
    (void)subject;
    report->ops = op_reports(arena);
    return report->ops ? SHUNT_OK : fail_memory();
}

shunt_status shunt_report_ops(shunt_report **report)
{
    return report_create(fill_ops, NULL, report);
}

static shunt_status list_settings(void *subject, struct arena *arena, shunt_report *report)
{
    const struct setup *setup = subject;
    const shunt_plugin **plugins = arena_array(arena, setup->registry.count + 1, sizeof *plugins);
    size_t count = 0;

    if (!plugins)
        return fail_memory();
    for (size_t i = 0; i < setup->registry.count; i++)
        if ((plugins[count] = registry_plugin(&setup->registry, i)))
            TRY(settings_check_plugin(setup->settings, plugins[count++]));
    return settings_report(setup->settings, plugins, arena, &report->settings);
}

static shunt_status describe_plugin(struct setup *setup, const struct plugin_file *file,
                                    struct arena *arena, struct list *plugins)
{
    const shunt_plugin *plugin = file->plugin;
    struct driver *driver = NULL;
    struct list devices = {0};

    if (!file->skipped && plugin->backend)
        TRY(driver_get(setup, plugin, &driver));
    for (size_t i = 0; driver && i < driver->device_count; i++) {
        const struct device *device = &driver->devices[i];
        const shunt_device_report entry = {sizeof entry, report_text(arena, device->name),
                                           report_text(arena, device->info.description),
                                           device->info.device_class, device->info.memory_bytes};

        list_add(arena, &devices, &entry, sizeof entry);
    }

    const shunt_plugin_report entry = {
        .size = sizeof entry,
        .name = report_text(arena, plugin ? plugin->name : basename(file->path)),
        .path = report_text(arena, file->path),
        .description = plugin ? plugin->description : "",
        .backend = plugin && plugin->backend,
        .reader = plugin && plugin->reader,
        .skipped = report_text(arena, driver ? driver->unavailable : file->skipped),
        .devices = list_end(arena, &devices),
    };

    list_add(arena, plugins, &entry, sizeof entry);
    return SHUNT_OK;
}

static shunt_status list_plugins(void *subject, struct arena *arena, shunt_report *report)
{
    struct setup *setup = subject;
    struct list plugins = {0};

    for (size_t i = 0; i < setup->registry.count; i++)
        TRY(describe_plugin(setup, &setup->registry.files[i], arena, &plugins));
    report->plugins = list_end(arena, &plugins);
    return SHUNT_OK;
}

static shunt_status report_on_setup(report_filler *fill, shunt_context *context,
                                    const char *model_path, shunt_report **report)
{
    struct setup *setup;

    if (report)
        *report = NULL;
    if (!context)
        return fail(SHUNT_ERROR_ARGUMENT, "there is no context to report on");
    TRY(setup_get(context, model_path, &setup));

    const shunt_status status = report_create(fill, setup, report);

    setup_release(setup);
    return status;
}

shunt_status shunt_report_settings(shunt_context *context, const char *model_path,
                                   shunt_report **report)
{
    return report_on_setup(list_settings, context, model_path, report);
}

shunt_status shunt_report_plugins(shunt_context *context, shunt_report **report)
{
    return report_on_setup(list_plugins, context, NULL, report);
}
