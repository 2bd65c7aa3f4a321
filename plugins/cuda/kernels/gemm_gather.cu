/* Rewrites an input that the matrix engines cannot read in place. Each pixel of the result holds,
 * for every channel, FOLDED_ROWS rows of one window, and then zeros up to a multiple of 16 bytes.
 */

#define PIECE_ELEMENTS (16 / ELEMENT_BYTES)

KIT_KERNEL __launch_bounds__(256) shunt_kernel(KIT_PARAMETERS)
{
    const unsigned index = blockIdx.x * 256 + threadIdx.x, pieces = A_DIM1 / PIECE_ELEMENTS;
    const unsigned pixel = index / pieces, line = pixel / A_DIM3, image = line / A_DIM2;
    const int top = (int)(line % A_DIM2) * STEP_Y - BEFORE_Y;
    const int left = (int)(pixel % A_DIM3) * STEP_X - BEFORE_X;
    union {
        uint4 whole;
        ELEMENT elements[PIECE_ELEMENTS];
    } piece;

    KIT_BEGIN();
    if (image >= (unsigned)A_DIM0)
        return;
#pragma unroll
    for (int i = 0; i < PIECE_ELEMENTS; i++) {
        const unsigned depth = index % pieces * PIECE_ELEMENTS + i;
        const int channel = depth / (FOLDED_ROWS * WINDOW_WIDTH);
        const int y = top + (int)(depth / WINDOW_WIDTH % FOLDED_ROWS) * DILATION_Y;
        const int x = left + (int)(depth % WINDOW_WIDTH) * DILATION_X;
        const bool present =
            channel < X_DIM1 && (unsigned)y < (unsigned)X_DIM2 && (unsigned)x < (unsigned)X_DIM3;

        piece.elements[i] = present ? X[X_OFFSET + (int)image * X_STRIDE0 + channel * X_STRIDE1 +
                                        y * X_STRIDE2 + x * X_STRIDE3]
                                    : 0;
    }
    ((uint4 *)A)[index] = piece.whole;
}
