"""The dense gradient of a lookup: out[id] = the sum of the gradient's rows for that id.

grouping.pyx has given each row of the table a bag of the gradient's rows, so this is
embedding_bag on the gradient, with zeros in the rows between. No addition is atomic.

For a narrow table with many ids, grouping costs more than the sums. accumulate() adds directly.
"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.embedding_bag cimport *
from cykernels._kernels.tiles cimport *

cdef enum:
    NARROW_ROW_BYTES = 512  # Such rows cost less to write twice than to store one by one.
    MIN_STREAMED_RUN = 2048  # Bytes of zeros between two narrow rows, on average.


cdef inline void zero_rows(
    stored[:, :] out, int64_t first, int64_t last, bint stream
) noexcept nogil:
    if first < last:
        zero(&out[first, 0], (last - first) * out.strides[0], stream)


cdef inline void write_rows(
    Tile sums, const int64_t *rows, int64_t row, stored[:, :] out, bint stream
) noexcept nogil:
    """Write each sum to its row, and zeros to the other rows from `row` on."""
    cdef Tile run = sums
    cdef int64_t i = 0
    if stored is not byte and not stream and out.strides[0] <= NARROW_ROW_BYTES:
        zero_rows(out, row, rows[sums.n_rows - 1] + 1, False)
        add_to_rows(sums, 1, rows, <char *>&out[0, 0], out.strides[0])
        return
    while i < sums.n_rows:
        zero_rows(out, row, rows[i], stream)
        row, run.data, run.n_rows = rows[i], sums.data + i * sums.stride, 1
        while i + run.n_rows < sums.n_rows and rows[i + run.n_rows] == row + run.n_rows:
            run.n_rows += 1
        store_rows(run, out, row, stream)
        row, i = row + run.n_rows, i + run.n_rows


cdef inline void sum_task(
    const stored[:, :] grad, const int64_t[::1] rows, const int64_t[::1] starts,
    const int64_t[:] sources, const byte[:] factors, stored[:, :] out, int64_t task,
    int64_t n_tasks, bint stream, real[:, :, ::1] buffers, int thread, const Pooling *how,
) noexcept nogil:
    # A task is an equal share of the work, so a long gap between two rows may span several.
    cdef int64_t row = first_row(starts, rows, out.shape[0], task, n_tasks)
    cdef int64_t end_row = first_row(starts, rows, out.shape[0], task + 1, n_tasks)
    cdef int64_t bag = bags_before(rows, row), end = bags_before(rows, end_row)
    cdef Tile sums
    while bag < end:
        sums = dense_tile(
            &buffers[thread, POOLED, 0],
            Region(0, 0, 0, min(end - bag, how.batch_bags), how.width, False),
        )
        pool_bags(grad, sources, factors, starts, bag, sums, buffers, thread, how)
        write_rows(sums, &rows[bag], row, out, stream)
        bag += sums.n_rows
        row = rows[bag - 1] + 1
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
    cdef int64_t row_bytes = out.strides[0]
    cdef bint has_long_runs = row_bytes > NARROW_ROW_BYTES or (
        n_rows * row_bytes >= MIN_STREAMED_RUN * rows.shape[0]
    )
    cdef bint stream = has_long_runs and should_stream(n_rows * row_bytes, n_ids * row_bytes)
    cdef Team team = start_team(pooling_time(&how, n_ids) + copy_time(n_rows * row_bytes), n_rows)
    cdef int64_t task, n_tasks = ceil_div(n_rows, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        sum_task(grad, rows, starts, sources, factors, out, 0, 1, stream, buffers, 0, &how)
        return
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        own_mode = swap_float_mode(team.float_mode)
        sum_task(
            grad, rows, starts, sources, factors, out, task, n_tasks, stream, buffers, threadid(),
            &how,
        )
        swap_float_mode(own_mode)
    finish_team(team)


cdef inline bint add_by_id(
    const integer[:] ids, int64_t first, const real *row, Tile rows, int64_t width, double *table,
    IdRange valid,
) noexcept nogil:
    cdef int64_t i, j, id
    for i in range(first, first + rows.n_rows):
        id = read_once(&ids[i])
        if is_counted(id, valid):
            for j in range(width):
                table[id * width + j] += row[j]
        elif not is_padding(id, valid):
            return True
        row = <real *>(<char *>row + rows.stride)
    return False


cdef bint accumulate_part(
    const integer[:] ids, const stored[:, :] grad, double[:, :, ::1] sums, int64_t part,
    real *buffer, IdRange valid,
) noexcept nogil:
    cdef int64_t width = sums.shape[2], first = part * ids.shape[0] // sums.shape[0]
    cdef int64_t end = (part + 1) * ids.shape[0] // sums.shape[0]
    cdef double *table = &sums[part, 0, 0]
    cdef Tile rows
    zero(table, sums.shape[1] * width * sizeof(double), False)
    while first < end:
        rows = load_rows(grad, first, min(end - first, <int64_t>MAX_BATCH_IDS), buffer)
        if (  # A constant width leaves no inner loop.
            add_by_id(ids, first, <real *>rows.data, rows, 1, table, valid) if width == 1
            else add_by_id(ids, first, <real *>rows.data, rows, width, table, valid)
        ):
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
        own_mode = swap_float_mode(team.float_mode)
        failed |= accumulate_part(ids, grad, sums, part, &buffers[threadid(), 0, 0], valid)
        swap_float_mode(own_mode)
    finish_team(team)
    return failed
