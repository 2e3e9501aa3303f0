"""The reduction of search: each query's k best rows.

A thread keeps the best rows of its queries, and sorts them into the result when it leaves those.

If scores rise along the table, every row would join the best for a while. A thread that sees this
asks for a sample of the remaining rows, and then skips those that score less than its k-th best.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.system cimport init_mutex, lock, unlock
from cykernels._runtime.workspace cimport new_workspace
from cykernels._scoring.best_rows cimport (
    capacity_for, clear_set, cut_to_k, merge_into, new_sets, offer, scores_rise, set_at,
    write_sorted,
)
from cykernels._scoring.filters cimport Filters
from cykernels._scoring.reductions cimport Reduction, Scores, scores_of
from cykernels._scoring.tasks cimport MAX_TASK_QUERIES, Task, Tasks
from cykernels._shared.sorting cimport N_COUNTERS
from cykernels._shared.tiles cimport set_real
from cykernels._simd.api cimport CK_BEST_ROWS_SLACK, CK_QUERY_GROUP, BestRows, Filter, number_at

cdef enum:
    MAX_KEPT_ROWS = 1 << 17  # In a task, unless that leaves it too few queries.
    MAX_RESULTS = 1 << 22  # In a task, since Ctrl-C has to wait while they are sorted.
    SAMPLE_PER_RESULT = 16
    MIN_SAMPLE_STEP = 4
    MAX_SAMPLE_STEP = 64  # Unless that makes the sample larger than this:
    LARGE_SAMPLE = 4096

cdef enum:  # A thread's small buffers.
    STATE, COUNTERS, N_BUFFERS

cdef struct State:
    int64_t n_queries
    int64_t n_offered  # Rows, since the queries' start or their last sample.


cdef class KBest(Reduction):
    cdef bind(self, Filters filters, void *scores, int64_t *rows, int64_t k, int64_t itemsize):
        self.filters, self.scores, self.rows = filters, <char *>scores, rows
        self.k, self.capacity = k, capacity_for(k, CK_BEST_ROWS_SLACK)
        self.itemsize, self.simd = itemsize, simd_for(itemsize)
        init_mutex(&self.merging)

    cdef int64_t max_queries(self) noexcept:
        """In a task. Threads share out the queries sooner than in ops where a part costs less."""
        cdef int64_t most = max(MAX_KEPT_ROWS // self.capacity, 4 * CK_QUERY_GROUP)
        return min(most, MAX_TASK_QUERIES // 2, max(MAX_RESULTS // self.k, CK_QUERY_GROUP))

    cdef allocate(self, int n_threads, Tasks tasks, int64_t max_rows):
        self.sample_size = SAMPLE_PER_RESULT * self.k
        self.n_sets = 1 + (tasks.max_rows >= MIN_SAMPLE_STEP * self.sample_size)
        self.sets = new_sets(n_threads * self.n_sets, tasks.max_queries, self.capacity)
        self.buffers = new_workspace(n_threads, N_BUFFERS, N_COUNTERS, 8, True)
        self.merged = None
        if tasks.n_parts == 1:
            return
        self.merged = new_workspace(n_threads, 2, self.k, 8, True)
        for i in range(tasks.first_query * self.k, (tasks.first_query + tasks.n_queries) * self.k):
            set_real(self.scores, i, self.itemsize, -INFINITY)
            self.rows[i] = -1

    cdef BestRows *best_of(self, int thread, bint of_sample) noexcept nogil:
        return set_at(self.sets, thread * self.n_sets + of_sample)

    cdef void start(self, int thread, const Task *task) noexcept nogil:
        (<State *>self.buffers.buffer(thread, STATE))[0] = State(task.queries.count, 0)
        clear_best(self, thread, False, task.queries.count)

    cdef void prepare(self, int thread, Scores *scores) noexcept nogil:
        best = self.best_of(thread, scores.is_sample) + scores.slot
        self.simd.read_thresholds(best, scores.queries.count, &scores.thresholds[0])
        scores.only_best = self.k == 1 and not self.filters.tests_rows()

    cdef void reduce(self, int thread, const Scores *scores) noexcept nogil:
        cdef BestRows *best = self.best_of(thread, scores.is_sample) + scores.slot
        cdef Filter room
        cdef int64_t i
        for i in range(scores.queries.count):
            if not scores.skipped >> i & 1:
                filter = self.filters.filter_of(number_at(&scores.queries, i), &room)
                offer(best + i, scores_of(scores, i), scores.rows, filter, self.itemsize)

    cdef int64_t end_block(self, int thread, int64_t n_rows, int64_t n_left) noexcept nogil:
        cdef State *state = <State *>self.buffers.buffer(thread, STATE)
        state.n_offered += n_rows
        if n_left < MIN_SAMPLE_STEP * self.sample_size or not scores_rise(
            self.best_of(thread, False), state.n_queries, state.n_offered
        ):
            return 0
        clear_best(self, thread, True, state.n_queries)
        return max(self.sample_size, min(n_left // MAX_SAMPLE_STEP, LARGE_SAMPLE))

    cdef void end_sample(self, int thread) noexcept nogil:
        cdef State *state = <State *>self.buffers.buffer(thread, STATE)
        cdef BestRows *best = self.best_of(thread, False)
        cdef BestRows *sampled = self.best_of(thread, True)
        cdef int64_t i
        for i in range(state.n_queries):
            cut_to_k(sampled + i, self.itemsize)
            self.simd.take_threshold(best + i, sampled + i)
            best[i].n_inserted = 0
        state.n_offered = 0

    cdef void finish(self, int thread, const Task *task) noexcept nogil:
        cdef BestRows *best = self.best_of(thread, False)
        cdef int64_t *counters = <int64_t *>self.buffers.buffer(thread, COUNTERS)
        cdef int64_t k = self.k, size = self.itemsize, i
        for i in range(task.queries.count):
            first = number_at(&task.queries, i) * k
            scores, rows = self.scores + first * size, self.rows + first
            if self.merged is None:
                write_sorted(best + i, scores, rows, counters, size)
                continue
            new_scores = self.merged.buffer(thread, 0)
            new_rows = <int64_t *>self.merged.buffer(thread, 1)
            write_sorted(best + i, new_scores, new_rows, counters, size)
            lock(&self.merging)
            if size == 8:
                merge_into(<double *>scores, rows, <double *>new_scores, new_rows, k)
            else:
                merge_into(<float *>scores, rows, <float *>new_scores, new_rows, k)
            unlock(&self.merging)


cdef inline void clear_best(
    KBest self, int thread, bint of_sample, int64_t n_queries
) noexcept nogil:
    number = thread * self.n_sets + of_sample
    clear_set(self.sets, number, n_queries, self.k, self.capacity, self.itemsize)
