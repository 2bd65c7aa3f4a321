/* A trial is one graph, run on a backend and on `reference` with the same seeded inputs. */
#ifndef SHUNT_TEST_TRIAL_H
#define SHUNT_TEST_TRIAL_H

#include "lib/tap.h"

#include <shunt/graph.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef const shunt_value *operand;

struct dims {
    size_t rank;
    const shunt_dim *at;
};

struct operands {
    size_t count;
    const operand *at;
};

#define LIST(type, ...) COUNT(((type[]){__VA_ARGS__})), ((type[]){__VA_ARGS__})
#define DIMS(...) ((struct dims){LIST(const shunt_dim, __VA_ARGS__)})
#define SCALAR ((struct dims){0, NULL})
#define ON(...) ((struct operands){LIST(const operand, __VA_ARGS__)})
#define INTS(name, ...)                                                                            \
    {                                                                                              \
        name, SHUNT_ATTRIBUTE_INTS, LIST(const shunt_dim, __VA_ARGS__)                             \
    }
#define FLOATS(name, ...)                                                                          \
    {                                                                                              \
        name, SHUNT_ATTRIBUTE_FLOATS, LIST(const double, __VA_ARGS__)                              \
    }
#define WITH(...) ((const shunt_attribute[]){__VA_ARGS__, {0}})

enum fill {
    FILL_PLAIN,       /* floats from -1 to 1, and integers from -3 to 3 */
    FILL_EDGES,       /* along the last axis: a dtype's hard values, then random ones */
    FILL_OTHER_EDGES, /* likewise, so that with FILL_EDGES every pair occurs */
    FILL_MASK,        /* plain, with some minus infinities, and a second row of nothing else */
};

/* The length of a last axis that holds every pair of hard values. */
enum { EDGE_PAIRS = 16 * 16 };

enum match {
    MATCH_EXACT,
    MATCH_EACH, /* to a few roundings of each element */
    MATCH_SUMS, /* or of a typical element, since sums cancel */
};

struct trial_input {
    operand value;
    enum fill fill;
};

struct trial_output {
    char *name;
    enum match match;
};

struct trial {
    shunt_graph *graph;
    bool brief; /* leave out cases that only a backend with many kernels per op needs */
    uint64_t seed;
    shunt_dim n; /* symbols. Each takes several sizes, 0 among them. */
    shunt_dim m;
    size_t input_count;
    struct trial_input *inputs;
    size_t output_count;
    struct trial_output *outputs;
};

void *allocate(void *old, size_t count, size_t size);

operand input(struct trial *trial, shunt_dtype dtype, struct dims dims);
operand filled_input(struct trial *trial, shunt_dtype dtype, struct dims dims, enum fill fill);
operand constant(struct trial *trial, shunt_dtype dtype, struct dims dims);
operand node(struct trial *trial, shunt_op op, struct operands operands,
             const shunt_attribute *attributes);
operand cast(struct trial *trial, operand x, shunt_dtype dtype);

/* The dtype's name is added to the output's. */
void expect(struct trial *trial, operand result, enum match match, const char *format, ...)
    SHUNT_PRINTF(4, 5);

/* Each returns a dense tensor whose data the caller frees. It borrows `dims`. */
shunt_tensor make_tensor(uint64_t *seed, shunt_dtype dtype, size_t rank, const int64_t *dims,
                         enum fill fill);

/* Notes the first difference. */
bool tensors_match(const shunt_tensor *found, const shunt_tensor *expected, enum match match);

void build_float_ops(struct trial *trial);
void build_integer_ops(struct trial *trial);
void build_f64(struct trial *trial);
void build_casts(struct trial *trial);
void build_views(struct trial *trial);
void build_indexing(struct trial *trial);
void build_reductions(struct trial *trial);
void build_norms(struct trial *trial);
void build_matmuls(struct trial *trial);
void build_convs(struct trial *trial);
void build_pools(struct trial *trial);
void build_attention(struct trial *trial);
void build_symbolic(struct trial *trial);

#endif
