"""attention = softmax(query @ key.mT, scale, mask, causal) @ value

A task takes a block of queries through its keys a block at a time, with a running maximum and sum
(FlashAttention). A thread keeps its place in a `Cursor`, so that it can pause for Ctrl-C within a
task. If the keys are cut into parts, each task leaves a partial result, and those are merged last.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, exp, sqrt
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_flag, as_logit_mask, as_scale, computed_dtype, leading_shape, needs_float64,
)
from cykernels._inputs.heads cimport as_heads, attention_shape
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.views cimport (
    BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, flat_view, head_views, size_from_end, typed,
)
from cykernels._kernels.attention_tasks cimport MAX_LANES, Task, Tasks, plan_tasks
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.limits cimport limits
from cykernels._runtime.system cimport fetch_and_add, now
from cykernels._runtime.threads cimport Team, check_signals, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport (
    byte, dense_rows, dtype_of, no_tile, read_tile, round_up, use_in_place, write_tile,
)
from cykernels._shared.tiling cimport stored
from cykernels._simd.api cimport CK_BOOL, Attention, Masking, Strided, Tile, real

import numpy as np

from cykernels._inputs.arguments import FLOAT64
from cykernels._inputs.bags import as_starts

cdef enum:
    KEY_BLOCK = 128
    CLOCK_SPACING = 16  # Tasks can be tiny, so the clock is read that much less often than usual.
    RUN_WORK = 10_000  # Nanoseconds of tasks that a thread takes at a time.

cdef enum:  # A thread's buffers. STAGED is for the queries, then the keys, and last the result.
    CURSOR, STAGED, VALUES, MASK, VISIBLE
    QUERIES, MAXIMA, SUMS, TOTALS, SCORES, SPARE, FINITE_VALUES, N_BUFFERS

cdef struct Cursor:
    int64_t number, end_number  # Of the tasks that the thread has taken.
    bint is_started
    Task task  # Its `key` moves on.
    Attention state

cdef struct Plan:
    double scale  # Up to 1 it goes into the queries. A larger one could overflow them.
    double without_keys  # As in softmax, a row of -inf gives zeros only if something masks it.
    bint is_causal
    int64_t n_taken, run_length, deadline


def attention(queries, keys, values, offsets, any_mask, causal, scale, out):
    op, mask, starts = "attention", None, None
    cdef cnp.ndarray query = as_heads(op, "query", queries), key = as_heads(op, "key", keys)
    cdef cnp.ndarray value = as_heads(op, "value", values)
    shape, dtype = attention_shape(op, query, key, value), computed_dtype(op, "query", query.descr)
    n_queries, n_keys, width = size_from_end(query, 2), size_from_end(key, 2), size_from_end(key, 1)
    if offsets is not None:
        if n_queries != n_keys:
            raise ValueError(
                f"{op}: there are {n_queries} queries and {n_keys} keys; with offsets, each token "
                "must have one of each"
            )
        starts = typed(flat_view(as_starts(op, "offsets", offsets, n_keys, False, "tokens")))
    if any_mask is not None:
        mask = as_logit_mask(op, any_mask, shape[:len(shape) - 1] + (n_keys,))
    cdef Plan plan
    plan.is_causal = as_flag(op, "causal", causal)
    plan.scale = 1 / sqrt(max(width, 1)) if scale is None else as_scale(op, scale)
    plan.without_keys = 0 if plan.is_causal or mask is not None else NAN
    result = result_for(op, out, shape, dtype, (query, key, value, mask), True)
    if not n_keys or not cnp.PyArray_SIZE(result):
        result.fill(0)
        return deliver(result, out)
    if not width:  # A column of zeros gives the same scores, and the kernel needs one.
        query = np.broadcast_to(np.float32(0), leading_shape(query) + (1,))
        key = np.broadcast_to(np.float32(0), leading_shape(key) + (1,))

    for y, q, k, v, m in head_views((result, query, key, value, mask)):
        types = choose_types(dtype is FLOAT64 or needs_float64(plan.scale), q, k, v, y)
        if types == FLOATS:
            attend[float, float](q, k, v, m, starts, y, plan, 0)
        elif types == DOUBLES:
            attend[double, double](q, k, v, m, starts, y, plan, 0)
        elif types == BYTES_AS_FLOATS:
            attend[byte, float](q, k, v, m, starts, y, plan, 0)
        else:
            attend[byte, double](q, k, v, m, starts, y, plan, 0)
    return deliver(result, out)


cdef int attend(
    const stored[:, :, :, :] query, const stored[:, :, :, :] key, const stored[:, :, :, :] value,
    const byte[:, :, :, :] mask, const int64_t[::1] starts, stored[:, :, :, :] out, Plan plan,
    real _working,
) except -1:
    cdef Tasks tasks = plan_tasks(out.shape, key.shape, starts, plan.is_causal)
    cdef int64_t width = max(key.shape[3], value.shape[3]), n_keys = min(key.shape[2], KEY_BLOCK)
    # With few rows, reading the keys and values takes longer than the products.
    cdef double pair_time = (0.003 + 0.02 / tasks.max_rows) * sizeof(real) * (2 * width + 16)
    cdef double work = tasks.n_pairs * pair_time + 100 * tasks.count
    cdef Team team = start_team(work, tasks.count)
    cdef int64_t n_rows = round_up(tasks.max_rows, MAX_LANES)
    # Each buffer can hold the block's queries, keys or scores. That is also room for a Cursor.
    cdef int64_t length = max(n_rows, n_keys) * max(width + 2 * MAX_LANES, n_rows)
    cdef real[:, :, ::1] buffers, partials = None
    buffers = new_workspace(team.n_threads, N_BUFFERS, length, sizeof(real))
    if tasks.n_parts > 1:  # A row of the result, and then its maximum and its sum.
        partials = new_workspace(tasks.count, tasks.max_rows, value.shape[3] + 2, sizeof(real))
    cdef int thread, is_paused = True
    for thread in range(team.n_threads):
        start_cursor(buffers, thread, value.shape[3])
    plan.n_taken, plan.run_length = 0, 1 + <int64_t>(RUN_WORK * tasks.count / work)

    while is_paused:
        check_signals()
        is_paused, plan.deadline = False, now() + limits.time_slice
        if team.is_brief:
            is_paused = take_tasks(query, key, value, mask, out, partials, buffers, 0, tasks, &plan)
            continue
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            enter_team(&team)
            is_paused |= take_tasks(
                query, key, value, mask, out, partials, buffers, thread, tasks, &plan
            )
    finish_team(team)
    for first in range(0, 0 if partials is None else tasks.count, tasks.n_parts):
        merge_parts(partials, first, out, &buffers[0, STAGED, 0], tasks, &plan)
    return 0


cdef void start_cursor(real[:, :, ::1] buffers, int thread, int64_t value_width) noexcept:
    cdef Cursor *cursor = <Cursor *>&buffers[thread, CURSOR, 0]
    cursor.number, cursor.end_number, cursor.is_started = 0, 0, False
    cursor.state = Attention(
        0, value_width, &buffers[thread, QUERIES, 0], &buffers[thread, MAXIMA, 0],
        &buffers[thread, SUMS, 0], &buffers[thread, TOTALS, 0], &buffers[thread, SCORES, 0],
        &buffers[thread, SPARE, 0], &buffers[thread, FINITE_VALUES, 0],
    )


cdef bint take_tasks(
    const stored[:, :, :, :] query, const stored[:, :, :, :] key, const stored[:, :, :, :] value,
    const byte[:, :, :, :] mask, stored[:, :, :, :] out, real[:, :, ::1] partials,
    real[:, :, ::1] buffers, int thread, Tasks tasks, Plan *plan,
) noexcept nogil:
    """Work until no task is left, or it is time to pause. Returns whether it paused."""
    cdef Cursor *cursor = <Cursor *>&buffers[thread, CURSOR, 0]
    cdef Task *task = &cursor.task
    cdef real *staged = &buffers[thread, STAGED, 0]
    cdef double n_products = 0
    while True:
        if cursor.number == cursor.end_number:
            cursor.number = min(fetch_and_add(&plan.n_taken, plan.run_length), tasks.count)
            cursor.end_number = min(cursor.number + plan.run_length, tasks.count)
        if cursor.number == tasks.count:
            return False
        if not cursor.is_started:
            cursor.task, cursor.is_started = tasks.task_at(cursor.number), True
            queries = load_task_rows(query, task, 0, query.shape[3], staged)
            simd_for(sizeof(real)).start_attention(&cursor.state, queries, min(plan.scale, 1))
        while task.key < task.end_key:
            n_keys = min(KEY_BLOCK, task.end_key - task.key)
            attend_to_block(key, value, mask, n_keys, cursor, buffers, thread, plan)
            task.key += n_keys
            n_products += cursor.state.n_queries * n_keys * (key.shape[3] + value.shape[3])
            if n_products >= CLOCK_SPACING * limits.products_between_clocks:
                if now() >= plan.deadline:
                    return True
                n_products = 0
        if partials is None:
            finish_task(cursor, out, staged, plan)
        else:
            finish_part(cursor, partials)
        cursor.number, cursor.is_started = cursor.number + 1, False


cdef inline void attend_to_block(
    const stored[:, :, :, :] key, const stored[:, :, :, :] value, const byte[:, :, :, :] mask,
    int64_t n_keys, Cursor *cursor, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    """To the task's next `n_keys` keys, less those at either end that the mask drops."""
    simd = simd_for(sizeof(real))
    cdef const Task *task = &cursor.task
    cdef int64_t first = task.key, row
    cdef int64_t *n_visible = <int64_t *>&buffers[thread, VISIBLE, 0]
    cdef Masking masking = Masking(INFINITY, max(plan.scale, 1), no_tile(), False, NULL, 1, 0)
    if mask is not None:
        masking.mask = load_task_rows(mask, task, first, n_keys, &buffers[thread, MASK, 0])
        masking.mask_is_bool = dtype_of(mask).format == CK_BOOL
        first += simd.trim_mask(&masking)
        n_keys = masking.mask.n_cols
        if not n_keys:
            return
    if first + n_keys > task.visible_end:
        masking.n_visible, masking.first_col = n_visible, first
        for row in range(cursor.state.n_queries):
            n_visible[row] = task.visible_end + row % task.n_queries
    keys = read_tile(
        matrix_at(key, task.batch, task.key_head, first, 0), dtype_of(key),
        dense_rows(&buffers[thread, STAGED, 0], n_keys, key.shape[3]),
    )
    values = read_tile(
        matrix_at(value, task.batch, task.key_head, first, 0), dtype_of(value),
        dense_rows(&buffers[thread, VALUES, 0], n_keys, value.shape[3]),
    )
    simd.attend(&cursor.state, keys, values, &masking)


