/* Conversions between float and the two 16-bit float formats, rounding to the nearest, ties to
 * even. */
#ifndef SHUNT_HALF_H
#define SHUNT_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t shunt_float_bits(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float shunt_float_from_bits(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float shunt_float_from_f16(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7fffU;

    if (magnitude >= 0x7c00U)
        return shunt_float_from_bits(sign | 0x7f800000U | magnitude << 13);
    if (magnitude >= 0x0400U)
        return shunt_float_from_bits(sign | ((magnitude << 13) + (112U << 23)));
    return shunt_float_from_bits(sign | shunt_float_bits((float)magnitude / 16777216.0F));
}

static inline uint16_t shunt_f16_from_float(float value)
{
    const uint32_t sign = shunt_float_bits(value) >> 16 & 0x8000U;
    const uint32_t magnitude = shunt_float_bits(value) & 0x7fffffffU;

    if (magnitude >= 0x47800000U)
        return (uint16_t)(sign | (magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U));
    /* Adding one half moves a subnormal's bits to the bottom, rounded by the addition itself. */
    if (magnitude < 0x38800000U)
        return (uint16_t)(sign | (shunt_float_bits(shunt_float_from_bits(magnitude) + 0.5F) -
                                  0x3f000000U));
    return (uint16_t)(sign | (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13);
}

static inline float shunt_float_from_bf16(uint16_t half)
{
    return shunt_float_from_bits((uint32_t)half << 16);
}

static inline uint16_t shunt_bf16_from_float(float value)
{
    const uint32_t bits = shunt_float_bits(value);

    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return (uint16_t)(bits >> 16 | 0x40U);
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

#endif
