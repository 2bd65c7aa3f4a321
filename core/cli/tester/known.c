/* The file of known failures. Each line is "FLOW NAME # REASON", where both may be globs. */
#include "tester.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

static char *trimmed(char *start)
{
    for (size_t length = strlen(start); length > 0 && strchr(SPACES, start[length - 1]);)
        start[--length] = '\0';
    return start + strspn(start, SPACES);
}

static bool apply_line(char *line, json_t *cases, const char *default_flow)
{
    char *flow = trimmed(line);
    char *name = flow + strcspn(flow, SPACES);
    char *reason = strchr(name, '#');

    if (!*flow || *flow == '#')
        return true;
    while (reason && !strchr(SPACES, reason[-1]))
        reason = strchr(reason + 1, '#');
    if (!reason)
        return false;
    *reason++ = '\0';
    *name++ = '\0';
    name = trimmed(name);
    reason = trimmed(reason);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        json_t *item = json_array_get(cases, i);
        const char *its_flow = member(item, "flow") ? member(item, "flow") : default_flow;

        if (fnmatch(flow, its_flow, 0) == 0 && fnmatch(name, member(item, "name"), 0) == 0)
            json_object_set_new(item, "known", json_text(reason));
    }
    return *name && *reason;
}

bool known_mark(const char *path, json_t *cases, const char *default_flow)
{
    FILE *file = fopen(path, "r");
    char *line = NULL;
    size_t room = 0;
    bool valid = true;

    if (!file)
        return fail("cannot read %s: %s", path, strerror(errno));
    for (size_t number = 1; valid && getline(&line, &room, file) >= 0; number++)
        valid = apply_line(line, cases, default_flow) ||
                fail("%s:%zu: a line must be FLOW NAME # REASON", path, number);
    if (ferror(file))
        valid = fail("cannot read %s: %s", path, strerror(errno));
    free(line);
    fclose(file);
    return valid;
}
