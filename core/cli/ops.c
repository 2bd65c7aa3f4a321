/* shunt ops. The text is the manual's page on ops. */
#include "command.h"

#include <stdio.h>

static void print_tier(const shunt_op_report *const *ops, bool composite)
{
    for (; *ops; ops++) {
        const shunt_op_report *op = *ops;

        if (op->composite != composite)
            continue;
        printf("\n### %s\n\n%s\n\n", op->name, op->meaning);
        printf("- operands: %s\n", *op->operands ? op->operands : "none");
        if (*op->attributes)
            printf("- attributes: %s\n", op->attributes);
        printf("- dtypes: %s\n", op->dtypes);
    }
}

static void print_markdown(const shunt_op_report *const *ops)
{
    puts("# Ops\n\n"
         "This page is the output of `shunt ops`. An op's operands, attributes and meaning never "
         "change.\n\n"
         "A `?` marks an operand that may be absent. Operands share one dtype unless noted. Those "
         "that\nbroadcast are aligned at their last axis, and each of their dims is the result's "
         "dim or 1.\n\n"
         "## Primitives\n\nA backend that has all of these runs every model.");
    print_tier(ops, false);
    puts("\n## Composites\n\nEach has one decomposition, so a backend need support none.");
    print_tier(ops, true);
}

static json_t *ops_json(const shunt_op_report *const *ops)
{
    json_t *list = json_array();

    for (; *ops; ops++)
        json_array_append_new(list,
                              json_pack("{ss si sb ss ss ss ss}", "name", (*ops)->name, "number",
                                        (int)(*ops)->op, "composite", (*ops)->composite, "operands",
                                        (*ops)->operands, "attributes", (*ops)->attributes,
                                        "dtypes", (*ops)->dtypes, "meaning", (*ops)->meaning));
    return json_pack("{so}", "ops", list);
}

bool command_ops(shunt_context *context, const struct request *request)
{
    shunt_report *report;
    bool done = true;

    (void)context;
    if (!succeeded(shunt_report_ops(&report)))
        return false;
    if (wants_format(request, "json"))
        done = json_write(ops_json(report->ops), NULL);
    else
        print_markdown(report->ops);
    shunt_report_destroy(report);
    return done;
}
