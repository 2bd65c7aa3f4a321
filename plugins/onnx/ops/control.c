/* Ops that pass values on, choose between them, or repeat a graph. */
#include "../narrow.h"
#include "../sequence.h"
#include "../walk.h"
#include "families.h"

static value identity(struct onnx *onnx)
{
    return operand(onnx, 0);
}

static struct values branch_side(struct onnx *onnx, bool taken)
{
    const struct graph *graph = graph_attribute(onnx, taken ? "then_branch" : "else_branch");

    expect_count(onnx, "outputs of a branch", graph->outputs.count,
                 onnx->call->node->outputs.count);
    return inline_graph(onnx, graph, values_new(onnx, 0));
}

static value branch(struct onnx *onnx)
{
    return set_results(onnx, build_branch(onnx, operand(onnx, 0), branch_side));
}

/* Room for `before` values, and then the operands from `first` to `end`. */
static struct values operands(struct onnx *onnx, size_t before, size_t first, size_t end)
{
    const struct values values = values_new(onnx, before + (end > first ? end - first : 0));

    for (size_t i = before; i < values.count; i++)
        values.at[i] = operand(onnx, first + i - before);
    return values;
}

static struct values inline_body(struct onnx *onnx, struct values arguments, size_t carried_count)
{
    const struct values outputs = inline_graph(onnx, graph_attribute(onnx, "body"), arguments);

    if (outputs.count < carried_count)
        expect_count(onnx, "outputs of its body", outputs.count, carried_count);
    return outputs;
}

static value as_condition(struct onnx *onnx, value x)
{
    return cast(onnx, as_scalar(onnx, as_tensor(onnx, x)), SHUNT_BOOL);
}

/* Inside the body the condition is true. Only a conditional loop carries it. */
static struct values loop_trip(struct onnx *onnx, const void *user, value index,
                               struct values carried)
{
    const struct loop *loop = user;
    const struct values own = values_from(carried, loop->conditional);
    const struct values arguments = values_new(onnx, 2 + own.count);

    arguments.at[0] = index;
    arguments.at[1] = truth(onnx, true);
    for (size_t i = 0; i < own.count; i++)
        arguments.at[2 + i] = own.at[i];

    const struct values outputs = inline_body(onnx, arguments, 1 + own.count);

    if (loop->conditional)
        outputs.at[0] = as_condition(onnx, outputs.at[0]);
    return values_from(outputs, !loop->conditional);
}

static value repeat(struct onnx *onnx)
{
    const value limit = as_tensor(onnx, optional_operand(onnx, 0));
    const value condition = optional_operand(onnx, 1);
    const bool conditional = condition || !limit;
    const struct values carried = operands(onnx, conditional, 2, operand_count(onnx));
    struct loop loop = {INT64_MAX, conditional, carried, loop_trip, &loop};

    if (conditional)
        carried.at[0] = condition ? as_condition(onnx, condition) : truth(onnx, true);
    if (limit)
        loop.limit = all_tensors(carried) ? measured(onnx, limit) : element_as_dim(onnx, limit);
    return set_results(onnx, values_from(build_loop(onnx, loop), conditional));
}

/* Its inputs are scanned along their first axis. */
static struct values scan_trip(struct onnx *onnx, const void *user, value index,
                               struct values states)
{
    const struct values *inputs = user;
    const struct values arguments = values_new(onnx, states.count + inputs->count);

    for (size_t i = 0; i < arguments.count; i++)
        arguments.at[i] =
            i < states.count ? states.at[i] : row_at(onnx, inputs->at[i - states.count], 0, index);

    const struct values outputs = inline_body(onnx, arguments, states.count);

    for (size_t i = 0; i < states.count; i++)
        as_tensor(onnx, outputs.at[i]);
    return outputs;
}

static value moved_axis(struct onnx *onnx, value x, size_t from, size_t to)
{
    for (; from < to; from++)
        x = swap_axes(onnx, x, from, from + 1);
    for (; from > to; from--)
        x = swap_axes(onnx, x, from, from - 1);
    return x;
}

