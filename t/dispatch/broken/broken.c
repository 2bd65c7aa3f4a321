/* A plugin with the fault that its file is named after. */
#include <shunt/plugin.h>

#include <dlfcn.h>
#include <string.h>

static shunt_backend backend = {.size = sizeof backend};
static shunt_plugin plugin = {sizeof plugin, SHUNT_PLUGIN_ABI, "broken", "", &backend, NULL, NULL};

const shunt_plugin *shunt_plugin_entry(const shunt_host *host)
{
    Dl_info object;

    dladdr(&plugin, &object);

    const char *fault = strrchr(object.dli_fname, '/') + 1;

    if (strcmp(fault, "init.so") == 0) {
        host->fail(SHUNT_ERROR_UNAVAILABLE, "the licence has expired");
        return NULL;
    }
    if (strcmp(fault, "abi.so") == 0)
        plugin.abi++;
    if (strcmp(fault, "short.so") == 0)
        backend.size = offsetof(shunt_backend, open);
    if (strcmp(fault, "name.so") == 0)
        plugin.name = "Bad Name";
    if (strcmp(fault, "idle.so") == 0)
        plugin.backend = NULL;
    return &plugin;
}
