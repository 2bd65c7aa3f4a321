/* Literals and elementwise ops as expressions.
 *
 * In a pattern, $0 to $2 are the arguments, $T is their type, $U is an unsigned type in which they
 * wrap round without promotion, and $B is their width in bits. #(DIGITS) is a float of their type.
 */
#include "writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A pattern that is missing is taken from the next wider class. */
struct patterns {
    const char *any;
    const char *real;
    const char *single; /* computed in f32 */
    const char *half;   /* and only needed to 16 bits */
    const char *signed_integer;
    const char *boolean;
    const char *paired; /* a 64-bit integer, in a dialect that has none */
};

#define WRAPPING(sign) "KIT_CAST($U, $0) " sign " KIT_CAST($U, $1)"
#define NEGATED "KIT_CAST($T, 0 - KIT_CAST($U, $0))"
#define POWER "KIT_CAST($T, kit_power(KIT_CAST(u64, $0), KIT_CAST(u64, $1)))"
/* GLSL's % is undefined for negative operands. */
#define MAGNITUDE(x) "(" x " < 0 ? 0 - KIT_CAST($U, " x ") : KIT_CAST($U, " x "))"
#define REMAINDER MAGNITUDE("$0") " % " MAGNITUDE("$1")
#define MATH(name) "KIT_MATH(" name ")($0)"

