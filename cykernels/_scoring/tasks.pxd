from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.row_lists cimport RowLists
from cykernels._simd.api cimport CK_QUERY_GROUP, Selection


cdef enum:
    FEW_QUERIES = 48  # With fewer in a task, preparing its rows takes over an eighth of the time.
    MAX_TASK_QUERIES = 1152  # It then takes under 1%.
    TASK_WORK = 100_000  # In nanoseconds.

cdef struct Task:
    Selection queries
    int64_t first_place, end_place  # Places in the source of rows.
    int64_t part  # Numbers the tasks that have these queries.

cdef struct Split:  # How to cut a call into tasks.
    int64_t n_tasks, n_threads  # About so many.
    int64_t max_queries, max_parts
    int64_t row_unit  # A part starts at a multiple of it.


cdef class Tasks:  # A subclass sets all of these but the last two.
    cdef int64_t count
    cdef int64_t first_query, n_queries  # The range that holds all the tasks' queries.
    cdef int64_t max_queries, max_rows  # Of one task. They size the buffers.
    cdef int64_t n_parts  # 1 if each query is in exactly one task, and else more.
    cdef double n_pairs  # For progress.
    cdef bint are_small  # Each query is in many, and they share its state.
    cdef bint is_triangular  # Query q is row q, and no query needs the rows before it.

    cdef Task task_at(self, int64_t number) noexcept nogil


cdef class Grid(Tasks):
    cdef Selection queries
    cdef int64_t first_place, end_place


cdef class ListTasks(Tasks):
    cdef RowLists lists
    cdef cnp.ndarray order
    cdef const int64_t *queries_by_list
    cdef int64_t queries_per_list, tasks_per_list


cdef Grid new_grid(Selection queries, int64_t first_place, int64_t end_place, Split split)
cdef ListTasks new_list_tasks(RowLists lists, int64_t n_queries, Split split)


cdef inline Selection run_of(int64_t first, int64_t count) noexcept nogil:
    return Selection(NULL, first, 1, count)


cdef inline Selection subset(Selection whole, int64_t place, int64_t most) noexcept nogil:
    """Up to `most` of them, from `place` on."""
    return Selection(
        whole.ids, whole.first + place * whole.step, whole.step, min(most, whole.count - place)
    )


cdef inline int64_t count_groups(Selection queries) noexcept nogil:
    return (queries.count + CK_QUERY_GROUP - 1) // CK_QUERY_GROUP


cdef inline Selection group_at(Selection queries, int64_t number) noexcept nogil:
    return subset(queries, number * CK_QUERY_GROUP, CK_QUERY_GROUP)


cdef inline int64_t count_tasks(double work, int n_threads) noexcept:
    """Several for each thread if they are long enough, so that a slow core can take fewer."""
    if n_threads == 1:
        return 1
    return n_threads * <int64_t>min(max(work / n_threads / TASK_WORK, 1), 16)
