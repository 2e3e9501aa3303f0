cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from cykernels._kernels.kernel cimport Kernel
from cykernels._kernels.matrix cimport Matrix, Window
from cykernels._simd.api cimport ck_block, ck_grid


cdef enum Stat:  # A value for each line of the strip. Those before EXTRA are for each piece too.
    MAXIMUM, SUM, FACTOR, EXTRA, OTHER, STATS

cdef enum:
    BUFFERS = 5

cdef enum Phase:
    ALL, MEASURE, EMIT

cdef struct Tile:
    int64_t strip, line, lines
    int64_t piece, start, count  # Along the lines.
    Window window, next
    bint relayed  # Whether the tile before it went through relay().

cdef struct Desk:
    char *scratch  # The thread's.
    char *stats  # The strip's, and so is `kept`.
    char *kept
    ck_block held[2]  # What measure() leaves for emit() when a strip is one piece.


cdef class Strips(Kernel):
    cdef Matrix source
    cdef cnp.ndarray like
    cdef uint64_t minor_axes
    cdef bint across, emits, keeps, relays
    cdef int64_t lines, length, period, strip_lines, period_strips, strips
    cdef int64_t piece_length, pieces, whole, tile_pitch, tile_bytes
    cdef int64_t buffers[BUFFERS]
    cdef int64_t spare, stats_bytes, strip_bytes, own_strip
    cdef char *shared
    cdef Phase phase

    cdef int plan(
        self, cnp.ndarray source, uint64_t axes, bint wide, bint emits, bint keeps, bint by_rows
    ) except -1
    cdef int64_t reserve_stats(self, int64_t size) noexcept
    cdef Matrix beside(self, cnp.ndarray array)
    cdef Matrix output(self, cnp.ndarray out, int inputs)
    cdef int sweep(self, double element_time) except -1

    cdef void measure(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef void combine(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef void emit(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef void finish(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef void relay(
        self, const Tile *tile, Desk *desk, const Tile *earlier, Desk *earlier_desk
    ) noexcept nogil

    cdef inline char *buffer(self, const Desk *desk, int number) noexcept nogil:
        return desk.scratch + self.buffers[number]

    cdef inline char *stat(self, const Desk *desk, Stat stat, int64_t piece) noexcept nogil:
        cdef int64_t place = stat if piece == self.whole else STATS + stat * self.whole + piece
        return desk.stats + place * self.strip_lines * self.reals.size

    cdef inline char *total(self, const Desk *desk, Stat stat) noexcept nogil:
        return self.stat(desk, stat, self.whole)

    cdef inline ck_block load(
        self, Matrix array, Window window, const Desk *desk, int number
    ) noexcept nogil:
        return array.read(
            window, self.reals.format, self.buffer(desk, number), desk.scratch + self.spare
        )

    cdef inline ck_grid ahead(self, Matrix array, const Tile *tile) noexcept nogil:
        """What to prefetch while this tile is summed."""
        cdef ck_grid grid = array.corner(tile.next)
        if self.across and grid.row_step == tile.lines * grid.col_step > 64:
            # The loops go down the columns, but adjacent rows are best fetched in order.
            grid.row_step = self.reals.lanes * grid.col_step
            grid.col_step *= tile.count
        return grid

    cdef inline ck_block open(self, Matrix out, Window window, const Desk *desk) noexcept nogil:
        return out.open(window, self.reals.format, self.buffer(desk, BUFFERS - 1))

    cdef inline void close(
        self, Matrix out, Window window, const ck_block *place, const Desk *desk
    ) noexcept nogil:
        out.close(
            window, self.reals.format, place, self.buffer(desk, BUFFERS - 1),
            desk.scratch + self.spare,
        )

    cdef ck_block by_piece(self, const Tile *tile, const Desk *desk, Stat stat) noexcept nogil
    cdef void add_pieces(self, const Tile *tile, const Desk *desk, Stat stat) noexcept nogil
    cdef void store_lines(
        self, Matrix out, const Tile *tile, const Desk *desk, Stat stat
    ) noexcept nogil
