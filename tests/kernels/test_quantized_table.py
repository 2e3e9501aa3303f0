"""QuantizedTable itself: naming a format, taking rows, saving and pickling."""

import copy
import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from arrays import BLOCK_FORMATS, fortran, normal
from cases import rebuilt
from harness import raises
from numpy.testing import assert_array_equal

from cykernels import QuantizedTable, quantize

DATA = Path(__file__).parents[1] / "data"

every_format = pytest.mark.parametrize("format", ["rowwise8", "rowwise4", *BLOCK_FORMATS])


def assert_same_table(got, want):
    assert (type(got), got.format, got.shape) == (QuantizedTable, want.format, want.shape)
    assert_array_equal(got.data, want.data, strict=True)


def test_bits_are_short_for_a_row_wise_format():
    weight = np.eye(32)
    tables = [quantize(weight), quantize(weight, 4), quantize(weight, format="rowwise4")]
    assert [(t.format, t.bits) for t in tables] == [("rowwise8", 8), *[("rowwise4", 4)] * 2]


def test_a_block_format_cannot_be_mistaken_for_a_row_wise_one():
    table = quantize(np.eye(32), format="Q4_0")
    with raises(ValueError, "QuantizedTable", "bits or format"):
        QuantizedTable(table.data, table.bits)


@pytest.mark.parametrize("function", [quantize, QuantizedTable])
@pytest.mark.parametrize(
    ("error", "word", "options"),
    [
        (ValueError, "both", {"bits": 8, "format": "Q8_0"}),
        (ValueError, "Q4_K", {"format": "Q2_K"}),
        (ValueError, "view(ml_dtypes.bfloat16)", {"format": "BF16"}),
        (ValueError, "format", {"bits": 6}),
        (TypeError, "Q4_K", {"format": 12}),
        (TypeError, "format='Q8_0'", {"bits": "Q8_0"}),
    ],
    ids=str,
)
def test_bad_formats(function, error, word, options):
    with raises(error, function.__name__, word):
        function(np.zeros((2, 544), np.uint8), **options)


@every_format
@pytest.mark.parametrize("rows", [slice(2, 5), slice(None, None, -2), slice(9, None)], ids=str)
def test_a_slice_is_a_table_on_the_same_bytes(rng, format, rows):
    table = quantize(normal(rng, (7, 256)), format=format)
    part = table[rows]
    assert (len(table), len(part), part.format) == (7, len(range(7)[rows]), format)
    assert np.shares_memory(part.data, table.data) == bool(len(part))
    assert_array_equal(part.dequantize(), table.dequantize()[rows], strict=True)


@pytest.mark.parametrize("format", ["rowwise4", "Q6_K"])
@pytest.mark.parametrize("ids", [[6, 0, 6], [], np.uint8([3]), np.arange(7) > 4], ids=str)
def test_ids_give_a_table_of_their_rows(rng, format, ids):
    table = quantize(normal(rng, (7, 256)), format=format)
    assert_array_equal(table[ids].dequantize(), table.dequantize()[ids], strict=True)
    for bad in (7, -1):
        with raises(IndexError, "QuantizedTable", str(bad)):
            table[[bad]]


@pytest.mark.parametrize("index", [0, (0, 1), [[0]], [0.5], (slice(None), slice(2))], ids=str)
def test_only_rows_can_be_taken(index):
    with raises(TypeError, "QuantizedTable", "slice of the rows"):
        quantize(np.eye(4))[index]


@every_format
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_save_and_load(rng, tmp_path, format, mmap_mode):
    whole = quantize(normal(rng, (7, 256)), format=format)
    for number, table in enumerate([whole, whole[::-2], whole[:0], rebuilt(whole, fortran)]):
        table.save(tmp_path / f"{number}.npy")
        loaded = QuantizedTable.load(tmp_path / f"{number}.npy", mmap_mode)
        assert_same_table(loaded, table)
        assert loaded.data.flags.writeable == (mmap_mode is None)