static const struct patterns op_patterns[] = {
    [SHUNT_OP_NEG] = {NEGATED, .real = "-$0", .paired = "kit_pair_negate($0)"},
    [SHUNT_OP_ABS] = {"$0", .real = MATH("fabs"), .signed_integer = "$0 < 0 ? " NEGATED " : $0",
                      .paired = "kit_pair_abs($0)"},
    [SHUNT_OP_SIGN] = {"$0 != 0", .real = "$0 > 0 ? #(1.0) : $0 < 0 ? -#(1.0) : $0",
                       .signed_integer = "KIT_CAST(i32, $0 > 0) - KIT_CAST(i32, $0 < 0)",
                       .paired = "kit_pair_sign($0)"},
    [SHUNT_OP_NOT] = {"~$0", .boolean = "$0 == 0"},
    [SHUNT_OP_FLOOR] = {"$0", .real = MATH("floor")},
    [SHUNT_OP_CEIL] = {"$0", .real = MATH("ceil")},
    [SHUNT_OP_ROUND] = {"$0", .real = MATH("rint")},
    [SHUNT_OP_SQRT] = {.real = MATH("sqrt"), .half = "kit_fast_sqrt($0)"},
    [SHUNT_OP_EXP] = {.real = MATH("exp"), .half = "kit_fast_exp($0)"},
    [SHUNT_OP_EXPM1] = {.real = MATH("expm1")},
    [SHUNT_OP_LOG] = {.real = MATH("log")},
    [SHUNT_OP_LOG1P] = {.real = MATH("log1p")},
    [SHUNT_OP_SIN] = {.real = MATH("sin")},
    [SHUNT_OP_COS] = {.real = MATH("cos")},
    [SHUNT_OP_ATAN] = {.real = MATH("atan")},
    /* Some drivers' tanh overflows to NaN; past 20 it is 1 even in f64. */
    [SHUNT_OP_TANH] = {.real = "KIT_MATH(tanh)($0 > 20 ? #(20.0) : $0 < -20 ? -#(20.0) : $0)",
                       .half = "kit_fast_tanh($0)"},
    [SHUNT_OP_ERF] = {.real = MATH("erf")},
    [SHUNT_OP_ADD] = {WRAPPING("+"), .real = "$0 + $1", .boolean = "$0 | $1",
                      .paired = "kit_pair_add($0, $1)"},
    [SHUNT_OP_SUB] = {WRAPPING("-"), .real = "$0 - $1",
                      .paired = "kit_pair_add($0, kit_pair_negate($1))"},
    [SHUNT_OP_MUL] = {WRAPPING("*"), .real = "$0 * $1", .paired = "kit_pair_multiply($0, $1)"},
    [SHUNT_OP_DIV] = {"$1 == 0 ? 0 : $0 / $1", .real = "$0 / $1",
                      .single = "kit_divide_f32($0, $1)", .half = "kit_fast_divide($0, $1)",
                      .signed_integer = "$1 == 0 ? 0 : $1 == -1 ? " NEGATED " : $0 / $1",
                      .paired = "kit_pair_divide($0, $1, false)"},
    [SHUNT_OP_REM] = {"$1 == 0 ? 0 : $0 % $1", .real = "KIT_MATH(fmod)($0, $1)",
                      .signed_integer = "$1 == 0 ? 0 : $0 < 0 ? 0 - " REMAINDER " : " REMAINDER,
                      .paired = "kit_pair_divide($0, $1, true)"},
    [SHUNT_OP_POW] = {POWER, .real = "KIT_MATH(pow)($0, $1)",
                      .signed_integer = "$1 < 0 && $0 != 1 && $0 != -1 ? 0 : " POWER,
                      .paired = "kit_pair_power($0, $1)"},
    [SHUNT_OP_MIN] = {"KIT_MIN_OR_NAN($0, $1)", .single = "kit_min_f32($0, $1)",
                      .paired = "kit_pair_less($0, $1) ? $0 : $1"},
    [SHUNT_OP_MAX] = {"KIT_MAX_OR_NAN($0, $1)", .single = "kit_max_f32($0, $1)",
                      .paired = "kit_pair_less($0, $1) ? $1 : $0"},
    [SHUNT_OP_AND] = {"$0 & $1"},
    [SHUNT_OP_OR] = {"$0 | $1"},
    [SHUNT_OP_XOR] = {"$0 ^ $1"},
    [SHUNT_OP_SHIFT_LEFT] = {"KIT_CAST($U, $1) < $B ? " WRAPPING("<<") " : 0",
                             .paired = "kit_pair_left($0, $1)"},
    [SHUNT_OP_SHIFT_RIGHT] = {"KIT_CAST($U, $1) < $B ? $0 >> $1 : 0",
                              .signed_integer = "$0 >> (KIT_CAST($U, $1) < $B ? $1 : $B - 1)",
                              .paired = "kit_pair_right($0, $1)"},
    [SHUNT_OP_EQUAL] = {"$0 == $1"},
    [SHUNT_OP_LESS] = {"$0 < $1", .paired = "kit_pair_less($0, $1)"},
    [SHUNT_OP_LESS_EQUAL] = {"$0 <= $1", .paired = "!kit_pair_less($1, $0)"},
    [SHUNT_OP_SELECT] = {"$0 != 0 ? $1 : $2"},
    [SHUNT_OP_RELU] = {"$0 < 0 ? 0 : $0", .single = "kit_max_f32($0, 0.0f)",
                       .paired = "kit_pair_less($0, KIT_CAST($T, 0)) ? KIT_CAST($T, 0) : $0"},
    [SHUNT_OP_SIGMOID] = {.real = "1 / (1 + KIT_MATH(exp)(-$0))", .half = "kit_fast_sigmoid($0)"},
    [SHUNT_OP_GELU] = {.real = "#(0.5) * $0 * (1 + KIT_MATH(erf)($0 * #(0.70710678118654752)))",
                       .half = "kit_fast_gelu($0)"},
};

/* (1 + tanh(y)) / 2 is the sigmoid of 2 y, which neither cancels nor overflows to NaN. */
static const struct patterns gelu_tanh_patterns = {
    .real = "$0 / (1 + KIT_MATH(exp)(-#(1.5957691216057308) * $0 * (1 + #(0.044715) * $0 * $0)))",
    .half = "kit_fast_gelu_tanh($0)",
};

static bool is_signed(shunt_dtype dtype)
{
    return dtype >= SHUNT_I8 && dtype <= SHUNT_I64;
}

static bool is_half(shunt_dtype dtype)
{
    return kit_computed_dtype(dtype) != dtype;
}

static int bits_of(shunt_dtype dtype)
{
    return dtype == SHUNT_BOOL ? 1 : 8 * (int)kit_dtype_bytes(dtype);
}

/* By its bits, which no locale and no compiler's reading of decimals can change. */
struct kit_phrase kit_real(shunt_dtype dtype, double value)
{
    const union {
        double real;
        int64_t bits;
    } wide = {value};
    const union {
        float real;
        uint32_t bits;
    } narrow = {(float)value};

    if (dtype == SHUNT_F64)
        return kit_phrase("KIT_FROM_BITS(f64, %s)", kit_integer(SHUNT_U64, wide.bits).text);
    return kit_phrase("KIT_FROM_BITS(f32, 0x%" PRIx32 "u)", narrow.bits);
}

