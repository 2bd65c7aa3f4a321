/* What the preloaded libraries that stand between a plugin and its driver share. */
#ifndef SHUNT_TEST_SHIM_H
#define SHUNT_TEST_SHIM_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* The driver's own function. The file defines LIBRARY. */
#define REAL(name)                                                                                 \
    ((union {                                                                                      \
         void *symbol;                                                                             \
         __typeof__(name) *function;                                                               \
     }){dlsym(dlopen(LIBRARY, RTLD_NOW), #name)}                                                   \
         .function)

/* Counts the calls that can fail, and is true for the one whose number is $SHIM_FAILS. */
static inline bool fails(const char *name)
{
    static atomic_long calls;
    const char *number = getenv("SHIM_FAILS");

    if (!number || ++calls != strtol(number, NULL, 10))
        return false;
    fprintf(stderr, "shim: failing %s\n", name);
    return true;
}

#endif
