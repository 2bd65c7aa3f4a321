/* GPUs, their memory, streams and events. */
#ifndef SHUNT_CUDA_DEVICE_H
#define SHUNT_CUDA_DEVICE_H

#include "driver.h"
#include "kit/kernel.h"

struct cuda_device {
    CUdevice handle;
    CUcontext context; /* the primary one, which the CUDA runtime and its users share */
    int capability;    /* 90 for 9.0 */
    int multiprocessors;
    int block_shared_bytes; /* the most that one block may ask for */
    int multiprocessor_shared_bytes;
    char description[256];
    struct kit_dialect dialect;
};

shunt_status cuda_devices(const shunt_scope *scope,
                          void (*found)(void *user, const shunt_device_info *info), void *user);
shunt_status cuda_device_open(const shunt_scope *scope, size_t index, void **device);
void cuda_device_close(void *device);

/* Driver calls go between these two, which leave the caller's own context as it was.
 * cuda_leave returns its argument. */
shunt_status cuda_enter(const struct cuda_device *device);
shunt_status cuda_leave(shunt_status status);

/* Evaluates `call`, a status, inside the device's context. */
#define ON_DEVICE(device, call)                                                                    \
    (cuda_enter(device) == SHUNT_OK ? cuda_leave(call) : SHUNT_ERROR_BACKEND)

/* Whether a kernel may start before the one that it follows has ended. */
static inline bool cuda_overlaps_launches(const struct cuda_device *device)
{
    return device->capability >= 90;
}

extern const shunt_memory cuda_memory;

#endif
