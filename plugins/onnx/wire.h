/* Protocol Buffers' wire format, read in place. Each call scans one message for one field. */
#ifndef ONNX_WIRE_H
#define ONNX_WIRE_H

#include "reader.h"

/* A part of the mapped file. `data` is NULL for a field that is absent. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

struct parts {
    size_t count;
    struct bytes *at;
};

struct texts {
    size_t count;
    const char **at;
};

/* The values are the wire types. */
enum encoding { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

/* A single field. Of several, the last counts. An absent text is empty. */
int64_t wire_integer(struct onnx *onnx, struct bytes message, uint32_t field, int64_t absent);
struct bytes wire_part(struct onnx *onnx, struct bytes message, uint32_t field);
const char *wire_text(struct onnx *onnx, struct bytes message, uint32_t field);

/* A repeated field. */
struct parts wire_parts(struct onnx *onnx, struct bytes message, uint32_t field);
struct texts wire_texts(struct onnx *onnx, struct bytes message, uint32_t field);
/* Clamped from below, so that none is taken for the handle of a symbolic dim. */
struct list wire_list(struct onnx *onnx, struct bytes message, uint32_t field);
/* The last run of a field's numbers, if that is packed. */
struct bytes wire_packed(struct onnx *onnx, struct bytes message, uint32_t field,
                         enum encoding encoding);

/* Counts a field's numbers, packed or not. Unless `numbers` is NULL, also stores the low `width`
 * bytes of each there. */
size_t wire_numbers(struct onnx *onnx, struct bytes message, uint32_t field, enum encoding encoding,
                    void *numbers, size_t width);

#endif
