/* float16 and bfloat16 in software, one value at a time. */
#pragma once

#include "types.h"

INLINE float float_of_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE uint32_t bits_of_float(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float from_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fff;
    uint32_t bits = rest < 0x400    ? bits_of_float((float)rest * 0x1p-24f)
                    : rest < 0x7c00 ? (rest << 13) + ((127 - 15) << 23)
                                    : (rest << 13) | 0x7f800000;
    return float_of_bits(sign | bits);
}

/* Drops the low `count` bits, rounding to nearest and ties to even. */
#define ROUND_OFF(bits, count) \
    (((bits) + ((1u << ((count) - 1)) - 1) + (((bits) >> (count)) & 1)) >> (count))

INLINE uint16_t to_f16(float x) {
    uint32_t sign = (bits_of_float(x) >> 16) & 0x8000;
    float size = fabsf(x);
    if (!(size < 65520.0f)) return sign | (size == size ? 0x7c00 : 0x7e00);
    /* Beside 0.5, a float's last place is that of a subnormal float16. */
    if (size < 0x1p-14f) return sign | (bits_of_float(size + 0.5f) - bits_of_float(0.5f));
    return sign | ROUND_OFF(bits_of_float(size) - ((127u - 15) << 23), 13);
}

INLINE float from_bf16(uint16_t half) { return float_of_bits((uint32_t)half << 16); }
INLINE uint16_t to_bf16(float x) { return x == x ? ROUND_OFF(bits_of_float(x), 16) : 0x7fc0; }
