/* Ops that move elements. */
#include "step.h"

#include <inttypes.h>

/* Fills the output with the elements of the operand that the walk visits. */
static shunt_status collect(const struct step *step, struct walk *walk)
{
    for (int64_t i = 0; i < step->output->count; i++, walk_next(walk))
        tensor_copy(step->output, i, step->inputs[0], walk->at[0], 1);
    return SHUNT_OK;
}

/* Along an axis of one element `jump` may be any size, and its product could overflow. */
static void move_along(struct axis *axis, const struct tensor *x, size_t source, int64_t jump)
{
    axis->strides[0] = axis->length > 1 ? tensor_stride(x, source) * jump : 0;
}

shunt_status run_copy(const struct step *step)
{
    tensor_copy(step->output, 0, step->inputs[0], 0, step->output->count);
    return SHUNT_OK;
}

shunt_status run_transpose(const struct step *step)
{
    const int64_t *axes = step_ints(step, "axes");
    struct walk walk = walk_over(step, step->output, step->output->rank);

    for (size_t i = 0; i < walk.rank; i++)
        move_along(&walk.axes[i], step->inputs[0], (size_t)axes[i], 1);
    return collect(step, &walk);
}

shunt_status run_broadcast(const struct step *step)
{
    struct walk walk = walk_over(step, step->output, step->output->rank);

    walk_follow(&walk, 0, step->inputs[0], 0);
    return collect(step, &walk);
}

shunt_status run_slice(const struct step *step)
{
    const struct tensor *x = step->inputs[0];
    const int64_t *starts = step_ints(step, "starts");
    const int64_t *steps = step_ints(step, "steps");
    struct walk walk = walk_over(step, step->output, x->rank);

    for (size_t i = 0; i < x->rank; i++) {
        walk.at[0] += starts[i] * tensor_stride(x, i);
        move_along(&walk.axes[i], x, i, steps[i]);
    }
    return collect(step, &walk);
}

shunt_status run_window(const struct step *step)
{
    const struct tensor *x = step->inputs[0];
    const size_t axis = (size_t)step_int(step, "axis");
    struct walk walk = walk_over(step, step->output, x->rank + 1);

    for (size_t i = 0; i < x->rank; i++)
        move_along(&walk.axes[i], x, i, i == axis ? step_int(step, "stride") : 1);
    move_along(&walk.axes[x->rank], x, axis, step_int(step, "dilation"));
    return collect(step, &walk);
}

/* Writes `x` as a box within the output, whose first element is at index `corner`. */
static void place(const struct step *step, const struct tensor *x, int64_t corner)
{
    struct walk walk = walk_over(step, x, x->rank);

    walk_follow(&walk, 0, step->output, 0);
    for (int64_t i = 0; i < x->count; i++, walk_next(&walk))
        tensor_copy(step->output, corner + walk.at[0], x, i, 1);
}

shunt_status run_pad(const struct step *step)
{
    const struct tensor *y = step->output;
    const int64_t *before = step_ints(step, "before");
    int64_t corner = 0;

    for (int64_t i = 0; i < y->count; i++)
        tensor_copy(y, i, step->inputs[1], 0, 1);
    for (size_t i = 0; i < y->rank; i++)
        corner += before[i] * tensor_stride(y, i);
    place(step, step->inputs[0], corner);
    return SHUNT_OK;
}

shunt_status run_concat(const struct step *step)
{
    const size_t axis = (size_t)step_int(step, "axis");
    int64_t start = 0;

    for (size_t i = 0; i < step->info->input_count; i++) {
        place(step, step->inputs[i], start * tensor_stride(step->output, axis));
        start += step->inputs[i]->dims[axis];
    }
    return SHUNT_OK;
}

static shunt_status read_index(const struct step *step, int64_t i, int64_t length, int64_t *index)
{
    *index = number_load(step->inputs[1], i).integer;
    if (*index < -length || *index >= length)
        return host->fail(SHUNT_ERROR_ARGUMENT,
                          "%s node '%s': index %" PRId64
                          " is out of range for an axis of length %" PRId64,
                          step->info->type, step->info->name, *index, length);
    if (*index < 0)
        *index += length;
    return SHUNT_OK;
}

shunt_status run_gather(const struct step *step)
{
    const struct tensor *x = step->inputs[0];
    const size_t axis = (size_t)step_int(step, "axis");
    const int64_t outer = tensor_span(x, 0, axis);
    const int64_t inner = tensor_stride(x, axis);
    const int64_t count = step->inputs[1]->count;

    for (int64_t i = 0; i < count; i++) {
        int64_t index;
        const shunt_status status = read_index(step, i, x->dims[axis], &index);

        if (status)
            return status;
        for (int64_t block = 0; block < outer; block++)
            tensor_copy(step->output, (block * count + i) * inner, x,
                        (block * x->dims[axis] + index) * inner, inner);
    }
    return SHUNT_OK;
}

shunt_status run_scatter(const struct step *step)
{
    const struct tensor *y = step->output;
    const shunt_combine kind = (shunt_combine)step_int(step, "kind");
    const int64_t inner = tensor_stride(y, 0);

    run_copy(step);
    for (int64_t i = 0; i < step->inputs[1]->count; i++) {
        int64_t row;
        const shunt_status status = read_index(step, i, y->dims[0], &row);

        if (status)
            return status;
        for (int64_t j = 0; j < inner; j++) {
            const number old = number_load(y, row * inner + j);
            const number update = number_load(step->inputs[2], i * inner + j);

            number_store(y, row * inner + j, number_combine(kind, y->dtype, old, update));
        }
    }
    return SHUNT_OK;
}
