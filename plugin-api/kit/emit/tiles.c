/* The tilings of product.kit, and a model of their time by which they are chosen. */
#include "generate.h"
#include "kit/quantised.h"
#include "units.h"

#include <math.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* A variant is a row of this table. Shallower stretches are used where the depth or workgroup
 * memory calls for them. Sides of three blocks fill in between the powers of two, so that fewer
 * compute units idle in a last round of workgroups. */
static const struct shape {
    bool matrix;
    int8_t down, across, slices, each_rows, each_columns;
    int16_t depth;
} shapes[] = {
    {false, 16, 16, 1, 8, 2, 16}, {false, 16, 8, 1, 8, 2, 16},  {false, 8, 16, 1, 8, 2, 16},
    {false, 8, 8, 2, 8, 2, 32},   {false, 8, 16, 1, 8, 1, 32},  {false, 8, 16, 2, 8, 1, 64},
    {false, 16, 8, 1, 8, 1, 16},  {false, 16, 8, 1, 4, 1, 32},  {false, 32, 4, 1, 4, 1, 32},
    {false, 8, 8, 4, 8, 1, 64},   {false, 4, 16, 4, 8, 1, 64},  {false, 4, 8, 8, 8, 1, 128},
    {false, 8, 8, 2, 4, 1, 64},   {false, 4, 8, 8, 4, 1, 128},  {false, 4, 4, 16, 4, 1, 256},
    {false, 1, 4, 64, 4, 1, 256}, {false, 1, 4, 64, 1, 1, 512}, {false, 4, 4, 1, 4, 1, 16},
    {false, 1, 1, 1, 4, 1, 4},

    {true, 2, 4, 1, 4, 4, 32},    {true, 2, 4, 1, 4, 2, 64},    {true, 4, 2, 1, 2, 2, 64},
    {true, 2, 2, 1, 2, 2, 64},    {true, 2, 2, 2, 2, 2, 128},   {true, 4, 1, 1, 2, 2, 64},
    {true, 4, 1, 1, 1, 2, 64},    {true, 4, 1, 1, 2, 1, 64},    {true, 2, 1, 4, 2, 2, 128},
    {true, 1, 2, 4, 2, 2, 128},   {true, 2, 2, 1, 1, 1, 128},   {true, 1, 1, 8, 2, 2, 256},
    {true, 1, 1, 8, 1, 2, 256},   {true, 1, 1, 8, 2, 1, 256},   {true, 1, 1, 8, 1, 1, 512},
    {true, 1, 1, 1, 1, 1, 32},

    {true, 3, 4, 1, 4, 3, 32},    {true, 4, 2, 1, 3, 4, 64},    {true, 4, 2, 1, 3, 2, 64},
    {true, 4, 2, 1, 2, 3, 64},    {true, 2, 2, 1, 4, 3, 32},    {true, 2, 2, 2, 3, 3, 64},
    {true, 2, 2, 2, 2, 3, 128},   {true, 1, 1, 8, 3, 2, 256},
};

/* With fewer columns or less depth than this, matrix instructions would multiply mostly zeros. */
enum { LEAST_FOR_MATRIX = 8 };

/* A unit's blocks are unrolled, and a software device takes seconds to compile many. */
enum { MOST_BLOCKS_IN_SOFTWARE = 4 };

/* The variants after the tilings are stream.kit, which reads the weights again for each few rows.
 */
enum { STREAM_ONE = COUNT(shapes), STREAM_FEW, FEW_ROWS = 4, LEAST_STREAM_THREADS = 32 };

struct sizes {
    double parts, rows, columns, depth;
};

int64_t kit_streamed_rows(int variant)
{
    return variant == STREAM_ONE ? 1 : variant == STREAM_FEW ? FEW_ROWS : 0;
}

shunt_dtype kit_summed_dtype(const struct kit_step *step)
{
    return kit_step_is_integer(step) ? SHUNT_I32 : step->operands[0].dtype;
}

