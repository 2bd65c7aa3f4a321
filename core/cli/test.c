/* shunt test. Each case runs in a process of its own, so a crash or a hang is one failure. Drivers
 * do not survive a fork, so this process opens none. */
#include "case.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_case(json_t *folders, const char *folder)
{
    if (case_model(folder))
        json_array_append_new(folders, json_string_nocheck(folder));
}

static bool find_cases(const char *const *paths, json_t *folders)
{
    for (; *paths; paths++) {
        const size_t before = json_array_size(folders);
        const char **inside = list_folders(*paths, "");

        if (!inside)
            return false;
        if (case_model(*paths))
            add_case(folders, *paths);
        else
            for (; *inside; inside++)
                add_case(folders, *inside);
        if (json_array_size(folders) == before)
            return fail("%s has no model.onnx or model.pte, and no folder that has one", *paths);
    }
    return true;
}

static const char *case_name(const char *folder)
{
    char *path = text("%s", folder);

    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    return basename(path);
}

static _Noreturn void serve_case(shunt_context *context, const char *folder, int64_t timeout,
                                 int channel)
{
    json_t *result;
    bool sent;

    /* Whatever a plugin prints must not be read as TAP. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    signal(SIGALRM, SIG_DFL);
    alarm((unsigned)timeout);
    shunt_context_set_progress(context, NULL, NULL);
    result = case_run(context, folder);
    shunt_context_destroy(context);
    sent = json_dumpfd(result, channel, 0) == 0;
    json_decref(result);
    exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}

static const char *cause_of_death(int status, int64_t timeout)
{
    if (!WIFSIGNALED(status))
        return text("its process exited early, with status %d", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGALRM)
        return text("it timed out after %s", counted((size_t)timeout, "second"));
    return text("it crashed: %s", strsignal(WTERMSIG(status)));
}

static json_t *failed_case(const char *reason)
{
    return json_pack("{ss so}", "result", "failed", "reason", json_text(reason));
}

static json_t *isolate_case(shunt_context *context, const char *folder, int64_t timeout)
{
    json_t *result;
    int channel[2];
    int status = 0;
    pid_t child;

    fflush(stdout);
    if (pipe2(channel, O_CLOEXEC) != 0)
        return failed_case(text("cannot make a pipe: %s", strerror(errno)));
    child = fork();
    if (child == 0)
        serve_case(context, folder, timeout, channel[1]);
    close(channel[1]);
    result = child < 0 ? failed_case(text("cannot start a process: %s", strerror(errno)))
                       : json_loadfd(channel[0], JSON_DISABLE_EOF_CHECK, NULL);
    close(channel[0]);
    if (child > 0)
        waitpid(child, &status, 0);
    if (result && status == 0)
        return result;
    json_decref(result);
    return failed_case(cause_of_death(status, timeout));
}

static const char *member(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void print_result(size_t number, const json_t *result)
{
    const char *outcome = member(result, "result");
    const char *reason = member(result, "reason");

    printf("%s %zu - %s", strcmp(outcome, "failed") == 0 ? "not ok" : "ok", number,
           escaped(member(result, "name"), "\\#"));
    if (strcmp(outcome, "skipped") == 0)
        printf(" # SKIP %s", escaped(reason, "#"));
    else if (reason)
        printf("\n# %s", escaped(reason, "#"));
    putchar('\n');
}

static size_t count_results(const json_t *results, const char *outcome)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(results); i++)
        count += strcmp(member(json_array_get(results, i), "result"), outcome) == 0;
    return count;
}

static bool conclude(json_t *results, const char *report)
{
    const size_t passed = count_results(results, "passed");
    const size_t failed = count_results(results, "failed");
    const size_t skipped = count_results(results, "skipped");

    printf("# %zu passed, %zu failed, %zu skipped\n", passed, failed, skipped);
    if (report &&
        !json_write(json_pack("{sI sI sI sO}", "passed", (json_int_t)passed, "failed",
                              (json_int_t)failed, "skipped", (json_int_t)skipped, "cases", results),
                    report))
        return false;
    if (failed > 0)
        return fail("%zu of %s failed", failed, counted(json_array_size(results), "case"));
    return passed > 0 || fail("no case passed");
}

bool command_test(shunt_context *context, const struct request *request)
{
    json_t *folders = json_array();
    json_t *results = json_array();
    bool done = find_cases(request->operands, folders);

    if (done)
        printf("1..%zu\n", json_array_size(folders));
    for (size_t i = 0; done && i < json_array_size(folders); i++) {
        const char *folder = json_string_value(json_array_get(folders, i));
        json_t *result =
            json_pack("{so so}", "name", json_text(case_name(folder)), "path", json_text(folder));

        json_array_append_new(results, result);
        json_object_update_new(result, isolate_case(context, folder, request->timeout));
        print_result(i + 1, result);
    }
    done = done && conclude(results, request->report);
    json_decref(folders);
    json_decref(results);
    return done;
}
