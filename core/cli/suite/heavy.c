/* Matmul, conv, pool and attention. A brief run takes each marked row in its own dtype; a full run
 * takes every row, and each float row in f16, bf16 and f32. */
#include "trial.h"

struct variant {
    const char *name;
    shunt_dtype dtype;
    bool brief;
};

static bool wanted(const struct trial *trial, const struct variant *variant, shunt_dtype dtype)
{
    if (trial->brief || !shunt_dtype_is_float(variant->dtype))
        return dtype == variant->dtype && (variant->brief || !trial->brief);
    return shunt_dtype_is_float(dtype);
}

#define ADD_ALL(trial, table, add)                                                                 \
    for (size_t i = 0; i < COUNT(table); i++)                                                      \
        for (shunt_dtype dtype = SHUNT_BOOL; dtype <= SHUNT_F32; dtype++)                          \
            if (wanted(trial, &(table)[i].variant, dtype))                                         \
    add(trial, &(table)[i], dtype)

/* A residual and an activation, which a backend may fuse. */
static operand finish(struct trial *trial, operand x)
{
    const shunt_value_info *info = shunt_value_describe(x);
    operand residual = input(trial, info->dtype, (struct dims){info->rank, info->dims});

    return node(trial, SHUNT_OP_RELU, ON(node(trial, SHUNT_OP_ADD, ON(x, residual), NULL)), NULL);
}

enum right_side { WEIGHT, WEIGHT_AND_GELU, BATCHED, TRANSPOSED };

struct matmul {
    struct variant variant;
    shunt_dim batches, rows, depth, columns;
    enum right_side right;
};

static void add_matmul(struct trial *trial, const struct matmul *row, shunt_dtype dtype)
{
    operand a = input(trial, dtype, DIMS(row->batches, row->rows, row->depth));
    operand b;

    if (row->right == BATCHED)
        b = input(trial, dtype, DIMS(row->batches, row->depth, row->columns));
    else if (row->right == TRANSPOSED)
        b = node(trial, SHUNT_OP_TRANSPOSE,
                 ON(input(trial, dtype, DIMS(row->batches, row->columns, row->depth))),
                 WITH(INTS("axes", 0, 2, 1)));
    else
        b = constant(trial, dtype, DIMS(row->depth, row->columns));

    operand result = node(trial, SHUNT_OP_MATMUL, ON(a, b), NULL);

    if (row->right == WEIGHT_AND_GELU) {
        result =
            node(trial, SHUNT_OP_ADD, ON(result, constant(trial, dtype, DIMS(row->columns))), NULL);
        result = node(trial, SHUNT_OP_GELU, ON(result), WITH(INTS("tanh", 0)));
    } else if (row->right == WEIGHT && shunt_dtype_is_float(dtype)) {
        result = finish(trial, result);
    }
    expect(trial, result, MATCH_SUMS, "a matmul %s", row->variant.name);
}

void build_matmuls(struct trial *trial)
{
    static const struct matmul matmuls[] = {
        {{"of whole tiles, with gelu", SHUNT_F16, true}, 2, 64, 128, 192, WEIGHT_AND_GELU},
        {{"of odd sizes, with a residual", SHUNT_F32, true}, 1, 67, 45, 71, WEIGHT},
        {{"by a transposed batch", SHUNT_BF16, true}, 3, 24, 40, 24, TRANSPOSED},
        {{"of integers", SHUNT_I64, true}, 2, 5, 7, 9, BATCHED},
        {{"with no depth", SHUNT_F32, true}, 2, 3, 0, 5, BATCHED},
        {{"of bytes", SHUNT_I8, false}, 1, 33, 64, 16, WEIGHT},
        {{"of one row", SHUNT_F16, false}, 1, 1, 1280, 1000, WEIGHT},
        {{"of one column", SHUNT_F16, false}, 1, 130, 72, 1, WEIGHT},
        {{"in multiples of 8", SHUNT_F16, false}, 1, 200, 264, 136, WEIGHT},
        {{"with many rows", SHUNT_F16, false}, 4, 1030, 64, 128, WEIGHT_AND_GELU},
        {{"with great depth", SHUNT_F16, false}, 1, 40, 3072, 64, WEIGHT},
        {{"of whole batches", SHUNT_F16, false}, 3, 128, 64, 64, BATCHED},
        {{"of odd batches", SHUNT_F16, false}, 3, 19, 21, 23, BATCHED},
    };

    ADD_ALL(trial, matmuls, add_matmul);
}

