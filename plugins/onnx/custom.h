#ifndef ONNX_CUSTOM_H
#define ONNX_CUSTOM_H

#include "reader.h"

/* Adds the current call as an opaque node, for the backend that claims its type. */
void translate_custom(struct onnx *onnx);

#endif
