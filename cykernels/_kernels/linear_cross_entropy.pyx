"""linear_cross_entropy, for logits z = x @ table.T + bias and a label y:

    -log_softmax(z)[y]       = log1p(sum(exp(z[c] - z[y]) for c != y))
    -sum(w * log_softmax(z)) = sum(w * (max(z) - z)) + sum(w) * log(sum(exp(z - max(z))))

The second is for label smoothing. Each task keeps an online logsumexp of its part of the logits.
The label's own logit stays out of it, so that a small loss keeps its digits.

Few classes would not repay that. Their logits are written out, for a block of tokens at a time.
"""

cimport cython
from cython.parallel cimport prange
from libc.math cimport INFINITY, exp, log, log1p
from libc.stdint cimport int64_t

from cykernels._inputs.tables cimport Table
from cykernels._inputs.views cimport matrix_view, typed
from cykernels._kernels.linear_loss cimport LinearLoss, check_linear_loss
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.dot_products cimport choose_dot_product
from cykernels._scoring.engine cimport Engine, new_engine
from cykernels._scoring.products cimport Product, as_rows
from cykernels._scoring.reductions cimport Reduction, Scores, scores_of
from cykernels._scoring.sources cimport new_source
from cykernels._scoring.tasks cimport Tasks
from cykernels._simd.api cimport Gaps, LogSumExp, real

import numpy as np

from cykernels._inputs.loss_options import smoothing_weights

cdef enum:
    MAX_FEW_CLASSES = 512
    # The parts decide the order of the sums, so their number must not depend on the threads.
    MAX_TASKS = 64
    MIN_TASK_WORK = 10_000

cdef struct Totals:  # What a part notes about a query.
    LogSumExp others
    Gaps gaps


def linear_cross_entropy(queries, weight, labels, bias, tuple loss_options):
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
        score_labels[double](rows, table, bias, labels, spread, total, losses, smoothed)
    else:
        score_labels[float](rows, table, bias, labels, spread, total, losses, smoothed)
    if options.weights is not None:
        losses *= options.weights[labels]
    if smoothed is None:
        return losses
    smoothed *= smoothing / classes * scale
    # With nothing left for the label, an infinite loss there must not become 0 * inf.
    return smoothed if smoothing == 1 else smoothed + (1 - smoothing) * losses


cdef int score_labels(
    const real[:, ::1] x, Table table, const real[::1] bias, const int64_t[::1] labels,
    const real[::1] weights, double total_weight, double[::1] losses, double[::1] smoothed,
) except -1:
    """Fill `losses` with the first formula. Given `weights`, whose sum is `total_weight`, fill
    `smoothed` with the second. Every label is in range."""
    queries = as_rows(&x[0, 0], x.shape[0], x.shape[1])
    source = new_source(table, queries.format, None)
    cdef Product product = choose_dot_product(source, queries, 0)
    cdef int64_t query, n_queries = x.shape[0], n_tasks = 1
    cdef double work = product.estimate_time() + n_queries * (0.3 * source.n_rows + 60)
    while n_tasks < MAX_TASKS and work > 2 * n_tasks * MIN_TASK_WORK:
        n_tasks *= 2
    cdef Tasks tasks = source.make_tasks(n_queries, product.plan_split(n_tasks, min(n_tasks, 8)))
    cdef Team team = start_team(work, tasks.count)
    cdef LogSumExps sums = LogSumExps.__new__(LogSumExps)
    sums.labels, sums.label_logits, sums.itemsize = &labels[0], &losses[0], sizeof(real)
    if bias is not None:
        sums.bias = &bias[0]
    if weights is not None:
        sums.weights = &weights[0]
    cdef Engine engine = new_engine(tasks, product, sums, team)
    cdef int thread
    while engine.resume():
        for thread in prange(team.n_threads, nogil=True, num_threads=team.n_threads):
            engine.work(thread)
    for query in prange(n_queries, nogil=True, num_threads=team.n_threads, schedule="static"):
        enter_team(&team)
        merge_parts(sums.totals, query, total_weight, losses, smoothed)
    finish_team(team)
    return 0


@cython.final
cdef class LogSumExps(Reduction):
    """Keeps the totals of each part and query, and notes each label's logit."""

    cdef const int64_t *labels
    cdef const void *bias  # Each of these two may be NULL.
    cdef const void *weights
    cdef double *label_logits
    cdef int64_t itemsize
    cdef Workspace totals

    cdef allocate(self, int n_threads, Tasks tasks, int64_t max_rows):
        self.totals = new_workspace(tasks.n_parts, 1, tasks.n_queries * (sizeof(Totals) // 8), 8)

    cdef void reduce(self, int thread, const Scores *scores) noexcept nogil:
        for i in range(scores.queries.count):
            if self.itemsize == 8:
                reduce_query(self, scores, scores.queries.first + i, <double *>scores_of(scores, i))
            else:
                reduce_query(self, scores, scores.queries.first + i, <float *>scores_of(scores, i))


cdef inline void reduce_query(
    LogSumExps sums, const Scores *scores, int64_t query, real *logits
) noexcept nogil:
    cdef int64_t first = scores.rows.first, count = scores.rows.count
    cdef Totals *totals = totals_of(sums.totals, scores.task.part, query)
    cdef const real *weights = <const real *>sums.weights + first if sums.weights else NULL
    if first == scores.task.first_place:
        totals.others, totals.gaps = LogSumExp(-INFINITY, 0), Gaps(-INFINITY, 0, 0)
    if sums.bias:
        simd_for(sizeof(real)).add(logits, <const real *>sums.bias + first, count)
    label = sums.labels[query] - first
    reduce_logits(logits, count, label, weights, sums.label_logits + query, totals)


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
    Workspace totals, int64_t query, double total_weight, double[::1] losses,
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


cdef inline Totals *totals_of(Workspace totals, int64_t part, int64_t query) noexcept nogil:
    return <Totals *>totals.buffer(part, 0) + query
