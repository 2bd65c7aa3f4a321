/* Judges an output by the rules of ONNX's own test runner. */
#include "case.h"

#include <math.h>
#include <string.h>

#define BF16_RELATIVE_TOLERANCE 0x1p-6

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

bool tensors_agree(const shunt_tensor *actual, const shunt_tensor *expected,
                   struct tolerance tolerance, struct accuracy *accuracy)
{
    const size_t count = tensor_count(expected);
    size_t first_wrong = 0;
    size_t wrong = 0;
    double signal = 0;
    double noise = 0;

    if (strcmp(type_text(actual), type_text(expected)) != 0)
        return fail("it is %s, not %s", type_text(actual), type_text(expected));
    if (expected->dtype == SHUNT_BF16)
        tolerance.relative = fmax(tolerance.relative, BF16_RELATIVE_TOLERANCE);
    for (size_t i = 0; i < count; i++) {
        const double value = tensor_real(expected, i);
        const double size = isfinite(value) ? fabs(value) : 0;
        const double error = distance(tensor_real(actual, i), value);
        const bool right = shunt_dtype_is_float(expected->dtype)
                               ? error <= tolerance.absolute + tolerance.relative * size
                               : memcmp(tensor_element(actual, i), tensor_element(expected, i),
                                        shunt_dtype_size(expected->dtype)) == 0;

        if (!right && wrong++ == 0)
            first_wrong = i;
        signal += size * size;
        noise += error * error;
        accuracy->largest_error = fmax(accuracy->largest_error, error);
    }
    if (noise > 0)
        accuracy->snr_db = fmin(accuracy->snr_db, 10 * log10(signal / noise));
    return wrong == 0 || fail("%zu of %s wrong; at [%s] it is %s, not %s (SNR %.1f dB)", wrong,
                              counted(count, "value"), position_text(expected, first_wrong),
                              element_text(actual, first_wrong),
                              element_text(expected, first_wrong), 10 * log10(signal / noise));
}
