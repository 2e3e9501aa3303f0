/* What GGUF's block formats share. The header of each has three functions:
 *
 * <name>_decode_block(block, values) and <name>_encode_block(values, block) convert one block. The
 * values are finite, and the second returns 1 if they are too large.
 *
 * <name>_unpack(rows, at, step) is for the products. It reads one sub-block of the block that starts `at`
 * bytes into each of LANES rows, namely the one that sub_block_at() names. The compiler keeps
 * what one step has loaded for the next.
 */
#pragma once

#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "rowwise.h"

/* A sub-block of LANES rows, with a row to a lane. */
typedef struct {
    uvec codes[8]; /* Four to a lane, a byte each, in the order of the values. */
    vec scale, bias;
} sub_block;

/* Sub-blocks that share bytes follow each other. In Q6_K, those are 0, 4, 2 and 6 of each eight. */
INLINE int sub_block_at(ck_format format, int step) {
    return format == CK_Q6_K ? (step & ~5) | (step & 1) << 2 | (step & 4) >> 2 : step;
}

#define EACH_BYTE(bits) (0x01010101u * (bits))

/* Sixteen bytes of each row. */
INLINE void load_words(const char *const rows[LANES], int64_t at, uvec words[4]) {
    uvec v[4];
    UNROLLED for (int i = 0; i < 4; i++) v[i] = load_every_fourth(rows + i, at);
    UNROLLED for (int half = 0; half < 2; half++) {
        const uvec a = half ? SHUFFLE(v[0], v[1], INTERLEAVED, 2) : SHUFFLE(v[0], v[1], INTERLEAVED, 0);
        const uvec b = half ? SHUFFLE(v[2], v[3], INTERLEAVED, 2) : SHUFFLE(v[2], v[3], INTERLEAVED, 0);
        words[2 * half] = SHUFFLE(a, b, EVEN_RUNS, 2), words[2 * half + 1] = SHUFFLE(a, b, ODD_RUNS, 2);
    }
}

/* The low nibbles of sixteen bytes of each row, or else their high ones. */
INLINE void load_nibbles_of(const char *const rows[LANES], int64_t at, int high, uvec codes[4]) {
    load_words(rows, at, codes);
    UNROLLED for (int i = 0; i < 4; i++) codes[i] = codes[i] >> 4 * high & EACH_BYTE(15);
}

/* The low bits of the codes in a block of 32 values. */
INLINE void load_32_nibbles(const char *const rows[LANES], int64_t at, uvec codes[8]) {
    load_nibbles_of(rows, at, 0, codes), load_nibbles_of(rows, at, 1, codes + 4);
}

/* Moves one bit of each byte, or two, to just above a nibble. */
INLINE uvec above_nibbles(uvec bytes, int bit, int ones) {
    return (bit < 4 ? bytes << (4 - bit) : bytes >> (bit - 4)) & EACH_BYTE(ones << 4);
}

INLINE vec to_floats(ivec integers) { return __builtin_convertvector(integers, vec); }

/* Each lane holds the bits of a float16. */
INLINE vec widen_halves(uvec bits) {
    uint16_t halves[LANES];
    store_u16(halves, (ivec)bits);
    return load_f16(halves);
}

INLINE uint16_t read_half(const void *p) {
    uint16_t half;
    memcpy(&half, p, sizeof half);
    return half;
}

/* The float16 at the start of each row's block. */
INLINE vec gather_halves(const char *const rows[LANES], int64_t at) {
#if defined(CK_TARGET_avx2) /* Up to eight lanes, this takes fewer instructions than load_words(). */
    __m128i halves = _mm_loadu_si128((const void *)(rows[0] + at));
#define INSERT_HALF(r) halves = _mm_insert_epi16(halves, read_half(rows[r] + at), r)
    INSERT_HALF(1), INSERT_HALF(2), INSERT_HALF(3), INSERT_HALF(4);
    INSERT_HALF(5), INSERT_HALF(6), INSERT_HALF(7);
    return _mm256_cvtph_ps(halves);
#else
    uvec words[4];
    load_words(rows, at, words);
    return widen_halves(words[0] & 0xffff);
#endif
}

INLINE vec splat_half(const uint8_t *p) { return widen_halves((uvec)splat_key(read_half(p))); }

/* Returns 1 if `x` does not fit. */
INLINE int write_half(uint8_t *p, float x) {
    const uint16_t half = to_f16(x);
    memcpy(p, &half, sizeof half);
    return (half & 0x7c00) == 0x7c00;
}

/* The first value of the largest magnitude. */
INLINE float find_extreme(const float *values, int count) {
    float low, high;
    find_range(values, count, &low, &high);
    if (high != -low) return high > -low ? high : low;
    while (fabsf(*values) != high) values++;
    return *values;
}

/* A scale so small that this would overflow is 0 in float16. */
INLINE float inverse_scale(float scale) { return fabsf(scale) <= 0x1p-128f ? 0 : 1 / scale; }

/* The codes of a block of 32 values, by the operations of ggml. */
INLINE void round_codes(const float *restrict values, float low, float scale, int zero_point, int top,
                        uint8_t *restrict codes) {
    const float per_unit = inverse_scale(scale);
    for (int i = 0; i < 32; i++) {
        const int code = (values[i] - low) * per_unit + (zero_point + 0.5f);
        codes[i] = code < top ? code : top;
    }
}

/* Byte i gets code i in its low nibble, and code i + count in its high one. */
INLINE void pack_nibbles(const uint8_t *restrict codes, int count, uint8_t *restrict bytes) {
    for (int i = 0; i < count; i++) bytes[i] = (codes[i] & 15) | codes[i + count] << 4;
}

#define DEFINE_ROW_FUNCTIONS(format, name)                                                        \
    INLINE void name##_decode(const char *blocks, const char *trailer, int64_t count, float *dst) { \
        for (int64_t i = 0; i < count; i += CK_TRAITS[format].block_values) {                     \
            name##_decode_block((const uint8_t *)blocks, dst + i);                                \
            blocks += CK_TRAITS[format].block_bytes;                                              \
        }                                                                                         \
    }                                                                                             \
    INLINE int name##_encode(const float *row, int64_t width, uint8_t *dst) {                     \
        float low, high;                                                                          \
        int refused = !find_range(row, width, &low, &high) || fmaxf(-low, high) > TOO_LARGE;      \
        for (int64_t i = 0; i < width && !refused; i += CK_TRAITS[format].block_values)           \
            refused = name##_encode_block(row + i, dst + bytes_of(format, i));                    \
        return refused;                                                                           \
    }
#define TOO_LARGE 0x1p32f /* For any format. Below it, no step of the encoding overflows. */
