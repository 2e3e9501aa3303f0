# How a kernel that works along rows cuts its arrays into tiles.
#
# It sees an array as (batch, row, column). A task is a `Region`: a block of rows, or one chunk of
# their columns if they are long. Along a leading axis, and for very short rows, tiles are
# column-major. Each row then has one lane of the CPU's vectors.
from libc.stdint cimport int64_t

from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport (
    TILE_BYTES, byte, dense_rows, dtype_of, read_tile, round_up, use_in_place, write_tile,
)
from cykernels._simd.api cimport CK_F32, CK_F64, Strided, Tile, real, streams_well


ctypedef fused stored:
    float
    double
    byte  # For any other dtype, or a mix of dtypes. x[i, j] is then an element's first byte.

cdef enum:
    MIN_COLUMN_BYTES = 512  # Memory delivers shorter runs slowly.
    TILE_TIME = 100  # Nanoseconds to set one up.

# Rows up to these lengths are worth transposing, which costs more than a sum and less than exp.
# Measured on lengths of 3 to 49, with AVX2 and AVX-512.
cdef enum:
    SHORT_ROW_FOR_SUM = 4
    SHORT_ROW_FOR_EXP = 12
    SHORT_ROW_FOR_REDUCTION = 20  # Of float32, by exp. No result has to be transposed back.

cdef struct Region:
    int64_t batch, row, col, n_rows, n_cols
    bint column_major

cdef struct Tiling:  # It depends on shape and strides alone, so no result depends on the threads.
    int64_t n_batches, n_rows, n_cols
    int64_t tile_rows, tile_cols, tile_size
    int64_t n_blocks, blocks_per_batch, n_chunks
    bint column_major, batch_is_inner
    double row_time  # Nanoseconds that a row takes, besides those of its elements.

cdef bint suits_column_major(const stored[:, :, :] x, int64_t short_row) noexcept
# `size` is that of the working type.
cdef Tiling plan_tiles(
    const stored[:, :, :] x, int64_t size, bint column_major, int64_t max_row_bytes,
    int64_t min_column_bytes, bint is_read_once=*,
) noexcept
cdef Tiling cut_tiles(
    const Py_ssize_t *shape, const Py_ssize_t *strides, int64_t tile_rows, int64_t tile_cols,
    bint column_major,
) noexcept


cdef inline int64_t n_bytes(const stored[:, :, :] x) noexcept:
    return x.shape[0] * x.shape[1] * x.shape[2] * dtype_of(x).itemsize


cdef inline Tiling plan_reduction(const stored[:, :, :] x, int64_t size) noexcept:
    """Rows are cut up only if they overflow the cache, or are too few for the threads."""
    cdef int64_t max_row_bytes = TILE_BYTES * (64 if x.shape[0] * x.shape[1] >= 8 else 2)
    cdef int64_t short_row = SHORT_ROW_FOR_REDUCTION if stored is float else SHORT_ROW_FOR_EXP
    return plan_tiles(x, size, suits_column_major(x, short_row), max_row_bytes, MIN_COLUMN_BYTES)


cdef inline Team team_for(const Tiling *tiling, double element_time) noexcept:
    """The threads for all the tiles, at about `element_time` nanoseconds an element."""
    return start_team(
        (element_time * tiling.n_cols + tiling.row_time) * tiling.n_rows * tiling.n_batches
        + TILE_TIME * tiling.n_blocks,
        tiling.n_blocks * tiling.n_chunks,
    )


cdef inline Region locate(const Tiling *tiling, int64_t block, int64_t chunk) noexcept nogil:
    cdef int64_t batch = 0, col = chunk * tiling.tile_cols
    if tiling.batch_is_inner:
        batch, block = block % tiling.n_batches, block // tiling.n_batches
    elif tiling.n_batches > 1:
        batch, block = block // tiling.blocks_per_batch, block % tiling.blocks_per_batch
    return Region(
        batch, block * tiling.tile_rows, col,
        min(tiling.tile_rows, tiling.n_rows - block * tiling.tile_rows),
        min(tiling.tile_cols, tiling.n_cols - col), tiling.column_major,
    )


