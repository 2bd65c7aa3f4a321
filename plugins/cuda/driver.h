/* The CUDA driver, opened at run time so that the plugin loads on a machine without one. */
#ifndef SHUNT_CUDA_DRIVER_H
#define SHUNT_CUDA_DRIVER_H

#include <cuda.h>

#include "kit/program.h"

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDriverGetVersion)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventRecord)                                                                               \
    X(cuFuncSetAttribute)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuGraphAddDependencies_v2)                                                                   \
    X(cuGraphAddKernelNode)                                                                        \
    X(cuGraphCreate)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphExecKernelNodeSetParams)                                                              \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuInit)                                                                                      \
    X(cuLaunchHostFunc)                                                                            \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemAlloc)                                                                                  \
    X(cuMemAllocHost)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemFree)                                                                                   \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyPeerAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuTensorMapEncodeIm2col)                                                                     \
    X(cuTensorMapEncodeTiled)

#define DRIVER_MEMBER(name) __typeof__(name) *(name);

struct cuda_driver {
    DRIVER_FUNCTIONS(DRIVER_MEMBER)
};

/* Filled once cuda_driver_open has succeeded. */
extern struct cuda_driver cuda_driver;

/* Any thread may call this, any number of times. A failure says why there is no usable driver. */
shunt_status cuda_driver_open(void);

shunt_status cuda_check(CUresult result, const char *function);

/* Calls the driver, and turns its result into a status with a message. */
#define DRIVER(function, ...) cuda_check(cuda_driver.function(__VA_ARGS__), #function)

static inline shunt_status cuda_out_of_memory(void)
{
    kit_host->fail(SHUNT_ERROR_MEMORY, "out of host memory");
    return SHUNT_ERROR_MEMORY;
}

static inline CUdeviceptr cuda_address(shunt_buffer buffer)
{
    return (CUdeviceptr)(uintptr_t)buffer.handle + buffer.offset;
}

/* The driver takes some device addresses as pointers, and the host keeps handles as pointers. */
static inline void *cuda_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
