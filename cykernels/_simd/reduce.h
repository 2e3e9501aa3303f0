/* Maxima and sums of each line of a block. See Note [Lines].
 *
 * Note [Summation order]: a lane adds RUN terms in turn, and the runs are added with their
 * rounding errors kept. A row's lanes are then folded by one fixed tree. So the bits of a sum
 * depend on no other line, zeros at the end do not change them, and the error does not grow
 * with the length.
 */
#define RUN 16

/* The lane-wise maximum of `count` vectors of `n` lanes. NaN may be kept or dropped. */
INLINE vec sweep_maximum(const char *p, int64_t step, int64_t count, int64_t n, vec top) {
    int64_t i = 0;
    if (count >= 4) {
        vec tops[4] = {top, top, top, top};
        for (; i + 4 <= count; i += 4)
            UNROLLED for (int k = 0; k < 4; k++)
                tops[k] = maximum(tops[k], load_n(p + (i + k) * step, n, -INFINITY));
        top = maximum(maximum(tops[0], tops[1]), maximum(tops[2], tops[3]));
    }
    for (; i < count; i++) top = maximum(top, load_n(p + i * step, n, -INFINITY));
    return top;
}

INLINE void store_maxima(real *result, int64_t rows, const vec tops[LANES]) {
    /* Adding 0 settles which zero is the larger, which the order of the loads must not decide. */
    store_part(result, rows, fold_each(FOLD_MAX, tops) + 0);
}

INLINE void row_maxima(const ck_block a, int64_t full, real *result) {
    const int64_t tail = a.cols % LANES;
    for (int64_t first = 0; first < a.rows; first += LANES) {
        const int64_t rows = least(LANES, a.rows - first);
        vec tops[LANES];
        for (int64_t r = 0; r < rows; r++) {
            const char *row = place(&a, first + r, 0);
            vec top = splat(-INFINITY);
            if (full >= 8) { /* Aligned loads between the two ends, which they may overlap. */
                top = maximum(load(row), load(place(&a, first + r, a.cols - LANES)));
                const int64_t skip = -(uintptr_t)row % VEC_BYTES;
                const int64_t count = (a.cols * REAL_BYTES - skip) / VEC_BYTES;
                tops[r] = sweep_maximum(row + skip, VEC_BYTES, count, LANES, top);
            } else {
                if (tail) top = load_part(row + full * VEC_BYTES, tail, top);
                tops[r] = sweep_maximum(row, VEC_BYTES, full, LANES, top);
            }
        }
        for (int64_t r = rows; r < LANES; r++) tops[r] = splat(0);
        store_maxima(result + first, rows, tops);
    }
}

static void maxima(const ck_block *block, int across, void *result) {
    const ck_block a = *block;
    if (across)
        EACH_VECTOR(col, n, a.cols, {
            vec top = sweep_maximum(place(&a, 0, col), a.pitch, a.rows, n, splat(-INFINITY));
            store_n((real *)result + col, n, top);
        });
    else if (a.cols < LANES) row_maxima(a, 0, result);
    else row_maxima(a, a.cols / LANES, result);
}

/* One sweep along a line, or along a vector of lines. */
typedef struct {
    const char *a;
    char *b;
    uintptr_t ahead[2];
    int64_t a_step, b_step, ahead_step[2];
    vec p;
    vec run, ties;
    int relays;
    baton baton;
} sweep;

INLINE int is_exp(ck_term term) { return term == CK_EXP || term == CK_EXP_REST || term == CK_REST; }
INLINE int inputs(ck_term term) { return term == CK_DOT_KEPT || term == CK_SUM_KEPT ? 2 : 1; }
INLINE int counts_ties(ck_term term) { return term == CK_EXP_REST || term == CK_REST; }

INLINE void add_term(ck_term term, sweep *s, int64_t i, int64_t n) {
    char *at_b = s->b + i * s->b_step;
    vec a = load_n(s->a + i * s->a_step, n, is_exp(term) ? -INFINITY : 0);
    UNROLLED for (int k = 0; k < inputs(term); k++)
        prefetch((const void *)s->ahead[k], i * s->ahead_step[k]);
    if (is_exp(term)) {
        vec e = exponential(a - s->p);
        if (counts_ties(term)) {
            /* Compared before the subtraction, which turns an infinite maximum into NaN. */
            mask tied = equal(a, s->p);
            s->ties = add_where(tied, s->ties, splat(1));
            s->run = choose(tied, s->run, s->run + e);
            e = choose(tied, splat(1), e);
        } else {
            s->run += e;
        }
        if (term != CK_REST && !s->relays) store_n(at_b, n, e);
    } else if (term == CK_SUM) {
        s->run += a;
    } else {
        vec b = load_n(at_b, n, 0);
        s->run += term == CK_DOT        ? a * b
                  : term == CK_DOT_KEPT ? zero_where(equal(a, splat(0)), a * b)
                                        : zero_where(equal(a, splat(-INFINITY)), b);
    }
}

