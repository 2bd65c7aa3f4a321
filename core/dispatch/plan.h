/* A plan: the steps of a run for one set of shapes and places, with nothing left to look up. */
#ifndef SHUNT_CORE_PLAN_H
#define SHUNT_CORE_PLAN_H

#include "dispatch/session.h"

/* A tensor at one place. Arenas move and bindings change, so it points at their buffers. */
struct slot {
    const shunt_buffer *base;
    uint64_t offset;
    uint64_t bytes;
    uint64_t room; /* of an arena: what is set aside, which is more in a plan that stretches */
    struct lane *lane;
    const shunt_value *value; /* NULL for scratch memory */
    bool unfit;               /* copies may read it, but not segments */
    bool downloaded;
    size_t first; /* the steps during which it is live */
    size_t last;
    struct slot *sibling;  /* the same tensor elsewhere */
    struct slot *previous; /* among those in arenas */
};

static inline shunt_buffer slot_buffer(const struct slot *slot)
{
    return (shunt_buffer){slot->base->handle, slot->base->offset + slot->offset};
}

static inline bool slot_in_arena(const struct slot *slot)
{
    return slot->base == &slot->lane->arena;
}

/* The indices of a gather or scatter on a device, of which the host holds the numbers. */
struct index_check {
    const shunt_node *node;
    const struct slot *slot;
    const struct index_check *next;
};

struct step {
    enum { STEP_SEGMENT, STEP_COPY, STEP_GATHER, STEP_SCATTER } kind;
    struct lane *lane;

    const struct segment *segment;
    void *binding;
    size_t slot_count;
    struct slot **slots; /* the inputs, the outputs and the scratch block */
    shunt_buffer *buffers;
    shunt_launch launch;
    const struct index_check *checks;

    struct slot *to;
    struct slot *from;
    uint64_t skipped;              /* bytes at the start of both that a copy leaves alone */
    const struct binding *strided; /* the host tensor that is gathered or scattered */
};

struct demand {
    struct lane *lane;
    uint64_t bytes; /* of its arena */
};

struct plan {
    struct plan *older;
    struct arena arena;
    size_t key_count;
    const int64_t *key;
    struct variant *variant;
    shunt_shape *shape;
    /* A plan that stretches serves the shapes up to this one, and keys that differ only where they
     * are loose. Any other has neither. */
    shunt_shape *longest;
    bool *loose;
    size_t step_count;
    struct step *steps;
    size_t demand_count;
    struct demand *demands;
    struct slot **results; /* by output; NULL for one that is bound */
    int64_t **result_dims;
    struct slot *latest_slot; /* of those in arenas */
};

/* Plans for the session's bindings. An input that is not bound counts as
 * being at its port's place; such a plan cannot be run. */
shunt_status plan_create(shunt_session *session, struct plan **result);
/* The plan must be idle. */
void plan_destroy(struct plan *plan);

/* Sets the plan's variant and shape, reading the model again if these inputs need that. */
shunt_status plan_choose_variant(shunt_session *session, struct plan *plan);
/* Sets the shape of a plan that has a form, and fails if the inputs do not suit that form. */
shunt_status plan_take_shape(shunt_session *session, struct plan *plan);
/* Works out an output's dims, and checks a bound one against them. */
shunt_status plan_size_output(const shunt_session *session, struct plan *plan, size_t index);

/* Binds a step's segment, and sets the bytes of its scratch. */
shunt_status step_bind(shunt_session *session, struct step *step, const shunt_shape *shape);
void step_unbind(struct step *step);

/* Has a plan that has its shape and key, but no step yet, stretch if it is for a decoding step. */
shunt_status plan_stretch(const shunt_session *session, struct plan *plan);
/* Brings the steps of such a plan to its shape. Clears `fits` if the plan is too small for that. */
shunt_status plan_resize(shunt_session *session, struct plan *plan, bool *fits);
/* `is_longest` says that the step has just been bound for the plan's longest shape. */
shunt_status step_resize(shunt_session *session, const struct plan *plan, struct step *step,
                         bool is_longest);

/* What the indices are made from, if that holds the same numbers; else NULL. */
const shunt_value *indices_source(const shunt_value *indices);
shunt_status indices_check(const struct index_check *check, const shunt_shape *shape);

/* A segment that moves a strided device tensor to or from dense memory on its device, and the shape
 * to bind it with, which is the caller's to free. To gather, it takes the tensor's span and gives
 * the dense tensor. To scatter, it takes the span and the dense tensor, and gives the new span. */
shunt_status restrider_get(shunt_session *session, const struct binding *binding,
                           const struct segment **segment, shunt_shape **shape);
void restriders_release(struct restrider *restriders);

#endif
