/* How values are stored. Every pack is four words, of which an access fills the first few. */

#define KIT_PACK(type, width) uvec4
#define KIT_ZEROS(type, width) uvec4(0)
#define KIT_PACK_OF_WORDS uvec4
#define KIT_WORD(pack, at) (pack)[at]

#define KIT_TO_BITS(type, x) KIT_JOIN(kit_encode_, type)(x)
#define KIT_FROM_BITS(type, bits) KIT_JOIN(kit_decode_, type)(bits)
#define kit_encode_f32 floatBitsToUint
#define kit_decode_f32 uintBitsToFloat

#if ROUNDS_F16
#define KIT_F16_PAIR(low, high) packFloat2x16(f16vec2(low, high))
#define F16_VALUES(word) vec2(unpackFloat2x16(word))
#else
#define KIT_F16_PAIR(low, high) (kit_encode_f16(low) | kit_encode_f16(high) << 16)
#define F16_VALUES(word) unpackHalf2x16(word)
#endif

/* By hand, since packHalf2x16 may round towards zero, and drivers drop a conversion that is followed
 * by its inverse. */
uint kit_encode_f16(float x)
{
    const uint word = floatBitsToUint(x), size = word & 0x7fffffffu;
    const uint normal = (size - 0x38000000u + 0xfffu + (size >> 13 & 1u)) >> 13;
    const uint subnormal = uint(roundEven(abs(x) * 16777216.0f));

    return word >> 16 & 0x8000u |
           (size > 0x7f800000u ? 0x7e00u : size < 0x38800000u ? subnormal : min(normal, 0x7c00u));
}

float kit_decode_f16(uint bits)
{
    return F16_VALUES(bits).x;
}

uint kit_encode_bf16(float x)
{
    const uint word = floatBitsToUint(x);

    return (word & 0x7fffffffu) > 0x7f800000u ? 0x7fffu : (word + 0x7fffu + (word >> 16 & 1u)) >> 16;
}

float kit_decode_bf16(uint bits)
{
    return uintBitsToFloat(bits << 16);
}

/* kit_get_TYPE reads element `at` of a pack. kit_put_TYPE writes elements 2 * at and the next. */
#define ACCESSORS(get, put, type, value, stored)                                                   \
    KIT_VALUE(type) get(uvec4 pack, int at)                                                        \
    {                                                                                              \
        return value;                                                                              \
    }                                                                                              \
    void put(inout uvec4 pack, int at, KIT_VALUE(type) a, KIT_VALUE(type) b)                       \
    {                                                                                              \
        stored;                                                                                    \
    }
#define GET_8 (pack[at / 4] >> at % 4 * 8)
#define GET_16 (pack[at / 2] >> at % 2 * 16)
#define GET_64 uvec2(pack[2 * at], pack[2 * at + 1])
#define PUT_8 pack[at / 2] |= (uint(a) & 0xffu | (uint(b) & 0xffu) << 8) << at % 2 * 16
#define PUT_16 pack[at] = uint(a) & 0xffffu | uint(b) << 16
#define PUT_32(encode) pack[2 * at] = encode(a), pack[2 * at + 1] = encode(b)
#define PUT_64 pack = uvec4(WORDS_OF(a), WORDS_OF(b))

ACCESSORS(kit_get_bool, kit_put_bool, bool, KIT_CAST(u8, GET_8), PUT_8)
ACCESSORS(kit_get_i8, kit_put_i8, i8, KIT_CAST(i8, GET_8), PUT_8)
ACCESSORS(kit_get_u8, kit_put_u8, u8, KIT_CAST(u8, GET_8), PUT_8)
ACCESSORS(kit_get_i16, kit_put_i16, i16, KIT_CAST(i16, GET_16), PUT_16)
ACCESSORS(kit_get_u16, kit_put_u16, u16, KIT_CAST(u16, GET_16), PUT_16)
ACCESSORS(kit_get_i32, kit_put_i32, i32, int(pack[at]), PUT_32(uint))
ACCESSORS(kit_get_u32, kit_put_u32, u32, pack[at], PUT_32(uint))
ACCESSORS(kit_get_i64, kit_put_i64, i64, KIT_CAST(i64, FROM_WORDS(GET_64)), PUT_64)
ACCESSORS(kit_get_u64, kit_put_u64, u64, FROM_WORDS(GET_64), PUT_64)
ACCESSORS(kit_get_f16, kit_put_f16, f16, F16_VALUES(pack[at / 2])[at % 2],
          pack[at] = KIT_F16_PAIR(a, b))
ACCESSORS(kit_get_bf16, kit_put_bf16, bf16, kit_decode_bf16(GET_16),
          pack[at] = kit_encode_bf16(a) | kit_encode_bf16(b) << 16)
ACCESSORS(kit_get_f32, kit_put_f32, f32, uintBitsToFloat(pack[at]), PUT_32(floatBitsToUint))
#if KIT_HAS_F64
#define kit_encode_f64 doubleBitsToUint64
#define kit_decode_f64 uint64BitsToDouble
ACCESSORS(kit_get_f64, kit_put_f64, f64, packDouble2x32(GET_64),
          pack = uvec4(unpackDouble2x32(a), unpackDouble2x32(b)))
#endif

/* For each buffer and width, the plugin writes VIEW_N, READER_N and perhaps WRITER_N, where N is the
 * bytes in an access. */
