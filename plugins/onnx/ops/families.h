/* The translations, a table per family. Each table ends with a row of zeros. */
#ifndef ONNX_FAMILIES_H
#define ONNX_FAMILIES_H

#include "../build.h"
#include "../call.h"

extern const struct translation activation_ops[], attention_ops[], control_ops[], convolution_ops[],
    einsum_ops[], elementwise_ops[], generator_ops[], index_ops[], linear_ops[], loss_ops[],
    norm_ops[], quantize_ops[], reduction_ops[], resize_ops[], shape_ops[], slice_ops[];

/* Every table, and then NULL. */
extern const struct translation *const op_families[];

/* What one family borrows from another. */
value matrix_product(struct onnx *onnx, value a, value b);
value convolve(struct onnx *onnx, value x, value weight, value bias);
value gather_elements(struct onnx *onnx, value x, value indices, size_t axis);
value log_softmax(struct onnx *onnx, value x, size_t axis);
/* Of the first or last minimum or maximum along the axis, which stays with length 1. */
value position_of_extreme(struct onnx *onnx, shunt_combine kind, value x, size_t axis, bool last);

#endif
