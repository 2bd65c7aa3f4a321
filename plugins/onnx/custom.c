#include "custom.h"

#include "build.h"
#include "call.h"

static shunt_attribute custom_attribute(struct onnx *onnx, const struct attribute *attribute)
{
    const int64_t type = wire_integer(onnx, attribute->bytes, ATTRIBUTE_TYPE, 0);

    if (type == HOLDS_INT || type == HOLDS_INTS) {
        const struct list list =
            wire_list(onnx, attribute->bytes, type == HOLDS_INT ? ATTRIBUTE_INT : ATTRIBUTE_INTS);

        return (shunt_attribute)INTS(attribute->name, list);
    }
    if (type == HOLDS_FLOAT || type == HOLDS_FLOATS) {
        const struct floats floats = attribute_floats(
            onnx, attribute, type == HOLDS_FLOAT ? ATTRIBUTE_FLOAT : ATTRIBUTE_FLOATS);

        return (shunt_attribute){attribute->name, SHUNT_ATTRIBUTE_FLOATS, floats.count, floats.at};
    }
    if (type != HOLDS_TEXT)
        unsupported(onnx, "its attribute %s holds neither numbers nor a text", attribute->name);

    const struct bytes text = wire_part(onnx, attribute->bytes, ATTRIBUTE_TEXT);

    return (shunt_attribute){attribute->name, SHUNT_ATTRIBUTE_BYTES, text.size, text.data};
}

void translate_custom(struct onnx *onnx)
{
    const struct call *call = onnx->call;
    shunt_attribute *attributes = allocate(onnx, call->attributes.count, sizeof *attributes);
    const shunt_node_info node = {
        .size = sizeof node,
        .op = SHUNT_OP_CUSTOM,
        .type = call->node->qualified_type,
        .name = call->node->name,
        .input_count = call->node->inputs.count,
        .inputs = call->inputs,
        .attribute_count = call->attributes.count,
        .attributes = attributes,
        .output_count = call->node->outputs.count,
    };

    for (size_t i = 0; i < call->attributes.count; i++)
        attributes[i] = custom_attribute(onnx, &call->attributes.at[i]);
    checked(onnx, onnx->host->graph_node(onnx->graph, &node, call->outputs));
}
