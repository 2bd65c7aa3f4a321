/* Schedules attention for the first template that can take it: attention_held.kit, attention.kit or
 * attention_any.kit. Attention in parts has two templates of its own. */
#include "generate.h"
#include "units.h"

#include <float.h>

static const char common_source[] = {
#include "plugin-api/kit/emit/attention_common.kit.inc"
};
static const char tiles_source[] = {
#include "plugin-api/kit/emit/attention_tiles.kit.inc"
};
static const char held_source[] = {
#include "plugin-api/kit/emit/attention_held.kit.inc"
};
static const char staged_source[] = {
#include "plugin-api/kit/emit/attention.kit.inc"
};
static const char any_source[] = {
#include "plugin-api/kit/emit/attention_any.kit.inc"
};
static const char parts_source[] = {
#include "plugin-api/kit/emit/attention_parts.kit.inc"
};
static const char merge_source[] = {
#include "plugin-api/kit/emit/attention_merge.kit.inc"
};

/* With these, the largest head needs the 16 KB of workgroup memory that every device has. */
enum { MOST_SHARERS = 8, PARTS_GROUP = 128 };

/* A larger head's queries and sums do not fit in a subgroup's registers. */
enum { LARGEST_HELD_HEAD = 128, HELD_SUBGROUPS = 4, HELD_KEY_BLOCKS = 2 };

enum { QUERY, KEY, VALUE, RESULT, MASK };

/* Pitches and places in workgroup memory count pieces. */
struct schedule {
    struct kit_unit unit;
    int64_t down, across, each_rows, keys;
    int64_t threads, queries, depth, width;
    bool held; /* for attention_held.kit */
    bool shuffles;
    int64_t key_pitch, value_pitch, score_pitch, weight_pitch, sum_pitch;
    int64_t key_tile, value_tile, score_tile, fading_tile, pieces;
};

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static shunt_dim count_heads(const struct kit_writer *writer, const struct kit_step *step)
{
    return kit_times(writer, step->operands[QUERY].dims[0], step->operands[QUERY].dims[1]);
}

/* Goes on from a schedule's first five members. */
static void size_tiles(const struct kit_step *step, struct schedule *s)
{
    const struct kit_unit *unit = &s->unit;

    s->threads = s->down * s->across * unit->threads;
    s->queries = s->down * s->each_rows * unit->rows;
    s->depth = kit_round_up(step->operands[KEY].dims[3], unit->depth);
    s->width = kit_round_up(step->operands[VALUE].dims[3], s->across * unit->columns);
    s->key_pitch = s->depth / unit->piece + 1;
    s->value_pitch = s->width / unit->piece + unit->matrix;
}

/* Completes a schedule for attention.kit, and says whether the device takes it. */
static bool lay_out(const struct kit_dialect *dialect, const struct kit_step *step,
                    struct schedule *s)
{
    const struct kit_unit *unit = &s->unit;

    size_tiles(step, s);
    s->shuffles = s->threads / s->queries <= dialect->subgroup_size;
    s->score_pitch = s->keys / 4 + 1;
    s->weight_pitch = s->keys / unit->piece + 1;
    s->sum_pitch = s->width / 4 + 1;
    s->key_tile = s->queries * s->key_pitch;
    s->value_tile = s->key_tile + larger(s->keys * s->key_pitch, s->queries * s->weight_pitch);
    s->score_tile = s->value_tile + s->keys * s->value_pitch;
    s->fading_tile = s->score_tile + s->queries * s->score_pitch;
    s->pieces = larger(s->fading_tile + s->queries * unit->columns / 4, s->queries * s->sum_pitch);
    return s->threads <= dialect->max_group_size && s->threads >= s->queries &&
           s->threads / s->queries <= s->keys / unit->piece && s->keys >= unit->depth &&
           s->keys >= s->across * unit->columns &&
           s->pieces * 16 + (s->shuffles ? 0 : s->threads * 4) <= dialect->max_shared_bytes;
}

static bool is_in_pieces(const struct kit_program *program, const struct kit_step *step,
                         int64_t piece)
{
    for (size_t i = QUERY; i <= RESULT; i++) {
        const struct kit_view *view = &step->operands[i];

        if (view->dtype == SHUNT_F64 || !shunt_dim_is_constant(view->dims[3]) ||
            view->dims[3] == 0 || !kit_view_is_vector(program, view, 3, piece))
            return false;
    }
    return true;
}

/* The queries of one block would leave all other subgroups idle. */
static bool choose_held(const struct kit_writer *writer, const struct kit_step *step,
                        struct schedule *s)
{
    const struct kit_dialect *dialect = writer->dialect;
    const struct kit_unit unit = kit_unit_for(dialect, SHUNT_F16, true);

