/* Matmuls, and convs as matmuls whose rows are unfolded from the image a block at a time. */
#include "image.h"

#include <string.h>

#define MOST_COLUMNS 256
/* Floats of a that a block may span: a part of the second-level cache. */
#define BLOCK_FLOATS (132 * 768)
#define MOST_ROWS 132
/* If b stays in the second-level cache, lower blocks keep a in the first. */
#define SMALL_B_FLOATS 32768
#define SMALL_B_ROWS 48

struct product_step {
    int64_t batches; /* a conv's are its groups */
    int64_t rows;
    int64_t depth;
    int64_t columns;
    bool is_conv;

    bool unfolds;
    struct cpu_image image;
    struct cpu_access a;
    struct cpu_access b;
    size_t packed;
    int64_t packed_pitch; /* from one batch to the next */
    struct cpu_epilogue epilogue;

    int64_t task_rows;
    int64_t task_columns;
    int64_t row_tasks;
    int64_t column_tasks;
    bool columns_first; /* neighbouring tasks share their columns, and not their rows */
    int64_t a_slot;
    int64_t b_slot;
};

static void unfold_rows(const struct product_step *plan, const struct cpu_context *context,
                        const struct cpu_block *block, float *rows)
{
    for (int64_t row = 0; row < block->rows;) {
        struct cpu_span span =
            cpu_image_span(&plan->image, context, block->row + row, block->rows - row);

        span.channels /= plan->batches;
        span.image += block->batch * span.channels;
        context->kernels->unfold(&span, rows + row * plan->depth);
        row += span.pixels;
    }
}

static void find_a(const struct product_step *plan, struct cpu_context *context,
                   struct cpu_block block, struct cpu_product *product)
{
    const int64_t name = block.batch * plan->rows + block.row;
    void *slot = context->scratch + plan->a_slot;

    block.column = 0;
    block.columns = plan->depth;
    if (!plan->unfolds && cpu_is_matrix(&plan->a, plan->depth)) {
        product->a = cpu_floats(context, &plan->a, &block);
        product->a_pitch = plan->a.row.stride;
        return;
    }
    product->a = slot;
    product->a_pitch = plan->depth;
    if (context->kept[0] == name)
        return;
    context->kept[0] = name;
    if (plan->unfolds)
        unfold_rows(plan, context, &block, slot);
    else
        cpu_read(context, &plan->a, &block, slot, plan->depth);
}

static void find_b(const struct product_step *plan, struct cpu_context *context,
                   struct cpu_block block, struct cpu_product *product)
{
    const int64_t name = block.batch * plan->columns + block.column;
    void *slot = context->scratch + plan->b_slot;

    if (plan->packed != KIT_NO_BUFFER) {
        product->b = (const float *)context->buffers[plan->packed] +
                     block.batch * plan->packed_pitch + block.column * plan->depth;
        if (!plan->columns_first && block.column + block.columns < plan->columns)
            product->upcoming = product->b + block.columns * plan->depth;
        return;
    }
    product->b = slot;
    if (context->kept[1] == name)
        return;
    context->kept[1] = name;
    block.row = 0;
    block.rows = plan->depth;
    cpu_read_panels(context, &plan->b, &block, slot);
}

/* For f64 and integers, whose values take the place of the product's floats. */
#define MULTIPLY_PLAINLY(name, type)                                                               \
    static void name(const struct cpu_product *product, int64_t panel)                             \
    {                                                                                              \
        typedef type number;                                                                       \
        for (int64_t row = 0; row < product->rows; row++) {                                        \
            const number *a = (const number *)product->a + row * product->a_pitch;                 \
            for (int64_t column = 0; column < product->columns; column += panel) {                 \
                const int64_t width = cpu_min(panel, product->columns - column);                   \
                const number *b = (const number *)product->b + column * product->depth;            \
                number *sums = (number *)product->finish.output + row * product->columns + column; \
                memset(sums, 0, (size_t)width * sizeof *sums);                                     \
                for (int64_t k = 0; k < product->depth; k++)                                       \
                    for (int64_t i = 0; i < width; i++)                                            \
                        sums[i] += a[k] * b[k * panel + i];                                        \
            }                                                                                      \
        }                                                                                          \
    }

MULTIPLY_PLAINLY(multiply_doubles, double)
MULTIPLY_PLAINLY(multiply_integers, uint64_t)

static void run_block(const void *user, struct cpu_context *context, int64_t task)
{
    const struct product_step *plan = user;
    const int64_t per_batch = plan->row_tasks * plan->column_tasks;
    const int64_t index = task % per_batch;
    const int64_t inner = plan->columns_first ? plan->row_tasks : plan->column_tasks;
    struct cpu_block block = {
        .batch = task / per_batch,
        .row = (plan->columns_first ? index % inner : index / inner) * plan->task_rows,
        .column = (plan->columns_first ? index / inner : index % inner) * plan->task_columns};

    block.rows = cpu_min(plan->task_rows, plan->rows - block.row);
    block.columns = cpu_min(plan->task_columns, plan->columns - block.column);

    struct cpu_product product = {
        .rows = block.rows, .columns = block.columns, .depth = plan->depth};
    find_a(plan, context, block, &product);
    find_b(plan, context, block, &product);
    if (plan->is_conv) {
        block.column += block.batch * plan->columns;
        block.batch = 0;
    }
    product.finish = cpu_epilogue_begin(&plan->epilogue, context, &block);
    if (cpu_is_single(plan->a.dtype)) {
        context->kernels->multiply(&product);
    } else if (plan->a.dtype == SHUNT_F64) {
        multiply_doubles(&product, context->kernels->panel_columns);
    } else {
        multiply_integers(&product, context->kernels->panel_columns);
        cpu_wrap_values(plan->a.dtype, (int64_t *)product.finish.output,
                        block.rows * block.columns);
    }
    cpu_epilogue_end(&plan->epilogue, context, &block, product.finish.output);
}

