"""top_k: each row's k largest values, and their indices.

Values are compared as integer keys. A long row is cut into segments. Its k largest values lie in
the k segments with the largest maxima, and none is below the least of those maxima. So one pass
finds the maxima, and only k segments are read again, whatever the order of the input.

Candidates go to a list of bounded length, which is cut back to the k largest whenever it fills.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN
from libc.stdlib cimport llabs
from libc.string cimport memcpy

from cykernels._kernels.sorting cimport N_COUNTERS, argsort
from cykernels._kernels.tiles cimport *

cdef enum:
    SLACK = 16  # The vector layer may write a vector past the last key.
    MAX_INSERTION_STEPS = 512  # Row length times k.
    MIN_SEGMENTED_LENGTH = 2048
    SPARE_CAPACITY = 1 << 18  # Of the list of candidates, beyond 2 * k.
    PIECE = 4096  # How many values are listed at a time.

cdef enum:  # A thread's buffers of keys, and of int64.
    VALUES, SEGMENT_KEYS, KEYS, SPARE_KEYS, N_KEY_BUFFERS

cdef enum:
    SEGMENTS, INDICES, ORDER, SPARE, COUNTERS, N_INDEX_BUFFERS

cdef struct Plan:
    Tiling tiling
    Team team
    Format format  # In which values are compared.
    Ordering ordering
    int64_t k, segment, n_segments, capacity

cdef struct Listing:
    int64_t count, floor  # Only a key of `floor` or more can join the list.


cdef inline Tile load_values(
    const stored[:, :, :] x, Region at, key *buffer, const Plan *plan
) noexcept nogil:
    cdef int64_t stride = sizeof(key) * (at.n_rows if at.column_major else at.n_cols)
    return read_tile(
        address(x, at), dtype_of(x),
        Tile(<char *>buffer, at.n_rows, at.n_cols, stride, plan.format, at.column_major, False),
    )


cdef inline char *part_of_row(
    const stored[:, :, :] x, char *whole, Region at, int64_t start, int64_t count, key *buffer,
    const Plan *plan,
) noexcept nogil:
    """`whole` is the row's values if they are loaded already."""
    if whole:
        return whole + start * sizeof(key)
    return load_values(x, Region(at.batch, at.row, start, 1, count, False), buffer, plan).data


cdef inline void list_columns(
    const stored[:, :, :] x, char *whole, Region at, int64_t start, int64_t end, Listing *listing,
    key[:, :, ::1] key_buffers, int64_t[:, :, ::1] index_buffers, int thread, const Plan *plan,
) noexcept nogil:
    """Add the columns that reach the floor to KEYS and INDICES."""
    cdef key *keys = &key_buffers[thread, KEYS, 0]
    cdef int64_t *indices = &index_buffers[thread, INDICES, 0]
    cdef int64_t count, least
    while start < end:
        count = min(end - start, <int64_t>PIECE)
        if listing.count + count > plan.capacity:
            least = keep_largest(keys, indices, listing.count, plan.k)
            # A later column loses a tie.
            listing.floor = least + (least < (INT32_MAX if sizeof(key) == 4 else INT64_MAX))
            listing.count = plan.k
        listing.count += keys_at_least(
            part_of_row(x, whole, at, start, count, &key_buffers[thread, VALUES, 0], plan), count,
            plan.ordering, listing.floor, start, keys + listing.count, indices + listing.count,
        )
        start += count


