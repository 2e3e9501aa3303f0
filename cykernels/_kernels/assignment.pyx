"""Finds each row's nearest centre, for kmeans.

The centres are the engine's queries, so the table is read as it is stored, and encoded only once.
Each row's best score so far is its threshold in the screen. `scores` and `labels` hold those scores
and their centres, and `centres` is C-ordered and of the working type.
"""

cimport cython
from cython.parallel cimport prange
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_lists cimport RowLists, lists_from_array, new_lists
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, check_signals, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.codes cimport Codes
from cykernels._scoring.engine cimport Engine, new_engine
from cykernels._scoring.metrics cimport Metric
from cykernels._scoring.reductions cimport Reduction, Scores
from cykernels._scoring.screen cimport Screen, plan_screen
from cykernels._scoring.searches cimport Search, check_search, rows_of
from cykernels._scoring.sources cimport new_source
from cykernels._scoring.tasks cimport Split, Tasks, count_tasks, new_grid, run_of, subset
from cykernels._shared.tiles cimport ceil_div, round_up
from cykernels._simd.api cimport CK_MIN_WIDE_COLS, Rows, Selection, number_at, real

import numpy as np

from cykernels._shared.labels import group_by_label

cdef enum:
    NARROW_BLOCK_ROWS = 256
    NARROW_SLICE_PAIRS = 1 << 27  # For a thread, between two looks for Ctrl-C.

MIN_WIDE_COLS = CK_MIN_WIDE_COLS  # Narrower rows have a loop of their own for distances.


def compare(
    table, metric_name, Codes codes, cnp.ndarray centres, numbers, cnp.ndarray scores,
    cnp.ndarray labels,
):
    """Move each row to any of those centres that is nearer. With `codes`, its own is not scored."""
    cdef Metric metric = bind_metric(table, metric_name, centres, None)
    if codes is None and metric.is_distance and metric.n_cols < CK_MIN_WIDE_COLS:
        if centres.itemsize == 8:
            rows = compare_narrow[double](metric, centres[numbers], numbers, scores, labels)
        else:
            rows = compare_narrow[float](metric, centres[numbers], numbers, scores, labels)
        if not len(rows):
            return
        metric = bind_metric(table, metric_name, centres, lists_from_array("kmeans", "", rows, ()))
    cdef Screen screen = None if codes is None else plan_screen(metric, codes, 0)
    compare_in_engine(metric, screen, numbers, new_nearest_centre(scores, labels))


cdef compare_in_engine(
    Metric metric, Screen screen, const int64_t[::1] numbers, NearestCentre nearest
):
    cdef int64_t n_rows = metric.source.n_rows, count = numbers.shape[0]
    cdef double work = metric.estimate_time() * count / metric.queries.n_rows
    cdef Team team = start_team(work, n_rows)
    # Only one task at a time may have a row, so the tasks of a run all have the same centres.
    cdef Split split = metric.plan_split(count_tasks(work, team.n_threads), 1)
    cdef Selection some = Selection(&numbers[0], 0, 1, count)
    cdef int64_t step = ceil_div(count, ceil_div(count, split.max_queries))
    for first in range(0, count, step):
        run(new_grid(subset(some, first, step), 0, n_rows, split), metric, nearest, team, screen)
    finish_team(team)


