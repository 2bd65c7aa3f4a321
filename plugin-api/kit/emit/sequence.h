/* A segment as a list of the kit's own kernels. A backend that runs nothing else adds only a
 * compiler and a way to launch. */
#ifndef SHUNT_KIT_EMIT_SEQUENCE_H
#define SHUNT_KIT_EMIT_SEQUENCE_H

#include "kit/kernel.h"

struct kit_compiler {
    struct kit_target target;
    struct kit_dialect dialect;
    void *device;
    shunt_status (*compile)(void *device, const shunt_scope *scope, const char *source,
                            void **code);
    void (*release)(void *code);
};

struct kit_compiled {
    struct kit_kernel kernel;
    void *code;     /* NULL for a kernel that never has work */
    bool owns_code; /* steps with equal source share it */
};

struct kit_sequence {
    const struct kit_compiler *compiler;
    struct kit_program *program;
    struct kit_compiled steps[]; /* one for each of the program's */
};

/* The compiler must outlive the sequence. */
shunt_status kit_sequence_create(const struct kit_compiler *compiler, const shunt_scope *scope,
                                 const shunt_graph *segment, struct kit_sequence **sequence);
void kit_sequence_destroy(struct kit_sequence *sequence);

struct kit_call {
    int64_t groups; /* 0 for a kernel to skip */
    int32_t *sizes;
};

/* A sequence at one shape. */
struct kit_calls {
    const struct kit_sequence *sequence;
    struct kit_binding *binding;
    struct kit_call steps[];
};

shunt_status kit_calls_create(const struct kit_sequence *sequence, const shunt_shape *shape,
                              struct kit_calls **calls, uint64_t *scratch_bytes);
void kit_calls_destroy(struct kit_calls *calls);

#endif
