"""linear_cross_entropy and its gradients, for one block of tokens after another:

    logits       = x @ table.T + bias         by linear's kernel
    g            = the logits' gradient       by cross_entropy's, in their place
    x_grad       = g @ table
    weight_grad += g.T @ x
    bias_grad   += g.sum(0)

For the last three, the classes or the tokens, whichever are more, are cut into parts. A part gives
only a partial sum of `x_grad`, or of `weight_grad`, and those are added in a fixed order.
"""

from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uintptr_t

from cykernels._inputs.arguments cimport as_array, computed_dtype, require_broadcast
from cykernels._inputs.results cimport result_for
from cykernels._inputs.tables cimport is_quantized, row_bytes_of
from cykernels._runtime.arrays cimport copy_as, empty
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._kernels.linear_loss cimport LinearLoss, check_linear_loss
from cykernels._scoring.products cimport product_time
from cykernels._shared.tiles cimport ceil_div, dense_rows, read_tile, round_up
from cykernels._simd.api cimport CK_PANELS_BYTES, StoredTable, Strided, Tile, real, row_address

import numpy as np

from cykernels._inputs.arguments import FLOAT64
from cykernels._kernels.expand_grad import sum_rows
from cykernels._shared.axes import reduce_axes

cdef enum:
    # The parts decide the order of the sums, so their number must not depend on the threads.
    MAX_PARTS = 16
    MIN_PART_WORK = 20_000
    # One product takes so many tokens, classes and columns, or fewer.
    MAX_TOKENS = 256
    MAX_CLASSES = 240
    MAX_COLS = 1024
    COLS_UNIT = 256  # A whole number of any format's blocks.
    FEW = 64  # With so few classes or tokens, the memory sets the speed.

cdef enum:  # A thread's buffers.
    PANELS, DECODED, CLASS_IDS, CLASS_SUMS, N_BUFFERS

cdef struct Plan:
    StoredTable table
    int64_t n_token_parts, n_class_parts  # One of them is 1.
    int64_t max_tokens, max_classes
    bint adds  # Whether weight_grad holds the sums of earlier blocks.

cdef struct Span:
    int64_t first, end


def linear_cross_entropy_and_grad(queries, weight, labels, grad, bias, tuple loss_options):
    op = "linear_cross_entropy_and_grad"
    cdef LinearLoss job = check_linear_loss(op, queries, weight, labels, bias, loss_options)
    cdef object upstream = as_array(op, "grad", grad)
    computed_dtype(op, "grad", upstream.dtype)
    require_broadcast(op, "grad", upstream.shape, job.loss.shape)
    n_classes, width = job.table.stored.n_rows, job.table.stored.n_cols - job.table.is_padded
    x_grad = result_for(op, None, job.counted.shape + (width,), job.dtype)
    weight_grad = result_for(op, None, (n_classes, width), job.dtype)
    bias_grad = None if bias is None else result_for(op, None, (n_classes,), job.dtype)
    losses, total = empty((len(job.x),), job.dtype), 0.0
    if not len(job.x):
        for result in (x_grad, weight_grad) + (() if bias is None else (bias_grad,)):
            result.fill(0)
        return job.finish(total, losses), x_grad, weight_grad, bias_grad

    # The kernel needs a column, and leaves out the ignored tokens.
    is_whole = width and len(job.x) == job.counted.size
    counted_grad = x_grad.reshape(job.x.shape) if is_whole else empty(job.x.shape, job.dtype)
    table_grad = weight_grad if width else empty((n_classes, 1), job.dtype)
    upstream = for_each_token(upstream, job)
    total = find_gradients(job, upstream, losses, counted_grad, table_grad, bias_grad)
    if not is_whole:
        x_grad.fill(0)
        x_grad[job.counted] = counted_grad[:, :width]
    return job.finish(total, losses), x_grad, weight_grad, bias_grad


cdef for_each_token(upstream, LinearLoss job):
    """The gradient of each counted token's loss, given that of the result."""
    if upstream.ndim:
        return np.broadcast_to(copy_as(upstream, FLOAT64), job.counted.shape)[job.counted]
    cdef object shares = empty((len(job.x),), FLOAT64)
    shares.fill(<double>upstream / job.divisor())
    return shares


