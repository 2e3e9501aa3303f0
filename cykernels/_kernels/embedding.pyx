"""embedding: out[i] = table[ids[i]], or zeros for the padding id.

Rows are copied as bytes, so the table may have any dtype.
"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.ids cimport *
from cykernels._kernels.tiles cimport *

cdef enum:
    LOOKAHEAD = 128  # So many ids past the end of a task are read, to prefetch their rows.
    NARROW_ROW_BYTES = 256
    MAX_UNPREFETCHED_BYTES = 4 << 20  # Copies do not wait for each other, which hides L3.

cdef enum:  # A thread's buffers.
    IDS, ROWS, N_BUFFERS

cdef struct Plan:
    IdRange valid
    int64_t task_ids
    bint stream, buffered, in_cache


cdef inline bint gather_contiguous_rows(
    const byte[:, :, :] table, const int64_t *ids, int64_t count, int64_t n_known, Strided dst,
    const Plan *plan,
) noexcept nogil:
    cdef int64_t row_bytes = table.shape[1] * table.shape[2]
    cdef Table rows = Table(
        <char *>&table[0, 0, 0], table.shape[0], table.strides[0], CK_OPAQUE,
        plan.in_cache,
    )
    return gather_rows(
        rows, row_bytes, ids, count, n_known,
        &plan.valid.padding if plan.valid.has_padding else NULL,
        dst, plan.stream and not plan.buffered,
    )


cdef inline bint gather_strided_rows(
    const byte[:, :, :] table, const int64_t *ids, int64_t count, Strided dst, const Plan *plan
) noexcept nogil:
    cdef int64_t width = table.shape[1], itemsize = table.shape[2], i, id
    for i in range(count):
        id = read_once(&ids[i])
        if is_padding(id, plan.valid):
            zero(dst.data + i * dst.row_stride, width * itemsize, False)
        elif in_range(id, plan.valid):
            copy(
                Strided(dst.data + i * dst.row_stride, 0, itemsize),
                Strided(<char *>&table[id, 0, 0], 0, table.strides[1]), 1, width, itemsize, False,
            )
        else:
            return True
    return False


cdef inline bint embed_task(
    const integer[:] all_ids, const byte[:, :, :] table, byte[:, :] out, int64_t task,
    int64_t[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    """Returns whether an id was bad."""
    cdef int64_t first = task * plan.task_ids, count = min(plan.task_ids, out.shape[0] - first)
    cdef int64_t n_known = min(count + LOOKAHEAD, out.shape[0] - first)
    cdef const int64_t *ids = load_ids(
        all_ids, first, n_known, NULL if buffers is None else &buffers[thread, IDS, 0]
    )
    cdef Strided result = Strided(<char *>&out[first, 0], out.strides[0], 1), dst = result
    if plan.buffered:
        dst = Strided(<char *>&buffers[thread, ROWS, 0], out.shape[1], 1)
    cdef bint failed
    if table.strides[1] == table.shape[2] and table.shape[0]:
        failed = gather_contiguous_rows(table, ids, count, n_known, dst, plan)
    else:
        failed = gather_strided_rows(table, ids, count, dst, plan)
    if plan.buffered:
        copy(result, dst, count, out.shape[1], 1, True)
    return failed


def embedding(const integer[:] ids, const byte[:, :, :] table, byte[:, :] out, padding):
    """Returns whether an id was bad.

    The table's last axis is an element's bytes, and that of `out` a contiguous row's.
    """
    cdef int64_t n_ids = out.shape[0], row_bytes = out.shape[1], task
    cdef Plan plan
    plan.valid = id_range(table.shape[0], padding)
    plan.in_cache = table.shape[0] * row_bytes <= MAX_UNPREFETCHED_BYTES
    # Narrow rows wait for their addresses, and leave the memory's bandwidth to the stores.
    plan.stream = should_stream(
        n_ids * row_bytes, n_ids * row_bytes if row_bytes > NARROW_ROW_BYTES else 0
    )
    plan.buffered = plan.stream and not streams_well(&out[0, 0], out.strides[0], row_bytes)
    cdef int64_t task_bytes = TILE_BYTES if plan.buffered else 4 * TILE_BYTES
    plan.task_ids = min(max(1, task_bytes // row_bytes), <int64_t>MAX_BATCH_IDS)
    cdef int64_t n_tasks = ceil_div(n_ids, plan.task_ids)
    cdef double row_time = (1 + copy_time(row_bytes)) * (1 if plan.in_cache else 2)
    cdef Team team = start_team(n_ids * row_time, n_tasks)
    cdef int64_t[:, :, ::1] buffers = None
    if plan.buffered or integer is int32_t or ids.strides[0] != 8:
        buffers = new_workspace(team.n_threads, N_BUFFERS, MAX_BATCH_IDS + LOOKAHEAD, 8, True)
    cdef int failed = False
    if team.is_brief:
        for task in range(n_tasks):
            failed |= embed_task(ids, table, out, task, buffers, 0, &plan)
        return failed
    for task in prange(
        n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        failed |= embed_task(ids, table, out, task, buffers, threadid(), &plan)
    finish_team(team)
    return failed
