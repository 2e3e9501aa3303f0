from cykernels._kernels.ids cimport *
from cykernels._kernels.tiles cimport *


cdef enum Mode:
    SUM, MEAN, SQRT, MAX

cdef enum:  # A thread's buffers. pool_bags() leaves the last two to its caller.
    IDS, STARTS, WEIGHTS, DIVISORS, TABLE_ROWS, PARTIAL, TOTAL, POOLED, TARGET_ROW, N_BUFFERS

cdef struct Pooling:
    IdRange valid
    Mode mode
    Format format  # Of the rows that the vector layer is given.
    bint in_place  # Whether those are the table's own.
    int64_t width, bag_size, batch_ids, batch_bags, buffer_size


cdef Pooling plan_pooling(
    const stored[:, :] table, int bits, int64_t n_ids, int64_t n_bags, int64_t size
) noexcept
cdef int64_t first_bag(const int64_t[::1] starts, int64_t task, int64_t n_tasks) noexcept nogil
cdef bint pool_bags(
    const stored[:, :] table, const integer[:] ids, const byte[:] weights,
    const int64_t[::1] starts, int64_t first, Tile out, real[:, :, ::1] buffers, int thread,
    const Pooling *how,
) noexcept nogil


cdef inline double pooling_time(const Pooling *how, int64_t n_rows) noexcept:
    """About how many nanoseconds it takes to read or write so many rows."""
    return n_rows * (2 + copy_time(4 * how.width))
