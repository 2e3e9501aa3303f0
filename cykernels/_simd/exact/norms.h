/* Cosines and distances, from sums of squares.
 *
 * Squares overflow and underflow long before their root would. Such a sum is out of range, and its
 * pair is summed again, on values that are scaled by a power of two.
 */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/groups.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"

#define LEAST_SQUARES ((real)(CK_BITS == 32 ? 0x1p-100 : 0x1p-900))
#define MOST_SQUARES ((real)(CK_BITS == 32 ? 0x1p120 : 0x1p1000))
#define SCALE_UP ((real)(CK_BITS == 32 ? 0x1p100 : 0x1p600))

INLINE mask is_out_of_range(vec squares) {
    return less(squares, splat(LEAST_SQUARES)) | less(splat(MOST_SQUARES), squares);
}

static double scale_for(double squares) {
    return squares < LEAST_SQUARES ? SCALE_UP : squares > MOST_SQUARES ? 1 / SCALE_UP : 1;
}

INLINE int is_zero_row(ck_format format, const char *row, int64_t n_cols) {
    vec largest = splat(0);
    EACH_VECTOR(i, n, n_cols, { largest = maximum(largest, magnitude(load_values(format, row, n_cols, i, n))); });
    return !mask_bits(less(splat(0), largest));
}

static void mark_underflows(const ck_rows *rows, real *squares) {
    EACH_VECTOR(i, n, rows->n_rows, {
        for (unsigned zeros = mask_bits(equal(load_n(squares + i, n, 1), splat(0))); zeros; zeros &= zeros - 1) {
            const int64_t row = i + __builtin_ctz(zeros);
#define MARK_IF(stored, name) \
    if (rows->format == stored && !is_zero_row(stored, row_at(rows, row), rows->n_cols)) squares[row] = SMALLEST_NORMAL;
            FOR_TABLE_FORMATS(MARK_IF)
        }
    });
}

static int invert_norms(const real *squares, int64_t count, real *inverses) {
    unsigned out_of_range = 0;
    EACH_VECTOR(i, n, count, {
        const vec v = load_n(squares + i, n, 1);
        const mask is_zero = equal(v, splat(0));
        store_n(inverses + i, n, zero_where(is_zero, 1 / square_root(v)));
        out_of_range |= mask_bits(is_out_of_range(v)) & ~mask_bits(is_zero);
    });
    return out_of_range != 0;
}

/* The query and the row take the same steps, so that swapping them changes no bit. */
static void to_cosines(real *dots, int64_t count, double query_squares, const real *squares,
                       const real *inverses) {
    const vec own = splat(query_squares ? query_squares : NAN);
    const vec inverse = query_squares ? 1 / square_root(own) : splat(0);
    EACH_VECTOR(i, n, count, {
        const vec dot = load_n(dots + i, n, 0), cosine = dot * (inverse * load_n(inverses + i, n, 0));
        const mask are_equal = equal(dot, own) & equal(dot, load_n(squares + i, n, 0));
        store_n(dots + i, n, choose(are_equal, splat(1), minimum(splat(1), maximum(splat(-1), cosine))));
    });
}

/* Roots are slow, so the squares are compared first. */
static ck_verdict take_roots(real *squares, int64_t count, double threshold, int only_best) {
    if (threshold > 0) return CK_NONE_PASS;
    vec smallest[GROUP];
    IN_GROUP(k) smallest[k] = splat(-INFINITY);
    EACH_GROUP(i, n, count, { IN_GROUP(k) smallest[k] = maximum(-load(squares + i + k * LANES), smallest[k]); },
               { smallest[0] = maximum(-load_n(squares + i, n, INFINITY), smallest[0]); });
    const real best = -horizontal_max(group_max(smallest));
    real most = threshold * threshold;
    if (only_best && best < most) most = best;
    /* Squares that differ a little may have the same root, and one out of range may have any. */
    most = !(most <= MOST_SQUARES / 2) ? INFINITY : (most < LEAST_SQUARES ? LEAST_SQUARES : most) * (1 + 0x1p-20f);
    if (most < best) return CK_NONE_PASS;

    unsigned out_of_range = 0;
    EACH_VECTOR(i, n, count, {
        const vec v = load_n(squares + i, n, 1);
        const mask is_far = less(splat(most), v), is_out = is_out_of_range(v);
        vec value = splat(-INFINITY);
        if (count <= 64 || !all_lanes(is_far)) { /* A few roots cost less than a wrong guess of a branch. */
            const vec scale = choose(less(v, splat(1)), splat(SCALE_UP), splat(1 / SCALE_UP));
            value = choose(is_far, value, choose(is_out, scale, -square_root(v)));
            out_of_range |= mask_bits(less(splat(0), value));
        }
        store_n(squares + i, n, value);
    });
    return out_of_range ? CK_SOME_OUT_OF_RANGE : CK_ALL_IN_RANGE;
}

static void add_scaled_sums(const real *query, const real *row, int64_t count, double query_scale,
                            double row_scale, ck_scaled_sums *sums) {
    vec dot = {0}, query_squares = {0}, row_squares = {0}, differences = {0};
    EACH_VECTOR(i, n, count, {
        vec x = load_n(query + i, n, 0), w = load_n(row + i, n, 0);
        const vec difference = (x - w) * (real)query_scale;
        x *= (real)query_scale, w *= (real)row_scale;
        dot = mul_add(x, w, dot), differences = mul_add(difference, difference, differences);
        query_squares = mul_add(x, x, query_squares), row_squares = mul_add(w, w, row_squares);
    });
    sums->dot += horizontal_sum(dot), sums->squared_differences += horizontal_sum(differences);
    sums->query_squares += horizontal_sum(query_squares), sums->row_squares += horizontal_sum(row_squares);
}
