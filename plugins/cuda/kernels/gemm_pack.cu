/* Lays out a right operand that is not a constant as gemm_tile.cu describes. A thread writes one
 * 16-byte piece. */

#define PIECE_ELEMENTS (16 / ELEMENT_BYTES)

KIT_KERNEL __launch_bounds__(256) shunt_kernel(KIT_PARAMETERS)
{
    const unsigned index = blockIdx.x * 256 + threadIdx.x, line = index / 8;
    const unsigned place = line % PACKED_COLUMNS, block = line / PACKED_COLUMNS % BLOCKS;
    const int batch = line / PACKED_COLUMNS / BLOCKS;
    const int column = place / 32 * 32 + place % 8 / 2 * 8 + place % 32 / 8 * 2 + place % 2;
    const int depth = (block * 8 + (index % 8 ^ place % 8)) * PIECE_ELEMENTS;
    union {
        uint4 whole;
        ELEMENT elements[PIECE_ELEMENTS];
    } piece;

    KIT_BEGIN();
    if (batch >= W_DIM0)
        return;
#pragma unroll
    for (int i = 0; i < PIECE_ELEMENTS; i++) {
        piece.elements[i] =
            depth + i < W_DIM1 && column < W_DIM2
                ? W[W_OFFSET + batch * W_STRIDE0 + (depth + i) * W_STRIDE1 + column * W_STRIDE2]
                : 0;
#if ELEMENT_BYTES == 4
        asm("cvt.rna.tf32.f32 %0, %1;"
            : "=r"(((unsigned *)piece.elements)[i])
            : "f"(piece.elements[i]));
#endif
    }
    ((uint4 *)B)[index] = piece.whole;
}
