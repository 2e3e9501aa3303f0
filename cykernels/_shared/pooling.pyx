"""Sums and maxima of a table's rows by bag, for embedding_bag and for the gradients of lookups.

One thread pools a bag, in order, so the result does not depend on the number of threads.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t

from cykernels._inputs.id_ranges cimport (
    MAX_BATCH_IDS, IdRange, integer, is_padding, load_ids, read_once,
)
from cykernels._inputs.tables cimport reads_in_place, rows_in_place
from cykernels._runtime.dispatch cimport simd_for
from cykernels._shared.tiles cimport byte, ceil_div, dense_rows, dtype_of, read_tile
from cykernels._simd.api cimport CK_F32, CK_F64, BagBatch, Rows, StoredTable, Strided, Tile, real

cdef enum:
    MAX_RUN = 256  # A longer bag is summed in runs, and the runs in float64, to stay accurate.
    MAX_BATCH_BAGS = 512
    MAX_BUFFER_BYTES = 128 << 10


cdef Pooling plan_pooling(StoredTable table, int64_t n_ids, int64_t n_bags, int64_t size) noexcept:
    """For sums without padding. `size` is that of the working type."""
    cdef Pooling how
    how.table, how.width = table, table.n_cols
    how.valid, how.mode = IdRange(table.n_rows, 0, False), SUM
    how.in_place = reads_in_place(&table, CK_F32 if size == 4 else CK_F64) and not table.row_chunks
    cdef int64_t buffer_rows = max(1, MAX_BUFFER_BYTES // (how.width * size))
    how.bag_size = n_ids // n_bags
    how.batch_bags = min(n_bags, buffer_rows, <int64_t>MAX_BATCH_BAGS)
    how.batch_ids = max(
        1, min(n_ids, <int64_t>MAX_BATCH_IDS, n_ids if how.in_place else buffer_rows)
    )
    how.buffer_size = max(
        max(how.batch_ids, how.batch_bags + 1, how.width) * 8 // size,
        how.width * max(how.batch_bags, 0 if how.in_place else how.batch_ids),
    )
    return how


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


cdef bint pool_bags(
    const integer[:] ids, const byte[:] weights, const int64_t[::1] starts, int64_t first, Tile out,
    real[:, :, ::1] buffers, int thread, const Pooling *how,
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
            failed = pool_batch(ids, weights, start, batch_starts, out, True, buffers, thread, how)
        else:
            failed = pool_long_bag(
                ids, weights, start, start + end, <real *>out.data, buffers, thread, how
            )
        first, out.data = first + out.n_rows, out.data + out.n_rows * out.stride
    return failed


cdef inline int64_t bag_start(
    const int64_t[::1] starts, int64_t bag, const Pooling *how
) noexcept nogil:
    return bag * how.bag_size if starts is None else starts[bag]


cdef bint pool_long_bag(
    const integer[:] ids, const byte[:] weights, int64_t start, int64_t end, real *out,
    real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    cdef int64_t *starts = <int64_t *>&buffers[thread, STARTS, 0]
    cdef double *total = <double *>&buffers[thread, TOTAL, 0]
    cdef real *partial = &buffers[thread, PARTIAL, 0]
    cdef Tile partials = dense_rows(partial, 0, how.width)
    cdef int64_t run = min(how.batch_ids, <int64_t>MAX_RUN), count = 0, n_ids, i, j
    for j in range(how.width):
        total[j] = 0
    while start < end:
        n_ids = min(end - start, how.batch_ids, run * how.batch_bags)
        partials.n_rows = ceil_div(n_ids, run)
        for i in range(partials.n_rows + 1):
            starts[i] = min(i * run, n_ids)
        if pool_batch(ids, weights, start, starts, partials, False, buffers, thread, how):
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


cdef inline bint pool_batch(
    const integer[:] all_ids, const byte[:] all_weights, int64_t first_id, int64_t *starts,
    Tile out, bint divides, real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    """Pool bags whose `starts` count from `first_id`. Afterwards, `starts` omits padding ids."""
    simd = simd_for(sizeof(real))
    cdef int64_t n_ids = starts[out.n_rows], n_kept = 0, i = 0, bag, id
    cdef int64_t *kept_ids = <int64_t *>&buffers[thread, IDS, 0]
    cdef const int64_t *ids = load_ids(all_ids, first_id, n_ids, kept_ids)
    cdef real *kept_weights = &buffers[thread, WEIGHTS, 0]
    cdef real *weights = NULL
    cdef real *divisors = NULL
    if all_weights is not None and n_ids:
        weights = <real *>read_tile(
            Strided(<char *>&all_weights[first_id], 0, all_weights.strides[0]),
            dtype_of(all_weights), dense_rows(kept_weights, 1, n_ids),
        ).data
    if how.valid.has_padding:
        for bag in range(out.n_rows):
            while i < starts[bag + 1]:
                kept_ids[n_kept] = id = read_once(&ids[i])
                if weights:
                    kept_weights[n_kept] = weights[i]
                n_kept += not is_padding(id, how.valid)
                i += 1
            starts[bag + 1] = n_kept
        ids, n_ids, weights = kept_ids, n_kept, kept_weights if weights else NULL

    cdef Rows rows = rows_in_place(&how.table)
    if not how.in_place:
        decoded = dense_rows(&buffers[thread, TABLE_ROWS, 0], n_ids, how.width)
        if simd.decode_rows(&how.table, ids, NULL, 0, decoded):
            return True
        for i in range(n_ids):
            kept_ids[i] = i
        ids = kept_ids
        rows = Rows(decoded.data, n_ids, how.width, decoded.stride, out.format, True, NULL)

    if how.mode == MAX:
        return simd.bag_max(rows, BagBatch(ids, starts, out.n_rows), out)
    if divides and how.mode != SUM:
        divisors = &buffers[thread, DIVISORS, 0]
        for bag in range(out.n_rows):
            divisors[bag] = divisor(starts[bag + 1] - starts[bag], how.mode)
    return simd.bag_sum(rows, BagBatch(ids, starts, out.n_rows), weights, divisors, out)


cdef inline double divisor(int64_t count, Mode mode) noexcept nogil:
    return 1 if not count or mode == SUM or mode == MAX else count if mode == MEAN else sqrt(count)