cdef compare_narrow(
    Metric metric, const real[:, ::1] centres, const int64_t[::1] numbers, real[::1] scores,
    int64_t[::1] labels,
):
    """Returns the rows that it leaves to the engine. A task is a block of rows."""
    cdef int64_t n_rows = scores.shape[0], width = metric.n_cols, count = numbers.shape[0]
    cdef int64_t first, end = 0, row, n, i
    cdef double work = n_rows * (5 + 0.02 * width * count)
    cdef Team team = start_team(work, ceil_div(n_rows, NARROW_BLOCK_ROWS))
    cdef int64_t slice_rows = round_up(NARROW_SLICE_PAIRS // count + 1, NARROW_BLOCK_ROWS)
    cdef real[:, :, ::1] found = new_workspace(team.n_threads, 1, NARROW_BLOCK_ROWS, sizeof(real))
    cdef int64_t[:, :, ::1] places = new_workspace(team.n_threads, 1, NARROW_BLOCK_ROWS, 8, True)
    cdef unsigned char[::1] is_left = np.zeros(n_rows, np.uint8)
    metric.allocate(team.n_threads, 1, NARROW_BLOCK_ROWS)
    while end < n_rows:
        check_signals()
        first, end = end, min(end + slice_rows * team.n_threads, n_rows)
        for row in prange(
            first, end, NARROW_BLOCK_ROWS, nogil=True, num_threads=team.n_threads,
            schedule="guided",
        ):
            thread, n = enter_team(&team), min(NARROW_BLOCK_ROWS, end - row)
            metric.load(thread, run_of(0, 1), run_of(row, n))
            metric.simd.find_nearest_narrow(
                &centres[0, 0], count, metric.panels.buffer(thread, 0), n, width,
                &found[thread, 0, 0], &places[thread, 0, 0],
            )
            for i in range(n):
                is_left[row + i] = isnan(found[thread, 0, i])
                centre = numbers[places[thread, 0, i]]
                offer(found[thread, 0, i], centre, row + i, &scores[0], &labels[0])
    finish_team(team)
    return np.flatnonzero(np.asarray(is_left).view(bool))


def rescore(table, metric_name, cnp.ndarray centres, cnp.ndarray scores, cnp.ndarray labels):
    """Score each row against its own centre, which has moved."""
    members, starts = group_by_label(labels, len(centres))
    cdef RowLists lists = new_lists(members, starts, (len(centres),), (len(centres),))
    cdef Metric metric = bind_metric(table, metric_name, centres, lists)
    cdef Team team = start_team(metric.estimate_time(), len(centres))
    cdef Split split = metric.plan_split(team.n_threads, team.n_threads)
    scores.fill(-INFINITY)
    nearest = new_nearest_centre(scores, labels)
    run(metric.source.make_tasks(len(centres), split), metric, nearest, team, None)
    finish_team(team)


cdef Metric bind_metric(table, name, cnp.ndarray centres, RowLists lists):
    cdef Search job = check_search("kmeans", centres, table, name, None)
    cdef Rows queries = rows_of(centres)
    job.metric.bind(new_source(job.table, queries.format, lists), queries)
    return job.metric


cdef run(Tasks tasks, Metric metric, NearestCentre nearest, Team team, Screen screen):
    cdef Engine engine = new_engine(tasks, metric, nearest, team, screen)
    cdef int thread
    while engine.resume():
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            engine.work(thread)


cdef NearestCentre new_nearest_centre(cnp.ndarray scores, cnp.ndarray labels):
    cdef NearestCentre nearest = NearestCentre.__new__(NearestCentre)
    nearest.row_thresholds, nearest.itemsize = scores.data, scores.itemsize
    nearest.scored_by = nearest.labels = <int64_t *>labels.data
    return nearest


@cython.final
cdef class NearestCentre(Reduction):
    cdef int64_t *labels
    cdef int64_t itemsize
    cdef Workspace places  # Of the rows that may move, and of their nearest centres in the group.

    cdef allocate(self, int n_threads, Tasks tasks, int64_t max_rows):
        self.places = new_workspace(n_threads, 2, max_rows, 8, True)

    cdef void prepare(self, int thread, Scores *scores) noexcept nogil:
        for i in range(scores.queries.count):
            scores.thresholds[i] = INFINITY  # Only the rows want scores.

    cdef void reduce(self, int thread, const Scores *scores) noexcept nogil:
        if self.itemsize == 8:
            keep_nearest(self, thread, scores, <double *>self.row_thresholds)
        else:
            keep_nearest(self, thread, scores, <float *>self.row_thresholds)


cdef inline void keep_nearest(
    NearestCentre self, int thread, const Scores *scores, real *best
) noexcept nogil:
    cdef const real *values = <real *>scores.data
    cdef int64_t *rows = <int64_t *>self.places.buffer(thread, 0)
    cdef int64_t *centres = <int64_t *>self.places.buffer(thread, 1)
    cdef int64_t step = scores.stride // sizeof(real), i, j
    cdef Selection block = scores.rows, group = scores.queries
    if block.ids:
        for i in range(group.count):
            for j in range(block.count):
                score = values[i * step + j]
                offer(score, number_at(&group, i), number_at(&block, j), best, self.labels)
        return
    for i in range(simd_for(sizeof(real)).list_column_maxima(
        values, group.count, block.count, step, best + block.first, rows, centres
    )):
        score = values[centres[i] * step + rows[i]]
        offer(score, number_at(&group, centres[i]), block.first + rows[i], best, self.labels)


cdef inline void offer(
    real score, int64_t centre, int64_t row, real *best, int64_t *labels
) noexcept nogil:
    if score > best[row] or (score == best[row] and centre < labels[row]):
        best[row], labels[row] = score, centre
