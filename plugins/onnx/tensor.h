/* Turns a file's tensors into constants, and its types into inputs. */
#ifndef ONNX_TENSOR_H
#define ONNX_TENSOR_H

#include "wire.h"

/* From a TensorProto.DataType. */
shunt_dtype dtype_from_code(struct onnx *onnx, int64_t code);
/* The dtype that holds the elements of a tensor's TypeProto. */
shunt_dtype type_dtype(struct onnx *onnx, struct bytes type);

const char *tensor_name(struct onnx *onnx, struct bytes tensor);
value tensor_constant(struct onnx *onnx, const char *name, struct bytes tensor);
value typed_input(struct onnx *onnx, const char *name, struct bytes type);

#endif
