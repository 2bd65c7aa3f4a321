/* The forms that a value can take, and what to say of one that takes none. */
#include "dispatch/config/entry.h"
#include "graph/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n\f\v"

/* The words for off are at even places. */
#define SWITCH_WORDS "off|on|no|yes|false|true|0|1"

char *text_lower(char *text)
{
    for (char *at = text; at && *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at = (char)(*at - 'A' + 'a');
    return text;
}

char *text_trim(char *text)
{
    text += strspn(text, SPACES);
    for (size_t length = strlen(text); length && strchr(SPACES, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

bool text_to_integer(const char *text, int64_t *integer)
{
    const char *digits = text + (*text == '-');

    if (!*digits || digits[strspn(digits, "0123456789")])
        return false;
    errno = 0;
    *integer = strtoll(text, NULL, 10);
    return errno == 0;
}

shunt_status entry_refuse(const struct config_entry *entry, const char *format, ...)
{
    va_list arguments;
    char *cause;

    va_start(arguments, format);
    const int length = vasprintf(&cause, format, arguments);
    va_end(arguments);

    if (length < 0)
        return fail_memory();
    fail(SHUNT_ERROR_CONFIG, "%s: %s: %s", entry->origin, entry->key, cause);
    free(cause);
    return SHUNT_ERROR_CONFIG;
}

int entry_choice(const struct config_entry *entry, const char *choices)
{
    for (int place = 0; choices && *choices; place++) {
        const size_t length = strcspn(choices, "|");

        if (length == strlen(entry->value) && (strncmp(choices, entry->value, length) == 0 ||
                                               strncmp(choices, entry->lowered, length) == 0))
            return place;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

shunt_status entry_check(const struct config_entry *entry, const shunt_option *option)
{
    int64_t integer;

    switch (option->type) {
    case SHUNT_OPTION_INTEGER:
        if (text_to_integer(entry->value, &integer) && integer >= option->lowest &&
            integer <= option->highest)
            return SHUNT_OK;
        return entry_refuse(entry, "\"%s\" is not an integer from %" PRId64 " to %" PRId64,
                            entry->value, option->lowest, option->highest);
    case SHUNT_OPTION_SWITCH:
        if (entry_choice(entry, SWITCH_WORDS) >= 0)
            return SHUNT_OK;
        return entry_refuse(entry, "\"%s\" is neither on nor off", entry->value);
    case SHUNT_OPTION_CHOICE:
        if (entry_choice(entry, option->choices) >= 0)
            return SHUNT_OK;
        return entry_refuse(entry, "\"%s\" is not one of %s", entry->value,
                            option->choices ? option->choices : "");
    default:
        return SHUNT_OK;
    }
}

const char *entry_spelling(const struct config_entry *entry, const shunt_option *option)
{
    const struct config_entry as_written = {.value = entry->value, .lowered = entry->value};

    if (option->type == SHUNT_OPTION_SWITCH)
        return entry_choice(entry, SWITCH_WORDS) % 2 == 1 ? "on" : "off";
    if (option->type == SHUNT_OPTION_CHOICE && entry_choice(&as_written, option->choices) < 0)
        return entry->lowered;
    return entry->value;
}

shunt_status entry_list(struct arena *arena, const char *value, const char ***items)
{
    char *rest = arena_format(arena, "%s", value);
    size_t count = 0;

    /* An item and its comma take two characters at least. */
    *items = arena_array(arena, strlen(value) / 2 + 2, sizeof **items);
    if (!rest || !*items)
        return fail_memory();
    while (rest) {
        const char *item = text_trim(strsep(&rest, ","));

        if (*item)
            (*items)[count++] = item;
    }
    return SHUNT_OK;
}

/* Levenshtein's distance, between no more of each word than a person would compare. */
static size_t edit_distance(const char *a, const char *b)
{
    enum { COMPARED = 96 };
    const size_t columns = strnlen(b, COMPARED);
    size_t row[COMPARED + 1];

    for (size_t j = 0; j <= columns; j++)
        row[j] = j;
    for (size_t i = 0; i < COMPARED && a[i]; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= columns; j++) {
            const size_t replaced = diagonal + (a[i] != b[j - 1]);
            const size_t shifted = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);

            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[columns];
}

void nearest_consider(struct nearest *nearest, const char *candidate)
{
    const size_t distance = edit_distance(nearest->word, candidate);

    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}
