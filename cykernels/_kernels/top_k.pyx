"""top_k: each row's k largest values, and their indices.

Values are compared as integer keys. A long row is cut into segments. Its k largest values lie in
the k segments with the largest maxima, and none is below the least of those maxima. So one pass
finds the maxima, and only k segments are read again, whatever the order of the input.

Contenders go to a list of bounded length, which is cut back to the k largest whenever it fills.
"""

from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_axis, as_flag, as_integer, native_float, shape_with,
)
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.views cimport (
    BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, row_views, typed,
)
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, copy_time, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.sorting cimport N_COUNTERS, argsort
from cykernels._shared.tiles cimport (
    MAX_TILE_BYTES, TILE_BYTES, byte, ceil_div, dtype_of, read_tile, round_up,
)
from cykernels._shared.tiling cimport Region, Tiling, address, cut_tiles, locate, plan_tiles, stored
from cykernels._simd.api cimport (
    CK_F32, CK_F64, CK_I32, CK_I64, CK_INSERTION_MAX_K, CK_MAX_RANKED, CK_U32, CK_U64, Format,
    Ordering, Tile, key,
)

from cykernels._inputs.arguments import FLOAT_NAMES, INT64

cdef enum:
    SLACK = 16  # The vector layer may write a vector past the last key.
    MAX_INSERTION_STEPS = 512  # Row length times k.
    MIN_SEGMENTED_LENGTH = 2048
    SPARE_CAPACITY = 1 << 18  # Of the list of contenders, beyond 2 * k.
    PIECE = 4096  # How many values are listed at a time.

cdef enum:  # A thread's buffers. Those before SEGMENTS hold keys, and the rest int64.
    VALUES, SEGMENT_KEYS, KEYS, SPARE_KEYS, SEGMENTS, INDICES, ORDER, SPARE, COUNTERS, N_BUFFERS

cdef struct Plan:
    Tiling tiling
    Team team
    Format format  # In which values are compared.
    Ordering ordering
    int64_t k, segment, n_segments, capacity
    int64_t key_length, index_length  # Of the two kinds of buffer.

cdef struct Listing:
    int64_t count, threshold  # Only a key of `threshold` or more can join the list.


def top_k(items, any_k, any_axis, any_largest):
    """Returns the values and the indices."""
    op = "top_k"
    x = as_array(op, "x", items)
    if x.descr.kind not in b"iub" and native_float(x.descr) is None:
        raise TypeError(
            f"{op}: x has dtype {x.dtype}; it must be bool, an integer dtype or {FLOAT_NAMES}"
        )
    largest = as_flag(op, "largest", any_largest)
    axis, k = as_axis(op, any_axis, x.ndim), as_integer(op, "k", any_k)
    cdef bint failed
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"{op}: k is {k}; it must lie in [0, {x.shape[axis]}], the axis's length")
    shape = shape_with(x, axis, k)
    values, indices = result_for(op, None, shape, x.descr), result_for(op, None, shape, INT64)
    if cnp.PyArray_SIZE(indices):
        for rows, best, out in row_views((x, values, indices), (), (<uint64_t>1) << axis):
            types = choose_types(cnp.PyArray_ITEMSIZE(x) == 8, rows)
            if types == FLOATS:
                failed = top_k_tiles[float, int32_t](rows, best, typed(out), largest, 0)
            elif types == DOUBLES:
                failed = top_k_tiles[double, int64_t](rows, best, typed(out), largest, 0)
            elif types == BYTES_AS_FLOATS:
                failed = top_k_tiles[byte, int32_t](rows, best, typed(out), largest, 0)
            else:
                failed = top_k_tiles[byte, int64_t](rows, best, typed(out), largest, 0)
            if failed:
                raise ValueError(f"{op}: x changed during the call")
    return deliver(values, None), indices


