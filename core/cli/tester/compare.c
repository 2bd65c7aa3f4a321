#include "compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How many times the noise of the other elements one element's error may be. */
#define OUTLIER_FACTOR 16
/* How many times the median an element may be, and still count as typical. */
#define TYPICAL_RANGE 256

/* Four units in the last place of the 16-bit floats. The others also allow for long sums. */
double op_tolerance(shunt_dtype dtype)
{
    return dtype == SHUNT_F16    ? 0x1p-8
           : dtype == SHUNT_BF16 ? 0x1p-5
           : dtype == SHUNT_F32  ? 1e-5
                                 : 1e-12;
}

shunt_dtype coarser(shunt_dtype a, shunt_dtype b)
{
    return !a || (b && op_tolerance(b) > op_tolerance(a)) ? b : a;
}

/* The noise that a model of any depth may have. bf16 has three bits, or 18 dB, less than f16. */
static double noise_ceiling(shunt_dtype dtype)
{
    const double decibels = dtype == SHUNT_F16 ? 35 : dtype == SHUNT_BF16 ? 17 : 80;

    return pow(10, -decibels / 20);
}

static const char *position_text(const shunt_tensor *tensor, size_t index)
{
    int64_t *position = kept(tensor->rank, sizeof *position);

    for (size_t axis = tensor->rank; axis-- > 0; index /= (size_t)tensor->dims[axis])
        position[axis] = (int64_t)(index % (size_t)tensor->dims[axis]);
    return list_text(tensor->rank, position);
}

/* Zero for two NaNs or equal infinities, and infinite if only one is such. */
static double distance(double actual, double expected)
{
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return 0;
    return isfinite(actual) && isfinite(expected) ? fabs(actual - expected) : INFINITY;
}

static double magnitude(double value)
{
    return isfinite(value) ? fabs(value) : 0;
}

static double root_mean_square(const shunt_tensor *tensor, size_t count)
{
    double squares = 0;
    double finite = 0;

    for (size_t i = 0; i < count; i++) {
        const double value = tensor_real(tensor, i);

        squares += magnitude(value) * magnitude(value);
        finite += isfinite(value) ? 1 : 0;
    }
    return finite > 0 ? sqrt(squares / finite) : 0;
}

static int by_size(const void *first, const void *second)
{
    const double a = *(const double *)first;
    const double b = *(const double *)second;

    return (a > b) - (a < b);
}

static double median_of_nonzero(const shunt_tensor *tensor, size_t count)
{
    double *sizes = reallocate(NULL, count, sizeof *sizes);
    size_t found = 0;

    for (size_t i = 0; i < count; i++) {
        sizes[found] = magnitude(tensor_real(tensor, i));
        found += sizes[found] > 0;
    }
    qsort(sizes, found, sizeof *sizes, by_size);

    const double median = found ? sizes[(found - 1) / 2] : 0;

    free(sizes);
    return median;
}

struct comparison {
    const shunt_tensor *actual;
    const shunt_tensor *expected;
    struct tolerance tolerance;
    size_t count;
    bool noise_measured;
    double typical; /* the RMS of the elements that are neither zero nor huge, as a mask is */
    double noise_to_signal; /* over those elements */
    double squares;         /* the sum of the squares of the scaled errors */
    size_t sampled;         /* how many terms that sum has */
};

/* A sum that cancels keeps the error of its terms, for whose size the typical element stands. */
static double scaled_error(const struct comparison *comparison, size_t index)
{
    const double value = tensor_real(comparison->expected, index);
    const double excess =
        distance(tensor_real(comparison->actual, index), value) - comparison->tolerance.absolute;

    return excess > 0 ? excess / (magnitude(value) + comparison->typical) : 0;
}

static void measure_typical(struct comparison *comparison)
{
    const double most = TYPICAL_RANGE * median_of_nonzero(comparison->expected, comparison->count);
    double signal = 0;
    double noise = 0;
    double found = 0;

    for (size_t i = 0; i < comparison->count; i++) {
        const double value = tensor_real(comparison->expected, i);
        const double error = magnitude(tensor_real(comparison->actual, i) - value);

        if (fabs(value) <= most) {
            signal += value * value;
            noise += error * error;
            found += value != 0;
        }
    }
    comparison->typical = found > 0 ? sqrt(signal / found) : 0;
    comparison->noise_to_signal = signal > 0 ? sqrt(noise / signal) : INFINITY;
}

