/* The life of a segment: compile, bind, run and release. */
#include "slices.h"

#include <stdalign.h>
#include <stdlib.h>
#include <time.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#define SHARED_BUFFERS 2
#define TASKS_PER_THREAD 8
/* Multiplications that take about as long as handing a task to another core. */
#define LEAST_WORK 40000

struct cpu_program {
    const struct cpu_device *device;
    struct kit_program *kit;
    struct cpu_weights *weights; /* by step */
};

struct allocation {
    struct allocation *next;
    alignas(max_align_t) char memory[];
};

struct job {
    struct job *next;
    const struct kit_step *step;
    cpu_task_fn *run;
    const void *plan;
    int64_t tasks;
    int64_t shared_offsets[SHARED_BUFFERS];
};

/* The scratch block holds the kit's buffers, those of a slice, the shared ones, and then each
 * thread's part. */
struct cpu_binding {
    const struct cpu_program *program;
    struct kit_binding *kit;
    struct allocation *allocations;
    struct job *jobs;
    struct job **last_job;
    struct cpu_slices slices;
    size_t sliced_jobs; /* the first */
    size_t job_count;
    int64_t slice_start;
    int64_t shared_offsets[SHARED_BUFFERS];
    int64_t shared_start;
    int64_t threads_start;
    int64_t thread_bytes;
    char **buffers;
    char *scratch;
    const struct job *running;
    atomic_bool bad_index;
};

void *cpu_allocate(struct cpu_binder *binder, size_t count, size_t size)
{
    struct allocation *allocation = NULL;
    size_t bytes;

    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < PTRDIFF_MAX)
        allocation = calloc(1, sizeof *allocation + bytes);
    if (!allocation) {
        binder->failed = true;
        return NULL;
    }
    allocation->next = binder->binding->allocations;
    binder->binding->allocations = allocation;
    return allocation->memory;
}

static int64_t extend(struct cpu_binder *binder, int64_t *total, int64_t count, int64_t width,
                      size_t size)
{
    const int64_t offset = *total;
    int64_t bytes;

    if (__builtin_mul_overflow(count, width, &bytes) ||
        __builtin_mul_overflow(bytes, size, &bytes) ||
        __builtin_add_overflow(bytes, offset, &bytes) ||
        __builtin_add_overflow(bytes, SHUNT_ALIGNMENT, &bytes))
        binder->failed = true;
    else /* The gap keeps equal blocks from falling in the same cache sets. */
        *total = bytes / SHUNT_ALIGNMENT * SHUNT_ALIGNMENT;
    return offset;
}

int64_t cpu_reserve(struct cpu_binder *binder, int64_t count, int64_t width, size_t size)
{
    return extend(binder, &binder->thread_bytes, count, width, size);
}

size_t cpu_reserve_shared(struct cpu_binder *binder, int64_t count, int64_t width)
{
    binder->binding->shared_offsets[binder->staged_count] =
        extend(binder, &binder->staged_bytes, count, width, sizeof(float));
    return binder->binding->program->kit->buffer_count + binder->staged_count++;
}

void cpu_add_job(struct cpu_binder *binder, cpu_task_fn *run, const void *plan, int64_t tasks)
{
    struct cpu_binding *binding = binder->binding;
    struct job *job = tasks > 0 ? cpu_allocate(binder, 1, sizeof *job) : NULL;

    if (!job)
        return;
    *job = (struct job){.step = binder->step, .run = run, .plan = plan, .tasks = tasks};
    for (size_t i = 0; i < binder->staged_count; i++)
        job->shared_offsets[i] = binding->shared_offsets[i];
    *binding->last_job = job;
    binding->last_job = &job->next;
    binding->job_count++;
}

int64_t cpu_piece(int64_t total, int64_t most, int64_t unit)
{
    const int64_t units = cpu_max(cpu_ceil_div(total, unit), 1);

    return cpu_ceil_div(units, cpu_ceil_div(units, cpu_max(cpu_ceil_div(most, unit), 1))) * unit;
}

int64_t cpu_tasks_wanted(const struct cpu_binder *binder, double work)
{
    const int64_t threads = binder->device->threads;
    const int64_t most = threads > 1 ? threads * TASKS_PER_THREAD : 1;

    return work / LEAST_WORK < (double)most ? (int64_t)(work / LEAST_WORK) + 1 : most;
}

/* Uploads the constants that the step reads as they are. */
static shunt_status upload_constants(struct kit_program *kit, const struct kit_step *step,
                                     bool packed)
{
    shunt_status status = SHUNT_OK;

    for (size_t i = 0; !status && i < step->operand_count; i++)
        if (i == 0 || ((i != 1 || !packed) && !kit_step_is_blocked(step)))
            status = kit_upload(kit, step->operands[i].buffer);
    for (size_t i = 0; !status && i < step->chain.term_count; i++) {
        const struct kit_term *term = &step->chain.terms[i];

        if (term->kind == KIT_LOAD || term->kind == KIT_GATHER)
            status = kit_upload(kit, term->view.buffer);
    }
    return status;
}

