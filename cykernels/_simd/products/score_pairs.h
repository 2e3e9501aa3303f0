/* Scores scattered pairs of a query and a row, with exactly the operations of score_panels.
 *
 * Each pair has a lane, so both sides are transposed, a square at a time.
 */

INLINE void score_lanes(ck_format format, const char **all_queries, const ck_rows *table,
                        int64_t first, int distance, real *scores) {
    const int64_t n_cols = table->n_cols;
    const char *queries[LANES], *rows[LANES];
    real scales[LANES], biases[LANES];
    for (int r = 0; r < LANES; r++) {
        vec scale = {0}, bias = {0};
        const int64_t pair = least(first + r, table->n_rows - 1);
        queries[r] = all_queries[pair], rows[r] = table->addresses[pair];
        read_scale_and_bias(format, rows[r] + bytes_of(format, n_cols), &scale, &bias);
        scales[r] = scale[0], biases[r] = bias[0];
    }
    vec sum = splat(0), x[LANES], w[LANES];
    for (int64_t done = 0; done < n_cols; done += LANES) {
        const int64_t col = least(done, n_cols - LANES); /* The last square overlaps. */
        load_square(REAL_FORMAT, queries, col, splat(0), splat(0), x);
        load_square(format, rows, col, load(scales), load(biases), w);
        if (distance) for (int64_t c = done - col; c < LANES; c++) sum = add_term(1, x[c], w[c], sum);
        else for (int64_t c = done - col; c < LANES; c++) sum = add_term(0, x[c], w[c], sum);
    }
    store_n(scores + first, least(LANES, table->n_rows - first), sum);
}

static void score_pairs(const char **queries, const ck_rows *table, int distance, real *scores) {
#define SCORE_PAIRS_IF(stored, name) \
    if (table->format == stored) score_lanes(stored, queries, table, first, distance, scores);
    for (int64_t first = 0; first < table->n_rows; first += LANES) {
        FOR_TABLE_FORMATS(SCORE_PAIRS_IF)
    }
}
