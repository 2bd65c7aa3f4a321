/* Random graphs. Every float op here is continuous and keeps values near 1, so two backends that
 * round differently still agree. Each step has its own seed and depends only on the shapes before
 * it, so replacing one by an input leaves the others as they were. */
#include "trial.h"

#include <math.h>

enum { FEWEST_STEPS = 3, MOST_STEPS = 14, MOST_RANK = 4, MOST_ELEMENTS = 40000 };

/* One step in the making: it turns x into its result, or gives NULL if it does not suit x. */
struct step {
    struct trial *trial;
    operand x;
    operand twin; /* an earlier value of the same dims, or x */
    shunt_dtype dtype;
    size_t rank;
    shunt_dim dims[MOST_RANK];
    int64_t axis; /* one whose length is a constant */
};

static int64_t between(const struct step *step, int64_t lowest, int64_t highest)
{
    return random_between(&step->trial->seed, lowest, highest);
}

#define ONE_OF(step, array) ((array)[between(step, 0, (int64_t)COUNT(array) - 1)])
#define PER_AXIS(name, values)                                                                     \
    {                                                                                              \
        name, SHUNT_ATTRIBUTE_INTS, step->rank, values                                             \
    }

/* Whole vectors and tiles, and ragged ones. */
static shunt_dim some_length(const struct step *step)
{
    static const shunt_dim lengths[] = {1, 2, 3, 4, 5, 7, 8, 8, 13, 16, 16, 24, 33};

    return ONE_OF(step, lengths);
}

static operand fresh(const struct step *step, shunt_dtype dtype, struct dims dims)
{
    bool varies = between(step, 0, 1);

    for (size_t axis = 0; axis < dims.rank; axis++)
        varies |= !shunt_dim_is_constant(dims.at[axis]);
    return varies ? input(step->trial, dtype, dims) : constant(step->trial, dtype, dims);
}

static operand broadcasting(const struct step *step, shunt_dtype dtype)
{
    const size_t dropped = between(step, 0, 1) ? (size_t)between(step, 0, (int64_t)step->rank) : 0;
    shunt_dim dims[MOST_RANK];

    for (size_t axis = 0; axis < step->rank; axis++)
        dims[axis] = between(step, 0, 2) ? step->dims[axis] : 1;
    return fresh(step, dtype, (struct dims){step->rank - dropped, dims + dropped});
}

static operand partner(const struct step *step)
{
    return step->twin != step->x && between(step, 0, 2) ? step->twin
                                                        : broadcasting(step, step->dtype);
}

/* Brings a sum of that many products back to the size of its terms. */
static operand normalised(const struct step *step, operand sum, int64_t terms)
{
    if (!shunt_dtype_is_float(step->dtype))
        return sum;
    return node(step->trial, SHUNT_OP_MUL,
                ON(sum, scalar(step->trial, step->dtype, 1 / sqrt((double)terms))), NULL);
}

static operand add_unary(struct step *step)
{
    static const shunt_op ops[] = {SHUNT_OP_NEG,     SHUNT_OP_ABS,  SHUNT_OP_RELU, SHUNT_OP_TANH,
                                   SHUNT_OP_SIGMOID, SHUNT_OP_GELU, SHUNT_OP_SIN,  SHUNT_OP_ERF};

    return node(step->trial,
                shunt_dtype_is_float(step->dtype) ? ONE_OF(step, ops) : ops[between(step, 0, 2)],
                ON(step->x), NULL);
}

static operand add_binary(struct step *step)
{
    static const shunt_op ops[] = {SHUNT_OP_ADD, SHUNT_OP_ADD, SHUNT_OP_SUB,
                                   SHUNT_OP_MUL, SHUNT_OP_MIN, SHUNT_OP_MAX};
    const operand pair[] = {step->x, partner(step)};
    const int64_t first = between(step, 0, 1);

    return node(step->trial, ONE_OF(step, ops), ON(pair[first], pair[1 - first]), NULL);
}

static operand add_select(struct step *step)
{
    operand condition = broadcasting(step, SHUNT_BOOL);

    return node(step->trial, SHUNT_OP_SELECT, ON(condition, step->x, partner(step)), NULL);
}

