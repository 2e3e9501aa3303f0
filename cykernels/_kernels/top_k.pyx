"""The indices of each line's k largest values.

A long line is cut into blocks. Its k largest values lie in the k blocks with the largest maxima,
and none is below the least of those maxima. So one vector pass finds the maxima, and only k
blocks are looked at again, whatever the order of the input.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t

from cykernels._kernels.kernel cimport Kernel, ceil_div, moving_time, round_up
from cykernels._kernels.matrix cimport Matrix, Window, matrix
from cykernels._kernels.radix_sort cimport Pair, radix_sort
from cykernels._simd.api cimport (
    CK_F64,
    CK_I32,
    CK_I64,
    CK_RANK_COUNT,
    CK_STRIP_BYTES,
    CK_TILE_BYTES,
    ck_block,
    ck_format,
)

cnp.import_array()

cdef enum:
    SLACK = 16  # The vector layer may write a vector past the last key.
    FEW_TO_RANK = 32
    LINES_PER_CACHE_LINE = 16


@cython.final
@cython.no_gc
cdef class TopK(Kernel):
    """A task is `lines` lines, which are read together if `read_whole`."""

    cdef Matrix x, out
    cdef ck_format format
    cdef bint is_float, read_whole
    cdef int64_t k, length, lines, block, blocks, chunk
    cdef int64_t x_buffer, spare, block_keys, block_numbers, keys, indices, pairs, ranked

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef int64_t *ranked = <int64_t *>(scratch + self.ranked)
        cdef int64_t task, line, i, count
        cdef ck_block tile = ck_block(NULL, 0, 0, 0, False)
        for task in range(first, last):
            line = task * self.lines
            count = min(self.lines, self.x.major.size - line)
            if self.read_whole:
                tile = self.x.read(
                    Window(line, count, 0, self.length), self.format,
                    scratch + self.x_buffer, scratch + self.spare,
                )
            for i in range(count):
                self.select(
                    line + i, tile.data + i * tile.pitch if tile.data else NULL,
                    ranked + i * self.k, scratch,
                )
            self.out.write(Window(line, count, 0, self.k), CK_I64, <char *>ranked, NULL)

    cdef inline char *values(
        self, int64_t line, char *whole, int64_t start, int64_t count, char *scratch
    ) noexcept nogil:
        if whole:
            return whole + start * self.reals.size
        return self.x.read(
            Window(line, 1, start, count), self.format,
            scratch + self.x_buffer, scratch + self.spare,
        ).data

    cdef int64_t choose_blocks(self, int64_t line, char *whole, char *scratch) noexcept nogil:
        """List the k blocks with the largest maxima, and return the least of those."""
        cdef char *keys = scratch + self.block_keys
        cdef int64_t *numbers = <int64_t *>(scratch + self.block_numbers)
        cdef int64_t size = self.reals.size, start = 0, count, i
        cdef ck_block part
        while start < self.length:
            count = min(self.chunk, self.length - start)
            part = ck_block(
                self.values(line, whole, start, count, scratch), self.block * size,
                count // self.block, self.block, False,
            )
            self.reals.key_maxima(&part, self.is_float, keys + start // self.block * size)
            if count % self.block:
                part = ck_block(part.data + part.rows * part.pitch, 0, 1, count % self.block, False)
                self.reals.key_maxima(&part, self.is_float, keys + (self.blocks - 1) * size)
            start += count
        for i in range(self.blocks):
            numbers[i] = i
        return self.reals.keep_largest(keys, numbers, self.blocks, self.k)

    cdef void select(
        self, int64_t line, char *whole, int64_t *ranked, char *scratch
    ) noexcept nogil:
        cdef char *keys = scratch + self.keys
        cdef int64_t *indices = <int64_t *>(scratch + self.indices)
        cdef const int64_t *chosen = <const int64_t *>(scratch + self.block_numbers)
        cdef bint filtered = self.blocks > self.k
        cdef int64_t floor = self.choose_blocks(line, whole, scratch) if filtered else INT64_MIN
        cdef int64_t found = 0, i, start, count
        for i in range(min(self.blocks, self.k)):
            start = (chosen[i] if filtered else i) * self.block
            count = min(self.block, self.length - start)
            found += self.reals.collect(
                self.values(line, whole, start, count, scratch), count, self.is_float, floor,
                start, keys + found * self.reals.size, indices + found,
            )
        if found > max(self.k, <int64_t>FEW_TO_RANK):
            self.reals.keep_largest(keys, indices, found, self.k)
            found = self.k
        if found <= CK_RANK_COUNT:
            self.reals.rank(keys, indices, found, self.k, ranked)
        else:
            self.sort(keys, indices, found, <Pair *>(scratch + self.pairs), ranked)

    cdef void sort(
        self, const char *keys, const int64_t *indices, int64_t count, Pair *pairs, int64_t *ranked
    ) noexcept nogil:
        cdef int64_t i
        for i in range(count):  # Flipping all bits but the sign's puts the largest first.
            pairs[i].value = indices[i]
            if self.reals.size == 4:
                pairs[i].key = <unsigned int>((<const int32_t *>keys)[i] ^ 0x7fffffff)
            else:
                pairs[i].key = (<const int64_t *>keys)[i] ^ INT64_MAX
        pairs = radix_sort(pairs, pairs + count, count)
        for i in range(count):
            ranked[i] = pairs[i].value


def top_k(cnp.ndarray x, int axis, cnp.ndarray out):
    """Fill the int64 `out`, which is not empty and has k places along the axis."""
    cdef TopK kernel = TopK.__new__(TopK)
    kernel.x, kernel.out = matrix(x, (<uint64_t>1) << axis), matrix(out, (<uint64_t>1) << axis)
    cdef int64_t k = kernel.out.minor.size, length = kernel.x.minor.size
    cdef int64_t all_lines = kernel.x.major.size
    kernel.k, kernel.length = k, length
    kernel.compute_in(kernel.x.format == CK_F64 or kernel.x.format == CK_I64)
    kernel.is_float = kernel.x.format != CK_I32 and kernel.x.format != CK_I64
    kernel.format = kernel.reals.format if kernel.is_float else kernel.x.format

    # Balances the number of maxima against the k blocks that are read again.
    cdef int64_t size = kernel.reals.size
    kernel.block = round_up(<int64_t>(2 * sqrt(length / <double>k)), kernel.reals.lanes)
    if length < 2 * k * kernel.block:
        kernel.block = length
    kernel.blocks = ceil_div(length, kernel.block)
    kernel.chunk = kernel.block * max(<int64_t>SLACK, CK_TILE_BYTES // size // kernel.block)

    kernel.lines = max(1, CK_TILE_BYTES // (length * size))
    if kernel.x.minor.step[0] != kernel.x.itemsize:
        kernel.lines = max(
            kernel.lines, min(<int64_t>LINES_PER_CACHE_LINE, 8 * CK_STRIP_BYTES // (length * size))
        )
    kernel.lines = min(kernel.lines, all_lines)
    kernel.read_whole = kernel.lines > 1 or kernel.chunk >= length
    cdef int64_t staged = kernel.lines * length if kernel.read_whole else kernel.chunk
    cdef int64_t candidates = min(length, k * kernel.block) + SLACK
    kernel.x_buffer, kernel.spare = kernel.reserve(staged * size), kernel.reserve(staged * size)
    kernel.block_keys = kernel.reserve((kernel.blocks + SLACK) * size)
    kernel.block_numbers = kernel.reserve((kernel.blocks + SLACK) * 8)
    kernel.keys, kernel.indices = kernel.reserve(candidates * size), kernel.reserve(candidates * 8)
    kernel.pairs = kernel.reserve(2 * k * sizeof(Pair))
    kernel.ranked = kernel.reserve((kernel.lines * k + 1) * 8)
    kernel.run(
        ceil_div(all_lines, kernel.lines), all_lines * (50 + 20 * k + moving_time(length * size))
    )
