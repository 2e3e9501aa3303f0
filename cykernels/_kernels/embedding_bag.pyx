"""embedding_bag: out[bag] = the sum, mean or maximum of table[id] over the bag's ids.

One thread pools a bag, in order, so the result does not depend on the number of threads. A lookup
in a quantised table is the sum of a bag of one id.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt

from cykernels._kernels.ids cimport *
from cykernels._kernels.tiles cimport *

cdef enum:
    MAX_RUN = 256  # A longer bag is summed in runs, and the runs in float64, to stay accurate.
    MAX_BATCH_BAGS = 512
    MAX_BUFFER_BYTES = 128 << 10


cdef inline int64_t bag_start(
    const int64_t[::1] starts, int64_t bag, const Pooling *how
) noexcept nogil:
    return bag * how.bag_size if starts is None else starts[bag]


cdef inline double divisor(int64_t count, Mode mode) noexcept nogil:
    return 1 if not count or mode == SUM or mode == MAX else count if mode == MEAN else sqrt(count)


cdef inline void copy_row(
    const stored[:, :] table, int64_t id, real *dst, const Pooling *how
) noexcept nogil:
    if how.format == CK_Q8 or how.format == CK_Q4:
        copy(
            Strided(<char *>dst, 0, 1), Strided(<char *>&table[id, 0], 0, table.strides[1]), 1,
            table.shape[1], 1, False,
        )
    else:
        pack(
            Strided(<char *>&table[id, 0], 0, table.strides[1]), dtype_of(table),
            buffer_tile(dst, Region(0, 0, 0, 1, how.width, False)),
        )


cdef inline bint pool_batch(
    const stored[:, :] table, const integer[:] all_ids, const byte[:] all_weights, int64_t first_id,
    int64_t *starts, Tile out, bint divides, real[:, :, ::1] buffers, int thread,
    const Pooling *how,
) noexcept nogil:
    """Pool bags whose `starts` count from `first_id`. Afterwards, `starts` omits padding ids."""
    cdef int64_t n_ids = starts[out.n_rows], n_kept = 0, i = 0, bag, id
    cdef int64_t *kept_ids = <int64_t *>&buffers[thread, IDS, 0]
    cdef const int64_t *ids = load_ids(all_ids, first_id, n_ids, kept_ids)
    cdef real *kept_weights = &buffers[thread, WEIGHTS, 0]
    cdef real *weights = NULL
    cdef real *divisors = NULL
    if all_weights is not None and n_ids:
        weights = <real *>read_tile(
            Strided(<char *>&all_weights[first_id], 0, all_weights.strides[0]),
            dtype_of(all_weights),
            buffer_tile(kept_weights, Region(0, 0, 0, 1, n_ids, False)),
        ).data
    cdef int64_t row_size = max(how.width, table.shape[1])
    cdef Table rows = Table(
        <char *>&buffers[thread, TABLE_ROWS, 0], n_ids, row_size * sizeof(real), how.format, True
    )
    if how.in_place:
        rows = Table(
            <char *>&table[0, 0], table.shape[0], table.strides[0], how.format,
            table.shape[0] * table.shape[1] * table.strides[1] <= IN_CACHE_TABLE_BYTES,
        )

    if how.valid.has_padding or not how.in_place:  # Drop the padding, and copy the rows.
        for bag in range(out.n_rows):
            while i < starts[bag + 1]:
                id = read_once(&ids[i])
                if not (how.in_place or is_padding(id, how.valid)):
                    if not in_range(id, how.valid):
                        return True
                    copy_row(table, id, &buffers[thread, TABLE_ROWS, n_kept * row_size], how)
                kept_ids[n_kept] = id if how.in_place else n_kept
                if weights:
                    kept_weights[n_kept] = weights[i]
                n_kept += not is_padding(id, how.valid)
                i += 1
            starts[bag + 1] = n_kept
        ids, weights = kept_ids, kept_weights if weights else NULL

    if how.mode == MAX:
        return bag_max(rows, BagBatch(ids, starts, out.n_rows), out)
    if divides and how.mode != SUM:
        divisors = &buffers[thread, DIVISORS, 0]
        for bag in range(out.n_rows):
            divisors[bag] = divisor(starts[bag + 1] - starts[bag], how.mode)
    return bag_sum(rows, BagBatch(ids, starts, out.n_rows), weights, divisors, out)


cdef bint pool_long_bag(
    const stored[:, :] table, const integer[:] ids, const byte[:] weights, int64_t start,
    int64_t end, real *out, real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    cdef int64_t *starts = <int64_t *>&buffers[thread, STARTS, 0]
    cdef double *total = <double *>&buffers[thread, TOTAL, 0]
    cdef real *partial = &buffers[thread, PARTIAL, 0]
    cdef Tile partials = dense_tile(partial, Region(0, 0, 0, 0, how.width, False))
    cdef int64_t run = min(how.batch_ids, <int64_t>MAX_RUN), count = 0, n_ids, i, j
    for j in range(how.width):
        total[j] = 0
    while start < end:
        n_ids = min(end - start, how.batch_ids, run * how.batch_bags)
        partials.n_rows = ceil_div(n_ids, run)
        for i in range(partials.n_rows + 1):
            starts[i] = min(i * run, n_ids)
        if pool_batch(table, ids, weights, start, starts, partials, False, buffers, thread, how):
            return True
        for i in range(partials.n_rows):
            for j in range(how.width if starts[i + 1] > starts[i] else 0):
                if how.mode != MAX:
                    total[j] += partial[i * how.width + j]
                elif not count or not (
                    partial[i * how.width + j] <= total[j] or total[j] != total[j]
                ):
                    total[j] = partial[i * how.width + j]
            count += starts[i + 1] - starts[i]
        start += n_ids
    for j in range(how.width):
        out[j] = total[j] / divisor(count, how.mode)
    return False


cdef bint pool_bags(
    const stored[:, :] table, const integer[:] ids, const byte[:] weights,
    const int64_t[::1] starts, int64_t first, Tile out, real[:, :, ::1] buffers, int thread,
    const Pooling *how,
) noexcept nogil:
    """Fill `out` with up to `batch_bags` bags from `first` on. Returns whether an id was bad."""
    cdef int64_t *batch_starts = <int64_t *>&buffers[thread, STARTS, 0]
    cdef int64_t last = first + out.n_rows, run = min(how.batch_ids, <int64_t>MAX_RUN)
    cdef int64_t start, end, n
    cdef bint failed = False
    while first < last and not failed:
        start, n, batch_starts[0] = bag_start(starts, first, how), 0, 0
        while first + n < last:
            end = bag_start(starts, first + n + 1, how) - start
            if end > how.batch_ids or end - batch_starts[n] > run:
                break
            n += 1
            batch_starts[n] = end
        out.n_rows = max(n, 1)
        if n:
            failed = pool_batch(
                table, ids, weights, start, batch_starts, out, True, buffers, thread, how
            )
        else:
            failed = pool_long_bag(
                table, ids, weights, start, start + end, <real *>out.data, buffers, thread, how
            )
        first, out.data = first + out.n_rows, out.data + out.n_rows * out.stride
    return failed


cdef int64_t first_bag(const int64_t[::1] starts, int64_t task, int64_t n_tasks) noexcept nogil:
    """Cut uneven bags into tasks that read and write equally many rows."""
    cdef int64_t low = 0, high = starts.shape[0] - 1, middle
    cdef double share = <double>(starts[high] + high) * task / n_tasks
    while low < high and task < n_tasks:
        middle = (low + high) // 2
        if starts[middle] + middle < share:
            low = middle + 1
        else:
            high = middle
    return high


cdef inline bint pool_task(
    const stored[:, :] table, const integer[:] ids, const byte[:] weights,
    const int64_t[::1] starts, stored[:, :] out, int64_t task, int64_t n_tasks, bint stream,
    real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    cdef int64_t bag = task * out.shape[0] // n_tasks, end = (task + 1) * out.shape[0] // n_tasks
    cdef Tile pooled
    if starts is not None:
        bag, end = first_bag(starts, task, n_tasks), first_bag(starts, task + 1, n_tasks)
    while bag < end:
        pooled = output_rows(
            out, bag, min(end - bag, how.batch_bags), &buffers[thread, POOLED, 0], stream
        )
        if pool_bags(table, ids, weights, starts, bag, pooled, buffers, thread, how):
            return True
        store_rows(pooled, out, bag, stream)
        bag += pooled.n_rows
    return False


cdef Pooling plan_pooling(
    const stored[:, :] table, int bits, int64_t n_ids, int64_t n_bags, int64_t size
) noexcept:
    """For sums without padding. `bits` is 0 unless the table is quantised."""
    cdef Pooling how
    cdef const Dtype *dtype = dtype_of(table)
    how.valid, how.mode = IdRange(table.shape[0], 0, False), SUM
    how.width, how.format = table.shape[1], CK_F32 if size == 4 else CK_F64
    how.in_place = table.shape[0] and table.strides[1] == dtype.itemsize and not dtype.swapped
    if bits:
        how.width = table.shape[1] - 8 if bits == 8 else 2 * (table.shape[1] - 4)
        how.format = CK_Q8 if bits == 8 else CK_Q4
    elif how.in_place and size == 4 and dtype.format in (CK_F16, CK_BF16):
        how.format = dtype.format
    elif dtype.format != how.format:
        how.in_place = False
    cdef int64_t row_size = max(how.width, table.shape[1])
    cdef int64_t buffer_rows = max(1, MAX_BUFFER_BYTES // (row_size * size))
    how.bag_size, how.batch_bags = n_ids // n_bags, min(
        n_bags, buffer_rows, <int64_t>MAX_BATCH_BAGS
    )
    how.batch_ids = max(
        1, min(n_ids, <int64_t>MAX_BATCH_IDS, n_ids if how.in_place else buffer_rows)
    )
    how.buffer_size = max(
        max(how.batch_ids, how.batch_bags + 1, how.width) * 8 // size,
        row_size * max(how.batch_bags, 0 if how.in_place else how.batch_ids),
    )
    return how


def embedding_bag(
    const integer[:] ids, const int64_t[::1] starts, const byte[:] weights,
    const stored[:, :] table, stored[:, :] out, int bits, padding, int mode, real _working=0,
):
    """A task is a range of bags. Returns whether an id was bad.

    Without `starts` the bags are equally long. `bits` is 0 unless the table is quantised.
    """
    cdef int64_t n_ids = ids.shape[0], n_bags = out.shape[0]
    cdef Pooling how = plan_pooling(table, bits, n_ids, n_bags, sizeof(real))
    how.valid, how.mode = id_range(table.shape[0], padding), <Mode>mode
    cdef bint stream = should_stream(n_bags * how.width * dtype_of(out).itemsize, 0)
    cdef Team team = start_team(pooling_time(&how, n_ids + n_bags), n_bags)
    cdef int64_t task, n_tasks = ceil_div(n_bags, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        return pool_task(table, ids, weights, starts, out, 0, 1, stream, buffers, 0, &how)
    cdef int failed = False
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        own_mode = swap_float_mode(team.float_mode)
        failed |= pool_task(
            table, ids, weights, starts, out, task, n_tasks, stream, buffers, threadid(), &how
        )
        swap_float_mode(own_mode)
    finish_team(team)
    return failed
