#include "command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_USAGE 2

static bool act(const struct request *request)
{
    shunt_context *context = NULL;
    const bool done = request_context(request, &context) && request->command->act(context, request);

    shunt_context_destroy(context);
    return done;
}

static int serve(int count, char **arguments)
{
    struct request request;
    bool done = true;

    if (!request_parse(count, arguments, &request)) {
        complain("", failure());
        fprintf(stderr, "Try 'shunt %s--help'.\n",
                request.command ? text("%s ", request.command->name) : "");
        return EXIT_USAGE;
    }
    if (request.help)
        print_help(request.command);
    else if (request.version)
        printf("shunt %s\n", shunt_version());
    else
        done = act(&request);
    if (fflush(stdout) != 0 || ferror(stdout))
        done = fail("cannot write the output: %s", strerror(errno));
    if (!done)
        complain("", failure());
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int count, char **arguments)
{
    int status;

    json_start();
    status = serve(count, arguments);
    release_kept();
    return status;
}
