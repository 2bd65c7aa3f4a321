/* Brings the operands of a matmul or conv into the form that the matrix kernels read. */
#include <stdlib.h>
#include <string.h>

#include "gemm.h"

static const char gather_source[] = {
#include "plugins/cuda/kernels/gemm_gather.cu.inc"
};
static const char pack_source[] = {
#include "plugins/cuda/kernels/gemm_pack.cu.inc"
};

enum { HELPER_THREADS = 256, TYPICAL_ROWS = 128, TYPICAL_PIXELS = 1024 };

static shunt_dim times(const struct cuda_program *program, shunt_dim a, shunt_dim b)
{
    return kit_dim(program->kit, SHUNT_DIM_MUL, a, b);
}

static shunt_dim round_up(const struct cuda_program *program, shunt_dim dim, int64_t multiple)
{
    return times(program, kit_dim_ceil_div(program->kit, dim, multiple), multiple);
}

static int64_t piece_elements(const struct cuda_gemm *gemm)
{
    return 16 / kit_dtype_bytes(gemm->dtype);
}

/* Makes A a plain matrix, or a batch of them. */
static void view_as_matrix(struct cuda_gemm *gemm, shunt_dim batches, shunt_dim batch_stride,
                           shunt_dim row_stride)
{
    const shunt_dim rows = gemm->chain->rows;

    gemm->a_dims[0] = batches;
    gemm->a_dims[2] = 1;
    gemm->a_dims[3] = rows;
    gemm->a_strides[0] = batch_stride;
    gemm->a_strides[2] = 0;
    gemm->a_strides[3] = row_stride;
    gemm->window = (struct kit_window){
        .size = {1, 1}, .strides = {1, 1}, .dilations = {1, 1}, .output = {1, rows}};
    gemm->windowed = false;
}

static void view_operand(const struct kit_step *step, struct cuda_gemm *gemm)
{
    const struct kit_view *a = &step->operands[0];

    gemm->a_buffer = a->buffer;
    gemm->a_offset = a->offset;
    if (step->kind == KIT_MATMUL) {
        gemm->a_dims[1] = a->dims[2];
        gemm->a_strides[1] = a->strides[2];
        view_as_matrix(gemm, a->dims[0], a->strides[0], a->strides[1]);
        return;
    }
    memcpy(gemm->a_dims, a->dims, sizeof gemm->a_dims);
    memcpy(gemm->a_strides, a->strides, sizeof gemm->a_strides);
    gemm->window = step->window;
    gemm->windowed = true;
}

/* A 1 x 1 window that visits every pixel of evenly spaced pixels is a matmul. */
static void drop_trivial_window(const struct cuda_program *program, struct cuda_gemm *gemm)
{
    const struct kit_window *window = &gemm->window;
    shunt_dim pixel_stride = gemm->a_dims[1];
    shunt_dim pixels = 1;

    for (size_t i = 0; i < 2; i++)
        if (window->size[i] != 1 || window->strides[i] != 1 || window->before[i] != 0 ||
            window->after[i] != 0)
            return;
    for (size_t axis = 4; axis-- > 0;) {
        if (axis == 1 || gemm->a_dims[axis] == 1)
            continue;
        if (pixels == 1)
            pixel_stride = gemm->a_strides[axis];
        if (gemm->a_strides[axis] != times(program, pixels, pixel_stride))
            return;
        pixels = times(program, pixels, gemm->a_dims[axis]);
    }
    view_as_matrix(gemm, 1, 0, pixel_stride);
}

/* The copy engine takes steps up to 8, and padding and reach that fit a signed byte. */
static bool window_is_small(const struct kit_window *window, size_t axis)
{
    const shunt_dim before = window->before[axis];
    const shunt_dim after = window->after[axis];

    return window->strides[axis] <= 8 && (window->size[axis] - 1) * window->dilations[axis] < 128 &&
           shunt_dim_is_constant(before) && before < 128 && shunt_dim_is_constant(after) &&
           after < 128;
}

static bool readable_in_place(const struct cuda_program *program, const struct cuda_gemm *gemm)
{
    const struct kit_view a = gemm_a_view(gemm);

    if (!shunt_dim_is_constant(a.dims[1]) || !cuda_view_is_wide(program, &a, 1))
        return false;
    for (size_t axis = 0; axis < 4; axis++)
        if (a.dims[axis] != 1 &&
            (a.strides[axis] == 0 || kit_guess(program->kit, a.strides[axis], -1) < 0))
            return false;
    return window_is_small(&gemm->window, 0) && window_is_small(&gemm->window, 1);
}

/* Folding as many rows as the window steps keeps the copy small, and leaves the rest of the
 * window to the matrix kernel. A window that fits one block anyway is folded whole. */
static int64_t choose_folded_rows(const struct cuda_gemm *gemm)
{
    const struct kit_window *window = &gemm->window;
    const int64_t height = window->size[0];

    if (window->dilations[0] != 1 || window->strides[0] >= height || height >= 128 ||
        height * window->size[1] * gemm->a_dims[1] <= gemm_block_elements(gemm))
        return height;
    return window->strides[0];
}

