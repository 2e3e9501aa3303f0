cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_lists cimport RowLists
from cykernels._inputs.tables cimport Table
from cykernels._scoring.codes cimport Codes
from cykernels._scoring.sources cimport RowSource
from cykernels._simd.api cimport Format


@cython.final
@cython.no_gc
cdef class PartitionLayout:
    cdef RowLists members  # One list, with each partition's rows from a whole panel on.
    cdef const int64_t[::1] starts, sizes
    cdef int64_t n_rows  # The table's first so many are in partitions.
    cdef Codes codes  # In the order of `members`, or None.

    cdef inline bint has_codes(self) noexcept:
        return self.codes is not None and self.codes.are_usable()


cdef RowSource new_partitioned_rows(
    Table table, Format working, PartitionLayout layout, cnp.ndarray probes
)
