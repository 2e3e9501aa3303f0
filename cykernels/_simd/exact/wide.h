/* Sums with the lanes along the rows, which are read as they are stored.
 *
 * Lane i adds up every LANES-th column from i on, and four_horizontal_sums() adds up the lanes. A tile
 * is four rows and some queries, and its size changes no bit.
 */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "gguf.h"
#include "terms.h"

enum { TILE_ROWS = 4, MAX_TILE_QUERIES = 6, STREAM_AHEAD = 2048 };

typedef struct {
    const char *data[TILE_ROWS];
    vec scale[TILE_ROWS], bias[TILE_ROWS];
    uintptr_t ahead[TILE_ROWS]; /* Each step prefetches these, and moves them on by `ahead_step`. */
    int64_t ahead_step;
} row_tile;

/* Adds the columns from `col` on. In the last step, the lanes before `first_lane` are done already. */
INLINE void add_columns(ck_term term, ck_format format, int n_queries, const char *const *queries,
                        const row_tile *rows, int64_t col, int is_last, int64_t first_lane,
                        vec sums[][TILE_ROWS]) {
    const mask is_done = key_greater(splat_key(first_lane), lane_numbers());
    vec w[TILE_ROWS];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        w[r] = load_decoded(format, rows->data[r] + bytes_of(format, col), rows->scale[r], rows->bias[r]);
        if (is_last) w[r] = zero_where(is_done, w[r]);
        if (n_queries > 1) w[r] = in_register(w[r]);
    }
    UNROLLED for (int q = 0; q < n_queries; q++) {
        vec x = term == CK_SQUARE ? splat(0) : in_register(load(queries[q] + col * REAL_BYTES));
        if (is_last) x = zero_where(is_done, x);
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) sums[q][r] = add_term(term, x, w[r], sums[q][r]);
    }
}

INLINE void sum_tile(ck_term term, ck_format format, int n_queries, const char *const *queries,
                     row_tile *rows, int64_t n_cols, real totals[][TILE_ROWS]) {
    vec sums[MAX_TILE_QUERIES][TILE_ROWS];
    UNROLLED for (int q = 0; q < n_queries; q++)
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) sums[q][r] = splat(0);
    uint64_t col = 0;
    for (; rows->ahead_step && col + LANES <= (uint64_t)n_cols; col += LANES) {
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) prefetch_far(NULL, rows->ahead[r] += rows->ahead_step);
        add_columns(term, format, n_queries, queries, rows, col, 0, 0, sums);
    }
    for (; col + LANES <= (uint64_t)n_cols; col += LANES)
        add_columns(term, format, n_queries, queries, rows, col, 0, 0, sums);
    if (col < (uint64_t)n_cols)
        add_columns(term, format, n_queries, queries, rows, n_cols - LANES, 1, col + LANES - n_cols, sums);
    UNROLLED for (int q = 0; q < n_queries; q++) four_horizontal_sums(sums[q], totals[q]);
}

