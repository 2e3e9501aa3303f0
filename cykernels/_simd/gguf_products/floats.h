/* Scores a few queries of floats. Each code becomes exactly the value that decoding gives. */
#pragma once

#include "../formats/formats.h"
#include "../vec/vec.h"
#include "tiles.h"

/* TILE_COLS columns of a vector of rows. */
typedef struct {
    sub_block sub_blocks[MAX_SUB_BLOCKS];
    vec sums[CK_QUERY_GROUP];
    int n_sub_blocks;
    prefetcher ahead;
} tile;
_Static_assert(sizeof(tile) <= CK_UNPACKED_BYTES, "the work buffer is too small");

/* One pass over the tile, for one or two queries from `first` on. */
INLINE void add_floats(int queries, int first, ck_format format, const float *x,
                       int64_t x_step, tile *t) {
    const int count = CK_TRAITS[format].sub_block_values, zero_point = CK_TRAITS[format].zero_point;
    vec sums[2][4] = {0}; /* One for each byte of a word, to hide the latency. */
    for (int step = 0; step < t->n_sub_blocks; step++) {
        prefetch_step(&t->ahead);
        const sub_block *s = &t->sub_blocks[step];
        const float *part = x + first * x_step + sub_block_at(format, step) * count;
        const vec bias = zero_point ? s->scale * (float)-zero_point : s->bias;
        /* The middle bytes are masked but not shifted, which their scales make up for. */
        const vec scales[4] = {s->scale, s->scale * 0x1p-8f, s->scale * 0x1p-16f, s->scale};
        _Pragma("GCC unroll 2") for (int i = 0; i < count / 4; i++)
            UNROLLED for (int byte = 0; byte < 4; byte++) {
                const uvec code = byte == 3 ? s->codes[i] >> 24 : s->codes[i] & 255u << 8 * byte;
                const vec w = mul_add(to_floats((ivec)code), scales[byte], bias);
                UNROLLED for (int q = 0; q < queries; q++) {
                    const vec value = splat(part[q * x_step + 4 * i + byte]);
                    sums[q][byte] = mul_add(value, w, sums[q][byte]);
                }
            }
    }
    UNROLLED for (int q = 0; q < queries; q++)
        t->sums[first + q] += (sums[q][0] + sums[q][1]) + (sums[q][2] + sums[q][3]);
}

NOINLINE void add_dots(ck_format format, const float *x, int64_t x_step, int n_queries, tile *t) {
    for (int q = 0; q + 2 <= n_queries; q += 2) add_floats(2, q, format, x, x_step, t);
    if (n_queries % 2) add_floats(1, n_queries - 1, format, x, x_step, t);
}

/* Scattered rows are fetched a tile's width at a time, one tile of rows ahead. */
INLINE void prefetch_scattered(const ck_rows *table, int64_t first, int64_t at, int64_t n_bytes) {
    _Static_assert(LANES <= CK_ROWS_AHEAD, "too few addresses follow the last row");
    for (int64_t row = first + LANES; row < least(first + 2 * LANES, table->n_rows + LANES); row++)
        for (int64_t i = 0; i < n_bytes + CACHE_LINE; i += CACHE_LINE)
            prefetch_far(table->addresses[row], at + i);
}

static void score_gguf(const float *queries, int64_t queries_step, int64_t n_queries,
                         const ck_rows *table, char *work, float *scores, int64_t scores_step) {
    const ck_format format = table->format;
    const int64_t tile_bytes = bytes_of(format, least(TILE_COLS, table->n_cols));
    tile *t = (tile *)work;
    t->ahead.step = 1 + bytes_of(format, LANES * CK_TRAITS[format].sub_block_values) / (1 + (n_queries + 1) / 2);
    if (table->addresses || table->in_cache) t->ahead.step = 0;
    for (int64_t first = 0; first < table->n_rows; first += LANES) {
        const char *rows[LANES];
        find_rows(table, first, rows);
        t->ahead.address = (uintptr_t)rows[0] + LANES * table->stride;
        for (int q = 0; q < n_queries; q++) t->sums[q] = splat(0);
        for (int64_t col = 0; col < table->n_cols; col += TILE_COLS) {
            if (table->addresses && !table->in_cache)
                prefetch_scattered(table, first, col / TILE_COLS * tile_bytes, tile_bytes);
            const int64_t n_cols = least(TILE_COLS, table->n_cols - col);
            t->n_sub_blocks = n_cols / CK_TRAITS[format].sub_block_values;
            unpack_rows(format, rows, col, n_cols, t->sub_blocks, 1, &t->ahead);
            add_dots(format, queries + col, queries_step, n_queries, t);
        }
        for (int q = 0; q < n_queries; q++)
            store_part(scores + q * scores_step + first, least(LANES, table->n_rows - first), t->sums[q]);
    }
}