cdef inline void finish_task(
    const Cursor *cursor, stored[:, :, :, :] out, real *buffer, const Plan *plan
) noexcept nogil:
    cdef Tile y = dense_rows(buffer, cursor.state.n_queries, out.shape[3])
    if is_one_matrix(&cursor.task):
        use_in_place(&y, task_rows(out, &cursor.task, 0, 0), dtype_of(out))
    simd_for(sizeof(real)).finish_attention(&cursor.state, plan.without_keys, y)
    store_task_rows(y, out, &cursor.task)


cdef inline void finish_part(const Cursor *cursor, real[:, :, ::1] partials) noexcept nogil:
    cdef int64_t width = cursor.state.value_width, row
    cdef Tile y = dense_rows(&partials[cursor.number, 0, 0], cursor.state.n_queries, width)
    y.stride = partials.strides[1]
    simd_for(sizeof(real)).finish_attention(&cursor.state, 0, y)
    for row in range(y.n_rows):
        partials[cursor.number, row, width] = (<real *>cursor.state.maxima)[row]
        partials[cursor.number, row, width + 1] = (<real *>cursor.state.sums)[row]


cdef void merge_parts(
    real[:, :, ::1] partials, int64_t first, stored[:, :, :, :] out, real *buffer, Tasks tasks,
    const Plan *plan,
) noexcept:
    """Average the parts' results, and weight each by its sum of exp(score)."""
    cdef Task task = tasks.task_at(first)
    cdef int64_t width = out.shape[3], end = first + tasks.n_parts, row, part, col
    cdef real top, total, weight
    for row in range(task.n_heads * task.n_queries):
        top, total, merged = -INFINITY, 0, buffer + row * width
        for part in range(first, end):
            top = max(top, partials[part, row, width])
        for col in range(width):
            merged[col] = 0
        for part in range(first, end):
            weight = partials[part, row, width + 1]
            weight *= exp(partials[part, row, width] - top) if weight else 0
            total += weight
            for col in range(width):
                merged[col] += weight * partials[part, row, col]
        weight = 1 / total if total else plan.without_keys
        for col in range(width):
            merged[col] *= weight
    store_task_rows(dense_rows(buffer, task.n_heads * task.n_queries, width), out, &task)


