/* Matrix products. */
#include "families.h"

/* As NumPy's matmul: a vector is a row on the left and a column on the right. */
value matrix_product(struct onnx *onnx, value a, value b)
{
    const bool row = rank_of(onnx, a) == 1;
    const bool column = rank_of(onnx, b) == 1;
    value product = binary(onnx, SHUNT_OP_MATMUL, row ? reshape_axes(onnx, a, 0, 0, LIST(1)) : a,
                           with_trailing_axes(onnx, b, column));
    const size_t rank = rank_of(onnx, product);

    if (row || column)
        product = reshape_axes(onnx, product, rank - 1 - row, rank - !column, EMPTY_LIST);
    return product;
}

static value matmul(struct onnx *onnx)
{
    return matrix_product(onnx, operand(onnx, 0), operand(onnx, 1));
}

static value gemm_operand(struct onnx *onnx, size_t index, const char *flag)
{
    const value x = operand(onnx, index);
    const size_t rank = rank_of(onnx, x);

    return rank > 1 && int_attribute(onnx, flag, 0) ? swap_axes(onnx, x, rank - 2, rank - 1) : x;
}

static value gemm(struct onnx *onnx)
{
    const value a = gemm_operand(onnx, 0, "transA");
    const value bias = optional_operand(onnx, 2);
    const double alpha = float_attribute(onnx, "alpha", 1);
    const double beta = float_attribute(onnx, "beta", 1);
    value result = matrix_product(onnx, a, gemm_operand(onnx, 1, "transB"));

    if (!shunt_dtype_is_float(dtype_of(onnx, a)) && (alpha != 1 || beta != 1))
        result = cast(onnx, result, SHUNT_F64);
    result = scaled(onnx, result, alpha);
    if (bias && beta != 0)
        result = add(onnx, result, scaled(onnx, cast_like(onnx, bias, result), beta));
    return cast_like(onnx, result, a);
}

const struct translation linear_ops[] = {
    {"Gemm", gemm, 0},
    {"MatMul", matmul, 0},
    {0},
};
