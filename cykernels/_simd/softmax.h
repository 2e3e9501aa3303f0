/* The element-wise steps of softmax, its relatives and their gradients. See Note [Lines]. */

INLINE void adjust_rows(const ck_block x, const ck_adjustment how, int plain, const ck_block dst) {
    const vec clip = splat(how.clip), scale = splat(how.scale), dropped = splat(-INFINITY);
    for (int64_t r = 0; r < x.rows; r++) {
        const int64_t visible = how.visible ? how.visible[r] : x.cols;
        EACH_VECTOR(col, n, visible, {
            vec z = load_n(place(&x, r, col), n, 0);
            if (!plain) z = minimum(clip, maximum(-clip, z));
            z *= scale;
            if (!plain && how.mask.data) {
                vec m = load_n(place(&how.mask, r, col), n, 0);
                z = how.mask_is_bool ? choose(equal(m, splat(0)), dropped, z)
                                     : choose(equal(m, dropped), dropped, z + m);
            }
            store_n(place(&dst, r, col), n, z);
        });
        EACH_VECTOR(i, n, x.cols - visible, { store_n(place(&dst, r, visible + i), n, dropped); });
    }
}

static void adjust(const ck_block *x, const ck_adjustment *how, const ck_block *dst) {
    if (how->clip == INFINITY && !how->mask.data) adjust_rows(*x, *how, 1, *dst);
    else adjust_rows(*x, *how, 0, *dst);
}

typedef struct {
    const real *a, *b;
    const real *p, *q; /* Across columns. */
    vec row_p, row_q, s;
} operands;

INLINE vec evaluate(ck_formula formula, int across, const operands *o, int64_t col, int64_t n) {
    const int uses_q = formula == CK_SCALE || formula == CK_SHIFT || formula == CK_BLEND;
    vec p = across ? load_n(o->p + col, n, 0) : o->row_p;
    vec q = across && uses_q ? load_n(o->q + col, n, 0) : o->row_q;
    if (formula == CK_FILL) return choose(is_number(p), o->s, p);
    vec a = load_n(o->a + col, n, 0);
    if (formula == CK_SCALE) return scaled(a, p, q);
    if (formula == CK_SHIFT) return (a - p) - q;
    if (formula == CK_ADD) return a + p;
    vec b = load_n(o->b + col, n, 0);
    if (formula == CK_BLEND) return a * p - b * q;
    if (formula == CK_SOFTMAX_GRAD) return zero_where(equal(a, splat(0)), a * (b - p) * o->s);
    vec e = exponential(minimum(splat(EXP_CEILING), a));
    return zero_where(equal(a, splat(-INFINITY)), (b - e * p) * o->s);
}

/* For a vector or more. The last one overlaps the one before, and is computed first because `dst`
 * may be an operand. */
INLINE void store_row(ck_formula formula, int across, const operands *o, int64_t cols, real *dst) {
    const int64_t last = cols - LANES;
    const vec end = evaluate(formula, across, o, last, LANES);
    int64_t i = 0;
    for (; i + (GROUP - 1) * LANES < last; i += GROUP * LANES)
        UNROLLED for (int k = 0; k < GROUP * LANES; k += LANES)
            store(dst + i + k, evaluate(formula, across, o, i + k, LANES));
    for (; i < last; i += LANES) store(dst + i, evaluate(formula, across, o, i, LANES));
    store(dst + last, end);
}

INLINE void stream_row(ck_formula formula, int across, const operands *o, int64_t cols, real *dst) {
    const whole_lines lines = find_whole_lines(dst, cols, REAL_BYTES);
    const int64_t head = lines.first, end = lines.end;
    EACH_VECTOR(i, n, head, { store_n(dst + i, n, evaluate(formula, across, o, i, n)); });
    _Pragma("GCC unroll 2") for (int64_t i = head; i < end; i += LANES)
        store_streaming(dst + i, evaluate(formula, across, o, i, LANES));
    EACH_VECTOR(i, n, cols - end, {
        store_n(dst + end + i, n, evaluate(formula, across, o, end + i, n));
    });
}

