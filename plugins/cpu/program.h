/* Compiling packs a segment's weights. Binding turns each of its steps into jobs for one shape, and
 * a job is a number of independent tasks. */
#ifndef SHUNT_CPU_PROGRAM_H
#define SHUNT_CPU_PROGRAM_H

#include "kernels/bytes.h"
#include "kit/quantised.h"
#include "workers.h"

#include <stdatomic.h>

struct cpu_device {
    const struct cpu_kernels *kernels;
    const struct cpu_byte_kernels *bytes;
    struct cpu_workers *workers;
    int64_t threads;
};

enum cpu_method {
    CPU_PRODUCT,
    CPU_DEPTHWISE,
    CPU_WINOGRAD_2,
    CPU_WINOGRAD_4,
    CPU_INTEGER_PRODUCT,
    CPU_INTEGER_DEPTHWISE,
    CPU_BLOCKED,
};

/* How a matmul or conv is computed, and its weights in the form for that. */
struct cpu_weights {
    enum cpu_method method;
    size_t buffer; /* KIT_NO_BUFFER if they are not constant, or are blocks */
    enum cpu_dots dots;
    struct kit_blocks blocks;
};

/* What a thread has during one job. */
struct cpu_context {
    const struct cpu_kernels *kernels;
    const struct cpu_byte_kernels *bytes;
    char *const *buffers;
    char *scratch; /* this thread's own */
    /* Name what an earlier task left in the scratch, to save making it again. They start at -1. */
    int64_t kept[2];
    atomic_bool *bad_index;
};

typedef void cpu_task_fn(const void *plan, struct cpu_context *context, int64_t task);

/* Gathers one step's jobs. A failure sticks to it, so a step checks only what it dereferences. */
struct cpu_binder {
    const struct cpu_device *device;
    int64_t threads; /* that will share the step */
    const shunt_shape *shape;
    const struct kit_step *step;
    const struct cpu_weights *weights;
    struct cpu_binding *binding;
    int64_t thread_bytes;
    int64_t staged_bytes;
    size_t staged_count;
    bool failed;
};

/* Zeroed memory that lives as long as the binding, or NULL. */
void *cpu_allocate(struct cpu_binder *binder, size_t count, size_t size);
/* Room for `count` lines of `width` elements in each thread's scratch; returns its offset. */
int64_t cpu_reserve(struct cpu_binder *binder, int64_t count, int64_t width, size_t size);
/* Likewise for f32 that the step's threads share; returns a buffer. A step may have two. */
size_t cpu_reserve_shared(struct cpu_binder *binder, int64_t count, int64_t width);
void cpu_add_job(struct cpu_binder *binder, cpu_task_fn *run, const void *plan, int64_t tasks);

/* The length of the pieces, each a multiple of `unit`, that cut `total` evenly and are no longer
 * than `most` rounded up to a unit. */
int64_t cpu_piece(int64_t total, int64_t most, int64_t unit);
/* How many tasks keep the threads evenly busy with about this many multiplications. */
int64_t cpu_tasks_wanted(const struct cpu_binder *binder, double work);

void cpu_bind_chain_step(struct cpu_binder *binder);
void cpu_bind_product(struct cpu_binder *binder);
void cpu_bind_winograd(struct cpu_binder *binder);
void cpu_bind_window(struct cpu_binder *binder);
void cpu_bind_attention(struct cpu_binder *binder);
void cpu_bind_attention_parts(struct cpu_binder *binder);
void cpu_bind_attention_merge(struct cpu_binder *binder);
void cpu_bind_integer_product(struct cpu_binder *binder);
void cpu_bind_integer_depthwise(struct cpu_binder *binder);
void cpu_bind_blocked(struct cpu_binder *binder);
void cpu_bind_node(struct cpu_binder *binder);

/* Chooses the method of a matmul or conv, and packs its weights if they are constant. */
shunt_status cpu_pack_weights(const struct cpu_device *device, struct kit_program *program,
                              const struct kit_step *step, struct cpu_weights *weights);
shunt_status cpu_pack_integers(const struct cpu_device *device, struct kit_program *program,
                               const struct kit_step *step, struct cpu_weights *weights);

/* The backend's entries. */
shunt_status cpu_compile(void *device, const shunt_scope *scope, const shunt_graph *segment,
                         void **compiled);
shunt_status cpu_bind(void *compiled, const shunt_shape *shape, void **bound,
                      uint64_t *scratch_bytes);
shunt_status cpu_run(void *binding, const shunt_launch *launch);
shunt_status cpu_profile(void *bound, const shunt_launch *launch, shunt_span_fn *span, void *user);
void cpu_release(void *compiled, void *bound);

static inline int64_t cpu_value(const struct cpu_binder *binder, shunt_dim dim)
{
    return shunt_dim_is_constant(dim) ? dim : kit_host->dim_value(binder->shape, dim);
}

static inline int64_t cpu_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t cpu_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t cpu_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b > 0);
}

#endif
