/* shunt devices */
#include "command.h"

#include <stdio.h>

static const char *class_name(shunt_device_class device_class)
{
    static const char *const names[] = {"unknown", "software", "cpu", "integrated", "discrete"};

    return names[(size_t)device_class < sizeof names / sizeof *names ? device_class : 0];
}

static void print_text(const shunt_plugin_report *const *plugins)
{
    struct table devices = {.alignment = "lllrl"};
    struct table files = {.alignment = "lll"};
    struct table skipped = {.alignment = "ll"};

    table_add(&devices, "backend", "device", "class", "memory", "description");
    table_add(&files, "plugin", "role", "file");
    for (; *plugins; plugins++) {
        const shunt_plugin_report *plugin = *plugins;
        const char *role = plugin->reader ? "reader" : "";

        if (plugin->backend)
            role = plugin->reader ? "backend, reader" : "backend";
        table_add(&files, plugin->name, role, plugin->path);
        if (plugin->skipped)
            table_add(&skipped, plugin->name, plugin->skipped);
        for (const shunt_device_report *const *device = plugin->devices; *device; device++)
            table_add(&devices, plugin->name, (*device)->name, class_name((*device)->device_class),
                      (*device)->memory_bytes ? bytes_text((*device)->memory_bytes) : "-",
                      (*device)->description);
    }
    table_print(&devices, "");
    putchar('\n');
    table_print(&files, "");
    if (skipped.rows)
        puts("\nskipped");
    table_print(&skipped, "  ");
}

static json_t *plugin_json(const shunt_plugin_report *plugin)
{
    json_t *devices = json_array();

    for (const shunt_device_report *const *device = plugin->devices; *device; device++)
        json_array_append_new(devices,
                              json_pack("{so so ss sI}", "name", json_text((*device)->name),
                                        "description", json_text((*device)->description), "class",
                                        class_name((*device)->device_class), "memory_bytes",
                                        (json_int_t)(*device)->memory_bytes));
    return json_pack("{so so so sb sb so so}", "name", json_text(plugin->name), "path",
                     json_text(plugin->path), "description", json_text(plugin->description),
                     "backend", plugin->backend, "reader", plugin->reader, "skipped",
                     json_text(plugin->skipped), "devices", devices);
}

bool command_devices(shunt_context *context, const struct request *request)
{
    shunt_report *report;
    bool done = true;

    if (!succeeded(shunt_report_plugins(context, &report)))
        return false;
    if (wants_format(request, "json")) {
        json_t *plugins = json_array();

        for (const shunt_plugin_report *const *plugin = report->plugins; *plugin; plugin++)
            json_array_append_new(plugins, plugin_json(*plugin));
        done = json_write(json_pack("{so}", "plugins", plugins), NULL);
    } else {
        print_text(report->plugins);
    }
    shunt_report_destroy(report);
    return done;
}
