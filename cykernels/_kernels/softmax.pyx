"""softmax and log_softmax.

    z = x, clipped, scaled and masked
    softmax(z)     = exp(z - max(z)) / sum(exp(z - max(z)))
    log_softmax(z) = (z - max(z)) - log1p(sum(exp(z - max(z))) - 1)

A long row is cut into chunks (the online softmax). Each chunk takes exp against its own maximum
while it is in L1, and is later weighted by exp(its maximum - the row's).
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN

from cykernels._kernels.tiles cimport *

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
    bint scales_to_halves  # row_scale() converts them too, which saves a pass.


cdef inline Region visible_part(const int64_t[:, :] n_visible, Region at) noexcept nogil:
    """A region without the columns that causality hides from all of its rows."""
    cdef int64_t widest
    if n_visible is not None:
        widest = n_visible[at.batch, at.row + at.n_rows - 1] - at.col
        at.n_cols = min(at.n_cols, round_up(max(1, widest), 16))
    return at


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
    clip_scale_mask(values, &masking, z)
    return z


cdef inline Tile tile_for_exps(
    Tile y, int64_t n_cols, real *buffer, const Plan *plan
) noexcept nogil:
    """Where the first `n_cols` exponentials of the result's tile `y` wait to be scaled."""
    if not plan.exps_in_result:
        y = buffer_tile(buffer, Region(0, 0, 0, y.n_rows, n_cols, y.column_major))
    y.n_cols = n_cols
    return y


cdef inline void normalize(
    Tile values, const real *maxima, const real *factors, Tile y, const Plan *plan
) noexcept nogil:
    """y = exps * factors or, for the logarithm, (z - maxima) - factors."""
    cdef Tile hidden = y  # By causality.
    y.n_cols = values.n_cols
    if plan.log:
        row_shift(values, maxima, factors, y)
    else:
        row_scale(values, factors, y)
    if y.n_cols < hidden.n_cols:
        hidden.data, hidden.n_cols = y.data + y.n_cols * sizeof(real), hidden.n_cols - y.n_cols
        row_fill(-INFINITY if plan.log else 0, factors, hidden)


