"""linear_cross_entropy, for logits z = x @ table.T + bias and a label y:

    -log_softmax(z)[y]       = log1p(sum(exp(z[c] - z[y]) for c != y))
    -sum(w * log_softmax(z)) = sum(w) * logsumexp(z) - sum(w * z)     # For label smoothing.

Each task keeps an online logsumexp of its part of the logits. The label's own logit stays out of
it, so that a small loss keeps its digits.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, exp, log, log1p

from cykernels._kernels.scores cimport *

cdef enum:
    # The parts decide the order of the sums, so their number must not depend on the threads.
    MAX_TASKS = 64
    MIN_TASK_WORK = 10_000

cdef enum:  # What a part notes about a query. The first two are a LogSumExp.
    MAX, SUM, WEIGHTED_SUM, N_TOTALS


cdef inline void reduce_task(
    const byte[:, :] table, const real[::1] bias, const real[::1] weights,
    const int64_t[::1] labels, double[::1] label_logits, double[:, :, ::1] totals, int64_t number,
    real[:, :, ::1] blocks, real[:, :, ::1] buffers, int thread, const Scoring *plan,
) noexcept nogil:
    cdef Task task = locate_task(plan, number)
    cdef int64_t row = task.first_row, query, count, i
    cdef Block block
    cdef real *logits
    cdef double *total
    for i in range(task.first_query, task.end_query):
        total = &totals[task.part, 0, i * N_TOTALS]
        total[MAX], total[SUM], total[WEIGHTED_SUM] = -INFINITY, 0, 0
    while row < task.end_row:
        block = load_block(table, row, task.end_row, blocks, thread, plan)
        query = task.first_query
        while query < task.end_query:
            logits = &buffers[thread, SCORES, 0]
            count = score(&block, query, &task, logits, plan.block_rows, plan)
            for i in range(query, query + count):
                total = &totals[task.part, 0, i * N_TOTALS]
                if bias is not None:
                    add(logits, &bias[row], block.n_rows)
                if weights is not None:
                    total[WEIGHTED_SUM] += weighted_sum(logits, &weights[row], block.n_rows)
                if row <= labels[i] < row + block.n_rows:
                    label_logits[i], logits[labels[i] - row] = logits[labels[i] - row], -INFINITY
                update_logsumexp(logits, block.n_rows, <LogSumExp *>total)
                logits += plan.block_rows
            query += count
        row += block.n_rows


cdef inline void merge_parts(
    const double[:, :, ::1] totals, int64_t query, double total_weight, double[::1] losses,
    double[::1] smoothed,
) noexcept nogil:
    """Replace the label's logit in `losses` with its loss."""
    cdef double label = losses[query], largest = label, others = 0, weighted = 0, log_sum
    cdef const double *total
    cdef int64_t part
    for part in range(totals.shape[0]):
        largest = max(largest, totals[part, 0, query * N_TOTALS + MAX])
    for part in range(totals.shape[0]):
        total = &totals[part, 0, query * N_TOTALS]
        others += total[SUM] * exp(total[MAX] - largest)
        weighted += total[WEIGHTED_SUM]
    log_sum = log1p(others) if label == largest else log(others + exp(label - largest))
    losses[query] = (largest - label) + log_sum
    if smoothed is not None:
        smoothed[query] = (total_weight * largest - weighted) + total_weight * log_sum


def linear_cross_entropy(
    const real[:, ::1] x, const byte[:, :] table, int bits, const real[::1] bias,
    const int64_t[::1] labels, const real[::1] weights, double total_weight, double[::1] losses,
    double[::1] smoothed,
):
    """Fill `losses` with the first formula. Given `weights`, whose sum is `total_weight`, fill
    `smoothed` with the second. Every label is in range."""
    cdef Scoring plan
    _queries = plan_scoring(&plan, as_rows(&x[0, 0], x.shape[0], x.shape[1]), table, bits, DOT)
    cdef int64_t task, query, n_queries = x.shape[0], n_tasks = 1
    plan.work += n_queries * (0.3 * plan.n_rows + 60)
    while n_tasks < MAX_TASKS and plan.work > 2 * n_tasks * MIN_TASK_WORK:
        n_tasks *= 2
    split_tasks(&plan, n_tasks, min(n_tasks, 8), MAX_BLOCK_QUERIES, plan.n_rows)
    cdef Team team = start_team(plan.work, plan.n_tasks)
    cdef double[:, :, ::1] totals = new_workspace(plan.n_parts, 1, n_queries * N_TOTALS, 8)
    cdef real[:, :, ::1] blocks = new_block_buffers(&plan, team.n_threads)
    cdef real[:, :, ::1] buffers = new_score_buffers(&plan, team.n_threads)
    with nogil:
        for task in prange(plan.n_tasks, num_threads=team.n_threads, schedule="dynamic"):
            reduce_task(
                table, bias, weights, labels, losses, totals, task, blocks, buffers, threadid(),
                &plan,
            )
        for query in prange(n_queries, num_threads=team.n_threads, schedule="static"):
            merge_parts(totals, query, total_weight, losses, smoothed)
    finish_team(team)