/* Adds `count` vectors of `n` lanes, then one of `tail` lanes. */
INLINE vec sweep_sum(ck_term term, sweep *s, int64_t count, int64_t n, int64_t tail) {
    if (term == CK_EXP) s->p = finite_below(s->p);
    vec total = splat(0), error = splat(0);
    s->ties = splat(0);
    for (int64_t first = 0;; first += RUN) {
        const int is_last = count - first + (tail != 0) <= RUN;
        const int64_t end = is_last ? count : first + RUN;
        s->run = splat(0);
        for (int64_t i = first; i < end; i++) {
            add_term(term, s, i, n);
            if (s->relays) carry_baton(term == CK_REST, &s->baton, i);
        }
        if (is_last && tail) add_term(term, s, count, tail);
        if (is_last && !first) return s->run;
        vec sum = total + s->run, added = sum - total;
        error += (total - (sum - added)) + (s->run - added);
        total = sum;
        /* An infinite total has a NaN error. */
        if (is_last) return add_where(is_number(error), total, error);
    }
}

INLINE vec with_ties(vec sum, vec ties) { return sum + maximum(splat(0), ties - 1); }

INLINE void row_sums(ck_term term, const ck_block a, const ck_block b, int64_t full, const real *p,
                     const ck_grid *ahead, real *result, int relays, const ck_finished *earlier) {
    sweep s = {.a_step = VEC_BYTES, .b_step = VEC_BYTES, .relays = relays};
    for (int64_t first = 0; first < a.rows; first += LANES) {
        const int64_t rows = least(LANES, a.rows - first);
        vec sums[LANES], ties[LANES], tops[LANES];
        for (int64_t r = 0; r < rows; r++) {
            s.a = place(&a, first + r, 0);
            s.b = place(&b, first + r, 0);
            UNROLLED for (int k = 0; k < inputs(term); k++) {
                s.ahead[k] = (uintptr_t)ahead[k].data + (first + r) * ahead[k].row_step;
                s.ahead_step[k] = LANES * ahead[k].col_step;
            }
            if (is_exp(term)) s.p = splat(p[first + r]);
            if (relays) s.baton = take_baton(term == CK_REST, earlier, first + r);
            sums[r] = sweep_sum(term, &s, full, LANES, a.cols % LANES);
            if (relays) tops[r] = drop_baton(term == CK_REST, &s.baton, earlier, first + r);
            ties[r] = s.ties;
        }
        for (int64_t r = rows; r < LANES; r++) sums[r] = ties[r] = tops[r] = splat(0);
        vec sum = fold_each(FOLD_SUM, sums);
        if (counts_ties(term)) sum = with_ties(sum, fold_each(FOLD_SUM, ties));
        store_part(result + first, rows, sum);
        if (relays) store_maxima((real *)earlier->later_maxima + first, rows, tops);
    }
}

INLINE void column_sums(ck_term term, const ck_block a, const ck_block b, const real *p,
                        const ck_grid *ahead, real *result) {
    sweep s = {.a_step = a.pitch, .b_step = b.pitch};
    EACH_VECTOR(col, n, a.cols, {
        s.a = place(&a, 0, col);
        s.b = place(&b, 0, col);
        UNROLLED for (int k = 0; k < inputs(term); k++) {
            s.ahead[k] = (uintptr_t)ahead[k].data + col * ahead[k].col_step;
            s.ahead_step[k] = ahead[k].row_step;
        }
        if (is_exp(term)) s.p = load_n(p + col, n, 0);
        vec sum = sweep_sum(term, &s, a.rows, n, 0);
        store_n(result + col, n, counts_ties(term) ? with_ties(sum, s.ties) : sum);
    });
}

static void sums(ck_term term, const ck_block *a, const ck_block *b, int across, const void *p,
                 const ck_grid *ahead, void *result) {
    ck_grid next[2] = {{a->data, 0, 0}, {a->data, 0, 0}};
    for (int k = 0; ahead && k < inputs(term); k++) next[k] = ahead[k];
    if (!b) b = a;
#define SUMS(term)                                                                 \
    if (across) column_sums(term, *a, *b, p, next, result);                        \
    else if (a->cols < LANES) row_sums(term, *a, *b, 0, p, next, result, 0, NULL); \
    else row_sums(term, *a, *b, a->cols / LANES, p, next, result, 0, NULL)
    switch (term) {
    CASE(CK_SUM, SUMS);
    CASE(CK_DOT, SUMS);
    CASE(CK_DOT_KEPT, SUMS);
    CASE(CK_SUM_KEPT, SUMS);
    CASE(CK_EXP, SUMS);
    CASE(CK_EXP_REST, SUMS);
    CASE(CK_REST, SUMS);
    }
}

static void relay(ck_term term, const ck_block *a, const void *p, const ck_grid *ahead,
                  void *result, const ck_finished *earlier) {
    const ck_finished rows = *earlier;
    if (term == CK_REST) row_sums(CK_REST, *a, *a, a->cols / LANES, p, ahead, result, 1, &rows);
    else row_sums(CK_EXP, *a, *a, a->cols / LANES, p, ahead, result, 1, &rows);
}
