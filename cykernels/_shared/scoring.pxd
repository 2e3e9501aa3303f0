# How linear, the searches and linear_cross_entropy score queries against a table.
#
# A task is a block of queries and a part of the table. Each thread has a `Scan`, which takes one
# task after another and goes through its part a block of rows at a time. An op's loop is:
#
#     while resume(plan):                      # Looks for Ctrl-C.
#         for thread in prange(...):
#             while next_group(scan, ...):     # False at the end, and when it is time to look.
#                 score(scan, scores, ...)     # A few queries' scores, to use while they are in L1.
#
# Given lists of rows, a scan goes through their ids instead, and its `row` is a place among those.
# If each query has its own list, a task is one query, and a thread takes several tasks at once.
from libc.stdint cimport int64_t

from cykernels._inputs.tables cimport row_bytes_of
from cykernels._runtime.threads cimport Team
from cykernels._shared.lists cimport Lists
from cykernels._shared.tiles cimport ceil_div
from cykernels._simd.api cimport CK_F32, CK_F64, Format, RowNumbers, Rows, StoredTable, real


cdef enum:
    QUERY_GROUP = 12  # How many queries are scored at a time.
    MIN_BLOCK_QUERIES = 48  # With fewer, packing takes more than an eighth of the time.
    MAX_BLOCK_QUERIES = 1152  # Packing then takes under 1% of the time.
    MAX_PANEL_ROWS = 64  # Of any target.
    TASK_WORK = 100_000  # In nanoseconds.

cdef enum Metric:
    DOT, COSINE, EUCLIDEAN
    UNIT_COSINE  # The rows have length 1, like the queries.

cdef struct Scan:
    int64_t part, first_query, end_query, first_row, end_row  # The task.
    bint continues  # Whether its last task had the same queries, and so earlier rows.
    int64_t end_taken  # The end of the queries of all the tasks that it has taken.
    const int64_t *ids  # Of the lists, or NULL.
    int64_t row, n_rows, row_step, next_row  # The block has every `row_step`-th row from `row`.
    int64_t col  # How many of the block's columns are done.
    int64_t block_query  # The first that it is scored for.
    int64_t query, n_queries  # The group.
    Rows rows  # The block's latest chunk of columns.
    bint packed  # Whether that is in `panels` instead.
    bint may_pause
    bint has_scales  # See metrics.pxd, also for the buffers `inverse_norms` and `scales`.
    double n_finished  # Queries. One that is scored against half of its rows counts as a half.
    # Buffers.
    char *staged
    char *panels
    char *scores  # For a group.
    char *arranged  # Unless the plan has all queries arranged.
    char *tile  # Where the products with block formats work.
    char *sums  # For a block of several chunks.
    char *inverse_norms
    char *scales
    const char **addresses  # For a block of scattered rows.

cdef struct Scoring:
    Rows queries
    StoredTable table
    Lists lists
    Metric metric
    char *arranged  # The queries as score_rows() takes them.
    const float *rounded  # The queries as score_rounded() takes them, or NULL.
    char *origin  # For the cosine, a query of zeros in that form.
    int64_t n_rows  # Of the table or, on average, of a list.
    int64_t n_cols, row_bytes
    int64_t first_query, end_query, first_row  # An op may narrow these before split_tasks().
    int64_t chunk_cols  # Very wide rows are scored a chunk at a time, so that buffers stay small.
    Format format  # Of the rows that load_rows_of() gives.
    bint own_lists  # Queries differ in their lists.
    bint triangular  # Query q is row q, and a task leaves out the rows before its first query.
    bint distance  # The scores are minus the squared distances, not dot products.
    bint packed  # There are so many queries that each block is packed into panels.
    bint reads_blocks  # The table has a block format, and its own products read it.
    bint is_screened  # See screening.pxd.
    bint staged  # The table cannot be read in place, so each block is copied.
    bint column_major  # Its blocks are packed straight from its columns.
    double work  # In nanoseconds.
    int64_t block_rows, block_queries, part_rows, n_parts, n_tasks
    int64_t taken_queries  # How many a thread takes at once.
    char *scans
    int64_t n_scans, scan_stride, n_taken, time_slice, deadline
    bint paused

