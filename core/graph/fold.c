/* Shape arithmetic: works out small integer and bool results, element by element, as dims.
 * Each function says whether the answer is known; where it is not, the node simply stays. */
#include "graph/draft.h"

#include "graph/build.h"

static bool element_of(const struct draft *draft, size_t operand, int64_t index, shunt_dim *element)
{
    const shunt_value *value = draft->inputs[operand];

    if (value->contents) {
        *element = dim_resolve(draft->graph->dims, value->contents[index]);
        return true;
    }
    if (!value->info.data || shunt_dtype_is_float(value->info.dtype) ||
        value_count(value) > MOST_CONTENTS)
        return false;
    *element = constant_integer(value, (size_t)index);
    /* The extremes of i64 and u64 have no dim, and stay exact by staying data. */
    return shunt_dim_is_constant(*element) &&
           (value->info.dtype != SHUNT_U64 || *element != INT64_MAX);
}

/* The number of elements from `axis` on, all of whose dims are numbers. */
static int64_t span(const shunt_dim *dims, size_t rank, size_t axis)
{
    int64_t count = 1;

    for (; axis < rank; axis++)
        count *= dims[axis];
    return count;
}

/* For ops whose operand is read at one place per result element. */
static bool mapped_element(struct draft *draft, size_t operand, int64_t index, shunt_dim *element)
{
    const shunt_value_info *x = &draft->inputs[operand]->info;
    const shunt_dim *axes = draft_ints(draft, "axes", NULL);
    const shunt_dim *starts = draft_ints(draft, "starts", NULL);
    const shunt_dim *steps = draft_ints(draft, "steps", NULL);
    const size_t missing = draft->result.rank - x->rank;
    int64_t source = 0;

    for (size_t axis = draft->result.rank; axis-- > missing; index /= draft->result.dims[axis]) {
        const size_t from = axes ? (size_t)axes[axis] : axis - missing;
        int64_t position = x->dims[from] == 1 ? 0 : index % draft->result.dims[axis];

        if (starts && !shunt_dim_is_constant(starts[axis]))
            return false;
        if (starts)
            position = starts[axis] + position * steps[axis];
        source += position * span(x->dims, x->rank, from + 1);
    }
    return element_of(draft, operand, source, element);
}

static bool concat_element(struct draft *draft, int64_t index, shunt_dim *element)
{
    const size_t axis = (size_t)draft_int(draft, "axis");
    const int64_t row = span(draft->result.dims, draft->result.rank, axis);
    int64_t within = index % row;

    for (size_t i = 0;; i++) {
        const int64_t part = span(draft->inputs[i]->info.dims, draft->result.rank, axis);

        if (within < part)
            return element_of(draft, i, index / row * part + within, element);
        within -= part;
    }
}

static bool gather_element(struct draft *draft, int64_t index, shunt_dim *element)
{
    const shunt_value_info *x = &draft->inputs[0]->info;
    const size_t axis = (size_t)draft_int(draft, "axis");
    const int64_t inner = span(x->dims, x->rank, axis + 1);
    const int64_t count = value_count(draft->inputs[1]);
    const int64_t length = x->dims[axis];
    shunt_dim row;

    if (!element_of(draft, 1, index / inner % count, &row) || row < -length || row >= length)
        return false;
    row += index / inner / count * length + (row < 0 ? length : 0);
    return element_of(draft, 0, row * inner + index % inner, element);
}

static bool reduce_element(struct draft *draft, int64_t index, shunt_dim *element)
{
    static const shunt_dim_op operations[SHUNT_COMBINE_REPLACE] = {
        [SHUNT_COMBINE_SUM] = SHUNT_DIM_ADD,
        [SHUNT_COMBINE_PRODUCT] = SHUNT_DIM_MUL,
        [SHUNT_COMBINE_MIN] = SHUNT_DIM_MIN,
        [SHUNT_COMBINE_MAX] = SHUNT_DIM_MAX};
    const shunt_dim_op operation = operations[draft_int(draft, "kind")];
    const shunt_value_info *x = &draft->inputs[0]->info;
    bool started = false;

    for (int64_t i = 0; operation && i < value_count(draft->inputs[0]); i++) {
        int64_t target = 0;
        shunt_dim next;

        if (!element_of(draft, 0, i, &next))
            return false;
        for (size_t axis = 0; axis < x->rank; axis++)
            target = target * draft->result.dims[axis] +
                     i / span(x->dims, x->rank, axis + 1) % draft->result.dims[axis];
        if (target != index)
            continue;
        if (started && !dim_try(draft->graph->dims, operation, *element, next, &next))
            return false;
        *element = next;
        started = true;
    }
    return started;
}

