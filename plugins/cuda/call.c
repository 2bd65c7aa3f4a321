#include "call.h"

#include <stdlib.h>

#include "gemm.h"

static bool has_map(const struct cuda_call *call)
{
    return call->task->gemm && call->program->engine == CUDA_WGMMA;
}

static bool take_size(int64_t *size, struct kit_sizer *sizer, shunt_dim dim)
{
    const int64_t before = *size;

    *size = kit_sizer_value(sizer, dim);
    return *size != before;
}

/* Says whether any size of the mapped operand has changed. */
static bool size_map(struct cuda_call *call, struct kit_sizer *sizer)
{
    const struct cuda_gemm *gemm = call->task->gemm;
    bool changed = take_size(&call->a_offset, sizer, gemm->a_offset);

    for (size_t axis = 0; axis < 4; axis++) {
        changed |= take_size(&call->a_dims[axis], sizer, gemm->a_dims[axis]);
        changed |= take_size(&call->a_strides[axis], sizer, gemm->a_strides[axis]);
    }
    return changed;
}

shunt_status cuda_call_prepare(struct cuda_call *call, const struct cuda_program *program,
                               const struct cuda_task *task, const struct cuda_kernel *kernel,
                               struct kit_sizer *sizer)
{
    const struct kit_kernel *code = &kernel->code;

    *call = (struct cuda_call){.program = program, .task = task, .kernel = kernel};
    call->address_count = code->argument_count + has_map(call);

    /* One block holds all three arrays, since every new shape prepares every call. */
    const size_t count = call->address_count + code->size_count;

    call->addresses = calloc(count + 1, sizeof *call->addresses + sizeof(void *));
    if (!call->addresses)
        return cuda_out_of_memory();
    call->parameters = (void **)(call->addresses + call->address_count);
    call->sizes = (int32_t *)(call->parameters + count);

    void **parameter = call->parameters;

    for (size_t i = 0; i < code->argument_count; i++)
        *parameter++ = &call->addresses[i];
    for (size_t i = 0; i < code->size_count; i++)
        *parameter++ = &call->sizes[i];
    if (has_map(call)) {
        *parameter = &call->map;
        size_map(call, sizer);
    }
    return kit_kernel_bind(program->kit, code, sizer, call->sizes, &call->blocks);
}

shunt_status cuda_call_resize(struct cuda_call *call, struct kit_sizer *sizer, bool *changed)
{
    TRY(kit_kernel_resize(&call->kernel->code, sizer, call->sizes, &call->blocks, changed));
    *changed |= has_map(call) && size_map(call, sizer);
    return SHUNT_OK;
}

void cuda_call_clear(struct cuda_call *call)
{
    free(call->addresses);
}

size_t cuda_call_buffer(const struct cuda_call *call, size_t index)
{
    const struct kit_kernel *code = &call->kernel->code;

    return index < code->argument_count ? code->arguments[index].buffer
                                        : call->task->gemm->a_buffer;
}

/* An axis of length 1 may have any stride, but the driver wants a multiple of 16 bytes. */
static cuuint64_t stride_bytes(const struct cuda_call *call, size_t axis)
{
    return call->a_dims[axis] == 1
               ? 16
               : (cuuint64_t)call->a_strides[axis] * shunt_dtype_size(call->task->gemm->dtype);
}

