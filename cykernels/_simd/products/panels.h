/* Transposes rows into a panel, in which each has one lane of a vector. */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"

#if defined(CK_TARGET_avx512) || defined(CK_TARGET_neon)
#define PANEL_VECTORS 4 /* With 32 registers there is room for more sums. */
#else
#define PANEL_VECTORS 2
#endif
#define PANEL_ROWS (PANEL_VECTORS * LANES)

INLINE real *row_of(const ck_tile x, int64_t row) { return (real *)(x.data + row * x.stride); }
INLINE int64_t whole_vectors(int64_t count) { return (count + LANES - 1) & -LANES; }

/* A vector for each of LANES columns of LANES rows, from `col` on. */
INLINE void load_square(ck_format format, const char *const rows[LANES], int64_t col, vec scale,
                        vec bias, vec square[LANES]) {
    UNROLLED for (int r = 0; r < LANES; r++)
        square[r] = load_as(format, rows[r] + bytes_of(format, col), LANES);
    transpose(square);
    if (is_quantized(format))
        UNROLLED for (int c = 0; c < LANES; c++) square[c] = mul_add(square[c], scale, bias);
}

/* Writes the first `n` of those. */
INLINE void pack_square(ck_format format, const char *const rows[LANES], int64_t col, int64_t n,
                        vec scale, vec bias, real *dst, int64_t step) {
    vec square[LANES];
    load_square(format, rows, col, scale, bias, square);
    UNROLLED for (int c = 0; c < LANES; c++)
        if (c < n) store(dst + (col + c) * step, square[c]);
}

/* Writes `vectors` vectors for each column, from as many times LANES rows from `first` on. */
INLINE void pack_panel(ck_format format, int vectors, const ck_rows *table, int64_t first,
                       real *panel) {
    const int64_t n_cols = table->n_cols, n_rows = vectors * LANES;
    const char *rows[PANEL_ROWS];
    real scales[PANEL_ROWS], biases[PANEL_ROWS];
    vec copies[PANEL_ROWS];
    for (int r = 0; r < n_rows; r++) {
        vec scale = {0}, bias = {0};
        rows[r] = row_at(table, least(first + r, table->n_rows - 1));
        read_scale_and_bias(format, rows[r] + bytes_of(format, n_cols), &scale, &bias);
        scales[r] = scale[0], biases[r] = bias[0];
    }
#define PACK_SQUARES(col, n)                                                                   \
    _Pragma("GCC unroll 1") for (int r = 0; r < n_rows; r += LANES)                            \
        pack_square(format, rows + r, col, n, load(scales + r), load(biases + r), panel + r, n_rows)
    if (n_cols < LANES) {
        for (int r = 0; r < n_rows; r++) {
            copies[r] = load_short(format, rows[r], n_cols);
            rows[r] = (const char *)&copies[r];
        }
        PACK_SQUARES(0, n_cols);
        return;
    }
    /* The last squares overlap those before them. */
    for (int64_t col = 0; col < n_cols; col += LANES)
        PACK_SQUARES(least(col, n_cols - LANES), LANES);
}
