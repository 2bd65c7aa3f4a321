/* Runs on the caller's own CUDA memory and stream, while addresses and shapes change. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "devices/gpu.h"

enum { WIDTH = 64, MOST_ROWS = 300, SLOT_BYTES = MOST_ROWS * WIDTH * 2 * 2 + 256, SLOTS = 6 };
enum { THREADS = 8 };

static struct trial trial;
static shunt_model *on_gpu;
static shunt_model *on_reference;
static shunt_context *context;
static CUdeviceptr memory;
static CUstream stream;

/* Calls the driver as an application would. */
#define QUOTE(name) #name
#define CUDA(name, ...)                                                                            \
    do {                                                                                           \
        void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), QUOTE(name));                       \
        __typeof__(name) *function;                                                                \
        memcpy(&function, &symbol, sizeof function);                                               \
        if (function(__VA_ARGS__) != CUDA_SUCCESS)                                                 \
            tap_bail("%s failed", #name);                                                          \
    } while (0)

/* Three kernels, of which the first and the last read the input. */
static void build(void)
{
    require(shunt_graph_create(context, &trial.graph));

    const shunt_dim rows = shunt_graph_symbol(trial.graph, "rows", 0, INT64_MAX);
    operand x = input(&trial, SHUNT_F16, DIMS(rows, WIDTH));
    operand y =
        node(&trial, SHUNT_OP_MATMUL, ON(x, constant(&trial, SHUNT_F16, DIMS(WIDTH, WIDTH))), NULL);

    y = node(&trial, SHUNT_OP_LAYER_NORM, ON(y, NULL, NULL),
             WITH(INTS("axis", 1), FLOATS("epsilon", 1e-5)));
    y = node(&trial, SHUNT_OP_MATMUL, ON(y, constant(&trial, SHUNT_F16, DIMS(WIDTH, WIDTH))), NULL);
    expect(&trial, node(&trial, SHUNT_OP_ADD, ON(y, x), NULL), MATCH_SUMS, "y");
    on_gpu = compile_for(context, &trial, "cuda");
    on_reference = compile_for(context, &trial, "reference");
}

/* One run's data: seeded input on the host, and a slot each for input and output on the GPU. */
struct job {
    int64_t dims[2];
    shunt_tensor host;
    shunt_tensor input;
    shunt_tensor output;
};

static shunt_tensor in_slot(const struct job *job, int slot)
{
    shunt_tensor tensor = job->host;

    tensor.device = "cuda:0";
    memcpy(&tensor.data, &memory, sizeof memory);
    tensor.offset = (uint64_t)slot * SLOT_BYTES;
    return tensor;
}

static void prepare(struct job *job, uint64_t seed, int64_t rows, int from, int to)
{
    *job = (struct job){.dims = {rows, WIDTH}};
    job->host = make_tensor(&seed, SHUNT_F16, 2, job->dims, FILL_PLAIN);
    job->input = in_slot(job, from);
    job->output = in_slot(job, to);
}

static void upload(const struct job *job)
{
    require(shunt_tensor_copy(context, &job->input, &job->host));
}

static void start(shunt_session *session, const struct job *job)
{
    require(shunt_session_bind_input(session, "x0", &job->input));
    require(shunt_session_bind_output(session, trial.outputs->name, &job->output));
    require(shunt_session_start(session));
}

/* Also frees the job. */
static bool is_right(struct job *job)
{
    shunt_session *session;

    require(shunt_session_create(on_reference, &session));
    require(shunt_session_bind_input(session, "x0", &job->host));
    require(shunt_session_run(session));
    require(shunt_tensor_copy(context, &job->host, &job->output));

    const bool right =
        tensors_match(&job->host, shunt_session_output(session, trial.outputs->name), MATCH_SUMS);

    shunt_session_destroy(session);
    free(job->host.data);
    return right;
}

static bool run_prepared(shunt_session *session, struct job *job)
{
    upload(job);
    start(session, job);
    require(shunt_session_wait(session));
    return is_right(job);
}

static bool run(shunt_session *session, uint64_t seed, int64_t rows, int from, int to)
{
    struct job job;

    prepare(&job, seed, rows, from, to);
    return run_prepared(session, &job);
}

static uint64_t count_of(shunt_counter counter)
{
    return shunt_context_counter(context, counter);
}

static uint64_t cold_work(void)
{
    return count_of(SHUNT_COUNT_UPLOADS) + count_of(SHUNT_COUNT_DOWNLOADS) +
           count_of(SHUNT_COUNT_DEVICE_COPIES) + count_of(SHUNT_COUNT_ALLOCATIONS) +
           count_of(SHUNT_COUNT_COMPILES) + count_of(SHUNT_COUNT_BINDS) +
           count_of(SHUNT_COUNT_RECORDINGS);
}

