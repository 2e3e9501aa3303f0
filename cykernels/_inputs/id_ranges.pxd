# How a kernel reads ids and checks them.
from libc.stdint cimport int32_t, int64_t, uint64_t


ctypedef fused integer:  # Ids of any other dtype are converted first.
    int32_t
    int64_t

cdef extern from * nogil:
    """
    /* Another thread may be rewriting the ids, so the one that is checked must be the one used. */
    #define read_once(id) ((int64_t)*(const volatile __typeof__(*(id)) *)(id))
    """
    int64_t read_once(...)

cdef enum:
    MAX_BATCH_IDS = 2048
    AHEAD_BYTES = 4096  # How far ahead a stream of ids is prefetched.

cdef struct IdRange:
    int64_t bound, padding
    bint has_padding


cdef inline IdRange id_range(int64_t bound, padding) except *:
    return IdRange(bound, 0, False) if padding is None else IdRange(bound, padding, True)


cdef inline bint is_padding(int64_t id, IdRange valid) noexcept nogil:
    return valid.has_padding and id == valid.padding


cdef inline bint in_range(int64_t id, IdRange valid) noexcept nogil:
    return <uint64_t>id < <uint64_t>valid.bound


cdef inline bint is_counted(int64_t id, IdRange valid) noexcept nogil:
    return in_range(id, valid) and not is_padding(id, valid)


cdef inline const int64_t *load_ids(
    const integer[:] ids, int64_t first, int64_t count, int64_t *buffer
) noexcept nogil:
    """Some ids as contiguous int64: in place if they are that, or else in `buffer`."""
    cdef int64_t i
    if integer is int64_t and ids.strides[0] == 8 and count:
        return <const int64_t *>&ids[first]
    for i in range(count):
        buffer[i] = ids[first + i]
    return buffer


cdef inline const int64_t *padding_of(const IdRange *valid) noexcept nogil:
    """The padding id as the vector layer takes it."""
    return &valid.padding if valid.has_padding else NULL
