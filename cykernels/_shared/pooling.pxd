from libc.stdint cimport int64_t

from cykernels._inputs.id_ranges cimport IdRange, integer
from cykernels._runtime.threads cimport copy_time
from cykernels._shared.tiles cimport byte, dense_rows
from cykernels._simd.api cimport StoredTable, Tile, real


cdef enum Mode:
    SUM, MEAN, SQRT, MAX

cdef enum:  # A thread's buffers. pool_bags() leaves the last two to its caller.
    IDS, STARTS, WEIGHTS, DIVISORS, TABLE_ROWS, PARTIAL, TOTAL, POOLED, TARGET_ROW, N_BUFFERS

cdef struct Pooling:
    IdRange valid
    Mode mode
    StoredTable table
    bint in_place  # Otherwise each batch's rows are decoded into a buffer.
    int64_t width, bag_size, batch_ids, batch_bags, buffer_size

cdef Pooling plan_pooling(StoredTable table, int64_t n_ids, int64_t n_bags, int64_t size) noexcept
cdef int64_t first_bag(const int64_t[::1] starts, int64_t task, int64_t n_tasks) noexcept nogil
cdef bint pool_bags(
    const integer[:] ids, const byte[:] weights, const int64_t[::1] starts, int64_t first, Tile out,
    real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil


cdef inline double pooling_time(const Pooling *how, int64_t n_rows) noexcept:
    """About how many nanoseconds it takes to read or write so many rows."""
    return n_rows * (2 + copy_time(4 * how.width))


cdef inline Tile sum_groups(
    const int64_t[::1] starts, const int64_t[:] sources, const byte[:] factors, int64_t first,
    int64_t end, real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    """The summed gradients of a batch of group_ids()'s groups, from `first` up to at most `end`."""
    sums = dense_rows(&buffers[thread, POOLED, 0], min(end - first, how.batch_bags), how.width)
    pool_bags(sources, factors, starts, first, sums, buffers, thread, how)
    return sums
