/* A backend that runs a kit program as kit/program.h describes it, in the plainest way. It fails
 * where the program breaks a promise of that header, or touches an element that it should not. */
#ifndef SHUNT_TEST_INTERPRETER_H
#define SHUNT_TEST_INTERPRETER_H

#include "kit/program.h"
#include "reference/number.h"

struct memory {
    struct tensor tensor;
    bool *written; /* for each element of scratch or an output */
};

struct machine {
    const struct kit_program *program;
    const struct binding *binding;
    struct memory *buffers;
    const char *fault; /* the first */
    struct allocation *allocations;
};

/* A view with its sizes known. */
struct grid {
    size_t rank;
    int64_t offset;
    int64_t count;
    int64_t *dims;
    int64_t *strides;
};

/* Zeroed, and freed when the step ends. */
void *machine_allocate(struct machine *machine, int64_t count, size_t size);
int64_t machine_size(const struct machine *machine, shunt_dim dim);
number machine_load(struct machine *machine, size_t buffer, int64_t position);
void machine_store(struct machine *machine, size_t buffer, int64_t position, number value);
struct grid machine_grid(struct machine *machine, const struct kit_view *view);
/* The position of the element with this row-major index. */
int64_t grid_position(const struct grid *grid, int64_t index);

/* `results` holds KIT_RESULT for each point, in row-major order. */
void run_chain(struct machine *machine, const struct kit_chain *chain, const number *results);
void run_step(struct machine *machine, const struct kit_step *step);

/* The promise that the step breaks, or NULL. */
const char *broken_promise(const struct kit_program *program, const struct kit_target *target,
                           const struct kit_step *step);

#endif
