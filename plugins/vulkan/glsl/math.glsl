/* C's functions on floats. Vulkan lets its own sin be wrong in the fourth digit, and leaves many
 * edge cases undefined, so most of these are made of arithmetic. */

#define KIT_MATH(name) kit_math_##name
#define kit_math_fabs abs
#define kit_math_floor floor
#define kit_math_ceil ceil
#define kit_math_fmin min
#define kit_math_fmax max

#define MATH_INFINITY uintBitsToFloat(0x7f800000u)
#define MATH_NAN uintBitsToFloat(0x7fc00000u)
#define LOG2_E 1.44269504f
#define HALF_PI 1.57079633f
/* The first has so few bits that its multiples by exponents are exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

#define kit_fast_exp exp
#define kit_fast_exp2 exp2
#define kit_fast_sqrt kit_math_sqrt
#define kit_fast_divide(a, b) ((a) / (b))
#define kit_fast_sigmoid(x) (1.0f / (1.0f + exp(-(x))))

float kit_fast_tanh(float x)
{
    return abs(x) < 0.03f ? x : 1.0f - 2.0f / (1.0f + exp2(x * (2.0f * LOG2_E)));
}

float with_sign_of(float size, float x)
{
    return uintBitsToFloat(floatBitsToUint(size) ^ floatBitsToUint(x) & 0x80000000u);
}

bool is_finite(float x)
{
    return (floatBitsToUint(x) & 0x7f800000u) != 0x7f800000u;
}

/* Division and roots may be a few units out, so that 6 / 3 floors to 1. A Newton step mends that. */
#define KIT_HAS_DIVIDE
float kit_divide_f32(float a, float b)
{
    const float scale = abs(b) > 1e37f ? 0.0625f : 1.0f;
    precise float rough = a * scale / (b * scale);
    precise float change = fma(-b, rough, a) / b;

    return is_finite(change) && change != 0.0f ? rough + change : rough;
}

float kit_math_sqrt(float x)
{
    precise float rough = sqrt(x);
    precise float change = fma(-rough, rough, x) * 0.5f / rough;

    return x < 0.0f ? MATH_NAN : x == 0.0f || !is_finite(x) ? x : rough + change;
}

float kit_math_rint(float x)
{
    return roundEven(x);
}

#if KIT_HAS_F64
/* Some drivers' roundEven takes a tie of doubles the wrong way. */
double kit_math_rint(double x)
{
    const double below = floor(x), above = ceil(x);
    const bool is_odd = floor(0.5 * below) != 0.5 * below;

    return x - below > 0.5 || (x - below == 0.5 && is_odd) ? above : below;
}

double kit_math_sqrt(double x)
{
    return sqrt(x);
}
#endif

/* x times 2 to the `power`, in two steps so that neither factor overflows. */
float scaled(float x, int power)
{
    precise float result = x * intBitsToFloat((power >> 1) + 127 << 23) *
                           intBitsToFloat(power - (power >> 1) + 127 << 23);

    return result;
}

float kit_math_exp(float x)
{
    const float held = clamp(x, -110.0f, 90.0f);
    const float whole = roundEven(held * LOG2_E);
    precise float rest = held - whole * LN2_HIGH - whole * LN2_LOW;

    return isnan(x) ? x : scaled(exp2(rest * LOG2_E), int(whole));
}

float kit_math_expm1(float x)
{
    float series = 1.0f;

    KIT_UNROLL
    for (int term = 8; term > 1; term--)
        series = 1.0f + series * x * (1.0f / float(term));
    return abs(x) < 0.5f ? series * x : kit_math_exp(x) - 1.0f;
}

float kit_math_tanh(float x)
{
    const float growth = kit_math_expm1(2.0f * abs(x));

    return with_sign_of(abs(x) > 9.1f ? 1.0f : growth / (growth + 2.0f), x);
}

/* log(1 + x) for x between -0.3 and 0.42, as twice an inverse hyperbolic tangent. */
float log_near_one(float x)
{
    const float s = x / (2.0f + x), square = s * s;

    return x - s * (x - square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7 + square * (2.0f / 9)))));
}

/* Splits a positive x into 2 to the `power` and a factor near 1, and returns the factor's log. */
float log_of_fraction(float x, out float power)
{
    const bool subnormal = floatBitsToInt(x) < 0x800000;
    const int bits = floatBitsToInt(subnormal ? float(floatBitsToInt(x)) : x);
    const int exponent = bits - 0x3f3504f3 >> 23;

    power = float(subnormal ? exponent - 149 : exponent);
    return log_near_one(intBitsToFloat(bits - (exponent << 23)) - 1.0f);
}

float kit_math_log(float x)
{
    float power;
    const float fraction = log_of_fraction(x, power);

    return floatBitsToInt(x) << 1 == 0 ? -MATH_INFINITY
           : floatBitsToInt(x) < 0     ? MATH_NAN
           : !is_finite(x)             ? x
                                       : power * LN2_HIGH + (power * LN2_LOW + fraction);
}

float kit_math_log1p(float x)
{
    return x > -0.29f && x < 0.41f ? log_near_one(x) : kit_math_log(1.0f + x);
}

