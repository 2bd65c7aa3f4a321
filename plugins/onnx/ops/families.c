#include "families.h"

const struct translation *const op_families[] = {
    activation_ops, attention_ops,   convolution_ops,
    einsum_ops,     elementwise_ops, generator_ops,
    index_ops,      linear_ops,      loss_ops,
    norm_ops,       quantize_ops,    reduction_ops,
    resize_ops,     shape_ops,       slice_ops,
    block_ops,      overlap_ops,     packing_ops,
    random_ops,     region_ops,      sampling_ops,
    signal_ops,     control_ops,     recurrent_ops,
    selection_ops,  sequence_ops,    linear_attention_ops,
    NULL,
};
