/* Packing the weights of a quantised matmul, a panel at a time. */
#include "quantised.h"

#include "state.h"

#include <math.h>
#include <shunt/half.h>
#include <stdio.h>
#include <stdlib.h>

enum { WEIGHT = 1, SCALE, ZERO };

static shunt_op op_of(const struct kit_step *step)
{
    return step->kind == KIT_MATMUL || step->kind == KIT_CONV ? kit_host->node_info(step->node)->op
                                                              : SHUNT_OP_CUSTOM;
}

bool kit_step_is_integer(const struct kit_step *step)
{
    return op_of(step) == SHUNT_OP_INTEGER_MATMUL || op_of(step) == SHUNT_OP_INTEGER_CONV;
}

bool kit_step_is_blocked(const struct kit_step *step)
{
    return op_of(step) == SHUNT_OP_QUANTISED_MATMUL;
}

static int64_t attribute(const shunt_node *node, const char *name)
{
    size_t count;

    return *kit_host->node_ints(node, name, &count);
}

/* Lowering makes these views strides over the constant itself. */
static bool is_view_of_constant(const shunt_value *value)
{
    const shunt_value_info *info = kit_host->value_info(value);

    while (info->producer) {
        const shunt_node_info *node = kit_host->node_info(info->producer);

        if (node->op != SHUNT_OP_TRANSPOSE && node->op != SHUNT_OP_BROADCAST)
            return false;
        info = kit_host->value_info(node->inputs[0]);
    }
    return info->data;
}

shunt_status kit_supports_blocks(const shunt_node *node)
{
    const shunt_node_info *info = kit_host->node_info(node);

    for (size_t i = 0; i < info->input_count; i++) {
        if (info->inputs[i] && kit_host->value_info(info->inputs[i])->dtype == SHUNT_F64)
            return kit_host->fail(SHUNT_ERROR_UNSUPPORTED, "%s has no kernel for f64", info->type);
        if (i > 0 && info->inputs[i] && !is_view_of_constant(info->inputs[i]))
            return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                                  "%s has kernels only for constant weights", info->type);
    }
    if (attribute(node, "block") % KIT_CODE_RUN &&
        kit_host->value_info(info->inputs[SCALE])->dims[1] > 1)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                              "%s has kernels only for blocks that are a multiple of %d",
                              info->type, KIT_CODE_RUN);
    return SHUNT_OK;
}

/* One of the node's matrices, whose rows are the result's columns. */
struct packer {
    struct kit_program *program;
    const struct kit_blocks *blocks;
    const struct kit_view *source; /* [1, rows, length] */
    int64_t bits;                  /* of a code in the source */
    bool down;                     /* a byte's codes are in neighbouring rows */
    bool is_signed;
    bool paired;
    int64_t rows;
    int64_t length;
    int64_t panel;
    int64_t lines; /* in each packed panel */
    shunt_dtype dtype;
    float added; /* to each float */
    void (*arrange)(const struct packer *packer, const void *part, int64_t rows, void *packed);
};

static int64_t bytes_for(const struct packer *packer, int64_t codes)
{
    return (codes * packer->bits + 7) / 8;
}

/* Flipping the top bit of a signed code adds the middle to it. */
static uint32_t code_at(const struct packer *packer, const uint8_t *part, int64_t row, int64_t at)
{
    const int64_t bit = (packer->down ? row : at) * packer->bits;
    const uint32_t byte = packer->down ? part[bit / 8 * packer->length + at]
                                       : part[row * bytes_for(packer, packer->length) + bit / 8];

    return (byte >> bit % 8 & ((1U << packer->bits) - 1)) ^ (uint32_t)packer->is_signed
                                                                << (packer->bits - 1);
}

/* Swaps the middle codes of each half, and then the middle bytes. */
static uint32_t pair_codes(uint32_t word)
{
    word = (word & 0xf00ff00f) | (word & 0x00f000f0) << 4 | (word & 0x0f000f00) >> 4;
    return (word & 0xff0000ff) | (word & 0x0000ff00) << 8 | (word & 0x00ff0000) >> 8;
}

