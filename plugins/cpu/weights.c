/* Packing the constant weights of matmuls and convs, as f32, in the order that kernels read them.
 */
#include "problem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Winograd's kernels take whole vectors, and with few channels its transforms cost what it saves.
 */
#define WINOGRAD_CHANNEL_MULTIPLE 16
#define WINOGRAD_LEAST_CHANNELS 32

struct packer {
    struct cpu_weight_source source;
    enum cpu_method method;
    int64_t panel;
};

/* Each row is a point's weights for a filter's three taps. */
static const double two_points[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};

#define NEAR ((double)CPU_WINOGRAD_NEAR)
#define FAR ((double)CPU_WINOGRAD_FAR)
#define POWERS(point, divisor)                                                                     \
    {                                                                                              \
        1 / (divisor), (point) / (divisor), (point) * (point) / (divisor)                          \
    }
#define PAIRED(point, other)                                                                       \
    POWERS(point, 2 * (point) * (point) * ((point) * (point) - (other) * (other)))

static const double four_points[6][3] = {
    POWERS(0, (NEAR * FAR) * (NEAR * FAR)),
    PAIRED(NEAR, FAR),
    PAIRED(-NEAR, FAR),
    PAIRED(FAR, NEAR),
    PAIRED(-FAR, NEAR),
    {0, 0, 1},
};

/* Packs filters as [point][channel][panel]. */
static void transform_panel(const struct packer *packer, const float *filters, int64_t width,
                            float *packed)
{
    const double(*g)[3] = packer->method == CPU_WINOGRAD_2 ? two_points : four_points;
    const int side = packer->method == CPU_WINOGRAD_2 ? 4 : 6;
    const int64_t channels = packer->source.depth / 9;

    for (int64_t channel = 0; channel < channels; channel++) {
        for (int y = 0; y < side; y++) {
            for (int64_t filter = 0; filter < width; filter++) {
                const float *taps = filters + filter * packer->source.depth + channel;
                double row[3];

                for (int x = 0; x < 3; x++)
                    row[x] = g[y][0] * taps[x * channels] + g[y][1] * taps[(3 + x) * channels] +
                             g[y][2] * taps[(6 + x) * channels];
                for (int x = 0; x < side; x++)
                    packed[((y * side + x) * channels + channel) * packer->panel + filter] =
                        (float)(g[x][0] * row[0] + g[x][1] * row[1] + g[x][2] * row[2]);
            }
        }
    }
}

static void arrange_panel(const struct packer *packer, const float *dense, int64_t width,
                          float *packed)
{
    for (int64_t k = 0; k < packer->source.depth; k++)
        for (int64_t i = 0; i < width; i++)
            packed[k * packer->panel + i] =
                dense[packer->source.is_conv ? i * packer->source.depth + k : k * width + i];
}

static int64_t packed_depth(const struct packer *packer)
{
    if (packer->method == CPU_PRODUCT)
        return packer->source.depth;
    return packer->source.depth / 9 * (packer->method == CPU_WINOGRAD_2 ? 16 : 36);
}

static shunt_status pack_panels(void *user, void *memory)
{
    const struct packer *packer = user;
    float *packed = memory;
    float *dense = calloc((size_t)packer->source.depth, (size_t)packer->panel * sizeof *dense);
    shunt_status status = SHUNT_OK;

    if (!dense)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "no memory to pack a weight");
    for (int64_t batch = 0; batch < packer->source.batches; batch++) {
        for (int64_t column = 0; !status && column < packer->source.columns;
             column += packer->panel) {
            const int64_t width = cpu_min(packer->panel, packer->source.columns - column);

            status = cpu_read_weights(&packer->source, batch, column, width, SHUNT_F32, dense);
            if (packer->method == CPU_PRODUCT)
                arrange_panel(packer, dense, width, packed);
            else
                transform_panel(packer, dense, width, packed);
            packed += packed_depth(packer) * packer->panel;
        }
    }
    free(dense);
    return status;
}

static shunt_status pack_dense(void *user, void *packed)
{
    const struct packer *packer = user;

    return kit_constant_read(packer->source.program, &packer->source.view, SHUNT_F32, packed);
}

static enum cpu_method choose_conv_method(const struct kit_program *program,
                                          const struct kit_step *step)
{
    const struct kit_window *window = &step->window;
    const shunt_dim filters = step->operands[1].dims[0];
    const shunt_dim channels = step->operands[1].dims[1];
    int64_t side = INT64_MAX;

    if (cpu_is_depthwise(step))
        return CPU_DEPTHWISE;
    if (window->groups != 1 || !kit_view_is_fixed_constant(program, &step->operands[1]) ||
        cpu_min(filters, channels) < WINOGRAD_LEAST_CHANNELS ||
        filters % WINOGRAD_CHANNEL_MULTIPLE || channels % WINOGRAD_CHANNEL_MULTIPLE ||
        strcmp(kit_host->option(program->scope, "winograd"), "on") != 0)
        return CPU_PRODUCT;
    for (int i = 0; i < 2; i++) {
        if (window->size[i] != 3 || window->strides[i] != 1 || window->dilations[i] != 1)
            return CPU_PRODUCT;
        if (shunt_dim_is_constant(window->output[i]))
            side = cpu_min(side, window->output[i]);
    }
    /* On a small image there are too few tiles to repay reading the larger weights. Where the size
     * is open, the widest layers are taken to be the smallest. */
    if (side == INT64_MAX)
        return cpu_min(filters, channels) > 256 ? CPU_WINOGRAD_2 : CPU_WINOGRAD_4;
    return side >= 10 ? CPU_WINOGRAD_4 : side >= 5 ? CPU_WINOGRAD_2 : CPU_PRODUCT;
}

shunt_status cpu_pack_weights(const struct cpu_device *device, struct kit_program *program,
                              const struct kit_step *step, struct cpu_weights *weights)
{
    struct packer packer = {.panel = device->kernels->panel_columns};
    char name[80];
    struct kit_packing packing = {name, &packer.source.view, SHUNT_F32, 0, pack_panels, &packer};
    shunt_dim storage[8];

    if (kit_step_is_integer(step))
        return cpu_pack_integers(device, program, step, weights);
    if (kit_step_is_blocked(step)) {
        weights->method = CPU_BLOCKED;
        return kit_blocks_pack(program, step, device->bytes->lanes, false, &weights->blocks);
    }
    if (step->kind == KIT_CONV)
        weights->method = packer.method = choose_conv_method(program, step);
    if (!cpu_is_single(step->operands[1].dtype) ||
        !cpu_find_weights(program, step, packer.method == CPU_DEPTHWISE, storage, &packer.source))
        return SHUNT_OK;
    if (packer.method == CPU_DEPTHWISE) {
        packing.pack = pack_dense;
        packing.elements = packer.source.depth;
    } else if (__builtin_mul_overflow(packer.source.batches *
                                          cpu_ceil_div(packer.source.columns, packer.panel) *
                                          packed_depth(&packer),
                                      packer.panel, &packing.elements)) {
        return kit_host->fail(SHUNT_ERROR_MEMORY, "the weights of \"%s\" are too large to pack",
                              step->label);
    }
    snprintf(name, sizeof name, "cpu method %d panel %d groups %lld", (int)packer.method,
             (int)packer.panel, (long long)packer.source.batches);
    return kit_pack(program, &packing, &weights->buffer);
}
