#include "sequence.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static shunt_status out_of_memory(void)
{
    return kit_host->fail(SHUNT_ERROR_MEMORY, "memory ran out while preparing kernels");
}

static int compare_sources(const void *a, const void *b)
{
    const struct kit_compiled *first = a;
    const struct kit_compiled *second = b;

    return strcmp(first->kernel.source, second->kernel.source);
}

static void keep(void *step)
{
    (void)step;
}

static shunt_status compile_step(struct kit_sequence *sequence, size_t index, void **by_source)
{
    const struct kit_compiler *compiler = sequence->compiler;
    struct kit_program *program = sequence->program;
    struct kit_compiled *step = &sequence->steps[index];
    shunt_status status =
        kit_kernel_generate(program, &program->steps[index], &compiler->dialect, &step->kernel);

    if (status != SHUNT_OK || step->kernel.groups == 0)
        return status;

    struct kit_compiled *const *first = tsearch(step, by_source, compare_sources);

    if (!first)
        return out_of_memory();
    if (*first != step) {
        step->code = (*first)->code;
        return SHUNT_OK;
    }
    status = compiler->compile(compiler->device, program->scope, step->kernel.source, &step->code);
    if (status != SHUNT_OK)
        return kit_host->fail(status, "the kernel for \"%s\": %s", program->steps[index].label,
                              kit_host->message());
    step->owns_code = true;
    kit_host->count(program->scope, SHUNT_COUNT_COMPILES, 1);
    return SHUNT_OK;
}

shunt_status kit_sequence_create(const struct kit_compiler *compiler, const shunt_scope *scope,
                                 const shunt_graph *segment, struct kit_sequence **sequence)
{
    struct kit_program *program;
    shunt_status status = kit_program_create(scope, segment, &compiler->target, &program);

    if (status != SHUNT_OK)
        return status;

    struct kit_sequence *made = calloc(1, sizeof *made + program->step_count * sizeof *made->steps);
    void *by_source = NULL;

    if (!made) {
        kit_program_destroy(program);
        return out_of_memory();
    }
    made->compiler = compiler;
    made->program = program;
    for (size_t i = 0; i < program->step_count && status == SHUNT_OK; i++) {
        status = compile_step(made, i, &by_source);
        kit_host->progress(scope, "compiling kernels", i + 1, program->step_count);
    }
    tdestroy(by_source, keep);
    if (status == SHUNT_OK)
        *sequence = made;
    else
        kit_sequence_destroy(made);
    return status;
}

void kit_sequence_destroy(struct kit_sequence *sequence)
{
    for (size_t i = 0; i < sequence->program->step_count; i++) {
        if (sequence->steps[i].owns_code)
            sequence->compiler->release(sequence->steps[i].code);
        kit_kernel_clear(&sequence->steps[i].kernel);
    }
    kit_program_destroy(sequence->program);
    free(sequence);
}

shunt_status kit_calls_create(const struct kit_sequence *sequence, const shunt_shape *shape,
                              struct kit_calls **calls, uint64_t *scratch_bytes)
{
    const struct kit_program *program = sequence->program;
    struct kit_calls *made = calloc(1, sizeof *made + program->step_count * sizeof *made->steps);

    if (!made)
        return out_of_memory();
    made->sequence = sequence;

    shunt_status status = kit_binding_create(program, shape, &made->binding, scratch_bytes);

    for (size_t i = 0; i < program->step_count && status == SHUNT_OK; i++) {
        const struct kit_kernel *kernel = &sequence->steps[i].kernel;
        struct kit_call *call = &made->steps[i];

        call->sizes = calloc(kernel->size_count + 1, sizeof *call->sizes);
        status = call->sizes ? kit_kernel_bind(program, kernel, shape, call->sizes, &call->groups)
                             : out_of_memory();
    }
    if (status == SHUNT_OK)
        *calls = made;
    else
        kit_calls_destroy(made);
    return status;
}

void kit_calls_destroy(struct kit_calls *calls)
{
    for (size_t i = 0; i < calls->sequence->program->step_count; i++)
        free(calls->steps[i].sizes);
    if (calls->binding)
        kit_binding_destroy(calls->binding);
    free(calls);
}
