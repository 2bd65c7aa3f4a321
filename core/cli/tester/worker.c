/* A process that runs tasks one after another, so that it opens each device once. It is a fork, so
 * it already has the cases. A task reaches it as a struct, and the answer returns as JSON. */
#include "../suite/suite.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static json_t *answer_flows(const struct tester *tester)
{
    json_t *flows = json_array();

    if (flows_list(tester, flows))
        return flows;
    json_decref(flows);
    return result_make(OUTCOME_INVALID, failure());
}

static json_t *answer(const struct tester *tester, struct suite *suite, struct task task)
{
    const json_t *item = json_array_get(tester->cases, task.first);

    if (task.count == 0)
        return answer_flows(tester);
    return member(item, "path") ? json_pack("[o]", folder_run(tester, item))
                                : suite_run(suite, task);
}

static _Noreturn void serve(const struct tester *tester, int channel)
{
    struct suite suite = {.tester = tester};
    struct task task;
    bool sent = true;

    /* Whatever a plugin prints must not be read as TAP. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    signal(SIGALRM, SIG_DFL);
    shunt_context_set_progress(tester->context, NULL, NULL);
    while (sent && recv(channel, &task, sizeof task, MSG_WAITALL) == (ssize_t)sizeof task) {
        alarm((unsigned)tester->request->timeout);

        json_t *results = answer(tester, &suite, task);
        char *message = json_dumps(results, JSON_COMPACT);

        alarm(0);
        sent = message && dprintf(channel, "%s", message) > 0;
        free(message);
        json_decref(results);
    }
    alarm((unsigned)tester->request->timeout);
    shunt_context_destroy(suite.oracle);
    shunt_context_destroy(tester->context);
    exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool start(struct worker *worker)
{
    int ends[2];

    fflush(stdout);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail("cannot make a channel to a worker: %s", strerror(errno));

    const pid_t process = fork();

    if (process == 0) {
        close(ends[0]);
        serve(worker->tester, ends[1]);
    }
    if (process < 0) {
        fail("cannot start a process: %s", strerror(errno));
        close(ends[0]);
    } else {
        worker->process = process;
        worker->channel = ends[0];
    }
    close(ends[1]);
    return process > 0;
}

/* Returns its wait status. Later workers hold copies of the channel, so closing it is not enough.
 */
static int reap(struct worker *worker)
{
    int status = 0;

    shutdown(worker->channel, SHUT_RDWR);
    close(worker->channel);
    waitpid(worker->process, &status, 0);
    worker->process = 0;
    return status;
}

static json_t *cause_of_death(const struct worker *worker, int status)
{
    const size_t limit = (size_t)worker->tester->request->timeout;

    if (!WIFSIGNALED(status))
        return result_make(OUTCOME_CRASHED,
                           text("its process exited early, with status %d", WEXITSTATUS(status)));
    if (WTERMSIG(status) == SIGALRM)
        return result_make(OUTCOME_TIMED_OUT,
                           text("it timed out after %s", counted(limit, "second")));
    return result_make(OUTCOME_CRASHED, text("it crashed: %s", strsignal(WTERMSIG(status))));
}

bool worker_send(struct worker *worker, struct task task)
{
    if (!worker->process && !start(worker))
        return false;
    worker->busy = true;
    worker->task = task;
    /* If it has died meanwhile, worker_receive says how. */
    send(worker->channel, &task, sizeof task, MSG_NOSIGNAL);
    return true;
}

static bool may_leave_damage(const json_t *result)
{
    return result_outcome(result) == OUTCOME_RUN_FAILED ||
           result_outcome(result) == OUTCOME_OVERRAN;
}

/* The worker sends one value and then waits, so a read never passes its end. */
static size_t read_some(void *buffer, size_t size, void *channel)
{
    return (size_t)recv(*(int *)channel, buffer, size, 0);
}

json_t *worker_receive(struct worker *worker)
{
    json_t *results = json_load_callback(read_some, &worker->channel, JSON_DISABLE_EOF_CHECK, NULL);
    bool damaged = may_leave_damage(results);

    worker->busy = false;
    if (!results)
        return cause_of_death(worker, reap(worker));
    for (size_t i = 0; i < json_array_size(results); i++)
        damaged |= may_leave_damage(json_array_get(results, i));
    if (damaged) {
        kill(worker->process, SIGKILL);
        reap(worker);
    }
    return results;
}

json_t *worker_ask(struct worker *worker, struct task task)
{
    return worker_send(worker, task) ? worker_receive(worker)
                                     : result_make(OUTCOME_INVALID, failure());
}

bool worker_stop(struct worker *worker)
{
    const int status = worker->process ? reap(worker) : 0;

    if (status == 0)
        return true;

    json_t *cause = cause_of_death(worker, status);

    fail("a worker did not close its devices cleanly: %s", member(cause, "reason"));
    json_decref(cause);
    return false;
}