cdef object plan_scoring(
    Scoring *plan, Rows x, StoredTable table, Metric metric, Lists lists, bint may_read_blocks=*
)
cdef bint suits_rounding(const Scoring *plan) noexcept
cdef void plan_block_products(Scoring *plan) noexcept
cdef void split_tasks(
    Scoring *plan, int64_t n_tasks, int64_t n_threads, int64_t max_queries, int64_t max_parts
) noexcept
cdef object start_scans(Scoring *plan, Team team)
cdef bint resume(Scoring *plan) except -1
cdef bint next_block(Scan *scan, Scoring *plan, real _working) noexcept nogil
cdef bint find_rows(Scan *scan, Scoring *plan) noexcept nogil
cdef void count_block(Scan *scan, const Scoring *plan) noexcept nogil
cdef void load_chunk(Scan *scan, const Scoring *plan, real _working) noexcept nogil
cdef void align_blocks(Scoring *plan, int64_t panel_rows) noexcept
cdef void score(const Scan *scan, real *scores, int64_t step, const Scoring *plan) noexcept nogil


cdef inline Rows as_rows(const real *data, int64_t n_rows, int64_t n_cols) noexcept nogil:
    return Rows(
        <const char *>data, n_rows, n_cols, n_cols * sizeof(real),
        CK_F64 if real is double else CK_F32, False, NULL,
    )


# About how many nanoseconds it takes to read a row, to read one from a list, and to score one.

cdef inline double row_time(int64_t row_bytes, bint is_staged) noexcept:
    return row_bytes * (0.2 if is_staged else 0.03)


cdef inline double listed_row_time(const StoredTable *table) noexcept:
    if table.col_stride != table.dtype.itemsize:
        return 20 + table.n_cols
    return 6 + 0.06 * row_bytes_of(table)


cdef inline double product_time(int64_t n_cols, int64_t size) noexcept:
    return 0.006 * size * n_cols + 0.5


cdef inline int64_t count_tasks(double work, int n_threads) noexcept:
    """Several for each thread if they are long enough, so that a slow core can take fewer."""
    if n_threads == 1:
        return 1
    return n_threads * <int64_t>min(max(work / n_threads / TASK_WORK, 1), 16)


cdef inline Scan *scan_of(const Scoring *plan, int thread) noexcept nogil:
    return <Scan *>(plan.scans + thread * plan.scan_stride)


cdef inline int64_t count_finished(const Scoring *plan) noexcept:
    cdef double n_queries = plan.first_query
    for thread in range(plan.n_scans):
        n_queries += scan_of(plan, thread).n_finished
    return <int64_t>n_queries


cdef inline bint next_group(Scan *scan, Scoring *plan, real working) noexcept nogil:
    scan.query, scan.n_queries = scan.query + scan.n_queries, 0
    if scan.query == scan.end_query and not next_block(scan, plan, working):
        return False
    scan.n_queries = min(QUERY_GROUP, scan.end_query - scan.query)
    return True


cdef inline void start_block(Scan *scan, int64_t max_rows) noexcept nogil:
    scan.row, scan.query = scan.next_row, scan.first_query
    scan.n_rows = min(max_rows, ceil_div(scan.end_row - scan.row, scan.row_step))
    scan.next_row, scan.block_query = scan.row + scan.n_rows * scan.row_step, scan.query
    # Short lists take less time than a look at the clock.
    scan.may_pause = scan.next_row < scan.end_row or scan.end_query == scan.end_taken


cdef inline RowNumbers rows_of(const Scan *scan) noexcept nogil:
    """Which of the table's rows the block has."""
    return RowNumbers(scan.ids, scan.row, scan.row_step)
