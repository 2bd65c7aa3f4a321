/* Finds the variant that serves a session's inputs. Starting from the general one, each variant
 * either serves or says what more to fix: the data of some inputs, or the symbols. */
#include "dispatch/plan.h"

#include <stdlib.h>
#include <string.h>

struct search {
    shunt_session *session;
    struct plan *plan;
    struct specialisation fixed;
    struct variant *shape_owner; /* keeps the fixed shape's symbols alive */
};

static shunt_status take_shape(shunt_session *session, struct plan *plan)
{
    const shunt_graph_info *info = &plan->variant->graph->info;

    TRY(shape_create(plan->variant->graph, &plan->shape));
    for (size_t i = 0; i < info->input_count; i++)
        if (session->inputs[i].lane)
            TRY(shape_take_input(plan->shape, info->inputs[i], session->inputs[i].tensor.rank,
                                 session->inputs[i].tensor.dims));
    shape_fill_unset(plan->shape);
    for (size_t i = 0; i < info->input_count; i++)
        if (session->inputs[i].lane)
            TRY(shape_check_input(plan->shape, info->inputs[i], session->inputs[i].tensor.dims));
    return SHUNT_OK;
}

static shunt_status fix_needed_inputs(struct search *search, bool *progressed)
{
    const shunt_graph_info *info = &search->plan->variant->graph->info;

    for (size_t i = 0; i < info->input_count; i++) {
        struct binding *binding = &search->session->inputs[i];

        if (!info->inputs[i]->needed || search->fixed.values[i])
            continue;
        if (!binding->lane)
            return fail(SHUNT_ERROR_ARGUMENT,
                        "input \"%s\" must be bound, since its data decides the model's shapes",
                        binding->port->name);
        TRY(binding_read_value(search->session, binding));
        binding->decisive = search->session->decisive = *progressed = true;
        search->fixed.values[i] = binding->value;
    }
    return SHUNT_OK;
}

/* Moves on from a variant that does not serve, for the reason in this thread's message. */
static shunt_status fix_more(struct search *search, shunt_status refusal)
{
    struct plan *plan = search->plan;
    shunt_model *model = search->session->model;
    const bool deferred = graph_is_deferred(plan->variant->graph);
    const char *reason = arena_format(&plan->arena, "%s", shunt_error_message());
    bool progressed = false;

    if (!reason)
        return fail_memory();
    TRY(fix_needed_inputs(search, &progressed));
    if (!progressed && (search->fixed.shape || !plan->shape->count || !model->source.reader))
        return fail(refusal, "%s", reason);
    if (progressed) {
        free(plan->shape);
        variant_release(plan->variant);
    } else {
        search->fixed.shape = plan->shape;
        search->shape_owner = plan->variant;
    }
    plan->shape = NULL;
    plan->variant = NULL;

    const shunt_status status = variant_get(model, &search->fixed, &plan->variant);

    if (status == SHUNT_OK)
        return status;
    if (!deferred && status == SHUNT_ERROR_MODEL)
        return fail(refusal, "%s: %s", reason, shunt_error_message());
    return fail(status, "%s, with these inputs: %s", model->source.file.path,
                shunt_error_message());
}

static shunt_status search_variant(struct search *search)
{
    struct plan *plan = search->plan;

    for (;;) {
        const shunt_graph *graph = plan->variant->graph;

        TRY(take_shape(search->session, plan));
        /* Constants are evaluated in the family of a model, whose guards are not theirs. */
        if (plan->variant->borrowed)
            return SHUNT_OK;

        shunt_status status = graph_is_deferred(graph) ? shunt_graph_status(graph)
                                                       : shape_check_guards(plan->shape, 0);

        if (status == SHUNT_OK && search->fixed.measured && !search->fixed.shape)
            status = fail(SHUNT_ERROR_ARGUMENT, "the sizes that the run computes do not suit it");
        if (status == SHUNT_OK)
            return status;
        TRY(fix_more(search, status));
    }
}

shunt_status plan_choose_variant(shunt_session *session, struct plan *plan)
{
    struct search search = {.session = session, .plan = plan, .fixed.measured = session->given};

    search.fixed.values =
        arena_array(&plan->arena, session->model->input_count, sizeof *search.fixed.values);
    if (!search.fixed.values)
        return fail_memory();
    plan->variant = variant_retain(session->model->general);
    if (session->relevant) {
        TRY(shape_create(plan->variant->graph, &plan->shape));
        memcpy(plan->shape->values, session->given->values, plan->shape->count * sizeof(int64_t));
        return SHUNT_OK;
    }

    const shunt_status status = search_variant(&search);

    free((void *)search.fixed.shape);
    variant_release(search.shape_owner);
    return status;
}