cdef inline void softmax_block(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, int64_t block, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef Strided ahead = upcoming(x, &plan.tiling, block, 0)
    cdef real *maxima = &buffers[thread, MAXIMA, 0]
    cdef real *sums = &buffers[thread, SUMS, 0]
    cdef Tile z = load_logits(x, mask, n_visible, at, buffers, thread, plan), exps
    cdef Tile y = output_tile(out, at, &buffers[thread, STAGED, 0], plan.stream)
    row_max(z, maxima)
    if plan.log:
        row_exp_sum_minus_one(z, maxima, no_tile(), ahead, sums)
        log_normalizers(maxima, sums, at.n_rows, plan.masked, sums)
        normalize(z, maxima, sums, y, plan)
    else:
        exps = tile_for_exps(y, z.n_cols, &buffers[thread, EXPS, 0], plan)
        row_exp_sum(z, maxima, exps, ahead, sums)
        reciprocal(sums, at.n_rows, 0 if plan.masked else NAN, sums)
        if plan.scales_to_halves:
            y.data, y.stride, y.format = address(out, at).data, out.strides[1], dtype_of(out).format
            y.stream = plan.stream and streams_well(y.data, y.stride, 2 * y.n_cols)
        normalize(exps, maxima, sums, y, plan)
    store(y, out, at, plan.stream)


cdef void softmax_rows(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, real[:, :, ::1] buffers, const Plan *plan,
) noexcept:
    """For rows that fit in a tile. A task is a block of them."""
    cdef int64_t block
    if plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            softmax_block(x, mask, n_visible, out, block, buffers, 0, plan)
        return
    for block in prange(
        plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
        chunksize=plan.team.chunksize,
    ):
        own_mode = swap_float_mode(plan.team.float_mode)
        softmax_block(x, mask, n_visible, out, block, buffers, threadid(), plan)
        swap_float_mode(own_mode)


# Long rows take three steps. Between them, a block's state is in totals[slot] and `kept`.

cdef inline real *room_for_exps(
    real[:, :, ::1] kept, int64_t slot, int64_t chunk, real *otherwise
) noexcept nogil:
    """A thread's two slots share their room: a chunk is written out before it is replaced."""
    return otherwise if kept is None else &kept[slot % kept.shape[0], chunk, 0]


cdef inline void reduce_chunk(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, int64_t block, int64_t chunk, real[:, :, ::1] totals,
    real[:, :, ::1] kept, int64_t slot, real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, chunk)
    cdef Strided ahead = upcoming(x, &plan.tiling, block, chunk)
    cdef real *maxima = &totals[slot, CHUNK_MAXIMA, chunk * plan.tiling.tile_rows]
    cdef real *sums = &totals[slot, CHUNK_SUMS, chunk * plan.tiling.tile_rows]
    cdef real *buffer = room_for_exps(kept, slot, chunk, &buffers[thread, EXPS, 0])
    cdef Tile z = load_logits(x, mask, n_visible, at, buffers, thread, plan)
    cdef Tile y = output_tile(out, at, buffer, plan.stream)
    row_max(z, maxima)
    if plan.log:
        row_exp_sum_minus_one(z, maxima, no_tile(), ahead, sums)
    else:
        row_exp_sum(z, maxima, tile_for_exps(y, z.n_cols, buffer, plan), ahead, sums)


cdef inline void merge_chunks(
    int64_t block, real[:, :, ::1] totals, int64_t slot, const Plan *plan
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef Tile chunk_maxima = chunk_values(&totals[slot, CHUNK_MAXIMA, 0], &plan.tiling, at)
    cdef Tile chunk_sums = chunk_values(&totals[slot, CHUNK_SUMS, 0], &plan.tiling, at)
    cdef Tile factors = chunk_values(&totals[slot, CHUNK_FACTORS, 0], &plan.tiling, at)
    cdef real *maxima = &totals[slot, ROW_MAXIMA, 0]
    cdef real *sums = &totals[slot, ROW_SUMS, 0]
    if plan.log:
        merge_exp_sums_minus_one(chunk_maxima, chunk_sums, factors, maxima, sums)
        log_normalizers(maxima, sums, at.n_rows, plan.masked, sums)
    else:
        merge_exp_sums(chunk_maxima, chunk_sums, factors, maxima, sums)
        reciprocal(sums, at.n_rows, 0 if plan.masked else NAN, sums)
        row_scale(factors, sums, factors)


cdef inline void normalize_chunk(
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
        normalize(z, &totals[slot, ROW_MAXIMA, 0], &totals[slot, ROW_SUMS, 0], y, plan)
    else:
        exps = tile_for_exps(y, visible_part(n_visible, at).n_cols, buffer, plan)
        if kept is None and not plan.exps_in_result:  # There was no room to keep them.
            row_exp_sum(
                load_logits(x, mask, n_visible, at, buffers, thread, plan),
                &totals[slot, CHUNK_MAXIMA, first], exps, upcoming(x, &plan.tiling, block, chunk),
                &buffers[thread, SUMS, 0],
            )
        normalize(exps, <real *>NULL, &totals[slot, CHUNK_FACTORS, first], y, plan)
    store(y, out, at, plan.stream)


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
        own_mode = swap_float_mode(plan.team.float_mode)
        thread, first, end = threadid(), task * step, min((task + 1) * step, plan.tiling.n_blocks)
        for block in range(first, end + 1):
            slot = thread + block % 2 * n_threads
            for chunk in range(plan.tiling.n_chunks):
                if block > first:
                    normalize_chunk(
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
        swap_float_mode(own_mode)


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
            own_mode = swap_float_mode(plan.team.float_mode)
            block = task // n_chunks
            reduce_chunk(
                x, mask, n_visible, out, block, task % n_chunks, totals, kept, block, buffers,
                threadid(), plan,
            )
            swap_float_mode(own_mode)
        for block in range(plan.tiling.n_blocks):
            merge_chunks(block, totals, block, plan)
        for task in prange(n_tasks, num_threads=plan.team.n_threads, schedule="static"):
            own_mode = swap_float_mode(plan.team.float_mode)
            block = task // n_chunks
            normalize_chunk(
                x, mask, n_visible, out, block, task % n_chunks, totals, kept, block, buffers,
                threadid(), plan,
            )
            swap_float_mode(own_mode)


cdef bint can_hold_exps(stored[:, :, :] out, const Tiling *tiling, bint stream, int size) noexcept:
    """Whether the tiles that output_tile() gives are neither streamed nor reused too early."""
    cdef int64_t run = tiling.tile_rows if tiling.column_major else tiling.tile_cols
    cdef bint in_place = dtype_of(out).format == (CK_F32 if size == 4 else CK_F64) and (
        out.strides[1 if tiling.column_major else 2] == size
    )
    if run < 64 and run % 16:  # Short rows that share a vector would stall on each other's stores.
        return False
    return not stream if in_place else tiling.n_chunks == 1 and dtype_of(out).itemsize == 2


def softmax(
    const stored[:, :, :] x, const byte[:, :, :] mask, const int64_t[:, :] n_visible,
    stored[:, :, :] out, bint log, double clip, double scale, real _working=0,
):
    """For a causal softmax, `n_visible` is how many columns each row keeps."""
    cdef Plan plan
    cdef Tiling *tiling = &plan.tiling
    plan.clip, plan.scale, plan.log = clip, scale, log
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
    cdef int64_t n_slots = tiling.n_blocks if few else n_threads
    cdef real[:, :, ::1] buffers, totals, kept = None
    plan.exps_in_result = can_hold_exps(out, tiling, plan.stream, sizeof(real))
    plan.scales_to_halves = real is float and dtype_of(out).itemsize == out.strides[2] == 2 and (
        not column_major and n_visible is None and x.shape[2] >= 128
    )
    buffers = new_workspace(n_threads, N_BUFFERS, tiling.tile_size, sizeof(real))
    if tiling.n_chunks == 1:
        softmax_rows(x, mask, n_visible, out, buffers, &plan)
    else:
        totals = new_totals(tiling, n_slots if few else 2 * n_slots, N_TOTALS, sizeof(real))
        kept_bytes = tiling.n_chunks * tiling.tile_size * sizeof(real)
        if not (log or plan.exps_in_result) and kept_bytes <= MAX_KEPT_BYTES:
            kept = new_workspace(n_slots, tiling.n_chunks, tiling.tile_size, sizeof(real))
        if few:
            softmax_few_long_rows(x, mask, n_visible, out, totals, kept, buffers, &plan)
        else:
            softmax_long_rows(x, mask, n_visible, out, totals, kept, buffers, &plan)
    finish_team(plan.team)
