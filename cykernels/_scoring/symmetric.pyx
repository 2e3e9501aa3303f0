"""The reduction of a search of a table against itself, which scores each pair only once.

It goes in rounds of a few hundred queries. A query's score for a later row is also offered to that
row, as a score for the query. So later rounds can leave out the rows of earlier ones.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from cykernels._runtime.workspace cimport new_workspace
from cykernels._scoring.best_rows cimport (
    capacity_for, clear_set, new_sets, offer, scores_rise, set_at,
)
from cykernels._scoring.reductions cimport Scores, scores_of
from cykernels._scoring.tasks cimport Split, Task, Tasks, new_grid, run_of
from cykernels._scoring.k_best cimport KBest
from cykernels._shared.tiles cimport get_real, round_up, set_real
from cykernels._simd.api cimport CK_QUERY_GROUP, BestRows, number_at

cdef enum:
    SLACK = 32  # Room beyond 2 * k: a group's offers, and a vector for a cut.
    PARTS_PER_THREAD = 2


cdef class SymmetricKBest(KBest):
    cdef start_table(self, int64_t n_rows):
        """Each row gets its best among the queries of earlier rounds, and their threshold."""
        cdef int64_t capacity = capacity_for(self.k, SLACK)
        self.n_rows, self.earlier = n_rows, new_sets(1, n_rows, capacity)
        clear_set(self.earlier, 0, n_rows, self.k, capacity, self.itemsize)
        self.thresholds = new_workspace(1, 1, n_rows, self.itemsize)
        self.row_thresholds = self.thresholds.data
        for row in range(n_rows):
            set_real(self.thresholds.data, row, self.itemsize, -INFINITY)

    cdef bint has_next_round(self) noexcept:
        """It gives up if scores rise, since the later rows can take no samples."""
        return self.n_done < self.n_rows and not scores_rise(
            set_at(self.earlier, 0) + self.n_done, self.n_rows - self.n_done, self.n_done
        )

    cdef Tasks next_round(self, Split split, int n_threads):
        # A larger round spends less on preparing rows, and scores more of its own pairs twice.
        cdef int64_t size = round_up(<int64_t>sqrt(6.0 * self.n_rows), CK_QUERY_GROUP)
        cdef int64_t first = self.n_done
        size = min(size, split.max_queries, self.n_rows - first)
        self.n_done += size
        for row in range(first, self.n_done):
            set_real(self.thresholds.data, row, self.itemsize, INFINITY)
        # Only one task may offer to a row, so the tasks all have the same queries.
        split.n_tasks, split.n_threads = PARTS_PER_THREAD * n_threads, 1
        return new_grid(run_of(first, size), first, self.n_rows, split)

    cdef allocate(self, int n_threads, Tasks tasks, int64_t max_rows):
        KBest.allocate(self, n_threads, tasks, max_rows)
        self.columns = new_workspace(n_threads, 1, max_rows, 8, True)

    cdef void start(self, int thread, const Task *task) noexcept nogil:
        """Every part starts from the earlier rounds' threshold, and the first from their rows."""
        KBest.start(self, thread, task)
        cdef BestRows *best = self.best_of(thread, False)
        cdef const BestRows *earlier = set_at(self.earlier, 0) + task.queries.first
        cdef int64_t i
        for i in range(task.queries.count):
            best[i].key_to_beat = earlier[i].key_to_beat
            if not task.part:
                best[i].count = earlier[i].count
                memcpy(best[i].keys, earlier[i].keys, earlier[i].count * self.itemsize)
                memcpy(best[i].rows, earlier[i].rows, earlier[i].count * sizeof(int64_t))

    cdef void reduce(self, int thread, const Scores *scores) noexcept nogil:
        KBest.reduce(self, thread, scores)
        cdef int64_t *columns = <int64_t *>self.columns.buffer(thread, 0)
        cdef int64_t size = self.itemsize, count = scores.rows.count, i
        if scores.is_sample:
            return
        if scores.rows.ids:  # The screen's survivors are few.
            for i in range(count):
                offer_to_row(self, scores, i)
            return
        count = self.simd.list_columns_reaching(
            scores.data, scores.queries.count, count, scores.stride // size,
            self.row_thresholds + scores.rows.first * size, columns,
        )
        for i in range(count):
            offer_to_row(self, scores, columns[i])


cdef inline void offer_to_row(
    SymmetricKBest self, const Scores *scores, int64_t place
) noexcept nogil:
    """Offer the group's queries to the row at that place, if it comes after the round."""
    cdef int64_t row = number_at(&scores.rows, place), size = self.itemsize, i
    cdef BestRows *best = set_at(self.earlier, 0) + row
    cdef double column[CK_QUERY_GROUP]
    cdef double threshold
    if row < self.n_done:
        return
    for i in range(scores.queries.count):
        set_real(<char *>column, i, size, get_real(scores_of(scores, i), place, size))
    offer(best, <char *>column, scores.queries, NULL, size)
    self.simd.read_thresholds(best, 1, &threshold)
    set_real(self.thresholds.data, row, size, threshold)
