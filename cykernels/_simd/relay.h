/* Note [Relay]: beyond the cache, reading a row, computing and writing take about as long each,
 * and they overlap only inside one loop. So the loop that sums a row also writes out the row
 * before it, and finds the maximum of the row after it.
 */

typedef struct {
    ck_finish finish;
    ck_format format;
    const char *z, *later;
    char *dst;
    int64_t start, vectors; /* The columns that fill whole cache lines of `dst`. */
    int64_t later_vectors;
    int stream;
    vec p, q, floor, top;
} baton;

#define NO_BATON ((baton){CK_FINISH_NOTHING, REAL_FORMAT})

INLINE void finish_vector(const baton *b, int64_t col, int64_t n, int stream) {
    const ck_format stored = b->finish == CK_FINISH_KEPT ? REAL_FORMAT : b->format;
    vec v = load_as(stored, b->z + bytes_of(stored, col), n);
    if (b->finish == CK_FINISH_EXP) v = exponential(v - b->p);
    v = b->finish == CK_FINISH_LOG ? (v - b->p) - b->q : scaled(v, b->q, b->floor);
    store_as(b->format, b->dst + bytes_of(b->format, col), n, v, stream);
}

INLINE void look_later(baton *b, int64_t col, int64_t n) {
    const char *at = b->later + bytes_of(b->format, col);
    b->top = maximum(b->top, load_filled(b->format, at, n, -INFINITY));
}

/* Stores both ends of a row, outside its whole cache lines. */
INLINE void take_baton(baton *b, const ck_finished *rows, int64_t r) {
    const vec p = splat(((const real *)rows->p)[r]), q = splat(((const real *)rows->q)[r]);
    b->p = b->finish == CK_FINISH_LOG ? p : finite_below(p), b->q = q, b->floor = scale_floor(q);
    b->z = place(&rows->z, r, 0), b->dst = place(&rows->dst, r, 0), b->stream = rows->dst.stream;
    b->later = place(&rows->later, r, 0), b->later_vectors = rows->later.cols / LANES;
    b->top = splat(-INFINITY);
    const whole_lines lines = find_whole_lines(b->dst, rows->z.cols, bytes_of(b->format, 1));
    EACH_VECTOR(i, n, lines.first, { finish_vector(b, i, n, 0); });
    EACH_VECTOR(i, n, rows->z.cols - lines.end, { finish_vector(b, lines.end + i, n, 0); });
    b->start = lines.first, b->vectors = (lines.end - lines.first) / LANES;
}

/* It reads no kept exponential before column i * LANES, so the new ones may replace those. */
INLINE void carry_baton(baton *b, int64_t i) {
    if (i < b->later_vectors) look_later(b, i * LANES, LANES);
    if (i < b->vectors) finish_vector(b, b->start + i * LANES, LANES, b->stream);
}

/* Returns the later row's maxima by lane. */
INLINE vec drop_baton(baton *b, const ck_finished *rows) {
    const int64_t seen = least(b->later_vectors, rows->z.cols / LANES) * LANES;
    EACH_VECTOR(i, n, rows->later.cols - seen, { look_later(b, seen + i, n); });
    return b->top;
}