shunt_dim kit_depth_of(const struct kit_program *program, const struct kit_step *step)
{
    if (step->kind == KIT_MATMUL)
        return kit_step_is_blocked(step) ? step->operands[0].dims[2] : step->operands[1].dims[1];
    return kit_dim(program, SHUNT_DIM_MUL, step->operands[1].dims[1],
                   step->window.size[0] * step->window.size[1]);
}

struct kit_problem kit_problem_of(const struct kit_program *program, const struct kit_step *step)
{
    const struct kit_chain *chain = &step->chain;
    shunt_dim depth = kit_depth_of(program, step);

    if (kit_takes_dots(program, step))
        depth = kit_dim_ceil_div(program, depth, 4);
    if (step->kind == KIT_MATMUL)
        return (struct kit_problem){chain->batches, chain->rows, chain->columns, depth};
    return (struct kit_problem){
        step->window.groups, chain->rows,
        kit_dim(program, SHUNT_DIM_DIV, chain->columns, step->window.groups), depth};
}

static int64_t operand_pieces(const struct kit_tiling *tiling)
{
    return tiling->rows * (tiling->depth / tiling->unit.piece + 1) +
           tiling->depth * tiling->b_pitch;
}

static int64_t sum_pieces(const struct kit_tiling *tiling)
{
    return tiling->slices * tiling->pass_blocks * tiling->down * tiling->unit.rows *
           tiling->sum_pitch;
}

struct kit_tiling kit_tiling_of(const struct kit_program *program, const struct kit_step *step,
                                const struct kit_dialect *dialect, int variant)
{
    const struct shape *shape = &shapes[variant];
    const struct kit_unit unit = kit_unit_for(dialect, kit_summed_dtype(step), shape->matrix);
    const int64_t room = dialect->max_shared_bytes / unit.piece_bytes;
    const int64_t depth = kit_guess(program, kit_problem_of(program, step).depth, INT32_MAX);
    struct kit_tiling tiling = {
        .unit = unit,
        .down = shape->down,
        .across = shape->across,
        .slices = shape->slices,
        .each_rows = shape->each_rows,
        .each_columns = shape->each_columns,
        .pass_blocks = shape->each_rows,
        .rows = unit.rows * shape->down * shape->each_rows,
        .columns = unit.columns * shape->across * shape->each_columns,
        .threads = unit.threads * shape->down * shape->across * shape->slices,
    };
    const int64_t least_depth = unit.depth * tiling.slices;

    /* One more piece on each line spreads a column over the memory's banks. */
    tiling.b_pitch = tiling.columns / unit.piece + unit.matrix;
    tiling.sum_pitch = tiling.columns / 4 + 1;
    tiling.depth = shape->depth > least_depth ? shape->depth : least_depth;
    while (tiling.depth > least_depth &&
           (tiling.depth / 2 >= depth || operand_pieces(&tiling) > room))
        tiling.depth /= 2;
    tiling.a_pitch = tiling.depth / unit.piece + 1;
    tiling.pieces = operand_pieces(&tiling);
    while (tiling.pass_blocks > 1 && sum_pieces(&tiling) > tiling.pieces &&
           (sum_pieces(&tiling) > room / 2 ||
            tiling.pass_blocks * tiling.down * unit.rows * tiling.columns > 16 * tiling.threads))
        tiling.pass_blocks /= 2;
    if (sum_pieces(&tiling) > tiling.pieces)
        tiling.pieces = sum_pieces(&tiling);
    return tiling;
}

/* The rates of one compute unit, per nanosecond, and its waits. Those for matrices are fitted to
 * the tuner's times on an H100, and the others are from its data sheet. */
static const struct rates {
    double products;
    double shared_pieces;
    double loaded_bytes;
    double results;
    double load_ns;
    double pass_ns;
    double spare_registers; /* of a thread, beside its sums */
} scalar_rates = {190, 20, 60, 12, 300, 300, 64},
  matrix_rates = {2700, 32, 76, 10.5, 230, 285, 134};

