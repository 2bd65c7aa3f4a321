#include "units.h"

static const char units_source[] = {
#include "plugin-api/kit/emit/units.kit.inc"
};

struct kit_unit kit_unit_for(const struct kit_dialect *dialect, shunt_dtype dtype, bool matrix)
{
    if (matrix)
        return (struct kit_unit){true,
                                 dialect->matrix.rows,
                                 dialect->matrix.columns,
                                 dialect->matrix.depth,
                                 dialect->subgroup_size,
                                 8,
                                 16};
    return (struct kit_unit){false, 1, 4, 4, 1, 4, shunt_dtype_size(dtype) == 8 ? 32 : 16};
}

void kit_write_units(struct kit_writer *writer, const struct kit_unit *unit, shunt_dtype dtype)
{
    kit_define_type(writer, "TYPE", dtype);
    kit_define_combine(writer, "add", SHUNT_COMBINE_SUM, dtype);
    kit_define_combine(writer, "multiply", SHUNT_COMBINE_PRODUCT, dtype);
    kit_define(writer, "MATRIX", unit->matrix);
    kit_define(writer, "UNIT_ROWS", unit->rows);
    kit_define(writer, "UNIT_COLUMNS", unit->columns);
    kit_define(writer, "UNIT_DEPTH", unit->depth);
    kit_define(writer, "UNIT_THREADS", unit->threads);
    kit_define(writer, "PIECE", unit->piece);
    kit_write(writer, "%s", units_source);
}
