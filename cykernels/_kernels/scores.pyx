"""Chooses how to score queries against a table, and how to share the work. See scores.pxd."""

from cykernels._kernels.tiles cimport *
from cykernels._simd.head cimport *

cdef enum:
    STREAMED_BLOCK_BYTES = 2 << 20  # Long runs of memory are read faster than short ones.
    CACHED_BLOCK_BYTES = 192 << 10  # Rows that are read more than once should stay in L2.
    # A group's scores fit in L1, or nearly. With powers of two, they would share its cache sets.
    MAX_STREAMED_ROWS = 2000
    MAX_PACKED_ROWS = 448
    MIN_BLOCK_QUERIES = 48  # With fewer, packing takes more than an eighth of the time.
    ROWS_UNIT = 16


cdef bint suits_panels(int64_t n_queries, double n_vectors, bint slow_terms) noexcept:
    """Whether packing a row of so many vectors repays its cost. Measured on widths of 2 to 8192.

    Without it, each score ends in a horizontal sum, which counts most in a narrow row, and each
    pair of queries unpacks the codes again.
    """
    return n_queries > max(1, (7 if slow_terms else 12) * (n_vectors + 0.5) / (n_vectors + 6))


cdef int arrange_queries(Scoring *plan, real[:, :, ::1] arranged) except -1:
    """Point the plan at its queries as score_rows() takes them, unless one is too large."""
    cdef Rows x = plan.queries
    cdef int64_t length = arranged_length(plan.format, x.n_cols, sizeof(real)), i
    for i in range(x.n_rows):
        if not arrange_query(
            <const real *>(x.data + i * x.stride), x.n_cols, plan.format, plan.distance,
            &arranged[0, 0, i * length],
        ):
            return False
    plan.queries.data, plan.queries.stride = <char *>&arranged[0, 0, 0], length * sizeof(real)
    return True


cdef object plan_scoring(
    Scoring *plan, Rows x, const byte[:, :] table, int bits, Metric metric
):
    """Fill in all but the tasks. Returns memory that the caller must keep while it scores."""
    cdef const Dtype *dtype = dtype_of(table)
    cdef bint wide = x.format == CK_F64, distance = metric == EUCLIDEAN
    cdef int64_t n_queries = x.n_rows, n_cols = x.n_cols, size = 8 if wide else 4
    plan.queries = x
    plan.n_rows, plan.n_cols, plan.distance = table.shape[0], n_cols, distance
    plan.format = CK_Q8 if bits == 8 else CK_Q4 if bits else dtype.format
    plan.row_bytes = table.shape[1] * dtype.itemsize
    plan.staged = table.strides[1] != dtype.itemsize or dtype.swapped or (
        plan.format not in (CK_F32, CK_F64, CK_F16, CK_BF16, CK_Q8, CK_Q4)
    )
    plan.column_major = plan.staged and plan.format == x.format and not dtype.swapped and (
        table.strides[0] == size and metric != COSINE  # The lengths need contiguous rows.
    )
    plan.staged &= not plan.column_major
    if plan.staged and not bits:
        plan.format, plan.row_bytes = x.format, n_cols * size
    plan.work = plan.n_rows * (
        plan.row_bytes * (0.2 if plan.staged else 0.03) + n_queries * (0.006 * size * n_cols + 0.5)
    ) + 20 * n_queries

    cdef int64_t lanes = target.head64.lanes if wide else target.head32.lanes
    cdef int64_t panel_rows = target.head64.panel_rows if wide else target.head32.panel_rows
    arranged = None
    plan.packed = plan.column_major or suits_panels(
        n_queries, <double>n_cols / lanes, bits or distance
    )
    if not plan.packed:
        arranged = new_workspace(1, 1, n_queries * arranged_length(plan.format, n_cols, size), size)
        plan.packed = not (
            arrange_queries[double](plan, arranged) if wide
            else arrange_queries[float](plan, arranged)
        )
    cdef int64_t n_bytes = STREAMED_BLOCK_BYTES
    if plan.packed:
        n_bytes = CACHED_BLOCK_BYTES
        if n_queries < MIN_BLOCK_QUERIES and not plan.column_major:
            n_bytes //= 2  # Memory then matters too, and the next block needs room in L2.
        plan.block_rows = min(n_bytes // (n_cols * size), <int64_t>MAX_PACKED_ROWS)
        plan.block_rows = max(plan.block_rows // panel_rows, 1) * panel_rows
        return None
    if plan.staged or metric == COSINE:
        n_bytes = CACHED_BLOCK_BYTES
    plan.block_rows = round_up(n_bytes // plan.row_bytes + 1, ROWS_UNIT)
    plan.block_rows = min(plan.block_rows, <int64_t>MAX_STREAMED_ROWS)
    return arranged


cdef void split_tasks(
    Scoring *plan, int64_t n_tasks, int64_t n_threads, int64_t max_queries, int64_t max_parts
) noexcept:
    """Make about `n_tasks` tasks, by cutting the table where that is enough, since each block of
    queries has to read and pack the rows again."""
    cdef int64_t n_queries = plan.queries.n_rows, n_blocks = ceil_div(n_queries, max_queries)
    if n_blocks > n_threads:
        n_blocks = round_up(n_blocks, n_threads)
    plan.part_rows = ceil_div(plan.n_rows, min(ceil_div(n_tasks, n_blocks), max_parts))
    plan.part_rows = round_up(plan.part_rows, 4 * ROWS_UNIT if plan.packed else ROWS_UNIT)
    plan.n_parts = ceil_div(plan.n_rows, plan.part_rows)
    if plan.packed and n_blocks * plan.n_parts < n_threads:
        n_blocks = max(
            n_blocks, min(ceil_div(n_threads, plan.n_parts), ceil_div(n_queries, MIN_BLOCK_QUERIES))
        )
    plan.block_queries = min(round_up(ceil_div(n_queries, n_blocks), QUERY_GROUP), n_queries)
    plan.block_rows = min(plan.block_rows, plan.part_rows)
    plan.n_tasks = ceil_div(n_queries, plan.block_queries) * plan.n_parts


cdef object new_block_buffers(const Scoring *plan, int n_threads):
    # A quantised row may be up to two floats longer than its codes.
    cdef int64_t length = plan.block_rows * (plan.n_cols + 2) if plan.packed or plan.staged else 1
    cdef int64_t size = 8 if plan.queries.format == CK_F64 else 4
    return new_workspace(n_threads, N_BLOCK_BUFFERS, length, size)


cdef object new_score_buffers(const Scoring *plan, int n_threads):
    cdef int64_t length = min(QUERY_GROUP, plan.block_queries) * plan.block_rows
    cdef int64_t size = 8 if plan.queries.format == CK_F64 else 4
    return new_workspace(n_threads, N_SCORE_BUFFERS, length, size)
