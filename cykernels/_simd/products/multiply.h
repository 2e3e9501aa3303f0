/* A product of two small matrices, for gradients: each row of c is a weighted sum of b's rows.
 *
 * Those already lie along the lanes, so packing them into panels is a plain copy.
 */
#pragma once

#include "../vec/vec.h"
#include "panels.h"

#define PANEL_QUERIES 6

/* Two queries have too few sums to hide the latency, so eight go as four and four. */
INLINE int64_t queries_in_tile(int64_t left) { return left == 7 || left == 8 ? 4 : least(left, PANEL_QUERIES); }

typedef struct {
    ck_strided a;
    int64_t depth, n_rows, n_cols, c_stride;
    const real *panel;
    int64_t panel_step; /* From one of its rows to the next, in elements. */
    char *c;
    int adds;
    uintptr_t ahead; /* Each step prefetches here, and moves on by `ahead_step` bytes. */
    int64_t ahead_step;
} product_tile;

/* A mapped table may be unaligned. */
INLINE real load_one(const char *p) {
    real x;
    memcpy(&x, p, sizeof x);
    return x;
}

/* The sums stay in registers. The tile may have one row fewer, and a part of its last vector. */
INLINE void multiply_tile(int rows, int vectors, const product_tile *tile) {
    const char *a[PANEL_QUERIES];
    const real *panel = tile->panel;
    const int64_t a_step = tile->a.col_stride, panel_step = tile->panel_step, ahead_step = tile->ahead_step;
    uintptr_t ahead = tile->ahead;
    vec sums[PANEL_QUERIES][PANEL_VECTORS] = {0};
    UNROLLED for (int r = 0; r < rows; r++) {
        a[r] = tile->a.data + least(r, tile->n_rows - 1) * tile->a.row_stride;
        UNROLLED for (int at = 0; at < vectors * VEC_BYTES; at += CACHE_LINE)
            prefetch_far(tile->c, r * tile->c_stride + at + least(CACHE_LINE, vectors * VEC_BYTES) - 1);
    }
    _Pragma("GCC unroll 2") for (int64_t k = tile->depth, at = 0; k; k--, at += a_step, panel += panel_step) {
        vec b[PANEL_VECTORS];
        prefetch_far(NULL, ahead += ahead_step);
        UNROLLED for (int v = 0; v < vectors; v++) b[v] = in_register(load(panel + v * LANES));
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[r][v] = mul_add(splat(load_one(a[r] + at)), b[v], sums[r][v]);
    }
    const int64_t n_rows = tile->n_rows, n_last = tile->n_cols - (vectors - 1) * LANES;
    const int64_t c_stride = tile->c_stride, adds = tile->adds;
    char *c = tile->c;
    UNROLLED for (int r = 0; r < rows; r++, c += c_stride) {
        if (r == rows - 1 && r == n_rows) break;
        UNROLLED for (int v = 0; v < vectors; v++) {
            char *at = c + v * VEC_BYTES;
            if (v < vectors - 1 || n_last == LANES) store(at, adds ? load(at) + sums[r][v] : sums[r][v]);
            else store_part(at, n_last, adds ? load_part(at, n_last, splat(0)) + sums[r][v] : sums[r][v]);
        }
    }
}

#if PANEL_VECTORS == 4
#define EACH_TILE_WIDTH(X) X(1) X(2) X(3) X(4)
#else
#define EACH_TILE_WIDTH(X) X(1) X(2)
#endif
#define DEFINE_TILE(rows, vectors) \
    NOINLINE void multiply_##rows##_##vectors(const product_tile *tile) { multiply_tile(rows, vectors, tile); }
#define DEFINE_TILES(vectors) DEFINE_TILE(2, vectors) DEFINE_TILE(4, vectors) DEFINE_TILE(6, vectors)
#define LIST_TILES(vectors) {multiply_2_##vectors, multiply_4_##vectors, multiply_6_##vectors},
EACH_TILE_WIDTH(DEFINE_TILES)

INLINE void multiply_any_tile(const product_tile *tile) {
    static __typeof__(multiply_2_1) *const variants[][3] = {EACH_TILE_WIDTH(LIST_TILES)};
    variants[(tile->n_cols - 1) / LANES][(tile->n_rows - 1) / 2](tile);
}

/* Copies `n_cols` columns of b, from `first` on. The last panel has only the vectors that it needs. */
INLINE void copy_panels(const ck_tile b, int64_t first, int64_t n_cols, real *panels) {
    enum { AHEAD_B_ROWS = 6 }; /* The pieces are too short for the CPU's own prefetching. */
    const int64_t whole = n_cols - n_cols % PANEL_ROWS, last_width = (n_cols - whole + LANES - 1) & -LANES;
    for (int64_t k = 0; k < b.n_rows; k++) {
        const real *row = (const real *)(b.data + k * b.stride) + first;
        for (int64_t at = 0; at < n_cols * REAL_BYTES + CACHE_LINE; at += CACHE_LINE)
            prefetch_far(row, AHEAD_B_ROWS * b.stride + at);
        for (int64_t col = 0; col < whole; col += PANEL_ROWS)
            UNROLLED for (int i = 0; i < PANEL_ROWS; i += LANES)
                store(panels + col * b.n_rows + k * PANEL_ROWS + i, load(row + col + i));
        real *last = panels + whole * b.n_rows + k * last_width;
        EACH_VECTOR(i, n, n_cols - whole, { store(last + i, load_n(row + whole + i, n, 0)); });
    }
}

static void multiply(ck_tile a, ck_tile b, ck_tile c, int adds, uintptr_t ahead, int64_t ahead_bytes,
                     real *panels) {
    const int64_t depth = b.n_rows, n_panels = (c.n_cols + PANEL_ROWS - 1) / PANEL_ROWS;
    const int64_t n_steps = (c.n_rows + PANEL_QUERIES - 1) / PANEL_QUERIES * n_panels * depth;
    const int64_t block_cols = CK_PANELS_BYTES / (depth * PANEL_ROWS * REAL_BYTES) * PANEL_ROWS;
    product_tile tile = {
        {NULL, a.column_major ? REAL_BYTES : a.stride, a.column_major ? a.stride : REAL_BYTES},
        depth, .c_stride = c.stride, .adds = adds, .ahead = ahead,
        .ahead_step = least(CACHE_LINE, (ahead_bytes + n_steps - 1) / n_steps)};
    for (int64_t first = 0; first < c.n_cols; first += block_cols) {
        const int64_t n_cols = least(block_cols, c.n_cols - first);
        copy_panels(b, first, n_cols, panels);
        for (int64_t row = 0; row < c.n_rows; row += tile.n_rows) {
            tile.n_rows = queries_in_tile(c.n_rows - row);
            tile.a.data = a.data + row * tile.a.row_stride;
            for (int64_t col = 0; col < n_cols; col += PANEL_ROWS, tile.ahead += depth * tile.ahead_step) {
                tile.n_cols = least(PANEL_ROWS, n_cols - col);
                tile.panel = panels + col * depth, tile.panel_step = (tile.n_cols + LANES - 1) & -LANES;
                tile.c = c.data + row * c.stride + (first + col) * REAL_BYTES;
                multiply_any_tile(&tile);
            }
        }
    }
}
