/* A libcuda.so.1 for machines with no GPU. It has two devices, which keep memory and check
 * arguments against the driver's documented limits, but run no kernel. So the plugin generates and
 * compiles all that it would for a real GPU, and only the results mean nothing.
 *
 * IDLE_DRIVER_CAPABILITY sets the compute capability, such as 80; the default is 90. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

/* Most calls need none of their arguments. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { DEVICES = 2, DEFAULT_SHARED_BYTES = 48 << 10 };

struct CUfunc_st {
    int shared_bytes;
};

struct CUmod_st {
    struct CUfunc_st function;
};

static _Thread_local int contexts_entered;

static CUresult require(int condition)
{
    if (contexts_entered == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void *host_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static int capability(void)
{
    const char *text = getenv("IDLE_DRIVER_CAPABILITY");

    return text ? (int)strtol(text, NULL, 10) : 90;
}

static int block_shared_bytes(void)
{
    return (capability() == 90 ? 227 : capability() >= 80 ? 99 : 64) << 10;
}

#define SUCCEEDS(name, ...)                                                                        \
    CUresult name(__VA_ARGS__)                                                                     \
    {                                                                                              \
        return CUDA_SUCCESS;                                                                       \
    }

/* Defines a call that does nothing but evaluate `check`. */
#define CHECKS(name, check, ...)                                                                   \
    CUresult name(__VA_ARGS__)                                                                     \
    {                                                                                              \
        return require(check);                                                                     \
    }

/* An allocation, so that a leak checker sees a handle that is never destroyed. */
#define HANDLE(create, destroy, type, ...)                                                         \
    CHECKS(create, (*handle = malloc(1)) != NULL, type * handle, __VA_ARGS__)                      \
    CHECKS(destroy, (free(handle), 1), type handle)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
SUCCEEDS(cuInit, unsigned flags)
SUCCEEDS(cuDevicePrimaryCtxRelease, CUdevice device)
SUCCEEDS(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device)
HANDLE(cuStreamCreate, cuStreamDestroy, CUstream, unsigned flags)
HANDLE(cuEventCreate, cuEventDestroy, CUevent, unsigned flags)
HANDLE(cuGraphCreate, cuGraphDestroy, CUgraph, unsigned flags)
HANDLE(cuGraphInstantiateWithFlags, cuGraphExecDestroy, CUgraphExec, CUgraph graph,
       unsigned long long flags)
CHECKS(cuStreamSynchronize, 1, CUstream stream)
CHECKS(cuStreamWaitEvent, event != NULL, CUstream stream, CUevent event, unsigned flags)
CHECKS(cuStreamIsCapturing, (*status = CU_STREAM_CAPTURE_STATUS_NONE, 1), CUstream stream,
       CUstreamCaptureStatus *status)
CHECKS(cuEventRecord, event != NULL, CUevent event, CUstream stream)
CHECKS(cuEventElapsedTime, (*milliseconds = 1, 1), float *milliseconds, CUevent start, CUevent end)
CHECKS(cuLaunchHostFunc, 1, CUstream stream, CUhostFn function, void *user)
CHECKS(cuGraphLaunch, executable != NULL, CUgraphExec executable, CUstream stream)
CHECKS(cuGraphAddDependencies_v2, *from &&*to && (!edge || capability() >= 90), CUgraph graph,
       const CUgraphNode *from, const CUgraphNode *to, const CUgraphEdgeData *edge, size_t count)
CHECKS(cuMemAlloc,
       bytes && (*address = (uintptr_t)aligned_alloc(256, (bytes + 255) / 256 * 256)) != 0,
       CUdeviceptr *address, size_t bytes)
CHECKS(cuMemFree, (free(host_pointer(address)), 1), CUdeviceptr address)
CHECKS(cuMemAllocHost, (*memory = malloc(bytes)) != NULL, void **memory, size_t bytes)
CHECKS(cuMemFreeHost, (free(memory), 1), void *memory)
CHECKS(cuMemsetD8Async, memset(host_pointer(to), value, bytes) != NULL, CUdeviceptr to,
       unsigned char value, size_t bytes, CUstream stream)
