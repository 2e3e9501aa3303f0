from cykernels._simd.api cimport ck_target


cdef const ck_target *active_target() noexcept nogil
cdef bint tuned_for_amd() noexcept nogil
