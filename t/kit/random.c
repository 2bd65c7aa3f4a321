/* Seeded random graphs give the same results through the kit as on `reference`.
 * Usage: random.t [GRAPHS [FIRST_SEED]] */
#include "kit/fixture.h"

#include <stdlib.h>
#include <string.h>

#define MAX_RANK 5
#define MAX_NODES 24
#define MAX_ELEMENTS 1500

struct shape {
    size_t rank;
    shunt_dim dims[MAX_RANK + 2];
};

static bool symbolic;
static value pool[MAX_NODES + 1];
static size_t pool_count;

static int64_t between(int64_t lowest, int64_t highest)
{
    return tap_random_between(&seed, lowest, highest);
}

static size_t below(size_t count)
{
    return (size_t)between(0, (int64_t)count - 1);
}

static shunt_dim plus(shunt_dim a, shunt_dim b)
{
    return shunt_graph_dim(graph, SHUNT_DIM_ADD, a, b);
}

static struct shape shape_of(value x)
{
    struct shape shape = {about(x)->rank, {0}};

    for (size_t i = 0; i < shape.rank; i++)
        shape.dims[i] = about(x)->dims[i];
    return shape;
}

static shunt_dim any_dim(void)
{
    static const shunt_dim lengths[] = {1, 2, 2, 3, 3, 4, 4, 6};

    if (symbolic && !below(4))
        return symbol();
    return below(100) ? lengths[below(COUNT(lengths))] : 0;
}

/* A tensor that broadcasts to the shape: an input, a constant, or a view of one. */
static value operand(struct shape shape, bool whole)
{
    bool fixed = true;
    struct shape source = shape;

    for (size_t i = 0; i < shape.rank; i++) {
        const bool nameable = shunt_dim_is_constant(shape.dims[i]) || shape.dims[i] == symbol();

        if (!nameable || (!whole && !below(3)))
            source.dims[i] = 1;
        fixed &= shunt_dim_is_constant(source.dims[i]);
    }

    const value made = fixed && below(2) ? constant(source.rank, source.dims)
                                         : input(SHUNT_F32, source.rank, source.dims);

    return whole ? node(SHUNT_OP_BROADCAST, OF(made), WITH(ints("dims", shape.rank, shape.dims)))
                 : made;
}

static bool broadcasts_to(value x, const struct shape *shape)
{
    const shunt_value_info *info = about(x);

    for (size_t i = 0; info->rank <= shape->rank && i < info->rank; i++)
        if (info->dims[i] != 1 && info->dims[i] != shape->dims[i + shape->rank - info->rank])
            return false;
    return info->rank <= shape->rank;
}

static shunt_dim element_count(const struct shape *shape)
{
    shunt_dim count = 1;

    for (size_t i = 0; i < shape->rank; i++)
        count = times(count, shape->dims[i]);
    return count;
}

/* An earlier tensor that suits the shape, as it is or reshaped, or else a new one. */
static value partner(struct shape shape, bool whole)
{
    for (size_t attempt = 0; attempt < 4; attempt++) {
        const value other = pool[below(pool_count)];
        const struct shape own = shape_of(other);

        if (!whole && broadcasts_to(other, &shape))
            return other;
        if (element_count(&own) == element_count(&shape))
            return reshape(other, shape.rank, shape.dims);
    }
    return operand(shape, whole);
}

static value make_unary(value x, struct shape shape)
{
    static const shunt_op ops[] = {SHUNT_OP_NEG,  SHUNT_OP_ABS,     SHUNT_OP_TANH,
                                   SHUNT_OP_RELU, SHUNT_OP_SIGMOID, SHUNT_OP_GELU};

    (void)shape;
    return unary(ops[below(COUNT(ops))], x);
}

static value make_binary(value x, struct shape shape)
{
    static const shunt_op ops[] = {SHUNT_OP_ADD, SHUNT_OP_SUB, SHUNT_OP_MUL, SHUNT_OP_MAX};
    const value other = partner(shape, false);
    const shunt_op op = ops[below(COUNT(ops))];

    return below(2) ? binary(op, x, other) : binary(op, other, x);
}

static value make_select(value x, struct shape shape)
{
    const value condition = binary(SHUNT_OP_LESS, operand(shape, false), scalar(0));

    return node(SHUNT_OP_SELECT, OF(condition, x, partner(shape, false)), PLAIN);
}

static value make_position(value x, struct shape shape)
{
    const shunt_dim length = shape.dims[shape.rank - 1];
    const value positions =
        length == 3 ? node(SHUNT_OP_DIM, 0, NULL, WITH(INTS("values", shape.dims[0], 2, -1)))
                    : node(SHUNT_OP_IOTA, 0, NULL, WITH(INTS("length", length)));

    return binary(SHUNT_OP_ADD, x, cast(positions, SHUNT_F32));
}

