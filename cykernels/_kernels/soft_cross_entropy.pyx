"""Cross-entropy against class probabilities, and its gradient in the same pass.

With p = softmax(logits), a row's probabilities q, class weights w, and smoothing e over C classes:

    targets  = w ((1 - e) q + e / C)
    loss     = -sum(targets log p), over the targets that are not 0
    gradient = p sum(targets) - targets

Products with subnormals are very slow, so those in q are summed apart, times a power of two. In
the gradient's last term they count as 0, as a subnormal p does in its first.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport NAN, isnan

from cykernels._kernels.logsumexp cimport *
from cykernels._kernels.tiles cimport *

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


cdef inline Tile load_targets(
    const byte[:, :, :] labels, Region at, Tile *subnormals, real[:, :, ::1] buffers, int thread,
    const Plan *plan,
) noexcept nogil:
    """What subnormal labels add goes to `subnormals`, magnified. It has no data if none is."""
    cdef real *buffer = &buffers[thread, TARGETS, 0]
    cdef real *magnified = &buffers[thread, SUBNORMALS, 0]
    cdef Tile given = load(labels, at, buffer)
    subnormals[0] = no_tile()
    if split_subnormals(given, dense_tile(buffer, at), dense_tile(magnified, at)):
        given = dense_tile(buffer, at)
        subnormals[0] = weigh_labels(dense_tile(magnified, at), <real>0, at, magnified, plan)
    return weigh_labels(given, <real>(plan.smoothing / plan.tiling.n_cols), at, buffer, plan)


cdef inline Tile sum_targets(
    Tile z, const byte[:, :, :] labels, const real *maxima, const real *logs, Region at,
    real *dots, real *target_sums, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    """Find sum(targets log p) and, unless it is NULL, `target_sums`. Returns the targets."""
    cdef Tile subnormals, log_p = buffer_tile(&buffers[thread, LOG_P, 0], at)
    cdef Tile targets = load_targets(labels, at, &subnormals, buffers, thread, plan)
    cdef real *extra = &buffers[thread, SUBNORMAL_SUMS, 0]
    cdef int64_t row
    row_shift(z, maxima, logs, log_p)
    row_dot_nonzero(targets, log_p, dots)
    if subnormals.data:
        row_dot_nonzero(subnormals, log_p, extra)
        for row in range(at.n_rows):
            dots[row] += extra[row] / CK_MAGNIFICATION
    if target_sums:
        row_sum(targets, target_sums)
    if target_sums and subnormals.data:
        row_sum(subnormals, extra)
        for row in range(at.n_rows):
            target_sums[row] += extra[row] / CK_MAGNIFICATION
    return targets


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
    row_scaled_difference(exps, factors, targets, grads, result)
    store(result, out, at, plan.stream)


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


cdef inline double soft_block(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, byte[:, :] losses, int64_t block, real[:, :, ::1] buffers,
    int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef real *maxima = &buffers[thread, MAXIMA, 0]
    cdef real *sums = &buffers[thread, SUMS, 0]
    cdef real *logs = &buffers[thread, LOGS, 0]
    cdef real *dots = &buffers[thread, DOTS, 0]
    cdef real *target_sums = &buffers[thread, TARGET_SUMS, 0]
    cdef Tile z = load(x, at, &buffers[thread, INPUT, 0])
    cdef Tile exps = buffer_tile(<real *>NULL if out is None else &buffers[thread, EXPS, 0], at)
    row_max(z, maxima)
    row_exp_sum_minus_one(z, maxima, exps, upcoming(x, &plan.tiling, block, 0), sums)
    log_normalizers(maxima, sums, at.n_rows, False, logs)
    cdef Tile targets = sum_targets(
        z, labels, maxima, logs, at, dots, <real *>NULL if out is None else target_sums, buffers,
        thread, plan,
    )
    if out is not None:
        write_gradient(
            exps, targets, sums, logs, target_sums, upstream, out, at, buffers, thread, plan
        )
    return write_losses(dots, losses, at)


cdef void soft_rows(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, byte[:, :] losses, double *loss_sums, real[:, :, ::1] buffers,
    const Plan *plan,
) noexcept:
    """For rows that fit in a tile. A task is a block of them."""
    cdef int64_t block
    if plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            loss_sums[block] = soft_block(x, labels, out, upstream, losses, block, buffers, 0, plan)
        return
    for block in prange(
        plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
        chunksize=plan.team.chunksize,
    ):
        own_mode = swap_float_mode(plan.team.float_mode)
        loss_sums[block] = soft_block(
            x, labels, out, upstream, losses, block, buffers, threadid(), plan
        )
        swap_float_mode(own_mode)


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


cdef inline void differentiate_chunk(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, int64_t block, int64_t chunk, real[:, :, ::1] totals,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, chunk)
    cdef Tile subnormals, exps = buffer_tile(&buffers[thread, EXPS, 0], at)
    row_exp_sum(
        load(x, at, &buffers[thread, INPUT, 0]), &totals[block, ROW_MAXIMA, 0], exps,
        upcoming(x, &plan.tiling, block, chunk), &buffers[thread, SUMS, 0],
    )
    write_gradient(
        exps, load_targets(labels, at, &subnormals, buffers, thread, plan),
        &totals[block, ROW_SUMS, 0], &totals[block, ROW_LOGS, 0],
        &totals[block, ROW_TARGET_SUMS, 0], upstream, out, at, buffers, thread, plan,
    )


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
            log_normalizers(
                &totals[block, ROW_MAXIMA, 0], &totals[block, ROW_SUMS, 0],
                locate(tiling, block, 0).n_rows, False, &totals[block, ROW_LOGS, 0],
            )
        for task in prange(
            n_tasks, num_threads=plan.team.n_threads, schedule="dynamic",
            chunksize=plan.team.chunksize,
        ):
            own_mode = swap_float_mode(plan.team.float_mode)
            sum_chunk(
                x, labels, task // tiling.n_chunks, task % tiling.n_chunks, totals, buffers,
                threadid(), plan,
            )
            swap_float_mode(own_mode)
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
                own_mode = swap_float_mode(plan.team.float_mode)
                differentiate_chunk(
                    x, labels, out, upstream, task // tiling.n_chunks, task % tiling.n_chunks,
                    totals, buffers, threadid(), plan,
                )
                swap_float_mode(own_mode)
    return 0


def soft_cross_entropy(
    const stored[:, :, :] x, const byte[:, :, :] labels, stored[:, :, :] out,
    const double[:, :] upstream, byte[:, :] losses, const real[::1] weights, double smoothing,
    double upstream_scale,
):
    """Fill `losses` and the gradient `out`, where given. Returns the sum of the losses.

    With smoothing, `weights` must be given.
    """
    cdef Plan plan
    plan.class_weights = NULL
    if weights is not None:
        plan.class_weights = &weights[0]
    plan.smoothing, plan.upstream_scale = smoothing, upstream_scale
    plan.stream = out is not None and should_stream(n_bytes(out), n_bytes(x) + n_bytes(labels))
    plan.tiling = plan_reduction(x, sizeof(real))
    plan.team = team_for(&plan.tiling, 0.7 if real is float else 1.5)
    cdef double[:, :, ::1] block_sums = new_workspace(1, 1, plan.tiling.n_blocks, 8)
    cdef double *sums = &block_sums[0, 0, 0]
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(plan.team.n_threads, N_BUFFERS, plan.tiling.tile_size, sizeof(real))
    if plan.tiling.n_chunks == 1:
        soft_rows(x, labels, out, upstream, losses, sums, buffers, &plan)
    else:
        soft_long_rows(x, labels, out, upstream, losses, sums, buffers, &plan)
    finish_team(plan.team)
    for block in range(1, plan.tiling.n_blocks):
        sums[0] += sums[block]
    return sums[0]
