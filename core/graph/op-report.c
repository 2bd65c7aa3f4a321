/* The op table in words. */
#include "graph/op-table.h"

#include <inttypes.h>

static const char *const kind_names[] = {
    [SHUNT_COMBINE_SUM] = "sum",   [SHUNT_COMBINE_PRODUCT] = "product",
    [SHUNT_COMBINE_MIN] = "min",   [SHUNT_COMBINE_MAX] = "max",
    [SHUNT_COMBINE_MEAN] = "mean", [SHUNT_COMBINE_REPLACE] = "replace"};

/* Text is empty once memory has run out, which the arena remembers. */
static const char *join(struct arena *arena, const char *list, const char *separator,
                        const char *item)
{
    const char *text =
        arena_format(arena, "%s%s%s", list, *list ? separator : "", item ? item : "");

    return text ? text : "";
}

static const char *values_text(struct arena *arena, const struct attribute_spec *spec)
{
    static const char *const domains[] = {[DOMAIN_FLOAT] = "float",
                                          [DOMAIN_INTEGER] = "integer",
                                          [DOMAIN_NATURAL] = "integer from 0",
                                          [DOMAIN_POSITIVE] = "integer from 1",
                                          [DOMAIN_SWITCH] = "0 or 1",
                                          [DOMAIN_AXIS] = "axis",
                                          [DOMAIN_DTYPE] = "dtype",
                                          [DOMAIN_KIND] = "",
                                          [DOMAIN_DIM] = "dim",
                                          [DOMAIN_SIZE] = "dim from 0"};
    static const char *const arities[] = {[ARITY_ONE] = "",
                                          [ARITY_LIST] = ", any number of them",
                                          [ARITY_PER_AXIS] = ", one per axis",
                                          [ARITY_PER_SPATIAL_AXIS] = ", one per spatial axis"};
    const char *text = domains[spec->domain];

    for (unsigned kind = SHUNT_COMBINE_SUM; kind <= SHUNT_COMBINE_REPLACE; kind++)
        if (spec->kinds >> kind & 1U)
            text = join(arena, text, spec->kinds >> (kind + 1) ? ", " : " or ", kind_names[kind]);
    return join(arena, text, "", arities[spec->arity]);
}

static const char *default_text(struct arena *arena, const struct attribute_spec *spec)
{
    if (spec->domain == DOMAIN_FLOAT)
        return spec->initial_text;
    if (spec->domain == DOMAIN_KIND)
        return kind_names[spec->initial];
    return arena_format(arena, "%" PRId64, spec->initial);
}

static const char *attributes_text(struct arena *arena, const struct attribute_spec *spec)
{
    const char *text = "";

    for (; spec && spec->name; spec++) {
        const char *values = values_text(arena, spec);

        if (spec->optional)
            values = join(arena, values, "; default ", default_text(arena, spec));
        text = join(arena, text, ", ", arena_format(arena, "`%s` (%s)", spec->name, values));
    }
    return text;
}

const shunt_op_report *const *op_reports(struct arena *arena)
{
    const size_t count = SHUNT_OP_LAST + 1;
    const shunt_op_report **list = arena_array(arena, count + 1, sizeof *list);
    shunt_op_report *reports = arena_array(arena, count, sizeof *reports);

    for (size_t i = 0; list && reports && i < count; i++) {
        const struct op_spec *spec = op_spec((shunt_op)i);

        reports[i] = (shunt_op_report){
            .size = sizeof *reports,
            .op = (shunt_op)i,
            .name = spec->name,
            .composite = spec->composite,
            .operands = spec->operands,
            .attributes = attributes_text(arena, spec->attributes),
            .dtypes = spec->op_class == OP_CLASS_SOURCE ? "i64" : dtype_class_name(spec->dtypes),
            .meaning = spec->meaning};
        list[i] = &reports[i];
    }
    return arena->exhausted ? NULL : list;
}
