"""softmax and log_softmax.

    z = x, clipped, scaled and masked
    softmax(z)     = exp(z - max(z)) / sum(exp(z - max(z)))
    log_softmax(z) = (z - max(z)) - log1p(sum(exp(z - max(z))) - 1)

A long row is cut into chunks (the online softmax). Each chunk takes exp against its own maximum
while it is in L1, and is later weighted by exp(its maximum - the row's). Between
those steps, a block's state is in totals[slot] and `kept`.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_flag, as_logit_mask, as_number, as_scale, axis_bits, computed_dtype, needs_float64,
    shape_of,
)
from cykernels._inputs.devices cimport for_checks, gpu_module, gpu_of, to_gpu
from cykernels._inputs.results cimport deliver, result_for, unless_replaced
from cykernels._inputs.views cimport (
    BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, row_views, typed,
)
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, should_stream
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport TILE_BYTES, byte, ceil_div, dtype_of, no_tile, round_up
from cykernels._shared.tiling cimport (
    MIN_COLUMN_BYTES, SHORT_ROW_FOR_EXP, Region, Tiling, buffer_tile, chunk_values, load, locate,
    n_bytes, new_totals, output_tile, plan_tiles, store, stored, suits_column_major, team_for,
    upcoming,
)
from cykernels._simd.api cimport CK_BOOL, CK_F32, CK_F64, Masking, Strided, Tile, real

from functools import partial

import numpy as np

from cykernels._inputs.arguments import FLOAT64, requested_dtype
from cykernels._inputs.views import can_merge
from cykernels._shared.axes import with_axes_last

cdef enum:
    MAX_KEPT_BYTES = 2 << 20  # Longer rows compute exp twice, instead of keeping it.

cdef enum:  # A thread's buffers.
    STAGED, MASK, LOGITS, EXPS, MAXIMA, SUMS, N_BUFFERS  # STAGED is for x, and then for the result.

cdef enum:  # What is noted about a block of long rows.
    CHUNK_MAXIMA, CHUNK_SUMS, CHUNK_FACTORS, ROW_MAXIMA, ROW_SUMS, N_TOTALS

cdef struct Plan:
    Tiling tiling
    Team team
    double clip, scale
    bint log, masked, stream
    bint exps_in_result  # Then the result's cache misses overlap with the computing of exp.


def softmax(op, logits, axis, scale, any_mask, causal, clip, dtype, out):
    gpu, mask = gpu_of(logits), None
    x = as_array(op, "x", for_checks(op, "x", logits, gpu))
    result_dtype = computed_dtype(op, "x", x.descr)
    cdef uint64_t axes = axis_bits(op, axis, x.ndim)
    cdef bint wide = result_dtype is FLOAT64
    if dtype is not None:
        result_dtype = requested_dtype(op, dtype)
    cdef Plan plan
    plan.log, plan.scale = op == "log_softmax", as_scale(op, scale)
    plan.clip = INFINITY if clip is None else as_number(op, "clip", clip)
    if not plan.clip > 0:
        raise ValueError(f"{op}: clip is {plan.clip}; it must be positive")
    wide = wide or result_dtype is FLOAT64 or needs_float64(plan.scale)
    wide = wide or (plan.clip < INFINITY and needs_float64(plan.clip))
    if any_mask is not None:
        mask = as_logit_mask(op, for_checks(op, "mask", any_mask, gpu), shape_of(x))
    cdef bint is_causal = as_flag(op, "causal", causal)
    if is_causal and axes != axis_bits(op, -1, x.ndim):
        raise ValueError(f"{op}: axis is {axis}; with causal=True it must be the last axis")
    if gpu is not None:
        mask = None if mask is None else to_gpu(op, any_mask, mask, gpu)
        return gpu_module(op, "softmax").softmax(
            op, to_gpu(op, logits, x, gpu), axes, plan.scale, mask, is_causal, plan.clip,
            result_dtype, wide, out,
        )
    avoided = () if out is None else (unless_replaced(x, out), mask)
    result = result_for(op, out, shape_of(x), result_dtype, avoided)

    if axes & (axes - 1) != 0 and not can_merge(axes, result, x, mask):
        again = partial(softmax, op, scale=scale, causal=False, clip=clip, dtype=dtype, out=None)
        with_axes_last(again, axes, result, logits=x, any_mask=mask)
    elif cnp.PyArray_SIZE(x):
        per_row = (keys_seen(shape_of(x)) if is_causal else None,)
        for rows, masks, y, seen in row_views((x, mask, result), per_row, axes):
            types = choose_types(wide, rows, y)
            if types == FLOATS:
                softmax_tiles[float, float](rows, masks, typed(seen), y, plan, 0)
            elif types == DOUBLES:
                softmax_tiles[double, double](rows, masks, typed(seen), y, plan, 0)
            elif types == BYTES_AS_FLOATS:
                softmax_tiles[byte, float](rows, masks, typed(seen), y, plan, 0)
            else:
                softmax_tiles[byte, double](rows, masks, typed(seen), y, plan, 0)
    return deliver(result, out)


cdef keys_seen(tuple shape):
    """How many keys each query sees under a causal mask."""
    *_, queries, keys = (1, 1) + shape
    seen = np.arange(keys - queries + 1, keys + 1, dtype=np.int64)
    return seen if len(shape) > 1 else seen.reshape(())


cdef int softmax_tiles(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, Plan plan, real _working,
) except -1:
    """A task is a block of rows. If causal, `n_visible` is how many columns each row keeps."""
    cdef Tiling *tiling = &plan.tiling
    plan.masked = mask is not None or n_visible is not None
    # A result that replaces its input is in the cache already.
    plan.stream = &out[0, 0, 0] != &x[0, 0, 0] and should_stream(n_bytes(out), n_bytes(x))
    # How a row is cut depends on its length alone, so it has the same bits in any batch.
    cdef bint on_leading_axis = out.strides[1] < out.strides[2] and out.shape[1] >= 16
    cdef bint column_major = n_visible is None and (
        on_leading_axis or suits_column_major(x, SHORT_ROW_FOR_EXP)
    )
    plan.tiling = plan_tiles(x, sizeof(real), column_major, 2 * TILE_BYTES, MIN_COLUMN_BYTES)
    plan.team = team_for(tiling, (0.5 if real is float else 1.2) + 0.3 * plan.masked)
    cdef int n_threads = plan.team.n_threads
    cdef bint few = tiling.n_blocks < 4 * n_threads and tiling.n_blocks % n_threads
    cdef int64_t block, n_slots = tiling.n_blocks if few else n_threads
    cdef real[:, :, ::1] buffers, totals, kept = None
    plan.exps_in_result = can_hold_exps(out, tiling, plan.stream, sizeof(real))
    buffers = new_workspace(n_threads, N_BUFFERS, tiling.tile_size, sizeof(real))
    if tiling.n_chunks > 1:
        totals = new_totals(tiling, n_slots if few else 2 * n_slots, N_TOTALS, sizeof(real))
        kept_bytes = tiling.n_chunks * tiling.tile_size * sizeof(real)
        if not (plan.log or plan.exps_in_result) and kept_bytes <= MAX_KEPT_BYTES:
            kept = new_workspace(n_slots, tiling.n_chunks, tiling.tile_size, sizeof(real))
        if few:
            softmax_few_long_rows(x, mask, n_visible, out, totals, kept, buffers, &plan)
        else:
            softmax_long_rows(x, mask, n_visible, out, totals, kept, buffers, &plan)
    elif plan.team.is_brief:
        for block in range(tiling.n_blocks):
            softmax_block(x, mask, n_visible, out, block, buffers, 0, &plan)
    else:
        for block in prange(
            tiling.n_blocks, nogil=True, num_threads=n_threads, schedule="dynamic",
            chunksize=plan.team.chunksize,
        ):
            softmax_block(x, mask, n_visible, out, block, buffers, enter_team(&plan.team), &plan)
    finish_team(plan.team)
    return 0


cdef bint can_hold_exps(stored[:, :, :] out, const Tiling *tiling, bint stream, int size) noexcept:
    """Whether the tiles that output_tile() gives are neither streamed nor reused too early."""
    cdef int64_t run = tiling.tile_rows if tiling.column_major else tiling.tile_cols
    cdef bint in_place = dtype_of(out).format == (CK_F32 if size == 4 else CK_F64) and (
        out.strides[1 if tiling.column_major else 2] == size
    )
    if run < 64 and run % 16:  # Short rows that share a vector would stall on each other's stores.
        return False
    return not stream if in_place else tiling.n_chunks == 1 and dtype_of(out).itemsize == 2


cdef inline void softmax_block(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, int64_t block, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef Strided ahead = upcoming(x, &plan.tiling, block, 0)
    cdef real *maxima = &buffers[thread, MAXIMA, 0]
    cdef real *sums = &buffers[thread, SUMS, 0]
    cdef Tile z = load_logits(x, mask, n_visible, at, buffers, thread, plan), exps
    cdef Tile y = output_tile(out, at, &buffers[thread, STAGED, 0], plan.stream)
    simd.row_max(z, maxima)
    if plan.log:
        simd.row_exp_sum_minus_one(z, maxima, no_tile(), ahead, sums)
        simd.log_normalizers(maxima, sums, at.n_rows, plan.masked, sums)
        write_result(z, maxima, sums, y, plan)
    else:
        exps = tile_for_exps(y, z.n_cols, &buffers[thread, EXPS, 0], plan)
        simd.row_exp_sum(z, maxima, exps, ahead, sums)
        simd.reciprocal(sums, at.n_rows, 0 if plan.masked else NAN, sums)
        write_result(exps, maxima, sums, y, plan)
    store(y, out, at, plan.stream)


cdef void softmax_few_long_rows(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, real[:, :, ::1] totals, real[:, :, ::1] kept, real[:, :, ::1] buffers,
    const Plan *plan,
) noexcept:
    """A task is a chunk, since there are too few blocks to go round. The result is the same."""
    cdef int64_t task, block, n_chunks = plan.tiling.n_chunks
    cdef int64_t n_tasks = plan.tiling.n_blocks * n_chunks
    with nogil:
        for task in prange(n_tasks, num_threads=plan.team.n_threads, schedule="static"):
            block = task // n_chunks
            reduce_chunk(
                x, mask, n_visible, out, block, task % n_chunks, totals, kept, block, buffers,
                enter_team(&plan.team), plan,
            )
        for block in range(plan.tiling.n_blocks):
            merge_chunks(block, totals, block, plan)
        for task in prange(n_tasks, num_threads=plan.team.n_threads, schedule="static"):
            block = task // n_chunks
            finish_chunk(
                x, mask, n_visible, out, block, task % n_chunks, totals, kept, block, buffers,
                enter_team(&plan.team), plan,
            )


cdef void softmax_long_rows(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, real[:, :, ::1] totals, real[:, :, ::1] kept, real[:, :, ::1] buffers,
    const Plan *plan,
) noexcept:
    """A task is a run of blocks. Each is written while the next is read, a chunk at a time, so
    that reads and writes share the memory evenly. A thread's two slots take turns."""
    cdef int64_t step = max(1, plan.team.chunksize // plan.tiling.n_chunks)
    cdef int64_t task, first, end, block, chunk, slot
    cdef int thread, n_threads = plan.team.n_threads
    for task in prange(
        ceil_div(plan.tiling.n_blocks, step), nogil=True, num_threads=n_threads, schedule="dynamic"
    ):
        thread = enter_team(&plan.team)
        first, end = task * step, min((task + 1) * step, plan.tiling.n_blocks)
        for block in range(first, end + 1):
            slot = thread + block % 2 * n_threads
            for chunk in range(plan.tiling.n_chunks):
                if block > first:
                    finish_chunk(
                        x, mask, n_visible, out, block - 1, chunk, totals, kept,
                        (slot + n_threads) % (2 * n_threads), buffers, thread, plan,
                    )
                if block < end:
                    reduce_chunk(
                        x, mask, n_visible, out, block, chunk, totals, kept, slot, buffers, thread,
                        plan,
                    )
            if block < end:
                merge_chunks(block, totals, slot, plan)


cdef inline void finish_chunk(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, int64_t block, int64_t chunk, real[:, :, ::1] totals,
    real[:, :, ::1] kept, int64_t slot, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, chunk)
    cdef Tile y = output_tile(out, at, &buffers[thread, STAGED, 0], plan.stream), z, exps
    cdef int64_t first = chunk * plan.tiling.tile_rows
    cdef real *buffer = room_for_exps(kept, slot, chunk, &buffers[thread, EXPS, 0])
    if plan.log:
        z = load_logits(x, mask, n_visible, at, buffers, thread, plan)
        write_result(z, &totals[slot, ROW_MAXIMA, 0], &totals[slot, ROW_SUMS, 0], y, plan)
    else:
        exps = tile_for_exps(y, visible_part(n_visible, at).n_cols, buffer, plan)
        if kept is None and not plan.exps_in_result:  # There was no room to keep them.
            simd_for(sizeof(real)).row_exp_sum(
                load_logits(x, mask, n_visible, at, buffers, thread, plan),
                &totals[slot, CHUNK_MAXIMA, first], exps, upcoming(x, &plan.tiling, block, chunk),
                &buffers[thread, SUMS, 0],
            )
        write_result(exps, <real *>NULL, &totals[slot, CHUNK_FACTORS, first], y, plan)
    store(y, out, at, plan.stream)


cdef inline void write_result(
    Tile values, const real *maxima, const real *factors, Tile y, const Plan *plan
) noexcept nogil:
    """y = exps * factors or, for the logarithm, (z - maxima) - factors."""
    simd = simd_for(sizeof(real))
    cdef Tile hidden = y  # By causality.
    y.n_cols = values.n_cols
    if plan.log:
        simd.row_shift(values, maxima, factors, y)
    else:
        simd.row_scale(values, factors, y)
    if y.n_cols < hidden.n_cols:
        hidden.data, hidden.n_cols = y.data + y.n_cols * sizeof(real), hidden.n_cols - y.n_cols
        simd.row_fill(-INFINITY if plan.log else 0, factors, hidden)


cdef inline void reduce_chunk(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, int64_t block, int64_t chunk, real[:, :, ::1] totals,
    real[:, :, ::1] kept, int64_t slot, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Region at = locate(&plan.tiling, block, chunk)
    cdef Strided ahead = upcoming(x, &plan.tiling, block, chunk)
    cdef real *maxima = &totals[slot, CHUNK_MAXIMA, chunk * plan.tiling.tile_rows]
    cdef real *sums = &totals[slot, CHUNK_SUMS, chunk * plan.tiling.tile_rows]
    cdef real *buffer = room_for_exps(kept, slot, chunk, &buffers[thread, EXPS, 0])
    cdef Tile z = load_logits(x, mask, n_visible, at, buffers, thread, plan)
    cdef Tile y = output_tile(out, at, buffer, plan.stream)
    simd.row_max(z, maxima)
    if plan.log:
        simd.row_exp_sum_minus_one(z, maxima, no_tile(), ahead, sums)
    else:
        simd.row_exp_sum(z, maxima, tile_for_exps(y, z.n_cols, buffer, plan), ahead, sums)


cdef inline real *room_for_exps(
    real[:, :, ::1] kept, int64_t slot, int64_t chunk, real *otherwise
) noexcept nogil:
    """A thread's two slots share their room: a chunk is written out before it is replaced."""
    return otherwise if kept is None else &kept[slot % kept.shape[0], chunk, 0]


cdef inline Tile load_logits(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible, Region at,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    """The visible part of a region of z."""
    at = visible_part(n_visible, at)
    cdef Masking masking
    masking.clip, masking.scale = plan.clip, plan.scale
    masking.n_visible, masking.mask.data = NULL, NULL
    if n_visible is not None:
        masking.n_visible, masking.first_col = &n_visible[at.batch, at.row], at.col
        masking.visible_step = n_visible.strides[1] // 8
    cdef Tile values = load(x, at, &buffers[thread, STAGED, 0])
    if not plan.masked and plan.scale == 1 and plan.clip == INFINITY:
        return values
    if mask is not None:
        masking.mask = load(mask, at, &buffers[thread, MASK, 0])
        masking.mask_is_bool = dtype_of(mask).format == CK_BOOL
    cdef Tile z = buffer_tile(&buffers[thread, LOGITS, 0], at)
    simd_for(sizeof(real)).clip_scale_mask(values, &masking, z)
    return z


cdef inline Region visible_part(const int64_t[:, :] n_visible, Region at) noexcept nogil:
    """A region without the columns that causality hides from all of its rows."""
    cdef int64_t widest
    if n_visible is not None:
        widest = n_visible[at.batch, at.row + at.n_rows - 1] - at.col
        at.n_cols = min(at.n_cols, round_up(max(1, widest), 16))
    return at


cdef inline Tile tile_for_exps(
    Tile y, int64_t n_cols, real *buffer, const Plan *plan
) noexcept nogil:
    """Where the first `n_cols` exponentials of the result's tile `y` wait to be scaled."""
    if not plan.exps_in_result:
        y = buffer_tile(buffer, Region(0, 0, 0, y.n_rows, n_cols, y.column_major))
    y.n_cols = n_cols
    return y


cdef inline void merge_chunks(
    int64_t block, real[:, :, ::1] totals, int64_t slot, const Plan *plan
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef Tile chunk_maxima = chunk_values(&totals[slot, CHUNK_MAXIMA, 0], &plan.tiling, at)
    cdef Tile chunk_sums = chunk_values(&totals[slot, CHUNK_SUMS, 0], &plan.tiling, at)
    cdef Tile factors = chunk_values(&totals[slot, CHUNK_FACTORS, 0], &plan.tiling, at)
    cdef real *maxima = &totals[slot, ROW_MAXIMA, 0]
    cdef real *sums = &totals[slot, ROW_SUMS, 0]
    if plan.log:
        simd.merge_exp_sums_minus_one(chunk_maxima, chunk_sums, factors, maxima, sums)
        simd.log_normalizers(maxima, sums, at.n_rows, plan.masked, sums)
    else:
        simd.merge_exp_sums(chunk_maxima, chunk_sums, factors, maxima, sums)
        simd.reciprocal(sums, at.n_rows, 0 if plan.masked else NAN, sums)
        simd.row_scale(factors, sums, factors)
