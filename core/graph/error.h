/* The one way to fail: record a message for this thread and return a status. */
#ifndef SHUNT_CORE_ERROR_H
#define SHUNT_CORE_ERROR_H

#include <shunt/shunt.h>

/* The arguments may include shunt_error_message(), to add context to an earlier failure. */
shunt_status fail(shunt_status status, const char *format, ...) SHUNT_PRINTF(2, 3);

static inline shunt_status fail_memory(void)
{
    fail(SHUNT_ERROR_MEMORY, "out of host memory");
    return SHUNT_ERROR_MEMORY;
}

/* Shows the static analyser what it cannot see across files: that `fail` returns its status. */
#ifdef __clang_analyzer__
#define fail(status, ...) ((fail)(status, __VA_ARGS__), (status))
#endif

/* Returns from the calling function unless the call succeeds. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const shunt_status tried = (call);                                                         \
        if (tried != SHUNT_OK)                                                                     \
            return tried;                                                                          \
    } while (0)

#endif
