/* Running a chain, a row at a time. */
#include "interpreter.h"

#include <math.h>

/* A term's values along one row. One that is the same in every column is computed once, even if
 * there are no columns. */
struct lane {
    struct grid grid;
    bool uniform;
    number *values;
};

struct row {
    struct machine *machine;
    const struct kit_chain *chain;
    const number *results;
    struct lane *lanes;
    int64_t columns;
    int64_t first; /* the index of its first point */
};

static bool repeats_along_columns(const struct kit_chain *chain, const struct kit_view *view)
{
    for (size_t i = view->rank - chain->column_rank; i < view->rank; i++)
        if (view->strides[i] != 0)
            return false;
    return true;
}

static number at(const struct lane *lane, int64_t column)
{
    return lane->values[lane->uniform ? 0 : column];
}

/* Stores a value as one dtype, and loads it as another. */
static number through_memory(number value, shunt_dtype stored, shunt_dtype loaded)
{
    unsigned char bytes[sizeof value];

    number_store(&(struct tensor){.dtype = stored, .data = bytes}, 0, value);
    return number_load(&(struct tensor){.dtype = loaded, .data = bytes}, 0);
}

static double gelu(double x, bool tanh_form)
{
    return x / 2 *
           (1 + (tanh_form ? tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)) : erf(x / M_SQRT2)));
}

static number apply(const struct row *row, const struct kit_term *term, int64_t column)
{
    const shunt_dtype from = row->chain->terms[term->arguments[0]].dtype;
    const number x = at(&row->lanes[term->arguments[0]], column);

    switch (term->op) {
    case SHUNT_OP_SELECT:
        return at(&row->lanes[term->arguments[x.bits ? 1 : 2]], column);
    case SHUNT_OP_CAST:
        return through_memory(number_cast(x, from, term->dtype), term->dtype, term->dtype);
    case SHUNT_OP_BITCAST:
        return through_memory(x, from, term->dtype);
    case SHUNT_OP_RELU:
        return number_binary(SHUNT_OP_MAX, from, x, (number){0});
    case SHUNT_OP_SIGMOID:
        return (number){.real = 1 / (1 + exp(-x.real))};
    case SHUNT_OP_GELU:
        return (number){.real = gelu(x.real, term->tanh_form)};
    default:
        if (term->argument_count == 1)
            return number_unary(term->op, from, x);
        return number_binary(term->op, from, x, at(&row->lanes[term->arguments[1]], column));
    }
}

static number gather(const struct row *row, const struct kit_term *term, int64_t position,
                     int64_t column)
{
    const int64_t extent = machine_size(row->machine, term->extent);
    int64_t index = at(&row->lanes[term->arguments[0]], column).integer;

    index += index < 0 ? extent : 0;
    index = index < 0 ? 0 : index < extent ? index : extent - 1;
    return machine_load(row->machine, term->view.buffer,
                        position + index * machine_size(row->machine, term->stride));
}

static number reduce(const struct row *row, const struct kit_term *term)
{
    number total = number_identity(term->combine, term->dtype);

    for (int64_t column = 0; column < row->columns; column++)
        total = number_combine(term->combine, term->dtype, total,
                               at(&row->lanes[term->arguments[0]], column));
    return term->combine == SHUNT_COMBINE_MEAN ? number_mean(term->dtype, total, row->columns)
                                               : total;
}

static number evaluate(const struct row *row, size_t index, int64_t column)
{
    const struct kit_term *term = &row->chain->terms[index];
    const int64_t position = grid_position(&row->lanes[index].grid, row->first + column);

    switch (term->kind) {
    case KIT_RESULT:
        return row->results[row->first + column];
    case KIT_LOAD:
        return machine_load(row->machine, term->view.buffer, position);
    case KIT_GATHER:
        return gather(row, term, position, column);
    case KIT_INDEX:
        return (number){.integer = position};
    case KIT_LITERAL:
        return shunt_dtype_is_float(term->dtype) ? (number){.real = term->real}
                                                 : (number){.integer = term->integer};
    case KIT_APPLY:
        return apply(row, term, column);
    default:
        return reduce(row, term);
    }
}

/* With no columns, a row is still visited once, as if each column axis had length 1. */
static struct grid row_grid(const struct row *row, const struct kit_view *view)
{
    const struct grid grid = machine_grid(row->machine, view);

    for (size_t i = 0; row->columns == 0 && i < row->chain->column_rank && i < grid.rank; i++)
        grid.dims[grid.rank - 1 - i] = 1;
    return grid;
}

static void prepare_lane(const struct row *row, size_t index)
{
    const struct kit_term *term = &row->chain->terms[index];
    struct lane *lane = &row->lanes[index];

    lane->grid = row_grid(row, &term->view);
    lane->values = machine_allocate(row->machine, row->columns + 1, sizeof(number));
    lane->uniform = term->kind != KIT_RESULT &&
                    (!term->view.rank || repeats_along_columns(row->chain, &term->view));
    for (size_t i = 0; term->kind != KIT_REDUCE && i < term->argument_count; i++)
        lane->uniform &= row->lanes[term->arguments[i]].uniform;
}

static void run_row(const struct row *row, const struct grid *targets)
{
    const struct kit_chain *chain = row->chain;

    for (size_t t = 0; t < chain->term_count; t++) {
        const shunt_dtype dtype = chain->terms[t].dtype;
        const shunt_dtype held = dtype == SHUNT_F16 || dtype == SHUNT_BF16 ? SHUNT_F32 : dtype;

        for (int64_t column = 0; column < (row->lanes[t].uniform ? 1 : row->columns); column++)
            row->lanes[t].values[column] = through_memory(evaluate(row, t, column), held, held);
    }
    for (size_t s = 0; s < chain->store_count; s++) {
        const struct kit_store *store = &chain->stores[s];

        if (store->per_row &&
            !(row->lanes[store->term].uniform && repeats_along_columns(chain, &store->view)))
            row->machine->fault = "a store for each row varies along it";
        for (int64_t column = 0; column < (store->per_row ? 1 : row->columns); column++)
            machine_store(row->machine, store->view.buffer,
                          grid_position(&targets[s], row->first + column),
                          at(&row->lanes[store->term], column));
    }
}

void run_chain(struct machine *machine, const struct kit_chain *chain, const number *results)
{
    const int64_t rows = machine_size(machine, chain->batches) * machine_size(machine, chain->rows);
    struct grid *targets = machine_allocate(machine, (int64_t)chain->store_count, sizeof *targets);
    struct row row = {
        .machine = machine,
        .chain = chain,
        .results = results,
        .lanes = machine_allocate(machine, (int64_t)chain->term_count, sizeof *row.lanes),
        .columns = machine_size(machine, chain->columns),
    };
    bool has_work = row.columns > 0;

    for (size_t t = 0; t < chain->term_count; t++)
        prepare_lane(&row, t);
    for (size_t s = 0; s < chain->store_count; s++) {
        targets[s] = row_grid(&row, &chain->stores[s].view);
        has_work |= chain->stores[s].per_row;
    }
    for (int64_t i = 0; has_work && i < rows; i++) {
        row.first = i * (row.columns ? row.columns : 1);
        run_row(&row, targets);
    }
}
