#include "dispatch/plan.h"

#include "dispatch/planner.h"

#include <stdlib.h>

/* What is known of one value while the steps are laid down. */
struct holding {
    struct slot *slots;            /* its dense copies so far */
    const struct binding *strided; /* the input that it has yet to be gathered from */
    struct binding *target;        /* a bound output that a segment may write directly */
};

struct builder {
    shunt_session *session;
    struct plan *plan;
    struct holding *holdings; /* by value */
};

/* A slot in the lane's arena, which is live from the next step. */
static shunt_status new_slot(struct plan *plan, struct lane *lane, uint64_t bytes,
                             const shunt_value *value, struct slot **result)
{
    const struct slot slot = {.base = &lane->arena,
                              .bytes = bytes,
                              .lane = lane,
                              .value = value,
                              .first = plan->step_count,
                              .last = plan->step_count,
                              .previous = plan->latest_slot};

    if (!(*result = arena_copy(&plan->arena, &slot, 1, sizeof slot)))
        return fail_memory();
    plan->latest_slot = *result;
    return SHUNT_OK;
}

/* A slot for all the memory that a binding covers. An empty one may have no memory at all. */
static shunt_status bound_slot(struct plan *plan, const struct binding *binding,
                               const shunt_value *value, struct slot **result)
{
    const struct slot slot = {.base = &binding->buffer,
                              .bytes = binding->skew + binding->layout.span,
                              .lane = binding->lane,
                              .value = value,
                              .unfit = binding->staged};

    if (!slot.bytes)
        return new_slot(plan, binding->lane, 0, value, result);
    *result = arena_copy(&plan->arena, &slot, 1, sizeof slot);
    return *result ? SHUNT_OK : fail_memory();
}

static bool in_arena(const struct slot *slot)
{
    return slot->base == &slot->lane->arena;
}

static void hold(struct builder *builder, struct slot *slot)
{
    struct slot **link = &builder->holdings[slot->value->info.index].slots;

    while (*link)
        link = &(*link)->sibling;
    *link = slot;
}

static shunt_status add_step(struct plan *plan, struct step step)
{
    struct step *steps = arena_grow(&plan->arena, plan->steps, plan->step_count, sizeof step);

    if (!steps)
        return fail_memory();
    plan->steps = steps;
    steps[plan->step_count++] = step;
    return SHUNT_OK;
}

static shunt_status add_one_copy(struct plan *plan, struct slot *to, struct slot *from)
{
    if (!to->bytes)
        return SHUNT_OK;
    from->last = to->last = plan->step_count;
    to->downloaded = from->lane->place && !to->lane->place;
    return add_step(plan, (struct step){.kind = STEP_COPY,
                                        .lane = to->lane->place ? to->lane : from->lane,
                                        .to = to,
                                        .from = from});
}

static bool can_reach(const struct lane *to, const struct lane *from)
{
    return !to->place || !from->place || to == from ||
           (to->place->driver == from->place->driver && to->place->memory->copy_peer);
}

/* The copy of a value from which the lane is best served, making one on the host if none can be
 * reached. */
static shunt_status find_source(struct builder *builder, const shunt_value *value,
                                const struct lane *lane, struct slot **result)
{
    struct slot *slots = builder->holdings[value->info.index].slots;
    const uint64_t bytes = slots->bytes;

    *result = NULL;
    for (struct slot *slot = slots; slot; slot = slot->sibling) {
        if (slot->lane == lane || (!*result && can_reach(lane, slot->lane)))
            *result = slot;
    }
    if (*result)
        return SHUNT_OK;
    TRY(new_slot(builder->plan, &builder->session->lanes.host, bytes, value, result));
    hold(builder, *result);
    return add_one_copy(builder->plan, *result, slots);
}

/* `slots` holds the inputs and outputs, and has room for the scratch block. */
static shunt_status add_segment(struct builder *builder, const struct segment *segment,
                                const shunt_shape *shape, struct lane *lane, struct slot **slots)
{
    struct plan *plan = builder->plan;
    const struct device *device = segment->candidate->device;
    const shunt_graph_info *info = &segment->piece.graph->info;
    const size_t count = info->input_count + info->output_count + 1;
    shunt_buffer *buffers = arena_array(&plan->arena, count, sizeof *buffers);

    if (!buffers)
        return fail_memory();
    TRY(new_slot(plan, lane, 0, NULL, &slots[count - 1]));
    for (size_t i = 0; i < count; i++)
        slots[i]->last = plan->step_count;
    TRY(add_step(plan, (struct step){.kind = STEP_SEGMENT,
                                     .lane = lane,
                                     .segment = segment,
                                     .slot_count = count,
                                     .slots = slots,
                                     .buffers = buffers,
                                     .launch = {.size = sizeof(shunt_launch),
                                                .inputs = buffers,
                                                .outputs = buffers + info->input_count}}));
    context_count(builder->session->model->context, SHUNT_COUNT_BINDS, 1);

    const shunt_status status = device->plugin->backend->bind(
        segment->program, shape, &plan->steps[plan->step_count - 1].binding,
        &slots[count - 1]->bytes);

    plan->step_count -= status != SHUNT_OK;
    return device_result(device, status, "prepare a segment for these shapes");
}

