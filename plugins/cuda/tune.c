/* Times the candidate kernels of matrix tasks on the device, and remembers the winners on disk. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"
#include "gemm.h"

enum { REPEATS = 8, TRIALS = 4 };

struct bench {
    struct cuda_program *program;
    CUstream stream;
    CUevent start;
    CUevent end;
    CUdeviceptr memory;
    uint64_t memory_bytes;
};

static uint64_t buffer_bytes(const struct bench *bench, const struct cuda_call *call, size_t index)
{
    const struct kit_buffer *buffer = &bench->program->kit->buffers[cuda_call_buffer(call, index)];
    const uint64_t bytes = (uint64_t)buffer->elements * shunt_dtype_size(buffer->dtype);

    return (bytes + SHUNT_ALIGNMENT - 1) / SHUNT_ALIGNMENT * SHUNT_ALIGNMENT;
}

/* Gives the call memory of the bench's own, so that timing touches nothing that a run uses. */
static shunt_status furnish(struct bench *bench, struct cuda_call *call)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < call->address_count; i++)
        bytes += buffer_bytes(bench, call, i);
    if (bytes > bench->memory_bytes) {
        if (bench->memory)
            cuda_driver.cuMemFree(bench->memory);
        bench->memory = 0;
        TRY(DRIVER(cuMemAlloc, &bench->memory, bytes));
        bench->memory_bytes = bytes;
        /* A small normal number in every float format. */
        TRY(DRIVER(cuMemsetD8Async, bench->memory, 0x2d, bytes, bench->stream));
    }
    bytes = 0;
    for (size_t i = 0; i < call->address_count; i++) {
        call->addresses[i] = bench->memory + bytes;
        bytes += buffer_bytes(bench, call, i);
    }
    return cuda_call_refresh(call);
}

static shunt_status replay(const struct bench *bench, CUgraphExec executable, double *microseconds)
{
    *microseconds = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        float milliseconds;

        /* The first replay keeps the device busy while the timed one is enqueued. */
        TRY(DRIVER(cuGraphLaunch, executable, bench->stream));
        TRY(DRIVER(cuEventRecord, bench->start, bench->stream));
        TRY(DRIVER(cuGraphLaunch, executable, bench->stream));
        TRY(DRIVER(cuEventRecord, bench->end, bench->stream));
        TRY(DRIVER(cuStreamSynchronize, bench->stream));
        TRY(DRIVER(cuEventElapsedTime, &milliseconds, bench->start, bench->end));
        *microseconds = fmin(*microseconds, milliseconds * 1000.0 / REPEATS);
    }
    return SHUNT_OK;
}

static shunt_status time_kernel(struct bench *bench, const struct cuda_task *task,
                                const struct cuda_kernel *kernel, double *microseconds)
{
    struct cuda_recording recording = {0};
    struct cuda_call call;
    shunt_status status =
        cuda_call_prepare(&call, bench->program, task, kernel, &(struct kit_sizer){0});

    if (status == SHUNT_OK)
        status = furnish(bench, &call);
    if (status == SHUNT_OK)
        status = cuda_record(&recording, &call, 1, REPEATS);
    if (status == SHUNT_OK)
        status = replay(bench, recording.executable, microseconds);
    cuda_recording_clear(&recording);
    cuda_call_clear(&call);
    return status;
}

static shunt_status race(struct bench *bench, const struct cuda_task *task,
                         struct cuda_tile *winner)
{
    const struct kit_chain *chain = task->gemm->chain;
    double best = INFINITY;

