/* Builds a graph, and compares its run on the kit's interpreter with that on `reference`. */
#ifndef SHUNT_TEST_KIT_FIXTURE_H
#define SHUNT_TEST_KIT_FIXTURE_H

#include "lib/tap.h"

#include <shunt/graph.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
/* A count and a list, as two arguments. */
#define DIMS(...) COUNT(((shunt_dim[]){__VA_ARGS__})), ((shunt_dim[]){__VA_ARGS__})
#define OF(...) COUNT(((value[]){__VA_ARGS__})), ((value[]){__VA_ARGS__})
#define WITH(...) COUNT(((shunt_attribute[]){__VA_ARGS__})), ((shunt_attribute[]){__VA_ARGS__})
#define PLAIN 0, NULL
#define INTS(name, ...) ints(name, DIMS(__VA_ARGS__))
#define REAL(name, number) ((shunt_attribute){name, SHUNT_ATTRIBUTE_FLOATS, 1, &(double){number}})

typedef const shunt_value *value;

/* The graph being built, and the state of its seeded numbers. */
extern shunt_graph *graph;
extern uint64_t seed;

struct trial {
    void (*build)(void);
    uint64_t seed;
    const char *max_buffers; /* NULL for no limit */
    const char *precision;   /* NULL for exact */
    size_t size_count;       /* the values that the one symbol takes, each in a run */
    const int64_t *sizes;
};

/* Whether every output matches. Gives the interpreter's number of steps. */
bool matches_reference(const struct trial *trial, size_t *steps);
/* Prints the latest trial's steps as TAP comments. */
void note_steps(void);

shunt_dim symbol(void);
shunt_dim times(shunt_dim a, shunt_dim b);
const shunt_value_info *about(value tensor);
shunt_attribute ints(const char *name, size_t count, const shunt_dim *values);

/* Each dim of an input is a number or the symbol. Floats run from -1 to 1, integers are 0 or 1. */
value input(shunt_dtype dtype, size_t rank, const shunt_dim *dims);
value constant(size_t rank, const shunt_dim *dims);
value scalar(float number);
value index_constant(int64_t index);
void output(value tensor);

value node(shunt_op op, size_t input_count, const value *inputs, size_t attribute_count,
           const shunt_attribute *attributes);
value unary(shunt_op op, value x);
value binary(shunt_op op, value a, value b);
value cast(value x, shunt_dtype dtype);
value reshape(value x, size_t rank, const shunt_dim *dims);
value transpose(value x, size_t rank, const shunt_dim *axes);

#endif
