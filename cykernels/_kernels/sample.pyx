"""sample: draws an id from each row of logits.

    weights = exp((logits - max(logits)) / temperature), or 0 for the tokens that a filter drops
    id      = the first whose running sum of weights exceeds u * sum(weights)

No row is sorted. top_k lists its tokens in one pass, and top_p finds its cut by bisection.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport INT64_MAX
from libc.math cimport INFINITY, isfinite

from cykernels._kernels.tiles cimport *
from cykernels._simd.head cimport *

NOTHING_TO_DRAW = CK_NOTHING_TO_DRAW

cdef enum:
    SHORT_ROW = 64  # Up to this length, each row has a lane of the CPU's vectors.
    MAX_LANES = 16

cdef enum:  # A thread's buffers.
    INPUT, MASK, LOGITS, LISTED, WEIGHTS, WORK, N_BUFFERS


cdef inline int64_t sample_row(
    const real *logits, int64_t count, const Sampling *options, double u, real[:, :, ::1] buffers,
    int64_t *listed_ids, int thread,
) noexcept nogil:
    cdef real *weights = &buffers[thread, WEIGHTS, 0]
    cdef real *work = &buffers[thread, WORK, 0]
    cdef bint greedy = options.temperature == 0 or options.top_k == 1 or options.top_p == 0
    cdef bint listed = options.top_k < count and not greedy
    cdef double largest, total
    if listed:  # From here on, the row is only the short list that top_k leaves.
        largest = list_top_k(
            logits, &count, <int64_t>options.top_k, &buffers[thread, LISTED, 0], listed_ids, work
        )
        logits = &buffers[thread, LISTED, 0]
    else:
        largest = largest_logit(logits, count)
    if not isfinite(largest):
        return CK_NOTHING_TO_DRAW if largest < 0 else CK_BAD_LOGIT
    if greedy:
        return find_first(logits, count, largest)
    total = weigh(logits, count, largest, options.temperature, weights)
    if options.top_p < 1:
        keep_top_p(logits, count, largest, options.temperature, options.top_p, total, weights, work)
    if options.min_p > 0:
        keep_min_p(weights, count, options.min_p)
    cdef int64_t drawn = draw(weights, count, u)
    return listed_ids[drawn] if listed else drawn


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
    cdef Tile z = buffer_tile(&buffers[thread, LOGITS, 0], at)
    clip_scale_mask(values, &masking, z)
    return z


cdef inline void sample_block(
    const byte[:, :, :] x, const byte[:, :, :] mask, const byte[:, :] options,
    const double[:, :] uniform, int64_t[:, :] ids, Region at, real[:, :, ::1] buffers,
    int64_t[:, :, ::1] listed_ids, int thread,
) noexcept nogil:
    cdef Tile z = load_logits(x, mask, at, buffers, thread)
    cdef Rows rows = Rows(z.data, z.n_rows, z.n_cols, z.stride, z.format)
    cdef int64_t row
    if at.n_cols <= SHORT_ROW:
        sample_short_rows(
            &rows, <const Sampling *>&options[at.batch, at.row],
            options.strides[1] // sizeof(Sampling), &uniform[at.batch, at.row],
            &ids[at.batch, at.row], ids.strides[1] // 8, &buffers[thread, WORK, 0],
        )
        return
    for row in range(at.row, at.row + at.n_rows):
        ids[at.batch, row] = sample_row(
            <const real *>(z.data + (row - at.row) * z.stride), at.n_cols,
            <const Sampling *>&options[at.batch, row], uniform[at.batch, row], buffers,
            &listed_ids[thread, 0, 0], thread,
        )


def sample(
    const byte[:, :, :] x, const byte[:, :, :] mask, const byte[:, :] options,
    const double[:, :] uniform, int64_t[:, :] ids, real _working=0,
):
    """A task is a block of whole rows. A row that cannot be drawn from gets a negative id.

    `options` holds a Sampling for each row, and `uniform` is laid out as `ids` is.
    """
    cdef Tiling tiling = plan_tiles(x, sizeof(real), False, INT64_MAX, 0)
    cdef Team team = team_for(&tiling, 0.15 * sizeof(real))
    cdef int64_t block, length = x.shape[2] + CK_SAMPLING_SLACK
    cdef real[:, :, ::1] buffers = new_workspace(
        team.n_threads, N_BUFFERS, max(tiling.tile_size, 2 * length, 3 * MAX_LANES * SHORT_ROW),
        sizeof(real),
    )
    cdef int64_t[:, :, ::1] listed_ids = new_workspace(team.n_threads, 1, length, 8, True)
    cdef Region at
    if team.is_brief:
        for block in range(tiling.n_blocks):
            at = locate(&tiling, block, 0)
            sample_block(x, mask, options, uniform, ids, at, buffers, listed_ids, 0)
        return
    for block in prange(
        tiling.n_blocks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        at = locate(&tiling, block, 0)
        sample_block(x, mask, options, uniform, ids, at, buffers, listed_ids, threadid())
    finish_team(team)
