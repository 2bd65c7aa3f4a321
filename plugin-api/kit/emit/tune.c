/* Each round runs the whole sequence with every step's next kernel, so that a kernel is timed with
 * the caches as its neighbours leave them. */
#include "tune.h"

#include "kit/state.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RUNS = 2, MOST_SWEEPS = 12 };

/* A GPU that has been idle speeds up threefold under load, which would favour the later kernels. So
 * only a sweep that takes about as long as the one before it counts. */
static const double steady_within = 0.05;

struct trial {
    double milliseconds[KIT_MOST_VARIANTS];
    bool open; /* no kernel was chosen beforehand */
};

struct bench {
    struct kit_sequence *sequence;
    struct trial *trials; /* one for each step */
    size_t reported;      /* steps, in this run */
    double total_ms;      /* of this sweep */
    size_t port_count;
    shunt_buffer *ports;
    shunt_launch launch;
};

bool kit_tune_is_wanted(const struct kit_program *program)
{
    const shunt_graph_info *graph = kit_host->graph_info(program->graph);

    for (size_t i = 0; i < graph->value_count; i++) {
        const shunt_value_info *value = kit_host->value_info(graph->values[i]);

        for (size_t axis = 0; axis < value->rank; axis++)
            if (!shunt_dim_is_constant(value->dims[axis]))
                return false;
    }
    return strcmp(kit_host->option(program->scope, "dispatch.tune"), "load") == 0;
}

/* The first kernel's source holds the sizes. NULL if memory runs out, which only costs a search. */
static char *key_of(const struct kit_sequence *sequence, const struct kit_choices *choices)
{
    char *key;

    return asprintf(&key, "kit variant\n%s\n%s", sequence->compiler->identity,
                    choices->kernels->kernel.source) < 0
               ? NULL
               : key;
}

const struct kit_compiled *kit_tune_recall(const struct kit_sequence *sequence,
                                           const struct kit_choices *choices)
{
    const struct kit_compiled *winner = NULL;
    char *key = key_of(sequence, choices);
    void *stored;
    size_t bytes;

    if (key && kit_host->cache_read(sequence->program->scope, key, strlen(key), &stored, &bytes)) {
        for (size_t i = 0; i < choices->count && bytes == sizeof(int); i++)
            if (memcmp(stored, &choices->kernels[i].variant, bytes) == 0)
                winner = &choices->kernels[i];
        kit_host->cache_release(stored);
    }
    free(key);
    return winner;
}

static void note_time(void *user, const char *name, double start_ms, double duration_ms)
{
    struct bench *bench = user;
    const struct kit_choices *steps = bench->sequence->steps;

    (void)name;
    (void)start_ms;
    while (!steps[bench->reported].chosen->code)
        bench->reported++;

    const size_t step = bench->reported++;
    double *best = &bench->trials[step].milliseconds[steps[step].chosen - steps[step].kernels];

    bench->total_ms += duration_ms;
    *best = *best > 0 ? fmin(*best, duration_ms) : duration_ms;
}

static shunt_status allocate(const struct bench *bench, uint64_t bytes, shunt_buffer *buffer)
{
    const struct kit_compiler *compiler = bench->sequence->compiler;

    return compiler->backend->memory->allocate(
        compiler->device, (bytes / SHUNT_ALIGNMENT + 1) * SHUNT_ALIGNMENT, &buffer->handle);
}

/* Kernels clamp their indices, so whatever this memory holds will do for input. */
static shunt_status allocate_ports(struct bench *bench)
{
    const shunt_graph_info *graph = kit_host->graph_info(bench->sequence->program->graph);
    shunt_status status = SHUNT_OK;

    bench->ports = calloc(graph->input_count + graph->output_count, sizeof *bench->ports);
    if (!bench->ports)
        return kit_out_of_memory();
    bench->launch = (shunt_launch){.size = sizeof bench->launch,
                                   .inputs = bench->ports,
                                   .outputs = bench->ports + graph->input_count};
    for (size_t i = 0; i < graph->input_count + graph->output_count && status == SHUNT_OK; i++) {
        const shunt_value_info *value = kit_host->value_info(
            i < graph->input_count ? graph->inputs[i] : graph->outputs[i - graph->input_count]);
        uint64_t bytes = shunt_dtype_size(value->dtype);

        for (size_t axis = 0; axis < value->rank; axis++)
            bytes *= (uint64_t)value->dims[axis];
        status = allocate(bench, bytes, &bench->ports[i]);
        bench->port_count += status == SHUNT_OK;
    }
    return status;
}

