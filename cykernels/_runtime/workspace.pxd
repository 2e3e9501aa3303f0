from libc.stdint cimport int64_t


cdef object new_workspace(
    int64_t n_threads, int64_t n_buffers, int64_t length, int64_t itemsize, bint integers=*
)