struct kit_phrase kit_integer(shunt_dtype dtype, int64_t value)
{
    if (dtype == SHUNT_I64 || dtype == SHUNT_U64)
        return kit_phrase("KIT_CAST(%s, KIT_U64(0x%" PRIx32 "u, 0x%" PRIx32 "u))",
                          shunt_dtype_name(dtype), (uint32_t)((uint64_t)value >> 32),
                          (uint32_t)value);
    return kit_phrase("KIT_CAST(%s, 0x%" PRIx32 "u)", shunt_dtype_name(dtype), (uint32_t)value);
}

static struct kit_phrase extreme(shunt_dtype dtype, bool highest)
{
    if (shunt_dtype_is_float(dtype))
        return kit_real(dtype, highest ? INFINITY : -INFINITY);

    const uint64_t top = UINT64_MAX >> (64 - bits_of(dtype) + is_signed(dtype));

    return kit_integer(dtype, (int64_t)(highest ? top : is_signed(dtype) ? ~top : 0));
}

static const char *choose(const struct patterns *patterns, shunt_dtype dtype, bool pairs)
{
    if (patterns->paired && pairs && (dtype == SHUNT_I64 || dtype == SHUNT_U64))
        return patterns->paired;
    if (patterns->half && is_half(dtype))
        return patterns->half;
    if (patterns->single && kit_computed_dtype(dtype) == SHUNT_F32)
        return patterns->single;
    if (patterns->real && shunt_dtype_is_float(dtype))
        return patterns->real;
    if (patterns->signed_integer && is_signed(dtype))
        return patterns->signed_integer;
    if (patterns->boolean && dtype == SHUNT_BOOL)
        return patterns->boolean;
    return patterns->any;
}

static void expand(struct kit_writer *writer, const char *pattern, shunt_dtype dtype,
                   const struct kit_phrase arguments[3])
{
    for (const char *at = pattern; *at; at++) {
        if (*at == '#') {
            const int digits = (int)strcspn(at + 2, ")");

            kit_write(writer, dtype == SHUNT_F64 ? "KIT_F64(%.*s)" : "%.*sf", digits, at + 2);
            at += 2 + digits;
        } else if (*at != '$') {
            kit_write(writer, "%c", *at);
        } else if (*++at == 'T') {
            kit_write(writer, "%s", shunt_dtype_name(dtype));
        } else if (*at == 'U') {
            kit_write(writer, "%s", bits_of(dtype) == 64 ? "u64" : "u32");
        } else if (*at == 'B') {
            kit_write(writer, "%d", bits_of(dtype));
        } else {
            kit_write(writer, "%s", arguments[*at - '0'].text);
        }
    }
}

/* A value as an f32 that does not spoil a later rounding to 16 bits. */
static struct kit_phrase narrowed(shunt_dtype from, const char *x)
{
    if (from == SHUNT_F64)
        return kit_phrase("kit_odd_from_f64(%s)", x);
    if (shunt_dtype_is_float(from) || bits_of(from) < 32)
        return kit_phrase("KIT_CAST(f32, %s)", x);
    return kit_phrase(is_signed(from) ? "kit_odd_from_signed(KIT_CAST(i64, %s))"
                                      : "kit_odd_from_unsigned(KIT_CAST(u64, %s))",
                      x);
}

static void write_cast(struct kit_writer *writer, shunt_dtype to, shunt_dtype from, const char *x)
{
    if (to == SHUNT_BOOL) {
        kit_write(writer, "%s != KIT_CAST(%s, 0)", x, shunt_dtype_name(from));
    } else if (is_half(to)) {
        kit_write(writer, "KIT_ROUND(%s, %s)", shunt_dtype_name(to), narrowed(from, x).text);
    } else if (shunt_dtype_is_float(from) && !shunt_dtype_is_float(to)) {
        const double limit = ldexp(1, bits_of(to) - is_signed(to));

        kit_write(writer, "%s != %s ? %s : %s >= %s ? %s : %s <= %s ? %s : KIT_CAST(%s, %s)", x, x,
                  kit_integer(to, 0).text, x, kit_real(from, limit).text, extreme(to, true).text, x,
                  kit_real(from, is_signed(to) ? -limit : 0).text, extreme(to, false).text,
                  shunt_dtype_name(to), x);
    } else {
        kit_write(writer, "%s", x);
    }
}

