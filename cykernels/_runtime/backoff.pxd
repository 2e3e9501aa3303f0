cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Backoff:
    cdef readonly int64_t n_pauses
    cdef int64_t paused_until, reviewed_at, recorded_at, next_pause
    cdef double cpu_time_at_review
    cdef double balance, slowness

    cpdef bint is_active(self, int64_t now) noexcept
    cpdef bint needs_review(self, int64_t now) noexcept
    cpdef void review(self, int64_t now, double others_cpu_time) noexcept
    cpdef bint record(self, double work, int n_threads, int64_t started, int64_t ended) noexcept
    cpdef void pause(self, int64_t now, double others_cpu_time) noexcept
    cpdef void reset(self) noexcept
