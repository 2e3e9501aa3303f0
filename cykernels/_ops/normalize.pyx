"""The checks of softmax, log_softmax and their gradients, and the calls of their kernels."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from cykernels._ops.arguments cimport *
from cykernels._ops.results cimport deliver, result_avoiding
from cykernels._ops.views cimport choose_types, row_views, typed

from functools import partial

import numpy as np

from .._kernels.softmax import softmax
from .._kernels.softmax_grad import softmax_grad
from .arguments import FLOAT64, requested_dtype, require_shape
from .axes import with_axes_last
from .results import unless_replaced
from .views import can_merge

cnp.import_array()


cdef keys_seen(tuple shape):
    """How many keys each query sees under a causal mask."""
    *_, queries, keys = (1, 1) + shape
    seen = np.arange(keys - queries + 1, keys + 1, dtype=np.int64)
    return seen if len(shape) > 1 else seen.reshape(())


def normalize(op, bint log, logits, axis, scale, mask, causal, clip, dtype, out):
    x = as_array(op, "x", logits)
    result_dtype = computed_dtype(op, "x", x.descr)
    cdef uint64_t axes = axis_bits(op, axis, x.ndim)
    cdef bint wide = result_dtype is FLOAT64
    if dtype is not None:
        result_dtype = requested_dtype(op, dtype)
    cdef double factor = as_scale(op, scale)
    cdef double limit = INFINITY if clip is None else as_number(op, "clip", clip)
    if not limit > 0:
        raise ValueError(f"{op}: clip is {limit}; it must be positive")
    wide = wide or result_dtype is FLOAT64 or needs_float64(factor)
    wide = wide or (limit < INFINITY and needs_float64(limit))
    if mask is not None:
        mask = as_logit_mask(op, mask, shape_of(x))
    cdef bint is_causal = as_flag(op, "causal", causal)
    if is_causal and axes != axis_bits(op, -1, x.ndim):
        raise ValueError(f"{op}: axis is {axis}; with causal=True it must be the last axis")
    avoided = () if out is None else (unless_replaced(x, out), mask)
    result = result_avoiding(op, out, shape_of(x), result_dtype, avoided)

    if axes & (axes - 1) != 0 and not can_merge(axes, result, x, mask):
        again = partial(
            normalize, op, log, scale=scale, causal=False, clip=clip, dtype=dtype, out=None
        )
        with_axes_last(again, axes, result, logits=x, mask=mask)
    elif cnp.PyArray_SIZE(x):
        per_row = (keys_seen(shape_of(x)) if is_causal else None,)
        for rows, masks, y, n_visible in row_views((x, mask, result), per_row, axes):
            kernel = softmax[choose_types(wide, rows, y)]
            kernel(rows, masks, typed(n_visible), y, log, limit, factor)
    return deliver(result, out)


def differentiate(op, bint log, gradient, forward, axis, scale, out):
    grad, y = as_array(op, "grad", gradient), as_array(op, "y", forward)
    dtype, y_dtype = computed_dtype(op, "grad", grad.descr), computed_dtype(op, "y", y.descr)
    shape = shape_of(y)
    require_shape(op, "grad", shape_of(grad), shape)
    cdef uint64_t axes = axis_bits(op, axis, y.ndim)
    cdef double factor = as_scale(op, scale)
    avoided = () if out is None else (unless_replaced(grad, out), unless_replaced(y, out))
    result = result_avoiding(op, out, shape, dtype, avoided)

    if axes & (axes - 1) != 0 and not can_merge(axes, result, grad, y):
        again = partial(differentiate, op, log, scale=scale, out=None)
        with_axes_last(again, axes, result, gradient=grad, forward=y)
    elif cnp.PyArray_SIZE(y):
        wide = dtype is FLOAT64 or y_dtype is FLOAT64 or needs_float64(factor)
        for grads, ys, x_grad in row_views((grad, y, result), (), axes):
            softmax_grad[choose_types(wide, grads, ys, x_grad)](grads, ys, x_grad, log, factor)
    return deliver(result, out)
