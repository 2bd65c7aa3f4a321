#include "dispatch/plan.h"

#include "dispatch/planner.h"

#include <stdlib.h>

/* What is known of one value while the steps are laid down. */
struct holding {
    struct slot *slots;            /* its dense copies so far */
    const struct binding *strided; /* the input that it has yet to be gathered from */
    struct binding *target;        /* a bound output that a segment may write directly */
    struct state *state;           /* likewise, the state that it becomes */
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
    struct slot slot = {.base = &lane->arena,
                        .bytes = bytes,
                        .lane = lane,
                        .value = value,
                        .first = plan->step_count,
                        .last = plan->step_count,
                        .previous = plan->latest_slot};

    if (value && plan->longest)
        TRY(shape_value_bytes(plan->longest, value, &slot.room));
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

static const struct update *update_of(const struct builder *builder, const struct state *state)
{
    return &builder->plan->variant->updates[state - builder->session->states];
}

/* The state's memory that a run writes. */
static const struct store *written_store(const struct builder *builder, const struct state *state)
{
    return update_is_in_place(update_of(builder, state)) ? &state->now : &state->next;
}

static shunt_status state_slot(struct plan *plan, const struct state *state,
                               const struct store *store, const shunt_value *value,
                               struct slot **result)
{
    struct slot slot = {.base = &store->buffer, .lane = state->lane, .value = value};

    TRY(shape_value_bytes(plan->shape, value, &slot.bytes));
    if (!slot.bytes && store == &state->now)
        return new_slot(plan, state->lane, 0, value, result);
    *result = arena_copy(&plan->arena, &slot, 1, sizeof slot);
    return *result ? SHUNT_OK : fail_memory();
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
    if (!to->bytes && !plan->longest)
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

shunt_status step_bind(shunt_session *session, struct step *step, const shunt_shape *shape)
{
    const struct device *device = step->segment->candidate->device;
    const shunt_status status = device->plugin->backend->bind(
        step->segment->program, shape, &step->binding, &step->slots[step->slot_count - 1]->bytes);

    context_count(session->model->context, SHUNT_COUNT_BINDS, 1);
    if (status != SHUNT_OK)
        step->binding = NULL;
    return device_result(device, status, "prepare a segment for these shapes");
}

void step_unbind(struct step *step)
{
    /* Releasing a NULL binding would release the program. */
    if (step->binding)
        step->segment->scope.plugin->backend->release(step->segment->program, step->binding);
    step->binding = NULL;
}

/* `slots` holds the inputs and outputs, and has room for the scratch block. */
static shunt_status add_segment(struct builder *builder, const struct segment *segment,
                                const shunt_shape *shape, struct lane *lane, struct slot **slots)
{
    struct plan *plan = builder->plan;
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
                                                .outputs = buffers + info->input_count,
                                                .poll = session_check_time,
                                                .run = builder->session}}));

    struct step *step = &plan->steps[plan->step_count - 1];
    struct slot *scratch = slots[count - 1];

    if (!plan->longest)
        return step_bind(builder->session, step, shape);
    TRY(step_bind(builder->session, step, plan->longest));
    /* A backend that binds each step anew may lay a shorter one out less tightly. */
    scratch->room =
        scratch->bytes + (segment->scope.plugin->backend->resize ? 0 : scratch->bytes / 8);
    return step_resize(builder->session, plan, step, true);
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
        if ((*result)->lane == lane && (owned ? slot_in_arena(*result) : !(*result)->unfit))
            return SHUNT_OK;
    TRY(find_source(builder, value, lane, &source));
    TRY(new_slot(builder->plan, lane, source->bytes, value, result));
    hold(builder, *result);
    return add_one_copy(builder->plan, *result, source);
}

/* The input that an output of the segment updates in place, among its slots, or NULL. */
static struct slot *updated_input(const struct segment *segment, size_t output, struct slot **slots)
{
    const shunt_graph_info *info = &segment->piece.graph->info;
    const shunt_node_info *node = &info->outputs[output]->info.producer->info;

