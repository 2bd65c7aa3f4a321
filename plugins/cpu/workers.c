/* Each thread has a queue of neighbouring tasks, so that it tends to read what it wrote in the step
 * before, and takes from the others' queues when its own is empty. A caller waits only for tasks
 * that were taken, and never for a thread to wake. */
#include "workers.h"

#include "kit/program.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Two cache lines, since they are fetched in pairs. */
#define APART 128
#define SPINS_PER_YIELD 256
#define SPIN_NANOSECONDS 500000

struct queue {
    alignas(APART) _Atomic int64_t left;
    int64_t end;
    struct cpu_workers *workers;
    pthread_t thread;
};

struct cpu_workers {
    size_t count;
    size_t started;
    atomic_bool stopping;
    /* These, and a queue's `end`, hold still while any task is taken and not yet reported. */
    cpu_work_fn *work;
    void *user;
    alignas(APART) _Atomic int64_t unfinished;
    alignas(APART) atomic_bool busy;
    atomic_size_t sleepers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct queue queues[];
};

struct cpu_share {
    struct cpu_workers *workers; /* NULL for a caller that works alone */
    size_t thread;
    size_t emptied; /* queues found empty */
    int64_t next;   /* tasks in hand */
    int64_t end;
    int64_t taken;
};

static bool take_from(struct queue *queue, struct cpu_share *share)
{
    if (atomic_load_explicit(&queue->left, memory_order_relaxed) <= 0)
        return false;
    const int64_t left = atomic_fetch_sub(&queue->left, 1);
    if (left <= 0)
        return false;
    share->next = queue->end - left;
    share->end = share->next + 1;
    share->taken++;
    return true;
}

bool cpu_share_take(struct cpu_share *share, int64_t *task)
{
    struct cpu_workers *workers = share->workers;

    while (share->next == share->end) {
        if (!workers || share->emptied == workers->count)
            return false;
        if (!take_from(&workers->queues[(share->thread + share->emptied) % workers->count], share))
            share->emptied++;
    }
    *task = share->next++;
    return true;
}

/* Returns whether it gave up the processor, which matters when threads outnumber free cores. */
static bool spin(unsigned *spins)
{
    if (++*spins % SPINS_PER_YIELD == 0) {
        sched_yield();
        return true;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    return false;
}

static int64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static bool is_wanted(struct queue *queue)
{
    return queue->left > 0 || queue->workers->stopping;
}

static void await_tasks(struct queue *queue)
{
    struct cpu_workers *workers = queue->workers;
    const int64_t start = nanoseconds();
    unsigned spins = 0;

    while (!is_wanted(queue)) {
        if (!spin(&spins) || nanoseconds() - start < SPIN_NANOSECONDS)
            continue;
        pthread_mutex_lock(&workers->lock);
        workers->sleepers++;
        if (!is_wanted(queue))
            pthread_cond_wait(&workers->wake, &workers->lock);
        workers->sleepers--;
        pthread_mutex_unlock(&workers->lock);
        /* Even if its tasks are gone by now, it spins again: the next step is near. */
        return;
    }
}

static void *serve(void *user)
{
    struct queue *queue = user;
    struct cpu_workers *workers = queue->workers;

    while (!workers->stopping) {
        struct cpu_share share = {.workers = workers, .thread = (size_t)(queue - workers->queues)};

        if (!take_from(queue, &share)) {
            await_tasks(queue);
            continue;
        }
        workers->work(workers->user, share.thread, &share);
        workers->unfinished -= share.taken;
    }
    return NULL;
}

static void wake_all(struct cpu_workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
}

void cpu_workers_run(struct cpu_workers *workers, int64_t tasks, cpu_work_fn *work, void *user)
{
    struct cpu_share share = {.workers = workers};
    const int64_t count = workers ? (int64_t)workers->count : 1;
    int64_t end = 0;
    unsigned spins = 0;

    if (tasks < 2 || count == 1 || atomic_exchange(&workers->busy, true)) {
        work(user, 0, &(struct cpu_share){.end = tasks});
        return;
    }
    workers->work = work;
    workers->user = user;
    workers->unfinished = tasks;
    for (int64_t i = 0; i < count && i < tasks; i++) {
        const int64_t length = tasks / count + (i < tasks % count);

        end += length;
        workers->queues[i].end = end;
        atomic_store_explicit(&workers->queues[i].left, length, memory_order_release);
    }
    /* A read-modify-write, so that a thread on its way to sleep sees the tasks or is seen. */
    if (atomic_fetch_add(&workers->sleepers, 0) > 0)
        wake_all(workers);
    work(user, 0, &share);
    workers->unfinished -= share.taken;
    while (workers->unfinished > 0)
        spin(&spins);
    workers->busy = false;
}

shunt_status cpu_workers_create(size_t threads, struct cpu_workers **created)
{
    const size_t bytes = sizeof(struct cpu_workers) + threads * sizeof(struct queue);
    struct cpu_workers *workers = aligned_alloc(APART, bytes);
    sigset_t all;
    sigset_t before;
    int error = 0;

    if (!workers)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "no memory for a pool of %zu threads", threads);
    memset(workers, 0, bytes);
    workers->count = threads;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);
    /* The application's signals belong to its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (!error && workers->started + 1 < threads) {
        struct queue *queue = &workers->queues[workers->started + 1];

        queue->workers = workers;
        error = pthread_create(&queue->thread, NULL, serve, queue);
        workers->started += !error;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        cpu_workers_destroy(workers);
        return kit_host->fail(SHUNT_ERROR_BACKEND,
                              "cannot start %zu threads (%s): lower backend.cpu.threads", threads,
                              strerror(error));
    }
    *created = workers;
    return SHUNT_OK;
}

void cpu_workers_destroy(struct cpu_workers *workers)
{
    workers->stopping = true;
    wake_all(workers);
    for (size_t i = 1; i <= workers->started; i++)
        pthread_join(workers->queues[i].thread, NULL);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}
