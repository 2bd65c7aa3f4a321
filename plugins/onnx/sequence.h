/* Sequences and optionals, which end in the reader. A sequence is a list of values, held in a
 * `value` of a kind that only the ops which expect one are given. An optional is its element, or
 * else `absent_value()`. */
#ifndef ONNX_SEQUENCE_H
#define ONNX_SEQUENCE_H

#include "loop.h"

/* Never changes. */
struct sequence {
    shunt_dtype dtype;
    struct values items;
    struct spare *spare; /* room after the items, or NULL */
};

bool is_tensor(value x);
value absent_value(void);

/* `dtype` serves for an empty one. */
value sequence_value(struct onnx *onnx, shunt_dtype dtype, struct values items);
/* Fails for any other value. */
const struct sequence *as_sequence(struct onnx *onnx, value x);
value as_tensor(struct onnx *onnx, value x);

#endif
