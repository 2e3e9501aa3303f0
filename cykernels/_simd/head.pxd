# The output head's part of the vector layer, on the SIMD target in use. head_api.h says exactly
# what each function computes.
from libc.stdint cimport int64_t, uintptr_t

from cykernels._runtime.dispatch cimport target
from cykernels._simd.api cimport real
from cykernels._simd.tables cimport *


cdef inline int64_t arranged_length(Format format, int64_t n_cols, int64_t size) noexcept nogil:
    if size == 4:
        return target.head32.arranged_length(format, n_cols)
    else:
        return target.head64.arranged_length(format, n_cols)


cdef inline bint arrange_query(
    const real *query, int64_t n_cols, Format format, bint distance, real *arranged
) noexcept nogil:
    if real is float:
        return target.head32.arrange_query(query, n_cols, format, distance, arranged)
    else:
        return target.head64.arrange_query(query, n_cols, format, distance, arranged)


cdef inline void score_rows(
    const real *arranged, int64_t n_queries, const Rows *table, bint distance, real *scores,
    int64_t scores_step,
) noexcept nogil:
    if real is float:
        target.head32.score_rows(arranged, n_queries, table, distance, scores, scores_step)
    else:
        target.head64.score_rows(arranged, n_queries, table, distance, scores, scores_step)


cdef inline void pack_panels(const Rows *table, real *panels) noexcept nogil:
    if real is float:
        target.head32.pack_panels(table, panels)
    else:
        target.head64.pack_panels(table, panels)


cdef inline void pack_columns(
    const char *data, int64_t n_rows, int64_t n_cols, int64_t col_stride, real *panels
) noexcept nogil:
    if real is float:
        target.head32.pack_columns(data, n_rows, n_cols, col_stride, panels)
    else:
        target.head64.pack_columns(data, n_rows, n_cols, col_stride, panels)


cdef inline void score_panels(
    const Rows *queries, const real *panels, int64_t n_rows, bint distance, uintptr_t ahead,
    int64_t ahead_bytes, real *scores, int64_t scores_step,
) noexcept nogil:
    if real is float:
        target.head32.score_panels(
            queries, panels, n_rows, distance, ahead, ahead_bytes, scores, scores_step
        )
    else:
        target.head64.score_panels(
            queries, panels, n_rows, distance, ahead, ahead_bytes, scores, scores_step
        )


cdef inline bint invert_norms(real *values, int64_t count, real *scales) noexcept nogil:
    if real is float:
        return target.head32.invert_norms(values, count, scales)
    else:
        return target.head64.invert_norms(values, count, scales)


cdef inline int take_roots(
    real *scores, int64_t count, const Candidates *best, real *scales
) noexcept nogil:
    if real is float:
        return target.head32.take_roots(scores, count, best, scales)
    else:
        return target.head64.take_roots(scores, count, best, scales)


cdef inline void add_scaled_sums(
    const real *query, const Rows *row, bint distance, double scale, ScaledSums *sums
) noexcept nogil:
    if real is float:
        target.head32.add_scaled_sums(query, row, distance, scale, sums)
    else:
        target.head64.add_scaled_sums(query, row, distance, scale, sums)


cdef inline void normalize(const real *query, int64_t n_cols, real *unit) noexcept nogil:
    if real is float:
        target.head32.normalize(query, n_cols, unit)
    else:
        target.head64.normalize(query, n_cols, unit)


cdef inline void add(real *values, const real *addends, int64_t count) noexcept nogil:
    if real is float:
        target.head32.add(values, addends, count)
    else:
        target.head64.add(values, addends, count)


cdef inline void to_cosines(real *dots, const real *inverse_norms, int64_t count) noexcept nogil:
    if real is float:
        target.head32.to_cosines(dots, inverse_norms, count)
    else:
        target.head64.to_cosines(dots, inverse_norms, count)


cdef inline void update_gaps(
    const real *values, const real *weights, int64_t count, double top, Gaps *state
) noexcept nogil:
    if real is float:
        target.head32.update_gaps(values, weights, count, top, state)
    else:
        target.head64.update_gaps(values, weights, count, top, state)


cdef inline void update_logsumexp(
    const real *values, int64_t count, LogSumExp *state
) noexcept nogil:
    if real is float:
        target.head32.update_logsumexp(values, count, state)
    else:
        target.head64.update_logsumexp(values, count, state)


cdef inline int64_t offer_scores(
    Candidates *best, const real *scores, int64_t count, int64_t first_row, const char *allowed,
    int64_t allowed_stride,
) noexcept nogil:
    if real is float:
        return target.head32.offer_scores(best, scores, count, first_row, allowed, allowed_stride)
    else:
        return target.head64.offer_scores(best, scores, count, first_row, allowed, allowed_stride)


cdef inline void raise_bar(Candidates *best, const Candidates *other, bint wide) noexcept nogil:
    if not wide:
        target.head32.raise_bar(best, other)
    else:
        target.head64.raise_bar(best, other)


cdef inline void read_candidates(
    const Candidates *best, const int64_t *order, real *scores, int64_t *rows
) noexcept nogil:
    if real is float:
        target.head32.read_candidates(best, order, scores, rows)
    else:
        target.head64.read_candidates(best, order, scores, rows)


cdef inline double largest_logit(const real *logits, int64_t count) noexcept nogil:
    if real is float:
        return target.head32.largest_logit(logits, count)
    else:
        return target.head64.largest_logit(logits, count)


cdef inline int64_t find_first(const real *logits, int64_t count, double value) noexcept nogil:
    if real is float:
        return target.head32.find_first(logits, count, value)
    else:
        return target.head64.find_first(logits, count, value)


cdef inline double list_top_k(
    const real *logits, int64_t *count, int64_t k, real *listed, int64_t *ids, real *work
) noexcept nogil:
    if real is float:
        return target.head32.list_top_k(logits, count, k, listed, ids, work)
    else:
        return target.head64.list_top_k(logits, count, k, listed, ids, work)


cdef inline double weigh(
    const real *logits, int64_t count, double max, double temperature, real *weights
) noexcept nogil:
    if real is float:
        return target.head32.weigh(logits, count, max, temperature, weights)
    else:
        return target.head64.weigh(logits, count, max, temperature, weights)


cdef inline void keep_top_p(
    const real *logits, int64_t count, double max, double temperature, double p, double total,
    real *weights, real *work,
) noexcept nogil:
    if real is float:
        target.head32.keep_top_p(logits, count, max, temperature, p, total, weights, work)
    else:
        target.head64.keep_top_p(logits, count, max, temperature, p, total, weights, work)


cdef inline void keep_min_p(real *weights, int64_t count, double p) noexcept nogil:
    if real is float:
        target.head32.keep_min_p(weights, count, p)
    else:
        target.head64.keep_min_p(weights, count, p)


cdef inline int64_t draw(const real *weights, int64_t count, double u) noexcept nogil:
    if real is float:
        return target.head32.draw(weights, count, u)
    else:
        return target.head64.draw(weights, count, u)


cdef inline void sample_short_rows(
    const Rows *logits, const Sampling *options, int64_t options_step, const double *uniform,
    int64_t *ids, int64_t step, real *work,
) noexcept nogil:
    if real is float:
        target.head32.sample_short_rows(logits, options, options_step, uniform, ids, step, work)
    else:
        target.head64.sample_short_rows(logits, options, options_step, uniform, ids, step, work)
