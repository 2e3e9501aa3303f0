/* Sums for rows that would leave most of a vector idle. Each row gets a lane, and its columns are added
 * in order. */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "terms.h"

/* A panel has a vector for each column of LANES rows. */
INLINE void pack_rows(ck_format format, const ck_rows table, real *panels) {
    /* Where rows touch, all but the last few may end in a whole vector that reads into the next. */
    const int is_dense = !table.addresses && table.stride == bytes_of(format, table.n_cols) + CK_TRAITS[format].trailer_bytes;
    const int64_t n_safe = is_dense ? table.n_rows - 1 - VEC_BYTES / table.stride : 0;
    for (int64_t first = 0; first < table.n_rows; first += LANES)
        for (int64_t col = 0; col < table.n_cols; col += LANES) {
            const int64_t n = least(LANES, table.n_cols - col);
            vec square[LANES];
            if (first + LANES <= n_safe) {
                const char *row = table.data + first * table.stride;
                UNROLLED for (int r = 0; r < LANES; r++, row += table.stride) {
                    prefetch_far(row, bytes_of(format, col) + AHEAD_BYTES);
                    square[r] = load_values(format, row, table.n_cols, col, LANES);
                }
            } else {
                vec rows[LANES];
                _Pragma("GCC unroll 1") for (int r = 0; r < LANES; r++) {
                    const char *row = row_at(&table, least(first + r, table.n_rows - 1));
                    rows[r] = n == LANES ? load_values(format, row, table.n_cols, col, LANES)
                                         : load_values(format, row, table.n_cols, col, n);
                }
                UNROLLED for (int r = 0; r < LANES; r++) square[r] = rows[r];
            }
            transpose(square);
            UNROLLED for (int c = 0; c < LANES; c++)
                if (c < n) store(panels + first * table.n_cols + (col + c) * LANES, square[c]);
        }
}

static void pack_narrow(const ck_rows *rows, real *panels) {
#define PACK_IF(stored, name) if (rows->format == stored) pack_rows(stored, *rows, panels);
    FOR_TABLE_FORMATS(PACK_IF)
}

/* The last pair of queries may overlap the one before it. */
INLINE void sum_panels(ck_term term, int tile_queries, const char **queries, int64_t n_queries,
                       const real *panels, int64_t n_rows, int64_t n_cols, real *sums, int64_t step) {
    for (int64_t done = 0; done < n_queries; done += tile_queries)
        for (int64_t first = 0; first < n_rows; first += GROUP * LANES) {
            const int64_t query = least(done, n_queries - tile_queries);
            const real *panel[GROUP];
            vec totals[2][GROUP] = {0};
            IN_GROUP(k) panel[k] = panels + least(first + k * LANES, (n_rows - 1) & -LANES) * n_cols;
            for (int64_t col = 0; col < n_cols; col++)
                IN_GROUP(k) {
                    const vec w = in_register(load(panel[k] + col * LANES));
                    UNROLLED for (int q = 0; q < tile_queries; q++) {
                        const vec x = splat(term == CK_SQUARE ? 0 : ((const real *)queries[query + q])[col]);
                        totals[q][k] = add_term(term, x, w, totals[q][k]);
                    }
                }
            UNROLLED for (int q = 0; q < tile_queries; q++)
                IN_GROUP(k) store(sums + (query + q) * step + first + k * LANES, totals[q][k]);
        }
}

static void sum_narrow(ck_term term, const char **queries, int64_t n_queries, const real *panels,
                       int64_t n_rows, int64_t n_cols, real *sums, int64_t step) {
    if (term == CK_SQUARE) sum_panels(CK_SQUARE, 1, queries, 1, panels, n_rows, n_cols, sums, step);
#define SUM_IF(term_, unused)                                                                                \
    if (term == term_ && n_queries == 1) sum_panels(term_, 1, queries, 1, panels, n_rows, n_cols, sums, step); \
    if (term == term_ && n_queries > 1) sum_panels(term_, 2, queries, n_queries, panels, n_rows, n_cols, sums, step);
    CK_PAIR_TERMS(SUM_IF, 0)
}