/* Zeros and infinities that are right, as after a relu or a mask, say nothing of rounding. */
static void measure_noise(struct comparison *comparison)
{
    comparison->noise_measured = true;
    measure_typical(comparison);
    for (size_t i = 0; i < comparison->count; i++) {
        const double error = scaled_error(comparison, i);

        if (isfinite(error) && (error > 0 || magnitude(tensor_real(comparison->expected, i)) > 0)) {
            comparison->squares += error * error;
            comparison->sampled++;
        }
    }
}

/* Rounding is slight and spread over a tensor, and grows like a random walk with the number of
 * steps. A fault is either too large for that, or stands out from the other elements. In a few
 * places the errors of all steps may add up, but never past the relative tolerance. */
static bool is_rounding(struct comparison *comparison, size_t index)
{
    const struct tolerance *tolerance = &comparison->tolerance;
    const double one_step = op_tolerance(tolerance->rounding);
    const double steps = (double)tolerance->steps;

    if (!comparison->noise_measured)
        measure_noise(comparison);

    const double error = scaled_error(comparison, index);

    if (error <= one_step || !isfinite(error))
        return error <= one_step;

    const double sampled = (double)comparison->sampled;
    const double noise = sqrt(comparison->squares / sampled);
    const double others = sqrt(fmax(comparison->squares - error * error, 0) / fmax(sampled - 1, 1));

    return noise <= one_step * sqrt(steps) &&
           fmax(noise, comparison->noise_to_signal) <= noise_ceiling(tolerance->rounding) &&
           error <= fmax(OUTLIER_FACTOR * others, fmin(one_step * steps, tolerance->relative));
}

static const char *exact_text(const shunt_tensor *tensor, size_t index)
{
    if (!shunt_dtype_is_float(tensor->dtype))
        return element_text(tensor, index);
    return text("%.*g", tensor->dtype == SHUNT_F64 ? 17 : 9, tensor_real(tensor, index));
}

bool tensors_agree(const shunt_tensor *actual, const shunt_tensor *expected,
                   struct tolerance tolerance, struct accuracy *accuracy)
{
    const size_t count = tensor_count(expected);
    struct comparison comparison = {actual, expected, tolerance, .count = count};
    const double slack =
        tolerance.absolute +
        (tolerance.of_rms > 0 ? tolerance.of_rms * root_mean_square(expected, count) : 0);
    size_t first_wrong = 0;
    size_t wrong = 0;
    long double signal = 0;
    long double noise = 0;

    if (strcmp(type_text(actual), type_text(expected)) != 0)
        return fail("it is %s, not %s", type_text(actual), type_text(expected));
    for (size_t i = 0; i < count; i++) {
        const double value = tensor_real(expected, i);
        const double size = magnitude(value);
        const double error = distance(tensor_real(actual, i), value);
        const bool right = shunt_dtype_is_float(expected->dtype)
                               ? error <= slack + tolerance.relative * size ||
                                     (tolerance.rounding && is_rounding(&comparison, i))
                               : memcmp(tensor_element(actual, i), tensor_element(expected, i),
                                        shunt_dtype_size(expected->dtype)) == 0;

        if (!right && wrong++ == 0)
            first_wrong = i;
        signal += (long double)size * size;
        noise += (long double)error * error;
        accuracy->largest_error = fmax(accuracy->largest_error, error);
    }
    if (noise > 0)
        accuracy->snr_db = fmin(accuracy->snr_db, 10 * (double)log10l(signal / noise));
    return wrong == 0 || fail("%zu of %s wrong; at [%s] it is %s, not %s (SNR %.1f dB)", wrong,
                              counted(count, "value"), position_text(expected, first_wrong),
                              exact_text(actual, first_wrong), exact_text(expected, first_wrong),
                              10 * (double)log10l(signal / noise));
}