cdef double find_gradients(
    LinearLoss job, upstream, losses, x_grad, weight_grad, bias_grad
) except? -1:
    """Returns the sum of the losses."""
    cdef object logits = job.new_logits()
    cdef Plan plan = plan_parts(job.table.stored, len(logits), job.dtype.itemsize)
    cdef double total = 0
    weight_sums = partial_sums(weight_grad, plan.n_token_parts)
    bias_sums = None if bias_grad is None else np.zeros((plan.n_token_parts, len(bias_grad)))
    for first in range(0, len(x_grad), len(logits)):
        g = logits[:len(x_grad) - first]
        total += job.score_block(first, g, losses, upstream)
        x, block_grad = job.x[first:first + len(g)], x_grad[first:first + len(g)]
        x_sums = None  # The next can then have its memory.
        x_sums = partial_sums(block_grad, plan.n_class_parts)
        if job.dtype is FLOAT64:
            multiply_back[double](g, x, x_sums, weight_sums, bias_sums, &plan)
        else:
            multiply_back[float](g, x, x_sums, weight_sums, bias_sums, &plan)
        add_up(x_sums, block_grad)
        plan.adds = True
    add_up(weight_sums, weight_grad)
    if bias_grad is not None:
        reduce_axes(sum_rows, bias_sums, 1, True, bias_grad)
    return total


