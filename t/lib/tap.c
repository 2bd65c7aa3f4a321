#include "lib/tap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int results;
static int failures;

#define FINISH_LINE(format)                                                                        \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vprintf(format, arguments);                                                                \
        va_end(arguments);                                                                         \
        putchar('\n');                                                                             \
        fflush(stdout);                                                                            \
    } while (0)

bool tap_ok(bool passed, const char *format, ...)
{
    failures += !passed;
    printf("%sok %d - ", passed ? "" : "not ", ++results);
    FINISH_LINE(format);
    return passed;
}

bool tap_contains(const char *text, const char *part, const char *name)
{
    if (tap_ok(text && strstr(text, part), "%s", name))
        return true;
    tap_note("wanted \"%s\" in \"%s\"", part, text ? text : "(nothing)");
    return false;
}

void tap_skip(const char *name, const char *reason)
{
    printf("ok %d - %s # SKIP %s\n", ++results, name, reason);
}

void tap_note(const char *format, ...)
{
    printf("# ");
    FINISH_LINE(format);
}

void tap_skip_all(const char *reason)
{
    printf("1..0 # SKIP %s\n", reason);
    exit(0);
}

void tap_bail(const char *format, ...)
{
    printf("Bail out! ");
    FINISH_LINE(format);
    exit(1);
}

int tap_done(void)
{
    printf("1..%d\n", results);
    return failures ? 1 : 0;
}

/* SplitMix64. */
uint64_t tap_random(uint64_t *state)
{
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);

    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

int64_t tap_random_between(uint64_t *state, int64_t lowest, int64_t highest)
{
    return lowest + (int64_t)(tap_random(state) % (uint64_t)(highest - lowest + 1));
}

double tap_random_real(uint64_t *state)
{
    return (double)(tap_random(state) >> 11) * 0x1p-52 - 1;
}
