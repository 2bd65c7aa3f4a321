#include "sequence.h"

#include "kit/parallel.h"
#include "kit/state.h"
#include "tune.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A kernel to compile. Sorted by source, so that the first of equal ones serves them all. */
struct job {
    struct kit_compiled *compiled;
    const char *label;
};

struct build {
    const struct kit_sequence *sequence;
    struct job *jobs;
};

static shunt_status check_bytes(const struct kit_compiler *compiler, double bytes)
{
    if (bytes > (double)compiler->target.max_buffer_bytes)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                              "a tensor of %.0f bytes is past this device's limit of %" PRIu64
                              " for one buffer",
                              bytes, compiler->target.max_buffer_bytes);
    return SHUNT_OK;
}

static shunt_status supports_value(const struct kit_compiler *compiler, const shunt_graph *graph,
                                   const shunt_value *value)
{
    const shunt_value_info *info = kit_host->value_info(value);
    double least_elements = 1;

    for (size_t axis = 0; axis < info->rank; axis++) {
        int64_t lowest;
        int64_t highest;

        kit_host->dim_bounds(graph, info->dims[axis], &lowest, &highest);
        least_elements *= lowest > 0 ? (double)lowest : 0;
    }
    if (least_elements > INT32_MAX)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                              "a tensor has more elements than 32-bit indices reach");
    return check_bytes(compiler, least_elements * (double)shunt_dtype_size(info->dtype));
}

/* The node's inputs, then its outputs. An input may be NULL. */
static const shunt_value *value_at(const shunt_node_info *info, size_t index)
{
    return index < info->input_count ? info->inputs[index]
                                     : info->outputs[index - info->input_count];
}

shunt_status kit_sequence_supports(const struct kit_compiler *compiler, const shunt_graph *graph,
                                   const shunt_node *node)
{
    const shunt_node_info *info = kit_host->node_info(node);
    size_t buffers = info->op == SHUNT_OP_GATHER; /* the alarm, which a scatter can do without */

    TRY(kit_supports(graph, node));
    for (size_t i = 0; i < info->input_count + info->output_count; i++) {
        if (!value_at(info, i))
            continue;
        TRY(supports_value(compiler, graph, value_at(info, i)));
        buffers++;
    }
    /* A concat's operands are written one at a time. */
    if (info->op != SHUNT_OP_CONCAT && buffers > compiler->target.max_buffers)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED, "this device binds only %zu buffers at once",
                              compiler->target.max_buffers);
    return SHUNT_OK;
}

bool kit_node_touches(const shunt_node *node, shunt_dtype dtype)
{
    const shunt_node_info *info = kit_host->node_info(node);

    for (size_t i = 0; i < info->input_count + info->output_count; i++)
        if (value_at(info, i) && kit_host->value_info(value_at(info, i))->dtype == dtype)
            return true;
    return false;
}

static shunt_status write_step(struct kit_sequence *sequence, size_t index, bool tuning)
{
    const struct kit_dialect *dialect = &sequence->compiler->dialect;
    const struct kit_step *step = &sequence->program->steps[index];
    struct kit_choices *choices = &sequence->steps[index];
    shunt_status status = SHUNT_OK;
    int variants[KIT_MOST_VARIANTS];

    choices->count = kit_variants_choose(sequence->program, step, dialect, tuning, variants);
    for (size_t i = 0; i < choices->count && status == SHUNT_OK; i++) {
        choices->kernels[i].variant = variants[i];
        status = kit_kernel_generate(sequence->program, step, dialect, variants[i],
                                     &choices->kernels[i].kernel);
    }
    if (choices->count == 1)
        choices->chosen = choices->kernels;
    else if (tuning && status == SHUNT_OK)
        choices->chosen = kit_tune_recall(sequence, choices);
    return status;
}

static int compare_jobs(const void *a, const void *b)
{
    const struct kit_kernel *first = &((const struct job *)a)->compiled->kernel;
    const struct kit_kernel *second = &((const struct job *)b)->compiled->kernel;

    return first->resizable != second->resizable ? first->resizable - second->resizable
                                                 : strcmp(first->source, second->source);
}