shunt_status cuda_call_refresh(struct cuda_call *call)
{
    if (!has_map(call))
        return SHUNT_OK;

    const struct cuda_gemm *gemm = call->task->gemm;
    const struct kit_window *window = &gemm->window;
    const CUtensorMapDataType type = gemm->dtype == SHUNT_F32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                                              : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    void *a = cuda_pointer(call->addresses[call->address_count - 1] +
                           (CUdeviceptr)call->a_offset * shunt_dtype_size(gemm->dtype));
    const cuuint32_t box[] = {gemm_block_elements(gemm), gemm_tile_rows(&call->kernel->tile), 1};
    const cuuint32_t steps[] = {1, window->strides[1], window->strides[0], 1};
    const int64_t *dims = call->a_dims;

    if (!gemm->windowed)
        return DRIVER(cuTensorMapEncodeTiled, &call->map, type, 3, a,
                      (cuuint64_t[]){dims[1], dims[3], dims[0]},
                      (cuuint64_t[]){stride_bytes(call, 3), stride_bytes(call, 0)}, box, steps,
                      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);

    /* The box in which a window's first corner may lie, relative to the image's own corners. */
    int lower[2];
    int upper[2];

    for (size_t i = 0; i < 2; i++) {
        lower[1 - i] = (int)-window->before[i];
        upper[1 - i] = (int)(window->after[i] - (window->size[i] - 1) * window->dilations[i]);
    }
    return DRIVER(
        cuTensorMapEncodeIm2col, &call->map, type, 4, a,
        (cuuint64_t[]){dims[1], dims[3], dims[2], dims[0]},
        (cuuint64_t[]){stride_bytes(call, 3), stride_bytes(call, 2), stride_bytes(call, 0)}, lower,
        upper, box[0], box[1], steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

shunt_status cuda_call_launch(const struct cuda_call *call, CUstream stream, bool overlap)
{
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {
        .gridDimX = (unsigned)call->blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = (unsigned)call->kernel->code.group_size,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = (unsigned)call->kernel->shared_bytes,
        .hStream = stream,
        .attrs = &early,
        .numAttrs = overlap && cuda_overlaps_launches(call->program->device),
    };

    return DRIVER(cuLaunchKernelEx, &config, call->kernel->function, call->parameters, NULL);
}

static CUDA_KERNEL_NODE_PARAMS node_parameters(const struct cuda_call *call)
{
    return (CUDA_KERNEL_NODE_PARAMS){
        .func = call->kernel->function,
        .gridDimX = (unsigned)call->blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = (unsigned)call->kernel->code.group_size,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = (unsigned)call->kernel->shared_bytes,
        .kernelParams = call->parameters,
    };
}

static shunt_status add_nodes(struct cuda_recording *recording, struct cuda_call *calls,
                              size_t count, size_t repeats)
{
    static const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                          .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    CUgraphNode previous = NULL;

    for (size_t i = 0; i < count * repeats; i++) {
        struct cuda_call *call = &calls[i % count];
        const CUDA_KERNEL_NODE_PARAMS parameters = node_parameters(call);

        TRY(DRIVER(cuGraphAddKernelNode, &call->node, recording->graph, NULL, 0, &parameters));
        if (previous)
            TRY(DRIVER(cuGraphAddDependencies_v2, recording->graph, &previous, &call->node,
                       cuda_overlaps_launches(call->program->device) ? &early : NULL, 1));
        previous = call->node;
    }
    return DRIVER(cuGraphInstantiateWithFlags, &recording->executable, recording->graph, 0);
}

shunt_status cuda_record(struct cuda_recording *recording, struct cuda_call *calls, size_t count,
                         size_t repeats)
{
    TRY(DRIVER(cuGraphCreate, &recording->graph, 0));

    const shunt_status status = add_nodes(recording, calls, count, repeats);

    if (status != SHUNT_OK)
        cuda_recording_clear(recording);
    return status;
}

shunt_status cuda_recording_update(const struct cuda_recording *recording,
                                   const struct cuda_call *call)
{
    const CUDA_KERNEL_NODE_PARAMS parameters = node_parameters(call);

    return DRIVER(cuGraphExecKernelNodeSetParams, recording->executable, call->node, &parameters);
}

void cuda_recording_clear(struct cuda_recording *recording)
{
    if (recording->executable)
        cuda_driver.cuGraphExecDestroy(recording->executable);
    if (recording->graph)
        cuda_driver.cuGraphDestroy(recording->graph);
    *recording = (struct cuda_recording){0};
}
