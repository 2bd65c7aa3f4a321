/* Weights that go from memory straight to the registers of mma.sync. They are CODES, which are
 * expanded on the way, or floats as gemm_tile.cu lays them out.
 *
 * A panel is 16 columns, and a piece is 8 neighbouring elements of the depth. A lane loads a piece
 * of two columns, its sides, and each four lanes have the same two. The order of the depth is free,
 * so any four pieces make a step, if A is taken in the same order. */

#define DEPTH_PIECES (DEPTH / 8)
#define ALL_PANELS ((COLUMNS + 15) / 16)

#ifdef CODES

struct weights {
    uint2 codes[BITS / 4];
    KIT_PACK(SCALE_TYPE, 2) scales;
    KIT_PACK(ZERO_TYPE, 2) zeros;
};

KIT_FUNCTION weights load_weights(KIT_PARAMETERS, int panel, int piece)
{
    const int pair = threadIdx.x % 32 / 4;
    const int block = (panel * BLOCKS + (int)((unsigned)piece / (BLOCK / 8))) * 16 + pair * 2;
    const uint2 *codes = (const uint2 *)CODES + (panel * WORDS * 8 + pair);
    weights loaded = {};

#pragma unroll
    for (int i = 0; i < BITS / 4; i++)
        loaded.codes[i] = __ldcs(codes + (piece * (BITS / 4) + i) * 8);
    loaded.scales = KIT_READ(SCALE_TYPE, 2, SCALES, block);
#ifdef ZEROS
    loaded.zeros = KIT_READ(ZERO_TYPE, 2, ZEROS, block);
#endif
    return loaded;
}

/* So that two pieces of one block hold its scale once. */
KIT_FUNCTION void share_block(weights &to, const weights &from)
{
    to.scales = from.scales;
    to.zeros = from.zeros;
}

KIT_FUNCTION void prefetch_panel(KIT_PARAMETERS, int panel, int steps)
{
    const int lane = threadIdx.x % 32;

    if (lane == 0)
        prefetch_bytes(CODES + panel * WORDS * 16, min(steps * BITS, WORDS) * 64);
    if (lane == 1)
        prefetch_bytes(SCALES + panel * BLOCKS * 16, BLOCKS * 16 * sizeof *SCALES);
}

#if IN_HALVES
/* A code becomes the low bits of an f16 near 1024, whose unit is 1, or else the bits above them. */
KIT_FUNCTION void expand(const weights &from, int side, unsigned (&pairs)[4])
{
    const unsigned word = side ? from.codes[0].y : from.codes[0].x;
    const unsigned both = side ? 0x3232 : 0x1010;
    const unsigned scale = __byte_perm(from.scales.words[0], 0, both);
#ifdef ZEROS
    const unsigned zero = __byte_perm(from.zeros.words[0], 0, both);
    unsigned offsets[2];

    asm("sub.f16x2 %0, %1, %2;" : "=r"(offsets[0]) : "r"(0xe400e400), "r"(zero));
    asm("sub.f16x2 %0, %1, %2;" : "=r"(offsets[1]) : "r"(0xd400d400), "r"(zero));
#else
    const unsigned offsets[2] = {0xe400e400 + MIDDLE * 0x10001, 0xd400d400 + MIDDLE * 0x100010};
#endif

#pragma unroll
    for (int i = 0; i < 4; i++) {
        asm("lop3.b32 %0, %1, %2, 0x64006400, 0xea;"
            : "=r"(pairs[i])
            : "r"(word >> i / 2 * 8), "r"(i % 2 ? 0x00f000f0 : 0x000f000f));
        asm("fma.rn.f16x2 %0, %0, %1, %2;"
            : "+r"(pairs[i])
            : "r"(i % 2 ? 0x2c002c00 : 0x3c003c00), "r"(offsets[i % 2]));
        asm("mul.f16x2 %0, %0, %1;" : "+r"(pairs[i]) : "r"(scale));
    }
}
#else
/* Converting an integer is slow, so a code becomes the low bits of a float whose unit is 1. */
KIT_FUNCTION void expand(const weights &from, int side, unsigned (&pairs)[4])
{
    float values[8];

#pragma unroll
    for (int i = 0; i < 8; i++) {
        const uint2 words = from.codes[i * BITS / 32];
        const int shift = BITS == 4 ? i / 2 * 4 + i % 2 * 16 : i % 4 * 8;
        const unsigned code = (side ? words.y : words.x) >> shift & ((1 << BITS) - 1);

        values[i] = __uint_as_float(code | 0x4b000000) - (8388608.0f + MIDDLE);
#ifdef ZEROS
        values[i] -= from.zeros.lane(side);
#endif
        values[i] *= from.scales.lane(side);
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        pairs[i] = KIT_TYPE(TYPE)::encode_pair(values[2 * i], values[2 * i + 1]);
}
#endif

#else

struct weights {
    uint4 sides[2];
};

KIT_FUNCTION const uint4 *line_of(KIT_PARAMETERS, int block, int place)
{
    return (const uint4 *)B + ((size_t)block * PACKED_COLUMNS + place) * 8;
}

KIT_FUNCTION weights load_weights(KIT_PARAMETERS, int panel, int piece)
{
    const int lane = threadIdx.x % 32;
    weights loaded;

#pragma unroll
    for (int side = 0; side < 2; side++) {
        const int place = panel / 2 * 32 + lane / 4 % 4 * 8 + panel % 2 * 4 + lane / 16 * 2 + side;

        loaded.sides[side] =
            __ldcs(line_of(KIT_ARGUMENTS, piece >> 3, place) + ((piece ^ place) & 7));
    }
    return loaded;
}

KIT_FUNCTION void share_block(weights &, const weights &)
{
}

/* Two panels share each run of 32 lines, and fetch a half of it each. */
KIT_FUNCTION void prefetch_panel(KIT_PARAMETERS, int panel, int steps)
{
    for (int block = threadIdx.x % 32; block < (steps + 1) / 2; block += 32)
        prefetch_bytes(line_of(KIT_ARGUMENTS, block, panel * 16), 16 * 128);
}

KIT_FUNCTION void expand(const weights &from, int side, unsigned (&pairs)[4])
{
    const uint4 piece = from.sides[side];

    pairs[0] = piece.x, pairs[1] = piece.y, pairs[2] = piece.z, pairs[3] = piece.w;
}

#endif