static double estimate(const struct kit_tiling *tiling, const struct kit_dialect *dialect,
                       shunt_dtype dtype, const struct sizes *sizes)
{
    const struct kit_unit *unit = &tiling->unit;
    const struct rates *rates = unit->matrix ? &matrix_rates : &scalar_rates;
    const double rows = (double)tiling->rows;
    const double columns = (double)tiling->columns;
    const double depth = (double)tiling->depth;
    const double threads = (double)tiling->threads;
    const double groups = sizes->parts * ceil(sizes->rows / rows) * ceil(sizes->columns / columns);
    const double queued = ceil(groups / (double)dialect->compute_units);
    const double registers =
        rates->spare_registers + rows * columns * (double)tiling->slices / threads * 1.25;
    const double resident = fmax(1, fmin(floor(65536 / registers / fmax(threads, 32)), 8));
    const double shared =
        (rows * (double)(tiling->across + 1) + columns * (double)(tiling->down + 1)) * depth /
        (double)unit->piece;
    const double stretch =
        fmax(rows * columns * depth / rates->products * fmax(1, 128 / threads / queued),
             shared / rates->shared_pieces);
    const double loading =
        (rows + columns) * depth * (double)shunt_dtype_size(dtype) / rates->loaded_bytes;
    const double stretches = ceil(sizes->depth / depth);
    const double busy = stretches * (stretch + loading / 2) +
                        rows * columns * (double)(tiling->slices + 3) / 4 / rates->results;
    const double waiting = stretches * fmax(rates->load_ns - stretch / 2, rates->load_ns / 4) +
                           (double)tiling->each_rows / (double)tiling->pass_blocks * rates->pass_ns;

    return queued * busy + ceil(queued / resident) * waiting / sqrt(fmin(queued, resident));
}

static bool wants_matrix(const struct kit_program *program, const struct kit_step *step,
                         const struct kit_dialect *dialect)
{
    const struct kit_problem problem = kit_problem_of(program, step);

    return dialect->matrix.rows && step->operands[0].dtype == SHUNT_F16 &&
           kit_guess(program, problem.columns, INT32_MAX) >= LEAST_FOR_MATRIX &&
           kit_guess(program, problem.depth, INT32_MAX) >= LEAST_FOR_MATRIX;
}

static bool is_among(int variant, const int *variants, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (variants[i] == variant)
            return true;
    return false;
}

bool kit_variant_fits(const struct kit_program *program, const struct kit_step *step,
                      const struct kit_dialect *dialect, int variant)
{
    if (!kit_is_product(step))
        return variant == 0;
    if (kit_streamed_rows(variant))
        return kit_can_stream(program, step) && dialect->max_group_size >= LEAST_STREAM_THREADS;
    if (variant >= COUNT(shapes) || shapes[variant].matrix != wants_matrix(program, step, dialect))
        return false;

    const struct kit_tiling tiling = kit_tiling_of(program, step, dialect, variant);

    return tiling.threads <= dialect->max_group_size &&
           tiling.pieces * tiling.unit.piece_bytes <= dialect->max_shared_bytes;
}

/* The fastest variant at a batch of `items`, leaving out the first `taken`; -1 if none is left. */
static int best_variant(const struct kit_program *program, const struct kit_step *step,
                        const struct kit_dialect *dialect, int64_t items, const int *variants,
                        size_t taken)
{
    const struct kit_problem problem = kit_problem_of(program, step);
    const shunt_dim *output = step->window.output;
    const int64_t item_rows = step->kind == KIT_CONV ? kit_guess(program, output[0], 32) *
                                                           kit_guess(program, output[1], 32)
                                                     : 128;
    const struct sizes sizes = {(double)kit_guess(program, problem.parts, items),
                                (double)kit_guess(program, problem.rows, items * item_rows),
                                (double)kit_guess(program, problem.columns, 256),
                                (double)kit_guess(program, problem.depth, 256)};
    double best_time = INFINITY;
    int best = -1;

    for (int variant = 0; variant < COUNT(shapes); variant++) {
        if (!kit_variant_fits(program, step, dialect, variant) ||
            is_among(variant, variants, taken))
            continue;
        if (dialect->software &&
            shapes[variant].each_rows * shapes[variant].each_columns > MOST_BLOCKS_IN_SOFTWARE)
            continue;

        const struct kit_tiling tiling = kit_tiling_of(program, step, dialect, variant);
        const double time = estimate(&tiling, dialect, kit_summed_dtype(step), &sizes);

        if (time < best_time) {
            best_time = time;
            best = variant;
        }
    }
    return best;
}

