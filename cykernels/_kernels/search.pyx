"""search: each query's k best rows.

A task offers each block's scores to its queries' candidates, and sorts those at the end. If the
table was cut into parts, their sorted lists are then merged.

If scores rise along the table, every row would become a candidate for a while. A task that sees
this searches every 16th of its remaining rows first, and then skips the rows that score less than
the k-th best of that sample. The sample is searched in the same way, from a sample of its own.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, log
from libc.stdint cimport INT32_MIN, INT64_MIN, int32_t, int64_t
from libc.string cimport memset

from cykernels._inputs.arguments cimport (
    as_array, as_choice, as_integer, leading_shape, require_broadcast,
)
from cykernels._inputs.operands cimport as_operands, converted
from cykernels._inputs.results cimport result_for
from cykernels._inputs.tables cimport Table
from cykernels._inputs.views cimport flat_view, matrix_view, typed
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, finish_team, start_team, swap_float_mode
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.metrics cimport find_cosines, find_distances, measure_rows
from cykernels._shared.scoring cimport (
    COSINE, EUCLIDEAN, MAX_BLOCK_QUERIES, QUERY_GROUP, TASK_WORK, Metric, Scan, Scoring, as_rows,
    count_tasks, next_group, plan_scoring, resume, scan_of, score, split_tasks, start_scans,
)
from cykernels._shared.sorting cimport N_COUNTERS, argsort
from cykernels._shared.tiles cimport byte, round_up
from cykernels._simd.api cimport (
    CK_CANDIDATES_SLACK, CK_F64, CK_SORTED_CANDIDATES, Candidates, Rows, StoredTable, real,
)

import numpy as np

from cykernels._inputs.arguments import FLOAT32, FLOAT64, INT64

cnp.import_array()

cdef enum:
    CANDIDATE_WORK = 150  # The nanoseconds that each of a query's k results costs in each part.
    MAX_CANDIDATES = 1 << 17  # In a task, unless that leaves it too few queries.
    MAX_RESULTS = 1 << 22  # In a task, since Ctrl-C has to wait while they are sorted.
    SAMPLE_STEP = 16

cdef enum:  # A thread's buffers for candidates. Those for a sample's follow, in the same order.
    STATES, KEYS, ROWS, N_CANDIDATE_BUFFERS

cdef enum:  # Its small buffers.
    PROGRESS, COUNTERS, INVERSE_NORMS, SCALES, N_BUFFERS

METRICS = ("dot", "cosine", "euclidean")  # In the order of `Metric`.

cdef struct Progress:  # Of a thread's task.
    int64_t first_sampled_row  # 0 until it takes samples.
    bint has_scales  # For the cosine, in the current block.

cdef struct Plan:
    Scoring scoring
    Metric metric
    int64_t k, capacity  # Of each query's candidates.
    const void *origin  # For the cosine.


def search(queries, weight, any_k, any_metric, any_mask):
    """Returns the values and the indices."""
    op = "search"
    cdef Table table
    x, table, dtype = as_operands(op, "queries", queries, "weight", weight)
    k, rows, leading = as_integer(op, "k", any_k), table.stored.n_rows, leading_shape(x)
    if not 0 <= k <= rows:
        raise ValueError(f"{op}: k is {k}; it must lie in [0, {rows}], the table's number of rows")
    metric = <Metric>as_choice(op, "metric", any_metric, METRICS)
    mask, offsets = (None, None) if any_mask is None else as_mask_rows(op, any_mask, leading, rows)
    values = result_for(op, None, leading + (k,), dtype)
    indices = result_for(op, None, leading + (k,), INT64)
    if not indices.size:
        return values, indices
    if metric == COSINE and x.itemsize > dtype.itemsize and x.dtype.kind == "f":
        x = near_length_one(op, x)
    matrix = typed(matrix_view(converted(x, dtype)))
    best, best_rows = values.reshape(-1, 1, k), indices.reshape(-1, 1, k)
    if dtype is FLOAT64:
        search_table[double](matrix, table.stored, metric, mask, offsets, best, best_rows)
    else:
        search_table[float](matrix, table.stored, metric, mask, offsets, best, best_rows)
    return values, indices


cdef tuple as_mask_rows(op, value, tuple leading, rows):
    """The first query's mask, and how many bytes after it each query's starts."""
    cdef object mask = as_array(op, "mask", value)
    if mask.dtype.kind != "b":
        raise TypeError(f"{op}: mask has dtype {mask.dtype}; it must have dtype bool")
    require_broadcast(op, "mask", mask.shape, leading + (rows,))
    if not rows or 0 in leading:
        return None, None
    mask, offsets = np.broadcast_to(mask, leading_shape(mask) + (rows,)), np.zeros(leading, INT64)
    for axis in range(mask.ndim - 1):
        steps = np.arange(mask.shape[axis]) * mask.strides[axis]
        offsets += steps.reshape((-1,) + (1,) * (mask.ndim - 2 - axis))
    return flat_view(mask[(0,) * (mask.ndim - 1)]), offsets.ravel()


cdef near_length_one(op, x):
    """Float64 queries times powers of two, so that float32 keeps their direction."""
    scaled = result_for(op, None, x.shape, FLOAT32)
    with np.errstate(all="ignore"):
        largest = np.maximum(x.max(-1, keepdims=True), -x.min(-1, keepdims=True))
        np.ldexp(x, -np.frexp(largest)[1], out=scaled)
    return scaled


cdef int search_table(
    const real[:, ::1] x, StoredTable table, Metric metric, const byte[:] mask,
    const int64_t[::1] mask_offsets, real[:, :, ::1] best_values, int64_t[:, :, ::1] best_indices,
) except -1:
    """The results have the shape (n_queries, 1, k).

    `mask` is the first query's, and that of query q starts mask_offsets[q] bytes after it.
    """
    simd = simd_for(sizeof(real))
    cdef int64_t n_queries = x.shape[0], k = best_values.shape[2], query, i, length
    cdef Rows queries = as_rows(&x[0, 0], n_queries, x.shape[1])
    cdef real[:, :, ::1] origin
    cdef Plan plan
    plan.metric, plan.k = metric, k
    plan.capacity = round_up(k, 2) if k <= CK_SORTED_CANDIDATES else 2 * k + CK_CANDIDATES_SLACK
    if metric == COSINE:
        _unit_queries = normalize_queries(x, &queries)
    _queries = plan_scoring(&plan.scoring, queries, table, metric)
    if metric == COSINE:
        length = simd.arranged_length(plan.scoring.format, plan.scoring.chunk_cols)
        origin = new_workspace(1, 1, length, sizeof(real))
        plan.origin = memset(&origin[0, 0, 0], 0, length * sizeof(real))
    cdef Team team = plan_tasks(&plan)

    cdef int64_t n_parts = plan.scoring.n_parts
    _scans = start_scans(&plan.scoring, team)
    length = max(plan.scoring.block_rows, 2 * max(n_parts, <int64_t>N_COUNTERS))
    cdef real[:, :, ::1] buffers = new_workspace(team.n_threads, N_BUFFERS, length, sizeof(real))
    cdef int64_t[:, :, ::1] candidates = new_workspace(
        team.n_threads, N_CANDIDATE_BUFFERS * (1 + can_sample(plan.scoring.part_rows, k)),
        plan.scoring.block_queries * max(plan.capacity, <int64_t>sizeof(Candidates) // 8), 8, True,
    )
    cdef real[:, :, ::1] values = best_values
    cdef int64_t[:, :, ::1] indices = best_indices
    if n_parts > 1:
        values = new_workspace(n_queries, n_parts, k, sizeof(real))
        indices = new_workspace(n_queries, n_parts, k, 8, True)

    cdef int thread
    while resume(&plan.scoring):
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            own_mode = swap_float_mode(team.float_mode)
            search_parts(mask, mask_offsets, values, indices, buffers, candidates, thread, &plan)
            swap_float_mode(own_mode)
    with nogil:
        if n_parts > 1:
            for query in prange(n_queries, num_threads=team.n_threads, schedule="static"):
                own_mode = swap_float_mode(team.float_mode)
                merge_parts(
                    values, indices, query, &best_values[query, 0, 0], &best_indices[query, 0, 0],
                    <int64_t *>&buffers[threadid(), COUNTERS, 0], k,
                )
                swap_float_mode(own_mode)
        if metric == EUCLIDEAN:
            for query in range(n_queries):
                for i in range(k):
                    best_values[query, 0, i] = 0 - best_values[query, 0, i]
    finish_team(team)
    return 0


cdef object normalize_queries(const real[:, ::1] x, Rows *queries):
    """Point `queries` at a copy whose rows have length 1. Returns its memory."""
    cdef real[:, :, ::1] unit = new_workspace(1, 1, x.shape[0] * x.shape[1], sizeof(real))
    for i in range(x.shape[0]):
        simd_for(sizeof(real)).normalize(&x[i, 0], x.shape[1], &unit[0, 0, i * x.shape[1]])
        PyErr_CheckSignals()
    queries.data = <const char *>&unit[0, 0, 0]
    return unit


cdef Team plan_tasks(Plan *plan) noexcept:
    cdef Scoring *scoring = &plan.scoring
    cdef double work = scoring.work, part_work = CANDIDATE_WORK * scoring.queries.n_rows * plan.k
    cdef Team team = start_team(work + part_work, max(scoring.queries.n_rows, scoring.n_rows))
    # Each part collects its candidates afresh, so a thread gets several only if they cost < 2%.
    cdef int64_t n_tasks = count_tasks(work * min(1, TASK_WORK / (50 * part_work)), team.n_threads)
    # For the same reason, threads share out the queries sooner than in the other ops.
    cdef int64_t max_queries = max(MAX_CANDIDATES // plan.capacity, 4 * QUERY_GROUP)
    max_queries = min(max_queries, MAX_BLOCK_QUERIES // 2, max(MAX_RESULTS // plan.k, QUERY_GROUP))
    cdef int64_t max_parts = max(scoring.n_rows // (8 * plan.k), 1)
    split_tasks(scoring, n_tasks, team.n_threads, max_queries, max_parts)
    return team


cdef inline void search_parts(
    const byte[:] mask, const int64_t[::1] mask_offsets, real[:, :, ::1] values,
    int64_t[:, :, ::1] indices, real[:, :, ::1] buffers, int64_t[:, :, ::1] candidates, int thread,
    Plan *plan,
) noexcept nogil:
    cdef Scan *scan = scan_of(&plan.scoring, thread)
    cdef Progress *progress = <Progress *>&buffers[thread, PROGRESS, 0]
    cdef Candidates *best
    cdef int64_t query
    while next_group(scan, &plan.scoring, <real>0):
        if scan.row == scan.first_row and scan.query == scan.first_query:
            progress.first_sampled_row = 0
            clear_candidates(candidates, thread, False, scan, plan)
        best = candidates_of(candidates, thread, scan.row_step > 1)
        offer_group(
            mask, mask_offsets, best + (scan.query - scan.first_query), buffers, thread, scan, plan
        )
        if scan.next_row >= scan.end_row and scan.row_step == 1:
            for query in range(scan.query, scan.query + scan.n_queries):
                write_sorted(
                    &best[query - scan.first_query], &values[query, scan.part, 0],
                    &indices[query, scan.part, 0], <int64_t *>&buffers[thread, COUNTERS, 0],
                )
        elif scan.query + scan.n_queries == scan.end_query:
            steer_sampling(candidates, thread, progress, scan, plan)


cdef inline void offer_group(
    const byte[:] mask, const int64_t[::1] mask_offsets, Candidates *best, real[:, :, ::1] buffers,
    int thread, const Scan *scan, const Plan *plan,
) noexcept nogil:
    cdef const Scoring *scoring = &plan.scoring
    cdef Progress *progress = <Progress *>&buffers[thread, PROGRESS, 0]
    cdef real *inverse_norms = &buffers[thread, INVERSE_NORMS, 0]
    cdef real *scales = &buffers[thread, SCALES, 0]
    cdef real *scores = <real *>scan.scores
    cdef const real *x
    cdef const char *allowed = NULL
    cdef int64_t query, stride = 0
    score(scan, scores, scoring.block_rows, scoring)
    if plan.metric == COSINE and scan.query == scan.first_query:
        progress.has_scales = measure_rows(
            <const real *>plan.origin, inverse_norms, scales, scan, scoring
        )
    for query in range(scan.query, scan.query + scan.n_queries):
        x = <const real *>scoring.queries.data + query * scoring.n_cols
        if mask is not None:
            allowed = <const char *>&mask[scan.row] + mask_offsets[query]
            stride = scan.row_step * mask.strides[0]
        if plan.metric == COSINE:
            find_cosines(
                x, scores, inverse_norms, scales if progress.has_scales else <real *>NULL,
                scan, scoring,
            )
        if not scoring.distance or find_distances(x, scores, best, scales, scan, scoring):
            offer(best, scores, scan.n_rows, scan.row, allowed, stride)
        scores, best = scores + scoring.block_rows, best + 1


cdef inline void offer(
    Candidates *best, const real *scores, int64_t count, int64_t row, const char *allowed,
    int64_t stride,
) noexcept nogil:
    cdef int64_t done = 0
    while done < count:
        done += simd_for(sizeof(real)).offer_scores(
            best, scores + done, count - done, row + done,
            allowed + done * stride if allowed else NULL, stride,
        )
        if best.count >= 2 * best.k:
            cut_to_k(best, real is double)


cdef inline void write_sorted(
    Candidates *best, real *values, int64_t *indices, int64_t *counters
) noexcept nogil:
    cdef int64_t *order = NULL
    cdef int64_t i
    if best.k > CK_SORTED_CANDIDATES:
        cut_to_k(best, real is double)
        order = indices
        if real is double:
            argsort(<int64_t *>best.keys, best.count, True, order, best.rows + best.k, counters)
        else:
            argsort(<int32_t *>best.keys, best.count, True, order, best.rows + best.k, counters)
    simd_for(sizeof(real)).read_candidates(best, order, values, indices)
    for i in range(best.count, best.k):
        values[i], indices[i] = -INFINITY, -1


cdef inline void steer_sampling(
    int64_t[:, :, ::1] candidates, int thread, Progress *progress, Scan *scan, const Plan *plan
) noexcept nogil:
    """After a block, start on the samples or go on to the next finer one, if it is time to."""
    cdef Candidates *best = candidates_of(candidates, thread, False)
    cdef Candidates *sampled
    cdef int64_t n_left = scan.end_row - scan.next_row, i
    cdef bint wide = plan.scoring.queries.format == CK_F64
    if scan.row_step > 1 and n_left <= 0:
        sampled = candidates_of(candidates, thread, True)
        for i in range(scan.end_query - scan.first_query):
            cut_to_k(&sampled[i], wide)
            simd_for(8 if wide else 4).raise_bar(&best[i], &sampled[i])
            sampled[i].count, sampled[i].bar = 0, best[i].bar
        scan.next_row, scan.row_step = progress.first_sampled_row, scan.row_step // SAMPLE_STEP
    elif not progress.first_sampled_row and can_sample(n_left, plan.k) and scores_rise(best, scan):
        progress.first_sampled_row = scan.next_row
        while can_sample(n_left // scan.row_step, plan.k):
            scan.row_step *= SAMPLE_STEP
        clear_candidates(candidates, thread, True, scan, plan)


cdef inline void cut_to_k(Candidates *best, bint wide) noexcept nogil:
    if best.count > best.k:
        least = simd_for(8 if wide else 4).keep_largest(best.keys, best.rows, best.count, best.k)
        best.count, best.bar = best.k, max(best.bar, least)


cdef inline bint can_sample(int64_t n_rows, int64_t k) noexcept nogil:
    return n_rows >= 2 * SAMPLE_STEP * k


cdef inline bint scores_rise(const Candidates *best, const Scan *scan) noexcept nogil:
    """Whether far more rows have become candidates than would have in a random order."""
    cdef int64_t n_queries = scan.end_query - scan.first_query, n_inserted = 0, i
    for i in range(n_queries):
        n_inserted += best[i].n_inserted
    cdef double expected = best.k * (1 + log(1 + <double>(scan.next_row - scan.first_row) / best.k))
    return n_inserted > 2.5 * n_queries * expected + 32


cdef inline void clear_candidates(
    int64_t[:, :, ::1] candidates, int thread, bint of_sample, const Scan *scan, const Plan *plan
) noexcept nogil:
    cdef Candidates *best = candidates_of(candidates, thread, of_sample)
    cdef int64_t first = of_sample * N_CANDIDATE_BUFFERS, i
    cdef bint wide = plan.scoring.queries.format == CK_F64
    for i in range(scan.end_query - scan.first_query):
        best[i] = Candidates(
            &candidates[thread, first + KEYS, i * plan.capacity // (1 if wide else 2)],
            &candidates[thread, first + ROWS, i * plan.capacity], plan.k, 0,
            INT64_MIN if wide else INT32_MIN, 0,
        )


cdef inline Candidates *candidates_of(
    int64_t[:, :, ::1] candidates, int thread, bint of_sample
) noexcept nogil:
    return <Candidates *>&candidates[thread, of_sample * N_CANDIDATE_BUFFERS + STATES, 0]


cdef inline void merge_parts(
    real[:, :, ::1] values, int64_t[:, :, ::1] indices, int64_t query, real *best_values,
    int64_t *best_indices, int64_t *taken, int64_t k,
) noexcept nogil:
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
        best_values[place] = values[query, best, taken[best]]
        best_indices[place] = indices[query, best, taken[best]]
        taken[best] += 1


cdef inline bint beats(real value, int64_t index, real other, int64_t other_index) noexcept nogil:
    """Whether a result ranks before one from an earlier part."""
    return index >= 0 and (other_index < 0 or value > other or (other != other and value == value))