static operand add_transpose(struct step *step)
{
    shunt_dim axes[MOST_RANK] = {0};

    for (size_t axis = 1; axis < step->rank; axis++) {
        const int64_t other = between(step, 0, (int64_t)axis);

        axes[axis] = axes[other];
        axes[other] = (shunt_dim)axis;
    }
    return node(step->trial, SHUNT_OP_TRANSPOSE, ON(step->x), WITH(PER_AXIS("axes", axes)));
}

/* Splits the axis in two, or joins it to the next. */
static operand add_reshape(struct step *step)
{
    const size_t axis = (size_t)step->axis;
    shunt_dim *dims = step->dims;

    if (step->rank < MOST_RANK && between(step, 0, 2)) {
        shunt_dim factor = between(step, 1, 8);

        while (dims[axis] % factor)
            factor--;
        for (size_t i = step->rank++; i > axis; i--)
            dims[i] = dims[i - 1];
        dims[axis] = factor;
        dims[axis + 1] /= factor;
    } else if (step->rank > 2 && axis + 1 < step->rank && shunt_dim_is_constant(dims[axis + 1])) {
        dims[axis] *= dims[axis + 1];
        step->rank--;
        for (size_t i = axis + 1; i < step->rank; i++)
            dims[i] = dims[i + 1];
    } else {
        return NULL;
    }
    return node(step->trial, SHUNT_OP_RESHAPE, ON(step->x), WITH(PER_AXIS("dims", dims)));
}

static operand add_broadcast(struct step *step)
{
    if (step->dims[step->axis] != 1)
        return NULL;
    step->dims[step->axis] = some_length(step);
    return node(step->trial, SHUNT_OP_BROADCAST, ON(step->x), WITH(PER_AXIS("dims", step->dims)));
}

static operand add_slice(struct step *step)
{
    static const int64_t strides[] = {1, 1, 2, -1};
    shunt_dim starts[MOST_RANK] = {0};
    shunt_dim steps[MOST_RANK] = {1, 1, 1, 1};
    const int64_t length = step->dims[step->axis];
    const int64_t stride = steps[step->axis] = ONE_OF(step, strides);
    const int64_t skipped = between(step, 0, (length - 1) / 2);

    starts[step->axis] = stride > 0 ? skipped : length - 1 - skipped;
    step->dims[step->axis] = (length - skipped - 1) / (stride > 0 ? stride : 1) + 1;
    return node(
        step->trial, SHUNT_OP_SLICE, ON(step->x),
        WITH(PER_AXIS("starts", starts), PER_AXIS("steps", steps), PER_AXIS("dims", step->dims)));
}

static operand add_pad(struct step *step)
{
    shunt_dim before[MOST_RANK] = {0};
    shunt_dim after[MOST_RANK] = {0};

    before[step->axis] = between(step, 0, 2);
    after[step->axis] = between(step, 0, 3);
    return node(step->trial, SHUNT_OP_PAD, ON(step->x, fresh(step, step->dtype, SCALAR)),
                WITH(PER_AXIS("before", before), PER_AXIS("after", after)));
}

static operand add_concat(struct step *step)
{
    step->dims[step->axis] = some_length(step);

    operand other = between(step, 0, 1)
                        ? step->twin
                        : fresh(step, step->dtype, (struct dims){step->rank, step->dims});

    return node(step->trial, SHUNT_OP_CONCAT, ON(other, step->x), WITH(INTS("axis", step->axis)));
}

/* Plain integers run from -3 to 3. */
static operand add_gather(struct step *step)
{
    if (step->dims[step->axis] < 4)
        return NULL;
    return node(step->trial, SHUNT_OP_GATHER,
                ON(step->x, fresh(step, SHUNT_I64, DIMS(some_length(step)))),
                WITH(INTS("axis", step->axis)));
}

