/* The parts of `shunt test`.
 *
 * A case is a JSON object, which grows into its entry in the report. It has a
 * "name", and either the "path" of a folder or the "group" of a built-in case. Under a flow it has
 * "flow", "backend" and "precision". Running it adds the members of a result.
 * A task is a run of neighbouring cases that share one graph. */
#ifndef CLI_TESTER_H
#define CLI_TESTER_H

#include "../command.h"
#include "compare.h"

#include <sys/types.h>

struct tester {
    shunt_context *context;
    const struct request *request;
    json_t *cases;
};

/* Results */

enum outcome {
    OUTCOME_PASSED,
    OUTCOME_PARTIAL,
    OUTCOME_DECLINED,
    OUTCOME_COMPILE_FAILED, /* this and all that follow are failures */
    OUTCOME_RUN_FAILED,
    OUTCOME_WRONG,
    OUTCOME_OVERRAN,
    OUTCOME_BROKE_CONTRACT,
    OUTCOME_CRASHED,
    OUTCOME_TIMED_OUT,
    OUTCOME_INVALID,
    OUTCOME_COUNT,
};

struct outcome_name {
    const char *key;
    const char *words;
};

extern const struct outcome_name outcome_names[OUTCOME_COUNT];

/* What running a case has shown so far. */
struct finding {
    enum outcome outcome; /* OUTCOME_PASSED until something fails */
    const char *reason;
    struct accuracy accuracy;
    bool compared;
    double compile_ms;
    double run_ms;

    /* From the plan. */
    json_t *delegated; /* how many nodes of each op the backend under test has */
    json_t *undelegated;
    const char *refusal; /* why some node is elsewhere */
    shunt_dtype summed;  /* the coarsest float dtype in which a node adds, or 0 */
    bool has_f32;        /* some node reads or makes f32 */
    size_t node_count;
    bool folded; /* no backend has anything to run */
};

struct finding finding_start(void);
/* Keeps the first fault, with the latest failure as its reason. Returns false. */
bool finding_fault(struct finding *finding, enum outcome outcome);
/* Takes in a plan. Unless NULL, `counts` picks the nodes that belong to the case, by name. */
void finding_place(struct finding *finding, const shunt_report *plan, const char *backend,
                   bool (*counts)(const void *user, const char *node), const void *user);
/* The dtype to whose digits the precision may round the case's f32 values, or 0. */
shunt_dtype finding_lowered(const struct finding *finding, const char *precision);
/* Ends the finding. With `whole`, a case that is only partly delegated counts as declined. */
json_t *finding_result(struct finding *finding, const char *backend, bool whole);

/* The backend may name a device, and NULL stands for any. */
bool is_under_test(const char *backend, const shunt_segment_report *segment);

json_t *result_make(enum outcome outcome, const char *reason);
enum outcome result_outcome(const json_t *result);
bool result_failed(const json_t *result);

/* A string member, or NULL. */
const char *member(const json_t *object, const char *key);
/* An integer member, or 0. */
int64_t member_number(const json_t *object, const char *key);

/* Flows */

/* A setting's value for the model, which may be NULL. NULL if the key is not set. */
const char *setting_of(shunt_context *context, const char *model, const char *key);
/* The first of the configured list, or NULL if none is named. */
const char *first_backend(shunt_context *context, const char *model);
const char *precision_of(shunt_context *context, const char *model, const char *backend);
/* The float dtype whose digits a precision keeps of f32, or 0 for exact. */
shunt_dtype precision_dtype(const char *precision);

/* The backend alone for the exact precision. No backend is "any". */
const char *flow_name(const char *backend, const char *precision);

/* Adds the request's flows to the array, as objects to copy into cases. It opens drivers. */
bool flows_list(const struct tester *tester, json_t *flows);
/* Has the context load models under the case's flow, if it has one. */
bool flow_enter(shunt_context *context, const json_t *item);

/* Folders in ONNX's test layout */

bool folders_list(const char *const *paths, json_t *cases);
json_t *folder_run(const struct tester *tester, const json_t *item);

/* Workers. Drivers do not survive a fork, so only workers open them. */

/* What is left of a random graph as it shrinks. Zeros leave all of it. */
struct pruning {
    uint32_t outputs; /* a bit for each step whose result is an output */
    uint32_t cut;     /* and for each that an input replaces */
};

struct task {
    size_t first; /* among the tester's cases */
    size_t count; /* 0 asks for the flows instead */
    struct pruning pruning;
};

struct worker {
    const struct tester *tester;
    pid_t process; /* 0 until it is needed */
    int channel;   /* readable once the answer is ready */
    bool busy;
    struct task task;
};

bool worker_send(struct worker *worker, struct task task);
/* Waits for an array with a result for each case, or for one result that the whole task shares.
 * After a failure that may have left damage, the next task gets a new process. */
json_t *worker_receive(struct worker *worker);
/* Both of the above. */
json_t *worker_ask(struct worker *worker, struct task task);
/* Fails if the process does not end cleanly. */
bool worker_stop(struct worker *worker);

/* Adds its result to every case, and calls `done` for each in order. */
bool cases_run(const struct tester *tester, void (*done)(size_t number, const json_t *item));

/* Known failures */

/* Gives each case that the file lists a "known" member, with the reason. */
bool known_mark(const char *path, json_t *cases, const char *default_flow);

/* Reports */

struct totals {
    size_t outcomes[OUTCOME_COUNT];
    size_t passed;
    size_t failed; /* and not known to */
    size_t skipped;
    size_t known;
    size_t mended; /* known to fail, but passed */
};

/* Over the cases of one flow, or of all for NULL. */
struct totals totals_of(const json_t *cases, const char *flow);
/* Markdown for a path that ends in .md, and otherwise JSON. */
bool report_write(const char *path, json_t *cases, const struct request *request);

#endif
