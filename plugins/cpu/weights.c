/* Packing the constant weights of matmuls and convs, as f32, in the order that kernels read them.
 */
#include "image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Winograd's kernels take whole vectors, and with few channels its transforms cost what it saves.
 */
#define WINOGRAD_CHANNEL_MULTIPLE 16
#define WINOGRAD_LEAST_CHANNELS 32

/* The source is [batches][depth][columns], or for a conv [batches][columns][depth]. */
struct packer {
    const struct kit_program *program;
    struct kit_view source;
    enum cpu_method method;
    bool is_conv;
    int64_t batches;
    int64_t depth;
    int64_t columns;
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
    const int64_t channels = packer->depth / 9;

    for (int64_t channel = 0; channel < channels; channel++) {
        for (int y = 0; y < side; y++) {
            for (int64_t filter = 0; filter < width; filter++) {
                const float *taps = filters + filter * packer->depth + channel;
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
    for (int64_t k = 0; k < packer->depth; k++)
        for (int64_t i = 0; i < width; i++)
            packed[k * packer->panel + i] =
                dense[packer->is_conv ? i * packer->depth + k : k * width + i];
}

static int64_t packed_depth(const struct packer *packer)
{
    if (packer->method == CPU_PRODUCT)
        return packer->depth;
    return packer->depth / 9 * (packer->method == CPU_WINOGRAD_2 ? 16 : 36);
}

/* Reads a panel at a time, so that loading never holds a second copy of a weight. */
static shunt_status read_panel(const struct packer *packer, int64_t batch, int64_t column,
                               int64_t width, float *dense)
{
    struct kit_view part = packer->source;
    shunt_dim dims[4];

    memcpy(dims, part.dims, part.rank * sizeof *dims);
    part.dims = dims;
    if (packer->is_conv) {
        dims[0] = width;
        part.offset += (batch * packer->columns + column) * part.strides[0];
    } else {
        dims[0] = 1;
        dims[2] = width;
        part.offset += batch * part.strides[0] + column * part.strides[2];
    }
    return kit_constant_read(packer->program, &part, SHUNT_F32, dense);
}

static shunt_status pack_panels(void *user, void *memory)
{
    const struct packer *packer = user;
    float *packed = memory;
    float *dense = calloc((size_t)packer->depth, (size_t)packer->panel * sizeof *dense);
    shunt_status status = SHUNT_OK;

    if (!dense)
        return kit_host->fail(SHUNT_ERROR_MEMORY, "no memory to pack a weight");
    for (int64_t batch = 0; batch < packer->batches; batch++) {
        for (int64_t column = 0; !status && column < packer->columns; column += packer->panel) {
            const int64_t width = cpu_min(packer->panel, packer->columns - column);

            status = read_panel(packer, batch, column, width, dense);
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

    return kit_constant_read(packer->program, &packer->source, SHUNT_F32, packed);
}

static bool is_packable(const struct kit_program *program, const struct kit_view *view)
{
    for (size_t i = 0; i < view->rank; i++)
        if (view->dims[i] == 0)
            return false;
    return kit_view_is_fixed_constant(program, view) && cpu_is_single(view->dtype);
}

static enum cpu_method choose_conv_method(const struct kit_program *program,
                                          const struct kit_step *step)
{
    const struct kit_window *window = &step->window;
    const shunt_dim filters = step->operands[1].dims[0];
    const shunt_dim channels = step->operands[1].dims[1];
    int64_t side = INT64_MAX;

    if (channels == 1 && filters == window->groups)
        return CPU_DEPTHWISE;
    if (window->groups != 1 || !is_packable(program, &step->operands[1]) ||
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
    struct packer packer = {.program = program,
                            .source = step->operands[1],
                            .is_conv = step->kind == KIT_CONV,
                            .panel = device->kernels->panel_columns};
    char name[80];
    struct kit_packing packing = {name, &packer.source, SHUNT_F32, 0, pack_panels, &packer};
    shunt_dim dims[8];

    if (packer.is_conv) {
        weights->method = packer.method = choose_conv_method(program, step);
        packer.source = cpu_permute(
            &step->operands[1],
            packer.method == CPU_DEPTHWISE ? cpu_filters_last : cpu_channels_last, dims);
    } else {
        memcpy(dims, packer.source.dims, 3 * sizeof *dims);
        packer.source.dims = dims;
        if (packer.source.strides[0] == 0)
            dims[0] = 1;
    }
    if (!is_packable(program, &packer.source))
        return SHUNT_OK;
    packer.batches = packer.is_conv ? step->window.groups : dims[0];
    packer.depth = packer.is_conv ? dims[1] * dims[2] * dims[3] : dims[1];
    packer.columns = packer.is_conv ? dims[0] / packer.batches : dims[2];
    if (packer.method == CPU_DEPTHWISE) {
        packing.pack = pack_dense;
        packing.elements = packer.depth;
    } else if (__builtin_mul_overflow(packer.batches * cpu_ceil_div(packer.columns, packer.panel) *
                                          packed_depth(&packer),
                                      packer.panel, &packing.elements)) {
        return kit_host->fail(SHUNT_ERROR_MEMORY, "the weights of \"%s\" are too large to pack",
                              step->label);
    }
    snprintf(name, sizeof name, "cpu method %d panel %d groups %lld", (int)packer.method,
             (int)packer.panel, (long long)packer.batches);
    return kit_pack(program, &packing, &weights->buffer);
}
