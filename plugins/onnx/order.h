#ifndef ONNX_ORDER_H
#define ONNX_ORDER_H

#include "model.h"

/* The graph's nodes with producers before their readers; in the file's order where that allows. */
const struct node **order_nodes(struct onnx *onnx, const struct graph *graph);

#endif
