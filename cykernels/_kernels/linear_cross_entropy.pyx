"""linear_cross_entropy, for logits z = x @ table.T + bias and a label y:

    -log_softmax(z)[y]       = log1p(sum(exp(z[c] - z[y]) for c != y))
    -sum(w * log_softmax(z)) = sum(w * (max(z) - z)) + sum(w) * log(sum(exp(z - max(z))))

The second is for label smoothing. Each task keeps an online logsumexp of its part of the logits.
The label's own logit stays out of it, so that a small loss keeps its digits.

Few classes would not repay that. Their logits are written out, for a block of tokens at a time.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, exp, log, log1p
from libc.stdint cimport int64_t

from cykernels._inputs.tables cimport Table
from cykernels._inputs.views cimport matrix_view, typed
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, finish_team, start_team, swap_float_mode
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.linear_loss cimport LinearLoss, check_linear_loss
from cykernels._shared.lists cimport no_lists
from cykernels._shared.scoring cimport (
    DOT, MAX_BLOCK_QUERIES, Scan, Scoring, as_rows, next_group, plan_scoring, resume, scan_of,
    score, split_tasks, start_scans,
)
from cykernels._simd.api cimport Gaps, LogSumExp, StoredTable, real

import numpy as np

from cykernels._inputs.loss_options import smoothing_weights

cnp.import_array()

cdef enum:
    MAX_FEW_CLASSES = 512
    # The parts decide the order of the sums, so their number must not depend on the threads.
    MAX_TASKS = 64
    MIN_TASK_WORK = 10_000

cdef struct Totals:  # What a part notes about a query.
    LogSumExp others
    Gaps gaps


def linear_cross_entropy(queries, weight, labels, bias, *loss_options):
    op = "linear_cross_entropy"
    cdef LinearLoss job = check_linear_loss(op, queries, weight, labels, bias, loss_options)
    cdef int64_t n_tokens = len(job.x)
    cdef double total = 0
    if n_tokens and job.table.stored.n_rows <= MAX_FEW_CLASSES:
        losses, logits = empty((n_tokens,), job.dtype), <object>job.new_logits()
        for first in range(0, n_tokens, len(logits)):
            total += job.score_block(first, logits[:n_tokens - first], losses, None)
        return job.finish(total, losses)
    with np.errstate(all="ignore"):
        losses = find_losses(job.x, job.table, job.bias, job.labels, job.options)
        return job.finish(losses.sum(), losses)


cdef find_losses(x, Table table, bias, labels, options):
    """The weighted and smoothed loss of each label, in float64."""
    classes, smoothing = table.stored.n_rows, options.smoothing
    losses, smoothed, spread, scale, total = np.empty(labels.size), None, None, 1.0, 0.0
    if not labels.size:
        return losses
    if smoothing:
        spread, scale, total = smoothing_weights(options.weights, classes, x.dtype)
        smoothed, total = np.empty(labels.size), total / scale
    rows = typed(matrix_view(x))
    if x.itemsize == 8:
        score_labels[double](rows, table.stored, bias, labels, spread, total, losses, smoothed)
    else:
        score_labels[float](rows, table.stored, bias, labels, spread, total, losses, smoothed)
    if options.weights is not None:
        losses *= options.weights[labels]
    if smoothed is None:
        return losses
    smoothed *= smoothing / classes * scale
    # With nothing left for the label, an infinite loss there must not become 0 * inf.
    return smoothed if smoothing == 1 else smoothed + (1 - smoothing) * losses


cdef int score_labels(
    const real[:, ::1] x, StoredTable table, const real[::1] bias, const int64_t[::1] labels,
    const real[::1] weights, double total_weight, double[::1] losses, double[::1] smoothed,
) except -1:
    """Fill `losses` with the first formula. Given `weights`, whose sum is `total_weight`, fill
    `smoothed` with the second. Every label is in range."""
    cdef Scoring plan
    queries = as_rows(&x[0, 0], x.shape[0], x.shape[1])
    _arranged = plan_scoring(&plan, queries, table, DOT, no_lists())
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
            reduce_scores(bias, weights, labels, losses, totals, scan_of(&plan, thread), &plan)
            swap_float_mode(own_mode)
    for query in prange(n_queries, nogil=True, num_threads=team.n_threads, schedule="static"):
        own_mode = swap_float_mode(team.float_mode)
        merge_parts(totals, query, total_weight, losses, smoothed)
        swap_float_mode(own_mode)
    finish_team(team)
    return 0


cdef inline void reduce_scores(
    const real[::1] bias, const real[::1] weights, const int64_t[::1] labels,
    double[::1] label_logits, double[:, :, ::1] totals, Scan *scan, Scoring *plan,
) noexcept nogil:
    cdef real *logits
    cdef Totals *total
    cdef int64_t query
    while next_group(scan, plan, <real>0):
        logits = <real *>scan.scores
        score(scan, logits, plan.block_rows, plan)
        for query in range(scan.query, scan.query + scan.n_queries):
            total = totals_of(totals, scan.part, query)
            if scan.row == scan.first_row:
                total.others, total.gaps = LogSumExp(-INFINITY, 0), Gaps(-INFINITY, 0, 0)
            if bias is not None:
                simd_for(sizeof(real)).add(logits, &bias[scan.row], scan.n_rows)
            reduce_logits(
                logits, scan.n_rows, labels[query] - scan.row,
                <const real *>NULL if weights is None else &weights[scan.row],
                &label_logits[query], total,
            )
            logits += plan.block_rows


cdef inline void reduce_logits(
    real *logits, int64_t count, int64_t label, const real *weights, double *label_logit,
    Totals *totals,
) noexcept nogil:
    """`label` counts from the first of these logits, and need not be among them."""
    simd = simd_for(sizeof(real))
    cdef bint has_label = 0 <= label < count
    if has_label:
        label_logit[0], logits[label] = logits[label], -INFINITY
    simd.update_logsumexp(logits, count, &totals.others)
    cdef double top = totals.others.max
    if weights:
        if has_label:
            logits[label], top = label_logit[0], max(top, label_logit[0])
        simd.update_gaps(logits, weights, count, top, &totals.gaps)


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


cdef inline Totals *totals_of(
    const double[:, :, ::1] totals, int64_t part, int64_t query
) noexcept nogil:
    return <Totals *>&totals[part, 0, query * (sizeof(Totals) // 8)]