static operand add_reduce(struct step *step)
{
    const shunt_combine kinds[] = {SHUNT_COMBINE_MIN, SHUNT_COMBINE_MAX,
                                   shunt_dtype_is_float(step->dtype) ? SHUNT_COMBINE_MEAN
                                                                     : SHUNT_COMBINE_SUM};
    const shunt_combine kind = ONE_OF(step, kinds);

    if (kind != SHUNT_COMBINE_MEAN && between(step, 0, 2) == 0)
        return node(step->trial, SHUNT_OP_SCAN, ON(step->x),
                    WITH(INTS("kind", kind), INTS("axis", step->axis)));

    operand reduced = node(step->trial, SHUNT_OP_REDUCE, ON(step->x),
                           WITH(INTS("kind", kind), INTS("axes", step->axis)));

    return between(step, 0, 1) ? reduced
                               : node(step->trial, SHUNT_OP_SUB, ON(step->x, reduced), NULL);
}

/* With a small epsilon, a row of equal values would magnify its rounding errors. */
static operand add_norm(struct step *step)
{
    const int64_t last = (int64_t)step->rank - 1;
    const shunt_attribute *attributes = WITH(INTS("axis", last), FLOATS("epsilon", 0.5));

    if (!shunt_dtype_is_float(step->dtype))
        return NULL;
    if (between(step, 0, 1))
        return node(step->trial, SHUNT_OP_SOFTMAX, ON(step->x), WITH(INTS("axis", step->axis)));

    operand scale = fresh(step, step->dtype, DIMS(step->dims[last]));

    if (between(step, 0, 1))
        return node(step->trial, SHUNT_OP_RMS_NORM, ON(step->x, scale), attributes);
    return node(step->trial, SHUNT_OP_LAYER_NORM,
                ON(step->x, scale, fresh(step, step->dtype, DIMS(step->dims[last]))), attributes);
}

static operand add_matmul(struct step *step)
{
    const shunt_dim depth = step->dims[step->rank - 1];

    if (!shunt_dim_is_constant(depth))
        return NULL;

    operand weight = fresh(step, step->dtype, DIMS(depth, some_length(step)));

    return normalised(step, node(step->trial, SHUNT_OP_MATMUL, ON(step->x, weight), NULL), depth);
}

static operand add_window(struct step *step)
{
    const shunt_dim *dims = step->dims;
    const int64_t reach = between(step, 0, 1);
    const int64_t stride = between(step, 1, 2);
    const shunt_dim size = 2 * reach + 1;

    if (step->rank != 4 || !shunt_dtype_is_float(step->dtype) || !shunt_dim_is_constant(dims[1]) ||
        !shunt_dim_is_constant(dims[2]) || !shunt_dim_is_constant(dims[3]))
        return NULL;
    if (between(step, 0, 3) == 0)
        return node(step->trial, SHUNT_OP_POOL, ON(step->x),
                    WITH(INTS("kind", between(step, SHUNT_COMBINE_MAX, SHUNT_COMBINE_MEAN)),
                         INTS("window", 3, 3), INTS("strides", stride, stride),
                         INTS("before", 1, 1), INTS("after", 1, 1)));

    const shunt_dim groups = between(step, 0, 2) ? 1 : dims[1];
    const shunt_dim filters = groups > 1 ? groups : some_length(step);
    operand weight = fresh(step, step->dtype, DIMS(filters, dims[1] / groups, size, size));
    operand sums = node(step->trial, SHUNT_OP_CONV,
                        ON(step->x, weight, fresh(step, step->dtype, DIMS(filters))),
                        WITH(INTS("strides", stride, stride), INTS("before", reach, reach),
                             INTS("after", reach, reach), INTS("groups", groups)));

    return normalised(step, sums, dims[1] / groups * size * size);
}

static operand add_attention(struct step *step)
{
    if (step->rank != 4 || !shunt_dtype_is_float(step->dtype) ||
        !shunt_dim_is_constant(step->dims[1]) || !shunt_dim_is_constant(step->dims[3]))
        return NULL;
    return node(
        step->trial, SHUNT_OP_ATTENTION, ON(step->x, step->twin, step->x, NULL),
        WITH(FLOATS("scale", 1 / (double)step->dims[3]), INTS("causal", between(step, 0, 1))));
}

static struct dims dims_of(operand value)
{
    const shunt_value_info *info = shunt_value_describe(value);

    return (struct dims){info->rank, info->dims};
}

