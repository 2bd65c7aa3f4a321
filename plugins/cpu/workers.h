/* A pool of threads that helps its callers through numbered tasks. */
#ifndef SHUNT_CPU_WORKERS_H
#define SHUNT_CPU_WORKERS_H

#include <shunt/types.h>

struct cpu_workers;

/* The tasks that one thread takes from one call. */
struct cpu_share;

/* Takes tasks until there are none. `thread` is below the pool's size, and is 0 for the caller. */
typedef void cpu_work_fn(void *user, size_t thread, struct cpu_share *share);

/* `threads` counts the caller. */
shunt_status cpu_workers_create(size_t threads, struct cpu_workers **created);
void cpu_workers_destroy(struct cpu_workers *workers);

/* Returns when every task is done. Any number of threads may call it at once: the pool helps one
 * of them, and the others work alone, as does one that gives no pool. */
void cpu_workers_run(struct cpu_workers *workers, int64_t tasks, cpu_work_fn *work, void *user);

bool cpu_share_take(struct cpu_share *share, int64_t *task);

#endif
