"""Each way through a kernel gives the right result."""

import numpy as np
import pytest
from arrays import FLOATS, fortran, normal, strided
from harness import check, python

import cykernels as ck
from cykernels._kernels import embedding, embedding_bag, embedding_grad, softmax
from cykernels._runtime import threads

# The rows lie along axis 1.
SHAPES = {
    "rows": (37, 100),
    "short rows": (999, 3),
    "leading axis": (2, 21, 300),
    "few columns": (3, 300, 3),
    "few long columns": (2, 30_001, 3),
    "long rows": (2, 66_001),
    "one long row": (1, 70_001),
    "long leading axis": (2, 1100, 130),
    "rows too long to keep": (1, 600_001),
}


def labels_of(x):
    labels = np.arange(x.size // x.shape[1]).reshape(x[:, 0].shape) * 977 % x.shape[1]
    labels.flat[1:2] = -100
    return labels


CALLS = {
    "softmax": lambda x: check(ck.softmax, x, 1),
    "masked softmax": lambda x: check(ck.softmax, x, 1, mask=x > -1, scale=0.5),
    "log_softmax": lambda x: check(ck.log_softmax, x, 1),
    "logsumexp": lambda x: check(ck.logsumexp, x, 1),
    "softmax_grad": lambda x: check(ck.softmax_grad, x, abs(x), 1),
    "cross_entropy": lambda x: check(
        ck.cross_entropy_and_grad, x, labels_of(x), axis=1, label_smoothing=0.1, reduction="none"
    ),
    "cross_entropy of probabilities": lambda x: check(
        ck.cross_entropy_and_grad, x, abs(x), axis=1, label_smoothing=0.1, reduction="none"
    ),
}


def spy(monkeypatch, module, name):
    """Return a list that gains the result of each call of a module's function."""
    function, results = getattr(module, name), []

    def noting(*args, **kwargs):
        results.append(function(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(module, name, noting)
    return results


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("layout", SHAPES)
@pytest.mark.parametrize("name", CALLS)
def test_each_layout_of_a_reduction(rng, name, layout, dtype):
    CALLS[name](normal(rng, SHAPES[layout], dtype))


@pytest.mark.parametrize("n_rows", [2, 5, 7])
def test_a_few_long_rows_in_fortran_order(rng, n_rows):
    x = fortran(normal(rng, (n_rows, 20_001)))
    check(ck.softmax, x, causal=True)
    check(ck.log_softmax, x, causal=True)
    assert np.array_equal(ck.sample(x, rng=0), ck.sample(np.ascontiguousarray(x), rng=0))


@pytest.mark.parametrize(("shape", "k"), [((99, 6), 2), ((99, 16), 16), ((99, 300), 2)])
def test_top_k_of_many_short_rows(rng, shape, k):
    x = np.round(normal(rng, shape))
    check(ck.top_k, x, k)


@pytest.mark.parametrize("picks", [1, 3, 10, 300, 3000])
def test_index_sample_beyond_the_cache(rng, picks):
    x = normal(rng, (70, 3001))
    check(ck.index_sample, x, rng.integers(0, 3001, (70, picks)))
    check(ck.index_sample, strided(x), rng.integers(0, 3001, (70, picks)))


@pytest.mark.parametrize("axis", [0, 1])
def test_index_sample_grad_into_rows_longer_than_a_tile(rng, axis):
    index = rng.integers(0, 300_000, (5, 5))
    check(ck.index_sample_grad, normal(rng, index.shape), index, 300_000, axis)


def test_axes_that_cannot_merge(monkeypatch, rng):
    calls = spy(monkeypatch, softmax, "with_axes_last")
    x = normal(rng, (4, 5, 6, 7))
    check(ck.softmax, x, (2, 3))
    assert not calls
    check(ck.softmax, x, (0, 2), mask=x[0] > 0)
    check(ck.softmax_grad, x, abs(x), (0, 2))
    assert calls


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_column_major_tables_are_read_in_chunks_for_many_ids(monkeypatch, rng, dtype):
    table = fortran(normal(rng, (100, 37), dtype))
    for function, module in [(ck.embedding, embedding), (ck.embedding_bag, embedding_bag)]:
        calls = spy(monkeypatch, module, "column_chunks")
        check(function, rng.integers(0, 100, (2, 5)), table, padding_idx=3)
        assert not calls
        check(function, rng.integers(0, 100, (20, 5)), table, padding_idx=3)
        assert calls


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("width", "direct"), [(1, True), (5, True), (10, False)])
def test_small_narrow_tables_are_summed_without_a_sort(monkeypatch, rng, dtype, width, direct):
    sorts = spy(monkeypatch, embedding_grad, "group_ids")
    ids, grad = rng.integers(0, 30, 20_000), normal(rng, (20_000, width), dtype)
    check(ck.embedding_grad, grad, ids, 40, 3)
    check(ck.embedding_update, normal(rng, (40, width), dtype), grad, ids, 3, scale=-0.1)
    assert bool(sorts) != direct


@pytest.mark.process
@pytest.mark.skipif("serial" in threads.openmp_runtime(), reason="needs OpenMP")
def test_stress_sends_a_small_call_down_the_threaded_path():
    python("""
        import numpy as np, psutil, cykernels as ck
        from harness import TARGETS, Setting
        for stress in False, True:
            before = psutil.Process().num_threads()
            with Setting(TARGETS[0], 2, stress).applied():
                ck.softmax(np.ones((2, 2100), np.float32))
            assert (psutil.Process().num_threads() > before) == stress
    """)
