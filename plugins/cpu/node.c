/* The steps that no chain can express: scatter, scan and sort. Their operands are dense. */
#include "access.h"

#include <math.h>
#include <string.h>

#define BATCH 256
/* With fewer lines than this, a scan gains nothing by taking them side by side. */
#define FEW_LINES 32

/* A row of `input` and `output` is one line along the axis, or for a scatter, one slice. */
struct node_step {
    struct cpu_access input;
    struct cpu_access output;
    struct cpu_access indices;
    struct cpu_access updates;
    struct cpu_operation combine;
    bool replaces;
    bool descending;
    int64_t rows;
    int64_t columns;
    int64_t update_count;
    int64_t task_length;
    int64_t slots[3];
};

/* Tasks take different columns, so that each applies the updates in order. */
static void scatter_columns(const void *user, struct cpu_context *context, int64_t task)
{
    const struct node_step *plan = user;
    const int64_t size = (int64_t)shunt_dtype_size(plan->input.dtype);
    const char *input = context->buffers[plan->input.buffer];
    char *output = context->buffers[plan->output.buffer];
    const char *updates = context->buffers[plan->updates.buffer];
    char *old = context->scratch + plan->slots[0];
    char *update = context->scratch + plan->slots[1];
    int64_t *indices = (int64_t *)(context->scratch + plan->slots[2]);
    struct cpu_block block = {
        .rows = 1, .column = task * BATCH, .columns = cpu_min(BATCH, plan->columns - task * BATCH)};
    const bool whole = block.columns == plan->columns;

    for (; block.row < (whole ? cpu_min(plan->rows, 1) : plan->rows); block.row++)
        memcpy(output + cpu_position(&plan->output, &block) * size,
               input + cpu_position(&plan->input, &block) * size,
               (size_t)((whole ? plan->rows : 1) * block.columns * size));
    for (int64_t i = 0; i < plan->update_count; i++) {
        if (i % BATCH == 0)
            cpu_read(context, &plan->indices,
                     &(struct cpu_block){.row = i,
                                         .rows = cpu_min(BATCH, plan->update_count - i),
                                         .columns = 1,
                                         .across = true},
                     indices, BATCH);

        const int64_t row = indices[i % BATCH] + (indices[i % BATCH] < 0 ? plan->rows : 0);

        if (row < 0 || row >= plan->rows) {
            *context->bad_index = true;
            return;
        }
        if (plan->replaces) {
            memcpy(output + (plan->output.offset + row * plan->columns + block.column) * size,
                   updates + (plan->updates.offset + i * plan->columns + block.column) * size,
                   (size_t)(block.columns * size));
            continue;
        }
        block.row = i;
        cpu_read(context, &plan->updates, &block, update, BATCH);
        block.row = row;
        cpu_read(context, &plan->output, &block, old, BATCH);
        cpu_apply(context->kernels, &plan->combine, update, old, update, NULL, block.columns);
        cpu_write(context, &plan->output, &block, update, BATCH);
    }
}

/* A running sum of integers along one line, which is how a mask becomes a list of positions. */
static void count_along_row(const void *user, struct cpu_context *context, int64_t task)
{
    const struct node_step *plan = user;
    uint64_t *values = (uint64_t *)(context->scratch + plan->slots[0]);
    struct cpu_block block = {.row = task, .rows = 1};
    uint64_t total = 0;

    for (; block.column < plan->columns; block.column += BATCH) {
        block.columns = cpu_min(BATCH, plan->columns - block.column);
        cpu_read(context, &plan->input, &block, values, BATCH);
        for (int64_t i = 0; i < block.columns; i++)
            values[i] = total += values[i];
        cpu_write(context, &plan->output, &block, values, BATCH);
    }
}

/* Many lines advance together, so that the op works on arrays. */
static void scan_rows(const void *user, struct cpu_context *context, int64_t task)
{
    const struct node_step *plan = user;
    char *totals = context->scratch + plan->slots[0];
    char *next = context->scratch + plan->slots[1];
    struct cpu_block block = {.row = task * BATCH,
                              .rows = cpu_min(BATCH, plan->rows - task * BATCH),
                              .columns = 1,
                              .across = true};

    for (; block.column < plan->columns; block.column++) {
        cpu_read(context, &plan->input, &block, block.column ? next : totals, BATCH);
        if (block.column)
            cpu_apply(context->kernels, &plan->combine, totals, totals, next, NULL, block.rows);
        cpu_write(context, &plan->output, &block, totals, BATCH);
    }
}

/* An unsigned number that sorts as the value does. */
static uint64_t sort_key(shunt_dtype dtype, const void *values, int64_t index)
{
    const uint64_t top = UINT64_C(1) << 63;
    uint64_t bits;

    if (!shunt_dtype_is_float(dtype))
        return ((const uint64_t *)values)[index] ^ (dtype == SHUNT_U64 ? 0 : top);
    const double value =
        dtype == SHUNT_F64 ? ((const double *)values)[index] : ((const float *)values)[index];
    if (isnan(value))
        return UINT64_MAX;
    memcpy(&bits, &value, sizeof bits);
    return value < 0 ? ~bits : bits | top;
}

/* A merge sort of positions: qsort allocates and is not stable. Returns the array with the result.
 */