cdef Plan plan_parts(StoredTable table, int64_t n_tokens, int64_t size) noexcept:
    cdef Plan plan = Plan(table, 1, 1, MAX_TOKENS, MAX_CLASSES, False)
    # Each part costs a partial sum, and wide rows can be shared out by their columns instead.
    cdef double most = sqrt(max(n_tokens, table.n_rows)) / 4 / max(table.n_cols // COLS_UNIT, 1)
    most = min(most, work_of(n_tokens, &table, size) / MIN_PART_WORK, <double>MAX_PARTS)
    cdef int64_t *n_parts = &plan.n_token_parts if table.n_rows < n_tokens else &plan.n_class_parts
    while 2 * n_parts[0] <= most:
        n_parts[0] *= 2
    # The memory delivers whole rows fastest, so a product takes no more than it can pack whole.
    cdef int64_t whole_rows = CK_PANELS_BYTES // (round_up(min(table.n_cols, MAX_COLS), 64) * size)
    if table.n_rows <= FEW:
        plan.max_tokens = min(plan.max_tokens, whole_rows)
    if n_tokens <= FEW:
        plan.max_classes = min(plan.max_classes, whole_rows)
    return plan


cdef inline double work_of(int64_t n_tokens, const StoredTable *table, int64_t size) noexcept:
    """In nanoseconds. With very few tokens or classes, the memory sets the time."""
    return 2.0 * (n_tokens + 8) * (table.n_rows + 8) * product_time(table.n_cols, size)


cdef partial_sums(result, count):
    return result[None] if count == 1 else empty((count, *result.shape), result.dtype)


cdef add_up(sums, result):
    if len(sums) > 1:
        reduce_axes(sum_rows, sums, 1, sums.dtype is FLOAT64, result)


cdef int multiply_back(
    const real[:, :] g, const real[:, ::1] x, real[:, :, ::1] x_sums, real[:, :, ::1] weight_sums,
    double[:, ::1] bias_sums, const Plan *plan,
) except -1:
    """A task is some columns of a part. How the columns are cut changes no result."""
    cdef int64_t n_parts = plan.n_token_parts * plan.n_class_parts, width = x.shape[1], task, first
    cdef int64_t size = sizeof(real), most_tasks = n_parts * ceil_div(width, COLS_UNIT)
    cdef Team team = start_team(work_of(x.shape[0], &plan.table, size), most_tasks)
    cdef int64_t n_cols = ceil_div(width, ceil_div(2 * team.n_threads, n_parts))
    n_cols = min(round_up(n_cols, COLS_UNIT), <int64_t>MAX_COLS, width)
    cdef int64_t length = max(CK_PANELS_BYTES // size, min(plan.max_classes, g.shape[1]) * n_cols)
    cdef real[:, :, ::1] buffers = new_workspace(team.n_threads, N_BUFFERS, length, size)
    for task in prange(
        n_parts * ceil_div(width, n_cols), nogil=True, num_threads=team.n_threads,
        schedule="dynamic",
    ):
        thread, first = enter_team(&team), task // n_parts * n_cols
        multiply_task(
            g, x, x_sums, weight_sums, bias_sums, task % plan.n_token_parts,
            task % plan.n_class_parts, Span(first, min(first + n_cols, width)), buffers, thread,
            plan,
        )
    finish_team(team)
    return 0


cdef inline void multiply_task(
    const real[:, :] g, const real[:, ::1] x, real[:, :, ::1] x_sums, real[:, :, ::1] weight_sums,
    double[:, ::1] bias_sums, int64_t token_part, int64_t class_part, Span cols,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    """While it multiplies, it prefetches the rows of x and of the table that come next."""
    simd = simd_for(sizeof(real))
    cdef Span own_tokens = share_of(Span(0, g.shape[0]), token_part, plan.n_token_parts), tokens
    cdef Span own_classes = share_of(Span(0, g.shape[1]), class_part, plan.n_class_parts), classes
    cdef int64_t n_token_steps = ceil_div(own_tokens.end - own_tokens.first, plan.max_tokens), t
    cdef int64_t n_class_steps = ceil_div(own_classes.end - own_classes.first, plan.max_classes), c
    cdef int64_t stride = x.shape[1] * sizeof(real), n_bytes, i
    cdef bint prefetches = cols.end - cols.first == x.shape[1]
    cdef real *panels = &buffers[thread, PANELS, 0]
    cdef real *class_sums = &buffers[thread, CLASS_SUMS, 0]
    cdef Tile rows, block
    for c in range(n_class_steps):
        classes = share_of(own_classes, c, n_class_steps)
        rows = table_rows(&plan.table, classes, cols, buffers, thread)
        for t in range(n_token_steps):
            tokens = share_of(own_tokens, t, n_token_steps)
            block = tile_of(&g[0, 0], g.strides[0], tokens, classes)
            simd.multiply(
                block, rows, tile_of(&x_sums[class_part, 0, 0], stride, tokens, cols), c > 0,
                <uintptr_t>&x[tokens.first, 0], prefetches * (c == 0) * block.n_rows * stride,
                panels,
            )
            block.n_rows, block.n_cols, block.column_major = block.n_cols, block.n_rows, True
            n_bytes = prefetches * (t == 0) * rows.n_rows * row_bytes_of(&plan.table)
            simd.multiply(
                block, tile_of(&x[0, 0], stride, tokens, cols),
                tile_of(&weight_sums[token_part, 0, 0], stride, classes, cols), plan.adds or t > 0,
                <uintptr_t>row_address(&plan.table, classes.end), n_bytes, panels,
            )
            if bias_sums is not None and not cols.first:
                simd.row_sum(block, class_sums)
                for i in range(block.n_rows):
                    bias_sums[token_part, classes.first + i] += class_sums[i]


cdef inline Span share_of(Span whole, int64_t part, int64_t n_parts) noexcept nogil:
    cdef int64_t first = whole.first, length = whole.end - whole.first
    return Span(first + length * part // n_parts, first + length * (part + 1) // n_parts)


cdef inline Tile tile_of(const real *matrix, int64_t stride, Span rows, Span cols) noexcept nogil:
    cdef Tile tile = dense_rows(<real *>matrix, rows.end - rows.first, cols.end - cols.first)
    tile.data, tile.stride = <char *>(matrix + cols.first) + rows.first * stride, stride
    return tile


cdef inline Tile table_rows(
    const StoredTable *table, Span classes, Span cols, real[:, :, ::1] buffers, int thread
) noexcept nogil:
    """In place if they have the working type, or else decoded."""
    cdef int64_t *ids = <int64_t *>&buffers[thread, CLASS_IDS, 0]
    cdef int64_t count = classes.end - classes.first, i
    cdef Tile rows = dense_rows(&buffers[thread, DECODED, 0], count, cols.end - cols.first)
    cdef char *first = <char *>row_address(table, classes.first) + cols.first * table.col_stride
    if not (table.row_chunks or is_quantized(table.dtype.format)):
        return read_tile(Strided(first, table.row_stride, table.col_stride), &table.dtype, rows)
    for i in range(count):
        ids[i] = classes.first + i
    simd_for(sizeof(real)).decode_rows(table, ids, NULL, cols.first, rows)
    return rows
