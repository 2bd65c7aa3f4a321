/* Independent jobs, such as compiling kernels, on all of the host's cores. */
#ifndef SHUNT_KIT_PARALLEL_H
#define SHUNT_KIT_PARALLEL_H

#include "program.h"

/* Calls `job` for each index below `count`, and reports progress as `stage`. The first failure
 * stops the jobs that have not begun, and is returned with its message. */
shunt_status kit_parallel(const shunt_scope *scope, const char *stage, size_t count,
                          shunt_status (*job)(void *user, size_t index), void *user);

#endif
