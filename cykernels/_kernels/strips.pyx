"""The tiling of every op that reduces along axes: softmax, its relatives, and sums.

A *line* is one reduction's elements. Neighbouring lines form a *strip*, and a strip of long
lines is cut into *pieces*, each a tile that fits in the first cache. An op gives four steps:

    measure   a piece: its maximum, its sum
    combine   the pieces' figures into the strip's
    emit      a piece of the result, if there is one
    finish    the strip

Lines are a tile's rows where their elements are adjacent. Otherwise they are its columns
(`across`), one to a lane, so nothing is transposed. The cuts depend on the shape alone. A thread
takes whole strips, or pieces if strips are few, and the bits are the same either way.
"""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t

from cykernels._kernels.kernel cimport Kernel, ceil_div, round_up
from cykernels._kernels.matrix cimport Matrix, Window, broadcast_matrix, matrix, stretch
from cykernels._runtime.buffers cimport give_back, take
from cykernels._runtime.threads cimport should_stream, team_size
from cykernels._simd.api cimport (
    CK_KEPT_BYTES,
    CK_LANE_ROW,
    CK_LANE_ROW_AVX2,
    CK_LANE_ROW_FLOAT,
    CK_MOST_PIECES,
    CK_PASSING_STRIP_BYTES,
    CK_STRIP_BYTES,
    CK_SUM,
    CK_TILE_BYTES,
    ck_block,
)

cnp.import_array()

cdef enum:
    ROUND = 16  # Cuts fall on multiples of every target's lanes, and of a cache line.
    FEWEST_COLUMNS = 8
    NARROWEST = 64
    WIDEST = 1024
    SHORTEST_PIECE = 32


cdef inline int64_t even_cut(int64_t total, int64_t most) noexcept:
    """The size of equal parts of at most about `most`."""
    return total if total <= most else round_up(ceil_div(total, ceil_div(total, most)), ROUND)


cdef inline int longest_lane_row(Strips self) noexcept:
    if self.reals.size != 4 or self.source.itemsize != 4:
        return CK_LANE_ROW
    return CK_LANE_ROW_AVX2 if self.reals.lanes == 8 else CK_LANE_ROW_FLOAT


