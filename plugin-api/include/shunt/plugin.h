/* The plugin ABI. A plugin is a shared object that exports shunt_plugin_entry and links nothing of
 * shunt: all that it needs arrives in the host's table. Either side may be the newer one, so check
 * `size` before using a member that the first version of a struct lacks.
 *
 * A call that fails returns host->fail(...), which records the message. Whoever allocates, frees.
 * The object is never unmapped, and must not rely on exit handlers. */
#ifndef SHUNT_PLUGIN_H
#define SHUNT_PLUGIN_H

#include <shunt/ops.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHUNT_PLUGIN_ABI 1

/* The settings, log, counters and caches in force for a call. One given to `open` lasts until
 * `close`; one given to `compile` lasts until its program is released. */
typedef struct shunt_scope shunt_scope;

/* The values of a model's symbols. Valid during the `bind` call that receives it. */
typedef struct shunt_shape shunt_shape;

/* The least precision that the user permits. */
typedef enum shunt_precision {
    SHUNT_PRECISION_EXACT = 0,
    SHUNT_PRECISION_TF32 = 1,
    SHUNT_PRECISION_FP16 = 2,
    SHUNT_PRECISION_BF16 = 3,
} shunt_precision;

/* A place in a device's memory. For host memory the handle is a pointer. Never grows. */
typedef struct shunt_buffer {
    void *handle;
    uint64_t offset;
} shunt_buffer;

/* The host aligns arenas, scratch blocks and weights to this many bytes. Memory that the caller
 * binds is aligned to the device's `alignment`, and at least to its element. */
#define SHUNT_ALIGNMENT 256

/* A graph and all that it points to stay valid until the program compiled from it is released. */
typedef struct shunt_graph_info {
    size_t size;
    size_t node_count;
    const shunt_node *const *nodes; /* producers before their readers */
    size_t value_count;
    const shunt_value *const *values;
    size_t input_count;
    const shunt_value *const *inputs;
    size_t output_count;
    const shunt_value *const *outputs; /* in a segment: distinct, and each made by a node */
} shunt_graph_info;

/* A block of memory that is live from step `first` to step `last`, inclusive. Never grows. */
typedef struct shunt_block {
    uint64_t bytes;
    size_t first;
    size_t last;
    uint64_t offset; /* the planner's answer */
} shunt_block;

/* Asks for constants on the device, in a form of the plugin's choosing. */
typedef struct shunt_weight_request {
    size_t size;
    size_t source_count;
    const shunt_value *const *sources;
    const char *packing; /* names the form: equal sources and packing share one copy */
    uint64_t bytes;
    /* Fills `bytes` of zeroed, aligned host memory. NULL takes the one source as it is. */
    shunt_status (*pack)(void *user, void *packed);
    void *user;
} shunt_weight_request;

typedef enum shunt_control_kind {
    /* Runs `body` if `decider` is not 0, and `otherwise` if it is. Neither declares an input, and
     * their outputs agree in dtype and rank. */
    SHUNT_CONTROL_IF = 1,
    /* Runs `body` up to `decider` times. It declares the i64 scalar that counts from 0 and then an
     * input for each carried value. It gives the next carried values and then any others, which the
     * loop stacks along a new first axis. */
    SHUNT_CONTROL_LOOP = 2,
    /* A loop that also stops where its first carried value, a bool scalar, is false. */
    SHUNT_CONTROL_WHILE = 3,
} shunt_control_kind;

/* A branch or a loop. The host runs it, so no backend is offered one. It has a result for each
 * output of its body. */
typedef struct shunt_control {
    size_t size;
    shunt_control_kind kind;
    const char *name;
    shunt_dim decider;
    shunt_graph *body;
    shunt_graph *otherwise;
    size_t carried_count;
    const shunt_value *const *carried; /* their first values */
} shunt_control;

/* What a file says of an input or an output, beyond its type. */
typedef struct shunt_annotation {
    size_t size;
    const char *name;
    bool is_output;
    const char *device; /* where it should live, such as "cuda:0"; or NULL */
    size_t rank;
    const int64_t *largest; /* the most that each dim of an input may be; or NULL */
} shunt_annotation;

