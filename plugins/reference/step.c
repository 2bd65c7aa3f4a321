#include "step.h"

const struct tensor *step_input(const struct step *step, size_t index)
{
    return index < step->info->input_count ? step->inputs[index] : NULL;
}

const int64_t *step_ints(const struct step *step, const char *name)
{
    size_t i = 0;

    /* A node carries every attribute of its op. */
    while (strcmp(step->info->attributes[i].name, name) != 0)
        i++;
    return step->attributes[i];
}

int64_t step_int(const struct step *step, const char *name)
{
    return *step_ints(step, name);
}

int64_t tensor_span(const struct tensor *tensor, size_t first, size_t end)
{
    int64_t product = 1;

    for (size_t axis = first; axis < end; axis++)
        product *= tensor->dims[axis];
    return product;
}

int64_t tensor_stride(const struct tensor *tensor, size_t axis)
{
    return tensor_span(tensor, axis + 1, tensor->rank);
}

void tensor_copy(const struct tensor *to, int64_t to_index, const struct tensor *from,
                 int64_t from_index, int64_t count)
{
    const size_t size = shunt_dtype_size(to->dtype);

    if (count > 0)
        memcpy(to->data + (size_t)to_index * size, from->data + (size_t)from_index * size,
               (size_t)count * size);
}

struct walk walk_over(const struct step *step, const struct tensor *shape, size_t rank)
{
    for (size_t i = 0; i < rank; i++)
        step->axes[i] = (struct axis){.length = shape->dims[i]};
    return (struct walk){.rank = rank, .axes = step->axes};
}

void walk_follow(struct walk *walk, size_t track, const struct tensor *tensor, size_t inner)
{
    const size_t rank = tensor->rank - inner;

    for (size_t i = 0; i < rank; i++)
        if (tensor->dims[i] != 1)
            walk->axes[walk->rank - rank + i].strides[track] = tensor_stride(tensor, i);
}
