# The maxima and the sums of exponentials of rows that are cut into chunks.
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team
from cykernels._shared.tiles cimport no_tile
from cykernels._shared.tiling cimport Region, Tiling, chunk_values, load, locate, stored, upcoming
from cykernels._simd.api cimport Tile, real


cdef enum:  # What reduce_long_rows() notes about each block.
    CHUNK_MAXIMA, CHUNK_SUMS, CHUNK_WEIGHTS, ROW_MAXIMA, ROW_SUMS, N_TOTALS


cdef inline void reduce_long_rows(
    const stored[:, :, :] x, real[:, :, ::1] totals, real[:, :, ::1] buffers,
    const Tiling *tiling, Team team,
) noexcept nogil:
    """Find the ROW_MAXIMA and the ROW_SUMS, less one, of each block. A task is a chunk."""
    cdef int64_t task, block, chunk
    cdef Region at
    for task in prange(
        tiling.n_blocks * tiling.n_chunks, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        block, chunk = task // tiling.n_chunks, task % tiling.n_chunks
        reduce_tile(
            x, tiling, block, chunk, &buffers[enter_team(&team), 0, 0],
            &totals[block, CHUNK_MAXIMA, chunk * tiling.tile_rows],
            &totals[block, CHUNK_SUMS, chunk * tiling.tile_rows],
        )
    for block in range(tiling.n_blocks):
        at = locate(tiling, block, 0)
        simd_for(sizeof(real)).merge_exp_sums_minus_one(
            chunk_values(&totals[block, CHUNK_MAXIMA, 0], tiling, at),
            chunk_values(&totals[block, CHUNK_SUMS, 0], tiling, at),
            chunk_values(&totals[block, CHUNK_WEIGHTS, 0], tiling, at),
            &totals[block, ROW_MAXIMA, 0], &totals[block, ROW_SUMS, 0],
        )


cdef inline void reduce_tile(
    const stored[:, :, :] x, const Tiling *tiling, int64_t block, int64_t chunk, real *buffer,
    real *maxima, real *sums,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Tile z = load(x, locate(tiling, block, chunk), buffer)
    simd.row_max(z, maxima)
    simd.row_exp_sum_minus_one(z, maxima, no_tile(), upcoming(x, tiling, block, chunk), sums)
