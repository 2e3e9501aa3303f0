/* Scores one quantised query. Codes are multiplied as they are unpacked, and stay in registers. */
#pragma once

#include "../formats/formats.h"
#include "../vec/dot.h"
#include "../vec/vec.h"
#include "quantizing.h"
#include "tiles.h"

/* Else GCC moves a whole block's arithmetic to its end, and the CPU drops the burst of prefetches. */
INLINE void finish_here(vec v) {
#if defined(__AVX2__)
    __asm__ volatile("" : : "v"(v));
#elif defined(__aarch64__)
    __asm__ volatile("" : : "w"(v));
#endif
}

INLINE ivec dot_of_bytes(ck_format format, const float *x, const sub_block *s) {
    const int n_words = CK_TRAITS[format].sub_block_values / 4;
    ivec sums = start_byte_sums(x + n_words);
    UNROLLED for (int i = 0; i < n_words; i++) sums = add_bytes(sums, all_bytes(s->codes[i]), splat_word(x + i));
    return finish_byte_sums(x + n_words, sums);
}

INLINE ivec dot_of_pairs(ck_format format, const float *x, const sub_block *s) {
    /* An odd byte that is masked but not shifted is 256 times too large. With four bits its sum still
     * fits, since 16 * 15 * 256 * 32767 < 2**31, and one shift then serves for all. */
    const int defers_shift = CK_TRAITS[format].code_bits == 4;
    pair_sums even = start_pair_sums(start_of(x + CK_TRAITS[format].sub_block_values / 2)), odd = start_pair_sums(splat_key(0));
    UNROLLED for (int i = 0; i < CK_TRAITS[format].sub_block_values / 4; i++) {
        const uvec codes = s->codes[i];
        even = add_pairs(even, even_bytes(codes), splat_word(x + 2 * i));
        odd = add_pairs(odd, defers_shift ? codes & 0xff00ff00 : odd_bytes(codes), splat_word(x + 2 * i + 1));
    }
    return finish_pair_sums(even) + (finish_pair_sums(odd) >> (defers_shift ? 8 : 0));
}

INLINE void score_one(ck_format format, int bits, const float *query, const ck_rows table, float *scores) {
    const int count = CK_TRAITS[format].sub_block_values, n_steps = CK_TRAITS[format].block_values / count;
    const int64_t row_bytes = bytes_of(format, table.n_cols), block_bytes = CK_TRAITS[format].block_bytes;
    const int64_t ahead_step = block_bytes * LANES / n_steps;
    for (int64_t first = 0; first < table.n_rows; first += LANES) {
        const char *rows[LANES];
        find_rows(&table, first, rows);
        uintptr_t ahead = (uintptr_t)rows[0] + LANES * table.stride + 2 * AHEAD_BYTES; /* One run, as in tiles.h. */
        const float *x = query;
        vec sum = splat(0);
        for (int64_t at = 0; at < row_bytes; at += block_bytes, x += quantized_length(format, n_steps * count, bits))
            UNROLLED for (int step = 0; step < n_steps; step++, ahead += ahead_step) {
                UNROLLED for (int i = 0; i < ahead_step; i += CACHE_LINE) prefetch_near(NULL, ahead + i);
                const sub_block s = unpack(format, rows, at, step);
                const float *part = x + quantized_length(format, step * count, bits);
                const ivec dot = bits == 8 ? dot_of_bytes(format, part, &s) : dot_of_pairs(format, part, &s);
                sum = add_dot(part + count * bits / 32, dot, &s, sum);
                if (!CK_TRAITS[format].zero_point) sum = add_bias(part + count * bits / 32, &s, sum);
                finish_here(sum);
            }
        store_part(scores + first, least(LANES, table.n_rows - first), sum);
    }
}

#define DEFINE_SCORE_ONE(format, name, bits)                                                     \
    NOINLINE void name##_score_##bits(const float *query, const ck_rows *table, float *scores) { \
        score_one(format, bits, query, *table, scores);                                          \
    }
#define DEFINE_BOTH_WIDTHS(format, name) DEFINE_SCORE_ONE(format, name, 8) DEFINE_SCORE_ONE(format, name, 16)
CK_BLOCK_FORMATS(DEFINE_BOTH_WIDTHS)
