/* shunt test: chooses the cases, and prints their results as TAP. */
#include "suite/suite.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static bool check_ops(const char *const *names)
{
    shunt_report *table;
    bool known = true;

    if (!succeeded(shunt_report_ops(&table)))
        return false;
    for (; known && *names; names++) {
        const shunt_op_report *const *op = table->ops;

        while (*op && strcmp((*op)->name, *names) != 0)
            op++;
        known = *op || fail("no op is called '%s'; 'shunt ops' lists them", *names);
    }
    shunt_report_destroy(table);
    return known;
}

static bool is_chosen(const struct request *request, const json_t *item)
{
    bool named = !*request->names;
    bool has_op = !*request->ops;

    for (const char *const *glob = request->names; *glob; glob++)
        named |= strcmp(*glob, member(item, "name")) == 0 ||
                 fnmatch(*glob, member(item, "name"), 0) == 0;
    for (const char *const *op = request->ops; *op; op++)
        has_op |= json_object_get(json_object_get(item, "ops"), *op) != NULL;
    return named && has_op;
}

/* Folders need no flow: each then runs under the settings for its own model. */
static json_t *find_flows(const struct tester *tester)
{
    struct worker worker = {.tester = tester};

    if (*tester->request->operands && !*tester->request->flows)
        return json_pack("[{}]");

    json_t *flows = worker_ask(&worker, (struct task){0});
    const bool stopped = worker_stop(&worker);

    if (stopped && json_is_array(flows))
        return flows;
    if (stopped)
        fail("cannot find the flows: %s", member(flows, "reason"));
    json_decref(flows);
    return NULL;
}

static bool add_cases(const struct tester *tester, json_t *flow, bool labelled)
{
    const struct request *request = tester->request;
    json_t *all = json_array();
    const bool listed = *request->operands ? folders_list(request->operands, all)
                                           : suite_list(tester, member(flow, "precision"), all);

    for (size_t i = 0; listed && i < json_array_size(all); i++) {
        json_t *item = json_array_get(all, i);

        json_object_update(item, flow);
        if (labelled)
            json_object_set_new(
                item, "title",
                json_text(text("%s: %s", member(flow, "flow"), member(item, "name"))));
        if (is_chosen(request, item))
            json_array_append(tester->cases, item);
    }
    json_decref(all);
    return listed;
}

static bool choose_cases(const struct tester *tester)
{
    const struct request *request = tester->request;
    const char *backend = first_backend(tester->context, NULL);
    const char *configured = flow_name(backend, precision_of(tester->context, NULL, backend));
    json_t *flows = check_ops(request->ops) ? find_flows(tester) : NULL;
    bool done = flows != NULL;

    for (size_t i = 0; done && i < json_array_size(flows); i++)
        done = add_cases(tester, json_array_get(flows, i), json_array_size(flows) > 1);
    json_decref(flows);
    if (done && json_array_size(tester->cases) == 0)
        return fail("no case matches --name and --op");
    return done && (!request->known || known_mark(request->known, tester->cases, configured));
}

static void print_graph(const json_t *item)
{
    const json_t *lines = json_object_get(item, "graph");

    if (member(item, "shrunk_reason"))
        printf("# shrunk to this graph, where %s\n", escaped(member(item, "shrunk_reason"), "#"));
    for (size_t i = 0; i < json_array_size(lines); i++)
        printf("#   %s\n", json_string_value(json_array_get(lines, i)));
    if (lines)
        printf("# repeat with: --flow %s --seed %" JSON_INTEGER_FORMAT " --graphs 1 --name %s\n",
               printable(member(item, "flow")), json_integer_value(json_object_get(item, "seed")),
               member(item, "name"));
}

static void print_result(size_t number, const json_t *item)
{
    const enum outcome outcome = result_outcome(item);
    const char *reason = member(item, "reason");
    const char *known = member(item, "known");

    printf("%s %zu - %s", result_failed(item) ? "not ok" : "ok", number,
           escaped(member(item, member(item, "title") ? "title" : "name"), "\\#"));
    if (outcome == OUTCOME_DECLINED)
        printf(" # SKIP %s", escaped(reason, "#"));
    else if (known)
        printf(" # TODO %s", escaped(known, "#"));
    putchar('\n');
    if (outcome == OUTCOME_CRASHED || outcome == OUTCOME_TIMED_OUT ||
        (outcome < OUTCOME_DECLINED && reason))
        printf("# %s\n", escaped(reason, "#"));
    else if (result_failed(item))
        printf("# %s: %s\n", outcome_names[outcome].words, escaped(reason, "#"));
    if (known && outcome < OUTCOME_DECLINED)
        puts("# it now passes: take it out of the known failures");
    print_graph(item);
    fflush(stdout);
}

static bool conclude(const struct tester *tester)
{
    const struct totals totals = totals_of(tester->cases, NULL);
    const size_t partial = totals.outcomes[OUTCOME_PARTIAL];

    printf("# %zu passed, %zu failed, %zu skipped%s%s\n", totals.passed, totals.failed,
           totals.skipped, totals.known ? text(", %s", counted(totals.known, "known failure")) : "",
           partial ? text("; %zu passed only partly delegated", partial) : "");
    for (const char *const *path = tester->request->reports; *path; path++)
        if (!report_write(*path, tester->cases, tester->request))
            return false;
    if (totals.failed > 0)
        return fail("%zu of %s failed", totals.failed,
                    counted(json_array_size(tester->cases), "case"));
    if (totals.mended > 0)
        return fail("%s passed", counted(totals.mended, "known failure"));
    return totals.passed > 0 || fail("no case passed");
}

bool command_test(shunt_context *context, const struct request *request)
{
    const struct tester tester = {context, request, json_array()};
    bool done = choose_cases(&tester);

    if (done) {
        const size_t count = json_array_size(tester.cases);

        printf("1..%zu\n", count);
        done = cases_run(&tester, print_result);
        if (member(json_array_get(tester.cases, count - 1), "outcome"))
            done &= conclude(&tester);
    }
    json_decref(tester.cases);
    return done;
}
