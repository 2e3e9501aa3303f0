"""What each call must give: the reference's values, the contract's dtype, and an error bound.

Bounds are relative: to the result for probabilities, and to the sum of the terms' sizes for sums.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
from arrays import FLOATS, K_FORMATS, Tensor

from cykernels import LoDTensor, QuantizedTable, _block_reference, reference

FLOAT32, FLOAT64 = FLOATS[2:]
INT64 = np.dtype(np.int64)


class Want(NamedTuple):
    values: np.ndarray
    dtype: np.dtype
    tolerance: np.ndarray | float | None = None  # None asks for the same bits
    also_right: Callable | None = None  # for ids that rounding may change: which of them are fine


def expect(name, *args, **kwargs):
    """Return a `Want` for each array that the call gives, or for the table that it updates.

    If rounding can change those arrays' sizes, return a function from the arrays to that list.
    """
    args = [_plain(value) for value in args]
    kwargs = {key: _plain(value) for key, value in kwargs.items() if key != "out"}
    if isinstance(kwargs.get("axis"), tuple) and len(kwargs["axis"]) == 1:
        (kwargs["axis"],) = kwargs["axis"]  # NumPy lets a 0-d array have axis 0, but not (0,)
    with np.errstate(all="ignore"):
        return _RULES[name](getattr(reference, name), *args, **kwargs)


def assert_matches(got, want):
    assert type(got) is np.ndarray, f"got a {type(got)}"
    assert got.dtype == want.dtype, f"got {got.dtype}, not {want.dtype}"
    assert got.shape == want.values.shape, f"got shape {got.shape}, not {want.values.shape}"
    if want.tolerance is None:
        if got.tobytes() == want.values.astype(want.dtype).tobytes():
            return
        raw = f"V{got.itemsize}"
        good = got.view(raw) == want.values.astype(want.dtype).view(raw)
        if want.also_right:
            with np.errstate(all="ignore"):
                good = want.also_right(got)
    else:
        good = _is_close(got, want)
    if not good.all():
        at = tuple(np.argwhere(~good)[0].tolist())
        bound = np.broadcast_to(want.tolerance, got.shape)[at]
        raise AssertionError(
            f"{np.sum(~good)} of {got.size} wrong, the first at {at}: "
            f"{got[at]!r}, not {want.values[at]!r} within {bound}"
        )


@np.errstate(all="ignore")
def _is_close(got, want):
    got, values = got.astype(np.float64), want.values.astype(np.float64)
    good = (abs(got - values) <= want.tolerance) & np.isfinite(values)
    if good.all():
        return good
    overflowed = (abs(values) + want.tolerance > _limits(want.dtype).max) & (got * values == np.inf)
    return good | overflowed | (got == values) | (np.isnan(got) & np.isnan(values))


def _plain(value):
    return np.from_dlpack(value) if isinstance(value, Tensor) else value


class _Limits(NamedTuple):
    eps: float
    tiny: float
    max: float


@functools.cache
def _limits(dtype):
    info = ml_dtypes.finfo(dtype.newbyteorder("=") if dtype.kind == "f" else dtype)
    return _Limits(float(info.eps), float(info.tiny), float(info.max))


def _native(x):
    dtype = np.asarray(x).dtype
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _float_type(x):
    """Floats keep their dtype; integers and bools compute as float64."""
    dtype = _native(x)
    return FLOAT64 if dtype.kind in "biu" else dtype


def _working_type(*dtypes):
    return FLOAT64 if FLOAT64 in dtypes else FLOAT32


def _size(x):
    """Return the absolute values in float64, with 0 for those that are not finite."""
    x = abs(np.asarray(x).astype(np.float64))
    return np.where(x < np.inf, x, 0.0)


def _rounded(values, dtype, working, tolerance):
    """Allow 1 ulp where the result is narrower than the arithmetic."""
    if dtype.itemsize < working.itemsize:
        eps, tiny, _ = _limits(dtype)
        ulp = np.ldexp(eps, np.frexp(np.maximum(_size(values), tiny))[1] - 1)
        tolerance = np.maximum(ulp, tolerance + ulp / 2)
    return Want(values, dtype, tolerance)


def _summed(values, dtype, working, sizes, terms):
    """Bound a sum of ``terms`` terms, whose absolute values add up to ``sizes``."""
    eps, tiny, _ = _limits(working)
    roundings = 8 + min(terms / 2, 4 * math.sqrt(terms))
    return _rounded(values, dtype, working, (roundings * eps * sizes) + tiny * (sizes > 0))


def _row_length(x, axis):
    return max(np.size(x) // max(np.max(x, axis, initial=0).size, 1), 1)


def _log_sum_error(log_sum, n, working):
    """Bound log1p(s), where each term of s is as good as a probability."""
    eps, tiny, _ = _limits(working)
    return log_sum * (8 + 2.5 * math.log(n) + 2 * _size(np.log(log_sum))) * eps + n * tiny


def _moved(function, *args, **kwargs):
    if args and isinstance(args[0], LoDTensor):
        args = (args[0].data, *args[1:])
    if isinstance(kwargs.get("ids"), LoDTensor):
        kwargs["ids"] = kwargs["ids"].data
    values = function(*args, **kwargs)
    return [Want(values, _native(values))]


def _table(weight):
    """Return a table's values, their sizes before any cancellation, and the dtype it gives."""
    if isinstance(weight, QuantizedTable):
        values = reference.dequantize(weight.data, format=weight.format)
        return values, abs(values) + abs(values).max(axis=1, keepdims=True, initial=0), FLOAT32
    return weight, _size(weight), _float_type(weight)


