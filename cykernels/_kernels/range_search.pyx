"""range_search: every row whose value passes a threshold.

Each thread lists its hits in a buffer, and pauses the scoring when that is full. The buffers are
then emptied and counted. At the end, the hits are dealt to their queries, and each query's sorted.

A table is searched against itself above the diagonal only, and each hit counts for both its rows.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy

from cykernels._inputs.arguments cimport as_number
from cykernels._inputs.results cimport result_for
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, finish_team, is_stressed, start_team, swap_float_mode
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.metrics cimport finish_scores, score_group
from cykernels._shared.neighbors cimport Filters, Search, check_search, filter_of
from cykernels._shared.scoring cimport (
    EUCLIDEAN, MAX_BLOCK_QUERIES, QUERY_GROUP, Scan, Scoring, as_rows, count_tasks,
    plan_scoring, resume, rows_of, scan_of, split_tasks, start_scans,
)
from cykernels._shared.screening cimport (
    Screening, ScreenState, next_screened_group, plan_screening, screen_group, start_screening,
    state_of,
)
from cykernels._shared.sorting cimport N_COUNTERS, argsort
from cykernels._simd.api cimport Filter, RowNumbers, is_allowed, real, row_number

import math

import numpy as np

from cykernels._inputs.arguments import FLOAT64, INT64, as_size

cnp.import_array()

cdef enum:
    BUFFERED_HITS = 1 << 15  # A thread pauses once it has so many.
    MAX_SORTED_HITS = 1 << 21  # Between two looks for Ctrl-C, unless one query has more.

cdef enum:  # A hit is three numbers. Its key is an integer that orders as its value does.
    QUERY, ROW, KEY, HIT_SIZE

cdef enum:  # A thread's small buffers while it scores.
    N_HITS, PLACES, N_BUFFERS

cdef enum:  # And its buffers while it sorts.
    ORDER, SPARE, KEYS, ROWS, COUNTERS, N_SORTING_BUFFERS

cdef struct Plan:
    Scoring scoring
    Screening screening
    Filters filters
    double floor  # The least value that passes, where a distance is negated.
    int64_t buffered_hits


def range_search(queries, weight, threshold, metric, mask, candidates, exclude, limit, progress):
    """Returns the values, the indices and the offsets."""
    op = "range_search"
    cdef Search job = check_search(op, queries, weight, metric, progress)
    cdef double floor = as_floor(op, threshold, job.dtype, job.metric == EUCLIDEAN)
    max_results = as_size(op, "max_results", limit)
    offsets = result_for(op, None, (math.prod(job.leading) + 1,), INT64)
    job.add_filters(mask, candidates, exclude)
    offsets.fill(0)
    cdef list batches = []
    if len(offsets) > 1 and not job.has_no_rows():
        if job.dtype is FLOAT64:
            find_hits[double](job.prepare_queries(), job, floor, max_results, batches, offsets[1:])
        else:
            find_hits[float](job.prepare_queries(), job, floor, max_results, batches, offsets[1:])
    longest = offsets.max()
    n_hits = np.cumsum(offsets, out=offsets)[len(offsets) - 1]
    values = result_for(op, None, (n_hits,), job.dtype)
    indices = result_for(op, None, (n_hits,), INT64)
    if job.dtype is FLOAT64:
        order_hits[double](batches, offsets, longest, job.metric == EUCLIDEAN, values, indices)
    else:
        order_hits[float](batches, offsets, longest, job.metric == EUCLIDEAN, values, indices)
    job.report_end()
    return values, indices, offsets


cdef double as_floor(op, threshold, cnp.dtype dtype, bint is_distance) except? -1:
    """The least value of `dtype` for which NumPy finds `value >= threshold`, or for a distance the
    negative of the greatest with `value <= threshold`."""
    number = as_number(op, "threshold", threshold)
    if number != number:
        raise ValueError(f"{op}: threshold is nan; it must be a number")
    number = -number if is_distance else number
    with np.errstate(all="ignore"):
        floor = (<object>dtype).type(number)
        # NumPy rounds a Python number to the values' dtype, but not one of its own.
        if isinstance(threshold, np.generic | np.ndarray) and float(floor) < number:
            floor = np.nextafter(floor, np.inf)
    return floor


cdef int find_hits(
    const real[:, ::1] x, Search job, double floor, int64_t max_results, list batches,
    int64_t[::1] counts,
) except -1:
    """Append arrays of hits to `batches`, and count each query's."""
    cdef Plan plan
    cdef Scoring *scoring = &plan.scoring
    plan.filters, plan.floor = job.filters, floor
    _queries = plan_scoring(
        scoring, as_rows(&x[0, 0], x.shape[0], x.shape[1]), job.table.stored, job.metric, job.listed
    )
    _centre = plan_screening(&plan.screening, scoring, job.rounded, 0)
    scoring.triangular = job.filters.against_itself and not job.listed.ids
    cdef Team team = start_team(scoring.work, max(x.shape[0], scoring.n_rows))
    cdef int64_t n_tasks = count_tasks(scoring.work, team.n_threads) * (1 + scoring.triangular)
    split_tasks(scoring, n_tasks, team.n_threads, MAX_BLOCK_QUERIES, scoring.n_rows)
    _scans = start_scans(scoring, team), start_screening(&plan.screening, scoring, team)

    plan.buffered_hits = 1 if is_stressed() else BUFFERED_HITS
    cdef int64_t block_rows = max(scoring.block_rows, plan.screening.block_rows)
    cdef int64_t group_hits = min(QUERY_GROUP, scoring.block_queries) * block_rows
    cdef int64_t[:, :, ::1] hits = new_workspace(
        team.n_threads, 1, (plan.buffered_hits + (1 + scoring.triangular) * group_hits) * HIT_SIZE,
        8, True,
    )
    cdef int64_t[:, :, ::1] buffers = new_workspace(team.n_threads, N_BUFFERS, block_rows, 8, True)
    cdef int64_t n_hits = 0
    cdef int thread
    while resume(scoring):
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            own_mode = swap_float_mode(team.float_mode)
            buffers[thread, N_HITS, 0] = list_hits(
                &hits[thread, 0, 0], &buffers[thread, PLACES, 0], thread, &plan, <real>0
            )
            swap_float_mode(own_mode)
        for thread in range(team.n_threads):
            n_hits += buffers[thread, N_HITS, 0]
            if n_hits > max_results:
                raise ValueError(
                    f"{job.op}: more than max_results={max_results} rows pass the threshold; "
                    "tighten it, search fewer queries at a time, or raise max_results"
                )
            if buffers[thread, N_HITS, 0]:
                batches.append(
                    keep_hits(job.op, &hits[thread, 0, 0], buffers[thread, N_HITS, 0], counts)
                )
        job.report_progress(scoring)
    finish_team(team)
    return 0