/* Merges two neighbouring axes, splits one, or both. */
static value make_reshape(value x, struct shape shape)
{
    const size_t axis = below(shape.rank);
    const shunt_dim factor = between(1, 3);

    if (axis + 1 < shape.rank && below(3)) {
        shape.dims[axis + 1] = times(shape.dims[axis], shape.dims[axis + 1]);
        shape.rank--;
        memmove(&shape.dims[axis], &shape.dims[axis + 1], (shape.rank - axis) * sizeof(shunt_dim));
    }
    if (below(2) && shunt_graph_dim(graph, SHUNT_DIM_MOD, shape.dims[axis], factor) == 0) {
        const shunt_dim rest = shunt_graph_dim(graph, SHUNT_DIM_DIV, shape.dims[axis], factor);
        const size_t side = below(2);

        memmove(&shape.dims[axis + 1], &shape.dims[axis], (shape.rank - axis) * sizeof(shunt_dim));
        shape.rank++;
        shape.dims[axis + side] = factor;
        shape.dims[axis + 1 - side] = rest;
    }
    return reshape(x, shape.rank, shape.dims);
}

static value make_transpose(value x, struct shape shape)
{
    shunt_dim axes[MAX_RANK] = {0};

    for (size_t i = 0; i < shape.rank; i++) {
        const size_t other = below(i + 1);

        axes[i] = axes[other];
        axes[other] = (shunt_dim)i;
    }
    return transpose(x, shape.rank, axes);
}

static value make_broadcast(value x, struct shape shape)
{
    for (size_t i = 0; i < shape.rank; i++)
        if (shape.dims[i] == 1)
            shape.dims[i] = between(1, 3);
    return node(SHUNT_OP_BROADCAST, OF(x), WITH(ints("dims", shape.rank, shape.dims)));
}

static value make_slice(value x, struct shape shape)
{
    shunt_dim starts[MAX_RANK] = {0};
    shunt_dim steps[MAX_RANK] = {1, 1, 1, 1, 1};
    const size_t axis = below(shape.rank);
    const shunt_dim length = shape.dims[axis];

    if (length > 1 && below(4)) {
        starts[axis] = between(0, length - 1);
        steps[axis] = between(1, 2);
        shape.dims[axis] = between(1, (length - starts[axis] + steps[axis] - 1) / steps[axis]);
    } else if (below(2)) {
        steps[axis] = 2;
        shape.dims[axis] = shunt_graph_dim(graph, SHUNT_DIM_DIV, length, 2);
    } else {
        starts[axis] = plus(length, -1);
        steps[axis] = -1;
    }
    return node(SHUNT_OP_SLICE, OF(x),
                WITH(ints("starts", shape.rank, starts), ints("steps", shape.rank, steps),
                     ints("dims", shape.rank, shape.dims)));
}

static value make_window(value x, struct shape shape)
{
    const size_t axis = below(shape.rank);

    if (shape.dims[axis] < 3)
        return NULL;
    return node(SHUNT_OP_WINDOW, OF(x),
                WITH(INTS("axis", (shunt_dim)axis), INTS("length", 2),
                     INTS("stride", between(1, 2)), INTS("dilation", between(1, 2))));
}

static value make_pad(value x, struct shape shape)
{
    shunt_dim before[MAX_RANK];
    shunt_dim after[MAX_RANK];

    for (size_t i = 0; i < shape.rank; i++) {
        before[i] = !below(3);
        after[i] = below(4) ? 0 : 2;
    }
    return node(SHUNT_OP_PAD, OF(x, operand((struct shape){0}, true)),
                WITH(ints("before", shape.rank, before), ints("after", shape.rank, after)));
}

static value make_concat(value x, struct shape shape)
{
    const size_t axis = below(shape.rank);
    const value same = partner(shape, true);

    shape.dims[axis] = any_dim();
    return node(SHUNT_OP_CONCAT, 2 + below(2), (value[]){same, x, operand(shape, true)},
                WITH(INTS("axis", (shunt_dim)axis)));
}

static value indices(size_t rank, const shunt_dim *dims)
{
    return binary(SHUNT_OP_SUB, input(SHUNT_I64, rank, dims), index_constant(between(0, 2)));
}

static value make_gather(value x, struct shape shape)
{
    const size_t axis = below(shape.rank);
    const shunt_dim dims[] = {any_dim(), any_dim()};

    if (shape.dims[axis] < 2)
        return NULL;
    return node(SHUNT_OP_GATHER,
                OF(x, below(3) ? indices(below(3), dims) : index_constant(between(-2, 1))),
                WITH(INTS("axis", (shunt_dim)axis)));
}