def _embedding(function, ids, weight, padding_idx=None, *, dtype=None):
    if not isinstance(weight, QuantizedTable):
        (rows,) = _moved(function, ids, weight, padding_idx)
        return [rows if dtype is None else _rounded(rows.values, np.dtype(dtype), FLOAT64, 0.0)]
    values, sizes, _ = _table(weight)
    tolerance = 2 * _limits(FLOAT32).eps * function(ids, sizes, padding_idx)
    dtype = FLOAT32 if dtype is None else np.dtype(dtype)
    return [_rounded(function(ids, values, padding_idx), dtype, FLOAT32, tolerance)]


def _lookup_table(function, ids, weight, padding_idx=-1):
    if not isinstance(weight, QuantizedTable):
        return _moved(function, ids, weight, padding_idx)
    values, sizes, _ = _table(weight)
    tolerance = 2 * _limits(FLOAT32).eps * function(ids, sizes, padding_idx)
    return [Want(function(ids, values, padding_idx), FLOAT32, tolerance)]


def _softmax(function, x, axis=-1, *, scale=1.0, mask=None, causal=False, clip=None, dtype=None):
    dtype = _float_type(x) if dtype is None else np.dtype(dtype)
    working = _working_type(_float_type(x), dtype)
    eps, tiny, _ = _limits(working)

    # The bound is about z as the working type holds it.
    z = np.asarray(x).astype(working)
    if clip is not None:
        z = np.clip(z, working.type(-clip), working.type(clip))
    z = z * working.type(scale)
    reach = _size(z) if scale != 1 else 0.0
    if mask is not None and np.asarray(mask).dtype != bool:
        added = np.asarray(mask).astype(working)
        z, mask, reach = z + added, added != -np.inf, _size(z) + _size(added)
    values = function(z, axis, mask=mask, causal=causal)
    n = _row_length(values, axis)

    # A fused multiply-add may round z the other way.
    slack = 0.0
    if np.ndim(reach) or reach:
        reach = np.minimum(np.where(np.isfinite(values), reach, 0.0), 1e5)
        slack = 2 * eps * np.max(reach, axis, keepdims=True, initial=0)

    top = np.max(values, axis, keepdims=True, initial=-np.inf)
    if function is reference.softmax:
        distance = _size(np.log(values) - np.log(top))
        tolerance = values * ((8 + math.log(n) / 2 + 2 * distance) * eps + slack)
        tolerance = np.where((values > 0) & (values < 1.001 * tiny), 1.001 * tiny, tolerance)
    else:
        tolerance = 2 * eps * _size(values) + _log_sum_error(_size(top), n, working) + slack
    return [_rounded(values, dtype, working, tolerance)]


def _logsumexp(function, x, axis=None, *, keepdims=False):
    dtype, values = _float_type(x), function(x, axis, keepdims=keepdims)
    working, x = _working_type(dtype), np.asarray(x).astype(np.float64)
    top = np.max(x, axis, keepdims=keepdims, initial=-np.inf)
    log_sum = _size(values - top)
    tolerance = 2 * _limits(working).eps * (_size(top) + log_sum)
    tolerance += _log_sum_error(log_sum, _row_length(np.isnan(x), axis), working)
    return [_rounded(values, dtype, working, tolerance)]