static void bind_matmul(struct cpu_binder *binder, struct product_step *plan)
{
    const struct kit_view *operands = binder->step->operands;

    plan->batches = cpu_value(binder, binder->step->chain.batches);
    plan->columns = cpu_value(binder, binder->step->chain.columns);
    plan->depth = cpu_value(binder, operands[0].dims[2]);
    plan->a = cpu_bind_access(binder, &operands[0], 1, 1);
    plan->b = cpu_bind_access(binder, &operands[1], 1, 1);
}

/* Whether each output pixel reads just the input pixel of the same number, and those are evenly
 * spaced. */
static bool is_pointwise(const struct cpu_image *image)
{
    const struct cpu_slide *slide = &image->slide;
    const int64_t row_pitch = slide->extent[1] * slide->pitch[1];

    for (int i = 0; i < 2; i++)
        if (slide->size[i] != 1 || slide->strides[i] != 1 || slide->before[i] || slide->after[i])
            return false;
    return (slide->extent[0] == 1 || slide->pitch[0] == row_pitch) &&
           (image->count == 1 || image->pitch == slide->extent[0] * row_pitch);
}

static void bind_conv(struct cpu_binder *binder, struct product_step *plan)
{
    const struct kit_step *step = binder->step;
    const int64_t filters = cpu_value(binder, step->chain.columns);

    plan->image = cpu_bind_image(binder);
    plan->batches = step->window.groups;
    plan->columns = filters / plan->batches;
    plan->depth =
        plan->image.channels / plan->batches * step->window.size[0] * step->window.size[1];
    plan->unfolds = !is_pointwise(&plan->image);
    plan->a = (struct cpu_access){.buffer = plan->image.buffer,
                                  .dtype = SHUNT_F32,
                                  .offset = plan->image.offset,
                                  .batch.stride = plan->depth,
                                  .row.stride = plan->image.slide.pitch[1],
                                  .column.stride = 1};

    shunt_dim storage[8];
    const struct kit_view view = cpu_permute(&step->operands[1], cpu_channels_last, storage);
    const struct cpu_access by_filter = cpu_bind_access(binder, &view, 0, 1);

    plan->b = by_filter;
    plan->b.batch.stride = by_filter.row.stride * plan->columns;
    plan->b.row = by_filter.column;
    plan->b.column = by_filter.row;
}

static int64_t count_tasks(struct product_step *plan)
{
    plan->row_tasks = cpu_ceil_div(plan->rows, plan->task_rows);
    plan->column_tasks = cpu_ceil_div(plan->columns, plan->task_columns);
    return plan->batches * plan->row_tasks * plan->column_tasks;
}

/* Narrower blocks cost almost nothing, so columns are cut before rows. */
static void choose_blocks(const struct cpu_binder *binder, struct product_step *plan)
{
    const int64_t panel = binder->device->kernels->panel_columns;
    const double b_floats = (double)plan->depth * (double)plan->columns;
    const int64_t wanted =
        cpu_tasks_wanted(binder, b_floats * (double)plan->batches * (double)cpu_max(plan->rows, 8));
    const int64_t fitting = (int64_t)BLOCK_FLOATS / cpu_max(cpu_min(plan->depth, 1024), 1);

    plan->task_rows = cpu_piece(
        plan->rows, b_floats <= SMALL_B_FLOATS ? SMALL_B_ROWS : cpu_min(fitting, MOST_ROWS),
        CPU_TILE_ROWS);
    plan->task_columns = cpu_piece(plan->columns, MOST_COLUMNS, panel);
    while (count_tasks(plan) < wanted && plan->task_columns > panel)
        plan->task_columns = cpu_piece(plan->columns, plan->task_columns / 2, panel);
    while (count_tasks(plan) < wanted / 2 && plan->task_rows > INT64_C(3) * CPU_TILE_ROWS)
        plan->task_rows = cpu_piece(plan->rows, plan->task_rows / 2, CPU_TILE_ROWS);
    plan->columns_first = plan->packed == KIT_NO_BUFFER;
}

void cpu_bind_product(struct cpu_binder *binder)
{
    const int64_t panel = binder->device->kernels->panel_columns;
    struct product_step *plan = cpu_allocate(binder, 1, sizeof *plan);

    if (!plan)
        return;
    plan->is_conv = binder->step->kind == KIT_CONV;
    plan->rows = cpu_value(binder, binder->step->chain.rows);
    plan->packed = binder->weights->buffer;
    if (plan->is_conv)
        bind_conv(binder, plan);
    else
        bind_matmul(binder, plan);
    if (plan->is_conv || plan->b.batch.stride)
        plan->packed_pitch = cpu_ceil_div(plan->columns, panel) * panel * plan->depth;
    choose_blocks(binder, plan);

    const size_t size = (size_t)cpu_value_size(plan->a.dtype);
    if (plan->unfolds || !cpu_is_matrix(&plan->a, plan->depth))
        plan->a_slot = cpu_reserve(binder, plan->task_rows, plan->depth, size);
    if (plan->packed == KIT_NO_BUFFER)
        plan->b_slot = cpu_reserve(binder, plan->task_columns, plan->depth, size);
    cpu_epilogue_bind(binder, &plan->epilogue, plan->task_rows, plan->task_columns);
    cpu_add_job(binder, run_block, plan, count_tasks(plan));
}
