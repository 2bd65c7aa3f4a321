/* Seeded properties of the planner, and of partitions under random support sets. */
#include "dispatch/fixture.h"
#include "dispatch/planner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GRAPHS = 150, NODES = 40, OUTPUTS = 4, ELEMENTS = 6, MOST_IDS = 4 * NODES };

/* Fills in whether blocks that live together are apart, and returns the arena over the peak. */
static double plan_random_blocks(uint64_t *seed, bool *apart)
{
    enum { BLOCKS = 300, STEPS = 200 };
    shunt_block blocks[BLOCKS];
    uint64_t live[2 * STEPS] = {0};
    uint64_t peak = 0;
    uint64_t total;

    for (shunt_block *block = blocks; block < blocks + BLOCKS; block++) {
        block->bytes = (uint64_t)tap_random_between(seed, 0, 100000);
        block->first = (size_t)tap_random_between(seed, 0, STEPS - 1);
        block->last = block->first + tap_random(seed) % (tap_random(seed) % 8 ? 4 : STEPS);
        for (size_t step = block->first; step <= block->last; step++)
            if ((live[step] += block->bytes) > peak)
                peak = live[step];
    }
    must(plan_memory(blocks, BLOCKS, &total));
    for (const shunt_block *a = blocks; a < blocks + BLOCKS; a++) {
        *apart &= a->offset % SHUNT_ALIGNMENT == 0 && a->offset + a->bytes <= total;
        for (const shunt_block *b = blocks; b < a; b++)
            *apart &= a->last < b->first || b->last < a->first ||
                      a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset;
    }
    return (double)total / (double)peak;
}

static void test_planner(void)
{
    enum { MANY = 50000 };
    static shunt_block wide[MANY];
    uint64_t seed = 1;
    uint64_t total;
    bool apart = true;
    double waste = 0;

    for (int i = 0; i < 50; i++)
        waste += plan_random_blocks(&seed, &apart) / 50;
    tap_ok(apart, "live blocks are aligned and never overlap");
    tap_ok(waste < 1.15, "arenas are within 15%% of the peak of live bytes (%.3f)", waste);
    for (size_t i = 0; i < MANY; i++)
        wide[i] = (shunt_block){SHUNT_ALIGNMENT, i, MANY, 0};
    must(plan_memory(wide, MANY, &total));
    tap_ok(total == (uint64_t)MANY * SHUNT_ALIGNMENT, "50,000 blocks live at once leave no gap");
    wide[0].bytes = UINT64_MAX;
    tap_ok(plan_memory(wide, 2, &total) == SHUNT_ERROR_MEMORY, "an impossible size is refused");
}

static float compute(shunt_op op, float a, float b)
{
    if (op == SHUNT_OP_NEG || op == SHUNT_OP_RELU)
        return op == SHUNT_OP_NEG ? -a : fmaxf(a, 0);
    return op == SHUNT_OP_MAX ? fmaxf(a, b) : op == SHUNT_OP_ADD ? a + b : a - b;
}

static const char *const output_names[OUTPUTS] = {"a", "b", "c", "d"};

/* `values[0]` is the input; the rest are filled in, and `picks` with each output's index. */
static shunt_graph *random_graph(shunt_context *context, uint64_t *seed, float values[][ELEMENTS],
                                 size_t *picks)
{
    static const shunt_op ops[] = {SHUNT_OP_NEG, SHUNT_OP_RELU, SHUNT_OP_ADD, SHUNT_OP_SUB,
                                   SHUNT_OP_MAX};
    const shunt_value *made[NODES];
    shunt_graph *graph = start_graph(context, &made[0]);

    for (size_t i = 1; i < NODES; i++) {
        const size_t kind = tap_random(seed) % 5;
        const size_t a = i - 1 - tap_random(seed) % (i < 4 ? i : 4);
        const size_t b = tap_random(seed) % i;
        char name[32];

        snprintf(name, sizeof name, "%zu", i);
        made[i] = apply(graph, ops[kind], name, made[a], kind < 2 ? NULL : made[b]);
        for (size_t k = 0; k < ELEMENTS; k++)
            values[i][k] = compute(ops[kind], values[a][k], values[b][k]);
    }
    for (size_t i = 0; i < OUTPUTS; i++) {
        picks[i] = i ? tap_random(seed) % NODES : NODES - 1;
        must(shunt_graph_output(graph, output_names[i], made[picks[i]]));
    }
    return graph;
}

