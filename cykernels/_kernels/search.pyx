"""search: each query's k best rows.

A task offers each block's scores to its queries' candidates, and sorts those at the end. If the
table was cut into parts, their sorted lists are then merged.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from cykernels._kernels.scores cimport *
from cykernels._kernels.sorting cimport N_COUNTERS, argsort

cdef enum:
    CANDIDATE_WORK = 150  # The nanoseconds that each of a query's k results costs in each part.
    MAX_CANDIDATES = 1 << 17  # In a task, unless that leaves it too few queries.

cdef enum:  # A thread's buffers for candidates.
    STATES, KEYS, ROWS, COUNTERS, N_CANDIDATE_BUFFERS

cdef struct Plan:
    Scoring scoring
    int64_t k, capacity  # Of each query's candidates.
    const void *origin  # For the cosine: a query of zeros, whose distances are the rows' lengths.


cdef inline void cut_to_k(Candidates *best, bint wide) noexcept nogil:
    if best.count > best.k:
        if wide:
            best.bar = keep_largest(<int64_t *>best.keys, best.rows, best.count, best.k)
        else:
            best.bar = keep_largest(<int32_t *>best.keys, best.rows, best.count, best.k)
        best.count = best.k


cdef inline void offer(
    Candidates *best, const real *scores, int64_t count, int64_t row, const byte *allowed,
    int64_t stride,
) noexcept nogil:
    cdef int64_t done = 0
    while done < count:
        done += offer_scores(
            best, scores + done, count - done, row + done,
            <const char *>allowed + done * stride if allowed else NULL, stride,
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
    read_candidates(best, order, values, indices)
    for i in range(best.count, best.k):
        values[i], indices[i] = -INFINITY, -1


cdef inline void search_task(
    const byte[:, :] table, const byte[:, :] mask, const int64_t[::1] mask_rows,
    real[:, :, ::1] values, int64_t[:, :, ::1] indices, int64_t number, real[:, :, ::1] blocks,
    real[:, :, ::1] buffers, int64_t[:, :, ::1] candidates, int thread, const Plan *plan,
) noexcept nogil:
    cdef const Scoring *scoring = &plan.scoring
    cdef Task task = locate_task(scoring, number)
    cdef Candidates *best = <Candidates *>&candidates[thread, STATES, 0]
    cdef real *factors = &buffers[thread, ROW_FACTORS, 0]
    cdef real *scores
    cdef int64_t row = task.first_row, query, count, i
    cdef Block block
    for i in range(task.end_query - task.first_query):
        best[i] = Candidates(
            <real *>&candidates[thread, KEYS, 0] + i * plan.capacity,
            &candidates[thread, ROWS, i * plan.capacity], plan.k, 0, 0,
        )
    while row < task.end_row:
        block = load_block(table, row, task.end_row, blocks, thread, scoring)
        if plan.origin:
            inverse_norms(&block.rows, <const real *>plan.origin, factors)
        query = task.first_query
        while query < task.end_query:
            scores = &buffers[thread, SCORES, 0]
            count = score(&block, query, &task, scores, scoring.block_rows, scoring)
            for i in range(query, query + count):
                if plan.origin:
                    multiply(scores, factors, block.n_rows)
                if mask is None:
                    offer(&best[i - task.first_query], scores, block.n_rows, row, NULL, 0)
                else:
                    offer(
                        &best[i - task.first_query], scores, block.n_rows, row,
                        &mask[mask_rows[i], row], mask.strides[1],
                    )
                scores += scoring.block_rows
            query += count
        row += block.n_rows
    for i in range(task.first_query, task.end_query):
        write_sorted(
            &best[i - task.first_query], &values[i, task.part, 0], &indices[i, task.part, 0],
            &candidates[thread, COUNTERS, 0],
        )


cdef inline bint beats(real value, int64_t index, real other, int64_t other_index) noexcept nogil:
    """Whether a result ranks before one from an earlier part."""
    return index >= 0 and (other_index < 0 or value > other or (other != other and value == value))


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


cdef object normalize_queries(Rows *x, real[:, :, ::1] origin):
    """Point `x` at a copy whose rows have length 1. Returns its memory."""
    cdef real[:, :, ::1] unit = new_workspace(1, 1, x.n_rows * x.n_cols, sizeof(real))
    cdef const real *query
    cdef Rows row
    cdef real factor
    cdef int64_t i, j
    for i in range(x.n_rows):
        query = <const real *>(x.data + i * x.stride)
        row = as_rows(query, 1, x.n_cols)
        inverse_norms(&row, &origin[0, 0, 0], &factor)
        for j in range(x.n_cols):
            unit[0, 0, i * x.n_cols + j] = query[j] * factor
    x.data = <const char *>&unit[0, 0, 0]
    return unit


cdef Team plan_tasks(Plan *plan) noexcept:
    cdef Scoring *scoring = &plan.scoring
    cdef double work = scoring.work, part_work = CANDIDATE_WORK * scoring.queries.n_rows * plan.k
    cdef Team team = start_team(work + part_work, scoring.queries.n_rows * scoring.n_rows)
    # Each part collects its candidates afresh, so a thread gets several only if they cost < 2%.
    cdef int64_t n_tasks = count_tasks(work * min(1, TASK_WORK / (50 * part_work)), team.n_threads)
    # For the same reason, threads share out the queries sooner than in the other ops.
    cdef int64_t max_queries = max(MAX_CANDIDATES // plan.capacity, 4 * QUERY_GROUP)
    max_queries = min(max_queries, MAX_BLOCK_QUERIES // 2)
    cdef int64_t max_parts = max(scoring.n_rows // (8 * plan.k), 1)
    split_tasks(scoring, n_tasks, team.n_threads, max_queries, max_parts)
    return team


def search(
    const real[:, ::1] x, const byte[:, :] table, int bits, Metric metric, const byte[:, :] mask,
    const int64_t[::1] mask_rows, real[:, :, ::1] best_values, int64_t[:, :, ::1] best_indices,
):
    """The results have the shape (n_queries, 1, k). Query q has the mask mask[mask_rows[q]]."""
    cdef int64_t n_queries = x.shape[0], k = best_values.shape[2], task, query, i, length
    cdef Rows queries = as_rows(&x[0, 0], n_queries, x.shape[1])
    cdef real[:, :, ::1] origin
    cdef Plan plan
    plan.k, plan.origin = k, NULL
    plan.capacity = k if k <= CK_SORTED_CANDIDATES else 2 * k + CK_CANDIDATES_SLACK
    if metric == COSINE:
        length = arranged_length(CK_Q4, x.shape[1], sizeof(real))  # No format pads a query more.
        origin = new_workspace(1, 1, length, sizeof(real))
        plan.origin = memset(&origin[0, 0, 0], 0, length * sizeof(real))
        _unit_queries = normalize_queries(&queries, origin)
    _queries = plan_scoring(&plan.scoring, queries, table, bits, metric)
    cdef Team team = plan_tasks(&plan)

    cdef int64_t n_tasks = plan.scoring.n_tasks, n_parts = plan.scoring.n_parts
    cdef real[:, :, ::1] blocks = new_block_buffers(&plan.scoring, team.n_threads)
    cdef real[:, :, ::1] buffers = new_score_buffers(&plan.scoring, team.n_threads)
    length = plan.scoring.block_queries * max(plan.capacity, <int64_t>sizeof(Candidates) // 8)
    cdef int64_t[:, :, ::1] candidates = new_workspace(
        team.n_threads, N_CANDIDATE_BUFFERS, max(length, n_parts, <int64_t>N_COUNTERS), 8, True
    )
    cdef real[:, :, ::1] values = best_values
    cdef int64_t[:, :, ::1] indices = best_indices
    if n_parts > 1:
        values = new_workspace(n_queries, n_parts, k, sizeof(real))
        indices = new_workspace(n_queries, n_parts, k, 8, True)

    with nogil:
        for task in prange(n_tasks, num_threads=team.n_threads, schedule="dynamic"):
            search_task(
                table, mask, mask_rows, values, indices, task, blocks, buffers, candidates,
                threadid(), &plan,
            )
        if n_parts > 1:
            for query in prange(n_queries, num_threads=team.n_threads, schedule="static"):
                merge_parts(
                    values, indices, query, &best_values[query, 0, 0], &best_indices[query, 0, 0],
                    &candidates[threadid(), COUNTERS, 0], k,
                )
        if metric == EUCLIDEAN:
            for query in range(n_queries):
                for i in range(k):
                    best_values[query, 0, i] = sqrt(0 - best_values[query, 0, i])
    finish_team(team)
