/* Symbolic dims against plain arithmetic. */
#include "graph/sketch.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum { SYMBOLS = 3, POINTS = 24, STEPS = 14, ROUNDS = 600, THREADS = 4, CHAIN = 500 };

/* A dim, with its value at each point as plain arithmetic gives it. */
struct sample {
    shunt_dim dim;
    int64_t at[POINTS];
};

static int64_t directly(shunt_dim_op op, int64_t a, int64_t b)
{
    const int64_t quotient = b ? (int64_t)floor((double)a / (double)b) : 0;
    const int64_t results[] = {
        0, a + b, a - b, a * b, quotient, b ? a - b * quotient : 0, a < b ? a : b, a > b ? a : b};

    return results[op];
}

static struct sample number(int64_t value)
{
    struct sample sample = {.dim = value};

    for (int point = 0; point < POINTS; point++)
        sample.at[point] = value;
    return sample;
}

/* False for a sample that is too large, or that divides by a symbolic zero. */
static bool combine(shunt_dim_op op, const struct sample *a, const struct sample *b,
                    struct sample *result)
{
    for (int point = 0; point < POINTS; point++) {
        result->at[point] = directly(op, a->at[point], b->at[point]);
        if (llabs(result->at[point]) > 1000000 ||
            ((op == SHUNT_DIM_DIV || op == SHUNT_DIM_MOD) && b->dim && !b->at[point]))
            return false;
    }
    result->dim = apply(op, a->dim, b->dim);
    return true;
}

struct faults {
    int checked, values, bounds, proofs;
};

static void check_sample(const struct sample *pool, const struct sample *sample,
                         const struct sample *other, struct faults *faults)
{
    const bool at_most = dim_proves_at_most(sketch->dims, sample->dim, other->dim);
    shunt_shape *shape;
    int64_t lowest;
    int64_t highest;

    if (shape_create(sketch, &shape) != SHUNT_OK)
        tap_bail("%s", shunt_error_message());
    dim_bounds(sketch, sample->dim, &lowest, &highest);
    faults->checked++;
    for (int point = 0; point < POINTS; point++) {
        for (int i = 0; i < SYMBOLS; i++)
            shape->values[i] = pool[i].at[point];
        faults->values += dim_value(shape, sample->dim) != sample->at[point];
        faults->bounds += sample->at[point] < lowest || sample->at[point] > highest;
        faults->proofs += at_most && sample->at[point] > other->at[point];
    }
    free(shape);
}

static void random_round(uint64_t *state, struct faults *faults)
{
    static const char *const names[SYMBOLS] = {"a", "b", "c"};
    struct sample pool[SYMBOLS + STEPS];

    sketch_start(NULL);
    for (int i = 0; i < SYMBOLS; i++) {
        const int64_t lowest = tap_random_between(state, 0, 3);
        const int64_t highest = lowest + tap_random_between(state, 1, 20);

        pool[i].dim = shunt_graph_symbol(sketch, names[i], lowest, i ? highest : INT64_MAX);
        for (int point = 0; point < POINTS; point++)
            pool[i].at[point] = tap_random_between(state, lowest, highest);
    }
    for (int count = SYMBOLS; count < SYMBOLS + STEPS;) {
        const shunt_dim_op op =
            (shunt_dim_op)tap_random_between(state, SHUNT_DIM_ADD, SHUNT_DIM_MAX);
        const struct sample *a = &pool[tap_random_between(state, 0, count - 1)];
        const struct sample b = tap_random(state) % 2
                                    ? number(tap_random_between(state, -4, 9))
                                    : pool[tap_random_between(state, 0, count - 1)];

        if (combine(op, a, &b, &pool[count]))
            check_sample(pool, &pool[count++], a, faults);
    }
}

static void test_random_expressions(void)
{
    struct faults faults = {0};
    uint64_t state = 1;

    for (int round = 0; round < ROUNDS; round++)
        random_round(&state, &faults);
    tap_ok(!faults.values, "%d random expressions evaluate as arithmetic does", faults.checked);
    tap_ok(!faults.bounds, "their values lie within their bounds");
    tap_ok(!faults.proofs, "no proved inequality has a counterexample");
}

