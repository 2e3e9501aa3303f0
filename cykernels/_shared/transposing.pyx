"""Tables whose rows are not contiguous, such as pandas' column-major ones.

Each id then costs a cache miss for every column. Where there are many ids, it is quicker to copy
the table to C order, a chunk of columns at a time.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport shape_of
from cykernels._inputs.tables cimport Table, describe, is_quantized
from cykernels._inputs.views cimport row_views
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport copy
from cykernels._runtime.threads cimport Team, copy_time, finish_team, start_team
from cykernels._shared.tiles cimport TILE_BYTES, byte, dtype_of
from cykernels._shared.tiling cimport Tiling, address, cut_tiles, locate, n_bytes

cdef enum:
    CHUNK_BYTES = 2 << 20
    CACHE_LINE = 64


cdef bint is_worth_transposing(Table table, int64_t n_ids) noexcept:
    """Whether a 2-D table's rows are scattered, and so many ids read a good part of them."""
    rows = &table.stored
    return rows.col_stride != rows.dtype.itemsize and 0 < rows.n_rows <= 4 * n_ids and (
        not is_quantized(rows.dtype.format)
    )


def column_chunks(Table table, cnp.ndarray result):
    """A slice of the columns for each chunk. No chunk is the whole table."""
    cdef int64_t width = table.stored.n_cols
    # A large result is written faster in wide chunks, and can afford them.
    cdef int64_t step = max(<int64_t>CHUNK_BYTES, cnp.PyArray_NBYTES(result) // 8)
    step = max(step // table.stored.n_rows, <int64_t>CACHE_LINE) // table.stored.dtype.itemsize
    step = max(1, min(step, (width + 1) // 2))
    return [slice(start, start + step) for start in range(0, width, step)]


cdef Table gradient_table(cnp.ndarray grad):
    """Rows are read in the order of their ids, so scattered ones would miss the cache each time."""
    cdef int64_t width = grad.shape[grad.ndim - 1]
    if llabs(grad.strides[grad.ndim - 1]) > CACHE_LINE and width > 1:
        grad = in_c_order(grad)
    return describe(grad if grad.ndim == 2 else grad.reshape(-1, width))


def in_c_order(cnp.ndarray array):
    """A copy of an array that is not empty, several times as fast as NumPy transposes."""
    result = empty(shape_of(array), array.descr)
    for source, out in row_views((array, result), (), (<uint64_t>1) << (array.ndim - 1)):
        copy_tiles(source, out)
    return result


cdef void copy_tiles(const byte[:, :, :] x, byte[:, :, :] out) noexcept:
    """A task is a block of rows."""
    cdef int64_t size = dtype_of(x).itemsize, block
    cdef int64_t n_rows = max(CACHE_LINE, 4 * TILE_BYTES // (x.shape[2] * size))
    cdef Tiling tiling = cut_tiles(x.shape, x.strides, n_rows, x.shape[2], False)
    cdef Team team = start_team(copy_time(n_bytes(x)), tiling.n_blocks)
    for block in prange(tiling.n_blocks, nogil=True, num_threads=team.n_threads, schedule="static"):
        at = locate(&tiling, block, 0)
        copy(address(out, at), address(x, at), at.n_rows, at.n_cols, size, False)
    finish_team(team)
