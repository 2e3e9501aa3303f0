"""A task is any subset of the queries against any run of the source's rows."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from cykernels._inputs.row_lists cimport RowLists
from cykernels._shared.tiles cimport ceil_div, round_up
from cykernels._simd.api cimport CK_MAX_PANEL_ROWS, CK_QUERY_GROUP, Selection

cnp.import_array()


cdef class Tasks:
    cdef Task task_at(self, int64_t number) noexcept nogil:
        """Tasks with the same queries follow each other, in the order of their rows."""


cdef class Grid(Tasks):
    """Runs of the queries, each against every part of the rows."""

    cdef Task task_at(self, int64_t number) noexcept nogil:
        cdef int64_t part = number % self.n_parts, row = self.first_row + part * self.max_rows
        cdef Selection queries = run_of(self.first_query, self.n_queries)
        queries = subset(queries, number // self.n_parts * self.max_queries, self.max_queries)
        cdef Task task = Task(queries, row, min(row + self.max_rows, self.end_row), part)
        if self.is_triangular:
            row = max(row, queries.first - queries.first % CK_MAX_PANEL_ROWS)
            task.first_row = min(row, task.end_row)
        return task


cdef Grid new_grid(Selection queries, int64_t first_row, int64_t end_row, Split split):
    """It cuts the rows where that is enough, since each run of queries has to read them again."""
    cdef Grid grid = Grid.__new__(Grid)
    cdef int64_t n_queries = queries.count, n_rows = end_row - first_row
    cdef int64_t n_runs = ceil_div(n_queries, split.max_queries)
    if n_runs > split.n_threads:
        n_runs = round_up(n_runs, split.n_threads)
    grid.n_parts = min(ceil_div(split.n_tasks, n_runs), split.max_parts)
    grid.max_rows = round_up(ceil_div(n_rows, grid.n_parts), split.row_unit)
    grid.n_parts = ceil_div(n_rows, grid.max_rows)
    n_runs = max(
        n_runs, min(ceil_div(split.n_threads, grid.n_parts), ceil_div(n_queries, FEW_QUERIES))
    )
    grid.max_queries = min(round_up(ceil_div(n_queries, n_runs), CK_QUERY_GROUP), n_queries)
    grid.count = ceil_div(n_queries, grid.max_queries) * grid.n_parts
    grid.first_query, grid.n_queries = queries.first, n_queries
    grid.first_row, grid.end_row, grid.n_pairs = first_row, end_row, <double>n_queries * n_rows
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