cdef int top_k_tiles(
    const stored[:, :, :] x, byte[:, :, :] values, int64_t[:, :, :] out, bint largest, key _working
) except -1:
    """A task is a block of rows. Returns whether `x` was seen to change during the call."""
    cdef Plan plan
    plan.k = out.shape[2]
    plan_keys(&plan, dtype_of(x).format, sizeof(key), largest)
    plan_tasks(&plan, x, sizeof(key))
    cdef int64_t n_contenders = <int64_t>min(<double>plan.k * plan.segment, plan.capacity), block
    n_contenders = min(n_contenders, x.shape[2])
    cdef int64_t n_listed = max(n_contenders, plan.n_segments) + SLACK
    plan.key_length = round_up(max(n_listed, plan.tiling.tile_size), 16)
    plan.index_length = round_up(max(n_listed, min(2 * n_listed, <int64_t>N_COUNTERS)), 16)
    cdef int64_t length = start_of(N_BUFFERS, sizeof(key), &plan)
    # Memoryviews of these would make a small call a fifth slower.
    space = new_workspace(plan.team.n_threads, 1, length, sizeof(key))
    cdef int failed = False
    if plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            failed |= top_k_task(x, values, out, block, <key *>space.data, &plan)
        return failed
    for block in prange(
        plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
        chunksize=plan.team.chunksize,
    ):
        buffers = <key *>space.buffer(enter_team(&plan.team), 0)
        failed |= top_k_task(x, values, out, block, buffers, &plan)
    finish_team(plan.team)
    return failed


cdef void plan_keys(Plan *plan, Format format, int64_t size, bint largest) noexcept:
    """Integers of 32 and 64 bits are their own keys. A float holds narrower ones exactly."""
    cdef bint is_unsigned = format in (CK_U32, CK_U64)
    cdef bint is_float = not is_unsigned and format not in (CK_I32, CK_I64)
    cdef int64_t flip = 0 if not is_unsigned else INT32_MIN if size == 4 else INT64_MIN
    plan.ordering = Ordering(is_float, flip if largest else ~flip)
    plan.format = format if not is_float else CK_F32 if size == 4 else CK_F64


