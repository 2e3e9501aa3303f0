"""SearchIndex.save and SearchIndex.load."""

import gc
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from arrays import normal
from harness import TARGETS, Setting, assert_same, python, raises
from numpy.testing import assert_array_equal

import cykernels as ck
from cykernels._inputs.owners import is_mapped_read_only
from cykernels._runtime.dispatch import current_screen

DATA = Path(__file__).parents[1] / "data"
every_mode = pytest.mark.parametrize("mmap_mode", [None, "r"])
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def sample_rows():
    """The stored samples hold all of these but the last, under the ids 0, 3, 6 and so on."""
    return (np.arange(71 * 16).reshape(71, 16) ** 2 % 251 - 125).astype(np.float16)


def read_records(path):
    """As the book says that one can."""
    with open(path, "rb") as file:
        header, records = json.loads(np.load(file).item()), {}
        for name in header["records"]:
            file.seek(-file.tell() % 64, 1)
            records[name] = np.load(file)
    return header, records


def write_records(path, header, records):
    with open(path, "wb") as file:
        for array in np.array(json.dumps(header).encode()), *records.values():
            file.write(bytes(-file.tell() % 64))
            np.save(file, array)


@pytest.fixture
def saved(rng, tmp_path):
    index = ck.SearchIndex(normal(rng, (700, 16)), "euclidean")
    index.partition(20, queries=normal(rng, (30, 16)))
    index.save(tmp_path / "index")
    return tmp_path / "index"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("form", ["copied", "mapped", "pickled"])
def test_the_stored_samples_open_on_every_target(target, form):
    with Setting(target, 1, True).applied():
        if form == "pickled":
            index = pickle.loads((DATA / "index.pickle").read_bytes())
        else:
            index = ck.SearchIndex.load(DATA / "index_1.bin", "r" if form == "mapped" else None)
        rows = sample_rows()
        values, found = ck.search(rows, rows[:70], 3, metric="euclidean")
        assert_same(index.search(rows, 3), (values, 3 * found))
        assert len(index._latest.snapshot.partitioned.partitions.centres) == 4
        assert_array_equal(index.add(rows[:1]), [211])


@every_mode
def test_a_load_reads_no_row_to_encode_it(saved, mmap_mode, monkeypatch):
    monkeypatch.setattr("cykernels._index.encoded.encode", None)
    snapshot = ck.SearchIndex.load(saved, mmap_mode)._latest.snapshot
    arrays = snapshot.rows.arrays
    if current_screen():
        arrays = (
            arrays + snapshot.encoded.panels.arrays + snapshot.partitioned.encoded.panels.arrays
        )
    assert {is_mapped_read_only(array) for array in arrays} == {mmap_mode == "r"}


@needs_posix
def test_a_mapped_index_changes_in_memory_and_may_replace_its_file(saved):
    before, index = saved.read_bytes(), ck.SearchIndex.load(saved, "r")
    other = ck.SearchIndex.load(saved, "r")
    want = other.search(np.ones(16), 700)
    index.remove([1])
    index.add(np.ones((100, 16)))
    assert is_mapped_read_only(index._latest.snapshot.rows.arrays[0])
    assert saved.read_bytes() == before
    index.save(saved)
    assert_same(other.search(np.ones(16), 700), want)
    assert len(ck.SearchIndex.load(saved)) == 799
    assert [path.name for path in saved.parent.iterdir()] == ["index"]


def test_nothing_of_a_removed_row_is_saved(rng, tmp_path):
    table = normal(rng, (200, 16))
    index, fresh = ck.SearchIndex(table), ck.SearchIndex(table[1:], ids=range(1, 200))
    index.remove([0])
    index.save(tmp_path / "changed")
    fresh.save(tmp_path / "fresh")
    assert (tmp_path / "changed").read_bytes() == (tmp_path / "fresh").read_bytes()
    assert pickle.dumps(index) == pickle.dumps(fresh)


@pytest.mark.parametrize("table", [np.ones((3, 0)), np.ones((0, 5), bool), np.eye(70, dtype="u2")])
@every_mode
def test_odd_tables(tmp_path, table, mmap_mode):
    ck.SearchIndex(table).save(tmp_path / "index")
    index = ck.SearchIndex.load(tmp_path / "index", mmap_mode)
    index.add(table)
    assert_same([index[index.ids]], [np.vstack([table, table])])


@pytest.mark.process
@needs_posix
def test_a_process_that_is_killed_leaves_the_old_index_or_the_new(tmp_path):
    printed = python(f"""
        import os, signal, time, numpy as np, cykernels as ck
        path, rng = {str(tmp_path / "index")!r}, np.random.default_rng(0)
        both = [ck.SearchIndex(np.full((2000 + n, 64), n, "f4")) for n in (1, 2)]
        both[0].save(path)
        for _ in range(40):
            if (child := os.fork()) == 0:
                while True:
                    both[0].save(path), both[1].save(path)
            time.sleep(rng.uniform(0, 0.02))
            os.kill(child, signal.SIGKILL), os.wait()
            index = ck.SearchIndex.load(path)
            assert (index[index.ids] == len(index) - 2000).all()
        print(len(os.listdir(os.path.dirname(path))) > 1)  # Some were killed in the act.
    """)
    assert printed == "True"


