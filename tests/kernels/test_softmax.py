"""softmax, log_softmax, logsumexp and their gradients."""

import numpy as np
import pytest
from arrays import EDGES, FLOATS, INNER_SIZES, LENGTHS, SHORT, normal
from harness import TARGETS, Setting, assert_same_bits, check, raises
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import cykernels
from cykernels import reference

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
FEW_LENGTHS = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 32, 33, 64, 65, 129, 1025, 4097]


@pytest.fixture(params=["softmax", "log_softmax"])
def op(request, ck):
    return getattr(ck, request.param)


def shapes():
    """Yield shapes whose axis 1 takes each path: short rows, long rows, and tiles of columns."""
    yield from ((37, n) for n in SHORT)
    yield from ((5 if n in EDGES else 1 if n > 100_000 else 2, n) for n in LENGTHS[len(SHORT) :])
    yield from ((2, 1 + inner % 23, inner) for inner in INNER_SIZES)
    yield from [(1, 4097, 2), (1, 1025, 17), (1, 3, 4097)]


def special_rows(n, dtype):
    """Return rows with each non-finite value at each end and in the middle, among ordinary rows."""
    rows = [np.linspace(-2, 2, n), np.full(n, -inf)]
    for place in {0, n // 2, n - 1}:
        for background, value in [
            (1, nan),
            (1, inf),
            (1, -inf),
            (-inf, 0),
            (-inf, nan),
            (inf, nan),
        ]:
            rows.append(np.where(np.arange(n) == place, value, background))
    return np.array([*rows, rows[0]]).astype(dtype)


@every_float
def test_error_bound_at_every_shape(op, rng, dtype):
    for shape in shapes():
        check(op, normal(rng, shape, dtype, 3), 1)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_error_bound_down_to_underflow(op, dtype):
    x = np.linspace(1.1 * np.log(np.finfo(dtype).tiny), 0, 5000, dtype=dtype)
    check(op, x)
    check(op, np.stack([x, np.zeros_like(x)]), 0)


@pytest.mark.parametrize("shape", [(1, 300_000), (1, 50257, 3)])
def test_error_bound_where_plain_sums_drift(op, shape):
    # Equal terms round the same way at every addition, so their errors do not cancel.
    x = np.full(shape, -0.1, np.float32)
    x[:, 0] = 0
    check(op, x, 1)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
@given(data=st.data())
def test_any_floats(dtype, data):
    x = data.draw(hnp.arrays(dtype, hnp.array_shapes(max_dims=2, max_side=20)))
    axis = data.draw(st.integers(0, x.ndim - 1))
    check(cykernels.softmax, x, axis)
    check(cykernels.log_softmax, x, axis)
    check(cykernels.logsumexp, x, axis)


@pytest.mark.parametrize(
    "axis", [None, 0, -2, (0,), (0, 1), (2, 1), (0, 2), (-1, 0, 1), ()], ids=str
)
def test_axes(op, rng, axis):
    check(op, normal(rng, (4, 5, 6)), axis)


def test_scalar_and_empty_inputs(ck, op):
    assert check(ck.softmax, np.float32(3)) == 1
    assert np.isnan(check(op, np.array(inf)))
    for shape in [(0,), (0, 3), (3, 0), (2, 3, 0)]:
        for axis in (0, -1, None):
            assert check(op, np.ones(shape, np.float32), axis).shape == shape


@every_float
def test_non_finite_rows_at_every_length(op, dtype):
    for n in FEW_LENGTHS:
        check(op, special_rows(n, dtype))
        check(op, special_rows(n, dtype).T.copy(), 0)


@pytest.mark.parametrize("n", [4, 17, 70, 1025, 300_000])
def test_one_bad_value_makes_the_whole_row_nan(ck, n):
    for value, place in [(nan, 2), (nan, -1), (inf, -1)]:
        x = np.arange(n, dtype=np.float32) % 5
        x[place] = value
        assert np.isnan(check(ck.softmax, x)).all()


@pytest.mark.parametrize("n", [64, 4096, 300_000])
def test_a_long_start_of_minus_infinity(ck, n):
    x = np.append(np.full(n, -inf, np.float32), np.float32(0))
    assert_array_equal(check(ck.softmax, x), x == 0)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_equal_half_logits(ck, dtype):
    assert (check(ck.softmax, np.ones(512, dtype)) == 1 / 512).all()


@pytest.mark.parametrize(("dtype", "x"), [("u1", [1, 2]), ("i1", [126, 127]), ("?", [0, 1])])
def test_integers_compute_as_float64(ck, dtype, x):
    assert_allclose(check(ck.softmax, np.array(x, dtype)), [0.269, 0.731], rtol=1e-3)


def test_small_logarithms_are_kept(ck):
    assert_allclose(check(ck.log_softmax, np.float32([1e8, 1e8])), -np.log(2), rtol=1e-6)
    assert_allclose(check(ck.log_softmax, np.float32([0, -40])), [-4.248354e-18, -40], rtol=1e-5)
    assert_allclose(check(cykernels.logsumexp, [0.0, -40.0]), 4.248354255291589e-18, rtol=1e-13)


@pytest.mark.parametrize("n", [3, 40, 1025, 300_000])
def test_small_logarithms_are_kept_at_every_length(ck, rng, n):
    x = normal(rng, (2, n)) - 45
    x[0, 0] = x[1, -1] = 0
    for function in (ck.log_softmax, cykernels.logsumexp):
        check(function, x, 1)
        check(function, x.T.copy(), 0)


@every_float
def test_clip_comes_after_widening(ck, dtype):
    x = np.array([[inf, 0, 1], [-inf, -inf, -inf], [nan, 0, 1]], dtype)
    y = check(ck.softmax, x, clip=1e20).astype(float)
    assert_allclose(y, [[1, 0, 0], [1 / 3] * 3, [nan] * 3], rtol=1e-2)


def test_clip_then_scale_then_mask(ck):
    y = check(ck.softmax, [9.0, -9.0, 1.0], clip=2, scale=0.5, mask=[0.0, 5.0, 0.0])
    assert_allclose(y, np.exp([1, 4, 0.5]) / np.exp([1, 4, 0.5]).sum())


def test_scale_of_large_logits(op):
    # The maximum must cancel exactly, which a fused x * scale - max does not do.
    check(op, np.float32([[1e30, 0, 1e30], [-3e12, -1e13, -2e13]]), scale=0.3)


@every_float
@pytest.mark.parametrize("mask_type", [np.dtype(bool), *FLOATS], ids=str)
def test_masks_of_every_dtype(op, rng, dtype, mask_type):
    for shape in [(19, 5), (3, 67), (2, 2049), (2, 5, 19)]:
        keep = rng.random(shape) < 0.6
        mask = keep if mask_type == "?" else np.where(keep, normal(rng, shape), -inf)
        x = np.where(keep, normal(rng, shape), rng.choice([nan, inf, 1e4], shape))
        y = check(op, x.astype(dtype), 1, mask=mask.astype(mask_type), scale=0.7)
        assert_array_equal(y[~keep].astype(float), 0 if op.__name__ == "softmax" else -inf)


@pytest.mark.parametrize("shape", [(), (21,), (5, 1), (5, 21), (2, 1, 1, 21), (3, 1, 1)], ids=str)
@pytest.mark.parametrize("axis", [-1, 1, (1, 3), None], ids=str)
def test_masks_broadcast(op, rng, shape, axis):
    x = normal(rng, (2, 3, 5, 21))
    check(op, x, axis, mask=np.asarray(rng.random(shape) < 0.7))
    check(op, x, axis, mask=normal(rng, shape))


def test_any_nonzero_byte_of_a_bool_mask_is_true(op, rng):
    check(op, normal(rng, 70), mask=np.resize(np.uint8([0, 1, 2, 128, 255]), 70).view(bool))


@every_float
def test_non_finite_rows_under_options(op, rng, dtype):
    for n in FEW_LENGTHS[::2]:
        x, keep = special_rows(n, dtype), rng.random(n) < 0.7
        for options in ({"mask": keep}, {"mask": np.zeros(n)}, {"causal": True}, {"clip": 5}):
            check(op, x, **options)
        check(op, x.T.copy(), 0, mask=keep[:, None])


def test_a_row_with_nothing_left_is_zeros(ck):
    x, mask = [[1, nan], [-inf, 1], [-inf, -inf]], [[False, False], [True, False], [True, True]]
    assert_array_equal(check(ck.softmax, x, mask=mask), 0)
    assert_array_equal(check(ck.log_softmax, x, mask=mask), -inf)


def test_causal_aligns_to_the_last_query(ck):
    assert_allclose(
        check(ck.softmax, np.ones((2, 4)), causal=True), [[1 / 3] * 3 + [0], [0.25] * 4]
    )
    assert_allclose(check(ck.softmax, np.ones((3, 2)), causal=True), [[0, 0], [1, 0], [0.5, 0.5]])


@pytest.mark.parametrize(
    ("queries", "keys"), [(1, 9), (5, 5), (70, 70), (40, 7), (7, 130), (3, 8193), (1, 300_000)]
)
def test_causal_ignores_the_future(op, rng, queries, keys):
    seen = np.tri(queries, keys, keys - queries, dtype=bool)
    x = np.where(seen, normal(rng, (2 if keys < 9000 else 1, queries, keys)), nan)
    assert not np.isnan(check(op, x, causal=True, scale=0.125)).any()
    check(op, x.astype(np.float16), causal=True, mask=rng.random(keys) < 0.8)


@every_float
@pytest.mark.parametrize("result_type", FLOATS, ids=str)
def test_dtype_is_the_results_and_does_not_round_the_input(op, rng, dtype, result_type):
    for shape in [(19, 5), (3, 133), (2, 5, 19)]:
        check(op, (normal(rng, shape, float) + 100).astype(dtype), 1, dtype=result_type)


@every_float
def test_a_row_has_the_same_bits_alone_and_in_any_batch(rng, setting, dtype):
    for n in [*FEW_LENGTHS, 50257]:
        x = normal(rng, (37 if n < 200 else 4, n), dtype, 3)
        batch = cykernels.softmax(x)
        for rows in (0, -1, slice(1, 3), slice(1, None)):
            assert_same_bits(cykernels.softmax(x[rows]), batch[rows])


@every_float
@pytest.mark.parametrize("n", [64, 531, 4097, 9001])
def test_many_rows_some_of_them_not_finite(rng, dtype, n):
    x = normal(rng, (19 + 80_000 // n, n), dtype, 3)
    odd = special_rows(n, dtype)
    x[rng.choice(len(x), len(odd), replace=False)] = odd
    for function in (cykernels.softmax, cykernels.log_softmax):
        check(function, x)
        with Setting(TARGETS[0], 1, True, "skylake").applied():  # streamed, unless in place
            assert_same_bits(function(copy := x.copy(), out=copy), function(x))


@pytest.mark.parametrize(
    ("error", "options"),
    [
        *((ValueError, {"scale": value}) for value in (0, -1.0, inf, nan)),
        *((ValueError, {"clip": value}) for value in (0, -1.0, nan)),
        *((TypeError, {key: value}) for key in ("scale", "clip") for value in ("2", 1j)),
        *((TypeError, {"dtype": value}) for value in (np.int32, np.complex64, "nonsense")),
        *((ValueError, {"mask": np.ones(shape, bool)}) for shape in [(2,), (4, 2, 3)]),
        (TypeError, {"mask": np.ones(3, int)}),
        (ValueError, {"causal": True, "axis": 0}),
        (ValueError, {"causal": True, "axis": None}),
        (ValueError, {"axis": (1, -1)}),
    ],
    ids=str,
)
def test_bad_options(op, error, options):
    with raises(error, op.__name__, next(iter(options))):
        op(np.ones((2, 3), np.float32), **options)


@every_float
def test_logsumexp_at_every_shape(rng, dtype):
    for shape in shapes():
        check(cykernels.logsumexp, normal(rng, shape, dtype, 3), 1)
    for n in FEW_LENGTHS:
        check(cykernels.logsumexp, special_rows(n, dtype), 1)
        check(cykernels.logsumexp, special_rows(n, dtype).T.copy(), 0)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (2, 1), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 4, 0)])
