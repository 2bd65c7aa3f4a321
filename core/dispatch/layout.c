#include "dispatch/layout.h"

#include "graph/error.h"

#include <inttypes.h>
#include <string.h>

static shunt_status measure_strides(const shunt_tensor *tensor, struct layout *layout)
{
    const int64_t element = (int64_t)shunt_dtype_size(tensor->dtype);
    int64_t dense = 1;
    int64_t below = 0;
    int64_t span = element;

    for (size_t axis = tensor->rank; axis--; dense *= tensor->dims[axis]) {
        const int64_t stride = tensor->strides[axis];
        int64_t reach;

        if (tensor->dims[axis] == 1)
            continue;
        layout->strided |= stride != dense;
        if (__builtin_mul_overflow((tensor->dims[axis] - 1) * (stride < 0 ? -element : element),
                                   stride, &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return fail(SHUNT_ERROR_ARGUMENT, "has strides that reach past all memory");
        below += stride < 0 ? reach : 0;
    }
    layout->below = (uint64_t)below;
    layout->span = (uint64_t)span;
    return SHUNT_OK;
}

shunt_status layout_measure(const shunt_tensor *tensor, struct layout *layout)
{
    int64_t bytes = (int64_t)shunt_dtype_size(tensor->dtype);
    bool overflow = false;
    bool empty = false;

    if (!bytes)
        return fail(SHUNT_ERROR_ARGUMENT, "has the unknown dtype %d", (int)tensor->dtype);
    if (tensor->rank && !tensor->dims)
        return fail(SHUNT_ERROR_ARGUMENT, "has rank %zu but no dims", tensor->rank);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->dims[axis] < 0)
            return fail(SHUNT_ERROR_ARGUMENT, "has the negative size %" PRId64 " on axis %zu",
                        tensor->dims[axis], axis);
        empty |= !tensor->dims[axis];
        overflow |= __builtin_mul_overflow(bytes, tensor->dims[axis], &bytes);
    }
    if (overflow && !empty)
        return fail(SHUNT_ERROR_ARGUMENT, "has more elements than can be addressed");
    *layout = (struct layout){.bytes = (uint64_t)bytes, .span = (uint64_t)bytes};
    return tensor->strides && !empty ? measure_strides(tensor, layout) : SHUNT_OK;
}

/* The elements before the start of a row, which is one run along the last axis. */
static int64_t row_start(const shunt_tensor *tensor, int64_t row)
{
    int64_t start = 0;

    for (size_t axis = tensor->rank - 1; axis--; row /= tensor->dims[axis])
        start += row % tensor->dims[axis] * tensor->strides[axis];
    return start;
}

void layout_copy(const shunt_tensor *tensor, char *first, char *dense, bool to_dense)
{
    const int64_t element = (int64_t)shunt_dtype_size(tensor->dtype);
    const int64_t length = tensor->dims[tensor->rank - 1];
    const int64_t stride = tensor->strides[tensor->rank - 1];
    const int64_t run = stride == 1 ? length : 1;
    int64_t rows = 1;

    for (size_t axis = 0; axis + 1 < tensor->rank; axis++)
        rows *= tensor->dims[axis];
    for (int64_t row = 0; row < rows; row++) {
        char *start = first + row_start(tensor, row) * element;

        for (int64_t i = 0; i < length; i += run, dense += run * element) {
            char *spread = start + i * stride * element;

            memcpy(to_dense ? dense : spread, to_dense ? spread : dense, (size_t)(run * element));
        }
    }
}

const char *sizes_text(struct arena *arena, size_t rank, const int64_t *dims)
{
    const char *text = "";

    for (size_t axis = 0; text && axis < rank; axis++)
        text = arena_format(arena, "%s%s%" PRId64, text, axis ? ", " : "", dims[axis]);
    text = text ? arena_format(arena, "[%s]", text) : NULL;
    return text ? text : "?";
}
