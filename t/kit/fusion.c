/* The blocks of real networks lower to the least number of steps, and stay right. */
#include "kit/fixture.h"

enum { WIDTH = 12, HEADS = 3, LENGTH = 5 };

static bool symbolic;
static shunt_dim fixed_batch;

static shunt_dim batch(void)
{
    return symbolic ? symbol() : fixed_batch;
}

static value add(value a, value b)
{
    return binary(SHUNT_OP_ADD, a, b);
}

/* Small enough that sums stay near 1. */
static value weights(size_t rank, const shunt_dim *dims)
{
    return binary(SHUNT_OP_MUL, constant(rank, dims), scalar(0.25F));
}

static value conv(value x, shunt_dim filters, shunt_dim size, shunt_dim groups)
{
    const value weight = weights(DIMS(filters, about(x)->dims[1] / groups, size, size));

    return node(SHUNT_OP_CONV, OF(x, weight, constant(DIMS(filters))),
                WITH(INTS("before", size / 2, size / 2), INTS("after", size / 2, size / 2),
                     INTS("groups", groups)));
}

static value linear(value x, shunt_dim columns)
{
    const shunt_dim depth = about(x)->dims[about(x)->rank - 1];
    const value weight = transpose(weights(DIMS(columns, depth)), DIMS(1, 0));

    return add(binary(SHUNT_OP_MATMUL, x, weight), constant(DIMS(columns)));
}

static value mean(value x, size_t count, const shunt_dim *axes)
{
    return node(SHUNT_OP_REDUCE, OF(x),
                WITH(INTS("kind", SHUNT_COMBINE_MEAN), ints("axes", count, axes)));
}

static value norm(value x)
{
    return node(SHUNT_OP_LAYER_NORM, OF(x, constant(DIMS(WIDTH)), constant(DIMS(WIDTH))),
                WITH(INTS("axis", -1), REAL("epsilon", 1e-5)));
}

static value gather(value table, value indices, shunt_dim axis)
{
    return node(SHUNT_OP_GATHER, OF(table, indices), WITH(INTS("axis", axis)));
}

static value hard_sigmoid(value x)
{
    const value line = add(binary(SHUNT_OP_MUL, x, scalar(1.0F / 6)), scalar(0.5F));

    return binary(SHUNT_OP_MIN, binary(SHUNT_OP_MAX, line, scalar(0)), scalar(1));
}

static value hard_swish(value x)
{
    return binary(SHUNT_OP_MUL, x, hard_sigmoid(x));
}

static value image(void)
{
    return input(SHUNT_F32, DIMS(batch(), 3, 6, 4));
}

static value tokens(void)
{
    return input(SHUNT_F32, DIMS(batch(), LENGTH, WIDTH));
}

/* Five convs, a pool, a mean and a matmul. */
static void resnet(void)
{
    value x = unary(SHUNT_OP_RELU, conv(image(), 8, 3, 1));

    x = node(SHUNT_OP_POOL, OF(x),
             WITH(INTS("kind", SHUNT_COMBINE_MAX), INTS("window", 2, 2), INTS("strides", 2, 2)));

    const value branch = conv(unary(SHUNT_OP_RELU, conv(x, 4, 1, 1)), 8, 3, 1);

    x = unary(SHUNT_OP_RELU, add(branch, conv(x, 8, 1, 1)));
    x = unary(SHUNT_OP_RELU, add(conv(x, 8, 1, 1), x));
    output(linear(reshape(mean(x, DIMS(2, 3)), DIMS(batch(), 8)), 10));
}

/* Five convs, a mean and the scaling. */
static void squeeze_excite(void)
{
    const value x = hard_swish(conv(hard_swish(conv(image(), 8, 1, 1)), 8, 3, 8));
    const value squeezed = unary(SHUNT_OP_RELU, conv(mean(x, DIMS(2, 3)), 4, 1, 1));

    output(conv(binary(SHUNT_OP_MUL, hard_sigmoid(conv(squeezed, 8, 1, 1)), x), 4, 1, 1));
}

static void inception(void)
{
    const value x = image();
    const value left = unary(SHUNT_OP_RELU, conv(x, 4, 1, 1));
    const value right = unary(SHUNT_OP_RELU, conv(x, 5, 3, 1));

    output(conv(node(SHUNT_OP_CONCAT, OF(left, right), WITH(INTS("axis", 1))), 4, 1, 1));
}

static void flattened_conv(void)
{
    output(linear(reshape(conv(image(), 4, 3, 1), DIMS(batch(), 96)), 7));
}

static value feed_forward(value x)
{
    return linear(unary(SHUNT_OP_GELU, linear(x, 20)), WIDTH);
}

static value bert_layer(value x, value mask)
{
    value heads[3];

    for (size_t i = 0; i < COUNT(heads); i++)
        heads[i] = transpose(reshape(linear(x, WIDTH), DIMS(batch(), LENGTH, HEADS, WIDTH / HEADS)),
                             DIMS(0, 2, 1, 3));

    value y =
        node(SHUNT_OP_ATTENTION, OF(heads[0], heads[1], heads[2], mask), WITH(REAL("scale", 0.5)));

    y = reshape(transpose(y, DIMS(0, 2, 1, 3)), DIMS(batch(), LENGTH, WIDTH));
    x = norm(add(linear(y, WIDTH), x));
    return norm(add(feed_forward(x), x));
}

