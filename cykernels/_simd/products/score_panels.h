/* Scores many queries against a block of rows, at the speed of the multipliers.
 *
 * As in a matrix product, the block is first packed into panels, a row to a lane. That widens and
 * dequantises it once for all queries, which are then read where they are.
 */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/vec.h"
#include "multiply.h"
#include "panels.h"

#define PACK_VARIANT(format, name)                                                            \
    NOINLINE void pack_##format(const ck_rows table, real *panels) {                          \
        for (int64_t first = 0; first < table.n_rows; first += PANEL_ROWS)                    \
            pack_panel(format, PANEL_VECTORS, &table, first, panels + first * table.n_cols);  \
    }
FOR_TABLE_FORMATS(PACK_VARIANT)

static void pack_panels(const ck_rows *table, real *panels) {
#define PACK_IF(stored, name) \
    if (table->format == stored) pack_##stored(*table, panels);
    FOR_TABLE_FORMATS(PACK_IF)
}

/* A column-major block already has a row to a lane. */
static void pack_columns(const char *data, int64_t n_rows, int64_t n_cols, int64_t col_stride,
                         real *panels) {
    enum { AHEAD_COLS = 16 }; /* The columns lie too far apart for the CPU's own prefetching. */
    for (int64_t col = 0; col < n_cols; col++) {
        const char *column = data + col * col_stride;
        for (int64_t at = 0; at < n_rows * REAL_BYTES + CACHE_LINE; at += CACHE_LINE)
            prefetch_far(column, AHEAD_COLS * col_stride + at);
        for (int64_t first = 0; first < n_rows; first += PANEL_ROWS) {
            real *dst = panels + first * n_cols + col * PANEL_ROWS;
            const char *src = column + first * REAL_BYTES;
            const size_t full = PANEL_ROWS * REAL_BYTES, left = (n_rows - first) * REAL_BYTES;
            if (left >= full) memcpy(dst, src, full);
            else memcpy(memset(dst, 0, full), src, left);
        }
    }
}

/* Scores the queries of `x`, of which there are `count` or one fewer. Their sums with one panel
 * stay in registers. For each column, the prefetch moves on by `ahead_step` bytes. */
INLINE void score_queries(int count, const ck_rows x, const real *panels,
                          int64_t rows, uintptr_t ahead, int64_t ahead_step, real *scores,
                          int64_t step) {
    const real *queries[PANEL_QUERIES];
    UNROLLED for (int q = 0; q < count; q++) queries[q] = (const real *)row_or_last(&x, q);
    for (int64_t first = 0; first < rows; first += PANEL_ROWS) {
        vec sums[PANEL_QUERIES][PANEL_VECTORS] = {0};
        _Pragma("GCC unroll 2") for (int64_t col = 0; col < x.n_cols; col++) {
            vec w[PANEL_VECTORS];
            prefetch_far(NULL, ahead += ahead_step);
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++, panels += LANES)
                w[v] = in_register(load(panels));
            UNROLLED for (int q = 0; q < count; q++)
                UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                    sums[q][v] = mul_add(splat(queries[q][col]), w[v], sums[q][v]);
        }
        UNROLLED for (int q = 0; q < count; q++)
            if (q < count - 1 || q < x.n_rows)
                UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) store(scores + q * step + first + v * LANES, sums[q][v]);
    }
}

#define PANEL_VARIANT(count)                                                                       \
    NOINLINE void dot_##count(const ck_rows *x, const real *panels, int64_t rows, uintptr_t ahead, \
                              int64_t ahead_step, real *scores, int64_t step) {                    \
        score_queries(count, *x, panels, rows, ahead, ahead_step, scores, step);                   \
    }
PANEL_VARIANT(2)
PANEL_VARIANT(4)
PANEL_VARIANT(6)

static void score_panels(const ck_rows *queries, const real *panels, int64_t rows, uintptr_t ahead,
                         int64_t ahead_bytes, real *scores, int64_t step) {
    static __typeof__(dot_2) *const variants[3] = {dot_2, dot_4, dot_6};
    const int64_t steps = (rows + PANEL_ROWS - 1) / PANEL_ROWS * queries->n_cols;
    const int64_t calls = (queries->n_rows + PANEL_QUERIES - 1) / PANEL_QUERIES;
    const int64_t ahead_step = least(CACHE_LINE, 1 + ahead_bytes / (1 + steps * calls));
    ck_rows x = *queries;
    /* A last panel that is not full takes only the vectors that it needs. */
    const int64_t n_whole = rows - rows % PANEL_ROWS;
    product_tile last = {{NULL, x.stride, REAL_BYTES}, x.n_cols, 0, rows - n_whole, step * REAL_BYTES,
                         panels + n_whole * x.n_cols, PANEL_ROWS, .ahead_step = ahead_step};
    for (int64_t done = 0; done < queries->n_rows; done += x.n_rows, ahead += ahead_step * steps) {
        x.n_rows = queries_in_tile(queries->n_rows - done);
        x.data = queries->data + done * x.stride;
        if (n_whole) variants[(x.n_rows - 1) / 2](&x, panels, n_whole, ahead, ahead_step, scores + done * step, step);
        if (n_whole == rows) continue;
        last.a.data = (char *)x.data, last.n_rows = x.n_rows;
        last.c = (char *)(scores + done * step + n_whole);
        last.ahead = ahead + ahead_step * (steps - x.n_cols);
        multiply_any_tile(&last);
    }
}
