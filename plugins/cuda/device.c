#include "device.h"

#include <stdlib.h>
#include <string.h>

static const char prelude[] = {
#include "plugins/cuda/dialect.cu.inc"
};

static shunt_status describe(int index, struct cuda_device *device, shunt_device_info *info)
{
    int major;
    int minor;
    int integrated;
    size_t memory;
    CUuuid uuid;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } queries[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_INTEGRATED, &integrated},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &device->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &device->block_shared_bytes},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
         &device->multiprocessor_shared_bytes},
    };

    TRY(DRIVER(cuDeviceGet, &device->handle, index));
    TRY(DRIVER(cuDeviceGetName, device->description, sizeof device->description, device->handle));
    TRY(DRIVER(cuDeviceTotalMem, &memory, device->handle));
    TRY(DRIVER(cuDeviceGetUuid, &uuid, device->handle));
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++)
        TRY(DRIVER(cuDeviceGetAttribute, queries[i].value, queries[i].attribute, device->handle));

    device->capability = major * 10 + minor;
    device->dialect = (struct kit_dialect){
        .prelude = prelude,
        .max_group_size = 1024,
        .max_shared_bytes = 48 << 10,
        .subgroup_size = 32,
        .compute_units = device->multiprocessors,
    };
    *info = (shunt_device_info){
        .size = sizeof *info,
        .description = device->description,
        .device_class = integrated ? SHUNT_DEVICE_INTEGRATED : SHUNT_DEVICE_DISCRETE,
        .memory_bytes = memory,
        .alignment = 16,
    };
    memcpy(info->uuid, uuid.bytes, sizeof info->uuid);
    return SHUNT_OK;
}

shunt_status cuda_devices(const shunt_scope *scope,
                          void (*found)(void *user, const shunt_device_info *info), void *user)
{
    int count;

    (void)scope;
    TRY(cuda_driver_open());
    TRY(DRIVER(cuDeviceGetCount, &count));
    if (count == 0)
        return kit_host->fail(SHUNT_ERROR_UNAVAILABLE, "the NVIDIA driver found no GPU");
    for (int index = 0; index < count; index++) {
        struct cuda_device device;
        shunt_device_info info;

        TRY(describe(index, &device, &info));
        found(user, &info);
    }
    return SHUNT_OK;
}

shunt_status cuda_device_open(const shunt_scope *scope, size_t index, void **device)
{
    struct cuda_device described;
    shunt_device_info info;

    (void)scope;
    TRY(cuda_driver_open());
    TRY(describe((int)index, &described, &info));
    TRY(DRIVER(cuDevicePrimaryCtxRetain, &described.context, described.handle));
    *device = malloc(sizeof described);
    if (!*device) {
        cuda_driver.cuDevicePrimaryCtxRelease(described.handle);
        return cuda_out_of_memory();
    }
    memcpy(*device, &described, sizeof described);
    return SHUNT_OK;
}

void cuda_device_close(void *device)
{
    cuda_driver.cuDevicePrimaryCtxRelease(((struct cuda_device *)device)->handle);
    free(device);
}

shunt_status cuda_enter(const struct cuda_device *device)
{
    return DRIVER(cuCtxPushCurrent, device->context);
}

shunt_status cuda_leave(shunt_status status)
{
    CUcontext left;

    cuda_driver.cuCtxPopCurrent(&left);
    return status;
}

static shunt_status memory_allocate(void *device, uint64_t bytes, void **handle)
{
    CUdeviceptr address = 0;

    TRY(ON_DEVICE(device, DRIVER(cuMemAlloc, &address, bytes ? bytes : 1)));
    *handle = cuda_pointer(address);
    return SHUNT_OK;
}

static void memory_free(void *device, void *handle)
{
    ON_DEVICE(device, DRIVER(cuMemFree, (uintptr_t)handle));
}

static shunt_status memory_copy(void *device, shunt_direction direction, shunt_buffer to,
                                shunt_buffer from, uint64_t bytes, void *stream)
{
    const CUdeviceptr target = cuda_address(to);
    const CUdeviceptr source = cuda_address(from);

    if (direction == SHUNT_TO_DEVICE)
        return ON_DEVICE(device,
                         DRIVER(cuMemcpyHtoDAsync, target, cuda_pointer(source), bytes, stream));
    if (direction == SHUNT_TO_HOST)
        return ON_DEVICE(device,
                         DRIVER(cuMemcpyDtoHAsync, cuda_pointer(target), source, bytes, stream));
    return ON_DEVICE(device, DRIVER(cuMemcpyDtoDAsync, target, source, bytes, stream));
}

static shunt_status memory_copy_peer(void *device, shunt_buffer to, void *from_device,
                                     shunt_buffer from, uint64_t bytes, void *stream)
{
    const struct cuda_device *target = device;
    const struct cuda_device *source = from_device;

    return ON_DEVICE(device, DRIVER(cuMemcpyPeerAsync, cuda_address(to), target->context,
                                    cuda_address(from), source->context, bytes, stream));
}

static shunt_status stream_create(void *device, void **stream)
{
    CUstream created = NULL;

    TRY(ON_DEVICE(device, DRIVER(cuStreamCreate, &created, CU_STREAM_NON_BLOCKING)));
    *stream = created;
    return SHUNT_OK;
}

static void stream_destroy(void *device, void *stream)
{
    ON_DEVICE(device, DRIVER(cuStreamDestroy, stream));
}

static shunt_status stream_wait(void *device, void *stream)
{
    return ON_DEVICE(device, DRIVER(cuStreamSynchronize, stream));
}

static shunt_status event_create(void *device, void **event)
{
    CUevent created = NULL;

    TRY(ON_DEVICE(device, DRIVER(cuEventCreate, &created, CU_EVENT_DISABLE_TIMING)));
    *event = created;
    return SHUNT_OK;
}

static void event_destroy(void *device, void *event)
{
    ON_DEVICE(device, DRIVER(cuEventDestroy, event));
}

static shunt_status event_record(void *device, void *event, void *stream)
{
    return ON_DEVICE(device, DRIVER(cuEventRecord, event, stream));
}

static shunt_status event_await(void *device, void *event, void *stream)
{
    return ON_DEVICE(device, DRIVER(cuStreamWaitEvent, stream, event, 0));
}

/* Kernels reach pinned host memory at the host's own address, so taking an alarm copies nothing. */
static shunt_status alarm_create(void *device, void **handle)
{
    TRY(ON_DEVICE(device, DRIVER(cuMemAllocHost, handle, sizeof(uint32_t))));
    *(uint32_t *)*handle = 0;
    return SHUNT_OK;
}

static void alarm_destroy(void *device, void *handle)
{
    ON_DEVICE(device, DRIVER(cuMemFreeHost, handle));
}

static shunt_status alarm_take(void *device, void *handle, uint32_t *value)
{
    (void)device;
    *value = *(uint32_t *)handle;
    *(uint32_t *)handle = 0;
    return SHUNT_OK;
}

const shunt_memory cuda_memory = {
    .size = sizeof cuda_memory,
    .allocate = memory_allocate,
    .free = memory_free,
    .copy = memory_copy,
    .copy_peer = memory_copy_peer,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_await = event_await,
    .alarm_create = alarm_create,
    .alarm_destroy = alarm_destroy,
    .alarm_take = alarm_take,
};
