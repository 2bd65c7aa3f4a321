/* Ops that make each element from the same position of their operands. */
#include "step.h"

static struct walk walk_operands(const struct step *step)
{
    struct walk walk = walk_over(step, step->output, step->output->rank);

    for (size_t i = 0; i < step->info->input_count; i++)
        walk_follow(&walk, i, step->inputs[i], 0);
    return walk;
}

shunt_status run_unary(const struct step *step)
{
    const struct tensor *x = step->inputs[0];

    for (int64_t i = 0; i < x->count; i++)
        number_store(step->output, i, number_unary(step->info->op, x->dtype, number_load(x, i)));
    return SHUNT_OK;
}

shunt_status run_binary(const struct step *step)
{
    struct walk walk = walk_operands(step);

    for (int64_t i = 0; i < step->output->count; i++, walk_next(&walk)) {
        const number a = number_load(step->inputs[0], walk.at[0]);
        const number b = number_load(step->inputs[1], walk.at[1]);

        number_store(step->output, i, number_binary(step->info->op, step->inputs[0]->dtype, a, b));
    }
    return SHUNT_OK;
}

shunt_status run_select(const struct step *step)
{
    struct walk walk = walk_operands(step);

    for (int64_t i = 0; i < step->output->count; i++, walk_next(&walk)) {
        const size_t chosen = number_load(step->inputs[0], walk.at[0]).bits ? 1 : 2;

        tensor_copy(step->output, i, step->inputs[chosen], walk.at[chosen], 1);
    }
    return SHUNT_OK;
}

shunt_status run_cast(const struct step *step)
{
    const struct tensor *x = step->inputs[0];
    const struct tensor *y = step->output;

    for (int64_t i = 0; i < x->count; i++)
        number_store(y, i, number_cast(number_load(x, i), x->dtype, y->dtype));
    return SHUNT_OK;
}

shunt_status run_iota(const struct step *step)
{
    for (int64_t i = 0; i < step->output->count; i++)
        number_store(step->output, i, (number){.integer = i});
    return SHUNT_OK;
}

shunt_status run_dim(const struct step *step)
{
    memcpy(step->output->data, step_ints(step, "values"),
           (size_t)step->output->count * sizeof(int64_t));
    return SHUNT_OK;
}
