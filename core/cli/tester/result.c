/* From a plan and a comparison to a result. */
#include "tester.h"

#include <math.h>
#include <string.h>

const struct outcome_name outcome_names[OUTCOME_COUNT] = {
    [OUTCOME_PASSED] = {"passed", "passed"},
    [OUTCOME_PARTIAL] = {"partial", "passed, partly delegated"},
    [OUTCOME_DECLINED] = {"declined", "declined"},
    [OUTCOME_COMPILE_FAILED] = {"compile_failed", "failed to compile"},
    [OUTCOME_RUN_FAILED] = {"run_failed", "failed to run"},
    [OUTCOME_WRONG] = {"wrong", "wrong output"},
    [OUTCOME_OVERRAN] = {"overran", "overran a buffer"},
    [OUTCOME_BROKE_CONTRACT] = {"broke_contract", "broke the contract"},
    [OUTCOME_CRASHED] = {"crashed", "crashed"},
    [OUTCOME_TIMED_OUT] = {"timed_out", "timed out"},
    [OUTCOME_INVALID] = {"invalid", "invalid case"},
};

const char *member(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t member_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

json_t *result_make(enum outcome outcome, const char *reason)
{
    const char *verdict = outcome < OUTCOME_DECLINED    ? "passed"
                          : outcome == OUTCOME_DECLINED ? "skipped"
                                                        : "failed";

    return json_pack("{ss ss so}", "result", verdict, "outcome", outcome_names[outcome].key,
                     "reason", json_text(reason));
}

enum outcome result_outcome(const json_t *result)
{
    const char *key = member(result, "outcome");

    for (enum outcome outcome = 0; key && outcome < OUTCOME_COUNT; outcome++)
        if (strcmp(key, outcome_names[outcome].key) == 0)
            return outcome;
    return OUTCOME_INVALID;
}

bool result_failed(const json_t *result)
{
    return result_outcome(result) > OUTCOME_DECLINED;
}

struct finding finding_start(void)
{
    return (struct finding){
        .accuracy.snr_db = INFINITY, .delegated = json_object(), .undelegated = json_object()};
}

static bool keep_fault(struct finding *finding, enum outcome outcome, const char *reason)
{
    if (finding->outcome == OUTCOME_PASSED) {
        finding->outcome = outcome;
        finding->reason = reason;
    }
    return false;
}

bool finding_fault(struct finding *finding, enum outcome outcome)
{
    return keep_fault(finding, outcome, failure());
}

bool is_under_test(const char *backend, const shunt_segment_report *segment)
{
    if (!backend || strcmp(backend, segment->backend) == 0)
        return true;
    /* Backends that work in host memory all call their device "cpu". */
    return strcmp(backend, strcmp(segment->device, "cpu") != 0
                               ? segment->device
                               : text("%s:0", segment->backend)) == 0;
}

/* Where a backend took a node and then failed to compile it, the plan gives the same sentence as
 * the node's refusal and as a fallback. */
static void note_refusal(struct finding *finding, const shunt_report *plan, const char *backend,
                         const shunt_node_report *node)
{
    const size_t length = strcspn(backend, ":");

    for (const shunt_refusal_report *const *refusal = node->refusals; *refusal; refusal++) {
        const char *reason = (*refusal)->reason;

        if (strcspn((*refusal)->backend, ":") != length ||
            strncmp((*refusal)->backend, backend, length) != 0)
            continue;
        if (!finding->refusal)
            finding->refusal = text("%s declined %s: %s", backend, node->op, reason);
        for (const char *const *fallback = plan->fallbacks; *fallback; fallback++)
            if (strcmp(*fallback, reason) == 0)
                keep_fault(finding, OUTCOME_COMPILE_FAILED, text("%s", reason));
    }
}

static bool any_is_f32(const shunt_edge_report *const *edges)
{
    while (*edges && (*edges)->dtype != SHUNT_F32)
        edges++;
    return *edges != NULL;
}

static void note_arithmetic(struct finding *finding, const shunt_node_report *node)
{
    static const char *const adders[] = {"add",        "sub",  "scatter", "reduce",     "scan",
                                         "matmul",     "gelu", "softmax", "layer_norm", "rms_norm",
                                         "batch_norm", "conv", "pool",    "attention"};

    finding->node_count++;
    finding->has_f32 |= any_is_f32(node->inputs) || any_is_f32(node->outputs);
    for (size_t i = 0; i < COUNT(adders); i++)
        if (strcmp(node->op, adders[i]) == 0 && shunt_dtype_is_float(node->outputs[0]->dtype))
            finding->summed = coarser(finding->summed, node->outputs[0]->dtype);
}

void finding_place(struct finding *finding, const shunt_report *plan, const char *backend,
                   bool (*counts)(const void *user, const char *node), const void *user)
{
    finding->node_count = 0;
    json_object_clear(finding->delegated);
    json_object_clear(finding->undelegated);
    for (const shunt_segment_report *const *segment = plan->segments; *segment; segment++) {
        const bool own = is_under_test(backend, *segment);
        json_t *ops = own ? finding->delegated : finding->undelegated;

        for (const shunt_node_report *const *node = (*segment)->nodes; *node; node++) {
            const char *op = printable((*node)->op);

            if (counts && !counts(user, (*node)->name))
                continue;
            json_object_set_new(ops, op, json_integer(member_number(ops, op) + 1));
            note_arithmetic(finding, *node);
            if (!own)
                note_refusal(finding, plan, backend, *node);
        }
    }
    if (!finding->refusal && *plan->fallbacks)
        finding->refusal = text("%s", *plan->fallbacks);
    finding->folded = !*plan->segments && !*plan->fallbacks;
}

shunt_dtype finding_lowered(const struct finding *finding, const char *precision)
{
    static const char *const products[] = {"matmul", "conv", "attention"};
    bool affected = strcasecmp(precision, "tf32") != 0;

    for (size_t i = 0; i < COUNT(products); i++)
        affected |= member_number(finding->delegated, products[i]) > 0;
    return affected && finding->has_f32 ? precision_dtype(precision) : 0;
}

static json_int_t node_count(json_t *ops)
{
    json_int_t count = 0;

    for (void *at = json_object_iter(ops); at; at = json_object_iter_next(ops, at))
        count += json_integer_value(json_object_iter_value(at));
    return count;
}

static json_t *judge(const struct finding *finding, const char *backend, bool whole)
{
    const json_int_t own = node_count(finding->delegated);
    const json_int_t others = node_count(finding->undelegated);
    const char *refusal = finding->refusal;

    if (finding->outcome != OUTCOME_PASSED)
        return result_make(finding->outcome, finding->reason);
    if (finding->folded)
        return result_make(OUTCOME_PASSED, "it folds away, so no backend ran");
    if (own == 0 || (whole && others > 0))
        return result_make(OUTCOME_DECLINED,
                           refusal ? refusal : text("%s ran no node", printable(backend)));
    if (others == 0)
        return result_make(OUTCOME_PASSED, NULL);
    return result_make(OUTCOME_PARTIAL,
                       text("%s ran %" JSON_INTEGER_FORMAT " of %" JSON_INTEGER_FORMAT " nodes%s",
                            backend, own, own + others, refusal ? text("; %s", refusal) : ""));
}

json_t *finding_result(struct finding *finding, const char *backend, bool whole)
{
    json_t *result = judge(finding, backend, whole);

    if (finding->compared)
        json_object_update_new(
            result, json_pack("{so so sf sf}", "snr_db", json_measure(finding->accuracy.snr_db),
                              "largest_error", json_measure(finding->accuracy.largest_error),
                              "compile_ms", finding->compile_ms, "run_ms", finding->run_ms));
    json_object_update_new(
        result, json_pack("{sI sI so so}", "delegated_nodes", node_count(finding->delegated),
                          "undelegated_nodes", node_count(finding->undelegated), "delegated_ops",
                          finding->delegated, "undelegated_ops", finding->undelegated));
    return result;
}