/* Decides whether a + margin <= b. */
static bool decide_at_most(struct dim_table *table, shunt_dim a, int margin, shunt_dim b,
                           shunt_dim *answer)
{
    shunt_dim shifted;

    *answer =
        dim_try(table, SHUNT_DIM_ADD, a, margin, &shifted) && dim_proves_at_most(table, shifted, b);
    return *answer || (dim_try(table, SHUNT_DIM_ADD, b, 1 - margin, &shifted) &&
                       dim_proves_at_most(table, shifted, a));
}

static bool decide_equal(struct dim_table *table, shunt_dim a, shunt_dim b, shunt_dim *answer)
{
    shunt_dim less;

    *answer = a == b;
    return a == b || (decide_at_most(table, a, 1, b, &less) && less) ||
           (decide_at_most(table, b, 1, a, &less) && less);
}

/* Rounding towards zero is rounding down, once the signs are taken out. */
static bool divide(struct draft *draft, shunt_dim_op operation, shunt_dim a, shunt_dim b,
                   shunt_dim *result)
{
    struct dim_table *table = draft->graph->dims;
    const shunt_dim sign_a = dim_proves_at_most(table, a, 0) ? -1 : 1;
    const shunt_dim sign_b = dim_proves_at_most(table, b, 0) ? -1 : 1;
    const shunt_dim sign = operation == SHUNT_DIM_DIV ? sign_a * sign_b : sign_a;

    return dim_try(table, SHUNT_DIM_MUL, a, sign_a, &a) &&
           dim_try(table, SHUNT_DIM_MUL, b, sign_b, &b) && dim_proves_at_most(table, 0, a) &&
           dim_proves_at_most(table, 0, b) && dim_try(table, operation, a, b, result) &&
           dim_try(table, SHUNT_DIM_MUL, *result, sign, result);
}

static bool unary_element(struct draft *draft, shunt_dim x, shunt_dim *result)
{
    struct dim_table *table = draft->graph->dims;
    const bool is_bool = draft->result.dtype == SHUNT_BOOL;

    *result = x;
    switch (draft->node.info.op) {
    case SHUNT_OP_NEG:
        return dim_try(table, SHUNT_DIM_SUB, 0, x, result);
    case SHUNT_OP_ABS:
        return dim_try(table, SHUNT_DIM_SUB, 0, x, result) &&
               dim_try(table, SHUNT_DIM_MAX, x, *result, result);
    case SHUNT_OP_RELU:
        return dim_try(table, SHUNT_DIM_MAX, x, 0, result);
    case SHUNT_OP_NOT:
        return dim_try(table, SHUNT_DIM_SUB, is_bool ? 1 : -1, x, result);
    case SHUNT_OP_CAST:
        if (!is_bool)
            return true;
        return decide_equal(table, x, 0, result) &&
               dim_try(table, SHUNT_DIM_SUB, 1, *result, result);
    default:
        return false;
    }
}

static bool binary_element(struct draft *draft, shunt_dim a, shunt_dim b, shunt_dim *result)
{
    static const shunt_dim_op operations[SHUNT_OP_LAST + 1] = {[SHUNT_OP_ADD] = SHUNT_DIM_ADD,
                                                               [SHUNT_OP_SUB] = SHUNT_DIM_SUB,
                                                               [SHUNT_OP_MUL] = SHUNT_DIM_MUL,
                                                               [SHUNT_OP_MIN] = SHUNT_DIM_MIN,
                                                               [SHUNT_OP_MAX] = SHUNT_DIM_MAX};
    struct dim_table *table = draft->graph->dims;
    const shunt_op op = draft->node.info.op;

    switch (op) {
    case SHUNT_OP_DIV:
    case SHUNT_OP_REM:
        return divide(draft, op == SHUNT_OP_DIV ? SHUNT_DIM_DIV : SHUNT_DIM_MOD, a, b, result);
    case SHUNT_OP_EQUAL:
        return decide_equal(table, a, b, result);
    case SHUNT_OP_LESS:
    case SHUNT_OP_LESS_EQUAL:
        return decide_at_most(table, a, op == SHUNT_OP_LESS, b, result);
    case SHUNT_OP_AND:
    case SHUNT_OP_OR:
    case SHUNT_OP_XOR:
        *result = op == SHUNT_OP_AND ? a & b : op == SHUNT_OP_OR ? a | b : a ^ b;
        return shunt_dim_is_constant(a) && shunt_dim_is_constant(b);
    default:
        return operations[op] && dim_try(table, operations[op], a, b, result);
    }
}

static bool computed_element(struct draft *draft, int64_t index, shunt_dim *element)
{
    const shunt_op op = draft->node.info.op;
    shunt_dim a = -1;
    shunt_dim b = -1;
    const bool knows_a = mapped_element(draft, 0, index, &a);

    if (op == SHUNT_OP_SELECT)
        return knows_a && mapped_element(draft, a ? 1 : 2, index, element);
    if (draft->node.info.input_count == 1)
        return knows_a && unary_element(draft, a, element);

    const bool knows_b = mapped_element(draft, 1, index, &b);

    /* One false decides an `and`, and one true an `or`. */
    *element = op == SHUNT_OP_OR;
    if (draft->result.dtype == SHUNT_BOOL && (op == SHUNT_OP_AND || op == SHUNT_OP_OR) &&
        (a == *element || b == *element))
        return true;
    return knows_a && knows_b && binary_element(draft, a, b, element);
}

