/* Schedules scatter, scan and sort for node.kit. */
#include "generate.h"

static const char node_source[] = {
#include "plugin-api/kit/emit/node.kit.inc"
};

/* The rows of a scatter's result that one thread owns. */
enum { SLAB = 64 };

static shunt_dim attribute(const struct kit_step *step, const char *name)
{
    size_t count;
    const shunt_dim *values = kit_host->node_ints(step->node, name, &count);

    return values ? values[0] : 0;
}

static shunt_dim product(const struct kit_writer *writer, const struct kit_view *view, size_t first,
                         size_t end)
{
    shunt_dim elements = 1;

    for (size_t axis = first; axis < end; axis++)
        elements = kit_times(writer, elements, view->dims[axis]);
    return elements;
}

static void define_operand(struct kit_writer *writer, const char *name, const struct kit_view *view,
                           bool written)
{
    kit_define_view(writer, name, view, written);
    kit_define_type(writer, kit_phrase("%s_TYPE", name).text, view->dtype);
}

/* A thread for each line where there are lines enough to fill the device, and otherwise a team. A
 * symbolic length is taken to be long, and a symbolic count of lines to be small. */
static struct kit_grid schedule_scan(struct kit_writer *writer, shunt_dim lines, shunt_dim length)
{
    enum { MOST_THREADS = 256, LEAST_LENGTH = 64, LINES_PER_UNIT = 128 };
    const int64_t team = kit_group_size(writer, MOST_THREADS);

    if (kit_guess(writer->program, length, 2048) < LEAST_LENGTH ||
        kit_guess(writer->program, lines, 1) >= LINES_PER_UNIT * writer->dialect->compute_units)
        return kit_spread(writer, lines);
    kit_define(writer, "TEAM", team);
    return (struct kit_grid){lines, team};
}

struct kit_grid kit_generate_node(struct kit_writer *writer, const struct kit_step *step)
{
    const shunt_op op = kit_host->node_info(step->node)->op;
    const struct kit_view *x = &step->operands[0];
    const size_t axis = (size_t)attribute(step, "axis");
    const shunt_dim length = x->dims[axis];
    const shunt_dim inner = product(writer, x, axis + 1, x->rank);
    shunt_dim items = kit_times(writer, product(writer, x, 0, axis), inner);

    define_operand(writer, "X", x, false);
    define_operand(writer, "OUT", &step->operands[step->operand_count - 1], true);
    kit_define(writer, "LENGTH", length);
    kit_define(writer, "INNER", inner ? inner : 1);
    if (op == SHUNT_OP_SORT) {
        kit_define(writer, "DESCENDING", attribute(step, "descending") != 0);
        kit_define(writer, "SORT_LENGTH", length ? length : 1);
        kit_write(writer, "#define LESS(a, b) ");
        kit_write_apply(writer, &(struct kit_term){.op = SHUNT_OP_LESS, .dtype = SHUNT_BOOL},
                        x->dtype, (struct kit_phrase[3]){{"a"}, {"b"}});
        kit_write(writer, "\n");
        items = kit_times(writer, items, length);
    } else {
        kit_define_combine(writer, "combine", (shunt_combine)attribute(step, "kind"), x->dtype);
    }
    if (op == SHUNT_OP_SCATTER) {
        define_operand(writer, "INDICES", &step->operands[1], false);
        define_operand(writer, "UPDATES", &step->operands[2], false);
        if (step->operand_count < writer->program->max_buffers)
            kit_write(writer, "#define ALARM %s\n", kit_alarm_pointer(writer).text);
        kit_define(writer, "SLAB", SLAB);
        /* The first slab checks the indices, so there is one even with no rows. */
        items =
            kit_times(writer, items,
                      kit_dim_ceil_div(writer->program,
                                       kit_dim(writer->program, SHUNT_DIM_MAX, length, 1), SLAB));
    } else if (length == 0) {
        items = 0;
    }

    const struct kit_grid grid =
        op == SHUNT_OP_SCAN ? schedule_scan(writer, items, length) : kit_spread(writer, items);

    kit_write(writer, "%s", node_source);
    return grid;
}
