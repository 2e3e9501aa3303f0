"""SearchIndex: rounds a whole table for the screen, once."""

cimport numpy as cnp
from cython.parallel cimport prange

from cykernels._inputs.results cimport result_for
from cykernels._runtime.dispatch cimport screen
from cykernels._runtime.threads cimport Team, finish_team, start_team, swap_float_mode
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.lists cimport no_lists
from cykernels._shared.neighbors cimport IndexedTable, Search, check_search
from cykernels._shared.scoring cimport (
    MAX_PANEL_ROWS, Scan, Scoring, align_blocks, as_rows, count_tasks, find_rows, plan_scoring,
    resume, scan_of, split_tasks, start_block, start_scans,
)
from cykernels._shared.screening cimport RoundedTable, can_screen, find_centre, round_block
from cykernels._shared.tiles cimport byte, round_up
from cykernels._simd.api cimport real, rounded_bytes, screen_work_bytes

import numpy as np

from cykernels._inputs.arguments import FLOAT64

cnp.import_array()


def index_table(op, weight, metric):
    """Returns the table with its 8-bit copy, which the searches take in place of `weight`."""
    cdef Search job = check_search(op, None, weight, metric, None)
    cdef IndexedTable indexed = IndexedTable.__new__(IndexedTable)
    indexed.weight = weight
    if job.table.stored.n_rows and can_screen(job.table.stored.n_cols):
        query = np.zeros((1, job.table.stored.n_cols), job.dtype)
        if job.dtype is FLOAT64:
            indexed.owners = round_table[double](query, job, &indexed.rounded)
        else:
            indexed.owners = round_table[float](query, job, &indexed.rounded)
    return indexed


cdef tuple round_table(const real[:, ::1] query, Search job, RoundedTable *rounded):
    """A task is a part of the table, as for one query. Returns the memory of `rounded`."""
    cdef Scoring plan
    queries = as_rows(&query[0, 0], 1, query.shape[1])
    # The screen takes a block format's rows only when they are decoded.
    _arranged = plan_scoring(
        &plan, queries, job.table.stored, job.metric, no_lists(), may_read_blocks=False
    )
    if plan.chunk_cols < plan.n_cols:
        return None
    align_blocks(&plan, screen.panel_rows)
    shape = round_up(plan.n_rows, MAX_PANEL_ROWS), rounded_bytes(plan.n_cols, False)
    cdef byte[:, ::1] panels = result_for(job.op, None, shape, np.dtype(np.uint8))
    rounded.screen, rounded.panels = screen, <char *>&panels[0, 0]
    centre = find_centre(&plan, rounded)
    cdef Team team = start_team(4 * plan.work, plan.n_rows)
    split_tasks(&plan, count_tasks(4 * plan.work, team.n_threads), team.n_threads, 1, plan.n_rows)
    _scans = start_scans(&plan, team)
    cdef float[:, :, ::1] work = new_workspace(
        team.n_threads, 1, screen_work_bytes(plan.n_cols) // 4, 4
    )
    cdef int thread
    while resume(&plan):
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            own_mode = swap_float_mode(team.float_mode)
            round_parts(panels, <char *>&work[thread, 0, 0], thread, rounded, &plan, <real>0)
            swap_float_mode(own_mode)
    finish_team(team)
    return panels.base, centre


cdef inline void round_parts(
    byte[:, ::1] panels, char *work, int thread, const RoundedTable *rounded, Scoring *plan,
    real working,
) noexcept nogil:
    cdef Scan *scan = scan_of(plan, thread)
    while find_rows(scan, plan):
        start_block(scan, plan.block_rows)
        round_block(scan, rounded, work, <char *>&panels[scan.row, 0], plan, working)
