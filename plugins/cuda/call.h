/* One kernel with its arguments, ready to launch, and a list of them as a CUDA graph. */
#ifndef SHUNT_CUDA_CALL_H
#define SHUNT_CUDA_CALL_H

#include <stdalign.h>

#include "program.h"

/* All functions here but those that prepare, resize and clear a call need the device's context. */
struct cuda_call {
    CUtensorMap map; /* how a Hopper matrix kernel reads A */
    const struct cuda_program *program;
    const struct cuda_task *task;
    const struct cuda_kernel *kernel;
    int64_t blocks;
    size_t address_count;
    CUdeviceptr *addresses; /* the kernel's buffers, then the mapped one */
    int32_t *sizes;
    void **parameters;
    int64_t a_dims[4];
    int64_t a_strides[4];
    int64_t a_offset;
    CUgraphNode node;
    bool stale; /* its map and its node have yet to follow a change */
};

/* The call must not move afterwards. Clear it even if this fails. */
shunt_status cuda_call_prepare(struct cuda_call *call, const struct cuda_program *program,
                               const struct cuda_task *task, const struct cuda_kernel *kernel,
                               struct kit_sizer *sizer);
/* Gives the call another shape's sizes, and says whether they differ. */
shunt_status cuda_call_resize(struct cuda_call *call, struct kit_sizer *sizer, bool *changed);
void cuda_call_clear(struct cuda_call *call);

/* The buffer whose address belongs in addresses[index]. */
size_t cuda_call_buffer(const struct cuda_call *call, size_t index);

/* Follows any change to the addresses. */
shunt_status cuda_call_refresh(struct cuda_call *call);

/* With `overlap`, the kernel may start while the one before it, which must be ours, still runs. */
shunt_status cuda_call_launch(const struct cuda_call *call, CUstream stream, bool overlap);

struct cuda_recording {
    CUgraph graph;
    CUgraphExec executable;
};

/* Records the calls in order, `repeats` times over. A failure leaves the recording empty. */
shunt_status cuda_record(struct cuda_recording *recording, struct cuda_call *calls, size_t count,
                         size_t repeats);

/* Gives later replays the call's present arguments; replays in flight keep theirs. */
shunt_status cuda_recording_update(const struct cuda_recording *recording,
                                   const struct cuda_call *call);
void cuda_recording_clear(struct cuda_recording *recording);

#endif
