#include "binding.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "call.h"
#include "gemm.h"

enum { RUNS_TO_RECORD = 8, LEAST_CALLS_TO_SPLIT = 24 };

struct cuda_binding {
    struct cuda_program *program;
    struct kit_binding *layout;
    size_t call_count;
    struct cuda_call *calls;
    size_t input_count;
    size_t output_count;
    CUdeviceptr *ports; /* the scratch, alarm, inputs and outputs that the calls point at */
    bool aimed;         /* whether they do */
    int direct_runs;
    size_t head_count; /* of the calls in the first recording; the second has any others */
    struct cuda_recording recordings[2];
};

static double cost_of(const struct cuda_program *program, const struct cuda_task *task,
                      const struct cuda_kernel *kernel, const shunt_shape *shape)
{
    return kit_variant_cost(program->kit, task->step, &program->device->dialect, kernel->variant,
                            shape);
}

static const struct cuda_kernel *pick(const struct cuda_program *program,
                                      const struct cuda_task *task, const shunt_shape *shape)
{
    const struct cuda_kernel *best = task->kernels;

    if (task->gemm)
        return gemm_pick(program, task, shape);
    for (size_t i = 1; i < task->kernel_count; i++)
        if (cost_of(program, task, &task->kernels[i], shape) < cost_of(program, task, best, shape))
            best = &task->kernels[i];
    return best;
}

static shunt_status prepare(struct cuda_binding *binding, const shunt_shape *shape,
                            uint64_t *scratch_bytes)
{
    const struct cuda_program *program = binding->program;
    const shunt_graph_info *graph = kit_host->graph_info(program->kit->graph);
    struct kit_sizer sizer = {.shape = shape};

    binding->input_count = graph->input_count;
    binding->output_count = graph->output_count;
    binding->ports = calloc(graph->input_count + graph->output_count + 2, sizeof *binding->ports);
    binding->calls = aligned_alloc(alignof(struct cuda_call),
                                   (program->task_count + 1) * sizeof *binding->calls);
    if (!binding->ports || !binding->calls)
        return cuda_out_of_memory();
    for (size_t i = 0; i < program->task_count; i++) {
        const struct cuda_task *task = &program->tasks[i];
        struct cuda_call *call = &binding->calls[binding->call_count++];

        TRY(cuda_call_prepare(call, program, task, pick(program, task, shape), &sizer));
        if (call->blocks == 0) {
            cuda_call_clear(call);
            binding->call_count--;
        }
    }
    /* A decoder's nodes change at each step. The device runs its head while the rest are updated.
     */
    binding->head_count = program->kit->decodes && binding->call_count >= LEAST_CALLS_TO_SPLIT
                              ? binding->call_count / 5
                              : binding->call_count;
    return kit_binding_create(program->kit, shape, &binding->layout, scratch_bytes);
}

shunt_status cuda_bind(void *program, const shunt_shape *shape, void **binding,
                       uint64_t *scratch_bytes)
{
    struct cuda_binding *created = calloc(1, sizeof *created);

    if (!created)
        return cuda_out_of_memory();
    created->program = program;

    const shunt_status status = prepare(created, shape, scratch_bytes);

    if (status == SHUNT_OK)
        *binding = created;
    else
        cuda_binding_destroy(created);
    return status;
}

void cuda_binding_destroy(struct cuda_binding *binding)
{
    if (binding->recordings->graph && cuda_enter(binding->program->device) == SHUNT_OK) {
        cuda_recording_clear(&binding->recordings[0]);
        cuda_recording_clear(&binding->recordings[1]);
        cuda_leave(SHUNT_OK);
    }
    for (size_t i = 0; i < binding->call_count; i++)
        cuda_call_clear(&binding->calls[i]);
    if (binding->layout)
        kit_binding_destroy(binding->layout);
    free(binding->calls);
    free(binding->ports);
    free(binding);
}

/* Stores the address, and says whether it is new. */
static bool remember(CUdeviceptr *known, shunt_buffer buffer)
{
    const bool moved = *known != cuda_address(buffer);

    *known = cuda_address(buffer);
    return moved;
}

static shunt_status refresh(struct cuda_binding *binding, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const struct cuda_recording *recording = &binding->recordings[i >= binding->head_count];
        struct cuda_call *call = &binding->calls[i];

        if (!call->stale)
            continue;
        TRY(cuda_call_refresh(call));
        if (recording->graph)
            TRY(cuda_recording_update(recording, call));
        call->stale = false;
    }
    return SHUNT_OK;
}

/* The graph keeps its nodes, so the same tasks must have work. */
shunt_status cuda_resize(void *bound, const shunt_shape *shape)
{
    struct cuda_binding *binding = bound;
    const struct cuda_program *program = binding->program;
    struct cuda_call *call = binding->calls;
    struct kit_sizer sizer = {.shape = shape};

    TRY(kit_binding_check(binding->layout, &sizer));
    for (size_t i = 0; i < program->task_count; i++) {
        const struct cuda_task *task = &program->tasks[i];
        const bool called = call < binding->calls + binding->call_count && call->task == task;
        bool changed = false;

        if (called)
            TRY(cuda_call_resize(call, &sizer, &changed));
        if (called ? call->blocks == 0 : kit_sizer_value(&sizer, task->kernels->code.groups) != 0)
            return kit_host->fail(SHUNT_ERROR_UNSUPPORTED, "this shape needs other kernels");
        if (changed)
            call->stale = true;
        call += called;
    }
    return SHUNT_OK;
}

