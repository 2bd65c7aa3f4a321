/* What the kit keeps of a program, beyond what backends see. */
#ifndef SHUNT_KIT_STATE_H
#define SHUNT_KIT_STATE_H

#include "arena.h"
#include "program.h"

/* Work joins a step only while that has no more. */
enum { KIT_MOST_STEP_BUFFERS = 24 };

/* Some rows of a constant buffer, as a strided matrix over a constant of the graph. */
struct kit_piece {
    const shunt_value *value; /* NULL for zeros */
    int64_t rows;
    int64_t row_stride;
    int64_t column_stride;
};

/* A constant buffer is a row-major matrix made of pieces, one under another. With a single piece it
 * is that constant, byte for byte. A packed buffer has none. */
struct kit_contents {
    size_t piece_count;
    const struct kit_piece *pieces;
    int64_t width;
};

struct kit_residence {
    struct kit_contents contents;
    bool uploaded;
    shunt_buffer device;
    size_t first_step; /* of scratch: when it is live */
    size_t last_step;
};

struct kit_state {
    struct kit_program program;
    struct kit_arena arena;
    size_t alarm; /* KIT_NO_BUFFER until kit_alarm */
    const struct kit_step
        *scaled_step;        /* the latest whose scales were scanned, for all its variants */
    shunt_dtype scale_dtype; /* that the scan chose */
    size_t buffer_capacity;
    struct kit_buffer *buffers;
    struct kit_residence *residences; /* one for each buffer */
};

static inline struct kit_state *kit_state_of(const struct kit_program *program)
{
    return (struct kit_state *)program;
}

shunt_status kit_out_of_memory(void);
shunt_status kit_add_buffer(struct kit_state *state, const struct kit_buffer *buffer,
                            const struct kit_residence *residence, size_t *index);

/* Fills in the steps and buffers of the state's segment. */
shunt_status kit_lower(struct kit_state *state, const struct kit_target *target);

/* One element of a constant, as a literal term's `real` or `integer`. */
void kit_read_literal(const shunt_value *constant, int64_t position, double *real,
                      int64_t *integer);

#endif
