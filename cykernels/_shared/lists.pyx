"""Each query's list of rows, as the kernels read it."""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove

from cykernels._runtime.threads cimport Team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.sorting cimport N_COUNTERS, argsort

import numpy as np

cnp.import_array()

cdef enum:  # A thread's buffers.
    ORDER, SPARE, COUNTERS, N_BUFFERS


cdef Lists describe_lists(lists) except *:
    """`lists` is a `RowLists` or None, which the caller must keep."""
    cdef Lists described = no_lists()
    if lists is None:
        return described
    cdef cnp.ndarray ids = lists.ids, starts = lists.starts, numbers = lists.numbers
    described.ids, described.starts = <int64_t *>ids.data, <int64_t *>starts.data
    described.n_lists = len(starts) - 1
    if numbers is not None:
        described.numbers = <int64_t *>numbers.data
    return described


cdef sort_lists(lists):
    """Put each list of a `RowLists` in order, and take out -1 and repeats. A task is a list."""
    cdef int64_t[::1] ids = lists.ids, starts = lists.starts, lengths = np.diff(lists.starts)
    cdef int64_t n_lists = lengths.shape[0], longest = 0, i
    if not ids.shape[0]:
        return
    for i in range(n_lists):
        longest = max(longest, lengths[i])
    cdef Team team = start_team(10.0 * ids.shape[0], n_lists)
    cdef int64_t[:, :, ::1] buffers = new_workspace(
        team.n_threads, N_BUFFERS, max(longest, <int64_t>N_COUNTERS), 8, True
    )
    for i in prange(
        n_lists, nogil=True, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        lengths[i] = sort_list(&ids[0] + starts[i], lengths[i], buffers, threadid())
    finish_team(team)
    cdef int64_t end = 0
    for i in range(n_lists):
        if end < starts[i]:
            memmove(&ids[end], &ids[0] + starts[i], lengths[i] * sizeof(int64_t))
        starts[i], end = end, end + lengths[i]
    starts[n_lists] = end


cdef inline int64_t sort_list(
    int64_t *ids, int64_t count, int64_t[:, :, ::1] buffers, int thread
) noexcept nogil:
    """Returns how many ids are left."""
    cdef int64_t *order = &buffers[thread, ORDER, 0]
    cdef int64_t *spare = &buffers[thread, SPARE, 0]
    cdef int64_t n_kept = 0, previous = -1, i
    argsort(ids, count, False, order, spare, &buffers[thread, COUNTERS, 0])
    for i in range(count):
        spare[n_kept] = id = ids[order[i]]
        n_kept, previous = n_kept + (id != previous), id
    memcpy(ids, spare, n_kept * sizeof(int64_t))
    return n_kept
