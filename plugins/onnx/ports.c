#include "ports.h"

#include "build.h"
#include "call.h"
#include "sequence.h"
#include "tensor.h"

/* Field numbers of TypeProto, and of each message in it. */
enum { OF_TENSOR = 1, OF_SEQUENCE = 4, OF_OPTIONAL = 9, ELEMENT = 1 };

struct form {
    bool optional;
    bool sequence;
    struct bytes element; /* the TypeProto inside those */
};

static bool unwrap(struct onnx *onnx, struct bytes *type, uint32_t field)
{
    const struct bytes wrapper = wire_part(onnx, *type, field);

    if (wrapper.data)
        *type = wire_part(onnx, wrapper, ELEMENT);
    return wrapper.data;
}

static struct form form_of(struct onnx *onnx, struct bytes type)
{
    struct form form = {.element = type};

    form.optional = unwrap(onnx, &form.element, OF_OPTIONAL);
    form.sequence = unwrap(onnx, &form.element, OF_SEQUENCE);
    return form;
}

static shunt_dtype element_dtype(struct onnx *onnx, struct form form)
{
    if (!wire_part(onnx, form.element, OF_TENSOR).data)
        unsupported(onnx, "a sequence or an optional must declare that it holds tensors");
    return type_dtype(onnx, form.element);
}

static const char *member(struct onnx *onnx, const char *name, const char *suffix)
{
    return format_text(onnx, "%s.%s", name, suffix);
}

static shunt_dim open_size(struct onnx *onnx, const char *name, const char *suffix)
{
    return onnx->host->graph_symbol(onnx->graph, member(onnx, name, suffix), 0, INT64_MAX);
}

static value new_input(struct onnx *onnx, const char *name, shunt_dtype dtype, struct list dims)
{
    return checked(onnx, onnx->host->graph_input(onnx->graph, name, dtype, dims.count, dims.at));
}

struct ports declare_input(struct onnx *onnx, const char *name, struct bytes type)
{
    const struct form form = form_of(onnx, type);
    struct ports ports = {0};

    if (form.sequence) {
        onnx->stage = format_text(onnx, "input '%s'", name);

        const shunt_dim length = open_size(onnx, name, "length");

        ports.data =
            new_input(onnx, name, element_dtype(onnx, form), LIST(open_size(onnx, name, "size")));
        ports.shapes = new_input(onnx, member(onnx, name, "shapes"), SHUNT_I64,
                                 LIST(length, open_size(onnx, name, "rank")));
        onnx->stage = NULL;
    } else {
        ports.data = typed_input(onnx, name, form.element);
    }
    if (form.optional)
        ports.present = new_input(onnx, member(onnx, name, "present"), SHUNT_BOOL, EMPTY_LIST);
    return ports;
}

static value unpack_sequence(struct onnx *onnx, struct ports ports)
{
    const struct list table = elements_as_dims(onnx, ports.shapes);
    const size_t width = (size_t)dim_of(onnx, ports.shapes, 1);
    const size_t count = (size_t)dim_of(onnx, ports.shapes, 0);

    if (count > LONGEST_SEQUENCE)
        unsupported(onnx, "it has over %d items", LONGEST_SEQUENCE);

    const struct values items = values_new(onnx, count);
    shunt_dim start = 0;

    for (size_t i = 0; i < items.count; i++) {
        const struct list row = list_part(table, i * width, (i + 1) * width);
        const struct list dims = list_part(row, 0, list_find(row, -1));
        const shunt_dim size = dim_product(onnx, dims);

        items.at[i] = reshape(onnx, slice_axis(onnx, ports.data, 0, start, 1, size), dims);
        start = dim_add(onnx, start, size);
    }
    dim_agreed(onnx, start, dim_of(onnx, ports.data, 0));
    return sequence_value(onnx, dtype_of(onnx, ports.data), items);
}

/* Nodes take their name from a call, and so do messages. */
#define PORT_CALL(kind, title)                                                                     \
    (&(struct call){.node = &(struct node){.type = (kind), .name = (title)}})

value unpack_input(struct onnx *onnx, const char *name, struct ports ports)
{
    value x = ports.data;

    onnx->call = PORT_CALL("input", name);
    if (ports.present && !element_as_dim(onnx, ports.present))
        x = absent_value();
    else if (ports.shapes)
        x = unpack_sequence(onnx, ports);
    onnx->call = NULL;
    return x;
}

struct texts output_names(struct onnx *onnx, const struct graph *graph)
{
    struct texts names = {0, allocate(onnx, graph->outputs.count, 3 * sizeof *names.at)};

    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct form form = form_of(onnx, graph->output_types.at[i]);

        names.at[names.count++] = graph->outputs.at[i];
        if (form.sequence)
            names.at[names.count++] = member(onnx, graph->outputs.at[i], "shapes");
        if (form.optional)
            names.at[names.count++] = member(onnx, graph->outputs.at[i], "present");
    }
    return names;
}

static value no_elements(struct onnx *onnx, struct form form)
{
    return broadcast(onnx, typed_scalar(onnx, element_dtype(onnx, form), 0), LIST(0));
}

static void pack_sequence(struct onnx *onnx, struct form form, struct values items, value *tensors)
{
    const struct values vectors = values_new(onnx, items.count);
    size_t width = 0;

    for (size_t i = 0; i < items.count; i++)
        width = rank_of(onnx, items.at[i]) > width ? rank_of(onnx, items.at[i]) : width;

    const struct list table = list_filled(onnx, items.count * width, -1);

    for (size_t i = 0; i < items.count; i++) {
        vectors.at[i] = flattened(onnx, items.at[i]);
        for (size_t axis = 0; axis < rank_of(onnx, items.at[i]); axis++)
            table.at[i * width + axis] = dim_of(onnx, items.at[i], axis);
    }
    tensors[0] = items.count ? joined(onnx, vectors, 0) : no_elements(onnx, form);
    tensors[1] =
        reshape(onnx, dims_as_value(onnx, table), LIST((shunt_dim)items.count, (shunt_dim)width));
}

size_t pack_output(struct onnx *onnx, const char *name, struct bytes type, value x, value *tensors)
{
    const struct form form = form_of(onnx, type);
    const bool absent = form.optional && x == absent_value();
    size_t count = 1 + form.sequence;

    onnx->call = PORT_CALL("output", name);
    if (form.sequence)
        pack_sequence(onnx, form, absent ? values_new(onnx, 0) : as_sequence(onnx, x)->items,
                      tensors);
    else
        tensors[0] = absent ? no_elements(onnx, form) : as_tensor(onnx, x);
    if (form.optional)
        tensors[count++] = truth(onnx, !absent);
    onnx->call = NULL;
    return count;
}
