"""search: each query's k best rows.

The engine scores the rows by the metric, behind the screen where that pays, and `KBest` keeps the
best. A table against itself is searched in symmetric rounds for as long as those gain.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_integer
from cykernels._inputs.results cimport result_for
from cykernels._inputs.views cimport View, matrix_view, typed
from cykernels._kernels.search_partitions cimport search_partitions
from cykernels._runtime.limits cimport limits
from cykernels._runtime.threads cimport Team, finish_team, start_team
from cykernels._scoring.engine cimport Engine, new_engine
from cykernels._scoring.products cimport as_rows
from cykernels._scoring.screen cimport Screen, plan_screen
from cykernels._scoring.searches cimport Search, check_search
from cykernels._scoring.symmetric cimport SymmetricKBest
from cykernels._scoring.tasks cimport (
    FEW_QUERIES, TASK_WORK, Split, Tasks, count_tasks, new_grid, run_of,
)
from cykernels._scoring.k_best cimport KBest
from cykernels._simd.api cimport real

from cykernels._inputs.arguments import FLOAT64, INT64

cdef enum:
    RESULT_WORK = 150  # The nanoseconds that each of a query's k results costs in each part.


def search(
    queries, weight, any_k, metric, mask=None, candidates=None, exclude=None, progress=None,
    partitions=None, recall=1,
):
    """Returns the values and the indices. An index passes its `partitions` for a lower recall."""
    op = "search"
    cdef Search job = check_search(op, queries, weight, metric, progress)
    k, rows = as_integer(op, "k", any_k), job.table.stored.n_rows
    if job.ids is None and not 0 <= k <= rows:
        raise ValueError(f"{op}: k is {k}; it must lie in [0, {rows}], the table's number of rows")
    values = result_for(op, None, job.leading + (min(k, rows),), job.dtype)
    indices = result_for(op, None, job.leading + (min(k, rows),), INT64)
    worst = INFINITY if job.metric.is_distance else -INFINITY
    job.add_filters(mask, candidates, exclude)
    if not cnp.PyArray_SIZE(indices) or job.has_no_rows():
        values.fill(worst)
        indices.fill(-1)
    elif partitions is None:
        search_exactly(job, job.prepare_queries(), values, indices)
    else:
        shape = -1, min(k, rows)
        search_at_recall(job, partitions, recall, values.reshape(shape), indices.reshape(shape))
    job.finish(indices)
    if k > rows:
        return padded(op, values, k, worst), padded(op, indices, k, -1)
    return values, indices


cdef padded(op, found, k, padding):
    result = result_for(op, None, found.shape[:found.ndim - 1] + (k,), found.dtype)
    result.fill(padding)
    result[..., :found.shape[found.ndim - 1]] = found
    return result


cdef search_at_recall(Search job, partitions, recall, values, indices):
    """Those queries that the partitions leave unanswered are searched exactly."""
    x = job.prepare_queries()
    rest = search_partitions(job, partitions, recall, values, indices)
    if rest is None:
        search_exactly(job, x, values, indices)
    elif len(rest):
        found = values[rest], indices[rest]
        search_exactly(job, job.keep_queries(rest), found[0], found[1])
        values[rest], indices[rest] = found


cdef search_exactly(Search job, View x, values, indices):
    best, best_rows = typed(matrix_view(values)), typed(matrix_view(indices))
    if job.dtype is FLOAT64:
        search_table[double](x, job, best, best_rows)
    else:
        search_table[float](x, job, best, best_rows)


cdef int search_table(
    const real[:, ::1] x, Search job, real[:, ::1] values, int64_t[:, ::1] indices
) except -1:
    cdef int64_t n_queries = x.shape[0], k = values.shape[1], n_done = 0, query, i
    job.bind_metric(as_rows(&x[0, 0], n_queries, x.shape[1]))
    cdef Screen screen = plan_screen(job.metric, job.codes, k)
    cdef double work = job.metric.estimate_time(), result_work = RESULT_WORK * n_queries * k
    cdef Team team = start_team(work + result_work, max(n_queries, job.metric.source.n_rows))
    cdef KBest k_best = KBest.__new__(KBest)
    k_best.bind(job.filters, &values[0, 0], &indices[0, 0], k, sizeof(real))
    if job.is_symmetric() and not job.filters.mask and job.filters.excluded is None and (
        work >= limits.least_symmetric_work * result_work
    ):
        n_done = search_in_rounds(job, k_best, screen, team)
    if n_done < n_queries:
        run(plan_tasks(job, k_best, screen, team, n_done, result_work), job, k_best, screen, team)
    if job.metric.is_distance:
        with nogil:
            for query in range(n_queries):
                for i in range(k):
                    values[query, i] = 0 - values[query, i]
    finish_team(team)
    return 0


cdef run(Tasks tasks, Search job, KBest k_best, Screen screen, Team team):
    cdef Engine engine = new_engine(tasks, job.metric, k_best, team, screen, job.progress)
    cdef int thread
    while engine.resume():
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            engine.work(thread)


cdef Tasks plan_tasks(
    Search job, KBest k_best, Screen screen, Team team, int64_t n_done, double result_work
):
    """For the queries from `n_done` on."""
    cdef int64_t n_queries = job.metric.queries.n_rows, n_rows = job.metric.source.n_rows
    cdef double work = job.metric.estimate_time()
    # Threads that share queries each sort their own best, so a large k gets fewer tasks.
    if job.metric.source.n_runs == 1:
        work *= min(1, TASK_WORK / (50 * result_work))
    cdef Split split = job.metric.plan_split(count_tasks(work, team.n_threads), team.n_threads)
    split.max_queries = min(split.max_queries, k_best.max_queries())
    split.max_parts = max(n_rows // (8 * k_best.k), 1)
    if screen is not None and screen.splits_queries and n_queries >= FEW_QUERIES * team.n_threads:
        split.max_parts = 1
    if n_done:
        return new_grid(run_of(n_done, n_queries - n_done), 0, n_rows, split)
    return job.metric.source.make_tasks(n_queries, split)


cdef int64_t search_in_rounds(Search job, KBest k_best, Screen screen, Team team) except -1:
    """Returns how many queries are done."""
    cdef SymmetricKBest rounds = SymmetricKBest.__new__(SymmetricKBest)
    rounds.bind(job.filters, k_best.scores, k_best.rows, k_best.k, k_best.itemsize)
    rounds.start_table(job.metric.source.n_rows)
    cdef Split split = job.metric.plan_split(1, 1)
    split.max_queries = min(split.max_queries, rounds.max_queries())
    while rounds.has_next_round():
        run(rounds.next_round(split, team.n_threads), job, rounds, screen, team)
    return rounds.n_done