/* Points the calls at this launch's memory. Those whose buffers moved become stale. */
static void aim(struct cuda_binding *binding, const shunt_launch *launch)
{
    CUdeviceptr *port = binding->ports;
    bool moved = remember(port++, launch->scratch);

    moved |= remember(port++, (shunt_buffer){kit_alarm_of(launch), 0});
    for (size_t i = 0; i < binding->input_count; i++)
        moved |= remember(port++, launch->inputs[i]);
    for (size_t i = 0; i < binding->output_count; i++)
        moved |= remember(port++, launch->outputs[i]);
    if (!moved && binding->aimed)
        return;
    for (struct cuda_call *call = binding->calls; call < binding->calls + binding->call_count;
         call++) {
        call->stale |= !binding->aimed;
        for (size_t i = 0; i < call->address_count; i++)
            call->stale |= remember(&call->addresses[i],
                                    kit_locate(binding->layout, launch, cuda_call_buffer(call, i)));
    }
    binding->aimed = true;
}

/* Recording costs about as much as RUNS_TO_RECORD replays save. So it waits for that many runs,
 * unless two come in a row, which promises more. */
static bool is_worth_recording(struct cuda_binding *binding)
{
    const bool repeats = atomic_exchange(&binding->program->latest, binding) == binding;

    if (binding->recordings->graph || binding->call_count < 2)
        return binding->recordings->graph;
    binding->direct_runs += binding->direct_runs < RUNS_TO_RECORD;
    return binding->direct_runs >= (repeats ? 2 : RUNS_TO_RECORD);
}

static shunt_status replay(struct cuda_binding *binding, size_t first, size_t end, CUstream stream)
{
    struct cuda_recording *recording = &binding->recordings[first > 0];

    TRY(refresh(binding, first, end));
    if (!recording->graph)
        TRY(cuda_record(recording, binding->calls + first, end - first, 1));
    return DRIVER(cuGraphLaunch, recording->executable, stream);
}

static shunt_status enqueue(struct cuda_binding *binding, const shunt_launch *launch)
{
    const shunt_scope *scope = binding->program->scope;
    CUstreamCaptureStatus capture;

    aim(binding, launch);
    TRY(DRIVER(cuStreamIsCapturing, launch->stream, &capture));

    /* A caller who is capturing a graph of their own needs the kernels themselves. */
    if (!is_worth_recording(binding) || capture != CU_STREAM_CAPTURE_STATUS_NONE) {
        for (size_t i = 0; i < binding->call_count; i++) {
            TRY(refresh(binding, i, i + 1));
            TRY(cuda_call_launch(&binding->calls[i], launch->stream, i > 0));
        }
        return SHUNT_OK;
    }
    if (!binding->recordings->graph)
        kit_host->count(scope, SHUNT_COUNT_RECORDINGS, 1);
    kit_host->count(scope, SHUNT_COUNT_REPLAYS, 1);
    TRY(replay(binding, 0, binding->head_count, launch->stream));
    return binding->head_count < binding->call_count
               ? replay(binding, binding->head_count, binding->call_count, launch->stream)
               : SHUNT_OK;
}

shunt_status cuda_run(void *binding, const shunt_launch *launch)
{
    struct cuda_binding *bound = binding;

    return ON_DEVICE(bound->program->device, enqueue(bound, launch));
}

/* Holds the stream while the host enqueues, so that no kernel's time includes a wait for it. */
static void hold_stream(void *binding)
{
    const long nanoseconds = (long)((struct cuda_binding *)binding)->call_count * 20000;

    nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
}

static shunt_status run_between_events(struct cuda_binding *binding, const shunt_launch *launch,
                                       CUevent *events)
{
    aim(binding, launch);
    TRY(refresh(binding, 0, binding->call_count));
    for (size_t i = 0; i <= binding->call_count; i++)
        TRY(DRIVER(cuEventCreate, &events[i], CU_EVENT_DEFAULT));
    TRY(DRIVER(cuLaunchHostFunc, launch->stream, hold_stream, binding));
    TRY(DRIVER(cuEventRecord, events[0], launch->stream));
    for (size_t i = 0; i < binding->call_count; i++) {
        TRY(cuda_call_launch(&binding->calls[i], launch->stream, false));
        TRY(DRIVER(cuEventRecord, events[i + 1], launch->stream));
    }
    return DRIVER(cuStreamSynchronize, launch->stream);
}

static shunt_status report_spans(const struct cuda_binding *binding, const CUevent *events,
                                 shunt_span_fn *span, void *user)
{
    float start = 0;

    for (size_t i = 0; i < binding->call_count; i++) {
        const struct cuda_task *task = binding->calls[i].task;
        char name[256];
        float end;

        TRY(DRIVER(cuEventElapsedTime, &end, events[0], events[i + 1]));
        snprintf(name, sizeof name, "%s%s%s", task->role ? task->role : "",
                 task->role ? " for " : "", task->step->label);
        span(user, name, start, end - start);
        start = end;
    }
    return SHUNT_OK;
}

static shunt_status profile(struct cuda_binding *binding, const shunt_launch *launch,
                            shunt_span_fn *span, void *user)
{
    CUevent *events = calloc(binding->call_count + 1, sizeof *events);

    if (!events)
        return cuda_out_of_memory();

    shunt_status status = run_between_events(binding, launch, events);

    if (status == SHUNT_OK)
        status = report_spans(binding, events, span, user);
    for (size_t i = 0; i <= binding->call_count && events[i]; i++)
        cuda_driver.cuEventDestroy(events[i]);
    free(events);
    return status;
}

shunt_status cuda_profile(void *binding, const shunt_launch *launch, shunt_span_fn *span,
                          void *user)
{
    struct cuda_binding *bound = binding;

    return ON_DEVICE(bound->program->device, profile(bound, launch, span, user));
}
