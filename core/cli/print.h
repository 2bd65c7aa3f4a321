/* Text, tables, JSON and failures. The command is short-lived, so text lives until it ends, and
 * running out of memory for it ends the command. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include <jansson.h>
#include <shunt/inspect.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Like reallocarray, for memory that the caller frees. */
void *reallocate(void *old, size_t count, size_t size) __attribute__((returns_nonnull));

/* Zeroed memory that lives until release_kept. */
void *kept(size_t count, size_t size) __attribute__((returns_nonnull));
void release_kept(void);

char *text(const char *format, ...) SHUNT_PRINTF(1, 2) __attribute__((returns_nonnull));
/* Spells control characters and bytes that are not UTF-8 as \xNN. NULL gives "". */
const char *printable(const char *raw);
/* Printable, and with a backslash before each of the `special` characters. */
const char *escaped(const char *raw, const char *special);
const char *bytes_text(uint64_t bytes);
/* Such as "1 node" or "2 nodes". */
const char *counted(size_t count, const char *noun);

/* Records why the command cannot go on, and returns false. */
bool fail(const char *format, ...) SHUNT_PRINTF(1, 2);
/* Whether the library's call succeeded; if not, its message is recorded. */
bool succeeded(shunt_status status);
const char *failure(void);
/* The library's status if the latest failure was the library's, and otherwise SHUNT_OK. */
shunt_status failure_status(void);

/* Writes a message, which may have several lines, to stderr. */
void complain(const char *prefix, const char *message);
/* Has the context's warnings, and on a terminal the progress of long loads, go to stderr. */
void watch_context(shunt_context *context);
void clear_progress(void);

double now_ms(void);

/* Rows of cells, printed in aligned columns. */
struct table {
    const char *alignment; /* 'l' or 'r' for each column */
    json_t *rows;
};

/* Takes a string for each column, and makes it printable. */
void table_add(struct table *table, ...);
/* Prints the table, and empties it. */
void table_print(struct table *table, const char *indent);

/* Has jansson end the command when memory runs out, so that building JSON cannot fail. */
void json_start(void);
/* A JSON string from any bytes; null for NULL. */
json_t *json_text(const char *raw);
/* A JSON number; null for NaN and the infinities, which JSON lacks. */
json_t *json_measure(double value);
/* Writes a value to the file, or to stdout for NULL, and releases it. */
bool json_write(json_t *value, const char *path);
/* Adds to the number under a key, which starts at zero. */
void json_tally(json_t *object, const char *key, double amount);

struct tally {
    const char *key;
    double total;
};

/* The members of an object of numbers, largest first. The keys are the object's own. */
struct tally *json_ranked(json_t *object);

#endif
