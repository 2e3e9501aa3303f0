"""SearchIndex: encodes a whole table for the screen, once."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from cykernels._runtime.threads cimport Team, check_signals, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._scoring.codes cimport Codes, can_encode, new_codes
from cykernels._scoring.metrics cimport Metric
from cykernels._scoring.searches cimport IndexedTable, Search, check_search
from cykernels._shared.tiles cimport byte, ceil_div, round_up
from cykernels._simd.api cimport CK_F32, CK_F64, CK_MAX_PANEL_ROWS, Rows, screen_work_bytes

from cykernels._inputs.arguments import FLOAT64, SLICE_SIZE

cnp.import_array()

cdef enum:
    BLOCK_VALUES = 1 << 15


def index_table(op, weight, metric):
    """Returns the table with its codes, which the searches take in place of `weight`."""
    cdef Search job = check_search(op, None, weight, metric, None)
    cdef IndexedTable indexed = IndexedTable.__new__(IndexedTable)
    cdef int64_t n_rows = job.table.stored.n_rows, n_cols = job.table.stored.n_cols
    indexed.weight = weight
    job.add_filters(None, None, None)
    job.bind_metric(Rows(NULL, 1, n_cols, 0, CK_F64 if job.dtype is FLOAT64 else CK_F32, 0, NULL))
    if n_rows and can_encode(job.metric):
        indexed.codes = new_codes(job.metric)
        indexed.codes.keep_panels(op, n_rows, n_cols)
        encode_table(job.metric, indexed.codes, indexed.codes.panel_array)
    return indexed


cdef int encode_table(Metric metric, Codes codes, byte[:, ::1] panels) except -1:
    """A task is a block of rows."""
    cdef int64_t n_rows = metric.source.n_rows, n_cols = metric.n_cols, first, end = 0, row
    cdef int64_t block_rows = round_up(BLOCK_VALUES // n_cols, CK_MAX_PANEL_ROWS)
    cdef Team team = start_team(4 * metric.estimate_time(), ceil_div(n_rows, block_rows))
    cdef int64_t slice_rows = round_up(SLICE_SIZE // n_cols, block_rows) * team.n_threads
    metric.source.allocate(team.n_threads, block_rows, metric.stages_rows(1) * n_cols)
    cdef float[:, :, ::1] work = new_workspace(team.n_threads, 1, screen_work_bytes(n_cols) // 4, 4)
    while end < n_rows:
        check_signals()
        first, end = end, min(end + slice_rows, n_rows)
        for row in prange(
            first, end, block_rows, nogil=True, num_threads=team.n_threads, schedule="guided"
        ):
            thread = enter_team(&team)
            block = metric.source.select(row, min(block_rows, n_rows - row))
            rows = metric.source.load(thread, block, 0, n_cols, metric.format)
            codes.encode(&rows, False, <char *>&work[thread, 0, 0], <char *>&panels[row, 0])
    finish_team(team)
    return 0
