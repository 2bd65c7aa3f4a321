/* RNN, GRU and LSTM. The input's share of every step is one matrix product, before the loop. */
#include "../loop.h"
#include "families.h"

#include <strings.h>

enum cell { RNN, GRU, LSTM };
enum { X, WEIGHT, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_MEMORY, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { ATTRIBUTE_TEXTS = 9 };

static const struct {
    shunt_dim gates;
    size_t states;
    size_t activation_count;
    const char *activations[3];
} cells[] = {
    [RNN] = {1, 1, 1, {"Tanh"}},
    [GRU] = {3, 1, 2, {"Sigmoid", "Tanh"}},
    [LSTM] = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

enum formula {
    RELU,
    TANH,
    SIGMOID,
    SOFTSIGN,
    SOFTPLUS,
    LEAKY,
    THRESHOLDED,
    ELU,
    AFFINE,
    SCALED_TANH,
    HARD_SIGMOID
};

/* Those from LEAKY on take an alpha, and those from AFFINE on a beta too. */
static const struct activation {
    const char *name;
    enum formula formula;
    double alpha;
    double beta;
} activations[] = {
    {"Relu", RELU, 0, 0},
    {"Tanh", TANH, 0, 0},
    {"Sigmoid", SIGMOID, 0, 0},
    {"Softsign", SOFTSIGN, 0, 0},
    {"Softplus", SOFTPLUS, 0, 0},
    {"LeakyRelu", LEAKY, 0.01F, 0},
    {"ThresholdedRelu", THRESHOLDED, 1, 0},
    {"Elu", ELU, 1, 0},
    {"Affine", AFFINE, 1, 0},
    {"ScaledTanh", SCALED_TANH, 1, 1},
    {"HardSigmoid", HARD_SIGMOID, 0.2F, 0.5},
};

/* One direction of one node. */
struct pass {
    shunt_dim direction;
    bool backwards;
    shunt_dim width; /* of the hidden state */
    const struct activation *activations;
    value inputs; /* [step, batch, gates * width] */
};

static struct floats floats_attribute(struct onnx *onnx, const char *name)
{
    if (!has_attribute(onnx, name))
        return (struct floats){0, NULL};
    return attribute_floats(onnx, required_attribute(onnx, name), ATTRIBUTE_FLOATS);
}

static void take_parameter(struct floats *list, double *parameter)
{
    if (list->count) {
        *parameter = *list->at++;
        list->count--;
    }
}

static struct activation *read_activations(struct onnx *onnx, size_t directions)
{
    const size_t each = cells[onnx->call->variant].activation_count;
    struct activation *chosen = allocate(onnx, directions * each, sizeof *chosen);
    struct floats alphas = floats_attribute(onnx, "activation_alpha");
    struct floats betas = floats_attribute(onnx, "activation_beta");
    struct texts names = {0, NULL};

    if (has_attribute(onnx, "activations"))
        names = wire_texts(onnx, required_attribute(onnx, "activations")->bytes, ATTRIBUTE_TEXTS);
    if (names.count && names.count < directions * each)
        expect_count(onnx, "activations", names.count, directions * each);
    for (size_t i = 0; i < directions * each; i++) {
        const char *name =
            names.count ? names.at[i] : cells[onnx->call->variant].activations[i % each];
        size_t row = 0;

        while (strcasecmp(activations[row].name, name) != 0)
            if (++row == COUNT(activations))
                unsupported(onnx, "its activation '%s' is unknown", name);
        chosen[i] = activations[row];
        if (chosen[i].formula >= LEAKY)
            take_parameter(&alphas, &chosen[i].alpha);
        if (chosen[i].formula >= AFFINE)
            take_parameter(&betas, &chosen[i].beta);
    }
    return chosen;
}

static value activate(struct onnx *onnx, struct activation with, value x)
{
    const value zero = scalar(onnx, x, 0);

    switch (with.formula) {
    case RELU:
        return unary(onnx, SHUNT_OP_RELU, x);
    case TANH:
        return unary(onnx, SHUNT_OP_TANH, x);
    case SIGMOID:
        return unary(onnx, SHUNT_OP_SIGMOID, x);
    case SOFTSIGN:
        return divide(onnx, x, with_scalar(onnx, SHUNT_OP_ADD, unary(onnx, SHUNT_OP_ABS, x), 1));
    case SOFTPLUS:
        return add(
            onnx, unary(onnx, SHUNT_OP_RELU, x),
            unary(onnx, SHUNT_OP_LOG1P,
                  unary(onnx, SHUNT_OP_EXP, scaled(onnx, unary(onnx, SHUNT_OP_ABS, x), -1))));
    case LEAKY:
        return choose(onnx, less(onnx, x, zero), scaled(onnx, x, with.alpha), x);
    case THRESHOLDED:
        return choose(onnx, less(onnx, scalar(onnx, x, with.alpha), x), x, zero);
    case ELU:
        return choose(onnx, less(onnx, x, zero),
                      scaled(onnx, unary(onnx, SHUNT_OP_EXPM1, x), with.alpha), x);
    case SCALED_TANH:
        return scaled(onnx, unary(onnx, SHUNT_OP_TANH, scaled(onnx, x, with.beta)), with.alpha);
    default:
        x = with_scalar(onnx, SHUNT_OP_ADD, scaled(onnx, x, with.alpha), with.beta);
        return with.formula == AFFINE ? x : clamp(onnx, x, zero, scalar(onnx, x, 1));
    }
}

static value gate(struct onnx *onnx, const struct pass *pass, size_t activation, value x)
{
    if (has_attribute(onnx, "clip")) {
        const double limit = float_attribute(onnx, "clip", 0);

        x = clamp(onnx, x, scalar(onnx, x, -limit), scalar(onnx, x, limit));
    }
    return activate(onnx, pass->activations[activation], x);
}

/* `count` blocks of the hidden state's width, along the last axis. */
static value blocks(struct onnx *onnx, const struct pass *pass, value x, shunt_dim first,
                    shunt_dim count)
{
    return slice_axis(onnx, x, rank_of(onnx, x) - 1, dim_mul(onnx, pass->width, first), 1,
                      dim_mul(onnx, pass->width, count));
}

/* This direction's part of an operand, with a matrix transposed. NULL if it is absent. */
static value parameter(struct onnx *onnx, const struct pass *pass, size_t index)
{
    value x = optional_operand(onnx, index);

    if (!x)
        return NULL;
    expect_count(onnx, "axes in a weight", rank_of(onnx, x), index <= RECURRENCE ? 3 : 2);
    x = row_at(onnx, x, 0, dim_as_scalar(onnx, pass->direction));
    return index <= RECURRENCE ? swap_axes(onnx, x, 0, 1) : x;
}

/* What the hidden state adds to some gates, with the recurrent bias. */
static value recurrence(struct onnx *onnx, const struct pass *pass, value hidden, shunt_dim first,
                        shunt_dim count)
{
    const value bias = parameter(onnx, pass, BIAS);
    const value weight = blocks(onnx, pass, parameter(onnx, pass, RECURRENCE), first, count);
    const value product = binary(onnx, SHUNT_OP_MATMUL, hidden, weight);

    first += cells[onnx->call->variant].gates;
    return bias ? add(onnx, product, blocks(onnx, pass, bias, first, count)) : product;
}

static value gru_step(struct onnx *onnx, const struct pass *pass, value input, value hidden)
{
    const bool linear = int_attribute(onnx, "linear_before_reset", 0);
    const value own = recurrence(onnx, pass, hidden, 0, linear ? 3 : 2);
    const value both = gate(
        onnx, pass, 0, add(onnx, blocks(onnx, pass, input, 0, 2), blocks(onnx, pass, own, 0, 2)));
    const value update = blocks(onnx, pass, both, 0, 1);
    const value reset = blocks(onnx, pass, both, 1, 1);
    const value kept = linear ? mul(onnx, reset, blocks(onnx, pass, own, 2, 1))
                              : recurrence(onnx, pass, mul(onnx, reset, hidden), 2, 1);
    const value fresh = gate(onnx, pass, 1, add(onnx, blocks(onnx, pass, input, 2, 1), kept));

    return add(onnx, mul(onnx, sub(onnx, scalar(onnx, update, 1), update), fresh),
               mul(onnx, update, hidden));
}

static value lstm_gate(struct onnx *onnx, const struct pass *pass, value sums, shunt_dim block,
                       value memory)
{
    const value peepholes = parameter(onnx, pass, PEEPHOLES);
    value x = blocks(onnx, pass, sums, block, 1);

    if (peepholes)
        x = add(onnx, x, mul(onnx, blocks(onnx, pass, peepholes, block, 1), memory));
    return gate(onnx, pass, 0, x);
}

static void lstm_step(struct onnx *onnx, const struct pass *pass, value input, const value *states,
                      value *next)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    const value sums = add(onnx, input, recurrence(onnx, pass, states[0], 0, 4));
    const value taken = lstm_gate(onnx, pass, sums, INPUT, states[1]);
    const value kept = int_attribute(onnx, "input_forget", 0)
                           ? sub(onnx, scalar(onnx, taken, 1), taken)
                           : lstm_gate(onnx, pass, sums, FORGET, states[1]);
    const value fresh = gate(onnx, pass, 1, blocks(onnx, pass, sums, CANDIDATE, 1));

    next[1] = add(onnx, mul(onnx, kept, states[1]), mul(onnx, taken, fresh));
    next[0] = mul(onnx, lstm_gate(onnx, pass, sums, OUTPUT, next[1]),
                  activate(onnx, pass->activations[2], next[1]));
}

/* Past the end of its sequence, an entry keeps its states and gives zeros. */
static struct values step(struct onnx *onnx, const void *user, value index, struct values states)
{
    const struct pass *pass = user;
    const value lengths = optional_operand(onnx, LENGTHS);
    const struct values next = values_new(onnx, states.count + wants_result(onnx, 0));

