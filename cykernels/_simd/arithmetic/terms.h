/* The terms that sums.h adds up, a GROUP of vectors at a time. `term` is always a constant, so
 * each sum is compiled into a loop of its own. */
#pragma once

#include "../vec/exp.h"
#include "../vec/groups.h"
#include "../vec/vec.h"
#include "matrix.h"

typedef enum {
    PLAIN,               /* a */
    PRODUCT,             /* a * b */
    NONZERO_PRODUCT,     /* a * b, but 0 where a is 0 */
    UNMASKED,            /* b, but 0 where a is -inf */
    STORED_EXP,          /* exp(a - maximum), which is also stored in b */
    STORED_EXP_BUT_ONE,  /* The same, but one place where a is the maximum is left out. */
    EXP_BUT_ONE          /* The same again, and nothing is stored. */
} term_kind;

/* Where a sum reads: at the next vectors of a row if `adjacent`, else in the rows below. If
 * `interleaved`, the vectors belong to GROUP different sums, each with its maximum and ties. */
typedef struct {
    int adjacent, interleaved;
    const char *a;
    char *b;
    uintptr_t ahead;
    int64_t a_stride, b_stride, ahead_stride;
    vec maximum[GROUP], ties[GROUP];
} cursor;

INLINE int counts_ties(term_kind term) { return term == STORED_EXP_BUT_ONE || term == EXP_BUT_ONE; }
INLINE int is_exp(term_kind term) { return term == STORED_EXP || counts_ties(term); }

/* The terms of `count` vectors, from the one numbered `first`. */
INLINE void find_terms(term_kind term, cursor *c, int64_t first, int count, int64_t n, vec *terms) {
    vec values[GROUP], exps[GROUP];
    UNROLLED for (int k = 0; k < count; k++) {
        values[k] = load_n(c->a + (first + k) * c->a_stride, n, is_exp(term) ? -INFINITY : 0);
        if (is_exp(term)) exps[k] = values[k] - c->maximum[c->interleaved ? k : 0];
        /* exp is slow enough to hide the reading of the next tile. */
        if (is_exp(term) && (!c->adjacent || k * VEC_BYTES % CACHE_LINE == 0))
            prefetch((const void *)c->ahead, (first + k) * c->ahead_stride);
    }
    if (is_exp(term)) exponentiate(exps, count);
    /* Few groups of a long row hold its maximum, and one test for the group costs less than four. */
    int may_tie = counts_ties(term);
    if (may_tie && count == GROUP && c->adjacent && !c->interleaved) {
        const vec top = maximum(maximum(values[0], values[1]), maximum(values[2], values[3]));
        may_tie = __builtin_expect(mask_bits(equal(top, c->maximum[0])) != 0, 0);
    }
    UNROLLED for (int k = 0; k < count; k++) {
        const int sum = c->interleaved ? k : 0;
        char *at_b = c->b + (first + k) * c->b_stride;
        vec a = values[k], e = is_exp(term) ? exps[k] : a;
        terms[k] = e;
        if (may_tie) {
            /* Compared before the subtraction, which turns an infinite maximum into NaN. */
            mask tied = equal(a, c->maximum[sum]);
            c->ties[sum] = add_where(tied, c->ties[sum], splat(1));
            terms[k] = zero_where(tied, e);
            e = choose(tied, splat(1), e);
        } else if (!is_exp(term) && term != PLAIN) {
            vec b = load_n(at_b, n, 0);
            terms[k] = term == PRODUCT           ? a * b
                       : term == NONZERO_PRODUCT ? zero_where(equal(a, splat(0)), a * b)
                                                 : zero_where(equal(a, splat(-INFINITY)), b);
        }
        if (term == STORED_EXP || term == STORED_EXP_BUT_ONE) store_n(at_b, n, e);
    }
}

INLINE vec add_terms(term_kind term, cursor *c, int64_t first, int count, int64_t n) {
    vec terms[GROUP];
    find_terms(term, c, first, count, n, terms);
    UNROLLED for (int k = 1; k < count; k++) terms[0] += terms[k];
    return terms[0];
}

INLINE void start_sum(term_kind term, cursor *c, int sum, vec top) {
    /* A finite maximum makes a row of nothing but -inf give zeros, and not exp(-inf + inf). */
    const vec lowest = splat(CK_BITS == 32 ? -FLT_MAX : -DBL_MAX);
    c->maximum[sum] = term == STORED_EXP ? maximum(lowest, top) : top;
    c->ties[sum] = splat(0);
}

INLINE void move_to(cursor *c, const matrix *a, const matrix *b, ck_strided ahead, int64_t row,
                    int64_t col) {
    c->a = place(a, row, col), c->b = place(b, row, col);
    c->ahead = (uintptr_t)ahead.data + row * ahead.row_stride + col * ahead.col_stride;
    c->ahead_stride = c->adjacent ? LANES * ahead.col_stride : ahead.row_stride;
}

INLINE void start_cursor(cursor *c, int adjacent, int interleaved, const matrix *a, const matrix *b) {
    c->adjacent = adjacent, c->interleaved = interleaved;
    c->a_stride = adjacent ? VEC_BYTES : a->stride, c->b_stride = adjacent ? VEC_BYTES : b->stride;
}