cdef inline int64_t list_hits(
    int64_t *hits, int64_t *places, int thread, Plan *plan, real working
) noexcept nogil:
    """Score until the end, a pause, or a full buffer. Returns the number of hits."""
    cdef Scoring *scoring = &plan.scoring
    cdef Scan *scan = scan_of(scoring, thread)
    cdef ScreenState *state = state_of(&plan.screening, thread)
    cdef double bars[QUERY_GROUP]
    # A bar must be exceeded, and its square is rounded.
    cdef double bar = plan.floor * (1 + 1e-6 if plan.floor < 0 else 1) - 1e-300
    cdef int64_t n_hits = 0, i
    cdef real *values
    for i in range(QUERY_GROUP):
        bars[i] = bar
    while n_hits < plan.buffered_hits:
        if not next_screened_group(scan, state, &plan.screening, scoring, working):
            return n_hits
        if scoring.triangular and scan.next_row <= scan.query:
            continue
        if not state or not state.is_screened:
            score_group(scan, <real *>scan.scores, scoring)
            for i in range(scan.n_queries):
                values = <real *>scan.scores + i * scoring.block_rows
                if finish_scores(scan.query + i, values, bar, scan, scoring):
                    n_hits += add_hits(
                        hits + n_hits * HIT_SIZE, scan.query + i, values, scan.n_rows,
                        rows_of(scan), places, plan,
                    )
        elif screen_group(scan, state, bars, &plan.screening, scoring, working):
            for i in range(scan.n_queries if state.starts[scan.n_queries] else 0):
                first, end = state.starts[i], state.starts[i + 1]
                n_hits += add_hits(
                    hits + n_hits * HIT_SIZE, scan.query + i, <real *>state.values + first,
                    end - first, RowNumbers(state.rows, first, 1), places, plan,
                )
    scoring.paused, scoring.deadline = True, 0  # The other threads stop too.
    return n_hits


