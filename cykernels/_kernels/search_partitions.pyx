"""A search that reads only the partitions nearest to each query, and the rows added since.

The caller's filters are applied afterwards, to a few more rows than it asked for. That is what
lets the measured recall vouch for them. A query that is then left short is not answered here.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._runtime.threads cimport Team, finish_team, start_team
from cykernels._scoring.engine cimport Engine, new_engine
from cykernels._scoring.filters cimport Filters
from cykernels._scoring.metrics cimport Metric
from cykernels._scoring.partitions cimport PartitionLayout, new_partitioned_rows
from cykernels._scoring.screen cimport Screen, plan_screen
from cykernels._scoring.searches cimport Search, rows_of
from cykernels._scoring.shared_k_best cimport Found, SharedKBest, new_shared_k_best
from cykernels._scoring.sources cimport RowSource, new_source
from cykernels._scoring.tasks cimport Split, Tasks, count_tasks, new_grid, run_of
from cykernels._shared.tiles cimport ceil_div, set_real
from cykernels._simd.api cimport Filter, Rows, is_allowed

import numpy as np

cdef enum:  # Queries are taken in batches, whose codes and best rows should stay in the cache.
    MAX_BATCH_QUERIES = 2048
    MAX_BATCH_PROBES = 1 << 22


cdef search_partitions(Search job, partitions, recall, cnp.ndarray values, cnp.ndarray indices):
    """Fills the two matrices. Returns the queries that it has not answered, or None for all."""
    cdef Filters filters = job.filters
    if filters.listed is not None:
        return None
    mask = None if filters.mask == NULL else filters.mask_array
    n_excluded = 0 if filters.excluded is None else filters.excluded.longest()
    plan = partitions.plan(
        values.shape[1], recall, job.ids, mask, n_excluded, job.is_against_itself
    )
    if plan is None:
        return None
    cdef int64_t n_fetched = plan[0], n_probes = plan[1], first
    cdef PartitionLayout layout = partitions.layout
    # Nothing was measured on rows that were added later.
    cdef int64_t n_queries = layout.n_rows if job.is_against_itself else len(values)
    cdef int64_t most = max(min(MAX_BATCH_PROBES // n_probes, MAX_BATCH_QUERIES), 1)
    cdef int64_t step = ceil_div(n_queries, ceil_div(n_queries, most))
    cdef list unanswered = list(range(n_queries, len(values)))
    queries = job.x.reshape(len(values), -1)[:n_queries]
    for first in range(0, n_queries, step):
        x = queries[first:first + step]
        probes = partitions.find_nearest(x, n_probes)
        best = find_best(job, layout, x, first, probes, n_fetched)
        for query in range(first, first + <int64_t>len(x)):
            if not write_allowed(job, query, best.best_of(query - first), best.k, values, indices):
                unanswered.append(query)
    return np.array(unanswered, np.int64)


cdef SharedKBest find_best(
    Search job, PartitionLayout layout, cnp.ndarray x, int64_t first, probes, int64_t k
):
    """For the queries `x`, which start at `first` among the call's."""
    cdef int64_t n_queries = x.shape[0], size = x.itemsize
    cdef int64_t n_rows = job.table.stored.n_rows, own_row = first if job.is_against_itself else -1
    cdef Rows queries = rows_of(x)
    cdef SharedKBest best = new_shared_k_best(n_queries, k, size, Filter(
        NULL, 0, NULL, 0, own_row, job.filters.removed_at, job.filters.n_removed
    ))
    cdef Metric metric = job.metric
    metric.bind(new_partitioned_rows(job.table, queries.format, layout, probes), queries)
    cdef Screen screen = plan_screen(metric, layout.codes, k) if layout.has_codes() else None
    cdef Team team = start_team(metric.estimate_time(), probes.size)
    cdef Tasks tasks = metric.source.make_tasks(n_queries, metric.plan_split(1, 1))
    tasks.first_query = first
    run(new_engine(tasks, metric, best, team, screen, job.progress), team)
    if layout.n_rows == n_rows:
        return best

    cdef RowSource all_rows = new_source(job.table, queries.format, None)
    metric.bind(all_rows, queries)
    screen = plan_screen(metric, job.codes, k)
    cdef double work = metric.estimate_time() * (n_rows - layout.n_rows) / n_rows
    team = start_team(work, max(n_queries, n_rows - layout.n_rows))
    cdef Split split = metric.plan_split(count_tasks(work, team.n_threads), team.n_threads)
    tasks = new_grid(run_of(0, n_queries), layout.n_rows, n_rows, split)
    run(new_engine(tasks, metric, best, team, screen), team)
    return best


cdef run(Engine engine, Team team):
    cdef int thread
    while engine.resume():
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            engine.work(thread)
    finish_team(team)


cdef bint write_allowed(
    Search job, int64_t query, const Found *found, int64_t n_found, cnp.ndarray values,
    cnp.ndarray indices,
) noexcept:
    """The first k rows that pass the query's filters. Returns whether there are so many."""
    cdef Filter room
    cdef const Filter *filter = job.filters.filter_of(query, &room)
    cdef int64_t k = values.shape[1], place = query * k, i
    for i in range(n_found):
        if found[i].row >= 0 and (not filter or is_allowed(filter, found[i].row)):
            score = 0 - found[i].score if job.metric.is_distance else found[i].score
            set_real(values.data, place, values.itemsize, score)
            (<int64_t *>indices.data)[place], place = found[i].row, place + 1
            if place == (query + 1) * k:
                return True
    return False
