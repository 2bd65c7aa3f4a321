/* Which nodes the precision pass lowers. */
#ifndef SHUNT_CORE_PRECISION_H
#define SHUNT_CORE_PRECISION_H

#include "graph/passes/rewrite.h"

/* `dtypes` has an entry per node: SHUNT_F16 or SHUNT_BF16 where the user permits it, else
 * SHUNT_F32. Sets back to SHUNT_F32 those that would come to harm, or gain nothing. */
shunt_status precision_choose(const shunt_graph *graph, shunt_dtype *dtypes);

/* Whether the operand is an attention's mask, whose dtype need not be the others'. */
bool precision_is_mask(const shunt_node *node, size_t operand);

#endif