    if (!dialect->matrix.reduces || unit.columns != unit.depth ||
        !is_in_pieces(writer->program, step, unit.piece) ||
        kit_guess(writer->program, step->operands[QUERY].dims[2], INT32_MAX) <= unit.rows)
        return false;
    *s = (struct schedule){unit, HELD_SUBGROUPS, 1, 1, HELD_KEY_BLOCKS * unit.depth, .held = true};
    size_tiles(step, s);
    s->value_tile = s->keys * s->key_pitch;
    s->pieces = larger(s->value_tile + s->keys * s->value_pitch,
                       s->queries * larger(s->key_pitch, s->value_pitch));
    return larger(s->depth, s->width) <= LARGEST_HELD_HEAD &&
           s->threads <= dialect->max_group_size &&
           s->pieces * unit.piece_bytes <= dialect->max_shared_bytes;
}

/* Takes the most queries in a workgroup that still leave two workgroups for each compute unit. */
static bool choose(const struct kit_writer *writer, const struct kit_step *step, bool matrix,
                   struct schedule *chosen)
{
    static const int64_t grids[2][3][3] = {{{16, 8, 4}, {16, 8, 2}, {16, 8, 1}},
                                           {{4, 1, 1}, {2, 2, 1}, {1, 4, 1}}};
    const struct kit_view *query = &step->operands[QUERY];
    const struct kit_unit unit = kit_unit_for(writer->dialect, query->dtype, matrix);
    const int64_t heads = kit_guess(writer->program, count_heads(writer, step), 96);
    const int64_t length = kit_guess(writer->program, query->dims[2], 128);
    bool found = false;

    for (size_t i = 0; i < 3 && is_in_pieces(writer->program, step, unit.piece); i++) {
        const int64_t *grid = grids[matrix][i];
        struct schedule schedule = {unit, grid[0], grid[1], grid[2], .keys = 64};

        if (!lay_out(writer->dialect, step, &schedule)) {
            schedule.keys = 32;
            if (!lay_out(writer->dialect, step, &schedule))
                continue;
        }
        *chosen = schedule;
        found = true;
        if (length > schedule.queries / 2 &&
            heads * kit_round_up(length, schedule.queries) / schedule.queries >=
                2 * writer->dialect->compute_units)
            break;
    }
    return found;
}

static void define_operands(struct kit_writer *writer, const struct kit_step *step)
{
    static const char *const names[] = {"Q", "K", "V", "OUT", "MASK"};
    const struct kit_view *query = &step->operands[QUERY];

    for (size_t i = 0; i < step->operand_count && i <= MASK; i++)
        kit_define_view(writer, names[i], &step->operands[i], i == RESULT);
    if (step->operand_count > MASK)
        kit_define_type(writer, "MASK_TYPE", step->operands[MASK].dtype);
    kit_write(writer, "#define SCALE %s\n#define HEADS %s\n#define KEY_HEADS %s\n",
              kit_real(query->dtype, step->attention.scale).text,
              kit_divisor(writer, query->dims[1]).text,
              kit_divisor(writer, step->operands[KEY].dims[1]).text);
    kit_define(writer, "CAUSAL", step->attention.causal);
    kit_define(writer, "CAUSAL_OFFSET", step->attention.causal ? step->attention.offset : 0);
    kit_define(writer, "ZERO_EMPTY", step->attention.zero_empty);
}

/* Defines GROUP and QUERY_TILES. */
static struct kit_grid spread_queries(struct kit_writer *writer, const struct kit_step *step,
                                      int64_t queries, int64_t group_size)
{
    const shunt_dim tiles =
        kit_dim_ceil_div(writer->program, step->operands[QUERY].dims[2], queries);

    kit_define(writer, "GROUP", group_size);
    kit_define(writer, "QUERY_TILES", tiles ? tiles : 1);
    return (struct kit_grid){kit_times(writer, count_heads(writer, step), tiles), group_size};
}

static void write_template(struct kit_writer *writer, shunt_dtype dtype, const char *source)
{
    kit_write(writer, "#define EXP %s\n%s%s", dtype == SHUNT_F32 ? "KIT_MATH(exp)" : "kit_fast_exp",
              common_source, source);
}

static struct kit_grid write_tiled(struct kit_writer *writer, const struct kit_step *step,
                                   const struct schedule *s)
{
    const shunt_dtype dtype = step->operands[QUERY].dtype;
    const struct kit_grid grid = spread_queries(writer, step, s->queries, s->threads);
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"DOWN", s->down},           {"ACROSS", s->across},
        {"EACH_ROWS", s->each_rows}, {"QUERIES", s->queries},
        {"KEYS", s->keys},           {"DEPTH", s->depth},
        {"WIDTH", s->width},         {"TEAM_SHUFFLES", s->shuffles},
        {"K_PITCH", s->key_pitch},   {"V_PITCH", s->value_pitch},
        {"S_PITCH", s->score_pitch}, {"WEIGHT_PITCH", s->weight_pitch},
        {"SUM_PITCH", s->sum_pitch}, {"K_TILE", s->key_tile},
        {"V_TILE", s->value_tile},   {"S_TILE", s->score_tile},
        {"TILE_PIECES", s->pieces},  {"FADING_TILE", s->fading_tile},
    };

    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        kit_define(writer, numbers[i].name, numbers[i].value);
    kit_write_units(writer, &s->unit, dtype);
    kit_define(writer, "SCALE_LATE",
               step->operand_count <= MASK && step->attention.scale >= FLT_MIN);
    kit_write(writer, "%s", tiles_source);
    write_template(writer, dtype, s->held ? held_source : staged_source);
    return grid;
}

