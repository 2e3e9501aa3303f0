"""The reduction of range_search: every pair whose score reaches a threshold, in no order."""

cimport cython
from libc.stdint cimport int64_t

from cykernels._runtime cimport buffers
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.system cimport fetch_and_add
from cykernels._runtime.workspace cimport new_workspace
from cykernels._scoring.filters cimport Filters
from cykernels._scoring.reductions cimport Reduction, Scores, scores_of
from cykernels._scoring.tasks cimport Tasks
from cykernels._shared.tiles cimport get_real
from cykernels._simd.api cimport Filter, is_allowed, number_at

cdef enum:  # The sizes of a thread's batches double between these.
    MIN_BATCH_HITS = 256
    MAX_BATCH_HITS = 1 << 15

cdef enum:  # A thread's buffers.
    LAST_BATCH, PLACES, N_BUFFERS


cdef Hits new_hits(Filters filters, double threshold, int64_t max_count, int64_t itemsize):
    """It stops the call once it has over `max_count` hits, or no room for more."""
    cdef Hits hits = Hits.__new__(Hits)
    hits.filters, hits.threshold = filters, threshold
    hits.max_count, hits.itemsize = max_count, itemsize
    return hits


@cython.final
@cython.no_gc_clear
cdef class Hits(Reduction):
    def __dealloc__(self):
        for thread in range(self.n_threads):
            while self.last_batch(thread)[0]:
                self.drop_batch(thread)

    cdef Batch **last_batch(self, int thread) noexcept nogil:
        return <Batch **>self.buffers.buffer(thread, LAST_BATCH)

    cdef void drop_batch(self, int thread) noexcept:
        cdef Batch *batch = self.last_batch(thread)[0]
        self.last_batch(thread)[0] = batch.previous
        buffers.deallocate(batch)

    cdef allocate(self, int n_threads, Tasks tasks, int64_t max_rows):
        self.buffers = new_workspace(n_threads, N_BUFFERS, max_rows, 8, True)
        self.n_threads, self.is_symmetric = n_threads, tasks.is_triangular
        for thread in range(n_threads):
            self.last_batch(thread)[0] = NULL

    cdef void prepare(self, int thread, Scores *scores) noexcept nogil:
        for i in range(scores.queries.count):
            scores.thresholds[i] = self.threshold

    cdef void reduce(self, int thread, const Scores *scores) noexcept nogil:
        simd = simd_for(self.itemsize)
        cdef int64_t *places = <int64_t *>self.buffers.buffer(thread, PLACES)
        cdef int64_t count = 0, i, j
        for i in range(scores.queries.count):
            if scores.skipped >> i & 1:
                continue
            query, values = number_at(&scores.queries, i), scores_of(scores, i)
            for j in range(simd.list_at_least(values, scores.rows.count, self.threshold, places)):
                row = number_at(&scores.rows, places[j])
                score = get_real(values, places[j], self.itemsize)
                if not self.is_symmetric or row > query:
                    count += add_hit(self, thread, Hit(query, row, score))
                if self.is_symmetric and row > query:
                    count += add_hit(self, thread, Hit(row, query, score))
        if count and fetch_and_add(&self.count, count) + count > self.max_count:
            self.is_stopped = True


cdef inline bint add_hit(Hits hits, int thread, Hit hit) noexcept nogil:
    """Returns whether it was added."""
    cdef Filter filter
    if hits.filters.filter_of(hit.query, &filter) and not is_allowed(&filter, hit.row):
        return False
    cdef Batch *batch = hits.last_batch(thread)[0]
    if not batch or batch.count == batch.capacity:
        batch = NULL if hits.is_stopped else new_batch(batch)
        if not batch:
            hits.is_stopped = True
            return False
        hits.last_batch(thread)[0] = batch
    batch.hits[batch.count] = hit
    batch.count += 1
    return True


cdef Batch *new_batch(Batch *previous) noexcept nogil:
    cdef int64_t capacity = 2 * previous.capacity if previous else MIN_BATCH_HITS
    capacity = min(capacity, MAX_BATCH_HITS)
    cdef Batch *batch = <Batch *>buffers.allocate(sizeof(Batch) + capacity * sizeof(Hit))
    if batch:
        batch[0] = Batch(previous, 0, capacity, <Hit *>(batch + 1))
    return batch
