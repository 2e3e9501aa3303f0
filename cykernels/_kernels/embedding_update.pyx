"""The update of a table in place: table[id] += scale * the sum of the gradient's rows for that id.

grouping.pyx has given each row of the table a bag of the gradient's rows, so one thread alone
changes a row.
"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.embedding_bag cimport *
from cykernels._kernels.tiles cimport *


cdef inline void add_to_table(
    Tile sums, double scale, const int64_t *rows, stored[:, :] table, real *buffer
) noexcept nogil:
    cdef int64_t n_rows = sums.n_rows, first = 0, i
    cdef Tile row
    if output_rows(table, 0, 1, buffer, False).data != <char *>buffer:  # It can be used in place.
        add_to_rows(sums, scale, rows, <char *>&table[0, 0], table.strides[0])
        return
    sums.n_rows = 1
    for i in range(n_rows):
        row = load_rows(table, rows[i], 1, buffer)
        add_to_rows(sums, scale, &first, row.data, 0)
        store_rows(row, table, rows[i], False)
        sums.data += sums.stride


cdef inline void update_task(
    const stored[:, :] grad, const int64_t[::1] rows, const int64_t[::1] starts,
    const int64_t[:] sources, const byte[:] factors, double scale, stored[:, :] table, int64_t task,
    int64_t n_tasks, real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    cdef int64_t bag = first_bag(starts, task, n_tasks), end = first_bag(starts, task + 1, n_tasks)
    cdef Tile sums
    while bag < end:
        sums = dense_tile(
            &buffers[thread, POOLED, 0],
            Region(0, 0, 0, min(end - bag, how.batch_bags), how.width, False),
        )
        pool_bags(grad, sources, factors, starts, bag, sums, buffers, thread, how)
        add_to_table(sums, scale, &rows[bag], table, &buffers[thread, TARGET_ROW, 0])
        bag += sums.n_rows


def embedding_update(
    const stored[:, :] grad, const int64_t[::1] rows, const int64_t[::1] starts,
    const int64_t[:] sources, const byte[:] factors, stored[:, :] table, double scale,
    real _working=0,
):
    """A task is a range of `rows`."""
    cdef int64_t n_ids = sources.shape[0], n_rows = rows.shape[0]
    cdef Pooling how = plan_pooling(grad, 0, n_ids, n_rows, sizeof(real))
    cdef Team team = start_team(pooling_time(&how, n_ids + 2 * n_rows), n_rows)
    cdef int64_t task, n_tasks = ceil_div(n_rows, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        update_task(grad, rows, starts, sources, factors, scale, table, 0, 1, buffers, 0, &how)
        return
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        own_mode = swap_float_mode(team.float_mode)
        update_task(
            grad, rows, starts, sources, factors, scale, table, task, n_tasks, buffers, threadid(),
            &how,
        )
        swap_float_mode(own_mode)
    finish_team(team)


cdef inline void add_rows(
    const double[:, :, ::1] sums, double scale, stored[:, :] table, int64_t first, int64_t count,
    real *buffer,
) noexcept nogil:
    """An element without a gradient is not written: it keeps its bits, and its page stays clean."""
    cdef int64_t width = table.shape[1], row, col, part
    cdef Tile values
    cdef double total
    cdef real *places[2]  # The first takes the unwanted writes, which no branch could predict.
    for row in range(first, first + count):
        values.data = NULL
        for col in range(width):
            total = sums[0, row, col]
            for part in range(1, sums.shape[0]):
                total += sums[part, row, col]
            if stored is real:
                places = [buffer, &table[row, col]]
                places[total != 0][0] = table[row, col] + scale * total
            elif total != 0:
                values = values if values.data else load_rows(table, row, 1, buffer)
                (<real *>values.data)[col] += scale * total
        if values.data:
            store_rows(values, table, row, False)


def add_accumulated(
    const double[:, :, ::1] sums, double scale, stored[:, :] table, real _working=0
):
    """Update a table from what embedding_grad's accumulate() gave. A task is a range of rows."""
    cdef int64_t row, n_rows = table.shape[0], width = table.shape[1]
    cdef Team team = start_team(1.0 * sums.shape[0] * n_rows * width, n_rows)
    cdef real[:, :, ::1] buffers = new_workspace(team.n_threads, 1, width, sizeof(real))
    if team.is_brief:
        add_rows(sums, scale, table, 0, n_rows, &buffers[0, 0, 0])
        return
    for row in prange(
        0, n_rows, team.chunksize, nogil=True, num_threads=team.n_threads, schedule="static"
    ):
        own_mode = swap_float_mode(team.float_mode)
        add_rows(
            sums, scale, table, row, min(team.chunksize, n_rows - row), &buffers[threadid(), 0, 0]
        )
        swap_float_mode(own_mode)
    finish_team(team)
