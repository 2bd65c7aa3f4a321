/* Finding and loading plugins. A loaded plugin belongs to the process and lives for ever. */
#ifndef SHUNT_CORE_REGISTRY_H
#define SHUNT_CORE_REGISTRY_H

#include "graph/arena.h"

#include <shunt/plugin.h>

/* A file in a plugin directory. */
struct plugin_file {
    const char *path;
    /* The host's copy of the tables, with every member that this header knows; NULL if broken. */
    const shunt_plugin *plugin;
    const char *skipped; /* why it is not used, or NULL */
};

struct registry {
    size_t count;
    struct plugin_file *files;
};

/* Loads the plugins of `search_path` (directories between colons; may be NULL), of `directories`
 * and of the installed directory. Of several with one name, the first in that order is used. */
shunt_status registry_scan(struct registry *registry, struct arena *arena, const char *search_path,
                           const char *const *directories);

/* The plugin at `index` if it is in use, or NULL. */
const shunt_plugin *registry_plugin(const struct registry *registry, size_t index);

/* The backend whose name is the first `length` bytes of `name`, or NULL with the reason. */
const shunt_plugin *registry_backend(const struct registry *registry, const char *name,
                                     size_t length);

/* Copies a struct that starts with its size into one of `bytes`, zeroing what it lacks. */
void copy_sized(void *to, size_t bytes, const void *from);

/* The table that every plugin receives. */
extern const shunt_host host_table;

#endif
