#include "walk.h"

#include "build.h"
#include "call.h"
#include "custom.h"
#include "names.h"
#include "tensor.h"

/* One inlining of a graph. */
struct frame {
    const struct graph *graph;
    struct frame *outer; /* whose names a branch sees */
    value *values;       /* by definition; NULL for a function's absent operand */
    int64_t opset;
    unsigned depth;
    struct attributes arguments; /* of the call to the enclosing function */
    struct attributes defaults;
};

static value *slot_of(const struct frame *frame, const char *name)
{
    const struct definition *definition = names_find(frame->graph->definitions, name);

    return &frame->values[definition->index];
}

/* An initializer becomes a constant when it is first read, so one that nothing reads is free. */
static value value_named(struct onnx *onnx, const struct frame *frame, const char *name)
{
    if (!*name)
        return NULL;
    for (; frame; frame = frame->outer) {
        const struct definition *definition = names_find(frame->graph->definitions, name);

        if (!definition)
            continue;

        value *slot = &frame->values[definition->index];

        if (!*slot && definition->initializer.data)
            *slot = tensor_constant(onnx, name, definition->initializer);
        return *slot;
    }
    malformed(onnx, "nothing defines the value '%s'", name);
}

static struct attributes resolve_attributes(struct onnx *onnx, const struct frame *frame,
                                            struct attributes written)
{
    struct attributes resolved = {0, allocate(onnx, written.count, sizeof *written.at)};

    for (size_t i = 0; i < written.count; i++) {
        const struct attribute *attribute = &written.at[i];
        const char *reference = attribute->reference;

        if (*reference) {
            attribute = find_attribute(frame->arguments, reference);
            if (!attribute)
                attribute = find_attribute(frame->defaults, reference);
        }
        if (attribute) {
            resolved.at[resolved.count] = *attribute;
            resolved.at[resolved.count++].name = written.at[i].name;
        }
    }
    return resolved;
}

static void translate_nodes(struct onnx *onnx, struct frame *frame);

static void open_frame(struct onnx *onnx, struct frame *frame, const struct graph *graph)
{
    frame->graph = graph;
    frame->values = allocate(onnx, graph->definition_count, sizeof *frame->values);
    frame->depth = onnx->call ? onnx->call->frame->depth + 1 : 0;
    if (frame->depth > NESTING_LIMIT)
        malformed(onnx, "a function calls itself, or calls are nested more than %d deep",
                  NESTING_LIMIT);
}

static void inline_frame(struct onnx *onnx, struct frame *frame)
{
    const struct texts outputs = frame->graph->outputs;

    translate_nodes(onnx, frame);
    for (size_t i = 0; i < outputs.count; i++)
        set_result(onnx, i, value_named(onnx, frame, outputs.at[i]));
}

value inline_branch(struct onnx *onnx, const struct graph *branch)
{
    struct frame frame = *onnx->call->frame;

    frame.outer = onnx->call->frame;
    open_frame(onnx, &frame, branch);
    inline_frame(onnx, &frame);
    return wants_result(onnx, 0) ? onnx->call->outputs[0] : NULL;
}

static void inline_function(struct onnx *onnx, const struct function *function)
{
    const struct texts inputs = function->body.inputs;
    struct frame frame = {.opset = function->opset,
                          .arguments = onnx->call->attributes,
                          .defaults = function->defaults};

    open_frame(onnx, &frame, &function->body);
    if (operand_count(onnx) > inputs.count)
        expect_count(onnx, "inputs", operand_count(onnx), inputs.count);
    for (size_t i = 0; i < inputs.count; i++)
        if (*inputs.at[i])
            *slot_of(&frame, inputs.at[i]) = optional_operand(onnx, i);
    inline_frame(onnx, &frame);
}

static void translate_call(struct onnx *onnx, struct call *call)
{
    const struct translation *row = names_find(onnx->translations, call->node->qualified_type);
    const struct function *function = names_find(onnx->functions, call->node->function_key);

    if (row && call->opset < 1)
        malformed(onnx, "the model imports no opset of ai.onnx");
    if (row) {
        call->variant = row->variant;
        set_result(onnx, 0, row->translate(onnx));
    } else if (function) {
        inline_function(onnx, function);
    } else {
        translate_custom(onnx);
    }
}

static void translate_node(struct onnx *onnx, struct frame *frame, const struct node *node)
{
    struct call *caller = onnx->call;
    struct call call = {
        .node = node,
        .frame = frame,
        .opset = frame->opset,
        .inputs = allocate(onnx, node->inputs.count, sizeof(value)),
        .outputs = allocate(onnx, node->outputs.count, sizeof(value)),
        .attributes = resolve_attributes(onnx, frame, node->attributes),
    };

    onnx->call = &call;
    if (!onnx->nodes_allowed--)
        unsupported(onnx, "the model's functions expand to too many nodes for a file of its size");
    for (size_t i = 0; i < node->inputs.count; i++)
        call.inputs[i] = value_named(onnx, frame, node->inputs.at[i]);
    translate_call(onnx, &call);
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (!wants_result(onnx, i))
            continue;
        if (!call.outputs[i])
            unsupported(onnx, "its output %zu is not supported", i);
        *slot_of(frame, node->outputs.at[i]) = call.outputs[i];
    }
    onnx->call = caller;
}

static void translate_nodes(struct onnx *onnx, struct frame *frame)
{
    for (size_t i = 0; i < frame->graph->node_count; i++)
        translate_node(onnx, frame, frame->graph->order[i]);
}

void translate_model(struct onnx *onnx, const struct graph *graph, int64_t opset)
{
    struct frame frame = {.opset = opset};

    open_frame(onnx, &frame, graph);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.at[i];
        const struct definition *definition = names_find(graph->definitions, name);

        if (!definition->initializer.data)
            frame.values[definition->index] = typed_input(onnx, name, graph->input_types.at[i]);
    }
    translate_nodes(onnx, &frame);
    if (!graph->outputs.count)
        malformed(onnx, "the graph has no outputs");
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const char *name = graph->outputs.at[i];
        const shunt_status status =
            onnx->host->graph_output(onnx->graph, name, value_named(onnx, &frame, name));

        if (status)
            give_up(onnx, status);
    }
}