/* Gathers a strided input into `dense`, or scatters `dense` into a strided output. */
static shunt_status add_restride(struct builder *builder, const struct binding *binding,
                                 struct slot *dense)
{
    struct plan *plan = builder->plan;
    struct slot **slots = arena_array(&plan->arena, 4, sizeof *slots);
    const struct segment *segment;
    struct slot *written;
    shunt_shape *shape;

    dense->last = plan->step_count;
    if (!binding->lane->place)
        return add_step(plan, (struct step){.kind = binding->is_output ? STEP_SCATTER : STEP_GATHER,
                                            .lane = binding->lane,
                                            .to = dense,
                                            .from = dense,
                                            .strided = binding});
    if (!slots)
        return fail_memory();
    slots[1] = dense;
    TRY(bound_slot(plan, binding, dense->value, &slots[0]));
    if (binding->is_output)
        TRY(new_slot(plan, binding->lane, slots[0]->bytes, dense->value, &slots[2]));
    TRY(restrider_get(builder->session, binding, &segment, &shape));

    const shunt_status status = add_segment(builder, segment, shape, binding->lane, slots);

    free(shape);
    if (status != SHUNT_OK || !binding->is_output)
        return status;
    TRY(bound_slot(plan, binding, dense->value, &written));
    TRY(add_one_copy(plan, written, slots[2]));
    plan->steps[plan->step_count - 1].skipped = binding->skew;
    return SHUNT_OK;
}

/* Makes sure that the value has some dense copy. */
static shunt_status materialise(struct builder *builder, const shunt_value *value)
{
    struct plan *plan = builder->plan;
    const struct holding *holding = &builder->holdings[value->info.index];
    struct slot *slot;

    if (holding->slots)
        return SHUNT_OK;
    if (holding->strided) {
        TRY(new_slot(plan, holding->strided->lane, holding->strided->layout.bytes, value, &slot));
        hold(builder, slot);
        return add_restride(builder, holding->strided, slot);
    }

    const shunt_buffer constant = {(void *)value->info.data, 0};

    slot = arena_array(&plan->arena, 1, sizeof *slot);
    if (!slot || !(slot->base = arena_copy(&plan->arena, &constant, 1, sizeof constant)))
        return fail_memory();
    slot->lane = &builder->session->lanes.host;
    slot->value = value;
    slot->unfit = true;
    hold(builder, slot);
    return shape_value_bytes(plan->shape, value, &slot->bytes);
}

/* A copy of the value that the lane's segments can read; with `owned`, one in its arena. */
static shunt_status fetch(struct builder *builder, const shunt_value *value, struct lane *lane,
                          bool owned, struct slot **result)
{
    struct slot *source;

    TRY(materialise(builder, value));
    for (*result = builder->holdings[value->info.index].slots; *result;
         *result = (*result)->sibling)
        if ((*result)->lane == lane && (owned ? in_arena(*result) : !(*result)->unfit))
            return SHUNT_OK;
    TRY(find_source(builder, value, lane, &source));
    TRY(new_slot(builder->plan, lane, source->bytes, value, result));
    hold(builder, *result);
    return add_one_copy(builder->plan, *result, source);
}

static shunt_status plan_segment(struct builder *builder, const struct segment *segment)
{
    struct plan *plan = builder->plan;
    const struct piece *piece = &segment->piece;
    struct slot **slots =
        arena_array(&plan->arena, piece->input_count + piece->output_count + 1, sizeof *slots);
    struct lane *lane;

    if (!slots)
        return fail_memory();
    TRY(lane_get(&builder->session->lanes, device_place(segment->candidate->device), &lane));
    for (size_t i = 0; i < piece->input_count; i++)
        TRY(fetch(builder, piece->inputs[i], lane, false, &slots[i]));
    for (size_t i = 0; i < piece->output_count; i++) {
        const shunt_value *value = piece->outputs[i];
        const struct binding *target = builder->holdings[value->info.index].target;
        struct slot **slot = &slots[piece->input_count + i];
        uint64_t bytes;

        TRY(shape_value_bytes(plan->shape, value, &bytes));
        if (target && target->lane == lane)
            TRY(bound_slot(plan, target, value, slot));
        else
            TRY(new_slot(plan, lane, bytes, value, slot));
        hold(builder, *slot);
    }
    return add_segment(builder, segment, plan->shape, lane, slots);
}

