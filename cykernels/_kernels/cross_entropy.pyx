"""Cross-entropy, and its gradient in the same pass.

With p = softmax(logits), a row's label y, class weights w, and smoothing e over C classes:

    loss     = -(1 - e) w[y] log p[y] - e / C sum(w log p)
    gradient = p ((1 - e) w[y] + e / C sum(w)) - e / C w - (1 - e) w[y] onehot(y)
"""

from cython.parallel cimport prange
from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_axis, computed_dtype, native_float, require_broadcast, require_shape, shape_of,
)
from cykernels._inputs.id_arrays cimport as_ids, as_int64
from cykernels._inputs.id_ranges cimport IdRange, id_range, is_counted, is_padding, read_once
from cykernels._inputs.results cimport result_for
from cykernels._inputs.views cimport (
    BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, flat_view, row_views, typed,
)
from cykernels._runtime.arrays cimport copy_as
from cykernels._runtime.dispatch cimport copy, simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, should_stream
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.long_rows cimport (
    CHUNK_MAXIMA, CHUNK_SUMS, CHUNK_WEIGHTS, N_TOTALS, ROW_MAXIMA, ROW_SUMS, reduce_long_rows,
)
from cykernels._shared.tiles cimport byte, element
from cykernels._shared.tiling cimport (
    Region, Tiling, add_chunks, buffer_tile, load, locate, n_bytes, new_totals, output_tile,
    plan_reduction, store, store_row_values, stored, team_for, upcoming,
)
from cykernels._simd.api cimport CK_OPAQUE, Strided, Tile, real

import numpy as np

from cykernels._inputs.arguments import FLOAT32, FLOAT64
from cykernels._inputs.id_arrays import check_ids, report_bad_id
from cykernels._inputs.loss_options import as_loss_options, smoothing_weights
from cykernels._kernels.soft_cross_entropy import soft_cross_entropy

cdef enum:  # A thread's buffers. The last ones hold a value for each row.
    INPUT, CLASS_WEIGHTS, LOG_P, EXPS, OUTPUT
    MAXIMA, SUMS, LOGS, SMOOTHING_SUMS, FACTORS, EVEN_SHARES, N_BUFFERS

cdef struct Plan:
    Tiling tiling
    Team team
    IdRange classes  # Its padding is the ignored label.
    const double *class_weights  # NULL for all ones.
    double smoothing, weight_sum, spread_scale, upstream_scale
    bint stream


def cross_entropy(op, any_logits, any_labels, grad, any_axis, tuple loss_options):
    """Returns the loss and, for cross_entropy_and_grad, the gradient of the logits."""
    upstream = logits_grad = None
    if op == "cross_entropy_and_grad":
        upstream = as_array(op, "grad", grad)
        computed_dtype(op, "grad", upstream.dtype)
    logits = as_array(op, "logits", any_logits)
    dtype, axis = computed_dtype(op, "logits", logits.descr), as_axis(op, any_axis, logits.ndim)
    shape = shape_of(logits)
    rows = shape[:axis] + shape[axis + 1:]
    labels = as_labels(op, any_labels, shape, rows)
    options = as_loss_options(op, shape[axis], *loss_options)
    loss = result_for(op, None, rows if options.reduction == "none" else (), dtype)
    if upstream is not None:
        require_broadcast(op, "grad", shape_of(upstream), shape_of(loss))
        logits_grad, upstream = result_for(op, None, shape, dtype), copy_as(upstream, FLOAT64)
    losses = loss if options.reduction == "none" else None
    arguments = op, logits, labels, axis, options, dtype is FLOAT64, upstream, losses, logits_grad
    reduced = (soft_cross_entropy if labels.ndim == logits.ndim else hard_cross_entropy)(*arguments)
    if losses is None or not logits.size:
        fill_quietly(loss, reduced)
    return loss, logits_grad


cdef cnp.ndarray as_labels(op, value, tuple shape, tuple rows):
    """Class numbers of the shape `rows`, or probabilities of the logits' `shape`."""
    labels = as_array(op, "labels", value)
    if not cnp.PyArray_ISINTEGER(labels):
        if native_float(labels.descr) is not None and shape_of(labels) == shape:
            return labels
        try:
            labels = as_ids(op, "labels", value)
        except TypeError as error:
            raise TypeError(f"{error}, or be float probabilities of shape {shape}") from None
    require_shape(op, "labels", shape_of(labels), rows)
    return labels


