#include "dispatch/registry.h"

#include "graph/error.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define END_OF(type, member) (offsetof(type, member) + sizeof(((type *)NULL)->member))

/* An object whose entry point has been called. */
struct object {
    struct object *next;
    void *handle;
    struct arena arena;
    const char *failure;
    shunt_plugin plugin;
    shunt_backend backend;
    shunt_memory memory;
    shunt_reader reader;
};

static pthread_mutex_t objects_lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *objects;

void copy_sized(void *to, size_t bytes, const void *from)
{
    const size_t size = *(const size_t *)from;

    if (size < bytes)
        memset(to, 0, bytes);
    memcpy(to, from, size < bytes ? size : bytes);
    *(size_t *)to = bytes;
}

static shunt_status copy_table(void *to, size_t bytes, const void *from, size_t least,
                               const char *name)
{
    const size_t size = *(const size_t *)from;

    if (size < least)
        return fail(SHUNT_ERROR_BACKEND, "its %s table is too short: %zu bytes, not %zu or more",
                    name, size, least);
    copy_sized(to, bytes, from);
    return SHUNT_OK;
}

static shunt_status require(bool present, const char *functions)
{
    return present ? SHUNT_OK : fail(SHUNT_ERROR_BACKEND, "it must have all of %s", functions);
}

static shunt_status adopt_memory(shunt_memory *memory, const shunt_memory *from)
{
    TRY(copy_table(memory, sizeof *memory, from, END_OF(shunt_memory, copy), "memory"));

    const int streams = !!memory->stream_create + !!memory->stream_destroy + !!memory->stream_wait;
    const int events = !!memory->event_create + !!memory->event_destroy + !!memory->event_record +
                       !!memory->event_await;
    const int alarms = !!memory->alarm_create + !!memory->alarm_destroy + !!memory->alarm_take;

    TRY(require(memory->allocate && memory->free && memory->copy, "allocate, free and copy"));
    TRY(require(streams == 0 || streams == 3, "the stream functions, or none"));
    TRY(require(alarms == 0 || alarms == 3, "the alarm functions, or none"));
    return require(events == 0 || events == 4, "the event functions, or none");
}

static shunt_status adopt_backend(struct object *object)
{
    shunt_backend *backend = &object->backend;

    TRY(copy_table(backend, sizeof *backend, object->plugin.backend, END_OF(shunt_backend, release),
                   "backend"));
    TRY(require(backend->devices && backend->open && backend->close && backend->supports &&
                    backend->compile && backend->bind && backend->run && backend->release,
                "devices, open, close, supports, compile, bind, run and release"));
    TRY(require(!backend->custom_ops || backend->infer, "custom_ops and infer, or neither"));
    if (backend->memory) {
        TRY(adopt_memory(&object->memory, backend->memory));
        backend->memory = &object->memory;
    }
    object->plugin.backend = backend;
    return SHUNT_OK;
}

static shunt_status adopt_reader(struct object *object)
{
    shunt_reader *reader = &object->reader;

    TRY(copy_table(reader, sizeof *reader, object->plugin.reader, END_OF(shunt_reader, read),
                   "reader"));
    object->plugin.reader = reader;
    return require(reader->recognise && reader->read, "recognise and read");
}

static shunt_status adopt_options(struct object *object)
{
    const shunt_option *const *given = object->plugin.options;
    size_t count = 0;

    while (given && given[count])
        count++;

    shunt_option *options = arena_array(&object->arena, count, sizeof *options);
    const shunt_option **list = arena_array(&object->arena, count + 1, sizeof *list);

    if (!options || !list)
        return fail_memory();
    for (size_t i = 0; i < count; i++) {
        TRY(copy_table(&options[i], sizeof *options, given[i], END_OF(shunt_option, help),
                       "option"));
        if (!options[i].key || (options[i].type == SHUNT_OPTION_CHOICE && !options[i].choices))
            return fail(SHUNT_ERROR_BACKEND, "its option %zu lacks a key or its choices", i);
        options[i].initial = options[i].initial ? options[i].initial : "";
        options[i].help = options[i].help ? options[i].help : "";
        list[i] = &options[i];
    }
    object->plugin.options = list;
    return SHUNT_OK;
}

