/* 3x3 convs by Winograd's method. A task is one panel of filters for a block of tiles; the block's
 * transformed input stays in the thread's scratch for the tasks that follow. */
#include "image.h"

#define MOST_TILES 24
/* A cache line, so that the planes fall in different cache sets. */
#define PLANE_GAP 16

struct winograd_step {
    struct cpu_image image;
    struct cpu_epilogue epilogue;
    size_t weights;
    int edge;
    int64_t filters;
    int64_t panels;
    int64_t grid[2]; /* tiles down and along one image */
    int64_t tiles;
    int64_t task_tiles;
    int64_t input_slot;
    int64_t input_pitch;
    int64_t sum_slot;
    int64_t sum_pitch;
};

/* A tile's first output pixel. */
struct corner {
    int64_t image;
    int64_t y;
    int64_t x;
};

static struct corner corner_of(const struct winograd_step *plan, int64_t tile)
{
    const int64_t line = tile / plan->grid[1];

    return (struct corner){line / plan->grid[0], line % plan->grid[0] * plan->edge,
                           tile % plan->grid[1] * plan->edge};
}

static int64_t pixel_of(const struct winograd_step *plan, struct corner corner)
{
    const int64_t *output = plan->image.slide.output;

    return (corner.image * output[0] + corner.y) * output[1] + corner.x;
}

static void finish_tile(const struct winograd_step *plan, const struct cpu_context *context,
                        int64_t tile, const struct cpu_planes *sums, struct cpu_block block)
{
    const int64_t *output = plan->image.slide.output;
    const struct corner corner = corner_of(plan, tile);
    const int64_t height = cpu_min(plan->edge, output[0] - corner.y);

    block.row = pixel_of(plan, corner);
    block.rows = cpu_min(plan->edge, output[1] - corner.x);

    const struct cpu_finish finish = cpu_epilogue_begin(&plan->epilogue, context, &block);
    context->kernels->winograd_output(sums, block.columns, height, block.rows, output[1], &finish);
    for (int64_t y = 0; y < height; y++, block.row += output[1])
        cpu_epilogue_end(&plan->epilogue, context, &block,
                         finish.output + y * output[1] * finish.output_pitch);
}

static void run_panel(const void *user, struct cpu_context *context, int64_t task)
{
    const struct winograd_step *plan = user;
    const int64_t width = context->kernels->panel_columns;
    const int64_t channels = plan->image.channels;
    const int64_t points = (int64_t)(plan->edge + 2) * (plan->edge + 2);
    const int64_t first = task / plan->panels * plan->task_tiles;
    const int64_t tiles = cpu_min(plan->task_tiles, plan->tiles - first);
    const int64_t column = task % plan->panels * width;
    const struct cpu_block block = {.column = column,
                                    .columns = cpu_min(width, plan->filters - column)};
    float *inputs = (float *)(context->scratch + plan->input_slot);
    float *sums = (float *)(context->scratch + plan->sum_slot);
    struct cpu_product product = {
        .rows = tiles,
        .columns = block.columns,
        .depth = channels,
        .a_pitch = channels,
        .upcoming = (const float *)context->buffers[plan->weights] + column * points * channels,
        .finish.output_pitch = width,
    };

    for (int64_t i = 0; context->kept[0] != first && i < tiles; i++) {
        const struct cpu_span span =
            cpu_image_span(&plan->image, context, pixel_of(plan, corner_of(plan, first + i)), 1);

        context->kernels->winograd_input(
            &span, &(struct cpu_planes){plan->edge, inputs + i * channels, plan->input_pitch});
    }
    context->kept[0] = first;
    for (int64_t point = 0; point < points; point++) {
        product.a = inputs + point * plan->input_pitch;
        product.b = product.upcoming;
        product.upcoming += channels * width;
        product.finish.output = sums + point * plan->sum_pitch;
        context->kernels->multiply(&product);
    }
    for (int64_t i = 0; i < tiles; i++)
        finish_tile(plan, context, first + i,
                    &(struct cpu_planes){plan->edge, sums + i * width, plan->sum_pitch}, block);
}

void cpu_bind_winograd(struct cpu_binder *binder)
{
    const int64_t width = binder->device->kernels->panel_columns;
    struct winograd_step *plan = cpu_allocate(binder, 1, sizeof *plan);

    if (!plan)
        return;
    plan->image = cpu_bind_image(binder);
    plan->weights = binder->weights->buffer;
    plan->edge = binder->weights->method == CPU_WINOGRAD_2 ? 2 : 4;
    plan->filters = cpu_value(binder, binder->step->chain.columns);
    plan->panels = cpu_ceil_div(plan->filters, width);
    for (int i = 0; i < 2; i++)
        plan->grid[i] = cpu_ceil_div(plan->image.slide.output[i], plan->edge);
    plan->tiles = plan->image.count * plan->grid[0] * plan->grid[1];
    plan->task_tiles = cpu_piece(
        plan->tiles, cpu_min(MOST_TILES, cpu_ceil_div(plan->tiles * plan->panels, binder->threads)),
        1);

    const int64_t points = (int64_t)(plan->edge + 2) * (plan->edge + 2);
    plan->input_pitch = plan->task_tiles * plan->image.channels + PLANE_GAP;
    plan->sum_pitch = plan->task_tiles * width + PLANE_GAP;
    plan->input_slot = cpu_reserve(binder, points, plan->input_pitch, sizeof(float));
    plan->sum_slot = cpu_reserve(binder, points, plan->sum_pitch, sizeof(float));
    cpu_epilogue_bind(binder, &plan->epilogue, plan->edge * plan->image.slide.output[1], width);
    cpu_add_job(binder, run_panel, plan,
                cpu_ceil_div(plan->tiles, plan->task_tiles) * plan->panels);
}
