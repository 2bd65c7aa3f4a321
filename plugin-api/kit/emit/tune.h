/* Chooses among a sequence's kernels by timing them, and keeps the winners in the disk cache. */
#ifndef SHUNT_KIT_EMIT_TUNE_H
#define SHUNT_KIT_EMIT_TUNE_H

#include "sequence.h"

/* Whether the settings ask for it, and every size is known at load. */
bool kit_tune_is_wanted(const struct kit_program *program);

/* The kernel that won on an earlier load, or NULL. It needs only the sources. */
const struct kit_compiled *kit_tune_recall(const struct kit_sequence *sequence,
                                           const struct kit_choices *choices);

/* Chooses a kernel for every step that has none chosen. */
shunt_status kit_tune(struct kit_sequence *sequence);

#endif