static shunt_status plan_input(struct builder *builder, size_t index)
{
    struct plan *plan = builder->plan;
    const struct binding *binding = &builder->session->inputs[index];
    const shunt_value *value = plan->variant->graph->info.inputs[index];
    struct slot *slot;
    struct lane *lane;
    uint64_t bytes;

    if (binding->lane && binding->layout.strided) {
        builder->holdings[value->info.index].strided = binding;
        return SHUNT_OK;
    }
    if (binding->lane) {
        TRY(bound_slot(plan, binding, value, &slot));
    } else {
        TRY(lane_get(&builder->session->lanes, plan->variant->input_places[index], &lane));
        TRY(shape_value_bytes(plan->shape, value, &bytes));
        if (!(slot = arena_array(&plan->arena, 1, sizeof *slot)))
            return fail_memory();
        *slot = (struct slot){.bytes = bytes, .lane = lane, .value = value};
    }
    hold(builder, slot);
    return SHUNT_OK;
}

/* Works out an output's dims, and checks a bound one against them. */
static shunt_status expect_output(struct builder *builder, size_t index)
{
    struct plan *plan = builder->plan;
    struct binding *binding = &builder->session->outputs[index];
    const shunt_tensor *tensor = &binding->tensor;
    const shunt_value_info *value = &plan->variant->graph->info.outputs[index]->info;
    int64_t *dims = arena_array(&plan->arena, value->rank, sizeof *dims);
    bool fits = tensor->dtype == value->dtype && tensor->rank == value->rank;

    if (!dims)
        return fail_memory();
    plan->result_dims[index] = dims;
    for (size_t axis = 0; axis < value->rank; axis++) {
        dims[axis] = dim_value(plan->shape, value->dims[axis]);
        fits = fits && tensor->dims[axis] == dims[axis];
    }
    if (binding->lane && !fits)
        return fail(SHUNT_ERROR_ARGUMENT,
                    "output \"%s\" is bound as %s %s, but this run gives %s %s",
                    binding->port->name, shunt_dtype_name(tensor->dtype),
                    sizes_text(&plan->arena, tensor->rank, tensor->dims),
                    shunt_dtype_name(value->dtype), sizes_text(&plan->arena, value->rank, dims));
    if (binding->lane && !binding->staged && !binding->layout.strided)
        builder->holdings[value->index].target = binding;
    return SHUNT_OK;
}

/* Reads all that the output needs from the inputs, before any output overwrites one of them. */
static shunt_status secure_output(struct builder *builder, size_t index, bool overlap)
{
    const struct binding *binding = &builder->session->outputs[index];
    const shunt_value *value = builder->plan->variant->graph->info.outputs[index];
    struct lane *lane = binding->lane;
    struct slot *slot;

    if (lane && !(overlap && value->is_input))
        return materialise(builder, value);
    if (!lane)
        TRY(lane_get(&builder->session->lanes, builder->plan->variant->output_places[index],
                     &lane));
    TRY(fetch(builder, value, lane, true, &slot));
    builder->plan->results[index] = slot;
    return SHUNT_OK;
}

static shunt_status write_output(struct builder *builder, size_t index)
{
    const struct binding *binding = &builder->session->outputs[index];
    const shunt_value *value = builder->plan->variant->graph->info.outputs[index];
    struct slot *source = builder->plan->results[index];
    struct slot *target;

    builder->plan->results[index] = NULL;
    if (binding->layout.strided) {
        if (!source)
            TRY(fetch(builder, value, binding->lane, false, &source));
        return add_restride(builder, binding, source);
    }
    if (builder->holdings[value->info.index].slots->base == &binding->buffer)
        return SHUNT_OK;
    if (!source)
        TRY(find_source(builder, value, binding->lane, &source));
    TRY(bound_slot(builder->plan, binding, value, &target));
    hold(builder, target);
    return add_one_copy(builder->plan, target, source);
}

