cimport cython
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._simd.api cimport Dtype


cdef enum:
    MAX_OPERANDS = 6

cdef enum Types:  # A kernel's fused types `stored` and `real`.
    FLOATS, DOUBLES, BYTES_AS_FLOATS, BYTES_AS_DOUBLES

cdef struct Axis:  # One or more coalesced axes.
    int64_t length
    int64_t strides[MAX_OPERANDS]


@cython.final
@cython.no_gc
cdef class View:
    cdef object owner
    cdef char *data
    cdef int ndim
    cdef Py_ssize_t shape[7]
    cdef Py_ssize_t strides[7]
    cdef Dtype dtype
    cdef const char *exported_format
    cdef Py_ssize_t exported_size

    cdef inline void add_axis(self, Py_ssize_t length, Py_ssize_t stride) noexcept:
        self.shape[self.ndim], self.strides[self.ndim] = length, stride
        self.ndim += 1

    cdef inline void export_as(self, const char *format) noexcept:
        self.exported_format, self.exported_size = format, self.dtype.itemsize


cdef Dtype describe_dtype(cnp.ndarray array) noexcept
cdef View new_view(cnp.ndarray array)
cdef View typed(View view)
cdef Types choose_types(bint wide, View first, View second=*, View third=*, View fourth=*) noexcept
cdef int choose_item(View x, View out) noexcept
cdef View flat_view(cnp.ndarray array)
cdef View matrix_view(cnp.ndarray array)
cdef int coalesce(tuple arrays, tuple per_row, uint64_t axes, Axis *kept) noexcept
cpdef list row_views(tuple arrays, tuple per_row, uint64_t axes)
cdef list head_views(tuple arrays)


cdef inline Py_ssize_t size_from_end(cnp.ndarray array, int place) noexcept:
    """The size of axis `-place`, which is 1 if the array lacks it."""
    return array.shape[array.ndim - place] if place <= array.ndim else 1
