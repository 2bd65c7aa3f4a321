/* Vectors of the width that the compiler's flags allow. Intrinsics appear only where the vector
 * extensions cannot ask for the instruction. */
#ifndef SHUNT_CPU_VECTOR_H
#define SHUNT_CPU_VECTOR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* A panel is as wide as the registers allow: 32 of them hold 4 vectors a row, and 16 hold 2. */
#if defined(__AVX512F__)
#define LANES INT64_C(16)
#define PANEL_VECTORS 4
#define X86(name) _mm512_##name
#elif defined(__AVX2__) && defined(__FMA__)
#define LANES INT64_C(8)
#define PANEL_VECTORS 2
#define X86(name) _mm256_##name
#elif defined(__x86_64__)
#define LANES INT64_C(4)
#define PANEL_VECTORS 2
#define X86(name) _mm_##name
#else
#define LANES INT64_C(4)
#define PANEL_VECTORS 4
#endif

/* Kernels are templates over constant arguments. These make them so at any optimisation level. */
#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

typedef float floats __attribute__((vector_size(LANES * 4)));
typedef int32_t ints __attribute__((vector_size(LANES * 4)));
typedef uint32_t words __attribute__((vector_size(LANES * 4)));
typedef float unaligned_floats __attribute__((vector_size(LANES * 4), aligned(4)));

INLINE floats splat(float value)
{
    return value - (floats){0};
}

INLINE floats load(const float *from)
{
    return *(const unaligned_floats *)from;
}

INLINE void store(float *to, floats value)
{
    *(unaligned_floats *)to = value;
}

/* Loads the first `lanes` lanes, or all if there are fewer. The others are zero. */
INLINE floats load_lanes(const float *from, int64_t lanes)
{
    if (lanes >= LANES)
        return load(from);
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1U << lanes) - 1), from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)((ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)lanes));
#else
    return (floats){from[0], lanes > 1 ? from[1] : 0, lanes > 2 ? from[2] : 0, 0};
#endif
}

INLINE void store_lanes(float *to, floats value, int64_t lanes)
{
    if (lanes >= LANES) {
        store(to, value);
        return;
    }
#if LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << lanes) - 1), value);
#elif LANES == 8
    _mm256_maskstore_ps(to, (__m256i)((ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)lanes), value);
#else
    to[0] = value[0];
    if (lanes > 1)
        to[1] = value[1];
    if (lanes > 2)
        to[2] = value[2];
#endif
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
#if LANES > 4
    return X86(fmadd_ps)(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE floats choose(ints condition, floats if_true, floats if_false)
{
    return (floats)((condition & (ints)if_true) | (~condition & (ints)if_false));
}

/* These two give `value` when either is NaN. */
INLINE floats at_least(floats value, floats bound)
{
#ifdef X86
    return X86(max_ps)(bound, value);
#else
    return choose(value < bound, bound, value);
#endif
}

INLINE floats at_most(floats value, floats bound)
{
#ifdef X86
    return X86(min_ps)(bound, value);
#else
    return choose(value > bound, bound, value);
#endif
}

INLINE ints is_nan(floats value)
{
    return value != value; /* NOLINT(misc-redundant-expression) */
}

/* These two give NaN when either is NaN: a lane of all ones is one. */
INLINE floats maximum(floats a, floats b)
{
    return (floats)((ints)at_least(a, b) | is_nan(b));
}

INLINE floats minimum(floats a, floats b)
{
    return (floats)((ints)at_most(a, b) | is_nan(b));
}

INLINE floats magnitude(floats value)
{
    return (floats)((ints)value & INT32_MAX);
}

INLINE floats with_sign_of(floats positive, floats sign)
{
    return (floats)((ints)positive | ((ints)sign & INT32_MIN));
}

INLINE floats square_root(floats value)
{
#ifdef X86
    return X86(sqrt_ps)(value);
#else
    for (int lane = 0; lane < LANES; lane++)
        value[lane] = sqrtf(value[lane]);
    return value;
#endif
}

#endif