cdef void plan_tasks(Plan *plan, const stored[:, :, :] x, int64_t size) noexcept:
    cdef int64_t n_rows = x.shape[1], length = x.shape[2], k = plan.k
    plan.capacity = 2 * k + SPARE_CAPACITY
    # Balances the number of maxima against the k segments that are read again.
    plan.segment = max(<int64_t>(2 * sqrt(length / <double>k)), ceil_div(length, plan.capacity))
    plan.segment = round_up(plan.segment, simd_for(size).lanes)
    if length < max(4 * k * plan.segment, <int64_t>MIN_SEGMENTED_LENGTH):
        plan.segment = length
    plan.n_segments = ceil_div(length, plan.segment)
    cdef int64_t tile_cols = plan.segment * max(<int64_t>SLACK, TILE_BYTES // size // plan.segment)
    if plan.n_segments == 1 and length > plan.capacity:
        tile_cols = PIECE
    cdef int64_t tile_rows = max(1, TILE_BYTES // (length * size))
    if llabs(x.strides[1]) < llabs(x.strides[2]):  # Load rows that share cache lines together.
        tile_rows = max(tile_rows, min(16, 16 * MAX_TILE_BYTES // (length * size)))
    cdef double row_time = 60 + 8 * k + copy_time(length * size)
    if length * max(k, 4) <= MAX_INSERTION_STEPS and k <= CK_INSERTION_MAX_K and n_rows >= 4:
        plan.tiling, row_time = plan_tiles(x, size, True, 0, 256), 2 + 0.15 * length * (k + 3)
    else:
        tile_rows = min(tile_rows, n_rows)
        tile_cols = length if tile_rows > 1 else min(tile_cols, length)
        plan.tiling = cut_tiles(x.shape, x.strides, tile_rows, tile_cols, False)
    plan.team = start_team(x.shape[0] * n_rows * row_time, plan.tiling.n_blocks)


cdef inline bint top_k_task(
    const stored[:, :, :] x, byte[:, :, :] values, int64_t[:, :, :] out, int64_t block,
    key *buffers, const Plan *plan,
) noexcept nogil:
    if plan.tiling.column_major:
        top_k_short_block(x, values, out, block, buffers, plan)
        return False
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef Tile rows = Tile(NULL, 0, 0, 0, plan.format, False, False)
    cdef int64_t first = at.row, row
    cdef bint failed = False
    if plan.tiling.n_chunks == 1:
        rows = load_values(x, at, buffer_at(buffers, VALUES, plan), plan)
    for row in range(at.n_rows):
        at.row = first + row
        whole = rows.data + row * rows.stride if rows.data else NULL
        failed |= select_row(x, whole, at, values, out, buffers, plan)
    return failed


cdef inline bint select_row(
    const stored[:, :, :] x, char *whole, Region at, byte[:, :, :] values, int64_t[:, :, :] out,
    key *buffers, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(key))
    cdef key *keys = buffer_at(buffers, KEYS, plan)
    cdef key *spare = buffer_at(buffers, SPARE_KEYS, plan)
    cdef int64_t *indices = <int64_t *>buffer_at(buffers, INDICES, plan)
    cdef int64_t *order = <int64_t *>buffer_at(buffers, ORDER, plan)
    cdef int64_t k = plan.k, count = x.shape[2], size = dtype_of(x).itemsize, i, col
    if k == count:  # No key is dropped, so a position is an index.
        indices = NULL
    cdef Listing listing = Listing(0, INT32_MIN if sizeof(key) == 4 else INT64_MIN)
    if plan.n_segments == 1 and count > plan.capacity:
        list_columns(x, whole, at, 0, count, &listing, buffers, plan)
        count = listing.count
    elif plan.n_segments == 1:
        whole = part_of_row(x, whole, at, 0, count, buffer_at(buffers, VALUES, plan), plan)
        count = simd.list_contenders(whole, count, plan.ordering, k, keys, indices, spare)
    else:
        count = find_candidates(x, whole, at, buffers, plan)
    if count < k:
        return True
    if count > max(k, min(4 * k + 64, <int64_t>CK_MAX_RANKED)):
        simd.keep_largest(keys, indices, count, k)
        count = k
    if count > CK_MAX_RANKED and out.strides[2] == 8:  # It is sorted in place, to save memory.
        order = &out[at.batch, at.row, 0]
    if count > CK_MAX_RANKED or not simd.rank_keys(keys, count, order, spare):
        counters = <int64_t *>buffer_at(buffers, COUNTERS, plan)
        argsort(keys, count, True, order, <int64_t *>buffer_at(buffers, SPARE, plan), counters)
    for i in range(k):
        col = out[at.batch, at.row, i] = indices[order[i]] if indices else order[i]
        copy_item(&values[at.batch, at.row, i], <byte *>&x[at.batch, at.row, col], size)
    return False


cdef inline int64_t find_candidates(
    const stored[:, :, :] x, char *whole, Region at, key *buffers, const Plan *plan,
) noexcept nogil:
    """List, in KEYS and INDICES, at least k keys among which are the row's k largest."""
    simd = simd_for(sizeof(key))
    cdef key *buffer = buffer_at(buffers, VALUES, plan)
    cdef key *maxima = buffer_at(buffers, SEGMENT_KEYS, plan)
    cdef int64_t *segments = <int64_t *>buffer_at(buffers, SEGMENTS, plan)
    cdef int64_t length = x.shape[2], size = plan.segment, start = 0, count, i
    cdef Tile part = Tile(NULL, 0, size, size * sizeof(key), plan.format, False, False)
    while start < length:
        count = min(plan.tiling.tile_cols, length - start)
        part.data = part_of_row(x, whole, at, start, count, buffer, plan)
        part.n_rows = count // size
        simd.row_max_keys(part, plan.ordering, maxima + start // size)
        if count % size:
            part.data += part.n_rows * part.stride
            part.n_rows, part.n_cols = 1, count % size
            simd.row_max_keys(part, plan.ordering, maxima + plan.n_segments - 1)
        start += count
    count = simd.list_contenders(
        <char *>maxima, plan.n_segments, Ordering(False, 0), plan.k, maxima, segments,
        buffer_at(buffers, SPARE_KEYS, plan),
    )
    cdef Listing listing = Listing(0, simd.keep_largest(maxima, segments, count, plan.k))
    for i in range(plan.k):
        start = segments[i] * size
        count = min(size, length - start)
        list_columns(x, whole, at, start, start + count, &listing, buffers, plan)
    return listing.count


cdef inline void list_columns(
    const stored[:, :, :] x, char *whole, Region at, int64_t start, int64_t end, Listing *listing,
    key *buffers, const Plan *plan,
) noexcept nogil:
    """Add the columns that reach the threshold to KEYS and INDICES."""
    simd = simd_for(sizeof(key))
    cdef key *keys = buffer_at(buffers, KEYS, plan)
    cdef int64_t *indices = <int64_t *>buffer_at(buffers, INDICES, plan)
    cdef int64_t count, least
    while start < end:
        count = min(end - start, <int64_t>PIECE)
        if listing.count + count > plan.capacity:
            least = simd.keep_largest(keys, indices, listing.count, plan.k)
            # A later column loses a tie.
            listing.threshold = least + (least < (INT32_MAX if sizeof(key) == 4 else INT64_MAX))
            listing.count = plan.k
        listing.count += simd.keys_at_least(
            part_of_row(x, whole, at, start, count, buffer_at(buffers, VALUES, plan), plan), count,
            plan.ordering, listing.threshold, start, keys + listing.count, indices + listing.count,
        )
        start += count


cdef inline char *part_of_row(
    const stored[:, :, :] x, char *whole, Region at, int64_t start, int64_t count, key *buffer,
    const Plan *plan,
) noexcept nogil:
    """`whole` is the row's values if they are loaded already."""
    if whole:
        return whole + start * sizeof(key)
    return load_values(x, Region(at.batch, at.row, start, 1, count, False), buffer, plan).data


cdef inline void top_k_short_block(
    const stored[:, :, :] x, byte[:, :, :] values, int64_t[:, :, :] out, int64_t block,
    key *buffers, const Plan *plan,
) noexcept nogil:
    """Short rows each take a lane of the vectors."""
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef key *columns = buffer_at(buffers, KEYS, plan)
    cdef int64_t size = dtype_of(x).itemsize, row, j, col
    simd_for(sizeof(key)).row_top_k_by_insertion(
        load_values(x, at, buffer_at(buffers, VALUES, plan), plan), plan.ordering, plan.k, columns
    )
    for j in range(plan.k):
        for row in range(at.row, at.row + at.n_rows):
            col = out[at.batch, row, j] = columns[j * at.n_rows + row - at.row]
            copy_item(&values[at.batch, row, j], <byte *>&x[at.batch, row, col], size)


cdef inline Tile load_values(
    const stored[:, :, :] x, Region at, key *buffer, const Plan *plan
) noexcept nogil:
    cdef int64_t stride = sizeof(key) * (at.n_rows if at.column_major else at.n_cols)
    return read_tile(
        address(x, at), dtype_of(x),
        Tile(<char *>buffer, at.n_rows, at.n_cols, stride, plan.format, at.column_major, False),
    )


cdef inline key *buffer_at(key *buffers, int number, const Plan *plan) noexcept nogil:
    return buffers + start_of(number, sizeof(key), plan)


cdef inline int64_t start_of(int buffer, int64_t key_size, const Plan *plan) noexcept nogil:
    cdef int n_of_keys = min(buffer, <int>SEGMENTS)
    return n_of_keys * plan.key_length + (buffer - n_of_keys) * plan.index_length * 8 // key_size


cdef inline void copy_item(byte *dst, const byte *src, int64_t size) noexcept nogil:
    """Only a size that the compiler knows becomes a plain move."""
    if size == 4:
        memcpy(dst, src, 4)
    elif size == 8:
        memcpy(dst, src, 8)
    elif size == 2:
        memcpy(dst, src, 2)
    else:
        dst[0] = src[0]
