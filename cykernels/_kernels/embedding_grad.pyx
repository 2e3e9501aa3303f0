"""The dense gradient of a lookup: out[id] = the sum of the gradient's rows for that id.

grouping.pyx has given each row of the table a bag of the gradient's rows, so this is
embedding_bag on the gradient, with zeros in the rows between. No addition is atomic.

For a narrow table with many ids, grouping costs more than the sums. accumulate() adds directly.
"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.embedding_bag cimport *
from cykernels._kernels.tiles cimport *


cdef inline void zero_rows(
    stored[:, :] out, int64_t first, int64_t last, bint stream
) noexcept nogil:
    if first < last:
        zero(&out[first, 0], (last - first) * out.strides[0], stream)


cdef inline void sum_task(
    const stored[:, :] grad, const int64_t[::1] rows, const int64_t[::1] starts,
    const int64_t[:] sources, const byte[:] factors, stored[:, :] out, int64_t task,
    int64_t n_tasks, bint stream, real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    # A task is an equal share of the work, so a long gap between two rows may span several.
    cdef int64_t row = first_row(starts, rows, out.shape[0], task, n_tasks)
    cdef int64_t end_row = first_row(starts, rows, out.shape[0], task + 1, n_tasks)
    cdef int64_t bag = bags_before(rows, row), end = bags_before(rows, end_row), i
    cdef Tile sums, one
    while bag < end:
        sums = dense_tile(
            &buffers[thread, POOLED, 0],
            Region(0, 0, 0, min(end - bag, how.batch_bags), how.width, False),
        )
        pool_bags(grad, sources, factors, starts, bag, sums, buffers, thread, how)
        one, i = sums, 0
        while i < sums.n_rows:
            zero_rows(out, row, rows[bag + i], stream)
            row, one.data, one.n_rows = rows[bag + i], sums.data + i * sums.stride, 1
            while i + one.n_rows < sums.n_rows and rows[bag + i + one.n_rows] == row + one.n_rows:
                one.n_rows += 1
            store_rows(one, out, row, stream)
            row, i = row + one.n_rows, i + one.n_rows
        bag += sums.n_rows
    zero_rows(out, row, end_row, stream)


cdef inline int64_t bags_before(const int64_t[::1] rows, int64_t row) noexcept nogil:
    cdef int64_t low = 0, high = rows.shape[0], middle
    while low < high:
        middle = (low + high) // 2
        if rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


cdef int64_t first_row(
    const int64_t[::1] starts, const int64_t[::1] rows, int64_t n_rows, int64_t task,
    int64_t n_tasks,
) noexcept nogil:
    """Cut the result into tasks that read and write equally many rows."""
    cdef double share = <double>(starts[rows.shape[0]] + n_rows) * task / n_tasks
    cdef int64_t low = 0, high = n_rows, middle
    while low < high and 0 < task < n_tasks:
        middle = (low + high) // 2
        if starts[bags_before(rows, middle)] + middle < share:
            low = middle + 1
        else:
            high = middle
    return high if task else 0


def embedding_grad(
    const stored[:, :] grad, const int64_t[::1] rows, const int64_t[::1] starts,
    const int64_t[:] sources, const byte[:] factors, stored[:, :] out, real _working=0,
):
    """A task is a range of the result's rows."""
    cdef int64_t n_ids = sources.shape[0], n_rows = out.shape[0]
    cdef Pooling how = plan_pooling(grad, 0, n_ids, rows.shape[0], sizeof(real))
    cdef bint stream = should_stream(n_rows * out.strides[0], n_ids * out.strides[0])
    cdef Team team = start_team(
        pooling_time(&how, n_ids) + copy_time(n_rows * out.strides[0]), n_rows
    )
    cdef int64_t task, n_tasks = ceil_div(n_rows, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        sum_task(grad, rows, starts, sources, factors, out, 0, 1, stream, buffers, 0, &how)
        return
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        sum_task(
            grad, rows, starts, sources, factors, out, task, n_tasks, stream, buffers, threadid(),
            &how,
        )
    finish_team(team)


cdef bint accumulate_part(
    const integer[:] ids, const stored[:, :] grad, double[:, :, ::1] sums, int64_t part,
    real *buffer, IdRange valid,
) noexcept nogil:
    cdef int64_t width = sums.shape[2], first = part * ids.shape[0] // sums.shape[0], i, j, id
    cdef int64_t end = (part + 1) * ids.shape[0] // sums.shape[0]
    cdef double *table = &sums[part, 0, 0]
    cdef const real *row
    cdef Tile rows
    zero(table, sums.shape[1] * width * sizeof(double), False)
    while first < end:
        rows = load_rows(grad, first, min(end - first, <int64_t>MAX_BATCH_IDS), buffer)
        for i in range(rows.n_rows):
            id, row = read_once(&ids[first + i]), <real *>(rows.data + i * rows.stride)
            if is_counted(id, valid):
                table[id * width] += row[0]
                for j in range(1, width):
                    table[id * width + j] += row[j]
            elif not is_padding(id, valid):
                return True
        first += rows.n_rows
    return False


def accumulate(
    const integer[:] ids, const stored[:, :] grad, double[:, :, ::1] sums, padding, real _working=0
):
    """A task sums one part of the ids into its own sums[part]. Returns whether an id was bad."""
    cdef IdRange valid = id_range(sums.shape[1], padding)
    cdef int64_t part, size = min(ids.shape[0], <int64_t>MAX_BATCH_IDS) * grad.shape[1]
    cdef Team team = start_team(ids.shape[0] * (1 + 0.5 * grad.shape[1]), sums.shape[0])
    cdef real[:, :, ::1] buffers = new_workspace(team.n_threads, 1, size, sizeof(real))
    cdef int failed = False
    for part in prange(sums.shape[0], nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        failed |= accumulate_part(ids, grad, sums, part, &buffers[threadid(), 0, 0], valid)
    finish_team(team)
    return failed
