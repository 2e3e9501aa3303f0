"""Groups ids by table row, which turns a scatter-add into sums of bags."""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int64_t

from cykernels._kernels.ids cimport IdRule, id_rule, in_range, is_padding, read_ids, read_once
from cykernels._kernels.matrix cimport Matrix, flat
from cykernels._kernels.radix_sort cimport Pair, radix_sort
from cykernels._simd.api cimport CK_ID_BATCH

import numpy as np

from cykernels._runtime.buffers import empty

cnp.import_array()

cdef object INT64 = np.dtype(np.int64), FLOAT64 = np.dtype(np.float64)


cdef int64_t list_pairs(Matrix ids, const IdRule *rule, Pair *pairs) noexcept nogil:
    """List each id but padding with its position. Returns their number, or -1 at a bad id."""
    cdef int64_t buffer[2 * CK_ID_BATCH]
    cdef int64_t first = 0, listed = 0, count, i, id
    cdef const int64_t *batch
    while first < ids.minor.size:
        count = min(<int64_t>CK_ID_BATCH, ids.minor.size - first)
        batch = read_ids(ids, first, count, <char *>buffer)
        for i in range(count):
            id = read_once(batch + i)
            if is_padding(rule, id):
                continue
            if not in_range(rule, id):
                return -1
            pairs[listed] = Pair(id, first + i)
            listed += 1
        first += count
    return listed


cdef void note_bags(
    const Pair *pairs, int64_t count, const int64_t[::1] starts, double power,
    int64_t[::1] bag_of, double[::1] factors,
) noexcept nogil:
    """For each listed position: its bag, and its factor divided by the bag's count to `power`."""
    cdef int64_t bag, first, last = 0, i
    cdef double share
    for bag in range(starts.shape[0] - 1):
        first = last
        while last < count and pairs[last].value < starts[bag + 1]:
            bag_of[pairs[last].value] = bag
            last += 1
        if power:
            share = 1 / (<double>(last - first) if power == 1 else sqrt(last - first))
            for i in range(first, last):
                factors[pairs[i].value] *= share


def group_ids(cnp.ndarray ids, int64_t bound, padding, bag_starts, weights, double power):
    """Sort the ids' gradient rows by id. Returns None if an id is bad.

    Otherwise: the distinct ids in order, where each one's group starts, the groups' gradient
    rows, and those rows' factors or None. With `bag_starts`, an id's gradient row is its bag's,
    times its weight and divided by the bag's count to the `power` 0, 1/2 or 1.
    """
    cdef Matrix source = flat(ids)
    cdef IdRule rule = id_rule(bound, padding)
    cdef int64_t total = source.minor.size, count, groups = 0, i, position
    cdef bint bagged = bag_starts is not None, weighted = weights is not None or power != 0
    cdef cnp.ndarray memory = empty((4 * total,), INT64)
    cdef Pair *pairs = <Pair *>cnp.PyArray_DATA(memory)
    with nogil:
        count = list_pairs(source, &rule, pairs)
    if count < 0:
        return None

    row_array, start_array = empty((count,), INT64), empty((count + 1,), INT64)
    source_array = empty((count,), INT64)
    factor_array = empty((count,), FLOAT64) if weighted else None
    cdef int64_t[::1] rows = row_array, starts = start_array, sources = source_array
    cdef int64_t[::1] bag_of = empty((total,), INT64) if bagged else None
    cdef double[::1] factors = factor_array, by_position = None
    cdef const int64_t[::1] bags = bag_starts
    if weighted:
        by_position = np.ones(total) if weights is None else weights.astype(FLOAT64, "C").ravel()
    with nogil:
        if bagged:
            note_bags(pairs, count, bags, power, bag_of, by_position)
        pairs = radix_sort(pairs, pairs + total, count)
        for i in range(count):
            position = pairs[i].value
            sources[i] = bag_of[position] if bagged else position
            if weighted:
                factors[i] = by_position[position]
            # Written at every step and kept only at a new id, which no branch could predict.
            rows[groups], starts[groups] = pairs[i].key, i
            groups += i == 0 or pairs[i].key != pairs[i - 1].key
        starts[groups] = count
    return row_array[:groups], start_array[:groups + 1], source_array, factor_array
