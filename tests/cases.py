"""Random valid calls of every op, for the rules that all ops share and for the fuzzer."""

import inspect
import itertools
import random
from dataclasses import dataclass, replace

import numpy as np
from arrays import (
    BLOCK_FORMATS,
    BROADCAST_LAYOUTS,
    EDGES,
    FLOATS,
    INTEGERS,
    K_FORMATS,
    MOVABLE,
    WRITABLE_LAYOUTS,
    noise,
    normal,
    random_blocks,
)

import cykernels
from cykernels import LoDTensor, QuantizedTable, reference

_FLOAT_TYPES = [*FLOATS, np.dtype("f4"), np.dtype("f4")]
_NUMBER_TYPES = [*_FLOAT_TYPES, *_FLOAT_TYPES, *map(np.dtype, ("?", "u1", "i4"))]
_LISTS = ("candidates", "exclude")


@dataclass
class Case:
    name: str
    kwargs: dict
    limit: int | None = None  # ids, indices or labels lie in [0, limit)

    @property
    def function(self):
        return getattr(cykernels, self.name)

    @property
    def takes_out(self):
        return self.name in TAKE_OUT and not self.kwargs.get("sparse")

    @property
    def ids_key(self):
        return next((key for key in ("ids", "index", "labels") if key in self.kwargs), None)

    @property
    def checks_every_id(self):
        is_soft = np.asarray(self.kwargs.get("labels", 0)).dtype.kind not in "iub"
        return not is_soft and "mask" not in self.kwargs

    def arrays(self):
        """Return the arguments that are arrays."""
        return {key: value for key, value in self.kwargs.items() if isinstance(value, np.ndarray)}

    def given(self, **changes):
        return replace(self, kwargs={**self.kwargs, **changes})

    def is_updated(self, key):
        return key == "weight" and self.name.endswith("_update")

    def laid_out(self, key, layout):
        """Return this case with one argument in another layout, if the call then stays valid."""
        value = self.kwargs[key]
        if self.is_updated(key) and layout not in WRITABLE_LAYOUTS:
            return self
        if layout in BROADCAST_LAYOUTS and (key == "offsets" or isinstance(value, QuantizedTable)):
            return self
        return self.given(**{key: rebuilt(value, layout)})

    def __repr__(self):
        return f"{self.name}({', '.join(f'{k}={_describe(v)}' for k, v in self.kwargs.items())})"


def rebuilt(value, layout):
    """Apply ``layout`` to an argument's array, if it has one."""
    if isinstance(value, LoDTensor):
        return LoDTensor(layout(value.data), value.lod)
    if isinstance(value, QuantizedTable):
        return QuantizedTable(layout(value.data), format=value.format)
    return layout(value) if isinstance(value, np.ndarray) else value


def _describe(value):
    if isinstance(value, LoDTensor | QuantizedTable):
        return f"{type(value).__name__}({_describe(value.data)})"
    if isinstance(value, np.ndarray):
        return f"<{value.dtype} {value.shape} strides {value.strides}>"
    return f"{value!r:.200}"


