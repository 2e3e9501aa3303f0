"""Rules rows out of a search with products of 8-bit integers, and scores only the rest exactly.

A survivor is scored with the operations that its block would have had without the screen. So the
screen changes no result, and a task is free to decide for each block whether it pays. If too many
pairs survive, the block is done again without it, and the next try waits for twice as many rows.
"""

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from cykernels._inputs.tables cimport is_quantized
from cykernels._runtime.dispatch cimport screen, simd_for
from cykernels._runtime.threads cimport Team, is_stressed
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._shared.blocks cimport load_rows_of
from cykernels._shared.metrics cimport score_listed_pairs
from cykernels._shared.scoring cimport (
    COSINE, MAX_BLOCK_QUERIES, MAX_PANEL_ROWS, QUERY_GROUP, Scan, Scoring, align_blocks, as_rows,
    count_block, find_rows, load_chunk, row_time, rows_of, start_block,
)
from cykernels._shared.tiles cimport ceil_div, dense_rows, round_up
from cykernels._simd.api cimport (
    CK_F64, CK_MAX_SCREENED_COLS, CK_MAX_SCREENED_ROWS, CK_QUERY_PANEL, Rounding, RowNumbers, Rows,
    ScreeningJob, real, rounded_bytes, row_address, row_number, screen_work_bytes,
)


cdef enum:
    MIN_SCREENED_COLS = 16  # score_pairs() needs a whole vector.
    SURVIVORS_PER_RESULT = 3  # After n rows, about this times k / n of the next rows survive.
    BLOCK_BYTES = 96 << 10  # Of codes. The rows that they come from should stay in L2 too.
    MAX_BLOCK_ROWS = 1024
    STREAMED_BLOCK_BYTES = 2 << 20  # Of an index, for a few queries.
    STREAM_AHEAD = 2048  # How many bytes ahead those prefetch.
    N_CENTRE_ROWS = 32

cdef enum:  # A thread's buffers for the survivors of a group.
    ROWS, VALUES, PAIR_QUERIES, N_PAIR_BUFFERS

cdef struct Costs:  # In nanoseconds.
    double rounding  # A row or a query.
    double saved  # For each pair that is screened.
    double survivor


cdef bint can_screen(int64_t n_cols) noexcept:
    return screen and MIN_SCREENED_COLS <= n_cols <= CK_MAX_SCREENED_COLS


