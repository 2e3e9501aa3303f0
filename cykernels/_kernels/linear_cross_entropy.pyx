"""linear_cross_entropy, for logits z = x @ table.T + bias and a label y:

    -log_softmax(z)[y]       = log1p(sum(exp(z[c] - z[y]) for c != y))
    -sum(w * log_softmax(z)) = sum(w * (max(z) - z)) + sum(w) * log(sum(exp(z - max(z))))

The second is for label smoothing. Each task keeps an online logsumexp of its part of the logits.
The label's own logit stays out of it, so that a small loss keeps its digits.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, exp, log, log1p

from cykernels._kernels.scores cimport *

cdef enum:
    # The parts decide the order of the sums, so their number must not depend on the threads.
    MAX_TASKS = 64
    MIN_TASK_WORK = 10_000

cdef struct Totals:  # What a part notes about a query.
    LogSumExp others
    Gaps gaps


cdef inline Totals *totals_of(
    const double[:, :, ::1] totals, int64_t part, int64_t query
) noexcept nogil:
    return <Totals *>&totals[part, 0, query * (sizeof(Totals) // 8)]


cdef inline void reduce_logits(
    real *logits, int64_t count, int64_t label, const real *weights, double *label_logit,
    Totals *totals,
) noexcept nogil:
    """`label` counts from the first of these logits, and need not be among them."""
    cdef bint has_label = 0 <= label < count
    if has_label:
        label_logit[0], logits[label] = logits[label], -INFINITY
    update_logsumexp(logits, count, &totals.others)
    cdef double top = totals.others.max
    if weights:
        if has_label:
            logits[label], top = label_logit[0], max(top, label_logit[0])
        update_gaps(logits, weights, count, top, &totals.gaps)


cdef inline void reduce_scores(
    const byte[:, :] table, const real[::1] bias, const real[::1] weights,
    const int64_t[::1] labels, double[::1] label_logits, double[:, :, ::1] totals, Scan *scan,
    Scoring *plan,
) noexcept nogil:
    cdef real *logits
    cdef Totals *total
    cdef int64_t query
    while next_group(scan, table, plan, <real>0):
        logits = <real *>scan.scores
        score(scan, logits, plan.block_rows, plan)
        for query in range(scan.query, scan.query + scan.n_queries):
            total = totals_of(totals, scan.part, query)
            if scan.row == scan.first_row:
                total.others, total.gaps = LogSumExp(-INFINITY, 0), Gaps(-INFINITY, 0, 0)
            if bias is not None:
                add(logits, &bias[scan.row], scan.n_rows)
            reduce_logits(
                logits, scan.n_rows, labels[query] - scan.row,
                <const real *>NULL if weights is None else &weights[scan.row],
                &label_logits[query], total,
            )
            logits += plan.block_rows


cdef inline void merge_parts(
    const double[:, :, ::1] totals, int64_t query, double total_weight, double[::1] losses,
    double[::1] smoothed,
) noexcept nogil:
    """Replace the label's logit in `losses` with its loss."""
    cdef double label = losses[query], largest = label, others = 0, gaps = 0, log_sum
    cdef const Totals *total
    cdef int64_t part
    for part in range(totals.shape[0]):
        largest = max(largest, totals_of(totals, part, query).others.max)
    for part in range(totals.shape[0]):
        total = totals_of(totals, part, query)
        others += total.others.sum * exp(total.others.max - largest)
        gaps += total.gaps.gaps
        if total.gaps.weight:
            gaps += (largest - total.gaps.top) * total.gaps.weight
    log_sum = log1p(others) if label == largest else log(others + exp(label - largest))
    losses[query] = (largest - label) + log_sum
    if smoothed is not None:
        smoothed[query] = gaps + total_weight * log_sum


def linear_cross_entropy(
    const real[:, ::1] x, const byte[:, :] table, int bits, const real[::1] bias,
    const int64_t[::1] labels, const real[::1] weights, double total_weight, double[::1] losses,
    double[::1] smoothed,
):
    """Fill `losses` with the first formula. Given `weights`, whose sum is `total_weight`, fill
    `smoothed` with the second. Every label is in range."""
    cdef Scoring plan
    _queries = plan_scoring(&plan, as_rows(&x[0, 0], x.shape[0], x.shape[1]), table, bits, DOT)
    cdef int64_t query, n_queries = x.shape[0], n_tasks = 1
    plan.work += n_queries * (0.3 * plan.n_rows + 60)
    while n_tasks < MAX_TASKS and plan.work > 2 * n_tasks * MIN_TASK_WORK:
        n_tasks *= 2
    split_tasks(&plan, n_tasks, min(n_tasks, 8), MAX_BLOCK_QUERIES, plan.n_rows)
    cdef Team team = start_team(plan.work, plan.n_tasks)
    cdef double[:, :, ::1] totals
    totals = new_workspace(plan.n_parts, 1, n_queries * (sizeof(Totals) // 8), 8)
    _scans = start_scans(&plan, team)
    cdef int thread
    while resume(&plan):
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            own_mode = swap_float_mode(team.float_mode)
            reduce_scores(
                table, bias, weights, labels, losses, totals, scan_of(&plan, thread), &plan
            )
            swap_float_mode(own_mode)
    for query in prange(n_queries, nogil=True, num_threads=team.n_threads, schedule="static"):
        own_mode = swap_float_mode(team.float_mode)
        merge_parts(totals, query, total_weight, losses, smoothed)
        swap_float_mode(own_mode)
    finish_team(team)
