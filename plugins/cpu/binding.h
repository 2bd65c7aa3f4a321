/* A segment's jobs for one shape. */
#ifndef SHUNT_CPU_BINDING_H
#define SHUNT_CPU_BINDING_H

#include "slices.h"

#define SHARED_BUFFERS 2

struct cpu_program {
    const struct cpu_device *device;
    struct kit_program *kit;
    struct cpu_weights *weights; /* by step */
};

struct job {
    struct job *next;
    const struct kit_step *step;
    cpu_task_fn *run;
    const void *plan;
    int64_t tasks;
    int64_t shared_offsets[SHARED_BUFFERS];
};

/* A crew works on one slice at a time: it is all the threads or, with slices apart, each of them.
 * The scratch block holds the kit's buffers, each crew's part, and then each thread's. A crew's
 * part holds the buffers of its slice, and then the shared ones. */
struct cpu_binding {
    const struct cpu_program *program;
    struct kit_binding *kit;
    struct allocation *allocations;
    struct job *jobs;
    struct job **last_job;
    struct cpu_slices slices;
    size_t sliced_jobs; /* the first */
    size_t job_count;
    int64_t shared_offsets[SHARED_BUFFERS];
    int64_t crews_start;
    int64_t crew_bytes;
    int64_t shared_start; /* within a crew's part */
    int64_t threads_start;
    int64_t thread_bytes;
    char **buffers; /* each crew's table */
};

#endif
