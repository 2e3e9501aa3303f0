cimport cython
from libc.stdint cimport int64_t

from cykernels._runtime.workspace cimport Workspace
from cykernels._scoring.filters cimport Filters
from cykernels._scoring.reductions cimport Reduction


cdef struct Hit:
    int64_t query, row
    double score

cdef struct Batch:  # Of one thread's hits.
    Batch *previous
    int64_t count, capacity
    Hit *hits


@cython.final
cdef class Hits(Reduction):
    cdef Filters filters
    cdef double threshold
    cdef int64_t itemsize, count, max_count
    cdef bint is_symmetric  # A hit counts for both its rows.
    cdef int n_threads
    cdef Workspace buffers

    cdef Batch **last_batch(self, int thread) noexcept nogil
    cdef void drop_batch(self, int thread) noexcept


cdef Hits new_hits(Filters filters, double threshold, int64_t max_count, int64_t itemsize)
