/* The work of each kind of step, on dense copies of its operands. */
#include "interpreter.h"

#include <math.h>

struct array {
    shunt_dtype dtype;
    size_t rank;
    const int64_t *dims;
    int64_t count;
    number *values;
};

/* Constants of a fixed size are read as a backend that packs them would. */
static bool read_constant(struct machine *machine, const struct kit_view *view,
                          const struct array *array)
{
    const struct tensor dense = {.dtype = view->dtype,
                                 .data = machine_allocate(machine, array->count, sizeof(number))};

    if (kit_constant_read(machine->program, view, view->dtype, dense.data) != SHUNT_OK)
        return false;
    for (int64_t i = 0; i < array->count; i++)
        array->values[i] = number_load(&dense, i);
    return true;
}

static struct array read_operand(struct machine *machine, const struct kit_view *view)
{
    const struct grid grid = machine_grid(machine, view);
    const struct array array = {view->dtype, view->rank, grid.dims, grid.count,
                                machine_allocate(machine, grid.count, sizeof(number))};

    if (machine->program->buffers[view->buffer].storage == KIT_CONSTANT &&
        read_constant(machine, view, &array))
        return array;
    for (int64_t i = 0; i < grid.count; i++)
        array.values[i] = machine_load(machine, view->buffer, grid_position(&grid, i));
    return array;
}

static void write_operand(struct machine *machine, const struct kit_view *view,
                          const number *values)
{
    const struct grid grid = machine_grid(machine, view);

    for (int64_t i = 0; i < grid.count; i++)
        machine_store(machine, view->buffer, grid_position(&grid, i), values[i]);
}

static void run_matmul(struct machine *machine, const struct kit_step *step)
{
    const struct array a = read_operand(machine, &step->operands[0]);
    const struct array b = read_operand(machine, &step->operands[1]);
    const int64_t rows = a.dims[0] * a.dims[1];
    const int64_t depth = a.dims[2];
    const int64_t columns = b.dims[2];
    const bool real = shunt_dtype_is_float(a.dtype);
    number *results = machine_allocate(machine, rows * columns, sizeof *results);

    for (int64_t row = 0; row < rows; row++) {
        for (int64_t k = 0; k < depth; k++) {
            const number left = a.values[row * depth + k];
            const number *right = &b.values[(row / a.dims[1] * depth + k) * columns];
            number *sums = &results[row * columns];

            for (int64_t column = 0; column < columns; column++) {
                if (real)
                    sums[column].real += left.real * right[column].real;
                else
                    sums[column].bits += left.bits * right[column].bits;
            }
        }
    }
    run_chain(machine, &step->chain, results);
}

/* Where each tap of the window for one output point lies in a plane of x, or -1 outside it. Returns
 * how many taps a mean divides by. */
static int64_t find_taps(struct machine *machine, const struct kit_window *window,
                         const struct array *x, const int64_t point[2], int64_t *taps)
{
    int64_t counted = 0;

    for (int64_t tap = 0; tap < window->size[0] * window->size[1]; tap++) {
        const int64_t offsets[2] = {tap / window->size[1], tap % window->size[1]};
        int64_t position = 0;
        bool inside = true;
        bool padded = true;

        for (size_t i = 0; i < 2; i++) {
            const int64_t at = point[i] * window->strides[i] + offsets[i] * window->dilations[i] -
                               machine_size(machine, window->before[i]);

            inside &= at >= 0 && at < x->dims[2 + i];
            padded &= at < x->dims[2 + i] + machine_size(machine, window->after[i]);
            position = position * x->dims[2 + i] + at;
        }
        taps[tap] = inside ? position : -1;
        counted += window->count_padding ? padded : inside;
    }
    return counted;
}

