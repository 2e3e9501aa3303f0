"""Every array touches an inaccessible page, so a read or write past it crashes the run."""

from functools import partial

import numpy as np
import pytest
from arrays import FLOATS, SHORT, fenced, normal
from cases import OPS, Case, rebuilt, samples
from harness import TARGETS, Setting, compare, run
from oracle import expect

from cykernels import quantize


def check_fenced(case):
    wants = expect(case.name, **case.kwargs)
    for side in ("end", "start"):
        kwargs = {k: rebuilt(v, partial(fenced, side=side)) for k, v in case.kwargs.items()}
        if case.takes_out:
            kwargs["out"] = fenced(np.zeros(wants[0].values.shape, wants[0].dtype), side)
        for target in TARGETS:
            for setting in (Setting(target, 1, False), Setting(target, 2, True)):
                with setting.applied():
                    compare(run(case.function, **kwargs), wants)


@pytest.mark.parametrize("name", OPS)
def test_random_calls(name):
    for case in samples(name, 40):
        check_fenced(case)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_tail(rng, dtype):
    ends = np.int32([[2, 0, 2]])
    for n in SHORT[:33] if dtype != np.float32 else SHORT:
        x, picks = normal(rng, (3, n), dtype), np.resize(np.int32([0, n - 1]), (3, n))
        packed = quantize(normal(rng, (3, 2 * n)), 4) if dtype.itemsize == 2 else quantize(x)
        for name, kwargs in [
            ("embedding", {"ids": ends, "weight": x}),
            ("embedding", {"ids": ends, "weight": packed}),
            ("index_sample", {"x": x, "index": picks}),
            ("expand", {"x": x, "shape": (2, 3, n)}),
            ("softmax", {"x": x, "mask": x > 0}),
            ("softmax", {"x": x, "axis": 0}),
            ("log_softmax", {"x": x}),
            ("top_k", {"x": x, "k": 1}),
            ("embedding_bag", {"ids": ends, "weight": x}),
            ("embedding_bag", {"ids": ends, "weight": packed}),
            ("quantize", {"weight": x}),
            ("linear", {"x": x, "weight": x, "ids": ends.repeat(3, 0)}),
            ("linear_cross_entropy_and_grad", {"x": x, "linear_weight": x, "labels": ends[0]}),
            ("attention", {"query": x, "key": x, "value": x, "causal": True}),
            ("attention", {"query": x.T.copy(), "key": x.T.copy(), "value": picks.T.astype(dtype)}),
            ("layer_norm", {"x": x, "weight": x[0], "bias": x[1]}),
            ("gelu", {"x": x}),
            ("rotary_embedding", {"x": x, "positions": ends[0], "frequencies": x[0, : n // 2]}),
            ("softmax_grad", {"grad": x, "y": abs(x)}),
            ("embedding_update", {"weight": x.copy(), "grad": x, "ids": ends[0], "scale": 1}),
        ]:
            check_fenced(Case(name, kwargs))
