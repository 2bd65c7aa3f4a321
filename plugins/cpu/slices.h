/* The first layers of a convolutional network make more, for a batch, than the cache holds. So
 * those steps run on a slice of the batch at a time, and what only they use has the size of one
 * slice. */
#ifndef SHUNT_CPU_SLICES_H
#define SHUNT_CPU_SLICES_H

#include "program.h"

struct cpu_sliced_buffer {
    bool is_local;  /* every slice uses the same memory, and no other step does */
    int64_t offset; /* of that memory, in bytes */
    int64_t pitch;  /* bytes from one slice to the next */
};

struct cpu_slices {
    int64_t count;
    bool apart;        /* each thread takes whole slices, and so never waits for another */
    size_t step_count; /* the program's first; 0 where slicing gains nothing */
    const struct kit_step *steps; /* as they are for one slice */
    const struct cpu_sliced_buffer *buffers;
    uint64_t local_bytes;
};

struct cpu_slices cpu_plan_slices(struct cpu_binder *binder, const struct kit_program *program);

#endif
