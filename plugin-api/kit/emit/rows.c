/* Schedules a chain with reductions for rows.kit. */
#include "generate.h"

#include <inttypes.h>

static const char rows_source[] = {
#include "plugin-api/kit/emit/rows.kit.inc"
};

#define SUMS "kit_totals kit_sums"

struct schedule {
    bool along_rows;
    int width;
    int64_t slots;  /* rows, or vectors of rows, in a workgroup */
    int64_t split;  /* threads that share one of those */
    int64_t chunks; /* loads that a thread has in flight */
    bool held;      /* they cover the row, so it is read once */
};

/* Judges by the first load that varies with both the row and the column. */
static bool is_strided(const struct kit_chain *chain)
{
    if (chain->row_rank == 0)
        return false;
    if (chain->column_rank == 0)
        return true;
    for (size_t i = 0; i < chain->term_count; i++) {
        if (chain->terms[i].kind != KIT_LOAD)
            continue;

        const shunt_dim *strides = chain->terms[i].view.strides;
        const shunt_dim across = strides[chain->row_rank - 1];
        const shunt_dim along = strides[chain->row_rank + chain->column_rank - 1];

        if (across != 0 && along != 0)
            return across == 1 && along != 1;
    }
    return false;
}

/* A bit for each dtype in which a reduction is computed. */
static unsigned reduced_dtypes(const struct kit_chain *chain)
{
    unsigned dtypes = 0;

    for (size_t i = 0; i < chain->term_count; i++)
        if (chain->terms[i].kind == KIT_REDUCE)
            dtypes |= 1U << kit_computed_dtype(chain->terms[i].dtype);
    return dtypes;
}

/* How many values of each of those dtypes fit in workgroup memory. */
static int64_t exchange_room(const struct kit_writer *writer, const struct kit_chain *chain)
{
    const int dtypes = __builtin_popcount(reduced_dtypes(chain));

    return writer->dialect->max_shared_bytes / 8 / (dtypes ? dtypes : 1);
}

static struct schedule schedule_columns(const struct kit_writer *writer,
                                        const struct kit_chain *chain)
{
    struct schedule schedule = {.width = kit_chain_width(writer->program, chain, false, 8)};
    const bool few_rows =
        kit_guess(writer->program, chain->rows, 256) <= writer->dialect->compute_units;
    const int64_t vectors = kit_ceil_div(
        kit_guess(writer->program, chain->columns, few_rows ? 2048 : 256), schedule.width);
    const int64_t most_threads = kit_group_size(writer, 512);
    const int64_t most_chunks = schedule.width == 8 ? 4 : 8;

    schedule.split = 1;
    while (2 * schedule.split <= most_threads &&
           2 * schedule.split <= exchange_room(writer, chain) &&
           vectors > schedule.split * (schedule.split < 32 ? 1 : most_chunks))
        schedule.split *= 2;
    schedule.slots = kit_ceil_div(kit_group_size(writer, 64), schedule.split);
    schedule.chunks = kit_ceil_div(vectors, schedule.split);
    return schedule;
}

static struct schedule schedule_rows(const struct kit_writer *writer, const struct kit_chain *chain)
{
    struct schedule schedule = {.along_rows = true,
                                .width = kit_chain_width(writer->program, chain, true, 8)};
    const int64_t room = exchange_room(writer, chain);
    const int64_t columns = kit_guess(writer->program, chain->columns, 256);
    const int64_t vectors =
        kit_ceil_div(kit_guess(writer->program, chain->rows, 2048), schedule.width);
    const int64_t busy = 1024 * writer->dialect->compute_units;
    const int64_t least_slots = schedule.width > 2 ? 2 : 8; /* whole sectors of memory */
    int64_t most_threads = kit_group_size(writer, 512);

    while (most_threads > 1 && most_threads * schedule.width > room)
        most_threads /= 2;
    schedule.split = 1;
    while (2 * schedule.split * least_slots <= most_threads && columns > 8 * schedule.split &&
           vectors < busy / schedule.split)
        schedule.split *= 2;
    schedule.slots = kit_ceil_div(most_threads < 128 ? most_threads : 128, schedule.split);
    if (schedule.split > 1 && schedule.slots < least_slots)
        schedule.slots = least_slots;
    schedule.chunks = kit_ceil_div(columns, schedule.split);
    return schedule;
}

static struct schedule choose_schedule(const struct kit_writer *writer,
                                       const struct kit_chain *chain)
{
    struct schedule schedule =
        is_strided(chain) ? schedule_rows(writer, chain) : schedule_columns(writer, chain);

    schedule.held =
        shunt_dim_is_constant(chain->columns) && schedule.chunks > 0 && schedule.chunks <= 8;
    if (!schedule.held)
        schedule.chunks = schedule.along_rows ? 8 : 4;
    return schedule;
}