    if (pass->backwards)
        index =
            sub(onnx, dim_as_scalar(onnx, dim_sub(onnx, dim_of(onnx, pass->inputs, 0), 1)), index);

    const value input = row_at(onnx, pass->inputs, 0, index);

    if (onnx->call->variant == LSTM)
        lstm_step(onnx, pass, input, states.at, next.at);
    else if (onnx->call->variant == GRU)
        next.at[0] = gru_step(onnx, pass, input, states.at[0]);
    else
        next.at[0] =
            gate(onnx, pass, 0, add(onnx, input, recurrence(onnx, pass, states.at[0], 0, 1)));
    if (next.count > states.count)
        next.at[states.count] = next.at[0];
    if (!lengths)
        return next;

    const value inside =
        less(onnx, index, with_trailing_axes(onnx, cast(onnx, lengths, SHUNT_I64), 1));

    for (size_t i = 0; i < next.count; i++)
        next.at[i] = choose(onnx, inside, next.at[i],
                            i < states.count ? states.at[i] : scalar(onnx, input, 0));
    return next;
}

/* With `layout`, the batch is the first axis of the data and the states. */
static value batch_second(struct onnx *onnx, value x)
{
    expect_count(onnx, "axes in its data and states", rank_of(onnx, x), 3);
    return int_attribute(onnx, "layout", 0) ? swap_axes(onnx, x, 0, 1) : x;
}

/* Gives the last states, and then every hidden state if the node has that result. */
static struct values run_pass(struct onnx *onnx, struct pass pass)
{
    const value x = batch_second(onnx, operand(onnx, X));
    const value bias = parameter(onnx, &pass, BIAS);
    const shunt_dim gates = cells[onnx->call->variant].gates;
    const struct loop loop = {.limit = dim_of(onnx, x, 0),
                              .carried = values_new(onnx, cells[onnx->call->variant].states),
                              .trip = step,
                              .user = &pass};

