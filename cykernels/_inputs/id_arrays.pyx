"""Conversions and checks of ids and offsets."""

from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array
from cykernels._inputs.id_ranges cimport IdRange, id_range, in_range, integer, is_padding
from cykernels._inputs.views cimport View, flat_view, typed
from cykernels._runtime.arrays cimport copy_as, empty
from cykernels._simd.api cimport CK_BOOL, CK_I32

import numpy as np

from cykernels._inputs.arguments import INT64
from cykernels._inputs.ids import as_integer_ids, bad_id_error, place_name

cdef cnp.dtype UINT64 = np.dtype(np.uint64)

ctypedef fused flag:  # A bool, or an integer that should be 0 or 1.
    uint8_t
    int64_t


cpdef cnp.ndarray as_ids(op, name, value, too_large=IndexError):
    ids = as_array(op, name, value)
    return ids if cnp.PyArray_ISINTEGER(ids) else as_integer_ids(op, name, value, ids, too_large)


cdef inline bint is_native_signed(cnp.ndarray ids, int itemsize) noexcept:
    return (
        cnp.PyArray_ISSIGNED(ids) and cnp.PyArray_ITEMSIZE(ids) == itemsize
        and cnp.PyArray_ISBEHAVED_RO(ids)
    )


cpdef cnp.ndarray as_int64(cnp.ndarray ids):
    if is_native_signed(ids, 8):
        return ids
    if cnp.PyArray_ISUNSIGNED(ids) and cnp.PyArray_ITEMSIZE(ids) == 8:
        # Wrapping round could make a bad id equal to a negative padding id.
        ids = copy_as(ids, UINT64)
        return np.minimum(ids, INT64_MAX, out=ids).view(INT64)
    return copy_as(ids, INT64)


cpdef cnp.ndarray as_int32_or_int64(cnp.ndarray ids):
    return ids if is_native_signed(ids, 4) else as_int64(ids)


cdef View flat_ids(cnp.ndarray ids):
    return typed(flat_view(as_int32_or_int64(ids)))


cdef int64_t find_bad_id(const integer[:] ids, IdRange valid) noexcept:
    cdef int64_t i
    with nogil:
        for i in range(ids.shape[0]):
            if not in_range(ids[i], valid) and not is_padding(ids[i], valid):
                return i
    return -1


def first_bad_id(cnp.ndarray ids, int64_t bound, padding):
    """The flat position of the first id that is neither in [0, bound) nor padding, or -1."""
    view = flat_ids(ids)
    if view.dtype.format == CK_I32:
        return find_bad_id[int32_t](view, id_range(bound, padding))
    return find_bad_id[int64_t](view, id_range(bound, padding))


def check_ids(op, name, ids, bound, padding=None):
    position = first_bad_id(ids, bound, padding)
    if position >= 0:
        raise bad_id_error(op, place_name(name, position, ids.shape), ids.flat[position], bound)


def report_bad_id(op, name, ids, bound, padding=None):
    """Raise for a kernel that met a bad id. Its threads cannot tell which is the first."""
    check_ids(op, name, ids, bound, padding)
    raise IndexError(f"{op}: {name} changed during the call, and left the range [0, {bound})")


def first_bad_offset(const int64_t[::1] offsets, int64_t total):
    """The position of the first offset that falls or passes `total`, or -1."""
    cdef int64_t i, previous = 0
    for i in range(offsets.shape[0]):
        if not previous <= offsets[i] <= total:
            return i
        previous = offsets[i]
    return -1


cdef bint compact(
    const integer[:] ids, const int64_t[::1] starts, const flag[:] mask, int64_t[::1] kept,
    int64_t[::1] kept_starts,
) noexcept:
    """Returns whether the mask is valid."""
    cdef int64_t count = 0, seen = 0, bag, i, keep
    with nogil:
        kept_starts[0] = 0
        for bag in range(starts.shape[0] - 1):
            for i in range(starts[bag], starts[bag + 1]):
                keep = mask[i] != 0 if flag is uint8_t else mask[i]
                # Written at every step and kept only where true, which no branch could predict.
                kept[count] = ids[i]
                count, seen = count + (keep & 1), seen | keep
            kept_starts[bag + 1] = count
    return 0 <= seen <= 1


def compact_ids(cnp.ndarray ids, starts, cnp.ndarray mask):
    """The ids where `mask` is 1, and their bags' starts. None if it holds other than 0 and 1."""
    cdef View numbers = flat_ids(ids)
    cdef View flags = flat_view(mask) if cnp.PyArray_ISBOOL(mask) else flat_ids(as_int64(mask))
    kept, kept_starts = empty((ids.size,), INT64), np.empty_like(starts)
    if numbers.dtype.format == CK_I32 and flags.dtype.format == CK_BOOL:
        is_valid = compact[int32_t, uint8_t](numbers, starts, flags, kept, kept_starts)
    elif numbers.dtype.format == CK_I32:
        is_valid = compact[int32_t, int64_t](numbers, starts, flags, kept, kept_starts)
    elif flags.dtype.format == CK_BOOL:
        is_valid = compact[int64_t, uint8_t](numbers, starts, flags, kept, kept_starts)
    else:
        is_valid = compact[int64_t, int64_t](numbers, starts, flags, kept, kept_starts)
    return (kept[:kept_starts[len(starts) - 1]], kept_starts) if is_valid else None


cdef bint is_id_vector(bag) noexcept:
    return cnp.PyArray_CheckExact(bag) and cnp.PyArray_NDIM(bag) == 1 and (
        is_native_signed(bag, 4) or is_native_signed(bag, 8)
    )


cdef int64_t copy_ids(cnp.ndarray bag, int64_t *dst) noexcept:
    """Returns how many there were."""
    cdef int64_t count = bag.shape[0], stride = bag.strides[0], i
    cdef bint is_wide = cnp.PyArray_ITEMSIZE(bag) == 8
    cdef char *src = cnp.PyArray_BYTES(bag)
    for i in range(count):
        dst[i] = (<int64_t *>src)[0] if is_wide else (<int32_t *>src)[0]
        src += stride
    return count


def flatten_bags(bags, as_bag):
    """The ids of a sequence of bags, and each bag's start followed by their number.

    `as_bag` makes a checked 1-D int64 array of any bag that is neither a list of plain integers
    nor an array of int32 or int64.
    """
    cdef int64_t bag_number, count = 0, i
    cdef int overflow = 0
    cdef tuple frozen = tuple([
        tuple(bag) if type(bag) is list or type(bag) is tuple
        else bag if is_id_vector(bag) else as_bag(bag)
        for bag in bags
    ])
    starts = np.empty(len(frozen) + 1, np.int64)
    cdef int64_t[::1] start = starts
    for bag_number, bag in enumerate(frozen):
        start[bag_number] = count
        count += len(bag)
    start[len(frozen)] = count
    ids = np.empty(count, np.int64)
    cdef int64_t[::1] flat = ids
    for bag_number, bag in enumerate(frozen):
        i = start[bag_number]
        if type(bag) is tuple:
            for id in <tuple>bag:
                if not PyLong_CheckExact(id):
                    break
                flat[i] = PyLong_AsLongLongAndOverflow(id, &overflow)
                if overflow:
                    break
                i += 1
        elif is_id_vector(bag) and len(bag) == start[bag_number + 1] - i:
            i += copy_ids(bag, <int64_t *>cnp.PyArray_DATA(ids) + i)
        if i < start[bag_number + 1]:
            ids[start[bag_number]:start[bag_number + 1]] = as_bag(bag)
    return ids, starts
