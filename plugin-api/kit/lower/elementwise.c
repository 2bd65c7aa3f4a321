/* Elementwise ops, and the tensors that are made from positions alone. */
#include "lower.h"

#define MAX_LAZY_TERMS 40
#define MAX_LAZY_BUFFERS 12
#define MAX_OPERANDS 5

const struct formula *lower_zeros(struct lowering *lowering, const shunt_value_info *like)
{
    return formula_create(lowering, like->rank, like->dims,
                          (struct term){.kind = KIT_LITERAL, .dtype = like->dtype});
}

const struct formula *lower_inlined(struct lowering *lowering, const struct formula *formula)
{
    const struct term *load = formula_root(formula);

    if (!formula_is_view(formula) || load->storage->contents.piece_count != 1 ||
        !shunt_dim_is_constant(load->offset) || load->offset < 0 ||
        load->offset >= load->storage->buffer.elements)
        return formula;
    for (size_t i = 0; i < formula->axis_count; i++)
        if (load->strides[i] != 0)
            return formula;

    struct formula *inlined = formula_blank(lowering, formula);
    struct term literal = {.kind = KIT_LITERAL, .dtype = load->dtype};

    kit_read_literal(load->storage->contents.pieces->value, load->offset, &literal.real,
                     &literal.integer);
    formula_add(lowering, inlined, literal);
    return inlined;
}

static bool is_transcendental(shunt_op op)
{
    return (op >= SHUNT_OP_EXP && op <= SHUNT_OP_ERF) || op == SHUNT_OP_POW ||
           op == SHUNT_OP_SIGMOID || op == SHUNT_OP_GELU;
}

bool lower_is_cheap(const struct formula *formula, size_t max_operations)
{
    for (size_t t = 0; t < formula->term_count; t++)
        if (is_transcendental(formula->terms[t].op))
            return false;
    return formula_count(formula, KIT_APPLY) <= max_operations;
}

bool lower_fits(const struct lowering *lowering, size_t terms, size_t buffers)
{
    const size_t allowed = lowering->target->max_buffers;

    return terms <= MAX_LAZY_TERMS && buffers <= MAX_LAZY_BUFFERS &&
           (!allowed || buffers < allowed);
}

/* Stores the longest operands until all of them fit in one formula. */
static void shorten(struct lowering *lowering, size_t count, const struct formula **operands)
{
    for (;;) {
        const struct formula **longest = operands;
        size_t terms = 0;
        size_t buffers = 0;

        for (size_t i = 0; i < count; i++) {
            terms += operands[i]->term_count;
            buffers += formula_buffer_count(operands[i]);
            if (operands[i]->term_count > (*longest)->term_count)
                longest = &operands[i];
        }
        if (lower_fits(lowering, terms, buffers) || (*longest)->term_count == 1)
            return;
        *longest = lower_stored(lowering, *longest);
    }
}

/* Splits the operands' axes until they are all the same. Fails if two are split at odds. */
static bool share_axes(struct lowering *lowering, size_t count, const struct formula **operands)
{
    const struct formula *finest = operands[0];

    for (size_t i = 1; finest && i < count; i++)
        finest =
            formula_split(lowering, operands[i], finest->rank, finest->axis_count, finest->axes);
    for (size_t i = 0; finest && i < count; i++) {
        operands[i] =
            formula_split(lowering, operands[i], finest->rank, finest->axis_count, finest->axes);
        if (!operands[i] || operands[i]->axis_count != finest->axis_count)
            return false;
    }
    return finest;
}

static bool has_split_axis(const struct formula *formula)
{
    for (size_t i = 0; i < formula->rank; i++)
        if (formula_is_split(formula, i))
            return true;
    return false;
}

struct formula *lower_combine(struct lowering *lowering, size_t rank, const shunt_dim *dims,
                              size_t count, const struct formula *const *operands, size_t *roots)
{
    const struct formula *parts[MAX_OPERANDS] = {0};
    const struct formula *shared[MAX_OPERANDS] = {0};

    for (size_t i = 0; i < count; i++)
        parts[i] = formula_merge(lowering, lower_inlined(lowering, operands[i]));
    shorten(lowering, count, parts);
    for (size_t unsplit = count;;) {
        for (size_t i = 0; i < count; i++)
            shared[i] = lower_expanded(lowering, parts[i], rank, dims);
        if (share_axes(lowering, count, shared))
            break;
        while (unsplit > 0 && !has_split_axis(parts[unsplit - 1]))
            unsplit--;
        if (unsplit-- == 0)
            lower_fail(lowering, kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                                                "the operands of a %s do not provably broadcast",
                                                lowering->info->type));
        parts[unsplit] = lower_copied(lowering, parts[unsplit], NULL);
    }

    struct formula *combined = formula_blank(lowering, shared[0]);

    for (size_t i = 0; i < count; i++) {
        size_t *places = NEW(lowering, shared[i]->term_count, size_t);

        for (size_t t = 0; t < shared[i]->term_count; t++)
            places[t] = formula_import(lowering, combined, shared[i]->terms[t], places);
        roots[i] = places[shared[i]->root];
    }
    return combined;
}

size_t lower_apply(struct lowering *lowering, struct formula *formula, shunt_op op, size_t a,
                   size_t b)
{
    return formula_add(lowering, formula,
                       (struct term){.kind = KIT_APPLY,
                                     .dtype = formula->terms[a].dtype,
                                     .op = op,
                                     .argument_count = b == NO_TERM ? 1 : 2,
                                     .arguments = {a, b == NO_TERM ? 0 : b}});
}