/* The last tile of queries may overlap the one before it. */
INLINE void sum_tiles(ck_term term, ck_format format, int tile_queries, const char *const *queries,
                      int64_t n_queries, const ck_rows table, uintptr_t ahead, int64_t ahead_bytes,
                      real *sums, int64_t step) {
    const int64_t row_bytes = bytes_of(format, table.n_cols), n_tiles = (table.n_rows + TILE_ROWS - 1) / TILE_ROWS;
    /* A lone query waits for memory, which delivers several streams faster than one. */
    const int are_apart = tile_queries == 1 && !table.addresses;
    const int fetches_rows = table.addresses && !table.in_cache;
    row_tile rows = {0};
    if (ahead_bytes && tile_queries > 1) {
        const int64_t n_steps = n_tiles * ((n_queries + tile_queries - 1) / tile_queries) * (table.n_cols / LANES);
        rows.ahead_step = (ahead_bytes + TILE_ROWS * n_steps - 1) / (TILE_ROWS * n_steps);
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) rows.ahead[r] = ahead + ahead_bytes / TILE_ROWS * r;
    }
    for (int64_t tile = 0; tile < n_tiles; tile++) {
        int64_t places[TILE_ROWS];
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            places[r] = least(are_apart ? r * n_tiles + tile : tile * TILE_ROWS + r, table.n_rows - 1);
            rows.data[r] = row_at(&table, places[r]);
            read_scale_and_bias(format, rows.data[r] + row_bytes, &rows.scale[r], &rows.bias[r]);
            if (are_apart && format != REAL_FORMAT && !table.in_cache) /* Converting holds the loads back. */
                rows.ahead[r] = (uintptr_t)rows.data[r] + STREAM_AHEAD, rows.ahead_step = bytes_of(format, LANES);
            if (!fetches_rows) continue;
            /* An early look at a row gets its page looked up. The steps leave out its ends. */
            prefetch_far(table.addresses[places[r] + CK_ROWS_AHEAD - TILE_ROWS], 0);
            rows.ahead[r] = (uintptr_t)table.addresses[places[r] + 2 * TILE_ROWS];
            rows.ahead_step = bytes_of(format, LANES);
            prefetch_far(NULL, rows.ahead[r] + row_bytes - 1);
        }
        for (int64_t done = 0; done < n_queries; done += tile_queries) {
            const int64_t first = least(done, n_queries - tile_queries);
            real totals[MAX_TILE_QUERIES][TILE_ROWS];
            sum_tile(term, format, tile_queries, queries + first, &rows, table.n_cols, totals);
            if (fetches_rows) rows.ahead_step = 0;
            real *dst = sums + first * step;
            if (!are_apart && (tile + 1) * TILE_ROWS <= table.n_rows)
                UNROLLED for (int q = 0; q < tile_queries; q++) memcpy(dst + q * step + places[0], totals[q], sizeof *totals);
            else
                UNROLLED for (int q = 0; q < tile_queries; q++)
                    UNROLLED for (int r = 0; r < TILE_ROWS; r++) dst[q * step + places[r]] = totals[q][r];
        }
    }
}

/* Each variant is a function of its own. Inlined into one, GCC spills their sums. */
typedef void wide_variant(const char *const *queries, int64_t n_queries, const ck_rows *table,
                          uintptr_t ahead, int64_t ahead_bytes, real *sums, int64_t step);
#define WIDE_VARIANT(term, format, size)                                                                \
    NOINLINE void sum_##term##_##format##_##size(const char *const *queries, int64_t n_queries,         \
                                                 const ck_rows *table, uintptr_t ahead,                 \
                                                 int64_t ahead_bytes, real *sums, int64_t step) {       \
        sum_tiles(term, format, size, queries, size == 1 ? 1 : n_queries, *table, ahead, ahead_bytes,   \
                  sums, step);                                                                          \
    }

#define SMALL_TILES(X, format) X(CK_SQUARE, format, 1) CK_PAIR_TERMS(X, format, 1) CK_PAIR_TERMS(X, format, 2)
#if defined(CK_TARGET_avx512) || defined(CK_TARGET_neon) /* They have 32 registers. */
#define LARGE_TILES(X) CK_PAIR_TERMS(X, REAL_FORMAT, 4) CK_PAIR_TERMS(X, REAL_FORMAT, 6)
#else
#define LARGE_TILES(X)
#endif

#define DEFINE_SMALL_TILES(format, name) SMALL_TILES(WIDE_VARIANT, format)
FOR_TABLE_FORMATS(DEFINE_SMALL_TILES)
LARGE_TILES(WIDE_VARIANT)

static void sum_wide(ck_term term, const char **queries, int64_t n_queries, const ck_rows *rows,
                     uintptr_t ahead, int64_t ahead_bytes, real *sums, int64_t step) {
#if CK_BITS == 32
    if (CK_TRAITS[rows->format].sub_block_values) return sum_gguf(term, (const float *)*queries, rows, sums);
#endif
    /* The largest tile that wastes little. Of the variants that fit, the last is taken. */
    const int most = n_queries == 7 || n_queries == 8 ? 4 : n_queries == 5 ? 2 : n_queries;
    wide_variant *variant = NULL;
#define TAKE_IF(term_, format_, size) \
    if (term == term_ && rows->format == format_ && size <= most) variant = sum_##term_##_##format_##_##size;
#define TAKE_SMALL_TILES(format_, name) SMALL_TILES(TAKE_IF, format_)
    FOR_TABLE_FORMATS(TAKE_SMALL_TILES)
    LARGE_TILES(TAKE_IF)
    variant(queries, n_queries, rows, ahead, ahead_bytes, sums, step);
}