static void arrange_codes(const struct packer *packer, const void *part, int64_t rows, void *packed)
{
    const int64_t bits = packer->blocks->bits;
    const int64_t per_word = 32 / bits;
    const int64_t whole = packer->down || packer->bits != bits ? 0 : packer->length / per_word;
    const uint32_t flips = !packer->is_signed ? 0 : bits == 4 ? 0x88888888 : 0x80808080;

    for (int64_t row = 0; row < rows; row++) {
        const uint8_t *bytes =
            (const uint8_t *)part + (whole ? row * bytes_for(packer, packer->length) : 0);
        uint32_t *word = (uint32_t *)packed + row;

        for (int64_t i = 0; i < whole; i++, bytes += 4, word += packer->panel)
            *word = (bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24) ^ flips;
        for (int64_t at = whole * per_word; at < packer->length; word += packer->panel)
            for (int64_t shift = 0; shift < 32 && at < packer->length; shift += bits)
                *word |= code_at(packer, part, row, at++) << shift;
    }
    for (int64_t i = 0; packer->paired && i < packer->lines * packer->panel; i++)
        ((uint32_t *)packed)[i] = pair_codes(((uint32_t *)packed)[i]);
}

static void arrange_numbers(const struct packer *packer, const void *part, int64_t rows,
                            void *packed)
{
    const bool are_floats = shunt_dtype_is_float(packer->source->dtype);

    for (int64_t row = 0; row < rows; row++) {
        for (int64_t at = 0; at < packer->length; at++) {
            const float number =
                are_floats ? ((const float *)part)[row * packer->length + at] + packer->added
                           : (float)code_at(packer, part, row, at);

            if (packer->dtype == SHUNT_F16)
                ((uint16_t *)packed)[at * packer->panel + row] = shunt_f16_from_float(number);
            else
                ((float *)packed)[at * packer->panel + row] = number;
        }
    }
}

static shunt_status read_part(const struct packer *packer, int64_t first, int64_t rows, void *part)
{
    struct kit_view view = *packer->source;
    const bool are_floats = shunt_dtype_is_float(view.dtype);
    shunt_dim dims[] = {1, rows, packer->length};

    if (!are_floats && packer->down) {
        dims[1] = bytes_for(packer, rows);
        first = bytes_for(packer, first);
    } else if (!are_floats) {
        dims[2] = bytes_for(packer, packer->length);
    }
    view.dims = dims;
    view.offset += first * view.strides[1];
    return kit_constant_read(packer->program, &view, are_floats ? SHUNT_F32 : view.dtype, part);
}

static shunt_status pack_panels(void *user, void *memory)
{
    const struct packer *packer = user;
    void *part = calloc((size_t)packer->length, (size_t)packer->panel * sizeof(float));
    shunt_status status = part ? SHUNT_OK : kit_out_of_memory();

    for (int64_t first = 0; !status && first < packer->rows; first += packer->panel) {
        const int64_t left = packer->rows - first;
        const int64_t rows = left < packer->panel ? left : packer->panel;

        status = read_part(packer, first, rows, part);
        packer->arrange(packer, part, rows,
                        (char *)memory + first * packer->lines * kit_dtype_bytes(packer->dtype));
    }
    free(part);
    return status;
}

static shunt_status pack(struct packer *packer, const struct kit_view *source, shunt_dtype dtype,
                         size_t *buffer)
{
    const int64_t panels = (packer->rows + packer->panel - 1) / packer->panel;
    char name[160];
    struct kit_packing packing = {name, source, dtype, 0, pack_panels, packer};

    packer->source = source;
    packer->dtype = dtype;
    if (__builtin_mul_overflow(panels * packer->panel, packer->lines, &packing.elements))
        return kit_out_of_memory();
    snprintf(
        name, sizeof name, "blocks %lldx%lld panel %d bits %d down %d signed %d paired %d plus %d",
        (long long)packer->rows, (long long)packer->length, (int)packer->panel, (int)packer->bits,
        packer->down, packer->is_signed, packer->paired, (int)packer->added);
    return kit_pack(packer->program, &packing, buffer);
}

