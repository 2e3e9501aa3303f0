cimport cython
from libc.stdint cimport int64_t

from cykernels._runtime.workspace cimport Workspace
from cykernels._scoring.metrics cimport Bound, Metric
from cykernels._simd.api cimport Rows, ScreenKernel


@cython.final
@cython.no_gc
cdef class Codes:
    cdef const ScreenKernel *kernel  # What it encodes suits no other.
    cdef Bound bound
    cdef Workspace centre
    cdef object panel_array
    cdef char *panels  # Every row's codes in the table's order, or NULL if they are not kept.

    cdef bint are_usable(self) noexcept
    cdef keep_panels(self, op, int64_t n_rows, int64_t n_cols)
    cdef void encode(self, const Rows *rows, bint is_query, char *work, char *out) noexcept nogil


cdef bint can_encode(Metric metric) noexcept
cdef Codes new_codes(Metric metric)
