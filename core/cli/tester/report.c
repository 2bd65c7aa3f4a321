/* The results as JSON, or as Markdown with the matrix of ops by flows. */
#include "tester.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define MARKUP "\\`*_[]<>|&#~$"

/* A folder that is run under no flow reports the settings that it had. */
static const char *flow_of(const json_t *item)
{
    return flow_name(member(item, "backend"), member(item, "precision"));
}

struct totals totals_of(const json_t *cases, const char *flow)
{
    struct totals totals = {0};

    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *item = json_array_get(cases, i);
        const enum outcome outcome = result_outcome(item);
        const bool known = member(item, "known") != NULL;

        if (flow && strcmp(flow, flow_of(item)) != 0)
            continue;
        totals.outcomes[outcome]++;
        totals.passed += outcome < OUTCOME_DECLINED;
        totals.mended += outcome < OUTCOME_DECLINED && known;
        totals.skipped += outcome == OUTCOME_DECLINED;
        totals.failed += outcome > OUTCOME_DECLINED && !known;
        totals.known += outcome > OUTCOME_DECLINED && known;
    }
    return totals;
}

/* For each flow, how many cases had each outcome. */
static json_t *count_flows(const json_t *cases)
{
    json_t *flows = json_object();

    for (size_t i = 0; i < json_array_size(cases); i++) {
        const char *flow = flow_of(json_array_get(cases, i));

        if (json_object_get(flows, flow))
            continue;

        const struct totals totals = totals_of(cases, flow);
        json_t *counts = json_object();

        for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            json_object_set_new(counts, outcome_names[outcome].key,
                                json_integer((json_int_t)totals.outcomes[outcome]));
        json_object_set_new(flows, flow, counts);
    }
    return flows;
}

static json_t *object_in(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

static void count_op(json_t *matrix, const json_t *item, const char *op)
{
    const bool elsewhere = json_object_get(json_object_get(item, "undelegated_ops"), op) != NULL;
    const char *kind = elsewhere ? "declined" : result_failed(item) ? "failed" : "passed";
    json_t *cell = object_in(object_in(matrix, op), flow_of(item));

    if (result_outcome(item) == OUTCOME_DECLINED)
        kind = "declined";
    if (result_outcome(item) == OUTCOME_COMPILE_FAILED)
        kind = "failed";
    if (json_object_size(cell) == 0)
        json_object_update_new(cell,
                               json_pack("{si si si}", "passed", 0, "declined", 0, "failed", 0));
    json_object_set_new(cell, kind, json_integer(member_number(cell, kind) + 1));
}

/* For each op and flow, what became of the cases that hold the op. A case that never reached a
 * plan counts by the ops that it was built from. */
static json_t *count_ops(const json_t *cases)
{
    json_t *matrix = json_object();
    shunt_report *table;

    if (shunt_report_ops(&table) == SHUNT_OK) {
        for (const shunt_op_report *const *op = table->ops; *op; op++)
            if ((*op)->op != SHUNT_OP_CUSTOM)
                object_in(matrix, (*op)->name);
        shunt_report_destroy(table);
    }
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *item = json_array_get(cases, i);
        json_t *ops = json_object();

        json_object_update(ops, json_object_get(item, "delegated_ops"));
        json_object_update(ops, json_object_get(item, "undelegated_ops"));
        if (json_object_size(ops) == 0)
            json_object_update(ops, json_object_get(item, "ops"));
        for (void *at = json_object_iter(ops); at; at = json_object_iter_next(ops, at))
            count_op(matrix, item, json_object_iter_key(at));
        json_decref(ops);
    }
    return matrix;
}

static void print_heading(FILE *file, const char *title, const char *corner, json_t *flows)
{
    fprintf(file, "\n## %s\n\n| %s |", title, corner);
    for (void *at = json_object_iter(flows); at; at = json_object_iter_next(flows, at))
        fprintf(file, " %s |", escaped(json_object_iter_key(at), MARKUP));
    fputs("\n|---|", file);
    for (size_t i = 0; i < json_object_size(flows); i++)
        fputs("--:|", file);
    fputc('\n', file);
}

static void print_outcomes(FILE *file, json_t *flows)
{
    print_heading(file, "Outcomes", "cases", flows);
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        fprintf(file, "| %s |", outcome_names[outcome].words);
        for (void *at = json_object_iter(flows); at; at = json_object_iter_next(flows, at))
            fprintf(file, " %d |",
                    (int)member_number(json_object_iter_value(at), outcome_names[outcome].key));
        fputc('\n', file);
    }
}

