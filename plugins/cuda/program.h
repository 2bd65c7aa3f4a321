/* A compiled segment: a list of tasks, each of which is one kernel launch. */
#ifndef SHUNT_CUDA_PROGRAM_H
#define SHUNT_CUDA_PROGRAM_H

#include "device.h"

/* The best matrix instructions that the device has and the settings allow. */
enum cuda_engine {
    CUDA_SCALAR,
    CUDA_MMA,
    CUDA_WGMMA,
};

/* How a matrix kernel divides its work. A tile has 64 * groups * strips rows. */
struct cuda_tile {
    int groups; /* sets of four warps that share a tile */
    int strips; /* of 64 rows, for each group */
    int columns;
    int teams;    /* tiles that a block has in hand at once */
    int resident; /* blocks that fit a multiprocessor */
    int split;    /* blocks that share a tile's depth */
};

struct cuda_kernel {
    struct kit_kernel code;
    int shared_bytes;
    struct cuda_tile tile;
    int variant; /* of one of the kit's kernels */
    CUfunction function;
};

struct cuda_task {
    const struct kit_step *step;
    const char *role;       /* what it prepares for the step's main task; NULL for that task */
    struct cuda_gemm *gemm; /* for a matrix kernel */
    size_t kernel_count;    /* a task that multiplies may have kernels for several sizes */
    struct cuda_kernel *kernels;
};

struct cuda_program {
    const struct cuda_device *device;
    const shunt_scope *scope;
    struct kit_program *kit;
    enum cuda_engine engine;
    bool tuning;
    size_t task_count;
    struct cuda_task *tasks;
    size_t module_count;
    CUmodule *modules;
    const void *_Atomic latest; /* the binding that ran last, which may be gone */
};

shunt_status cuda_program_create(void *device, const shunt_scope *scope, const shunt_graph *segment,
                                 void **program);
void cuda_program_destroy(struct cuda_program *program);

/* Appends a task with that many zeroed kernels, or returns NULL after a failure. */
struct cuda_task *cuda_task_add(struct cuda_program *program, const struct kit_step *step,
                                const char *role, size_t kernel_count);

/* Appends a task whose one kernel is the writer's, and frees the writer. */
shunt_status cuda_task_finish(struct cuda_program *program, const struct kit_step *step,
                              const char *role, struct kit_writer *writer, shunt_dim blocks,
                              int64_t threads);

extern const char cuda_hopper_source[];

/* Starts a kernel that uses tensor cores on operands of this dtype. */
struct kit_writer *cuda_tensor_writer(struct cuda_program *program, shunt_dtype dtype);

/* Whether a view can be read in 16-byte pieces along `axis`. */
bool cuda_view_is_wide(const struct cuda_program *program, const struct kit_view *view,
                       size_t axis);

/* A quantised matmul, on tensor cores. */
bool cuda_blocks_fit(const struct cuda_program *program, const struct kit_step *step);
shunt_status cuda_blocks_add(struct cuda_program *program, const struct kit_step *step);

/* Whether the matmul has a kernel for one row that applies its norm. */
bool cuda_stages_row(const struct cuda_program *program, const struct kit_step *step);

bool cuda_attention_fits(const struct cuda_program *program, const struct kit_step *step);
shunt_status cuda_attention_add(struct cuda_program *program, const struct kit_step *step);

/* Compiles every kernel, side by side or from the disk cache, and loads it. */
shunt_status cuda_build(struct cuda_program *program);

/* Of a matrix task whose sizes are fixed, keeps only the kernel that runs fastest. */
shunt_status cuda_tune(struct cuda_program *program);

#endif