struct window {
    struct variant variant;
    shunt_dim x[4];
    shunt_dim size[2], strides[2], dilations[2], before[2], after[2];
    shunt_dim filters, groups; /* conv; a pool has no groups */
    shunt_combine kind;
    bool ceil, count_padding;
    bool varying; /* the filters are an input */
};

#define PAIR(name)                                                                                 \
    {                                                                                              \
#name, SHUNT_ATTRIBUTE_INTS, 2, row->name                                                  \
    }
#define SLIDING PAIR(strides), PAIR(dilations), PAIR(before), PAIR(after)

static void add_window(struct trial *trial, const struct window *row, shunt_dtype dtype)
{
    operand x = input(trial, dtype, (struct dims){4, row->x});

    if (row->groups == 0) {
        const shunt_attribute size = {"window", SHUNT_ATTRIBUTE_INTS, 2, row->size};

        expect(trial,
               node(trial, SHUNT_OP_POOL, ON(x),
                    WITH(SLIDING, size, INTS("kind", row->kind), INTS("ceil", row->ceil),
                         INTS("count_padding", row->count_padding))),
               MATCH_SUMS, "a pool %s", row->variant.name);
        return;
    }

    const struct dims dims =
        DIMS(row->filters, row->x[1] / row->groups, row->size[0], row->size[1]);
    operand weight = row->varying ? input(trial, dtype, dims) : constant(trial, dtype, dims);
    operand result =
        node(trial, SHUNT_OP_CONV, ON(x, weight, constant(trial, dtype, DIMS(row->filters))),
             WITH(SLIDING, INTS("groups", row->groups)));

    expect(trial, row->varying ? result : finish(trial, result), MATCH_SUMS, "a conv %s",
           row->variant.name);
}

#define SQUARE(length, stride, padding)                                                            \
    .size = {length, length}, .strides = {stride, stride}, .dilations = {1, 1},                    \
    .before = {padding, padding}, .after = {padding, padding}
#define UNEVEN                                                                                     \
    .size = {3, 2}, .strides = {2, 1}, .dilations = {1, 2}, .before = {2, 0}, .after = {1, 1}

void build_convs(struct trial *trial)
{
    static const struct window convs[] = {
        {{"3x3 in multiples of 8", SHUNT_F16, true}, {2, 16, 9, 9}, SQUARE(3, 1, 1), 40, 1},
        {{"with odd groups, dilated", SHUNT_F32, true}, {2, 6, 8, 7}, UNEVEN, 9, 3},
        {{"depthwise 3x3, large", SHUNT_F16, true}, {2, 16, 41, 43}, SQUARE(3, 1, 1), 16, 16},
        {{"depthwise 5x5, strided", SHUNT_F32, true}, {2, 16, 45, 41}, SQUARE(5, 2, 2), 16, 16},
        {{"depthwise, dilated, by an input", SHUNT_BF16, true},
         {1, 5, 9, 8},
         UNEVEN,
         5,
         5,
         .varying = true},
        {{"3x3 of whole tiles", SHUNT_F16, false}, {2, 64, 16, 16}, SQUARE(3, 1, 1), 128, 1},
        {{"3x3, strided", SHUNT_F16, false}, {3, 128, 7, 7}, SQUARE(3, 2, 1), 64, 1},
        {{"1x1", SHUNT_F16, false}, {2, 24, 14, 14}, SQUARE(1, 1, 0), 144, 1},
        {{"1x1, strided", SHUNT_F16, false}, {2, 64, 14, 14}, SQUARE(1, 2, 0), 72, 1},
        {{"7x7 of three channels", SHUNT_F16, false}, {2, 3, 32, 32}, SQUARE(7, 2, 3), 64, 1},
        {{"of patches", SHUNT_F16, false}, {2, 3, 32, 48}, SQUARE(16, 16, 0), 96, 1},
        {{"of odd sizes", SHUNT_F16, false}, {1, 13, 11, 10}, UNEVEN, 21, 1},
        {{"by an input", SHUNT_F16, false}, {1, 16, 6, 6}, SQUARE(3, 1, 1), 8, 1, .varying = true},
        {{"in groups of 8", SHUNT_F16, false}, {2, 32, 7, 7}, SQUARE(3, 1, 1), 32, 4},
        {{"depthwise, doubling", SHUNT_F16, false}, {1, 8, 7, 7}, SQUARE(3, 1, 1), 16, 8},
        {{"depthwise 11x11", SHUNT_F16, false}, {1, 8, 12, 12}, SQUARE(11, 1, 5), 8, 8},
        {{"depthwise 3x3, small", SHUNT_F16, false}, {1, 72, 7, 7}, SQUARE(3, 2, 1), 72, 72},
        {{"depthwise 3x3, huge", SHUNT_F16, false}, {4, 128, 57, 58}, SQUARE(3, 1, 1), 128, 128},
    };
    operand line =
        node(trial, SHUNT_OP_CONV,
             ON(input(trial, SHUNT_F32, DIMS(2, 4, 19)), constant(trial, SHUNT_F32, DIMS(6, 4, 3))),
             WITH(INTS("strides", 2), INTS("dilations", 1), INTS("before", 1), INTS("after", 0),
                  INTS("groups", 1)));

    expect(trial, line, MATCH_SUMS, "a conv along one axis");
    ADD_ALL(trial, convs, add_window);
}

