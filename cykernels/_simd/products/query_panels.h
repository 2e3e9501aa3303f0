/* Products in which each query has a lane, so that the other operand is read where it lies.
 *
 * That suits a few dozen queries. Transposing them and their scores costs less than packing the rows.
 */
#pragma once

#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "multiply.h"
#include "panels.h"

/* Of the panel that starts with query `first`. Only the last can be narrower than PANEL_ROWS. */
INLINE int64_t panel_width(int64_t n_queries, int64_t first) {
    return least(PANEL_ROWS, whole_vectors(n_queries - first));
}

NOINLINE void transpose_rows(const ck_tile x, int64_t first, real *panel) {
    const ck_rows rows = {x.data, x.n_rows, x.n_cols, x.stride, REAL_FORMAT};
    pack_panel(REAL_FORMAT, panel_width(x.n_rows, first) / LANES, &rows, first, panel);
}

/* The other way, for the rows of `out` from `first` on. Each is multiplied by its factor, if there are any. */
NOINLINE void transpose_back(const real *panel, const real *factors, int64_t first, const ck_tile out) {
    const int64_t width = panel_width(out.n_rows, first);
    for (int64_t lane = 0, q = first; lane < width; lane += LANES, q += LANES) {
        const vec factor = factors ? load(factors + q) : splat(1);
        EACH_VECTOR(col, n, out.n_cols, {
            vec square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) square[i] = load(panel + (col + least(i, n - 1)) * width + lane) * factor;
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++)
                if (q + i < out.n_rows) store_n(row_of(out, q + i) + col, n, square[i]);
        });
    }
}

static void pack_query_panels(const ck_tile queries, double scale, real *panels) {
    for (int64_t first = 0; first < queries.n_rows; first += PANEL_ROWS)
        transpose_rows(queries, first, panels + first * queries.n_cols);
    for (int64_t i = 0; scale != 1 && i < whole_vectors(queries.n_rows) * queries.n_cols; i += LANES)
        store(panels + i, load(panels + i) * (real)scale);
}

/* c = a @ panel or, if it `adds`, c += a @ panel. A row of `panel` and of `c` has `width` values.
 * On the way it prefetches `ahead_bytes` for each row of `a`, from `ahead` on. */
INLINE void multiply_panel(ck_strided a, int64_t n_rows, int64_t depth, const real *panel, int64_t width,
                           real *c, int adds, const char *ahead, int64_t ahead_bytes) {
    product_tile tile = {a, depth, 0, width, width * REAL_BYTES, panel, width, (char *)c, adds};
    tile.ahead_step = least(CACHE_LINE, (PANEL_QUERIES * ahead_bytes + depth - 1) / depth);
    for (int64_t row = 0; row < n_rows; row += tile.n_rows) {
        tile.n_rows = queries_in_tile(n_rows - row);
        tile.a.data = a.data + row * a.row_stride, tile.c = (char *)(c + row * width);
        tile.ahead = (uintptr_t)ahead + row * ahead_bytes;
        multiply_any_tile(&tile);
    }
}

static void score_query_panels(const real *panels, const ck_rows *table, real *spare, ck_tile scores) {
    enum { DISTANCE = 8192 };
    const ck_strided rows = {(char *)table->data, table->stride, REAL_BYTES};
    const int64_t row_bytes = table->n_cols * REAL_BYTES;
    const char *ahead = (const char *)((uintptr_t)table->data + PANEL_QUERIES * row_bytes + DISTANCE);
    for (int64_t first = 0; first < scores.n_rows; first += PANEL_ROWS) {
        multiply_panel(rows, table->n_rows, table->n_cols, panels + first * table->n_cols, panel_width(scores.n_rows, first),
                       spare, 0, ahead, first || table->stride != row_bytes ? 0 : row_bytes);
        transpose_back(spare, NULL, first, scores);
    }
}
