"""Plans the scoring of queries against a table, and goes through the table. See scoring.pxd."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memset

from cykernels._inputs.tables cimport is_quantized, reads_in_place, row_bytes_of
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.system cimport now
from cykernels._runtime.threads cimport Team
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._shared.blocks cimport load_rows_of
from cykernels._shared.lists cimport Lists, list_of
from cykernels._shared.tiles cimport ceil_div, round_up
from cykernels._simd.api cimport (
    CK_F64, CK_ROWS_AHEAD, CK_UNPACKED_BYTES, Rows, StoredTable, has_fused_loops, real, traits_of,
)


cdef extern from * nogil:
    """
    #define take_number(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    """
    int64_t take_number(int64_t *counter)

cdef enum:
    STREAMED_BLOCK_BYTES = 2 << 20  # Long runs of memory are read faster than short ones.
    CACHED_BLOCK_BYTES = 192 << 10  # Rows that are read more than once should stay in L2.
    # A group's scores fit in L1, or nearly. With powers of two, they would share its cache sets.
    MAX_STREAMED_ROWS = 2000
    MAX_PACKED_ROWS = 448
    ROWS_UNIT = 16
    # Beyond these, rows are cut into chunks.
    MAX_PANEL_BYTES = 1 << 20
    MAX_ARRANGED_BYTES = 2 << 20  # Of the queries, or of the fewest rows that are staged.

cdef enum:  # For a table in a block format.
    MAX_UNPACKED_COLS = 1 << 15  # Wider rows are decoded, a chunk at a time.
    MAX_UNPACKED_QUERIES = 4  # Of floats. For more, it is faster to decode the rows once.
    MIN_ROUNDED_ROWS = 512  # With fewer, rounding many queries costs more than it saves.

cdef enum:  # A thread's buffers for a block of rows.
    STAGED_ROWS, PANELS, ARRANGED

cdef enum:  # Its buffers with a number for each of those rows.
    ADDRESSES, INVERSE_NORMS, SCALES, N_ROW_BUFFERS


