"""Cross-entropy against class probabilities, and its gradient in the same pass.

With p = softmax(logits), a row's probabilities q, class weights w, and smoothing e over C classes:

    targets  = w ((1 - e) q + e / C)
    loss     = -sum(targets log p), over the targets that are not 0
    gradient = p sum(targets) - targets

Products with subnormals are very slow, so those in q are summed apart, times a power of two. In
the gradient's last term they count as 0, as a subnormal p does in its first.
"""

from cython.parallel cimport prange
from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.views cimport (
    BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, row_views, typed,
)
from cykernels._runtime.arrays cimport copy_as
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, should_stream
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.long_rows cimport N_TOTALS, ROW_MAXIMA, ROW_SUMS, reduce_long_rows
from cykernels._shared.tiles cimport byte, no_tile
from cykernels._shared.tiling cimport (
    Region, Tiling, add_chunks, buffer_tile, dense_tile, load, locate, n_bytes, new_totals,
    output_tile, plan_reduction, store, store_row_values, stored, team_for, upcoming,
)
from cykernels._simd.api cimport CK_MAGNIFICATION, Tile, real

import numpy as np

from cykernels._inputs.arguments import FLOAT32, FLOAT64

cdef enum:  # A thread's buffers. The last ones hold a value for each row.
    INPUT, TARGETS, SUBNORMALS, LOG_P, EXPS, OUTPUT
    MAXIMA, SUMS, LOGS, DOTS, TARGET_SUMS, SUBNORMAL_SUMS, FACTORS, UPSTREAM, N_BUFFERS

cdef enum:  # What is noted about a block of long rows, after reduce_long_rows()'s totals.
    ROW_LOGS = N_TOTALS
    CHUNK_DOTS, CHUNK_TARGET_SUMS, ROW_TARGET_SUMS, N_ALL_TOTALS

cdef struct Plan:
    Tiling tiling
    Team team
    const void *class_weights  # Of the working type. NULL if the targets are the labels as given.
    double smoothing, upstream_scale
    bint stream


def soft_cross_entropy(
    op, cnp.ndarray logits, labels, int axis, options, bint wide, upstream, losses, logits_grad
):
    """Fill `losses` and `logits_grad`, where given. Returns the sum or the mean of the losses."""
    if options.ignored is not None and options.ignored >= 0:
        raise ValueError(
            f"{op}: ignore_index is {options.ignored}, but labels holds probabilities; give a row "
            "that should add nothing probabilities of 0"
        )
    cdef double divisor = 1, total = 0
    for i in range(logits.ndim if options.reduction == "mean" else 0):
        divisor *= 1 if i == axis else logits.shape[i]
    if not cnp.PyArray_SIZE(logits):
        return 0.0 if divisor else NAN
    cdef Plan plan
    plan.class_weights, plan.smoothing, plan.upstream_scale = NULL, options.smoothing, 1 / divisor
    if plan.smoothing or options.weights is not None:
        given = options.weights
        if given is None:
            given = np.broadcast_to(1, logits.shape[axis])
        with np.errstate(all="ignore"):
            weights = copy_as(given, FLOAT64 if wide else FLOAT32)
        plan.class_weights = cnp.PyArray_DATA(weights)
    for x, targets, out, grads, each in row_views(
        (logits, labels, logits_grad), (upstream, losses), (<uint64_t>1) << axis
    ):
        types = choose_types(wide, x, out)
        if types == FLOATS:
            total += soft_tiles[float, float](x, targets, out, typed(grads), each, plan, 0)
        elif types == DOUBLES:
            total += soft_tiles[double, double](x, targets, out, typed(grads), each, plan, 0)
        elif types == BYTES_AS_FLOATS:
            total += soft_tiles[byte, float](x, targets, out, typed(grads), each, plan, 0)
        else:
            total += soft_tiles[byte, double](x, targets, out, typed(grads), each, plan, 0)
    return total / divisor


cdef double soft_tiles(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, byte[:, :] losses, Plan plan, real _working,
) except? -1:
    """A task is a block of rows. Returns the sum of the losses."""
    plan.stream = out is not None and should_stream(n_bytes(out), n_bytes(x) + n_bytes(labels))
    plan.tiling = plan_reduction(x, sizeof(real))
    plan.team = team_for(&plan.tiling, 0.7 if real is float else 1.5)
    cdef double[:, :, ::1] block_sums = new_workspace(1, 1, plan.tiling.n_blocks, 8)
    cdef double *sums = &block_sums[0, 0, 0]
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(plan.team.n_threads, N_BUFFERS, plan.tiling.tile_size, sizeof(real))
    cdef int64_t block
    if plan.tiling.n_chunks > 1:
        soft_long_rows(x, labels, out, upstream, losses, sums, buffers, &plan)
    elif plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            sums[block] = soft_block(x, labels, out, upstream, losses, block, buffers, 0, &plan)
    else:
        for block in prange(
            plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
            chunksize=plan.team.chunksize,
        ):
            sums[block] = soft_block(
                x, labels, out, upstream, losses, block, buffers, enter_team(&plan.team), &plan
            )
    finish_team(plan.team)
    for block in range(1, plan.tiling.n_blocks):
        sums[0] += sums[block]
    return sums[0]


