#include "program.h"

#include <stdlib.h>
#include <string.h>

#include "gemm.h"
#include "kit/quantised.h"

static const char tensor_core_source[] = {
#include "plugins/cuda/kernels/tensor_core.cu.inc"
};

/* A matmul takes the most: one for each of four ranges of rows, or for three and an operand. */
enum { TASKS_PER_STEP = 4 };

struct cuda_task *cuda_task_add(struct cuda_program *program, const struct kit_step *step,
                                const char *role, size_t kernel_count)
{
    struct cuda_kernel *kernels = calloc(kernel_count, sizeof *kernels);

    if (!kernels) {
        cuda_out_of_memory();
        return NULL;
    }
    program->tasks[program->task_count] = (struct cuda_task){
        .step = step, .role = role, .kernel_count = kernel_count, .kernels = kernels};
    return &program->tasks[program->task_count++];
}

shunt_status cuda_task_finish(struct cuda_program *program, const struct kit_step *step,
                              const char *role, struct kit_writer *writer, shunt_dim blocks,
                              int64_t threads)
{
    struct kit_kernel code;

    TRY(kit_writer_finish(writer, blocks, threads, &code));

    struct cuda_task *task = cuda_task_add(program, step, role, 1);

    if (!task) {
        kit_kernel_clear(&code);
        return SHUNT_ERROR_MEMORY;
    }
    task->kernels->code = code;
    return SHUNT_OK;
}

struct kit_writer *cuda_tensor_writer(struct cuda_program *program, shunt_dtype dtype)
{
    struct kit_writer *writer = kit_writer_create(program->kit, &program->device->dialect);

    kit_write(writer, "#define OPERAND \"%s\"\n#define ELEMENT %s\n",
              dtype == SHUNT_F32 ? "tf32" : shunt_dtype_name(dtype),
              dtype == SHUNT_F32 ? "float" : "unsigned short");
    kit_write(writer, "#define TYPE %s\n", shunt_dtype_name(dtype));
    kit_define(writer, "ELEMENT_BYTES", (shunt_dim)shunt_dtype_size(dtype));
    kit_write(writer, "%s", tensor_core_source);
    return writer;
}

bool cuda_view_is_wide(const struct cuda_program *program, const struct kit_view *view, size_t axis)
{
    return kit_view_is_vector(program->kit, view, axis, 16 / kit_dtype_bytes(view->dtype));
}

static bool takes_norm(const void *user, const struct kit_step *matmul)
{
    const struct cuda_program *program = user;

    return cuda_blocks_fit(program, matmul) || cuda_gemm_fits(program, matmul)
               ? cuda_stages_row(program, matmul)
               : kit_streams_one_row(program->kit, matmul, &program->device->dialect);
}

static shunt_status add_step(struct cuda_program *program, const struct kit_step *step)
{
    if (cuda_blocks_fit(program, step))
        return cuda_blocks_add(program, step);
    if (cuda_gemm_fits(program, step))
        return cuda_gemm_add(program, step);
    if (cuda_attention_fits(program, step))
        return cuda_attention_add(program, step);

    const struct kit_dialect *dialect = &program->device->dialect;
    int variants[KIT_MOST_VARIANTS];
    const size_t count = kit_variants_choose(program->kit, step, dialect, false, variants);
    /* Decoding and prefill share a step, and no one kernel suits both. */
    struct cuda_task *task =
        cuda_task_add(program, step, NULL, kit_can_stream(program->kit, step) ? count : 1);

    if (!task)
        return SHUNT_ERROR_MEMORY;
    for (size_t i = 0; i < task->kernel_count; i++) {
        task->kernels[i].variant = variants[i];
        TRY(kit_kernel_generate(program->kit, step, dialect, variants[i], &task->kernels[i].code));
    }
    return SHUNT_OK;
}

static enum cuda_engine choose_engine(const struct cuda_device *device, const shunt_scope *scope)
{
    const char *allowed = kit_host->option(scope, "tensor_cores");

    if (device->capability < 80 || strcmp(allowed, "off") == 0)
        return CUDA_SCALAR;
    return device->capability == 90 && strcmp(allowed, "auto") == 0 ? CUDA_WGMMA : CUDA_MMA;
}

static shunt_status compile(struct cuda_program *program, const shunt_graph *segment)
{
    /* 400 pointers leave room for the sizes in the 4 KB that a kernel's arguments may take. */
    const struct kit_target target = {.channels_last_from = 8,
                                      .merge_matmuls = true,
                                      .max_buffers = 400,
                                      .attention_tasks =
                                          kit_attention_tasks(&program->device->dialect)};

    TRY(kit_program_create(program->scope, segment, &target, &program->kit));
    kit_fold_norms(program->kit, takes_norm, program);
    program->tasks = calloc(program->kit->step_count * TASKS_PER_STEP + 1, sizeof *program->tasks);
    if (!program->tasks)
        return cuda_out_of_memory();
    for (size_t i = 0; i < program->kit->step_count; i++)
        TRY(add_step(program, &program->kit->steps[i]));
    TRY(ON_DEVICE(program->device, cuda_build(program)));
    return program->tuning ? ON_DEVICE(program->device, cuda_tune(program)) : SHUNT_OK;
}

shunt_status cuda_program_create(void *device, const shunt_scope *scope, const shunt_graph *segment,
                                 void **program)
{
    struct cuda_program *created = calloc(1, sizeof *created);

    if (!created)
        return cuda_out_of_memory();
    created->device = device;
    created->scope = scope;
    created->engine = choose_engine(device, scope);
    created->tuning = strcmp(kit_host->option(scope, "dispatch.tune"), "load") == 0;

    const shunt_status status = compile(created, segment);

    if (status == SHUNT_OK)
        *program = created;
    else
        cuda_program_destroy(created);
    return status;
}

void cuda_program_destroy(struct cuda_program *program)
{
    if (program->module_count && cuda_enter(program->device) == SHUNT_OK) {
        for (size_t i = 0; i < program->module_count; i++)
            cuda_driver.cuModuleUnload(program->modules[i]);
        cuda_leave(SHUNT_OK);
    }
    for (size_t i = 0; i < program->task_count; i++) {
        struct cuda_task *task = &program->tasks[i];

        for (size_t k = 0; k < task->kernel_count; k++)
            kit_kernel_clear(&task->kernels[k].code);
        free(task->kernels);
        free(task->gemm);
    }
    if (program->kit)
        kit_program_destroy(program->kit);
    free(program->modules);
    free(program->tasks);
    free(program);
}
