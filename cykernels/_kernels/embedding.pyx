"""embedding: out[i] = table[ids[i]], or zeros for the padding id.

Rows are copied as bytes, so the table may have any dtype. Those of a quantised table, and those
that change their dtype, are decoded.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport movable, native_float, shape_of
from cykernels._inputs.devices cimport for_checks, gpu_module, gpu_of, to_gpu
from cykernels._inputs.id_arrays cimport as_ids, as_int64, flat_ids
from cykernels._inputs.id_ranges cimport (
    MAX_BATCH_IDS, IdRange, id_range, in_range, integer, is_padding, load_ids, padding_of,
    read_once,
)
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.tables cimport Table, as_matrix, as_table, describe
from cykernels._inputs.views cimport View, matrix_view
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport copy, simd_for, tuning, zero
from cykernels._runtime.threads cimport (
    Team, copy_time, enter_team, finish_team, should_stream, start_team,
)
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.transposing cimport is_worth_transposing
from cykernels._shared.tiles cimport TILE_BYTES, byte, ceil_div, output_rows, store_rows
from cykernels._simd.api cimport (
    CK_I32, CK_OPAQUE, Rows, StoredTable, Strided, Tile, real, row_address, streams_well,
)

import numpy as np

from cykernels._inputs.arguments import FLOAT_NAMES, requested_dtype
from cykernels._inputs.id_arrays import check_ids, report_bad_id
from cykernels._inputs.ids import padding_row
from cykernels._shared.transposing import column_chunks, in_c_order

cdef enum:
    LOOKAHEAD = 128  # So many ids past the end of a task are read, to prefetch their rows.
    NARROW_ROW_BYTES = 256
    MAX_UNPREFETCHED_BYTES = 4 << 20  # Copies do not wait for each other, which hides L3.
    MISS_TIME = 16  # Nanoseconds that a prefetched row from beyond the cache adds, at most.
    MAX_DECODED_ROWS = 512  # In a task.
    MIN_TASKS = 4

cdef enum:  # A thread's buffers.
    IDS, ROWS, N_BUFFERS

cdef struct Plan:
    StoredTable table
    IdRange valid
    Team team
    int64_t row_bytes, task_ids, n_tasks  # The bytes are those of a row of the result.
    bint stream, buffered, in_cache


def embedding(ids, weight, padding_idx, dtype, out):
    op, gpu = "embedding", gpu_of(weight)
    table = as_table(op, "weight", for_checks(op, "weight", weight, gpu), True)
    padding = None if padding_idx is None else padding_row(op, padding_idx, table.stored.n_rows)
    numbers = as_ids(op, "ids", for_checks(op, "ids", ids, gpu))
    if gpu is not None:
        dtype = None if dtype is None else converted_dtype(op, table.dtype, dtype)
        ids, weight = to_gpu(op, ids, numbers, gpu), to_gpu(op, weight, table.data, gpu)
        return gpu_module(op, op).embedding(op, ids, shape_of(numbers), weight, padding, dtype, out)
    return embed(op, numbers, shape_of(numbers), table, padding, dtype, out)


cdef embed(op, cnp.ndarray ids, tuple shape, Table table, padding, dtype, out):
    """The result has `shape`, and then the shape of a row."""
    cdef cnp.ndarray data = table.data
    cdef int64_t n_rows = table.stored.n_rows
    stored_dtype = movable(op, "weight", table.dtype)
    dtype = stored_dtype if dtype is None else converted_dtype(op, stored_dtype, dtype)
    shape += (table.stored.n_cols,) if data.ndim == 2 else shape_of(data)[1:]
    result = result_for(op, out, shape, dtype, () if out is None else (ids, *table.arrays()))
    if result is out or not cnp.PyArray_NBYTES(result) or not n_rows:
        check_ids(op, "ids", ids, n_rows, padding)
    if cnp.PyArray_NBYTES(result) and read_rows(ids, table, id_range(n_rows, padding), result):
        report_bad_id(op, "ids", ids, n_rows, padding)
    return deliver(result, out)


cdef cnp.dtype converted_dtype(op, cnp.dtype own, dtype):
    wanted = requested_dtype(op, dtype)
    if native_float(own) is None:
        raise TypeError(f"{op}: weight has dtype {own}; with dtype, it must be {FLOAT_NAMES}")
    return own if wanted == native_float(own) else wanted


cdef bint read_rows(cnp.ndarray ids, Table table, IdRange valid, cnp.ndarray result) except -1:
    """Fill `result` from a table of any rank. This and the rest return whether an id was bad."""
    if table.data.ndim != 2:
        matrix = as_matrix(table.data)
        if matrix is None:
            return read_slices(ids, table.data, valid, result)
        table, result = describe(matrix), result.reshape(-1, matrix.shape[1])
    if not is_worth_transposing(table, cnp.PyArray_SIZE(ids)):
        return read_matrix(ids, table, valid, result)
    result = result.reshape(-1, table.stored.n_cols)
    for columns in column_chunks(table, result):
        chunk = describe(in_c_order(table.data[:, columns]))
        if read_matrix(ids, chunk, valid, result[:, columns]):
            return True
    return False


cdef bint read_slices(
    cnp.ndarray ids, cnp.ndarray data, IdRange valid, cnp.ndarray result
) except -1:
    """Look up each slice along a row's shortest axis, since a reshape would copy the table."""
    axis = min([(data.shape[i], i) for i in range(1, data.ndim)])[1]
    places = np.moveaxis(result, axis - data.ndim, 0)
    part = empty(places.shape[1:], result.descr)
    for source, place in zip(np.moveaxis(data, axis, 0), places):
        if read_rows(ids, describe(source), valid, part):
            return True
        place[...] = part
    return False


