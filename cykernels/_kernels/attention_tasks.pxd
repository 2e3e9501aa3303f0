cimport cython
from libc.stdint cimport int64_t

from cykernels._runtime.workspace cimport Workspace


cdef enum:
    MAX_LANES = 16  # Of any target. The vector layer pads rows and columns to whole vectors.

cdef struct Task:  # Some queries of some heads, which all use one key head, and a run of keys.
    int64_t batch, head, n_heads, key_head
    int64_t query, n_queries  # In each of those heads.
    int64_t key, end_key
    int64_t visible_end  # Under the causal rule, the first query sees the keys before this one.


@cython.final
cdef class Tasks:
    cdef int64_t count
    cdef int64_t n_parts  # So many tasks in a row share their queries, and split the keys.
    cdef int64_t max_rows  # A task's heads times its queries.
    cdef double n_pairs  # Of a query and a key, in all the tasks.

    cdef bint is_causal
    cdef int64_t n_sequences, n_extra_keys, group_size, heads_per_task, tasks_per_group, n_groups
    cdef Workspace lists
    cdef int64_t *starts  # Of each sequence, in tokens,
    cdef int64_t *first_blocks  # and in blocks of queries. Both end with the total.

    cdef Task task_at(self, int64_t number) noexcept nogil


cdef Tasks plan_tasks(
    const Py_ssize_t *out_shape, const Py_ssize_t *key_shape, const int64_t[::1] starts,
    bint is_causal,
)
