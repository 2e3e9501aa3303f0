"""Cross-entropy, and its gradient in the same pass.

With label y, class weights w and smoothing e over C classes, a line's loss is
-(1 - e) w[y] log p[y] - e / C sum(w log p).
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from cykernels._kernels.ids cimport IdRule, id_rule, in_range, is_padding, read_ids, read_once
from cykernels._kernels.kernel cimport real_at, set_real
from cykernels._kernels.matrix cimport Matrix, Window, broadcast_matrix, flat, stretch
from cykernels._kernels.softmax cimport Normalizer
from cykernels._kernels.strips cimport EXTRA, FACTOR, MAXIMUM, OTHER, SUM, Desk, Tile
from cykernels._simd.api cimport (
    CK_BLEND,
    CK_DOT,
    CK_EXP_REST,
    CK_F64,
    CK_ID_BATCH,
    CK_REST,
    CK_SCALE,
    CK_SHIFT,
    ck_block,
    ck_grid,
)

import numpy as np

cnp.import_array()

cdef enum:  # The buffers of a desk that softmax's options would use.
    CLASS_WEIGHTS = 1
    LOG_PROBABILITIES = 2

cdef struct Label:
    int64_t number  # -1 if ignored.
    double loss, slope  # Of the label's own term.


cdef inline double weight_of(const double[::1] weights, int64_t label) noexcept nogil:
    return weights[label] if weights.shape[0] else 1


@cython.final
@cython.no_gc
cdef class CrossEntropy(Normalizer):
    """A whole line's EXTRA is the log of its sum, and OTHER the gradient's share of each weight.

    A piece's SUM is used again, for the weighted sum of its log-probabilities.
    """

    cdef Matrix labels, spread_weights, upstream, losses, out
    cdef const double[::1] weights
    cdef double[::1] strip_sums
    cdef IdRule rule
    cdef double smoothing, weight_sum, upstream_scale
    cdef int64_t label_buffer, label_notes

    cdef inline Label *notes(self, const Desk *desk) noexcept nogil:
        return <Label *>(desk.stats + self.label_notes)

    cdef double logit(self, int64_t line, int64_t label, const Desk *desk) noexcept nogil:
        cdef double buffer, spare
        cdef ck_block value = self.source.read(
            Window(label, 1, line, 1) if self.across else Window(line, 1, label, 1),
            self.reals.format, <char *>&buffer, <char *>&spare,
        )
        return real_at(self.reals, value.data, 0)

    cdef void combine(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef const int64_t *labels = read_ids(
            self.labels, tile.line, tile.lines, desk.scratch + self.label_buffer
        )
        cdef Label *notes = self.notes(desk)
        cdef int64_t i, label
        cdef double logit
        cdef bint at_hand = self.pieces == 1
        cdef ck_block *z = &desk.held[0]
        self.merge_pieces(tile, desk)
        self.take_logs(tile, desk)
        cdef const char *maxima = self.total(desk, MAXIMUM)
        cdef const char *logs = self.total(desk, EXTRA)
        for i in range(tile.lines):
            label = read_once(labels + i)
            if is_padding(&self.rule, label) or not in_range(&self.rule, label):
                if not is_padding(&self.rule, label):
                    self.failed = True
                notes[i] = Label(-1, 0, 0)
                continue
            if not at_hand:
                logit = self.logit(tile.line + i, label, desk)
            elif self.across:
                logit = real_at(self.reals, z.data + label * z.pitch, i)
            else:
                logit = real_at(self.reals, z.data + i * z.pitch, label)
            notes[i].number = label
            notes[i].slope = (1 - self.smoothing) * weight_of(self.weights, label)
            notes[i].loss = notes[i].slope * (
                real_at(self.reals, maxima, i) - logit + real_at(self.reals, logs, i)
            )
        if self.out is not None:
            self.prepare_gradient(tile, desk)

    cdef void prepare_gradient(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef char *buffer = desk.scratch + self.label_buffer
        cdef const double *upstream = <const double *>self.upstream.read(
            stretch(tile.line, tile.lines), CK_F64, buffer, buffer + 8 * tile.lines
        ).data
        cdef Label *notes = self.notes(desk)
        cdef double grad, log, total, even = self.smoothing / self.length
        cdef int64_t i
        for i in range(tile.lines):
            grad = upstream[i] * self.upstream_scale
            log = real_at(self.reals, self.total(desk, EXTRA), i)
            total = 1 + real_at(self.reals, self.total(desk, SUM), i) if log == log else log
            set_real(
                self.reals, self.total(desk, FACTOR), i,
                grad * (notes[i].slope + even * self.weight_sum) / total,
            )
            set_real(self.reals, self.total(desk, OTHER), i, grad * even)
            notes[i].slope *= grad
        self.spread_factors(tile, desk)

    cdef void emit(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef ck_block weights, z, logs
        if self.smoothing:
            weights = self.load(self.spread_weights, tile.window, desk, CLASS_WEIGHTS)
            z = self.logits_again(tile, desk)
            logs = ck_block(
                self.buffer(desk, LOG_PROBABILITIES), self.tile_pitch, z.rows, z.cols, False
            )
            self.reals.map(
                CK_SHIFT, &z, NULL, self.across, self.total(desk, MAXIMUM),
                self.total(desk, EXTRA), 0, &logs,
            )
            self.reals.sums(
                CK_DOT, &weights, &logs, self.across, NULL, NULL, self.stat(desk, SUM, tile.piece)
            )
        if self.out is not None:
            self.emit_gradient(tile, desk, &weights)

    cdef void emit_gradient(
        self, const Tile *tile, Desk *desk, const ck_block *weights
    ) noexcept nogil:
        cdef ck_block exps = self.exponentials(tile, desk)
        cdef ck_block place = self.open(self.out, tile.window, desk)
        cdef int64_t size = self.reals.size, i, at
        cdef int64_t line_step = size if self.across else place.pitch
        cdef double zero = 0
        cdef ck_grid line = ck_grid(NULL, 0, place.pitch if self.across else size)
        cdef ck_grid zeros = ck_grid(<char *>&zero, 0, 0)
        cdef const Label *notes = self.notes(desk)
        cdef char *element
        self.reals.map(
            CK_BLEND if self.smoothing else CK_SCALE, &exps, weights if self.smoothing else NULL,
            self.across, self.stat(desk, FACTOR, tile.piece), self.total(desk, OTHER), 0, &place,
        )
        for i in range(tile.lines):
            line.data, at = place.data + i * line_step, notes[i].number - tile.start
            if notes[i].number < 0:
                self.moves.copy(&line, &zeros, 1, tile.count, size, False)
            elif 0 <= at < tile.count:
                element = line.data + at * line.col_step
                set_real(self.reals, element, 0, real_at(self.reals, element, 0) - notes[i].slope)
        self.close(self.out, tile.window, &place, desk)

    cdef void finish(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef const Label *notes = self.notes(desk)
        cdef char *losses = self.total(desk, SUM)
        cdef double loss, total = 0
        cdef int64_t i
        if self.smoothing:
            self.add_pieces(tile, desk, SUM)
        for i in range(tile.lines):
            loss = notes[i].loss
            if self.smoothing and notes[i].number >= 0:
                loss -= self.smoothing / self.length * real_at(self.reals, losses, i)
            set_real(self.reals, losses, i, loss)
            total += loss
        if self.losses is None:
            self.strip_sums[tile.strip] = total
        else:
            self.store_lines(self.losses, tile, desk, SUM)


def label_weight_sum(cnp.ndarray labels, int64_t classes, ignored, const double[::1] weights):
    """The weight of the labels that count. `weights` is empty for all ones."""
    cdef Matrix source = flat(labels)
    cdef IdRule rule = id_rule(classes, ignored)
    cdef int64_t buffer[2 * CK_ID_BATCH]
    cdef int64_t first = 0, count, i, label
    cdef const int64_t *batch
    cdef double total = 0, part
    with nogil:
        while first < source.minor.size:
            count = min(<int64_t>CK_ID_BATCH, source.minor.size - first)
            batch, part = read_ids(source, first, count, <char *>buffer), 0
            for i in range(count):
                label = read_once(batch + i)
                if in_range(&rule, label) and not is_padding(&rule, label):
                    part += weight_of(weights, label)
            total += part
            first += count
    return total


def cross_entropy(
    cnp.ndarray logits, cnp.ndarray labels, int axis, cnp.ndarray weights, ignored,
    double smoothing, bint wide, cnp.ndarray losses, cnp.ndarray upstream, double upstream_scale,
    cnp.ndarray out,
):
    """Fill `losses` and the gradient `out`, where given, from logits that are not empty.

    Returns whether a label was bad and, without `losses`, their sum.
    """
    cdef CrossEntropy kernel = CrossEntropy.__new__(CrossEntropy)
    cdef bint with_gradient = out is not None
    kernel.plan(
        logits, (<uint64_t>1) << axis, wide,
        emits=with_gradient or smoothing != 0, keeps=with_gradient, by_rows=False,
    )
    kernel.term = CK_EXP_REST if with_gradient else CK_REST
    kernel.labels, kernel.rule = flat(labels), id_rule(kernel.length, ignored)
    kernel.weights, kernel.smoothing = weights, smoothing
    kernel.label_buffer = kernel.reserve(16 * kernel.strip_lines)
    kernel.label_notes = kernel.reserve_stats(kernel.strip_lines * sizeof(Label))
    if smoothing:
        spread = weights if len(weights) else np.ones(kernel.length)
        kernel.weight_sum = spread.sum()
        kernel.spread_weights = kernel.beside(
            spread.astype(np.float64 if wide else np.float32).reshape(
                (-1,) + (1,) * (logits.ndim - 1 - axis)
            )
        )
    if with_gradient:
        kernel.out, kernel.upstream_scale = kernel.output(out, 1), upstream_scale
        kernel.upstream = broadcast_matrix(upstream, labels, ~(<uint64_t>0), -1)
    strip_sums = np.empty(kernel.strips if losses is None else 0)
    kernel.strip_sums = strip_sums
    kernel.losses = None if losses is None else flat(losses)
    kernel.sweep(0.3)
    with np.errstate(all="ignore"):
        return kernel.failed, float(strip_sums.sum())