static shunt_status plan_outputs(struct builder *builder)
{
    const shunt_session *session = builder->session;
    const size_t count = session->model->output_count;
    bool overlap = false;

    for (size_t i = 0; i < count; i++)
        overlap |= session->outputs[i].staged;
    for (size_t i = 0; i < count; i++)
        TRY(secure_output(builder, i, overlap));
    for (size_t i = 0; i < count; i++)
        if (session->outputs[i].lane)
            TRY(write_output(builder, i));
    for (size_t i = 0; i < count; i++)
        if (builder->plan->results[i])
            builder->plan->results[i]->last = SIZE_MAX;
    return SHUNT_OK;
}

/* Gives offsets to the slots in one lane's arena, and notes what the plan asks of that lane. */
static shunt_status lay_out(struct plan *plan, struct lane *lane)
{
    struct demand demand = {lane, 0};
    bool used = false;
    size_t count = 0;

    for (const struct slot *slot = plan->latest_slot; slot; slot = slot->previous)
        count += slot->lane == lane;
    for (size_t i = 0; i < plan->step_count; i++)
        used |= plan->steps[i].lane == lane;
    if (!used && !count)
        return SHUNT_OK;

    shunt_block *blocks = calloc(count + 1, sizeof *blocks);
    shunt_block *block = blocks;

    if (!blocks)
        return fail_memory();
    for (const struct slot *slot = plan->latest_slot; slot; slot = slot->previous)
        if (slot->lane == lane)
            *block++ = (shunt_block){slot->bytes, slot->first, slot->last, 0};

    const shunt_status status = plan_memory(blocks, count, &demand.bytes);

    block = blocks;
    for (struct slot *slot = plan->latest_slot; slot; slot = slot->previous)
        if (slot->lane == lane)
            slot->offset = block++->offset;
    free(blocks);
    TRY(status);
    /* Even an empty tensor gets a real handle. */
    if (count && !demand.bytes)
        demand.bytes = SHUNT_ALIGNMENT;
    plan->demands = arena_grow(&plan->arena, plan->demands, plan->demand_count, sizeof demand);
    if (!plan->demands)
        return fail_memory();
    plan->demands[plan->demand_count++] = demand;
    return SHUNT_OK;
}

static shunt_status add_steps(struct builder *builder)
{
    const shunt_model *model = builder->session->model;
    const struct segments *segments = &builder->plan->variant->segments;

    if (builder->plan->variant->flow)
        return SHUNT_OK;
    for (size_t i = 0; i < model->input_count; i++)
        TRY(plan_input(builder, i));
    for (size_t i = 0; i < model->output_count; i++)
        TRY(expect_output(builder, i));
    for (size_t i = 0; i < segments->count; i++)
        TRY(plan_segment(builder, &segments->items[i]));
    TRY(plan_outputs(builder));
    for (struct lane *lane = &builder->session->lanes.host; lane; lane = lane->next)
        TRY(lay_out(builder->plan, lane));
    return SHUNT_OK;
}

static shunt_status fill_plan(shunt_session *session, struct plan *plan)
{
    const size_t output_count = session->model->output_count;
    struct builder builder = {.session = session, .plan = plan};

    TRY(plan_choose_variant(session, plan));
    /* The variant may have made more inputs decisive, and may ask more of their alignment. */
    if (plan->variant->host_alignment > session->host_alignment)
        session->host_alignment = plan->variant->host_alignment;
    TRY(bindings_digest(session));
    plan->key_count = session->key_count;
    plan->key = arena_copy(&plan->arena, session->key, session->key_count, sizeof *plan->key);
    plan->results = arena_array(&plan->arena, output_count, sizeof *plan->results);
    plan->result_dims = arena_array(&plan->arena, output_count, sizeof *plan->result_dims);
    builder.holdings = calloc(plan->variant->graph->info.value_count + 1, sizeof *builder.holdings);

    const shunt_status status =
        builder.holdings && !plan->arena.exhausted ? add_steps(&builder) : fail_memory();

    free(builder.holdings);
    return status;
}

shunt_status plan_create(shunt_session *session, struct plan **result)
{
    struct plan *plan = calloc(1, sizeof *plan);

    if (!plan)
        return fail_memory();

    const shunt_status status = fill_plan(session, plan);

    if (status == SHUNT_OK)
        *result = plan;
    else
        plan_destroy(plan);
    return status;
}

void plan_destroy(struct plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++) {
        const struct step *step = &plan->steps[i];

        /* Releasing a NULL binding would release the program. */
        if (step->binding)
            step->segment->scope.plugin->backend->release(step->segment->program, step->binding);
    }
    free(plan->shape);
    variant_release(plan->variant);
    arena_clear(&plan->arena);
    free(plan);
}
