/* Attention and rotary embeddings. */
#include "families.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, VALID_LENGTHS };
enum { SCORES_RESULT = 3 };

struct attention {
    value query, key, values; /* [batch, heads, length, size] */
    value mask;               /* added to the scores; may be NULL */
    shunt_dim past_length;
    double scale;
    bool causal; /* beyond what the mask says */
};

/* From [batch, length, heads * size] to [batch, heads, length, size], unless it is that already. */
static value split_heads(struct onnx *onnx, value x, const char *heads_attribute)
{
    if (rank_of(onnx, x) == 4)
        return x;
    expect_count(onnx, "or 4 axes in an input", rank_of(onnx, x), 3);

    const shunt_dim heads = required_int_attribute(onnx, heads_attribute);
    const shunt_dim size = dim_div(onnx, dim_of(onnx, x, 2), heads);

    return swap_axes(onnx, reshape_axes(onnx, x, 2, 3, LIST(heads, size)), 1, 2);
}

/* Gives x the rank of the first operand. */
static value join_heads(struct onnx *onnx, value x)
{
    if (rank_of(onnx, operand(onnx, 0)) == 4)
        return x;
    return reshape_axes(onnx, swap_axes(onnx, x, 1, 2), 2, 4,
                        LIST(dim_mul(onnx, dim_of(onnx, x, 1), dim_of(onnx, x, 3))));
}

static value with_past(struct onnx *onnx, size_t index, size_t past_index)
{
    const value x = split_heads(onnx, operand(onnx, index), "kv_num_heads");
    const value past = optional_operand(onnx, past_index);

    return past ? concat(onnx, past, x, 2) : x;
}

static void allow_only(struct onnx *onnx, struct attention *attention, value allowed)
{
    const value kept = attention->mask ? attention->mask : scalar(onnx, attention->query, 0);

    attention->mask = choose(onnx, allowed, kept, scalar(onnx, kept, -INFINITY));
}

static void apply_given_mask(struct onnx *onnx, struct attention *attention, value mask)
{
    const size_t last = rank_of(onnx, mask) - 1;
    const shunt_dim length = dim_of(onnx, mask, last);

    if (dtype_of(onnx, mask) == SHUNT_BOOL)
        allow_only(onnx, attention, mask);
    else
        attention->mask = shunt_dtype_is_float(dtype_of(onnx, mask))
                              ? mask
                              : cast_like(onnx, mask, attention->query);
    /* From opset 24, the keys past the end of a mask are hidden. */
    if (onnx->call->opset >= 24 && shunt_dim_is_constant(length))
        attention->mask =
            pad_axis(onnx, attention->mask, scalar(onnx, attention->mask, -INFINITY), last, 0,
                     dim_max(onnx, dim_sub(onnx, dim_of(onnx, attention->key, 2), length), 0));
}

/* Moves the valid lengths and the window into the mask, and with `explicit` also causality. */
static void mask_by_position(struct onnx *onnx, struct attention *attention, bool explicit)
{
    const value lengths = optional_operand(onnx, VALID_LENGTHS);
    const int64_t left = int_attribute(onnx, "left_window_size", -1);
    int64_t right = int_attribute(onnx, "right_window_size", -1);

    if (attention->causal && (explicit || lengths || right >= 0)) {
        attention->causal = false;
        right = 0;
    }
    if (!lengths && left < 0 && right < 0)
        return;

    const shunt_dim query_count = dim_of(onnx, attention->query, 2);
    const value keys = positions(onnx, dim_of(onnx, attention->key, 2), 0);
    value offset = dim_as_scalar(onnx, attention->past_length);

    if (lengths) {
        const value valid = with_trailing_axes(onnx, lengths, 3);

        allow_only(onnx, attention, less(onnx, keys, valid));
        if (!optional_operand(onnx, PAST_KEY))
            offset = sub(onnx, valid, dim_as_scalar(onnx, query_count));
    }

    const value ahead = sub(onnx, keys, add(onnx, positions(onnx, query_count, 1), offset));

    if (left >= 0)
        allow_only(onnx, attention,
                   binary(onnx, SHUNT_OP_LESS_EQUAL, dim_as_scalar(onnx, -left), ahead));
    if (right >= 0)
        allow_only(onnx, attention,
                   binary(onnx, SHUNT_OP_LESS_EQUAL, ahead, dim_as_scalar(onnx, right)));
}

static value fused_attention(struct onnx *onnx, const struct attention *attention)
{
    value mask = attention->mask;

    if (mask && rank_of(onnx, mask) < 4)
        mask = reshape_axes(onnx, mask, 0, 0, list_filled(onnx, 4 - rank_of(onnx, mask), 1));
    return build(onnx, SHUNT_OP_ATTENTION,
                 OPERANDS(attention->query, attention->key, attention->values, mask),
                 ATTRIBUTES(FLOAT("scale", attention->scale), INT("causal", attention->causal),
                            INT("offset", attention->causal ? attention->past_length : 0),
                            INT("zero_empty", mask != NULL)));
}

