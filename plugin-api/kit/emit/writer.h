/* What the emitter's files share beyond kernel.h. Their functions need a writer that is not NULL.
 */
#ifndef SHUNT_KIT_EMIT_WRITER_H
#define SHUNT_KIT_EMIT_WRITER_H

#include "kit/kernel.h"

#include <stdio.h>

struct kit_writer {
    struct kit_program *program;
    const struct kit_dialect *dialect;
    shunt_status status;
    FILE *stream;
    char *body;
    size_t body_bytes;
    struct kit_kernel kernel; /* the arguments and sizes so far */
};

/* A few tokens of source, returned by value so that a call can be an argument of kit_write. */
struct kit_phrase {
    char text[128];
};

struct kit_phrase kit_phrase(const char *format, ...) SHUNT_PRINTF(1, 2);

/* Keeps the first failure. */
void kit_writer_note(struct kit_writer *writer, shunt_status status);
void kit_writer_out_of_memory(struct kit_writer *writer);

/* A dim as a 32-bit integer. As a divisor, it is never the literal 0. */
struct kit_phrase kit_size(struct kit_writer *writer, shunt_dim dim);
struct kit_phrase kit_divisor(struct kit_writer *writer, shunt_dim dim);
struct kit_phrase kit_wide_size(struct kit_writer *writer, shunt_dim dim); /* 64 bits */

struct kit_phrase kit_pointer(struct kit_writer *writer, size_t buffer, bool written);

/* The alarm's argument, for KIT_CHECK_INDEX. */
struct kit_phrase kit_alarm_pointer(struct kit_writer *writer);

/* Literals of a dtype's computing type. */
struct kit_phrase kit_real(shunt_dtype dtype, double value);
struct kit_phrase kit_integer(shunt_dtype dtype, int64_t value);

/* Defines NAME as the dtype's name, for the macros that take a type. */
void kit_define_type(struct kit_writer *writer, const char *name, shunt_dtype dtype);

/* Writes how far the flat row-major `index` over `count` axes from `first` moves in the view, as
 * terms that each start with a plus sign, and returns how many. With `wide` they have 64 bits, and
 * each is a call that lacks its last argument and its closing parenthesis. */
size_t kit_write_distance(struct kit_writer *writer, const struct kit_view *view, size_t first,
                          size_t count, const char *index, bool wide);

/* Writes an elementwise term's expression. `from` is the dtype of its last argument. */
void kit_write_apply(struct kit_writer *writer, const struct kit_term *term, shunt_dtype from,
                     const struct kit_phrase arguments[3]);

/* Writes a sum over its count, which is a 32-bit integer. */
void kit_write_mean(struct kit_writer *writer, shunt_dtype dtype, const char *sum,
                    const char *count);

/* Defines the function NAME(a, b) and the value NAME_identity. A mean combines as a sum. */
void kit_define_combine(struct kit_writer *writer, const char *name, shunt_combine combine,
                        shunt_dtype dtype);

/* The dtype that stands for all with the same computing type. */
static inline shunt_dtype kit_computed_dtype(shunt_dtype dtype)
{
    return dtype == SHUNT_F16 || dtype == SHUNT_BF16 ? SHUNT_F32 : dtype;
}

#endif
