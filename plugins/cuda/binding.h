/* A program at one shape: its calls, and the CUDA graph that replays them. */
#ifndef SHUNT_CUDA_BINDING_H
#define SHUNT_CUDA_BINDING_H

#include "program.h"

struct cuda_binding;

shunt_status cuda_bind(void *program, const shunt_shape *shape, void **binding,
                       uint64_t *scratch_bytes);
shunt_status cuda_resize(void *bound, const shunt_shape *shape);
shunt_status cuda_run(void *binding, const shunt_launch *launch);
shunt_status cuda_profile(void *binding, const shunt_launch *launch, shunt_span_fn *span,
                          void *user);
void cuda_binding_destroy(struct cuda_binding *binding);

#endif
