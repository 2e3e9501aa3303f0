# One query's best rows so far. `_simd/head/best_rows.h` says how they are kept.
from libc.math cimport INFINITY, log
from libc.stdint cimport INT32_MIN, INT64_MIN, int32_t, int64_t

from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.tasks cimport subset
from cykernels._shared.sorting cimport argsort
from cykernels._shared.tiles cimport set_real
from cykernels._simd.api cimport CK_MAX_SORTED_ROWS, BestRows, Filter, Selection, real


cdef enum:  # The buffers that hold a set of queries' best rows.
    STATES, KEYS, ROWS, N_SET_BUFFERS


cdef inline int64_t capacity_for(int64_t k, int64_t slack) noexcept:
    return k if k <= CK_MAX_SORTED_ROWS else 2 * k + slack


cdef inline Workspace new_sets(int64_t n_sets, int64_t n_queries, int64_t capacity):
    length = n_queries * max(capacity, <int64_t>sizeof(BestRows) // 8)
    return new_workspace(n_sets, N_SET_BUFFERS, length, 8, True)


cdef inline BestRows *set_at(Workspace sets, int64_t number) noexcept nogil:
    return <BestRows *>sets.buffer(number, STATES)


cdef inline void clear_set(
    Workspace sets, int64_t number, int64_t n_queries, int64_t k, int64_t capacity, int64_t size
) noexcept nogil:
    """`size` is that of a score."""
    cdef char *keys = sets.buffer(number, KEYS)
    cdef int64_t *rows = <int64_t *>sets.buffer(number, ROWS)
    cdef int64_t lowest = INT64_MIN if size == 8 else INT32_MIN, i
    for i in range(n_queries):
        set_at(sets, number)[i] = BestRows(
            keys + i * capacity * size, rows + i * capacity, k, 0, lowest, 0
        )


cdef inline void offer(
    BestRows *best, const char *scores, Selection rows, const Filter *filter, int64_t size
) noexcept nogil:
    while rows.count:
        n_done = simd_for(size).offer_scores(best, scores, &rows, filter)
        scores, rows = scores + n_done * size, subset(rows, n_done, rows.count)
        if best.count >= 2 * best.k:
            cut_to_k(best, size)


cdef inline void cut_to_k(BestRows *best, int64_t size) noexcept nogil:
    if best.count > best.k:
        least = simd_for(size).keep_largest(best.keys, best.rows, best.count, best.k)
        best.count, best.key_to_beat = best.k, max(best.key_to_beat, least)


cdef inline bint scores_rise(
    const BestRows *best, int64_t n_queries, int64_t n_offered
) noexcept nogil:
    """Whether far more rows have joined than would have in a random order."""
    cdef int64_t n_inserted = 0, i
    for i in range(n_queries):
        n_inserted += best[i].n_inserted
    cdef double expected = best.k * (1 + log(1 + <double>n_offered / best.k))
    return n_inserted > 2.5 * n_queries * expected + 32


cdef inline void write_sorted(
    BestRows *best, char *scores, int64_t *rows, int64_t *counters, int64_t size
) noexcept nogil:
    """Write k places, best first. An empty one gets -inf and -1."""
    cdef int64_t *order = NULL
    cdef int64_t i
    if best.k > CK_MAX_SORTED_ROWS:
        cut_to_k(best, size)
        order = rows
        if size == 8:
            argsort(<int64_t *>best.keys, best.count, True, order, best.rows + best.k, counters)
        else:
            argsort(<int32_t *>best.keys, best.count, True, order, best.rows + best.k, counters)
    simd_for(size).read_best_rows(best, order, scores, rows)
    for i in range(best.count, best.k):
        set_real(scores, i, size, -INFINITY)
        rows[i] = -1


cdef inline void merge_into(
    real *scores, int64_t *rows, const real *new_scores, const int64_t *new_rows, int64_t k
) noexcept nogil:
    """Keep the best k of two things that write_sorted() gave for different rows."""
    cdef int64_t n_old = 0, n_new = 0
    while n_old + n_new < k:
        if beats(new_scores[n_new], new_rows[n_new], scores[n_old], rows[n_old]):
            n_new += 1
        else:
            n_old += 1
    while n_new:  # From the end, so that nothing is overwritten before it has moved.
        i, j, last = n_old - 1, n_new - 1, n_old + n_new - 1
        if n_old and beats(new_scores[j], new_rows[j], scores[i], rows[i]):
            scores[last], rows[last], n_old = scores[i], rows[i], i
        else:
            scores[last], rows[last], n_new = new_scores[j], new_rows[j], j


cdef inline bint beats(real score, int64_t row, real other, int64_t other_row) noexcept nogil:
    """Whether a result ranks before another. The row -1 stands for none."""
    if row < 0 or other_row < 0:
        return row > other_row
    if score == other or (score != score and other != other):
        return row < other_row
    return score > other or other != other
