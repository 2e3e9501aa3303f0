"""linear: out = x @ table.T + bias."""

from cython.parallel cimport prange

from cykernels._kernels.scores cimport *


cdef inline void write_scores(
    const byte[:, :] table, const real[::1] bias, real[:, ::1] out, Scan *scan, Scoring *plan
) noexcept nogil:
    cdef int64_t query
    while next_group(scan, table, plan, <real>0):
        score(scan, &out[scan.query, scan.row], out.shape[1], plan)
        if bias is not None:
            for query in range(scan.query, scan.query + scan.n_queries):
                add(&out[query, scan.row], &bias[scan.row], scan.n_rows)


def linear(
    const real[:, ::1] x, const byte[:, :] table, int bits, const real[::1] bias, real[:, ::1] out
):
    """`bits` is that of a quantised table's codes, or 0."""
    cdef Scoring plan
    _queries = plan_scoring(&plan, as_rows(&x[0, 0], x.shape[0], x.shape[1]), table, bits, DOT)
    cdef Team team = start_team(plan.work, out.shape[0] * out.shape[1])
    cdef int64_t n_tasks = count_tasks(plan.work, team.n_threads)
    split_tasks(&plan, n_tasks, team.n_threads, MAX_BLOCK_QUERIES, plan.n_rows)
    _scans = start_scans(&plan, team)
    cdef int thread
    while resume(&plan):
        if team.is_brief:
            write_scores(table, bias, out, scan_of(&plan, 0), &plan)
            continue
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            own_mode = swap_float_mode(team.float_mode)
            write_scores(table, bias, out, scan_of(&plan, thread), &plan)
            swap_float_mode(own_mode)
    finish_team(team)
