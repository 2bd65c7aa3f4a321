/* Loading and running models.
 *
 * A context holds settings, plugins and open devices. A model is a compiled graph with its weights,
 * and never changes. A session holds the memory of one stream of runs. Each keeps alive what it was
 * made from, so they may be destroyed in any order, and every destroy function accepts NULL.
 *
 * The library never prints, exits or aborts. */
#ifndef SHUNT_SHUNT_H
#define SHUNT_SHUNT_H

#include <shunt/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct shunt_context shunt_context;
typedef struct shunt_model shunt_model;
typedef struct shunt_session shunt_session;

SHUNT_API const char *shunt_version(void);

/* The cause of this thread's latest failure. Valid until the thread's next call into shunt. */
SHUNT_API const char *shunt_error_message(void);

/* Contexts. Configure one from a single thread; after that any thread may use it. */

/* Read no config file and no environment variable. */
#define SHUNT_CONTEXT_ISOLATED 1u

/* Reads the system's and the user's config files, then `config_file`, or $SHUNT_CONFIG if that is
 * NULL. An isolated context reads `config_file` alone. */
SHUNT_API shunt_status shunt_context_create(const char *config_file, unsigned flags,
                                            shunt_context **context);
SHUNT_API void shunt_context_destroy(shunt_context *context);

/* Sets a key such as "dispatch.backends", over every file, for the models loaded afterwards. */
SHUNT_API shunt_status shunt_context_set(shunt_context *context, const char *key,
                                         const char *value);

/* Callbacks may come from any thread, and must not call into shunt. */
typedef void shunt_log_fn(void *user, shunt_log_level level, const char *message);
typedef void shunt_progress_fn(void *user, const char *stage, size_t done, size_t total);

SHUNT_API void shunt_context_set_log(shunt_context *context, shunt_log_fn *log, void *user);
SHUNT_API void shunt_context_set_progress(shunt_context *context, shunt_progress_fn *progress,
                                          void *user);

/* The total since the context was made, over all its models and sessions. */
SHUNT_API uint64_t shunt_context_counter(const shunt_context *context, shunt_counter counter);

/* Tensors that shunt allocates. A caller's own memory needs only a shunt_tensor that describes it.
 */

/* Allocates a dense tensor on a device such as "cuda:0", or on the host for NULL. */
SHUNT_API shunt_status shunt_tensor_create(shunt_context *context, const char *device,
                                           shunt_dtype dtype, size_t rank, const int64_t *dims,
                                           shunt_tensor **tensor);
SHUNT_API void shunt_tensor_destroy(shunt_tensor *tensor);

/* Copies between tensors of one dtype and shape, on any devices, and waits for the copy. */
SHUNT_API shunt_status shunt_tensor_copy(shunt_context *context, const shunt_tensor *to,
                                         const shunt_tensor *from);

/* Models. Any number of threads may use one at once. */

/* Reads, partitions and compiles a model file, which must not change while the model lives.
 * With a NULL context, the model gets one of its own, with the usual config files. */
SHUNT_API shunt_status shunt_model_load(shunt_context *context, const char *path,
                                        shunt_model **model);
SHUNT_API void shunt_model_destroy(shunt_model *model);

/* A file may hold several methods, each of which is a model. A NULL method is the file's default.
 */
SHUNT_API shunt_status shunt_model_load_method(shunt_context *context, const char *path,
                                               const char *method, shunt_model **model);
/* Loads another method of the model's file, under the same settings. The two share weights. */
SHUNT_API shunt_status shunt_model_open_method(shunt_model *model, const char *method,
                                               shunt_model **other);
/* The names of the file's methods; NULL past the last. Valid while the model lives. */
SHUNT_API const char *shunt_model_method(const shunt_model *model, size_t index);

/* An input or output of a model. */
typedef struct shunt_port {
    size_t size;
    const char *name;
    shunt_dtype dtype;
    size_t rank;
    const int64_t *dims;          /* -1 where the size varies */
    const char *const *dim_names; /* there, the symbol or expression; elsewhere NULL */
    const char *device;           /* where it lives unless the caller binds it elsewhere */
    bool deferred;    /* an output whose dtype and shape are known only once inputs are given */
    const char *tied; /* the output that feeds this input, or the input that it feeds; or NULL */
    const char *annotated;  /* the device that the file asks for, even if it is absent; or NULL */
    const int64_t *largest; /* the dims by which the file bounds an input that varies; or NULL */
} shunt_port;

