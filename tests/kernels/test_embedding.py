"""embedding, lookup_table, lookup_table_v2 and LoDTensor."""

import numpy as np
import pytest
from arrays import FLOATS, INTEGERS, LAYOUTS, MOVABLE, WIDTHS, noise, normal
from harness import assert_same_bits, check, raises
from numpy.testing import assert_array_equal

from cykernels import LoDTensor, embedding, quantize

TABLE = np.arange(1, 16, dtype=np.float32).reshape(5, 3)
ZEROS = [0, 0, 0]
LOD = [[0, 2, 3], [0, 3, 5, 9]]


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_rows_of_every_width_are_copied_bit_for_bit(ck, rng, dtype):
    for width in WIDTHS if dtype.itemsize in (1, 4) else WIDTHS[::5]:
        check(ck.embedding, rng.integers(0, 9, (3, 7)), noise(rng, (9, width), dtype), 4)


@pytest.mark.parametrize("width", [1, 2, 16, 33])
def test_any_number_of_ids(ck, rng, width):
    weight = noise(rng, (1000, width), np.float32)
    for count in (*range(40), 63, 64, 65, 1025, 50257):
        check(ck.embedding, rng.integers(0, 1000, count, np.int32), weight)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_ids_of_every_dtype_reach_their_largest_row(ck, rng, dtype):
    last = min(np.iinfo(dtype).max, 70_000)
    weight = noise(rng, (last + 1, 3), np.float32)
    ids = np.array([min(150, last), last, 0], dtype)
    assert check(ck.embedding, ids, weight).tobytes() == weight[ids.tolist()].tobytes()


@pytest.mark.parametrize(("shape", "width"), [((), 3), ((0,), 3), ((2, 0, 4), 3), ((2, 3), 0)])
def test_scalar_and_empty_shapes(ck, shape, width):
    assert check(ck.embedding, np.ones(shape, int), TABLE[:, :width]).shape == (*shape, width)


def test_empty_list_and_empty_table(ck):
    assert check(ck.embedding, [], TABLE).shape == (0, 3)
    assert check(ck.embedding, [], TABLE[:0]).shape == (0, 3)
    with raises(IndexError, "embedding", "[0, 0)"):
        ck.embedding([0], TABLE[:0])


@pytest.mark.parametrize(("padding_idx", "row"), [(0, 0), (4, 4), (-1, 4), (-5, 0)])
def test_padding_row_is_zeros(ck, padding_idx, row):
    assert_array_equal(check(ck.embedding, [row, 2], TABLE, padding_idx), [ZEROS, TABLE[2]])


@pytest.mark.parametrize("padding_idx", [5, -6, 2**64])
def test_padding_idx_outside_the_table(ck, padding_idx):
    with raises(ValueError, "embedding", "padding_idx", str(padding_idx)):
        ck.embedding([0], TABLE, padding_idx)


def test_bad_id_message(ck):
    with pytest.raises(IndexError) as caught:
        ck.embedding(np.array([[0, 1, 2], [3, 4, 7]]), TABLE)
    assert str(caught.value) == "embedding: ids[1, 2] is 7, outside the valid range [0, 5)"


def test_negative_id_is_not_the_negative_padding_idx(ck):
    with raises(IndexError, "embedding", "is -1"):
        ck.embedding([-1], TABLE, -1)


def test_ids_are_checked_when_rows_are_empty(ck):
    with raises(IndexError, "embedding", "is 5"):
        ck.embedding([5], TABLE[:, :0])


@pytest.mark.parametrize("row", [(), (1, 1), (2, 3), (4, 1, 5), (2, 0)])
@pytest.mark.parametrize("layout", [np.copy, *LAYOUTS])
def test_table_of_any_rank(rng, row, layout):
    weight = layout(normal(rng, (9, *row)))
    for ids in (3, rng.integers(0, 9, (2, 20))):
        assert_array_equal(check(embedding, ids, weight), weight.take(ids, 0))
        check(embedding, ids, weight, 3, dtype=np.float64)
    with raises(IndexError, "embedding", "ids[1] is 9"):
        embedding([0, 9], weight)


def test_table_must_have_rows():
    with raises(ValueError, "embedding", "weight has shape ()"):
        embedding([0], np.zeros(()))
    with raises(IndexError, "embedding", "[0, 0)"):
        embedding([0], np.zeros((0, 2, 2)))


