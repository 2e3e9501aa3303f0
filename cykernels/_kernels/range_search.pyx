"""range_search: every row whose value passes a threshold.

The engine scores the rows by the metric, behind the screen where that pays, and `Hits` lists the
pairs that pass. They are then dealt to their queries, and each query's are sorted.

A table is searched against itself above the diagonal only, and each hit counts for both its rows.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy

from cykernels._inputs.results cimport result_for
from cykernels._runtime.threads cimport Team, check_signals, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._scoring.engine cimport Engine, new_engine
from cykernels._scoring.hits cimport Batch, Hits, new_hits
from cykernels._scoring.products cimport as_rows
from cykernels._scoring.screen cimport Screen, plan_screen
from cykernels._scoring.searches cimport Search, check_search
from cykernels._scoring.tasks cimport Tasks, count_tasks
from cykernels._shared.sorting cimport N_COUNTERS, argsort
from cykernels._simd.api cimport real

import math

from cykernels._inputs.arguments import FLOAT64, INT64, as_size

cdef enum:
    MAX_SORTED_HITS = 1 << 21  # Between two looks for Ctrl-C, unless one query has more.

cdef enum:  # A thread's buffers while it sorts.
    ORDER, SPARE, KEYS, ROWS, COUNTERS, N_SORTING_BUFFERS


def range_search(queries, weight, threshold, metric, mask, candidates, exclude, limit, progress):
    """Returns the values, the indices and the offsets."""
    op = "range_search"
    cdef Search job = check_search(op, queries, weight, metric, progress)
    cdef double least = job.least_score(threshold)
    max_results = as_size(op, "max_results", limit)
    offsets = result_for(op, None, (math.prod(job.leading) + 1,), INT64)
    job.add_filters(mask, candidates, exclude)
    cdef Hits hits = new_hits(job.filters, least, max_results, job.dtype.itemsize)
    if len(offsets) > 1 and not job.has_no_rows():
        if job.dtype is FLOAT64:
            find_hits[double](job.prepare_queries(), job, hits)
        else:
            find_hits[float](job.prepare_queries(), job, hits)
    if hits.count > max_results:
        raise ValueError(
            f"{op}: more than max_results={max_results} rows pass the threshold; tighten it, "
            "search fewer queries at a time, or raise max_results"
        )
    if hits.is_stopped:
        raise MemoryError(f"{op}: no room for more than {hits.count} hits")
    values = result_for(op, None, (hits.count,), job.dtype)
    indices = result_for(op, None, (hits.count,), INT64)
    offsets.fill(0)
    if job.dtype is FLOAT64:
        order_hits[double](hits, offsets, job.metric.is_distance, values, indices)
    else:
        order_hits[float](hits, offsets, job.metric.is_distance, values, indices)
    job.finish(indices)
    return values, indices, offsets


cdef int find_hits(const real[:, ::1] x, Search job, Hits hits) except -1:
    job.bind_metric(as_rows(&x[0, 0], x.shape[0], x.shape[1]))
    cdef Screen screen = plan_screen(job.metric, job.codes, 0)
    cdef bint is_triangular = job.is_symmetric()
    cdef double work = job.metric.estimate_time()
    cdef Team team = start_team(work, max(x.shape[0], job.metric.source.n_rows))
    cdef int64_t n_tasks = count_tasks(work, team.n_threads) * (1 + is_triangular)
    split = job.metric.plan_split(n_tasks, team.n_threads)
    cdef Tasks tasks = job.metric.source.make_tasks(x.shape[0], split)
    tasks.is_triangular = is_triangular
    cdef Engine engine = new_engine(tasks, job.metric, hits, team, screen, job.progress)
    cdef int thread
    while engine.resume():
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            engine.work(thread)
    finish_team(team)
    return 0


cdef int64_t deal_hits(
    Hits hits, int64_t[::1] offsets, real[::1] values, int64_t[::1] indices
) except -1:
    """Give each query its hits, from offsets of 0. Returns the most that one has."""
    cdef Batch *batch
    cdef int64_t longest = 0, total = 0, i
    for thread in range(hits.n_threads):
        batch = hits.last_batch(thread)[0]
        while batch:
            for i in range(batch.count):
                offsets[batch.hits[i].query] += 1
            batch = batch.previous
            PyErr_CheckSignals()
    for i in range(offsets.shape[0]):  # Each offset moves back from its end to its start.
        longest, total = max(longest, offsets[i]), total + offsets[i]
        offsets[i] = total
    for thread in range(hits.n_threads):
        while batch := hits.last_batch(thread)[0]:
            for i in reversed(range(batch.count)):
                hit = batch.hits[i]
                offsets[hit.query] -= 1
                values[offsets[hit.query]], indices[offsets[hit.query]] = hit.score, hit.row
            hits.drop_batch(thread)
            PyErr_CheckSignals()
    return longest


cdef int order_hits(
    Hits hits, any_offsets, bint is_distance, real[::1] values, int64_t[::1] indices
) except -1:
    """Deal the hits to their queries, and sort each query's. A task is a query."""
    cdef int64_t[::1] offsets = any_offsets
    cdef int64_t longest = deal_hits(hits, offsets, values, indices)
    cdef int64_t n_queries = offsets.shape[0] - 1, first = 0, end, query
    cdef Team team = start_team(30.0 * values.shape[0], n_queries)
    cdef int64_t[:, :, ::1] buffers = new_workspace(
        team.n_threads, N_SORTING_BUFFERS, max(longest, <int64_t>N_COUNTERS), 8, True
    )
    while offsets[first] < values.shape[0]:
        end = min(any_offsets.searchsorted(offsets[first] + MAX_SORTED_HITS), n_queries)
        for query in prange(first, end, nogil=True, num_threads=team.n_threads, schedule="guided"):
            if offsets[query] < offsets[query + 1]:
                sort_hits(
                    &values[offsets[query]], &indices[offsets[query]],
                    offsets[query + 1] - offsets[query], is_distance, buffers, enter_team(&team),
                )
        first = end
        check_signals()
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
