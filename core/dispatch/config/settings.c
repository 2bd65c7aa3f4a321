/* Reading the settings of one model: for backends, for plugins and for the report. */
#include "dispatch/config/entry.h"
#include "graph/error.h"

#include <stdlib.h>
#include <string.h>

void settings_destroy(struct settings *settings)
{
    if (settings)
        arena_clear(&settings->arena);
    free(settings);
}

struct backend_settings settings_backend(const struct settings *settings, const char *name)
{
    static const char *const none[] = {NULL};

    for (size_t i = 0; i < settings->section_count; i++)
        if (strcmp(settings->sections[i].name, name) == 0)
            return settings->sections[i];
    return (struct backend_settings){
        .name = name, .device = -1, .deny_ops = none, .precision = settings->precision};
}

/* `key` is whole, or else within the section of `backend`. */
static const struct config_entry *find_entry(const struct settings *settings, const char *backend,
                                             const char *key)
{
    for (size_t i = 0; i < settings->entry_count; i++) {
        const char *whole = settings->entries[i].key;
        const char *part = backend ? key_within_backend(whole, backend) : whole;

        if (part && strcmp(part, key) == 0)
            return &settings->entries[i];
    }
    return NULL;
}

static const shunt_option *find_option(const shunt_plugin *plugin, const char *key)
{
    for (size_t i = 0; plugin && key && plugin->options && plugin->options[i]; i++)
        if (strcmp(plugin->options[i]->key, key) == 0)
            return plugin->options[i];
    return NULL;
}

static shunt_status refuse_unknown(const struct config_entry *entry, const shunt_plugin *plugin)
{
    struct nearest nearest = {.word = key_within_backend(entry->key, plugin->name)};

    for (size_t i = 0; plugin->options && plugin->options[i]; i++)
        nearest_consider(&nearest, plugin->options[i]->key);
    for (const struct core_key *key = core_keys; key->option.key; key++)
        if (strstr(key->option.key, ".NAME."))
            nearest_consider(&nearest, strrchr(key->option.key, '.') + 1);
    return entry_refuse(entry, "there is no such key; the nearest is backend.%s.%s", plugin->name,
                        nearest.best);
}

shunt_status settings_check_plugin(const struct settings *settings, const shunt_plugin *plugin)
{
    for (size_t i = 0; i < settings->entry_count; i++) {
        const struct config_entry *entry = &settings->entries[i];
        const char *key = key_within_backend(entry->key, plugin->name);
        const shunt_option *option = find_option(plugin, key);

        if (key && !core_key_find(entry->key))
            TRY(option ? entry_check(entry, option) : refuse_unknown(entry, plugin));
    }
    return SHUNT_OK;
}

const char *settings_option(const struct settings *settings, const shunt_plugin *plugin,
                            const char *key)
{
    const shunt_option *option = find_option(plugin, key);
    const struct config_entry *entry = find_entry(settings, option ? plugin->name : NULL, key);
    const struct core_key *core = core_key_find(key);

    if (!option && core)
        option = &core->option;
    if (!option)
        return NULL;
    if (entry)
        return entry_spelling(entry, option);
    return option->initial ? option->initial : "";
}

struct listing {
    struct arena *arena;
    size_t count;
    const shunt_setting_report **rows;
};

static shunt_status append(struct listing *listing, const shunt_setting_report *row)
{
    listing->rows = arena_grow(listing->arena, listing->rows, listing->count, sizeof row);
    if (listing->arena->exhausted)
        return fail_memory();
    listing->rows[listing->count++] = row;
    return SHUNT_OK;
}

static shunt_status add_row(struct listing *listing, const struct config_entry *entry,
                            const char *help)
{
    const shunt_setting_report row = {
        .size = sizeof row,
        .key = arena_format(listing->arena, "%s", entry->key),
        .value = arena_format(listing->arena, "%s", entry->value ? entry->value : ""),
        .origin = arena_format(listing->arena, "%s", entry->origin),
        .help = arena_format(listing->arena, "%s", help ? help : ""),
    };

    return append(listing, arena_copy(listing->arena, &row, 1, sizeof row));
}

static shunt_status list_plugin(const struct settings *settings, const shunt_plugin *plugin,
                                struct listing *listing)
{
    for (size_t i = 0; plugin->options && plugin->options[i]; i++) {
        const shunt_option *option = plugin->options[i];
        const struct config_entry *entry = find_entry(settings, plugin->name, option->key);
        const struct config_entry unset = {
            .key = arena_format(listing->arena, "backend.%s.%s", plugin->name, option->key),
            .value = option->initial,
            .origin = "default",
        };

        if (!unset.key)
            return fail_memory();
        TRY(add_row(listing, entry ? entry : &unset, option->help));
    }
    return SHUNT_OK;
}

static bool is_declared(const char *key, const shunt_plugin *const *plugins)
{
    for (; *plugins; plugins++)
        if (find_option(*plugins, key_within_backend(key, (*plugins)->name)))
            return true;
    return core_key_find(key) != NULL;
}

shunt_status settings_report(const struct settings *settings, const shunt_plugin *const *plugins,
                             struct arena *arena, const shunt_setting_report *const **report)
{
    struct listing listing = {.arena = arena};

    for (const struct core_key *key = core_keys; key->option.key; key++)
        for (size_t i = 0; i < settings->entry_count; i++)
            if (core_key_find(settings->entries[i].key) == key)
                TRY(add_row(&listing, &settings->entries[i], key->option.help));
    for (size_t i = 0; plugins[i]; i++)
        TRY(list_plugin(settings, plugins[i], &listing));
    for (size_t i = 0; i < settings->entry_count; i++)
        if (!is_declared(settings->entries[i].key, plugins))
            TRY(add_row(&listing, &settings->entries[i], "no installed plugin declares this key"));
    TRY(append(&listing, NULL));
    *report = listing.rows;
    return SHUNT_OK;
}
