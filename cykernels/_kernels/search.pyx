"""search: each query's k best rows.

A task offers each block's scores to its queries' candidates, and sorts those at the end. If the
table was cut into parts, a thread keeps its candidates from part to part, and the threads' sorted
lists are then merged.

Where it pays, a block goes through the screen of `_shared/screening.pyx`, and only the survivors
are offered.

If scores rise along the table, every row would become a candidate for a while. A task that sees
this searches every 16th of its remaining rows first, and then skips the rows that score less than
the k-th best of that sample. The sample is searched in the same way, from a sample of its own.

A table is searched against itself in rounds of a few hundred queries. Each score of a query for a
later row is also mirrored: it is offered to that row, as a score for the query. Later rounds then
leave out the rows of earlier ones, which halves the work.
"""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport as_integer
from cykernels._inputs.results cimport result_for
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, finish_team, is_stressed, start_team, swap_float_mode
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.candidates cimport (
    N_CANDIDATE_BUFFERS, buffer_length, candidates_of, capacity_for, clear_candidates, cut_to_k,
    merge_lists, offer, scores_rise, write_sorted,
)
from cykernels._shared.metrics cimport finish_scores, score_group
from cykernels._shared.neighbors cimport Filters, Search, check_search, filter_of
from cykernels._shared.scoring cimport (
    DOT, EUCLIDEAN, MAX_BLOCK_QUERIES, MIN_BLOCK_QUERIES, QUERY_GROUP, TASK_WORK, Scan, Scoring,
    as_rows, count_tasks, plan_scoring, resume, rows_of, scan_of, split_tasks, start_scans,
)
from cykernels._shared.screening cimport (
    Screening, ScreenState, next_screened_group, plan_screening, screen_group, start_screening,
    state_of,
)
from cykernels._shared.sorting cimport N_COUNTERS
from cykernels._shared.tiles cimport round_up
from cykernels._simd.api cimport CK_CANDIDATES_SLACK, Candidates, Filter, RowNumbers, real

from cykernels._inputs.arguments import FLOAT64, INT64

cnp.import_array()

cdef enum:
    CANDIDATE_WORK = 150  # The nanoseconds that each of a query's k results costs in each part.
    MAX_CANDIDATES = 1 << 17  # In a task, unless that leaves it too few queries.
    MAX_RESULTS = 1 << 22  # In a task, since Ctrl-C has to wait while they are sorted.
    SAMPLE_STEP = 16
    MIRRORED_SLACK = 32  # Room beyond 2 * k: a group's offers, and a vector for a cut.
    MIN_MIRRORED_WORK = 7  # Of the products, in units of the candidates' work.
    PARTS_PER_THREAD = 2  # In a round.

cdef enum:  # A thread's small buffers.
    TASK, COUNTERS, PLACES, N_BUFFERS

cdef struct Task:
    int64_t first_sampled_row  # 0 until it takes samples.
    int64_t list  # Which of each query's sorted lists it writes.

cdef struct Plan:
    Scoring scoring
    Screening screening
    Filters filters
    int64_t k, capacity  # Of each query's candidates.
    int64_t n_sets  # Of candidates in a thread: its task's, and perhaps a sample's.
    Candidates *mirrored  # Each row's best among the queries of earlier rounds, or NULL.
    void *bars  # The score that each of those asks for.


def search(queries, weight, any_k, metric, mask, candidates, exclude, progress):
    """Returns the values and the indices."""
    op = "search"
    cdef Search job = check_search(op, queries, weight, metric, progress)
    k, rows = as_integer(op, "k", any_k), job.table.stored.n_rows
    if not 0 <= k <= rows:
        raise ValueError(f"{op}: k is {k}; it must lie in [0, {rows}], the table's number of rows")
    values = result_for(op, None, job.leading + (k,), job.dtype)
    indices = result_for(op, None, job.leading + (k,), INT64)
    job.add_filters(mask, candidates, exclude)
    if not indices.size or job.has_no_rows():
        values.fill(INFINITY if job.metric == EUCLIDEAN else -INFINITY)
        indices.fill(-1)
    else:
        x = job.prepare_queries()
        best, best_rows = values.reshape(-1, 1, k), indices.reshape(-1, 1, k)
        if job.dtype is FLOAT64:
            search_table[double](x, job, best, best_rows)
        else:
            search_table[float](x, job, best, best_rows)
    job.report_end()
    return values, indices


