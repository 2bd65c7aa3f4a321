/* A segment as a short list of fused steps over strided buffers.
 *
 * Lowering picks a layout for every tensor, turns views into strides, and fuses elementwise work
 * into its neighbours. A backend then needs one kernel per kind of step. The kit is a static
 * library and is outside shunt's compatibility promise.
 *
 * Sizes, strides and offsets count elements, and may be symbolic. */
#ifndef SHUNT_KIT_PROGRAM_H
#define SHUNT_KIT_PROGRAM_H

#include <shunt/plugin.h>

/* The host's table. The plugin's entry point sets it before any other use of the kit. */
extern const shunt_host *kit_host;

#define KIT_NO_BUFFER SIZE_MAX

/* Returns from the calling function unless the call succeeds. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const shunt_status tried = (call);                                                         \
        if (tried != SHUNT_OK)                                                                     \
            return tried;                                                                          \
    } while (0)

/* The size of a dtype that the host has checked, and so never 0. */
static inline int64_t kit_dtype_bytes(shunt_dtype dtype)
{
    const size_t bytes = shunt_dtype_size(dtype);

    if (bytes == 0)
        __builtin_unreachable();
    return (int64_t)bytes;
}

enum kit_storage {
    KIT_INPUT,    /* the segment's input number `port` */
    KIT_OUTPUT,   /* its output number `port` */
    KIT_CONSTANT, /* read through kit_constant_read, or on the device after kit_upload */
    KIT_SCRATCH,  /* starts at a multiple of SHUNT_ALIGNMENT bytes */
};

struct kit_buffer {
    enum kit_storage storage;
    size_t port;
    shunt_dtype dtype;
    shunt_dim elements;
};

/* The element at coordinates c is buffer[offset + sum of c[i] * strides[i]]. */
struct kit_view {
    size_t buffer;
    shunt_dtype dtype;
    shunt_dim offset;
    size_t rank;
    const shunt_dim *dims;
    const shunt_dim *strides;
};

enum kit_term_kind {
    KIT_RESULT,  /* what the matmul, conv or pool has computed at this point */
    KIT_LOAD,    /* `view` at this point */
    KIT_GATHER,  /* likewise, moved by `stride` times arguments[0] (wrapped if negative; one
                    that is not then below `extent` is clamped, and is to be reported) */
    KIT_INDEX,   /* the position that `view`, which has no buffer, gives for this point */
    KIT_LITERAL, /* `real` for a float dtype, else `integer` */
    KIT_APPLY,   /* an elementwise `op` on earlier terms */
    KIT_REDUCE,  /* `combine` of arguments[0] over the columns of this row */
};

/* Terms of f16 and bf16 are computed in f32. Only a store, or a cast to that dtype, rounds. */
struct kit_term {
    enum kit_term_kind kind;
    shunt_dtype dtype;
    shunt_op op;    /* an elementwise primitive, cast, bitcast, relu, sigmoid or gelu */
    bool tanh_form; /* of gelu */
    shunt_combine combine;
    size_t argument_count;
    size_t arguments[3];
    struct kit_view view;
    shunt_dim extent;
    shunt_dim stride;
    double real;
    int64_t integer;
};

struct kit_store {
    size_t term; /* has the view's dtype */
    struct kit_view view;
    bool per_row; /* in a KIT_ROWS step: one element per row, with column strides of 0 */
};

/* A scalar program that runs at every point of a space. The axes form three groups, in this order,
 * and each group is one flat row-major index to a kernel. A group with no axes has length 1.
 * Every view in the chain has the chain's rank and dims, and neighbouring axes of a group are
 * merged wherever all views allow it. No buffer is both loaded and stored. */
struct kit_chain {
    size_t batch_rank;
    size_t row_rank;
    size_t column_rank;
    const shunt_dim *dims;
    shunt_dim batches; /* the groups' lengths */
    shunt_dim rows;
    shunt_dim columns;
    size_t term_count;
    const struct kit_term *terms;
    size_t store_count;
    const struct kit_store *stores;
};

