/* The sum of each line of a block. See Note [Lines].
 *
 * Note [Summation order]: a lane adds the terms of a GROUP in turn, then the groups of a RUN, and
 * the runs are added with their rounding errors kept. A row's lanes are then folded by one fixed
 * tree. So the bits of a sum depend on no other line, zeros at the end do not change them, and
 * the error does not grow with the length.
 */
#define RUN (12 * GROUP)
_Static_assert(CK_SHORT_ROW_VECTORS <= RUN, "sums_abreast() adds one run");

INLINE void add_run(vec *total, vec *error, vec run) {
    const vec sum = *total + run, added = sum - *total;
    *error += (*total - (sum - added)) + (run - added);
    *total = sum;
}

/* An infinite total has NaN for its error. */
INLINE vec with_error(vec total, vec error) { return add_where(is_number(error), total, error); }

/* Adds `count` vectors of `n` lanes, then one of `tail` lanes. */
INLINE vec sweep_sum(ck_term term, sweep *s, int64_t count, int64_t n, int64_t tail) {
    vec total = splat(0), error = splat(0);
    for (int64_t first = 0;; first += RUN) {
        const int is_last = count - first + (tail != 0) <= RUN;
        const int64_t end = is_last ? count : first + RUN;
        vec run = splat(0), rest = splat(0);
        int64_t i = first;
        for (; i + GROUP <= end; i += GROUP) run += add_terms(term, s, i, GROUP, n);
        for (; i < end; i++) rest += add_terms(term, s, i, 1, n);
        if (is_last && tail) rest += add_terms(term, s, count, 1, tail);
        run += rest;
        if (is_last && !first) return run;
        add_run(&total, &error, run);
        if (is_last) return with_error(total, error);
    }
}

INLINE vec with_ties(vec sum, vec ties) { return sum + maximum(splat(0), ties - 1); }

/* What sweep_sum() gives for GROUP rows from `line` on or, if `across`, for as many vectors of
 * columns, up to a RUN long. Side by side, the steps of short lines need not wait for each other. */
INLINE void sums_abreast(ck_term term, int across, const ck_block a, const ck_block b, int64_t line,
                         const real *p, const ck_grid *ahead, vec *sums, vec *ties) {
    sweep s = {.adjacent = across, .abreast = 1, .a_step = across ? VEC_BYTES : a.pitch,
               .b_step = across ? VEC_BYTES : b.pitch, .baton = NO_BATON};
    const int64_t tail = across ? 0 : a.cols % LANES, count = across ? a.rows : a.cols / LANES;
    UNROLLED for (int k = 0; k < GROUP; k++) {
        start_line(term, &s, k,
                   !is_exp(term) ? splat(0) : across ? load(p + line + k * LANES) : splat(p[line + k]));
        sums[k] = splat(0);
    }
    for (int64_t first = 0; first < count + (tail != 0); first += GROUP) {
        vec groups[GROUP] = {{0}}, terms[GROUP];
#define ADD_ABREAST(i, n)                                                          \
    aim(term, &s, &a, &b, ahead, across ? i : line, across ? line : i * LANES);    \
    find_terms(term, &s, 0, GROUP, n, terms);                                      \
    UNROLLED for (int k = 0; k < GROUP; k++) groups[k] += terms[k]
        for (int64_t i = first; i < least(count, first + GROUP); i++) { ADD_ABREAST(i, LANES); }
        if (tail && count < first + GROUP) { ADD_ABREAST(count, tail); }
        UNROLLED for (int k = 0; k < GROUP; k++) sums[k] += groups[k];
    }
    UNROLLED for (int k = 0; k < GROUP; k++) ties[k] = s.ties[k];
}

INLINE void row_sums(ck_term term, const ck_block a, const ck_block b, const real *p,
                     const ck_grid *ahead, real *result, const baton kind, const ck_finished *earlier) {
    sweep s = {.adjacent = 1, .a_step = bytes_of(kind.format, LANES), .b_step = VEC_BYTES,
               .baton = kind};
    for (int64_t first = 0; first < a.rows; first += LANES) {
        const int64_t rows = least(LANES, a.rows - first);
        vec sums[LANES], ties[LANES], tops[LANES];
        int64_t r = 0;
        if (LANES >= GROUP && !kind.finish && a.cols < SHORT_ROW)
            for (; r + GROUP <= rows; r += GROUP)
                sums_abreast(term, 0, a, b, first + r, p, ahead, sums + r, ties + r);
        for (; r < rows; r++) {
            aim(term, &s, &a, &b, ahead, first + r, 0);
            start_line(term, &s, 0, splat(is_exp(term) ? p[first + r] : 0));
            if (kind.finish) take_baton(&s.baton, earlier, first + r);
            sums[r] = sweep_sum(term, &s, a.cols / LANES, LANES, a.cols % LANES);
            if (kind.finish) tops[r] = drop_baton(&s.baton, earlier);
            ties[r] = s.ties[0];
        }
        for (; r < LANES; r++) sums[r] = ties[r] = tops[r] = splat(0);
        vec sum = fold_each(FOLD_SUM, sums);
        if (counts_ties(term)) sum = with_ties(sum, fold_each(FOLD_SUM, ties));
        store_part(result + first, rows, sum);
        if (kind.finish) store_maxima((real *)earlier->later_maxima + first, rows, tops);
    }
}

