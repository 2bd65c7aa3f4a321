#ifndef ONNX_EXTERNAL_H
#define ONNX_EXTERNAL_H

#include "wire.h"

/* The mapped bytes that a tensor's external_data entries name; `needed` of them, where the entries
 * give no length. They live as long as the model. */
struct bytes external_data(struct onnx *onnx, struct parts entries, size_t needed);

#endif
