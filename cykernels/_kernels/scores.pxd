# How linear, search and linear_cross_entropy score queries against a table.
#
# A task is a block of queries and a part of the table. It goes through its part a block of rows at
# a time: load_block() makes the block ready, and score() gives the scores of a few queries, which
# the op uses while they are in L1.
from cykernels._kernels.tiles cimport *
from cykernels._simd.head cimport *


cdef enum:
    QUERY_GROUP = 12  # How many queries are scored at a time.
    MAX_BLOCK_QUERIES = 1152  # Packing then takes under 1% of the time.
    TASK_WORK = 100_000  # In nanoseconds.

cdef enum Metric:
    DOT, COSINE, EUCLIDEAN

cdef struct Scoring:
    Rows queries  # Arranged for score_rows(), unless `packed`.
    int64_t n_rows, n_cols, row_bytes
    Format format  # Of the rows that load_block() gives.
    bint distance  # The scores are minus the squared distances, not dot products.
    bint packed  # There are so many queries that each block is packed into panels.
    bint staged  # The table cannot be read in place, so each block is copied.
    bint column_major  # Its blocks are packed straight from its columns.
    double work  # In nanoseconds.
    int64_t block_rows, block_queries, part_rows, n_parts, n_tasks

cdef struct Task:
    int64_t first_query, end_query, first_row, end_row, part

cdef struct Block:
    int64_t n_rows
    Rows rows
    const void *panels

cdef enum:  # A thread's buffers for a block of rows.
    STAGED_ROWS, PANELS, N_BLOCK_BUFFERS

cdef enum:  # Those for its scores, which for a wide table are far smaller.
    SCORES, ROW_FACTORS, N_SCORE_BUFFERS


cdef object plan_scoring(
    Scoring *plan, Rows x, const byte[:, :] table, int bits, Metric metric
)
cdef void split_tasks(
    Scoring *plan, int64_t n_tasks, int64_t n_threads, int64_t max_queries, int64_t max_parts
) noexcept
cdef object new_block_buffers(const Scoring *plan, int n_threads)
cdef object new_score_buffers(const Scoring *plan, int n_threads)


cdef inline Rows as_rows(const real *data, int64_t n_rows, int64_t n_cols) noexcept nogil:
    return Rows(
        <const char *>data, n_rows, n_cols, n_cols * sizeof(real),
        CK_F64 if real is double else CK_F32,
    )


cdef inline int64_t count_tasks(double work, int n_threads) noexcept:
    """Several for each thread if they are long enough, so that a slow core can take fewer."""
    if n_threads == 1:
        return 1
    return n_threads * <int64_t>min(max(work / n_threads / TASK_WORK, 1), 16)


cdef inline Task locate_task(const Scoring *plan, int64_t number) noexcept nogil:
    cdef int64_t part = number % plan.n_parts, query = number // plan.n_parts * plan.block_queries
    return Task(
        query, min(query + plan.block_queries, plan.queries.n_rows),
        part * plan.part_rows, min((part + 1) * plan.part_rows, plan.n_rows), part,
    )


cdef inline Block load_block(
    const byte[:, :] table, int64_t row, int64_t end, real[:, :, ::1] buffers, int thread,
    const Scoring *plan,
) noexcept nogil:
    """The next block of the rows from `row` up to `end`."""
    cdef int64_t n_rows = min(plan.block_rows, end - row)
    cdef Rows rows = Rows(
        <char *>&table[row, 0], n_rows, plan.n_cols, table.strides[0], plan.format
    )
    cdef real *staged = &buffers[thread, STAGED_ROWS, 0]
    cdef real *panels = &buffers[thread, PANELS, 0]
    cdef Tile tile
    if plan.staged and plan.format == plan.queries.format:
        tile = load_rows(table, row, n_rows, staged)
        rows.data, rows.stride = tile.data, tile.stride
    elif plan.staged:  # Quantised rows stay as bytes.
        copy(
            Strided(<char *>staged, plan.row_bytes, 1),
            Strided(<char *>rows.data, rows.stride, table.strides[1]),
            n_rows, plan.row_bytes, 1, False,
        )
        rows.data, rows.stride = <char *>staged, plan.row_bytes
    if plan.column_major:
        pack_columns(rows.data, n_rows, plan.n_cols, table.strides[1], panels)
    elif plan.packed:
        pack_panels(&rows, panels)
    cdef Block block
    block.n_rows, block.rows, block.panels = n_rows, rows, panels
    return block


cdef inline int64_t score(
    const Block *block, int64_t query, const Task *task, real *scores, int64_t step,
    const Scoring *plan,
) noexcept nogil:
    """Score the next group of the task's queries, from `query` on, and return their number.

    Each query's scores start `step` after those of the one before.
    """
    cdef Rows x = plan.queries
    x.data, x.n_rows = x.data + query * x.stride, min(QUERY_GROUP, task.end_query - query)
    if not plan.packed:
        score_rows(<const real *>x.data, x.n_rows, &block.rows, plan.distance, scores, step)
        return x.n_rows
    # Each query prefetches its share of the next block.
    cdef int64_t n_bytes = 0 if plan.staged else max(block.n_rows * block.rows.stride, 0)
    cdef int64_t share = n_bytes // (task.end_query - task.first_query)
    score_panels(
        &x, <const real *>block.panels, block.n_rows, plan.distance,
        <uintptr_t>block.rows.data + <uintptr_t>(n_bytes + (query - task.first_query) * share),
        x.n_rows * share, scores, step,
    )
    return x.n_rows
