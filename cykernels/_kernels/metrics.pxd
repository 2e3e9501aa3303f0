# Turns a block's dot products into cosines, and its squared distances into distances.
#
# Where a sum of squares has left the working type's range, the vector layer gives a scale that
# brings it back, and the row is scored again with that.
from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from cykernels._kernels.scores cimport *


cdef inline ScaledSums rescore(
    const byte[:, :] table, int64_t place, const real *query, double scale, const Scan *scan,
    const Scoring *plan,
) noexcept nogil:
    """For the block's row at `place`. The block must have been scored, as this takes its buffer."""
    cdef ScaledSums sums = ScaledSums(0, 0)
    cdef int64_t row = scan.row + place * scan.row_step, col = 0
    cdef Rows chunk
    while col < plan.n_cols:
        chunk = load_rows_of(table, row, 1, 1, col, <real *>scan.staged, plan)
        add_scaled_sums(query + col, &chunk, plan.distance, scale, &sums)
        col += chunk.n_cols
    return sums


cdef inline bint measure_rows(
    const byte[:, :] table, const real *origin, real *inverse_norms, real *scales,
    const Scan *scan, const Scoring *plan,
) noexcept nogil:
    """Find 1 / the length of each row times its scale. Returns whether any row has a scale.

    `origin` is a chunk of a query of zeros, whose distances are the rows' lengths.
    """
    cdef int64_t col = 0, i
    cdef Rows chunk = scan.rows
    cdef double squares
    memset(inverse_norms, 0, scan.n_rows * sizeof(real))
    while col < plan.n_cols:
        if plan.chunk_cols < plan.n_cols:
            chunk = load_rows_of(
                table, scan.row, scan.n_rows, scan.row_step, col, <real *>scan.staged, plan
            )
        score_rows(origin, 1, &chunk, True, scales, 0)
        add(inverse_norms, scales, scan.n_rows)
        col += chunk.n_cols
    if not invert_norms(inverse_norms, scan.n_rows, scales):
        return False
    cdef const real *any_query = <const real *>plan.queries.data
    cdef bint has_scales = False
    for i in range(scan.n_rows):
        if scales[i]:
            squares = rescore(table, i, any_query, scales[i], scan, plan).squares
            if 0 < squares < INFINITY:
                inverse_norms[i], has_scales = 1 / sqrt(squares), True
            else:  # A zero row scores 0, and an infinite one NaN.
                inverse_norms[i] = scales[i] = 0
    return has_scales


cdef inline void find_cosines(
    const byte[:, :] table, const real *unit_query, real *scores, const real *inverse_norms,
    const real *scales, const Scan *scan, const Scoring *plan,
) noexcept nogil:
    """`scales` is NULL if no row has one."""
    cdef int64_t i
    for i in range(scan.n_rows if scales else 0):
        if scales[i]:
            scores[i] = rescore(table, i, unit_query, scales[i], scan, plan).dot
    to_cosines(scores, inverse_norms, scan.n_rows)


cdef inline bint find_distances(
    const byte[:, :] table, const real *query, real *scores, const Candidates *best, real *scales,
    const Scan *scan, const Scoring *plan,
) noexcept nogil:
    """Leaves minus the distances, or returns False if no row can join `best`."""
    cdef int verdict = take_roots(scores, scan.n_rows, best, scales)
    cdef int64_t i
    for i in range(scan.n_rows if verdict > 0 else 0):
        if scales[i]:
            scores[i] = -sqrt(rescore(table, i, query, scales[i], scan, plan).squares) / scales[i]
    return verdict >= 0
