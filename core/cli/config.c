/* shunt config */
#include "command.h"

bool command_config(shunt_context *context, const struct request *request)
{
    struct table table = {.alignment = "lll"};
    shunt_report *report;

    if (!succeeded(shunt_report_settings(context, request->operands[0], &report)))
        return false;
    for (const shunt_setting_report *const *setting = report->settings; *setting; setting++)
        table_add(&table, (*setting)->key, text("= %s", (*setting)->value),
                  text("; %s", (*setting)->origin));
    table_print(&table, "");
    shunt_report_destroy(report);
    return true;
}
