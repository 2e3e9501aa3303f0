"""Encodes an index's rows for the screen. `rows` lists them, or is None for all of the table's."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.results cimport result_for
from cykernels._inputs.row_lists cimport lists_from_array
from cykernels._runtime.threads cimport Team, check_signals, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._scoring.codes cimport Codes, can_encode, new_codes
from cykernels._scoring.metrics cimport Metric
from cykernels._scoring.searches cimport Search, check_search
from cykernels._scoring.sources cimport new_source
from cykernels._shared.tiles cimport byte, ceil_div, round_up
from cykernels._simd.api cimport (
    CK_F32, CK_F64, CK_MAX_PANEL_ROWS, Rows, encoded_bytes, screen_work_bytes,
)

import numpy as np

from cykernels._inputs.arguments import FLOAT64, SLICE_SIZE

cdef enum:
    BLOCK_VALUES = 1 << 15

PANEL_ROWS = CK_MAX_PANEL_ROWS


def check_table(op, table, metric):
    check_search(op, None, table, metric, None)


def start_codes(table, metric, rows=None):
    """Codes with a centre that suits the rows, and no panels. None if they cannot be screened."""
    bound = bind_metric(table, metric, rows)
    return new_codes(bound) if bound.source.n_rows and can_encode(bound) else None


def restore_codes(table, metric, cnp.ndarray centre, cnp.ndarray panels, n_encoded):
    """From arrays of a file. None if they are not such as this screen makes of so many rows."""
    bound = bind_metric(table, metric, np.zeros(1, np.int64))
    if not bound.source.stored.n_rows or not can_encode(bound):
        return None
    like = <object>new_codes(bound).centre
    shape = n_encoded, encoded_bytes(bound.n_cols, False)
    for array, wanted in (centre, (like.shape, like.dtype)), (panels, (shape, np.uint8)):
        if (array.shape, array.dtype) != wanted:
            return None
    return new_codes(bound, centre).with_panels([panels])


def encode(table, metric, Codes codes, rows=None):
    """The panels of the rows. If those do not fill the last, the rest of it is padding."""
    bound = bind_metric(table, metric, rows)
    shape = round_up(bound.source.n_rows, CK_MAX_PANEL_ROWS), encoded_bytes(bound.n_cols, False)
    panels = result_for("SearchIndex", None, shape, np.dtype(np.uint8))
    if len(panels):
        encode_table(bound, codes, panels)
    return panels


cdef Metric bind_metric(table, name, rows):
    cdef Search job = check_search("SearchIndex", None, table, name, None)
    working = CK_F64 if job.dtype is FLOAT64 else CK_F32
    lists = None if rows is None else lists_from_array(job.op, "rows", rows, ())
    query = Rows(NULL, 1, job.table.stored.n_cols, 0, working, 0, NULL)
    job.metric.bind(new_source(job.table, working, lists), query)
    return job.metric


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