typedef struct shunt_host {
    size_t size;
    uint32_t abi;

    /* Records a message for this thread and returns `status`. `message` may be an argument. */
    shunt_status (*fail)(shunt_status status, const char *format, ...) SHUNT_PRINTF(2, 3);
    const char *(*message)(void);

    /* Services. Any thread may call them. */
    void (*log)(const shunt_scope *scope, shunt_log_level level, const char *format, ...)
        SHUNT_PRINTF(3, 4);
    void (*progress)(const shunt_scope *scope, const char *stage, size_t done, size_t total);
    void (*count)(const shunt_scope *scope, shunt_counter counter, uint64_t amount);
    /* The checked value of one of the plugin's options, or of a full key such as "dispatch.tune".
     * A switch is "on" or "off", and an integer is decimal. NULL for an unknown key. */
    const char *(*option)(const shunt_scope *scope, const char *key);
    shunt_precision (*precision)(const shunt_scope *scope);
    /* The disk cache. A key is any bytes, and must hold all that the entry depends on. A hit's data
     * goes back through cache_release. A write that fails is logged, and is no error. */
    bool (*cache_read)(const shunt_scope *scope, const void *key, size_t key_bytes, void **data,
                       size_t *bytes);
    void (*cache_release)(void *data);
    void (*cache_write)(const shunt_scope *scope, const void *key, size_t key_bytes,
                        const void *data, size_t bytes);
    /* With the scope given to `compile`: packs and uploads on first use. The model owns the
     * memory, which outlives the program and is never written. */
    shunt_status (*weight)(const shunt_scope *scope, const shunt_weight_request *request,
                           shunt_buffer *buffer);
    /* Gives blocks aligned offsets, such that no two overlap while both are live. */
    shunt_status (*plan_memory)(shunt_block *blocks, size_t count, uint64_t *total_bytes);

    /* Reading a graph. */
    const shunt_graph_info *(*graph_info)(const shunt_graph *graph);
    const shunt_node_info *(*node_info)(const shunt_node *node);
    const shunt_value_info *(*value_info)(const shunt_value *value);
    /* An attribute's values, or NULL when the node has none of that name and type. */
    const shunt_dim *(*node_ints)(const shunt_node *node, const char *name, size_t *count);
    const double *(*node_floats)(const shunt_node *node, const char *name, size_t *count);

    /* Dims. Any thread may call these. If arithmetic overflows or memory runs out, dim_apply gives
     * 0 and the host fails the load. */
    shunt_dim (*dim_apply)(const shunt_graph *graph, shunt_dim_op op, shunt_dim a, shunt_dim b);
    void (*dim_bounds)(const shunt_graph *graph, shunt_dim dim, int64_t *lowest, int64_t *highest);
    int64_t (*dim_value)(const shunt_shape *shape, shunt_dim dim);

    /* Building a graph, for readers. These are the shunt_graph_* functions of <shunt/graph.h>,
     * which states their contracts. */
    shunt_dim (*graph_symbol)(shunt_graph *graph, const char *name, int64_t lowest,
                              int64_t highest);
    const shunt_value *(*graph_input)(shunt_graph *graph, const char *name, shunt_dtype dtype,
                                      size_t rank, const shunt_dim *dims);
    const shunt_value *(*graph_constant)(shunt_graph *graph, const char *name,
                                         const shunt_tensor *tensor, bool copy);
    const shunt_value *(*graph_node)(shunt_graph *graph, const shunt_node_info *node,
                                     const shunt_value **outputs);
    shunt_status (*graph_output)(shunt_graph *graph, const char *name, const shunt_value *value);
    shunt_status (*graph_status)(const shunt_graph *graph);

    /* For readers alone. Memory from these lives as long as the model. */
    void *(*graph_allocate)(shunt_graph *graph, size_t bytes);
    shunt_status (*graph_map_file)(shunt_graph *graph, const char *path, const void **data,
                                   size_t *bytes);
    /* The elements of a value that decides a shape, an axis or an attribute: integers and bools as
     * dims, clamped to their range, or any constant's as doubles. Where they depend on the data of
     * an input, the call fails and the reader returns that status; the host then reads the model
     * again for each value that the input takes. But up to 64 integers that are computed from a
     * float, a large input or anything late come back as late dims. */
    shunt_status (*graph_dims_of)(shunt_graph *graph, const shunt_value *value,
                                  const shunt_dim **dims, size_t *count);
    shunt_status (*graph_floats_of)(shunt_graph *graph, const shunt_value *value,
                                    const double **floats, size_t *count);
    /* Takes two dims to be equal and returns the simpler. It is checked at bind; where it does not
     * hold, the host reads the model again with the sizes of that run. */
    shunt_dim (*graph_assume_equal)(shunt_graph *graph, shunt_dim a, shunt_dim b);
    /* Whether some installed backend gives a shape rule for this "domain::Name". */
    bool (*graph_knows_custom)(shunt_graph *graph, const char *type);

    /* A late dim is one that the run finds out. This gives the one integer or bool of a value as a
     * size, or 0 for a negative one, and never has the model read again. */
    shunt_dim (*graph_measure)(shunt_graph *graph, const shunt_value *value);
    bool (*dim_is_late)(const shunt_graph *graph, shunt_dim dim);
    /* A new graph for graph_control, which `graph` owns, or NULL. Once it has declared its inputs,
     * it may read any value and dim of the graphs round it. Each graph_symbol of a body is new, and
     * is for a dim of its inputs that changes from trip to trip. Its failures are also theirs. */
    shunt_graph *(*graph_body)(shunt_graph *graph);
    shunt_status (*graph_control)(shunt_graph *graph, const shunt_control *control,
                                  const shunt_value **outputs);

    /* For readers alone. Makes an output, by name, the next run's value of an input, unless the
     * caller binds that input. `initial` is the input's first value, dense, and lives as long as
     * the model; NULL gives zeros. */
    shunt_status (*graph_tie)(shunt_graph *graph, const char *output, const char *input,
                              const void *initial);
    /* For readers alone. The host copies it. */
    shunt_status (*graph_annotate)(shunt_graph *graph, const shunt_annotation *annotation);
} shunt_host;

