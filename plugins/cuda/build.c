/* From source to loaded kernels. Equal sources are compiled once, on all of the host's cores. */
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kit/parallel.h"
#include "program.h"

struct job {
    struct cuda_kernel **kernels; /* all with one source */
    size_t kernel_count;
    void *binary;
    size_t bytes;
    bool cached;
};

struct build {
    struct cuda_program *program;
    char target[32];
    bool portable; /* the GPU is newer than NVRTC, so the driver finishes the compilation */
    size_t job_count;
    struct job *jobs;
};

static shunt_status check(nvrtcResult result)
{
    return result == NVRTC_SUCCESS ? SHUNT_OK
                                   : kit_host->fail(SHUNT_ERROR_BACKEND, "NVRTC failed: %s",
                                                    nvrtcGetErrorString(result));
}

static shunt_status choose_target(struct build *build)
{
    const int capability = build->program->device->capability;
    int count;
    int newest = 0;

    TRY(check(nvrtcGetNumSupportedArchs(&count)));

    int *known = calloc((size_t)count, sizeof *known);

    if (!known)
        return cuda_out_of_memory();
    if (nvrtcGetSupportedArchs(known) == NVRTC_SUCCESS)
        for (int i = 0; i < count && known[i] <= capability; i++)
            newest = known[i];
    free(known);
    if (!newest)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                              "this NVRTC no longer compiles for compute capability %d.%d",
                              capability / 10, capability % 10);
    build->portable = newest != capability;
    snprintf(build->target, sizeof build->target, "-arch=%s_%d%s",
             build->portable ? "compute" : "sm", newest, capability == 90 ? "a" : "");
    return SHUNT_OK;
}

static shunt_status report_log(nvrtcProgram unit, nvrtcResult result)
{
    size_t bytes;

    TRY(check(nvrtcGetProgramLogSize(unit, &bytes)));

    char *log = calloc(bytes + 1, 1);

    if (!log)
        return cuda_out_of_memory();
    nvrtcGetProgramLog(unit, log);
    kit_host->fail(SHUNT_ERROR_BACKEND, "%s: %s", nvrtcGetErrorString(result), log);
    free(log);
    return SHUNT_ERROR_BACKEND;
}

static shunt_status translate(const struct build *build, nvrtcProgram unit, struct job *job)
{
    const char *options[] = {
        build->target,
        "-std=c++17",
#if CUDA_VERSION >= 12090
        "--no-cache", /* NVRTC's own, in the user's home, would ignore shunt's settings */
#endif
    };
    const nvrtcResult result = nvrtcCompileProgram(unit, sizeof options / sizeof *options, options);

    if (result != NVRTC_SUCCESS)
        return report_log(unit, result);
    TRY(check((build->portable ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(unit, &job->bytes)));
    job->binary = malloc(job->bytes);
    if (!job->binary)
        return cuda_out_of_memory();
    return check((build->portable ? nvrtcGetPTX : nvrtcGetCUBIN)(unit, job->binary));
}

static shunt_status compile(const struct build *build, struct job *job)
{
    nvrtcProgram unit;

    TRY(check(nvrtcCreateProgram(&unit, job->kernels[0]->code.source, "kernel.cu", 0, NULL, NULL)));

    const shunt_status status = translate(build, unit, job);

    nvrtcDestroyProgram(&unit);
    return status;
}

static shunt_status obtain(void *user, size_t index)
{
    const struct build *build = user;
    struct job *job = &build->jobs[index];
    const shunt_scope *scope = build->program->scope;
    shunt_status status = SHUNT_OK;
    int major;
    int minor;
    char *key;

    TRY(check(nvrtcVersion(&major, &minor)));
    if (asprintf(&key, "cuda kernel, NVRTC %d.%d %s\n%s", major, minor, build->target,
                 job->kernels[0]->code.source) < 0)
        return cuda_out_of_memory();
    job->cached = kit_host->cache_read(scope, key, strlen(key), &job->binary, &job->bytes);
    if (!job->cached)
        status = compile(build, job);
    if (!job->cached && status == SHUNT_OK)
        kit_host->cache_write(scope, key, strlen(key), job->binary, job->bytes);
    free(key);
    return status;
}

static shunt_status load(struct cuda_program *program, const struct job *job)
{
    CUmodule *module = &program->modules[program->module_count];
    CUfunction function;

    TRY(DRIVER(cuModuleLoadData, module, job->binary));
    program->module_count++;
    TRY(DRIVER(cuModuleGetFunction, &function, *module, KIT_ENTRY));
    if (job->kernels[0]->shared_bytes)
        TRY(DRIVER(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                   job->kernels[0]->shared_bytes));
    for (size_t i = 0; i < job->kernel_count; i++)
        job->kernels[i]->function = function;
    kit_host->count(program->scope, SHUNT_COUNT_COMPILES, 1);
    return SHUNT_OK;
}

static int compare_sources(const void *a, const void *b)
{
    return strcmp((*(struct cuda_kernel *const *)a)->code.source,
                  (*(struct cuda_kernel *const *)b)->code.source);
}

static shunt_status run_jobs(struct build *build, struct cuda_kernel **kernels)
{
    struct cuda_program *program = build->program;
    size_t count = 0;

    for (size_t i = 0; i < program->task_count; i++)
        for (size_t k = 0; k < program->tasks[i].kernel_count; k++)
            kernels[count++] = &program->tasks[i].kernels[k];
    qsort(kernels, count, sizeof *kernels, compare_sources);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_sources(&kernels[i - 1], &kernels[i]) != 0)
            build->jobs[build->job_count++].kernels = &kernels[i];
        build->jobs[build->job_count - 1].kernel_count++;
    }
    TRY(choose_target(build));
    TRY(kit_parallel(program->scope, "compiling CUDA kernels", build->job_count, obtain, build));
    for (size_t i = 0; i < build->job_count; i++)
        TRY(load(program, &build->jobs[i]));
    return SHUNT_OK;
}

shunt_status cuda_build(struct cuda_program *program)
{
    size_t room = 1;

    for (size_t i = 0; i < program->task_count; i++)
        room += program->tasks[i].kernel_count;

    struct cuda_kernel **kernels = calloc(room, sizeof *kernels);
    struct build build = {.program = program, .jobs = calloc(room, sizeof *build.jobs)};

    program->modules = calloc(room, sizeof *program->modules);

    const shunt_status status = kernels && build.jobs && program->modules
                                    ? run_jobs(&build, kernels)
                                    : cuda_out_of_memory();

    for (size_t i = 0; i < build.job_count; i++)
        (build.jobs[i].cached ? kit_host->cache_release : free)(build.jobs[i].binary);
    free(build.jobs);
    free(kernels);
    return status;
}
