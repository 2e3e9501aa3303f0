from libc.stdint cimport int64_t

from cykernels._runtime.workspace cimport Workspace
from cykernels._scoring.tasks cimport Split, Tasks
from cykernels._scoring.k_best cimport KBest


cdef class SymmetricKBest(KBest):
    cdef int64_t n_rows
    cdef int64_t n_done  # Rows, once the current round is over.
    cdef Workspace earlier, thresholds, columns

    cdef start_table(self, int64_t n_rows)
    cdef bint has_next_round(self) noexcept
    cdef Tasks next_round(self, Split split, int n_threads)