static int64_t *sort_positions(const uint64_t *keys, int64_t *from, int64_t *to, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        from[i] = i;
    for (int64_t width = 1; width < count; width *= 2) {
        for (int64_t start = 0; start < count; start += 2 * width) {
            const int64_t middle = cpu_min(start + width, count);
            const int64_t end = cpu_min(middle + width, count);

            for (int64_t i = start, left = start, right = middle; i < end; i++)
                to[i] = left < middle && (right == end || keys[from[left]] <= keys[from[right]])
                            ? from[left++]
                            : from[right++];
        }
        int64_t *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static void sort_rows(const void *user, struct cpu_context *context, int64_t task)
{
    const struct node_step *plan = user;
    const int64_t end = cpu_min((task + 1) * plan->task_length, plan->rows);
    void *values = context->scratch + plan->slots[0];
    int64_t *spare = (int64_t *)(context->scratch + plan->slots[1]);
    uint64_t *keys = (uint64_t *)(context->scratch + plan->slots[2]);
    struct cpu_block block = {.row = task * plan->task_length, .rows = 1, .columns = plan->columns};

    for (; block.row < end; block.row++) {
        cpu_read(context, &plan->input, &block, values, plan->columns);
        for (int64_t i = 0; i < plan->columns; i++)
            keys[i] = sort_key(plan->input.dtype, values, i) ^ (plan->descending ? UINT64_MAX : 0);
        cpu_write(context, &plan->output, &block,
                  sort_positions(keys, values, spare, plan->columns), plan->columns);
    }
}

static int64_t attribute(const struct cpu_binder *binder, const char *name)
{
    size_t count;
    const shunt_dim *values = kit_host->node_ints(binder->step->node, name, &count);

    return values ? values[0] : 0;
}

static int64_t elements_between(const struct cpu_binder *binder, const struct kit_view *view,
                                size_t first, size_t end)
{
    int64_t product = 1;

    for (size_t i = first; i < end; i++)
        product *= cpu_value(binder, view->dims[i]);
    return product;
}

static void bind_scatter(struct cpu_binder *binder, struct node_step *plan)
{
    const struct kit_view *operands = binder->step->operands;

    plan->input = cpu_bind_access(binder, &operands[0], 0, 1);
    plan->indices = cpu_bind_access(binder, &operands[1], 0, 1);
    plan->updates = cpu_bind_access(binder, &operands[2], 0, 1);
    plan->output = cpu_bind_access(binder, &operands[3], 0, 1);
    plan->rows = cpu_value(binder, operands[0].dims[0]);
    plan->columns = elements_between(binder, &operands[0], 1, operands[0].rank);
    plan->update_count = cpu_value(binder, operands[1].dims[0]);
    plan->replaces = attribute(binder, "kind") == SHUNT_COMBINE_REPLACE;
    cpu_add_job(binder, scatter_columns, plan, cpu_ceil_div(plan->columns, BATCH));
}

static void bind_lines(struct cpu_binder *binder, struct node_step *plan)
{
    const struct kit_view *operands = binder->step->operands;
    const size_t axis = (size_t)attribute(binder, "axis");
    const int64_t outer = elements_between(binder, operands, 0, axis);
    const int64_t inner = elements_between(binder, operands, axis + 1, operands->rank);

    plan->columns = cpu_value(binder, operands->dims[axis]);
    plan->rows = plan->columns ? outer * inner : 0;
    for (int i = 0; i < 2; i++) {
        struct kit_view lines = operands[i];

        lines.rank = 3;
        lines.dims = (const shunt_dim[]){outer, inner, plan->columns};
        lines.strides = (const shunt_dim[]){plan->columns * inner, 1, inner};
        *(i ? &plan->output : &plan->input) = cpu_bind_access(binder, &lines, 0, 2);
    }
}

void cpu_bind_node(struct cpu_binder *binder)
{
    const shunt_op op = kit_host->node_info(binder->step->node)->op;
    struct node_step *plan = cpu_allocate(binder, 1, sizeof *plan);

    if (!plan)
        return;
    if (op != SHUNT_OP_SORT)
        plan->combine =
            cpu_combination_of(binder->device->kernels, (shunt_combine)attribute(binder, "kind"),
                               binder->step->operands[0].dtype);
    if (op == SHUNT_OP_SCATTER)
        bind_scatter(binder, plan);
    else
        bind_lines(binder, plan);
    if (op == SHUNT_OP_SCAN && plan->rows < FEW_LINES && plan->combine.op == SHUNT_OP_ADD &&
        !shunt_dtype_is_float(plan->input.dtype))
        cpu_add_job(binder, count_along_row, plan, plan->rows);
    else if (op == SHUNT_OP_SCAN)
        cpu_add_job(binder, scan_rows, plan, cpu_ceil_div(plan->rows, BATCH));
    if (op == SHUNT_OP_SORT) {
        const double work = 256 * (double)plan->rows * (double)plan->columns;

        plan->descending = attribute(binder, "descending");
        plan->task_length = plan->rows / cpu_tasks_wanted(binder, work) + 1;
        cpu_add_job(binder, sort_rows, plan, cpu_ceil_div(plan->rows, plan->task_length));
    }
    for (int i = 0; i < 3; i++)
        plan->slots[i] =
            cpu_reserve(binder, 1, op == SHUNT_OP_SORT ? plan->columns : BATCH, sizeof(int64_t));
}
