/* The products of quantised numbers. A brief run takes the marked rows. */
#include "trial.h"

#include <stdlib.h>

/* Any bytes, with the extremes among the first of each row. `shift` makes them smaller. */
static operand bytes(struct trial *trial, shunt_dtype dtype, struct dims dims, bool varying,
                     int shift)
{
    if (varying)
        return filled_input(trial, dtype, dims, FILL_EDGES);

    const shunt_tensor tensor = make_tensor(&trial->seed, dtype, dims.rank, dims.at, FILL_PLAIN);
    const int64_t reach = 128 >> shift;

    for (size_t at = 0; at < tensor_count(&tensor); at++)
        tensor_store_bits(&tensor, at, (uint64_t)random_between(&trial->seed, -reach, reach - 1));

    operand made = constant_of(trial, &tensor);

    free(tensor.data);
    return made;
}

enum zeros { NO_ZEROS, PACKED_ZEROS, FLOAT_ZEROS };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that rows read best */
struct blocked {
    const char *name;
    bool brief;
    shunt_dtype dtype;
    shunt_dim rows, depth, columns, bits, block;
    shunt_dtype codes;
    enum zeros zeros;
    bool down; /* packed along axis 0 */
    bool quantise;
};

static operand packed(struct trial *trial, const struct blocked *row, shunt_dim length)
{
    shunt_dim dims[] = {row->columns, length};

    dims[!row->down] = (dims[!row->down] * row->bits + 7) / 8;
    return bytes(trial, row->codes, (struct dims){2, dims}, false, 0);
}

static void add_blocked(struct trial *trial, const struct blocked *row)
{
    const shunt_dim blocks = (row->depth + row->block - 1) / row->block;
    const struct dims per_block = DIMS(row->columns, blocks);
    operand a = input(trial, row->dtype, DIMS(1, row->rows, row->depth));
    operand weight = packed(trial, row, row->depth);
    operand scale = constant(trial, row->dtype, per_block);
    operand zero = row->zeros == PACKED_ZEROS  ? packed(trial, row, blocks)
                   : row->zeros == FLOAT_ZEROS ? constant(trial, row->dtype, per_block)
                                               : NULL;

    /* Signs lose nothing in 8 bits, so the result is the same whether a backend rounds or not. */
    if (row->quantise)
        a = node(trial, SHUNT_OP_SIGN, ON(a), NULL);

    operand y = node(trial, SHUNT_OP_QUANTISED_MATMUL, ON(a, weight, scale, zero),
                     WITH(INTS("bits", row->bits), INTS("block", row->block),
                          INTS("axis", !row->down), INTS("quantise", row->quantise)));

    expect(trial,
           node(trial, SHUNT_OP_ADD, ON(y, constant(trial, row->dtype, DIMS(row->columns))), NULL),
           MATCH_SUMS, "a quantised matmul %s", row->name);
}

enum weight { SYMMETRIC, SMALL, PER_CHANNEL, VARYING };

struct integer {
    const char *name;
    bool brief;
    shunt_dtype x, w;
    enum weight weight;
    shunt_dim channels, filters;
    shunt_dim rows;
    shunt_dim size, stride, dilation, groups; /* a matmul has no size */
};

static void add_integer(struct trial *trial, const struct integer *row)
{
    const bool varying = row->weight == VARYING;
    const int shift = row->weight == SMALL ? 1 : 0;
    const shunt_dim pad = row->size / 2;
    const struct dims x_dims =
        row->size ? DIMS(2, row->channels, row->rows, 9) : DIMS(2, row->rows, row->channels);
    const struct dims w_dims =
        row->size ? DIMS(row->filters, row->channels / row->groups, row->size, row->size)
        : varying ? DIMS(2, row->channels, row->filters)
                  : DIMS(row->channels, row->filters);
    operand x = bytes(trial, row->x, x_dims, true, 0);
    operand w = bytes(trial, row->w, w_dims, varying, shift);
    operand x_zero = input(trial, row->x, SCALAR);
    operand w_zero = row->weight >= PER_CHANNEL
                         ? bytes(trial, row->w, DIMS(row->filters), varying, 0)
                         : constant_of(trial, &(shunt_tensor){.size = sizeof(shunt_tensor),
                                                              .dtype = row->w,
                                                              .data = &(uint8_t){0}});
    operand sums = row->size
                       ? node(trial, SHUNT_OP_INTEGER_CONV, ON(x, w, x_zero, w_zero),
                              WITH(INTS("strides", row->stride, row->stride),
                                   INTS("dilations", row->dilation, 1), INTS("before", pad, pad),
                                   INTS("after", pad, pad / 2), INTS("groups", row->groups)))
                       : node(trial, SHUNT_OP_INTEGER_MATMUL, ON(x, w, x_zero, w_zero), NULL);

    expect(trial, sums, MATCH_EXACT, "an integer %s %s", row->size ? "conv" : "matmul", row->name);
}

