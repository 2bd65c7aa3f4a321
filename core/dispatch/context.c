#include "dispatch/context.h"

#include "dispatch/device.h"
#include "graph/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const char *shunt_version(void)
{
    return PACKAGE_VERSION;
}

shunt_status shunt_context_create(const char *config_file, unsigned flags, shunt_context **context)
{
    if (!context)
        return fail(SHUNT_ERROR_ARGUMENT, "shunt_context_create needs a place for the context");
    *context = NULL;
    if (flags & ~SHUNT_CONTEXT_ISOLATED)
        return fail(SHUNT_ERROR_ARGUMENT, "the context flags %#x are unknown", flags);

    shunt_context *made = calloc(1, sizeof *made);

    if (!made)
        return fail_memory();
    made->references = 1;
    made->isolated = flags & SHUNT_CONTEXT_ISOLATED;
    pthread_mutex_init(&made->lock, NULL);

    const shunt_status status = config_create(config_file, made->isolated, &made->config);

    if (status == SHUNT_OK)
        *context = made;
    else
        free(made);
    return status;
}

shunt_context *context_retain(shunt_context *context)
{
    context->references++;
    return context;
}

void shunt_context_destroy(shunt_context *context)
{
    if (!context || --context->references)
        return;
    drivers_close(context->drivers);
    setup_release(context->plain);
    config_destroy(context->config);
    pthread_mutex_destroy(&context->lock);
    free(context);
}

shunt_status shunt_context_set(shunt_context *context, const char *key, const char *value)
{
    if (!context || !key || !value)
        return fail(SHUNT_ERROR_ARGUMENT, "shunt_context_set needs a context, a key and a value");
    TRY(config_set(context->config, key, value));
    setup_release(context->plain);
    context->plain = NULL;
    return SHUNT_OK;
}

void shunt_context_set_log(shunt_context *context, shunt_log_fn *log, void *user)
{
    if (!context)
        return;
    context->log = log;
    context->log_user = user;
}

void shunt_context_set_progress(shunt_context *context, shunt_progress_fn *progress, void *user)
{
    if (!context)
        return;
    context->progress = progress;
    context->progress_user = user;
}

uint64_t shunt_context_counter(const shunt_context *context, shunt_counter counter)
{
    return context && (unsigned)counter < COUNTER_COUNT ? context->counters[counter] : 0;
}

void context_vlog(const shunt_context *context, shunt_log_level level, const char *format,
                  va_list arguments)
{
    char *message;

    if (!context->log || vasprintf(&message, format, arguments) < 0)
        return;
    context->log(context->log_user, level, message);
    free(message);
}

void context_log(const shunt_context *context, shunt_log_level level, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    context_vlog(context, level, format, arguments);
    va_end(arguments);
}

void context_progress(const shunt_context *context, const char *stage, size_t done, size_t total)
{
    if (context->progress)
        context->progress(context->progress_user, stage, done, total);
}

static shunt_status setup_create(shunt_context *context, const char *model_path,
                                 struct setup **result)
{
    const char *search_path = context->isolated ? NULL : secure_getenv("SHUNT_PLUGIN_PATH");
    struct setup *setup = calloc(1, sizeof *setup);

    if (!setup)
        return fail_memory();
    setup->references = 1;
    setup->context = context;

    shunt_status status = config_resolve(context->config, model_path, &setup->settings);

    if (status == SHUNT_OK)
        status = registry_scan(&setup->registry, &setup->arena, search_path,
                               setup->settings->plugin_directories);
    if (status != SHUNT_OK) {
        setup_release(setup);
        return status;
    }
    for (size_t i = 0; i < setup->registry.count; i++) {
        const struct plugin_file *file = &setup->registry.files[i];

        if (file->skipped)
            context_log(context, file->plugin ? SHUNT_LOG_INFO : SHUNT_LOG_WARNING,
                        "skipped the plugin %s: %s", file->path, file->skipped);
    }
    *result = setup;
    return SHUNT_OK;
}

shunt_status setup_get(shunt_context *context, const char *model_path, struct setup **setup)
{
    shunt_status status = SHUNT_OK;

    if (model_path)
        return setup_create(context, model_path, setup);
    pthread_mutex_lock(&context->lock);
    if (!context->plain)
        status = setup_create(context, NULL, &context->plain);
    if (status == SHUNT_OK)
        *setup = setup_retain(context->plain);
    pthread_mutex_unlock(&context->lock);
    return status;
}

struct setup *setup_retain(struct setup *setup)
{
    setup->references++;
    return setup;
}

void setup_release(struct setup *setup)
{
    if (!setup || --setup->references)
        return;
    if (setup->settings)
        settings_destroy(setup->settings);
    arena_clear(&setup->arena);
    free(setup);
}
