/* Note [Relay]: beyond the cache, reading a row, computing and writing take about as long each,
 * and they overlap only inside one loop. So the loop that sums a row also streams out the row
 * before it. That takes exp twice, because keeping it would put plain stores between streaming
 * ones, which is slower than either.
 */

typedef struct {
    const real *z;
    real *dst;
    int64_t vectors; /* To be streamed. */
    vec p, q, floor;
    const real *later;
    int64_t later_vectors;
    vec top;
} baton;

INLINE vec finished_value(int log, const baton *b, int64_t col, int64_t n) {
    const vec shifted = load_n(b->z + col, n, 0) - b->p;
    return log ? shifted - b->q : scaled(exponential(shifted), b->q, b->floor);
}

/* Stores the start of a row, up to its first whole cache line. */
INLINE baton take_baton(int log, const ck_finished *rows, int64_t r) {
    const vec p = splat(((const real *)rows->p)[r]), q = splat(((const real *)rows->q)[r]);
    baton b = {(const real *)place(&rows->z, r, 0), (real *)place(&rows->dst, r, 0), 0,
               log ? p : finite_below(p), q, scale_floor(q),
               (const real *)place(&rows->later, r, 0), rows->later.cols / LANES, splat(-INFINITY)};
    const whole_lines lines = find_whole_lines(b.dst, rows->z.cols);
    EACH_VECTOR(i, n, lines.first, { store_n(b.dst + i, n, finished_value(log, &b, i, n)); });
    b.z += lines.first, b.dst += lines.first, b.vectors = (lines.end - lines.first) / LANES;
    return b;
}

INLINE void carry_baton(int log, baton *b, int64_t i) {
    if (i < b->later_vectors) b->top = maximum(b->top, load(b->later + i * LANES));
    if (i < b->vectors) store_streaming(b->dst + i * LANES, finished_value(log, b, i * LANES, LANES));
}

/* Stores the end of the row, and returns the later row's maxima by lane. */
INLINE vec drop_baton(int log, baton *b, const ck_finished *rows, int64_t r) {
    const int64_t done = b->vectors * LANES;
    const int64_t left = (real *)place(&rows->dst, r, rows->z.cols) - b->dst - done;
    EACH_VECTOR(i, n, left, { store_n(b->dst + done + i, n, finished_value(log, b, done + i, n)); });
    const int64_t seen = least(b->later_vectors, rows->z.cols / LANES) * LANES;
    EACH_VECTOR(i, n, rows->later.cols - seen, {
        b->top = maximum(b->top, load_n(b->later + seen + i, n, -INFINITY));
    });
    return b->top;
}
