cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Workspace:
    cdef char *data
    cdef const char *format
    cdef Py_ssize_t shape[3]
    cdef Py_ssize_t strides[3]

    cdef inline char *buffer(self, int64_t thread, int64_t number) noexcept nogil:
        return self.data + thread * self.strides[0] + number * self.strides[1]


cdef Workspace new_workspace(
    int64_t n_threads, int64_t n_buffers, int64_t length, int64_t itemsize, bint integers=*
)
