/* A graph as compiled segments. */
#ifndef SHUNT_CORE_SEGMENTS_H
#define SHUNT_CORE_SEGMENTS_H

#include "dispatch/partition.h"
#include "dispatch/weights.h"

struct segment {
    const struct candidate *candidate;
    struct piece piece; /* its graph is what the backend compiled */
    shunt_scope scope;
    bool compiled;
    void *program;
};

struct segments {
    size_t count;
    struct segment *items; /* in running order */
};

/* Compiles the piece's graph, which the segment owns. Release the segment even after a failure. */
shunt_status segment_compile(struct segment *segment, struct weights *weights);
void segment_release(struct segment *segment);

/* Places and compiles every node, offering on those of a segment that fails to compile. The result
 * lives in the partition's arena, and is to be released even after a failure. */
shunt_status segments_compile(struct segments *segments, struct partition *partition,
                              struct weights *weights);
void segments_release(struct segments *segments);

#endif
