/* Einsum, as a matrix product for each pair of operands from left to right. */
#include "families.h"

#include <string.h>

/* A label is a letter, or -1, -2... for the axes that "..." stands for, counted from the last. */
struct term {
    value x;
    struct list labels;
};

static bool has_label(struct list labels, shunt_dim label)
{
    return list_find(labels, label) < labels.count;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static size_t count_letters(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += is_letter(*text);
    return count;
}

static struct list parse_labels(struct onnx *onnx, const char *text, size_t hidden_axes)
{
    struct list labels = list_filled(onnx, count_letters(text) + hidden_axes, 0);

    labels.count = 0;
    for (const char *next = text; *next; next++) {
        if (is_letter(*next)) {
            labels.at[labels.count++] = (unsigned char)*next;
        } else if (!strncmp(next, "...", 3) && !strchr(next + 3, '.')) {
            for (; hidden_axes; hidden_axes--)
                labels.at[labels.count++] = -(shunt_dim)hidden_axes;
            next += 2;
        } else if (*next != ' ') {
            malformed(onnx, "'%s' is not a term of an equation", text);
        }
    }
    return labels;
}

/* Those of `labels` that are in `other`, or with `present` false those that are not. */
static struct list filtered(struct onnx *onnx, struct list labels, struct list other, bool present)
{
    struct list kept = list_filled(onnx, labels.count, 0);

    kept.count = 0;
    for (size_t i = 0; i < labels.count; i++)
        if (has_label(other, labels.at[i]) == present)
            kept.at[kept.count++] = labels.at[i];
    return kept;
}

static struct list axes_labelled(struct onnx *onnx, struct term term, struct list labels)
{
    const struct list axes = list_filled(onnx, labels.count, 0);

    for (size_t i = 0; i < labels.count; i++) {
        if (!has_label(term.labels, labels.at[i]))
            malformed(onnx, "its output has a label that no input has");
        axes.at[i] = (shunt_dim)list_find(term.labels, labels.at[i]);
    }
    return axes;
}

static struct list dims_labelled(struct onnx *onnx, struct term term, struct list labels)
{
    const struct list dims = axes_labelled(onnx, term, labels);

    for (size_t i = 0; i < dims.count; i++)
        dims.at[i] = dim_of(onnx, term.x, (size_t)dims.at[i]);
    return dims;
}

/* Takes the diagonal wherever a label repeats. */
static struct term without_repeats(struct onnx *onnx, struct term term)
{
    for (size_t axis = term.labels.count; axis-- > 0;) {
        const size_t count = term.labels.count;
        const size_t first = list_find(term.labels, term.labels.at[axis]);

        if (first == axis)
            continue;

        const shunt_dim length =
            dim_agreed(onnx, dim_of(onnx, term.x, first), dim_of(onnx, term.x, axis));
        const value diagonal = equal(onnx, positions(onnx, length, count - 1 - first),
                                     positions(onnx, length, count - 1 - axis));

        term.x = choose(onnx, diagonal, term.x, scalar(onnx, term.x, 0));
        term.x = reshape_axes(onnx, reduce_axis(onnx, SHUNT_COMBINE_SUM, term.x, axis), axis,
                              axis + 1, EMPTY_LIST);
        term.labels = list_joined(onnx, list_part(term.labels, 0, axis),
                                  list_part(term.labels, axis + 1, count));
    }
    return term;
}

/* Sums over every label that is not needed. */
static struct term summed(struct onnx *onnx, struct term term, struct list needed)
{
    const struct list kept = filtered(onnx, term.labels, needed, true);
    const struct list axes = axes_labelled(onnx, term, filtered(onnx, term.labels, needed, false));
    const value sum = reduce(onnx, SHUNT_COMBINE_SUM, term.x, axes);

    return (struct term){reshape(onnx, sum, dims_labelled(onnx, term, kept)), kept};
}

static value as_matrices(struct onnx *onnx, struct term term, struct list batch, struct list rows,
                         struct list columns)
{
    const struct list order = list_joined(onnx, batch, list_joined(onnx, rows, columns));
    const struct list sizes = LIST(dim_product(onnx, dims_labelled(onnx, term, rows)),
                                   dim_product(onnx, dims_labelled(onnx, term, columns)));

    return reshape_axes(onnx, transpose(onnx, term.x, axes_labelled(onnx, term, order)),
                        batch.count, order.count, sizes);
}

/* Broadcasts a term along the labels over which it is multiplied with `other`. */
static struct term stretched(struct onnx *onnx, struct term term, struct term other,
                             struct list inner)
{
    const struct list dims = dims_of(onnx, term.x);
    const struct list axes = axes_labelled(onnx, term, inner);
    const struct list sizes = dims_labelled(onnx, other, inner);

    for (size_t i = 0; i < inner.count; i++)
        dims.at[axes.at[i]] = dim_broadcast(onnx, dims.at[axes.at[i]], sizes.at[i]);
    return (struct term){broadcast(onnx, term.x, dims), term.labels};
}

static struct term contracted(struct onnx *onnx, struct term a, struct term b, struct list needed)
{
    a = summed(onnx, a, list_joined(onnx, needed, b.labels));
    b = summed(onnx, b, list_joined(onnx, needed, a.labels));

    const struct list shared = filtered(onnx, a.labels, b.labels, true);
    const struct list batch = filtered(onnx, shared, needed, true);
    const struct list inner = filtered(onnx, shared, needed, false);
    const struct list rows = filtered(onnx, a.labels, shared, false);
    const struct list columns = filtered(onnx, b.labels, shared, false);
    const value left = as_matrices(onnx, stretched(onnx, a, b, inner), batch, rows, inner);
    const value right = as_matrices(onnx, stretched(onnx, b, a, inner), batch, inner, columns);
    const value product = binary(onnx, inner.count ? SHUNT_OP_MATMUL : SHUNT_OP_MUL, left, right);
    const struct list dims =
        list_joined(onnx, dims_labelled(onnx, a, rows), dims_labelled(onnx, b, columns));

    return (struct term){reshape_axes(onnx, product, batch.count, batch.count + 2, dims),
                         list_joined(onnx, batch, list_joined(onnx, rows, columns))};
}

/* With no arrow, the output is "..." and then the letters that occur once, in order. */
static const char *implicit_output(struct onnx *onnx, const char *equation)
{
    char *text = allocate(onnx, sizeof "..." + count_letters(equation), 1);
    char *end = stpcpy(text, "...");

    for (int letter = 'A'; letter <= 'z'; letter++)
        if (is_letter((char)letter) && strchr(equation, letter) &&
            strchr(equation, letter) == strrchr(equation, letter))
            *end++ = (char)letter;
    return text;
}

static value einsum(struct onnx *onnx)
{
    const char *equation =
        wire_text(onnx, required_attribute(onnx, "equation")->bytes, ATTRIBUTE_TEXT);
    const char *arrow = strstr(equation, "->");
    char *rest = format_text(onnx, "%s", equation);
    const size_t count = operand_count(onnx);
    struct term *terms = allocate(onnx, count + 1, sizeof *terms);
    size_t hidden_axes = 0;

    if (arrow)
        rest[arrow - equation] = '\0';
    for (size_t i = 0; i < count || rest; i++) {
        const char *text = strsep(&rest, ",");
        const size_t letters = text ? count_letters(text) : 0;
        const value x = ranked_operand(onnx, i, letters);
        const size_t hidden = rank_of(onnx, x) - letters;

        if (!text || (hidden && !strchr(text, '.')))
            malformed(onnx, "the equation '%s' does not fit its input %zu", equation, i);
        terms[i] = without_repeats(onnx, (struct term){x, parse_labels(onnx, text, hidden)});
        hidden_axes = hidden > hidden_axes ? hidden : hidden_axes;
    }

    const struct list output =
        parse_labels(onnx, arrow ? arrow + 2 : implicit_output(onnx, equation), hidden_axes);
    struct list *needed = allocate(onnx, count + 1, sizeof *needed);
    struct term result = terms[0];

    /* needed[i] is what the output and the terms from i on refer to. */
    needed[count] = output;
    for (size_t i = count; i-- > 1;)
        needed[i] =
            list_joined(onnx, needed[i + 1], filtered(onnx, terms[i].labels, needed[i + 1], false));
    for (size_t i = 1; i < count; i++)
        result = contracted(onnx, result, terms[i], needed[i + 1]);
    result = summed(onnx, result, output);
    return transpose(onnx, result.x, axes_labelled(onnx, result, output));
}

const struct translation einsum_ops[] = {
    {"Einsum", einsum, 0},
    {0},
};
