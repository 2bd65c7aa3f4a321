#include "case.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ONNX_TOLERANCE ((struct tolerance){.relative = 1e-3, .absolute = 1e-7})

struct trial {
    struct job job;
    struct tolerance tolerance;
    struct accuracy accuracy;
    const char *backend; /* under test, perhaps with a device; NULL if any will do */
    size_t delegated;    /* nodes that it ran, in the latest data set */
    size_t undelegated;
    const char *refusal;   /* why some node ran elsewhere */
    const char *complaint; /* about the first wrong output */
    bool ran;              /* whether it took part in any data set */
    bool compared;
};

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

const char *case_model(const char *folder)
{
    const char *onnx = text("%s/model.onnx", folder);
    const char *pte = text("%s/model.pte", folder);

    return exists(onnx) ? onnx : exists(pte) ? pte : NULL;
}

const char **list_folders(const char *folder, const char *prefix)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, NULL, versionsort);
    const char **paths;
    size_t found = 0;

    if (count < 0) {
        fail("cannot read the folder %s: %s", folder, strerror(errno));
        return NULL;
    }
    paths = kept((size_t)count + 1, sizeof *paths);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (*name != '.' && strncmp(name, prefix, strlen(prefix)) == 0 &&
            exists(text("%s/%s/.", folder, name)))
            paths[found++] = text("%s/%s", folder, name);
        free(entries[i]);
    }
    free(entries);
    return paths;
}

/* As in ONNX's runner, a case may state its own "rtol" and "atol" in data.json. */
static bool read_tolerance(const char *folder, struct tolerance *tolerance)
{
    const char *path = text("%s/data.json", folder);
    json_error_t error;
    json_t *data;
    bool valid;

    if (!exists(path))
        return true;
    data = json_load_file(path, 0, &error);
    valid = data && json_unpack_ex(data, &error, 0, "{s?F s?F}", "rtol", &tolerance->relative,
                                   "atol", &tolerance->absolute) == 0;
    json_decref(data);
    return valid || fail("cannot read %s: %s", path, error.text);
}

static bool find_backend(shunt_context *context, const char *model, const char **backend)
{
    shunt_report *report;

    if (!succeeded(shunt_report_settings(context, model, &report)))
        return false;
    for (const shunt_setting_report *const *setting = report->settings; *setting; setting++) {
        const char *first = (*setting)->value + strspn((*setting)->value, ", \t");

        if (strcmp((*setting)->key, "dispatch.backends") == 0 && *first && *first != '*')
            *backend = text("%.*s", (int)strcspn(first, ", \t"), first);
    }
    shunt_report_destroy(report);
    return true;
}

static bool is_under_test(const char *backend, const shunt_segment_report *segment)
{
    if (!backend || strcmp(backend, segment->backend) == 0)
        return true;
    /* Backends that work in host memory all call their device "cpu". */
    return strcmp(backend, strcmp(segment->device, "cpu") != 0
                               ? segment->device
                               : text("%s:0", segment->backend)) == 0;
}

static const char *first_refusal(const char *backend, const shunt_segment_report *segment)
{
    const size_t length = strcspn(backend, ":");

    for (const shunt_node_report *const *node = segment->nodes; *node; node++)
        for (const shunt_refusal_report *const *refusal = (*node)->refusals; *refusal; refusal++)
            if (strcspn((*refusal)->backend, ":") == length &&
                strncmp((*refusal)->backend, backend, length) == 0)
                return text("%s declined %s: %s", backend, (*node)->op, (*refusal)->reason);
    return NULL;
}

/* The plan is asked for after the run, because an input's value may decide it. */
static bool note_placement(struct trial *trial)
{
    shunt_report *plan;

    if (!succeeded(shunt_report_plan(trial->job.session, &plan)))
        return false;
    trial->delegated = trial->undelegated = 0;
    for (const shunt_segment_report *const *segment = plan->segments; *segment; segment++) {
        const bool own = is_under_test(trial->backend, *segment);

        *(own ? &trial->delegated : &trial->undelegated) += segment_node_count(*segment);
        if (!own && !trial->refusal)
            trial->refusal = first_refusal(trial->backend, *segment);
    }
    if (!trial->refusal && *plan->fallbacks)
        trial->refusal = text("%s", *plan->fallbacks);
    /* A model that folds away leaves the backend nothing to decline. */
    trial->ran |= trial->delegated > 0 || (!*plan->segments && !*plan->fallbacks);
    shunt_report_destroy(plan);
    return true;
}