void build_quantised(struct trial *trial)
{
    const shunt_dim n = trial->n = shunt_graph_symbol(trial->graph, "n", 0, INT64_MAX);
    const struct blocked blocked[] = {
        {"of one row", true, SHUNT_F32, 1, 200, 37, 4, 32, SHUNT_U8, PACKED_ZEROS, false, true},
        {"of many rows", true, SHUNT_F16, 43, 100, 41, 4, 16, SHUNT_I8, NO_ZEROS, true, false},
        {"of symbolic rows", false, SHUNT_F16, n, 128, 24, 4, 32, SHUNT_U8, NO_ZEROS, false, true},
        {"of three rows", false, SHUNT_F32, 3, 333, 19, 4, 128, SHUNT_U8, FLOAT_ZEROS, false,
         false},
        {"of bytes", false, SHUNT_F32, 2, 77, 21, 8, 77, SHUNT_I8, PACKED_ZEROS, false, false},
        {"of blocks of bytes", false, SHUNT_F32, 21, 150, 9, 8, 64, SHUNT_U8, NO_ZEROS, false,
         true},
        {"of bytes, tiled", false, SHUNT_BF16, 50, 72, 70, 8, 24, SHUNT_U8, FLOAT_ZEROS, true,
         false},
        {"of one row of f16", false, SHUNT_F16, 1, 2312, 37, 4, 32, SHUNT_U8, PACKED_ZEROS, false,
         false},
        {"of one row, by many words", false, SHUNT_F16, 1, 64, 51000, 4, 32, SHUNT_U8, NO_ZEROS,
         false, false},
        {"of bytes, by f16", false, SHUNT_F16, 7, 104, 50, 8, 16, SHUNT_I8, PACKED_ZEROS, false,
         false},
        {"of f16, tiled", false, SHUNT_F16, 45, 328, 83, 4, 8, SHUNT_I8, NO_ZEROS, true, false},
        {"of bf16", false, SHUNT_BF16, 3, 96, 30, 4, 32, SHUNT_U8, NO_ZEROS, false, false},
        {"of two bits, by f16", false, SHUNT_F16, 9, 64, 18, 2, 16, SHUNT_U8, NO_ZEROS, false,
         false},
        {"of a long prompt", false, SHUNT_F16, 1100, 40, 4100, 4, 32, SHUNT_U8, PACKED_ZEROS, false,
         false},
        {"of two bits", false, SHUNT_F32, 5, 70, 11, 2, 16, SHUNT_I8, PACKED_ZEROS, true, false},
        {"in blocks of three", false, SHUNT_F32, 2, 10, 5, 4, 3, SHUNT_U8, NO_ZEROS, false, false},
    };
    const struct integer integers[] = {
        {"of odd sizes", true, SHUNT_U8, SHUNT_I8, SYMMETRIC, 45, 71, 17, 0, 1, 1, 1},
        {"of small weights", false, SHUNT_U8, SHUNT_I8, SMALL, 256, 88, 50, 0, 1, 1, 1},
        {"of symbolic rows", false, SHUNT_I8, SHUNT_U8, PER_CHANNEL, 40, 19, n, 0, 1, 1, 1},
        {"by a batch", false, SHUNT_I8, SHUNT_I8, VARYING, 21, 23, 5, 0, 1, 1, 1},
        {"with zero points", true, SHUNT_I8, SHUNT_U8, PER_CHANNEL, 6, 9, 8, 3, 2, 2, 3},
        {"3x3", false, SHUNT_U8, SHUNT_I8, SMALL, 32, 40, 9, 3, 1, 1, 1},
        {"1x1", false, SHUNT_U8, SHUNT_I8, SYMMETRIC, 24, 72, 7, 1, 1, 1, 1},
        {"of three channels", false, SHUNT_I8, SHUNT_I8, SYMMETRIC, 3, 16, 12, 7, 2, 1, 1},
        {"by an input", false, SHUNT_U8, SHUNT_U8, VARYING, 8, 6, 5, 3, 1, 1, 2},
        {"depthwise", true, SHUNT_U8, SHUNT_I8, PER_CHANNEL, 72, 72, 21, 3, 2, 1, 72},
        {"depthwise, by an input", false, SHUNT_I8, SHUNT_U8, VARYING, 5, 5, 9, 5, 1, 2, 5},
    };

    for (size_t i = 0; i < COUNT(blocked); i++)
        if (blocked[i].brief || !trial->brief)
            add_blocked(trial, &blocked[i]);
    for (size_t i = 0; i < COUNT(integers); i++)
        if (integers[i].brief || !trial->brief)
            add_integer(trial, &integers[i]);
}
