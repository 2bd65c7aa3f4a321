/* Packs a constant B on the host, in the layout that gemm_tile.cu describes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gemm.h"

struct packer {
    const struct cuda_program *program;
    const struct cuda_gemm *gemm;
    struct kit_view source; /* read densely, it has the weights of each column together */
    int64_t window[2];
    int64_t channels;
    int64_t folded_rows;
};

/* Which of a column's weights multiplies this element of A at this tap, or -1 for none. */
static int64_t weight_for(const struct packer *packer, int64_t tap, int64_t element)
{
    const int64_t height = packer->window[0];
    const int64_t width = packer->window[1];
    const int64_t folded = packer->folded_rows;
    const int64_t channel = folded ? element / (folded * width) : element;
    const int64_t y = folded ? tap * folded + element / width % folded : tap / width;
    const int64_t x = (folded ? element : tap) % width;

    return channel < packer->channels && y < height ? (channel * height + y) * width + x : -1;
}

/* Tensor cores drop the low 13 bits of a tf32 operand, so round there first. */
static uint32_t round_to_tf32(uint32_t bits)
{
    return (bits & 0x7f800000U) == 0x7f800000U ? bits : (bits + 0x1000U) & ~0x1fffU;
}

static void pack_line(const struct cuda_gemm *gemm, const void *weights, const int64_t *order,
                      int64_t swizzle, void *line)
{
    if (gemm->dtype == SHUNT_F32) {
        for (int64_t i = 0; i < GEMM_LINE_BYTES / 4; i++)
            if (order[i] >= 0)
                ((uint32_t *)line)[i ^ swizzle * 4] =
                    round_to_tf32(((const uint32_t *)weights)[order[i]]);
    } else {
        for (int64_t i = 0; i < GEMM_LINE_BYTES / 2; i++)
            if (order[i] >= 0)
                ((uint16_t *)line)[i ^ swizzle * 8] = ((const uint16_t *)weights)[order[i]];
    }
}

static void pack_lines(const struct packer *packer, const char *dense, int64_t column_bytes,
                       int64_t *order, char *packed)
{
    const struct cuda_gemm *gemm = packer->gemm;
    const int64_t per_block = gemm_block_elements(gemm);
    const int64_t per_tap = gemm->tap_blocks * per_block;
    const int64_t columns = gemm->chain->columns;

    for (int64_t i = 0; i < gemm->blocks * per_block; i++)
        order[i] = weight_for(packer, i / per_tap, i % per_tap);
    for (int64_t i = 0; i < gemm->chain->batches * columns; i++) {
        const int64_t column = i % columns;
        const int64_t place = column / GEMM_CHUNK * GEMM_CHUNK + column % 8 / 2 * 8 +
                              column % 32 / 8 * 2 + column % 2;

        for (int64_t block = 0; block < gemm->blocks; block++) {
            const int64_t line =
                (i / columns * gemm->blocks + block) * gemm->packed_columns + place;

            pack_line(gemm, dense + i * column_bytes, order + block * per_block, place % 8,
                      packed + line * GEMM_LINE_BYTES);
        }
    }
}

static shunt_status pack(void *user, void *packed)
{
    const struct packer *packer = user;
    const struct cuda_gemm *gemm = packer->gemm;
    const int64_t column_bytes =
        packer->channels * packer->window[0] * packer->window[1] * kit_dtype_bytes(gemm->dtype);
    char *dense = malloc((size_t)(gemm->chain->batches * gemm->chain->columns * column_bytes));
    int64_t *order = calloc((size_t)(gemm->blocks * gemm_block_elements(gemm)), sizeof *order);
    const shunt_status status =
        dense && order
            ? kit_constant_read(packer->program->kit, &packer->source, gemm->dtype, dense)
            : cuda_out_of_memory();

    if (status == SHUNT_OK)
        pack_lines(packer, dense, column_bytes, order, packed);
    free(order);
    free(dense);
    return status;
}

shunt_status gemm_pack_weights(struct cuda_program *program, const struct kit_step *step,
                               int64_t folded_rows, struct cuda_gemm *gemm)
{
    const struct kit_view *b = &step->operands[1];
    const shunt_dim transposed_dims[] = {b->dims[0], b->dims[2], b->dims[1]};
    const shunt_dim transposed_strides[] = {b->strides[0], b->strides[2], b->strides[1]};
    struct packer packer = {program, gemm, *b, {1, 1}, b->dims[1], folded_rows};
    char name[64];

    if (step->kind == KIT_MATMUL) {
        packer.source.dims = transposed_dims;
        packer.source.strides = transposed_strides;
    } else {
        memcpy(packer.window, step->window.size, sizeof packer.window);
    }
    snprintf(name, sizeof name, "swizzled lines, %lld rows folded", (long long)folded_rows);

    const struct kit_packing packing = {
        .name = name,
        .source = &packer.source,
        .dtype = gemm->dtype,
        .elements =
            gemm->chain->batches * gemm->blocks * gemm->packed_columns * gemm_block_elements(gemm),
        .pack = pack,
        .user = &packer,
    };

    return kit_pack(program->kit, &packing, &gemm->b_buffer);
}
