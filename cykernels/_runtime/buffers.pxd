cimport numpy as cnp


cdef object try_empty(int ndim, cnp.npy_intp *shape, cnp.dtype dtype)
cdef void *take(size_t size) noexcept nogil
cdef void give_back(void *data) noexcept nogil