void build_pools(struct trial *trial)
{
    static const struct window pools[] = {
        {{"max 3x3, strided", SHUNT_F16, true},
         {2, 32, 45, 43},
         SQUARE(3, 2, 1),
         .kind = SHUNT_COMBINE_MAX},
        {{"max, dilated", SHUNT_I8, true}, {2, 3, 9, 8}, UNEVEN, .kind = SHUNT_COMBINE_MAX},
        {{"mean that overhangs its counted padding", SHUNT_F32, true},
         {1, 4, 8, 10},
         SQUARE(3, 2, 1),
         .kind = SHUNT_COMBINE_MEAN,
         .ceil = true,
         .count_padding = true},
        {{"mean 11x11, padded", SHUNT_BF16, true},
         {1, 3, 13, 14},
         SQUARE(11, 3, 2),
         .kind = SHUNT_COMBINE_MEAN},
        {{"mean of a whole image", SHUNT_F16, false},
         {2, 64, 7, 7},
         SQUARE(7, 1, 0),
         .kind = SHUNT_COMBINE_MEAN},
    };

    ADD_ALL(trial, pools, add_window);
}

enum masking { UNMASKED, BY_KEY, BY_SCORE };

struct attention {
    struct variant variant;
    shunt_dim batches, heads, key_heads, queries, keys, key_size, value_size;
    enum masking masking;
    bool causal, zero_empty;
};

static void attend(struct trial *trial, const struct attention *row, shunt_dtype dtype,
                   double scale)
{
    operand q = input(trial, dtype, DIMS(row->batches, row->heads, row->queries, row->key_size));
    operand k = input(trial, dtype, DIMS(row->batches, row->key_heads, row->keys, row->key_size));
    operand v = input(trial, dtype, DIMS(row->batches, row->key_heads, row->keys, row->value_size));
    const shunt_dim offset =
        row->causal ? shunt_graph_dim(trial->graph, SHUNT_DIM_SUB, row->keys, row->queries) : 0;
    operand mask = NULL;

    if (row->masking == BY_KEY)
        mask = filled_input(trial, dtype, DIMS(row->batches, 1, 1, row->keys), FILL_MASK);
    if (row->masking == BY_SCORE)
        mask =
            filled_input(trial, SHUNT_F32, DIMS(1, row->heads, row->queries, row->keys), FILL_MASK);
    expect(trial,
           node(trial, SHUNT_OP_ATTENTION, ON(q, k, v, mask),
                WITH(FLOATS("scale", scale), INTS("causal", row->causal), INTS("offset", offset),
                     INTS("zero_empty", row->zero_empty))),
           MATCH_SUMS, "attention %s", row->variant.name);
}

static void add_attention(struct trial *trial, const struct attention *row, shunt_dtype dtype)
{
    attend(trial, row, dtype, 0.7);
}

/* The highest score is then that of the lowest product. */
static void add_inverted(struct trial *trial, const struct attention *row, shunt_dtype dtype)
{
    attend(trial, row, dtype, -0.7);
}

