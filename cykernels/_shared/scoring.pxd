# How linear, search and linear_cross_entropy score queries against a table.
#
# A task is a block of queries and a part of the table. Each thread has a `Scan`, which takes one
# task after another and goes through its part a block of rows at a time. An op's loop is:
#
#     while resume(plan):                      # Looks for Ctrl-C.
#         for thread in prange(...):
#             while next_group(scan, ...):     # False at the end, and when it is time to look.
#                 score(scan, scores, ...)     # A few queries' scores, to use while they are in L1.
from libc.stdint cimport int64_t

from cykernels._inputs.tables cimport bytes_of_blocks, is_quantized
from cykernels._runtime.dispatch cimport copy, simd_for
from cykernels._runtime.threads cimport Team
from cykernels._shared.tiles cimport dense_rows, read_tile
from cykernels._simd.api cimport (
    CK_F32, CK_F64, Format, Rows, StoredTable, Strided, Tile, real, traits_of,
)


cdef enum:
    QUERY_GROUP = 12  # How many queries are scored at a time.
    MAX_BLOCK_QUERIES = 1152  # Packing then takes under 1% of the time.
    TASK_WORK = 100_000  # In nanoseconds.

cdef enum Metric:
    DOT, COSINE, EUCLIDEAN

cdef struct Scan:
    int64_t part, first_query, end_query, first_row, end_row  # The task.
    int64_t row, n_rows, row_step, next_row  # The block has every `row_step`-th row from `row`.
    int64_t col  # How many of the block's columns are done.
    int64_t query, n_queries  # The group.
    Rows rows  # The block's latest chunk of columns.
    bint packed  # Whether that is in `panels` instead.
    bint may_pause
    # Buffers. The last two are for a block of several chunks.
    char *staged
    char *panels
    char *scores  # For a group.
    char *arranged
    char *sums

cdef struct Scoring:
    Rows queries
    StoredTable table
    char *arranged  # The queries as score_rows() takes them.
    int64_t n_rows, n_cols, row_bytes
    int64_t chunk_cols  # Very wide rows are scored a chunk at a time, so that buffers stay small.
    Format format  # Of the rows that load_rows_of() gives.
    bint distance  # The scores are minus the squared distances, not dot products.
    bint packed  # There are so many queries that each block is packed into panels.
    bint staged  # The table cannot be read in place, so each block is copied.
    bint column_major  # Its blocks are packed straight from its columns.
    double work  # In nanoseconds.
    int64_t block_rows, block_queries, part_rows, n_parts, n_tasks
    char *scans
    int64_t scan_stride, n_taken, time_slice, deadline
    bint paused

cdef object plan_scoring(Scoring *plan, Rows x, StoredTable table, Metric metric)
cdef void split_tasks(
    Scoring *plan, int64_t n_tasks, int64_t n_threads, int64_t max_queries, int64_t max_parts
) noexcept
cdef object start_scans(Scoring *plan, Team team)
cdef bint resume(Scoring *plan) except -1
cdef bint next_block(Scan *scan, Scoring *plan, real _working) noexcept nogil
cdef void score(const Scan *scan, real *scores, int64_t step, const Scoring *plan) noexcept nogil


cdef inline Rows as_rows(const real *data, int64_t n_rows, int64_t n_cols) noexcept nogil:
    return Rows(
        <const char *>data, n_rows, n_cols, n_cols * sizeof(real),
        CK_F64 if real is double else CK_F32, False,
    )


cdef inline int64_t count_tasks(double work, int n_threads) noexcept:
    """Several for each thread if they are long enough, so that a slow core can take fewer."""
    if n_threads == 1:
        return 1
    return n_threads * <int64_t>min(max(work / n_threads / TASK_WORK, 1), 16)


cdef inline Scan *scan_of(const Scoring *plan, int thread) noexcept nogil:
    return <Scan *>(plan.scans + thread * plan.scan_stride)


cdef inline bint next_group(Scan *scan, Scoring *plan, real working) noexcept nogil:
    scan.query, scan.n_queries = scan.query + scan.n_queries, 0
    if scan.query == scan.end_query and not next_block(scan, plan, working):
        return False
    scan.n_queries = min(QUERY_GROUP, scan.end_query - scan.query)
    return True


cdef inline Rows load_rows_of(
    int64_t row, int64_t n_rows, int64_t row_step, int64_t col, real *buffer, const Scoring *plan
) noexcept nogil:
    """The chunk from `col` on of some rows, each contiguous: in place, or else in `buffer`."""
    cdef StoredTable table = plan.table
    cdef Format format = table.dtype.format
    cdef int64_t n_cols = min(plan.chunk_cols, plan.n_cols - col), n_bytes, trailer
    table.data, table.row_stride = table.data + row * table.row_stride, row_step * table.row_stride
    cdef Strided src = Strided(<char *>table.data, table.row_stride, table.col_stride)
    src.data += (bytes_of_blocks(format, col) if is_quantized(format) else col) * src.col_stride
    cdef Rows rows = Rows(src.data, n_rows, n_cols, src.row_stride, plan.format, False)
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
