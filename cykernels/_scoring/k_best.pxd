from libc.stdint cimport int64_t

from cykernels._runtime.system cimport Mutex
from cykernels._runtime.workspace cimport Workspace
from cykernels._scoring.filters cimport Filters
from cykernels._scoring.reductions cimport Reduction
from cykernels._simd.api cimport BestRows, Simd


cdef class KBest(Reduction):
    cdef const Simd *simd
    cdef Filters filters
    cdef char *scores  # The result, of shape (n_queries, k), which its kernel keeps.
    cdef int64_t *rows
    cdef int64_t k, itemsize, capacity
    cdef int64_t n_sets, sample_size
    cdef Workspace sets, buffers, merged
    cdef Mutex merging

    cdef bind(self, Filters filters, void *scores, int64_t *rows, int64_t k, int64_t itemsize)
    cdef int64_t max_queries(self) noexcept
    cdef BestRows *best_of(self, int thread, bint of_sample) noexcept nogil
