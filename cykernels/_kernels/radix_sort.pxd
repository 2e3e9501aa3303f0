from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset


cdef enum:
    MOST_DIGIT_BITS = 12

cdef struct Pair:
    uint64_t key
    int64_t value


cdef inline int bit_length(uint64_t number) noexcept nogil:
    cdef int bits = 0
    while number:
        number >>= 1
        bits += 1
    return bits


cdef inline Pair *radix_sort(Pair *pairs, Pair *spare, int64_t count) noexcept nogil:
    """Sort by key, keeping the order of equal keys. Returns whichever array holds the result."""
    cdef int64_t starts[1 << MOST_DIGIT_BITS]
    cdef uint64_t varying = 0, digit
    cdef int64_t i, start
    for i in range(count):
        varying |= pairs[i].key ^ pairs[0].key
    if not varying:
        return pairs
    # A pass costs its pairs and its counters, so few pairs get short digits.
    cdef int key_bits = bit_length(varying), shift = 0
    cdef int most_bits = min(max(bit_length(count), 4), <int>MOST_DIGIT_BITS)
    cdef int passes = (key_bits + most_bits - 1) // most_bits
    cdef int bits = (key_bits + passes - 1) // passes
    cdef uint64_t digits = (<uint64_t>1) << bits
    while shift < key_bits:
        memset(starts, 0, digits * sizeof(int64_t))
        for i in range(count):
            starts[pairs[i].key >> shift & (digits - 1)] += 1
        start = 0
        for digit in range(digits):
            starts[digit], start = start, start + starts[digit]
        for i in range(count):
            digit = pairs[i].key >> shift & (digits - 1)
            spare[starts[digit]] = pairs[i]
            starts[digit] += 1
        pairs, spare = spare, pairs
        shift += bits
    return pairs
