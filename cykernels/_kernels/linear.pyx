"""linear: out = x @ table.T + bias."""

from cython.parallel cimport prange, threadid

from cykernels._kernels.scores cimport *


cdef inline void linear_task(
    const byte[:, :] table, const real[::1] bias, real[:, ::1] out, int64_t number,
    real[:, :, ::1] buffers, int thread, const Scoring *plan,
) noexcept nogil:
    cdef Task task = locate_task(plan, number)
    cdef int64_t row = task.first_row, query, count, i
    cdef Block block
    while row < task.end_row:
        block = load_block(table, row, task.end_row, buffers, thread, plan)
        query = task.first_query
        while query < task.end_query:
            count = score(&block, query, &task, &out[query, row], out.shape[1], plan)
            if bias is not None:
                for i in range(query, query + count):
                    add(&out[i, row], &bias[row], block.n_rows)
            query += count
        row += block.n_rows


def linear(
    const real[:, ::1] x, const byte[:, :] table, int bits, const real[::1] bias, real[:, ::1] out
):
    """`bits` is that of a quantised table's codes, or 0."""
    cdef Scoring plan
    _queries = plan_scoring(&plan, as_rows(&x[0, 0], x.shape[0], x.shape[1]), table, bits, DOT)
    cdef Team team = start_team(plan.work, out.shape[0] * out.shape[1])
    cdef int64_t task, n_tasks = count_tasks(plan.work, team.n_threads)
    split_tasks(&plan, n_tasks, team.n_threads, MAX_BLOCK_QUERIES, plan.n_rows)
    cdef real[:, :, ::1] buffers = new_block_buffers(&plan, team.n_threads)
    if team.is_brief:
        for task in range(plan.n_tasks):
            linear_task(table, bias, out, task, buffers, 0, &plan)
        return
    for task in prange(plan.n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic"):
        linear_task(table, bias, out, task, buffers, threadid(), &plan)
    finish_team(team)
