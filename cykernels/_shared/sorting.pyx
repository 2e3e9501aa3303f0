"""A stable radix argsort."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from cykernels._simd.api cimport key

cdef enum:
    MAX_INSERTION_SORT = 16
    EXTRA_BITS = 8  # Sorted beyond the count's own bits, so that few keys are left tied.


cdef inline int bit_length(uint64_t number) noexcept nogil:
    cdef int bits = 0
    while number:
        number >>= 1
        bits += 1
    return bits


cdef void sort_words(
    uint64_t *words, uint64_t *spare, int64_t count, int first_bit, int n_bits, int64_t *counters
) noexcept nogil:
    """Sort by `n_bits` bits, least significant digit first."""
    # A pass costs its words and its counters, so few words get short digits.
    cdef int most_bits = min(bit_length(count), <int>MAX_DIGIT_BITS)
    cdef int n_passes = (n_bits + most_bits - 1) // most_bits
    cdef int digit_bits = (n_bits + n_passes - 1) // n_passes, shift, number
    cdef uint64_t mask = ((<uint64_t>1) << digit_bits) - 1, digit, word
    cdef int64_t i, start
    for number in range(n_passes):
        shift, start = first_bit + number * digit_bits, 0
        memset(counters, 0, (mask + 1) * sizeof(int64_t))
        for i in range(count):
            counters[words[i] >> shift & mask] += 1
        for digit in range(mask + 1):
            counters[digit], start = start, start + counters[digit]
        for i in range(count):
            word = words[i]
            start = counters[word >> shift & mask]
            counters[word >> shift & mask], spare[start] = start + 1, word
        words, spare = spare, words
    if n_passes % 2:
        memcpy(spare, words, count * sizeof(uint64_t))


cdef void sort_positions(
    const key *keys, key flip, int64_t *order, int64_t count, int position_bits, int64_t *spare,
    int64_t *counters,
) noexcept nogil:
    """Sort by the leading bits that vary, and then each run of keys that those leave tied."""
    cdef int64_t i, j, position
    cdef key low = keys[order[0]] ^ flip, high = low, value
    cdef bint is_sorted = True, is_reversed = True
    if count <= MAX_INSERTION_SORT:
        for i in range(1, count):
            position, j = order[i], i
            while j and keys[order[j - 1]] ^ flip > keys[position] ^ flip:
                order[j] = order[j - 1]
                j -= 1
            order[j] = position
        return
    for i in range(count):
        value = keys[order[i]] ^ flip
        is_sorted &= value >= high
        is_reversed &= i == 0 or value < low
        low, high = min(low, value), max(high, value)
    for i in range(count // 2 if is_reversed else 0):
        order[i], order[count - 1 - i] = order[count - 1 - i], order[i]
    if is_sorted or is_reversed:
        return

    # Each word holds a key's leading bits above its position, so a pass moves 8 bytes for each.
    cdef int key_bits = bit_length(<uint64_t>high - <uint64_t>low)
    cdef int n_bits = min(key_bits, bit_length(count) + EXTRA_BITS, 63 - position_bits)
    cdef int64_t mask = ((<int64_t>1) << position_bits) - 1
    for i in range(count):
        value = keys[order[i]] ^ flip
        order[i] |= (<uint64_t>value - <uint64_t>low) >> (key_bits - n_bits) << position_bits
    sort_words(<uint64_t *>order, <uint64_t *>spare, count, position_bits, n_bits, counters)
    if n_bits == key_bits:
        for i in range(count):
            order[i] &= mask
        return
    j = 0
    for i in range(1, count + 1):
        if i < count and order[i] ^ order[i - 1] <= mask:
            order[i - 1] &= mask
            continue
        order[i - 1] &= mask
        if i - j > 1:
            sort_positions(keys, flip, order + j, i - j, position_bits, spare, counters)
        j = i


cdef void argsort(
    const key *keys, int64_t count, bint descending, int64_t *order, int64_t *spare,
    int64_t *counters,
) noexcept nogil:
    """Fill `order` with positions. `spare` has room for as many, and `counters` for twice as many
    or for N_COUNTERS."""
    cdef int64_t i
    for i in range(count):
        order[i] = i
    if count:
        sort_positions(
            keys, <key>(-1 if descending else 0), order, count, bit_length(count), spare, counters
        )