static shunt_status prepare_steps(struct cpu_program *program)
{
    struct kit_program *kit = program->kit;
    shunt_status status = SHUNT_OK;

    program->weights = calloc(kit->step_count + 1, sizeof *program->weights);
    if (!program->weights)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "no memory for %zu steps", kit->step_count);
    for (size_t i = 0; !status && i < kit->step_count; i++) {
        const struct kit_step *step = &kit->steps[i];
        struct cpu_weights *weights = &program->weights[i];

        weights->buffer = KIT_NO_BUFFER;
        if (step->kind == KIT_MATMUL || step->kind == KIT_CONV)
            status = cpu_pack_weights(program->device, kit, step, weights);
        if (!status)
            status = upload_constants(kit, step, weights->buffer != KIT_NO_BUFFER);
        kit_host->progress(kit->scope, "packing weights", i + 1, kit->step_count);
    }
    return status;
}

shunt_status cpu_compile(void *device, const shunt_scope *scope, const shunt_graph *segment,
                         void **compiled)
{
    const int64_t threads = ((const struct cpu_device *)device)->threads;
    const struct kit_target target = {.channels_last_from = 1,
                                      .attention_tasks = threads > 1 ? 2 * threads : 1};
    struct cpu_program *program = calloc(1, sizeof *program);

    if (!program)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "no memory for a program");
    program->device = device;
    shunt_status status = kit_program_create(scope, segment, &target, &program->kit);
    if (!status)
        status = prepare_steps(program);
    if (status)
        cpu_release(program, NULL);
    else
        *compiled = program;
    return status;
}

static void bind_step(struct cpu_binder *binder)
{
    static void (*const by_method[])(struct cpu_binder *) = {
        [CPU_PRODUCT] = cpu_bind_product,
        [CPU_DEPTHWISE] = cpu_bind_window,
        [CPU_WINOGRAD_2] = cpu_bind_winograd,
        [CPU_WINOGRAD_4] = cpu_bind_winograd,
        [CPU_INTEGER_PRODUCT] = cpu_bind_integer_product,
        [CPU_INTEGER_DEPTHWISE] = cpu_bind_integer_depthwise,
        [CPU_BLOCKED] = cpu_bind_blocked,
    };
    const struct kit_step *step = binder->step;
    const struct kit_chain *chain = &step->chain;

    if (step->kind == KIT_ATTENTION)
        cpu_bind_attention(binder);
    else if (step->kind == KIT_NODE)
        cpu_bind_node(binder);
    else if (!cpu_value(binder, chain->batches) || !cpu_value(binder, chain->rows) ||
             (step->kind != KIT_ROWS && !cpu_value(binder, chain->columns)))
        return;
    else if (step->kind == KIT_MAP || step->kind == KIT_ROWS)
        cpu_bind_chain_step(binder);
    else if (step->kind == KIT_POOL)
        cpu_bind_window(binder);
    else
        by_method[binder->weights->method](binder);
}

static shunt_status bind_steps(struct cpu_binding *binding, const shunt_shape *shape,
                               uint64_t *scratch_bytes)
{
    const struct cpu_program *program = binding->program;
    const struct kit_program *kit = program->kit;
    struct cpu_binder binder = {.device = program->device, .shape = shape, .binding = binding};
    int64_t shared_bytes = 0;
    int64_t total = 0;

    binding->last_job = &binding->jobs;
    binding->buffers = cpu_allocate(&binder, kit->buffer_count + SHARED_BUFFERS, sizeof(char *));
    binding->slices = cpu_plan_slices(&binder, kit);
    for (size_t i = 0; !binder.failed && i < kit->step_count; i++) {
        const bool sliced = i < binding->slices.step_count;

        binder.step = sliced ? &binding->slices.steps[i] : &kit->steps[i];
        binder.weights = &program->weights[i];
        binder.thread_bytes = binder.staged_bytes = 0;
        binder.staged_count = 0;
        bind_step(&binder);
        if (sliced)
            binding->sliced_jobs = binding->job_count;
        binding->thread_bytes = cpu_max(binding->thread_bytes, binder.thread_bytes);
        shared_bytes = cpu_max(shared_bytes, binder.staged_bytes);
    }
    extend(&binder, &total, 1, 1, *scratch_bytes);
    binding->slice_start = extend(&binder, &total, 1, 1, binding->slices.local_bytes);
    binding->shared_start = extend(&binder, &total, shared_bytes, 1, 1);
    binding->threads_start =
        extend(&binder, &total, program->device->threads, binding->thread_bytes, 1);
    if (binder.failed)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "no memory to prepare a segment for this shape");
    *scratch_bytes = (uint64_t)total;
    return SHUNT_OK;
}

