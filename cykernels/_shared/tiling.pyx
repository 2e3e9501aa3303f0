"""Chooses the size of the tiles. See tiling.pxd."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from cykernels._shared.tiles cimport MAX_TILE_BYTES, TILE_BYTES, ceil_div, dtype_of, round_up

cdef enum:
    UNIT = 16  # Tiles start at multiples of this, so of every target's lanes and of a cache line.
    MIN_COLUMN_MAJOR_ROWS = 8  # With fewer, most lanes would be idle.
    MAX_COLUMN_BYTES = 4096
    MAX_WHOLE_COLS = 128  # A column-major tile with more is cut into chunks.
    MIN_CHUNK_COLS = 32


cdef bint suits_column_major(const stored[:, :, :] x, int64_t short_row) noexcept:
    if x.shape[2] <= short_row:
        return True
    return x.strides[2] != dtype_of(x).itemsize and x.shape[1] >= MIN_COLUMN_MAJOR_ROWS and (
        llabs(x.strides[1]) < llabs(x.strides[2])
    )


cdef inline int64_t even_part(int64_t total, int64_t most) noexcept:
    """The size of equal parts of at most about `most`."""
    return total if total <= most else round_up(ceil_div(total, ceil_div(total, most)), UNIT)


cdef Tiling plan_tiles(
    const stored[:, :, :] x, int64_t size, bint column_major, int64_t max_row_bytes,
    int64_t min_column_bytes, bint is_read_once=False,
) noexcept:
    """Tiles that fit in L1 where they can, and hold whole rows where those fit in a tile.

    A row-major tile holds a whole row of up to `max_row_bytes`. A column-major tile has columns of
    at least `min_column_bytes`, since memory delivers long runs faster than short ones. A tile that
    `is_read_once` need not fit in L1, and gets the longest.
    """
    cdef int64_t n_rows = x.shape[1], n_cols = x.shape[2], tile_rows, tile_cols = n_cols
    cdef int64_t column_bytes, together
    if column_major:
        if is_read_once:
            min_column_bytes = MAX_COLUMN_BYTES
        elif n_cols > MAX_WHOLE_COLS:
            min_column_bytes = MAX_COLUMN_BYTES // 2
        tile_rows = min(max(TILE_BYTES // n_cols, min_column_bytes), MAX_COLUMN_BYTES) // size
        tile_rows = even_part(n_rows, tile_rows - tile_rows % UNIT)
        column_bytes = round_up(tile_rows * size, 64)
        if is_read_once:
            tile_cols = even_part(n_cols, max(MAX_TILE_BYTES // column_bytes, MAX_WHOLE_COLS))
        elif n_cols > MAX_WHOLE_COLS:
            # Each chunk leaves partial results, so longer rows get longer chunks.
            tile_cols = max(TILE_BYTES // column_bytes, MIN_CHUNK_COLS, <int64_t>sqrt(n_cols))
            tile_cols = even_part(n_cols, tile_cols)
    else:
        tile_rows = max(1, TILE_BYTES // round_up(n_cols * size, 32))
        tile_rows = min(n_rows, tile_rows - tile_rows % UNIT if tile_rows > UNIT else tile_rows)
        together = 1  # Rows that share cache lines are read together.
        if n_rows < MIN_COLUMN_MAJOR_ROWS and 0 < llabs(x.strides[1]) < llabs(x.strides[2]):
            tile_rows = together = n_rows
        if together * n_cols * size > max(max_row_bytes, TILE_BYTES):
            tile_cols = even_part(n_cols, TILE_BYTES // size // together)
    return cut_tiles(x.shape, x.strides, tile_rows, tile_cols, column_major)


cdef Tiling cut_tiles(
    const Py_ssize_t *shape, const Py_ssize_t *strides, int64_t tile_rows, int64_t tile_cols,
    bint column_major,
) noexcept:
    cdef Tiling tiling
    tiling.n_batches, tiling.n_rows, tiling.n_cols = shape[0], shape[1], shape[2]
    tiling.tile_rows, tiling.tile_cols, tiling.column_major = tile_rows, tile_cols, column_major
    tiling.tile_size = (
        round_up(tile_rows, UNIT) * tile_cols if column_major
        else tile_rows * round_up(tile_cols, UNIT)
    )
    tiling.blocks_per_batch = ceil_div(tiling.n_rows, tile_rows)
    tiling.n_blocks = tiling.n_batches * tiling.blocks_per_batch
    tiling.n_chunks = ceil_div(tiling.n_cols, tile_cols)
    tiling.batch_is_inner = shape[0] > 1 and llabs(strides[0]) < llabs(strides[1])
    # Rows that lie side by side need neither to be transposed nor to have their lanes folded.
    tiling.row_time = 0.25 if column_major and llabs(strides[1]) <= 8 else 2
    return tiling
