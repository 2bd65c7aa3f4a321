/* A chain as functions that each handle a few neighbouring points, the lanes. */
#ifndef SHUNT_KIT_EMIT_CHAIN_H
#define SHUNT_KIT_EMIT_CHAIN_H

#include "writer.h"

struct kit_lanes {
    const char *name; /* of the functions */
    const struct kit_chain *chain;
    int width;
    bool along_rows; /* otherwise along the columns */
    bool per_row;    /* which of the chain's stores to make */
};

/* How many lanes the widest access to one of the chain's views could serve, at most `limit`. */
int kit_chain_width(const struct kit_program *program, const struct kit_chain *chain,
                    bool along_rows, int limit);

/* The most elements along `axis` that one access can move, at most `limit`. */
int kit_view_width(const struct kit_program *program, const struct kit_view *view, size_t axis,
                   int limit);

/* Defines BATCHES, ROWS and COLUMNS. */
void kit_define_space(struct kit_writer *writer, const struct kit_chain *chain);

/* Writes the type NAME_inputs and the functions NAME_load and NAME_store, as kit_write_epilogue
 * describes them. `last` declares NAME_store's last parameter: `kit_result`, an array, or
 * `kit_sums`, which has an array tN for each KIT_REDUCE term N. */
void kit_write_lanes(struct kit_writer *writer, const struct kit_lanes *lanes, const char *last);

/* Writes the function kit_reduceN, which has the parameters of NAME_store and returns `kit_sums`
 * with the lanes combined by kit_combineN into tN. */
void kit_write_reducer(struct kit_writer *writer, const struct kit_lanes *lanes, const char *last,
                       size_t term);

#endif