shunt_status cpu_bind(void *compiled, const shunt_shape *shape, void **bound,
                      uint64_t *scratch_bytes)
{
    struct cpu_binding *binding = calloc(1, sizeof *binding);

    if (!binding)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "no memory for a binding");
    binding->program = compiled;
    shunt_status status =
        kit_binding_create(binding->program->kit, shape, &binding->kit, scratch_bytes);
    if (!status)
        status = bind_steps(binding, shape, scratch_bytes);
    if (status)
        cpu_release(compiled, binding);
    else
        *bound = binding;
    return status;
}

/* Subnormal numbers slow x86 multipliers many times over, so the heavy steps take them as zero. */
static void run_tasks(void *user, size_t thread, struct cpu_share *share)
{
    struct cpu_binding *binding = user;
    const struct job *job = binding->running;
    struct cpu_context context = {
        .kernels = binding->program->device->kernels,
        .bytes = binding->program->device->bytes,
        .buffers = binding->buffers,
        .scratch = binding->scratch + binding->threads_start + thread * binding->thread_bytes,
        .kept = {-1, -1},
        .bad_index = &binding->bad_index,
    };
    int64_t task;

#if defined(__x86_64__)
    const enum kit_step_kind kind = job->step->kind;
    const unsigned flush_inputs_and_results = 0x8040;
    const unsigned before = _mm_getcsr();
    const bool heavy = kind == KIT_MATMUL || kind == KIT_CONV || kind == KIT_ATTENTION;

    _mm_setcsr(_MM_MASK_MASK | (heavy ? flush_inputs_and_results : 0));
#endif
    while (cpu_share_take(share, &task))
        job->run(job->plan, &context, task);
#if defined(__x86_64__)
    _mm_setcsr(before);
#endif
}

static char *address(shunt_buffer buffer)
{
    return buffer.handle ? (char *)buffer.handle + buffer.offset : NULL;
}

static double milliseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

struct runner {
    struct cpu_binding *binding;
    const shunt_launch *launch;
    shunt_span_fn *span; /* may be NULL */
    void *user;
    double origin;
    const struct job *next;
};

static shunt_status run_jobs(struct runner *runner, size_t count)
{
    struct cpu_binding *binding = runner->binding;
    const size_t buffer_count = binding->program->kit->buffer_count;

    for (; count > 0; count--, runner->next = runner->next->next) {
        const struct job *job = runner->next;
        const double start = runner->span ? milliseconds() : 0;

        TRY(shunt_launch_poll(runner->launch));
        for (size_t i = 0; i < SHARED_BUFFERS; i++)
            binding->buffers[buffer_count + i] =
                binding->scratch + binding->shared_start + job->shared_offsets[i];
        binding->running = job;
        cpu_workers_run(binding->program->device->workers, job->tasks, run_tasks, binding);
        if (atomic_exchange(&binding->bad_index, false))
            return kit_host->fail(SHUNT_ERROR_ARGUMENT, "an index is out of range in \"%s\"",
                                  job->step->label);
        if (runner->span)
            runner->span(runner->user, job->step->label, start - runner->origin,
                         milliseconds() - start);
    }
    return SHUNT_OK;
}

static void locate_buffers(struct cpu_binding *binding, const shunt_launch *launch)
{
    for (size_t i = 0; i < binding->program->kit->buffer_count; i++)
        binding->buffers[i] = address(kit_locate(binding->kit, launch, i));
}

static void move_to_slice(struct cpu_binding *binding, int64_t slice)
{
    for (size_t i = 0; i < binding->program->kit->buffer_count; i++) {
        const struct cpu_sliced_buffer *buffer = &binding->slices.buffers[i];

        if (buffer->is_local)
            binding->buffers[i] = binding->scratch + binding->slice_start + buffer->offset;
        else if (buffer->pitch && binding->buffers[i])
            binding->buffers[i] += slice * buffer->pitch;
    }
}

shunt_status cpu_profile(void *bound, const shunt_launch *launch, shunt_span_fn *span, void *user)
{
    struct cpu_binding *binding = bound;
    struct runner runner = {binding, launch, span, user, span ? milliseconds() : 0, binding->jobs};

    binding->scratch = address(launch->scratch);
    for (int64_t slice = 0; binding->sliced_jobs && slice < binding->slices.count; slice++) {
        locate_buffers(binding, launch);
        move_to_slice(binding, slice);
        runner.next = binding->jobs;
        TRY(run_jobs(&runner, binding->sliced_jobs));
    }
    locate_buffers(binding, launch);
    return run_jobs(&runner, binding->job_count - binding->sliced_jobs);
}

shunt_status cpu_run(void *binding, const shunt_launch *launch)
{
    return cpu_profile(binding, launch, NULL, NULL);
}

void cpu_release(void *compiled, void *bound)
{
    struct cpu_program *program = compiled;
    struct cpu_binding *binding = bound;

    if (!binding) {
        if (program->kit)
            kit_program_destroy(program->kit);
        free(program->weights);
        free(program);
        return;
    }
    while (binding->allocations) {
        struct allocation *allocation = binding->allocations;

        binding->allocations = allocation->next;
        free(allocation);
    }
    if (binding->kit)
        kit_binding_destroy(binding->kit);
    free(binding);
}
