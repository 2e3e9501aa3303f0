/* The terms that sums.h adds up, a GROUP of vectors at a time. */

/* One sweep through vectors: the next ones in a row if `adjacent`, else in the rows below. If
 * `abreast`, they belong to GROUP different lines, which have a `p` and `ties` each. */
typedef struct {
    int adjacent, abreast;
    const char *a;
    char *b;
    uintptr_t ahead[2];
    int64_t a_step, b_step, ahead_step[2];
    vec p[GROUP], ties[GROUP];
    baton baton;
} sweep;

INLINE int is_exp(ck_term term) { return term == CK_EXP || term == CK_EXP_REST || term == CK_REST; }
INLINE int inputs(ck_term term) { return term == CK_DOT_KEPT || term == CK_SUM_KEPT ? 2 : 1; }
INLINE int counts_ties(ck_term term) { return term == CK_EXP_REST || term == CK_REST; }

/* The terms of `count` vectors, from the one numbered `first`. */
INLINE void find_terms(ck_term term, sweep *s, int64_t first, int count, int64_t n, vec *terms) {
    vec values[GROUP], exps[GROUP];
    UNROLLED for (int k = 0; k < count; k++) {
        const char *at_a = s->a + (first + k) * s->a_step;
        values[k] = load_filled(s->baton.format, at_a, n, is_exp(term) ? -INFINITY : 0);
        exps[k] = values[k] - s->p[s->abreast ? k : 0];
        if (s->abreast || !s->adjacent || k * s->a_step % CACHE_LINE == 0)
            UNROLLED for (int input = 0; input < inputs(term); input++)
                prefetch((const void *)s->ahead[input], (first + k) * s->ahead_step[input]);
    }
    if (is_exp(term)) exponentiate(exps, count);
    UNROLLED for (int k = 0; k < count; k++) {
        const int line = s->abreast ? k : 0;
        char *at_b = s->b + (first + k) * s->b_step;
        vec a = values[k], e = exps[k];
        terms[k] = term == CK_EXP ? e : a;
        if (counts_ties(term)) {
            /* Compared before the subtraction, which turns an infinite maximum into NaN. */
            mask tied = equal(a, s->p[line]);
            s->ties[line] = add_where(tied, s->ties[line], splat(1));
            terms[k] = zero_where(tied, e);
            e = choose(tied, splat(1), e);
        } else if (term != CK_EXP && term != CK_SUM) {
            vec b = load_n(at_b, n, 0);
            terms[k] = term == CK_DOT        ? a * b
                       : term == CK_DOT_KEPT ? zero_where(equal(a, splat(0)), a * b)
                                             : zero_where(equal(a, splat(-INFINITY)), b);
        }
        if (s->baton.finish && IS_FULL(n)) carry_baton(&s->baton, first + k);
        if (is_exp(term) && term != CK_REST && s->baton.finish != CK_FINISH_EXP) store_n(at_b, n, e);
    }
}

INLINE vec add_terms(ck_term term, sweep *s, int64_t first, int count, int64_t n) {
    vec terms[GROUP];
    find_terms(term, s, first, count, n, terms);
    UNROLLED for (int k = 1; k < count; k++) terms[0] += terms[k];
    return terms[0];
}

INLINE void start_line(ck_term term, sweep *s, int line, vec p) {
    s->p[line] = term == CK_EXP ? finite_below(p) : p;
    s->ties[line] = splat(0);
}

INLINE void aim(ck_term term, sweep *s, const ck_block *a, const ck_block *b, const ck_grid *ahead,
                int64_t row, int64_t col) {
    s->a = place(a, row, col), s->b = place(b, row, col);
    UNROLLED for (int k = 0; k < inputs(term); k++) {
        s->ahead[k] = (uintptr_t)ahead[k].data + row * ahead[k].row_step + col * ahead[k].col_step;
        s->ahead_step[k] = s->adjacent ? LANES * ahead[k].col_step : ahead[k].row_step;
    }
}