static shunt_status compile_job(void *user, size_t index)
{
    const struct build *build = user;
    const struct kit_compiler *compiler = build->sequence->compiler;
    const shunt_scope *scope = build->sequence->program->scope;
    const struct job *job = &build->jobs[index];

    if (index > 0 && compare_jobs(job - 1, job) == 0)
        return SHUNT_OK;

    const shunt_status status =
        compiler->compile(compiler->device, scope, &job->compiled->kernel, &job->compiled->code);

    if (status != SHUNT_OK)
        return kit_host->fail(status, "the kernel for \"%s\": %s", job->label, kit_host->message());
    job->compiled->owns_code = true;
    kit_host->count(scope, SHUNT_COUNT_COMPILES, 1);
    return SHUNT_OK;
}

static shunt_status compile_kernels(struct kit_sequence *sequence)
{
    const struct kit_program *program = sequence->program;
    struct job *jobs = calloc(program->step_count * KIT_MOST_VARIANTS + 1, sizeof *jobs);
    size_t count = 0;

    if (!jobs)
        return kit_out_of_memory();
    for (size_t i = 0; i < program->step_count; i++) {
        struct kit_choices *choices = &sequence->steps[i];

        for (struct kit_compiled *at = choices->kernels; at < choices->kernels + choices->count;
             at++)
            if (at->kernel.groups != 0 && (!choices->chosen || choices->chosen == at))
                jobs[count++] = (struct job){at, program->steps[i].label};
    }
    qsort(jobs, count, sizeof *jobs, compare_jobs);

    const shunt_status status = kit_parallel(program->scope, "compiling kernels", count,
                                             compile_job, &(struct build){sequence, jobs});

    for (size_t i = 1; i < count && status == SHUNT_OK; i++)
        if (!jobs[i].compiled->owns_code)
            jobs[i].compiled->code = jobs[i - 1].compiled->code;
    free(jobs);
    return status;
}

static bool takes_norm(const void *user, const struct kit_step *matmul)
{
    const struct kit_sequence *sequence = user;

    return sequence->compiler->target.max_buffers >= KIT_MOST_STEP_BUFFERS + 2 &&
           kit_streams_one_row(sequence->program, matmul, &sequence->compiler->dialect);
}

shunt_status kit_sequence_create(const struct kit_compiler *compiler, const shunt_scope *scope,
                                 const shunt_graph *segment, struct kit_sequence **sequence)
{
    struct kit_target target = compiler->target;
    struct kit_program *program;

    target.attention_tasks = kit_attention_tasks(&compiler->dialect);

    shunt_status status = kit_program_create(scope, segment, &target, &program);

    if (status != SHUNT_OK)
        return status;

    struct kit_sequence *made = calloc(1, sizeof *made + program->step_count * sizeof *made->steps);
    const bool tuning = kit_tune_is_wanted(program);

    if (!made) {
        kit_program_destroy(program);
        return kit_out_of_memory();
    }
    made->compiler = compiler;
    made->program = program;
    if (!tuning)
        kit_fold_norms(program, takes_norm, made);
    for (size_t i = 0; i < program->step_count && status == SHUNT_OK; i++)
        status = write_step(made, i, tuning);
    if (status == SHUNT_OK)
        status = compile_kernels(made);
    if (status == SHUNT_OK && tuning)
        status = kit_tune(made);
    if (status == SHUNT_OK)
        *sequence = made;
    else
        kit_sequence_destroy(made);
    return status;
}

void kit_sequence_destroy(struct kit_sequence *sequence)
{
    for (size_t i = 0; i < sequence->program->step_count; i++) {
        for (size_t k = 0; k < sequence->steps[i].count; k++) {
            struct kit_compiled *compiled = &sequence->steps[i].kernels[k];

            if (compiled->owns_code)
                sequence->compiler->release(sequence->compiler->device, compiled->code);
            kit_kernel_clear(&compiled->kernel);
        }
    }
    kit_program_destroy(sequence->program);
    free(sequence);
}