cdef inline int64_t find_candidates(
    const stored[:, :, :] x, char *whole, Region at, key[:, :, ::1] key_buffers,
    int64_t[:, :, ::1] index_buffers, int thread, const Plan *plan,
) noexcept nogil:
    """List, in KEYS and INDICES, at least k keys among which are the row's k largest."""
    cdef key *buffer = &key_buffers[thread, VALUES, 0]
    cdef key *maxima = &key_buffers[thread, SEGMENT_KEYS, 0]
    cdef int64_t *segments = &index_buffers[thread, SEGMENTS, 0]
    cdef int64_t length = x.shape[2], size = plan.segment, start = 0, count, i
    cdef Tile part = Tile(NULL, 0, size, size * sizeof(key), plan.format, False, False)
    while start < length:
        count = min(plan.tiling.tile_cols, length - start)
        part.data = part_of_row(x, whole, at, start, count, buffer, plan)
        part.n_rows = count // size
        row_max_keys(part, plan.ordering, maxima + start // size)
        if count % size:
            part.data += part.n_rows * part.stride
            part.n_rows, part.n_cols = 1, count % size
            row_max_keys(part, plan.ordering, maxima + plan.n_segments - 1)
        start += count
    count = list_candidates(
        <char *>maxima, plan.n_segments, Ordering(False, 0), plan.k, maxima, segments,
        &key_buffers[thread, SPARE_KEYS, 0],
    )
    cdef Listing listing = Listing(0, keep_largest(maxima, segments, count, plan.k))
    for i in range(plan.k):
        start = segments[i] * size
        list_columns(
            x, whole, at, start, min(start + size, length), &listing, key_buffers, index_buffers,
            thread, plan,
        )
    return listing.count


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


cdef inline bint select_row(
    const stored[:, :, :] x, char *whole, Region at, byte[:, :, :] values, int64_t[:, :, :] out,
    key[:, :, ::1] key_buffers, int64_t[:, :, ::1] index_buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef key *keys = &key_buffers[thread, KEYS, 0]
    cdef key *spare = &key_buffers[thread, SPARE_KEYS, 0]
    cdef int64_t *indices = &index_buffers[thread, INDICES, 0]
    cdef int64_t *order = &index_buffers[thread, ORDER, 0]
    cdef int64_t k = plan.k, count = x.shape[2], size = dtype_of(x).itemsize, i, col
    if k == count:  # No key is dropped, so a position is an index.
        indices = NULL
    cdef Listing listing = Listing(0, INT32_MIN if sizeof(key) == 4 else INT64_MIN)
    if plan.n_segments == 1 and count > plan.capacity:
        list_columns(x, whole, at, 0, count, &listing, key_buffers, index_buffers, thread, plan)
        count = listing.count
    elif plan.n_segments == 1:
        whole = part_of_row(x, whole, at, 0, count, &key_buffers[thread, VALUES, 0], plan)
        count = list_candidates(whole, count, plan.ordering, k, keys, indices, spare)
    else:
        count = find_candidates(x, whole, at, key_buffers, index_buffers, thread, plan)
    if count < k:
        return True
    if count > max(k, min(4 * k + 64, <int64_t>CK_MAX_RANKED)):
        keep_largest(keys, indices, count, k)
        count = k
    if count > CK_MAX_RANKED and out.strides[2] == 8:  # It is sorted in place, to save memory.
        order = &out[at.batch, at.row, 0]
    if count > CK_MAX_RANKED or not rank_keys(keys, count, order, spare):
        argsort(
            keys, count, True, order, &index_buffers[thread, SPARE, 0],
            &index_buffers[thread, COUNTERS, 0],
        )
    for i in range(k):
        col = out[at.batch, at.row, i] = indices[order[i]] if indices else order[i]
        copy_item(&values[at.batch, at.row, i], <byte *>&x[at.batch, at.row, col], size)
    return False


cdef inline bint top_k_block(
    const stored[:, :, :] x, byte[:, :, :] values, int64_t[:, :, :] out, int64_t block,
    key[:, :, ::1] key_buffers, int64_t[:, :, ::1] index_buffers, int thread, const Plan *plan,
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef Tile rows = Tile(NULL, 0, 0, 0, plan.format, False, False)
    cdef int64_t first = at.row, row
    cdef bint failed = False
    if plan.tiling.n_chunks == 1:
        rows = load_values(x, at, &key_buffers[thread, VALUES, 0], plan)
    for row in range(at.n_rows):
        at.row = first + row
        failed |= select_row(
            x, rows.data + row * rows.stride if rows.data else NULL, at, values, out, key_buffers,
            index_buffers, thread, plan,
        )
    return failed


cdef inline void top_k_short_block(
    const stored[:, :, :] x, byte[:, :, :] values, int64_t[:, :, :] out, int64_t block,
    key[:, :, ::1] key_buffers, int thread, const Plan *plan,
) noexcept nogil:
    """Short rows each take a lane of the vectors."""
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef key *columns = &key_buffers[thread, KEYS, 0]
    cdef int64_t size = dtype_of(x).itemsize, row, j, col
    row_top_k_by_insertion(
        load_values(x, at, &key_buffers[thread, VALUES, 0], plan), plan.ordering, plan.k, columns
    )
    for j in range(plan.k):
        for row in range(at.row, at.row + at.n_rows):
            col = out[at.batch, row, j] = columns[j * at.n_rows + row - at.row]
            copy_item(&values[at.batch, row, j], <byte *>&x[at.batch, row, col], size)


cdef inline bint top_k_task(
    const stored[:, :, :] x, byte[:, :, :] values, int64_t[:, :, :] out, int64_t block,
    key[:, :, ::1] key_buffers, int64_t[:, :, ::1] index_buffers, int thread, const Plan *plan,
) noexcept nogil:
    if not plan.tiling.column_major:
        return top_k_block(x, values, out, block, key_buffers, index_buffers, thread, plan)
    top_k_short_block(x, values, out, block, key_buffers, thread, plan)
    return False


cdef void plan_tasks(Plan *plan, const stored[:, :, :] x, int64_t size) noexcept:
    cdef int64_t n_rows = x.shape[1], length = x.shape[2], k = plan.k
    plan.capacity = 2 * k + SPARE_CAPACITY
    # Balances the number of maxima against the k segments that are read again.
    plan.segment = max(<int64_t>(2 * sqrt(length / <double>k)), ceil_div(length, plan.capacity))
    plan.segment = round_up(plan.segment, target.f32.lanes * 4 // size)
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


cdef void plan_keys(Plan *plan, Format format, int64_t size, bint largest) noexcept:
    """Integers of 32 and 64 bits are their own keys. A float holds narrower ones exactly."""
    cdef bint is_unsigned = format in (CK_U32, CK_U64)
    cdef bint is_float = not is_unsigned and format not in (CK_I32, CK_I64)
    cdef int64_t flip = 0 if not is_unsigned else INT32_MIN if size == 4 else INT64_MIN
    plan.ordering = Ordering(is_float, flip if largest else ~flip)
    plan.format = format if not is_float else CK_F32 if size == 4 else CK_F64


def top_k(
    const stored[:, :, :] x, byte[:, :, :] values, int64_t[:, :, :] out, bint largest,
    key _working=0,
):
    """A task is a block of rows. Returns whether `x` was seen to change during the call."""
    cdef Plan plan
    plan.k = out.shape[2]
    plan_keys(&plan, dtype_of(x).format, sizeof(key), largest)
    plan_tasks(&plan, x, sizeof(key))
    cdef int64_t n_candidates = <int64_t>min(<double>plan.k * plan.segment, plan.capacity), block
    n_candidates = min(n_candidates, x.shape[2])
    cdef int64_t n_listed = max(n_candidates, plan.n_segments) + SLACK
    cdef key[:, :, ::1] key_buffers = new_workspace(
        plan.team.n_threads, N_KEY_BUFFERS, max(n_listed, plan.tiling.tile_size), sizeof(key), True
    )
    cdef int64_t[:, :, ::1] index_buffers = new_workspace(
        plan.team.n_threads, N_INDEX_BUFFERS,
        max(n_listed, min(2 * n_listed, <int64_t>N_COUNTERS)), 8, True,
    )
    cdef int failed = False
    if plan.team.is_brief:
        for block in range(plan.tiling.n_blocks):
            failed |= top_k_task(x, values, out, block, key_buffers, index_buffers, 0, &plan)
        return failed
    for block in prange(
        plan.tiling.n_blocks, nogil=True, num_threads=plan.team.n_threads, schedule="dynamic",
        chunksize=plan.team.chunksize,
    ):
        own_mode = swap_float_mode(plan.team.float_mode)
        failed |= top_k_task(x, values, out, block, key_buffers, index_buffers, threadid(), &plan)
        swap_float_mode(own_mode)
    finish_team(plan.team)
    return failed