/* Defines MERGE, which leaves the whole row's total with each of its threads. They differ in a run
 * of bits of their number: shuffles remove the low ones, and workgroup memory the rest. */
static void define_merge(struct kit_writer *writer, const struct kit_chain *chain,
                         const struct schedule *schedule)
{
    int64_t distance = schedule->along_rows ? schedule->slots : 1;
    const int64_t end = distance * schedule->split;
    const int64_t radix = schedule->along_rows ? 4 : 16;
    unsigned dtypes = 0;

    kit_write(writer, "#define MERGE(term, type)");
    for (; distance < end && distance < writer->dialect->subgroup_size; distance *= 2)
        kit_write(writer, " SHUFFLE(term, type, %" PRId64 ")", distance);
    for (; distance < end; distance *= radix) {
        kit_write(writer, " EXCHANGE(term, type, %" PRId64 ", %" PRId64 ")", distance,
                  end / distance < radix ? end / distance : radix);
        dtypes = reduced_dtypes(chain);
    }
    kit_write(writer, "\n#define EXCHANGE_ARRAYS");
    for (shunt_dtype dtype = SHUNT_BOOL; dtype <= SHUNT_DTYPE_LAST; dtype++)
        if (dtypes >> dtype & 1)
            kit_write(writer, " KIT_SHARED(KIT_VALUE(%s), exchange_%s, GROUP * SUM_LANES);",
                      shunt_dtype_name(dtype), shunt_dtype_name(dtype));
    kit_write(writer, "\n");
}

static void write_totals(struct kit_writer *writer, const struct kit_chain *chain)
{
    kit_write(writer, "KIT_STRUCT(kit_totals) {\n    int kit_never_empty;\n");
    for (size_t i = 0; i < chain->term_count; i++)
        if (chain->terms[i].kind == KIT_REDUCE)
            kit_write(writer, "    KIT_VALUE(%s) t%zu[SUM_LANES];\n",
                      shunt_dtype_name(chain->terms[i].dtype), i);
    kit_write(writer, "};\n#define REDUCTIONS");
    for (size_t i = 0; i < chain->term_count; i++)
        if (chain->terms[i].kind == KIT_REDUCE)
            kit_write(writer, " REDUCE(%zu, %s)", i,
                      shunt_dtype_name(kit_computed_dtype(chain->terms[i].dtype)));
    kit_write(writer, "\n");
}

static void write_chain(struct kit_writer *writer, const struct kit_chain *chain,
                        const struct schedule *schedule)
{
    const struct kit_lanes point = {"point", chain, schedule->width, schedule->along_rows, false};
    const struct kit_lanes row = {"row", chain, schedule->along_rows ? schedule->width : 1,
                                  schedule->along_rows, true};
    bool stores_points = false;

    for (size_t i = 0; i < chain->store_count; i++)
        stores_points |= !chain->stores[i].per_row;
    kit_define(writer, "STORES_POINTS", stores_points);
    kit_define(writer, "SUM_LANES", row.width);
    write_totals(writer, chain);
    kit_write_lanes(writer, &point, SUMS);
    kit_write_lanes(writer, &row, SUMS);
    for (size_t i = 0; i < chain->term_count; i++) {
        const struct kit_term *term = &chain->terms[i];

        if (term->kind != KIT_REDUCE)
            continue;
        kit_define_combine(writer, kit_phrase("kit_combine%zu", i).text, term->combine,
                           term->dtype);
        kit_write_reducer(writer, &point, SUMS, i);
    }
}

struct kit_grid kit_generate_rows(struct kit_writer *writer, const struct kit_step *step)
{
    const struct kit_chain *chain = &step->chain;
    const struct schedule schedule = choose_schedule(writer, chain);
    const int64_t group_rows = schedule.slots * (schedule.along_rows ? schedule.width : 1);

    kit_define_space(writer, chain);
    kit_define(writer, "ALONG_ROWS", schedule.along_rows);
    kit_define(writer, "COLUMN_LANES", schedule.along_rows ? 1 : schedule.width);
    kit_define(writer, "SLOTS", schedule.slots);
    kit_define(writer, "SPLIT", schedule.split);
    kit_define(writer, "GROUP", schedule.slots * schedule.split);
    kit_define(writer, "CHUNKS", schedule.chunks);
    kit_define(writer, "HELD", schedule.held);
    define_merge(writer, chain, &schedule);
    write_chain(writer, chain, &schedule);
    kit_write(writer, "%s", rows_source);
    return (struct kit_grid){
        kit_times(writer, kit_dim_ceil_div(writer->program, chain->rows, group_rows),
                  kit_dim(writer->program, SHUNT_DIM_SUB, 1, step->norm.folded)),
        schedule.slots * schedule.split};
}
