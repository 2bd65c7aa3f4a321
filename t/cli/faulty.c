/* A backend that claims every node, and then misbehaves as backend.faulty.fault says. */
#include <shunt/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const shunt_host *host;
static const char *fault;

static shunt_status devices(const shunt_scope *scope,
                            void (*found)(void *user, const shunt_device_info *info), void *user)
{
    const shunt_device_info info = {
        .size = sizeof info, .description = "faults", .device_class = SHUNT_DEVICE_CPU};

    fault = host->option(scope, "fault");
    if (strcmp(fault, "driver") == 0)
        return host->fail(SHUNT_ERROR_UNAVAILABLE, "the driver is missing");
    found(user, &info);
    return SHUNT_OK;
}

static shunt_status open_device(const shunt_scope *scope, size_t index, void **device)
{
    (void)index;
    fault = host->option(scope, "fault");
    *device = NULL;
    return SHUNT_OK;
}

static void close_device(void *device)
{
    (void)device;
}

static shunt_status supports(void *device, const shunt_scope *scope, const shunt_graph *graph,
                             const shunt_node *node)
{
    (void)device, (void)scope, (void)graph, (void)node;
    if (strcmp(fault, "decline") == 0)
        return host->fail(SHUNT_ERROR_UNSUPPORTED, "it claims nothing");
    return SHUNT_OK;
}

static shunt_status compile(void *device, const shunt_scope *scope, const shunt_graph *segment,
                            void **program)
{
    (void)device, (void)scope;
    *program = (void *)segment;
    return SHUNT_OK;
}

static shunt_status bind_shape(void *program, const shunt_shape *shape, void **binding,
                               uint64_t *scratch_bytes)
{
    (void)shape;
    *binding = program;
    *scratch_bytes = 0;
    return SHUNT_OK;
}

static shunt_status run(void *binding, const shunt_launch *launch)
{
    (void)binding, (void)launch;
    if (strcmp(fault, "crash") == 0)
        raise(SIGKILL);
    while (strcmp(fault, "hang") == 0)
        pause();
    if (strcmp(fault, "exit") == 0) {
        puts("ok 1 - printed by the plugin");
        exit(EXIT_SUCCESS);
    }
    return host->fail(SHUNT_ERROR_BACKEND, "the device was lost");
}

static void release(void *program, void *binding)
{
    (void)program, (void)binding;
}

const shunt_plugin *shunt_plugin_entry(const shunt_host *table)
{
    static const shunt_option option = {
        .size = sizeof option,
        .key = "fault",
        .type = SHUNT_OPTION_CHOICE,
        .initial = "error",
        .help = "what goes wrong",
        .choices = "error|driver|decline|crash|hang|exit",
    };
    static const shunt_option *const options[] = {&option, NULL};
    static const shunt_backend backend = {
        .size = sizeof backend,
        .last_op = SHUNT_OP_LAST,
        .last_dtype = SHUNT_DTYPE_LAST,
        .devices = devices,
        .open = open_device,
        .close = close_device,
        .supports = supports,
        .compile = compile,
        .bind = bind_shape,
        .run = run,
        .release = release,
    };
    static const shunt_plugin plugin = {
        .size = sizeof plugin,
        .abi = SHUNT_PLUGIN_ABI,
        .name = "faulty",
        .description = "misbehaves on request",
        .backend = &backend,
        .options = options,
    };

    host = table;
    return &plugin;
}
