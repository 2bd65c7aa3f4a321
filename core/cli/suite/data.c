/* The suite's seeded data, and its tolerances. */
#include "trial.h"

#include <math.h>

enum { EDGES = 16 };

/* SplitMix64. */
uint64_t random_bits(uint64_t *seed)
{
    uint64_t mixed = *seed += UINT64_C(0x9e3779b97f4a7c15);

    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

int64_t random_between(uint64_t *seed, int64_t lowest, int64_t highest)
{
    return lowest + (int64_t)(random_bits(seed) % (uint64_t)(highest - lowest + 1));
}

static double random_real(uint64_t *seed)
{
    return (double)(random_bits(seed) >> 11) * 0x1p-52 - 1;
}

static void put_bits(const shunt_tensor *tensor, size_t at, uint64_t bits)
{
    tensor_store_bits(tensor, at, tensor->dtype == SHUNT_BOOL ? bits & 1 : bits);
}

/* Values just above a tie show a cast that rounds twice. */
static void put_edge(const shunt_tensor *tensor, size_t at, size_t edge)
{
    static const double reals[EDGES] = {
        0,   1,    -1,    0.5,  2.5,      -3.5,      1e-3, 1 + 0x1p-11 + 0x1p-40,
        100, -200, 60000, -3e9, INFINITY, -INFINITY, NAN,  1e19};
    const int64_t bits = 8 * (int64_t)shunt_dtype_size(tensor->dtype);
    const uint64_t sign = UINT64_C(1) << ((bits - 1) & 63);
    const uint64_t integers[EDGES] = {0,
                                      1,
                                      2,
                                      3,
                                      -1,
                                      -2,
                                      -7,
                                      100,
                                      bits - 1,
                                      bits,
                                      sign,
                                      sign - 1,
                                      sign + 1,
                                      0x40400001,
                                      (UINT64_C(1) << 53) + 1,
                                      0x4040000000000001};

    if (shunt_dtype_is_float(tensor->dtype))
        tensor_store_real(tensor, at, reals[edge]);
    else
        put_bits(tensor, at, integers[edge]);
}

shunt_tensor make_tensor(uint64_t *seed, shunt_dtype dtype, size_t rank, const int64_t *dims,
                         enum fill fill)
{
    shunt_tensor tensor = {.size = sizeof tensor, .dtype = dtype, .rank = rank, .dims = dims};
    const size_t count = tensor_count(&tensor);
    const size_t length = rank ? (size_t)dims[rank - 1] : 1;
    const bool edges = fill == FILL_EDGES || fill == FILL_OTHER_EDGES;

    tensor.data = reallocate(NULL, count, shunt_dtype_size(dtype));
    for (size_t at = 0; at < count; at++) {
        const size_t column = at % length;

        if (edges && column < EDGE_PAIRS)
            put_edge(&tensor, at, fill == FILL_EDGES ? column % EDGES : column / EDGES);
        else if (!shunt_dtype_is_float(dtype))
            put_bits(&tensor, at,
                     edges ? random_bits(seed) : (uint64_t)random_between(seed, -3, 3));
        else if (fill == FILL_MASK && (at / length == 1 || (column && random_bits(seed) % 4 == 0)))
            tensor_store_real(&tensor, at, -INFINITY);
        else
            tensor_store_real(&tensor, at, random_real(seed) * (edges ? 5 : 1));
    }
    return tensor;
}

struct tolerance match_tolerance(enum match match, shunt_dtype dtype, shunt_dtype lowered)
{
    const double unit = op_tolerance(coarser(dtype, lowered));

    if (match == MATCH_CHAINS)
        return (struct tolerance){.relative = 2 * unit, .absolute = unit, .of_rms = 2 * unit};
    if (match == MATCH_SUMS)
        return (struct tolerance){.relative = unit, .of_rms = unit};
    if (match == MATCH_EACH || lowered)
        return (struct tolerance){.relative = unit, .absolute = unit / 4};
    return (struct tolerance){0};
}