typedef struct shunt_device_info {
    size_t size;
    const char *description; /* the product's name */
    shunt_device_class device_class;
    uint64_t memory_bytes;
    uint64_t alignment; /* bytes that it needs of inputs and outputs; the host stages others */
    uint8_t uuid[16];   /* the same through every API that reaches the device; zeros if unknown */
    /* Handles are not addresses: each is aligned, and shares no memory with any other. */
    bool opaque_handles;
} shunt_device_info;

/* The memory of one run of a segment. Tensors are dense and in the order of the graph's inputs and
 * outputs, and an output overlaps nothing else, but for that of a cache_update. Addresses may
 * differ from run to run. */
typedef struct shunt_launch {
    size_t size;
    const shunt_buffer *inputs;
    const shunt_buffer *outputs;
    shunt_buffer scratch; /* keeps nothing between runs */
    void *stream;
    shunt_status (*poll)(const void *run); /* for shunt_launch_poll */
    const void *run;
    /* NULL, or the handle of a uint32_t on the device. A kernel that meets an index out of range
     * may store the axis's length plus 1 there, and the host then fails the run. */
    void *alarm;
} shunt_launch;

/* Fails if the run is cancelled or late. A backend that computes within `run` may call it between
 * pieces of work, on the thread that called `run`, and then returns that failure. */
static inline shunt_status shunt_launch_poll(const shunt_launch *launch)
{
    return launch->size > offsetof(shunt_launch, run) && launch->poll ? launch->poll(launch->run)
                                                                      : SHUNT_OK;
}

typedef enum shunt_direction {
    SHUNT_TO_DEVICE = 1,
    SHUNT_TO_HOST = 2,
    SHUNT_ON_DEVICE = 3,
} shunt_direction;

/* For a backend whose devices have memory of their own. Any thread may call these.
 * allocate, free and copy are required. Without streams, every call is done when it returns. */
typedef struct shunt_memory {
    size_t size;
    shunt_status (*allocate)(void *device, uint64_t bytes, void **handle);
    void (*free)(void *device, void *handle);
    /* Enqueues a copy. The host keeps its side valid until it has waited for the stream. */
    shunt_status (*copy)(void *device, shunt_direction direction, shunt_buffer to,
                         shunt_buffer from, uint64_t bytes, void *stream);
    /* Optional: enqueues a copy from another of this backend's devices. */
    shunt_status (*copy_peer)(void *device, shunt_buffer to, void *from_device, shunt_buffer from,
                              uint64_t bytes, void *stream);

    /* Optional, all or none. Work on a stream is done in order. */
    shunt_status (*stream_create)(void *device, void **stream);
    void (*stream_destroy)(void *device, void *stream);
    shunt_status (*stream_wait)(void *device, void *stream); /* blocks until it is idle */

    /* Optional, all or none. They order streams of one backend, also on different devices. */
    shunt_status (*event_create)(void *device, void **event);
    void (*event_destroy)(void *device, void *event);
    shunt_status (*event_record)(void *device, void *event, void *stream);
    shunt_status (*event_await)(void *device, void *event, void *stream); /* does not block */

    /* Optional, all or none: the `alarm` of a launch, which starts as 0. The host takes its value
     * once the runs that had it have ended, and that makes it 0 again. */
    shunt_status (*alarm_create)(void *device, void **handle);
    void (*alarm_destroy)(void *device, void *handle);
    shunt_status (*alarm_take)(void *device, void *handle, uint32_t *value);
} shunt_memory;

/* Reports one timed piece of a run, in milliseconds from the run's start. */
typedef void shunt_span_fn(void *user, const char *name, double start_ms, double duration_ms);

/* Gives a custom op's result, by its index. */
typedef void shunt_result_fn(void *user, size_t index, shunt_dtype dtype, size_t rank,
                             const shunt_dim *dims);