def _attention(function, query, key, value, **options):
    """An error in the scores is a relative error in the weights."""
    dtype, values = _float_type(query), function(query, key, value, **options)
    working, width, n_keys = _working_type(dtype), np.shape(key)[-1], np.shape(key)[-2]
    scale = options.get("scale") or max(width, 1) ** -0.5
    longest_key = np.linalg.norm(_size(key), axis=-1).max(initial=0)
    reach = scale * np.linalg.norm(_size(query), axis=-1, keepdims=True) * longest_key
    reach += _size(0 if options.get("mask") is None else options["mask"]).max(initial=0)
    sizes = _size(function(query, key, _size(value), **options))
    want = _summed(values, working, working, sizes, n_keys)
    from_scores = (4 + math.sqrt(width)) * _limits(working).eps * reach * sizes
    underflow = n_keys * _limits(working).tiny * _size(value).max(initial=0) * (sizes > 0)
    return [_rounded(values, dtype, working, want.tolerance + from_scores + underflow)]


def _norm(function, x, weight=None, *biases, **options):
    dtype, values = _float_type(x), function(x, weight, *biases, **options)
    bias = options.pop("bias", biases[0] if biases else None)
    sizes = _size(function(x, **options)) + (function is reference.layer_norm)
    sizes = sizes * _size(1 if weight is None else weight) + _size(0 if bias is None else bias)
    return [_summed(values, dtype, _working_type(dtype), sizes, math.log2(1 + np.shape(x)[-1]))]


def _activation(function, x, **options):
    """In the tail, the result is as sensitive to rounding as its exponential is."""
    dtype, values = _float_type(x), function(x, **options)
    eps, tiny, _ = _limits(_working_type(dtype))
    exponent = _size(np.log(_size(values) / _size(x)))
    tolerance = (8 + 3 * exponent) * eps * _size(values) + 2 * tiny * np.minimum(_size(x) + 1, 1e3)
    return [_rounded(values, dtype, _working_type(dtype), tolerance)]


