/* LinearAttention: a recurrence on a [key, value] matrix per head, in f32. */
#include "../loop.h"
#include "families.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, PAST, DECAY, RATE };

/* Each is [batch, token, state head, rows, columns], to meet the state in a product or a broadcast.
 * A head's queries are rows, its key is a column, and its value is a row. */
struct tokens {
    value queries, keys, values;
    value decays, rates; /* NULL where the rule has none */
};

static struct values advance(struct onnx *onnx, const void *user, value index,
                             struct values carried)
{
    const struct tokens *tokens = user;
    const struct values results = values_new(onnx, wants_result(onnx, 2) ? 3 : 2);
    const value key = row_at(onnx, tokens->keys, 1, index);
    value update = row_at(onnx, tokens->values, 1, index);
    value state = carried.at[0];

    if (tokens->decays)
        state = mul(onnx, state, row_at(onnx, tokens->decays, 1, index));
    if (tokens->rates) {
        const value recalled = matrix_product(onnx, swap_axes(onnx, key, 2, 3), state);

        update = mul(onnx, sub(onnx, update, recalled), row_at(onnx, tokens->rates, 1, index));
    }
    state = add(onnx, state, mul(onnx, key, update));
    results.at[0] = results.at[results.count - 1] = state;
    results.at[1] = matrix_product(onnx, row_at(onnx, tokens->queries, 1, index), state);
    return results;
}

static value by_head(struct onnx *onnx, size_t index, shunt_dim heads, shunt_dim rows,
                     shunt_dim columns)
{
    const value x = cast(onnx, operand(onnx, index), SHUNT_F32);

    expect_count(onnx, "axes in each sequence", rank_of(onnx, x), 3);
    return reshape_axes(onnx, x, 2, 3, LIST(heads, rows, columns));
}

static shunt_dim head_width(struct onnx *onnx, size_t index, shunt_dim heads)
{
    return dim_div(onnx, dim_of(onnx, operand(onnx, index), 2), heads);
}

static struct tokens read_tokens(struct onnx *onnx)
{
    enum { GATED_DELTA, GATED, DELTA };
    const int rule = choice_attribute(onnx, "update_rule", "gated_delta|gated|delta|linear");
    const int64_t query_heads = required_int_attribute(onnx, "q_num_heads");
    const int64_t key_heads = required_int_attribute(onnx, "kv_num_heads");
    const int64_t stated = int_attribute(onnx, "v_num_heads", 0);
    const int64_t heads = stated ? stated : key_heads;

    if (query_heads < 1 || key_heads < 1 || heads < 1 || query_heads % key_heads ||
        heads % key_heads || (stated && query_heads != key_heads))
        malformed(onnx, "%" PRId64 " query, %" PRId64 " key and %" PRId64 " value heads do not fit",
                  query_heads, key_heads, heads);

    const shunt_dim width = head_width(onnx, KEY, key_heads);
    const value queries = by_head(onnx, QUERY, key_heads, query_heads / key_heads, width);
    struct tokens tokens = {
        .queries = repeat_each(onnx, queries, 2, heads / key_heads),
        .keys = repeat_each(onnx, by_head(onnx, KEY, key_heads, width, 1), 2, heads / key_heads),
        .values = by_head(onnx, VALUE, heads, 1, head_width(onnx, VALUE, heads)),
    };

    if (rule == GATED_DELTA || rule == GATED)
        tokens.decays = unary(onnx, SHUNT_OP_EXP,
                              by_head(onnx, DECAY, heads, head_width(onnx, DECAY, heads), 1));
    if (rule == GATED_DELTA || rule == DELTA)
        tokens.rates = by_head(onnx, RATE, dim_of(onnx, operand(onnx, RATE), 2), 1, 1);
    return tokens;
}

static value linear_attention(struct onnx *onnx)
{
    const struct tokens tokens = read_tokens(onnx);
    const value query = operand(onnx, QUERY);
    const value past = optional_operand(onnx, PAST);
    const struct list keys = dims_of(onnx, tokens.keys);
    const struct loop loop = {
        .limit = keys.at[1], .carried = values_new(onnx, 1), .trip = advance, .user = &tokens};
    const double scale = float_attribute(onnx, "scale", 0);

    loop.carried.at[0] =
        broadcast(onnx, past ? cast(onnx, past, SHUNT_F32) : typed_scalar(onnx, SHUNT_F32, 0),
                  LIST(keys.at[0], keys.at[2], keys.at[3], dim_of(onnx, tokens.values, 4)));

    const struct values results = build_loop(onnx, loop);
    value y = swap_axes(onnx, results.at[1], 0, 1);

    set_result(onnx, 1, cast_like(onnx, results.at[0], past ? past : query));
    if (wants_result(onnx, 2))
        set_result(onnx, 2,
                   cast_like(onnx, swap_axes(onnx, results.at[2], 0, 1), past ? past : query));
    y = scaled(onnx, y, scale != 0 ? scale : 1 / sqrt((double)decided(onnx, keys.at[3], 1)));
    y = reshape_axes(onnx, y, 2, 5, LIST(dim_product(onnx, list_part(dims_of(onnx, y), 2, 5))));
    return cast_like(onnx, y, query);
}

const struct translation linear_attention_ops[] = {
    {"LinearAttention", linear_attention, 0},
    {0},
};
