cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_ids cimport RowIds


@cython.final
@cython.no_gc
cdef class RowLists:
    cdef cnp.ndarray id_array, start_array, number_array
    cdef int64_t *ids  # Until check_ids(), they may be out of range, and the caller's memory.
    cdef int64_t *starts  # Of each list, and then the number of ids.
    cdef const int64_t *numbers  # Each query's list. NULL if there is one, or one for each query.
    cdef int64_t n_lists
    cdef object name, given  # For an error: the caller's name for them, and their array or bags.
    cdef tuple shape  # Of the lists. It broadcasts to that of the queries.

    cdef inline int64_t n_ids(self) noexcept nogil:
        return self.starts[self.n_lists]

    cdef inline int64_t list_of(self, int64_t query) noexcept nogil:
        return self.numbers[query] if self.numbers else query if self.n_lists > 1 else 0

    cdef int64_t longest(self) noexcept
    cdef check_ids(self, op, int64_t n_rows, skipped)
    cdef replace_ids_by_rows(self, RowIds ids)


cdef RowLists new_lists(cnp.ndarray ids, cnp.ndarray starts, tuple shape, tuple leading)
cdef RowLists lists_from_array(op, name, cnp.ndarray ids, tuple leading)
cdef RowLists as_row_lists(op, name, value, tuple leading, n_rows)
cdef cnp.ndarray without_repeats(cnp.ndarray array)