enum kit_step_kind {
    /* The chain alone. Its last axis is the only column axis, and is the one along which the first
     * store is contiguous, if any is. There are no batch axes. */
    KIT_MAP,
    /* A chain with KIT_REDUCE terms: reductions, norms and softmax with their neighbours. The
     * columns are the reduced axes. There are no batch axes. */
    KIT_ROWS,
    /* operands: a[batches, rows, K], contiguous along K, and b[batches, K, columns]. Leading axes
     * that b lacks count as rows. The chain is the epilogue. */
    KIT_MATMUL,
    /* operands: x[N, C, H, W] and weight[F, C / groups, KH, KW]; one spatial axis has H = 1. The
     * chain, which also adds the bias, has rows (N, out H, out W), columns F and no batch axes. */
    KIT_CONV,
    /* operands: x[N, C, H, W]. The chain is as for a conv, with columns C. */
    KIT_POOL,
    /* operands: q, k, v and the result, each of rank 4 and contiguous along its last axis, then the
     * mask if there is one, with dims [B, H, S, T] and zero strides where it broadcasts. No chain.
     */
    KIT_ATTENTION,
    /* A scatter, scan or sort: `node`, with its inputs and then its output as dense operands. */
    KIT_NODE,
};

/* Each pair is (H, W). */
struct kit_window {
    int64_t size[2];
    int64_t strides[2];
    int64_t dilations[2];
    shunt_dim before[2];
    shunt_dim after[2];
    shunt_dim output[2];
    int64_t groups;        /* conv */
    shunt_combine combine; /* pool */
    bool count_padding;    /* pool */
};

/* Attention for a few queries may go in two steps, so that many workers share the keys. Its heads
 * and their sizes are then constants, and its keys and values can be read 16 bytes at a time. */
enum kit_attention_stage {
    KIT_ATTENTION_WHOLE,
    /* In place of the result, dense f32 records [B, H, S, parts, E + 2]. The parts divide the keys
     * in any way. A record holds the sums of the values times exp(score - highest), the sum of
     * those weights, and the part's highest score. Where that is minus infinity, the sums are 0. */
    KIT_ATTENTION_PARTS,
    KIT_ATTENTION_MERGE, /* operands: those records, and the result */
};

struct kit_attention {
    enum kit_attention_stage stage;
    shunt_dim runs; /* 1 for the shapes at which the step runs, and 0 for those that others take */
    double scale;
    bool causal;
    shunt_dim offset;
    bool zero_empty;
};

/* An RMS norm that only matmuls read. At one row its own step is skipped, and each of those makes
 * its `a` from `x`. Both views have a's dtype, and can be read eight elements at a time. */
struct kit_norm {
    shunt_dim folded; /* 1 for the shapes at which that is so, and 0 for the others */
    struct kit_view x;
    struct kit_view scale; /* a constant, or KIT_NO_BUFFER */
    double epsilon;
};

struct kit_step {
    enum kit_step_kind kind;
    const char *label; /* made of op names and sizes alone, such as "conv 3x3 64>64 add relu" */
    const shunt_node *node; /* the node that it is built round */
    size_t operand_count;
    const struct kit_view *operands;
    struct kit_chain chain;
    struct kit_window window;
    struct kit_attention attention;
    struct kit_norm norm; /* of the norm's step and its matmuls; all zero until kit_fold_norms */
};

/* What a backend wants of the lowering. */
struct kit_target {
    /* A conv or pool input with at least this many channels is made contiguous along them, by a
     * copy if its producer cannot write it so. Their results always prefer that layout. */
    int64_t channels_last_from;
    bool merge_matmuls; /* join matmuls that share `a` and have constant `b`s into one step */
    size_t max_buffers; /* per step; 0 for no limit */
    uint64_t max_buffer_bytes; /* that joining or packing constants may reach; 0 for no limit */
    int64_t attention_tasks;   /* that keep the device busy; 0 leaves every attention whole */
};

struct kit_program {
    const shunt_scope *scope;
    const shunt_graph *graph;
    size_t max_buffers;
    uint64_t max_buffer_bytes;
    bool decodes; /* it updates a cache, so its bindings are likely to be resized */
    size_t step_count;
    const struct kit_step *steps; /* in running order */
    size_t buffer_count;
    const struct kit_buffer *buffers; /* may move when a buffer is added */
};

/* Whether lowering handles the node; a no gives the reason. The backend still judges dtypes. */
shunt_status kit_supports(const shunt_graph *graph, const shunt_node *node);

shunt_status kit_program_create(const shunt_scope *scope, const shunt_graph *segment,
                                const struct kit_target *target, struct kit_program **program);
void kit_program_destroy(struct kit_program *program);