/* Up to here, a tile would multiply mostly rows that are not there. */
static int64_t most_streamed_rows(const struct kit_program *program, const struct kit_step *step,
                                  const struct kit_dialect *dialect)
{
    return (wants_matrix(program, step, dialect) ? 2 : 4) * (int64_t)FEW_ROWS;
}

bool kit_streams_one_row(const struct kit_program *program, const struct kit_step *step,
                         const struct kit_dialect *dialect)
{
    return kit_is_product(step) && kit_variant_fits(program, step, dialect, STREAM_ONE);
}

/* Adds the streams that the rows may call for, and says whether those leave no use for a tiling. */
static bool choose_streams(const struct kit_program *program, const struct kit_step *step,
                           const struct kit_dialect *dialect, int *variants, size_t *count)
{
    if (!kit_streams_one_row(program, step, dialect))
        return false;

    const int64_t most = most_streamed_rows(program, step, dialect);
    const int64_t lowest = kit_guess(program, step->chain.rows, 1);
    const int64_t highest = kit_guess(program, step->chain.rows, INT32_MAX);

    if (lowest <= 1)
        variants[(*count)++] = STREAM_ONE;
    if (lowest <= most && highest > 1 && (highest <= most || !dialect->software))
        variants[(*count)++] = STREAM_FEW;
    return highest <= most;
}

size_t kit_variants_choose(const struct kit_program *program, const struct kit_step *step,
                           const struct kit_dialect *dialect, bool to_time,
                           int variants[KIT_MOST_VARIANTS])
{
    static const int64_t batches[] = {4, 1, 32};
    const int tries = to_time ? KIT_MOST_VARIANTS : dialect->software ? 1 : COUNT(batches);
    size_t count = 0;

    variants[0] = 0;
    if (choose_streams(program, step, dialect, variants, &count))
        return count;
    for (int i = 0; kit_is_product(step) && i < tries && count < KIT_MOST_VARIANTS; i++) {
        const int variant = best_variant(program, step, dialect, to_time ? 1 : batches[i], variants,
                                         to_time ? count : 0);

        if (variant >= 0 && !is_among(variant, variants, count))
            variants[count++] = variant;
    }
    return count ? count : 1;
}

double kit_variant_cost(const struct kit_program *program, const struct kit_step *step,
                        const struct kit_dialect *dialect, int variant, const shunt_shape *shape)
{
    const int64_t rows = kit_host->dim_value(shape, step->chain.rows);

    if (variant == STREAM_ONE)
        return rows <= 1 ? 0 : INFINITY;
    if (variant == STREAM_FEW)
        return rows <= most_streamed_rows(program, step, dialect) ? 1 : INFINITY;

    const struct kit_problem problem = kit_problem_of(program, step);
    const struct kit_tiling tiling = kit_tiling_of(program, step, dialect, variant);
    const struct sizes sizes = {(double)kit_host->dim_value(shape, problem.parts),
                                (double)kit_host->dim_value(shape, problem.rows),
                                (double)kit_host->dim_value(shape, problem.columns),
                                (double)kit_host->dim_value(shape, problem.depth)};

    return estimate(&tiling, dialect, kit_summed_dtype(step), &sizes);
}
