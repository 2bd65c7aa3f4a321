/* Elementwise ops on hard values. Each op fills one row of a shared result, so that a backend which
 * fuses compiles one kernel for them all. */
#include "trial.h"

struct stack {
    operand rows; /* each row's number */
    operand result;
    int64_t count;
};

static operand number(struct trial *trial, int64_t integer)
{
    return node(trial, SHUNT_OP_DIM, (struct operands){0}, WITH(INTS("values", integer)));
}

static struct stack start_stack(struct trial *trial, int64_t height)
{
    operand rows = node(trial, SHUNT_OP_IOTA, (struct operands){0}, WITH(INTS("length", height)));

    return (struct stack){
        .rows = node(trial, SHUNT_OP_RESHAPE, ON(rows), WITH(INTS("dims", height, 1)))};
}

static void push(struct trial *trial, struct stack *stack, operand row)
{
    operand chosen =
        node(trial, SHUNT_OP_EQUAL, ON(stack->rows, number(trial, stack->count++)), NULL);

    stack->result =
        stack->result ? node(trial, SHUNT_OP_SELECT, ON(chosen, row, stack->result), NULL) : row;
}

static bool applies(shunt_op op, shunt_dtype dtype)
{
    const bool logical = op == SHUNT_OP_NOT || (op >= SHUNT_OP_AND && op <= SHUNT_OP_XOR);
    const bool shift = op == SHUNT_OP_SHIFT_LEFT || op == SHUNT_OP_SHIFT_RIGHT;

    if (shunt_dtype_is_float(dtype))
        return !logical && !shift;
    if (dtype == SHUNT_BOOL)
        return logical || (op >= SHUNT_OP_MIN && !shift);
    return op < SHUNT_OP_FLOOR || op > SHUNT_OP_ERF;
}

/* Row r holds op number r + 1, and the last rows hold the activations. */
static void add_ops(struct trial *trial, shunt_dtype dtype, int64_t length)
{
    const int64_t height = SHUNT_OP_LESS_EQUAL + 4;
    operand a = filled_input(trial, dtype, DIMS(height, length), FILL_EDGES);
    operand b = filled_input(trial, dtype, DIMS(height, length), FILL_OTHER_EDGES);
    struct stack stack = start_stack(trial, height);

    for (shunt_op op = SHUNT_OP_NEG; op <= SHUNT_OP_LESS_EQUAL; op++) {
        const struct operands operands = {op < SHUNT_OP_ADD ? 1 : 2, (const operand[]){a, b}};

        stack.count = op - 1;
        if (applies(op, dtype))
            push(trial, &stack, cast(trial, node(trial, op, operands, NULL), dtype));
    }
    if (shunt_dtype_is_float(dtype)) {
        push(trial, &stack, node(trial, SHUNT_OP_RELU, ON(a), NULL));
        push(trial, &stack, node(trial, SHUNT_OP_SIGMOID, ON(a), NULL));
        push(trial, &stack, node(trial, SHUNT_OP_GELU, ON(a), WITH(INTS("tanh", 0))));
        push(trial, &stack, node(trial, SHUNT_OP_GELU, ON(a), WITH(INTS("tanh", 1))));
    }
    expect(trial, stack.result, MATCH_EACH, "every elementwise op in rows of %d", (int)length);
}

void build_float_ops(struct trial *trial)
{
    for (shunt_dtype dtype = SHUNT_F16; dtype <= SHUNT_F32; dtype++) {
        add_ops(trial, dtype, EDGE_PAIRS + 101);
        if (!trial->brief)
            add_ops(trial, dtype, EDGE_PAIRS + 128);
    }
}

void build_integer_ops(struct trial *trial)
{
    for (shunt_dtype dtype = SHUNT_BOOL; dtype <= SHUNT_U64; dtype++) {
        add_ops(trial, dtype, EDGE_PAIRS + (dtype == SHUNT_BOOL ? 32 : 33));
        if (!trial->brief)
            add_ops(trial, dtype, EDGE_PAIRS + 48);
    }
}