def _rotary_embedding(function, x, positions, **options):
    dtype, values = _float_type(x), function(x, positions, **options)
    frequencies = _size(options.get("frequencies", np.ones(np.shape(x)[-1] // 2)))
    quarter_turn = options | {"frequencies": np.full(len(frequencies), np.pi / 2)}
    sizes = _size(x) + _size(function(_size(x), 1, **quarter_turn))
    # The C library takes large angles, and MinGW's loses a little of what their rounding does.
    angles = _size(positions)[..., None] * frequencies.max(initial=0)
    eps, tiny, _ = _limits(_working_type(dtype))
    tolerance = (2 * eps + (angles > 1e6) * angles * _limits(FLOAT64).eps / 100) * sizes + tiny
    return [_rounded(values, dtype, _working_type(dtype), tolerance)]


def _soft_cross_entropy(function, logits, labels, *, grad=1.0, axis=-1, **options):
    loss, slope = reference.cross_entropy_and_grad(logits, labels, grad=grad, axis=axis, **options)
    dtype, log_p = _float_type(logits), np.moveaxis(reference.log_softmax(logits, axis), axis, -1)
    working, reduction = _working_type(dtype), options.get("reduction", "mean")
    *rows, classes = log_p.shape
    smoothing, weight = options.get("label_smoothing", 0), options.get("weight")
    targets = np.moveaxis(_size(labels), axis, -1) * (1 - smoothing) + smoothing / max(classes, 1)
    targets *= 1 if weight is None else _size(weight)
    targets /= max(math.prod(rows), 1) if reduction == "mean" else 1
    sizes = np.sum(targets * (1 + _size(log_p)), -1 if reduction == "none" else None)
    terms = 16 + math.log2(1 + classes)
    wants = [_summed(loss, dtype, working, sizes, terms)]
    if function is reference.cross_entropy_and_grad:
        p = _size(np.exp(log_p) * (1 - log_p)) + 1e-30
        sizes = _size(grad)[..., None] * (p * targets.sum(-1, keepdims=True) + targets)
        wants.append(_summed(slope, dtype, working, np.moveaxis(sizes, -1, axis), terms))
    return wants


def _cross_entropy(function, logits, labels, **options):
    if np.ndim(labels) == np.ndim(logits):
        return _soft_cross_entropy(function, logits, labels, **options)
    loss, slope = reference.cross_entropy_and_grad(logits, labels, **options)
    dtype, axis = _float_type(logits), options.get("axis", -1)
    working, reduction = _working_type(dtype), options.get("reduction", "mean")
    counted = np.asarray(labels).astype(np.int64) != options.get("ignore_index", -100)
    classes = np.shape(logits)[axis]
    weight = np.ones(classes) if options.get("weight") is None else _size(options["weight"])
    share = counted * weight.max(initial=0)
    if reduction == "mean":
        share = _size(share / weight[np.asarray(labels).astype(np.int64)[counted]].sum())

    # Smoothing adds up the logits themselves, so their size enters the bound.
    floor = share * (1 + options.get("label_smoothing", 0) * _size(logits).max(axis, initial=0))
    floor = floor if reduction == "none" else floor.sum()
    terms = 16 + math.log2(1 + classes) + (0 if reduction == "none" else counted.size)
    wants = [_summed(loss, dtype, working, _size(loss) + floor, terms)]
    if function is reference.cross_entropy_and_grad:
        log_p = reference.log_softmax(logits, axis)
        share = np.expand_dims(share * _size(options.get("grad", 1.0)), axis)
        sizes = _size(slope) + share * (_size(np.exp(log_p) * (1 - log_p)) + 1e-30)
        wants.append(_summed(slope, dtype, working, sizes, terms))
    return wants


def _top_k(function, x, k, axis=-1, largest=True):
    values, indices = function(x, k, axis, largest=largest)
    tolerance = None if values.dtype.kind in "iub" else 0.0  # NaN payloads are free
    return [Want(values, _native(x), tolerance), Want(indices, np.dtype(np.int64))]


def _has_blocks(weight):
    return isinstance(weight, QuantizedTable) and weight.bits is None


def _operands(x, weight):
    """Return x as the table's precision holds it, the table, its terms' sizes, and that dtype."""
    if _has_blocks(weight):
        products, bias = _block_reference.decode(weight.data, weight.format)
        values, sizes, dtype = products + bias, abs(products) + abs(bias), FLOAT32
    elif isinstance(weight, QuantizedTable):
        values, data = reference.dequantize(weight.data, weight.bits), weight.data.copy()
        data[:, : -weight.bits] = 0  # A row ends in `bits` bytes of scale and bias.
        bias = reference.dequantize(data, weight.bits)
        sizes, dtype = abs(values - bias) + abs(bias), FLOAT32
    else:
        dtype = _working_type(_float_type(weight))
        values, sizes = np.asarray(weight).astype(np.float64), _size(weight)
    return np.asarray(x).astype(dtype), values, sizes, dtype


def _product_error(x, sizes, dtype):
    eps, tiny, _ = _limits(dtype)
    return (np.shape(x)[-1] + 8) * eps * reference.linear(_size(x), sizes) + tiny


def _linear(function, x, weight, bias=None, *, ids=None, x_bits=16):
    x, values, sizes, dtype = _operands(x, weight)
    bias = None if bias is None else np.asarray(bias).astype(dtype)
    y, errors = function(x, values, bias, ids=ids), _product_error(x, sizes, dtype)
    if _has_blocks(weight):  # The queries may be rounded.
        largest = _size(x).reshape(*x.shape[:-1], x.shape[-1] // 32, 32).max(-1).repeat(32, -1)
        errors += reference.linear(largest / (2**x_bits - 2), abs(values))
    if ids is not None:
        errors = reference.index_sample(errors, np.broadcast_to(ids, y.shape))
    return [Want(y, dtype, errors + _limits(dtype).eps * _size(y))]


def _scores(queries, weight, metric):
    """Return the reference's queries and table, all their scores and error bounds, and a dtype."""
    x, table, sizes, dtype = _operands(0 if queries is None else queries, weight)
    x = table if queries is None else x
    scores, eps = reference._values(x, table, metric), _limits(dtype).eps
    # dequantize() rounds, and the reference does not. So may rows that are queries.
    rounded = isinstance(weight, QuantizedTable)
    if metric == "euclidean":
        lengths = np.linalg.norm(sizes, axis=1) if rounded else np.zeros(len(table))
        errors = (table.shape[1] + 8) * eps * _size(scores)
        errors += eps * (lengths + lengths[:, None] if queries is None else lengths)
    elif metric == "cosine":
        sizes = _size(sizes / np.hypot.reduce(table, 1, keepdims=True, initial=0))
        errors = 2 * _product_error(sizes if queries is None else reference._unit(x), sizes, dtype)
    else:
        errors = _product_error(sizes if queries is None else x, sizes, dtype)
    return None if queries is None else x, table, scores, errors, dtype


def _allowed(scores, queries, mask=None, candidates=None, exclude=None):
    return reference._allowed(scores.shape, queries is None, mask, candidates, exclude)


def _search(function, queries, weight, k, *, metric="dot", **filters):
    x, table, scores, errors, dtype = _scores(queries, weight, metric)
    values, indices = function(x, table, k, metric=metric, **filters)
    allowed, tolerance = _allowed(scores, x, **filters), errors.max(-1, keepdims=True, initial=0)

    def ties_but_for_rounding(got):
        rows = got.clip(0, len(table) - 1)
        close = abs(reference.index_sample(scores, rows) - values) <= 2 * tolerance
        repeated = np.sum(got[..., None] == got[..., None, :], -1) > 1
        close &= (got == rows) & reference.index_sample(allowed, rows) & ~repeated
        return (got == indices) | close

    return [Want(values, dtype, tolerance), Want(indices, INT64, None, ties_but_for_rounding)]


def _range_search(function, queries, weight, threshold, *, metric="dot", **filters):
    x, table, scores, errors, dtype = _scores(queries, weight, metric)
    sign, shape = 1 if metric == "euclidean" else -1, (math.prod(scores.shape[:-1]), len(table))
    allowed = _allowed(scores, x, **filters)
    borderline = abs(scores - threshold) <= errors + _limits(dtype).eps * _size(threshold)

    @np.errstate(all="ignore")
    def wants(values, indices, offsets):
        """Rounding decides the rows at the threshold, and the order of those that nearly tie."""
        owners, found = np.repeat(np.arange(shape[0]), np.diff(offsets)), np.zeros(shape, bool)
        found[owners, indices] = True
        passes = np.where(
            borderline, found.reshape(scores.shape), sign * scores <= sign * threshold
        )
        _, rows, starts = function(x, table, sign * np.inf, metric=metric, mask=allowed & passes)
        assert np.array_equal(offsets, starts), f"got offsets {offsets}, not {starts}"
        assert np.all(sign * values <= sign * threshold)
        rows = rows[np.lexsort((rows, owners))][np.lexsort((indices, owners)).argsort()]
        rows = rows[np.lexsort((indices, sign * values, owners))]
        exact, bounds = (each.reshape(shape)[owners, rows] for each in (scores, errors))
        return [Want(exact, dtype, bounds), Want(rows, INT64), Want(starts, INT64)]

    return wants


def _linear_cross_entropy(function, x, linear_weight, labels, *, linear_bias=None, **options):
    (logits,) = _linear(reference.linear, x, linear_weight, linear_bias)
    values = reference.cross_entropy(logits.values, labels, **options)
    rounded = logits.values.astype(logits.dtype)
    (loss,) = _cross_entropy(reference.cross_entropy, rounded, labels, **options)
    # A row's loss moves by at most twice its logits' largest error, times its weight.
    weights = np.ones(1) if options.get("weight") is None else _size(options["weight"])
    moved = 2 * logits.tolerance.max(-1, initial=0) * weights.max(initial=0)
    reduction = options.get("reduction", "mean")
    if reduction != "none":
        moved = moved.sum() if reduction == "sum" else moved.max(initial=0) / weights.min()
    return [Want(values, logits.dtype, loss.tolerance + moved)]


def _linear_cross_entropy_and_grad(function, x, linear_weight, labels, *, grad=1.0, **options):
    (loss,) = _linear_cross_entropy(None, x, linear_weight, labels, **options)
    bias = options.pop("linear_bias", None)
    (logits,) = _linear(reference.linear, x, linear_weight, bias)
    x, table, sizes, dtype = _operands(x, linear_weight)
    bias = None if bias is None else np.asarray(bias).astype(dtype)
    _, *values = function(x, table, labels, grad=grad, linear_bias=bias, **options)
    rounded = logits.values.astype(dtype)
    _, g = _cross_entropy(reference.cross_entropy_and_grad, rounded, labels, grad=grad, **options)
    # A probability moves by at most twice the largest error of its row's logits, relatively.
    weights = np.ones(len(table)) if options.get("weight") is None else _size(options["weight"])
    counted = np.asarray(labels).astype(np.int64) != options.get("ignore_index", -100)
    share = counted * _size(grad) * weights.max(initial=0)
    if options.get("reduction", "mean") == "mean":
        share = _size(share / weights[np.asarray(labels).astype(np.int64)[counted]].sum())
    moved = np.expm1(2 * logits.tolerance.max(-1, initial=0)) * share
    errors = _size(g.tolerance + moved[..., None] * reference.softmax(logits.values))
    eps, tiny, _ = _limits(dtype)
    n_tokens, x = int(counted.sum()), _size(x)[counted]
    x_errors, weight_errors = (
        errors + (min(terms, 256) / 2 + terms / 32 + 8) * eps * _size(g.values)
        for terms in (len(table), n_tokens)
    )
    bounds = x_errors @ sizes, weight_errors[counted].T @ x, weight_errors[counted].sum(0)
    pairs = zip(values, bounds, strict=True)
    return [loss, *(Want(each, dtype, bound + tiny) for each, bound in pairs if each is not None)]


def _sample(function, logits, *, mask=None, rng=None, **options):
    working = _working_type(_float_type(logits))
    z = np.asarray(logits).astype(working)
    if mask is not None and np.asarray(mask).dtype != bool:
        added = np.asarray(mask).astype(working)
        z, mask = z + added, added != -np.inf
    ids = function(z, mask=mask, rng=rng, **options)
    z = reference._logits(z, 1.0, mask, False, None)
    u = np.random.default_rng(rng).random((*ids.shape, 1))
    slack = 32 * _limits(working).eps
    options = {"temperature": 1.0, "top_k": None, "top_p": None, "min_p": None} | options

    def nudged(key, factor):
        value = options[key]
        return (
            None if value is None else np.where(np.equal(value, 1), 1, np.multiply(value, factor))
        )

    def drawn_but_for_rounding(got):
        good, at = got == ids, got.clip(0, z.shape[-1] - 1)[..., None]
        for a, b in itertools.product([1 - slack, 1 + slack], repeat=2):
            cuts = {"top_p": nudged("top_p", a), "min_p": nudged("min_p", b)}
            weights = reference._token_weights(z, **options | cuts)
            shares = weights / weights.sum(-1, keepdims=True)
            own, end = (reference.index_sample(each, at) for each in (shares, shares.cumsum(-1)))
            at_u = (end - own - 3 * slack <= u) & (u <= end + 3 * slack)
            good = good | ((own > 0) & (at_u | (rng is None)))[..., 0]  # Unseeded, any u will do.
        return good & (got == at[..., 0])

    return [Want(ids, INT64, None, drawn_but_for_rounding)]


def _quantize(function, weight, bits=None, *, format=None):
    data = function(weight, bits, format=format)

    def is_as_close(got):
        blocks = np.asarray(weight, np.float32).reshape(-1, 256)
        decoded = [reference.dequantize(each, format=format) for each in (got, data)]
        ours, plain = (np.linalg.norm(each.reshape(-1, 256) - blocks, axis=1) for each in decoded)
        rounding = 2.0**-10 * np.linalg.norm(_size(blocks), axis=1)  # Of the float16 factors.
        return np.full(got.shape, np.all(ours <= 1.05 * plain + rounding))

    return [Want(data, np.dtype(np.uint8), None, is_as_close if format in K_FORMATS else None)]


def _bag_arguments(ids, offsets, options):
    """Return the reference's arguments, the same with weights' sizes, and the number of ids."""
    options = {**options, "ids": ids, "offsets": offsets}
    weights = options.get("per_sample_weights")
    if isinstance(ids, LoDTensor):
        options.update(ids=np.ravel(ids.data), offsets=ids.lod[-1], include_last_offset=True)
        options["per_sample_weights"] = weights = None if weights is None else np.ravel(weights)
        options["mask"] = None if options.get("mask") is None else np.ravel(options["mask"])
    sizes = dict(options)
    if weights is not None:
        ragged = isinstance(weights, list)
        sizes["per_sample_weights"] = [*map(_size, weights)] if ragged else _size(weights)
    ids = options["ids"]
    return options, sizes, sum(map(np.size, ids)) if isinstance(ids, list) else np.size(ids)


def _embedding_bag(function, ids, weight, offsets=None, *, dtype=None, **options):
    values, sizes, table_type = _table(weight)
    dtype = table_type if dtype is None else np.dtype(dtype)
    options, size_options, count = _bag_arguments(ids, offsets, options)
    pooled, sizes = function(weight=values, **options), function(weight=sizes, **size_options)
    terms = 0 if options.get("mode") == "max" else count
    return [_summed(pooled, dtype, _working_type(table_type), sizes, terms)]


def _softmax_grad(function, grad, y, axis=-1, *, scale=1.0):
    values, dtype = function(grad, y, axis, scale=scale), _float_type(grad)
    y = np.asarray(y).astype(np.float64)
    if function is reference.softmax_grad:
        p, g = _size(y), _size(grad) * (y != 0)
        sizes = p * (g + np.sum(g * p, axis, keepdims=True))
    else:
        p, g = _size(np.exp(y) * (1 + abs(y))), _size(grad) * (y != -np.inf)
        sizes = g + p * np.sum(g, axis, keepdims=True)
    terms = _row_length(g, axis)
    return [_summed(values, dtype, _working_type(dtype), scale * sizes, terms)]


def _gathered(grad, values, sizes, terms):
    """Bound a dense gradient, or a sparse one with its rows."""
    dtype, rows = _float_type(grad), []
    if isinstance(values, tuple):
        rows, values, sizes = [Want(values[0], np.dtype(np.int64))], values[1], sizes[1]
    return [*rows, _summed(values, dtype, _working_type(dtype), sizes, terms)]


def _scatter(function, grad, *args, **kwargs):
    values, sizes = function(grad, *args, **kwargs), function(_size(grad), *args, **kwargs)
    is_lookup = function is reference.embedding_grad
    terms = np.size(args[0] if args else kwargs["ids"]) if is_lookup else np.size(grad)
    return _gathered(grad, values, sizes, terms)


def _bag_grad(function, grad, ids, num_rows, offsets=None, **options):
    options, size_options, count = _bag_arguments(ids, offsets, options)
    values = function(grad, num_rows=num_rows, **options)
    return _gathered(grad, values, function(_size(grad), num_rows=num_rows, **size_options), count)


def _updated(function, weight, grad, scale, options, size_options, terms):
    values, sizes = np.asarray(weight).astype(np.float64), _size(weight)
    function(values, grad, scale=scale, **options)
    function(sizes, _size(grad), scale=abs(scale), **size_options)
    dtype = _native(weight)
    working = FLOAT64 if dtype == _float_type(grad) == FLOAT64 else FLOAT32
    want = _summed(values, dtype, working, sizes, terms)
    return [Want(values, weight.dtype, want.tolerance * (sizes != _size(weight)))]


def _update(function, weight, grad, ids, padding_idx=None, *, scale):
    options = {"ids": ids, "padding_idx": padding_idx}
    return _updated(function, weight, grad, scale, options, options, np.size(ids))


def _bag_update(function, weight, grad, ids, offsets=None, *, scale, **options):
    return _updated(function, weight, grad, scale, *_bag_arguments(ids, offsets, options))


_RULES = {
    "embedding": _embedding,
    "lookup_table": _lookup_table,
    "lookup_table_v2": _lookup_table,
    "index_sample": _moved,
    "expand": _moved,
    "expand_as": _moved,
    "expand_as_v2": _moved,
    "softmax": _softmax,
    "log_softmax": _softmax,
    "logsumexp": _logsumexp,
    "cross_entropy": _cross_entropy,
    "cross_entropy_and_grad": _cross_entropy,
    "top_k": _top_k,
    "attention": _attention,
    "layer_norm": _norm,
    "rms_norm": _norm,
    "gelu": _activation,
    "silu": _activation,
    "rotary_embedding": _rotary_embedding,
    "linear": _linear,
    "search": _search,
    "range_search": _range_search,
    "linear_cross_entropy": _linear_cross_entropy,
    "linear_cross_entropy_and_grad": _linear_cross_entropy_and_grad,
    "sample": _sample,
    "embedding_bag": _embedding_bag,
    "quantize": _quantize,
    "softmax_grad": _softmax_grad,
    "log_softmax_grad": _softmax_grad,
    "embedding_grad": _scatter,
    "embedding_bag_grad": _bag_grad,
    "index_sample_grad": _scatter,
    "expand_grad": _scatter,
    "embedding_update": _update,
    "embedding_bag_update": _bag_update,
}
