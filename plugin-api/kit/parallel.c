#include "parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HELPERS = 31 };

struct pool {
    const shunt_scope *scope;
    const char *stage;
    size_t count;
    shunt_status (*job)(void *user, size_t index);
    void *user;
    atomic_size_t next;
    atomic_size_t done;
    atomic_flag failed;
    shunt_status status;
    char *message;
};

static void *work(void *shared)
{
    struct pool *pool = shared;

    for (size_t i = pool->next++; i < pool->count; i = pool->next++) {
        const shunt_status status = pool->job(pool->user, i);

        if (status != SHUNT_OK && !atomic_flag_test_and_set(&pool->failed)) {
            pool->next = pool->count;
            pool->status = status;
            pool->message = strdup(kit_host->message());
        }
        kit_host->progress(pool->scope, pool->stage, ++pool->done, pool->count);
    }
    return NULL;
}

/* The calling thread works too, so a thread that cannot be started only costs time. */
shunt_status kit_parallel(const shunt_scope *scope, const char *stage, size_t count,
                          shunt_status (*job)(void *user, size_t index), void *user)
{
    struct pool pool = {scope, stage, count, job, user, .failed = ATOMIC_FLAG_INIT};
    pthread_t threads[MOST_HELPERS];
    size_t started = 0;
    cpu_set_t cores;
    const size_t wanted = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;

    while (started + 1 < wanted && started + 1 < count && started < MOST_HELPERS &&
           pthread_create(&threads[started], NULL, work, &pool) == 0)
        started++;
    work(&pool);
    while (started)
        pthread_join(threads[--started], NULL);
    if (pool.status != SHUNT_OK)
        kit_host->fail(pool.status, "%s", pool.message ? pool.message : "memory ran out");
    free(pool.message);
    return pool.status;
}