cdef object plan_screening(Screening *screening, Scoring *plan, RoundedTable kept, int64_t k):
    """Decide whether to screen, before the plan has tasks. `k` is 0 for a range search.

    Returns memory that the caller must keep while it screens.
    """
    memset(screening, 0, sizeof(Screening))
    if not can_screen(plan.n_cols) or plan.own_lists or plan.chunk_cols < plan.n_cols:
        return None
    cdef bint is_kept = kept.screen == screen and not plan.lists.ids
    # The error of a quantised row's direct product is not bounded by the row's length.
    if not plan.packed and (not is_kept or is_quantized(plan.table.dtype.format)):
        return None
    cdef Costs costs = estimate_costs(plan, is_kept)
    screening.max_share = 0.5 if is_stressed() else min(costs.saved / costs.survivor, 0.25)
    cdef double n_unscreened = SURVIVORS_PER_RESULT * k / max(screening.max_share, 1e-3)
    if not is_stressed() and max(plan.n_rows - n_unscreened, 0) * costs.saved < 2 * costs.rounding:
        return None

    screening.n_unscreened = round_up(<int64_t>n_unscreened, screen.panel_rows)
    cdef int64_t n_rows = min(BLOCK_BYTES // plan.n_cols, <int64_t>MAX_BLOCK_ROWS)
    if not plan.packed:
        n_rows = min(STREAMED_BLOCK_BYTES // plan.n_cols, <int64_t>CK_MAX_SCREENED_ROWS)
    screening.block_rows = round_up(n_rows, screen.panel_rows)
    # A thread with its own part of the table starts without bars, which costs about three times
    # its unscreened rows. One with its own queries must read the whole table, or round it.
    screening.splits_queries = 3 * n_unscreened * costs.saved * plan.queries.n_rows > (
        plan.n_rows * (row_time(plan.n_cols, False) if is_kept else costs.rounding)
    )
    align_blocks(plan, screen.panel_rows)
    if is_kept:
        screening.table = kept
        return None
    screening.table.screen = screen
    return find_centre(plan, &screening.table)


cdef Costs estimate_costs(const Scoring *plan, bint is_kept) noexcept:
    """Measured with AVX2, on widths of 16 to 1536."""
    cdef int64_t n_cols = plan.n_cols, size = 8 if plan.queries.format == CK_F64 else 4
    cdef int64_t n_queries = min(plan.queries.n_rows, MAX_BLOCK_QUERIES // 2)  # In a task.
    cdef double product = 0.19 / simd_for(size).lanes * (1.4 if plan.distance else 1)
    cdef Costs costs
    costs.rounding = costs.survivor = (20 + 0.04 * size * n_cols) * (4 if plan.staged else 1)
    # The screen must save at least a tenth of the product, and its bounds take time too.
    costs.saved = n_cols * (0.9 * product - screen.product_time) - 0.35
    if is_kept:
        costs.saved += row_time(plan.row_bytes - rounded_bytes(n_cols, False), False) / n_queries
    else:
        costs.saved -= costs.rounding / n_queries
    return costs


cdef object find_centre(const Scoring *plan, RoundedTable *table):
    """The mean of a few rows or, except for a distance, its direction. Returns its memory."""
    cdef Workspace space = new_workspace(1, 2, plan.n_cols, 8)
    table.centre = <char *>memset(space.data, 0, plan.n_cols * 8)
    if plan.queries.format == CK_F64:
        average_rows(<double *>table.centre, <double *>space.buffer(0, 1), plan)
    else:
        average_rows(<float *>table.centre, <float *>space.buffer(0, 1), plan)
    return space


cdef void average_rows(real *mean, real *values, const Scoring *plan) noexcept:
    simd = simd_for(sizeof(real))
    cdef int64_t count = min(plan.n_rows, <int64_t>N_CENTRE_ROWS), row, i
    cdef RowNumbers rows = RowNumbers(plan.lists.ids, 0, plan.n_rows // count)
    for i in range(count):
        row = row_number(&rows, i)
        simd.decode_rows(&plan.table, &row, NULL, 0, dense_rows(values, 1, plan.n_cols))
        simd.add(mean, values, plan.n_cols)
    for i in range(plan.n_cols):
        mean[i] = mean[i] / count if isfinite(mean[i]) else 0
    if not plan.distance:
        simd.normalize(mean, plan.n_cols, values)
        for i in range(plan.n_cols):
            (<float *>mean)[i] = values[i]


cdef object start_screening(Screening *screening, const Scoring *plan, Team team):
    """Give each thread its state. Returns memory that the caller must keep while it screens."""
    if not screening.table.screen:
        return None
    cdef int64_t n_threads = team.n_threads, n_cols = plan.n_cols, n_rows = screening.block_rows
    cdef Workspace states = new_workspace(n_threads, 1, sizeof(ScreenState) // 8, 8)
    cdef Workspace pairs = new_workspace(
        n_threads, N_PAIR_BUFFERS, min(QUERY_GROUP, plan.block_queries) * n_rows, 8
    )
    cdef Workspace queries = new_workspace(
        n_threads, 1, ceil_div(plan.block_queries, QUERY_GROUP) * query_panel_bytes(plan) // 4, 4
    )
    cdef Workspace work = new_workspace(
        n_threads, 2, max(screen_work_bytes(n_cols) // 4, n_rows), 4
    )
    cdef Workspace panels = new_workspace(
        n_threads, 1, 1 if screening.table.panels else n_rows * rounded_bytes(n_cols, False) // 4, 4
    )
    screening.states, screening.state_stride = states.data, states.strides[0]
    cdef ScreenState *state
    for thread in range(n_threads):
        state = <ScreenState *>memset(state_of(screening, thread), 0, sizeof(ScreenState))
        state.rows = <int64_t *>pairs.buffer(thread, ROWS)
        state.values = pairs.buffer(thread, VALUES)
        state.pair_queries = <const char **>pairs.buffer(thread, PAIR_QUERIES)
        state.queries, state.panels = queries.buffer(thread, 0), panels.buffer(thread, 0)
        state.work, state.row_floors = work.buffer(thread, 0), <float *>work.buffer(thread, 1)
    return states, pairs, queries, work, panels


cdef bint next_screened_block(
    Scan *scan, ScreenState *state, const Screening *screening, Scoring *plan, real _working
) noexcept nogil:
    """As next_block(), but a block that is to be screened is rounded in place of being loaded."""
    if not find_rows(scan, plan):
        return False
    choose_block(scan, state, screening, plan)
    if not state.is_screened:
        if scan.n_rows:
            scan.col = 0
            load_chunk(scan, plan, _working)
        return True
    if not screening.table.panels:
        round_block(scan, &screening.table, state.work, state.panels, plan, _working)
    cdef const real *bars = <const real *>screening.row_bars
    cdef int64_t i
    for i in range(round_up(scan.n_rows, screening.table.screen.panel_rows) if bars else 0):
        state.row_floors[i] = INFINITY
        if plan.end_query <= scan.row + i < scan.next_row:
            state.row_floors[i] = floor_of(bars[scan.row + i], plan)
    return True


cdef inline void choose_block(
    Scan *scan, ScreenState *state, const Screening *screening, const Scoring *plan
) noexcept nogil:
    """Start the next block, and decide whether to screen it. A sample of rows never is."""
    cdef int64_t max_rows = plan.block_rows
    if not scan.n_rows:  # The task is new.
        state.end_redone = 0
        if not scan.continues:
            state.n_seen, state.next_try = 0, screening.n_unscreened
            state.n_rows, state.end_rounded = max(state.next_try, first_rows(screening)), 0
    cdef bint is_redone = scan.row_step == 1 and scan.next_row < state.end_redone
    cdef bint is_new = scan.row_step == 1 and not is_redone and scan.next_row < scan.end_row
    state.is_screened = is_new and state.n_seen >= state.next_try
    if state.is_screened:  # The bars rise only between blocks, so the first ones are small.
        max_rows = min(state.n_rows, screening.block_rows)
        state.n_rows, state.n_survivors = 2 * max_rows, 0
    elif is_new:
        max_rows = min(max_rows, state.next_try - state.n_seen)
    elif is_redone:
        max_rows = min(max_rows, state.end_redone - scan.next_row)
    start_block(scan, max_rows)
    if is_new:
        count_block(scan, plan)
        state.n_seen += scan.n_rows
    elif is_redone:
        scan.query = scan.block_query = state.redo_query


cdef void round_block(
    const Scan *scan, const RoundedTable *table, char *work, char *panels, const Scoring *plan,
    real _working,
) noexcept nogil:
    """Its rows are loaded as many at a time as the scan's buffers hold."""
    cdef Rounding how = Rounding(False, plan.metric == COSINE, plan.distance, table.centre, work)
    cdef Scan part = scan[0]
    cdef Rows rows
    while part.row < scan.next_row:
        part.n_rows = min(plan.block_rows, scan.next_row - part.row)
        rows = load_rows_of(&part, 0, plan, _working)
        table.screen.round_rows(&rows, &how, panels)
        part.row += part.n_rows
        panels += part.n_rows * rounded_bytes(plan.n_cols, False)


cdef bint screen_group(
    Scan *scan, ScreenState *state, const double *bars, const Screening *screening,
    const Scoring *plan, real _working,
) noexcept nogil:
    """Find the values of the pairs that may exceed their query's bar, or their row's."""
    cdef const RoundedTable *table = &screening.table
    cdef const char *queries = rounded_group(scan, state, table, plan, _working)
    cdef float floors[QUERY_GROUP]
    cdef int64_t i
    cdef ScreeningJob job = ScreeningJob(
        queries, state.panels, scan.n_queries, scan.n_rows, plan.n_cols, &floors[0], NULL,
        state.rows, &state.starts[0], state.work, 0, 0,
    )
    if screening.row_bars:
        job.row_floors = state.row_floors
    if table.panels:
        job.panels = table.panels + scan.row * rounded_bytes(plan.n_cols, False)
    choose_prefetches(&job, scan, table, plan)
    for i in range(QUERY_GROUP):
        floors[i] = floor_of(bars[i], plan) if i < scan.n_queries else 0
    table.screen.list_survivors(&job)

    state.n_survivors += state.starts[scan.n_queries]
    # A few queries for which all survive do not stop the screen, if many more are to come.
    cdef int64_t n_queries = min(scan.query + 2 * QUERY_GROUP, scan.end_query) - scan.first_query
    if state.n_survivors > screening.max_share * n_queries * scan.n_rows:
        # Go back to the block's first row, for this group's queries and those after it.
        state.redo_query, state.end_redone = scan.query, scan.next_row
        state.next_try, state.n_rows = 2 * state.n_seen, first_rows(screening)
        scan.next_row, scan.query, scan.n_queries = scan.row, scan.end_query, 0
        return False
    cdef RowNumbers block = rows_of(scan)
    for i in range(state.starts[scan.n_queries]):
        state.rows[i] = row_number(&block, state.rows[i])
    if state.starts[scan.n_queries]:
        score_listed_pairs(
            scan, state.rows, state.starts, state.pair_queries, <real *>state.values, plan
        )
    return True


cdef inline int64_t first_rows(const Screening *screening) noexcept nogil:
    return screening.table.screen.panel_rows if is_stressed() else MAX_PANEL_ROWS


cdef inline const char *rounded_group(
    const Scan *scan, ScreenState *state, const RoundedTable *table, const Scoring *plan,
    real _working,
) noexcept nogil:
    """Each group of a task's queries is rounded when it is first screened."""
    cdef int64_t number = (scan.query - scan.first_query) // QUERY_GROUP
    cdef char *panel = state.queries + number * query_panel_bytes(plan)
    cdef Rounding how = Rounding(True, False, plan.distance, table.centre, state.work)
    cdef const real *first = <const real *>plan.queries.data + scan.query * plan.n_cols
    cdef Rows queries = as_rows(first, scan.n_queries, plan.n_cols)
    if scan.query >= state.end_rounded:
        table.screen.round_rows(&queries, &how, panel)
        state.end_rounded = scan.query + scan.n_queries
    return panel


cdef inline void choose_prefetches(
    ScreeningJob *job, const Scan *scan, const RoundedTable *table, const Scoring *plan
) noexcept nogil:
    """Each query prefetches its share of the next block. A lone group looks just ahead."""
    cdef int64_t n_bytes = 0, n_queries = scan.end_query - scan.first_query
    job.ahead = <uintptr_t>job.panels
    if table.panels:
        n_bytes = round_up(scan.n_rows, table.screen.panel_rows) * rounded_bytes(plan.n_cols, False)
        job.ahead += n_bytes if n_queries > QUERY_GROUP else STREAM_AHEAD
    elif not (plan.staged or scan.ids) and scan.next_row < scan.end_row:
        n_bytes = scan.n_rows * max(plan.table.row_stride, 0)
        job.ahead = <uintptr_t>row_address(&plan.table, scan.next_row)
    job.ahead += n_bytes // n_queries * (scan.query - scan.first_query)
    job.ahead_bytes = n_bytes // n_queries * scan.n_queries


cdef inline float floor_of(double bar, const Scoring *plan) noexcept nogil:
    """A bar, which is NaN for none, in the units of the screen's bounds."""
    if bar != bar:
        return -INFINITY
    if plan.distance:  # None is below 0.
        return -bar * bar / 2 if bar < 0 else INFINITY
    return bar


cdef inline int64_t query_panel_bytes(const Scoring *plan) noexcept nogil:
    return CK_QUERY_PANEL * rounded_bytes(plan.n_cols, True)
