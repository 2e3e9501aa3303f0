"""The id of each row of a SearchIndex, and which rows have been removed.

A change makes a new version, which shares its arrays with the old one. The old one does not see
what is then written to them, because it knows how many rows and removals it has.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport leading_shape
from cykernels._runtime.arrays cimport copy_as, empty
from cykernels._simd.api cimport is_removed

import numpy as np

from cykernels._inputs.arguments import INT64


@cython.final
@cython.no_gc
cdef class RowIds:
    def __init__(self, cnp.ndarray ids):
        """From a contiguous int64 array, which it never writes to."""
        self.ids, self.n_rows = ids, len(ids)

    def __len__(self):
        return self.n_rows - self.n_removed

    cdef const int64_t *removals(self) noexcept:
        """`removed_at`, or NULL if this version holds every row."""
        return data_of(self.removed_at) if self.n_removed else NULL

    def held_rows(self):
        cdef cnp.ndarray rows = empty((len(self) + 1,), INT64)
        cdef int64_t *held = data_of(rows)
        cdef const int64_t *removed_at = self.removals()
        cdef int64_t count = 0, row
        for row in range(self.n_rows):
            held[count] = row
            count += not is_removed(removed_at, self.n_removed, row)
        return rows[:count]

    def held_ids(self):
        return self.ids[self.held_rows()] if self.n_removed else self.ids[:self.n_rows]

    def first_held(
        self, const int64_t[:, ::1] rows, const int64_t[:, ::1] values, int64_t count, padding
    ):
        """For each list of rows, the values of its first so many that are held. -1 is not."""
        result = np.full((rows.shape[0], count), padding, INT64)
        cdef int64_t[:, ::1] found = result
        cdef const int64_t *removed_at = self.removals()
        cdef int64_t i, j, n_found
        for i in range(rows.shape[0]):
            n_found = 0
            for j in range(rows.shape[1]):
                if n_found == count:
                    break
                if rows[i, j] >= 0 and not is_removed(removed_at, self.n_removed, rows[i, j]):
                    found[i, n_found], n_found = values[i, j], n_found + 1
        return result

    cpdef cnp.ndarray find_rows(self, cnp.ndarray ids):
        """The row of each id, or -1 if it is not held."""
        cdef cnp.ndarray found = copy_as(ids, INT64)  # A uint64 that is too large turns negative.
        cdef int64_t *numbers = data_of(found)
        cdef int64_t i
        with cython.critical_section(self.ids):
            for i in range(cnp.PyArray_SIZE(found)):
                numbers[i] = find_row(self, numbers[i])
        return found

    cpdef replace_rows_by_ids(self, cnp.ndarray rows):
        """In a search's result, where -1 stays."""
        cdef int64_t *numbers = data_of(rows)
        cdef int64_t i
        for i in range(cnp.PyArray_SIZE(rows)):
            if numbers[i] >= 0:
                numbers[i] = data_of(self.ids)[numbers[i]]

    cdef cnp.ndarray spread_mask(self, cnp.ndarray mask):
        """A mask of the held rows as one of all rows, in which the removed ones are false."""
        cdef cnp.ndarray spread = empty(leading_shape(mask) + (self.n_rows,), mask.descr)
        cdef const int64_t *removed_at = self.removals()
        cdef int64_t stride = mask.strides[mask.ndim - 1], n_removed = self.n_removed, row
        cdef int64_t n_rows = self.n_rows
        cdef char *out = spread.data
        cdef const char *entry
        for place in np.ndindex(leading_shape(mask)):
            entry = cnp.PyArray_BYTES(mask[place])
            for row in range(n_rows):
                out[row] = 0
                if not is_removed(removed_at, n_removed, row):
                    out[row], entry = entry[0], entry + stride
            out += n_rows
            PyErr_CheckSignals()
        return spread

    def changed(self, cnp.ndarray removed_rows, cnp.ndarray added_ids):
        """The version after this, the latest. It cannot be used before its commit()."""
        cdef RowIds new = RowIds.__new__(RowIds)
        new.n_rows, new.n_removed = self.n_rows + len(added_ids), self.n_removed + len(removed_rows)
        new.new_ids, new.new_removals = added_ids, removed_rows
        if self.removed_at is not None and new.n_rows <= len(self.ids):
            new.ids, new.removed_at = self.ids, self.removed_at
            new.replaced, new.buckets = self.replaced, self.buckets
            return new
        room = new.n_rows + new.n_rows // 4 + 16
        new.ids, new.removed_at = empty((room,), INT64), np.zeros(room, INT64)
        new.ids[:self.n_rows] = self.ids[:self.n_rows]
        if self.n_removed:
            new.removed_at[:self.n_rows] = self.removed_at[:self.n_rows]
        hash_rows(new, self.n_rows)
        return new

    cdef commit(self):
        """Write what changed() left. Nothing here can fail, or be interrupted."""
        if self.new_ids is None:
            return
        cdef int64_t n_added = len(self.new_ids), n_removals = len(self.new_removals), i
        with cython.critical_section(self.ids):
            for i in range(n_removals):
                data_of(self.removed_at)[data_of(self.new_removals)[i]] = self.n_removed - i
            for i in range(n_added):
                data_of(self.ids)[self.n_rows - n_added + i] = data_of(self.new_ids)[i]
                hash_row(self, self.n_rows - n_added + i)
        self.new_ids = self.new_removals = None


cdef inline int64_t *data_of(cnp.ndarray array) noexcept:
    return <int64_t *>array.data


cdef inline int64_t find_row(RowIds self, int64_t id) except -2:
    cdef const int64_t *removed_at = self.removals()
    if id < 0:
        return -1
    # Rows that were numbered by default need no hash table.
    if id < self.n_rows and data_of(self.ids)[id] == id and (
        not is_removed(removed_at, self.n_removed, id)
    ):
        return id
    if self.buckets is None:
        hash_rows(self, self.n_rows)
    cdef int64_t row = bucket_of(self, id)[0]
    while row >= self.n_rows:
        row = data_of(self.replaced)[row]
    return -1 if row < 0 or is_removed(removed_at, self.n_removed, row) else row


cdef hash_rows(RowIds self, int64_t n_rows):
    """Start a hash table with room for all of `ids`, and enter so many rows."""
    room = len(self.ids)
    self.replaced, self.buckets = empty((room,), INT64), np.full(2 * room + 1, -1, INT64)
    for row in range(n_rows):
        hash_row(self, row)


cdef inline void hash_row(RowIds self, int64_t row) noexcept:
    cdef int64_t *bucket = bucket_of(self, data_of(self.ids)[row])
    data_of(self.replaced)[row], bucket[0] = bucket[0], row


cdef inline int64_t *bucket_of(RowIds self, int64_t id) noexcept:
    """The bucket that holds an id's row or, if none does, the empty one for it."""
    cdef int64_t *buckets = data_of(self.buckets)
    cdef uint64_t size = self.buckets.shape[0], place = id
    for _ in range(2):  # Ids often differ in a few bits only, which must reach all the others.
        place = (place ^ place >> 32) * 0x9E3779B97F4A7C15ULL
    place %= size
    while buckets[place] >= 0 and data_of(self.ids)[buckets[place]] != id:
        place = place + 1 if place + 1 < size else 0
    return buckets + place