CHECKS(cuMemcpyHtoDAsync, memcpy(host_pointer(to), from, bytes) != NULL, CUdeviceptr to,
       const void *from, size_t bytes, CUstream stream)
CHECKS(cuMemcpyDtoHAsync, memcpy(to, host_pointer(from), bytes) != NULL, void *to, CUdeviceptr from,
       size_t bytes, CUstream stream)
CHECKS(cuMemcpyDtoDAsync, memcpy(host_pointer(to), host_pointer(from), bytes) != NULL,
       CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
CHECKS(cuMemcpyPeerAsync, memcpy(host_pointer(to), host_pointer(from), bytes) != NULL,
       CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
       CUstream stream)
CHECKS(cuModuleLoadData,
       memcmp(image, "\177ELF", 4) == 0 && (*module = calloc(1, sizeof **module)) != NULL,
       CUmodule *module, const void *image)
CHECKS(cuModuleUnload, (free(module), 1), CUmodule module)
CHECKS(cuModuleGetFunction, (*function = &module->function, 1), CUfunction *function,
       CUmodule module, const char *name)
CHECKS(cuFuncSetAttribute, (function->shared_bytes = value) <= block_shared_bytes(),
       CUfunction function, CUfunction_attribute attribute, int value)

static int can_launch(CUfunction function, unsigned blocks, unsigned threads, unsigned shared_bytes)
{
    return blocks > 0 && threads > 0 && threads <= 1024 &&
           (shared_bytes <= DEFAULT_SHARED_BYTES || (int)shared_bytes <= function->shared_bytes);
}

static int is_node(const CUDA_KERNEL_NODE_PARAMS *node)
{
    return can_launch(node->func, node->gridDimX, node->blockDimX, node->sharedMemBytes);
}

CHECKS(cuLaunchKernelEx,
       can_launch(function, config->gridDimX, config->blockDimX, config->sharedMemBytes),
       const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra)
CHECKS(cuGraphAddKernelNode, (*node = (CUgraphNode)graph, is_node(parameters)), CUgraphNode *node,
       CUgraph graph, const CUgraphNode *after, size_t count,
       const CUDA_KERNEL_NODE_PARAMS *parameters)
CHECKS(cuGraphExecKernelNodeSetParams, node &&is_node(parameters), CUgraphExec executable,
       CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *parameters)

static int can_map(const CUtensorMap *map, cuuint32_t rank, const void *address,
                   const cuuint64_t *dims, const cuuint64_t *strides, const cuuint32_t *steps)
{
    int valid = (uintptr_t)map % 64 == 0 && address && (uintptr_t)address % 16 == 0;

    for (cuuint32_t axis = 0; axis < rank; axis++)
        valid &= dims[axis] > 0 && steps[axis] > 0 && steps[axis] <= 8 &&
                 (axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] >> 40 == 0));
    return valid;
}

CHECKS(cuTensorMapEncodeTiled, can_map(map, rank, address, dims, strides, steps) && box[1] <= 256,
       CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
       const cuuint64_t *dims, const cuuint64_t *strides, const cuuint32_t *box,
       const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
       CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
CHECKS(cuTensorMapEncodeIm2col,
       can_map(map, rank, address, dims, strides, steps) && abs(lower[0]) < 128 &&
           abs(lower[1]) < 128 && abs(upper[0]) < 128 && abs(upper[1]) < 128,
       CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
       const cuuint64_t *dims, const cuuint64_t *strides, const int *lower, const int *upper,
       cuuint32_t channels, cuuint32_t pixels, const cuuint32_t *steps,
       CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
       CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)

CUresult cuCtxPushCurrent(CUcontext context)
{
    contexts_entered++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    return contexts_entered-- > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
    *text = result == CUDA_ERROR_INVALID_CONTEXT ? "no current context" : "invalid argument";
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index)
{
    *device = index;
    return index < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    snprintf(name, (size_t)length, "idle GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    memset(uuid, device + 1, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    *bytes = (size_t)8 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = capability() / 10;
        break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = capability() % 10;
        break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = 132;
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = block_shared_bytes();
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        *value = block_shared_bytes() + 1024;
        break;
    default:
        *value = 0;
    }
    return CUDA_SUCCESS;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
