/* 128 bytes of low nibbles, 64 bytes of high bit pairs, a signed byte for each of 16 sub-blocks, and a
 * float16 factor. A sub-block's scale is its byte times the factor.
 *
 * Each half of the block has 64 bytes of nibbles, whose low ones come first, and 32 bytes of pairs.
 */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"
#include "k_encoding.h"

enum { Q6_K_PAIRS = 128, Q6_K_SCALES = 192, Q6_K_FACTOR = 208 };

INLINE_UNLESS_GENERIC void q6_k_decode_block(const uint8_t *block, float *values) {
    const vec factor = splat_half(block + Q6_K_FACTOR);
    for (int half = 0; half < 2; half++)
        UNROLLED for (int j = 0; j < 8; j++) {
            const vec scale = factor * (float)(int8_t)block[Q6_K_SCALES + 8 * half + j];
            UNROLLED for (int i = 16 * j; i < 16 * j + 16; i += LANES) {
                const ivec bytes = load_u8(block + 64 * half + i % 64);
                const uvec pairs = (uvec)load_u8(block + Q6_K_PAIRS + 32 * half + i % 32);
                const ivec nibbles = i < 64 ? bytes & 15 : bytes >> 4;
                const ivec codes = nibbles | ((ivec)above_nibbles(pairs, i / 32 * 2, 3) & 48);
                store(values + 128 * half + i, to_floats(codes - 32) * scale);
            }
        }
}

INLINE int q6_k_encode_block(const float *values, uint8_t *block) {
    k_fit fit;
    fit_k_block(values, CK_Q6_K, &fit);
    memset(block + Q6_K_PAIRS, 0, 64);
    for (int half = 0; half < 2; half++) {
        const uint8_t *codes = fit.codes + 128 * half;
        pack_nibbles(codes, 64, block + 64 * half);
        for (int pair = 0; pair < 4; pair++)
            for (int i = 0; i < 32; i++)
                block[Q6_K_PAIRS + 32 * half + i] |= codes[32 * pair + i] >> 4 << 2 * pair;
    }
    for (int j = 0; j < 16; j++) block[Q6_K_SCALES + j] = (int)fit.scales[j];
    return write_half(block + Q6_K_FACTOR, fit.scale_factor);
}

INLINE_UNLESS_GENERIC sub_block q6_k_unpack(const char *const rows[LANES], int64_t at, int step) {
    const int j = sub_block_at(CK_Q6_K, step), half = j / 8, pair = j % 8 / 2, byte = j % 2 * 16;
    sub_block s;
    uvec last[4], scales[4], pairs[4];
    load_words(rows, at + Q6_K_FACTOR - 14, last), load_words(rows, at + Q6_K_SCALES, scales);
    s.scale = widen_halves(last[3] >> 16) * to_floats((ivec)(scales[j / 4] << (24 - j % 4 * 8)) >> 24);
    load_words(rows, at + Q6_K_PAIRS + 32 * half + byte, pairs);
    load_nibbles_of(rows, at + 64 * half + pair % 2 * 32 + byte, pair / 2, s.codes);
    UNROLLED for (int i = 0; i < 4; i++) s.codes[i] |= above_nibbles(pairs[i], 2 * pair, 3);
    return s;
}
