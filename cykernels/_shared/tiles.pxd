# How a kernel reads and writes its arrays.
#
# A `Tile` is a small matrix of the working type. It is the array's own memory if that is laid out
# suitably. Otherwise (strided, unaligned, byte-swapped, or another dtype) it is a copy in a buffer.
#
# A last parameter `real _working` is there only so that Cython specialises a function for the
# working type.
from libc.stdint cimport int64_t, uint8_t, uintptr_t

from cykernels._runtime.dispatch cimport simd_for
from cykernels._simd.api cimport (
    CK_F32, CK_F64, CK_I32, CK_OPAQUE, Dtype, Format, Strided, Tile, real,
)


ctypedef uint8_t byte

cdef extern from * nogil:
    """
    #define dtype_of(array) ((const ck_dtype *)(array).memview->view.internal)
    #define prefetch(address) __builtin_prefetch((const void *)(address), 0, 2)
    """
    const Dtype *dtype_of(...)  # Of a memoryview that was made by _inputs/views.pyx.
    void prefetch(uintptr_t address)

cdef enum:
    TILE_BYTES = 16 << 10  # A few tiles fit in L1.
    MAX_TILE_BYTES = 256 << 10  # One fits in L2.


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline int64_t round_up(int64_t a, int64_t unit) noexcept nogil:
    return ceil_div(a, unit) * unit


cdef inline void prefetch_span(uintptr_t start, int64_t n_bytes) noexcept nogil:
    cdef int64_t offset
    for offset in range(0, n_bytes, 64):
        prefetch(start + offset)


cdef inline Tile dense_rows(real *buffer, int64_t n_rows, int64_t n_cols) noexcept nogil:
    cdef Format format = CK_F64 if real is double else CK_F32
    return Tile(<char *>buffer, n_rows, n_cols, n_cols * sizeof(real), format, False, False)


cdef inline Tile no_tile() noexcept nogil:
    return Tile(NULL, 0, 0, 0, CK_OPAQUE, False, False)


cdef inline real *element(real *data, Tile tile, int64_t row, int64_t col) noexcept nogil:
    """Where an element lies, in a tile whose `data` is given with its type."""
    if tile.column_major:
        return <real *>(<char *>data + col * tile.stride) + row
    return <real *>(<char *>data + row * tile.stride) + col


cdef inline bint use_in_place(Tile *tile, Strided array, const Dtype *dtype) noexcept nogil:
    """Point the tile at the array, if that holds what the tile would."""
    cdef bint by_columns = tile.column_major
    if dtype.format != tile.format or dtype.swapped or not dtype.aligned or (
        (array.row_stride if by_columns else array.col_stride) != dtype.itemsize
        and (tile.n_rows if by_columns else tile.n_cols) > 1
    ):
        return False
    tile.data, tile.stride = array.data, array.col_stride if by_columns else array.row_stride
    return True


cdef inline Tile read_tile(Strided src, const Dtype *dtype, Tile buffer) noexcept nogil:
    if not use_in_place(&buffer, src, dtype):
        simd_for(4 if buffer.format in (CK_F32, CK_I32) else 8).pack(src, dtype, buffer)
    return buffer


cdef inline void write_tile(Tile tile, Strided dst, const Dtype *dtype, bint stream) noexcept nogil:
    if tile.data != dst.data:
        simd_for(4 if tile.format == CK_F32 else 8).unpack(tile, dst, dtype, stream)


cdef inline Tile load_rows(
    const byte[:, :] x, int64_t row, int64_t n_rows, real *buffer
) noexcept nogil:
    """Some rows' values in the working type."""
    return read_tile(
        Strided(<char *>&x[row, 0], x.strides[0], x.strides[1]), dtype_of(x),
        dense_rows(buffer, n_rows, x.shape[1]),
    )


cdef inline Tile output_rows(
    byte[:, :] out, int64_t row, int64_t n_rows, real *buffer, bint stream
) noexcept nogil:
    """Where to compute some rows, for store_rows(). A result that streams uses `buffer`."""
    cdef Tile tile = dense_rows(buffer, n_rows, out.shape[1])
    if not stream:
        use_in_place(
            &tile, Strided(<char *>&out[row, 0], out.strides[0], out.strides[1]), dtype_of(out)
        )
    return tile


cdef inline void store_rows(Tile tile, byte[:, :] out, int64_t row, bint stream) noexcept nogil:
    cdef Strided dst = Strided(<char *>&out[row, 0], out.strides[0], out.strides[1])
    write_tile(tile, dst, dtype_of(out), stream)


# For code that knows the working type only by its size.

cdef inline double get_real(const char *values, int64_t place, int64_t size) noexcept nogil:
    return (<const double *>values)[place] if size == 8 else (<const float *>values)[place]


cdef inline void set_real(char *values, int64_t place, int64_t size, double value) noexcept nogil:
    if size == 8:
        (<double *>values)[place] = value
    else:
        (<float *>values)[place] = value
