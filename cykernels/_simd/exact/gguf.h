/* The sums of wide.h for a lone query and a block format. The values go from decoding straight into
 * the sum, and not through a buffer.
 */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "terms.h"

#if CK_BITS == 32
enum { LISTED_ROWS_AHEAD = 8 };
_Static_assert(LISTED_ROWS_AHEAD <= CK_ROWS_AHEAD, "too few addresses follow the last row");

INLINE void sum_decoded(ck_term term, ck_format format, void decode_block(const uint8_t *, float *),
                        const float *query, const ck_rows table, float *sums) {
    const int64_t n_values = CK_TRAITS[format].block_values, n_bytes = CK_TRAITS[format].block_bytes;
    const int64_t bytes_ahead = (4 + rows_ahead(bytes_of(format, table.n_cols))) * table.stride;
    for (int64_t first = 0; first < table.n_rows; first += 4) {
        const char *rows[4];
        uintptr_t ahead[4];
        vec lanes[4] = {0};
        UNROLLED for (int r = 0; r < 4; r++) {
            const int64_t row = least(first + r, table.n_rows - 1);
            rows[r] = row_at(&table, row), ahead[r] = (uintptr_t)rows[r] + bytes_ahead;
            if (table.addresses && !table.in_cache) ahead[r] = (uintptr_t)table.addresses[row + LISTED_ROWS_AHEAD];
        }
#define ADD_BLOCK(r)                                                                          \
    {                                                                                         \
        float values[CK_MAX_BLOCK_VALUES];                                                    \
        UNROLLED for (int i = 0; i < n_bytes; i += CACHE_LINE) prefetch(NULL, ahead[r] + at + i); \
        decode_block((const uint8_t *)rows[r] + at, values);                                  \
        UNROLLED for (int i = 0; i < n_values; i += LANES)                                    \
            lanes[r] = add_term(term, load(query + col + i), load(values + i), lanes[r]);     \
    }
        for (int64_t col = 0, at = 0; col < table.n_cols; col += n_values, at += n_bytes) {
            /* Four copies of a large block's code would only lengthen the build. */
            if (n_values == CK_MAX_BLOCK_VALUES) _Pragma("GCC unroll 1") for (int r = 0; r < 4; r++) ADD_BLOCK(r)
            else UNROLLED for (int r = 0; r < 4; r++) ADD_BLOCK(r)
        }
        float totals[4];
        four_horizontal_sums(lanes, totals);
        UNROLLED for (int r = 0; r < 4; r++)
            if (first + r < table.n_rows) sums[first + r] = totals[r];
    }
}

static void sum_gguf(ck_term term, const float *query, const ck_rows *rows, float *sums) {
#define SUM_GGUF_IF(term_, stored, name) \
    if (term == term_ && rows->format == stored) sum_decoded(term_, stored, name##_decode_block, query, *rows, sums);
#define FOR_EACH_TERM(stored, name) CK_PAIR_TERMS(SUM_GGUF_IF, stored, name)
    CK_BLOCK_FORMATS(FOR_EACH_TERM)
}
#endif