/* For a soft cap, or when the scores are a result. */
static value stepwise_attention(struct onnx *onnx, const struct attention *attention, double cap)
{
    const shunt_dim repeats =
        dim_div(onnx, dim_of(onnx, attention->query, 1), dim_of(onnx, attention->key, 1));
    const value key = widened(onnx, repeat_each(onnx, attention->key, 1, repeats));
    const value values = widened(onnx, repeat_each(onnx, attention->values, 1, repeats));
    const int64_t shown = int_attribute(onnx, "qk_matmul_output_mode", 0);
    value stages[4];
    value scores =
        matrix_product(onnx, widened(onnx, attention->query), swap_axes(onnx, key, 2, 3));

    if (shown < 0 || shown >= (int64_t)COUNT(stages))
        malformed(onnx, "its qk_matmul_output_mode must be from 0 to 3");
    stages[0] = scores = scaled(onnx, scores, attention->scale);
    if (cap != 0)
        scores = scaled(onnx, unary(onnx, SHUNT_OP_TANH, scaled(onnx, scores, 1 / cap)), cap);
    stages[1] = scores;
    if (attention->mask)
        scores = add(onnx, scores, cast_like(onnx, attention->mask, scores));
    stages[2] = scores;

    const value empty = with_scalar(onnx, SHUNT_OP_EQUAL,
                                    reduce_axis(onnx, SHUNT_COMBINE_MAX, scores, 3), -INFINITY);

    stages[3] = choose(onnx, empty, scalar(onnx, scores, 0), softmax(onnx, scores, 3));
    set_result(onnx, SCORES_RESULT, cast_like(onnx, stages[shown], attention->query));
    return cast_like(onnx, matrix_product(onnx, stages[3], cast_like(onnx, values, scores)),
                     attention->query);
}

static value attend(struct onnx *onnx)
{
    const value past = optional_operand(onnx, PAST_KEY);
    const double cap = float_attribute(onnx, "softcap", 0);
    const bool stepwise = cap != 0 || wants_result(onnx, SCORES_RESULT);
    struct attention attention = {.past_length = past ? dim_of(onnx, past, 2) : 0,
                                  .causal = int_attribute(onnx, "is_causal", 0)};

    attention.query = split_heads(onnx, operand(onnx, QUERY), "q_num_heads");
    attention.key = with_past(onnx, KEY, PAST_KEY);
    attention.values = with_past(onnx, VALUE, PAST_VALUE);
    set_result(onnx, KEY, attention.key);
    set_result(onnx, VALUE, attention.values);
    attention.values = cast_like(onnx, attention.values, attention.query);
    if (has_attribute(onnx, "scale"))
        attention.scale = float_attribute(onnx, "scale", 1);
    else
        attention.scale =
            1 / sqrt((double)dim_constant(onnx, dim_of(onnx, attention.query, 3), "a head's size"));
    if (optional_operand(onnx, MASK))
        apply_given_mask(onnx, &attention, ranked_operand(onnx, MASK, 1));
    mask_by_position(onnx, &attention, stepwise);
    return join_heads(onnx, stepwise ? stepwise_attention(onnx, &attention, cap)
                                     : fused_attention(onnx, &attention));
}

/* The cosines or sines, as [batch, 1, length, count]. */
static value rotation_table(struct onnx *onnx, size_t index, shunt_dim count)
{
    const value places = optional_operand(onnx, 3);
    const value table =
        places ? gather(onnx, operand(onnx, index), places, 0) : operand(onnx, index);

    return reshape_axes(onnx, slice_axis(onnx, table, 2, 0, 1, count), 1, 1, LIST(1));
}

static value rotary_embedding(struct onnx *onnx)
{
    const value x = split_heads(onnx, operand(onnx, 0), "num_heads");
    const shunt_dim size = dim_of(onnx, x, 3);
    const shunt_dim given = int_attribute(onnx, "rotary_embedding_dim", 0);
    const shunt_dim turned = given ? given : size;
    const shunt_dim half = dim_div(onnx, turned, 2);
    const bool interleaved = int_attribute(onnx, "interleaved", 0);
    const value cosines = rotation_table(onnx, 1, half);
    const value sines = rotation_table(onnx, 2, half);
    const value a = slice_axis(onnx, x, 3, 0, 1 + interleaved, half);
    const value b = slice_axis(onnx, x, 3, interleaved ? 1 : half, 1 + interleaved, half);
    const value first = sub(onnx, mul(onnx, a, cosines), mul(onnx, b, sines));
    const value second = add(onnx, mul(onnx, a, sines), mul(onnx, b, cosines));
    value result = concat(onnx, with_trailing_axes(onnx, first, interleaved),
                          with_trailing_axes(onnx, second, interleaved), 3 + interleaved);

    result = reshape_axes(onnx, result, 3, 4 + interleaved, LIST(turned));
    if (turned != size)
        result =
            concat(onnx, result, slice_axis(onnx, x, 3, turned, 1, dim_sub(onnx, size, turned)), 3);
    return join_heads(onnx, result);
}

const struct translation attention_ops[] = {
    {"Attention", attend, 0},
    {"RotaryEmbedding", rotary_embedding, 0},
    {0},
};
