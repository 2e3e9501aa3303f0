# Gives a scan's block of rows in a form that the products take.
from libc.stdint cimport int64_t

from cykernels._inputs.tables cimport bytes_of_blocks, is_quantized
from cykernels._runtime.dispatch cimport copy, simd_for
from cykernels._shared.scoring cimport Scan, Scoring, rows_of
from cykernels._shared.tiles cimport dense_rows, read_tile
from cykernels._simd.api cimport (
    CK_IN_CACHE_TABLE_BYTES, CK_ROWS_AHEAD, Format, RowNumbers, Rows, StoredTable, Strided, Tile,
    chunk_of, real, row_address, row_number, traits_of,
)


cdef inline Rows load_rows_of(
    const Scan *scan, int64_t col, const Scoring *plan, real _working
) noexcept nogil:
    """The chunk from `col` on of the block's rows, each contiguous: in place, or else staged."""
    cdef const StoredTable *table = &plan.table
    cdef int64_t last = scan.row + (scan.n_rows - 1) * scan.row_step
    if scan.ids or (table.row_chunks and chunk_of(table, scan.row) != chunk_of(table, last)):
        return load_scattered_rows(scan, col, <real *>scan.staged, plan)
    return load_run(scan.row, scan.n_rows, scan.row_step, col, <real *>scan.staged, plan)


cdef inline Rows load_scattered_rows(
    const Scan *scan, int64_t col, real *buffer, const Scoring *plan
) noexcept nogil:
    cdef int64_t n_cols = min(plan.chunk_cols, plan.n_cols - col), count = scan.n_rows, i
    cdef Rows rows = Rows(NULL, count, n_cols, 0, plan.format, True, scan.addresses)
    cdef RowNumbers numbers = rows_of(scan)
    if plan.staged or n_cols < plan.n_cols:
        for i in range(count):
            rows.addresses[i] = load_run(
                row_number(&numbers, i), 1, 1, col, buffer + i * (n_cols + 2), plan
            ).data
        return rows
    # The rows to prefetch may be those of the next query's list.
    rows.in_cache = not scan.ids or scan.ids != plan.lists.ids or numbers.step > 1 or (
        plan.table.n_rows * plan.row_bytes <= CK_IN_CACHE_TABLE_BYTES
    )
    if not rows.in_cache:
        count = min(count + CK_ROWS_AHEAD, plan.lists.starts[plan.lists.n_lists] - scan.row)
    for i in range(count):
        rows.addresses[i] = row_address(&plan.table, row_number(&numbers, i))
    for i in range(count, 0 if rows.in_cache else scan.n_rows + CK_ROWS_AHEAD):
        rows.addresses[i] = rows.addresses[count - 1]
    return rows


cdef inline Rows load_run(
    int64_t row, int64_t n_rows, int64_t row_step, int64_t col, real *buffer, const Scoring *plan
) noexcept nogil:
    """For rows that lie evenly apart in memory."""
    cdef StoredTable table = plan.table
    cdef Format format = table.dtype.format
    cdef int64_t n_cols = min(plan.chunk_cols, plan.n_cols - col), n_bytes, trailer
    table.data, table.row_chunks = row_address(&plan.table, row), NULL
    table.row_stride *= row_step
    cdef Strided src = Strided(<char *>table.data, table.row_stride, table.col_stride)
    src.data += (bytes_of_blocks(format, col) if is_quantized(format) else col) * src.col_stride
    cdef Rows rows = Rows(src.data, n_rows, n_cols, src.row_stride, plan.format, False, NULL)
    cdef Tile tile = dense_rows(buffer, n_rows, n_cols)
    if is_quantized(plan.format) and (plan.staged or n_cols < plan.n_cols):
        n_bytes, trailer = bytes_of_blocks(format, n_cols), traits_of(format).trailer_bytes
        rows.data, rows.stride = tile.data, n_bytes + trailer
        copy(Strided(tile.data, rows.stride, 1), src, n_rows, n_bytes, 1, False)
        src.data = <char *>table.data + (plan.row_bytes - trailer) * src.col_stride
        copy(Strided(tile.data + n_bytes, rows.stride, 1), src, n_rows, trailer, 1, False)
    elif plan.staged:
        if is_quantized(format):
            simd_for(sizeof(real)).decode_rows(&table, NULL, NULL, col, tile)
        else:
            tile = read_tile(src, &table.dtype, tile)
        rows.data, rows.stride = tile.data, tile.stride
    return rows
