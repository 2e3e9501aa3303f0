# One query's best rows so far. `_simd/candidates.h` says how they are kept.
from libc.math cimport INFINITY, log
from libc.stdint cimport INT32_MIN, INT64_MIN, int32_t, int64_t
from libc.string cimport memset

from cykernels._runtime.dispatch cimport simd_for
from cykernels._shared.sorting cimport argsort
from cykernels._simd.api cimport CK_SORTED_CANDIDATES, Candidates, Filter, RowNumbers, real


cdef enum:  # The buffers that hold the candidates of several queries.
    STATES, KEYS, ROWS, N_CANDIDATE_BUFFERS


cdef inline int64_t capacity_for(int64_t k, int64_t slack) noexcept:
    """It is even, so that 32-bit keys fill whole numbers of a buffer."""
    return k + k % 2 if k <= CK_SORTED_CANDIDATES else 2 * k + slack


cdef inline int64_t buffer_length(int64_t n_queries, int64_t capacity) noexcept:
    return n_queries * max(capacity, <int64_t>sizeof(Candidates) // 8)


cdef inline Candidates *candidates_of(int64_t[:, :, ::1] buffers, int64_t number) noexcept nogil:
    return <Candidates *>&buffers[number, STATES, 0]


cdef inline void clear_candidates(
    int64_t[:, :, ::1] buffers, int64_t number, int64_t n_queries, int64_t k, int64_t capacity,
    real _working,
) noexcept nogil:
    cdef Candidates *best = candidates_of(buffers, number)
    cdef int64_t i
    for i in range(n_queries):
        best[i] = Candidates(
            &buffers[number, KEYS, i * capacity * sizeof(real) // 8],
            &buffers[number, ROWS, i * capacity], k, 0,
            INT64_MIN if real is double else INT32_MIN, 0,
        )


cdef inline void offer(
    Candidates *best, const real *scores, int64_t count, RowNumbers rows, const Filter *filter
) noexcept nogil:
    cdef int64_t done
    while count:
        done = simd_for(sizeof(real)).offer_scores(best, scores, count, rows, filter)
        scores, count, rows.first = scores + done, count - done, rows.first + done * rows.step
        if best.count >= 2 * best.k:
            cut_to_k(best, sizeof(real))


cdef inline void cut_to_k(Candidates *best, size_t key_size) noexcept nogil:
    if best.count > best.k:
        least = simd_for(key_size).keep_largest(best.keys, best.rows, best.count, best.k)
        best.count, best.bar = best.k, max(best.bar, least)


cdef inline bint scores_rise(
    const Candidates *best, int64_t n_queries, int64_t n_offered
) noexcept nogil:
    """Whether far more rows have become candidates than would have in a random order."""
    cdef int64_t n_inserted = 0, i
    for i in range(n_queries):
        n_inserted += best[i].n_inserted
    cdef double expected = best.k * (1 + log(1 + <double>n_offered / best.k))
    return n_inserted > 2.5 * n_queries * expected + 32


cdef inline void write_sorted(
    Candidates *best, real *values, int64_t *indices, int64_t *counters
) noexcept nogil:
    cdef int64_t *order = NULL
    cdef int64_t i
    if best.k > CK_SORTED_CANDIDATES:
        cut_to_k(best, sizeof(real))
        order = indices
        if real is double:
            argsort(<int64_t *>best.keys, best.count, True, order, best.rows + best.k, counters)
        else:
            argsort(<int32_t *>best.keys, best.count, True, order, best.rows + best.k, counters)
    simd_for(sizeof(real)).read_candidates(best, order, values, indices)
    for i in range(best.count, best.k):
        values[i], indices[i] = -INFINITY, -1


cdef inline void merge_lists(
    real[:, :, ::1] values, int64_t[:, :, ::1] indices, int64_t query, real *best_values,
    int64_t *best_indices, int64_t k, int64_t *taken,
) noexcept nogil:
    """Merge what write_sorted() gave for different rows."""
    cdef int64_t place, part, best
    memset(taken, 0, values.shape[1] * sizeof(int64_t))
    for place in range(k):
        best = 0
        for part in range(1, values.shape[1]):
            if beats(
                values[query, part, taken[part]], indices[query, part, taken[part]],
                values[query, best, taken[best]], indices[query, best, taken[best]],
            ):
                best = part
        best_values[place], best_indices[place] = -INFINITY, indices[query, best, taken[best]]
        if best_indices[place] >= 0:
            best_values[place] = values[query, best, taken[best]]
            taken[best] += 1


cdef inline bint beats(real value, int64_t index, real other, int64_t other_index) noexcept nogil:
    """Whether a result ranks before another. The index -1 stands for none."""
    if index < 0 or other_index < 0:
        return index > other_index
    if value == other or (value != value and other != other):
        return index < other_index
    return value > other or other != other