cdef bint read_matrix(cnp.ndarray ids, Table table, IdRange valid, cnp.ndarray result) except -1:
    cdef Plan plan
    cdef View numbers = flat_ids(ids), out = matrix_view(result)
    plan.table, plan.valid = table.stored, valid
    plan.row_bytes = out.shape[1] * out.dtype.itemsize
    cdef bint is_int32 = numbers.dtype.format == CK_I32
    if cnp.PyArray_TYPE(result) == cnp.PyArray_TYPE(table.data):
        plan_copies(&plan, out)
        # Making the memoryviews would take longer than copying a few rows.
        if plan.team.is_brief and not is_int32 and numbers.strides[0] == 8:
            dst = Strided(out.data, out.strides[0], 1)
            return gather(<int64_t *>numbers.data, out.shape[0], out.shape[0], dst, &plan)
        if is_int32:
            return copy_rows[int32_t](numbers, out, &plan)
        return copy_rows[int64_t](numbers, out, &plan)
    if is_int32:
        numbers = flat_ids(as_int64(ids))
    if plan.table.dtype.itemsize == 8:
        return convert_rows[double](numbers, out, &plan, 0)
    return convert_rows[float](numbers, out, &plan, 0)


cdef void plan_copies(Plan *plan, View out) noexcept:
    cdef int64_t n_ids = out.shape[0], row_bytes = plan.row_bytes
    cdef bint is_narrow = row_bytes <= NARROW_ROW_BYTES
    plan.in_cache = plan.table.n_rows * row_bytes <= MAX_UNPREFETCHED_BYTES
    # Narrow rows wait for their addresses, and leave the memory's bandwidth to the stores.
    cdef int64_t n_read = 0 if is_narrow else min(n_ids, plan.table.n_rows) * row_bytes
    plan.stream = should_stream(n_ids * row_bytes, n_read)
    plan.buffered = plan.stream and not streams_well(out.data, out.strides[0], row_bytes)
    if tuning.avoid_buffering:
        plan.stream, plan.buffered = plan.stream and not is_narrow, False
    cdef int64_t task_bytes = TILE_BYTES if plan.buffered else 4 * TILE_BYTES
    plan.task_ids = min(max(1, task_bytes // row_bytes), <int64_t>MAX_BATCH_IDS)
    plan.n_tasks = ceil_div(n_ids, plan.task_ids)
    cdef double row_time = 1 + copy_time(row_bytes)
    row_time += 0 if plan.in_cache else min(row_time, <double>MISS_TIME)
    plan.team = start_team(n_ids * row_time, plan.n_tasks)


cdef int copy_rows(const integer[:] ids, byte[:, :] out, const Plan *plan) except -1:
    """A task is a run of ids."""
    cdef int64_t[:, :, ::1] buffers = new_workspace(
        plan.team.n_threads, N_BUFFERS, MAX_BATCH_IDS + LOOKAHEAD, 8, True
    )
    cdef int64_t task
    cdef int failed = False
    if plan.team.is_brief:
        for task in range(plan.n_tasks):
            failed |= copy_task(ids, out, task, buffers, 0, plan)
        return failed
    for task in prange(
        plan.n_tasks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
        chunksize=plan.team.chunksize,
    ):
        failed |= copy_task(ids, out, task, buffers, threadid(), plan)
    finish_team(plan.team)
    return failed


cdef inline bint copy_task(
    const integer[:] all_ids, byte[:, :] out, int64_t task, int64_t[:, :, ::1] buffers, int thread,
    const Plan *plan,
) noexcept nogil:
    cdef int64_t first = task * plan.task_ids, count = min(plan.task_ids, out.shape[0] - first)
    cdef int64_t n_known = min(count + LOOKAHEAD, out.shape[0] - first)
    cdef const int64_t *ids = load_ids(all_ids, first, n_known, &buffers[thread, IDS, 0])
    cdef Strided result = Strided(<char *>&out[first, 0], out.strides[0], 1)
    if not plan.buffered:
        return gather(ids, count, n_known, result, plan)
    cdef Strided buffer = Strided(<char *>&buffers[thread, ROWS, 0], plan.row_bytes, 1)
    cdef bint failed = gather(ids, count, n_known, buffer, plan)
    copy(result, buffer, count, plan.row_bytes, 1, True)
    return failed


cdef inline bint gather(
    const int64_t *ids, int64_t count, int64_t n_known, Strided dst, const Plan *plan
) noexcept nogil:
    """Copy the rows of the first `count` ids, and prefetch those of the first `n_known`."""
    cdef const StoredTable *table = &plan.table
    cdef int64_t size = table.dtype.itemsize, i, id
    if table.col_stride == size and not table.row_chunks:
        return simd_for(4).gather_rows(
            Rows(table.data, table.n_rows, 0, table.row_stride, CK_OPAQUE, plan.in_cache, NULL),
            plan.row_bytes, ids, count, n_known, padding_of(&plan.valid), dst,
            plan.stream and not plan.buffered,
        )
    for i in range(count):
        id, row = read_once(&ids[i]), Strided(dst.data + i * dst.row_stride, 0, size)
        if is_padding(id, plan.valid):
            zero(row.data, plan.row_bytes, False)
        elif in_range(id, plan.valid):
            source = Strided(<char *>row_address(table, id), 0, table.col_stride)
            copy(row, source, 1, table.n_cols, size, False)
        else:
            return True
    return False


cdef int convert_rows(const int64_t[:] ids, byte[:, :] out, Plan *plan, real _working) except -1:
    """A task is a run of ids, whose rows pass through the working type."""
    cdef int64_t n_ids = out.shape[0], width = out.shape[1], size = sizeof(real), task
    plan.task_ids = max(1, 8 * TILE_BYTES // (width * size))
    plan.task_ids = min(plan.task_ids, <int64_t>MAX_DECODED_ROWS, ceil_div(n_ids, MIN_TASKS))
    plan.stream = should_stream(n_ids * plan.row_bytes, 0)
    cdef double work = 2 * n_ids * (2 + copy_time(4 * width))
    cdef Team team = start_team(work, ceil_div(n_ids, plan.task_ids))
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, plan.task_ids * max(width, 2), size)
    cdef int failed = False
    if team.is_brief:
        for task in range(ceil_div(n_ids, plan.task_ids)):
            failed |= convert_task(ids, out, task, buffers, 0, plan)
        return failed
    for task in prange(
        ceil_div(n_ids, plan.task_ids), nogil=True, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        failed |= convert_task(ids, out, task, buffers, enter_team(&team), plan)
    finish_team(team)
    return failed


cdef inline bint convert_task(
    const int64_t[:] all_ids, byte[:, :] out, int64_t task, real[:, :, ::1] buffers, int thread,
    const Plan *plan,
) noexcept nogil:
    cdef int64_t first = task * plan.task_ids, count = min(plan.task_ids, out.shape[0] - first)
    cdef const int64_t *ids = load_ids(all_ids, first, count, <int64_t *>&buffers[thread, IDS, 0])
    cdef Tile rows = output_rows(out, first, count, &buffers[thread, ROWS, 0], plan.stream)
    if simd_for(sizeof(real)).decode_rows(&plan.table, ids, padding_of(&plan.valid), 0, rows):
        return True
    store_rows(rows, out, first, plan.stream)
    return False