class Draw:
    """The random choices of one case. A tame case has finite, non-empty, plain arrays only."""

    def __init__(self, source, tame):
        self.source, self.tame = source, tame
        self.rng = np.random.default_rng(source.getrandbits(32))
        self.choice, self.between = source.choice, source.randint

    def chance(self, probability):
        return self.between(1, 100) > 100 - 100 * probability

    def wild(self, probability):
        return not self.tame and self.chance(probability)

    def some(self, **options):
        """Keep each option, or leave it at its default."""
        return {key: value for key, value in options.items() if self.chance(0.4)}

    def count(self, most):
        return 0 if self.wild(0.02) else self.between(1 + self.tame, most)

    def length(self):
        return self.choice(EDGES) if self.chance(0.02) else self.count(70)

    def shape(self, least_rank=1):
        """Return a shape with one long dimension, and at times a second of medium size."""
        rank = max(self.choice([1, 2, 2, 2, 3, 3, 4, 0]), least_rank, self.tame)
        shape = [self.length(), self.count(self.choice([4, 20])), self.count(3), self.count(3)]
        if shape[0] > 70:
            shape[1:] = self.count(3), 1, self.count(2)
        return tuple(self.source.sample(shape[:rank], rank))

    def axis(self, shape):
        return self.between(-len(shape), len(shape) - 1) if self.chance(0.6) else -1

    def axes(self, shape):
        if not shape or self.chance(0.1):
            return None
        if self.chance(0.15):
            return tuple(self.source.sample(range(len(shape)), self.between(1, len(shape))))
        return self.axis(shape)

    def numbers(self, shape, dtype=None, spread=3.0, specials=(np.nan, np.inf, -np.inf)):
        x = normal(self.rng, shape, dtype or self.choice(_NUMBER_TYPES), spread)
        if specials and x.size and x.dtype in FLOATS and self.wild(0.25):
            for special in self.source.sample(specials, self.between(1, 2)):
                places = self.rng.integers(0, x.size, self.choice([1, 1, 3, 3 * x.size]))
                with np.errstate(over="ignore"):
                    x.reshape(-1)[places] = special
        return x

    def logits(self, shape):
        specials = (np.nan, np.inf, -np.inf, -np.inf, 3e4, -3e4, 1e30, -1e30)
        return self.numbers(shape, None, self.choice([1, 3, 30]), specials)

    def noise(self, shape):
        return noise(self.rng, shape, self.choice(FLOATS if self.tame else MOVABLE))

    def ids(self, shape, limit):
        dtype = self.choice(INTEGERS) if self.wild(0.3) else self.choice(INTEGERS[4::2])
        return np.asarray(self.rng.integers(0, min(limit, np.iinfo(dtype).max), shape), dtype)

    def ids_shape(self):
        rank = max(self.choice([1, 1, 2, 2, 3, 0]), self.tame)
        return (self.count(24), self.count(3), self.count(2))[:rank]

    def table_shape(self):
        width = self.length()
        return self.between(2, 4 if width > 70 else self.choice([4, 40, 200])), width

    def row_shape(self, width):
        """Return the shape of a table's row, which is at times not a vector."""
        if not self.wild(0.3):
            return (width,)
        return (self.count(5), width, self.count(3))[: self.choice([0, 2, 3])]

    def padding(self, rows):
        return self.some(padding_idx=self.between(-rows, rows - 1))

    def block_format(self, width):
        """Return one, and a width near the given one that fits it."""
        format = self.choice(BLOCK_FORMATS)
        n_values = 256 if format in K_FORMATS else 32
        return format, (width // n_values + 1) * n_values

    def quantized(self, rows, width):
        if self.chance(0.5):
            format, width = self.block_format(width)
            return random_blocks(self.rng, (rows, width), format)
        bits = self.choice([8, 4])
        weight = normal(self.rng, (rows, max(width + width % (8 // bits), 2)))
        return QuantizedTable(reference.quantize(weight, bits), bits)

    def broadcast_source(self, shape):
        kept = shape[self.between(0, len(shape) - (self.tame and len(shape) > 0)) :]
        return tuple(1 if self.chance(0.4) else size for size in kept)

    def bags(self, rows, modes):
        """Return the number of bags, and the arguments that describe them in one of their forms."""
        form = self.choice(["matrix", "offsets"] + ["lists", "lod"] * (not self.tame))
        count = self.count(6) if form in ("matrix", "offsets") else self.between(1, 6)
        longest = self.choice([2, 9, 9, 40])
        sizes = [self.between(self.tame, longest) for _ in range(count)]
        ends = [0, *itertools.accumulate(sizes)]
        shape = (count, self.count(longest)) if form == "matrix" else (ends[-1],)
        if form == "lod" and self.chance(0.5):
            shape += (1,)
        options = {"ids": self.ids(shape, rows), "mode": self.choice(modes), **self.padding(rows)}
        if options["mode"] != "max" and self.chance(0.4):
            options["per_sample_weights"] = normal(self.rng, shape, self.choice(FLOATS))
        if self.wild(0.3):
            options["mask"] = (self.rng.random(shape) < 0.7).astype(self.choice(["?", *INTEGERS]))
        if form == "offsets":
            options["include_last_offset"] = closed = self.chance(0.5)
            options["offsets"] = np.array(ends[: count + closed], self.choice(INTEGERS[2:]))
        elif form == "lod":
            options["ids"] = LoDTensor(options["ids"], [ends])
        elif form == "lists":
            for key in options.keys() & {"ids", "per_sample_weights", "mask"}:
                options[key] = [options[key][a:b].tolist() for a, b in itertools.pairwise(ends)]
        return count, options


def _embedding(d, name):
    rows, width = d.table_shape()
    weight = d.quantized(rows, width) if d.wild(0.2) else d.noise((rows, *d.row_shape(width)))
    options = {"ids": d.ids(d.ids_shape(), rows), "weight": weight, **d.padding(rows)}
    if (isinstance(weight, QuantizedTable) or weight.dtype in FLOATS) and d.wild(0.4):
        options["dtype"] = d.choice(FLOATS)
    return Case(name, options, rows)


def _lookup_table(d, name):
    rows, width = d.table_shape()
    ids = d.ids(d.ids_shape() + (1,) * (name == "lookup_table"), rows)
    options = d.some(padding_idx=d.choice([-1, None, 0, 1, rows, -100]))
    if options.get("padding_idx") in (rows, -100):
        ids = np.where(ids == 0, options["padding_idx"], ids.astype(np.int64))
    if d.wild(0.2):
        ids = ids.astype(d.choice(FLOATS))
    if ids.ndim > (name == "lookup_table") and d.wild(0.2):
        ids = LoDTensor(ids, [[0, d.between(0, len(ids)), len(ids)]])
    return Case(name, {"ids": ids, "weight": d.noise((rows, width)), **options}, rows)


def _index_sample(d, name):
    shape = list(d.shape())
    axis = d.axis(shape)
    size = shape[axis]
    picks = shape.copy()
    picks[axis] = d.count(40 if np.prod(shape) < 50 * size else 4) if size else 0

    def squeezed(sizes):
        return [1 if i != axis % len(sizes) and d.wild(0.2) else n for i, n in enumerate(sizes)]

    index = d.ids(squeezed(picks), size)
    if name == "index_sample":
        return Case(name, {"x": d.noise(squeezed(shape)), "index": index, "axis": axis}, size)
    return Case(name, {"grad": d.numbers(picks), "index": index, "size": size, "axis": axis}, size)


def _expand(d, name):
    shape = d.shape() if name == "expand_as_v2" else d.shape(least_rank=0)
    if name == "expand_as_v2":
        shape = tuple(max(size, 1) for size in shape)
        return Case(name, {"x": d.noise(d.broadcast_source(shape) or (1,)), "target_shape": shape})
    source = d.broadcast_source(shape)
    if name == "expand_grad":
        return Case(name, {"grad": d.numbers(shape), "shape": source})
    if name == "expand_as":
        return Case(name, {"x": d.noise(source), "y": np.zeros(shape, np.int8)})
    if source and d.chance(0.3):
        shape = (*shape[:-1], -1)
    return Case(name, {"x": d.noise(source), "shape": shape})


def _softmax(d, name):
    shape = d.shape(least_rank=0)
    options = {"x": d.logits(shape), "axis": d.axes(shape)}
    if d.chance(0.6):
        options |= d.some(
            scale=d.choice([0.125, 0.3, 1.7]), clip=d.choice([2.5, 1e20]), dtype=d.choice(FLOATS)
        )
        if d.chance(0.3):
            options["mask"] = np.asarray(d.rng.random(d.broadcast_source(shape)) < 0.7)
        elif d.chance(0.4):
            specials = (-np.inf, -np.inf, -np.inf, np.nan, np.inf)
            options["mask"] = d.numbers(d.broadcast_source(shape), d.choice(FLOATS), 1, specials)
        if len(shape) > 1 and d.chance(0.3):
            options |= {"causal": True, "axis": -1}
    return Case(name, options)


def _logsumexp(d, name):
    shape = d.shape(least_rank=0)
    return Case(name, {"x": d.logits(shape), "axis": d.axes(shape), **d.some(keepdims=True)})


def _attention(d, name):
    n_groups, rank = d.between(1, 2), d.choice([2, 3, 3, 4, 4, 5])
    n_heads = n_groups * d.choice([1, 1, 2, 5])
    n_queries, n_keys = d.count(d.choice([3, 12, 150])), d.count(d.choice([9, 250]))
    width, options = d.count(d.choice([9, 70])), d.some(causal=True, scale=d.choice([0.1, 1.5]))
    if d.chance(0.3):
        n_keys = n_queries
        starts = sorted(d.between(0, n_keys) for _ in range(d.between(1, 4)))
        options["offsets"] = np.array([0, *starts], d.choice(INTEGERS[2:]))
    leading = (d.count(2), d.count(3))[: max(rank - 3, 0)]

    def heads(count, length, width):
        before = (*d.broadcast_source(leading), count) if rank > 2 else ()
        return d.numbers((*before, length, width), None, 1, (np.nan, np.nan))

    query, key = heads(n_heads, n_queries, width), heads(n_groups, n_keys, width)
    value = heads(n_groups, n_keys, d.choice([width, d.count(70)]))
    shape = d.broadcast_source((*query.shape[:-1], n_keys))
    if d.chance(0.3):
        options["mask"] = np.asarray(d.rng.random(shape) < d.choice([0.02, 0.7, 0.995]))
    elif d.chance(0.3):
        options["mask"] = d.numbers(shape, d.choice(FLOATS), 1, (-np.inf, -np.inf, np.nan, np.inf))
    return Case(name, {"query": query, "key": key, "value": value, **options})


def _norm(d, name):
    shape = d.shape()
    x = d.numbers(shape, None, 3, (np.nan, np.inf, 0.0, 6e4, -1e30))
    options = d.some(weight=d.numbers(shape[-1:]), eps=d.choice([0.0, 1e-12, 2.0]))
    if name == "layer_norm":
        options |= d.some(bias=d.numbers(shape[-1:]))
    return Case(name, {"x": x, **options})


def _activation(d, name):
    options = d.some(approximate="tanh") if name == "gelu" else {}
    return Case(name, {"x": d.logits(d.shape(least_rank=0)), **options})


def _rotary_embedding(d, name):
    *rows, width = d.shape(least_rank=1 + d.tame)
    options = d.some(interleaved=True, base=5e5)
    if width % 2 or d.chance(0.2):
        options["frequencies"] = d.numbers((d.between(d.tame, width // 2),), None, 0.3, ())
    positions = d.ids(d.broadcast_source(tuple(rows)), d.choice([9, 5000, 10**7]))
    return Case(name, {"x": d.numbers((*rows, width)), "positions": positions, **options})


def _loss_options(d, shape, classes):
    """Return labels of a shape, and the options that go with them."""
    options = d.some(
        weight=d.rng.uniform(0.5, 2, classes).astype(d.choice(FLOATS)),
        ignore_index=d.choice([0, 1, -1]),
        label_smoothing=d.choice([0.1, 0.5]),
    )
    options["reduction"] = d.choice(["mean", "sum", "none"])
    labels = d.ids(shape, classes)
    if labels.dtype.kind == "i" and d.chance(0.5):
        labels[d.rng.random(shape) < 0.3] = options.get("ignore_index", -100)
    return {"labels": labels, **options}


def _loss_grad(d, shape, options):
    per_row = options["reduction"] == "none" and d.chance(0.7)
    return d.some(grad=normal(d.rng, d.broadcast_source(shape)) if per_row else -2.5)


def _cross_entropy(d, name):
    shape = list(d.shape(least_rank=1 + d.tame))
    axis = d.axis(shape)
    classes = shape[axis] = max(shape[axis], 1)
    logits = d.numbers(shape)
    del shape[axis]
    options = _loss_options(d, shape, classes)
    if d.wild(0.3):
        kept = d.rng.random(logits.shape) < d.choice([0.3, 1])
        options["labels"] = (d.rng.random(logits.shape) * kept / classes).astype(d.choice(FLOATS))
        options.pop("ignore_index", None)
    if name == "cross_entropy_and_grad":
        options |= _loss_grad(d, shape, options)
    return Case(name, {"logits": logits, "axis": axis, **options}, classes)


def _top_k(d, name):
    shape = d.shape()
    axis = d.axis(shape)
    x = d.numbers(shape, d.choice([*FLOATS, *INTEGERS]), 3, (np.nan, np.inf, -np.inf, 1.0))
    k = d.between(min(d.tame, shape[axis]), min(shape[axis], d.choice([1, 8, 5000])))
    return Case(name, {"x": x, "k": k, "axis": axis, "largest": not d.wild(0.3)})


def _queries_and_table(d, specials=(np.nan, np.inf, -np.inf)):
    """Return queries, a table of any stored type, and its number of rows."""
    rows, width = d.table_shape()
    weight = (
        d.quantized(rows, width) if d.wild(0.3) else d.numbers((rows, width), None, 1, specials)
    )
    return d.numbers((*d.ids_shape(), weight.shape[1]), None, 1, specials), weight, rows


def _row_lists(d, leading, rows):
    """Return ids of shape (..., N), whose other axes broadcast to the queries'."""
    return d.ids((*(leading if d.chance(0.6) else d.broadcast_source(leading)), d.count(30)), rows)


def _linear(d, name):
    x, weight, rows = _queries_and_table(d)
    options = d.some(bias=d.numbers((rows,)), x_bits=8)
    if d.tame or d.chance(0.3):
        options["ids"] = _row_lists(d, x.shape[:-1], rows)
    return Case(name, {"x": x, "weight": weight, **options}, rows)


def _search(d, name):
    queries, weight, rows = _queries_and_table(d)
    metric, leading = d.choice(["dot", "cosine", "euclidean"]), queries.shape[:-1]
    if d.wild(0.2):
        queries, leading = None, (rows,)
    if name == "search":
        options = {"k": d.between(d.tame, min(rows, d.choice([1, 8, 200])))}
    else:
        typical = 3 * weight.shape[1] ** 0.5 if metric != "cosine" else 0.2
        options = {"threshold": d.choice([1.1, 1.1, 0.5, 0, -1, np.inf, -np.inf]) * (typical or 1)}
    mask_shape = d.broadcast_source((*leading, rows))
    options |= d.some(mask=np.asarray(d.rng.random(mask_shape) < d.choice([0.02, 0.1, 0.7])))
    for key, ids in d.some(**{key: _row_lists(d, leading, rows) for key in _LISTS}).items():
        options[key] = (
            np.where(d.rng.random(ids.shape) < 0.2, -1, ids) if ids.dtype.kind == "i" else ids
        )
    return Case(name, {"queries": queries, "weight": weight, "metric": metric, **options})


def _linear_cross_entropy(d, name):
    x, weight, classes = _queries_and_table(d, (np.nan, np.nan))
    options = _loss_options(d, x.shape[:-1], classes)
    options |= d.some(linear_bias=d.numbers((classes,)))
    if name.endswith("_and_grad"):
        options |= _loss_grad(d, x.shape[:-1], options)
    return Case(name, {"x": x, "linear_weight": weight, **options}, classes)


def _sample(d, name):
    *rows, tokens = d.shape(least_rank=1 + d.tame)
    shape = (*rows, max(tokens, 1))
    logits = d.numbers(shape, None, d.choice([1, 3, 30]), (-np.inf, -np.inf, 3e4, -3e4, 1.0))
    logits[..., 0] = 1  # Leaves something to draw, even if one column is broadcast.

    def option(*values):
        if d.chance(0.7):
            return d.choice(values)
        return np.asarray(d.rng.choice(values, d.broadcast_source(tuple(rows))))

    options = d.some(
        temperature=option(0.0, 1e-4, 0.7, 2.0),
        top_k=option(1, 2, 5, 50, 10**6),
        top_p=option(0.0, 0.3, 0.9, 0.999, 1.0),
        min_p=option(0.0, 0.01, 0.4, 1.0),
    )
    if d.chance(0.4):
        kept = np.asarray(d.rng.random(d.broadcast_source(shape)) < 0.7)
        kept[(..., 0)[: 1 + bool(kept.ndim)]] = True
        added = np.where(kept, normal(d.rng, kept.shape), -np.inf).astype(d.choice(FLOATS))
        options["mask"] = d.choice([kept, added])
    return Case(name, {"logits": logits, **options, "rng": d.between(0, 999)})


def _embedding_bag(d, name):
    rows, width = d.table_shape()
    weight = d.quantized(rows, width) if d.wild(0.3) else d.numbers((rows, width))
    _, options = d.bags(rows, ["sum", "mean", "sqrt", "max"])
    if d.chance(0.2):
        options["dtype"] = d.choice(FLOATS)
    return Case(name, {"weight": weight, **options}, rows)


def _quantize(d, name):
    if d.chance(0.5):
        format, width = d.block_format(d.length())
        return Case(name, {"weight": d.numbers((d.count(9), width), specials=()), "format": format})
    bits, width = d.choice([8, 4]), max(d.length(), 2)
    shape = d.count(9), width + width % (8 // bits)
    return Case(name, {"weight": d.numbers(shape, specials=()), "bits": bits})


def _softmax_grad(d, name):
    shape = d.shape(least_rank=0)
    axis, grad = d.axes(shape), d.numbers(shape)
    forward = getattr(reference, name.removesuffix("_grad"))
    mask = d.rng.random(shape) < d.choice([1, 1, 0.7])
    dtype = grad.dtype if grad.dtype in FLOATS and d.chance(0.8) else d.choice(FLOATS)
    y = forward(normal(d.rng, shape), axis, mask=mask, dtype=dtype)
    return Case(name, {"grad": grad, "y": y, "axis": axis, **d.some(scale=0.3)})


def _table_grad(d, name):
    rows, width = d.table_shape()
    row = (width,) if "bag" in name else d.row_shape(width)
    if "bag" in name:
        count, options = d.bags(rows, ["sum", "mean", "sqrt"])
        grad = d.numbers((count, *row))
    else:
        options = {"ids": d.ids(d.ids_shape(), rows), **d.padding(rows)}
        grad = d.numbers((*options["ids"].shape, *row))
    if name.endswith("_update"):
        dtype = grad.dtype if grad.dtype in FLOATS and d.chance(0.8) else d.choice(FLOATS)
        options |= {"weight": normal(d.rng, (rows, *row), dtype), "scale": d.choice([-0.1, 2])}
    else:
        options |= {"num_rows": rows, **d.some(sparse=True)}
    return Case(name, {"grad": grad, **options}, rows)


_MAKERS = {
    "embedding": _embedding,
    "lookup_table": _lookup_table,
    "lookup_table_v2": _lookup_table,
    "index_sample": _index_sample,
    "expand": _expand,
    "expand_as": _expand,
    "expand_as_v2": _expand,
    "softmax": _softmax,
    "log_softmax": _softmax,
    "logsumexp": _logsumexp,
    "cross_entropy": _cross_entropy,
    "top_k": _top_k,
    "attention": _attention,
    "layer_norm": _norm,
    "rms_norm": _norm,
    "gelu": _activation,
    "silu": _activation,
    "rotary_embedding": _rotary_embedding,
    "linear": _linear,
    "search": _search,
    "range_search": _search,
    "linear_cross_entropy": _linear_cross_entropy,
    "sample": _sample,
    "embedding_bag": _embedding_bag,
    "quantize": _quantize,
    "softmax_grad": _softmax_grad,
    "log_softmax_grad": _softmax_grad,
    "cross_entropy_and_grad": _cross_entropy,
    "linear_cross_entropy_and_grad": _linear_cross_entropy,
    "embedding_grad": _table_grad,
    "embedding_bag_grad": _table_grad,
    "index_sample_grad": _index_sample,
    "expand_grad": _expand,
    "embedding_update": _table_grad,
    "embedding_bag_update": _table_grad,
}


def _taking(*keys):
    signatures = {name: inspect.signature(getattr(cykernels, name)) for name in _MAKERS}
    return [name for name, signature in signatures.items() if signature.parameters.keys() & keys]


OPS = list(_MAKERS)
DEVICE_OPS = OPS[: OPS.index("log_softmax") + 1]
MOVERS = OPS[: OPS.index("softmax")]
TAKE_OUT = _taking("out")
TAKE_IDS = _taking("ids", "index", "labels")
TAKE_AXIS = _taking("axis")
TAKE_OFFSETS = _taking("offsets")


def draw(name, source, tame=False):
    """Return a valid call of ``name``, taking every choice from a `random.Random`."""
    return _MAKERS[name](Draw(source, tame), name)


def samples(name, count, tame=False):
    """Return the same ``count`` valid calls of ``name`` every time."""
    return [draw(name, random.Random(f"{name} {number}"), tame) for number in range(count)]