/* `arguments` are the states and then the inputs, which it changes. */
static struct values scan_along(struct onnx *onnx, struct values arguments, size_t input_count,
                                const char *directions)
{
    const size_t state_count = arguments.count - input_count;
    const struct values inputs = values_from(arguments, state_count);
    const struct list axes = sized_attribute(onnx, "scan_input_axes", input_count, 0);
    const struct list backwards = sized_attribute(onnx, directions, input_count, 0);
    struct loop loop = {.carried = {state_count, arguments.at}, .trip = scan_trip, .user = &inputs};

    for (size_t i = 0; i < input_count; i++) {
        const size_t axis = checked_axis(onnx, axes.at[i], rank_of(onnx, inputs.at[i]));
        const value x = moved_axis(onnx, inputs.at[i], axis, 0);

        loop.limit = i ? dim_agreed(onnx, loop.limit, dim_of(onnx, x, 0)) : dim_of(onnx, x, 0);
        inputs.at[i] =
            inherit_narrow(onnx, backwards.at[i] ? reversed(onnx, x, 0) : x, inputs.at[i]);
    }
    return build_loop(onnx, loop);
}

/* Opset 8 has a batch axis first, and a length for each of its entries. */
static struct values scan_entry(struct onnx *onnx, const void *user, value index,
                                struct values carried)
{
    const size_t input_count = *(const size_t *)user;
    const struct values arguments = operands(onnx, carried.count, 1, operand_count(onnx));
    const size_t state_count = arguments.count - input_count;
    const value lengths = optional_operand(onnx, 0);
    const shunt_dim full = dim_of(onnx, arguments.at[state_count], 1);
    const shunt_dim length = lengths ? measured(onnx, row_at(onnx, lengths, 0, index)) : full;

    for (size_t i = 0; i < arguments.count; i++) {
        arguments.at[i] = row_at(onnx, arguments.at[i], 0, index);
        if (i >= state_count)
            arguments.at[i] = slice_axis(onnx, arguments.at[i], 0, 0, 1, length);
    }

    const struct values results = scan_along(onnx, arguments, input_count, "directions");

    for (size_t i = state_count; i < results.count; i++)
        results.at[i] = pad_axis(onnx, results.at[i], scalar(onnx, results.at[i], 0), 0, 0,
                                 dim_sub(onnx, full, length));
    return results;
}

static value scan(struct onnx *onnx)
{
    const bool batched = onnx->call->opset < 9;
    const struct values arguments = operands(onnx, 0, batched, operand_count(onnx));
    const size_t input_count = (size_t)required_int_attribute(onnx, "num_scan_inputs");

    if (input_count < 1 || input_count > arguments.count)
        malformed(onnx, "its num_scan_inputs must be from 1 to %zu", arguments.count);
    if (batched)
        return set_results(onnx,
                           build_loop(onnx, (struct loop){.limit = dim_of(onnx, arguments.at[0], 0),
                                                          .trip = scan_entry,
                                                          .user = &input_count}));

    const struct values results = scan_along(onnx, arguments, input_count, "scan_input_directions");
    const struct values stacks = values_from(results, arguments.count - input_count);
    const struct list axes = sized_attribute(onnx, "scan_output_axes", stacks.count, 0);
    const struct list backwards = sized_attribute(onnx, "scan_output_directions", stacks.count, 0);

    for (size_t i = 0; i < stacks.count; i++) {
        const value x = backwards.at[i] ? reversed(onnx, stacks.at[i], 0) : stacks.at[i];
        const size_t axis = checked_axis(onnx, axes.at[i], rank_of(onnx, x));

        stacks.at[i] = inherit_narrow(onnx, moved_axis(onnx, x, 0, axis), stacks.at[i]);
    }
    return set_results(onnx, results);
}

const struct translation control_ops[] = {
    {"Identity", identity, ANY_VALUES},
    {"If", branch, 0},
    {"Loop", repeat, ANY_VALUES},
    {"Scan", scan, 0},
    {0},
};