/* For a positive, finite x and a finite y. */
float plain_power(float x, float y)
{
    if (y == floor(y) && abs(y) <= 16.0f) {
        float product = 1.0f;

        x = y < 0.0f ? kit_divide_f32(1.0f, x) : x;
        for (int rest = int(abs(y)); rest != 0; rest >>= 1, x *= x)
            product *= (rest & 1) != 0 ? x : 1.0f;
        return product;
    }

    float power;
    const float fraction = log_of_fraction(x, power) * LOG2_E;
    const float rough = y * (power + fraction), whole = roundEven(rough);
    const float high = uintBitsToFloat(floatBitsToUint(y) & 0xfffff000u);
    precise float rest = high * power - whole + (y - high) * power + y * fraction;

    return abs(rough) > 160.0f ? (rough > 0.0f ? MATH_INFINITY : 0.0f) : scaled(exp2(rest), int(whole));
}

float kit_math_pow(float x, float y)
{
    const float size = abs(x);
    const bool whole = y == floor(y), odd = whole && 0.5f * y != floor(0.5f * y);

    if (y == 0.0f || x == 1.0f || (size == 1.0f && isinf(y)))
        return 1.0f;
    if (isnan(x) || isnan(y) || (x < 0.0f && !whole && is_finite(x)))
        return MATH_NAN;

    const float result = size != 0.0f && is_finite(x) && is_finite(y) ? plain_power(size, y)
                         : size > 1.0f == y > 0.0f                    ? MATH_INFINITY
                                                                      : 0.0f;

    return odd ? with_sign_of(result, x) : result;
}

/* Exact, by long division of the significands. */
float kit_math_fmod(float x, float y)
{
    const uvec2 bits = floatBitsToUint(vec2(x, y)) & 0x7fffffffu;
    const ivec2 exponent = max(ivec2(bits >> 23), 1);
    const uvec2 digits = bits - (uvec2(exponent - 1) << 23);

    if (bits.y == 0 || !is_finite(x) || isnan(y))
        return MATH_NAN;
    if (bits.x < bits.y)
        return x;

    uint rest = digits.x % digits.y;

    for (int left = exponent.x - exponent.y; left > 0; left -= 8)
        rest = (rest << min(left, 8)) % digits.y;
    return with_sign_of(scaled(float(rest), exponent.y - 150), x);
}

/* Takes whole quarter turns from a size of at least 0.78, by the 96 bits of 2 / pi that matter. */
float reduce_angle(float size, out uint quarters)
{
    const uint bits[8] = {0,           0xa2f9836eu, 0x4e441529u, 0xfc2757d1u,
                          0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu};
    const uint digits = floatBitsToUint(size) & 0x7fffffu | 0x800000u;
    const uint first = (floatBitsToUint(size) >> 23) - 120;
    uvec3 window, high, low;

    KIT_UNROLL
    for (uint i = 0; i < 3; i++)
        window[i] = bits[first / 32 + i] << first % 32 | bits[first / 32 + i + 1] >> 1 >> 31 - first % 32;
    umulExtended(uvec3(digits), window, high, low);

    const uint middle = low.y + high.z;
    const uint top = low.x + high.y + uint(middle < low.y);

    quarters = top + 0x20000000u >> 30;
    precise float turns = float(int(top - (quarters << 30))) + float(middle) * (1.0f / 4294967296.0f);

    return turns * (HALF_PI / 1073741824.0f);
}

float turned_sine(float size, uint extra_quarters)
{
    uint quarters = 0;
    float angle = size;

    if (size >= 0.78f)
        angle = reduce_angle(size, quarters);
    quarters += extra_quarters;

    const float square = angle * angle;
    float sine = 1.0f, cosine = 1.0f;

    KIT_UNROLL
    for (int term = 10; term > 0; term -= 2) {
        sine = 1.0f - sine * square * (1.0f / float(term * (term + 1)));
        cosine = 1.0f - cosine * square * (1.0f / float(term * (term - 1)));
    }

    const float result = (quarters & 1) != 0 ? cosine : sine * angle;

    return !is_finite(size) ? MATH_NAN : (quarters & 2) != 0 ? -result : result;
}

float kit_math_sin(float x)
{
    return with_sign_of(turned_sine(abs(x), 0), x);
}

float kit_math_cos(float x)
{
    return turned_sine(abs(x), 1);
}

float kit_math_atan(float x)
{
    const float size = abs(x);
    const float eighths = size > 2.4142f ? 2.0f : size > 0.4142f ? 1.0f : 0.0f;
    const float t = size > 2.4142f ? -1.0f / size : size > 0.4142f ? (size - 1.0f) / (size + 1.0f) : size;
    float series = 0.0f;

    KIT_UNROLL
    for (int term = 17; term > 0; term -= 2)
        series = 1.0f / float(term) - series * t * t;
    return with_sign_of(eighths * (HALF_PI / 2) + series * t, x);
}

/* Taylor's series below 1. From there, a weighted fit to log(1 - erf), good to 2e-8. */
float kit_math_erf(float x)
{
    const float u = min(abs(x), 4.0f) - 1.0f;
    const float fit =
        -1.84960558f +
        u * (-2.63896402f +
             u * (-0.843146663f +
                  u * (-0.0413939953f + u * (0.00971476924f + u * (-0.00169795867f + u * 0.000152217947f)))));
    float series = 0.0f;

    KIT_UNROLL
    for (int term = 10; term >= 0; term--)
        series = 1.0f / float(2 * term + 1) - series * (x * x) * (1.0f / float(term + 1));
    return abs(x) >= 1.0f ? with_sign_of(1.0f - exp(fit), x) : 1.12837917f * series * x;
}