static const struct kit_compiled *pick(const struct kit_sequence *sequence, size_t index,
                                       const shunt_shape *shape)
{
    const struct kit_choices *choices = &sequence->steps[index];
    const struct kit_compiled *best = choices->kernels;
    double least = INFINITY;

    if (choices->chosen)
        return choices->chosen;
    for (size_t i = 0; i < choices->count; i++) {
        const double cost =
            kit_variant_cost(sequence->program, &sequence->program->steps[index],
                             &sequence->compiler->dialect, choices->kernels[i].variant, shape);

        if (cost < least) {
            best = &choices->kernels[i];
            least = cost;
        }
    }
    return best;
}

static shunt_status add_call(struct kit_calls *calls, size_t index, struct kit_sizer *sizer)
{
    const struct kit_program *program = calls->sequence->program;
    struct kit_call call = {.step = &program->steps[index],
                            .compiled = pick(calls->sequence, index, sizer->shape)};
    const struct kit_kernel *kernel = &call.compiled->kernel;

    call.sizes = calloc(kernel->size_count + 1, sizeof *call.sizes);

    shunt_status status = call.sizes
                              ? kit_kernel_bind(program, kernel, sizer, call.sizes, &call.groups)
                              : kit_out_of_memory();

    for (size_t i = 0; i < kernel->argument_count && status == SHUNT_OK; i++)
        status = check_bytes(calls->sequence->compiler,
                             (double)kit_buffer_bytes(calls->binding, kernel->arguments[i].buffer));
    call.most_groups = call.groups;
    if (status == SHUNT_OK && call.groups > 0)
        calls->items[calls->count++] = call;
    else
        free(call.sizes);
    return status;
}

shunt_status kit_calls_create(const struct kit_sequence *sequence, const shunt_shape *shape,
                              struct kit_calls **calls, uint64_t *scratch_bytes)
{
    const struct kit_program *program = sequence->program;
    struct kit_calls *made = calloc(1, sizeof *made + program->step_count * sizeof *made->items);
    struct kit_sizer sizer = {.shape = shape};

    if (!made)
        return kit_out_of_memory();
    made->sequence = sequence;

    shunt_status status = kit_binding_create(program, shape, &made->binding, scratch_bytes);

    for (size_t i = 0; i < program->step_count && status == SHUNT_OK; i++)
        status = add_call(made, i, &sizer);
    if (status == SHUNT_OK)
        *calls = made;
    else
        kit_calls_destroy(made);
    return status;
}

shunt_status kit_calls_resize(struct kit_calls *calls, const shunt_shape *shape)
{
    const struct kit_program *program = calls->sequence->program;
    struct kit_call *call = calls->items;
    struct kit_sizer sizer = {.shape = shape};

    TRY(kit_binding_check(calls->binding, &sizer));
    for (size_t i = 0; i < program->step_count; i++) {
        const struct kit_kernel *first = &calls->sequence->steps[i].kernels->kernel;
        bool fits;

        if (call < calls->items + calls->count && call->step == &program->steps[i]) {
            TRY(kit_kernel_resize(&call->compiled->kernel, &sizer, call->sizes, &call->groups,
                                  &call->resized));
            /* A norm that ceases to run leaves its work to other variants of its matmuls. */
            fits = call->groups <= call->most_groups && (call->groups || !call->step->norm.folded);
            call++;
        } else {
            fits = kit_sizer_value(&sizer, first->groups) == 0;
        }
        if (!fits)
            return kit_host->fail(SHUNT_ERROR_UNSUPPORTED, "a step has outgrown the binding");
    }
    return SHUNT_OK;
}

void kit_calls_destroy(struct kit_calls *calls)
{
    for (size_t i = 0; i < calls->count; i++)
        free(calls->items[i].sizes);
    if (calls->binding)
        kit_binding_destroy(calls->binding);
    free(calls);
}
