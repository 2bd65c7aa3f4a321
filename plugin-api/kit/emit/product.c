/* Schedules matmuls and convs for product.kit, and attention for attention.kit. */
#include "generate.h"

static const char product_source[] = {
#include "plugin-api/kit/emit/product.kit.inc"
};

static const char attention_source[] = {
#include "plugin-api/kit/emit/attention.kit.inc"
};

static void define_distance(struct kit_writer *writer, const char *name,
                            const struct kit_view *view, size_t first, size_t count)
{
    kit_write(writer, "#define %s(index) (0", name);
    kit_write_distance(writer, view, first, count, "(index)", false);
    kit_write(writer, ")\n");
}

static void define_matmul(struct kit_writer *writer, const struct kit_step *step)
{
    const struct kit_view *a = &step->operands[0];
    const struct kit_view *b = &step->operands[1];
    const size_t batch_rank = b->rank - 2;

    kit_define_view(writer, "A", a, false);
    kit_define_view(writer, "B", b, false);
    define_distance(writer, "A_BATCH", a, 0, batch_rank);
    define_distance(writer, "A_ROW", a, batch_rank, a->rank - 1 - batch_rank);
    define_distance(writer, "A_DEPTH", a, a->rank - 1, 1);
    define_distance(writer, "B_BATCH", b, 0, batch_rank);
    define_distance(writer, "B_DEPTH", b, batch_rank, 1);
    define_distance(writer, "B_COLUMN", b, batch_rank + 1, 1);
    kit_define(writer, "DEPTH", a->dims[a->rank - 1]);
    kit_define(writer, "B_ALONG_DEPTH", b->strides[batch_rank + 1] != 1);
}

/* The depth runs over (KH, KW, C / groups), so that it follows a channels-last input. */
static void define_conv(struct kit_writer *writer, const struct kit_step *step)
{
    const struct kit_view *weight = &step->operands[1];
    const shunt_dim *dims = weight->dims;
    const shunt_dim *strides = weight->strides;
    const struct kit_view turned = {
        .dims = (const shunt_dim[]){dims[2], dims[3], dims[1]},
        .strides = (const shunt_dim[]){strides[2], strides[3], strides[1]},
    };

    kit_define_window(writer, step);
    kit_define_view(writer, "B", weight, false);
    kit_write(writer, "#define B_BATCH(index) 0\n");
    define_distance(writer, "B_DEPTH", &turned, 0, 3);
    define_distance(writer, "B_COLUMN", weight, 0, 1);
    kit_define(writer, "CHANNELS", dims[1] ? dims[1] : 1);
    kit_define(writer, "DEPTH", kit_times(writer, dims[1], kit_times(writer, dims[2], dims[3])));
    kit_define(writer, "B_ALONG_DEPTH", true);
}

struct kit_grid kit_generate_product(struct kit_writer *writer, const struct kit_step *step)
{
    const struct kit_program *program = writer->program;
    const struct kit_chain *chain = &step->chain;
    const bool is_conv = step->kind == KIT_CONV;
    const shunt_dtype dtype = step->operands[0].dtype;
    const shunt_dim parts = is_conv ? step->window.groups : chain->batches;
    const shunt_dim columns =
        is_conv ? kit_dim(program, SHUNT_DIM_DIV, chain->columns, parts) : chain->columns;
    const bool narrow = kit_typical(writer, columns, 256) <= 32;
    const bool short_rows = kit_typical(writer, chain->rows, 256) <= 16;
    int64_t side = 16;

    while (side > 4 && side * side > writer->dialect->max_group_size)
        side /= 2;

    const int64_t threads_across = narrow && side > 4 ? side / 2 : side;
    const int64_t each_rows = short_rows ? 1 : 4;
    const shunt_dim row_tiles = kit_dim_ceil_div(program, chain->rows, side * each_rows);
    const shunt_dim column_tiles = kit_dim_ceil_div(program, columns, threads_across * 4);

    kit_write_epilogue(writer, chain,
                       !is_conv || parts == 1 || kit_dim_is_multiple(program, columns, 4) ? 4 : 1);
    if (is_conv)
        define_conv(writer, step);
    else
        define_matmul(writer, step);
    kit_define(writer, "IS_CONV", is_conv);
    kit_define_type(writer, "TYPE", dtype);
    kit_define_combine(writer, "add", SHUNT_COMBINE_SUM, dtype);
    kit_define_combine(writer, "multiply", SHUNT_COMBINE_PRODUCT, dtype);
    kit_define(writer, "PART_COLUMNS", columns);
    kit_define(writer, "THREADS_DOWN", side);
    kit_define(writer, "THREADS_ACROSS", threads_across);
    kit_define(writer, "EACH_ROWS", each_rows);
    kit_define(writer, "TILE_DEPTH", threads_across);
    kit_define(writer, "ROW_TILES", row_tiles ? row_tiles : 1);
    kit_define(writer, "COLUMN_TILES", column_tiles ? column_tiles : 1);
    kit_write(writer, "%s", product_source);
    return (struct kit_grid){kit_times(writer, parts, kit_times(writer, row_tiles, column_tiles)),
                             side * threads_across};
}

struct kit_grid kit_generate_attention(struct kit_writer *writer, const struct kit_step *step)
{
    static const char *const names[] = {"Q", "K", "V", "OUT", "MASK"};
    const struct kit_program *program = writer->program;
    const struct kit_view *q = &step->operands[0];
    const shunt_dim value_size = step->operands[2].dims[3];
    const int64_t group_size = kit_group_size(writer, 128);
    const int64_t team = group_size < 8 ? group_size : 8;
    const int64_t typical_values = kit_typical(writer, value_size, 64);
    const int64_t values = typical_values > 64 && q->dtype != SHUNT_F64 ? 128
                           : typical_values > 32                        ? 64
                                                                        : 32;
    const shunt_dim query_tiles = kit_dim_ceil_div(program, q->dims[2], group_size / team);
    const shunt_dim value_tiles = kit_dim_ceil_div(program, value_size, values);
    const shunt_dim heads = kit_times(writer, q->dims[0], q->dims[1]);

    for (size_t i = 0; i < step->operand_count; i++)
        kit_define_view(writer, names[i], &step->operands[i], i == 3);
    if (step->operand_count > 4)
        kit_define_type(writer, "MASK_TYPE", step->operands[4].dtype);
    kit_define_type(writer, "TYPE", q->dtype);
    kit_write(writer, "#define SCALE %s\n#define HEADS %s\n#define KEY_HEADS %s\n",
              kit_real(q->dtype, step->attention.scale).text, kit_divisor(writer, q->dims[1]).text,
              kit_divisor(writer, step->operands[1].dims[1]).text);
    kit_define(writer, "CAUSAL", step->attention.causal);
    kit_define(writer, "CAUSAL_OFFSET", step->attention.causal ? step->attention.offset : 0);
    kit_define(writer, "ZERO_EMPTY", step->attention.zero_empty);
    kit_define(writer, "GROUP", group_size);
    kit_define(writer, "TEAM", team);
    kit_define(writer, "VALUES", values);
    kit_define(writer, "QUERY_TILES", query_tiles ? query_tiles : 1);
    kit_define(writer, "VALUE_TILES", value_tiles ? value_tiles : 1);
    kit_write(writer, "%s", attention_source);
    return (struct kit_grid){kit_times(writer, heads, kit_times(writer, query_tiles, value_tiles)),
                             group_size};
}
