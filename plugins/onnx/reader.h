/* The state of one reading of a model.
 *
 * Every failure leaves through `malformed`, `unsupported` or `give_up`, which jump back to the
 * plugin's entry. So no function returns an error or a NULL value, and none may own a resource:
 * memory comes from `allocate`. No jump crosses a frame of the host. */
#ifndef ONNX_READER_H
#define ONNX_READER_H

#include <setjmp.h>
#include <shunt/plugin.h>

/* Graphs and function calls nest no deeper, which bounds the reader's recursion. */
#define NESTING_LIMIT 64

typedef const shunt_value *value;

/* Dims, axes or other integers. A list made by LIST lives to the end of its block. */
struct list {
    size_t count;
    shunt_dim *at;
};

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LIST(...) ((struct list){COUNT(((shunt_dim[]){__VA_ARGS__})), (shunt_dim[]){__VA_ARGS__}})
#define EMPTY_LIST ((struct list){0, NULL})

struct onnx {
    const shunt_host *host;
    const shunt_scope *scope;
    const shunt_source *source;
    shunt_graph *graph;

    const struct graph *main_graph; /* once its translation has begun */
    struct names *translations;     /* by op type */
    struct names *functions;        /* by the `function_key` of a node that calls one */
    struct names *external_files;   /* by location */
    struct call *call;              /* the node being translated, if any */
    const char *stage;              /* what else is being read, for messages; may be NULL */
    struct names *narrow_values;    /* their ONNX types, by address */
    uint64_t unseeded_nodes;        /* random ones, so far */
    uint64_t nodes_allowed;         /* how many more nodes may be translated */

    struct allocation *allocations;
    jmp_buf failure;
    shunt_status status;
};

/* Each puts the node or the stage before the message. `give_up` passes on the host's. */
_Noreturn void malformed(struct onnx *onnx, const char *format, ...) SHUNT_PRINTF(2, 3);
_Noreturn void unsupported(struct onnx *onnx, const char *format, ...) SHUNT_PRINTF(2, 3);
_Noreturn void give_up(struct onnx *onnx, shunt_status status);

/* Zeroed memory, and formatted text, that last until `release_allocations`. */
void *allocate(struct onnx *onnx, size_t count, size_t size);
char *format_text(struct onnx *onnx, const char *format, ...) SHUNT_PRINTF(2, 3);
void release_allocations(struct onnx *onnx);

struct list list_filled(struct onnx *onnx, size_t count, shunt_dim fill);
struct list list_counting(struct onnx *onnx, size_t first, size_t end);
struct list list_joined(struct onnx *onnx, struct list first, struct list second);
/* Shares the list's memory. The caller sees to it that first <= end <= count. */
struct list list_part(struct list list, size_t first, size_t end);
/* Where `item` first is, or the list's count. */
size_t list_find(struct list list, shunt_dim item);

#endif
