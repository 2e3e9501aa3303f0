/* Scores several quantised queries against rows that were unpacked once for all of them. */
#pragma once

#include "../formats/formats.h"
#include "../vec/dot.h"
#include "../vec/vec.h"
#include "quantizing.h"
#include "tiles.h"

/* The sums of so many queries with a panel fill the registers. */
#if defined(VNNI) || defined(CK_TARGET_neon)
#define PASS_QUERIES 6
#else
#define PASS_QUERIES 4
#endif

/* A pass of some queries over some columns of a panel. */
typedef struct {
    const float *queries; /* At those columns. */
    int64_t queries_step, n_queries, n_sub_blocks;
    int count, has_bias; /* `count` is that of a sub-block's values. */
    const sub_block *panel;
    float *scores;
    int64_t scores_step, n_rows;
    int adds; /* To the scores of earlier columns. */
    prefetcher *ahead;
} pass;

#define EACH_DOT(q, v) UNROLLED for (int q = 0; q < queries; q++) UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)

INLINE void dots_of_bytes(int queries, const float *const x[], int n_words, const sub_block *s, ivec dots[][PANEL_VECTORS]) {
    EACH_DOT(q, v) dots[q][v] = start_byte_sums(x[q] + n_words);
    UNROLLED for (int i = 0; i < n_words; i++) {
        uvec codes[PANEL_VECTORS];
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) codes[v] = (uvec)in_register((vec)all_bytes(s[v].codes[i]));
        EACH_DOT(q, v) dots[q][v] = add_bytes(dots[q][v], codes[v], splat_word(x[q] + i));
    }
    EACH_DOT(q, v) dots[q][v] = finish_byte_sums(x[q] + n_words, dots[q][v]);
}

INLINE void dots_of_pairs(int queries, const float *const x[], int n_words, const sub_block *s, ivec dots[][PANEL_VECTORS]) {
    pair_sums sums[PASS_QUERIES][PANEL_VECTORS];
    EACH_DOT(q, v) sums[q][v] = start_pair_sums(start_of(x[q] + n_words));
    UNROLLED for (int i = 0; i < n_words / 2; i++)
        UNROLLED for (int odd = 0; odd < 2; odd++) {
            uvec pairs[PANEL_VECTORS];
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) pairs[v] = odd ? odd_bytes(s[v].codes[i]) : even_bytes(s[v].codes[i]);
            EACH_DOT(q, v) sums[q][v] = add_pairs(sums[q][v], pairs[v], splat_word(x[q] + 2 * i + odd));
        }
    EACH_DOT(q, v) dots[q][v] = finish_pair_sums(sums[q][v]);
}

/* `queries` is even. If the pass has one fewer, its last query is multiplied twice and stored once. */
INLINE void run_pass(int bits, int count, int queries, const pass p) {
    const int n_words = count * bits / 32;
    const float *x[PASS_QUERIES];
    vec sums[PASS_QUERIES][PANEL_VECTORS];
    prefetcher ahead = *p.ahead;
    UNROLLED for (int q = 0; q < queries; q++) x[q] = p.queries + least(q, p.n_queries - 1) * p.queries_step;
    EACH_DOT(q, v) {
        const int64_t n = q < p.n_queries ? least(LANES, p.n_rows - v * LANES) : 0;
        sums[q][v] = p.adds && n > 0 ? load_part(p.scores + q * p.scores_step + v * LANES, n, splat(0)) : splat(0);
        prefetch_far(p.scores, 4 * (q * p.scores_step + (v + 1) * LANES - 1));
    }
    for (const sub_block *s = p.panel; s < p.panel + p.n_sub_blocks * PANEL_VECTORS; s += PANEL_VECTORS) {
        ivec dots[PASS_QUERIES][PANEL_VECTORS];
        prefetch_step(&ahead);
        if (bits == 8) dots_of_bytes(queries, x, n_words, s, dots);
        else dots_of_pairs(queries, x, n_words, s, dots);
        EACH_DOT(q, v) sums[q][v] = add_dot(x[q] + n_words, dots[q][v], s + v, sums[q][v]);
        if (p.has_bias) EACH_DOT(q, v) sums[q][v] = add_bias(x[q] + n_words, s + v, sums[q][v]);
        UNROLLED for (int q = 0; q < queries; q++) {
            x[q] += n_words + N_QUERY_NUMBERS;
            __asm__("" : "+r"(x[q])); /* Else GCC keeps an offset for each word, on the stack. */
        }
    }
    EACH_DOT(q, v) {
        const int64_t n = q < p.n_queries ? p.n_rows - v * LANES : 0;
        if (n >= LANES) store(p.scores + q * p.scores_step + v * LANES, sums[q][v]);
        else if (n > 0) store_part(p.scores + q * p.scores_step + v * LANES, n, sums[q][v]);
    }
    *p.ahead = ahead;
}

#define DEFINE_PASS(bits, queries)                        \
    NOINLINE void pass_##bits##_##queries(const pass *p) { \
        if (p->count == 16) run_pass(bits, 16, queries, *p); \
        else run_pass(bits, 32, queries, *p);              \
    }
