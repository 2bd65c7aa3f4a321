/* Tensors that shunt allocates, and copies between any two tensors. */
#include "dispatch/session.h"

#include <stdlib.h>
#include <string.h>

struct owned_tensor {
    shunt_tensor tensor;
    shunt_context *context;
    struct device *place;
    void *handle; /* the caller may change the description */
    int64_t dims[];
};

static shunt_status find_place(shunt_context *context, const char *device, struct device **place)
{
    struct setup *setup;

    *place = NULL;
    if (!device || strcmp(device, place_name(NULL)) == 0)
        return SHUNT_OK;
    TRY(setup_get(context, NULL, &setup));

    const shunt_status status = place_find(setup, device, place);

    setup_release(setup);
    return status;
}

static shunt_status measure(const shunt_tensor *tensor, const char *role, struct layout *layout)
{
    const shunt_status status = layout_measure(tensor, layout);

    return status == SHUNT_OK ? status : fail(status, "the %s %s", role, shunt_error_message());
}

shunt_status shunt_tensor_create(shunt_context *context, const char *device, shunt_dtype dtype,
                                 size_t rank, const int64_t *dims, shunt_tensor **result)
{
    shunt_tensor tensor = {.size = sizeof tensor, .dtype = dtype, .rank = rank, .dims = dims};
    struct layout layout;
    struct device *place;

    if (!context || !result)
        return fail(SHUNT_ERROR_ARGUMENT, "shunt_tensor_create needs a context and a result");
    *result = NULL;
    TRY(measure(&tensor, "tensor", &layout));
    TRY(find_place(context, device, &place));
    TRY(place_allocate(context, place, layout.bytes, &tensor.data));

    struct owned_tensor *owned = malloc(sizeof *owned + rank * sizeof *dims);

    if (!owned) {
        place_free(place, tensor.data);
        return fail_memory();
    }
    tensor.dims = owned->dims;
    tensor.device = place_name(place);
    owned->tensor = tensor;
    owned->context = context_retain(context);
    owned->place = place;
    owned->handle = tensor.data;
    for (size_t axis = 0; axis < rank; axis++)
        owned->dims[axis] = dims[axis];
    *result = &owned->tensor;
    return SHUNT_OK;
}

void shunt_tensor_destroy(shunt_tensor *tensor)
{
    struct owned_tensor *owned = (struct owned_tensor *)tensor;

    if (!owned)
        return;
    place_free(owned->place, owned->handle);
    shunt_context_destroy(owned->context);
    free(owned);
}

/* A model whose output is its input has the executor deal with strides, overlap and peers. */
static shunt_status copy_through_model(shunt_context *context, const shunt_tensor *to,
                                       const shunt_tensor *from)
{
    shunt_graph *graph;
    shunt_model *model = NULL;
    shunt_session *session = NULL;

    TRY(shunt_graph_create(context, &graph));

    shunt_status status = shunt_graph_output(
        graph, "to", shunt_graph_input(graph, "from", from->dtype, from->rank, from->dims));

    if (status == SHUNT_OK)
        status = model_from_graph(graph_origin(graph)->setup, graph, VARIANT_BORROWED, &model);
    if (status == SHUNT_OK)
        status = shunt_session_create(model, &session);
    if (status == SHUNT_OK)
        status = binding_set(session, session->inputs, from);
    if (status == SHUNT_OK)
        status = binding_set(session, session->outputs, to);
    if (status == SHUNT_OK)
        status = shunt_session_run(session);
    shunt_session_destroy(session);
    shunt_model_destroy(model);
    shunt_graph_destroy(graph);
    return status;
}

static shunt_status check_alike(const shunt_tensor *to, const shunt_tensor *from)
{
    struct arena arena = {0};

    if (to->dtype == from->dtype && to->rank == from->rank &&
        (!to->rank || memcmp(to->dims, from->dims, to->rank * sizeof *to->dims) == 0))
        return SHUNT_OK;
    fail(SHUNT_ERROR_ARGUMENT, "cannot copy a tensor of %s %s to one of %s %s",
         shunt_dtype_name(from->dtype), sizes_text(&arena, from->rank, from->dims),
         shunt_dtype_name(to->dtype), sizes_text(&arena, to->rank, to->dims));
    arena_clear(&arena);
    return SHUNT_ERROR_ARGUMENT;
}

static shunt_status copy(shunt_context *context, const shunt_tensor *to, const shunt_tensor *from)
{
    const shunt_buffer target = {to->data, to->offset};
    const shunt_buffer source = {from->data, from->offset};
    struct layout to_layout;
    struct layout from_layout;
    struct device *to_place;
    struct device *from_place;

    TRY(measure(to, "target", &to_layout));
    TRY(measure(from, "source", &from_layout));
    TRY(check_alike(to, from));
    TRY(find_place(context, to->device, &to_place));
    TRY(find_place(context, from->device, &from_place));
    if (!to_layout.bytes)
        return SHUNT_OK;
    if (!to->data || !from->data)
        return fail(SHUNT_ERROR_ARGUMENT, "the %s has no data", to->data ? "source" : "target");
    if (to_layout.strided || from_layout.strided || (to_place && from_place))
        return copy_through_model(context, to, from);
    if (to_place)
        return device_copy_now(to_place, SHUNT_TO_DEVICE, target, source, to_layout.bytes);
    if (from_place)
        return device_copy_now(from_place, SHUNT_TO_HOST, target, source, to_layout.bytes);
    memmove(host_address(target), host_address(source), to_layout.bytes);
    return SHUNT_OK;
}

shunt_status shunt_tensor_copy(shunt_context *context, const shunt_tensor *to,
                               const shunt_tensor *from)
{
    shunt_tensor whole_to;
    shunt_tensor whole_from;

    if (!context || !to || !from || to->size < offsetof(shunt_tensor, offset) ||
        from->size < offsetof(shunt_tensor, offset))
        return fail(SHUNT_ERROR_ARGUMENT,
                    "shunt_tensor_copy needs a context, and two tensors whose `size` is set");
    copy_sized(&whole_to, sizeof whole_to, to);
    copy_sized(&whole_from, sizeof whole_from, from);
    return copy(context, &whole_to, &whole_from);
}
