/* Scores several quantised queries. A tile is unpacked once for all of them. */
#pragma once

#include "../formats/formats.h"
#include "../vec/vec.h"
#include "instructions.h"
#include "quantizing.h"
#include "tiles.h"

/* One pass over the tile, for 1, 2 or 4 queries from `first` on, whose sums stay in registers. `x` is the
 * tile's part of query 0. */
INLINE void add_quantized(ck_format format, int queries, int first, const float *x, int64_t x_step, tile *t) {
    const int count = CK_TRAITS[format].sub_block_values;
    x += first * x_step;
    for (int step = 0; step < t->n_sub_blocks; step++, x += quantized_length(format, count)) {
        prefetch_step(t);
        const float *parts[4];
        UNROLLED for (int q = 0; q < queries; q++) {
            parts[q] = x + q * x_step;
            __asm__("" : "+r"(parts[q])); /* Else GCC keeps an offset for each word, on the stack. */
        }
        partial_sums dots[4][TILE_VECTORS];
        UNROLLED for (int q = 0; q < queries; q++)
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) dots[q][v] = start_dot(format, parts[q]);
        UNROLLED for (int i = 0; i < count / 2; i++) {
            uvec pairs[TILE_VECTORS];
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                const uvec codes = t->sub_blocks[v][step].codes[i / 2];
                pairs[v] = i % 2 ? odd_bytes(codes) : even_bytes(codes);
            }
            UNROLLED for (int q = 0; q < queries; q++)
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                    dots[q][v] = add_pairs(dots[q][v], pairs[v], splat_word(parts[q] + i));
        }
        UNROLLED for (int q = 0; q < queries; q++)
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                const sub_block *s = &t->sub_blocks[v][step];
                vec *sum = &t->sums[first + q][v];
                *sum = add_dot(format, parts[q], finish_sums(dots[q][v]), s, *sum);
            }
    }
}

typedef void pass(const float *x, int64_t x_step, int n_queries, tile *t);
#define DEFINE_PASSES(format, name)                                                            \
    NOINLINE void name##_add_passes(const float *x, int64_t x_step, int n_queries, tile *t) {  \
        for (int q = 0; q + 4 <= n_queries; q += 4) add_quantized(format, 4, q, x, x_step, t); \
        if (n_queries & 2) add_quantized(format, 2, n_queries & ~3, x, x_step, t);             \
        if (n_queries & 1) add_quantized(format, 1, n_queries - 1, x, x_step, t);              \
    }
CK_BLOCK_FORMATS(DEFINE_PASSES)

static void score_several(const float *queries, int n_queries, const ck_rows *table, tile *t, float *scores,
                          int64_t scores_step) {
    enum { TILE_ROWS = TILE_VECTORS * LANES };
    const ck_format format = table->format;
    const int count = CK_TRAITS[format].sub_block_values;
    const int n_passes = n_queries / 4 + __builtin_popcount(n_queries % 4);
    const int64_t x_step = quantized_length(format, table->n_cols);
    const int64_t tile_length = quantized_length(format, TILE_COLS);
    pass *add = NULL;
#define TAKE_IF(stored, name) if (format == stored) add = name##_add_passes;
    CK_BLOCK_FORMATS(TAKE_IF)
    t->ahead_step = 1 + bytes_of(format, TILE_ROWS * count) / n_passes;
    for (int64_t first = 0; first < table->n_rows; first += TILE_ROWS) {
        const char *rows[TILE_VECTORS][LANES];
        for (int v = 0; v < TILE_VECTORS; v++) find_rows(table, first + v * LANES, rows[v]);
        t->ahead = (uintptr_t)rows[0][0] + TILE_ROWS * table->stride;
        memset(t->sums, 0, n_queries * sizeof *t->sums);
        for (int64_t col = 0; col < table->n_cols; col += TILE_COLS) {
            for (int v = 0; v < TILE_VECTORS; v++) fill_tile(table, rows[v], col, t, v);
            add(queries + col / TILE_COLS * tile_length, x_step, n_queries, t);
        }
        for (int q = 0; q < n_queries; q++)
            EACH_VECTOR(i, n, least(TILE_ROWS, table->n_rows - first), {
                store_n(scores + q * scores_step + first + i, n, t->sums[q][i / LANES]);
            });
    }
}
