"""The update of a table in place: table[id] += scale * the sum of the gradient's rows for that id.

`_updates/updating.pyx` does that, unless it is quicker to accumulate the sums of all the rows.
"""

from cython.parallel cimport prange
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport as_number, computed_dtype, needs_float64
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.tables cimport as_matrix
from cykernels._inputs.views cimport matrix_view
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport byte, ceil_div, dense_rows
from cykernels._simd.api cimport CK_ADD, Selection, Rule
from cykernels._updates.locks cimport lock_array
from cykernels._updates.updating cimport apply_rule, as_table_gradient, as_updatable, update_rows

from cykernels._inputs.arguments import FLOAT64
from cykernels._inputs.bags import Bags, as_bags, joined
from cykernels._inputs.tensors import note_update
from cykernels._updates.accumulation import accumulate

cdef enum:
    BATCH_ROWS = 256  # Of accumulated sums.

cdef enum:  # A thread's buffers for those.
    STEPS, CHANGED_ROWS, ONE_ROW, N_STEP_BUFFERS


def embedding_update(weight, grad, ids, padding_idx, scale):
    op = "embedding_update"
    table = as_updatable(op, weight, True)
    update(op, weight, table, grad, Bags(as_ids(op, "ids", ids), None), None, padding_idx, scale)


def embedding_bag_update(
    weight, grad, ids, offsets, scale, mode, weights, mask, padding_idx, include_last
):
    op = "embedding_bag_update"
    table = as_updatable(op, weight, False)
    bags = joined(as_bags(op, ids, offsets, include_last, mode, weights, mask, len(table)))
    update(op, weight, table, grad, bags, mode, padding_idx, scale)


cdef update(op, owner, table, grad, bags, mode, padding_idx, any_scale):
    """`table` is an array on the memory of `owner`, which is what the caller passed."""
    grad = as_table_gradient(op, table, grad, bags, mode)
    cdef double scale = as_number(op, "scale", any_scale)
    if not isfinite(scale):
        raise ValueError(f"{op}: scale is {scale}; it must be finite")
    matrix = as_matrix(table) if table.size else None
    parts = None if matrix is None else accumulate(op, grad, bags, mode, len(table), padding_idx)
    if parts is not None:
        with lock_array(table):
            note_update(owner)
            update_from_parts(parts, scale, matrix_view(matrix))
        return
    cdef Rule rule = adding(scale)
    cdef bint wide = computed_dtype(op, "grad", grad.dtype) is FLOAT64
    wide = wide or table.itemsize == 8 or needs_float64(scale)
    update_rows(op, owner, table, grad, bags, mode, padding_idx, &rule, wide)


cdef inline Rule adding(double scale) noexcept nogil:
    cdef Rule rule
    rule.kind, rule.scale, rule.means, rule.squares = CK_ADD, scale, NULL, NULL
    return rule


cdef int update_from_parts(const double[:, :, ::1] parts, double scale, byte[:, :] table) except -1:
    """From what accumulate() gave. A task is a batch of rows."""
    cdef int64_t row, n_rows = table.shape[0], width = table.shape[1]
    cdef Team team = start_team(1.0 * parts.shape[0] * n_rows * width, ceil_div(n_rows, BATCH_ROWS))
    cdef double[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_STEP_BUFFERS, BATCH_ROWS * width, 8)
    for row in prange(
        0, n_rows, <int64_t>BATCH_ROWS, nogil=True, num_threads=team.n_threads, schedule="static"
    ):
        update_batch(parts, scale, table, row, buffers, enter_team(&team))
    finish_team(team)
    return 0


cdef inline void update_batch(
    const double[:, :, ::1] parts, double scale, byte[:, :] table, int64_t first,
    double[:, :, ::1] buffers, int thread,
) noexcept nogil:
    """A row without a gradient is not written, so its page stays clean."""
    cdef int64_t *rows = <int64_t *>&buffers[thread, CHANGED_ROWS, 0]
    cdef double *steps = &buffers[thread, STEPS, 0]
    cdef int64_t width = table.shape[1], count = 0, row, col, part
    cdef double total
    cdef bint changes
    for row in range(first, min(first + BATCH_ROWS, table.shape[0])):
        changes = False
        for col in range(width):
            total = parts[0, row, col]
            for part in range(1, parts.shape[0]):
                total += parts[part, row, col]
            steps[count * width + col] = scale * total if total else -0.0  # It changes no zero.
            changes |= total != 0
        rows[count] = row  # Kept only if it changes, which no branch could predict.
        count += changes
    cdef Rule rule = adding(1)
    apply_rule(
        &rule, dense_rows(steps, count, width), Selection(rows, 0, 1, count), False, table,
        &buffers[thread, ONE_ROW, 0],
    )