static shunt_status adopt_plugin(struct object *object)
{
    shunt_plugin *plugin = &object->plugin;
    const shunt_plugin *(*entry)(const shunt_host *);
    void *symbol = dlsym(object->handle, "shunt_plugin_entry");

    if (!symbol)
        return fail(SHUNT_ERROR_BACKEND, "it does not export shunt_plugin_entry");
    memcpy(&entry, &symbol, sizeof entry);
    fail(SHUNT_ERROR_BACKEND, "it gave no reason");

    const shunt_plugin *given = entry(&host_table);

    if (!given)
        return fail(SHUNT_ERROR_BACKEND, "it failed to start: %s", shunt_error_message());
    if (given->size >= END_OF(shunt_plugin, abi) && given->abi != SHUNT_PLUGIN_ABI)
        return fail(SHUNT_ERROR_BACKEND, "it is built for plugin ABI %u, and this shunt has ABI %d",
                    (unsigned)given->abi, SHUNT_PLUGIN_ABI);
    TRY(copy_table(plugin, sizeof *plugin, given, END_OF(shunt_plugin, backend), "plugin"));
    if (!plugin->name || !*plugin->name ||
        plugin->name[strspn(plugin->name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return fail(SHUNT_ERROR_BACKEND, "its name is not lower-case letters, digits and '_'");
    if (!plugin->backend && !plugin->reader)
        return fail(SHUNT_ERROR_BACKEND, "it has neither a backend nor a reader");
    if (!plugin->description)
        plugin->description = "";
    if (plugin->backend)
        TRY(adopt_backend(object));
    if (plugin->reader)
        TRY(adopt_reader(object));
    return adopt_options(object);
}

/* Starts the object unless that was done before. NULL when memory runs out. */
static const struct object *find_object(void *handle)
{
    struct object *object;

    pthread_mutex_lock(&objects_lock);
    for (object = objects; object && object->handle != handle;)
        object = object->next;
    if (!object && (object = calloc(1, sizeof *object))) {
        object->handle = handle;
        object->next = objects;
        objects = object;
        if (adopt_plugin(object) != SHUNT_OK) {
            const char *failure = arena_format(&object->arena, "%s", shunt_error_message());

            object->failure = failure ? failure : "out of host memory";
        }
    }
    pthread_mutex_unlock(&objects_lock);
    return object;
}

static shunt_status add_file(struct registry *registry, struct arena *arena,
                             struct plugin_file file)
{
    registry->files = arena_grow(arena, registry->files, registry->count, sizeof file);
    if (arena->exhausted)
        return fail_memory();
    registry->files[registry->count++] = file;
    return SHUNT_OK;
}

static shunt_status load_file(struct registry *registry, struct arena *arena, const char *path)
{
    struct plugin_file file = {.path = path};
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);

    if (!handle) {
        file.skipped = arena_format(arena, "it cannot be loaded: %s", dlerror());
        return add_file(registry, arena, file);
    }

    const struct object *object = find_object(handle);

    if (!object)
        return fail_memory();
    file.skipped = object->failure;
    file.plugin = object->failure ? NULL : &object->plugin;
    for (size_t i = 0; file.plugin && i < registry->count; i++) {
        const shunt_plugin *earlier = registry_plugin(registry, i);

        if (registry->files[i].plugin == file.plugin)
            return SHUNT_OK;
        if (earlier && strcmp(earlier->name, file.plugin->name) == 0)
            file.skipped = arena_format(arena, "the name '%s' is already taken by %s",
                                        earlier->name, registry->files[i].path);
    }
    return add_file(registry, arena, file);
}

static int is_shared_object(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');

    return entry->d_name[0] != '.' && extension && strcmp(extension, ".so") == 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static shunt_status scan_directory(struct registry *registry, struct arena *arena,
                                   const char *directory)
{
    struct dirent **entries;
    const int count = scandir(directory, &entries, is_shared_object, compare_names);
    shunt_status status = SHUNT_OK;

    if (count < 0 && errno == ENOENT)
        return SHUNT_OK;
    if (count < 0 && errno == ENOMEM)
        return fail_memory();
    if (count < 0) {
        const char *cause = arena_format(arena, "it cannot be listed: %s", strerror(errno));

        return add_file(registry, arena, (struct plugin_file){directory, NULL, cause});
    }
    for (int i = 0; i < count; i++) {
        const char *path = arena_format(arena, "%s/%s", directory, entries[i]->d_name);

        if (status == SHUNT_OK)
            status = path ? load_file(registry, arena, path) : fail_memory();
        free(entries[i]);
    }
    free(entries);
    return status;
}

shunt_status registry_scan(struct registry *registry, struct arena *arena, const char *search_path,
                           const char *const *directories)
{
    char *text = arena_format(arena, "%s", search_path ? search_path : "");
    char *rest;

    if (!text)
        return fail_memory();
    for (char *part = strtok_r(text, ":", &rest); part; part = strtok_r(NULL, ":", &rest))
        TRY(scan_directory(registry, arena, part));
    for (; *directories; directories++)
        TRY(scan_directory(registry, arena, *directories));
    return scan_directory(registry, arena, SHUNT_PLUGINDIR);
}

const shunt_plugin *registry_plugin(const struct registry *registry, size_t index)
{
    return registry->files[index].skipped ? NULL : registry->files[index].plugin;
}

const shunt_plugin *registry_backend(const struct registry *registry, const char *name,
                                     size_t length)
{
    for (size_t i = 0; i < registry->count; i++) {
        const shunt_plugin *plugin = registry_plugin(registry, i);

        if (plugin && plugin->backend && strncmp(plugin->name, name, length) == 0 &&
            !plugin->name[length])
            return plugin;
    }
    for (size_t i = 0; i < registry->count; i++) {
        const struct plugin_file *file = &registry->files[i];
        const char *base = basename(file->path);

        if (file->skipped && strncmp(base, name, length) == 0 && !strcmp(base + length, ".so")) {
            fail(SHUNT_ERROR_UNAVAILABLE, "%s was skipped: %s", file->path, file->skipped);
            return NULL;
        }
    }
    fail(SHUNT_ERROR_UNAVAILABLE, "no backend named '%.*s' is installed (installed:", (int)length,
         name);
    for (size_t i = 0; i < registry->count; i++) {
        const shunt_plugin *plugin = registry_plugin(registry, i);

        if (plugin && plugin->backend)
            fail(SHUNT_ERROR_UNAVAILABLE, "%s %s", shunt_error_message(), plugin->name);
    }
    fail(SHUNT_ERROR_UNAVAILABLE, "%s)", shunt_error_message());
    return NULL;
}
