/* The kit's dialect for OpenCL C 1.2. plugin-api/kit/emit/portable.kit says what each macro must
 * do. Memory holds unsigned bits, so 16-bit floats need no extension. */

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define KIT_HAS_F64 1
#else
#define KIT_HAS_F64 0
#endif

#define KIT_KERNEL __kernel void
#define KIT_FUNCTION static inline
#define KIT_GROUP_SIZE(threads) __attribute__((reqd_work_group_size(threads, 1, 1)))
#define KIT_BEGIN()
#define KIT_ISSUE_LOADS()
#define KIT_UNROLL _Pragma("unroll")
#define KIT_THREAD ((int)get_local_id(0))
#define KIT_GROUP ((int)get_group_id(0))
#define KIT_NO_UNROLL _Pragma("unroll 1")
#define KIT_STRUCT(name)                                                                           \
    typedef struct name name;                                                                      \
    struct name
#define KIT_SHARED(type, name, count) __local type name[count]
#define KIT_BEFORE_KERNEL(declarations)
#define KIT_IN_KERNEL(declarations) declarations
#define KIT_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

/* A buffer is a memory object and an offset in bytes, since sub-buffers may need more alignment
 * than arenas have. */
#define KIT_BUFFER(type, name) __global uchar *name, ulong name##_offset
#define KIT_PASS(name) name, name##_offset
#define KIT_POINTER(type, name) ((__global kit_bits_##type *)(name + name##_offset))

#define KIT_JOIN(a, b) a##b
#define KIT_JOIN_PACK(type, width) kit_pack_##type##_##width
#define KIT_VALUE(type) KIT_JOIN(kit_value_, type)
#define KIT_CAST(type, x) ((KIT_VALUE(type))(x))
#define KIT_TO_BITS(type, x) KIT_JOIN(kit_encode_, type)(x)
#define KIT_FROM_BITS(type, x) KIT_JOIN(kit_decode_, type)(x)
#define KIT_QUAD(type) KIT_JOIN(kit_quad_, type)
#define KIT_QUAD_OF(type, x, y, z, w) ((KIT_QUAD(type))(x, y, z, w))
#define KIT_F64(digits) digits
#define KIT_MATH(name) name

KIT_FUNCTION ushort kit_f16_bits(float x)
{
    ushort bits;

    vstore_half_rte(x, 0, (__private half *)&bits);
    return bits;
}

KIT_FUNCTION ushort kit_bf16_bits(float x)
{
    const uint word = as_uint(x);

    return x != x ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
}

#define KIT_DEFINE_PACK(name, width)                                                               \
    typedef struct {                                                                               \
        kit_bits_##name lanes[width];                                                              \
    } __attribute__((aligned(sizeof(kit_bits_##name) * width))) kit_pack_##name##_##width;

#define KIT_DEFINE_TYPE(name, bits, value, encoded, decoded)                                       \
    typedef bits kit_bits_##name;                                                                  \
    typedef value kit_value_##name;                                                                \
    typedef value##4 kit_quad_##name;                                                              \
    KIT_FUNCTION bits kit_encode_##name(value x)                                                   \
    {                                                                                              \
        return encoded;                                                                            \
    }                                                                                              \
    KIT_FUNCTION value kit_decode_##name(bits x)                                                   \
    {                                                                                              \
        return decoded;                                                                            \
    }                                                                                              \
    KIT_DEFINE_PACK(name, 1)                                                                       \
    KIT_DEFINE_PACK(name, 2)                                                                       \
    KIT_DEFINE_PACK(name, 4)                                                                       \
    KIT_DEFINE_PACK(name, 8)                                                                       \
    KIT_DEFINE_PACK(name, 16)

KIT_DEFINE_TYPE(bool, uchar, uint, x, x)
KIT_DEFINE_TYPE(i8, uchar, char, x, x)
KIT_DEFINE_TYPE(i16, ushort, short, x, x)
KIT_DEFINE_TYPE(i32, uint, int, x, x)
KIT_DEFINE_TYPE(i64, ulong, long, x, x)
KIT_DEFINE_TYPE(u8, uchar, uchar, x, x)
KIT_DEFINE_TYPE(u16, ushort, ushort, x, x)
KIT_DEFINE_TYPE(u32, uint, uint, x, x)
KIT_DEFINE_TYPE(u64, ulong, ulong, x, x)
KIT_DEFINE_TYPE(f16, ushort, float, kit_f16_bits(x), vload_half(0, (__private const half *)&x))
KIT_DEFINE_TYPE(bf16, ushort, float, kit_bf16_bits(x), as_float((uint)x << 16))
KIT_DEFINE_TYPE(f32, uint, float, as_uint(x), as_float(x))
#if KIT_HAS_F64
KIT_DEFINE_TYPE(f64, ulong, double, as_ulong(x), as_double(x))
#endif

#define KIT_PACK(type, width) KIT_JOIN_PACK(type, width)
#define KIT_ZEROS(type, width) ((KIT_PACK(type, width)){{0}})
#define KIT_READ(type, width, buffer, at) (*(__global KIT_PACK(type, width) *)((buffer) + (at)))
#define KIT_LANE(type, pack, at) KIT_FROM_BITS(type, (pack).lanes[at])
#define KIT_WRITE(type, width, buffer, at, values, first)                                          \
    do {                                                                                           \
        KIT_PACK(type, width) kit_packed;                                                          \
        KIT_EACH(kit_element, width)                                                               \
        kit_packed.lanes[kit_element] = KIT_TO_BITS(type, (values)[(first) + kit_element]);        \
        KIT_READ(type, width, buffer, at) = kit_packed;                                            \
    } while (0)
#define KIT_LOAD(type, buffer, at) KIT_FROM_BITS(type, (buffer)[at])
#define KIT_STORE(type, buffer, at, x) ((buffer)[at] = KIT_TO_BITS(type, x))

/* The standard leaves the accuracy of its native functions open, so these use the ordinary ones. */
#define kit_fast_exp exp
#define kit_fast_sqrt sqrt
#define kit_fast_divide(a, b) ((a) / (b))
#define kit_fast_sigmoid(x) (1 / (1 + exp(-(x))))

/* Gelu needs this to reach 1 exactly, which not every driver's tanh does. */
KIT_FUNCTION float kit_fast_tanh(float x)
{
    return fabs(x) > 9.1f ? sign(x) : tanh(x);
}