static bool result_element(struct draft *draft, int64_t index, shunt_dim *element)
{
    switch (draft->node.info.op) {
    case SHUNT_OP_IOTA:
        *element = index;
        return true;
    case SHUNT_OP_DIM:
        *element = draft_ints(draft, "values", NULL)[index];
        return true;
    case SHUNT_OP_RESHAPE:
        return element_of(draft, 0, index, element);
    case SHUNT_OP_TRANSPOSE:
    case SHUNT_OP_BROADCAST:
    case SHUNT_OP_SLICE:
        return mapped_element(draft, 0, index, element);
    case SHUNT_OP_CONCAT:
        return concat_element(draft, index, element);
    case SHUNT_OP_GATHER:
        return gather_element(draft, index, element);
    case SHUNT_OP_REDUCE:
        return reduce_element(draft, index, element);
    default:
        return draft->spec->op_class == OP_CLASS_ELEMENTWISE &&
               computed_element(draft, index, element);
    }
}

/* Whether the dtype holds the element without wrapping. Exporters keep sizes in i32, so there it is
 * assumed, under a guard. */
static bool fits(struct draft *draft, shunt_dim element)
{
    struct dim_table *table = draft->graph->dims;
    int64_t lowest;
    int64_t highest;

    dtype_limits(draft->result.dtype, &lowest, &highest);
    if (draft->result.dtype == SHUNT_I64)
        return true;
    if (draft->result.dtype == SHUNT_I32 && !shunt_dim_is_constant(element))
        return dim_guard_at_most(table, draft->graph->scope, lowest, element, draft_label(draft)) &&
               dim_guard_at_most(table, draft->graph->scope, element, highest, draft_label(draft));
    return dim_proves_at_most(table, lowest, element) &&
           dim_proves_at_most(table, element, highest);
}

static const shunt_value *emit_constant(struct draft *draft, size_t count,
                                        const shunt_dim *elements)
{
    const struct operand type = draft->result;
    void *data;
    const shunt_value *constant = graph_new_constant(draft->graph, draft->node.info.name,
                                                     type.dtype, type.rank, type.dims, &data);

    for (size_t i = 0; constant && i < count; i++)
        element_store(data, type.dtype, i, elements[i]);
    return constant;
}

static shunt_value *with_contents(shunt_value *value, const shunt_dim *contents)
{
    if (value)
        value->contents = contents;
    return value;
}

/* A `dim` node, then a cast and a reshape where they are needed. Each has the contents, since a
 * later reshape may skip back to it. */
static const shunt_value *emit_dims(struct draft *draft, size_t count, const shunt_dim *elements)
{
    const shunt_dim *contents = graph_array(draft->graph, elements, count, sizeof *elements);
    const shunt_attribute values = ATTRIBUTE_INTS("values", count, elements);
    const shunt_attribute dtype = ATTRIBUTE_INT("dtype", draft->result.dtype);
    struct operand vector = {SHUNT_I64, 1, &(shunt_dim){(shunt_dim)count}};
    const shunt_value *value =
        with_contents(draft_emit(draft, SHUNT_OP_DIM, NULL, values, vector), contents);

    vector.dtype = draft->result.dtype;
    if (value && vector.dtype != SHUNT_I64)
        value = with_contents(draft_emit(draft, SHUNT_OP_CAST, value, dtype, vector), contents);
    if (value && draft->result.rank != 1)
        value = with_contents(draft_emit_reshape(draft, value, draft->result), contents);
    return value;
}

const shunt_value *draft_fold(struct draft *draft)
{
    const shunt_value result = {.info = {.rank = draft->result.rank, .dims = draft->result.dims}};
    const int64_t count = value_count(&result);
    shunt_dim elements[MOST_CONTENTS];
    bool symbolic = false;

    if (shunt_dtype_is_float(draft->result.dtype) || count < 0 || count > MOST_CONTENTS)
        return NULL;
    for (size_t i = 0; i < draft->node.info.input_count; i++) {
        const shunt_value *operand = draft->inputs[i];

        /* An empty result proves nothing below, so here its operands must be known. */
        if (!operand || value_count(operand) < 0 ||
            (count == 0 && !operand->contents && !operand->info.data))
            return NULL;
    }
    for (int64_t i = 0; i < count; i++) {
        if (!result_element(draft, i, &elements[i]) || !fits(draft, elements[i]))
            return NULL;
        symbolic |= !shunt_dim_is_constant(elements[i]);
    }
    return (symbolic ? emit_dims : emit_constant)(draft, (size_t)count, elements);
}