cdef object plan_scoring(
    Scoring *plan, Rows x, StoredTable table, Metric metric, Lists lists, bint may_read_blocks=True
):
    """Fill in all but the tasks. Returns memory that the caller must keep while it scores."""
    cdef bint wide = x.format == CK_F64, distance = metric == EUCLIDEAN
    cdef int64_t n_queries = x.n_rows, n_cols = x.n_cols, size = 8 if wide else 4
    memset(plan, 0, sizeof(Scoring))
    plan.queries, plan.table, plan.metric, plan.distance = x, table, metric, distance
    plan.lists, plan.own_lists, plan.end_query = lists, lists.n_lists > 1, n_queries
    plan.n_rows, plan.n_cols, plan.chunk_cols = table.n_rows, n_cols, n_cols
    if lists.ids:
        plan.n_rows = ceil_div(lists.starts[lists.n_lists], lists.n_lists)
    plan.format, plan.row_bytes = table.dtype.format, row_bytes_of(&table)
    plan.staged = not reads_in_place(&table, x.format)
    plan.column_major = plan.staged and plan.format == x.format and not table.dtype.swapped and (
        table.row_stride == size and metric != COSINE  # The lengths need contiguous rows.
    )
    # Codes that have fused loops are staged as codes, so that strides change no score.
    if plan.staged and not (is_quantized(plan.format) and has_fused_loops(plan.format, x.format)):
        plan.format, plan.row_bytes = x.format, n_cols * size
    cdef double reading = row_time(plan.row_bytes, plan.staged and not plan.column_major)
    if lists.ids:
        reading = max(reading, listed_row_time(&table)) * (n_queries if plan.own_lists else 1)
    plan.work = plan.n_rows * (reading + n_queries * product_time(n_cols, size))
    plan.work += n_queries * (60 if plan.own_lists else 20)
    cdef bint has_few_queries = plan.own_lists or n_queries <= MAX_UNPACKED_QUERIES
    if may_read_blocks and can_read_blocks(plan) and has_few_queries:
        plan_block_products(plan)
        return None
    if plan.own_lists:  # Each query is arranged in its turn or, if it is too large, packs its rows.
        if n_cols * size > MAX_PANEL_BYTES // MAX_PANEL_ROWS:
            plan.chunk_cols = CACHED_BLOCK_BYTES // (MAX_PANEL_ROWS * size)
        plan.block_rows = round_up(CACHED_BLOCK_BYTES // (plan.chunk_cols * size), MAX_PANEL_ROWS)
        plan.block_rows = min(plan.block_rows, <int64_t>MAX_PACKED_ROWS)
        return None

    simd = simd_for(size)
    cdef Workspace arranged = None
    plan.packed = plan.column_major or suits_panels(
        n_queries, <double>n_cols / simd.lanes, is_quantized(plan.format) or distance
    )
    cdef int64_t max_row_bytes = MAX_ARRANGED_BYTES // (ROWS_UNIT if plan.staged else n_queries)
    if not plan.packed and n_cols * size <= max_row_bytes:
        arranged = new_workspace(1, 1, n_queries * simd.arranged_length(plan.format, n_cols), size)
        plan.arranged = arranged.data
        plan.packed = not (
            arrange_queries(x, <double *>arranged.data, plan) if wide
            else arrange_queries(x, <float *>arranged.data, plan)
        )
    if n_cols * size > (MAX_PANEL_BYTES // simd.panel_rows if plan.packed else max_row_bytes):
        plan.block_rows = MAX_PANEL_ROWS
        plan.chunk_cols = CACHED_BLOCK_BYTES // (MAX_PANEL_ROWS * size)
        return None
    cdef int64_t n_bytes = STREAMED_BLOCK_BYTES
    if plan.packed:
        n_bytes = CACHED_BLOCK_BYTES
        if n_queries < MIN_BLOCK_QUERIES and not plan.column_major:
            n_bytes //= 2  # Memory then matters too, and the next block needs room in L2.
        plan.block_rows = min(n_bytes // (n_cols * size), <int64_t>MAX_PACKED_ROWS)
        plan.block_rows = max(plan.block_rows // simd.panel_rows, 1) * simd.panel_rows
        return None
    if plan.staged or metric == COSINE:
        n_bytes = CACHED_BLOCK_BYTES
    plan.block_rows = round_up(n_bytes // plan.row_bytes + 1, ROWS_UNIT)
    plan.block_rows = min(plan.block_rows, <int64_t>MAX_STREAMED_ROWS)
    return arranged


cdef bint can_read_blocks(const Scoring *plan) noexcept:
    return traits_of(plan.table.dtype.format).sub_block_values and plan.n_cols <= MAX_UNPACKED_COLS


cdef bint suits_rounding(const Scoring *plan) noexcept:
    """Whether the table has a block format, and rounded queries would be faster than floats."""
    cdef int64_t n_queries = plan.queries.n_rows
    if not can_read_blocks(plan) or plan.own_lists:
        return False
    if n_queries >= MIN_BLOCK_QUERIES:
        return simd_for(4).rounds_many_queries and plan.n_rows >= MIN_ROUNDED_ROWS
    return True


cdef void plan_block_products(Scoring *plan) noexcept:
    """Change a plan that has no tasks yet, so that a block format is read and not decoded."""
    plan.reads_blocks, plan.packed, plan.chunk_cols = True, False, plan.n_cols
    plan.format, plan.row_bytes = plan.table.dtype.format, row_bytes_of(&plan.table)
    plan.staged = plan.table.col_stride != 1
    cdef int64_t n_rows = CACHED_BLOCK_BYTES // (4 * plan.n_cols if plan.staged else plan.row_bytes)
    plan.block_rows = round_up(min(n_rows, <int64_t>MAX_PACKED_ROWS), MAX_PANEL_ROWS)


cdef void align_blocks(Scoring *plan, int64_t panel_rows) noexcept:
    """Start every block at a whole panel of the table, as the screen needs."""
    plan.is_screened, plan.block_rows = True, round_up(plan.block_rows, panel_rows)


cdef void split_tasks(
    Scoring *plan, int64_t n_tasks, int64_t n_threads, int64_t max_queries, int64_t max_parts
) noexcept:
    """Make about `n_tasks` tasks, by cutting the table where that is enough, since each block of
    queries has to read and pack the rows again."""
    cdef int64_t n_queries = plan.end_query - plan.first_query
    cdef int64_t n_rows = plan.n_rows - plan.first_row, n_blocks = ceil_div(n_queries, max_queries)
    if plan.own_lists:
        plan.taken_queries = ceil_div(n_queries, max(n_blocks, n_tasks))
        plan.block_queries = plan.n_parts = 1
        plan.n_tasks = ceil_div(n_queries, plan.taken_queries)
        return
    if n_blocks > n_threads:
        n_blocks = round_up(n_blocks, n_threads)
    plan.part_rows = ceil_div(n_rows, min(ceil_div(n_tasks, n_blocks), max_parts))
    is_in_panels = plan.packed or plan.is_screened or plan.reads_blocks
    plan.part_rows = round_up(plan.part_rows, MAX_PANEL_ROWS if is_in_panels else ROWS_UNIT)
    plan.n_parts = ceil_div(n_rows, plan.part_rows)
    if (plan.packed or plan.rounded) and n_blocks * plan.n_parts < n_threads:
        n_blocks = max(
            n_blocks, min(ceil_div(n_threads, plan.n_parts), ceil_div(n_queries, MIN_BLOCK_QUERIES))
        )
    plan.block_queries = min(round_up(ceil_div(n_queries, n_blocks), QUERY_GROUP), n_queries)
    plan.block_rows, plan.taken_queries = min(plan.block_rows, plan.part_rows), plan.block_queries
    plan.n_tasks = ceil_div(n_queries, plan.block_queries) * plan.n_parts


cdef object start_scans(Scoring *plan, Team team):
    """Give each thread its scan. Returns memory that the caller must keep while it scores."""
    cdef int64_t size = 8 if plan.queries.format == CK_F64 else 4, thread
    cdef int64_t group_size = min(QUERY_GROUP, plan.block_queries) * plan.block_rows
    cdef bint is_chunked = plan.chunk_cols < plan.n_cols
    cdef bint arranges = is_chunked or (plan.own_lists and not plan.reads_blocks)
    cdef Workspace blocks = None, sums = None, per_row = None, origin = None, tiles = None
    if plan.metric == COSINE:
        length = plan.n_cols
        if not plan.reads_blocks:
            length = simd_for(size).arranged_length(plan.format, plan.chunk_cols)
        origin = new_workspace(1, 1, length, size)
        plan.origin = <char *>memset(origin.data, 0, length * size)
    if plan.metric != DOT or plan.lists.ids or plan.table.row_chunks or plan.is_screened:
        per_row = new_workspace(team.n_threads, N_ROW_BUFFERS, plan.block_rows + CK_ROWS_AHEAD, 8)
    if plan.packed or plan.staged or arranges:
        # A quantised row may be up to two floats longer than its codes.
        blocks = new_workspace(
            team.n_threads, 2 + arranges,
            (MAX_PANEL_ROWS if is_chunked else plan.block_rows) * (plan.chunk_cols + 2), size,
        )
    if is_chunked:
        sums = new_workspace(team.n_threads, 1, plan.block_queries * plan.block_rows, size)
    if plan.reads_blocks:
        tiles = new_workspace(team.n_threads, 1, CK_UNPACKED_BYTES // 4, 4)
    cdef Workspace scans = new_workspace(
        team.n_threads, 2, max(group_size, <int64_t>sizeof(Scan) // 4), size
    )
    plan.scans, plan.n_scans, plan.scan_stride = scans.data, team.n_threads, scans.strides[0]
    plan.time_slice, plan.paused = team.time_slice, True
    cdef Scan *scan
    for thread in range(team.n_threads):
        scan = <Scan *>memset(scan_of(plan, thread), 0, sizeof(Scan))
        scan.ids, scan.col, scan.scores = plan.lists.ids, plan.n_cols, scans.buffer(thread, 1)
        if blocks is not None:
            scan.staged = blocks.buffer(thread, STAGED_ROWS)
            scan.panels = blocks.buffer(thread, PANELS)
        if arranges:
            scan.arranged = blocks.buffer(thread, ARRANGED)
        if is_chunked:
            scan.sums = sums.buffer(thread, 0)
        if plan.reads_blocks:
            scan.tile = tiles.buffer(thread, 0)
        if per_row is not None:
            scan.addresses = <const char **>per_row.buffer(thread, ADDRESSES)
            scan.inverse_norms = per_row.buffer(thread, INVERSE_NORMS)
            scan.scales = per_row.buffer(thread, SCALES)
    return scans, blocks, sums, per_row, origin, tiles


cdef bint resume(Scoring *plan) except -1:
    """Whether there is work left. If so, signal handlers run first, and may raise."""
    if not plan.paused:
        return False
    PyErr_CheckSignals()
    plan.paused, plan.deadline = False, now() + plan.time_slice
    return True


cdef bint next_block(Scan *scan, Scoring *plan, real _working) noexcept nogil:
    """Make a block ready to score. Returns False if none is left, or if it is time to pause."""
    while find_rows(scan, plan):
        if scan.col == plan.n_cols:
            start_block(scan, plan.block_rows)
            if not scan.n_rows:  # The op still has to see each of its queries.
                return True
            count_block(scan, plan)
            scan.col = 0
        load_chunk(scan, plan, _working)
        if scan.sums:
            add_chunk(scan, <real *>scan.sums, plan)
        if scan.col == plan.n_cols:
            scan.query = scan.first_query
            return True
        scan.query, scan.may_pause = scan.end_query, True
    return False


cdef bint find_rows(Scan *scan, Scoring *plan) noexcept nogil:
    """Take a task if the last is done. Returns False if none is left, or if it is time to pause."""
    if scan.may_pause and now() >= plan.deadline:
        scan.may_pause, plan.paused = False, True
        return False
    return scan.col < plan.n_cols or scan.next_row < scan.end_row or take_task(scan, plan)


cdef void score(const Scan *scan, real *scores, int64_t step, const Scoring *plan) noexcept nogil:
    """Write the group's scores for the block. Each query's start `step` after the one's before."""
    cdef const real *sums = <const real *>scan.sums
    cdef int64_t i, first = scan.query - scan.first_query
    if not scan.n_rows:
        return
    if not sums:
        score_chunk(scan, scan.query, scan.n_queries, scores, step, plan)
        return
    for i in range(scan.n_queries):
        memcpy(scores + i * step, sums + (first + i) * scan.n_rows, scan.n_rows * sizeof(real))


cdef bint suits_panels(int64_t n_queries, double n_vectors, bint slow_terms) noexcept:
    """Whether packing a row of so many vectors repays its cost. Measured on widths of 2 to 8192.

    Without it, each score ends in a horizontal sum, which counts most in a narrow row, and each
    pair of queries unpacks the codes again.
    """
    return n_queries > max(1, (7 if slow_terms else 12) * (n_vectors + 0.5) / (n_vectors + 6))


cdef inline bint take_task(Scan *scan, Scoring *plan) noexcept nogil:
    cdef int64_t last_end = scan.end_query, number
    while True:
        if scan.end_query == scan.end_taken:
            number = take_number(&plan.n_taken)
            if number >= plan.n_tasks:
                return False
            scan.part = number % plan.n_parts
            scan.end_query = plan.first_query + number // plan.n_parts * plan.taken_queries
            scan.end_taken = min(scan.end_query + plan.taken_queries, plan.end_query)
        scan.first_query, scan.row_step = scan.end_query, 1
        scan.query = scan.end_query = min(scan.first_query + plan.block_queries, scan.end_taken)
        if plan.own_lists:
            start = plan.lists.starts + list_of(&plan.lists, scan.first_query)
            scan.first_row, scan.end_row = start[0], start[1]
        else:
            scan.first_row = plan.first_row + scan.part * plan.part_rows
            scan.end_row = min(scan.first_row + plan.part_rows, plan.n_rows)
        if plan.triangular:
            scan.first_row = max(scan.first_row, scan.first_query)
        scan.next_row, scan.n_rows, scan.continues = scan.first_row, 0, scan.end_query == last_end
        if scan.first_row <= scan.end_row:
            return True


cdef void count_block(Scan *scan, const Scoring *plan) noexcept nogil:
    """Add the block's share of its queries' work to `n_finished`."""
    cdef int64_t n_rows = plan.n_rows - (scan.first_query if plan.triangular else plan.first_row)
    if plan.own_lists:
        n_rows = scan.end_row - scan.first_row
    if scan.row_step == 1:
        scan.n_finished += <double>(scan.end_query - scan.first_query) * scan.n_rows / n_rows


cdef void load_chunk(Scan *scan, const Scoring *plan, real _working) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef int64_t col = scan.col
    cdef real *panels = <real *>scan.panels
    scan.col, scan.packed = min(col + plan.chunk_cols, plan.n_cols), plan.packed
    if plan.column_major and scan.row_step == 1 and not scan.ids:
        scan.rows.n_cols = scan.col - col
        first = plan.table.data + scan.row * plan.table.row_stride + col * plan.table.col_stride
        simd.pack_columns(first, scan.n_rows, scan.col - col, plan.table.col_stride, panels)
        return
    scan.rows = load_rows_of(scan, col, plan, _working)
    if scan.arranged and not plan.packed:  # The task's queries are then a single group.
        x = queries_of(scan, scan.first_query, scan.end_query - scan.first_query, plan)
        scan.packed = not arrange_queries(x, <real *>scan.arranged, plan)
    if scan.packed:
        simd.pack_panels(&scan.rows, panels)


cdef bint arrange_queries(Rows x, real *arranged, const Scoring *plan) noexcept nogil:
    """Write the queries as score_rows() takes them. Returns False if one is too large for that."""
    simd = simd_for(sizeof(real))
    cdef int64_t length = simd.arranged_length(plan.format, x.n_cols), i
    for i in range(x.n_rows):
        if not simd.arrange_query(
            <const real *>(x.data + i * x.stride), x.n_cols, plan.format, plan.distance,
            arranged + i * length,
        ):
            return False
    return True


cdef inline void add_chunk(Scan *scan, real *sums, const Scoring *plan) noexcept nogil:
    """Add the latest chunk's terms to the scores of all the task's queries."""
    cdef int64_t query = scan.first_query, n_queries
    if scan.col == scan.rows.n_cols:
        memset(sums, 0, (scan.end_query - query) * scan.n_rows * sizeof(real))
    while query < scan.end_query:
        n_queries = min(QUERY_GROUP, scan.end_query - query)
        score_chunk(scan, query, n_queries, <real *>scan.scores, scan.n_rows, plan)
        simd_for(sizeof(real)).add(sums, <real *>scan.scores, n_queries * scan.n_rows)
        query, sums = query + n_queries, sums + n_queries * scan.n_rows


cdef inline void score_chunk(
    const Scan *scan, int64_t query, int64_t n_queries, real *scores, int64_t step,
    const Scoring *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    if plan.rounded:
        simd.score_rounded(
            plan.rounded + query * simd.rounded_length(plan.format, plan.n_cols), n_queries,
            &scan.rows, scan.tile, <float *>scores, step,
        )
        return
    cdef Rows x = queries_of(scan, query, n_queries, plan)
    if plan.reads_blocks:
        simd.score_blocks(
            <const float *>x.data, x.stride // 4, n_queries, &scan.rows, plan.distance,
            scan.tile, <float *>scores, step,
        )
        return
    if not scan.packed:
        simd.score_rows(
            scan.arranged if scan.arranged else plan.arranged, n_queries, &scan.rows, plan.distance,
            scores, step,
        )
        return
    # Each query prefetches its share of the next block.
    cdef bint prefetches = not (plan.staged or scan.sums) and scan.row_step == 1
    cdef int64_t n_bytes = max(scan.n_rows * scan.rows.stride, 0) if prefetches else 0
    cdef int64_t share = n_bytes // (scan.end_query - scan.first_query)
    simd.score_panels(
        &x, <const real *>scan.panels, scan.n_rows, plan.distance,
        <uintptr_t>scan.rows.data + <uintptr_t>(n_bytes + (query - scan.first_query) * share),
        n_queries * share, scores, step,
    )


cdef inline Rows queries_of(
    const Scan *scan, int64_t query, int64_t n_queries, const Scoring *plan
) noexcept nogil:
    """Some queries' columns in the latest chunk."""
    cdef Rows x = plan.queries
    cdef int64_t col = scan.col - scan.rows.n_cols
    x.data += query * x.stride + col * (8 if x.format == CK_F64 else 4)
    x.n_rows, x.n_cols = n_queries, scan.rows.n_cols
    return x
