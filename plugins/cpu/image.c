/* Images, and the steps that work on each channel alone: pools and depthwise convs. */
#include "image.h"

/* Values in a tile that waits for the interpreter. */
#define TILE_POINTS 8192

const size_t cpu_channels_last[4] = {0, 2, 3, 1};
const size_t cpu_filters_last[4] = {1, 2, 3, 0};

struct cpu_image cpu_describe_image(const struct cpu_binder *binder)
{
    const struct kit_view *view = &binder->step->operands[0];
    const struct kit_window *window = &binder->step->window;
    struct cpu_image image = {.buffer = view->buffer,
                              .offset = cpu_value(binder, view->offset),
                              .count = cpu_value(binder, view->dims[0]),
                              .pitch = cpu_value(binder, view->strides[0]),
                              .channels = cpu_value(binder, view->dims[1])};
    struct cpu_slide *slide = &image.slide;

    for (int i = 0; i < 2; i++) {
        slide->extent[i] = cpu_value(binder, view->dims[2 + i]);
        slide->pitch[i] = cpu_value(binder, view->strides[2 + i]);
        slide->size[i] = window->size[i];
        slide->strides[i] = window->strides[i];
        slide->dilations[i] = window->dilations[i];
        slide->before[i] = cpu_value(binder, window->before[i]);
        slide->after[i] = cpu_value(binder, window->after[i]);
        slide->output[i] = cpu_value(binder, window->output[i]);
    }
    return image;
}

struct cpu_image cpu_bind_image(struct cpu_binder *binder)
{
    const struct kit_view *view = &binder->step->operands[0];
    struct cpu_image image = cpu_describe_image(binder);
    struct cpu_slide *slide = &image.slide;

    if (view->dtype == SHUNT_F32 &&
        (image.channels == 1 || cpu_value(binder, view->strides[1]) == 1))
        return image;

    shunt_dim storage[8];
    const struct kit_view permuted = cpu_permute(view, cpu_channels_last, storage);
    const struct cpu_access pixels = cpu_bind_access(binder, &permuted, 0, 3);

    image.buffer = cpu_stage(binder, &pixels, image.count * slide->extent[0] * slide->extent[1],
                             image.channels);
    image.offset = 0;
    slide->pitch[1] = image.channels;
    slide->pitch[0] = slide->extent[1] * slide->pitch[1];
    image.pitch = slide->extent[0] * slide->pitch[0];
    return image;
}

struct cpu_span cpu_image_span(const struct cpu_image *image, const struct cpu_context *context,
                               int64_t pixel, int64_t most)
{
    const int64_t *output = image->slide.output;
    const int64_t line = pixel / output[1];

    return (struct cpu_span){
        .slide = &image->slide,
        .image = (const float *)context->buffers[image->buffer] + image->offset +
                 line / output[0] * image->pitch,
        .y = line % output[0],
        .x = pixel % output[1],
        .pixels = cpu_min(most, output[1] - pixel % output[1]),
        .channels = image->channels,
    };
}

struct window_step {
    struct cpu_image image;
    struct cpu_epilogue epilogue;
    const struct kit_window *window;
    size_t weights; /* KIT_NO_BUFFER for a pool */
    int64_t pixels;
    int64_t task_pixels;
    int64_t span_pixels;
};

static void run_pixels(const void *user, struct cpu_context *context, int64_t task)
{
    const struct window_step *plan = user;
    const int64_t end = cpu_min((task + 1) * plan->task_pixels, plan->pixels);
    struct cpu_block block = {.row = task * plan->task_pixels, .columns = plan->image.channels};

    for (; block.row < end; block.row += block.rows) {
        const struct cpu_span span = cpu_image_span(&plan->image, context, block.row,
                                                    cpu_min(plan->span_pixels, end - block.row));

        block.rows = span.pixels;
        const struct cpu_finish finish = cpu_epilogue_begin(&plan->epilogue, context, &block);
        if (plan->weights == KIT_NO_BUFFER)
            context->kernels->pool(&span, plan->window->combine, plan->window->count_padding,
                                   &finish);
        else
            context->kernels->depthwise(&span, (const float *)context->buffers[plan->weights],
                                        span.channels, &finish);
        cpu_epilogue_end(&plan->epilogue, context, &block, finish.output);
    }
}

void cpu_bind_window(struct cpu_binder *binder)
{
    const struct kit_step *step = binder->step;
    const int64_t taps = step->window.size[0] * step->window.size[1];
    struct window_step *plan = cpu_allocate(binder, 1, sizeof *plan);

    if (!plan)
        return;
    plan->image = cpu_bind_image(binder);
    plan->window = &step->window;
    plan->weights = binder->weights->buffer;
    plan->pixels = cpu_value(binder, step->chain.rows);

    const int64_t channels = plan->image.channels;
    const int64_t width = plan->image.slide.output[1];
    if (step->kind == KIT_CONV && plan->weights == KIT_NO_BUFFER) {
        shunt_dim storage[8];
        const struct kit_view view = cpu_permute(&step->operands[1], cpu_filters_last, storage);
        const struct cpu_access access = cpu_bind_access(binder, &view, 0, 3);

        plan->weights = cpu_stage(binder, &access, taps, channels);
    }
    const int64_t tasks =
        cpu_tasks_wanted(binder, 4 * (double)plan->pixels * (double)channels * (double)taps);
    plan->span_pixels = cpu_min(width, cpu_piece(width, TILE_POINTS / channels, CPU_RUN_PIXELS));
    plan->task_pixels = cpu_piece(plan->pixels, cpu_ceil_div(plan->pixels, tasks),
                                  plan->pixels / width >= binder->threads ? width : CPU_RUN_PIXELS);
    cpu_epilogue_bind(binder, &plan->epilogue, plan->span_pixels, channels);
    cpu_add_job(binder, run_pixels, plan, cpu_ceil_div(plan->pixels, plan->task_pixels));
}