cdef inline int64_t add_hits(
    int64_t *hits, int64_t query, const real *values, int64_t count, RowNumbers rows,
    int64_t *places, const Plan *plan,
) noexcept nogil:
    """Returns how many there are among a query's values."""
    cdef int64_t n_hits = 0, row, i
    for i in range(simd_for(sizeof(real)).list_at_least(values, count, plan.floor, places)):
        row, value = row_number(&rows, places[i]), values[places[i]]
        if not plan.scoring.triangular or row > query:
            n_hits += add_hit(hits + n_hits * HIT_SIZE, query, row, value, plan)
        if plan.scoring.triangular and row > query:
            n_hits += add_hit(hits + n_hits * HIT_SIZE, row, query, value, plan)
    return n_hits


cdef inline bint add_hit(
    int64_t *hit, int64_t query, int64_t row, double value, const Plan *plan
) noexcept nogil:
    """Returns whether the filters allow it."""
    cdef Filter filter
    if filter_of(&plan.filters, query, &filter) and not is_allowed(&filter, row):
        return False
    hit[QUERY], hit[ROW], hit[KEY] = query, row, key_of(value)
    return True


cdef keep_hits(op, const int64_t *hits, int64_t n_hits, int64_t[::1] counts):
    batch = result_for(op, None, (n_hits, HIT_SIZE), INT64)
    memcpy(cnp.PyArray_DATA(batch), hits, n_hits * HIT_SIZE * sizeof(int64_t))
    for i in range(n_hits):
        counts[hits[i * HIT_SIZE + QUERY]] += 1
    return batch


cdef int order_hits(
    list batches, any_offsets, int64_t longest, bint is_distance, real[::1] values,
    int64_t[::1] indices,
) except -1:
    """Deal the hits to their queries, and sort each query's. A task is a query."""
    cdef const int64_t[::1] offsets = any_offsets
    cdef int64_t[::1] ends = any_offsets.copy()
    cdef const int64_t[:, ::1] hits
    cdef int64_t n_queries = offsets.shape[0] - 1, first = 0, end, query, i
    while batches:
        hits = batches.pop(0)
        for i in range(hits.shape[0]):
            query = hits[i, QUERY]
            values[ends[query]], indices[ends[query]] = value_of(hits[i, KEY]), hits[i, ROW]
            ends[query] += 1
        PyErr_CheckSignals()

    cdef Team team = start_team(30.0 * values.shape[0], n_queries)
    cdef int64_t[:, :, ::1] buffers = new_workspace(
        team.n_threads, N_SORTING_BUFFERS, max(longest, <int64_t>N_COUNTERS), 8, True
    )
    while offsets[first] < values.shape[0]:
        end = min(any_offsets.searchsorted(offsets[first] + MAX_SORTED_HITS), n_queries)
        for query in prange(first, end, nogil=True, num_threads=team.n_threads, schedule="guided"):
            own_mode = swap_float_mode(team.float_mode)
            if offsets[query] < offsets[query + 1]:
                sort_hits(
                    &values[offsets[query]], &indices[offsets[query]],
                    offsets[query + 1] - offsets[query], is_distance, buffers, threadid(),
                )
            swap_float_mode(own_mode)
        first = end
        PyErr_CheckSignals()
    finish_team(team)
    return 0


cdef inline void sort_hits(
    real *values, int64_t *indices, int64_t count, bint is_distance, int64_t[:, :, ::1] buffers,
    int thread,
) noexcept nogil:
    """By row and then, stably, by value, so that ties go to the lower row."""
    cdef int64_t *order = &buffers[thread, ORDER, 0]
    cdef int64_t *keys = &buffers[thread, KEYS, 0]
    cdef int64_t *rows = &buffers[thread, ROWS, 0]
    cdef int64_t i
    argsort(indices, count, False, order, &buffers[thread, SPARE, 0], &buffers[thread, COUNTERS, 0])
    for i in range(count):
        keys[i], rows[i] = key_of(values[order[i]]), indices[order[i]]
    argsort(keys, count, True, order, &buffers[thread, SPARE, 0], &buffers[thread, COUNTERS, 0])
    for i in range(count):
        values[i] = 0 - value_of(keys[order[i]]) if is_distance else value_of(keys[order[i]])
        indices[i] = rows[order[i]]


cdef inline int64_t key_of(double value) noexcept nogil:
    cdef int64_t bits
    value += 0.0  # So that the two zeros tie.
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ (bits >> 63 & INT64_MAX)


cdef inline double value_of(int64_t key) noexcept nogil:
    cdef double value
    key ^= key >> 63 & INT64_MAX
    memcpy(&value, &key, sizeof(value))
    return value