static const char *cell_text(const json_t *cell)
{
    const int passed = (int)member_number(cell, "passed");
    const int failed = (int)member_number(cell, "failed");
    const int all = passed + failed + (int)member_number(cell, "declined");

    if (all == 0)
        return "no case";
    return text("%d/%d%s", passed, all, failed ? text(", **%d failed**", failed) : "");
}

static void print_matrix(FILE *file, json_t *flows, json_t *matrix)
{
    print_heading(file, "Ops", "op", flows);
    for (void *row = json_object_iter(matrix); row; row = json_object_iter_next(matrix, row)) {
        fprintf(file, "| %s |", escaped(json_object_iter_key(row), MARKUP));
        for (void *at = json_object_iter(flows); at; at = json_object_iter_next(flows, at))
            fprintf(
                file, " %s |",
                cell_text(json_object_get(json_object_iter_value(row), json_object_iter_key(at))));
        fputc('\n', file);
    }
    fputs("\nOf the cases that hold an op, a cell counts those that passed with the op on the "
          "backend.\n",
          file);
}

static const char *measure_text(const json_t *item, const char *key, int digits)
{
    const json_t *value = json_object_get(item, key);

    return json_is_number(value) ? text("%.*g", digits, json_number_value(value)) : "";
}

static void print_cases(FILE *file, const json_t *cases)
{
    fputs("\n## Cases\n\n| case | flow | outcome | SNR, dB | largest error | delegated | "
          "undelegated | compile, ms | run, ms | note |\n"
          "|---|---|---|--:|--:|--:|--:|--:|--:|---|\n",
          file);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *item = json_array_get(cases, i);
        const char *known = member(item, "known");

        fprintf(file, "| %s | %s | %s | %s | %s | %s | %s | %s | %s | %s%s |\n",
                escaped(member(item, "name"), MARKUP), escaped(flow_of(item), MARKUP),
                outcome_names[result_outcome(item)].words, measure_text(item, "snr_db", 4),
                measure_text(item, "largest_error", 2), measure_text(item, "delegated_nodes", 9),
                measure_text(item, "undelegated_nodes", 9), measure_text(item, "compile_ms", 4),
                measure_text(item, "run_ms", 4), escaped(member(item, "reason"), MARKUP),
                known ? text(" (known: %s)", escaped(known, MARKUP)) : "");
    }
}

static bool write_markdown(const char *path, json_t *report)
{
    FILE *file = fopen(path, "w");
    json_t *flows = json_object_get(report, "flows");
    bool written = file != NULL;

    if (file) {
        fprintf(file, "# Test report\n\nshunt %s, seed %" JSON_INTEGER_FORMAT ".\n",
                shunt_version(), json_integer_value(json_object_get(report, "seed")));
        print_outcomes(file, flows);
        print_matrix(file, flows, json_object_get(report, "ops"));
        print_cases(file, json_object_get(report, "cases"));
        written = !ferror(file);
        written &= fclose(file) == 0;
    }
    json_decref(report);
    return written || fail("cannot write %s: %s", path, strerror(errno));
}

bool report_write(const char *path, json_t *cases, const struct request *request)
{
    const struct totals totals = totals_of(cases, NULL);
    const char *extension = strrchr(path, '.');
    json_t *entries = json_deep_copy(cases);

    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);

        if (member(entry, "path"))
            json_object_set_new(entry, "path", json_text(member(entry, "path")));
        json_object_set_new(entry, "flow", json_text(flow_of(entry)));
        json_object_del(entry, "title");
        json_object_del(entry, "output");
        json_object_del(entry, "outputs");
    }

    json_t *report =
        json_pack("{sI sI sI sI sI so so so}", "passed", (json_int_t)totals.passed, "failed",
                  (json_int_t)totals.failed, "skipped", (json_int_t)totals.skipped, "known",
                  (json_int_t)totals.known, "seed", (json_int_t)request->seed, "flows",
                  count_flows(cases), "ops", count_ops(cases), "cases", entries);

    return extension && strcasecmp(extension, ".md") == 0 ? write_markdown(path, report)
                                                          : json_write(report, path);
}
