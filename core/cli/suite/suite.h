/* The built-in suite: operator cases, random graphs and ABI cases, each against `reference`. */
#ifndef CLI_SUITE_H
#define CLI_SUITE_H

#include "trial.h"

/* A worker's state. Zeros but for `tester` start it; the worker destroys `oracle`. */
struct suite {
    const struct tester *tester;
    shunt_context *oracle; /* runs `reference`, exactly and with no rewrite */
    const char *rewrites;  /* the user's settings, which some cases override */
    const char *islands;
    bool whole; /* fallback is an error */
};

/* Adds the cases that suit the precision. Opens no driver. */
bool suite_list(const struct tester *tester, const char *precision, json_t *cases);
/* Whether `next`, which may be NULL, can share a graph with `first`. */
bool suite_may_batch(const json_t *first, const json_t *next);
/* An answer as worker_receive gives it. */
json_t *suite_run(struct suite *suite, struct task task);
/* A random case's graph, as an array of lines. */
json_t *suite_describe(const struct tester *tester, const json_t *item, struct pruning pruning);

/* How to build a trial, the same in any context. */
struct blueprint {
    void (*build)(struct trial *trial);
    struct trial start;
    bool rewritten;       /* with the user's rewrites and island merging */
    size_t chosen_count;  /* 0 for every output */
    const size_t *chosen; /* the numbers of the outputs that the graph gets */
};

/* The trial must be ended even if this fails. */
bool blueprint_build(const struct blueprint *blueprint, shunt_context *context,
                     struct trial *trial);

/* One graph, compiled for the backend under test and for `reference`. */
struct duel {
    struct suite *suite;
    const struct blueprint *blueprint;
    shunt_context *context;
    const char *backend;
    const char *precision;
    const char *device; /* the backend's; NULL if it has no node */
    struct trial trial;
    shunt_model *model;
    shunt_session *session;
    shunt_session *oracle; /* NULL if the backend has no node */
    shunt_report *plan;
    double compile_ms;
};

/* Under the case's flow. The duel must be closed even if this fails. */
bool duel_open(struct duel *duel, struct suite *suite, shunt_context *context, const json_t *item,
               const struct blueprint *blueprint);
void duel_close(struct duel *duel);
/* Judges a host tensor by the oracle's latest run, and adds to the finding. */
bool duel_judge(const struct duel *duel, size_t output, const shunt_tensor *actual,
                struct finding *finding);
/* Runs it at each size, and answers for every output together, or else for each chosen one. */
json_t *duel_fight(struct duel *duel);

/* A tensor in the middle of a larger block of a device's memory. */
struct guarded {
    shunt_context *context;
    shunt_tensor view; /* to bind */
    shunt_tensor host; /* its elements, as of guarded_check */
    shunt_tensor *block;
    shunt_tensor *image; /* what the block was filled with */
    shunt_tensor *fetched;
    bool is_input;
};

/* Takes the dtype and dims of a dense host tensor, and for an input its data. It starts `skew`
 * bytes past an aligned address. It must be destroyed even if this fails. */
bool guarded_create(struct guarded *guarded, shunt_context *context, const char *device,
                    const shunt_tensor *like, bool is_input, size_t skew);
/* Fetches the block. OUTCOME_OVERRAN, with a failure, if a guard zone or an input has changed. */
enum outcome guarded_check(struct guarded *guarded);
void guarded_destroy(struct guarded *guarded);

/* The name of an ABI case, or NULL past the last. */
const char *abi_name(size_t index);
json_t *abi_run(struct suite *suite, const json_t *item, size_t index);

#endif
