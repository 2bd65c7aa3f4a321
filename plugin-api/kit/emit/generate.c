/* Picks the generator for a step, and holds the one for a plain chain. */
#include "generate.h"

static const char map_source[] = {
#include "plugin-api/kit/emit/map.kit.inc"
};

int64_t kit_typical(const struct kit_writer *writer, shunt_dim dim, int64_t guess)
{
    int64_t lowest = dim;
    int64_t highest = dim;

    if (!shunt_dim_is_constant(dim))
        kit_host->dim_bounds(writer->program->graph, dim, &lowest, &highest);
    return guess < lowest ? lowest : guess > highest ? highest : guess;
}

int64_t kit_group_size(const struct kit_writer *writer, int64_t wanted)
{
    while (wanted > 1 && wanted > writer->dialect->max_group_size)
        wanted /= 2;
    return wanted;
}

struct kit_grid kit_spread(struct kit_writer *writer, shunt_dim items)
{
    /* Smaller workgroups let a small tensor reach every compute unit. */
    const bool few = kit_typical(writer, items, INT32_MAX) < 128 * writer->dialect->compute_units;
    const int64_t group_size = kit_group_size(writer, few ? 64 : 128);

    kit_define(writer, "ITEMS", items);
    kit_define(writer, "GROUP", group_size);
    return (struct kit_grid){kit_dim_ceil_div(writer->program, items, group_size), group_size};
}

static struct kit_grid generate_map(struct kit_writer *writer, const struct kit_step *step)
{
    const int width = kit_chain_width(writer->program, &step->chain, false, 16);
    const shunt_dim vectors = kit_dim_ceil_div(writer->program, step->chain.columns, width);
    const struct kit_grid grid = kit_spread(writer, kit_times(writer, step->chain.rows, vectors));

    kit_write_epilogue(writer, &step->chain, width);
    kit_define(writer, "VECTORS", vectors ? vectors : 1);
    kit_define(writer, "FLAT", step->chain.rows == 1);
    kit_write(writer, "%s", map_source);
    return grid;
}

static struct kit_grid generate_conv(struct kit_writer *writer, const struct kit_step *step)
{
    const struct kit_view *weight = &step->operands[1];

    if (weight->dims[1] == 1 && weight->dims[0] == step->window.groups)
        return kit_generate_window(writer, step);
    return kit_generate_product(writer, step);
}

shunt_status kit_kernel_generate(struct kit_program *program, const struct kit_step *step,
                                 const struct kit_dialect *dialect, struct kit_kernel *kernel)
{
    static struct kit_grid (*const generators[])(struct kit_writer *, const struct kit_step *) = {
        [KIT_MAP] = generate_map,
        [KIT_ROWS] = kit_generate_rows,
        [KIT_MATMUL] = kit_generate_product,
        [KIT_CONV] = generate_conv,
        [KIT_POOL] = kit_generate_window,
        [KIT_ATTENTION] = kit_generate_attention,
        [KIT_NODE] = kit_generate_node,
    };
    struct kit_writer *writer = kit_writer_create(program, dialect);
    const struct kit_grid grid =
        writer ? generators[step->kind](writer, step) : (struct kit_grid){0};

    return kit_writer_finish(writer, grid.groups, grid.group_size, kernel);
}
