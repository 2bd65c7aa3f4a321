/* The kit's dialect for GLSL 4.5. plugin-api/kit/emit/portable.kit says what each macro must do.
 * Integers narrower than 32 bits are computed in 32, so they need no feature. */

#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#if MATRIX_ROWS
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_cooperative_matrix : require
#endif
#if MATRIX_REDUCES
#extension GL_NV_cooperative_matrix2 : require
#endif

/* SPIR-V's modes SignedZeroInfNanPreserve, DenormPreserve and RoundingModeRTE, by their numbers. */
#if KEEPS_SPECIALS
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);
#endif
#if ROUNDS_F16
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4464], 4459, 16);
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4467], 4462, 16);
#endif

#define KIT_KERNEL
#define KIT_FUNCTION
#define KIT_GROUP_SIZE(threads) layout(local_size_x = threads) in; void
#define KIT_BEGIN()
#define KIT_ISSUE_LOADS()
#define KIT_UNROLL [[unroll]]
#define KIT_NO_UNROLL [[dont_unroll]]
#define KIT_STRUCT(name) struct name
#define KIT_SHARED(type, name, count) shared type name[count]
#define KIT_BEFORE_KERNEL(declarations) declarations
#define KIT_IN_KERNEL(declarations)
#define KIT_BARRIER() barrier()
#define KIT_GROUP int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)

#define KIT_JOIN(a, b) a##b
#define KIT_JOIN3(a, b, c) a##b##c
/* glslang cannot paste a suffix, so this has a float's precision. The ops that need more are those
 * that have no f64 form here. */
#define KIT_F64(digits) double(digits)

#define kit_value_bool uint
#define kit_value_i8 int
#define kit_value_i16 int
#define kit_value_i32 int
#define kit_value_u8 uint
#define kit_value_u16 uint
#define kit_value_u32 uint
#define kit_value_f16 float
#define kit_value_bf16 float
#define kit_value_f32 float
#define kit_value_f64 double
#define KIT_VALUE(type) KIT_JOIN(kit_value_, type)

#define kit_quad_bool uvec4
#define kit_quad_i8 ivec4
#define kit_quad_i16 ivec4
#define kit_quad_i32 ivec4
#define kit_quad_i64 i64vec4
#define kit_quad_u8 uvec4
#define kit_quad_u16 uvec4
#define kit_quad_u32 uvec4
#define kit_quad_u64 u64vec4
#define kit_quad_f16 vec4
#define kit_quad_bf16 vec4
#define kit_quad_f32 vec4
#define kit_quad_f64 dvec4
#define KIT_QUAD(type) KIT_JOIN(kit_quad_, type)
#define KIT_QUAD_OF(type, x, y, z, w) KIT_QUAD(type)(x, y, z, w)

/* pairs.glsl has these where the device has no 64-bit integers. */
#if HAS_INT64
#define kit_value_i64 int64_t
#define kit_value_u64 uint64_t
#define TO_INT int
#define TO_UINT uint
#define TO_FLOAT float
#define TO_I64 kit_to_i64
#define TO_U64 uint64_t
#define WORDS_OF(x) unpackUint2x32(uint64_t(x))
#define FROM_WORDS(words) packUint2x32(words)

/* Mesa 22 gets comparisons wrong when it sees that a 64-bit integer was widened from 32 bits. */
int64_t kit_to_i64(int x)
{
    return packInt2x32(ivec2(x, x >> 31));
}

/* Mesa 26 skips the rounding of a float that it sees widened again. The grid's depth is always 1. */
double kit_to_f64(float x)
{
    return double(uintBitsToFloat(floatBitsToUint(x) * gl_NumWorkGroups.z));
}

#define CONVERSION(name, to, from) to name(from x) { return to(x); }
#define CONVERSIONS(from) CONVERSION(kit_to_i64, int64_t, from) CONVERSION(kit_to_f64, double, from)
CONVERSION(kit_to_i64, int64_t, float)
CONVERSION(kit_to_f64, double, int)
CONVERSIONS(bool)
CONVERSIONS(uint)
CONVERSIONS(int64_t)
CONVERSIONS(uint64_t)
CONVERSIONS(double)
#endif

#define kit_cast_bool(x) TO_UINT(x)
#define kit_cast_i8(x) (TO_INT(x) << 24 >> 24)
#define kit_cast_i16(x) (TO_INT(x) << 16 >> 16)
#define kit_cast_i32(x) TO_INT(x)
#define kit_cast_i64(x) TO_I64(x)
#define kit_cast_u8(x) (TO_UINT(x) & 0xffu)
#define kit_cast_u16(x) (TO_UINT(x) & 0xffffu)
#define kit_cast_u32(x) TO_UINT(x)
#define kit_cast_u64(x) TO_U64(x)
#define kit_cast_f16(x) TO_FLOAT(x)
#define kit_cast_bf16(x) TO_FLOAT(x)
#define kit_cast_f32(x) TO_FLOAT(x)
#define kit_cast_f64(x) kit_to_f64(x)
#define KIT_CAST_NAMED(type, x) kit_cast_##type(x)
#define KIT_CAST(type, x) KIT_CAST_NAMED(type, x)

#if FULL_SUBGROUPS
#define KIT_THREAD int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)
#define KIT_SHUFFLE_XOR(type, value, mask) kit_shuffle(value, uint(mask))
#else
#define KIT_THREAD int(gl_LocalInvocationID.x)
#endif

#define KIT_MATRIX_SUMS                                                                            \
    coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define KIT_MATRIX_LEFT coopmat<float16_t, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_DEPTH, gl_MatrixUseA>
#define KIT_MATRIX_RIGHT                                                                           \
    coopmat<float16_t, gl_ScopeSubgroup, MATRIX_DEPTH, MATRIX_COLUMNS, gl_MatrixUseB>
#define KIT_MATRIX_ZEROS KIT_MATRIX_SUMS(0.0f)
#define KIT_BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define KIT_BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#define KIT_MATRIX_LOAD(matrix, array, at, pitch, order)                                           \
    coopMatLoad(matrix, array, uint(at), uint(pitch), order)
#define KIT_MATRIX_STORE(matrix, array, at, pitch)                                                 \
    coopMatStore(matrix, array, uint(at), uint(pitch), KIT_BY_ROWS)
#define KIT_MATRIX_MULTIPLY_ADD(a, b, sums) coopMatMulAdd(a, b, sums)

#if MATRIX_REDUCES
float kit_larger(const in float a, const in float b)
{
    return max(a, b);
}

float kit_row_of(const in uint row, const in uint column, const in float element)
{
    return float(row);
}

float kit_column_of(const in uint row, const in uint column, const in float element)
{
    return float(column);
}

/* How many of a block's elements a thread has, and the row and column of each. */
#define KIT_MATRIX_LENGTH(sums) (sums).length()
#define KIT_MATRIX_PLACES(rows, columns)                                                           \
    coopMatPerElementNV(rows, KIT_MATRIX_ZEROS, kit_row_of);                                       \
    coopMatPerElementNV(columns, KIT_MATRIX_ZEROS, kit_column_of)
#define KIT_MATRIX_ROW_MAXIMA(maxima, sums)                                                        \
    coopMatReduceNV(maxima, sums, gl_CooperativeMatrixReduceRowNV, kit_larger)
#endif
