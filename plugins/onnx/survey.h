#ifndef ONNX_SURVEY_H
#define ONNX_SURVEY_H

#include "model.h"

/* Fills `onnx->translations`. Refuses a model that uses any op that nothing translates or claims,
 * and names all such ops at once. */
void survey_ops(struct onnx *onnx, const struct graph *graph);

#endif
