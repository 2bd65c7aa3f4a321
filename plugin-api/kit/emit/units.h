/* What multiplies blocks in units.kit, and the tiles of product.kit. */
#ifndef SHUNT_KIT_EMIT_UNITS_H
#define SHUNT_KIT_EMIT_UNITS_H

#include "writer.h"

struct kit_unit {
    bool matrix;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    int64_t threads;
    int64_t piece; /* numbers in one element of workgroup memory */
    int64_t piece_bytes;
};

struct kit_unit kit_unit_for(const struct kit_dialect *dialect, shunt_dtype dtype, bool matrix);

/* Defines TYPE, add and multiply, then writes units.kit. */
void kit_write_units(struct kit_writer *writer, const struct kit_unit *unit, shunt_dtype dtype);

/* A matmul or conv, as `parts` products of `rows` by `columns`. */
struct kit_problem {
    shunt_dim parts;
    shunt_dim rows;
    shunt_dim columns;
    shunt_dim depth;
};

struct kit_problem kit_problem_of(const struct kit_program *program, const struct kit_step *step);

/* How a workgroup covers its tile. Pitches and the total count pieces. */
struct kit_tiling {
    struct kit_unit unit;
    int64_t down; /* units */
    int64_t across;
    int64_t slices;
    int64_t each_rows; /* blocks, for each unit */
    int64_t each_columns;
    int64_t pass_blocks;
    int64_t rows; /* numbers */
    int64_t columns;
    int64_t depth;
    int64_t threads;
    int64_t a_pitch;
    int64_t b_pitch;
    int64_t sum_pitch;
    int64_t pieces;
};

struct kit_tiling kit_tiling_of(const struct kit_program *program, const struct kit_step *step,
                                const struct kit_dialect *dialect, int variant);

#endif
