/* The structure of a model file. Tensors, types and attribute values stay as bytes until needed. */
#ifndef ONNX_MODEL_H
#define ONNX_MODEL_H

#include "wire.h"

/* Field numbers, from onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSETS = 8, MODEL_FUNCTIONS = 25 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_TYPE = 20,
    ATTRIBUTE_REFERENCE = 21,
};

enum attribute_type {
    HOLDS_FLOAT = 1,
    HOLDS_INT = 2,
    HOLDS_TEXT = 3,
    HOLDS_FLOATS = 6,
    HOLDS_INTS = 7
};

struct attribute {
    const char *name;
    const char *reference; /* in a function, the caller's attribute that this one stands for */
    struct bytes bytes;
    const struct graph *graph;
};

struct attributes {
    size_t count;
    struct attribute *at;
};

struct node {
    const char *name;
    const char *type;
    const char *domain;         /* empty for ai.onnx */
    const char *qualified_type; /* "domain::Type", or the type alone in ai.onnx */
    const char *function_key;   /* that, and the overload */
    struct texts inputs;        /* an absent operand or result has an empty name */
    struct texts outputs;
    struct texts reads; /* the inputs, and what the graphs in its attributes take from outside */
    struct attributes attributes;
};

/* Where a name gets its value. */
struct definition {
    size_t index; /* less than the graph's `definition_count` */
    const struct node *producer;
    struct bytes initializer;
};

/* A GraphProto, or the body of a FunctionProto. */
struct graph {
    size_t node_count;
    struct node *nodes;
    const struct node **order; /* the nodes, with producers before their readers */
    struct texts inputs;
    struct parts input_types;
    struct texts outputs;
    struct parts output_types;
    struct texts captures; /* names that it reads and does not define */
    size_t definition_count;
    struct names *definitions;
};

struct function {
    struct graph body;
    struct attributes defaults;
    int64_t opset;
};

/* Returns the main graph, fills `onnx->functions`, and gives the version of ai.onnx, or 0. */
const struct graph *parse_model(struct onnx *onnx, int64_t *opset);

#endif