static shunt_status run_round(struct bench *bench, size_t round)
{
    struct kit_sequence *sequence = bench->sequence;
    const shunt_backend *backend = sequence->compiler->backend;
    uint64_t scratch_bytes;
    void *binding;

    for (size_t i = 0; i < sequence->program->step_count; i++)
        if (bench->trials[i].open)
            sequence->steps[i].chosen =
                &sequence->steps[i].kernels[round % sequence->steps[i].count];

    shunt_status status = backend->bind(sequence, NULL, &binding, &scratch_bytes);

    if (status != SHUNT_OK)
        return status;
    if (!bench->launch.scratch.handle)
        status = allocate(bench, scratch_bytes, &bench->launch.scratch);
    for (int run = 0; run < RUNS && status == SHUNT_OK; run++) {
        bench->reported = 0;
        status = backend->profile(binding, &bench->launch, note_time, bench);
    }
    backend->release(sequence, binding);
    return status;
}

static void choose_winner(const struct bench *bench, size_t step)
{
    const struct kit_program *program = bench->sequence->program;
    struct kit_choices *choices = &bench->sequence->steps[step];
    const double *times = bench->trials[step].milliseconds;
    char *key = key_of(bench->sequence, choices);
    size_t best = 0;

    for (size_t i = 0; i < choices->count; i++) {
        kit_host->log(program->scope, SHUNT_LOG_DEBUG, "tuning %s, %lld rows: variant %d, %.2f us",
                      program->steps[step].label, (long long)program->steps[step].chain.rows,
                      choices->kernels[i].variant, times[i] * 1000);
        best = times[i] < times[best] ? i : best;
    }
    choices->chosen = &choices->kernels[best];
    if (key)
        kit_host->cache_write(program->scope, key, strlen(key), &choices->chosen->variant,
                              sizeof choices->chosen->variant);
    free(key);
}

static shunt_status run_sweep(struct bench *bench, size_t rounds)
{
    shunt_status status = SHUNT_OK;

    bench->total_ms = 0;
    for (size_t i = 0; i < bench->sequence->program->step_count; i++)
        memset(bench->trials[i].milliseconds, 0, sizeof bench->trials[i].milliseconds);
    for (size_t round = 0; round < rounds && status == SHUNT_OK; round++) {
        status = run_round(bench, round);
        kit_host->progress(bench->sequence->program->scope, "tuning kernels", round + 1, rounds);
    }
    return status;
}

static shunt_status search(struct bench *bench)
{
    const struct kit_program *program = bench->sequence->program;
    size_t rounds = 0;

    for (size_t i = 0; i < program->step_count; i++) {
        const struct kit_choices *choices = &bench->sequence->steps[i];

        bench->trials[i].open = !choices->chosen;
        if (!choices->chosen && choices->count > rounds)
            rounds = choices->count;
    }

    shunt_status status = rounds ? allocate_ports(bench) : SHUNT_OK;

    for (int sweep = 0; sweep < MOST_SWEEPS && status == SHUNT_OK; sweep++) {
        const double last_ms = bench->total_ms;

        status = run_sweep(bench, rounds);
        if (fabs(bench->total_ms - last_ms) <= steady_within * last_ms)
            break;
    }
    for (size_t i = 0; i < program->step_count && status == SHUNT_OK; i++)
        if (bench->trials[i].open)
            choose_winner(bench, i);
    return status;
}

shunt_status kit_tune(struct kit_sequence *sequence)
{
    const struct kit_compiler *compiler = sequence->compiler;
    struct bench bench = {.sequence = sequence,
                          .trials =
                              calloc(sequence->program->step_count + 1, sizeof *bench.trials)};
    const shunt_status status = bench.trials ? search(&bench) : kit_out_of_memory();

    if (bench.launch.scratch.handle)
        compiler->backend->memory->free(compiler->device, bench.launch.scratch.handle);
    for (size_t i = 0; i < bench.port_count; i++)
        compiler->backend->memory->free(compiler->device, bench.ports[i].handle);
    free(bench.ports);
    free(bench.trials);
    return status;
}
