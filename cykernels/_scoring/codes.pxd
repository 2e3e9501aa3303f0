cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.tables cimport Table
from cykernels._scoring.metrics cimport Bound, Metric
from cykernels._simd.api cimport Rows, ScreenKernel


@cython.final
@cython.no_gc
cdef class Codes:
    cdef const ScreenKernel *kernel  # What it encodes suits no other.
    cdef Bound bound
    cdef readonly cnp.ndarray centre
    cdef Table panels  # The codes of the source's first places, or None if they are not kept.

    cdef bint are_usable(self) noexcept
    cdef int64_t count_adjacent(self, int64_t place) noexcept nogil
    cdef void encode(self, const Rows *rows, bint is_query, char *work, char *out) noexcept nogil


cdef bint can_encode(Metric metric) noexcept
cdef Codes new_codes(Metric metric, cnp.ndarray centre=*)
