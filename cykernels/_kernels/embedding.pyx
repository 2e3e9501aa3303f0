"""Rows of a table by id."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from cykernels._kernels.ids cimport (
    IdRule,
    id_rule,
    in_range,
    is_padding,
    read_ids,
    read_once,
    reserve_ids,
)
from cykernels._kernels.kernel cimport Kernel, moving_time
from cykernels._kernels.matrix cimport Matrix, Window, flat, has_plain_rows, rows_of
from cykernels._runtime.threads cimport should_stream
from cykernels._simd.api cimport (
    CK_CACHED_TABLE,
    CK_ID_BATCH,
    CK_NARROW_ROW,
    CK_TILE_BYTES,
    ck_block,
    ck_lookup,
)

cnp.import_array()


@cython.final
@cython.no_gc
cdef class Embedding(Kernel):
    """A task is an id."""

    cdef Matrix ids, table, out
    cdef IdRule rule
    cdef ck_lookup lookup
    cdef int64_t tile_rows, id_buffer, out_buffer

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef char *buffer = scratch + self.out_buffer
        cdef int64_t count, done
        cdef const int64_t *ids
        cdef Window window
        cdef ck_block place
        while first < last:
            count = min(<int64_t>CK_ID_BATCH, last - first)
            ids = read_ids(self.ids, first, count, scratch + self.id_buffer)
            done = 0
            while done < count:
                window = Window(
                    first + done, min(self.tile_rows, count - done), 0, self.out.minor.size
                )
                place = self.out.open(window, self.out.format, buffer)
                if self.copy_rows(ids, done, count, &place):
                    self.failed = True
                    return
                self.out.close(window, self.out.format, &place, buffer, NULL)
                done += window.rows
            first += count

    cdef bint copy_rows(
        self, const int64_t *ids, int64_t first, int64_t known, const ck_block *place
    ) noexcept nogil:
        cdef int64_t i, id
        cdef char *row
        if has_plain_rows(self.table):
            return self.moves.gather_rows(
                &self.lookup, ids, first, first + place.rows, known, place.data, place.stream
            )
        for i in range(place.rows):
            id, row = read_once(ids + first + i), place.data + i * self.lookup.row_bytes
            if is_padding(&self.rule, id):
                self.moves.zero(row, self.lookup.row_bytes, False)
            elif in_range(&self.rule, id):
                self.table.transfer(Window(id, 1, 0, place.cols), row, False)
            else:
                return True
        return False


def embedding(cnp.ndarray ids, cnp.ndarray table, padding, cnp.ndarray out):
    """Fill `out`, which is not empty, with the table's bytes. Returns whether an id was bad."""
    cdef Embedding kernel = Embedding.__new__(Embedding)
    kernel.ids, kernel.table, kernel.out = flat(ids), rows_of(table), rows_of(out)
    cdef int64_t count = kernel.ids.minor.size
    cdef int64_t row_bytes = kernel.table.minor.size * kernel.table.itemsize
    kernel.rule = id_rule(kernel.table.major.size, padding)
    kernel.lookup = ck_lookup(
        kernel.table.at(0), kernel.table.major.step[0], kernel.rule.bound, row_bytes,
        kernel.rule.padding, kernel.rule.padded, cnp.PyArray_NBYTES(table) <= CK_CACHED_TABLE,
    )
    # Narrow rows wait for their addresses, and leave the memory's bandwidth to the stores.
    cdef int64_t read = count * row_bytes if row_bytes > CK_NARROW_ROW else 0
    kernel.out.move_only(should_stream(count * row_bytes, read))
    kernel.id_buffer = reserve_ids(kernel, min(count, <int64_t>CK_ID_BATCH))
    kernel.tile_rows = max(1, CK_TILE_BYTES // row_bytes) if kernel.out.streamed else count
    kernel.out_buffer = kernel.reserve(CK_TILE_BYTES if kernel.out.streamed else 0)
    kernel.run(count, count * (2 + moving_time(2 * row_bytes)))
    return kernel.failed
