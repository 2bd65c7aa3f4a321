/* What the tests that need a real GPU share. */
#ifndef SHUNT_TEST_GPU_H
#define SHUNT_TEST_GPU_H

#include "backends/trial.h"

/* How many copies of a problem it takes for the each_tile plugin to use every tile. */
enum { TILE_COPIES = 32 };

void require(shunt_status status);

/* A context with strict fallback. Skips the whole test if cuda has no device. */
shunt_context *gpu_context(void);

shunt_model *compile_for(shunt_context *context, const struct trial *trial, const char *backend);

/* Frees the trial's graph and lists. */
void end_trial(struct trial *trial);

#endif
