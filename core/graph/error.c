#include "graph/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A fixed buffer, so that reporting a failed allocation needs none. */
static _Thread_local char message[8192];

shunt_status(fail)(shunt_status status, const char *format, ...)
{
    char text[sizeof message];
    va_list arguments;

    va_start(arguments, format);
    if (vsnprintf(text, sizeof text, format, arguments) >= (int)sizeof text)
        memcpy(text + sizeof text - sizeof "...", "...", sizeof "...");
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    return status;
}

const char *shunt_error_message(void)
{
    return message;
}
