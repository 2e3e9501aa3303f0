cimport cython
from libc.stdint cimport int64_t


@cython.final
@cython.no_gc
cdef class Progress:
    cdef object callback
    cdef int64_t n_reported, reported_at

    cdef update(self, double n_finished)
    cdef report(self, n_finished)


cdef Progress as_progress(op, callback)
