# Turns a block's dot products into cosines, and its squared distances into distances.
#
# Where a sum of squares has left the working type's range, the vector layer gives a scale that
# brings it back, and the row is scored again with that.
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from cykernels._runtime.dispatch cimport simd_for
from cykernels._shared.scoring cimport Scan, Scoring, load_rows_of
from cykernels._shared.tiles cimport dense_rows
from cykernels._simd.api cimport Candidates, Rows, ScaledSums, StoredTable, real


cdef enum:
    DECODED_COLS = 768  # At a time. It is a whole number of any format's blocks.


cdef inline ScaledSums rescore(
    int64_t place, const real *query, double scale, const Scan *scan, const Scoring *plan
) noexcept nogil:
    """For the block's row at `place`."""
    simd = simd_for(sizeof(real))
    cdef ScaledSums sums = ScaledSums(0, 0)
    cdef StoredTable row = plan.table
    cdef real values[DECODED_COLS]
    cdef int64_t col = 0, count
    row.data += (scan.row + place * scan.row_step) * row.row_stride
    while col < plan.n_cols:
        count = min(plan.n_cols - col, <int64_t>DECODED_COLS)
        simd.decode_rows(&row, NULL, NULL, col, dense_rows(&values[0], 1, count))
        simd.add_scaled_sums(query + col, values, count, plan.distance, scale, &sums)
        col += count
    return sums


cdef inline bint measure_rows(
    const real *origin, real *inverse_norms, real *scales, const Scan *scan, const Scoring *plan
) noexcept nogil:
    """Find 1 / the length of each row times its scale. Returns whether any row has a scale.

    `origin` is a chunk of a query of zeros, whose distances are the rows' lengths.
    """
    simd = simd_for(sizeof(real))
    cdef int64_t col = 0, i
    cdef Rows chunk = scan.rows
    cdef double squares
    memset(inverse_norms, 0, scan.n_rows * sizeof(real))
    while col < plan.n_cols:
        if plan.chunk_cols < plan.n_cols:
            chunk = load_rows_of(
                scan.row, scan.n_rows, scan.row_step, col, <real *>scan.staged, plan
            )
        simd.score_rows(origin, 1, &chunk, True, scales, 0)
        simd.add(inverse_norms, scales, scan.n_rows)
        col += chunk.n_cols
    if not simd.invert_norms(inverse_norms, scan.n_rows, scales):
        return False
    cdef const real *any_query = <const real *>plan.queries.data
    cdef bint has_scales = False
    for i in range(scan.n_rows):
        if scales[i]:
            squares = rescore(i, any_query, scales[i], scan, plan).squares
            if 0 < squares < INFINITY:
                inverse_norms[i], has_scales = 1 / sqrt(squares), True
            else:  # A zero row scores 0, and an infinite one NaN.
                inverse_norms[i] = scales[i] = 0
    return has_scales


cdef inline void find_cosines(
    const real *unit_query, real *scores, const real *inverse_norms, const real *scales,
    const Scan *scan, const Scoring *plan,
) noexcept nogil:
    """`scales` is NULL if no row has one."""
    cdef int64_t i
    for i in range(scan.n_rows if scales else 0):
        if scales[i]:
            scores[i] = rescore(i, unit_query, scales[i], scan, plan).dot
    simd_for(sizeof(real)).to_cosines(scores, inverse_norms, scan.n_rows)


cdef inline bint find_distances(
    const real *query, real *scores, const Candidates *best, real *scales, const Scan *scan,
    const Scoring *plan,
) noexcept nogil:
    """Leaves minus the distances, or returns False if no row can join `best`."""
    cdef int verdict = simd_for(sizeof(real)).take_roots(scores, scan.n_rows, best, scales)
    cdef int64_t i
    for i in range(scan.n_rows if verdict > 0 else 0):
        if scales[i]:
            scores[i] = -sqrt(rescore(i, query, scales[i], scan, plan).squares) / scales[i]
    return verdict >= 0