static struct kit_grid write_any(struct kit_writer *writer, const struct kit_step *step)
{
    const shunt_dtype dtype = step->operands[QUERY].dtype;
    const shunt_dim value_size = step->operands[VALUE].dims[3];
    const int64_t group_size = kit_group_size(writer, 128);
    const int64_t team = group_size < 8 ? group_size : 8;
    const int64_t typical_values = kit_guess(writer->program, value_size, 64);
    const int64_t values = typical_values > 64 && dtype != SHUNT_F64 ? 128
                           : typical_values > 32                     ? 64
                                                                     : 32;
    const shunt_dim value_tiles = kit_dim_ceil_div(writer->program, value_size, values);
    struct kit_grid grid = spread_queries(writer, step, group_size / team, group_size);

    kit_define_type(writer, "TYPE", dtype);
    kit_define(writer, "TEAM", team);
    kit_define(writer, "VALUES", values);
    kit_define(writer, "VALUE_TILES", value_tiles ? value_tiles : 1);
    kit_write(writer, "%s", any_source);
    grid.groups = kit_times(writer, grid.groups, value_tiles);
    return grid;
}

static struct kit_grid write_parts(struct kit_writer *writer, const struct kit_step *step)
{
    const shunt_dtype dtype = step->operands[QUERY].dtype;
    const shunt_dim *records = step->operands[RESULT].dims;
    const int64_t tasks = kit_guess(writer->program, records[0], 1) * records[1] *
                          kit_guess(writer->program, records[3], 8);
    int64_t sharers = MOST_SHARERS;

    /* Heads that share a workgroup read their keys once, but wait for each other's arithmetic. */
    while (sharers > 1 && (records[1] / step->operands[KEY].dims[1] % sharers ||
                           tasks < sharers * writer->dialect->compute_units))
        sharers--;
    define_operands(writer, step);
    kit_define_type(writer, "TYPE", dtype);
    kit_define(writer, "PIECE", 16 / kit_dtype_bytes(dtype));
    kit_define(writer, "SHARERS", sharers);
    kit_define(writer, "GROUP", PARTS_GROUP);
    write_template(writer, dtype, parts_source);
    return (struct kit_grid){kit_times(writer, kit_times(writer, records[0], records[1] / sharers),
                                       kit_times(writer, records[2], records[3])),
                             PARTS_GROUP};
}

static struct kit_grid write_merge(struct kit_writer *writer, const struct kit_step *step)
{
    const struct kit_view *result = &step->operands[1];
    const shunt_dim *records = step->operands[0].dims;
    const struct kit_grid grid = kit_spread(
        writer,
        kit_times(writer, kit_times(writer, records[0], records[1] * result->dims[3]), records[2]));

    kit_define_view(writer, "PARTS", &step->operands[0], false);
    kit_define_view(writer, "OUT", result, true);
    kit_define_type(writer, "TYPE", result->dtype);
    kit_define(writer, "ZERO_EMPTY", step->attention.zero_empty);
    write_template(writer, result->dtype, merge_source);
    return grid;
}

static struct kit_grid write_whole(struct kit_writer *writer, const struct kit_step *step)
{
    const bool matrix = writer->dialect->matrix.rows && step->operands[QUERY].dtype == SHUNT_F16;
    struct schedule schedule;

    define_operands(writer, step);
    if ((matrix &&
         (choose_held(writer, step, &schedule) || choose(writer, step, true, &schedule))) ||
        choose(writer, step, false, &schedule))
        return write_tiled(writer, step, &schedule);
    return write_any(writer, step);
}

struct kit_grid kit_generate_attention(struct kit_writer *writer, const struct kit_step *step)
{
    static struct kit_grid (*const writers[])(struct kit_writer *, const struct kit_step *) = {
        [KIT_ATTENTION_WHOLE] = write_whole,
        [KIT_ATTENTION_PARTS] = write_parts,
        [KIT_ATTENTION_MERGE] = write_merge,
    };
    struct kit_grid grid = writers[step->attention.stage](writer, step);

    grid.groups = kit_times(writer, grid.groups, step->attention.runs);
    return grid;
}

int64_t kit_attention_tasks(const struct kit_dialect *dialect)
{
    return dialect->max_group_size < PARTS_GROUP ? 0 : 2 * dialect->compute_units;
}