@pytest.mark.process
@needs_posix
def test_a_full_disk_leaves_the_old_index(saved):
    before = saved.read_bytes()
    printed = python(f"""
        import resource, numpy as np, cykernels as ck
        for limit in 10, 5000, 100_000:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
            try:
                ck.SearchIndex(np.ones((1000, 16))).save({str(saved)!r})
            except OSError as error:
                print(error.filename)
    """)
    assert printed.split() == [str(saved)] * 3
    assert saved.read_bytes() == before
    assert len(list(saved.parent.iterdir())) == 1


@every_mode
def test_a_short_file_is_refused(rng, saved, mmap_mode):
    whole = saved.read_bytes()
    for size in [0, 1, 64, 128, len(whole) - 1, *rng.integers(0, len(whole), 40)]:
        (short := saved.with_name(f"short {size}")).write_bytes(whole[:size])
        with raises(ValueError, "SearchIndex.load", "not a whole saved index"):
            ck.SearchIndex.load(short, mmap_mode)


def test_a_foreign_file_is_refused(tmp_path):
    arrays = np.eye(3), np.array(b"[1]"), np.array(b"[" * 50_000), np.array([{}])
    for number, array in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", array)
    for path in DATA / "index.pickle", DATA / "state_SGD.npz", *tmp_path.iterdir():
        with raises(ValueError, "SearchIndex.load", path.name):
            ck.SearchIndex.load(path)


def test_a_later_version_says_so(saved):
    header, records = read_records(saved)
    write_records(saved, header | {"version": 2}, records)
    with raises(ValueError, "SearchIndex.load", "version 2", "upgrade"):
        ck.SearchIndex.load(saved)


def use_unless_refused(path, mmap_mode):
    """Returns whether it was refused."""
    try:
        index = ck.SearchIndex.load(path, mmap_mode)
    except ValueError as error:
        return str(error).startswith("SearchIndex.load: ")
    x = np.ones((3, index[[]].shape[1]))
    for _ in range(2):
        index.search(x, 3, recall=0.3), index.search(x, 3, exclude=[1, 10**9])
        index.remove(index.ids[:200]), index.add(x, [1, 2, 3])
    return False


@every_mode
def test_no_altered_byte_crashes(rng, saved, mmap_mode):
    whole, n_refused = np.fromfile(saved, np.uint8), 0
    starts = np.flatnonzero((whole[:-1] == 0x93) & (whole[1:] == ord("N")))
    for number in range(150):
        altered = whole.copy()
        if number % 3:  # In a header.
            altered[rng.choice(starts) + rng.integers(0, 90)] = rng.choice(list(b"019-OVf,()\xff"))
        else:
            altered[rng.integers(500, len(whole), 1 << number % 8)] ^= 1 << number // 3 % 8
        altered.tofile(path := saved.with_name(str(number)))
        n_refused += use_unless_refused(path, mmap_mode)
        path.unlink()
    assert 30 < n_refused < 150


def test_no_record_of_another_shape_or_type_crashes(saved):
    header, records = read_records(saved)
    changes = [np.ravel, np.ones_like, np.negative, lambda a: a[1:], lambda a: a[..., :1]]
    changes += [lambda a: a[:0], lambda a: a.astype("i2"), lambda a: a.astype("f8"), np.sum]
    n_refused = 0
    for name in records:
        for change in changes:
            with np.errstate(all="ignore"):
                write_records(saved, header, records | {name: change(records[name])})
            n_refused += use_unless_refused(saved, None)
    for key in header:
        for value in None, -1, "Q8_0", [], {}, 2**70:
            write_records(saved, header | {key: value}, records)
            n_refused += use_unless_refused(saved, None)
    assert n_refused > 60


def test_bad_arguments(saved):
    with raises(ValueError, "SearchIndex.load", "mmap_mode"):
        ck.SearchIndex.load(saved, "r+")
    with raises(TypeError, "SearchIndex.save", "path"):
        ck.SearchIndex(np.eye(2)).save(1)
    with pytest.raises(FileNotFoundError, match="missing"):
        ck.SearchIndex(np.eye(2)).save(saved.parent / "missing/index")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@every_mode
def test_a_refused_file_is_not_left_mapped(saved, mmap_mode):
    """Windows could then neither replace nor delete it."""
    (short := saved.with_name("short")).write_bytes(saved.read_bytes()[:-1])
    gc.disable()
    try:
        assert use_unless_refused(short, mmap_mode)
        assert str(short) not in Path("/proc/self/maps").read_text()
    finally:
        gc.enable()
