/* Where a program's buffers lie, for one shape. */
#include "state.h"

#include <stdlib.h>

struct kit_binding {
    const struct kit_state *state;
    struct {
        uint64_t bytes;
        uint64_t offset; /* of scratch */
    } buffers[];
};

static shunt_status plan_scratch(struct kit_binding *binding, const shunt_shape *shape,
                                 shunt_block *blocks, uint64_t *scratch_bytes)
{
    const struct kit_state *state = binding->state;
    size_t count = 0;

    for (size_t i = 0; i < state->program.buffer_count; i++) {
        const struct kit_buffer *buffer = &state->buffers[i];
        const int64_t elements = kit_host->dim_value(shape, buffer->elements);
        uint64_t *bytes = &binding->buffers[i].bytes;

        if (__builtin_mul_overflow(elements, shunt_dtype_size(buffer->dtype), bytes))
            return kit_host->fail(SHUNT_ERROR_MEMORY,
                                  "an intermediate tensor's size does not fit in 64 bits");
        if (buffer->storage == KIT_SCRATCH)
            blocks[count++] = (shunt_block){*bytes, state->residences[i].first_step,
                                            state->residences[i].last_step, 0};
    }

    const shunt_status status = kit_host->plan_memory(blocks, count, scratch_bytes);

    for (size_t i = state->program.buffer_count; i-- > 0;)
        if (state->buffers[i].storage == KIT_SCRATCH)
            binding->buffers[i].offset = blocks[--count].offset;
    return status;
}

shunt_status kit_binding_create(const struct kit_program *program, const shunt_shape *shape,
                                struct kit_binding **binding, uint64_t *scratch_bytes)
{
    struct kit_binding *made =
        calloc(1, sizeof *made + program->buffer_count * sizeof *made->buffers);
    shunt_block *blocks = calloc(program->buffer_count + 1, sizeof *blocks);
    shunt_status status;

    if (made && blocks) {
        made->state = kit_state_of(program);
        status = plan_scratch(made, shape, blocks, scratch_bytes);
    } else {
        status = kit_out_of_memory();
    }
    free(blocks);
    if (status != SHUNT_OK) {
        free(made);
        made = NULL;
    }
    *binding = made;
    return status;
}

void kit_binding_destroy(struct kit_binding *binding)
{
    free(binding);
}

int64_t kit_sizer_value(struct kit_sizer *sizer, shunt_dim dim)
{
    const size_t at = (uint64_t)dim % (sizeof sizer->known / sizeof *sizer->known);

    if (shunt_dim_is_constant(dim))
        return dim;
    if (sizer->known[at].dim != dim) {
        sizer->known[at].dim = dim;
        sizer->known[at].value = kit_host->dim_value(sizer->shape, dim);
    }
    return sizer->known[at].value;
}

shunt_status kit_binding_check(const struct kit_binding *binding, struct kit_sizer *sizer)
{
    const struct kit_program *program = &binding->state->program;

    for (size_t i = 0; i < program->buffer_count; i++) {
        const struct kit_buffer *buffer = &program->buffers[i];

        if (!shunt_dim_is_constant(buffer->elements) &&
            (uint64_t)kit_sizer_value(sizer, buffer->elements) >
                binding->buffers[i].bytes / (uint64_t)kit_dtype_bytes(buffer->dtype))
            return kit_host->fail(SHUNT_ERROR_UNSUPPORTED, "a tensor has outgrown the binding");
    }
    return SHUNT_OK;
}

shunt_buffer kit_locate(const struct kit_binding *binding, const shunt_launch *launch,
                        size_t buffer)
{
    const struct kit_buffer *described = &binding->state->buffers[buffer];

    if (buffer == binding->state->alarm && kit_alarm_of(launch))
        return (shunt_buffer){launch->alarm, 0};
    switch (described->storage) {
    case KIT_INPUT:
        return launch->inputs[described->port];
    case KIT_OUTPUT:
        return launch->outputs[described->port];
    case KIT_CONSTANT:
        return binding->state->residences[buffer].device;
    case KIT_SCRATCH:
        break;
    }
    return (shunt_buffer){launch->scratch.handle,
                          launch->scratch.offset + binding->buffers[buffer].offset};
}

uint64_t kit_buffer_bytes(const struct kit_binding *binding, size_t buffer)
{
    return binding->buffers[buffer].bytes;
}