# A task has a row for each of its queries, one head after another.

cdef inline Strided matrix_at(
    const stored[:, :, :, :] x, int64_t batch, int64_t head, int64_t row, int64_t col
) noexcept nogil:
    """An axis that `x` is broadcast along has a stride of 0, so any index will do there."""
    cdef const Py_ssize_t *strides = x.strides
    offset = batch * strides[0] + head * strides[1] + row * strides[2] + col * strides[3]
    return Strided(<char *>&x[0, 0, 0, 0] + offset, strides[2], strides[3])


cdef inline bint is_one_matrix(const Task *task) noexcept nogil:
    return task.n_heads == 1 or task.n_queries == 1


cdef inline Strided task_rows(
    const stored[:, :, :, :] x, const Task *task, int64_t head, int64_t col
) noexcept nogil:
    """The rows of one of a task's heads or, if it is one matrix, all its rows."""
    rows = matrix_at(x, task.batch, task.head + head, task.query, col)
    if task.n_queries == 1:
        rows.row_stride = x.strides[1]
    return rows


cdef inline Tile load_task_rows(
    const stored[:, :, :, :] x, const Task *task, int64_t col, int64_t n_cols, real *buffer
) noexcept nogil:
    cdef Tile tile = dense_rows(buffer, task.n_heads * task.n_queries, n_cols)
    cdef int64_t head
    rows = task_rows(x, task, 0, col)
    if not rows.row_stride and (task.n_heads == 1 or not x.strides[1]):  # As in a padding mask.
        tile.data = read_tile(rows, dtype_of(x), dense_rows(buffer, 1, n_cols)).data
        tile.stride = 0
    elif is_one_matrix(task):
        tile = read_tile(rows, dtype_of(x), tile)
    else:
        for head in range(task.n_heads):
            part = dense_rows(buffer + head * task.n_queries * n_cols, task.n_queries, n_cols)
            simd_for(sizeof(real)).pack(task_rows(x, task, head, col), dtype_of(x), part)
    return tile


cdef inline void store_task_rows(Tile y, stored[:, :, :, :] out, const Task *task) noexcept nogil:
    cdef int64_t head, n_matrices = 1 if is_one_matrix(task) else task.n_heads
    y.n_rows //= n_matrices
    for head in range(n_matrices):
        write_tile(y, task_rows(out, task, head, 0), dtype_of(out), False)
        y.data += y.n_rows * y.stride