    for (size_t i = 0; node->op == SHUNT_OP_CACHE_UPDATE && i < info->input_count; i++)
        if (info->inputs[i] == node->inputs[0])
            return slots[i];
    return NULL;
}

/* Where a segment writes a value. With `updated`, that memory must first hold the same elements. */
static shunt_status place_result(struct builder *builder, const shunt_value *value,
                                 struct lane *lane, struct slot *updated, struct slot **slot)
{
    struct plan *plan = builder->plan;
    const struct holding *holding = &builder->holdings[value->info.index];
    const struct state *state = holding->state;
    const struct store *store = state ? written_store(builder, state) : NULL;
    uint64_t bytes;

    TRY(shape_value_bytes(plan->shape, value, &bytes));
    if (state && state->lane == lane &&
        (store == &state->next || (updated && updated->base == &store->buffer)))
        TRY(state_slot(plan, state, store, value, slot));
    else if (holding->target && holding->target->lane == lane)
        TRY(bound_slot(plan, holding->target, value, slot));
    else
        TRY(new_slot(plan, lane, bytes, value, slot));
    hold(builder, *slot);
    if (!updated || (!slot_in_arena(updated) && updated->base == (*slot)->base))
        return SHUNT_OK;
    return add_one_copy(plan, *slot, updated);
}

/* Has the latest step, a segment on a device, check a node's indices: on the host if it holds them,
 * and otherwise by an alarm. */
