"""Puts each list of rows in order, and takes out -1 and repeats."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove

from cykernels._inputs.row_lists cimport RowLists
from cykernels._runtime.threads cimport Team, finish_team, start_team
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._shared.sorting cimport N_COUNTERS, argsort

cdef enum:  # A thread's buffers.
    ORDER, SPARE, COUNTERS, N_BUFFERS


cdef sort_lists(RowLists lists):
    """A task is a list."""
    cdef int64_t *starts = lists.starts
    cdef int64_t n_lists = lists.n_lists, end = 0, i
    cdef Team team = start_team(10.0 * lists.n_ids(), n_lists)
    cdef Workspace buffers = new_workspace(
        team.n_threads, N_BUFFERS, max(lists.longest(), <int64_t>N_COUNTERS), 8, True
    )
    cdef Workspace counts = new_workspace(1, 1, n_lists, 8, True)
    cdef int64_t *lengths = <int64_t *>counts.data
    if team.is_brief:
        for i in range(n_lists):
            lengths[i] = sort_list(lists, i, buffers, 0)
    else:
        for i in prange(
            n_lists, nogil=True, num_threads=team.n_threads, schedule="dynamic",
            chunksize=team.chunksize,
        ):
            lengths[i] = sort_list(lists, i, buffers, threadid())
    finish_team(team)
    for i in range(n_lists):
        if end < starts[i]:
            memmove(lists.ids + end, lists.ids + starts[i], lengths[i] * sizeof(int64_t))
        starts[i], end = end, end + lengths[i]
    starts[n_lists] = end


cdef inline int64_t sort_list(
    RowLists lists, int64_t number, Workspace buffers, int thread
) noexcept nogil:
    """Returns how many ids are left."""
    cdef int64_t *ids = lists.ids + lists.starts[number]
    cdef int64_t *order = <int64_t *>buffers.buffer(thread, ORDER)
    cdef int64_t *spare = <int64_t *>buffers.buffer(thread, SPARE)
    cdef int64_t count = lists.starts[number + 1] - lists.starts[number]
    cdef int64_t n_kept = 0, previous = -1, i
    argsort(ids, count, False, order, spare, <int64_t *>buffers.buffer(thread, COUNTERS))
    for i in range(count):
        spare[n_kept] = id = ids[order[i]]
        n_kept, previous = n_kept + (id != previous), id
    memcpy(ids, spare, n_kept * sizeof(int64_t))
    return n_kept
