/* Translates a graph node by node, inlining its functions and the graphs in its attributes. */
#ifndef ONNX_WALK_H
#define ONNX_WALK_H

#include "call.h"

void translate_model(struct onnx *onnx, const struct graph *graph, int64_t opset);

/* Translates a graph in one of the current call's attributes, and gives its outputs. */
struct values inline_graph(struct onnx *onnx, const struct graph *graph, struct values arguments);

#endif
