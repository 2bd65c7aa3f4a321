/* Sequences and optionals, which end in the reader. A sequence is a list of values, held in a
 * `value` of a kind that only the ops which expect one are given. An optional is its element, or
 * else `absent_value()`. */
#ifndef ONNX_SEQUENCE_H
#define ONNX_SEQUENCE_H

#include "loop.h"

/* Bounds the items of an input or a split, and the trips of a loop that carries a sequence. */
enum { LONGEST_SEQUENCE = 65536 };

/* Never changes. */
struct sequence {
    shunt_dtype dtype;
    struct values items;
    struct spare *spare; /* room after the items, or NULL */
};

bool is_tensor(value x);
bool all_tensors(struct values values);
value absent_value(void);

/* `dtype` serves for an empty one. */
value sequence_value(struct onnx *onnx, shunt_dtype dtype, struct values items);
/* Fails for any other value. */
const struct sequence *as_sequence(struct onnx *onnx, value x);
value as_tensor(struct onnx *onnx, value x);

#endif
