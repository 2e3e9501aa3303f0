cdef void *allocate(size_t size) noexcept nogil
cdef size_t size_of(void *data) noexcept nogil
cdef void deallocate(void *data) noexcept nogil

cdef enum:
    MIN_CACHED_BYTES = 128 << 10  # From this size on, malloc may hand out fresh pages.
