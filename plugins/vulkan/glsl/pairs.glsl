/* 64-bit integers as two words, low first, for devices that have none: ivec2 for i64, and uvec2 for
 * u64. Bitwise ops and equality work on them as they are. */

#define KIT_HAS_PAIRS
#define kit_value_i64 ivec2
#define kit_value_u64 uvec2
#define KIT_U64(high, low) uvec2(low, high)
#define WORDS_OF(x) uvec2(x)
#define FROM_WORDS(words) (words)

/* A constructor takes the low word of a pair. */
#define TO_INT int
#define TO_UINT uint
#define TO_FLOAT kit_to_float
#define TO_I64(x) ivec2(kit_to_pair(x))
#define TO_U64 kit_to_pair

uvec2 kit_pair_add(uvec2 a, uvec2 b)
{
    return a + b + uvec2(0, a.x + b.x < a.x);
}

uvec2 kit_pair_negate(uvec2 x)
{
    return kit_pair_add(~x, uvec2(1, 0));
}

uvec2 kit_pair_multiply(uvec2 a, uvec2 b)
{
    uint high, low;

    umulExtended(a.x, b.x, high, low);
    return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool kit_pair_less(uvec2 a, uvec2 b)
{
    return a.y == b.y ? a.x < b.x : a.y < b.y;
}

bool kit_pair_less(ivec2 a, ivec2 b)
{
    return a.y == b.y ? uint(a.x) < uint(b.x) : a.y < b.y;
}

uvec2 kit_pair_abs(uvec2 x)
{
    return x;
}

uvec2 kit_pair_abs(ivec2 x)
{
    return x.y < 0 ? kit_pair_negate(x) : uvec2(x);
}

int kit_pair_sign(uvec2 x)
{
    return int(x != uvec2(0));
}

int kit_pair_sign(ivec2 x)
{
    return x.y < 0 ? -1 : int(x != ivec2(0));
}

uvec2 kit_pair_left(uvec2 x, uvec2 by)
{
    return by.y != 0 || by.x > 63 ? uvec2(0)
           : by.x > 31            ? uvec2(0, x.x << (by.x - 32))
                                  : uvec2(x.x << by.x, x.y << by.x | x.x >> 1 >> (31 - by.x));
}

uvec2 kit_pair_right(uvec2 x, uvec2 by)
{
    return by.y != 0 || by.x > 63 ? uvec2(0)
           : by.x > 31            ? uvec2(x.y >> (by.x - 32), 0)
                                  : uvec2(x.x >> by.x | x.y << 1 << (31 - by.x), x.y >> by.x);
}

uvec2 kit_pair_right(ivec2 x, ivec2 by)
{
    const uvec2 signs = uvec2(x.y >> 31);

    return kit_pair_right(uvec2(x) ^ signs, uvec2(by)) ^ signs;
}

/* Long division. A divisor of 0 gives 0. */
uvec2 kit_pair_divide(uvec2 a, uvec2 b, bool remainder)
{
    uvec2 rest = uvec2(0);

    if (b == uvec2(0))
        return b;
    if (a.y == 0 && b.y == 0)
        return uvec2(remainder ? a.x % b.x : a.x / b.x, 0);
    for (int bit = 0; bit < 64; bit++) {
        const bool overflows = rest.y >> 31 != 0;

        rest = kit_pair_add(rest, rest) | uvec2(a.y >> 31, 0);
        a = kit_pair_add(a, a);
        if (overflows || !kit_pair_less(rest, b)) {
            rest = kit_pair_add(rest, kit_pair_negate(b));
            a.x |= 1;
        }
    }
    return remainder ? rest : a;
}

uvec2 kit_pair_divide(ivec2 a, ivec2 b, bool remainder)
{
    const uvec2 size = kit_pair_divide(kit_pair_abs(a), kit_pair_abs(b), remainder);

    return (remainder ? a.y : a.y ^ b.y) < 0 ? kit_pair_negate(size) : size;
}

uvec2 kit_power(uvec2 base, uvec2 exponent)
{
    uvec2 power = uvec2(1, 0);

    for (; exponent != uvec2(0); exponent = kit_pair_right(exponent, uvec2(1, 0))) {
        if ((exponent.x & 1) != 0)
            power = kit_pair_multiply(power, base);
        base = kit_pair_multiply(base, base);
    }
    return power;
}

uvec2 kit_pair_power(uvec2 base, uvec2 exponent)
{
    return kit_power(base, exponent);
}

uvec2 kit_pair_power(ivec2 base, ivec2 exponent)
{
    return exponent.y < 0 && kit_pair_abs(base) != uvec2(1, 0) ? uvec2(0) : kit_power(base, exponent);
}

/* The top `bits` bits as a float, with the last one set if any below it is. */
float kit_pair_top(uvec2 x, int bits)
{
    const int dropped = max((x.y != 0 ? findMSB(x.y) + 32 : findMSB(x.x)) + 1 - bits, 0);
    const uvec2 top = kit_pair_right(x, uvec2(dropped, 0));

    return ldexp(float(top.x | uint(kit_pair_left(top, uvec2(dropped, 0)) != x)), dropped);
}

float kit_odd_from_unsigned(uvec2 x)
{
    return kit_pair_top(x, 24);
}

float kit_odd_from_signed(ivec2 x)
{
    return kit_pair_top(kit_pair_abs(x), 24) * (x.y < 0 ? -1.0f : 1.0f);
}

#define CONVERSIONS(type, as_float, as_pair)                                                       \
    float kit_to_float(type x)                                                                     \
    {                                                                                              \
        return as_float;                                                                           \
    }                                                                                              \
    uvec2 kit_to_pair(type x)                                                                      \
    {                                                                                              \
        return as_pair;                                                                            \
    }

uvec2 kit_pair_truncate(float x)
{
    const float high = floor(abs(x) * (1.0f / 4294967296.0f));
    const uvec2 size = uvec2(abs(x) - high * 4294967296.0f, high);

    return x < 0 ? kit_pair_negate(size) : size;
}

CONVERSIONS(bool, float(x), uvec2(x, 0))
CONVERSIONS(int, float(x), uvec2(x, x >> 31))
CONVERSIONS(uint, float(x), uvec2(x, 0))
CONVERSIONS(float, x, kit_pair_truncate(x))
CONVERSIONS(ivec2, kit_pair_top(kit_pair_abs(x), 31) * (x.y < 0 ? -1.0f : 1.0f), uvec2(x))
CONVERSIONS(uvec2, kit_pair_top(x, 31), x)

ivec2 kit_add_product(int count, ivec2 stride, ivec2 rest)
{
    return ivec2(kit_pair_add(kit_pair_multiply(kit_to_pair(count), stride), rest));
}

int kit_saturate(ivec2 x)
{
    return x.y == x.x >> 31 ? x.x : x.y >> 31 ^ 0x7fffffff;
}
