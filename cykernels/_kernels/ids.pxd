from libc.stdint cimport int64_t, uint64_t

from cykernels._kernels.kernel cimport Kernel
from cykernels._kernels.matrix cimport Matrix, stretch
from cykernels._simd.api cimport CK_I64


cdef extern from * nogil:
    """
    /* Another thread may be rewriting the ids, so the one that is checked must be the one used. */
    #define read_once(id) (*(const volatile int64_t *)(id))
    """
    int64_t read_once(const int64_t *id)

cdef struct IdRule:
    int64_t bound, padding
    bint padded


cdef inline IdRule id_rule(int64_t bound, padding) except *:
    return IdRule(bound, 0, False) if padding is None else IdRule(bound, padding, True)


cdef inline bint is_padding(const IdRule *rule, int64_t id) noexcept nogil:
    return rule.padded and id == rule.padding


cdef inline bint in_range(const IdRule *rule, int64_t id) noexcept nogil:
    return <uint64_t>id < <uint64_t>rule.bound


cdef inline int64_t reserve_ids(Kernel kernel, int64_t count) noexcept:
    """Scratch for read_ids()."""
    return kernel.reserve(16 * count)


cdef inline const int64_t *read_ids(
    Matrix ids, int64_t first, int64_t count, char *buffer
) noexcept nogil:
    """Some of a flat matrix of ids. `buffer` has 16 bytes for each."""
    return <const int64_t *>ids.read(stretch(first, count), CK_I64, buffer, buffer + 8 * count).data
