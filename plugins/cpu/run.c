/* Runs a binding's jobs: those of each slice, and then those of the whole batch. */
#include "binding.h"

#include <time.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

struct run {
    const struct cpu_binding *binding;
    const shunt_launch *launch;
    shunt_span_fn *span; /* may be NULL */
    void *user;
    double origin;
    shunt_status status; /* of the caller's thread, which alone reports and polls */
    atomic_bool stopped;
    atomic_bool bad_index;
};

struct crew {
    struct run *run;
    size_t thread; /* its first, which is 0 for the caller */
    bool alone;
    char **buffers;
    char *memory; /* its part of the scratch block */
    const struct job *job;
};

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

/* Subnormal numbers slow x86 multipliers many times over, so the heavy steps take them as zero. */
static void run_tasks(void *user, size_t thread, struct cpu_share *share)
{
    const struct crew *crew = user;
    const struct cpu_binding *binding = crew->run->binding;
    const struct job *job = crew->job;
    struct cpu_context context = {
        .kernels = binding->program->device->kernels,
        .bytes = binding->program->device->bytes,
        .buffers = crew->buffers,
        .scratch = address(crew->run->launch->scratch) + binding->threads_start +
                   (crew->thread + thread) * binding->thread_bytes,
        .kept = {-1, -1},
        .bad_index = &crew->run->bad_index,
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

static shunt_status run_job(struct crew *crew, char *shared)
{
    struct run *run = crew->run;
    const struct cpu_program *program = run->binding->program;
    const struct job *job = crew->job;
    const bool reports = crew->thread == 0;
    const double start = reports && run->span ? milliseconds() : 0;

    if (reports)
        TRY(shunt_launch_poll(run->launch));
    for (size_t i = 0; i < SHARED_BUFFERS; i++)
        crew->buffers[program->kit->buffer_count + i] = shared + job->shared_offsets[i];
    cpu_workers_run(crew->alone ? NULL : program->device->workers, job->tasks, run_tasks, crew);
    /* A step with indices is never sliced, so the caller runs it. */
    if (reports && run->bad_index)
        return kit_host->fail(SHUNT_ERROR_ARGUMENT, "an index is out of range in \"%s\"",
                              job->step->label);
    if (reports && run->span)
        run->span(run->user, job->step->label, start - run->origin, milliseconds() - start);
    return SHUNT_OK;
}

static void run_jobs(struct crew *crew, size_t count, char *shared)
{
    for (; count > 0 && !crew->run->stopped; count--, crew->job = crew->job->next) {
        const shunt_status status = run_job(crew, shared);

        if (status != SHUNT_OK) {
            crew->run->status = status;
            crew->run->stopped = true;
        }
    }
}

/* A crew at the first job, whose buffers are the whole batch's. */
static struct crew gather(struct run *run, size_t thread, bool alone)
{
    const struct cpu_binding *binding = run->binding;
    const size_t count = binding->program->kit->buffer_count;
    const struct crew crew = {
        .run = run,
        .thread = thread,
        .alone = alone,
        .buffers = binding->buffers + thread * (count + SHARED_BUFFERS),
        .memory =
            address(run->launch->scratch) + binding->crews_start + thread * binding->crew_bytes,
        .job = binding->jobs,
    };

    for (size_t i = 0; i < count; i++)
        crew.buffers[i] = address(kit_locate(binding->kit, run->launch, i));
    return crew;
}

static void run_slices(void *user, size_t thread, struct cpu_share *share)
{
    struct run *run = user;
    const struct cpu_binding *binding = run->binding;
    int64_t slice;

    while (cpu_share_take(share, &slice)) {
        struct crew crew = gather(run, thread, binding->slices.apart);

        for (size_t i = 0; i < binding->program->kit->buffer_count; i++) {
            const struct cpu_sliced_buffer *buffer = &binding->slices.buffers[i];

            if (buffer->is_local)
                crew.buffers[i] = crew.memory + buffer->offset;
            else if (buffer->pitch && crew.buffers[i])
                crew.buffers[i] += slice * buffer->pitch;
        }
        run_jobs(&crew, binding->sliced_jobs, crew.memory + binding->shared_start);
    }
}

shunt_status cpu_profile(void *bound, const shunt_launch *launch, shunt_span_fn *span, void *user)
{
    const struct cpu_binding *binding = bound;
    struct run run = {binding, launch, span, user, .origin = span ? milliseconds() : 0};

    if (binding->sliced_jobs)
        cpu_workers_run(binding->slices.apart ? binding->program->device->workers : NULL,
                        binding->slices.count, run_slices, &run);

    struct crew crew = gather(&run, 0, false);

    for (size_t i = 0; i < binding->sliced_jobs; i++)
        crew.job = crew.job->next;
    run_jobs(&crew, binding->job_count - binding->sliced_jobs, crew.memory);
    return run.status;
}

shunt_status cpu_run(void *binding, const shunt_launch *launch)
{
    return cpu_profile(binding, launch, NULL, NULL);
}