def test_save_and_load_an_open_file():
    table, file = quantize(np.eye(32), format="Q5_0"), io.BytesIO()
    table.save(file)
    file.seek(0)
    assert_same_table(QuantizedTable.load(file), table)


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be replaced")
def test_saving_over_a_mapped_file_loses_nothing(rng, tmp_path):
    table, path = quantize(normal(rng, (500, 32)), format="Q8_0"), tmp_path / "table.npy"
    table.save(tmp_path / "table")
    path.chmod(0o600)
    mapped = QuantizedTable.load(path, "r")
    mapped[:5].save(path)
    assert_same_table(mapped, table)
    assert_same_table(QuantizedTable.load(path), table[:5])
    assert (list(tmp_path.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o600)


def test_loading_cannot_erase_a_file(tmp_path):
    quantize(np.eye(4)).save(tmp_path / "table.npy")
    with raises(ValueError, "QuantizedTable.load", "mmap_mode"):
        QuantizedTable.load(tmp_path / "table.npy", "w+")


def test_a_file_of_another_kind(tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + bytes(20))
    with raises(ValueError, "QuantizedTable.load", "model.gguf", "GGUFReader"):
        QuantizedTable.load(tmp_path / "model.gguf")


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_a_file_cut_short_anywhere(tmp_path, mmap_mode):
    quantize(np.eye(4)).save(whole := io.BytesIO())
    for start in (b"PK\x03\x04", *(whole.getvalue()[:end] for end in range(whole.tell()))):
        (tmp_path / "table.npy").write_bytes(start)
        with raises(ValueError, "QuantizedTable.load", "whole .npy" if start else "is empty"):
            QuantizedTable.load(tmp_path / "table.npy", mmap_mode)


def test_an_open_file_cannot_be_mapped():
    with open(DATA / "saved_Q4_0.npy", "rb") as file:
        for each in (file, io.BytesIO()):
            with raises(ValueError, "QuantizedTable.load", "open file", "path"):
                QuantizedTable.load(each, "r")


def test_a_failed_save_names_the_callers_file(tmp_path):
    (tmp_path / "folder.npy").mkdir()
    for name, error in [("missing/table.npy", FileNotFoundError), ("folder.npy", OSError)]:
        with pytest.raises(error) as caught:
            quantize(np.eye(4)).save(tmp_path / name)
        assert Path(caught.value.filename) == (tmp_path / name).resolve()


@pytest.mark.parametrize("call", [np.asarray, np.mean, lambda t: np.concatenate([t, t])])
def test_numpy_is_told_how_to_read_a_table(call):
    with raises(TypeError, "QuantizedTable", "dequantize()", ".data"):
        call(quantize(np.eye(4)))


def test_a_stack_of_tables():
    with raises(ValueError, "QuantizedTable", "(3, 2, 34)", "data[0]"):
        QuantizedTable(np.zeros((3, 2, 34), np.uint8), format="Q8_0")


def test_a_file_that_names_no_format():
    with raises(ValueError, "QuantizedTable.load", "table_8bit.npy", "numpy.load"):
        QuantizedTable.load(DATA / "table_8bit.npy")


def test_a_saved_table_still_opens():
    table = QuantizedTable.load(DATA / "saved_Q4_0.npy")
    assert table.format == "Q4_0"
    assert_array_equal(table.dequantize(), np.arange(64).reshape(2, 32) % 16 - 8)


@every_format
def test_pickles_and_copies(rng, format):
    table = quantize(normal(rng, (3, 256)), format=format)
    assert_same_table(pickle.loads(pickle.dumps(table)), table)
    assert_same_table(copy.deepcopy(table), table)


def test_the_first_pickles_still_open():
    class FirstVersion:
        def __reduce__(self):
            return QuantizedTable, (table.data, 4)

    table = quantize(np.eye(4), 4)
    assert pickle.dumps(table) == pickle.dumps(FirstVersion())
    assert_same_table(pickle.loads(pickle.dumps(FirstVersion())), table)
