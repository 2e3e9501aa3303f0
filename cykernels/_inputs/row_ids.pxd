cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp


@cython.final
@cython.no_gc
cdef class RowIds:
    cdef readonly int64_t n_rows, n_removed  # The first counts the second too.
    # These are shared with earlier and later versions, and may be longer than `n_rows`.
    cdef cnp.ndarray ids
    cdef cnp.ndarray removed_at  # For each row, 0 or the number of its removal. None before any.
    cdef cnp.ndarray replaced  # For each row, the last one before it with the same id, or -1.
    cdef cnp.ndarray buckets  # A hash table of each id's last row. None until it is needed.
    cdef cnp.ndarray new_ids, new_removals  # What commit() has yet to write.

    cdef const int64_t *removals(self) noexcept
    cpdef cnp.ndarray find_rows(self, cnp.ndarray ids)
    cpdef replace_rows_by_ids(self, cnp.ndarray rows)
    cdef cnp.ndarray spread_mask(self, cnp.ndarray mask)
    cdef commit(self)
