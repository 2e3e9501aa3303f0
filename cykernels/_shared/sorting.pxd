from libc.stdint cimport int64_t

from cykernels._simd.api cimport key


cdef enum:
    MAX_DIGIT_BITS = 11
    N_COUNTERS = 1 << MAX_DIGIT_BITS

cdef void argsort(
    const key *keys, int64_t count, bint descending, int64_t *order, int64_t *spare,
    int64_t *counters,
) noexcept nogil
