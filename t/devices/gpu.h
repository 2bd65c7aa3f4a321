/* What the tests that need a real GPU share. */
#ifndef SHUNT_TEST_GPU_H
#define SHUNT_TEST_GPU_H

#include "cli/suite/trial.h"
#include "lib/tap.h"

void require(shunt_status status);

/* A context with strict fallback. Skips the whole test if the backend has no device. */
shunt_context *gpu_context(const char *backend);

shunt_model *compile_for(shunt_context *context, const struct trial *trial, const char *backend);

/* Notes the first difference. */
bool tensors_match(const shunt_tensor *found, const shunt_tensor *expected, enum match match);

#endif
