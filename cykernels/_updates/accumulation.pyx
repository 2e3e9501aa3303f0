"""Adds each id's gradient straight into a copy of a small, narrow table.

For such a table and many ids, grouping them would cost more than the sums.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport computed_dtype
from cykernels._inputs.id_arrays cimport flat_ids
from cykernels._inputs.id_ranges cimport (
    MAX_BATCH_IDS, IdRange, id_range, integer, is_counted, is_padding, read_once,
)
from cykernels._inputs.views cimport matrix_view
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport zero
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport byte, load_rows
from cykernels._simd.api cimport CK_I32, Tile, real

from cykernels._inputs.arguments import FLOAT64
from cykernels._inputs.ids import padding_row

cdef enum:
    GROUPING_COST = 10  # Of one id, in float64 additions. Measured on widths of 1 to 16.
    IDS_PER_PART = 4096
    MAX_PARTS = 8


def accumulate(op, cnp.ndarray grad, bags, mode, int64_t n_rows, padding_idx):
    """Float64 sums of shape (parts, V, D), or None if it is quicker to group the ids."""
    cdef int64_t n_ids = bags.ids.size, width = grad.shape[grad.ndim - 1]
    cdef double size = <double>n_rows * width
    if mode is not None or not size or size + n_ids * width > GROUPING_COST * n_ids:
        return None
    cdef int64_t n_parts = n_ids // max(4 * n_rows * width, <int64_t>IDS_PER_PART)
    sums = empty((min(max(n_parts, 1), <int64_t>MAX_PARTS), n_rows, width), FLOAT64)
    ids, rows = flat_ids(bags.ids), matrix_view(grad)
    valid = id_range(n_rows, padding_row(op, padding_idx, n_rows))
    cdef bint wide = computed_dtype(op, "grad", grad.descr) is FLOAT64
    if ids.dtype.format == CK_I32 and wide:
        failed = accumulate_parts[int32_t, double](ids, rows, sums, valid, 0)
    elif ids.dtype.format == CK_I32:
        failed = accumulate_parts[int32_t, float](ids, rows, sums, valid, 0)
    elif wide:
        failed = accumulate_parts[int64_t, double](ids, rows, sums, valid, 0)
    else:
        failed = accumulate_parts[int64_t, float](ids, rows, sums, valid, 0)
    if failed:
        bags.report_bad_id(op, n_rows)
    return sums


cdef int accumulate_parts(
    const integer[:] ids, const byte[:, :] grad, double[:, :, ::1] sums, IdRange valid,
    real _working,
) except -1:
    """A task sums one part of the ids into its own sums[part]. Returns whether an id was bad."""
    cdef int64_t part, size = min(ids.shape[0], <int64_t>MAX_BATCH_IDS) * grad.shape[1]
    cdef Team team = start_team(ids.shape[0] * (1 + 0.5 * grad.shape[1]), sums.shape[0])
    cdef real[:, :, ::1] buffers = new_workspace(team.n_threads, 1, size, sizeof(real))
    cdef int failed = False
    for part in prange(sums.shape[0], nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        failed |= accumulate_part(ids, grad, sums, part, &buffers[enter_team(&team), 0, 0], valid)
    finish_team(team)
    return failed


cdef bint accumulate_part(
    const integer[:] ids, const byte[:, :] grad, double[:, :, ::1] sums, int64_t part,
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
