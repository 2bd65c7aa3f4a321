/* The ops on sequences and optionals. */
#include "../sequence.h"

#include "../walk.h"
#include "families.h"

#include <inttypes.h>

/* Sequences that grow at the end share their items, so that a loop takes linear time. */
struct spare {
    size_t used;
    size_t capacity;
};

/* Real values are aligned, so the address of a sequence's second byte is none of theirs. */
static value disguise(const struct sequence *sequence)
{
    return (value)((const char *)sequence + 1);
}

bool is_tensor(value x)
{
    return (uintptr_t)x % 2 == 0;
}

bool all_tensors(struct values values)
{
    for (size_t i = 0; i < values.count; i++)
        if (!is_tensor(values.at[i]))
            return false;
    return true;
}

value absent_value(void)
{
    static const struct sequence absent;

    return disguise(&absent);
}

value as_tensor(struct onnx *onnx, value x)
{
    if (!is_tensor(x))
        malformed(onnx, "it needs a tensor, but has %s",
                  x == absent_value() ? "an empty optional" : "a sequence");
    return x;
}

const struct sequence *as_sequence(struct onnx *onnx, value x)
{
    if (is_tensor(x) || x == absent_value())
        malformed(onnx, "it needs a sequence, but has %s",
                  is_tensor(x) ? "a tensor" : "an empty optional");
    return (const void *)((const char *)x - 1);
}

static void check_item(struct onnx *onnx, shunt_dtype dtype, value x)
{
    if (dtype_of(onnx, as_tensor(onnx, x)) != dtype)
        malformed(onnx, "a sequence cannot hold both %s and %s", shunt_dtype_name(dtype),
                  shunt_dtype_name(dtype_of(onnx, x)));
}

value sequence_value(struct onnx *onnx, shunt_dtype dtype, struct values items)
{
    struct sequence *sequence = allocate(onnx, 1, sizeof *sequence);

    if (items.count)
        dtype = dtype_of(onnx, as_tensor(onnx, items.at[0]));
    for (size_t i = 1; i < items.count; i++)
        check_item(onnx, dtype, items.at[i]);
    *sequence = (struct sequence){dtype, items, NULL};
    return disguise(sequence);
}

static const struct sequence *sequence_operand(struct onnx *onnx)
{
    return as_sequence(onnx, operand(onnx, 0));
}

static value construct(struct onnx *onnx)
{
    const struct values items = values_new(onnx, operand_count(onnx));

    for (size_t i = 0; i < items.count; i++)
        items.at[i] = operand(onnx, i);
    return sequence_value(onnx, SHUNT_F32, items);
}

static value empty(struct onnx *onnx)
{
    return sequence_value(onnx, dtype_attribute(onnx, "dtype", SHUNT_F32), values_new(onnx, 0));
}

static value length(struct onnx *onnx)
{
    return dim_as_scalar(onnx, (shunt_dim)sequence_operand(onnx)->items.count);
}

/* One of `places` positions in a sequence of `count` items. It is the last if none is given. */
static size_t position(struct onnx *onnx, value given, size_t count, size_t places)
{
    const int64_t place = given ? decided(onnx, element_as_dim(onnx, as_tensor(onnx, given)), 0)
                                : (int64_t)places - 1;

    if (place < -(int64_t)count || place >= (int64_t)places)
        malformed(onnx, "the position %" PRId64 " is out of range for a sequence of %zu", place,
                  count);
    return (size_t)(place < 0 ? place + (int64_t)count : place);
}

static bool have_one_shape(struct onnx *onnx, struct values items)
{
    for (size_t i = 1; i < items.count; i++) {
        if (rank_of(onnx, items.at[i]) != rank_of(onnx, items.at[0]))
            return false;
        for (size_t axis = 0; axis < rank_of(onnx, items.at[0]); axis++)
            if (dim_of(onnx, items.at[i], axis) != dim_of(onnx, items.at[0], axis))
                return false;
    }
    return items.count > 0;
}

static value item(struct onnx *onnx)
{
    const struct values items = sequence_operand(onnx)->items;
    const value index = as_scalar(onnx, as_tensor(onnx, operand(onnx, 1)));

    if (!onnx->host->value_info(index)->data && have_one_shape(onnx, items))
        return gather(onnx, stacked(onnx, items, 0), index, 0);
    return items.at[position(onnx, index, items.count, items.count)];
}

static value append(struct onnx *onnx, const struct sequence *old, value x)
{
    const size_t count = old->items.count;
    struct sequence *next = allocate(onnx, 1, sizeof *next);

    *next = *old;
    next->dtype = count ? old->dtype : dtype_of(onnx, as_tensor(onnx, x));
    check_item(onnx, next->dtype, x);
    if (!old->spare || old->spare->used != count || old->spare->capacity == count) {
        next->spare = allocate(onnx, 1, sizeof *next->spare);
        next->spare->capacity = 2 * count + 1;
        next->items = values_new(onnx, next->spare->capacity);
        for (size_t i = 0; i < count; i++)
            next->items.at[i] = old->items.at[i];
    }
    next->items.at[count] = x;
    next->items.count = next->spare->used = count + 1;
    return disguise(next);
}

