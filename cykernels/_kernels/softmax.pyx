"""Softmax, log_softmax, logsumexp and their gradients.

Each piece of a line takes exp against its own maximum m, while it is in the first cache, so the
input is read from memory once. exp(m - the line's maximum) then weighs the piece.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cykernels._kernels.kernel cimport round_up
from cykernels._kernels.matrix cimport Matrix, Window, flat, has_plain_rows, streams_well
from cykernels._kernels.strips cimport EXTRA, FACTOR, MAXIMUM, OTHER, SUM, Desk, Strips, Tile
from cykernels._runtime.dispatch cimport tuned_for_amd
from cykernels._simd.api cimport (
    CK_ADD,
    CK_AHEAD_BYTES,
    CK_BF16,
    CK_BOOL,
    CK_DOT,
    CK_DOT_KEPT,
    CK_EXP,
    CK_EXP_REST,
    CK_F16,
    CK_FILL,
    CK_FINISH_EXP,
    CK_FINISH_KEPT,
    CK_FINISH_LOG,
    CK_LOG_GRAD,
    CK_RELAY_HALF_ROW,
    CK_RELAY_STRIPS,
    CK_REST,
    CK_SCALE,
    CK_SHIFT,
    CK_SOFTMAX_GRAD,
    CK_SUM_KEPT,
    ck_adjustment,
    ck_block,
    ck_finished,
    ck_grid,
)

cnp.import_array()

cdef enum:  # The buffers of a desk.
    INPUT, MASK, LOGITS, EXPONENTIALS


cdef inline int64_t keys_seen(Normalizer self, const Tile *tile, int64_t query) noexcept nogil:
    return max(0, min(query + self.length - self.queries + 1 - tile.start, tile.count))


cdef inline Window computed_part(Normalizer self, const Tile *tile) noexcept nogil:
    """The tile without the columns that causality hides from all of its rows."""
    cdef Window window = tile.window
    cdef int64_t last_query
    if self.causal:
        last_query = tile.line % self.queries + tile.lines - 1
        window.cols = min(tile.count, round_up(keys_seen(self, tile, last_query), 16))
    return window


cdef inline ck_block exponentials_place(
    Normalizer self, const Tile *tile, const Desk *desk
) noexcept nogil:
    cdef Window window = computed_part(self, tile)
    cdef ck_block place
    if self.home is not None:
        place = self.home.view(tile.window)
        place.cols = window.cols
        return place
    cdef char *data = self.buffer(desk, EXPONENTIALS)
    if self.keeps:
        data = desk.kept + tile.piece * self.tile_bytes
    return ck_block(data, self.tile_pitch, window.rows, window.cols, False)


cdef inline void add_totals(Strips self, const Tile *tile, char *sums, char *more) noexcept nogil:
    cdef ck_block row = ck_block(sums, 0, 1, tile.lines, False)
    self.reals.map(CK_ADD, &row, NULL, True, more, NULL, 0, &row)


cdef class Normalizer(Strips):
    """Finds each line's MAXIMUM and its SUM of exponentials.

    Unless `term` is CK_EXP, the sum leaves out the maximum's own 1, so log1p keeps small results.
    """

    cdef void keep_in(self, Matrix out) noexcept:
        """Let the exponentials wait in the result, so that its cache misses hide behind them."""
        cdef int64_t cols = self.strip_lines if self.across else self.length
        if (
            has_plain_rows(out) and out.format == self.reals.format and not out.streamed
            # Short rows that share a vector would stall on each other's stores.
            and (cols >= 8 * self.reals.lanes or cols % self.reals.lanes == 0)
        ):
            self.home, self.keeps = out, False

    cdef ck_block logits(self, const Tile *tile, Desk *desk) noexcept nogil:
        """The tile after clip, scale, mask and causal."""
        cdef Window window = computed_part(self, tile)
        cdef ck_block x = self.load(self.source, window, desk, INPUT)
        if not self.adjusts:
            return x
        cdef ck_block z = x
        cdef ck_adjustment how
        cdef int64_t *visible = <int64_t *>(desk.scratch + self.spare)
        cdef int64_t row, query
        z.data, z.pitch = self.buffer(desk, LOGITS), self.tile_pitch
        how.clip, how.scale = self.clip, self.scale
        how.mask.data, how.visible = NULL, NULL
        if self.mask is not None:
            how.mask = self.load(self.mask, window, desk, MASK)
            how.mask_is_bool = self.mask.format == CK_BOOL
        if self.causal:
            how.visible, query = visible, tile.line % self.queries
            for row in range(tile.lines):
                visible[row] = keys_seen(self, tile, query)
                query = query + 1 if query + 1 < self.queries else 0
        self.reals.adjust(&x, &how, &z)
        return z

    cdef ck_block logits_again(self, const Tile *tile, Desk *desk) noexcept nogil:
        return desk.held[0] if self.pieces == 1 and not self.relays else self.logits(tile, desk)

    cdef void measure(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef ck_block exps = exponentials_place(self, tile, desk)
        cdef char *maxima = self.stat(desk, MAXIMUM, tile.piece)
        cdef ck_grid ahead = self.ahead(self.source, tile)
        desk.held[0] = self.logits(tile, desk)
        self.reals.maxima(&desk.held[0], self.across, maxima)
        self.reals.sums(
            self.term, &desk.held[0], &exps, self.across, maxima, &ahead,
            self.stat(desk, SUM, tile.piece),
        )

    cdef ck_block exponentials(self, const Tile *tile, Desk *desk) noexcept nogil:
        """What measure() computed: kept if the strip is small enough, or else computed again."""
        cdef ck_block z, exps = exponentials_place(self, tile, desk)
        cdef ck_grid ahead
        if not self.keeps and self.home is None:
            z, ahead = self.logits(tile, desk), self.ahead(self.source, tile)
            self.reals.sums(
                self.term, &z, &exps, self.across, self.stat(desk, MAXIMUM, tile.piece),
                &ahead, desk.scratch + self.spare,
            )
        return exps

    cdef void merge_pieces(self, const Tile *tile, Desk *desk) noexcept nogil:
        """Find the whole lines' MAXIMUM and SUM, and leave each piece's weight as its FACTOR."""
        if self.pieces == 1:
            return
        cdef ck_block maxima = self.by_piece(tile, desk, MAXIMUM)
        cdef ck_block sums = self.by_piece(tile, desk, SUM)
        cdef ck_block weights = self.by_piece(tile, desk, FACTOR)
        self.reals.maxima(&maxima, self.across, self.total(desk, MAXIMUM))
        self.reals.sums(
            CK_EXP if self.term == CK_EXP else CK_EXP_REST, &maxima, &weights, self.across,
            self.total(desk, MAXIMUM), NULL, self.total(desk, EXTRA),
        )
        self.reals.sums(CK_DOT, &weights, &sums, self.across, NULL, NULL, self.total(desk, SUM))
        if self.term != CK_EXP:  # Each piece left out a 1, and only one of those stays out.
            add_totals(self, tile, self.total(desk, SUM), self.total(desk, EXTRA))

    cdef void take_logs(self, const Tile *tile, Desk *desk) noexcept nogil:
        """Make (z - MAXIMUM) - EXTRA the log-probability."""
        self.reals.log1p(self.total(desk, SUM), tile.lines, self.total(desk, EXTRA))
        self.reals.settle_infinities(
            self.total(desk, MAXIMUM), self.total(desk, EXTRA), tile.lines,
            self.causal or self.mask is not None,
        )

    cdef void spread_factors(self, const Tile *tile, Desk *desk) noexcept nogil:
        """Multiply each piece's FACTOR by its line's."""
        cdef ck_block weights = self.by_piece(tile, desk, FACTOR)
        if self.pieces > 1:
            self.reals.map(
                CK_SCALE, &weights, NULL, self.across, self.total(desk, FACTOR), NULL, 0, &weights
            )


@cython.final
@cython.no_gc
cdef class Softmax(Normalizer):
    cdef Matrix out
    cdef bint log

    cdef void combine(self, const Tile *tile, Desk *desk) noexcept nogil:
        self.merge_pieces(tile, desk)
        if self.log:
            self.take_logs(tile, desk)
            return
        self.reals.reciprocals(
            self.total(desk, SUM), tile.lines, 0 if self.causal or self.mask is not None else NAN,
            self.total(desk, FACTOR),
        )
        self.spread_factors(tile, desk)

    cdef void emit(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef ck_block values = (
            self.logits_again(tile, desk) if self.log else self.exponentials(tile, desk)
        )
        cdef ck_block place = self.open(self.out, tile.window, desk), part = place
        cdef char *figures = self.total(desk, EXTRA) if self.log else (
            self.stat(desk, FACTOR, tile.piece)
        )
        part.cols = values.cols
        if self.log:
            self.reals.map(
                CK_SHIFT, &values, NULL, self.across, self.total(desk, MAXIMUM), figures, 0, &part
            )
        else:
            self.reals.map(CK_SCALE, &values, NULL, self.across, figures, NULL, 0, &part)
        if part.cols < place.cols:
            part.data += values.cols * self.reals.size
            part.cols = place.cols - values.cols
            self.reals.map(
                CK_FILL, &part, NULL, False, figures, NULL, -INFINITY if self.log else 0, &part
            )
        self.close(self.out, tile.window, &place, desk)

    cdef void relay(
        self, const Tile *tile, Desk *desk, const Tile *earlier, Desk *earlier_desk
    ) noexcept nogil:
        cdef char *maxima = self.stat(desk, MAXIMUM, tile.piece)
        cdef ck_grid ahead = self.ahead(self.source, tile)
        cdef ck_block x = self.source.view(tile.window)
        cdef ck_finished rows
        cdef int64_t piece = self.whole if self.log else tile.piece
        rows.finish = CK_FINISH_LOG if self.log else CK_FINISH_KEPT if self.keeps else CK_FINISH_EXP
        rows.z, rows.dst = self.source.view(earlier.window), self.out.view(earlier.window)
        rows.format, rows.dst.stream = self.out.format, self.out.streamed
        if self.keeps:
            rows.z = exponentials_place(self, tile, desk)
        rows.p = self.stat(earlier_desk, MAXIMUM, piece)
        rows.q = self.stat(earlier_desk, EXTRA if self.log else FACTOR, piece)
        if tile.relayed:
            memcpy(maxima, self.buffer(desk, LOGITS), tile.lines * self.reals.size)
        else:
            desk.held[0] = self.logits(tile, desk)
            self.reals.maxima(&desk.held[0], False, maxima)
        # A short last strip is not relayed, so it needs no maxima.
        rows.later = self.source.view(tile.next if tile.next.rows == tile.lines else tile.window)
        rows.later_maxima = self.buffer(desk, LOGITS)
        ahead.data += CK_AHEAD_BYTES
        self.reals.relay(&x, maxima, &ahead, self.stat(desk, SUM, tile.piece), &rows)

    cdef bint plan_relay(self) noexcept:
        """Relay rows that go from memory to memory as they are, in more than a few strips."""
        cdef Matrix x = self.source, out = self.out
        cdef bint half = (  # These gain at any size, since they are then converted in passing.
            self.reals.size == 4 and (x.format == CK_F16 or x.format == CK_BF16)
            and self.length >= CK_RELAY_HALF_ROW
        )
        # On Intel's cores a second exp costs less than plain stores between streaming ones.
        cdef bint again = not (self.log or half or (self.keeps and tuned_for_amd()))
        self.relays = (
            (half or (out.streamed and x.format == self.reals.format)) and x.format == out.format
            and not (self.across or self.adjusts) and self.strips >= CK_RELAY_STRIPS
            and (self.reals.lanes * self.reals.size == 64 if again else self.log or self.keeps)
            and has_plain_rows(x) and has_plain_rows(out) and x.aligned and not x.swapped
            and (not out.streamed or streams_well(out.at(0), 0, self.length * x.itemsize))
        )
        self.keeps = self.keeps and not (self.relays and again)
        return self.relays


def softmax(
    cnp.ndarray x, uint64_t axes, bint log, double clip, double scale, cnp.ndarray mask,
    bint causal, bint wide, cnp.ndarray out,
):
    """Fill `out`, which is not empty. `axes` has a bit for each axis, and `wide` means float64."""
    cdef Softmax kernel = Softmax.__new__(Softmax)
    kernel.plan(x, axes, wide, emits=True, keeps=not log, by_rows=causal)
    kernel.out, kernel.log = kernel.output(out, 1), log
    kernel.term = CK_REST if log else CK_EXP
    kernel.clip, kernel.scale, kernel.causal = clip, scale, causal
    kernel.adjusts = clip != INFINITY or scale != 1 or mask is not None or causal
    kernel.mask = None if mask is None else kernel.beside(mask)
    if causal:
        kernel.queries = cnp.PyArray_DIM(x, x.ndim - 2) if x.ndim > 1 else 1
    if not (kernel.plan_relay() or log):
        kernel.keep_in(kernel.out)
    kernel.sweep(0.3)


@cython.final
@cython.no_gc
cdef class LogSumExp(Normalizer):
    cdef Matrix out

    cdef void combine(self, const Tile *tile, Desk *desk) noexcept nogil:
        self.merge_pieces(tile, desk)
        self.reals.log1p(self.total(desk, SUM), tile.lines, self.total(desk, OTHER))
        add_totals(self, tile, self.total(desk, OTHER), self.total(desk, MAXIMUM))
        self.store_lines(self.out, tile, desk, OTHER)


def logsumexp(cnp.ndarray x, uint64_t axes, bint wide, cnp.ndarray out):
    """Reduce `x`, which is not empty."""
    cdef LogSumExp kernel = LogSumExp.__new__(LogSumExp)
    kernel.plan(x, axes, wide, emits=False, keeps=False, by_rows=False)
    kernel.out, kernel.term = flat(out), CK_REST
    kernel.sweep(0.25)


@cython.final
@cython.no_gc
cdef class SoftmaxGrad(Strips):
    cdef Matrix y, out
    cdef bint log
    cdef double scale

    cdef void hold(self, const Tile *tile, Desk *desk) noexcept nogil:
        desk.held[0] = self.load(self.y, tile.window, desk, 0)
        desk.held[1] = self.load(self.source, tile.window, desk, 1)

    cdef void measure(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef ck_grid ahead[2]
        ahead[0], ahead[1] = self.ahead(self.y, tile), self.ahead(self.source, tile)
        self.hold(tile, desk)
        self.reals.sums(
            CK_SUM_KEPT if self.log else CK_DOT_KEPT, &desk.held[0], &desk.held[1], self.across,
            NULL, ahead, self.stat(desk, SUM, tile.piece),
        )

    cdef void combine(self, const Tile *tile, Desk *desk) noexcept nogil:
        self.add_pieces(tile, desk, SUM)

    cdef void emit(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef ck_block place = self.open(self.out, tile.window, desk)
        if self.pieces > 1:
            self.hold(tile, desk)
        self.reals.map(
            CK_LOG_GRAD if self.log else CK_SOFTMAX_GRAD, &desk.held[0], &desk.held[1],
            self.across, self.total(desk, SUM), NULL, self.scale, &place,
        )
        self.close(self.out, tile.window, &place, desk)


def softmax_grad(
    cnp.ndarray grad, cnp.ndarray y, uint64_t axes, bint log, double scale, bint wide,
    cnp.ndarray out,
):
    """Fill `out`, which is not empty."""
    cdef SoftmaxGrad kernel = SoftmaxGrad.__new__(SoftmaxGrad)
    kernel.plan(grad, axes, wide, emits=True, keeps=False, by_rows=False)
    kernel.y, kernel.out = kernel.beside(y), kernel.output(out, 2)
    kernel.log, kernel.scale = log, scale
    kernel.sweep(0.3)
