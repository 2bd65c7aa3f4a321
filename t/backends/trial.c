/* Short forms for building a trial's graph. */
#include "trial.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void *allocate(void *old, size_t count, size_t size)
{
    void *memory = reallocarray(old, count ? count : 1, size);

    if (!memory)
        tap_bail("out of memory");
    return memory;
}

static operand checked(operand made)
{
    if (!made)
        tap_bail("cannot build the graph: %s", shunt_error_message());
    return made;
}

operand filled_input(struct trial *trial, shunt_dtype dtype, struct dims dims, enum fill fill)
{
    char name[32];

    snprintf(name, sizeof name, "x%zu", trial->input_count);

    operand made = checked(shunt_graph_input(trial->graph, name, dtype, dims.rank, dims.at));

    trial->inputs = allocate(trial->inputs, trial->input_count + 1, sizeof *trial->inputs);
    trial->inputs[trial->input_count++] = (struct trial_input){made, fill};
    return made;
}

operand input(struct trial *trial, shunt_dtype dtype, struct dims dims)
{
    return filled_input(trial, dtype, dims, FILL_PLAIN);
}

operand constant(struct trial *trial, shunt_dtype dtype, struct dims dims)
{
    const shunt_tensor tensor = make_tensor(&trial->seed, dtype, dims.rank, dims.at, FILL_PLAIN);
    operand made = checked(shunt_graph_constant(trial->graph, "", &tensor, true));

    free(tensor.data);
    return made;
}

operand node(struct trial *trial, shunt_op op, struct operands operands,
             const shunt_attribute *attributes)
{
    shunt_node_info info = {.size = sizeof info,
                            .op = op,
                            .name = "",
                            .input_count = operands.count,
                            .inputs = operands.at,
                            .attributes = attributes};

    while (attributes && attributes[info.attribute_count].name)
        info.attribute_count++;
    return checked(shunt_graph_node(trial->graph, &info, NULL));
}

operand cast(struct trial *trial, operand x, shunt_dtype dtype)
{
    return node(trial, SHUNT_OP_CAST, ON(x), WITH(INTS("dtype", dtype)));
}

void expect(struct trial *trial, operand result, enum match match, const char *format, ...)
{
    char subject[200];
    char *name;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
    if (asprintf(&name, "%s, giving %s", subject,
                 shunt_dtype_name(shunt_value_describe(result)->dtype)) < 0)
        tap_bail("out of memory");
    if (shunt_graph_output(trial->graph, name, result) != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
    trial->outputs = allocate(trial->outputs, trial->output_count + 1, sizeof *trial->outputs);
    trial->outputs[trial->output_count++] = (struct trial_output){name, match};
}
