"""Updates, steps, checkpoints and forks from several threads."""

import contextlib
import copy
import io
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import Tensor
from harness import python
from numpy.testing import assert_array_equal

import cykernels as ck
from cykernels._updates.locks import lock_array

IDS, ONES = np.arange(2000), np.ones((2000, 8))


@pytest.fixture(autouse=True)
def _frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def at_once(calls, repeats=40):
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda call: [call() for _ in range(repeats)], calls))
    return repeats * len(calls)


def adders(table):
    """Each adds 1 to every element."""
    ones, sgd = np.ones((len(IDS), *table.shape[1:])), ck.optim.SGD(table, 1)
    many = np.tile(IDS, 8)  # In a narrow table, these are accumulated and not grouped.
    return [
        lambda: ck.embedding_update(table, ones, IDS, scale=1),
        lambda: ck.embedding_update(table, ones[many], many, scale=1 / 8),
        lambda: sgd.step(-ones),
        lambda: sgd.step(-ones, IDS),
    ]


@pytest.mark.parametrize("shape", [(2000, 2), (2000, 64), (2000, 3, 4)])
def test_every_update_counts_through_any_view(shape):
    table = np.zeros(shape, order="F" if len(shape) == 3 else "C")
    views = [table, table[::-1], table[:, ::-1], Tensor(table)]
    assert_array_equal(table, at_once([call for view in views for call in adders(view)], 10))


def test_bags_count_too():
    table = np.zeros((2000, 8))
    sgd = ck.optim.SGD(table, 1)
    calls = [
        lambda: ck.embedding_bag_update(table, ONES, IDS[:, None], scale=1),
        lambda: sgd.bag_step(-ONES, IDS[:, None]),
    ]
    assert_array_equal(table, at_once(2 * calls))


@pytest.mark.parametrize("form", [np.asarray, Tensor])
def test_two_maps_of_one_file(tmp_path, form):
    np.save(tmp_path / "table.npy", np.zeros((2000, 64)))
    first, second = (np.load(tmp_path / "table.npy", "r+") for _ in range(2))
    assert_array_equal(first, at_once(adders(form(first)) + adders(form(second)), 20))


def test_other_rows_need_not_wait():
    table = np.zeros((4, 1))
    with ThreadPoolExecutor(2) as pool, lock_array(table[:2]):
        held, free = (
            pool.submit(ck.embedding_update, rows, [[1]], [0], scale=1)
            for rows in (table[1:3], table[3:])
        )
        free.result(timeout=60)
        assert (held.done(), table[1, 0]) == (False, 0)
    assert_array_equal(table[:, 0], [0, 1, 0, 1])


def test_a_nested_lock_passes_those_that_wait_for_its_thread():
    """As when a signal handler saves a checkpoint."""
    optimizer = ck.optim.SGD(np.zeros((1, 1)), 1)
    with ThreadPoolExecutor(1) as pool, lock_array(optimizer.weight):
        waiting = pool.submit(ck.embedding_update, optimizer.weight, [[1]], [0], scale=1)
        with pytest.raises(TimeoutError):
            waiting.result(timeout=0.05)
        assert copy.deepcopy(optimizer).weight == 0
    assert optimizer.weight == 1


@contextlib.contextmanager
def stepping(optimizer):
    """Each step makes the weights and the sums of Adagrad with a huge eps 1 larger."""
    done, grad = threading.Event(), -np.ones(optimizer.weight.shape)

    def step():
        while not done.is_set():
            optimizer.step(grad, np.arange(len(grad)))

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(step)
        try:
            yield
        finally:
            done.set()
        job.result()


def counting_optimizer():
    return ck.optim.Adagrad(np.zeros((20_000, 16)), 2.0**100, eps=2.0**100)


def is_whole(optimizer):
    sums, count = optimizer.state_dict()["sum"], optimizer.step_count
    return bool((sums == count).all() and (optimizer.weight == count).all())


def through_a_file(value):
    pickle.dump(value, file := io.BytesIO(), 5)
    return pickle.loads(file.getvalue())


def out_of_band(value):
    buffers = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(pickled, buffers=map(bytearray, buffers))


@pytest.mark.parametrize(
    "clone",
    [copy.deepcopy, through_a_file, out_of_band, lambda x: pickle.loads(pickle.dumps(x, 4))],
)
def test_a_checkpoint_holds_one_step(clone):
    optimizer = counting_optimizer()
    with stepping(optimizer):
        while optimizer.step_count < 30:
            assert is_whole(clone(optimizer))
            table, restored = clone((optimizer.weight, optimizer))
            assert restored.weight is table
            assert is_whole(restored)


class ByReference(pickle.Pickler):
    """Sends a memory map as its path, as joblib does to its workers."""

    def reducer_override(self, value):
        return (np.load, (value.filename, "r+")) if type(value) is np.memmap else NotImplemented


def test_restoring_never_sets_back_a_table_that_is_shared(tmp_path):
    np.save(tmp_path / "table.npy", np.zeros(3))
    mapped, plain = (
        ck.optim.SGD(each, 1) for each in (np.load(tmp_path / "table.npy", "r+"), np.zeros(3))
    )
    with stepping(ck.optim.SGD(np.zeros(1), 1)):  # A second thread.
        ByReference(file := io.BytesIO()).dump(mapped)
        pickled = pickle.dumps(plain, 5, buffer_callback=(buffers := []).append)
    for optimizer in (mapped, plain):
        optimizer.step(-np.ones(3))
    for restored in (pickle.loads(file.getvalue()), pickle.loads(pickled, buffers=buffers)):
        restored.step(-np.ones(3))
    assert copy.deepcopy(plain, {id(plain.weight): plain.weight}).weight is plain.weight
    assert_array_equal([mapped.weight, plain.weight], 2)


def test_a_shallow_copy_loses_no_step():
    optimizer = counting_optimizer()
    with stepping(optimizer):
        while optimizer.step_count < 30:
            assert copy.copy(optimizer).weight is optimizer.weight
    assert is_whole(optimizer)


@pytest.mark.process
def test_without_other_threads_a_pickle_holds_the_table_once():
    size = python("""
        import pickle, numpy as np, cykernels as ck
        print(len(pickle.dumps(ck.optim.SGD(np.ones(100_000), 1))))
    """)
    assert 800_000 < int(size) < 810_000


@pytest.mark.process
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_step_has_whole_steps():
    printed = python("""
        import os, signal
        from updates.test_update_races import counting_optimizer, is_whole, stepping
        with stepping(optimizer := counting_optimizer()):
            for _ in range(10):
                if (child := os.fork()) == 0:
                    signal.alarm(20)  # only to end a hang
                    optimizer.step(-1 + 0 * optimizer.weight)
                    os._exit(not is_whole(optimizer))
                print(os.waitpid(child, 0)[1])
    """)
    assert printed.split() == ["0"] * 10


@pytest.mark.process
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_from_c_does_not_wait_for_a_thread_that_it_lacks():
    printed = python("""
        import ctypes, os, signal, threading, numpy as np, cykernels as ck
        from cykernels._updates.locks import lock_array
        table = np.zeros((1, 1))
        (thread := threading.Thread(target=lock_array(table).__enter__)).start()
        thread.join()
        if (child := ctypes.PyDLL(None).fork()) == 0:
            signal.alarm(20)  # only to end a hang
            ck.embedding_update(table, [[7]], [0], scale=1)
            os._exit(int(table.item()))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)
    assert printed == "7"