cdef inline Strided address(const stored[:, :, :] x, Region at) noexcept nogil:
    if x.shape[2] == 1:  # It may be broadcast along the row.
        return Strided(<char *>&x[at.batch, at.row, 0], x.strides[1], 0)
    return Strided(<char *>&x[at.batch, at.row, at.col], x.strides[1], x.strides[2])


cdef inline Strided upcoming(
    const stored[:, :, :] x, const Tiling *tiling, int64_t block, int64_t chunk
) noexcept nogil:
    """Where the tile after this one lies, for prefetching."""
    if chunk + 1 < tiling.n_chunks:
        return address(x, locate(tiling, block, chunk + 1))
    return address(x, locate(tiling, min(block + 1, tiling.n_blocks - 1), 0))


cdef inline Tile dense_tile(real *buffer, Region at) noexcept nogil:
    return Tile(
        <char *>buffer, at.n_rows, at.n_cols,
        sizeof(real) * (at.n_rows if at.column_major else at.n_cols),
        CK_F64 if real is double else CK_F32, at.column_major, False,
    )


cdef inline Tile buffer_tile(real *buffer, Region at) noexcept nogil:
    """A tile for intermediate values. It is padded, so that no two rows share a cache line."""
    cdef Tile tile = dense_tile(buffer, at)
    tile.stride = round_up(tile.stride, 64)
    return tile


cdef inline new_totals(const Tiling *tiling, int64_t n_blocks, int64_t n_kinds, int64_t size):
    """Room for `n_kinds` values for each row and chunk, of so many blocks."""
    return new_workspace(n_blocks, n_kinds, tiling.n_chunks * tiling.tile_rows, size)


cdef inline Tile chunk_values(real *values, const Tiling *tiling, Region at) noexcept nogil:
    """As a tile, a value for each row and chunk, kept at values[chunk * tile_rows + row]."""
    cdef Tile tile = buffer_tile(values, at)
    tile.n_cols, tile.stride = tiling.n_chunks, tiling.tile_rows * sizeof(real)
    tile.column_major = at.column_major or tiling.tile_rows > 1
    return tile


cdef inline void add_chunks(
    real *chunk_sums, const Tiling *tiling, int64_t block, real *sums
) noexcept nogil:
    simd_for(sizeof(real)).row_sum(chunk_values(chunk_sums, tiling, locate(tiling, block, 0)), sums)


cdef inline Tile load(const stored[:, :, :] x, Region at, real *buffer) noexcept nogil:
    """A region's values in the working type."""
    return read_tile(address(x, at), dtype_of(x), dense_tile(buffer, at))


cdef inline Tile output_tile(
    stored[:, :, :] out, Region at, real *buffer, bint stream
) noexcept nogil:
    """Where to compute a region of the result. Pass it to store() afterwards."""
    cdef Tile buffered = dense_tile(buffer, at), tile = buffered
    if not use_in_place(&tile, address(out, at), dtype_of(out)):
        return buffered
    cdef int64_t n_runs = tile.n_cols if tile.column_major else tile.n_rows
    tile.stream = stream and streams_well(
        tile.data, tile.stride if n_runs > 1 else 0, buffered.stride
    )
    # Short rows that adjoin are best streamed from the buffer, as one run.
    return buffered if stream and not tile.stream and tile.stride == buffered.stride else tile


cdef inline void store(Tile tile, stored[:, :, :] out, Region at, bint stream) noexcept nogil:
    write_tile(tile, address(out, at), dtype_of(out), stream)


cdef inline real *row_values(byte[:, :] out, Region at, real *buffer) noexcept nogil:
    """Where to compute one value for each of a region's rows. Pass it to store_row_values()."""
    cdef Tile tile = dense_rows(buffer, 1, at.n_rows)
    use_in_place(&tile, Strided(<char *>&out[at.batch, at.row], 0, out.strides[1]), dtype_of(out))
    return <real *>tile.data


cdef inline void store_row_values(real *values, byte[:, :] out, Region at) noexcept nogil:
    """Write one value for each of a region's rows."""
    cdef Strided dst = Strided(<char *>&out[at.batch, at.row], 0, out.strides[1])
    write_tile(dense_rows(values, 1, at.n_rows), dst, dtype_of(out), False)