static bool same_dims(struct dims a, struct dims b)
{
    bool same = a.rank == b.rank;

    for (size_t axis = 0; same && axis < a.rank; axis++)
        same = a.at[axis] == b.at[axis];
    return same;
}

static bool is_small(struct dims dims)
{
    int64_t count = 1;

    for (size_t axis = 0; axis < dims.rank; axis++)
        count *= shunt_dim_is_constant(dims.at[axis]) ? dims.at[axis] : 3;
    return count <= MOST_ELEMENTS;
}

/* The first value is the graph's input, and each later one the result of a step. */
static operand try_step(struct trial *trial, const operand *values, size_t source, size_t count)
{
    static operand (*const kinds[])(struct step *) = {
        add_unary,     add_unary,     add_binary,  add_binary,  add_binary,    add_select,
        add_transpose, add_transpose, add_reshape, add_reshape, add_broadcast, add_slice,
        add_pad,       add_concat,    add_gather,  add_reduce,  add_reduce,    add_norm,
        add_matmul,    add_matmul,    add_window,  add_window,  add_window,    add_attention};
    const struct dims dims = dims_of(values[source]);
    struct step step = {trial, values[source], values[source],
                        shunt_value_describe(values[source])->dtype, .rank = dims.rank};

    for (size_t axis = 0; axis < dims.rank; axis++)
        step.dims[axis] = dims.at[axis];
    do
        step.axis = between(&step, 0, (int64_t)dims.rank - 1);
    while (!shunt_dim_is_constant(step.dims[step.axis]));
    for (size_t i = 0; i < count; i++)
        if (i != source && same_dims(dims_of(values[i]), dims) && between(&step, 0, 1))
            step.twin = values[i];

    operand result = ONE_OF(&step, kinds)(&step);

    return result && result != step.x && is_small(dims_of(result)) ? result : NULL;
}

static operand first_input(struct trial *trial)
{
    static const shunt_dtype dtypes[] = {SHUNT_F32, SHUNT_F32,  SHUNT_F32, SHUNT_F32, SHUNT_F16,
                                         SHUNT_F16, SHUNT_BF16, SHUNT_I32, SHUNT_I64, SHUNT_I8};
    struct step step = {.trial = trial};

    step.dtype = ONE_OF(&step, dtypes);
    step.rank = between(&step, 0, 1) ? MOST_RANK : (size_t)between(&step, 2, 3);
    step.dims[0] = between(&step, 1, 3);
    if (between(&step, 0, 2) == 0)
        step.dims[0] = trial->n = shunt_graph_symbol(trial->graph, "n", 0, INT64_MAX);
    do
        for (size_t axis = 1; axis < step.rank; axis++)
            step.dims[axis] = some_length(&step);
    while (!is_small((struct dims){step.rank, step.dims}));
    return input(trial, step.dtype, (struct dims){step.rank, step.dims});
}

/* Unless it is pruned, the outputs are the results that no step starts from, and a few more. */
void build_random(struct trial *trial)
{
    uint64_t seeds = trial->seed;
    operand values[MOST_STEPS + 1] = {0};
    uint32_t outputs = 0;

    trial->seed = random_bits(&seeds);
    trial->steps = (uint32_t)random_between(&trial->seed, FEWEST_STEPS, MOST_STEPS);
    values[0] = first_input(trial);
    for (uint32_t step = 0; step < trial->steps; step++) {
        operand result = NULL;
        size_t source = 0;

        trial->seed = random_bits(&seeds);
        while (!result) {
            source = random_between(&trial->seed, 0, 3)
                         ? step
                         : (size_t)random_between(&trial->seed, 0, step);
            result = try_step(trial, values, source, step + 1);
        }
        if (source > 0 && random_between(&trial->seed, 0, 5))
            outputs &= ~(1U << (source - 1));
        outputs |= 1U << step;
        values[step + 1] = trial->pruning.cut >> step & 1
                               ? input(trial, shunt_value_describe(result)->dtype, dims_of(result))
                               : result;
    }
    if (!trial->pruning.outputs)
        trial->pruning.outputs = outputs;
    for (uint32_t step = 0; step < trial->steps; step++)
        if (trial->pruning.outputs >> step & 1)
            expect(trial, values[step + 1], MATCH_CHAINS, "step %u", step);
}