#define DEFINE_PASSES(queries) DEFINE_PASS(8, queries) DEFINE_PASS(16, queries)
DEFINE_PASSES(2)
DEFINE_PASSES(4)
#if PASS_QUERIES == 6
DEFINE_PASSES(6)
#endif

INLINE int64_t count_passes(int64_t n_queries) { return (n_queries + PASS_QUERIES - 1) / PASS_QUERIES; }

/* The products with the `n_cols` columns of a panel that start at `col`. */
INLINE void score_panel(const ck_rows *table, int64_t first, int64_t col, int64_t n_cols, const sub_block *panel, int bits,
                           const float *queries, int64_t n_queries, float *scores, int64_t scores_step, prefetcher *ahead) {
    const ck_traits *traits = &CK_TRAITS[table->format];
    pass p = {.queries_step = quantized_length(table->format, table->n_cols, bits), .n_sub_blocks = n_cols / traits->sub_block_values,
              .count = traits->sub_block_values, .has_bias = !traits->zero_point, .panel = panel,
              .scores_step = scores_step, .n_rows = table->n_rows - first, .adds = col > 0, .ahead = ahead};
    queries += quantized_length(table->format, col, bits);
    for (int64_t done = 0; done < n_queries; done += p.n_queries) {
        const int64_t left = n_queries - done;
        /* Two queries alone have too few sums to hide the latency, so eight go as four and four. */
        p.n_queries = left == 7 || left == 8 ? 4 : least(left, PASS_QUERIES);
        p.queries = queries + done * p.queries_step, p.scores = scores + done * scores_step + first;
        if (p.n_queries <= 2) (bits == 8 ? pass_8_2 : pass_16_2)(&p);
        else if (p.n_queries <= 4) (bits == 8 ? pass_8_4 : pass_16_4)(&p);
#if PASS_QUERIES == 6
        else (bits == 8 ? pass_8_6 : pass_16_6)(&p);
#endif
    }
}

INLINE void unpack_panel(const ck_rows *table, int64_t first, int64_t col, int64_t n_cols, sub_block *panel, prefetcher *ahead) {
    for (int v = 0; v < PANEL_VECTORS; v++) {
        const char *rows[LANES];
        find_rows(table, first + v * LANES, rows);
        unpack_rows(table->format, rows, col, n_cols, panel + v, PANEL_VECTORS, ahead);
    }
}

/* Of the panel that follows the one at `first`, in so many steps for each sub-block of a row. */
INLINE prefetcher fetching_after(const ck_rows *table, int64_t first, int64_t n_steps) {
    const int64_t n_bytes = bytes_of(table->format, PANEL_ROWS * CK_TRAITS[table->format].sub_block_values);
    return (prefetcher){(uintptr_t)row_at(table, first) + PANEL_ROWS * table->stride, (n_bytes + n_steps - 1) / n_steps};
}

/* For one group. It unpacks as many columns at a time as fit in L1. */
static void score_several(const float *queries, int n_queries, int bits, const ck_rows *table, sub_block *panel,
                          float *scores, int64_t scores_step) {
    for (int64_t first = 0; first < table->n_rows; first += PANEL_ROWS) {
        prefetcher ahead = fetching_after(table, first, PANEL_VECTORS + count_passes(n_queries));
        for (int64_t col = 0; col < table->n_cols; col += TILE_COLS) {
            const int64_t n_cols = least(TILE_COLS, table->n_cols - col);
            unpack_panel(table, first, col, n_cols, panel, &ahead);
            score_panel(table, first, col, n_cols, panel, bits, queries, n_queries, scores, scores_step, &ahead);
        }
    }
}

static int64_t unpacked_row_bytes(ck_format format, int64_t n_cols) {
    return n_cols / CK_TRAITS[format].sub_block_values * sizeof(sub_block) / LANES;
}

static inline void unpack_panels(const ck_rows *table, char *panels) {
    const int64_t row_bytes = unpacked_row_bytes(table->format, table->n_cols);
    for (int64_t first = 0; first < table->n_rows; first += PANEL_ROWS) {
        prefetcher ahead = fetching_after(table, first, PANEL_VECTORS);
        unpack_panel(table, first, 0, table->n_cols, (sub_block *)(panels + first * row_bytes), &ahead);
    }
}

static void score_unpacked(const float *queries, int64_t n_queries, int bits, const ck_rows *table, const char *panels,
                           uintptr_t ahead_address, int64_t ahead_bytes, float *scores, int64_t scores_step) {
    const int64_t row_bytes = unpacked_row_bytes(table->format, table->n_cols);
    const int64_t n_steps = table->n_rows * row_bytes / (PANEL_VECTORS * sizeof(sub_block)) * count_passes(n_queries);
    prefetcher ahead = {ahead_address, (ahead_bytes + n_steps) / (n_steps + 1)};
    for (int64_t first = 0; first < table->n_rows; first += PANEL_ROWS) {
        const sub_block *panel = (const sub_block *)(panels + first * row_bytes);
        score_panel(table, first, 0, table->n_cols, panel, bits, queries, n_queries, scores, scores_step, &ahead);
    }
}
