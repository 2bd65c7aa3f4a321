/* Hands cases to workers in batches, finds the culprit when a batch fails, and shrinks graphs. */
#include "../suite/suite.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum { MOST_BATCHED = 32, MOST_SHRUNK = 3 };

struct schedule {
    const struct tester *tester;
    size_t next;     /* the first case that no worker has been given */
    size_t reported; /* likewise, that `done` has not been told of */
    size_t shrunk;
};

static json_t *case_at(const struct schedule *schedule, size_t index)
{
    return json_array_get(schedule->tester->cases, index);
}

static struct task next_task(struct schedule *schedule)
{
    struct task task = {.first = schedule->next, .count = 1};

    while (task.count < MOST_BATCHED && suite_may_batch(case_at(schedule, task.first),
                                                        case_at(schedule, task.first + task.count)))
        task.count++;
    schedule->next += task.count;
    return task;
}

/* Takes the answer to a task of one case. */
static json_t *sole_result(json_t *answer)
{
    json_t *result = json_incref(json_is_array(answer) ? json_array_get(answer, 0) : answer);

    json_decref(answer);
    return result;
}

/* Keeps the pruning if the case still fails in the same way under it. */
static bool try_pruning(struct worker *worker, struct task *task, struct pruning pruning,
                        json_t *item)
{
    json_t *result = sole_result(worker_ask(worker, (struct task){task->first, 1, pruning}));
    const bool same = result_outcome(result) == result_outcome(item);

    if (same) {
        task->pruning = pruning;
        json_object_set(item, "shrunk_reason", json_object_get(result, "reason"));
    }
    json_decref(result);
    return same;
}

/* Finds the first step that fails as the only output, or else drops outputs while the failure
 * lasts. Then it replaces each step that it can by an input. */
static void shrink(struct worker *worker, struct task *task, json_t *item)
{
    const uint32_t steps = (uint32_t)member_number(item, "steps");
    struct pruning *best = &task->pruning;
    bool alone = false;

    for (uint32_t step = 0; !alone && step < steps; step++)
        alone = try_pruning(worker, task, (struct pruning){1U << step, 0}, item);
    if (!alone)
        best->outputs = (uint32_t)member_number(item, "outputs");
    for (uint32_t step = 0; step < steps; step++)
        if (best->outputs >> step & 1 && best->outputs != 1U << step)
            try_pruning(worker, task, (struct pruning){best->outputs & ~(1U << step), 0}, item);
    for (uint32_t step = steps; step-- > 0;)
        if (!(best->outputs >> step & 1) && best->outputs >> step)
            try_pruning(worker, task, (struct pruning){best->outputs, best->cut | 1U << step},
                        item);
}

/* Each try at shrinking a hang would take the whole time limit. */
static void settle_alone(struct schedule *schedule, struct worker *worker, struct task task,
                         json_t *answer)
{
    json_t *item = case_at(schedule, task.first);

    json_object_update_new(item, sole_result(answer));
    if (!member_number(item, "steps") || !result_failed(item))
        return;
    if (!member(item, "known") && result_outcome(item) != OUTCOME_TIMED_OUT &&
        schedule->shrunk++ < MOST_SHRUNK)
        shrink(worker, &task, item);
    json_object_set_new(item, "graph", suite_describe(schedule->tester, item, task.pruning));
}

/* If no case fails alone, the fault lies in their being together, and the first takes the blame.
 * But a batch may well need more time than one case is given. */
static void split(struct schedule *schedule, struct worker *worker, struct task batch,
                  const json_t *shared)
{
    bool explained = !result_failed(shared) || result_outcome(shared) == OUTCOME_TIMED_OUT;

    for (size_t i = 0; i < batch.count; i++) {
        const struct task task = {.first = batch.first + i, .count = 1};

        settle_alone(schedule, worker, task, worker_ask(worker, task));
        explained |= result_failed(case_at(schedule, task.first));
    }
    if (!explained)
        json_object_update_new(
            case_at(schedule, batch.first),
            result_make(result_outcome(shared),
                        text("only in one graph with the next %s: %s",
                             counted(batch.count - 1, "case"), member(shared, "reason"))));
}

static void settle(struct schedule *schedule, struct worker *worker)
{
    const struct task task = worker->task;
    json_t *answer = worker_receive(worker);

    if (task.count == 1) {
        settle_alone(schedule, worker, task, answer);
        return;
    }
    if (!json_is_array(answer))
        split(schedule, worker, task, answer);
    for (size_t i = 0; i < json_array_size(answer); i++)
        json_object_update(case_at(schedule, task.first + i), json_array_get(answer, i));
    json_decref(answer);
}

static bool advance(struct schedule *schedule, struct worker *workers, struct pollfd *channels,
                    size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!workers[i].busy && case_at(schedule, schedule->next) &&
            !worker_send(&workers[i], next_task(schedule)))
            return false;
        channels[i] = (struct pollfd){workers[i].busy ? workers[i].channel : -1, POLLIN, 0};
    }
    if (poll(channels, count, -1) < 0 && errno != EINTR)
        return fail("cannot wait for the workers: %s", strerror(errno));
    for (size_t i = 0; i < count; i++)
        if (channels[i].revents)
            settle(schedule, &workers[i]);
    return true;
}

bool cases_run(const struct tester *tester, void (*done)(size_t number, const json_t *item))
{
    const size_t count = (size_t)tester->request->jobs;
    struct worker *workers = kept(count, sizeof *workers);
    struct pollfd *channels = kept(count, sizeof *channels);
    struct schedule schedule = {.tester = tester};
    bool going = true;

    for (size_t i = 0; i < count; i++)
        workers[i].tester = tester;
    while (going && case_at(&schedule, schedule.reported)) {
        going = advance(&schedule, workers, channels, count);
        for (; member(case_at(&schedule, schedule.reported), "outcome"); schedule.reported++)
            done(schedule.reported + 1, case_at(&schedule, schedule.reported));
    }
    for (size_t i = 0; i < count; i++)
        going &= worker_stop(&workers[i]);
    return going;
}
