"""What the fused loss and its gradient share: the arguments, and a block of tokens' loss."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport leading_shape, require_shape
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.operands cimport as_operands, converted, one_for_each_row
from cykernels._inputs.results cimport result_for
from cykernels._kernels.linear cimport write_linear
from cykernels._runtime.arrays cimport copy_as, empty
from cykernels._shared.tiles cimport ceil_div, round_up

import numpy as np

from cykernels._inputs.arguments import FLOAT64, INT64
from cykernels._inputs.id_arrays import check_ids
from cykernels._inputs.loss_options import as_loss_options
from cykernels._kernels.cross_entropy import fill_quietly, hard_cross_entropy

cdef enum:
    MAX_LOGITS_BYTES = 64 << 20
    CACHED_BLOCK_BYTES = 4 << 20  # Of a block's logits and its x.
    MIN_BLOCK_TOKENS = 1024  # Each block has to read the table, and its gradient.


cdef LinearLoss check_linear_loss(op, queries, weight, any_labels, bias, tuple loss_options):
    cdef LinearLoss job = LinearLoss.__new__(LinearLoss)
    x, job.table, job.dtype = as_operands(op, "x", queries, "linear_weight", weight)
    cdef object labels = as_ids(op, "labels", any_labels)
    require_shape(op, "labels", labels.shape, leading_shape(x))
    job.op, job.bias = op, one_for_each_row(op, "linear_bias", bias, job.table, job.dtype)
    job.options = options = as_loss_options(op, job.table.stored.n_rows, *loss_options)
    job.loss = result_for(op, None, labels.shape if options.reduction == "none" else (), job.dtype)
    labels = copy_as(labels, labels.dtype)  # No other thread can change what is checked.
    check_ids(op, "labels", labels, job.table.stored.n_rows, options.ignored)

    labels = labels.astype(INT64, copy=False)
    job.counted = labels != options.ignored
    if np.count_nonzero(job.counted) < labels.size:
        x, labels = x[job.counted], labels[job.counted]
    job.x = converted(x, job.dtype).reshape(-1, job.table.stored.n_cols)
    job.labels = labels.reshape(-1)
    return job


@cython.final
@cython.no_gc
cdef class LinearLoss:
    cdef double divisor(self) except? -1:
        """What the reduction divides the sum of the losses by. NaN stands for 0."""
        if self.options.reduction != "mean":
            return 1
        weights = self.options.weights
        if weights is None:
            return len(self.labels) or NAN
        with np.errstate(all="ignore"):
            return weights[self.labels].sum() or NAN

    cdef cnp.ndarray new_logits(self):
        """Room for those of a block of tokens. All blocks are about as large."""
        cdef int64_t n_tokens = len(self.x), size = self.dtype.itemsize
        cdef int64_t n_classes = self.table.stored.n_rows, step = n_classes
        if n_classes >= 256:  # Rows start at cache lines, and in different sets of the cache.
            step = round_up(n_classes, 16) | 16
        cdef int64_t most = CACHED_BLOCK_BYTES // ((step + self.table.stored.n_cols) * size)
        most = min(max(most, <int64_t>MIN_BLOCK_TOKENS), max(MAX_LOGITS_BYTES // (step * size), 1))
        shape = ceil_div(n_tokens, ceil_div(n_tokens, most)), step
        return (<object>empty(shape, self.dtype))[:, :n_classes]

    cdef double score_block(self, int64_t first, logits, losses, upstream) except? -1:
        """The sum of the losses of the tokens from `first` on, as many as `logits` has rows.

        `losses` gets each one. Given `upstream`, which is the gradient of each token's loss, the
        logits are replaced by their gradient.
        """
        block = slice(first, first + len(logits))
        write_linear(self.x[block], self.table, None, self.bias, logits, 0)
        return hard_cross_entropy(
            self.op, logits, self.labels[block], 1, self.options._replace(reduction="sum"),
            self.dtype is FLOAT64, None if upstream is None else upstream[block],
            losses[block], None if upstream is None else logits,
        )

    cdef finish(self, double total, losses):
        """The loss, from the counted tokens' `losses` or, if it is reduced, from their sum."""
        if self.options.reduction != "none":
            fill_quietly(self.loss, total / self.divisor())
        else:
            self.loss.fill(0)
            with np.errstate(all="ignore"):
                self.loss[self.counted] = losses
        return self.loss
