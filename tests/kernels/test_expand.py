"""expand, expand_as, expand_as_v2 and their gradient."""

import itertools

import numpy as np
import pytest
from arrays import FLOATS, LENGTHS, MOVABLE, noise, normal
from harness import check, raises
from numpy.testing import assert_array_equal

import cykernels

TARGET = (3, 5, 2, 19)
SOURCES = list(itertools.product(*[(1, size) for size in TARGET]))


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_every_pattern_of_stretched_dimensions_bit_for_bit(ck, rng, dtype):
    for source in SOURCES:
        check(ck.expand, noise(rng, source, dtype), (2, *TARGET))


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "c16", "S3"])
def test_fills_and_repeats_of_every_length(ck, rng, dtype):
    for n in LENGTHS[:-1] if dtype in ("i1", "f4") else LENGTHS[:-1:4]:
        check(ck.expand, noise(rng, (3, 1), dtype), (3, n))
        check(ck.expand, noise(rng, (n,), dtype), (3, n))
        check(ck.expand, noise(rng, (3,), dtype), (n, 3))


@pytest.mark.parametrize(
    ("source", "shape", "result"),
    [
        ((), (), ()),
        ((), (2, 3), (2, 3)),
        ((2, 1), (-1, 4), (2, 4)),
        ((2, 1), [3, -1, -1], (3, 2, 1)),
        ((2, 1), (2, 0), (2, 0)),
        ((0,), (3, -1), (3, 0)),
        ((2,), (0, 2), (0, 2)),
        ((2, 1) * 5, (2,) * 12, (2,) * 12),
    ],
)
def test_result_shape(ck, rng, source, shape, result):
    assert check(ck.expand, normal(rng, source), shape).shape == result


def test_expand_as_reads_only_the_shape():
    class Shaped:
        shape = (2, 3)

        def __array__(self, *args, **kwargs):
            raise AssertionError("the values were read")

    for y in (Shaped(), np.empty((2, 3), object), [[0] * 3] * 2):
        assert_array_equal(cykernels.expand_as([1, 2, 3], y), [[1, 2, 3]] * 2)


@pytest.mark.parametrize("name", ["expand", "expand_as", "expand_as_v2"])
def test_mismatch_names_the_dimension_and_both_sizes(ck, name):
    target = np.zeros if name == "expand_as" else tuple
    with raises(ValueError, name, "dimension 1", "7", "9"):
        getattr(ck, name)(np.ones((2, 7)), target((2, 9)))
    with raises(ValueError, name):
        getattr(ck, name)(np.ones((1, 7)), target((7,)))


@pytest.mark.parametrize("shape", [(-1, 3), (-2,), (1,), (0,), (1,) * 70 + (3,)])
def test_bad_shape(ck, shape):
    with raises(ValueError, "expand"):
        ck.expand(np.ones(3), shape)


@pytest.mark.parametrize(
    ("source", "target"), [((), (2,)), ((1,), (1,) * 7), ((1,), (0,)), ((3,), (-1,))]
)
def test_v2_refuses_what_only_expand_takes(ck, source, target):
    check(ck.expand, np.ones(source), target)
    with raises(ValueError, "expand_as_v2"):
        ck.expand_as_v2(np.ones(source), target)


def test_v2_takes_rank_six(ck):
    assert check(ck.expand_as_v2, np.arange(3), (2, 1, 2, 1, 2, 3)).ndim == 6


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_grad_of_every_pattern_and_length(rng, dtype):
    for source in [*SOURCES, (), (19,)]:
        check(cykernels.expand_grad, normal(rng, (2, *TARGET), dtype), source)
    for n in LENGTHS[::3]:
        check(cykernels.expand_grad, normal(rng, (3, n), dtype), (3, 1))
        check(cykernels.expand_grad, normal(rng, (3, n), dtype), (n,))
        check(cykernels.expand_grad, normal(rng, (n, 3), dtype), (3,))


def test_grad_of_a_dimension_stretched_to_nothing_is_zero():
    assert_array_equal(check(cykernels.expand_grad, np.ones((2, 0)), (2, 1)), [[0], [0]])


@pytest.mark.parametrize("shape", [(2,), (3, 3), (1, 2, 3), (-2, 3)])
def test_grad_refuses_a_shape_that_does_not_expand_to_it(shape):
    with raises(ValueError, "expand_grad"):
        cykernels.expand_grad(np.ones((2, 3)), shape)


@pytest.mark.parametrize("name", ["expand", "expand_as_v2", "expand_grad"])
@pytest.mark.parametrize("shape", [{3, 2}, {}, {2: 0, 3: 0}, "", b"\2\3"], ids=repr)
def test_a_shape_is_no_set_mapping_or_text(name, shape):
    with raises(TypeError, name, "shape", "a sequence of integers"):
        getattr(cykernels, name)(np.ones((2, 3)), shape)
