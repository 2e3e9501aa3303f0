"""embedding_bag: out[bag] = the sum, mean or maximum of table[id] over the bag's ids."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport computed_dtype
from cykernels._inputs.id_arrays cimport flat_ids
from cykernels._inputs.id_ranges cimport IdRange, id_range, integer
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.tables cimport Table, as_table, describe, is_quantized
from cykernels._inputs.views cimport View, flat_view, matrix_view, typed
from cykernels._runtime.threads cimport (
    Team, enter_team, finish_team, should_stream, start_team,
)
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.transposing cimport is_worth_transposing
from cykernels._shared.pooling cimport (
    N_BUFFERS, POOLED, Mode, Pooling, first_bag, plan_pooling, pool_bags, pooling_time,
)
from cykernels._shared.tiles cimport byte, ceil_div, dtype_of, output_rows, store_rows
from cykernels._simd.api cimport CK_I32, Tile, real

from cykernels._inputs.arguments import FLOAT64, requested_dtype
from cykernels._inputs.bags import MODES, as_bags, joined
from cykernels._inputs.ids import padding_row
from cykernels._shared.transposing import column_chunks, in_c_order


def embedding_bag(ids, weight, offsets, mode, weights, mask, padding_idx, include_last, dtype, out):
    op = "embedding_bag"
    table = as_table(op, "weight", weight)
    own_dtype, n_rows = computed_dtype(op, "weight", table.dtype), table.stored.n_rows
    cdef list parts = as_bags(op, ids, offsets, include_last, mode, weights, mask, n_rows)
    if len(parts) > 1 and is_worth_transposing(table, sum([bags.ids.size for bags in parts])):
        parts = [joined(parts)]  # Or the table would be copied again for each chunk.
    valid = id_range(n_rows, padding_row(op, padding_idx, n_rows))
    wanted = own_dtype if dtype is None else requested_dtype(op, dtype)
    shape = sum([bags.number for bags in parts]), table.stored.n_cols
    inputs = (*table.arrays(), parts[0].weights, *[bags.ids for bags in parts])
    result = result_for(op, out, shape, wanted, inputs)
    if result is out or not result.size:
        for bags in parts:
            bags.check_ids(op, n_rows)
    cdef bint wide = own_dtype is FLOAT64 or (
        wanted is FLOAT64 and not is_quantized(table.stored.dtype.format)
    )
    cdef Mode kind = MODES.index(mode)
    end = 0
    for bags in parts:
        start, end = end, end + bags.number
        pooled = result if len(parts) == 1 else result[start:end]
        if pooled.size and pool(
            table, bags.ids, bags.starts, bags.weights, valid, kind, wide, pooled
        ):
            bags.report_bad_id(op, n_rows)
    return deliver(result, out)


cdef bint pool(
    Table table, cnp.ndarray ids, bag_starts, id_weights, IdRange valid, Mode mode, bint wide,
    cnp.ndarray result,
) except -1:
    """Fill `result`, which is not empty, with a row for each bag. Returns whether an id was bad."""
    cdef View numbers = flat_ids(ids), starts = typed(flat_view(bag_starts)), out
    cdef View weights = flat_view(id_weights)
    cdef bint transposes = is_worth_transposing(table, numbers.shape[0])
    cdef Pooling how
    for columns in column_chunks(table, result) if transposes else [None]:
        chunk = describe(in_c_order(table.data[:, columns])) if transposes else table
        out = matrix_view(result[:, columns] if transposes else result)
        how = plan_pooling(chunk.stored, numbers.shape[0], out.shape[0], 8 if wide else 4)
        how.valid, how.mode = valid, mode
        if numbers.dtype.format == CK_I32 and wide:
            failed = pool_all[int32_t, double](numbers, starts, weights, out, &how, 0)
        elif numbers.dtype.format == CK_I32:
            failed = pool_all[int32_t, float](numbers, starts, weights, out, &how, 0)
        elif wide:
            failed = pool_all[int64_t, double](numbers, starts, weights, out, &how, 0)
        else:
            failed = pool_all[int64_t, float](numbers, starts, weights, out, &how, 0)
        if failed:
            return True
    return False


cdef int pool_all(
    const integer[:] ids, const int64_t[::1] starts, const byte[:] weights, byte[:, :] out,
    const Pooling *how, real _working,
) except -1:
    """A task is a range of bags. Without `starts` they are equally long."""
    cdef int64_t n_ids = ids.shape[0], n_bags = out.shape[0]
    cdef bint stream = should_stream(n_bags * how.width * dtype_of(out).itemsize, 0)
    cdef Team team = start_team(pooling_time(how, n_ids + n_bags), n_bags)
    cdef int64_t task, n_tasks = ceil_div(n_bags, team.chunksize)
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, how.buffer_size, sizeof(real))
    if team.is_brief:
        return pool_task(ids, weights, starts, out, 0, 1, stream, buffers, 0, how)
    cdef int failed = False
    for task in prange(n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        failed |= pool_task(
            ids, weights, starts, out, task, n_tasks, stream, buffers, enter_team(&team), how
        )
    finish_team(team)
    return failed


cdef inline bint pool_task(
    const integer[:] ids, const byte[:] weights, const int64_t[::1] starts, byte[:, :] out,
    int64_t task, int64_t n_tasks, bint stream, real[:, :, ::1] buffers, int thread,
    const Pooling *how,
) noexcept nogil:
    cdef int64_t bag = task * out.shape[0] // n_tasks, end = (task + 1) * out.shape[0] // n_tasks
    cdef Tile pooled
    if starts is not None:
        bag, end = first_bag(starts, task, n_tasks), first_bag(starts, task + 1, n_tasks)
    while bag < end:
        pooled = output_rows(
            out, bag, min(end - bag, how.batch_bags), &buffers[thread, POOLED, 0], stream
        )
        if pool_bags(ids, weights, starts, bag, pooled, buffers, thread, how):
            return True
        store_rows(pooled, out, bag, stream)
        bag += pooled.n_rows
    return False