def hard_cross_entropy(
    op, cnp.ndarray logits, labels, int axis, options, bint wide, upstream, losses, logits_grad
):
    """Fill `losses` and `logits_grad`, where given. Returns the sum or the mean of the losses.

    `logits_grad` may be `logits`.
    """
    cdef int64_t classes = logits.shape[axis]
    cdef cnp.ndarray weights = options.weights
    if not cnp.PyArray_SIZE(logits):
        check_ids(op, "labels", labels, classes, options.ignored)
        return NAN if options.reduction == "mean" else 0.0
    cdef Plan plan
    plan.classes, plan.smoothing = id_range(classes, options.ignored), options.smoothing
    plan.class_weights = NULL if weights is None else <double *>weights.data
    numbers, spread, plan.spread_scale, plan.weight_sum = as_int64(labels), None, 1, 0
    cdef double divisor = 1, total = 0
    if options.reduction == "mean":
        divisor = label_weight_sum(typed(flat_view(numbers)), &plan)
    plan.upstream_scale = 1 / divisor if divisor else NAN
    if plan.smoothing:
        spread, plan.spread_scale, plan.weight_sum = smoothing_weights(
            weights, classes, FLOAT64 if wide else FLOAT32
        )
        spread = spread.reshape((classes,) + (1,) * (logits.ndim - 1 - axis))
    for x, spreads, out, targets, grads, each in row_views(
        (logits, spread, logits_grad), (numbers, upstream, losses), (<uint64_t>1) << axis
    ):
        types, targets, grads = choose_types(wide, x, out), typed(targets), typed(grads)
        if types == FLOATS:
            part = loss_tiles[float, float](x, spreads, out, targets, grads, each, plan, 0)
        elif types == DOUBLES:
            part = loss_tiles[double, double](x, spreads, out, targets, grads, each, plan, 0)
        elif types == BYTES_AS_FLOATS:
            part = loss_tiles[byte, float](x, spreads, out, targets, grads, each, plan, 0)
        else:
            part = loss_tiles[byte, double](x, spreads, out, targets, grads, each, plan, 0)
        if part is None:
            report_bad_id(op, "labels", labels, classes, options.ignored)
        total += <double>part
    return total / divisor if divisor else NAN


cdef double label_weight_sum(const int64_t[:] labels, const Plan *plan) noexcept:
    """The divisor of a mean."""
    cdef double total = 0
    cdef int64_t i, label
    for i in range(labels.shape[0]):
        label = read_once(&labels[i])
        if is_counted(label, plan.classes):
            total += label_weight(label, plan)
    return total


cdef loss_tiles(
    const stored[:, :, :] x, const byte[:, :, :] spread_weights, stored[:, :, :] out,
    const int64_t[:, :] labels, const double[:, :] upstream, byte[:, :] losses, Plan plan,
    real _working,
):
    """Fill `losses` and the gradient `out`, where given. Returns the sum, or None at a bad label.

    A task is a block of rows. With smoothing, `spread_weights` is the classes' weights over
    `spread_scale`, for each row.
    """
    plan.stream = out is not None and &out[0, 0, 0] != &x[0, 0, 0] and (
        should_stream(n_bytes(out), n_bytes(x))
    )
    plan.tiling = plan_reduction(x, sizeof(real))
    plan.team = team_for(&plan.tiling, 0.45 if real is float else 1)
    cdef double[:, :, ::1] block_sums = new_workspace(1, 1, plan.tiling.n_blocks, 8)
    cdef double *sums = &block_sums[0, 0, 0]
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(plan.team.n_threads, N_BUFFERS, plan.tiling.tile_size, sizeof(real))
    cdef int64_t block
    cdef int failed = False
    if plan.tiling.n_chunks > 1:
        failed = cross_entropy_long_rows(
            x, spread_weights, out, labels, upstream, losses, sums, buffers, &plan
        )
    elif plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            failed |= cross_entropy_block(
                x, spread_weights, out, labels, upstream, losses, &sums[block], block, buffers, 0,
                &plan,
            )
    else:
        for block in prange(
            plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
            chunksize=plan.team.chunksize,
        ):
            failed |= cross_entropy_block(
                x, spread_weights, out, labels, upstream, losses, &sums[block], block, buffers,
                enter_team(&plan.team), &plan,
            )
    finish_team(plan.team)
    for block in range(1, 0 if failed else plan.tiling.n_blocks):
        sums[0] += sums[block]
    return None if failed else sums[0]