INLINE void map_rows(ck_formula formula, int across, const ck_block a, const ck_block b,
                     const real *p, const real *q, real s, const ck_block dst) {
    operands o = {.p = p, .q = q, .s = splat(s)};
    for (int64_t r = 0; r < dst.rows; r++) {
        real *row = (real *)place(&dst, r, 0);
        o.a = (const real *)place(&a, r, 0);
        o.b = (const real *)place(&b, r, 0);
        if (!across) {
            o.row_p = splat(p[r]);
            o.row_q = splat(q[r]);
        }
        if (dst.cols < LANES)
            store_part(row, dst.cols, evaluate(formula, across, &o, 0, dst.cols));
        else if (dst.stream) stream_row(formula, across, &o, dst.cols, row);
        else store_row(formula, across, &o, dst.cols, row);
    }
}

/* The part of a block that holds `count` lines from `first` on. */
INLINE ck_block some_lines(ck_block block, int across, int64_t first, int64_t count) {
    block.data = across ? place(&block, 0, first) : place(&block, first, 0);
    *(across ? &block.cols : &block.rows) = count;
    return block;
}

static void scale_lines(const ck_block *a, int across, const real *p, const ck_block *dst) {
    enum { BATCH = 1024 };
    const int64_t lines = across ? dst->cols : dst->rows;
    for (int64_t first = 0; first < lines; first += BATCH) {
        const int64_t count = least(BATCH, lines - first);
        real floors[BATCH];
        EACH_VECTOR(i, n, count, { store(floors + i, scale_floor(load_n(p + first + i, n, 1))); });
        const ck_block from = some_lines(*a, across, first, count);
        const ck_block to = some_lines(*dst, across, first, count);
        if (across) map_rows(CK_SCALE, 1, from, from, p + first, floors, 0, to);
        else map_rows(CK_SCALE, 0, from, from, p + first, floors, 0, to);
    }
}

static void map(ck_formula formula, const ck_block *a, const ck_block *b, int across,
                const void *p, const void *q, double s, const ck_block *dst) {
    if (!b) b = a;
    if (!q) q = p;
#define MAP(formula)                                         \
    if (across) map_rows(formula, 1, *a, *b, p, q, s, *dst); \
    else map_rows(formula, 0, *a, *b, p, q, s, *dst)
    switch (formula) {
    case CK_SCALE: scale_lines(a, across, p, dst); break;
    CASE(CK_SHIFT, MAP);
    CASE(CK_ADD, MAP);
    CASE(CK_FILL, MAP);
    CASE(CK_BLEND, MAP);
    CASE(CK_SOFTMAX_GRAD, MAP);
    CASE(CK_LOG_GRAD, MAP);
    }
}

static void reciprocals(const void *sums, int64_t count, double of_zero, void *result) {
    EACH_VECTOR(i, n, count, {
        vec sum = load_n((const real *)sums + i, n, 1);
        store_n((real *)result + i, n, choose(equal(sum, splat(0)), splat(of_zero), 1 / sum));
    });
}

static void log1p_each(const void *rests, int64_t count, void *result) {
    EACH_VECTOR(i, n, count, {
        store_n((real *)result + i, n, log_one_plus(load_n((const real *)rests + i, n, 0)));
    });
}

/* Readies lines with an infinite maximum for (z - maximum) - log: they become NaN, except that
 * a masked line with nothing left stays -inf. */
static void settle_infinities(void *maxima, void *logs, int64_t count, int masked) {
    EACH_VECTOR(i, n, count, {
        vec top = load_n((real *)maxima + i, n, 0);
        if (masked) top = zero_where(equal(top, splat(-INFINITY)), top);
        store_n((real *)maxima + i, n, top);
        store_n((real *)logs + i, n, load_n((real *)logs + i, n, 0) + (top - top));
    });
}