void build_attention(struct trial *trial)
{
    static const struct attention cases[] = {
        {{"with masked keys", SHUNT_F16, true}, 3, 2, 2, 70, 70, 64, 64, BY_KEY, false, true},
        {{"of odd sizes, masked", SHUNT_F32, true},
         1,
         2,
         1,
         19,
         37,
         41,
         133,
         BY_SCORE,
         false,
         false},
        {{"that is causal and grouped", SHUNT_BF16, true},
         2,
         4,
         2,
         40,
         72,
         32,
         32,
         UNMASKED,
         true,
         false},
        {{"of whole tiles", SHUNT_F16, false}, 2, 3, 3, 128, 128, 64, 64, UNMASKED, false, false},
        {{"over 197 tokens", SHUNT_F16, false}, 1, 2, 2, 197, 197, 64, 64, UNMASKED, false, false},
        {{"over 330 tokens", SHUNT_F16, false}, 1, 2, 2, 330, 330, 64, 64, UNMASKED, false, false},
        {{"of a long prompt", SHUNT_F16, false}, 1, 2, 1, 270, 300, 128, 96, UNMASKED, true, false},
        {{"of many masked keys", SHUNT_BF16, false},
         2,
         1,
         1,
         260,
         140,
         40,
         24,
         BY_KEY,
         false,
         true},
        {{"of a short prompt", SHUNT_F16, true}, 1, 2, 1, 75, 83, 24, 40, UNMASKED, true, false},
        {{"of more queries than keys", SHUNT_F16, true},
         1,
         2,
         1,
         90,
         21,
         16,
         8,
         UNMASKED,
         true,
         true},
        {{"with masked scores", SHUNT_F16, true}, 2, 2, 2, 65, 72, 32, 32, BY_SCORE, false, false},
        {{"of one query", SHUNT_F16, false}, 2, 4, 1, 1, 300, 128, 128, BY_KEY, true, true},
        {{"with heads of 40 and 24", SHUNT_F16, false},
         1,
         2,
         2,
         33,
         17,
         40,
         24,
         UNMASKED,
         true,
         true},
    };

    static const struct attention few[] = {
        {{"of 3 queries", SHUNT_F32, true}, 2, 6, 2, 3, 700, 20, 12, BY_SCORE, true, false},
        {{"of 16 heads on 1", SHUNT_BF16, false}, 1, 16, 1, 1, 129, 256, 256, BY_KEY, false, true},
        {{"of 7 heads on 1", SHUNT_F16, false}, 1, 14, 2, 4, 257, 80, 80, UNMASKED, true, false},
    };

    static const struct attention inverted[] = {
        {{"with a negative scale", SHUNT_F16, true},
         1,
         1,
         1,
         40,
         45,
         128,
         16,
         UNMASKED,
         true,
         false},
    };

    ADD_ALL(trial, cases, add_attention);
    ADD_ALL(trial, few, add_attention);
    ADD_ALL(trial, inverted, add_inverted);
}

void build_symbolic(struct trial *trial)
{
    const shunt_dim n = trial->n = shunt_graph_symbol(trial->graph, "n", 0, INT64_MAX);
    const shunt_dim m = trial->m = shunt_graph_symbol(trial->graph, "m", 0, INT64_MAX);
    const struct matmul matmuls[] = {
        {{"of symbolic rows", SHUNT_F16, true}, n, m, 64, 72, WEIGHT_AND_GELU},
        {{"of symbolic depth and columns", SHUNT_F32, true}, n, 5, m, m, TRANSPOSED},
    };
    const struct window windows[] = {
        {{"of symbolic width", SHUNT_F16, true},
         {n, 8, 4, m},
         SQUARE(2, 1, 1),
         16,
         1,
         .varying = true},
        {{"depthwise, of symbolic batch", SHUNT_F16, true}, {n, 8, 5, 6}, SQUARE(3, 1, 1), 8, 8},
    };
    const struct attention cases[] = {
        {{"of symbolic length", SHUNT_F16, true}, n, 2, 2, m, m, 32, 32, BY_KEY, false, true},
        {{"of two symbols", SHUNT_F32, false}, 2, 4, 2, n, m, 8, 8, BY_KEY, true, true},
    };
    operand x = input(trial, SHUNT_F32, DIMS(n, m, 12));
    operand positions = node(trial, SHUNT_OP_IOTA, (struct operands){0}, WITH(INTS("length", m)));
    operand size = node(trial, SHUNT_OP_DIM, (struct operands){0}, WITH(INTS("values", n)));

    ADD_ALL(trial, matmuls, add_matmul);
    ADD_ALL(trial, windows, add_window);
    ADD_ALL(trial, cases, add_attention);
    expect(trial,
           node(trial, SHUNT_OP_MUL,
                ON(node(trial, SHUNT_OP_ADD, ON(positions, size), NULL),
                   input(trial, SHUNT_I64, DIMS(n, m))),
                NULL),
           MATCH_EXACT, "positions and sizes as data");
    expect(trial,
           node(trial, SHUNT_OP_REDUCE, ON(x),
                WITH(INTS("kind", SHUNT_COMBINE_MEAN), INTS("axes", 1))),
           MATCH_SUMS, "a mean of a symbolic axis");
    expect(trial,
           node(trial, SHUNT_OP_SOFTMAX, ON(input(trial, SHUNT_F16, DIMS(n, 3, m))),
                WITH(INTS("axis", 2))),
           MATCH_SUMS, "a softmax of symbolic length");
}