@pytest.mark.parametrize("stored", FLOATS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.filterwarnings("ignore:.*encountered in cast")
def test_dtype_converts_as_astype_does(rng, stored, dtype):
    for width in (1, 7, 64, 300):
        weight = noise(rng, (40, width), stored)
        weight[:4] = np.array([[-0.0], [np.inf], [-np.inf], [np.nan]])
        rows = check(embedding, np.arange(40), weight, dtype=dtype)
        assert_same_bits(rows, weight.astype(dtype))


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dtype_converts_a_quantized_table(rng, bits, dtype):
    table = quantize(normal(rng, (9, 38)), bits)
    check(embedding, np.arange(9), table, 3, dtype=dtype)
    assert_same_bits(embedding(np.arange(9), table, dtype=dtype), table.dequantize().astype(dtype))


def test_dtype_is_for_floats():
    with raises(TypeError, "embedding", "weight has dtype int64", "float32"):
        embedding([0], [[1, 2]], dtype=np.float32)
    with raises(TypeError, "embedding", "dtype", "float32"):
        embedding([0], TABLE, dtype=np.int32)


@pytest.mark.parametrize("name", ["lookup_table", "lookup_table_v2"])
@pytest.mark.parametrize("shape", [(), (5,), (5, 3, 1)])
def test_paddles_table_must_be_a_matrix(ck, name, shape):
    with raises(ValueError, name, "weight"):
        getattr(ck, name)([[0]], np.zeros(shape))


def test_v1_replaces_the_last_dimension_and_v2_appends(ck):
    ids = np.array([[1], [4]])
    assert check(ck.lookup_table, ids, TABLE).shape == (2, 3)
    assert check(ck.lookup_table, ids[0], TABLE).shape == (3,)
    assert check(ck.lookup_table_v2, ids, TABLE).shape == (2, 1, 3)


@pytest.mark.parametrize("shape", [(), (3,), (3, 2), (1, 0)])
def test_v1_needs_a_last_dimension_of_one(ck, shape):
    with raises(ValueError, "lookup_table", "ids"):
        ck.lookup_table(np.zeros(shape, int), TABLE)


@pytest.mark.parametrize("name", ["lookup_table", "lookup_table_v2"])
class TestPaddleConventions:
    @pytest.mark.parametrize("padding_idx", [-1, None])
    def test_no_padding(self, ck, name, padding_idx):
        assert_array_equal(check(getattr(ck, name), [[4]], TABLE, padding_idx).ravel(), TABLE[4])
        with raises(IndexError, name, "is -1"):
            getattr(ck, name)([[-1]], TABLE, padding_idx)

    @pytest.mark.parametrize("padding_idx", [0, -2, -100, 5, 2**40, -(2**63)])
    def test_padding_is_compared_as_it_stands(self, ck, name, padding_idx):
        rows = check(getattr(ck, name), [[padding_idx], [3]], TABLE, padding_idx)
        assert_array_equal(rows.reshape(2, 3), [ZEROS, TABLE[3]])

    @pytest.mark.parametrize(
        ("dtype", "value", "padding_idx"),
        [("u1", 156, -100), ("i4", 7, 2**32 + 7), ("u4", 2**32 - 2, -2), ("u8", 2**64 - 2, -2)],
    )
    def test_padding_does_not_wrap_to_an_id(self, ck, name, dtype, value, padding_idx):
        with raises(IndexError, name, f"is {value}"):
            getattr(ck, name)(np.array([[value]], dtype), TABLE, padding_idx)

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_whole_float_ids(self, ck, name, dtype):
        rows = check(getattr(ck, name), np.array([[4], [-0.0], [-100]], dtype), TABLE, -100)
        assert_array_equal(rows.reshape(3, 3), [TABLE[4], TABLE[0], ZEROS])

    @pytest.mark.parametrize("value", [1.5, -0.5, np.nan, np.inf, -np.inf])
    def test_other_float_ids(self, ck, name, value):
        with raises(ValueError, name, "ids", str(value)):
            getattr(ck, name)(np.array([[0], [value]], np.float32), TABLE)

    @pytest.mark.parametrize("value", [5.0, -1.0, 2.0**32, 2.0**63, 1e30])
    def test_whole_float_ids_outside_the_table(self, ck, name, value):
        with raises(IndexError, name, "ids[0, 0]"):
            getattr(ck, name)(np.array([[value]]), TABLE)

    @pytest.mark.parametrize("lod", [LOD, LOD[1:], [[0, 0, 9, 9]], []])
    def test_lod_passes_through(self, ck, name, lod):
        ids = np.arange(9).reshape(9, 1) % 5
        result = getattr(ck, name)(LoDTensor(ids, lod), TABLE)
        assert isinstance(result, LoDTensor)
        assert result.lod == lod
        assert_array_equal(result.data, getattr(ck, name)(ids, TABLE), strict=True)


@pytest.mark.parametrize(
    "lod",
    [
        [[]],
        [[0]],
        [[1, 9]],
        [[0, 8]],
        [[0, 10]],
        [[0, 5, 3, 9]],
        [[0, -1, 9]],
        [[0, 2], [0, 3, 5, 9]],
        [[0, 4], [0, 3, 5, 9]],
        [[0, 9], [0, 3, 5, 9]],
    ],
    ids=str,
)
def test_bad_lod(lod):
    with raises(ValueError, "LoDTensor", "lod"):
        LoDTensor(np.zeros((9, 1), int), lod)


def test_lod_does_not_follow_the_callers_list():
    lod = [[0, 1, 2]]
    tensor = LoDTensor(np.zeros((2, 1), int), lod)
    lod[0][1] = 99
    assert tensor.lod == [[0, 1, 2]]