static shunt_status add_index_check(struct builder *builder, const shunt_node *node)
{
    struct plan *plan = builder->plan;
    struct step *step = &plan->steps[plan->step_count - 1];
    struct slot *slot = NULL;

    for (const shunt_value *value = node->info.inputs[1]; value && !slot;
         value = indices_source(value)) {
        if (value->info.data)
            TRY(materialise(builder, value));
        slot = builder->holdings[value->info.index].slots;
        while (slot && (slot->lane->place || slot->downloaded))
            slot = slot->sibling;
    }
    if (!slot) {
        TRY(lane_watch(step->lane));
        step->launch.alarm = step->lane->alarm;
        return SHUNT_OK;
    }

    const struct index_check check = {node, slot, step->checks};

    if (slot->value->info.data && !plan->longest)
        return indices_check(&check, plan->shape);
    slot->last = plan->step_count - 1;
    step->checks = arena_copy(&plan->arena, &check, 1, sizeof check);
    return step->checks ? SHUNT_OK : fail_memory();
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
    for (size_t i = 0; i < piece->graph->info.value_count; i++)
        TRY(value_check_limits(piece->graph->info.values[i], plan->shape));
    TRY(lane_get(&builder->session->lanes, device_place(segment->candidate->device), &lane));
    for (size_t i = 0; i < piece->input_count; i++)
        TRY(fetch(builder, piece->inputs[i], lane, false, &slots[i]));
    for (size_t i = 0; i < piece->output_count; i++)
        TRY(place_result(builder, piece->outputs[i], lane, updated_input(segment, i, slots),
                         &slots[piece->input_count + i]));
    TRY(add_segment(builder, segment, plan->shape, lane, slots));
    for (size_t i = 0; lane->place && i < piece->node_count; i++)
        if (piece->nodes[i]->info.op == SHUNT_OP_GATHER ||
            piece->nodes[i]->info.op == SHUNT_OP_SCATTER)
            TRY(add_index_check(builder, piece->nodes[i]));
    return SHUNT_OK;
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
    } else if (binding->state) {
        TRY(state_slot(plan, binding->state, &binding->state->now, value, &slot));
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

shunt_status plan_size_output(const shunt_session *session, struct plan *plan, size_t index)
{
    const struct binding *binding = &session->outputs[index];
    const shunt_tensor *tensor = &binding->tensor;
    const shunt_value_info *value = &plan->variant->graph->info.outputs[index]->info;
    int64_t *dims = plan->result_dims[index];
    bool fits = tensor->dtype == value->dtype && tensor->rank == value->rank;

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
    return SHUNT_OK;
}

/* The state that an output becomes, or NULL. */
static struct state *written_state(const struct builder *builder, size_t index)
{
    struct state *state = state_of(builder->session, &builder->session->outputs[index]);

    return state && update_of(builder, state)->kind != UPDATE_KEEP ? state : NULL;
}

static shunt_status expect_output(struct builder *builder, size_t index)
{
    struct plan *plan = builder->plan;
    struct binding *binding = &builder->session->outputs[index];
    const shunt_value_info *value = &plan->variant->graph->info.outputs[index]->info;

    if (!(plan->result_dims[index] = arena_array(&plan->arena, value->rank, sizeof(int64_t))))
        return fail_memory();
    if (binding->lane && !binding->staged && !binding->layout.strided)
        builder->holdings[value->index].target = binding;
    if (written_state(builder, index))
        builder->holdings[value->index].state = binding->state;
    return plan_size_output(builder->session, plan, index);
}

/* Copies the output to the state, unless its segment wrote it there. */
static shunt_status write_state(struct builder *builder, size_t index)
{
    const struct state *state = builder->session->outputs[index].state;
    const struct store *store = written_store(builder, state);
    const shunt_value *value = builder->plan->variant->graph->info.outputs[index];
    struct slot *source;
    struct slot *target;

    TRY(materialise(builder, value));
    if (builder->holdings[value->info.index].slots->base == &store->buffer)
        return SHUNT_OK;
    TRY(find_source(builder, value, state->lane, &source));
    TRY(state_slot(builder->plan, state, store, value, &target));
    return add_one_copy(builder->plan, target, source);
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
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): secure_output gave it a slot */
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
        if (!state_of(session, &session->outputs[i]))
            TRY(secure_output(builder, i, overlap));
    for (size_t i = 0; i < count; i++)
        if (written_state(builder, i))
            TRY(write_state(builder, i));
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
    for (struct slot *slot = plan->latest_slot; slot; slot = slot->previous) {
        slot->room = slot->room > slot->bytes ? slot->room : slot->bytes;
        if (slot->lane == lane)
            *block++ = (shunt_block){slot->room, slot->first, slot->last, 0};
    }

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

static shunt_status fill_plan(shunt_session *session, struct plan *plan, bool may_stretch)
{
    const size_t output_count = session->model->output_count;
    struct builder builder = {.session = session, .plan = plan};

    TRY(states_start(session));
    TRY(plan_choose_variant(session, plan));
    TRY(states_reserve(session, plan));
    /* The variant may have made more inputs decisive, and may ask more of their alignment. */
    if (plan->variant->host_alignment > session->host_alignment)
        session->host_alignment = plan->variant->host_alignment;
    TRY(bindings_digest(session));
    plan->key_count = session->key_count;
    plan->key = arena_copy(&plan->arena, session->key, session->key_count, sizeof *plan->key);
    if (may_stretch)
        TRY(plan_stretch(session, plan));
    plan->results = arena_array(&plan->arena, output_count, sizeof *plan->results);
    plan->result_dims = arena_array(&plan->arena, output_count, sizeof *plan->result_dims);
    builder.holdings = calloc(plan->variant->graph->info.value_count + 1, sizeof *builder.holdings);

    const shunt_status status =
        builder.holdings && !plan->arena.exhausted ? add_steps(&builder) : fail_memory();

    free(builder.holdings);
    return status;
}

static shunt_status create(shunt_session *session, bool may_stretch, struct plan **result)
{
    struct plan *plan = calloc(1, sizeof *plan);

    if (!plan)
        return fail_memory();

    const shunt_status status = fill_plan(session, plan, may_stretch);
    const bool stretched = plan->longest;

    if (status == SHUNT_OK) {
        *result = plan;
        return status;
    }
    plan_destroy(plan);
    /* The longest shape may be past a backend's limits, while this one is not. */
    return stretched ? create(session, false, result) : status;
}

shunt_status plan_create(shunt_session *session, struct plan **result)
{
    return create(session, true, result);
}

void plan_destroy(struct plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++)
        step_unbind(&plan->steps[i]);
    free(plan->longest);
    free(plan->shape);
    variant_release(plan->variant);
    arena_clear(&plan->arena);
    free(plan);
}
