cdef void *take(size_t size) noexcept nogil
cdef void give_back(void *data) noexcept nogil