#define VIEW(number, access, block, view, type)                                                    \
    layout(std430, binding = number) access buffer block { type view[]; };
#define READER(name, view, width, pack)                                                            \
    uvec4 name(int element)                                                                        \
    {                                                                                              \
        const uint at = uint(element) / width;                                                     \
        return pack;                                                                               \
    }
#define WRITER(name, view, width, action)                                                          \
    void name(int element, uvec4 pack)                                                             \
    {                                                                                              \
        const uint at = uint(element) / width;                                                     \
        action;                                                                                    \
    }

#define VIEW_16(number, access, block, view) VIEW(number, access, block, view, uvec4)
#define READER_16(name, view, width) READER(name, view, width, view[at])
#define WRITER_16(name, view, width) WRITER(name, view, width, view[at] = pack)
#define VIEW_8(number, access, block, view) VIEW(number, access, block, view, uvec2)
#define READER_8(name, view, width) READER(name, view, width, uvec4(view[at], 0, 0))
#define WRITER_8(name, view, width) WRITER(name, view, width, view[at] = pack.xy)
#define VIEW_4(number, access, block, view) VIEW(number, access, block, view, uint)
#define READER_4(name, view, width) READER(name, view, width, uvec4(view[at], 0, 0, 0))
#define WRITER_4(name, view, width) WRITER(name, view, width, view[at] = pack.x)

/* Without narrow storage, a write changes its own part of a word atomically. */
#define PART(view, parts, mask) uvec4(view[at / parts] >> at % parts * (32 / parts) & mask, 0, 0, 0)
#define WRITE_PART(view, parts, mask)                                                              \
    atomicAnd(view[at / parts], ~(mask << at % parts * (32 / parts)));                             \
    atomicOr(view[at / parts], (pack.x & mask) << at % parts * (32 / parts))

#if HAS_STORAGE16
#define VIEW_2(number, access, block, view) VIEW(number, access, block, view, uint16_t)
#define READER_2(name, view, width) READER(name, view, width, uvec4(uint(view[at]), 0, 0, 0))
#define WRITER_2(name, view, width) WRITER(name, view, width, view[at] = uint16_t(pack.x))
#else
#define VIEW_2 VIEW_4
#define READER_2(name, view, width) READER(name, view, width, PART(view, 2, 0xffffu))
#define WRITER_2(name, view, width) WRITER(name, view, width, WRITE_PART(view, 2, 0xffffu))
#endif
#if HAS_STORAGE8
#define VIEW_1(number, access, block, view) VIEW(number, access, block, view, uint8_t)
#define READER_1(name, view, width) READER(name, view, width, uvec4(uint(view[at]), 0, 0, 0))
#define WRITER_1(name, view, width) WRITER(name, view, width, view[at] = uint8_t(pack.x))
#else
#define VIEW_1 VIEW_4
#define READER_1(name, view, width) READER(name, view, width, PART(view, 4, 0xffu))
#define WRITER_1(name, view, width) WRITER(name, view, width, WRITE_PART(view, 4, 0xffu))
#endif

/* A buffer's parameter carries nothing: its name alone selects the reader and the writer. */
#define KIT_BUFFER(type, name) int name
#define KIT_PASS(name) name
#define KIT_POINTER(type, name) name
#define KIT_READ(type, width, name, at) KIT_JOIN3(name, _read, width)(at)
#define KIT_LANE(type, pack, at) KIT_JOIN(kit_get_, type)(pack, at)
#define KIT_WRITE(type, width, name, at, values, first)                                            \
    {                                                                                              \
        uvec4 kit_pack = uvec4(0);                                                                 \
        KIT_EACH(kit_pair, (width + 1) / 2)                                                        \
        KIT_JOIN(kit_put_, type)(kit_pack, kit_pair, values[(first) + 2 * kit_pair],               \
                                 values[(first) + 2 * kit_pair + (width > 1 ? 1 : 0)]);            \
        KIT_JOIN3(name, _write, width)(at, kit_pack);                                              \
    }
#define KIT_LOAD(type, name, at) KIT_LANE(type, KIT_READ(type, 1, name, at), 0)
#define KIT_STORE(type, name, at, x)                                                               \
    {                                                                                              \
        KIT_VALUE(type) kit_one[1] = {x};                                                          \
        KIT_WRITE(type, 1, name, at, kit_one, 0)                                                   \
    }

#if FULL_SUBGROUPS
#define SHUFFLE_AS(type, shuffled)                                                                 \
    type kit_shuffle(type x, uint mask)                                                            \
    {                                                                                              \
        return shuffled;                                                                           \
    }
SHUFFLE_AS(int, subgroupShuffleXor(x, mask))
SHUFFLE_AS(uint, subgroupShuffleXor(x, mask))
SHUFFLE_AS(float, subgroupShuffleXor(x, mask))
SHUFFLE_AS(KIT_VALUE(u64), FROM_WORDS(subgroupShuffleXor(WORDS_OF(x), mask)))
SHUFFLE_AS(KIT_VALUE(i64), KIT_CAST(i64, kit_shuffle(KIT_CAST(u64, x), mask)))
#if KIT_HAS_F64
SHUFFLE_AS(double, packDouble2x32(subgroupShuffleXor(unpackDouble2x32(x), mask)))
#endif
#endif