static value make_scatter(value x, struct shape shape)
{
    if (shape.dims[0] < 2)
        return NULL;
    shape.dims[0] = any_dim();
    return node(SHUNT_OP_SCATTER, OF(x, indices(1, shape.dims), partner(shape, true)),
                WITH(INTS("kind", SHUNT_COMBINE_SUM)));
}

/* Only given data is sorted, since rounding could reorder computed values. */
static value make_line(value x, struct shape shape)
{
    const shunt_dim axis = (shunt_dim)below(shape.rank);

    if (below(2))
        return node(SHUNT_OP_SCAN, OF(x),
                    WITH(INTS("kind", SHUNT_COMBINE_SUM), INTS("axis", axis)));

    const value order = node(SHUNT_OP_SORT, OF(operand(shape, true)),
                             WITH(INTS("axis", axis), INTS("descending", between(0, 1))));

    return binary(SHUNT_OP_ADD, x, cast(order, SHUNT_F32));
}

static value make_reduce(value x, struct shape shape)
{
    static const shunt_dim kinds[] = {SHUNT_COMBINE_SUM, SHUNT_COMBINE_MEAN, SHUNT_COMBINE_MAX};
    shunt_dim axes[MAX_RANK];
    size_t count = 0;

    for (size_t i = 0; i < shape.rank; i++)
        if (!below(3) || (!count && i + 1 == shape.rank))
            axes[count++] = (shunt_dim)i;

    const value reduced = node(SHUNT_OP_REDUCE, OF(x),
                               WITH(INTS("kind", kinds[below(3)]), ints("axes", count, axes)));

    /* Over nothing, a mean or a maximum is not finite, and would hide every later fault. */
    return node(SHUNT_OP_SELECT,
                OF(binary(SHUNT_OP_LESS, scalar(-1e30F), reduced), reduced, scalar(0.5F)), PLAIN);
}

static value make_norm(value x, struct shape shape)
{
    const size_t axis = below(shape.rank);
    const shunt_attribute attributes[] = {INTS("axis", (shunt_dim)axis), REAL("epsilon", 0.25)};
    struct shape tail = {shape.rank - axis, {0}};

    memcpy(tail.dims, &shape.dims[axis], tail.rank * sizeof(shunt_dim));
    if (!below(3))
        return node(SHUNT_OP_SOFTMAX, OF(x), 1, attributes);

    const value scale = below(3) ? partner(tail, true) : NULL;

    if (below(2))
        return node(SHUNT_OP_RMS_NORM, OF(x, scale), 2, attributes);
    return node(SHUNT_OP_LAYER_NORM, OF(x, scale, below(2) ? partner(tail, true) : NULL), 2,
                attributes);
}

static value make_batch_norm(value x, struct shape shape)
{
    const struct shape channels = {1, {shape.dims[1]}};
    value inputs[5] = {x};

    if (shape.rank < 2)
        return NULL;
    for (size_t i = 1; i < COUNT(inputs); i++)
        inputs[i] = unary(SHUNT_OP_ABS, partner(channels, true));
    return node(SHUNT_OP_BATCH_NORM, COUNT(inputs), inputs, WITH(REAL("epsilon", 0.25)));
}

static value make_matmul(value x, struct shape shape)
{
    if (shape.rank < 2)
        return NULL;

    const size_t dropped = below(shape.rank - 1);
    struct shape other = {shape.rank - dropped, {0}};

    for (size_t i = 0; i + 2 < other.rank; i++)
        other.dims[i] = !below(3) ? 1 : shape.dims[i + dropped] == 1 ? 2 : shape.dims[i + dropped];
    other.dims[other.rank - 2] = shape.dims[shape.rank - 1];
    other.dims[other.rank - 1] = any_dim();
    return binary(SHUNT_OP_MATMUL, x, partner(other, true));
}

/* Products of one input with constants, which can merge. */
static value make_projections(value x, struct shape shape)
{
    const shunt_dim depth = shape.dims[shape.rank - 1];
    value parts[3];

    if (shape.rank < 2 || depth < 1)
        return NULL;
    for (size_t i = 0; i < COUNT(parts); i++) {
        const shunt_dim columns = between(1, 5);

        parts[i] = binary(SHUNT_OP_MATMUL, x,
                          below(2) ? constant(DIMS(depth, columns))
                                   : transpose(constant(DIMS(columns, depth)), DIMS(1, 0)));
        if (below(2))
            parts[i] = binary(SHUNT_OP_ADD, constant(DIMS(columns)), parts[i]);
    }
    return node(SHUNT_OP_CONCAT, OF(parts[2], parts[0], parts[1]), WITH(INTS("axis", -1)));
}

