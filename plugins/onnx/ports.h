/* A model's inputs and outputs, as the tensors that the host knows.
 *
 * A sequence NAME is the vector NAME, with the elements of all its items, and NAME.shapes, with a
 * row of dims for each item that is padded with -1. An optional is its element, and then the bool
 * NAME.present. */
#ifndef ONNX_PORTS_H
#define ONNX_PORTS_H

#include "model.h"

struct ports {
    value data;
    value shapes;  /* NULL unless it is a sequence */
    value present; /* NULL unless it is an optional */
};

/* Reading may stop for the data of an input, so all are declared before any is unpacked. */
struct ports declare_input(struct onnx *onnx, const char *name, struct bytes type);
value unpack_input(struct onnx *onnx, const char *name, struct ports ports);

/* The names of the tensors that the graph's outputs become. */
struct texts output_names(struct onnx *onnx, const struct graph *graph);
/* Gives up to three tensors for an output, and returns their count. */
size_t pack_output(struct onnx *onnx, const char *name, struct bytes type, value x, value *tensors);

#endif