/* The embeddings, the mask, and two layers of seven. */
static void bert(void)
{
    const value positions = node(SHUNT_OP_IOTA, 0, NULL, WITH(INTS("length", LENGTH)));
    value x = gather(constant(DIMS(9, WIDTH)), input(SHUNT_I64, DIMS(batch(), LENGTH)), 0);
    value mask = reshape(input(SHUNT_I64, DIMS(batch(), LENGTH)), DIMS(batch(), 1, 1, LENGTH));

    x = add(x, gather(constant(DIMS(2, WIDTH)), input(SHUNT_I64, DIMS(batch(), LENGTH)), 0));
    x = norm(add(x, gather(constant(DIMS(8, WIDTH)), positions, 0)));
    mask = node(SHUNT_OP_BROADCAST, OF(mask), WITH(INTS("dims", batch(), 1, LENGTH, LENGTH)));
    mask = binary(SHUNT_OP_MUL, binary(SHUNT_OP_SUB, scalar(1), cast(mask, SHUNT_F32)), scalar(-9));
    output(bert_layer(bert_layer(x, mask), mask));
}

/* As PyTorch exports nn.MultiheadAttention: with the sequence first. */
static void vit_layer(void)
{
    const shunt_dim size = WIDTH / HEADS;
    value x = tokens();
    value packed = linear(transpose(norm(x), DIMS(1, 0, 2)), (shunt_dim)3 * WIDTH);
    value heads[3];

    packed = transpose(reshape(packed, DIMS(1, LENGTH, batch(), 3, WIDTH)), DIMS(3, 1, 2, 0, 4));
    packed = reshape(packed, DIMS(3, LENGTH, batch(), WIDTH));
    for (size_t i = 0; i < COUNT(heads); i++) {
        const value part = reshape(gather(packed, index_constant((int64_t)i), 0),
                                   DIMS(LENGTH, times(batch(), HEADS), size));

        heads[i] = reshape(transpose(part, DIMS(1, 0, 2)), DIMS(batch(), HEADS, LENGTH, size));
    }

    value y = node(SHUNT_OP_ATTENTION, COUNT(heads), heads, WITH(REAL("scale", 0.5)));

    y = reshape(transpose(y, DIMS(2, 0, 1, 3)), DIMS(times(batch(), LENGTH), WIDTH));
    y = reshape(linear(y, WIDTH), DIMS(LENGTH, batch(), WIDTH));
    x = add(transpose(y, DIMS(1, 0, 2)), x);
    output(add(x, feed_forward(norm(x))));
}

static void unit_length(void)
{
    const value x = unary(SHUNT_OP_TANH, tokens());
    const value length = unary(SHUNT_OP_SQRT, mean(binary(SHUNT_OP_MUL, x, x), DIMS(2)));

    output(binary(SHUNT_OP_DIV, x, add(length, scalar(0.1F))));
}

/* The product comes first in the graph, but waits for the mean that its epilogue reads. */
static void late_operand(void)
{
    const value product = linear(tokens(), WIDTH);

    output(add(product, mean(tokens(), DIMS(1))));
}

/* As a GatherND is read: stacked coordinates, taken apart again, into a table that needs a cast. */
static void stacked_indices(void)
{
    const value steps =
        reshape(node(SHUNT_OP_IOTA, 0, NULL, WITH(INTS("length", LENGTH))), DIMS(LENGTH, 1));
    const value pairs =
        node(SHUNT_OP_CONCAT, OF(steps, unary(SHUNT_OP_NEG, steps)), WITH(INTS("axis", 1)));
    const value table = cast(input(SHUNT_I64, DIMS(batch(), LENGTH)), SHUNT_F32);
    const value wrapped = gather(reshape(steps, DIMS(LENGTH)), pairs, 0);

    output(add(gather(table, pairs, 1), cast(wrapped, SHUNT_F32)));
}

static void long_chain(void)
{
    value x = linear(tokens(), WIDTH);

    for (int i = 0; i < 500; i++)
        x = unary(SHUNT_OP_SIN, add(x, scalar((float)i)));
    output(x);
}

static bool lowers_to(struct trial trial, size_t least, size_t most)
{
    static const int64_t sizes[] = {2, 0, 1};
    static const shunt_dim batches[] = {1, 3, 0};

    for (size_t i = 0; i < COUNT(batches); i++) {
        size_t steps;

        fixed_batch = batches[i];
        symbolic = fixed_batch == 0;
        trial.sizes = sizes;
        trial.size_count = symbolic ? COUNT(sizes) : 1;
        if (!matches_reference(&trial, &steps) || steps < least || steps > most) {
            tap_note("with %s batch:", symbolic ? "a symbolic" : "a fixed");
            note_steps();
            return false;
        }
    }
    return true;
}

int main(void)
{
    static const struct {
        const char *name;
        struct trial trial;
        size_t steps;
    } blocks[] = {
        {"residual sums and relus join the convs", {.build = resnet}, 8},
        {"in fp16, only the input's cast is a step", {.build = resnet, .precision = "fp16"}, 9},
        {"squeeze-excite adds a mean and one map", {.build = squeeze_excite}, 7},
        {"convs write straight into their concat", {.build = inception}, 3},
        {"a conv writes the layout that a matmul needs", {.build = flattened_conv}, 2},
        {"a BERT layer is seven steps, and the mask is made once", {.build = bert}, 16},
        {"sequence-first attention needs no copy", {.build = vit_layer}, 7},
        {"a gather computes its indices and its table", {.build = stacked_indices}, 1},
        {"readers of a reduction join it", {.build = unit_length}, 1},
        {"a step is put off until its epilogue's operands are ready", {.build = late_operand}, 2},
    };

    for (size_t i = 0; i < COUNT(blocks); i++)
        tap_ok(lowers_to(blocks[i].trial, blocks[i].steps, blocks[i].steps), "%s", blocks[i].name);
    tap_ok(lowers_to((struct trial){.build = long_chain}, 10, 40),
           "a chain of 1500 terms is cut into steps of a bounded length");
    return tap_done();
}
