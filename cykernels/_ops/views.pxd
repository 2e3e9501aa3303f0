cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from cykernels._simd.tables cimport Dtype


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
    cdef readonly str ctype  # The name by which a kernel's fused type is chosen.

    cdef inline void add_axis(self, Py_ssize_t length, Py_ssize_t stride) noexcept:
        self.shape[self.ndim], self.strides[self.ndim] = length, stride
        self.ndim += 1

    cdef inline void export_as(self, str ctype, const char *format) noexcept:
        self.ctype, self.exported_format, self.exported_size = ctype, format, self.dtype.itemsize


cdef View new_view(cnp.ndarray array)
cpdef View typed(View view)
cpdef str choose_types(bint wide, View first, View second=*, View third=*)
cpdef str choose_item(View x, View out)
cpdef View flat_view(cnp.ndarray array)
cpdef View matrix_view(cnp.ndarray array)
cpdef list row_views(tuple arrays, tuple per_row, uint64_t axes)
