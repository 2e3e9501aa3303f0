/* Scores queries against a few rows each, as negative sampling does. The rows in flight may belong
 * to different queries, so a short list wastes nothing. */
#pragma once

#include "../formats/formats.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "score_rows.h"

INLINE void score_listed_rows(ck_format format, const ck_rows x, const int64_t *ids, int64_t length,
                              int64_t n_known, const ck_rows table, real *scores) {
    const int64_t count = x.n_rows * length, row_bytes = bytes_of(format, x.n_cols);
    const int64_t ahead = rows_ahead(row_bytes), n_prefetching = table.in_cache ? 0 : n_known - ahead;
    const char *query = x.data;
    for (int64_t first = 0, n_left = length; first < count; first += ROWS_AT_ONCE) {
        const char *queries[ROWS_AT_ONCE], *rows[ROWS_AT_ONCE];
        vec sums[ROWS_AT_ONCE] = {0};
        UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) {
            const int64_t i = least(first + r, count - 1);
            queries[r] = query, rows[r] = table.data + ids[i] * table.stride;
            if (i < count - 1 && !--n_left) query += x.stride, n_left = length;
            for (int64_t at = 0; i < n_prefetching && at < least(row_bytes + CACHE_LINE - 1, AHEAD_BYTES); at += CACHE_LINE)
                prefetch(table.data, ids[i + ahead] * table.stride + at);
        }
        EACH_VECTOR(col, n, x.n_cols, {
            UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++)
                sums[r] = mul_add(load_n(queries[r] + col * REAL_BYTES, n, 0),
                                  load_as(format, rows[r] + bytes_of(format, col), n), sums[r]);
        });
        real totals[ROWS_AT_ONCE];
        four_horizontal_sums(sums, totals);
        UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) scores[least(first + r, count - 1)] = totals[r];
    }
}

static void score_lists(const ck_rows *queries, const int64_t *ids, int64_t length, int64_t n_known,
                        const ck_rows *table, real *scores) {
#define SCORE_LISTS_IF(stored, name)                        \
    if (!is_quantized(stored) && table->format == stored)   \
        score_listed_rows(stored, *queries, ids, length, n_known, *table, scores);
    FOR_TABLE_FORMATS(SCORE_LISTS_IF)
}