def test_logsumexp_shapes(rng, shape, axis, keepdims):
    x = normal(rng, shape)
    y = check(cykernels.logsumexp, x, axis, keepdims=keepdims)
    assert y.shape == x.sum(axis, keepdims=keepdims).shape


@pytest.mark.parametrize(
    ("x", "result"),
    [([], -inf), ([-inf, -inf], -inf), ([inf, 1, inf, -inf], inf), ([inf, nan], nan), (3.0, 3)],
)
def test_logsumexp_limits(x, result):
    assert_array_equal(check(cykernels.logsumexp, x), result)


def test_the_reference_does_not_drift_down_a_long_column():
    x = np.full((4097, 2), -2.5)
    x[0] = 0
    total = 1 + 4096 * np.exp(-2.5)
    assert_allclose(reference.softmax(x, 0)[0], 1 / total, rtol=1e-15)
    assert_allclose(reference.logsumexp(x, 0), np.log(total), rtol=1e-15)
    check(cykernels.softmax, x, 0)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
class TestGradients:
    @every_float
    def test_every_shape(self, name, rng, dtype):
        for shape in list(shapes())[:: 1 if dtype == np.float32 else 3]:
            y = getattr(reference, name)(normal(rng, shape), 1, dtype=dtype)
            check(getattr(cykernels, f"{name}_grad"), normal(rng, shape, dtype), y, 1, scale=0.5)

    @pytest.mark.parametrize("shape", [(19, 5), (3, 133), (2, 5, 19)])
    def test_grad_is_ignored_at_dropped_places(self, name, rng, shape):
        keep = rng.random(shape) < 0.6
        y = getattr(reference, name)(normal(rng, shape), 1, mask=keep, dtype=np.float32)
        grad = np.where(keep, normal(rng, shape), np.float32(nan))
        x_grad = check(getattr(cykernels, f"{name}_grad"), grad, y, 1)
        assert np.isfinite(x_grad).all()
        assert_array_equal(x_grad[~keep], 0)

    def test_bad_arguments(self, name):
        function = getattr(cykernels, f"{name}_grad")
        with raises(ValueError, f"{name}_grad", "grad"):
            function(np.ones(3), np.ones((2, 3)))
        with raises(ValueError, f"{name}_grad", "scale"):
            function(np.ones(3), np.ones(3), scale=0)