static shunt_status add_helper(struct cuda_program *program, const struct kit_step *step,
                               const char *role, struct kit_writer *writer, shunt_dim pieces)
{
    return cuda_task_finish(program, step, role, writer,
                            kit_dim_ceil_div(program->kit, pieces, HELPER_THREADS), HELPER_THREADS);
}

/* Replaces A by an aligned copy, with the window's width and `folded_rows` in its channels. */
static shunt_status gather_a(struct cuda_program *program, const struct kit_step *step,
                             int64_t folded_rows, struct cuda_gemm *gemm)
{
    const struct cuda_gemm original = *gemm;
    const struct kit_window *window = &original.window;
    const int64_t taps = (window->size[0] + folded_rows - 1) / folded_rows;
    const shunt_dim depth = times(program, original.a_dims[1], folded_rows * window->size[1]);
    shunt_dim *dims = gemm->a_dims;
    shunt_dim *strides = gemm->a_strides;

    /* A depth of 0 still gets one piece of zeros, so that there is a block to multiply. */
    dims[1] =
        round_up(program, kit_dim(program->kit, SHUNT_DIM_MAX, depth, 1), piece_elements(gemm));
    dims[2] = kit_dim(program->kit, SHUNT_DIM_ADD, window->output[0], taps - 1);
    dims[3] = window->output[1];
    strides[1] = 1;
    strides[3] = dims[1];
    strides[2] = times(program, dims[3], strides[3]);
    strides[0] = times(program, dims[2], strides[2]);
    gemm->a_offset = 0;
    gemm->window = (struct kit_window){.size = {taps, 1},
                                       .strides = {1, 1},
                                       .dilations = {1, 1},
                                       .output = {window->output[0], window->output[1]}};

    const shunt_dim elements = times(program, dims[0], strides[0]);

    TRY(kit_workspace(program->kit, step, gemm->dtype, elements, &gemm->a_buffer));

    const struct kit_view from = gemm_a_view(&original);
    const struct kit_view to = gemm_a_view(gemm);
    struct kit_writer *writer = cuda_tensor_writer(program, gemm->dtype);

    kit_define_view(writer, "X", &from, false);
    kit_define_view(writer, "A", &to, true);
    kit_define(writer, "FOLDED_ROWS", folded_rows);
    gemm_define_window(writer, window);
    kit_write(writer, "%s", gather_source);
    return add_helper(program, step, "gather", writer,
                      kit_dim_ceil_div(program->kit, elements, piece_elements(gemm)));
}

static shunt_status pack_b_on_device(struct cuda_program *program, const struct kit_step *step,
                                     struct cuda_gemm *gemm)
{
    const shunt_dim lines =
        times(program, gemm->chain->batches, times(program, gemm->blocks, gemm->packed_columns));

    TRY(kit_workspace(program->kit, step, gemm->dtype,
                      times(program, lines, gemm_block_elements(gemm)), &gemm->b_buffer));

    struct kit_writer *writer = cuda_tensor_writer(program, gemm->dtype);

    kit_define_view(writer, "W", &step->operands[1], false);
    kit_define_buffer(writer, "B", gemm->b_buffer, true);
    kit_define(writer, "BLOCKS", gemm->blocks);
    kit_define(writer, "PACKED_COLUMNS", gemm->packed_columns);
    kit_write(writer, "%s", pack_source);
    return add_helper(program, step, "pack", writer, times(program, lines, GEMM_LINE_BYTES / 16));
}

shunt_status gemm_prepare(struct cuda_program *program, const struct kit_step *step,
                          struct cuda_gemm *gemm)
{
    int64_t folded_rows = 0;
    const shunt_dim pixels = step->kind == KIT_CONV
                                 ? times(program, step->window.output[0], step->window.output[1])
                                 : TYPICAL_ROWS;

    gemm->item_rows = shunt_dim_is_constant(pixels) ? pixels : TYPICAL_PIXELS;
    view_operand(step, gemm);
    if (readable_in_place(program, gemm)) {
        TRY(kit_upload(program->kit, gemm->a_buffer));
    } else {
        folded_rows = choose_folded_rows(gemm);
        TRY(gather_a(program, step, folded_rows, gemm));
    }
    if (gemm->windowed)
        drop_trivial_window(program, gemm);

    gemm->tap_blocks = kit_dim_ceil_div(program->kit, gemm->a_dims[1], gemm_block_elements(gemm));
    gemm->blocks = times(program, gemm->tap_blocks, gemm->window.size[0] * gemm->window.size[1]);
    gemm->packed_columns = round_up(program, gemm->chain->columns, GEMM_CHUNK);
    gemm->b_constant = kit_view_is_fixed_constant(program->kit, &step->operands[1]);
    return gemm->b_constant ? gemm_pack_weights(program, step, folded_rows, gemm)
                            : pack_b_on_device(program, step, gemm);
}