typedef struct shunt_backend {
    size_t size;
    int32_t priority; /* the higher goes first within a device class; shunt's are 0 to 100 */
    uint32_t last_op; /* SHUNT_OP_LAST and SHUNT_DTYPE_LAST: nothing newer is ever offered */
    uint32_t last_dtype;

    /* Calls `found` for each device, in a stable order; the host copies the info. With none, fails
     * with SHUNT_ERROR_UNAVAILABLE and the reason. */
    shunt_status (*devices)(const shunt_scope *scope,
                            void (*found)(void *user, const shunt_device_info *info), void *user);
    shunt_status (*open)(const shunt_scope *scope, size_t index, void **device);
    void (*close)(void *device); /* after all that was made on it is released */

    /* Judges one node of `graph` in full. A no is SHUNT_ERROR_UNSUPPORTED, with the reason. */
    shunt_status (*supports)(void *device, const shunt_scope *scope, const shunt_graph *graph,
                             const shunt_node *node);
    /* Once per segment of a model. The program serves many threads at once. */
    shunt_status (*compile)(void *device, const shunt_scope *scope, const shunt_graph *segment,
                            void **program);
    /* Once per session and shape; any dim may be 0. One thread at a time uses the binding. */
    shunt_status (*bind)(void *program, const shunt_shape *shape, void **binding,
                         uint64_t *scratch_bytes);
    /* Enqueues the segment on the launch's stream. */
    shunt_status (*run)(void *binding, const shunt_launch *launch);
    /* Frees the binding, which is idle, or the program when `binding` is NULL. */
    void (*release)(void *program, void *binding);

    /* All the rest is optional. */
    const shunt_memory *memory; /* NULL for host memory */
    /* Runs once, waits, and reports the time of each kernel. */
    shunt_status (*profile)(void *binding, const shunt_launch *launch, shunt_span_fn *span,
                            void *user);
    const char *const *custom_ops; /* "domain::Name"s, ended by NULL, that `infer` has rules for */
    shunt_status (*infer)(const shunt_graph *graph, const shunt_node_info *node,
                          shunt_result_fn *result, void *user);
    /* Has a binding's later runs use another shape, within the scratch that it has, and keeps its
     * recordings. The host binds the longest shape of a growing state, and calls this for each
     * step. Runs in flight keep their shape. After any failure the host releases the binding, and
     * after SHUNT_ERROR_UNSUPPORTED it binds that shape instead. */
    shunt_status (*resize)(void *binding, const shunt_shape *shape);
} shunt_backend;

/* A model file. The bytes are mapped, and live as long as the model. */
typedef struct shunt_source {
    size_t size;
    const char *path;
    const void *data;
    size_t bytes;
    const char *method; /* the one to read, or NULL for the file's default */
} shunt_source;

typedef struct shunt_reader {
    size_t size;
    /* How sure the reader is that the bytes are in its format: 0 not at all, 100 a magic number. */
    int (*recognise)(const shunt_source *source);
    /* Builds the model. May be called again for the same source, and from any thread. */
    shunt_status (*read)(const shunt_scope *scope, const shunt_source *source, shunt_graph *graph);
    /* Optional, for a format whose files hold several models. Calls `found` with the name of each,
     * which the host copies. */
    shunt_status (*methods)(const shunt_scope *scope, const shunt_source *source,
                            void (*found)(void *user, const char *name), void *user);
} shunt_reader;

typedef enum shunt_option_type {
    SHUNT_OPTION_TEXT = 1,
    SHUNT_OPTION_INTEGER = 2, /* from `lowest` to `highest` */
    SHUNT_OPTION_SWITCH = 3,
    SHUNT_OPTION_CHOICE = 4, /* one of `choices`, which "|" separates */
} shunt_option_type;

/* A key of the config section [backend.NAME]. */
typedef struct shunt_option {
    size_t size;
    const char *key;
    shunt_option_type type;
    const char *initial;
    const char *help;
    const char *choices;
    int64_t lowest;
    int64_t highest;
} shunt_option;

typedef struct shunt_plugin {
    size_t size;
    uint32_t abi;     /* SHUNT_PLUGIN_ABI */
    const char *name; /* lower-case letters, digits and underscores */
    const char *description;
    const shunt_backend *backend; /* one of these two, or both */
    const shunt_reader *reader;
    const shunt_option *const *options; /* ended by NULL; may be NULL */
} shunt_plugin;

/* Returns the plugin's table, or NULL after host->fail. Called once per process and host. Both
 * tables live for ever. It must be quick: drivers are opened by `devices`. */
SHUNT_API const shunt_plugin *shunt_plugin_entry(const shunt_host *host);

#ifdef __cplusplus
}
#endif

#endif
