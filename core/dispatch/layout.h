/* Checking a caller's description of a tensor, and finding the memory that it covers. */
#ifndef SHUNT_CORE_LAYOUT_H
#define SHUNT_CORE_LAYOUT_H

#include "dispatch/device.h"

struct layout {
    uint64_t bytes; /* of the elements alone */
    bool strided;   /* its elements are not dense and in order */
    uint64_t below; /* bytes from the lowest element to the first */
    uint64_t span;  /* bytes from the lowest element to the end of the highest */
};

/* Judges the dtype, dims and strides. The message has no subject, for the caller to add one. */
shunt_status layout_measure(const shunt_tensor *tensor, struct layout *layout);

/* The number by which a buffer's alignment is judged. */
static inline uint64_t buffer_address(const struct device *place, shunt_buffer buffer)
{
    return (place && place->info.opaque_handles ? 0 : (uintptr_t)buffer.handle) + buffer.offset;
}

static inline bool buffers_overlap(const struct device *place, shunt_buffer a, uint64_t a_bytes,
                                   shunt_buffer b, uint64_t b_bytes)
{
    const uint64_t a_start = buffer_address(place, a);
    const uint64_t b_start = buffer_address(place, b);

    return a_start < b_start + b_bytes && b_start < a_start + a_bytes && a_bytes && b_bytes &&
           (a.handle == b.handle || !place || !place->info.opaque_handles);
}

/* Copies between dense host memory and a strided host tensor whose first element is at `first`. */
void layout_copy(const shunt_tensor *tensor, char *first, char *dense, bool to_dense);

/* Text such as "[2, 3]", in `arena`; "?" when memory runs out. */
const char *sizes_text(struct arena *arena, size_t rank, const int64_t *dims);

#endif