cdef void cut_rows(Strips self) noexcept:
    cdef int64_t tile = CK_TILE_BYTES // self.reals.size, run = self.source.minor.shape[0]
    self.piece_length = even_cut(self.length, max(tile, self.length // CK_MOST_PIECES))
    if self.length > tile and tile // 8 <= run <= 2 * tile and run < self.length:
        self.piece_length = run  # Each piece can then be read in place.
    self.strip_lines = 1
    if self.length < tile:
        self.strip_lines = tile // round_up(self.length, self.reals.lanes)
    if self.strip_lines > ROUND:
        self.strip_lines -= self.strip_lines % ROUND
    self.strip_lines = min(self.strip_lines, self.lines)
    self.period = self.lines


cdef void cut_columns(Strips self) noexcept:
    cdef int64_t tile = CK_TILE_BYTES // self.reals.size, inner = self.source.minor.shape[0]
    cdef int64_t width = tile // self.length, shortest = SHORTEST_PIECE
    cdef bint one_piece = width >= NARROWEST // 2
    if not one_piece:
        width = CK_STRIP_BYTES // (self.reals.size * self.length)
        if not self.keeps or NARROWEST * self.reals.size * self.length > CK_KEPT_BYTES:
            # As many pieces as rows in a piece take the least scratch, for tiles and figures.
            shortest = max(shortest, <int64_t>sqrt(self.length))
            width = CK_PASSING_STRIP_BYTES // (self.reals.size * shortest)
    width = max(<int64_t>NARROWEST, min(width - width % ROUND, <int64_t>WIDEST))
    # Short runs of columns are packed side by side, unless idle lanes cost less than that.
    if inner >= NARROWEST // 2 or (
        inner * self.length >= tile // 4 and (inner >= FEWEST_COLUMNS or not self.emits)
    ):
        self.period = inner
        self.strip_lines = even_cut(inner, width)
    else:
        self.period = self.lines
        self.strip_lines = min(self.lines, width - width % inner)
    self.piece_length = self.length if one_piece else even_cut(
        self.length,
        max(shortest, tile // round_up(self.strip_lines, self.reals.lanes)),
    )


cdef inline void locate(Strips self, int64_t strip, int64_t piece, Tile *tile) noexcept nogil:
    cdef int64_t within = strip * self.strip_lines, before = 0
    if self.period != self.lines:
        within = strip % self.period_strips * self.strip_lines
        before = strip // self.period_strips * self.period
    tile.strip, tile.line = strip, before + within
    tile.lines = min(self.strip_lines, self.period - within)
    tile.piece, tile.start = piece, piece * self.piece_length
    tile.count = min(self.piece_length, self.length - tile.start)
    if self.across:
        tile.window = Window(tile.start, tile.count, tile.line, tile.lines)
    else:
        tile.window = Window(tile.line, tile.lines, tile.start, tile.count)


cdef inline void visit(Strips self, int64_t strip, int64_t piece, Tile *tile) noexcept nogil:
    """Locate a tile, and the one after it."""
    if piece + 1 < self.pieces:
        locate(self, strip, piece + 1, tile)
    else:
        locate(self, min(strip + 1, self.strips - 1), 0, tile)
    tile.next = tile.window
    locate(self, strip, piece, tile)


cdef inline void use_strip_memory(Strips self, Desk *desk, char *memory) noexcept nogil:
    desk.stats, desk.kept = memory, memory + self.stats_bytes


cdef inline void emit_strip(Strips self, int64_t strip, Tile *tile, Desk *desk) noexcept nogil:
    cdef int64_t piece
    for piece in range(self.pieces if self.emits else 0):
        visit(self, strip, piece, tile)
        self.emit(tile, desk)
    self.finish(tile, desk)


cdef void work_on_strips(Strips self, int64_t first, int64_t last, char *scratch) noexcept nogil:
    cdef Tile tile, earlier
    cdef Desk desks[2]
    cdef Desk *desk = &desks[0]
    cdef Desk *earlier_desk = &desks[1]
    cdef int64_t strip, piece
    cdef bint waiting = False  # Whether the strip before is still to be emitted.
    desk.scratch = earlier_desk.scratch = scratch
    use_strip_memory(self, desk, scratch + self.own_strip)
    earlier_desk.stats, earlier_desk.kept = desk.stats + self.strip_bytes, desk.kept
    for strip in range(first, last):
        for piece in range(self.pieces):
            visit(self, strip, piece, &tile)
            if waiting:
                locate(self, strip - 1, piece, &earlier)
                self.relay(&tile, desk, &earlier, earlier_desk)
            else:
                self.measure(&tile, desk)
            tile.relayed = waiting
        self.combine(&tile, desk)
        waiting = self.relays and strip + 1 < min(last, self.lines // self.strip_lines)
        if waiting:
            desk, earlier_desk = earlier_desk, desk
        else:
            emit_strip(self, strip, &tile, desk)


cdef int sweep_shared(Strips self, double work, int threads) except -1:
    """Share out the pieces of a few long strips."""
    cdef int64_t strip, tasks = self.strips * self.pieces
    cdef Tile tile
    cdef Desk desk
    self.shared = <char *>take(self.strips * self.strip_bytes + self.scratch_bytes)
    if not self.shared:
        raise MemoryError(f"no room for {self.strips * self.strip_bytes} bytes of scratch")
    desk.scratch = self.shared + self.strips * self.strip_bytes
    try:
        self.phase = MEASURE
        self.launch(tasks, work, threads)
        for strip in range(self.strips):
            use_strip_memory(self, &desk, self.shared + strip * self.strip_bytes)
            locate(self, strip, 0, &tile)
            self.combine(&tile, &desk)
        if self.emits:
            self.phase = EMIT
            self.launch(tasks, work, threads)
        for strip in range(self.strips):
            use_strip_memory(self, &desk, self.shared + strip * self.strip_bytes)
            locate(self, strip, 0, &tile)
            self.finish(&tile, &desk)
    finally:
        give_back(self.shared)
    return 0


cdef class Strips(Kernel):
    cdef int plan(
        self, cnp.ndarray source, uint64_t axes, bint wide, bint emits, bint keeps, bint by_rows
    ) except -1:
        """Cut up `source`, which is not empty, for a reduction along the axes whose bits are set.

        With `keeps`, measure() would like to leave each tile for emit(), in `desk.kept`.
        """
        cdef Matrix rows = matrix(source, axes)
        self.compute_in(wide)
        self.like, self.source, self.minor_axes = source, rows, axes
        self.emits, self.keeps = emits, keeps
        self.lines, self.length = rows.major.size, rows.minor.size
        if rows.minor.step[0] == rows.itemsize:
            self.across = self.length <= longest_lane_row(self)
        else:
            self.across = self.lines >= FEWEST_COLUMNS and (
                abs(rows.major.step[0]) < abs(rows.minor.step[0])
            )
        self.across = self.across and not by_rows
        if self.across:
            rows.major, rows.minor, self.minor_axes = rows.minor, rows.major, ~axes
            cut_columns(self)
        else:
            cut_rows(self)
        self.pieces = ceil_div(self.length, self.piece_length)
        self.whole = self.pieces if self.pieces > 1 else 0
        self.period_strips = ceil_div(self.period, self.strip_lines)
        self.strips = self.lines // self.period * self.period_strips

        cdef int64_t size = self.reals.size
        cdef int64_t cols = self.piece_length, rows_in_tile = self.strip_lines
        cdef int number
        if self.across:
            cols, rows_in_tile = rows_in_tile, cols
        self.tile_pitch = round_up(cols, self.reals.lanes) * size
        self.tile_bytes = rows_in_tile * self.tile_pitch
        for number in range(BUFFERS if emits else 1):  # The first is for the input.
            self.buffers[number] = self.reserve(self.tile_bytes)
        self.spare = self.reserve(16 * self.strip_lines + 8 * self.strip_lines * self.piece_length)
        self.keeps = keeps and self.pieces * self.tile_bytes <= CK_KEPT_BYTES
        self.stats_bytes = round_up((STATS + EXTRA * self.whole) * self.strip_lines * size, 64)
        return 0

    cdef int64_t reserve_stats(self, int64_t size) noexcept:
        """Set aside `size` more bytes for each strip, and return their offset in `desk.stats`."""
        size = round_up(size, 64)
        self.stats_bytes += size
        return self.stats_bytes - size

    cdef Matrix beside(self, cnp.ndarray array):
        """An array that broadcasts to the source, in the source's orientation."""
        return broadcast_matrix(array, self.like, self.minor_axes, -1)

    cdef Matrix output(self, cnp.ndarray out, int inputs):
        cdef Matrix result = self.beside(out)
        # A result that replaces its input is in the cache already.
        result.streamed = result.at(0) != self.source.at(0) and should_stream(
            cnp.PyArray_NBYTES(out), inputs * cnp.PyArray_NBYTES(self.like)
        )
        return result

    cdef int sweep(self, double element_time) except -1:
        """Run the four steps, which take about `element_time` nanoseconds for each 4 bytes."""
        cdef double work = (element_time * self.length * self.reals.size / 4 + 2) * self.lines
        cdef int threads = team_size(work, self.strips * self.pieces)
        self.strip_bytes = self.stats_bytes + (self.pieces * self.tile_bytes if self.keeps else 0)
        if self.pieces > 1 and self.strips < 4 * threads and self.strips % threads:
            return sweep_shared(self, work, threads)
        self.phase = ALL
        self.own_strip = self.reserve(self.strip_bytes + self.relays * self.stats_bytes)
        return self.launch(self.strips, work, threads)

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef int64_t task, strip
        cdef Tile tile
        cdef Desk desk
        if self.phase == ALL:
            work_on_strips(self, first, last, scratch)
            return
        desk.scratch = scratch
        for task in range(first, last):
            strip = task // self.pieces
            use_strip_memory(self, &desk, self.shared + strip * self.strip_bytes)
            visit(self, strip, task % self.pieces, &tile)
            if self.phase == MEASURE:
                self.measure(&tile, &desk)
            else:
                self.emit(&tile, &desk)

    cdef void measure(self, const Tile *tile, Desk *desk) noexcept nogil:
        pass

    cdef void combine(self, const Tile *tile, Desk *desk) noexcept nogil:
        pass

    cdef void emit(self, const Tile *tile, Desk *desk) noexcept nogil:
        pass

    cdef void finish(self, const Tile *tile, Desk *desk) noexcept nogil:
        pass

    cdef void relay(
        self, const Tile *tile, Desk *desk, const Tile *earlier, Desk *earlier_desk
    ) noexcept nogil:
        """If `relays`: measure a tile and emit the same piece of the strip before, at once."""

    cdef ck_block by_piece(self, const Tile *tile, const Desk *desk, Stat stat) noexcept nogil:
        """The pieces' figures as a tile of their own, so that the same loops can reduce them."""
        cdef char *data = self.stat(desk, stat, 0)
        cdef int64_t pitch = self.strip_lines * self.reals.size
        if self.across:
            return ck_block(data, pitch, self.pieces, tile.lines, False)
        return ck_block(data, 0, 1, self.pieces, False)

    cdef void add_pieces(self, const Tile *tile, const Desk *desk, Stat stat) noexcept nogil:
        cdef ck_block parts = self.by_piece(tile, desk, stat)
        if self.pieces > 1:
            self.reals.sums(CK_SUM, &parts, NULL, self.across, NULL, NULL, self.total(desk, stat))

    cdef void store_lines(
        self, Matrix out, const Tile *tile, const Desk *desk, Stat stat
    ) noexcept nogil:
        """Write the strip's figure for each line to a flat matrix."""
        out.write(
            stretch(tile.line, tile.lines), self.reals.format, self.total(desk, stat),
            desk.scratch + self.spare,
        )
