/* Scores one quantised query. Codes are multiplied as they are unpacked, and stay in registers. */
#pragma once

#include "../formats/formats.h"
#include "../vec/vec.h"
#include "instructions.h"
#include "quantizing.h"
#include "tiles.h"

INLINE ivec dot_of(ck_format format, const float *x, const sub_block *s) {
    /* An odd byte that is masked but not shifted is 256 times too large. With four bits its sum still
     * fits, since 16 * 15 * 256 * 32767 < 2**31, and one shift then serves for all. */
    const int defers_shift = CK_TRAITS[format].code_bits == 4;
    partial_sums even = start_dot(format, x), odd = start_sums(splat_key(0));
    UNROLLED for (int i = 0; i < CK_TRAITS[format].sub_block_values / 4; i++) {
        const uvec codes = s->codes[i];
        even = add_pairs(even, even_bytes(codes), splat_word(x + 2 * i));
        odd = add_pairs(odd, defers_shift ? codes & 0xff00ff00 : odd_bytes(codes), splat_word(x + 2 * i + 1));
    }
    return finish_sums(even) + (finish_sums(odd) >> (defers_shift ? 8 : 0));
}

INLINE void score_one(ck_format format, const float *query, const ck_rows table, float *scores) {
    const int count = CK_TRAITS[format].sub_block_values, n_steps = CK_TRAITS[format].block_values / count;
    const int64_t row_bytes = bytes_of(format, table.n_cols), block_bytes = CK_TRAITS[format].block_bytes;
    const int64_t ahead_step = block_bytes * LANES / n_steps;
    for (int64_t first = 0; first < table.n_rows; first += LANES) {
        const char *rows[LANES];
        find_rows(&table, first, rows);
        uintptr_t ahead = (uintptr_t)rows[0] + LANES * table.stride + AHEAD_BYTES / 2; /* As in a tile. */
        const float *x = query;
        vec sum = splat(0);
        for (int64_t at = 0; at < row_bytes; at += block_bytes, x += quantized_length(format, n_steps * count))
            UNROLLED for (int step = 0; step < n_steps; step++, ahead += ahead_step) {
                UNROLLED for (int i = 0; i < ahead_step; i += CACHE_LINE) prefetch_far(NULL, ahead + i);
                const sub_block s = unpack(format, rows, at, step);
                const float *part = x + quantized_length(format, step * count);
                sum = add_dot(format, part, dot_of(format, part, &s), &s, sum);
                finish_here(sum);
            }
        store_part(scores + first, least(LANES, table.n_rows - first), sum);
    }
}

#define DEFINE_SCORE_ONE(format, name)                                                        \
    NOINLINE void name##_score_one(const float *query, const ck_rows *table, float *scores) { \
        score_one(format, query, *table, scores);                                             \
    }
CK_BLOCK_FORMATS(DEFINE_SCORE_ONE)
