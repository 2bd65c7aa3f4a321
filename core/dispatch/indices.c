/* The host checks the indices that it holds for a device's gather or scatter. Unlike an alarm, this
 * names the node and the index, and stops the run before it changes any state. */
#include "dispatch/plan.h"

#include <inttypes.h>
#include <string.h>

const shunt_value *indices_source(const shunt_value *indices)
{
    const shunt_node *node = indices->info.producer;
    const shunt_op op = node ? node->info.op : SHUNT_OP_CUSTOM;

    if (op == SHUNT_OP_RESHAPE || op == SHUNT_OP_TRANSPOSE || op == SHUNT_OP_BROADCAST ||
        (op == SHUNT_OP_CAST && node->info.inputs[0]->info.dtype == SHUNT_I32))
        return node->info.inputs[0];
    return NULL;
}

shunt_status indices_check(const struct index_check *check, const shunt_shape *shape)
{
    const shunt_node_info *node = &check->node->info;
    const shunt_value_info *result = &node->outputs[0]->info;
    const shunt_value_info *indices = &node->inputs[1]->info;
    const shunt_dim axis = node->op == SHUNT_OP_GATHER ? node_int(check->node, "axis") : 0;
    const int64_t length = dim_value(shape, node->inputs[0]->info.dims[axis]);
    const size_t size = shunt_dtype_size(check->slot->value->info.dtype);

    for (size_t i = 0; i < result->rank + indices->rank; i++)
        if (!dim_value(shape, i < result->rank ? result->dims[i] : indices->dims[i - result->rank]))
            return SHUNT_OK;

    const char *data = host_address(slot_buffer(check->slot));

    for (uint64_t at = 0; at < check->slot->bytes; at += size) {
        int32_t narrow;
        int64_t index;

        if (size == sizeof narrow) {
            memcpy(&narrow, data + at, sizeof narrow);
            index = narrow;
        } else {
            memcpy(&index, data + at, sizeof index);
        }
        if (index < -length || index >= length)
            return fail(SHUNT_ERROR_ARGUMENT,
                        "%s node '%s': index %" PRId64
                        " is out of range for an axis of length %" PRId64,
                        node->type, node->name, index, length);
    }
    return SHUNT_OK;
}