static number convolve(const struct array *x, const struct array *weight, int64_t groups,
                       const int64_t *taps, int64_t image, int64_t filter)
{
    const int64_t channels = weight->dims[1];
    const int64_t tap_count = weight->dims[2] * weight->dims[3];
    const int64_t first = image * x->dims[1] + filter / (weight->dims[0] / groups) * channels;
    number sum = {0};

    for (int64_t c = 0; c < channels; c++)
        for (int64_t tap = 0; tap < tap_count; tap++)
            if (taps[tap] >= 0)
                sum.real += x->values[(first + c) * x->dims[2] * x->dims[3] + taps[tap]].real *
                            weight->values[(filter * channels + c) * tap_count + tap].real;
    return sum;
}

static number pool(const struct array *x, const struct kit_window *window, const int64_t *taps,
                   int64_t plane, int64_t counted)
{
    number total = number_identity(window->combine, x->dtype);

    for (int64_t tap = 0; tap < window->size[0] * window->size[1]; tap++)
        if (taps[tap] >= 0)
            total = number_combine(window->combine, x->dtype, total,
                                   x->values[plane * x->dims[2] * x->dims[3] + taps[tap]]);
    return window->combine == SHUNT_COMBINE_MEAN ? number_mean(x->dtype, total, counted) : total;
}

static void run_window(struct machine *machine, const struct kit_step *step)
{
    const struct kit_window *window = &step->window;
    const struct array x = read_operand(machine, &step->operands[0]);
    const struct array weight =
        step->kind == KIT_CONV ? read_operand(machine, &step->operands[1]) : x;
    const int64_t height = machine_size(machine, window->output[0]);
    const int64_t width = machine_size(machine, window->output[1]);
    const int64_t rows = x.dims[0] * height * width;
    const int64_t columns = step->kind == KIT_CONV ? weight.dims[0] : x.dims[1];
    int64_t *taps = machine_allocate(machine, window->size[0] * window->size[1], sizeof *taps);
    number *results = machine_allocate(machine, rows * columns, sizeof *results);

    for (int64_t row = 0; row < rows; row++) {
        const int64_t image = row / width / height;
        const int64_t point[2] = {row / width % height, row % width};
        const int64_t counted = find_taps(machine, window, &x, point, taps);

        for (int64_t c = 0; c < columns; c++)
            results[row * columns + c] = step->kind == KIT_CONV
                                             ? convolve(&x, &weight, window->groups, taps, image, c)
                                             : pool(&x, window, taps, image * columns + c, counted);
    }
    run_chain(machine, &step->chain, results);
}

/* Turns scores into weights that sum to 1. */
static void softmax(double *scores, int64_t count, bool zero_empty)
{
    double largest = -INFINITY;
    double total = 0;
    bool empty = zero_empty;

    for (int64_t t = 0; t < count; t++) {
        largest = fmax(largest, scores[t]);
        empty &= scores[t] == -INFINITY;
    }
    for (int64_t t = 0; t < count; t++)
        total += scores[t] = exp(scores[t] - largest);
    for (int64_t t = 0; t < count; t++)
        scores[t] = empty ? 0 : scores[t] / total;
}

static void run_attention(struct machine *machine, const struct kit_step *step)
{
    const struct kit_attention *attention = &step->attention;
    const struct array q = read_operand(machine, &step->operands[0]);
    const struct array k = read_operand(machine, &step->operands[1]);
    const struct array v = read_operand(machine, &step->operands[2]);
    const number *mask =
        step->operand_count > 4 ? read_operand(machine, &step->operands[4]).values : NULL;
    const int64_t queries = q.dims[0] * q.dims[1] * q.dims[2];
    const int64_t keys = k.dims[2];
    double *scores = machine_allocate(machine, keys, sizeof *scores);
    number *results = machine_allocate(machine, queries * v.dims[3], sizeof *results);

    for (int64_t query = 0; query < queries; query++) {
        const int64_t first = query / q.dims[2] / (q.dims[1] / k.dims[1]) * keys;
        const int64_t last_seen = query % q.dims[2] + machine_size(machine, attention->offset);

        for (int64_t t = 0; t < keys; t++) {
            double sum = 0;

            for (int64_t d = 0; d < q.dims[3]; d++)
                sum += q.values[query * q.dims[3] + d].real *
                       k.values[(first + t) * q.dims[3] + d].real;
            scores[t] = attention->causal && t > last_seen
                            ? -INFINITY
                            : sum * attention->scale + (mask ? mask[query * keys + t].real : 0);
        }
        softmax(scores, keys, attention->zero_empty);
        for (int64_t t = 0; t < keys; t++)
            for (int64_t e = 0; e < v.dims[3]; e++)
                results[query * v.dims[3] + e].real +=
                    scores[t] * v.values[(first + t) * v.dims[3] + e].real;
    }
    write_operand(machine, &step->operands[3], results);
}