cdef inline double soft_block(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, byte[:, :] losses, int64_t block, real[:, :, ::1] buffers,
    int thread, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef real *maxima = &buffers[thread, MAXIMA, 0]
    cdef real *sums = &buffers[thread, SUMS, 0]
    cdef real *logs = &buffers[thread, LOGS, 0]
    cdef real *dots = &buffers[thread, DOTS, 0]
    cdef real *target_sums = &buffers[thread, TARGET_SUMS, 0]
    cdef Tile z = load(x, at, &buffers[thread, INPUT, 0])
    cdef Tile exps = buffer_tile(<real *>NULL if out is None else &buffers[thread, EXPS, 0], at)
    simd.row_max(z, maxima)
    simd.row_exp_sum_minus_one(z, maxima, exps, upcoming(x, &plan.tiling, block, 0), sums)
    simd.log_normalizers(maxima, sums, at.n_rows, False, logs)
    cdef Tile targets = sum_targets(
        z, labels, maxima, logs, at, dots, <real *>NULL if out is None else target_sums, buffers,
        thread, plan,
    )
    if out is not None:
        write_gradient(
            exps, targets, sums, logs, target_sums, upstream, out, at, buffers, thread, plan
        )
    return write_losses(dots, losses, at)


cdef int soft_long_rows(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, byte[:, :] losses, double *loss_sums, real[:, :, ::1] buffers,
    const Plan *plan,
) except -1:
    """A task is a chunk. Each pass needs the whole rows' totals from the one before."""
    cdef const Tiling *tiling = &plan.tiling
    cdef real[:, :, ::1] totals = new_totals(tiling, tiling.n_blocks, N_ALL_TOTALS, sizeof(real))
    cdef real *dots = &buffers[0, DOTS, 0]
    cdef int64_t task, block, n_tasks = tiling.n_blocks * tiling.n_chunks
    with nogil:
        reduce_long_rows(x, totals, buffers, tiling, plan.team)
        for block in range(tiling.n_blocks):
            simd_for(sizeof(real)).log_normalizers(
                &totals[block, ROW_MAXIMA, 0], &totals[block, ROW_SUMS, 0],
                locate(tiling, block, 0).n_rows, False, &totals[block, ROW_LOGS, 0],
            )
        for task in prange(
            n_tasks, num_threads=plan.team.n_threads, schedule="dynamic",
            chunksize=plan.team.chunksize,
        ):
            sum_chunk(
                x, labels, task // tiling.n_chunks, task % tiling.n_chunks, totals, buffers,
                enter_team(&plan.team), plan,
            )
        for block in range(tiling.n_blocks):
            add_chunks(&totals[block, CHUNK_DOTS, 0], tiling, block, dots)
            loss_sums[block] = write_losses(dots, losses, locate(tiling, block, 0))
            add_chunks(
                &totals[block, CHUNK_TARGET_SUMS, 0], tiling, block,
                &totals[block, ROW_TARGET_SUMS, 0],
            )
        if out is not None:
            for task in prange(
                n_tasks, num_threads=plan.team.n_threads, schedule="dynamic",
                chunksize=plan.team.chunksize,
            ):
                differentiate_chunk(
                    x, labels, out, upstream, task // tiling.n_chunks, task % tiling.n_chunks,
                    totals, buffers, enter_team(&plan.team), plan,
                )
    return 0


cdef inline void sum_chunk(
    const stored[:, :, :] x, const byte[:, :, :] labels, int64_t block, int64_t chunk,
    real[:, :, ::1] totals, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, chunk)
    cdef int64_t place = chunk * plan.tiling.tile_rows
    sum_targets(
        load(x, at, &buffers[thread, INPUT, 0]), labels, &totals[block, ROW_MAXIMA, 0],
        &totals[block, ROW_LOGS, 0], at, &totals[block, CHUNK_DOTS, place],
        &totals[block, CHUNK_TARGET_SUMS, place], buffers, thread, plan,
    )


cdef inline Tile sum_targets(
    Tile z, const byte[:, :, :] labels, const real *maxima, const real *logs, Region at,
    real *dots, real *target_sums, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    """Find sum(targets log p) and, unless it is NULL, `target_sums`. Returns the targets."""
    simd = simd_for(sizeof(real))
    cdef Tile subnormals, log_p = buffer_tile(&buffers[thread, LOG_P, 0], at)
    cdef Tile targets = load_targets(labels, at, &subnormals, buffers, thread, plan)
    cdef real *extra = &buffers[thread, SUBNORMAL_SUMS, 0]
    cdef int64_t row
    simd.row_shift(z, maxima, logs, log_p)
    simd.row_dot_nonzero(targets, log_p, dots)
    if subnormals.data:
        simd.row_dot_nonzero(subnormals, log_p, extra)
        for row in range(at.n_rows):
            dots[row] += extra[row] / CK_MAGNIFICATION
    if target_sums:
        simd.row_sum(targets, target_sums)
    if target_sums and subnormals.data:
        simd.row_sum(subnormals, extra)
        for row in range(at.n_rows):
            target_sums[row] += extra[row] / CK_MAGNIFICATION
    return targets


cdef inline double write_losses(real *dots, byte[:, :] losses, Region at) noexcept nogil:
    """Returns their sum."""
    cdef double total = 0
    cdef int64_t row
    for row in range(at.n_rows):
        dots[row] = 0 - dots[row]  # Unlike a negation, this never gives -0.
        total += dots[row]
    if losses is not None:
        store_row_values(dots, losses, at)
    return total


cdef inline void differentiate_chunk(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, int64_t block, int64_t chunk, real[:, :, ::1] totals,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, chunk)
    cdef Tile subnormals, exps = buffer_tile(&buffers[thread, EXPS, 0], at)
    simd_for(sizeof(real)).row_exp_sum(
        load(x, at, &buffers[thread, INPUT, 0]), &totals[block, ROW_MAXIMA, 0], exps,
        upcoming(x, &plan.tiling, block, chunk), &buffers[thread, SUMS, 0],
    )
    write_gradient(
        exps, load_targets(labels, at, &subnormals, buffers, thread, plan),
        &totals[block, ROW_SUMS, 0], &totals[block, ROW_LOGS, 0],
        &totals[block, ROW_TARGET_SUMS, 0], upstream, out, at, buffers, thread, plan,
    )


cdef inline void write_gradient(
    Tile exps, Tile targets, const real *sums, const real *logs, const real *target_sums,
    const double[:, :] upstream, stored[:, :, :] out, Region at, real[:, :, ::1] buffers,
    int thread, const Plan *plan,
) noexcept nogil:
    cdef real *factors = &buffers[thread, FACTORS, 0]
    cdef real *grads = &buffers[thread, UPSTREAM, 0]
    cdef double grad
    cdef int64_t row
    for row in range(at.n_rows):
        grads[row] = grad = upstream[at.batch, at.row + row] * plan.upstream_scale
        factors[row] = (
            NAN if isnan(logs[row]) else grad * target_sums[row] / (1 + <double>sums[row])
        )
    cdef Tile result = output_tile(out, at, &buffers[thread, OUTPUT, 0], plan.stream)
    simd_for(sizeof(real)).row_scaled_difference(exps, factors, targets, grads, result)
    store(result, out, at, plan.stream)


cdef inline Tile load_targets(
    const byte[:, :, :] labels, Region at, Tile *subnormals, real[:, :, ::1] buffers, int thread,
    const Plan *plan,
) noexcept nogil:
    """What subnormal labels add goes to `subnormals`, magnified. It has no data if none is."""
    simd = simd_for(sizeof(real))
    cdef real *buffer = &buffers[thread, TARGETS, 0]
    cdef real *magnified = &buffers[thread, SUBNORMALS, 0]
    cdef Tile given = load(labels, at, buffer)
    subnormals[0] = no_tile()
    if simd.split_subnormals(given, dense_tile(buffer, at), dense_tile(magnified, at)):
        given = dense_tile(buffer, at)
        subnormals[0] = weigh_labels(dense_tile(magnified, at), <real>0, at, magnified, plan)
    return weigh_labels(given, <real>(plan.smoothing / plan.tiling.n_cols), at, buffer, plan)


cdef inline Tile weigh_labels(
    Tile given, real even, Region at, real *buffer, const Plan *plan
) noexcept nogil:
    cdef Tile targets = dense_tile(buffer, at)
    if not plan.class_weights:
        return given
    cdef const real *weights = <const real *>plan.class_weights + at.col
    cdef real kept = 1 - plan.smoothing
    cdef real *src
    cdef real *dst
    cdef int64_t i, j
    for i in range(at.n_cols if at.column_major else at.n_rows):
        src = <real *>(given.data + i * given.stride)
        dst = <real *>(targets.data + i * targets.stride)
        if at.column_major:
            for j in range(at.n_rows):
                dst[j] = weights[i] * (kept * src[j] + even)
        else:
            for j in range(at.n_cols):
                dst[j] = weights[j] * (kept * src[j] + even)
    return targets