INLINE void column_sums(ck_term term, const ck_block a, const ck_block b, const real *p,
                        const ck_grid *ahead, real *result) {
    sweep s = {.a_step = a.pitch, .b_step = b.pitch, .baton = NO_BATON};
    int64_t done = 0;
    for (; term != CK_SUM && a.rows <= RUN && done + GROUP * LANES <= a.cols; done += GROUP * LANES) {
        vec sums[GROUP], ties[GROUP];
        sums_abreast(term, 1, a, b, done, p, ahead, sums, ties);
        UNROLLED for (int k = 0; k < GROUP; k++)
            store(result + done + k * LANES, counts_ties(term) ? with_ties(sums[k], ties[k]) : sums[k]);
    }
    EACH_VECTOR(i, n, a.cols - done, {
        const int64_t col = done + i;
        aim(term, &s, &a, &b, ahead, 0, col);
        start_line(term, &s, 0, is_exp(term) ? load_n(p + col, n, 0) : splat(0));
        vec sum = sweep_sum(term, &s, a.rows, n, 0);
        store_n(result + col, n, counts_ties(term) ? with_ties(sum, s.ties[0]) : sum);
    });
}

/* column_sums() of wide rows for CK_SUM, which waits only for memory, and so reads along them. */
static void add_rows_up(const ck_block a, real *result) {
    enum { BATCH = 4096 / VEC_BYTES };
    for (int64_t left = 0; left < a.cols; left += BATCH * LANES) {
        const int64_t cols = least(BATCH * LANES, a.cols - left), vectors = (cols + LANES - 1) / LANES;
        vec runs[BATCH], totals[BATCH], errors[BATCH];
        for (int64_t v = 0; v < vectors; v++) runs[v] = totals[v] = errors[v] = splat(0);
        for (int64_t first = 0; first < a.rows; first += GROUP) {
            const int64_t rows = least(GROUP, a.rows - first);
            EACH_VECTOR(col, n, cols, {
                const char *at = place(&a, first, left + col);
                vec group = splat(0);
                UNROLLED for (int k = 0; k < GROUP; k++) {
                    prefetch(at, (k + GROUP) * a.pitch);
                    if (k < rows) group += load_n(at + k * a.pitch, n, 0);
                }
                runs[col / LANES] += group;
            });
            if ((first + GROUP) % RUN == 0 || first + GROUP >= a.rows)
                for (int64_t v = 0; v < vectors; v++) {
                    add_run(totals + v, errors + v, runs[v]);
                    runs[v] = splat(0);
                }
        }
        EACH_VECTOR(col, n, cols, {
            store_n(result + left + col, n, with_error(totals[col / LANES], errors[col / LANES]));
        });
    }
}

static void sums(ck_term term, const ck_block *a, const ck_block *b, int across, const void *p,
                 const ck_grid *ahead, void *result) {
    ck_grid next[2] = {{a->data, 0, 0}, {a->data, 0, 0}};
    for (int k = 0; ahead && k < inputs(term); k++) next[k] = ahead[k];
    if (!b) b = a;
#define SUMS(term)                                          \
    if (across) column_sums(term, *a, *b, p, next, result); \
    else row_sums(term, *a, *b, p, next, result, NO_BATON, NULL)
    switch (term) {
    case CK_SUM:
        if (across && a->cols * REAL_BYTES >= CK_WIDE_SUM) add_rows_up(*a, result);
        else SUMS(CK_SUM);
        break;
    CASE(CK_DOT, SUMS);
    CASE(CK_DOT_KEPT, SUMS);
    CASE(CK_SUM_KEPT, SUMS);
    CASE(CK_EXP, SUMS);
    CASE(CK_EXP_REST, SUMS);
    CASE(CK_REST, SUMS);
    }
}

INLINE void relay_rows(ck_finish finish, ck_format format, const ck_block a, const real *p,
                       const ck_grid *ahead, real *result, const ck_finished earlier) {
    row_sums(finish == CK_FINISH_LOG ? CK_REST : CK_EXP, a, earlier.z, p, ahead, result,
             (baton){finish, format}, &earlier);
}

static void relay(const ck_block *a, const void *p, const ck_grid *ahead, void *result,
                  const ck_finished *earlier) {
#define RELAY_AS(finish, format) relay_rows(finish, format, *a, p, ahead, result, *earlier)
#define RELAY(format)                                                        \
    if (earlier->finish == CK_FINISH_LOG) RELAY_AS(CK_FINISH_LOG, format);   \
    else RELAY_AS(CK_FINISH_KEPT, format)
    if (earlier->finish == CK_FINISH_EXP) RELAY_AS(CK_FINISH_EXP, REAL_FORMAT);
    else switch (earlier->format) {
        CASE(REAL_FORMAT, RELAY);
#if CK_BITS == 32
        CASE(CK_F16, RELAY);
        CASE(CK_BF16, RELAY);
#endif
        default: break;
    }
}
