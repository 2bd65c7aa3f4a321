/* The OpenCL backend: the kit's kernels, through the ICD loader. */
#ifndef SHUNT_OPENCL_H
#define SHUNT_OPENCL_H

#include "kit/emit/sequence.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

struct opencl_device {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue; /* stands for the NULL stream */
    char *identity;         /* of the device and its driver, for the disk cache */
    const char *build_options;
    bool has_f64;
    struct kit_compiler compiler;
};

/* Turns an OpenCL error code into a status, with a message that names what was being done. */
shunt_status opencl_check(cl_int error, const char *action);

shunt_status opencl_devices(const shunt_scope *scope,
                            void (*found)(void *user, const shunt_device_info *info), void *user);
shunt_status opencl_open(const shunt_scope *scope, size_t index, void **opened);
void opencl_close(void *opened);

/* The code is a cl_program. */
shunt_status opencl_build(void *opened, const shunt_scope *scope, const struct kit_kernel *kernel,
                          void **code);
void opencl_release_code(void *opened, void *code);

extern const shunt_memory opencl_memory;
extern const shunt_backend opencl_backend;

static inline cl_command_queue opencl_queue(const struct opencl_device *device, void *stream)
{
    return stream ? stream : device->queue;
}

#endif