size_t lower_cast(struct lowering *lowering, struct formula *formula, size_t term,
                  shunt_dtype dtype)
{
    if (formula->terms[term].dtype == dtype)
        return formula->root = term;
    return formula_add(lowering, formula,
                       (struct term){.kind = KIT_APPLY,
                                     .dtype = dtype,
                                     .op = SHUNT_OP_CAST,
                                     .argument_count = 1,
                                     .arguments = {term}});
}

const struct formula *lower_sum(struct lowering *lowering, size_t rank, const shunt_dim *dims,
                                const struct formula *a, const struct formula *b)
{
    size_t roots[2];
    struct formula *sum =
        lower_combine(lowering, rank, dims, 2, (const struct formula *[]){a, b}, roots);

    lower_apply(lowering, sum, SHUNT_OP_ADD, roots[0], roots[1]);
    return lower_absorbed(lowering, sum);
}

/* Exporters build masks from `arange(n) >= 0`, which would make them seem to vary along n. */
static bool always_holds(struct lowering *lowering, const struct formula *formula,
                         const struct term *comparison)
{
    if (comparison->op != SHUNT_OP_LESS_EQUAL)
        return false;

    const struct term *bound = &formula->terms[comparison->arguments[0]];
    const struct term *index = &formula->terms[comparison->arguments[1]];

    if (bound->kind != KIT_LITERAL || index->kind != KIT_INDEX)
        return false;
    for (size_t i = 0; i < formula->axis_count; i++)
        if (lower_lowest(lowering, index->strides[i]) < 0)
            return false;
    return bound->integer <= lower_lowest(lowering, index->offset);
}

static struct formula *apply_to_tensors(struct lowering *lowering, struct term term,
                                        const struct formula *const *operands)
{
    struct formula *formula =
        lower_combine(lowering, lowering->result->rank, lowering->result->dims, term.argument_count,
                      operands, term.arguments);

    term.kind = KIT_APPLY;
    if (always_holds(lowering, formula, &term))
        term = (struct term){.kind = KIT_LITERAL, .dtype = SHUNT_BOOL, .integer = 1};
    formula_add(lowering, formula, term);
    return formula_prune(lowering, formula, NULL);
}

const struct formula *lower_elementwise(struct lowering *lowering)
{
    const shunt_op op = lowering->info->op;
    const struct formula *operands[] = {lower_input(lowering, 0), lower_input(lowering, 1),
                                        lower_input(lowering, 2)};
    const struct term term = {.dtype = lowering->result->dtype,
                              .op = op,
                              .tanh_form = op == SHUNT_OP_GELU && *lower_ints(lowering, "tanh"),
                              .argument_count = lowering->info->input_count};

    return lower_absorbed(lowering, apply_to_tensors(lowering, term, operands));
}

/* The i64 tensor of the current node's shape that counts along an axis. */
static const struct formula *positions(struct lowering *lowering, size_t axis)
{
    shunt_dim *strides = NEW(lowering, lowering->result->rank, shunt_dim);

    strides[axis] = 1;
    return formula_create(lowering, lowering->result->rank, lowering->result->dims,
                          (struct term){.kind = KIT_INDEX, .dtype = SHUNT_I64, .strides = strides});
}

size_t lower_integer(struct lowering *lowering, struct formula *formula, shunt_dim value)
{
    struct term term = {.kind = KIT_LITERAL, .dtype = SHUNT_I64, .integer = value};

    if (!shunt_dim_is_constant(value))
        term = (struct term){.kind = KIT_INDEX,
                             .dtype = SHUNT_I64,
                             .offset = value,
                             .strides = NEW(lowering, formula->axis_count, shunt_dim)};
    return formula_add(lowering, formula, term);
}

static const struct formula *integer(struct lowering *lowering, shunt_dim value)
{
    struct formula *scalar = formula_blank(lowering, &(struct formula){0});

    lower_integer(lowering, scalar, value);
    return scalar;
}

const struct formula *lower_stack(struct lowering *lowering, size_t axis, size_t count,
                                  const struct formula *const *parts)
{
    const shunt_value_info *result = lowering->result;
    const struct term less = {.dtype = SHUNT_BOOL, .op = SHUNT_OP_LESS, .argument_count = 2};
    const struct term select = {.dtype = result->dtype, .op = SHUNT_OP_SELECT, .argument_count = 3};
    const struct formula *stack = lower_expanded(lowering, parts[0], result->rank, result->dims);

    for (size_t i = 1; i < count; i++) {
        const struct formula *compared[] = {positions(lowering, axis),
                                            integer(lowering, (shunt_dim)i)};
        const struct formula *choices[] = {apply_to_tensors(lowering, less, compared), stack,
                                           parts[i]};

        stack = apply_to_tensors(lowering, select, choices);
    }
    return stack;
}

const struct formula *lower_iota(struct lowering *lowering)
{
    return positions(lowering, 0);
}

const struct formula *lower_dim(struct lowering *lowering)
{
    size_t count;
    const shunt_dim *values = kit_host->node_ints(lowering->node, "values", &count);
    const struct formula **parts = NEW(lowering, count, const struct formula *);

    for (size_t i = 0; i < count; i++)
        parts[i] = integer(lowering, values[i]);
    return lower_stack(lowering, 0, count, parts);
}