struct findings {
    bool placed_once;
    bool ordered;
    bool explained;
    bool copied_once;
    bool right;
    size_t segments;
};

static void check_plan(const shunt_report *plan, struct findings *findings)
{
    bool made[MOST_IDS] = {false};

    for (const shunt_segment_report *const *segment = plan->segments; *segment; segment++) {
        findings->segments++;
        for (const shunt_node_report *const *node = (*segment)->nodes; *node; node++) {
            for (const shunt_edge_report *const *edge = (*node)->inputs; *edge; edge++)
                findings->ordered &= made[(*edge)->id] || strcmp((*edge)->name, "x") == 0;
            findings->placed_once &= !made[(*node)->outputs[0]->id];
            findings->explained &= !strcmp((*segment)->device, "near:0") || (*node)->refusals[0];
            made[(*node)->outputs[0]->id] = true;
        }
    }
    for (const shunt_copy_report *const *a = plan->copies; *a; a++) {
        findings->copied_once &= strcmp((*a)->from, (*a)->to) != 0;
        for (const shunt_copy_report *const *b = plan->copies; b < a; b++)
            findings->copied_once &=
                (*a)->tensor->id != (*b)->tensor->id || strcmp((*a)->to, (*b)->to) != 0;
    }
}

static void try_graph(uint64_t seed, struct findings *findings)
{
    const char *merge = seed % 2 ? "on" : "off";
    float values[NODES][ELEMENTS];
    size_t picks[OUTPUTS];
    shunt_report *plan;
    char text[32];

    snprintf(text, sizeof text, "%u", (unsigned)seed);
    for (size_t k = 0; k < ELEMENTS; k++)
        values[0][k] = (float)tap_random_real(&seed);

    shunt_context *context =
        CONTEXT("dispatch.backends", "near:0, near:1, far:0, far:1, reference", "backend.near.seed",
                text, "backend.far.seed", text, "dispatch.merge_islands", merge);
    shunt_session *session = session_of(random_graph(context, &seed, values, picks));
    const shunt_tensor x = host_tensor(values[0], (const int64_t[]){ELEMENTS / 2, 2});

    must(shunt_session_bind_input(session, "x", &x));
    must(shunt_report_plan(session, &plan));
    check_plan(plan, findings);
    must(shunt_session_start(session));
    must(shunt_session_run(session));
    for (size_t i = 0; i < OUTPUTS; i++) {
        const float *result = shunt_session_output(session, output_names[i])->data;

        for (size_t k = 0; k < ELEMENTS; k++)
            findings->right &= result[k] == values[picks[i]][k];
    }
    shunt_report_destroy(plan);
    shunt_session_destroy(session);
    shunt_context_destroy(context);
}

int main(void)
{
    struct findings findings = {true, true, true, true, true, 0};

    test_planner();
    for (uint64_t seed = 1; seed <= GRAPHS; seed++)
        try_graph(seed, &findings);
    tap_ok(findings.segments / GRAPHS > 5, "random support sets cut the graphs up (%zu segments)",
           findings.segments);
    tap_ok(findings.placed_once, "no node is placed twice");
    tap_ok(findings.ordered, "every operand is made before it is read, so there is no cycle");
    tap_ok(findings.explained, "a node that the first backend does not run says why");
    tap_ok(findings.copied_once, "a tensor is copied only between devices, once to each");
    tap_ok(findings.right, "results equal plain arithmetic, so live tensors never overlap");
    tap_ok(!logged_errors, "no device was misused");
    return tap_done();
}
