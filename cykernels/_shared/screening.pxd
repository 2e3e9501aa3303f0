# The 8-bit screen of search and range_search, whose loop is:
#
#     while next_screened_group(scan, ...):
#         if not state.is_screened:
#             ...                                # Score the group as usual.
#         elif screen_group(scan, bars, ...):    # False if the group will come again, unscreened.
#             ...                                # Use the survivors' values, which are exact.
from libc.stdint cimport int64_t

from cykernels._runtime.threads cimport Team
from cykernels._shared.scoring cimport Scan, Scoring, next_group
from cykernels._simd.api cimport CK_QUERY_PANEL, Screen, real


cdef struct RoundedTable:  # What a SearchIndex keeps.
    const Screen *screen  # That rounded it. NULL for none.
    char *panels
    char *centre

cdef struct ScreenState:  # A thread's.
    bint is_screened  # The block.
    int64_t n_seen, next_try  # Rows, for these queries. Until the second, no block is screened.
    int64_t n_rows  # Of the next block that is.
    int64_t end_rounded  # The task's queries before this one are rounded.
    int64_t n_survivors  # In the block, so far.
    int64_t redo_query, end_redone  # Only queries from the first need the rows before the second.
    # Query i of the group has the survivors from starts[i] up to starts[i + 1].
    int64_t starts[CK_QUERY_PANEL + 1]
    int64_t *rows
    void *values
    # Buffers.
    char *queries
    char *panels
    char *work
    const char **pair_queries
    float *row_floors

cdef struct Screening:
    RoundedTable table  # Without `panels`, each block is rounded in its turn.
    double max_share  # Of the pairs. If more survive, the screen costs more than it saves.
    int64_t n_unscreened  # A task starts with so many rows, until its bars are high enough.
    bint splits_queries  # Threads should rather share out the queries than the table.
    int64_t block_rows
    const void *row_bars  # Rows from the plan's `end_query` on may have bars of their own.
    char *states
    int64_t state_stride

cdef bint can_screen(int64_t n_cols) noexcept
cdef object plan_screening(Screening *screening, Scoring *plan, RoundedTable kept, int64_t k)
cdef object start_screening(Screening *screening, const Scoring *plan, Team team)
cdef object find_centre(const Scoring *plan, RoundedTable *table)
cdef void round_block(
    const Scan *scan, const RoundedTable *table, char *work, char *panels, const Scoring *plan,
    real _working,
) noexcept nogil
cdef bint next_screened_block(
    Scan *scan, ScreenState *state, const Screening *screening, Scoring *plan, real _working
) noexcept nogil
cdef bint screen_group(
    Scan *scan, ScreenState *state, const double *bars, const Screening *screening,
    const Scoring *plan, real _working,
) noexcept nogil


cdef inline ScreenState *state_of(const Screening *screening, int thread) noexcept nogil:
    """NULL if nothing is screened."""
    if not screening.table.screen:
        return NULL
    return <ScreenState *>(screening.states + thread * screening.state_stride)


cdef inline bint next_screened_group(
    Scan *scan, ScreenState *state, const Screening *screening, Scoring *plan, real working
) noexcept nogil:
    if state and scan.query + scan.n_queries == scan.end_query:
        scan.query, scan.n_queries = scan.end_query, 0
        if not next_screened_block(scan, state, screening, plan, working):
            return False
    return next_group(scan, plan, working)