/* A product in f16 rounds its weights to f16 anyway, so its scales may be too, unless a column's
 * are all so small that they would lose bits, or one is so large that a weight would overflow. */
static shunt_status choose_scale_dtype(struct kit_program *program, const struct kit_step *step,
                                       shunt_dtype *dtype)
{
    const struct kit_view *scales = &step->operands[SCALE];
    const struct packer reader = {.program = program, .source = scales, .length = scales->dims[2]};

    *dtype = scales->dtype == SHUNT_F16 ? SHUNT_F16 : SHUNT_F32;
    if (*dtype == SHUNT_F16 || step->operands[0].dtype != SHUNT_F16)
        return SHUNT_OK;

    float *column = calloc((size_t)reader.length + 1, sizeof *column);
    shunt_status status = SHUNT_OK;
    bool fits = true;

    if (!column)
        return kit_out_of_memory();
    for (int64_t row = 0; !status && fits && row < scales->dims[1]; row++) {
        float largest = 0;

        status = read_part(&reader, row, 1, column);
        for (int64_t i = 0; i < reader.length; i++)
            largest = fabsf(column[i]) > largest ? fabsf(column[i]) : largest;
        fits = largest == 0 || (largest >= 0x1p-14F && largest <= 0x1p8F);
    }
    free(column);
    *dtype = fits ? SHUNT_F16 : SHUNT_F32;
    return status;
}

shunt_status kit_blocks_pack(struct kit_program *program, const struct kit_step *step,
                             int64_t panel, bool paired, struct kit_blocks *blocks)
{
    struct kit_state *state = kit_state_of(program);
    const struct kit_view *operands = step->operands;
    const int64_t bits = attribute(step->node, "bits");
    const int64_t depth = operands[0].dims[2];
    const int64_t padded = (depth + KIT_CODE_RUN - 1) / KIT_CODE_RUN * KIT_CODE_RUN;

    *blocks = (struct kit_blocks){.depth = depth,
                                  .bits = bits < 4 ? 4 : bits,
                                  .count = operands[SCALE].dims[2],
                                  .may_quantise = attribute(step->node, "quantise"),
                                  .zeros = KIT_NO_BUFFER,
                                  .middle = INT64_C(1) << (bits - 1)};
    if (state->scaled_step != step)
        TRY(choose_scale_dtype(program, step, &state->scale_dtype));
    state->scaled_step = step;
    blocks->scale_dtype = state->scale_dtype;
    blocks->zero_dtype = step->operand_count > ZERO && shunt_dtype_is_float(operands[ZERO].dtype)
                             ? SHUNT_F32
                             : SHUNT_F16;
    blocks->words = padded * blocks->bits / 32;
    blocks->block = blocks->count > 1 ? attribute(step->node, "block") : padded;

    struct packer packer = {.program = program,
                            .blocks = blocks,
                            .bits = bits,
                            .down = attribute(step->node, "axis") == 0,
                            .is_signed = operands[WEIGHT].dtype == SHUNT_I8,
                            .paired = paired && blocks->bits == 4,
                            .rows = operands[SCALE].dims[1],
                            .length = depth,
                            .panel = panel,
                            .lines = blocks->words,
                            .arrange = arrange_codes};

    TRY(pack(&packer, &operands[WEIGHT], SHUNT_U32, &blocks->codes));
    packer.length = packer.lines = blocks->count;
    packer.arrange = arrange_numbers;
    TRY(pack(&packer, &operands[SCALE], blocks->scale_dtype, &blocks->scales));
    if (step->operand_count <= ZERO)
        return SHUNT_OK;
    packer.added = packer.is_signed ? (float)blocks->middle : 0;
    return pack(&packer, &operands[ZERO], blocks->zero_dtype, &blocks->zeros);
}
