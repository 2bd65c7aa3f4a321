#include "graph/sketch.h"

#include <stdlib.h>
#include <string.h>

shunt_graph *sketch;

void sketch_start(const struct graph_hooks *hooks)
{
    graph_destroy(sketch);
    if (graph_create(hooks, &sketch) != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
}

int sketch_done(void)
{
    graph_destroy(sketch);
    return tap_done();
}

shunt_dim symbol(const char *name)
{
    return shunt_graph_symbol(sketch, name, 0, INT64_MAX);
}

shunt_dim apply(shunt_dim_op op, shunt_dim a, shunt_dim b)
{
    return shunt_graph_dim(sketch, op, a, b);
}

const shunt_value *typed(shunt_dtype dtype, size_t rank, const shunt_dim *dims)
{
    const char *name = arena_format(&sketch->arena, "x%zu", sketch->info.input_count);

    return shunt_graph_input(sketch, name, dtype, rank, dims);
}

const shunt_value *floats(size_t rank, const shunt_dim *dims)
{
    return typed(SHUNT_F32, rank, dims);
}

const shunt_value *integers(size_t count, const int64_t *elements)
{
    const shunt_tensor tensor = {.size = sizeof tensor,
                                 .dtype = SHUNT_I64,
                                 .rank = 1,
                                 .dims = &(int64_t){(int64_t)count},
                                 .data = (void *)elements};

    return shunt_graph_constant(sketch, "", &tensor, true);
}

bool is_text(const char *text, const char *wanted, const char *name)
{
    if (tap_ok(strcmp(text, wanted) == 0, "%s", name))
        return true;
    tap_note("got %s, wanted %s", text, wanted);
    return false;
}

bool has_type(const shunt_value *value, const char *type, const char *name)
{
    if (shunt_graph_status(sketch) != SHUNT_OK)
        return is_text(shunt_error_message(), type, name);

    const char *dims = dims_text(sketch->dims, &sketch->arena, value->info.rank, value->info.dims);

    return is_text(arena_format(&sketch->arena, "%s%s", shunt_dtype_name(value->info.dtype), dims),
                   type, name);
}

bool was_refused(const char *part, const char *name)
{
    const bool failed = shunt_graph_status(sketch) != SHUNT_OK;
    const bool passed = tap_contains(failed ? shunt_error_message() : NULL, part, name);

    sketch_start(NULL);
    return passed;
}

shunt_status check_guards(size_t count, const int64_t *values)
{
    shunt_shape *shape;

    TRY(shape_create(sketch, &shape));
    if (shape->count != count)
        tap_bail("the graph has %zu symbols, not %zu", shape->count, count);
    memcpy(shape->values, values, count * sizeof *values);

    const shunt_status status = shape_check_guards(shape, 0);

    free(shape);
    return status;
}
