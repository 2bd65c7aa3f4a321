/* One folder in ONNX's test layout: running it and judging its outputs. */
#ifndef CLI_CASE_H
#define CLI_CASE_H

#include "job.h"

/* A float passes within `absolute` + `relative` * |expected|. Integers must be equal. */
struct tolerance {
    double relative;
    double absolute;
};

/* The worst over the tensors compared so far. */
struct accuracy {
    double snr_db; /* infinite when they are exact */
    double largest_error;
};

bool tensors_agree(const shunt_tensor *actual, const shunt_tensor *expected,
                   struct tolerance tolerance, struct accuracy *accuracy);

/* The folder's model file, or NULL if it is no case. */
const char *case_model(const char *folder);

/* The folders in `folder` whose names start with `prefix`, in natural order and ended by NULL. */
const char **list_folders(const char *folder, const char *prefix);

/* An object whose "result" is "passed", "skipped" or "failed". It may have a "reason", and has the
 * measurements that were reached. */
json_t *case_run(shunt_context *context, const char *folder);

#endif
