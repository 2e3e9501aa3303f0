"""quantize: a table's rows to 8 or 4 bits a value."""

from cython.parallel cimport prange, threadid

from cykernels._kernels.tiles cimport *


def quantize(const stored[:, :] table, int bits, byte[:, ::1] out, byte[::1] refused):
    """A task is a row. `refused` marks those that the format cannot hold."""
    cdef int64_t row, n_rows = table.shape[0], width = table.shape[1]
    cdef Team team = start_team(n_rows * (30 + 0.5 * width), n_rows)
    cdef float[:, :, ::1] buffers = new_workspace(team.n_threads, 1, width, 4)
    for row in prange(
        n_rows, nogil=True, num_threads=team.n_threads, schedule="dynamic", chunksize=team.chunksize
    ):
        own_mode = swap_float_mode(team.float_mode)
        refused[row] = quantize_row(
            <float *>load_rows(table, row, 1, &buffers[threadid(), 0, 0]).data, width,
            CK_Q8 if bits == 8 else CK_Q4, <char *>&out[row, 0],
        )
        swap_float_mode(own_mode)
    finish_team(team)
