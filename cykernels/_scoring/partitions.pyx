"""An index's partitions as a source of rows. A task is one, with the queries that probe it.

The tasks go through the partitions twice: for each query's nearest one, and then for its others.
The nearest holds many of its best rows, so that few of the later rows survive the screen.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_lists cimport new_lists
from cykernels._inputs.tables cimport Table
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.codes cimport Codes
from cykernels._scoring.sources cimport ListedRows, RowSource
from cykernels._scoring.tasks cimport Split, Task, Tasks
from cykernels._simd.api cimport Format, Selection

import numpy as np


@cython.final
@cython.no_gc
cdef class PartitionLayout:
    def __init__(self, members, starts, sizes, n_rows, Codes codes):
        self.members = new_lists(members, np.array([0, len(members)], np.int64), (), ())
        self.starts, self.sizes, self.n_rows, self.codes = starts, sizes, n_rows, codes


cdef RowSource new_partitioned_rows(
    Table table, Format working, PartitionLayout layout, cnp.ndarray probes
):
    """`probes` has each query's partitions, nearest first."""
    cdef PartitionedRows source = PartitionedRows.__new__(PartitionedRows)
    source.lists, source.layout, source.probes = layout.members, layout, probes
    n_read = layout.members.n_ids() * probes.shape[1] // layout.sizes.shape[0]
    source.bind(table, working, n_read + 1, 1)
    source.fits_codes = True
    return source


@cython.final
cdef class PartitionedRows(ListedRows):
    cdef PartitionLayout layout
    cdef const int64_t[:, ::1] probes

    cdef Tasks make_tasks(self, int64_t n_queries, Split split):
        cdef PartitionTasks tasks = PartitionTasks.__new__(PartitionTasks)
        cdef int64_t n_probes = self.probes.shape[1], n_partitions = self.layout.sizes.shape[0]
        cdef int64_t n_pairs = n_queries * n_probes
        cdef int64_t most = 2 * n_partitions + n_pairs // split.max_queries
        tasks.n_queries, tasks.n_parts, tasks.are_small = n_queries, n_probes, True
        tasks.queries = new_workspace(1, 1, n_pairs, 8, True)
        tasks.ends = new_workspace(1, 1, n_partitions, 8, True)
        tasks.tasks = new_workspace(1, 1, min(most, n_pairs) * sizeof(Task) // 8, 8, True)
        tasks.add_probes(self.layout, self.probes, 0, 1, split)
        tasks.add_probes(self.layout, self.probes, 1, n_probes, split)
        return tasks


@cython.final
cdef class PartitionTasks(Tasks):
    cdef Workspace tasks
    cdef Workspace queries  # Each task's, end to end.
    cdef Workspace ends  # For each partition, while its queries are sorted.

    cdef Task task_at(self, int64_t number) noexcept nogil:
        return (<Task *>self.tasks.data)[number]

    cdef add_probes(
        self, PartitionLayout layout, const int64_t[:, ::1] probes, int64_t first, int64_t end,
        Split split,
    ):
        """For each query's probes from `first` up to `end`."""
        cdef int64_t n_partitions = layout.sizes.shape[0], place = self.n_queries * first
        cdef int64_t *ends = <int64_t *>memset(self.ends.data, 0, n_partitions * sizeof(int64_t))
        cdef int64_t *queries = <int64_t *>self.queries.data
        cdef int64_t query, i, partition, n_left, count
        for query in range(self.n_queries):
            for i in range(first, end):
                ends[probes[query, i]] += 1
        for partition in range(n_partitions):
            n_left, ends[partition] = ends[partition], place
            while n_left:
                count = min(n_left, split.max_queries)
                self.add_task(Selection(queries, place, 1, count), layout, partition)
                place, n_left = place + count, n_left - count
        for query in range(self.n_queries):
            for i in range(first, end):
                queries[ends[probes[query, i]]] = query
                ends[probes[query, i]] += 1

    cdef void add_task(self, Selection queries, PartitionLayout layout, int64_t partition) noexcept:
        cdef int64_t start = layout.starts[partition], size = layout.sizes[partition]
        (<Task *>self.tasks.data)[self.count] = Task(queries, start, start + size, 0)
        self.count += 1
        self.max_queries = max(self.max_queries, queries.count)
        self.max_rows = max(self.max_rows, size)
        self.n_pairs += queries.count * size + 1e-9  # Progress divides by it.