static value insert(struct onnx *onnx)
{
    const struct values old = sequence_operand(onnx)->items;
    const size_t place = position(onnx, optional_operand(onnx, 2), old.count, old.count + 1);

    if (place == old.count)
        return append(onnx, sequence_operand(onnx), operand(onnx, 1));

    const struct values items = values_new(onnx, old.count + 1);

    for (size_t i = 0; i < old.count; i++)
        items.at[i + (i >= place)] = old.at[i];
    items.at[place] = operand(onnx, 1);
    return sequence_value(onnx, SHUNT_F32, items);
}

static value erase(struct onnx *onnx)
{
    const struct sequence *old = sequence_operand(onnx);
    const size_t count = old->items.count;
    const size_t place = position(onnx, optional_operand(onnx, 1), count, count);
    const struct values items = values_new(onnx, count - 1);

    for (size_t i = 0; i < items.count; i++)
        items.at[i] = old->items.at[i + (i >= place)];
    return sequence_value(onnx, old->dtype, items);
}

static struct list equal_parts(struct onnx *onnx, shunt_dim whole, shunt_dim part)
{
    if (decided(onnx, part, 1) < 1)
        malformed(onnx, "the size of its parts must be positive");

    const int64_t count = decided(onnx, dim_div_up(onnx, whole, part), 1);

    if (count > LONGEST_SEQUENCE)
        unsupported(onnx, "it has over %d parts", LONGEST_SEQUENCE);

    const struct list sizes = list_filled(onnx, (size_t)count, part);

    if (count)
        sizes.at[count - 1] = dim_sub(onnx, whole, dim_mul(onnx, part, count - 1));
    return sizes;
}

static value split(struct onnx *onnx)
{
    const value x = operand(onnx, 0);
    const value given = optional_operand(onnx, 1);
    const size_t axis = axis_attribute(onnx, 0, rank_of(onnx, x));
    const shunt_dim whole = dim_of(onnx, x, axis);
    const struct list sizes =
        given && rank_of(onnx, given)
            ? elements_as_dims(onnx, given)
            : equal_parts(onnx, whole, given ? element_as_dim(onnx, given) : 1);
    const struct values items = values_new(onnx, sizes.count);
    shunt_dim start = 0;

    for (size_t i = 0; i < sizes.count; i++) {
        items.at[i] = slice_axis(onnx, x, axis, start, 1, sizes.at[i]);
        if (!given && !int_attribute(onnx, "keepdims", 1))
            items.at[i] = reshape_axes(onnx, items.at[i], axis, axis + 1, EMPTY_LIST);
        start = dim_add(onnx, start, sizes.at[i]);
    }
    dim_agreed(onnx, start, whole);
    return sequence_value(onnx, dtype_of(onnx, x), items);
}

static value join(struct onnx *onnx)
{
    const struct values items = sequence_operand(onnx)->items;
    const bool new_axis = int_attribute(onnx, "new_axis", 0);

    if (!items.count)
        malformed(onnx, "its sequence is empty");

    const size_t axis = checked_axis(onnx, required_int_attribute(onnx, "axis"),
                                     rank_of(onnx, items.at[0]) + new_axis);

    return new_axis ? stacked(onnx, items, axis) : joined(onnx, items, axis);
}

static value map(struct onnx *onnx)
{
    const struct graph *body = graph_attribute(onnx, "body");
    const struct sequence *first = sequence_operand(onnx);
    const size_t count = first->items.count;
    const struct values arguments = values_new(onnx, operand_count(onnx));
    const struct values results = values_new(onnx, body->outputs.count * count);

    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < arguments.count; k++) {
            arguments.at[k] = operand(onnx, k);
            if (is_tensor(arguments.at[k]))
                continue;

            const struct values items = as_sequence(onnx, arguments.at[k])->items;

            expect_count(onnx, "items in each sequence", items.count, count);
            arguments.at[k] = items.at[i];
        }

        const struct values outputs = inline_graph(onnx, body, arguments);

        for (size_t k = 0; k < outputs.count; k++)
            results.at[k * count + i] = outputs.at[k];
    }

    const struct values sequences = values_new(onnx, body->outputs.count);

    for (size_t k = 0; k < sequences.count; k++)
        sequences.at[k] =
            sequence_value(onnx, first->dtype, (struct values){count, results.at + k * count});
    return set_results(onnx, sequences);
}

static value wrap(struct onnx *onnx)
{
    const value x = optional_operand(onnx, 0);

    return x ? x : absent_value();
}

static value has_element(struct onnx *onnx)
{
    return truth(onnx, wrap(onnx) != absent_value());
}

static value get_element(struct onnx *onnx)
{
    if (wrap(onnx) == absent_value())
        malformed(onnx, "its optional is empty");
    return operand(onnx, 0);
}

const struct translation sequence_ops[] = {
    {"ConcatFromSequence", join, ANY_VALUES},
    {"Optional", wrap, ANY_VALUES},
    {"OptionalGetElement", get_element, ANY_VALUES},
    {"OptionalHasElement", has_element, ANY_VALUES},
    {"SequenceAt", item, ANY_VALUES},
    {"SequenceConstruct", construct, 0},
    {"SequenceEmpty", empty, 0},
    {"SequenceErase", erase, ANY_VALUES},
    {"SequenceInsert", insert, ANY_VALUES},
    {"SequenceLength", length, ANY_VALUES},
    {"SequenceMap", map, ANY_VALUES},
    {"SplitToSequence", split, 0},
    {0},
};
