# Turns a block's dot products into cosines, and its squared distances into distances.
#
# Where a sum of squares has left the working type's range, the vector layer gives a scale that
# brings it back, and the row is scored again with that.
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from cykernels._runtime.dispatch cimport simd_for
from cykernels._shared.blocks cimport load_rows_of
from cykernels._shared.scoring cimport COSINE, EUCLIDEAN, UNIT_COSINE, Scan, Scoring, rows_of, score
from cykernels._shared.tiles cimport dense_rows
from cykernels._simd.api cimport RowNumbers, Rows, ScaledSums, real, row_number


cdef enum:
    DECODED_COLS = 256  # At a time. It is a whole number of any format's blocks.


cdef inline void score_group(Scan *scan, real *scores, const Scoring *plan) noexcept nogil:
    """Each query's scores start `block_rows` after those of the one before."""
    score(scan, scores, plan.block_rows, plan)
    if plan.metric == COSINE and scan.query == scan.block_query and scan.n_rows:
        scan.has_scales = measure_rows(scan, plan, <real>0)


cdef inline bint finish_scores(
    int64_t query, real *scores, double bar, const Scan *scan, const Scoring *plan
) noexcept nogil:
    """Turn a query's scores into the metric's values, negated for a distance.

    Values that are not above `bar` may become -inf. If that holds for all, this may return False.
    """
    simd = simd_for(sizeof(real))
    cdef const real *x = <const real *>plan.queries.data + query * plan.n_cols
    cdef real *scales = <real *>scan.scales
    cdef int64_t i
    cdef int verdict = 0
    if plan.metric == EUCLIDEAN:
        verdict = simd.take_roots(scores, scan.n_rows, bar, scales)
        for i in range(scan.n_rows if verdict > 0 else 0):
            if scales[i]:
                scores[i] = -sqrt(rescore(i, x, scales[i], scan, plan).squares) / scales[i]
    elif plan.metric == COSINE:
        for i in range(scan.n_rows if scan.has_scales else 0):
            if scales[i]:
                scores[i] = rescore(i, x, scales[i], scan, plan).dot
        simd.to_cosines(scores, scan.inverse_norms, scan.n_rows)
    elif plan.metric == UNIT_COSINE:
        simd.to_cosines(scores, NULL, scan.n_rows)
    return verdict >= 0


cdef inline void score_listed_pairs(
    const Scan *scan, const int64_t *rows, const int64_t *starts, const char **pair_queries,
    real *values, const Scoring *plan,
) noexcept nogil:
    """The values of the group's query i for the rows from starts[i] up to starts[i + 1].

    They have the bits that score_group() and finish_scores() give. `pair_queries` is a buffer.
    """
    simd = simd_for(sizeof(real))
    cdef Scan block = scan[0], run  # As many rows as the buffers hold, and one query's among them.
    cdef int64_t length = simd.arranged_length(plan.format, plan.n_cols), first, i, j
    for i in range(scan.n_queries):
        for j in range(starts[i], starts[i + 1]):
            pair_queries[j] = plan.queries.data + (scan.query + i) * plan.queries.stride
    block.ids, block.row = rows, 0
    while block.row < starts[scan.n_queries]:
        block.n_rows = min(plan.block_rows, starts[scan.n_queries] - block.row)
        block.rows = load_rows_of(&block, 0, plan, <real>0)
        if plan.packed:
            simd.score_pairs(
                pair_queries + block.row, &block.rows, plan.distance, &values[block.row]
            )
        if plan.metric == COSINE:
            block.has_scales = measure_rows(&block, plan, <real>0)
        run = block
        for i in range(scan.n_queries):
            run.row = max(starts[i], block.row)
            run.n_rows = min(starts[i + 1], block.row + block.n_rows) - run.row
            if run.n_rows <= 0:
                continue
            first = run.row - block.row
            run.rows.addresses, run.rows.n_rows = block.rows.addresses + first, run.n_rows
            run.inverse_norms = block.inverse_norms + first * sizeof(real)
            run.scales = block.scales + first * sizeof(real)
            if not plan.packed:
                query = <const real *>plan.arranged + (scan.query + i) * length
                simd.score_rows(query, 1, &run.rows, plan.distance, &values[run.row], 0)
            finish_scores(scan.query + i, &values[run.row], NAN, &run, plan)
        block.row += block.n_rows


cdef inline ScaledSums rescore(
    int64_t place, const real *query, double scale, const Scan *scan, const Scoring *plan
) noexcept nogil:
    """For the block's row at `place`."""
    simd = simd_for(sizeof(real))
    cdef ScaledSums sums = ScaledSums(0, 0)
    cdef RowNumbers rows = rows_of(scan)
    cdef real values[DECODED_COLS]
    cdef int64_t row = row_number(&rows, place), col = 0, count
    while col < plan.n_cols:
        count = min(plan.n_cols - col, <int64_t>DECODED_COLS)
        simd.decode_rows(&plan.table, &row, NULL, col, dense_rows(&values[0], 1, count))
        simd.add_scaled_sums(query + col, values, count, plan.distance, scale, &sums)
        col += count
    return sums


cdef inline bint measure_rows(const Scan *scan, const Scoring *plan, real _working) noexcept nogil:
    """Find 1 / the length of each row times its scale. Returns whether any row has a scale.

    The rows' lengths are their distances from the origin.
    """
    simd = simd_for(sizeof(real))
    cdef real *inverse_norms = <real *>scan.inverse_norms
    cdef real *scales = <real *>scan.scales
    cdef int64_t col = 0, i
    cdef Rows chunk = scan.rows
    cdef double squares
    memset(inverse_norms, 0, scan.n_rows * sizeof(real))
    while col < plan.n_cols:
        if plan.chunk_cols < plan.n_cols:
            chunk = load_rows_of(scan, col, plan, <real>0)
        chunk.in_cache = True
        if plan.reads_blocks:
            simd.score_blocks(
                <float *>plan.origin, 0, 1, &chunk, True, scan.tile, <float *>scales, 0
            )
        else:
            simd.score_rows(plan.origin, 1, &chunk, True, scales, 0)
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
