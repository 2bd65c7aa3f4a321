/* Checking a node's attributes against the op table, and filling in defaults. */
#include "graph/draft.h"

#include <inttypes.h>
#include <string.h>

static shunt_status need(bool holds, shunt_dim value, const char *wanted)
{
    return holds ? SHUNT_OK : REFUSE("%" PRId64 " is not %s", value, wanted);
}

static shunt_status check_integer(struct draft *draft, const struct attribute_spec *spec,
                                  shunt_dim *slot)
{
    if (!dim_is_valid(draft->graph->dims, *slot))
        return REFUSE("%" PRId64 " is neither a number that a dim can hold nor a dim of this graph",
                      *slot);

    const shunt_dim value = *slot = dim_resolve(draft->graph->dims, *slot);

    if (spec->domain == DOMAIN_DIM)
        return SHUNT_OK;
    if (spec->domain == DOMAIN_SIZE)
        return shunt_dim_is_constant(value) ? need(value >= 0, value, "zero or more")
                                            : draft_at_most(draft, 0, value, "a size is negative");
    TRY(draft_need_number(draft, value, "it"));
    switch (spec->domain) {
    case DOMAIN_NATURAL:
        return need(value >= 0, value, "zero or more");
    case DOMAIN_POSITIVE:
        return need(value > 0, value, "positive");
    case DOMAIN_SWITCH:
        return need(value == 0 || value == 1, value, "0 or 1");
    case DOMAIN_DTYPE:
        return need(value >= SHUNT_BOOL && value <= SHUNT_DTYPE_LAST, value, "a dtype");
    case DOMAIN_KIND:
        return need(value > 0 && value <= SHUNT_COMBINE_REPLACE && spec->kinds >> value & 1U, value,
                    "a kind that this op has");
    case DOMAIN_AXIS:
        *slot += value < 0 ? (int64_t)draft->operands[0].rank : 0;
        return need(*slot >= 0 && *slot < (int64_t)draft->operands[0].rank, value,
                    "an axis of the operand");
    default:
        return SHUNT_OK;
    }
}

static shunt_status wanted_count(const struct draft *draft, const struct attribute_spec *spec,
                                 const shunt_attribute *given, size_t *count)
{
    switch (spec->arity) {
    case ARITY_LIST:
        *count = given ? given->count : 0;
        break;
    case ARITY_PER_AXIS:
        *count = draft->operands[0].rank;
        break;
    case ARITY_PER_SPATIAL_AXIS:
        TRY(draft_need_rank(draft, 0, 3, SIZE_MAX));
        *count = draft->operands[0].rank - 2;
        break;
    default:
        *count = 1;
    }
    return SHUNT_OK;
}

/* `given` is NULL for the default. */
static shunt_status read_attribute(struct draft *draft, const struct attribute_spec *spec,
                                   const shunt_attribute *given, shunt_attribute *attribute)
{
    const bool is_float = spec->domain == DOMAIN_FLOAT;
    const shunt_attribute_type type = is_float ? SHUNT_ATTRIBUTE_FLOATS : SHUNT_ATTRIBUTE_INTS;
    size_t count = 0;

    TRY(wanted_count(draft, spec, given, &count));
    if (!given && !spec->optional)
        return REFUSE("it is required");
    if (given && given->type != type)
        return REFUSE("it takes %s", is_float ? "floats" : "integers");
    if (given && given->count != count)
        return REFUSE("it has %zu values, but needs %zu", given->count, count);

    void *values = given ? arena_copy(&draft->scratch, given->values, count, sizeof(shunt_dim))
                         : arena_array(&draft->scratch, count, sizeof(shunt_dim));

    if (!values)
        return fail_memory();
    *attribute = (shunt_attribute){spec->name, type, count, values};
    if (is_float && !given)
        *(double *)values = spec->initial_float;
    for (size_t i = 0; i < count && !is_float; i++) {
        shunt_dim *slot = (shunt_dim *)values + i;

        if (!given)
            *slot = spec->initial;
        TRY(check_integer(draft, spec, slot));
    }
    return SHUNT_OK;
}

/* Gives `matches` the attribute for each spec, or NULL. */
static shunt_status match_names(const struct attribute_spec *specs, size_t count,
                                const shunt_node_info *given, const shunt_attribute **matches)
{
    for (size_t i = 0; i < given->attribute_count; i++) {
        const shunt_attribute *attribute = &given->attributes[i];
        size_t at = 0;

        while (at < count && strcmp(specs[at].name, attribute->name) != 0)
            at++;
        if (at == count)
            return REFUSE("the op has no attribute \"%s\"", attribute->name);
        if (matches[at])
            return REFUSE("attribute \"%s\" is given twice", attribute->name);
        matches[at] = attribute;
    }
    return SHUNT_OK;
}

shunt_status draft_read_attributes(struct draft *draft, const shunt_node_info *given)
{
    const struct attribute_spec *specs = draft->spec->attributes;
    size_t count = 0;

    while (specs && specs[count].name)
        count++;

    const shunt_attribute **matches = arena_array(&draft->scratch, count, sizeof *matches);
    shunt_attribute *attributes = arena_array(&draft->scratch, count, sizeof *attributes);

    if (!matches || !attributes)
        return fail_memory();
    TRY(match_names(specs, count, given, matches));
    for (size_t i = 0; i < count; i++) {
        const shunt_status status = read_attribute(draft, &specs[i], matches[i], &attributes[i]);

        if (status != SHUNT_OK)
            return fail(status, "attribute \"%s\": %s", specs[i].name, shunt_error_message());
        draft->defaulted |= (unsigned)!matches[i] << i;
    }
    draft->node.info.attributes = attributes;
    draft->node.info.attribute_count = count;
    return SHUNT_OK;
}
