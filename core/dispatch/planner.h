/* Lays blocks out in one arena by their lifetimes. */
#ifndef SHUNT_CORE_PLANNER_H
#define SHUNT_CORE_PLANNER_H

#include <shunt/plugin.h>

/* Gives each block an offset that is a multiple of SHUNT_ALIGNMENT, such that no two overlap while
 * both are live. */
shunt_status plan_memory(shunt_block *blocks, size_t count, uint64_t *total_bytes);

#endif
