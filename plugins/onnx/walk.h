/* Translates a graph node by node, inlining its functions and the branches that it takes. */
#ifndef ONNX_WALK_H
#define ONNX_WALK_H

#include "model.h"

void translate_model(struct onnx *onnx, const struct graph *graph, int64_t opset);

/* Gives the current call the results of a graph in one of its attributes, and returns the first. */
value inline_branch(struct onnx *onnx, const struct graph *branch);

#endif
