/* Contexts, and the settings and plugins that are in force for a model. */
#ifndef SHUNT_CORE_CONTEXT_H
#define SHUNT_CORE_CONTEXT_H

#include "dispatch/config/config.h"
#include "dispatch/registry.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>

enum { COUNTER_COUNT = SHUNT_COUNT_REPLAYS + 1 };

/* Resolved settings, with the plugins that they lead to. Never changes. It does not keep its
 * context alive, since the context's own devices hold setups. */
struct setup {
    atomic_size_t references;
    shunt_context *context;
    struct settings *settings;
    struct registry registry;
    struct arena arena;
};

struct shunt_context {
    atomic_size_t references;
    struct config *config;
    bool isolated;
    shunt_log_fn *log;
    void *log_user;
    shunt_progress_fn *progress;
    void *progress_user;
    _Atomic uint64_t counters[COUNTER_COUNT];

    pthread_mutex_t lock; /* guards the rest */
    struct setup *plain;  /* for no model file; made on first use */
    struct driver *drivers;
};

struct shunt_scope {
    struct setup *setup;
    const shunt_plugin *plugin;

    /* Only in a scope for `compile`. */
    shunt_precision precision;
    struct device *device;
    struct weights *weights;
    struct weight_use *uses;
};

shunt_context *context_retain(shunt_context *context);
void context_log(const shunt_context *context, shunt_log_level level, const char *format, ...)
    SHUNT_PRINTF(3, 4);
void context_vlog(const shunt_context *context, shunt_log_level level, const char *format,
                  va_list arguments) SHUNT_PRINTF(3, 0);
void context_progress(const shunt_context *context, const char *stage, size_t done, size_t total);

static inline void context_count(shunt_context *context, shunt_counter counter, uint64_t amount)
{
    if ((unsigned)counter < COUNTER_COUNT)
        atomic_fetch_add_explicit(&context->counters[counter], amount, memory_order_relaxed);
}

/* The setup for a model file, or for none with NULL. The caller releases it. */
shunt_status setup_get(shunt_context *context, const char *model_path, struct setup **setup);
struct setup *setup_retain(struct setup *setup);
void setup_release(struct setup *setup);

#endif
