from cykernels._kernels.tiles cimport *


cdef enum:  # What reduce_long_rows() notes about each block.
    CHUNK_MAXIMA, CHUNK_SUMS, CHUNK_WEIGHTS, ROW_MAXIMA, ROW_SUMS, N_TOTALS

cdef void reduce_long_rows(
    const stored[:, :, :] x, real[:, :, ::1] totals, real[:, :, ::1] buffers,
    const Tiling *tiling, Team team,
) noexcept nogil
