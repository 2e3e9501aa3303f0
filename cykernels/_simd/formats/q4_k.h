/* A header of 16 bytes, which Q5_K shares, and 32 bytes for each two sub-blocks. The first of those has
 * the low nibbles.
 *
 * The header has two float16 factors, and then 6-bit multiples of them. Those are the scale and minus
 * the bias of each of the eight sub-blocks.
 */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"
#include "k_encoding.h"

/* From the header's four words, the multiples of sub-blocks 0 to 3 and 4 to 7, a byte each. */
#define K_SCALES(header, half) \
    (half ? (header[3] & EACH_BYTE(15)) | (header[1] >> 2 & EACH_BYTE(48)) : header[1] & EACH_BYTE(63))
#define K_BIASES(header, half) \
    (half ? (header[3] >> 4 & EACH_BYTE(15)) | (header[2] >> 2 & EACH_BYTE(48)) : header[2] & EACH_BYTE(63))

/* `fifth_bits` is NULL for Q4_K. */
INLINE void decode_k_block(const uint8_t *block, const uint8_t *fifth_bits, const uint8_t *nibbles,
                           float *values) {
    const vec scale_factor = splat_half(block), bias_factor = -splat_half(block + 2);
    uint32_t header[4];
    memcpy(header, block, sizeof header);
    UNROLLED for (int j = 0; j < 8; j++) {
        const vec scale = scale_factor * (float)(K_SCALES(header, j / 4) >> j % 4 * 8 & 63);
        const vec bias = bias_factor * (float)(K_BIASES(header, j / 4) >> j % 4 * 8 & 63);
        UNROLLED for (int i = 0; i < 32; i += LANES) {
            const ivec bytes = load_u8(nibbles + j / 2 * 32 + i);
            ivec codes = j % 2 ? bytes >> 4 : bytes & 15;
            if (fifth_bits) codes |= (ivec)above_nibbles((uvec)load_u8(fifth_bits + i), j, 1) & 16;
            store(values + 32 * j + i, mul_add(to_floats(codes), scale, bias));
        }
    }
}

/* Writes the header and the nibbles, and leaves the whole codes in `fit`. */
INLINE int encode_k_block(const float *values, ck_format format, uint8_t *block, uint8_t *nibbles,
                          k_fit *fit) {
    fit_k_block(values, format, fit);
    for (int j = 0; j < 4; j++) {
        const int scale = fit->scales[j + 4], bias = fit->biases[j + 4];
        block[4 + j] = (int)fit->scales[j] | scale >> 4 << 6;
        block[8 + j] = (int)fit->biases[j] | bias >> 4 << 6;
        block[12 + j] = (scale & 15) | bias << 4;
        pack_nibbles(fit->codes + 64 * j, 32, nibbles + 32 * j);
    }
    return write_half(block, fit->scale_factor) | write_half(block + 2, fit->bias_factor);
}

INLINE sub_block unpack_k_sub_block(const char *const rows[LANES], int64_t at, int64_t nibbles, int j) {
    uvec header[4];
    load_words(rows, at, header);
    sub_block s;
    const uvec scales = K_SCALES(header, j / 4), biases = K_BIASES(header, j / 4);
    s.scale = widen_halves(header[0] & 0xffff) * to_floats((ivec)(scales >> j % 4 * 8 & 255));
    s.bias = -widen_halves(header[0] >> 16) * to_floats((ivec)(biases >> j % 4 * 8 & 255));
    load_nibbles_of(rows, nibbles + j / 2 * 32, j % 2, s.codes);
    load_nibbles_of(rows, nibbles + j / 2 * 32 + 16, j % 2, s.codes + 4);
    return s;
}

INLINE_UNLESS_GENERIC void q4_k_decode_block(const uint8_t *block, float *values) {
    decode_k_block(block, NULL, block + 16, values);
}

INLINE int q4_k_encode_block(const float *values, uint8_t *block) {
    k_fit fit;
    return encode_k_block(values, CK_Q4_K, block, block + 16, &fit);
}

INLINE_UNLESS_GENERIC sub_block q4_k_unpack(const char *const rows[LANES], int64_t at, int step) {
    return unpack_k_sub_block(rows, at, at + 16, step);
}
