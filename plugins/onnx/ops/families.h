/* The translations, a table per family. Each table ends with a row of zeros. */
#ifndef ONNX_FAMILIES_H
#define ONNX_FAMILIES_H

#include "../build.h"
#include "../call.h"

extern const struct translation activation_ops[], attention_ops[], control_ops[], convolution_ops[],
    einsum_ops[], elementwise_ops[], generator_ops[], index_ops[], linear_ops[], loss_ops[],
    norm_ops[], quantize_ops[], reduction_ops[], resize_ops[], shape_ops[], slice_ops[];

extern const struct translation block_ops[], linear_attention_ops[], overlap_ops[], packing_ops[],
    random_ops[], region_ops[], sampling_ops[], signal_ops[];

extern const struct translation recurrent_ops[], selection_ops[], sequence_ops[];

/* Every table, and then NULL. */
extern const struct translation *const op_families[];

/* What one family borrows from another. */
value matrix_product(struct onnx *onnx, value a, value b);
value convolve(struct onnx *onnx, value x, value weight, value bias);
value gather_elements(struct onnx *onnx, value x, value indices, size_t axis);
/* x with the rows at `rows`, of any shape, combined with the updates. */
value scatter_rows(struct onnx *onnx, shunt_combine kind, value x, value rows, value updates);
/* How many windows fit in a size that includes its padding. */
shunt_dim window_count(struct onnx *onnx, shunt_dim size, shunt_dim window, shunt_dim stride,
                       shunt_dim dilation);
/* Keys' cubic kernel, whose slope at a distance of 1 is `a`. */
value cubic_weights(struct onnx *onnx, value distances, double a);
/* Reads the last axis as a stream of `from` bits per element, and cuts `count` codes of `to` bits
 * from it, with zeros past its end. They are u8, u32 or i64, whichever first holds them. */
value regroup_bits(struct onnx *onnx, value x, int from, int to, shunt_dim count);
value log_softmax(struct onnx *onnx, value x, size_t axis);
/* Of the first or last minimum or maximum along the axis, which stays with length 1. */
value position_of_extreme(struct onnx *onnx, shunt_combine kind, value x, size_t axis, bool last);

#endif