/* NULL past the last. Valid while the model lives. */
SHUNT_API const shunt_port *shunt_model_input(const shunt_model *model, size_t index);
SHUNT_API const shunt_port *shunt_model_output(const shunt_model *model, size_t index);

/* Sessions. One thread at a time per session; different sessions may run at once. */

SHUNT_API shunt_status shunt_session_create(shunt_model *model, shunt_session **session);
SHUNT_API void shunt_session_destroy(shunt_session *session);

/* Binds an input to the caller's memory, on any device. The description is copied. The memory is
 * read by each run until the input is bound again. NULL returns a tied input to the state. */
SHUNT_API shunt_status shunt_session_bind_input(shunt_session *session, const char *name,
                                                const shunt_tensor *tensor);

/* Has runs write an output to the caller's memory, which must have that run's shape.
 * NULL returns the output to memory of the session's own. On a device, a run also rewrites the gaps
 * of a strided output with what they held, so nothing else may write them meanwhile. */
SHUNT_API shunt_status shunt_session_bind_output(shunt_session *session, const char *name,
                                                 const shunt_tensor *tensor);

/* Describes the output at `index`, with no data. It may bind that output. A failure ends the
 * preview, which returns it. */
typedef shunt_status shunt_preview_fn(void *user, size_t index, const shunt_tensor *output);

/* Tells the dtype and dims that a run on the inputs now bound would give each output, so that the
 * caller can bind memory to it. Runs nothing, so it leaves out state, and every output of a model
 * with branches, loops or data-dependent sizes. */
SHUNT_API shunt_status shunt_session_preview(shunt_session *session, shunt_preview_fn *found,
                                             void *user);

/* Enqueues the device's work on the caller's stream: a cudaStream_t for "cuda:N", where NULL is the
 * default stream. The stream must outlive the session. */
SHUNT_API shunt_status shunt_session_set_stream(shunt_session *session, const char *device,
                                                void *stream);

/* Runs the session once on the tensors last bound, and waits.
 * On failure the outputs are undefined and the session stays usable. */
SHUNT_API shunt_status shunt_session_run(shunt_session *session);

/* Enqueues a run and returns without waiting for devices, except where the host needs their
 * results. Several runs may be in flight. Bound memory is in use until shunt_session_wait returns,
 * or until the caller's stream has passed this point. An index out of range that a device meets
 * fails the wait. */
SHUNT_API shunt_status shunt_session_start(shunt_session *session);
SHUNT_API shunt_status shunt_session_wait(shunt_session *session);

/* Makes the run in progress, if there is one, fail with SHUNT_ERROR_STOPPED before its next
 * segment, trip of a loop or kernel on the host. Any thread or signal handler may call it while the
 * session lives. */
SHUNT_API void shunt_session_cancel(shunt_session *session);

/* An output of the latest run, or NULL with a message. Valid until the next run. */
SHUNT_API const shunt_tensor *shunt_session_output(shunt_session *session, const char *name);

/* State. A tied input that the caller has not bound belongs to the session: each run reads what the
 * run before it gave the tied output, on the device that uses it. It starts empty if it has an axis
 * that grows, and as zeros if not. An empty output leaves it as it is, and so does a run that is
 * refused. After a device has failed in a run, reset it.
 *
 * shunt_session_output gives a view of the state, which may be strided, and under a 16-bit
 * precision has that dtype. */

/* Returns all state to its start, and keeps its memory. */
SHUNT_API shunt_status shunt_session_reset(shunt_session *session);

/* The positions that the growing state holds, such as the tokens in a cache. */
SHUNT_API int64_t shunt_session_length(const shunt_session *session);

/* Forgets the positions from `length` on. State that does not grow, such as an encoder's keys,
 * stays. Fails, and changes nothing, if the model overwrites its earlier positions. */
SHUNT_API shunt_status shunt_session_truncate(shunt_session *session, int64_t length);

#ifdef __cplusplus
}
#endif

#endif