static void check_addresses(shunt_session *session)
{
    struct job jobs[SLOTS / 2];
    bool right = true;

    for (int seed = 0; seed < 3; seed++)
        right &= run(session, seed, 70, 0, 1);
    tap_ok(right && count_of(SHUNT_COUNT_REPLAYS) == 2, "a replay reads new values");
    for (int i = 0; i < SLOTS / 2; i++) {
        prepare(&jobs[i], 10 + i, 70, 2 * i + 1, 2 * i);
        upload(&jobs[i]);
    }

    const uint64_t before = cold_work();

    for (int i = 0; i < SLOTS / 2; i++)
        start(session, &jobs[i]);
    CUDA(cuStreamSynchronize, stream);
    tap_ok(cold_work() == before, "warm runs at new addresses copy, allocate and record nothing");
    right = true;
    for (int i = 0; i < SLOTS / 2; i++)
        right &= is_right(&jobs[i]);
    tap_ok(right, "runs in flight on the caller's stream each keep their own addresses");
}

static void check_shapes(shunt_session *session)
{
    static const int64_t lengths[] = {1, MOST_ROWS, 70, 1, 129, 1, MOST_ROWS, 0, 70};
    const uint64_t compiles = count_of(SHUNT_COUNT_COMPILES);
    bool right = true;

    for (int i = 0; i < (int)COUNT(lengths); i++)
        right &= run(session, 20 + i, lengths[i], i % SLOTS, (i + 3) % SLOTS);
    tap_ok(right, "shapes that come and go give the right results");
    tap_ok(count_of(SHUNT_COUNT_COMPILES) == compiles, "new shapes compile nothing");
}

static void check_layouts(shunt_session *session)
{
    struct job job;

    prepare(&job, 30, 70, 0, 1);
    job.input.offset += 2;
    job.output.offset += 6;
    tap_ok(run_prepared(session, &job), "memory may be aligned to its elements alone");
    prepare(&job, 31, 70, 0, 1);
    job.input.strides = (const int64_t[]){1, 75};
    job.output.strides = (const int64_t[]){2 * WIDTH - 8, 1};
    tap_ok(run_prepared(session, &job), "inputs and outputs may be strided");
    tap_ok(run(session, 32, 70, 2, 2), "the output may overwrite the input");
}

static void *run_sessions(void *verdict)
{
    shunt_session *session;
    shunt_tensor *own[2];
    bool right = true;

    require(shunt_session_create(on_gpu, &session));
    for (int i = 0; i < 2; i++)
        require(shunt_tensor_create(context, "cuda:0", SHUNT_F16, 2, (int64_t[]){MOST_ROWS, WIDTH},
                                    &own[i]));
    for (int i = 0; i < 12; i++) {
        struct job job;

        prepare(&job, *(uint64_t *)verdict * 100 + i, 40 + i % 3 * 100, 0, 0);
        job.input.data = own[0]->data;
        job.output.data = own[1]->data;
        right &= run_prepared(session, &job);
    }
    shunt_session_destroy(session);
    shunt_tensor_destroy(own[0]);
    shunt_tensor_destroy(own[1]);
    *(uint64_t *)verdict = right;
    return NULL;
}

static void check_threads(void)
{
    pthread_t threads[THREADS];
    uint64_t verdicts[THREADS];
    bool right = true;

    for (int i = 0; i < THREADS; i++) {
        verdicts[i] = i;
        if (pthread_create(&threads[i], NULL, run_sessions, &verdicts[i]) != 0)
            tap_bail("cannot start a thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        right &= verdicts[i];
    }
    tap_ok(right, "threads with no CUDA context of their own share one model");
}

int main(void)
{
    shunt_session *session;
    CUcontext primary;

    context = gpu_context("cuda");
    build();
    CUDA(cuDevicePrimaryCtxRetain, &primary, 0);
    CUDA(cuCtxPushCurrent, primary);
    CUDA(cuMemAlloc, &memory, (size_t)SLOTS * SLOT_BYTES);
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    require(shunt_session_create(on_gpu, &session));
    require(shunt_session_set_stream(session, "cuda:0", stream));

    check_addresses(session);
    check_shapes(session);
    check_layouts(session);
    check_threads();

    shunt_session_destroy(session);
    CUDA(cuStreamDestroy, stream);
    CUDA(cuMemFree, memory);
    shunt_model_destroy(on_gpu);
    shunt_model_destroy(on_reference);
    trial_end(&trial);
    shunt_context_destroy(context);
    return tap_done();
}