/* Unlike the rows of a shared result, these tell which op is at fault, or is declined. */
void build_each_op(struct trial *trial)
{
    for (shunt_dtype dtype = SHUNT_BOOL; !trial->brief && dtype <= SHUNT_F64; dtype++) {
        const char *name = shunt_dtype_name(dtype);
        const struct dims dims = DIMS(EDGE_PAIRS + 37);
        operand a = filled_input(trial, dtype, dims, FILL_EDGES);
        operand b = filled_input(trial, dtype, dims, FILL_OTHER_EDGES);

        for (shunt_op op = SHUNT_OP_NEG; op <= SHUNT_OP_LESS_EQUAL; op++) {
            const struct operands operands = {op < SHUNT_OP_ADD ? 1 : 2, (const operand[]){a, b}};

            if (applies(op, dtype))
                expect(trial, node(trial, op, operands, NULL), MATCH_EACH, "%s of %s", op_name(op),
                       name);
        }
        expect(trial, node(trial, SHUNT_OP_SELECT, ON(input(trial, SHUNT_BOOL, dims), a, b), NULL),
               MATCH_EXACT, "select");
        if (dtype != SHUNT_BOOL)
            expect(trial, node(trial, SHUNT_OP_RELU, ON(a), NULL), MATCH_EXACT, "relu");
        if (!shunt_dtype_is_float(dtype))
            continue;
        expect(trial, node(trial, SHUNT_OP_SIGMOID, ON(a), NULL), MATCH_EACH, "sigmoid");
        for (int form = 0; form < 2; form++)
            expect(trial, node(trial, SHUNT_OP_GELU, ON(a), WITH(INTS("tanh", form))), MATCH_EACH,
                   "gelu by %s", form ? "tanh" : "erf");
    }
}

/* Each target from `first` to `last` is widened to `last` again, which loses nothing. */
static void add_casts(struct trial *trial, shunt_dtype from, shunt_dtype from_last,
                      shunt_dtype first, shunt_dtype last)
{
    const int64_t height = (int64_t)(from_last - from + 1) * (last - first + 1);
    struct stack stack = start_stack(trial, height);

    for (shunt_dtype source = from; source <= from_last; source++) {
        operand x = filled_input(trial, source, DIMS(height, EDGE_PAIRS + 33), FILL_EDGES);

        for (shunt_dtype target = first; target <= last; target++)
            push(trial, &stack, cast(trial, cast(trial, x, target), last));
    }
    expect(trial, stack.result, MATCH_EXACT, "casts from %s...%s to %s...%s",
           shunt_dtype_name(from), shunt_dtype_name(from_last), shunt_dtype_name(first),
           shunt_dtype_name(last));
}

static operand bitcast(struct trial *trial, operand x, shunt_dtype dtype)
{
    return node(trial, SHUNT_OP_BITCAST, ON(x), WITH(INTS("dtype", dtype)));
}

void build_casts(struct trial *trial)
{
    static const shunt_dtype pairs[][2] = {
        {SHUNT_F16, SHUNT_I16}, {SHUNT_BF16, SHUNT_U16}, {SHUNT_F32, SHUNT_I32}};
    struct stack stack = start_stack(trial, COUNT(pairs));

    add_casts(trial, SHUNT_BOOL, SHUNT_U64, SHUNT_BOOL, SHUNT_U64);
    add_casts(trial, SHUNT_F16, SHUNT_F32, SHUNT_BOOL, SHUNT_U64);
    add_casts(trial, SHUNT_BOOL, SHUNT_F32, SHUNT_F16, SHUNT_F32);
    for (size_t i = 0; i < COUNT(pairs); i++) {
        operand bits =
            bitcast(trial, input(trial, pairs[i][0], DIMS(COUNT(pairs), 24)), pairs[i][1]);
        operand next =
            node(trial, SHUNT_OP_ADD, ON(bits, cast(trial, number(trial, 1), pairs[i][1])), NULL);

        push(trial, &stack, cast(trial, bitcast(trial, next, pairs[i][0]), SHUNT_F32));
    }
    expect(trial, stack.result, MATCH_EXACT, "the next float, through bitcasts");
}

void build_f64(struct trial *trial)
{
    operand product = node(
        trial, SHUNT_OP_MATMUL,
        ON(input(trial, SHUNT_F64, DIMS(5, 19)), constant(trial, SHUNT_F64, DIMS(19, 6))), NULL);

    add_ops(trial, SHUNT_F64, EDGE_PAIRS + 101);
    add_casts(trial, SHUNT_F64, SHUNT_F64, SHUNT_BOOL, SHUNT_U64);
    add_casts(trial, SHUNT_I64, SHUNT_F64, SHUNT_F16, SHUNT_F64);
    expect(trial, node(trial, SHUNT_OP_SOFTMAX, ON(product), WITH(INTS("axis", 1))), MATCH_SUMS,
           "softmax of a matmul");
}