static void prints(shunt_dim dim, const char *text, const char *name)
{
    is_text(dim_text(sketch->dims, &sketch->arena, dim), text, name);
}

static void test_normal_form(void)
{
    sketch_start(NULL);

    const shunt_dim a = symbol("a");
    const shunt_dim b = symbol("b");
    const shunt_dim sum = apply(SHUNT_DIM_ADD, b, a);
    const shunt_dim squares = apply(SHUNT_DIM_MUL, sum, apply(SHUNT_DIM_SUB, a, b));
    const shunt_dim product = dim_product(sketch->dims, DIMS(4, a, b));
    const shunt_dim half = apply(SHUNT_DIM_DIV, apply(SHUNT_DIM_ADD, a, 1), 2);
    const shunt_dim capped = apply(SHUNT_DIM_MIN, a, 512);

    tap_ok(sum == apply(SHUNT_DIM_ADD, a, b) && a == symbol("a"), "equal dims have one handle");
    prints(squares, "a*a - b*b", "products are multiplied out");
    prints(apply(SHUNT_DIM_DIV, squares, sum), "a - b", "a polynomial divides exactly");
    prints(apply(SHUNT_DIM_DIV, product, apply(SHUNT_DIM_MUL, 2, b)), "2*a", "a product cancels");
    prints(apply(SHUNT_DIM_MOD, product, b), "0", "an exact division leaves no remainder");
    prints(apply(SHUNT_DIM_DIV, apply(SHUNT_DIM_ADD, half, 1), 2), "(a + 3)/4", "halvings join");
    prints(apply(SHUNT_DIM_MIN, sum, INT64_MAX), "a + b", "a slice's open end vanishes");
    prints(apply(SHUNT_DIM_MAX, apply(SHUNT_DIM_ADD, a, SHUNT_DIM_LOWEST), -1), "-1",
           "so does a reversed slice's");
    prints(apply(SHUNT_DIM_MIN, capped, a), "min(a, 512)", "a minimum is at most its operands");
    prints(apply(SHUNT_DIM_MIN, half, a), "(a + 1)/2", "a half is at most the whole");
    prints(graph_assume_equal(sketch, capped, a), "a", "assuming equality gives the simpler");
    tap_ok(check_guards(DIMS(512, 0)) == SHUNT_OK && check_guards(DIMS(513, 0)) != SHUNT_OK,
           "and is checked for each shape");

    apply(SHUNT_DIM_MUL, product, INT64_MAX);
    was_refused("overflows", "an overflow fails the graph");
    apply(SHUNT_DIM_ADD, INT64_MIN + 99, 1);
    was_refused("another graph", "a foreign handle fails the graph");

    shunt_dim nested = symbol("a");

    for (int i = 0; i < 1000; i++)
        nested = apply(SHUNT_DIM_MOD, apply(SHUNT_DIM_ADD, nested, 1), symbol("b"));
    was_refused("too long", "an endless expression is refused");
}

static void *build_chain(void *results)
{
    shunt_dim *dims = results;

    for (int i = 1; i < CHAIN; i++)
        dims[i] = dim_apply(sketch, SHUNT_DIM_DIV, dim_apply(sketch, SHUNT_DIM_ADD, dims[0], 1), i);
    return NULL;
}

static void test_threads(void)
{
    static shunt_dim results[THREADS][CHAIN];
    const shunt_dim a = symbol("a");
    pthread_t threads[THREADS];
    int differences = 0;

    for (int i = 0; i < THREADS; i++) {
        results[i][0] = a;
        if (pthread_create(&threads[i], NULL, build_chain, results[i]) != 0)
            tap_bail("cannot start a thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        for (int j = 0; j < CHAIN; j++)
            differences += results[i][j] != results[0][j] || shunt_dim_is_constant(results[i][j]);
    }
    tap_ok(!differences, "threads that work at once get the same handles");
}

int main(void)
{
    test_random_expressions();
    test_normal_form();
    test_threads();
    return sketch_done();
}
