/* The life of a segment: compile, bind and release. */
#include "binding.h"

#include <stdalign.h>
#include <stdlib.h>

#define TASKS_PER_THREAD 8
/* Multiplications that take about as long as handing a task to another core. */
#define LEAST_WORK 40000

struct allocation {
    struct allocation *next;
    alignas(max_align_t) char memory[];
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
    const int64_t threads = binder->threads;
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

/* Returns the bytes that the steps' threads share. */
static int64_t bind_range(struct cpu_binder *binder, const struct kit_step *steps, size_t first,
                          size_t end)
{
    struct cpu_binding *binding = binder->binding;
    int64_t shared_bytes = 0;

    for (size_t i = first; !binder->failed && i < end; i++) {
        binder->step = &steps[i];
        binder->weights = &binding->program->weights[i];
        binder->thread_bytes = binder->staged_bytes = 0;
        binder->staged_count = 0;
        bind_step(binder);
        binding->thread_bytes = cpu_max(binding->thread_bytes, binder->thread_bytes);
        shared_bytes = cpu_max(shared_bytes, binder->staged_bytes);
    }
    return shared_bytes;
}

static shunt_status bind_steps(struct cpu_binding *binding, const shunt_shape *shape,
                               uint64_t *scratch_bytes)
{
    const struct cpu_device *device = binding->program->device;
    const struct kit_program *kit = binding->program->kit;
    struct cpu_binder binder = {
        .device = device, .threads = device->threads, .shape = shape, .binding = binding};
    const struct cpu_slices *slices = &binding->slices;
    int64_t total = 0;

    binding->last_job = &binding->jobs;
    binding->slices = cpu_plan_slices(&binder, kit);

    const int64_t crews = slices->apart ? device->threads : 1;

    binding->buffers =
        cpu_allocate(&binder, (size_t)crews, (kit->buffer_count + SHARED_BUFFERS) * sizeof(char *));
    binder.threads = device->threads / crews;
    extend(&binder, &binding->crew_bytes, 1, 1, slices->local_bytes);
    binding->shared_start = extend(&binder, &binding->crew_bytes,
                                   bind_range(&binder, slices->steps, 0, slices->step_count), 1, 1);
    binding->sliced_jobs = binding->job_count;
    binder.threads = device->threads;

    const int64_t shared_bytes =
        bind_range(&binder, kit->steps, slices->step_count, kit->step_count);

    extend(&binder, &total, 1, 1, *scratch_bytes);

    /* The crews are done by the time that the other steps run, so those share their memory. */
    int64_t whole_end = total;

    extend(&binder, &whole_end, shared_bytes, 1, 1);
    binding->crews_start = extend(&binder, &total, crews, binding->crew_bytes, 1);
    total = cpu_max(total, whole_end);
    binding->threads_start = extend(&binder, &total, device->threads, binding->thread_bytes, 1);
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