static void write_bitcast(struct kit_writer *writer, shunt_dtype to, shunt_dtype from,
                          const char *x)
{
    const struct kit_phrase bits =
        shunt_dtype_is_float(from) ? kit_phrase("KIT_TO_BITS(%s, %s)", shunt_dtype_name(from), x)
                                   : kit_phrase("KIT_CAST(u%d, %s)", bits_of(from), x);

    if (shunt_dtype_is_float(to))
        kit_write(writer, "KIT_FROM_BITS(%s, %s)", shunt_dtype_name(to), bits.text);
    else
        kit_write(writer, "%s", bits.text);
}

static const char *pattern_of(const struct kit_term *term, shunt_dtype from, bool pairs)
{
    if (term->op == SHUNT_OP_GELU && term->tanh_form)
        return choose(&gelu_tanh_patterns, from, pairs);
    if ((size_t)term->op >= sizeof op_patterns / sizeof *op_patterns)
        return NULL;
    return choose(&op_patterns[term->op], from, pairs);
}

void kit_write_apply(struct kit_writer *writer, const struct kit_term *term, shunt_dtype from,
                     const struct kit_phrase arguments[3])
{
    const char *pattern = pattern_of(term, from, writer->dialect->paired_integers);

    kit_write(writer, "KIT_CAST(%s, ", shunt_dtype_name(term->dtype));
    if (term->op == SHUNT_OP_CAST)
        write_cast(writer, term->dtype, from, arguments[0].text);
    else if (term->op == SHUNT_OP_BITCAST)
        write_bitcast(writer, term->dtype, from, arguments[0].text);
    else if (pattern)
        expand(writer, pattern, from, arguments);
    else
        kit_writer_note(writer, kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                                               "no kernel computes op number %d on %s",
                                               (int)term->op, shunt_dtype_name(from)));
    kit_write(writer, ")");
}

void kit_write_mean(struct kit_writer *writer, shunt_dtype dtype, const char *sum,
                    const char *count)
{
    const struct kit_phrase arguments[3] = {
        kit_phrase("%s", sum), kit_phrase("KIT_CAST(%s, %s)", shunt_dtype_name(dtype), count)};

    /* Some compilers take a division by a constant 0 to be undefined. */
    if (shunt_dtype_is_float(dtype))
        kit_write(writer, "(%s == 0 ? %s : ", count, kit_real(dtype, NAN).text);
    kit_write_apply(writer, &(struct kit_term){.op = SHUNT_OP_DIV, .dtype = dtype}, dtype,
                    arguments);
    if (shunt_dtype_is_float(dtype))
        kit_write(writer, ")");
}

void kit_define_combine(struct kit_writer *writer, const char *name, shunt_combine combine,
                        shunt_dtype dtype)
{
    static const shunt_op ops[] = {
        [SHUNT_COMBINE_SUM] = SHUNT_OP_ADD,  [SHUNT_COMBINE_PRODUCT] = SHUNT_OP_MUL,
        [SHUNT_COMBINE_MIN] = SHUNT_OP_MIN,  [SHUNT_COMBINE_MAX] = SHUNT_OP_MAX,
        [SHUNT_COMBINE_MEAN] = SHUNT_OP_ADD,
    };
    static const struct kit_phrase arguments[3] = {{"kit_a"}, {"kit_b"}};
    const char *type = shunt_dtype_name(dtype);

    kit_write(writer,
              "KIT_FUNCTION KIT_VALUE(%s) %s(KIT_VALUE(%s) kit_a, KIT_VALUE(%s) kit_b)\n{\n"
              "    return ",
              type, name, type, type);
    if (combine == SHUNT_COMBINE_REPLACE)
        kit_write(writer, "kit_b");
    else
        kit_write_apply(writer, &(struct kit_term){.op = ops[combine], .dtype = dtype}, dtype,
                        arguments);
    kit_write(writer, ";\n}\n#define %s_identity %s\n", name,
              combine == SHUNT_COMBINE_MIN || combine == SHUNT_COMBINE_MAX
                  ? extreme(dtype, combine == SHUNT_COMBINE_MIN).text
                  : kit_integer(dtype, combine == SHUNT_COMBINE_PRODUCT).text);
}
