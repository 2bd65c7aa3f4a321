/* TAP output and seeded random numbers for tests in C. */
#ifndef SHUNT_TEST_TAP_H
#define SHUNT_TEST_TAP_H

#include <shunt/types.h>

/* Prints one result, named by the behaviour that it checks, and returns `passed`. */
bool tap_ok(bool passed, const char *format, ...) SHUNT_PRINTF(2, 3);
bool tap_contains(const char *text, const char *part, const char *name);
void tap_skip(const char *name, const char *reason);
void tap_note(const char *format, ...) SHUNT_PRINTF(1, 2);

/* Each ends the program. */
_Noreturn void tap_skip_all(const char *reason);
_Noreturn void tap_bail(const char *format, ...) SHUNT_PRINTF(1, 2);

/* Prints the plan and returns main's exit status. */
int tap_done(void);

uint64_t tap_random(uint64_t *state);
int64_t tap_random_between(uint64_t *state, int64_t lowest, int64_t highest);
double tap_random_real(uint64_t *state); /* from -1 to 1 */

#endif