    for (size_t i = 0; i < task->kernel_count; i++) {
        const struct cuda_tile *tile = &task->kernels[i].tile;
        double microseconds = INFINITY;

        TRY(time_kernel(bench, task, &task->kernels[i], &microseconds));
        kit_host->log(bench->program->scope, SHUNT_LOG_DEBUG,
                      "tuning %s: rows %lld, columns %lld, blocks %lld; groups %d, strips %d, "
                      "columns %d, teams %d, resident %d, split %d: %.2f us",
                      task->step->label, (long long)chain->rows, (long long)chain->columns,
                      (long long)task->gemm->blocks, tile->groups, tile->strips, tile->columns,
                      tile->teams, tile->resident, tile->split, microseconds);
        if (microseconds < best) {
            best = microseconds;
            *winner = *tile;
        }
    }
    return SHUNT_OK;
}

/* A winner is kept under the source of the model's own first choice, which holds the sizes. */
static shunt_status find_winner(struct bench *bench, const struct cuda_task *task,
                                struct cuda_tile *winner)
{
    const struct cuda_program *program = bench->program;
    shunt_status status = SHUNT_OK;
    void *stored = NULL;
    size_t bytes = 0;
    char *key;

    if (asprintf(&key, "cuda tile, %s\n%s", program->device->description,
                 task->kernels->code.source) < 0)
        return cuda_out_of_memory();

    const bool hit = kit_host->cache_read(program->scope, key, strlen(key), &stored, &bytes);

    if (hit && bytes == sizeof *winner) {
        memcpy(winner, stored, bytes);
    } else {
        status = race(bench, task, winner);
        if (status == SHUNT_OK)
            kit_host->cache_write(program->scope, key, strlen(key), winner, sizeof *winner);
    }
    if (hit)
        kit_host->cache_release(stored);
    free(key);
    return status;
}

static void keep_only(struct cuda_task *task, const struct cuda_tile *winner)
{
    for (size_t i = 1; i < task->kernel_count; i++) {
        struct cuda_kernel loser = task->kernels[i];

        if (memcmp(&loser.tile, winner, sizeof *winner) == 0) {
            loser = task->kernels[0];
            task->kernels[0] = task->kernels[i];
        }
        kit_kernel_clear(&loser.code);
    }
    task->kernel_count = 1;
}

static bool is_timeable(const struct cuda_program *program, const struct cuda_task *task)
{
    if (task->kernel_count < 2 || !task->gemm || !gemm_is_fixed(task->gemm))
        return false;

    const struct kit_kernel *code = &task->kernels->code;
    const struct kit_view a = gemm_a_view(task->gemm);

    for (size_t i = 0; i < code->argument_count; i++)
        if (!shunt_dim_is_constant(program->kit->buffers[code->arguments[i].buffer].elements))
            return false;
    return code->size_count == 0 && code->groups > 0 && kit_view_is_fixed(&a) &&
           shunt_dim_is_constant(program->kit->buffers[a.buffer].elements);
}

static shunt_status tune_tasks(struct bench *bench)
{
    struct cuda_program *program = bench->program;

    TRY(DRIVER(cuStreamCreate, &bench->stream, CU_STREAM_NON_BLOCKING));
    TRY(DRIVER(cuEventCreate, &bench->start, CU_EVENT_DEFAULT));
    TRY(DRIVER(cuEventCreate, &bench->end, CU_EVENT_DEFAULT));
    for (size_t i = 0; i < program->task_count; i++) {
        struct cuda_task *task = &program->tasks[i];
        struct cuda_tile winner = task->kernels->tile;

        if (is_timeable(program, task)) {
            TRY(find_winner(bench, task, &winner));
            keep_only(task, &winner);
        }
        kit_host->progress(program->scope, "tuning CUDA kernels", i + 1, program->task_count);
    }
    return SHUNT_OK;
}

shunt_status cuda_tune(struct cuda_program *program)
{
    struct bench bench = {.program = program};
    const shunt_status status = tune_tasks(&bench);

    if (bench.memory)
        cuda_driver.cuMemFree(bench.memory);
    if (bench.end)
        cuda_driver.cuEventDestroy(bench.end);
    if (bench.start)
        cuda_driver.cuEventDestroy(bench.start);
    if (bench.stream)
        cuda_driver.cuStreamDestroy(bench.stream);
    return status;
}
