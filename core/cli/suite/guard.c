/* Guard zones. Round an input they read as NaN, so that a read past its end spoils the result. An
 * output starts as a large value, so that an element left unwritten is wrong. */
#include "suite.h"

#include <string.h>

enum { ZONE_BYTES = 4096, INPUT_FILLER = 0xff, OUTPUT_FILLER = 0x7b };

static size_t bytes_of(const shunt_tensor *tensor)
{
    return tensor_count(tensor) * shunt_dtype_size(tensor->dtype);
}

bool guarded_create(struct guarded *guarded, shunt_context *context, const char *device,
                    const shunt_tensor *like, bool is_input, size_t skew)
{
    const size_t start = ZONE_BYTES + skew;
    const int64_t length = (int64_t)(start + bytes_of(like) + ZONE_BYTES);
    int64_t *dims = kept(like->rank, sizeof *dims);

    *guarded = (struct guarded){.context = context, .is_input = is_input};
    guarded->image = tensor_create(context, NULL, SHUNT_U8, 1, &length);
    if (!guarded->image)
        return false;
    memset(guarded->image->data, is_input ? INPUT_FILLER : OUTPUT_FILLER, (size_t)length);
    if (is_input && bytes_of(like) > 0)
        memcpy(tensor_element(guarded->image, start), tensor_element(like, 0), bytes_of(like));
    guarded->block = tensor_clone(context, guarded->image, device);
    if (!guarded->block)
        return false;
    for (size_t axis = 0; axis < like->rank; axis++)
        dims[axis] = like->dims[axis];
    guarded->view = *guarded->block;
    guarded->view.dtype = like->dtype;
    guarded->view.rank = like->rank;
    guarded->view.dims = dims;
    guarded->view.offset += start;
    return true;
}

enum outcome guarded_check(struct guarded *guarded)
{
    shunt_tensor_destroy(guarded->fetched);
    guarded->fetched = tensor_clone(guarded->context, guarded->block, NULL);
    if (!guarded->fetched)
        return OUTCOME_RUN_FAILED;

    const unsigned char *now = guarded->fetched->data;
    const unsigned char *then = guarded->image->data;
    const size_t start = (size_t)(guarded->view.offset - guarded->block->offset);
    const size_t end = start + bytes_of(&guarded->view);
    const char *role = guarded->is_input ? "input" : "output";

    guarded->host = guarded->view;
    guarded->host.device = NULL;
    guarded->host.data = guarded->fetched->data;
    guarded->host.offset = start;
    for (size_t at = 0; at < end + ZONE_BYTES; at++) {
        if (at == start && !guarded->is_input)
            at = end;
        if (now[at] == then[at])
            continue;
        if (at < start)
            fail("it wrote %s before an %s", counted(start - at, "byte"), role);
        else if (at < end)
            fail("it wrote to byte %zu of an input", at - start);
        else
            fail("it wrote to byte %zu of an %s of %s", at - start, role,
                 counted(end - start, "byte"));
        return OUTCOME_OVERRAN;
    }
    return OUTCOME_PASSED;
}

void guarded_destroy(struct guarded *guarded)
{
    shunt_tensor_destroy(guarded->block);
    shunt_tensor_destroy(guarded->image);
    shunt_tensor_destroy(guarded->fetched);
    *guarded = (struct guarded){0};
}