static value make_sliding(value x, struct shape shape)
{
    if (shape.rank < 3 || shape.rank > 4 || shape.dims[1] < 1)
        return NULL;

    const size_t spatial = shape.rank - 2;
    const shunt_dim groups = below(3) ? 1 : shape.dims[1];
    const struct shape weight = {
        shape.rank, {groups * between(1, 4), shape.dims[1] / groups, between(1, 2), between(1, 2)}};
    const shunt_dim strides[] = {between(1, 2), between(1, 2)};
    const shunt_dim before[] = {weight.dims[2] - 1, weight.dims[3] - 1};
    const shunt_dim after[] = {1, 1};

    if (below(3))
        return node(SHUNT_OP_CONV,
                    OF(x, partner(weight, true), below(2) ? constant(1, weight.dims) : NULL),
                    WITH(ints("strides", spatial, strides), ints("before", spatial, before),
                         ints("after", spatial, after), INTS("groups", groups)));
    return node(SHUNT_OP_POOL, OF(x),
                WITH(INTS("kind", SHUNT_COMBINE_MEAN), ints("window", spatial, &weight.dims[2]),
                     ints("strides", spatial, strides), ints("before", spatial, before),
                     ints("after", spatial, after), INTS("count_padding", 1)));
}

static value make_attention(value x, struct shape shape)
{
    if (shape.rank != 4)
        return NULL;

    const struct shape keys = {
        4, {shape.dims[0], below(2) ? 1 : shape.dims[1], between(1, 4), shape.dims[3]}};
    const struct shape scores = {4, {shape.dims[0], shape.dims[1], shape.dims[2], keys.dims[2]}};
    const value mask = below(3) ? unary(SHUNT_OP_NEG, operand(scores, below(2))) : NULL;

    if (keys.dims[1] < 1)
        return NULL;
    return node(SHUNT_OP_ATTENTION, OF(x, partner(keys, true), partner(keys, true), mask),
                WITH(REAL("scale", 0.5), INTS("causal", between(0, 1))));
}

static bool is_manageable(value x)
{
    int64_t count = 1;

    for (size_t i = 0; i < about(x)->rank; i++)
        count *=
            shunt_dim_is_constant(about(x)->dims[i]) ? about(x)->dims[i] + !about(x)->dims[i] : 8;
    return about(x)->rank >= 1 && about(x)->rank <= MAX_RANK && count <= MAX_ELEMENTS;
}

static void build(void)
{
    static value (*const makers[])(value, struct shape) = {
        make_unary,   make_unary,     make_binary,    make_binary,     make_binary,
        make_binary,  make_select,    make_position,  make_reshape,    make_reshape,
        make_reshape, make_transpose, make_transpose, make_transpose,  make_broadcast,
        make_slice,   make_window,    make_pad,       make_concat,     make_gather,
        make_scatter, make_line,      make_reduce,    make_reduce,     make_norm,
        make_norm,    make_matmul,    make_matmul,    make_batch_norm, make_projections,
        make_sliding, make_sliding,   make_attention,
    };
    const size_t wanted = 2 + below(MAX_NODES - 1);
    const shunt_dim dims[] = {symbolic ? symbol() : any_dim(), any_dim(), any_dim(), any_dim()};

    pool[0] = input(SHUNT_F32, 1 + below(COUNT(dims)), dims);
    for (pool_count = 1; pool_count < wanted;) {
        const value x = pool[below(4) ? pool_count - 1 : below(pool_count)];
        const value made = makers[below(COUNT(makers))](x, shape_of(x));

        if (made && (made == x || is_manageable(made)))
            pool[pool_count++] = made;
        else if (!is_manageable(x))
            break;
    }
    for (size_t i = 1; i < pool_count; i++)
        if (i + 1 == pool_count || !below(5))
            output(pool[i]);
    if (pool_count == 1)
        output(unary(SHUNT_OP_NEG, pool[0]));
}

int main(int argc, char **argv)
{
    static const int64_t sizes[] = {3, 1, 0, 2};
    const uint64_t graphs = argc > 1 ? strtoull(argv[1], NULL, 10) : 250;
    const uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;

    for (int flow = 0; flow < 4; flow++) {
        struct trial trial = {.build = build, .sizes = sizes};
        size_t total = 0;
        bool passed = true;

        symbolic = flow % 2;
        trial.size_count = symbolic ? COUNT(sizes) : 1;
        trial.max_buffers = flow < 2 ? NULL : "6";
        for (trial.seed = first; passed && trial.seed < first + graphs; trial.seed++) {
            size_t steps;

            passed = matches_reference(&trial, &steps);
            total += steps;
        }
        if (!passed) {
            tap_note("the seed is %llu", (unsigned long long)trial.seed - 1);
            note_steps();
        }
        tap_ok(passed && total > 0, "random graphs with %s dims match, with %s on buffers",
               symbolic ? "symbolic" : "fixed", trial.max_buffers ? "a limit" : "no limit");
    }
    return tap_done();
}