static const char *data_path(const char *set, const char *kind, size_t index)
{
    return text("%s/%s_%zu.pb", set, kind, index);
}

/* Older ONNX releases store bf16 test data as u16. */
static shunt_tensor *read_data(const struct job *job, const char *path, shunt_dtype wanted)
{
    shunt_tensor *tensor = tensor_read(job->context, path);

    if (tensor && tensor->dtype == SHUNT_U16 && wanted == SHUNT_BF16)
        tensor->dtype = SHUNT_BF16;
    return tensor;
}

static bool check_output(struct trial *trial, const char *set, size_t index)
{
    const struct job *job = &trial->job;
    shunt_tensor *actual = job_fetch(job, index);
    shunt_tensor *expected =
        actual ? read_data(job, data_path(set, "output", index), actual->dtype) : NULL;
    const bool checked = expected != NULL;

    if (checked && !tensors_agree(actual, expected, trial->tolerance, &trial->accuracy) &&
        !trial->complaint)
        trial->complaint = text("%s, output '%s': %s", strrchr(set, '/') + 1,
                                shunt_model_output(job->model, index)->name, failure());
    trial->compared |= checked;
    shunt_tensor_destroy(actual);
    shunt_tensor_destroy(expected);
    return checked;
}

static bool run_data_set(struct trial *trial, const char *set)
{
    struct job *job = &trial->job;

    if (exists(data_path(set, "input", job->input_count)) ||
        exists(data_path(set, "output", job->output_count)))
        return fail("%s has more files than the model's %s and %s", set,
                    counted(job->input_count, "input"), counted(job->output_count, "output"));
    for (size_t i = 0; i < job->input_count; i++) {
        const shunt_dtype dtype = shunt_model_input(job->model, i)->dtype;

        if (!job_bind(job, i, read_data(job, data_path(set, "input", i), dtype)))
            return false;
    }
    if (!succeeded(shunt_session_run(job->session)))
        return false;
    for (size_t i = 0; i < job->output_count; i++)
        if (!check_output(trial, set, i))
            return false;
    return note_placement(trial);
}

static bool run_trial(struct trial *trial, shunt_context *context, const char *folder)
{
    const char *model = case_model(folder);
    const char **sets = list_folders(folder, "test_data_set_");

    if (!sets || !read_tolerance(folder, &trial->tolerance) ||
        !find_backend(context, model, &trial->backend) || !job_open(&trial->job, context, model))
        return false;
    for (; *sets; sets++)
        if (!run_data_set(trial, *sets))
            return false;
    return trial->compared || fail("it has no test_data_set_N folder with an output to compare");
}

static json_t *verdict(const char *result, const char *reason)
{
    return json_pack("{ss so}", "result", result, "reason", json_text(reason));
}

static json_t *judge(const struct trial *trial, bool finished)
{
    const bool declined =
        failure_status() == SHUNT_ERROR_UNSUPPORTED || failure_status() == SHUNT_ERROR_UNAVAILABLE;

    if (trial->complaint)
        return verdict("failed", trial->complaint);
    if (!finished)
        return verdict(declined ? "skipped" : "failed", failure());
    if (!trial->ran)
        return verdict("skipped",
                       trial->refusal ? trial->refusal : text("%s ran no node", trial->backend));
    if (trial->undelegated == 0)
        return verdict("passed", trial->delegated ? NULL : "it folds away, so no backend ran");
    return verdict("passed", text("%s ran %zu of %zu nodes%s", trial->backend, trial->delegated,
                                  trial->delegated + trial->undelegated,
                                  trial->refusal ? text("; %s", trial->refusal) : ""));
}

json_t *case_run(shunt_context *context, const char *folder)
{
    struct trial trial = {.tolerance = ONNX_TOLERANCE, .accuracy.snr_db = INFINITY};
    const bool finished = run_trial(&trial, context, folder);
    json_t *result = judge(&trial, finished);

    json_object_set_new(result, "backend", json_text(trial.backend));
    if (finished) {
        json_object_set_new(result, "snr_db", json_measure(trial.accuracy.snr_db));
        json_object_set_new(result, "largest_error", json_measure(trial.accuracy.largest_error));
        json_object_set_new(result, "delegated_nodes", json_integer((json_int_t)trial.delegated));
        json_object_set_new(result, "undelegated_nodes",
                            json_integer((json_int_t)trial.undelegated));
    }
    job_close(&trial.job);
    return result;
}