cdef int search_table(
    const real[:, ::1] x, Search job, real[:, :, ::1] values, int64_t[:, :, ::1] indices
) except -1:
    """The results have the shape (n_queries, 1, k)."""
    cdef int64_t n_queries = x.shape[0], k = values.shape[2], done = 0, query, i
    cdef Plan plan
    plan.filters, plan.mirrored = job.filters, NULL
    plan.k, plan.capacity = k, capacity_for(k, CK_CANDIDATES_SLACK)
    _queries = plan_scoring(
        &plan.scoring, as_rows(&x[0, 0], n_queries, x.shape[1]), job.table.stored, job.metric,
        job.listed,
    )
    _centre = plan_screening(&plan.screening, &plan.scoring, job.rounded, k)
    cdef double work = plan.scoring.work, part_work = CANDIDATE_WORK * n_queries * k
    cdef Team team = start_team(work + part_work, max(n_queries, plan.scoring.n_rows))
    if can_mirror(&plan) and (work > MIN_MIRRORED_WORK * part_work or is_stressed()):
        done = search_in_rounds(values, indices, job, plan, team)
    if done < n_queries:
        plan.scoring.first_query = done
        # Each part ends in a sort, so a thread gets several only if those cost under 2%.
        if not plan.scoring.own_lists:
            work *= min(1, TASK_WORK / (50 * part_work))
        max_parts = max(plan.scoring.n_rows // (8 * k), 1)
        if plan.screening.splits_queries and n_queries >= MIN_BLOCK_QUERIES * team.n_threads:
            max_parts = 1
        split_tasks(
            &plan.scoring, count_tasks(work, team.n_threads), team.n_threads,
            max_block_queries(&plan), max_parts,
        )
        run_tasks(values, indices, job, &plan, team)
    if plan.scoring.distance:
        with nogil:
            for query in range(n_queries):
                for i in range(k):
                    values[query, 0, i] = 0 - values[query, 0, i]
    finish_team(team)
    return 0


cdef inline int64_t max_block_queries(const Plan *plan) noexcept:
    """Threads share out the queries sooner than in the other ops, where a part costs less."""
    cdef int64_t most = max(MAX_CANDIDATES // plan.capacity, 4 * QUERY_GROUP)
    return min(most, MAX_BLOCK_QUERIES // 2, max(MAX_RESULTS // plan.k, QUERY_GROUP))


cdef inline bint can_mirror(const Plan *plan) noexcept:
    return plan.filters.against_itself and plan.scoring.packed and not (
        plan.scoring.lists.ids or plan.filters.mask or plan.filters.excluded.ids
    )


cdef int64_t search_in_rounds(
    real[:, :, ::1] values, int64_t[:, :, ::1] indices, Search job, Plan plan, Team team
) except -1:
    """Returns how many queries are done. It stops if scores rise, since it cannot take samples."""
    cdef Scoring whole = plan.scoring
    cdef int64_t n_rows = whole.n_rows, capacity = capacity_for(plan.k, MIRRORED_SLACK), done = 0
    cdef int64_t[:, :, ::1] mirrored = new_workspace(
        1, N_CANDIDATE_BUFFERS, buffer_length(n_rows, capacity), 8, True
    )
    cdef real[:, :, ::1] bars = new_workspace(1, 1, n_rows, sizeof(real))
    clear_candidates(mirrored, 0, n_rows, plan.k, capacity, <real>0)
    for row in range(n_rows):
        bars[0, 0, row] = NAN
    plan.mirrored, plan.bars = candidates_of(mirrored, 0), &bars[0, 0, 0]
    plan.screening.row_bars, plan.screening.n_unscreened = plan.bars, 0
    # A larger round spends less on packing, and scores more of its own pairs twice.
    cdef int64_t size = round_up(<int64_t>sqrt(6.0 * n_rows), QUERY_GROUP)
    size = min(size, max_block_queries(&plan))
    while done < n_rows and not scores_rise(plan.mirrored + done, n_rows - done, done):
        plan.scoring = whole
        plan.scoring.first_query = plan.scoring.first_row = done
        plan.scoring.end_query = done = min(done + size, n_rows)
        # Only one task may offer to a row, so the tasks all have the same queries.
        split_tasks(&plan.scoring, PARTS_PER_THREAD * team.n_threads, 1, size, n_rows)
        run_tasks(values, indices, job, &plan, team)
    return done


cdef int run_tasks(
    real[:, :, ::1] best_values, int64_t[:, :, ::1] best_indices, Search job, Plan *plan, Team team
) except -1:
    """Fill in the results of the plan's queries."""
    cdef Scoring *scoring = &plan.scoring
    cdef int64_t first = scoring.first_query, n_queries = scoring.end_query - first, query
    cdef int64_t n_lists = min(scoring.n_parts, team.n_threads) + (plan.mirrored != NULL), i
    plan.n_sets = 1 + (scoring.own_lists or can_sample(scoring.part_rows, plan.k))
    _scans = start_scans(scoring, team), start_screening(&plan.screening, scoring, team)
    cdef int64_t[:, :, ::1] buffers = new_workspace(
        team.n_threads, N_BUFFERS, max(scoring.block_rows, n_lists, <int64_t>N_COUNTERS), 8, True
    )
    cdef int64_t[:, :, ::1] candidates = new_workspace(
        team.n_threads * plan.n_sets, N_CANDIDATE_BUFFERS,
        buffer_length(scoring.block_queries, plan.capacity), 8, True,
    )
    cdef real[:, :, ::1] values = best_values[first:]
    cdef int64_t[:, :, ::1] indices = best_indices[first:]
    if n_lists > 1:
        values = new_workspace(n_queries, n_lists, plan.k, sizeof(real))
        indices = new_workspace(n_queries, n_lists, plan.k, 8, True)
        for query in range(n_queries):
            for i in range(n_lists):
                indices[query, i, 0] = -1  # A thread may get no part for a query.

    cdef int thread
    while resume(scoring):
        if team.is_brief:
            search_parts(values, indices, buffers, candidates, 0, plan)
            continue
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            own_mode = swap_float_mode(team.float_mode)
            search_parts(values, indices, buffers, candidates, thread, plan)
            swap_float_mode(own_mode)
        job.report_progress(scoring)
    if n_lists == 1:
        return 0
    cdef int64_t *counters
    for query in prange(
        n_queries, nogil=True, num_threads=team.n_threads if n_queries > 1 else 1, schedule="static"
    ):
        own_mode, counters = swap_float_mode(team.float_mode), &buffers[threadid(), COUNTERS, 0]
        if plan.mirrored:
            write_sorted(
                plan.mirrored + first + query, &values[query, n_lists - 1, 0],
                &indices[query, n_lists - 1, 0], counters,
            )
        merge_lists(
            values, indices, query, &best_values[first + query, 0, 0],
            &best_indices[first + query, 0, 0], plan.k, counters,
        )
        swap_float_mode(own_mode)
    return 0


cdef inline void search_parts(
    real[:, :, ::1] values, int64_t[:, :, ::1] indices, int64_t[:, :, ::1] buffers,
    int64_t[:, :, ::1] candidates, int thread, Plan *plan,
) noexcept nogil:
    cdef Scan *scan = scan_of(&plan.scoring, thread)
    cdef ScreenState *state = state_of(&plan.screening, thread)
    cdef Task *task = <Task *>&buffers[thread, TASK, 0]
    cdef real *scores = <real *>scan.scores
    cdef Candidates *best
    cdef int64_t own = thread * plan.n_sets, query, i
    while next_screened_group(scan, state, &plan.screening, &plan.scoring, <real>0):
        if scan.row == scan.first_row and scan.query == scan.first_query:
            start_task(task, candidates, thread, scan, plan, <real>0)
        best = candidates_of(candidates, own + (scan.row_step > 1)) + scan.query - scan.first_query
        if not state or not state.is_screened:
            offer_group(best, scores, scan, plan)
            if plan.mirrored and scan.row_step == 1:
                mirror_group(scores, &buffers[thread, PLACES, 0], scan, plan)
        elif not offer_survivors(best, scan, state, plan, <real>0):
            continue
        if scan.next_row >= scan.end_row and scan.row_step == 1:
            for i in range(scan.n_queries):
                query = scan.query + i - plan.scoring.first_query
                write_sorted(
                    best + i, &values[query, task.list, 0], &indices[query, task.list, 0],
                    &buffers[thread, COUNTERS, 0],
                )
        elif scan.query + scan.n_queries == scan.end_query:
            steer_sampling(candidates, own, task, scan, plan, <real>0)


cdef inline void start_task(
    Task *task, int64_t[:, :, ::1] candidates, int thread, const Scan *scan, const Plan *plan,
    real working,
) noexcept nogil:
    cdef int64_t i
    task.first_sampled_row = 0
    if scan.continues:
        for i in range(scan.end_query - scan.first_query):
            candidates_of(candidates, thread * plan.n_sets)[i].n_inserted = 0
    else:
        start_candidates(candidates, thread * plan.n_sets, scan, plan, working)
        task.list = scan.part if plan.scoring.n_parts <= plan.scoring.n_scans else thread


cdef inline void start_candidates(
    int64_t[:, :, ::1] candidates, int64_t number, const Scan *scan, const Plan *plan, real working
) noexcept nogil:
    cdef int64_t n_queries = scan.end_query - scan.first_query, i
    clear_candidates(candidates, number, n_queries, plan.k, plan.capacity, working)
    for i in range(n_queries if plan.mirrored else 0):
        candidates_of(candidates, number)[i].bar = plan.mirrored[scan.first_query + i].bar


cdef inline void offer_group(
    Candidates *best, real *scores, Scan *scan, const Plan *plan
) noexcept nogil:
    cdef const Scoring *scoring = &plan.scoring
    cdef Filter filter
    cdef double bar = NAN
    cdef int64_t i
    cdef unsigned done = 0  # A bit for each query.
    score_group(scan, scores, scoring)
    cdef bint has_filter = filter_of(&plan.filters, scan.query, &filter) != NULL
    if plan.k == 1 and scoring.metric in (DOT, EUCLIDEAN) and not has_filter:
        done = simd_for(sizeof(real)).offer_best(
            best, scores, scan.n_queries, scoring.block_rows, scan.n_rows, rows_of(scan),
            scoring.distance,
        )
    for i in range(scan.n_queries):
        if done >> i & 1:
            continue
        if scoring.distance and not plan.mirrored:
            bar = simd_for(sizeof(real)).bar_of(best + i)
        if finish_scores(scan.query + i, scores + i * scoring.block_rows, bar, scan, scoring):
            offer(
                best + i, scores + i * scoring.block_rows, scan.n_rows, rows_of(scan),
                filter_of(&plan.filters, scan.query + i, &filter),
            )


cdef inline bint offer_survivors(
    Candidates *best, Scan *scan, ScreenState *state, const Plan *plan, real working
) noexcept nogil:
    """Returns False if the group will come again."""
    cdef double bars[QUERY_GROUP]
    cdef const real *values = <const real *>state.values
    cdef Filter filter
    cdef int64_t first, count, i, j
    for i in range(scan.n_queries):
        bars[i] = simd_for(sizeof(real)).bar_of(best + i)
    if not screen_group(scan, state, bars, &plan.screening, &plan.scoring, working):
        return False
    for i in range(scan.n_queries):
        first, count = state.starts[i], state.starts[i + 1] - state.starts[i]
        if count:
            offer(
                best + i, values + first, count, RowNumbers(state.rows, first, 1),
                filter_of(&plan.filters, scan.query + i, &filter),
            )
        for j in range(first, first + count if plan.mirrored else 0):
            if state.rows[j] >= plan.scoring.end_query:
                offer_to_row(state.rows[j], values + j, scan.query + i, 1, plan)
    return True


cdef inline void offer_to_row(
    int64_t row, const real *scores, int64_t first_query, int64_t n_queries, const Plan *plan
) noexcept nogil:
    offer(plan.mirrored + row, scores, n_queries, RowNumbers(NULL, first_query, 1), NULL)
    (<real *>plan.bars)[row] = simd_for(sizeof(real)).bar_of(plan.mirrored + row)


cdef inline void mirror_group(
    const real *scores, int64_t *places, const Scan *scan, const Plan *plan
) noexcept nogil:
    """Offer the group's queries to those of the block's rows that come after the round."""
    simd = simd_for(sizeof(real))
    cdef int64_t first = max(plan.scoring.end_query, scan.row), step = plan.scoring.block_rows, i, j
    cdef real *bars = <real *>plan.bars + first
    cdef real column[QUERY_GROUP]
    if first >= scan.next_row:
        return
    scores += first - scan.row
    for i in range(
        simd.list_columns_above(scores, scan.n_queries, scan.next_row - first, step, bars, places)
    ):
        for j in range(scan.n_queries):
            column[j] = scores[j * step + places[i]]
        offer_to_row(first + places[i], &column[0], scan.query, scan.n_queries, plan)


cdef inline void steer_sampling(
    int64_t[:, :, ::1] candidates, int64_t own, Task *task, Scan *scan, const Plan *plan,
    real working,
) noexcept nogil:
    """After a block, start on the samples or go on to the next finer one, if it is time to."""
    cdef Candidates *best = candidates_of(candidates, own)
    cdef Candidates *sampled
    cdef int64_t n_left = scan.end_row - scan.next_row, i
    cdef int64_t n_queries = scan.end_query - scan.first_query
    if scan.row_step > 1 and n_left <= 0:
        sampled = candidates_of(candidates, own + 1)
        for i in range(n_queries):
            cut_to_k(&sampled[i], sizeof(real))
            simd_for(sizeof(real)).raise_bar(&best[i], &sampled[i])
            sampled[i].count, sampled[i].bar = 0, best[i].bar
        scan.next_row, scan.row_step = task.first_sampled_row, scan.row_step // SAMPLE_STEP
    elif not task.first_sampled_row and can_sample(n_left, plan.k) and scores_rise(
        best, n_queries, scan.next_row - scan.first_row
    ):
        task.first_sampled_row = scan.next_row
        while can_sample(n_left // scan.row_step, plan.k):
            scan.row_step *= SAMPLE_STEP
        start_candidates(candidates, own + 1, scan, plan, working)


cdef inline bint can_sample(int64_t n_rows, int64_t k) noexcept nogil:
    return n_rows >= 2 * SAMPLE_STEP * k
