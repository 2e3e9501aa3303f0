"""Sums of rows by bag: pooled lookups, quantised lookups, and every scatter-add of rows.

A gradient is the same sum seen from the other side. Once scatter.pyx has sorted the ids, each
table row has a bag of gradient rows. One thread sums a bag in order, so there are no atomics
and the bits do not depend on the thread count.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt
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
from cykernels._kernels.kernel cimport Kernel, moving_time, real_at, round_up, set_real
from cykernels._kernels.matrix cimport Matrix, Window, flat, has_plain_rows, rows_of, stretch
from cykernels._kernels.radix_sort cimport bit_length
from cykernels._runtime.threads cimport should_stream, team_size
from cykernels._simd.api cimport (
    CK_BF16,
    CK_CACHED_TABLE,
    CK_F16,
    CK_ID_BATCH,
    CK_Q4,
    CK_Q8,
    CK_STAGED_ROWS_BYTES,
    ck_bag,
    ck_format,
    ck_pooling,
)

cnp.import_array()

cdef enum:
    LONGEST_RUN = 256  # Longer bags are summed in runs, and the runs in pairs, to stay accurate.
    MOST_BAGS = 512

cdef enum Mode:  # In the order of MODES.
    SUM, MEAN, ROOT, MAXIMUM

MODES = ("sum", "mean", "sqrt", "max")


@cython.final
@cython.no_gc
cdef class Pool(Kernel):
    """A task is a row read or written, so that shares weigh the same however uneven the bags."""

    cdef Matrix table, ids, weights, out
    cdef const int64_t[::1] starts
    cdef const int64_t[::1] targets
    cdef bint ragged, scatters, fills_gaps, rows_in_place, out_in_place
    cdef IdRule rule
    cdef Mode mode
    cdef ck_pooling how
    cdef ck_format read_format
    cdef int64_t bags, bag_size, batch_ids, batch_bags, run_ids, row_pitch, out_pitch
    cdef int64_t id_buffer, weight_buffer, row_list, weight_list, bag_list
    cdef int64_t staged_rows, staged_out, partials, spare

    cdef inline int64_t start(self, int64_t bag) noexcept nogil:
        return self.starts[bag] if self.ragged else bag * self.bag_size

    cdef inline int64_t out_row(self, int64_t bag) noexcept nogil:
        return self.targets[bag] if self.scatters else bag

    cdef int64_t first_bag(self, int64_t task) noexcept nogil:
        cdef int64_t low = 0, high = self.bags, middle
        while low < high:
            middle = (low + high) // 2
            if self.start(middle) + (self.targets[middle] if self.fills_gaps else middle) < task:
                low = middle + 1
            else:
                high = middle
        return low

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef int64_t bag = self.first_bag(first), end = self.first_bag(last), stop
        while bag < end and not self.failed:
            stop = bag
            while (
                stop < min(end, bag + self.batch_bags)
                and self.start(stop + 1) - self.start(stop) <= self.run_ids
                and self.start(stop + 1) - self.start(bag) <= self.batch_ids
            ):
                stop += 1
            if stop > bag:
                self.pool_short_bags(bag, stop - bag, scratch)
            else:
                self.pool_long_bag(bag, scratch)
            bag = max(stop, bag + 1)

    cdef ck_pooling list_rows(
        self, int64_t first, ck_bag *bags, int64_t count, char *scratch
    ) noexcept nogil:
        """Turn ids into rows' addresses, and each bag's `end` from an id's position to a row's."""
        cdef int64_t total = bags[count - 1].end - first, listed = 0, done = 0, i, bag, id
        cdef const int64_t *ids = read_ids(self.ids, first, total, scratch + self.id_buffer)
        cdef const char **rows = <const char **>(scratch + self.row_list)
        cdef char *kept_weights = scratch + self.weight_list
        cdef const char *weights = NULL
        cdef const char *table = self.table.at(0)
        cdef int64_t pitch = self.table.major.step[0]
        cdef IdRule rule = self.rule
        cdef bint in_place = self.rows_in_place
        cdef ck_pooling how = self.how
        if self.weights is not None:
            weights = self.weights.read(
                stretch(first, total), self.reals.format, scratch + self.weight_buffer,
                scratch + self.weight_buffer + 8 * total,
            ).data
            how.weights = kept_weights
        how.rows = rows
        if in_place and not rule.padded:  # Every id stays, so only its address is needed.
            how.weights = weights
            for i in range(total):
                id = read_once(ids + i)
                if not in_range(&rule, id):
                    self.failed, id = True, 0
                rows[i] = table + id * pitch
            for bag in range(count):
                bags[bag].end -= first
            return how
        for bag in range(count):
            for i in range(done, bags[bag].end - first):
                id = read_once(ids + i)
                if is_padding(&rule, id):
                    continue
                if not in_range(&rule, id):
                    self.failed = True
                    continue
                rows[listed] = table + id * pitch if in_place else self.table.read(
                    Window(id, 1, 0, self.table.minor.size), self.read_format,
                    scratch + self.staged_rows + listed * self.row_pitch, scratch + self.spare,
                ).data
                if weights:
                    set_real(self.reals, kept_weights, listed, real_at(self.reals, weights, i))
                listed += 1
            done, bags[bag].end = bags[bag].end - first, listed
        return how

    cdef inline double divisor(self, int64_t rows) noexcept nogil:
        if not rows or self.mode == SUM or self.mode == MAXIMUM:
            return 1
        return rows if self.mode == MEAN else sqrt(rows)

    cdef void pool_short_bags(self, int64_t first, int64_t count, char *scratch) noexcept nogil:
        cdef ck_bag *bags = <ck_bag *>(scratch + self.bag_list)
        cdef int64_t i
        for i in range(count):
            bags[i].end = self.start(first + i + 1)
        cdef ck_pooling how = self.list_rows(self.start(first), bags, count, scratch)
        for i in range(count):
            bags[i].divisor = self.divisor(bags[i].end - (bags[i - 1].end if i else 0))
        self.deliver(&how, first, bags, count, scratch)

    cdef void pool_long_bag(self, int64_t bag, char *scratch) noexcept nogil:
        """Keep a stack of partial sums, and merge two whenever they cover equally many runs."""
        cdef const char *stack[64]
        cdef int64_t position = self.start(bag), end = self.start(bag + 1)
        cdef int64_t depth = 0, runs = 0, rows = 0, carry, stop
        cdef ck_bag part
        cdef ck_pooling how, merge = self.how
        merge.format, merge.update = self.reals.format, False
        while position < end:
            stop = min(end, position + self.run_ids)
            part = ck_bag(scratch + self.partials + depth * self.out_pitch, stop, 1)
            how = self.list_rows(position, &part, 1, scratch)
            position = stop
            if not part.end:
                continue
            how.update = False
            self.reals.pool(&how, &part, 1)
            stack[depth] = part.target
            depth, rows, carry, runs = depth + 1, rows + part.end, runs, runs + 1
            while carry & 1:
                depth, carry = depth - 1, carry >> 1
                merge.rows, part = stack + depth - 1, ck_bag(<char *>stack[depth - 1], 2, 1)
                self.reals.pool(&merge, &part, 1)
        merge.rows, merge.update = stack, self.how.update
        part = ck_bag(NULL, depth, self.divisor(rows))
        self.deliver(&merge, bag, &part, 1, scratch)

    cdef void deliver(
        self, const ck_pooling *how, int64_t first, ck_bag *bags, int64_t count, char *scratch
    ) noexcept nogil:
        """Pool listed rows into the result's rows for `count` bags."""
        cdef char *staged = scratch + self.staged_out
        cdef char *spare = scratch + self.spare
        cdef ck_format format = self.reals.format
        cdef int64_t i, row, width = how.width
        for i in range(count):
            row = self.out_row(first + i)
            if self.out_in_place:
                bags[i].target = self.out.at(row * self.out.major.step[0])
            elif how.update:
                bags[i].target = self.out.read(
                    Window(row, 1, 0, width), format, staged + i * self.out_pitch, spare
                ).data
            else:
                bags[i].target = staged + i * self.out_pitch
        self.reals.pool(how, bags, count)
        if not self.scatters:
            if not self.out_in_place:
                self.out.write(Window(first, count, 0, width), format, staged, spare)
            return
        for i in range(count):
            row = self.out_row(first + i)
            if self.fills_gaps:
                self.clear(self.out_row(first + i - 1) + 1 if first + i else 0, row)
            if bags[i].target == staged + i * self.out_pitch:
                self.out.write(Window(row, 1, 0, width), format, bags[i].target, spare)
        if self.fills_gaps and first + count == self.bags:
            self.clear(self.out_row(self.bags - 1) + 1, self.out.major.size)

    cdef inline void clear(self, int64_t first, int64_t last) noexcept nogil:
        cdef int64_t pitch = self.out.minor.size * self.out.itemsize
        if first < last:
            self.moves.zero(self.out.at(first * pitch), (last - first) * pitch, self.out.streamed)

    cdef int go(self) except -1:
        cdef Matrix table = self.table, out = self.out
        cdef int64_t ids = self.ids.minor.size, width = out.minor.size
        cdef int64_t row_bytes = table.minor.size * table.itemsize
        cdef int64_t written = out.major.size if self.fills_gaps else self.bags
        self.how.width, self.how.maximum = width, self.mode == MAXIMUM
        self.how.cached = table.major.size * row_bytes <= CK_CACHED_TABLE
        self.out_pitch = width * self.reals.size
        out.streamed = not self.how.update and should_stream(
            written * width * out.itemsize, ids * row_bytes
        )
        self.rows_in_place = table.major.size and (
            has_plain_rows(table) and table.format == self.read_format and not table.swapped
        )
        self.out_in_place = (
            has_plain_rows(out) and out.format == self.reals.format and out.aligned
            and not (out.swapped or out.streamed)
        )
        self.batch_ids = max(1, min(ids, <int64_t>CK_ID_BATCH))
        self.batch_bags = min(self.bags, <int64_t>MOST_BAGS)
        self.run_ids = LONGEST_RUN
        if not self.rows_in_place:
            self.row_pitch = round_up(max(self.out_pitch, row_bytes), 64)
            self.batch_ids = max(1, min(self.batch_ids, CK_STAGED_ROWS_BYTES // self.row_pitch))
            self.run_ids = min(self.run_ids, self.batch_ids)
            self.staged_rows = self.reserve(self.batch_ids * self.row_pitch)
        if not self.out_in_place:
            self.batch_bags = max(1, min(self.batch_bags, CK_STAGED_ROWS_BYTES // self.out_pitch))
        self.staged_out = self.reserve(0 if self.out_in_place else self.batch_bags * self.out_pitch)
        self.spare = self.reserve(
            max(row_bytes, 0 if self.out_in_place else self.batch_bags * width * out.itemsize)
        )
        self.id_buffer = reserve_ids(self, self.batch_ids)
        self.weight_buffer = self.reserve(16 * self.batch_ids)
        self.row_list = self.reserve(8 * self.batch_ids)
        self.weight_list = self.reserve(8 * self.batch_ids)
        self.bag_list = self.reserve(self.batch_bags * sizeof(ck_bag))
        if (ids if self.ragged else self.bag_size) > self.run_ids:
            self.partials = self.reserve((bit_length(ids // self.run_ids) + 1) * self.out_pitch)
        cdef double work = 3 * ids + moving_time(
            <double>ids * row_bytes + <double>written * self.out_pitch
        )
        return self.launch(ids + written, work, team_size(work, self.bags))  # No bag is shared.


cdef Pool new_pool(
    cnp.ndarray table, cnp.ndarray ids, cnp.ndarray weights, bint wide, cnp.ndarray out
):
    cdef Pool kernel = Pool.__new__(Pool)
    kernel.compute_in(wide)
    kernel.table, kernel.ids, kernel.out = rows_of(table), flat(ids), rows_of(out)
    kernel.weights = None if weights is None else flat(weights)
    kernel.rule = id_rule(kernel.table.major.size, None)
    cdef ck_format stored = kernel.table.format
    cdef bint converts_itself = not wide and (stored == CK_F16 or stored == CK_BF16)
    kernel.how.format = kernel.read_format = stored if converts_itself else kernel.reals.format
    return kernel


def embedding_bag(
    cnp.ndarray ids, cnp.ndarray starts, cnp.ndarray table, int bits, padding,
    cnp.ndarray weights, int mode, bint wide, cnp.ndarray out,
):
    """Fill `out`, which is not empty. Returns whether an id was bad.

    Without `starts` the bags are equally long. `bits` is 0 unless the table is quantised.
    """
    cdef Pool kernel = new_pool(table, ids, weights, wide, out)
    kernel.rule, kernel.mode = id_rule(kernel.rule.bound, padding), <Mode>mode
    kernel.bags = kernel.out.major.size
    kernel.bag_size, kernel.ragged = kernel.ids.minor.size // kernel.bags, starts is not None
    if kernel.ragged:
        kernel.starts = starts
    if bits:
        kernel.how.format, kernel.read_format = CK_Q8 if bits == 8 else CK_Q4, kernel.table.format
    kernel.go()
    return kernel.failed


def add_groups(groups, cnp.ndarray grad, bint wide, bint sparse, scale, cnp.ndarray out):
    """Sum each of one or more groups of the gradient's rows. `out` is not empty.

    The sums go to the groups' rows, with zeros between; with `sparse`, to one row after another;
    with a `scale`, they are scaled and added to the groups' rows.
    """
    rows, starts, sources, weights = groups
    cdef Pool kernel = new_pool(grad, sources, weights, wide, out)
    kernel.starts, kernel.targets = starts, rows
    kernel.ragged, kernel.bags = True, len(rows)
    kernel.scatters, kernel.fills_gaps = not sparse, not sparse and scale is None
    if scale is not None:
        kernel.how.update, kernel.how.scale = True, scale
    kernel.go()
