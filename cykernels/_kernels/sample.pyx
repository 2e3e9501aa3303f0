"""sample: draws an id from each row of logits.

    weights = exp((logits - max(logits)) / temperature), or 0 for the tokens that a filter drops
    id      = the first whose running sum of weights exceeds u * sum(weights)

No row is sorted. top_k lists its tokens in one pass, and top_p finds its cut by bisection.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_logit_mask, computed_dtype, leading_shape, shape_of,
)
from cykernels._inputs.results cimport result_for
from cykernels._inputs.views cimport row_views, typed
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport byte, dtype_of, no_tile, use_in_place
from cykernels._shared.tiling cimport (
    TILE_TIME, Region, Tiling, address, buffer_tile, dense_tile, load, locate, plan_tiles,
)
from cykernels._simd.api cimport (
    CK_BAD_LOGIT, CK_BOOL, CK_LIST_CAPACITY, CK_NOTHING_TO_DRAW, CK_SAMPLING_SLACK, Masking, Rows,
    Sampling, Tile, real,
)

from cykernels._inputs.arguments import FLOAT64, INT64
from cykernels._inputs.ids import place_name
from cykernels._inputs.sampling_options import as_generator, as_sampling_options

cdef enum:
    SHORT_ROW = 64  # Up to this length, each row has a lane of the CPU's vectors.
    MAX_LANES = 16
    LONG_ROW_BYTES = 1 << 20  # A longer row is loaded in chunks.

cdef enum:  # A thread's buffers for a tile.
    INPUT, MASK, MASKED, N_TILES

cdef enum:  # Those for a row, of which it gets only as many as the options need.
    WEIGHTS, LOGITS

cdef enum:  # Those for the filters.
    WORK, LISTED

cdef struct Plan:
    Tiling tiling
    bint gathers  # A row's chunks have to be copied together.
    int64_t n_weights, n_listed, n_filtered  # The most that any row has.


def sample(any_logits, temperature, top_k, top_p, min_p, mask, rng):
    op = "sample"
    logits = as_array(op, "logits", any_logits)
    cdef bint wide = computed_dtype(op, "logits", logits.descr) is FLOAT64
    if not logits.ndim:
        raise ValueError(f"{op}: logits has shape (); it must have an axis of tokens")
    shape = leading_shape(logits)
    options = as_sampling_options(op, shape, temperature, top_k, top_p, min_p)
    if mask is not None:
        mask = as_logit_mask(op, mask, shape_of(logits))
    ids = result_for(op, None, shape, INT64)
    uniform = as_generator(op, rng).random(shape)
    if cnp.PyArray_SIZE(logits):
        last_axis = (<uint64_t>1) << len(shape)
        for x, masks, each, u, out in row_views((logits, mask), (options, uniform, ids), last_axis):
            if wide:
                sample_tiles[double](x, masks, each, typed(u), typed(out), 0)
            else:
                sample_tiles[float](x, masks, each, typed(u), typed(out), 0)
    else:
        ids.fill(CK_NOTHING_TO_DRAW)
    check_drawn(op, ids)
    return ids


cdef int sample_tiles(
    const byte[:, :, :] x, const byte[:, :, :] mask, const byte[:, :] options,
    const double[:, :] uniform, int64_t[:, :] ids, real _working,
) except -1:
    """A task is a block of whole rows. A row that cannot be drawn from gets a negative id.

    `options` holds a Sampling for each row, and `uniform` is laid out as `ids` is.
    """
    cdef Plan plan
    plan.tiling = plan_tiles(x, sizeof(real), False, LONG_ROW_BYTES, 0)
    plan_buffers(&plan, options)
    cdef Region first = locate(&plan.tiling, 0, 0)
    cdef Tile tile = dense_tile(<real *>NULL, first)
    plan.gathers = plan.tiling.n_chunks > 1 and plan.n_weights > 0 and not (
        mask is None and use_in_place(&tile, address(x, first), dtype_of(x))
    )
    cdef Team team = start_team(
        (0.15 * sizeof(real) * x.shape[2] + plan.tiling.row_time) * x.shape[0] * x.shape[1]
        + TILE_TIME * plan.tiling.n_blocks,
        plan.tiling.n_blocks,
    )
    cdef int n_threads = team.n_threads
    cdef real[:, :, ::1] tiles, rows, filters = None
    cdef int64_t[:, :, ::1] listed_ids = None
    cdef int64_t block, length = x.shape[2] if plan.gathers else plan.n_weights
    tiles = new_workspace(n_threads, N_TILES, plan.tiling.tile_size, sizeof(real))
    rows = new_workspace(n_threads, 1 + plan.gathers, length + CK_SAMPLING_SLACK, sizeof(real))
    if plan.n_filtered:
        length = 2 * (plan.n_filtered + CK_SAMPLING_SLACK)
        filters = new_workspace(n_threads, 1 + (plan.n_listed > 0), length, sizeof(real))
    if plan.n_listed:
        listed_ids = new_workspace(n_threads, 1, plan.n_listed + CK_SAMPLING_SLACK, 8, True)
    if team.is_brief:
        for block in range(plan.tiling.n_blocks):
            sample_block(
                x, mask, options, uniform, ids, block, tiles, rows, filters, listed_ids, 0, &plan
            )
        return 0
    for block in prange(
        plan.tiling.n_blocks, nogil=True, num_threads=n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        sample_block(
            x, mask, options, uniform, ids, block, tiles, rows, filters, listed_ids,
            enter_team(&team), &plan,
        )
    finish_team(team)
    return 0


cdef void plan_buffers(Plan *plan, const byte[:, :] options) noexcept:
    cdef const Sampling *own
    cdef int64_t count, batch, row
    plan.n_weights = plan.n_listed = plan.n_filtered = 0
    if plan.tiling.n_cols <= SHORT_ROW:
        plan.n_weights = 3 * MAX_LANES * SHORT_ROW
        return
    for batch in range(options.shape[0] if options.strides[0] else 1):
        for row in range(options.shape[1] if options.strides[1] else 1):
            own, count = <const Sampling *>&options[batch, row], plan.tiling.n_cols
            if is_greedy(own):
                continue
            if own.top_k < count:
                count = min(count, CK_LIST_CAPACITY(<int64_t>own.top_k))
                plan.n_listed = max(plan.n_listed, count)
            if own.top_k < plan.tiling.n_cols or own.top_p < 1:
                plan.n_filtered = max(plan.n_filtered, count)
            plan.n_weights = max(plan.n_weights, count)


cdef inline void sample_block(
    const byte[:, :, :] x, const byte[:, :, :] mask, const byte[:, :] options,
    const double[:, :] uniform, int64_t[:, :] ids, int64_t block, real[:, :, ::1] tiles,
    real[:, :, ::1] rows, real[:, :, ::1] filters, int64_t[:, :, ::1] listed_ids, int thread,
    const Plan *plan,
) noexcept nogil:
    cdef const Tiling *tiling = &plan.tiling
    cdef Region at = locate(tiling, block, 0)
    cdef Tile z = load_logits(x, mask, at, tiles, thread) if tiling.n_chunks == 1 else no_tile()
    cdef Rows short_rows = Rows(z.data, z.n_rows, z.n_cols, z.stride, z.format, True, NULL)
    if tiling.n_cols <= SHORT_ROW:
        simd_for(sizeof(real)).sample_short_rows(
            &short_rows, <const Sampling *>&options[at.batch, at.row],
            options.strides[1] // sizeof(Sampling), &uniform[at.batch, at.row],
            &ids[at.batch, at.row], ids.strides[1] // 8, &rows[thread, WEIGHTS, 0],
        )
        return
    cdef const Sampling *own
    cdef const real *logits
    cdef int64_t row
    for row in range(at.row, at.row + at.n_rows):
        own = <const Sampling *>&options[at.batch, row]
        if z.data:
            logits = <const real *>(z.data + (row - at.row) * z.stride)
        elif is_greedy(own):
            ids[at.batch, row] = first_of_long_row(x, mask, at.batch, row, tiles, thread, tiling)
            continue
        elif plan.gathers:
            logits = gather_long_row(
                x, mask, at.batch, row, &rows[thread, LOGITS, 0], tiles, thread, tiling
            )
        else:
            logits = <const real *>&x[at.batch, row, 0]
        ids[at.batch, row] = sample_row(
            logits, tiling.n_cols, own, uniform[at.batch, row], &rows[thread, WEIGHTS, 0], filters,
            listed_ids, thread,
        )


cdef inline int64_t first_of_long_row(
    const byte[:, :, :] x, const byte[:, :, :] mask, int64_t batch, int64_t row,
    real[:, :, ::1] tiles, int thread, const Tiling *tiling,
) noexcept nogil:
    """The token that ranks first."""
    simd = simd_for(sizeof(real))
    cdef int64_t first = CK_NOTHING_TO_DRAW, chunk
    cdef double best = -INFINITY, largest
    cdef const real *logits
    cdef Region at
    for chunk in range(tiling.n_chunks):
        at = chunk_of_row(batch, row, chunk, tiling)
        logits = <const real *>load_logits(x, mask, at, tiles, thread).data
        largest = simd.largest_logit(logits, at.n_cols)
        if not largest < INFINITY:
            return CK_BAD_LOGIT
        if largest > best:
            best, first = largest, at.col + simd.find_first(logits, at.n_cols, largest)
    return first


cdef inline const real *gather_long_row(
    const byte[:, :, :] x, const byte[:, :, :] mask, int64_t batch, int64_t row, real *logits,
    real[:, :, ::1] tiles, int thread, const Tiling *tiling,
) noexcept nogil:
    cdef int64_t chunk
    cdef Region at
    for chunk in range(tiling.n_chunks):
        at = chunk_of_row(batch, row, chunk, tiling)
        memcpy(
            logits + at.col, load_logits(x, mask, at, tiles, thread).data, at.n_cols * sizeof(real)
        )
    return logits


cdef inline Region chunk_of_row(
    int64_t batch, int64_t row, int64_t chunk, const Tiling *tiling
) noexcept nogil:
    cdef int64_t col = chunk * tiling.tile_cols
    return Region(batch, row, col, 1, min(tiling.tile_cols, tiling.n_cols - col), False)


cdef inline Tile load_logits(
    const byte[:, :, :] x, const byte[:, :, :] mask, Region at, real[:, :, ::1] buffers, int thread
) noexcept nogil:
    cdef Tile values = load(x, at, &buffers[thread, INPUT, 0])
    if mask is None:
        return values
    cdef Masking masking
    masking.clip, masking.scale, masking.n_visible = INFINITY, 1, NULL
    masking.mask = load(mask, at, &buffers[thread, MASK, 0])
    masking.mask_is_bool = dtype_of(mask).format == CK_BOOL
    cdef Tile z = buffer_tile(&buffers[thread, MASKED, 0], at)
    simd_for(sizeof(real)).clip_scale_mask(values, &masking, z)
    return z


cdef inline int64_t sample_row(
    const real *logits, int64_t count, const Sampling *options, double u, real *weights,
    real[:, :, ::1] filters, int64_t[:, :, ::1] listed_ids, int thread,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef bint greedy = is_greedy(options), listed = options.top_k < count and not greedy
    cdef double largest, total
    if listed:  # From here on, the row is only the short list that top_k leaves.
        largest = simd.list_top_k(
            logits, &count, <int64_t>options.top_k, &filters[thread, LISTED, 0],
            &listed_ids[thread, 0, 0], &filters[thread, WORK, 0],
        )
        logits = &filters[thread, LISTED, 0]
    else:
        largest = simd.largest_logit(logits, count)
    if not isfinite(largest):
        return CK_NOTHING_TO_DRAW if largest < 0 else CK_BAD_LOGIT
    if greedy:
        return simd.find_first(logits, count, largest)
    total = simd.weigh(logits, count, largest, options.temperature, weights)
    if options.top_p < 1:
        simd.keep_top_p(
            logits, count, largest, options.temperature, options.top_p, total, weights,
            &filters[thread, WORK, 0],
        )
    if options.min_p > 0:
        simd.keep_min_p(weights, count, options.min_p)
    cdef int64_t drawn = simd.draw(weights, count, u)
    return listed_ids[thread, 0, drawn] if listed else drawn


cdef inline bint is_greedy(const Sampling *options) noexcept nogil:
    return options.temperature == 0 or options.top_k == 1 or options.top_p == 0


cdef check_drawn(op, cnp.ndarray ids):
    cdef const int64_t *drawn = <int64_t *>ids.data
    cdef int64_t i
    for i in range(cnp.PyArray_SIZE(ids)):
        if drawn[i] >= 0:
            continue
        row = place_name("logits", i, shape_of(ids)) if ids.ndim else "logits"
        fault, rule = "NaN or +inf", "finite or -inf"
        if drawn[i] == CK_NOTHING_TO_DRAW:
            fault, rule = "nothing to draw", "above -inf"
        raise ValueError(f"{op}: {row} has {fault}; a token that is kept must be {rule}")
