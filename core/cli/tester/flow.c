/* A flow is a backend with a precision, written BACKEND/PRECISION. */
#include "tester.h"

#include <string.h>

const char *setting_of(shunt_context *context, const char *model, const char *key)
{
    const char *value = NULL;
    shunt_report *report;

    if (shunt_report_settings(context, model, &report) != SHUNT_OK)
        return NULL;
    for (const shunt_setting_report *const *setting = report->settings; *setting; setting++)
        if (strcmp((*setting)->key, key) == 0)
            value = text("%s", (*setting)->value);
    shunt_report_destroy(report);
    return value;
}

const char *first_backend(shunt_context *context, const char *model)
{
    const char *list = setting_of(context, model, "dispatch.backends");
    const char *first = list ? list + strspn(list, ", \t") : "";

    return *first && *first != '*' ? text("%.*s", (int)strcspn(first, ", \t"), first) : NULL;
}

static const char *precision_key(const char *backend)
{
    return text("backend.%.*s.precision", (int)strcspn(backend, ":"), backend);
}

const char *precision_of(shunt_context *context, const char *model, const char *backend)
{
    const char *precision = backend ? setting_of(context, model, precision_key(backend)) : NULL;

    if (!precision || !*precision)
        precision = setting_of(context, model, "dispatch.precision");
    return precision ? precision : "exact";
}

shunt_dtype precision_dtype(const char *precision)
{
    if (strcasecmp(precision, "bf16") == 0)
        return SHUNT_BF16;
    return strcasecmp(precision, "exact") == 0 ? 0 : SHUNT_F16;
}

const char *flow_name(const char *backend, const char *precision)
{
    if (!backend)
        backend = "any";
    return precision && precision_dtype(precision) ? text("%s/%s", backend, precision) : backend;
}

bool flow_enter(shunt_context *context, const json_t *item)
{
    const char *backend = member(item, "backend");

    return !member(item, "flow") ||
           (succeeded(shunt_context_set(context, "dispatch.backends", backend)) &&
            succeeded(
                shunt_context_set(context, precision_key(backend), member(item, "precision"))));
}

static void add_flow(shunt_context *context, json_t *flows, const char *backend,
                     const char *precision)
{
    if (!precision)
        precision = precision_of(context, NULL, backend);

    const char *name = flow_name(backend, precision);
    json_t *flow = json_pack("{so so so}", "flow", json_text(name), "backend", json_text(backend),
                             "precision", json_text(precision));

    for (size_t i = 0; i < json_array_size(flows); i++)
        if (json_equal(json_array_get(flows, i), flow)) {
            json_decref(flow);
            return;
        }
    json_array_append_new(flows, flow);
}

/* `reference` is the judge of the others, so it is tested only when there are none. */
static bool add_every_backend(shunt_context *context, json_t *flows, const char *precision)
{
    shunt_report *report;
    bool found = false;

    if (!succeeded(shunt_report_plugins(context, &report)))
        return false;
    for (const shunt_plugin_report *const *plugin = report->plugins; *plugin; plugin++)
        if ((*plugin)->backend && !(*plugin)->skipped &&
            strcmp((*plugin)->name, "reference") != 0) {
            add_flow(context, flows, (*plugin)->name, precision);
            found = true;
        }
    if (!found)
        add_flow(context, flows, "reference", precision);
    shunt_report_destroy(report);
    return true;
}

bool flows_list(const struct tester *tester, json_t *flows)
{
    shunt_context *context = tester->context;
    const char *first = first_backend(context, NULL);
    const char *const configured[] = {first ? first : "*", NULL};
    const char *const *names = *tester->request->flows ? tester->request->flows : configured;

    for (; *names; names++) {
        const char *slash = strchr(*names, '/');
        const char *backend = text("%.*s", (int)strcspn(*names, "/"), *names);
        const char *precision = slash ? slash + 1 : NULL;

        if (strcmp(backend, "*") != 0)
            add_flow(context, flows, backend, precision);
        else if (!add_every_backend(context, flows, precision))
            return false;
    }
    for (size_t i = 0; i < json_array_size(flows); i++)
        if (!flow_enter(context, json_array_get(flows, i)))
            return false;
    return true;
}
