#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct cuda_driver cuda_driver;

/* Why the driver cannot be used; empty if it can. */
static char obstacle[512];

/* The header renames most functions to their versioned symbols, so expand before quoting. */
#define QUOTE(name) #name
#define DRIVER_SYMBOL(name) {QUOTE(name), offsetof(struct cuda_driver, name)},

static const struct {
    const char *name;
    size_t offset;
} symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL)};

static const char *describe(CUresult result)
{
    const char *text = NULL;

    cuda_driver.cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

static void open_once(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    int version = 0;

    if (!library) {
        snprintf(obstacle, sizeof obstacle, "no NVIDIA driver is installed (%s)", dlerror());
        return;
    }
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        void *function = dlsym(library, symbols[i].name);

        if (!function) {
            snprintf(obstacle, sizeof obstacle, "the NVIDIA driver is too old: it lacks %s",
                     symbols[i].name);
            return;
        }
        memcpy((char *)&cuda_driver + symbols[i].offset, &function, sizeof function);
    }

    CUresult result = cuda_driver.cuInit(0);

    if (result == CUDA_SUCCESS)
        result = cuda_driver.cuDriverGetVersion(&version);
    if (result != CUDA_SUCCESS)
        snprintf(obstacle, sizeof obstacle, "the NVIDIA driver did not start: %s",
                 describe(result));
    else if (version / 1000 < CUDA_VERSION / 1000)
        snprintf(obstacle, sizeof obstacle,
                 "the NVIDIA driver supports CUDA %d, and this plugin was built for CUDA %d",
                 version / 1000, CUDA_VERSION / 1000);
}

shunt_status cuda_driver_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_once);
    return obstacle[0] ? kit_host->fail(SHUNT_ERROR_UNAVAILABLE, "%s", obstacle) : SHUNT_OK;
}

shunt_status cuda_check(CUresult result, const char *function)
{
    if (result == CUDA_SUCCESS)
        return SHUNT_OK;
    return kit_host->fail(result == CUDA_ERROR_OUT_OF_MEMORY ? SHUNT_ERROR_MEMORY
                                                             : SHUNT_ERROR_BACKEND,
                          "%s failed: %s", function, describe(result));
}