/* The calls from here to kit_binding belong to `compile`, on one thread. */

/* In a decoder, sets `norm` wherever the backend says that each of the matmuls takes it. */
typedef bool kit_takes_norm_fn(const void *user, const struct kit_step *matmul);
void kit_fold_norms(struct kit_program *program, kit_takes_norm_fn *takes, const void *user);

/* Adds a scratch buffer that is live during one step. */
shunt_status kit_workspace(struct kit_program *program, const struct kit_step *step,
                           shunt_dtype dtype, shunt_dim elements, size_t *buffer);

/* The buffer of one u32 that stands for the launch's alarm. It is scratch where there is none. */
shunt_status kit_alarm(struct kit_program *program, size_t *buffer);

/* Copies a view of a constant, whose dims, strides and offset are all constant, to dense row-major
 * memory. `dtype` is the view's own or, for a float view, any float dtype. */
shunt_status kit_constant_read(const struct kit_program *program, const struct kit_view *view,
                               shunt_dtype dtype, void *dense);

/* Puts a constant buffer on the device as it is. Does nothing for other buffers, or twice. */
shunt_status kit_upload(struct kit_program *program, size_t buffer);

/* A constant in a layout of the backend's own. */
struct kit_packing {
    const char *name; /* with the source view, it must determine the packed bytes */
    const struct kit_view *source;
    shunt_dtype dtype;
    int64_t elements;
    shunt_status (*pack)(void *user, void *packed); /* the memory starts zeroed */
    void *user;
};

/* Adds a constant buffer that is already on the device. */
shunt_status kit_pack(struct kit_program *program, const struct kit_packing *packing,
                      size_t *buffer);

/* The scratch layout for one shape. */
struct kit_binding;

shunt_status kit_binding_create(const struct kit_program *program, const shunt_shape *shape,
                                struct kit_binding **binding, uint64_t *scratch_bytes);
void kit_binding_destroy(struct kit_binding *binding);

/* Gives dims' values at one shape, and remembers some, since every layer asks for the same ones.
 * Start it with only `shape` set. */
struct kit_sizer {
    const shunt_shape *shape;
    struct {
        shunt_dim dim;
        int64_t value;
    } known[127];
};

int64_t kit_sizer_value(struct kit_sizer *sizer, shunt_dim dim);

/* For a backend's `resize`: declines a shape in which any buffer is larger than in the binding. */
shunt_status kit_binding_check(const struct kit_binding *binding, struct kit_sizer *sizer);

/* NULL too for a host whose launches are older than alarms. */
static inline void *kit_alarm_of(const shunt_launch *launch)
{
    return launch->size > offsetof(shunt_launch, alarm) ? launch->alarm : NULL;
}

/* Where a buffer's first element is during this launch. */
shunt_buffer kit_locate(const struct kit_binding *binding, const shunt_launch *launch,
                        size_t buffer);

uint64_t kit_buffer_bytes(const struct kit_binding *binding, size_t buffer);

static inline int64_t kit_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t kit_round_up(int64_t value, int64_t multiple)
{
    return kit_ceil_div(value, multiple) * multiple;
}

/* Dim arithmetic over the program's symbols. */
shunt_dim kit_dim(const struct kit_program *program, shunt_dim_op op, shunt_dim a, shunt_dim b);
shunt_dim kit_dim_ceil_div(const struct kit_program *program, shunt_dim a, int64_t b);
shunt_dim kit_dim_exceeds(const struct kit_program *program, shunt_dim a, int64_t b); /* 1 or 0 */
bool kit_dim_is_multiple(const struct kit_program *program, shunt_dim dim, int64_t factor);

/* A value to plan for: the dim itself, or `guess` moved within a symbolic dim's bounds. */
int64_t kit_guess(const struct kit_program *program, shunt_dim dim, int64_t guess);

/* Whether a view has no symbol in its dims, strides or offset, and whether it is of a constant too.
 */
bool kit_view_is_fixed(const struct kit_view *view);
bool kit_view_is_fixed_constant(const struct kit_program *program, const struct kit_view *view);

/* Whether the view is contiguous along `axis`, and every run of `width` elements along it that
 * starts at a multiple of `width` is whole and lies at a multiple of `width` in its buffer. */
bool kit_view_is_vector(const struct kit_program *program, const struct kit_view *view, size_t axis,
                        int64_t width);

#endif
