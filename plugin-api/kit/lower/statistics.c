/* Reductions, softmax and the norms. */
#include "lower.h"

static size_t reduction(struct lowering *lowering, struct formula *formula, shunt_combine combine,
                        size_t term)
{
    return formula_add(lowering, formula,
                       (struct term){.kind = KIT_REDUCE,
                                     .dtype = formula->terms[term].dtype,
                                     .combine = combine,
                                     .argument_count = 1,
                                     .arguments = {term}});
}

/* The node's operands in one formula, widened to f32 if they are narrower. The terms of those that
 * are absent are NO_TERM. */
static struct formula *widened_inputs(struct lowering *lowering, size_t count,
                                      const struct formula *const *inputs, size_t *terms)
{
    const shunt_value_info *result = lowering->result;
    const shunt_dtype wide = result->dtype == SHUNT_F64 ? SHUNT_F64 : SHUNT_F32;
    const struct formula **present = NEW(lowering, count, const struct formula *);
    size_t *roots = NEW(lowering, count, size_t);
    size_t present_count = 0;

    for (size_t i = 0; i < count; i++)
        if (inputs[i])
            present[present_count++] = inputs[i];

    struct formula *formula =
        lower_combine(lowering, result->rank, result->dims, present_count, present, roots);

    for (size_t i = 0; i < count; i++)
        terms[i] = inputs[i] ? lower_cast(lowering, formula, *roots++, wide) : NO_TERM;
    return formula;
}

/* 1 / sqrt(variance + epsilon), so that each element costs a product and not a division. */
static size_t inverse_deviation(struct lowering *lowering, struct formula *formula, size_t variance)
{
    struct term literal = {.kind = KIT_LITERAL, .dtype = formula->terms[variance].dtype, .real = 1};
    const size_t one = formula_add(lowering, formula, literal);

    literal.real = lower_float(lowering, "epsilon");

    const size_t epsilon = formula_add(lowering, formula, literal);
    const size_t sum = lower_apply(lowering, formula, SHUNT_OP_ADD, variance, epsilon);
    const size_t deviation = lower_apply(lowering, formula, SHUNT_OP_SQRT, sum, NO_TERM);

    return lower_apply(lowering, formula, SHUNT_OP_DIV, one, deviation);
}

/* Makes the root the normalised value, scaled, shifted and of the node's dtype. */
static void normalise(struct lowering *lowering, struct formula *formula, size_t centred,
                      size_t variance, size_t scale, size_t bias)
{
    size_t term = lower_apply(lowering, formula, SHUNT_OP_MUL, centred,
                              inverse_deviation(lowering, formula, variance));

    if (scale != NO_TERM)
        term = lower_apply(lowering, formula, SHUNT_OP_MUL, term, scale);
    if (bias != NO_TERM)
        term = lower_apply(lowering, formula, SHUNT_OP_ADD, term, bias);
    lower_cast(lowering, formula, term, lowering->result->dtype);
}

const struct formula *lower_reduce(struct lowering *lowering)
{
    struct formula *formula =
        formula_copy(lowering, lower_inlined(lowering, lower_input(lowering, 0)));
    bool *columns = NEW(lowering, formula->rank, bool);
    size_t count = 0;
    const shunt_dim *axes = kit_host->node_ints(lowering->node, "axes", &count);

    for (size_t i = 0; i < count; i++)
        columns[axes[i]] = true;
    reduction(lowering, formula, (shunt_combine)*lower_ints(lowering, "kind"), formula->root);
    return lower_stored_rows(lowering, formula, columns, true);
}

const struct formula *lower_softmax(struct lowering *lowering)
{
    const struct formula *input = lower_input(lowering, 0);
    bool *columns = NEW(lowering, input->rank, bool);
    size_t x;
    struct formula *formula = widened_inputs(lowering, 1, &input, &x);
    const size_t largest = reduction(lowering, formula, SHUNT_COMBINE_MAX, x);
    const size_t shifted = lower_apply(lowering, formula, SHUNT_OP_SUB, x, largest);
    const size_t power = lower_apply(lowering, formula, SHUNT_OP_EXP, shifted, NO_TERM);
    const size_t total = reduction(lowering, formula, SHUNT_COMBINE_SUM, power);

    lower_cast(lowering, formula, lower_apply(lowering, formula, SHUNT_OP_DIV, power, total),
               lowering->result->dtype);
    columns[*lower_ints(lowering, "axis")] = true;
    return lower_stored_rows(lowering, formula, columns, false);
}

const struct formula *lower_norm(struct lowering *lowering)
{
    enum { X, SCALE, BIAS, COUNT };
    const struct formula *inputs[COUNT];
    size_t terms[COUNT];

    for (size_t i = 0; i < COUNT; i++)
        inputs[i] = lower_input(lowering, i);

    struct formula *formula = widened_inputs(lowering, COUNT, inputs, terms);
    bool *columns = NEW(lowering, formula->rank, bool);
    size_t centred = terms[X];

    if (lowering->info->op == SHUNT_OP_LAYER_NORM)
        centred = lower_apply(lowering, formula, SHUNT_OP_SUB, centred,
                              reduction(lowering, formula, SHUNT_COMBINE_MEAN, centred));

    const size_t square = lower_apply(lowering, formula, SHUNT_OP_MUL, centred, centred);

    normalise(lowering, formula, centred, reduction(lowering, formula, SHUNT_COMBINE_MEAN, square),
              terms[SCALE], terms[BIAS]);
    for (size_t i = (size_t)*lower_ints(lowering, "axis"); i < formula->rank; i++)
        columns[i] = true;
    return lower_stored_rows(lowering, formula, columns, false);
}

const struct formula *lower_batch_norm(struct lowering *lowering)
{
    enum { X, SCALE, BIAS, MEAN, VARIANCE, COUNT };
    const struct formula *inputs[COUNT] = {lower_input(lowering, X)};
    size_t terms[COUNT];

    for (size_t i = SCALE; i < COUNT; i++)
        inputs[i] = lower_per_channel(lowering, lower_input(lowering, i), lowering->result->rank);

    struct formula *formula = widened_inputs(lowering, COUNT, inputs, terms);

    normalise(lowering, formula,
              lower_apply(lowering, formula, SHUNT_OP_SUB, terms[X], terms[MEAN]), terms[VARIANCE],
              terms[SCALE], terms[BIAS]);
    return lower_absorbed(lowering, formula);
}