    pass.inputs = binary(onnx, SHUNT_OP_MATMUL, x, parameter(onnx, &pass, WEIGHT));
    dim_agreed(onnx, dim_of(onnx, pass.inputs, 2), dim_mul(onnx, pass.width, gates));
    if (bias)
        pass.inputs = add(onnx, pass.inputs, blocks(onnx, &pass, bias, 0, gates));
    for (size_t i = 0; i < loop.carried.count; i++) {
        const value given = optional_operand(onnx, FIRST_HIDDEN + i);
        const value first =
            given ? row_at(onnx, batch_second(onnx, given), 0, dim_as_scalar(onnx, pass.direction))
                  : scalar(onnx, x, 0);

        loop.carried.at[i] = broadcast(onnx, first, LIST(dim_of(onnx, x, 1), pass.width));
    }

    const struct values results = build_loop(onnx, loop);

    if (pass.backwards && results.count > loop.carried.count)
        results.at[loop.carried.count] = reversed(onnx, results.at[loop.carried.count], 0);
    return results;
}

static value recur(struct onnx *onnx)
{
    const int direction = choice_attribute(onnx, "direction", "forward|reverse|bidirectional");
    const size_t count = direction == BIDIRECTIONAL ? 2 : 1;
    const size_t states = cells[onnx->call->variant].states;
    const struct activation *chosen = read_activations(onnx, count);
    const bool batch_first = int_attribute(onnx, "layout", 0);
    const shunt_dim width = dim_of(onnx, operand(onnx, RECURRENCE), 2);
    struct values results[2];
    value outputs = NULL;

    dim_agreed(onnx, dim_of(onnx, operand(onnx, WEIGHT), 0), (shunt_dim)count);
    for (size_t i = 0; i < count; i++)
        results[i] = run_pass(
            onnx,
            (struct pass){.direction = (shunt_dim)i,
                          .backwards = direction == REVERSE || i == 1,
                          .width = width,
                          .activations = chosen + i * cells[onnx->call->variant].activation_count});
    for (size_t i = 0; i < results[0].count; i++) {
        const struct values parts = {count, (value[]){results[0].at[i], results[count - 1].at[i]}};

        if (i < states)
            set_result(onnx, 1 + i, stacked(onnx, parts, batch_first));
        else
            outputs = stacked(onnx, parts, 1);
    }
    return outputs && batch_first ? transpose(onnx, outputs, LIST(2, 0, 1, 3)) : outputs;
}

const struct translation recurrent_ops[] = {
    {"GRU", recur, GRU},
    {"LSTM", recur, LSTM},
    {"RNN", recur, RNN},
    {0},
};
