"""Groups a lookup's ids by the table's row, which turns a scatter-add into sums of bags."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.id_arrays cimport flat_ids
from cykernels._inputs.id_ranges cimport (
    IdRange, id_range, in_range, integer, is_counted, is_padding, read_once,
)
from cykernels._runtime.arrays cimport empty
from cykernels._shared.sorting cimport N_COUNTERS, argsort
from cykernels._simd.api cimport CK_I32

import numpy as np

from cykernels._inputs.arguments import FLOAT64, INT64
from cykernels._inputs.ids import padding_row

cdef enum:
    MAX_ROWS_PER_ID = 2  # Up to here, a counter for each row of the table costs less than a sort.

COUNT_POWERS = {"sum": 0.0, "sqrt": 0.5, "mean": 1.0}


def group_ids(op, bags, mode, int64_t n_rows, padding_idx):
    """Returns (rows, starts, sources, factors).

    `rows` are the distinct ids, in order. The gradient of rows[g] is the sum, over i from
    starts[g] up to starts[g + 1], of factors[i] * grad[sources[i]]. `factors` is None for all ones.

    With a `mode`, an id's source is its bag, and its factor is its weight over the bag's divisor.
    """
    if mode == "max":
        raise ValueError(f"{op}: mode is 'max'; it must be one of {tuple(COUNT_POWERS)}")
    starts, power = None if mode is None else bags.all_starts(), COUNT_POWERS[mode or "sum"]
    ids, valid = flat_ids(bags.ids), id_range(n_rows, padding_row(op, padding_idx, n_rows))
    if ids.dtype.format == CK_I32:
        groups = find_groups[int32_t](ids, valid, starts, bags.weights, power)
    else:
        groups = find_groups[int64_t](ids, valid, starts, bags.weights, power)
    if groups is None:
        bags.report_bad_id(op, n_rows)
    return groups


cdef tuple find_groups(const integer[:] ids, IdRange valid, bag_starts, weights, double power):
    """None if an id is bad. A bag's divisor is its count to the `power` 0, 1/2 or 1."""
    cdef int64_t bound = valid.bound
    cdef int64_t count = ids.shape[0], most_groups = min(count, bound), n_groups, i, id
    cdef bint counting = bound <= MAX_ROWS_PER_ID * count, failed = False
    cdef cnp.ndarray scratch = empty((count + (bound + 1 if counting else N_COUNTERS),), INT64)
    cdef cnp.ndarray rows = empty((most_groups + 1,), INT64), sources = empty((count,), INT64)
    cdef cnp.ndarray starts = empty((most_groups + 1,), INT64)
    cdef int64_t *keys = <int64_t *>scratch.data
    cdef int64_t *order = <int64_t *>sources.data
    group = group_by_counting if counting else group_by_sorting
    with nogil:
        for i in range(count):
            id = read_once(&ids[i])
            failed |= not (in_range(id, valid) or is_padding(id, valid))
            keys[i] = id if is_counted(id, valid) else bound  # Padding sorts last.
        n_groups = group(
            keys, count, bound, keys + count, <int64_t *>rows.data, <int64_t *>starts.data, order
        )
    if failed:
        return None
    count, factors = (<int64_t *>starts.data)[n_groups], None
    if bag_starts is not None:
        if weights is not None or power:
            factors = np.ones(len(ids)) if weights is None else weights.astype(FLOAT64, "C").ravel()
        share_bags(keys, bound, bag_starts, power, factors)
        factors = None if factors is None else factors.take(sources[:count])
        for i in range(count):
            order[i] = keys[order[i]]
    return rows[:n_groups], starts[:n_groups + 1], sources[:count], factors


cdef int64_t group_by_counting(
    const int64_t *keys, int64_t count, int64_t bound, int64_t *counters, int64_t *rows,
    int64_t *starts, int64_t *order,
) noexcept nogil:
    cdef int64_t n_groups = 0, start = 0, i, size
    memset(counters, 0, (bound + 1) * sizeof(int64_t))
    for i in range(count):
        counters[keys[i]] += 1
    for i in range(bound + 1):
        # Written at every step and kept only for a row with ids, which no branch could predict.
        rows[n_groups], starts[n_groups], size = i, start, counters[i]
        counters[i], start, n_groups = start, start + size, n_groups + (size > 0 and i < bound)
    for i in range(count):
        order[counters[keys[i]]] = i
        counters[keys[i]] += 1
    return n_groups


cdef int64_t group_by_sorting(
    const int64_t *keys, int64_t count, int64_t bound, int64_t *counters, int64_t *rows,
    int64_t *starts, int64_t *order,
) noexcept nogil:
    cdef int64_t n_groups = 0, previous = -1, i, row
    argsort(keys, count, False, order, starts, counters)
    while count and keys[order[count - 1]] == bound:
        count -= 1
    for i in range(count):
        row = keys[order[i]]
        rows[n_groups], starts[n_groups] = row, i
        n_groups, previous = n_groups + (row != previous), row
    starts[n_groups] = count
    return n_groups


cdef void share_bags(
    int64_t *keys, int64_t bound, const int64_t[::1] bag_starts, double power, double[::1] factors
) noexcept nogil:
    """Divide each id's factor by its bag's count to `power`, and replace its key by its bag."""
    cdef int64_t bag, count, i
    cdef double share
    for bag in range(bag_starts.shape[0] - 1):
        count = 0
        for i in range(bag_starts[bag], bag_starts[bag + 1]):
            count, keys[i] = count + (keys[i] != bound), bag
        if power and count:
            share = 1 / (<double>count if power == 1 else sqrt(count))
            for i in range(bag_starts[bag], bag_starts[bag + 1]):
                factors[i] *= share
