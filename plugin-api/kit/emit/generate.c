/* Picks the generator for a step, and holds the one for a plain chain. */
#include "generate.h"

static const char map_source[] = {
#include "plugin-api/kit/emit/map.kit.inc"
};

int64_t kit_group_size(const struct kit_writer *writer, int64_t wanted)
{
    while (wanted > 1 && wanted > writer->dialect->max_group_size)
        wanted /= 2;
    return wanted;
}

struct kit_grid kit_spread(struct kit_writer *writer, shunt_dim items)
{
    /* Smaller workgroups let a small tensor reach every compute unit. */
    const bool few =
        kit_guess(writer->program, items, INT32_MAX) < 128 * writer->dialect->compute_units;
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

bool kit_is_product(const struct kit_step *step)
{
    if (step->kind != KIT_CONV)
        return step->kind == KIT_MATMUL;
    return step->operands[1].dims[1] != 1 || step->operands[1].dims[0] != step->window.groups;
}

shunt_status kit_kernel_generate(struct kit_program *program, const struct kit_step *step,
                                 const struct kit_dialect *dialect, int variant,
                                 struct kit_kernel *kernel)
{
    static struct kit_grid (*const generators[])(struct kit_writer *, const struct kit_step *) = {
        [KIT_MAP] = generate_map,
        [KIT_ROWS] = kit_generate_rows,
        [KIT_CONV] = kit_generate_window,
        [KIT_POOL] = kit_generate_window,
        [KIT_ATTENTION] = kit_generate_attention,
        [KIT_NODE] = kit_generate_node,
    };
    struct kit_writer *writer = kit_writer_create(program, dialect);
    struct kit_grid grid = {0};

    if (writer)
        grid = kit_is_product(step) ? kit_generate_product(writer, step, variant)
                                    : generators[step->kind](writer, step);
    return kit_writer_finish(writer, grid.groups, grid.group_size, kernel);
}
