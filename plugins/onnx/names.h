/* A hash table from names to pointers. NULL is the empty table. It does not copy names. */
#ifndef ONNX_NAMES_H
#define ONNX_NAMES_H

#include "reader.h"

const void *names_find(const struct names *names, const char *name);

/* Returns false, and changes nothing, when the name is there already. */
bool names_add(struct onnx *onnx, struct names **names, const char *name, const void *item);

#endif