static int64_t attribute(const struct kit_step *step, const char *name)
{
    size_t count;

    return *kit_host->node_ints(step->node, name, &count);
}

static void scatter(struct machine *machine, const struct kit_step *step, const struct array *x)
{
    const struct array indices = read_operand(machine, &step->operands[1]);
    const struct array updates = read_operand(machine, &step->operands[2]);

    for (int64_t i = 0; i < updates.count; i++) {
        const int64_t inner = updates.count / indices.count;
        const int64_t index = indices.values[i / inner].integer;
        const int64_t row = index < 0 ? index + x->dims[0] : index;

        if (row >= 0 && row < x->dims[0])
            x->values[row * inner + i % inner] =
                number_combine((shunt_combine)attribute(step, "kind"), x->dtype,
                               x->values[row * inner + i % inner], updates.values[i]);
    }
}

static bool is_smaller(shunt_dtype dtype, number a, number b)
{
    if (shunt_dtype_is_float(dtype) && isnan(b.real))
        return !isnan(a.real);
    return number_binary(SHUNT_OP_LESS, dtype, a, b).bits;
}

/* Where element `own` of a line goes: after all that sort before it, and its earlier equals. */
static int64_t sorted_place(const struct kit_step *step, const number *line, int64_t length,
                            int64_t stride, int64_t own)
{
    const bool descending = attribute(step, "descending");
    int64_t place = 0;

    for (int64_t i = 0; i < length; i++) {
        const bool smaller =
            is_smaller(step->operands->dtype, line[i * stride], line[own * stride]);
        const bool larger = is_smaller(step->operands->dtype, line[own * stride], line[i * stride]);

        place += smaller == larger ? i < own : descending == larger;
    }
    return place;
}

static void run_node(struct machine *machine, const struct kit_step *step)
{
    const shunt_op op = kit_host->node_info(step->node)->op;
    const struct array x = read_operand(machine, &step->operands[0]);
    const size_t axis = op == SHUNT_OP_SCATTER ? 0 : (size_t)attribute(step, "axis");
    number *results =
        op == SHUNT_OP_SORT ? machine_allocate(machine, x.count, sizeof *results) : x.values;
    int64_t stride = 1;

    for (size_t i = axis + 1; i < x.rank; i++)
        stride *= x.dims[i];
    if (op == SHUNT_OP_SCATTER)
        scatter(machine, step, &x);
    for (int64_t i = 0; op != SHUNT_OP_SCATTER && i < x.count; i++) {
        const int64_t own = i / stride % x.dims[axis];
        const int64_t start = i - own * stride;

        if (op == SHUNT_OP_SORT)
            results[start +
                    stride * sorted_place(step, x.values + start, x.dims[axis], stride, own)]
                .integer = own;
        else if (own > 0)
            results[i] = number_combine((shunt_combine)attribute(step, "kind"), x.dtype,
                                        results[i - stride], results[i]);
    }
    write_operand(machine, &step->operands[step->operand_count - 1], results);
}

static void run_chain_alone(struct machine *machine, const struct kit_step *step)
{
    run_chain(machine, &step->chain, NULL);
}

void run_step(struct machine *machine, const struct kit_step *step)
{
    static void (*const runners[])(struct machine *, const struct kit_step *) = {
        [KIT_MAP] = run_chain_alone, [KIT_ROWS] = run_chain_alone, [KIT_MATMUL] = run_matmul,
        [KIT_CONV] = run_window,     [KIT_POOL] = run_window,      [KIT_ATTENTION] = run_attention,
        [KIT_NODE] = run_node,
    };

    runners[step->kind](machine, step);
}
