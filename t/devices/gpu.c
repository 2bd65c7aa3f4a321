#include "gpu.h"

void require(shunt_status status)
{
    if (status != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
}

shunt_context *gpu_context(const char *backend)
{
    shunt_context *context;
    shunt_tensor *probe;

    require(shunt_context_create(NULL, 0, &context));
    require(shunt_context_set(context, "dispatch.fallback", "error"));

    const shunt_status status =
        shunt_tensor_create(context, text("%s:0", backend), SHUNT_F32, 0, NULL, &probe);

    if (status == SHUNT_ERROR_UNAVAILABLE)
        tap_skip_all(shunt_error_message());
    require(status);
    shunt_tensor_destroy(probe);
    return context;
}

shunt_model *compile_for(shunt_context *context, const struct trial *trial, const char *backend)
{
    shunt_model *model;

    require(shunt_context_set(context, "dispatch.backends", backend));
    require(shunt_model_compile(trial->graph, &model));
    return model;
}

bool tensors_match(const shunt_tensor *found, const shunt_tensor *expected, enum match match)
{
    if (tensors_agree(found, expected, match_tolerance(match, expected->dtype, 0),
                      &(struct accuracy){0}))
        return true;
    tap_note("%s", failure());
    return false;
}
