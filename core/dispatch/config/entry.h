/* What the files of this folder share: a setting as it was written, and the table of core keys. */
#ifndef SHUNT_CORE_CONFIG_ENTRY_H
#define SHUNT_CORE_CONFIG_ENTRY_H

#include "dispatch/config/config.h"

struct config_entry {
    const char *key;
    const char *value;
    const char *lowered; /* the value in lower case */
    const char *origin;
    const char *folder; /* what a relative path starts from; NULL if that is unknown */
    const char *model;  /* the NAME of its [model.NAME] section, or NULL */
};

/* file.c */

/* Receives a setting. `section` is empty before the first heading. */
typedef shunt_status setting_fn(void *user, const char *section, const char *key, const char *value,
                                const char *origin);

/* Reads an INI file. Unless it is `required`, one that does not exist counts as empty. */
shunt_status config_read_file(const char *path, bool required, setting_fn *found, void *user);

/* keys.c */

struct core_key {
    shunt_option option; /* NAME in its key stands for a backend's or a symbol's name */
    shunt_status (*store)(struct settings *settings, const struct config_entry *entry);
};

/* Ended by a row with no key. */
extern const struct core_key core_keys[];

const struct core_key *core_key_find(const char *key);

/* The rest of a key after "backend.NAME.", or NULL. A NULL `name` stands for any. */
const char *key_within_backend(const char *key, const char *name);

/* Checks an entry and stores its meaning. A plugin's own option passes unchecked. */
shunt_status settings_store(struct settings *settings, const struct config_entry *entry);

/* values.c. Letter case and white space are ASCII's, whatever the locale. */

char *text_lower(char *text);
char *text_trim(char *text);
bool text_to_integer(const char *text, int64_t *integer);

/* Fails with the entry's origin and key before the cause. */
shunt_status entry_refuse(const struct config_entry *entry, const char *format, ...)
    SHUNT_PRINTF(2, 3);
shunt_status entry_check(const struct config_entry *entry, const shunt_option *option);

/* A checked value as the host table's `option` gives it. */
const char *entry_spelling(const struct config_entry *entry, const shunt_option *option);

/* The place of the value among the "|"-separated choices, or -1. */
int entry_choice(const struct config_entry *entry, const char *choices);

/* Splits the value at commas, into a list ended by NULL. */
shunt_status entry_list(struct arena *arena, const char *value, const char ***items);

/* Keeps the candidate that is fewest edits from `word`. */
struct nearest {
    const char *word;
    const char *best;
    size_t distance;
};

void nearest_consider(struct nearest *nearest, const char *candidate);

#endif
