"""A task is any subset of the queries against any run of the source's rows."""

from libc.stdint cimport int64_t

from cykernels._inputs.row_lists cimport RowLists
from cykernels._shared.tiles cimport ceil_div, round_up
from cykernels._simd.api cimport CK_MAX_PANEL_ROWS, CK_QUERY_GROUP, Selection


cdef class Tasks:
    cdef Task task_at(self, int64_t number) noexcept nogil:
        """A subclass must define it. A thread saves work if its next task has the same queries."""


cdef class Grid(Tasks):
    """Batches of the queries, each against every part of the rows."""

    cdef Task task_at(self, int64_t number) noexcept nogil:
        cdef int64_t part = number % self.n_parts, first = self.first_place + part * self.max_rows
        queries = subset(self.queries, number // self.n_parts * self.max_queries, self.max_queries)
        cdef Task task = Task(queries, first, min(first + self.max_rows, self.end_place), part)
        if self.is_triangular:
            first = max(first, queries.first - queries.first % CK_MAX_PANEL_ROWS)
            task.first_place = min(first, task.end_place)
        return task


cdef Grid new_grid(Selection queries, int64_t first_place, int64_t end_place, Split split):
    """It cuts the rows where that is enough, since each batch of queries has to read them again."""
    cdef Grid grid = Grid.__new__(Grid)
    cdef int64_t n_queries = queries.count, n_rows = end_place - first_place
    cdef int64_t n_batches = ceil_div(n_queries, split.max_queries)
    if n_batches > split.n_threads:
        n_batches = round_up(n_batches, split.n_threads)
    grid.n_parts = min(ceil_div(split.n_tasks, n_batches), split.max_parts)
    grid.max_rows = round_up(ceil_div(n_rows, grid.n_parts), split.row_unit)
    grid.n_parts = ceil_div(n_rows, grid.max_rows)
    n_batches = max(
        n_batches, min(ceil_div(split.n_threads, grid.n_parts), ceil_div(n_queries, FEW_QUERIES))
    )
    grid.max_queries = min(round_up(ceil_div(n_queries, n_batches), CK_QUERY_GROUP), n_queries)
    grid.count = ceil_div(n_queries, grid.max_queries) * grid.n_parts
    grid.queries, grid.first_query, grid.n_queries = queries, queries.first, n_queries
    grid.first_place, grid.end_place = first_place, end_place
    grid.n_pairs = <double>n_queries * n_rows
    return grid


cdef class ListTasks(Tasks):
    """Each list of rows, against the queries that have it."""

    cdef Task task_at(self, int64_t number) noexcept nogil:
        cdef int64_t list_number = number // self.tasks_per_list, count = self.queries_per_list
        cdef Selection queries = Selection(self.queries_by_list, list_number * count, 1, count)
        queries = subset(queries, number % self.tasks_per_list * self.max_queries, self.max_queries)
        return Task(queries, self.lists.starts[list_number], self.lists.starts[list_number + 1], 0)


cdef ListTasks new_list_tasks(RowLists lists, int64_t n_queries, Split split):
    """Lists are shared only by broadcasting, so each has as many queries."""
    cdef ListTasks tasks = ListTasks.__new__(ListTasks)
    tasks.lists, tasks.n_queries, tasks.n_parts = lists, n_queries, 1
    if lists.numbers:
        tasks.order = lists.number_array.argsort(kind="stable")
        tasks.queries_by_list = <int64_t *>tasks.order.data
    tasks.queries_per_list = n_queries // lists.n_lists
    tasks.max_queries = min(
        tasks.queries_per_list, split.max_queries, ceil_div(n_queries, split.n_tasks)
    )
    tasks.tasks_per_list = ceil_div(tasks.queries_per_list, tasks.max_queries)
    tasks.count, tasks.max_rows = lists.n_lists * tasks.tasks_per_list, lists.longest()
    tasks.n_pairs = <double>lists.n_ids() * tasks.queries_per_list
    return tasks