cdef inline bint cross_entropy_block(
    const stored[:, :, :] x, const byte[:, :, :] spread_weights, stored[:, :, :] out,
    const int64_t[:, :] labels, const double[:, :] upstream, byte[:, :] losses, double *loss_sum,
    int64_t block, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef real *maxima = &buffers[thread, MAXIMA, 0]
    cdef real *sums = &buffers[thread, SUMS, 0]
    cdef real *logs = &buffers[thread, LOGS, 0]
    cdef real *smoothing_sums = &buffers[thread, SMOOTHING_SUMS, 0]
    cdef Tile z = load(x, at, &buffers[thread, INPUT, 0]), weights = z
    cdef Tile exps = buffer_tile(<real *>NULL if out is None else &buffers[thread, EXPS, 0], at)
    simd.row_max(z, maxima)
    simd.row_exp_sum_minus_one(z, maxima, exps, upcoming(x, &plan.tiling, block, 0), sums)
    simd.log_normalizers(maxima, sums, at.n_rows, False, logs)
    if plan.smoothing:
        weights = load(spread_weights, at, &buffers[thread, CLASS_WEIGHTS, 0])
        sum_weighted_log_p(z, weights, maxima, logs, at, &buffers[thread, LOG_P, 0], smoothing_sums)
    if write_losses(z, maxima, logs, smoothing_sums, labels, losses, loss_sum, at, plan):
        return True
    if out is not None:
        write_gradient(exps, weights, sums, logs, labels, upstream, out, at, buffers, thread, plan)
    return False


cdef int cross_entropy_long_rows(
    const stored[:, :, :] x, const byte[:, :, :] spread_weights, stored[:, :, :] out,
    const int64_t[:, :] labels, const double[:, :] upstream, byte[:, :] losses, double *loss_sums,
    real[:, :, ::1] buffers, const Plan *plan,
) except -1:
    """A task is a chunk. Once merged, CHUNK_WEIGHTS holds the logs, CHUNK_SUMS the smoothing, and
    CHUNK_MAXIMA the labels' logits, which the gradient may overwrite in `x`."""
    cdef const Tiling *tiling = &plan.tiling
    cdef real[:, :, ::1] totals = new_totals(tiling, tiling.n_blocks, N_TOTALS, sizeof(real))
    cdef real *smoothing_sums = &buffers[0, SMOOTHING_SUMS, 0]
    cdef int64_t task, block
    cdef int failed = False
    with nogil:
        reduce_long_rows(x, totals, buffers, tiling, plan.team)
        for block in range(tiling.n_blocks):
            simd_for(sizeof(real)).log_normalizers(
                &totals[block, ROW_MAXIMA, 0], &totals[block, ROW_SUMS, 0],
                locate(tiling, block, 0).n_rows, False, &totals[block, CHUNK_WEIGHTS, 0],
            )
            pick_logits(x, labels, locate(tiling, block, 0), &totals[block, CHUNK_MAXIMA, 0], plan)
        if plan.smoothing or out is not None:
            for task in prange(
                tiling.n_blocks * tiling.n_chunks, num_threads=plan.team.n_threads,
                schedule="dynamic", chunksize=plan.team.chunksize,
            ):
                revisit_chunk(
                    x, spread_weights, out, labels, upstream, task // tiling.n_chunks,
                    task % tiling.n_chunks, totals, buffers, enter_team(&plan.team), plan,
                )
        for block in range(tiling.n_blocks):
            if plan.smoothing:
                add_chunks(&totals[block, CHUNK_SUMS, 0], tiling, block, smoothing_sums)
            picked = Tile(<char *>&totals[block, CHUNK_MAXIMA, 0], 0, 0, 0, CK_OPAQUE, True, False)
            failed |= write_losses(  # With that stride of 0, every column is the label's.
                picked, &totals[block, ROW_MAXIMA, 0], &totals[block, CHUNK_WEIGHTS, 0],
                smoothing_sums, labels, losses, &loss_sums[block], locate(tiling, block, 0), plan,
            )
    return failed


cdef inline void pick_logits(
    const stored[:, :, :] x, const int64_t[:, :] labels, Region at, real *logits, const Plan *plan
) noexcept nogil:
    cdef int64_t row, label
    for row in range(at.n_rows):
        label = read_once(&labels[at.batch, at.row + row])
        if is_counted(label, plan.classes):
            one = Region(at.batch, at.row + row, label, 1, 1, False)
            logits[row] = (<real *>load(x, one, &logits[row]).data)[0]


cdef inline void revisit_chunk(
    const stored[:, :, :] x, const byte[:, :, :] spread_weights, stored[:, :, :] out,
    const int64_t[:, :] labels, const double[:, :] upstream, int64_t block, int64_t chunk,
    real[:, :, ::1] totals, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    """The smoothing and the gradient, which need the whole rows' totals."""
    cdef Region at = locate(&plan.tiling, block, chunk)
    cdef real *maxima = &totals[block, ROW_MAXIMA, 0]
    cdef real *logs = &totals[block, CHUNK_WEIGHTS, 0]
    cdef Tile z = load(x, at, &buffers[thread, INPUT, 0]), weights = z
    cdef Tile exps = buffer_tile(&buffers[thread, EXPS, 0], at)
    if plan.smoothing:
        weights = load(spread_weights, at, &buffers[thread, CLASS_WEIGHTS, 0])
        sum_weighted_log_p(
            z, weights, maxima, logs, at, &buffers[thread, LOG_P, 0],
            &totals[block, CHUNK_SUMS, chunk * plan.tiling.tile_rows],
        )
    if out is not None:
        simd_for(sizeof(real)).row_exp_sum(
            z, maxima, exps, upcoming(x, &plan.tiling, block, chunk), &buffers[thread, SUMS, 0]
        )
        write_gradient(
            exps, weights, &totals[block, ROW_SUMS, 0], logs, labels, upstream, out, at, buffers,
            thread, plan,
        )


cdef inline void sum_weighted_log_p(
    Tile z, Tile weights, const real *maxima, const real *logs, Region at, real *buffer, real *sums
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Tile log_p = buffer_tile(buffer, at)
    simd.row_shift(z, maxima, logs, log_p)
    simd.row_dot(weights, log_p, sums)


cdef inline void write_gradient(
    Tile exps, Tile weights, const real *sums, const real *logs, const int64_t[:, :] labels,
    const double[:, :] upstream, stored[:, :, :] out, Region at, real[:, :, ::1] buffers,
    int thread, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef real *factors = &buffers[thread, FACTORS, 0]
    cdef real *even_shares = &buffers[thread, EVEN_SHARES, 0]
    cdef double grad, total, even = plan.smoothing / plan.tiling.n_cols
    cdef int64_t row, label
    for row in range(at.n_rows):
        label = read_once(&labels[at.batch, at.row + row])
        grad = upstream[at.batch, at.row + row] * plan.upstream_scale
        total = even * plan.weight_sum
        if is_counted(label, plan.classes):
            total += (1 - plan.smoothing) * label_weight(label, plan)
        factors[row] = NAN if isnan(logs[row]) else grad * total / (1 + <double>sums[row])
        even_shares[row] = grad * even * plan.spread_scale

    cdef Tile result = output_tile(out, at, &buffers[thread, OUTPUT, 0], plan.stream)
    cdef int64_t col_stride = result.stride if at.column_major else <int64_t>sizeof(real)
    cdef real nothing = 0
    if plan.smoothing:
        simd.row_scaled_difference(exps, factors, weights, even_shares, result)
    else:
        simd.row_scale(exps, factors, result)
    for row in range(at.n_rows):
        label = read_once(&labels[at.batch, at.row + row])
        if not is_counted(label, plan.classes):
            copy(
                Strided(<char *>element(<real *>result.data, result, row, 0), 0, col_stride),
                Strided(<char *>&nothing, 0, 0), 1, at.n_cols, sizeof(real), False,
            )
        elif at.col <= label < at.col + at.n_cols:
            grad = upstream[at.batch, at.row + row] * plan.upstream_scale
            element(<real *>result.data, result, row, label - at.col)[0] -= (
                grad * (1 - plan.smoothing) * label_weight(label, plan)
            )
    store(result, out, at, plan.stream)


cdef inline bint write_losses(
    Tile z, const real *maxima, const real *logs, real *smoothing_sums, const int64_t[:, :] labels,
    byte[:, :] losses, double *loss_sum, Region at, const Plan *plan,
) noexcept nogil:
    """Returns whether a label was bad."""
    cdef int64_t row, label
    cdef real logit
    cdef double loss, total = 0, even = plan.smoothing / plan.tiling.n_cols
    for row in range(at.n_rows):
        label, loss = read_once(&labels[at.batch, at.row + row]), 0
        if is_counted(label, plan.classes):
            logit = element(<real *>z.data, z, row, label)[0]
            if plan.smoothing < 1:  # Or an infinite loss there would become 0 * inf.
                loss = (1 - plan.smoothing) * label_weight(label, plan) * (
                    <double>maxima[row] - logit + logs[row]
                )
            if plan.smoothing:
                loss -= even * plan.spread_scale * smoothing_sums[row]
        elif not is_padding(label, plan.classes):
            return True
        smoothing_sums[row] = loss
        total += loss
    loss_sum[0] = total
    if losses is not None:
        store_row_values(smoothing_sums, losses, at)
    return False


cdef inline double label_weight(int64_t label, const Plan *plan) noexcept nogil:
    return plan.class_weights[label] if plan.class_weights else 1


cpdef fill_quietly(loss, double value):
    if 1e-4 < abs(value) < 6e4:  # Every dtype holds it, and errstate takes a microsecond.
        loss.fill(value)
    else:
        with np.errstate(all="ignore"):
            loss.fill(value)
