"""Many Python threads at once, and fork."""

import os
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import fenced, normal
from cases import OPS, samples
from harness import TARGETS, Setting, assert_same_bits, parts, python, run

import cykernels as ck


@pytest.fixture(params=[Setting(TARGETS[0], 1, False), Setting(TARGETS[0], 2, True)], ids=str)
def _racing(request):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with request.param.applied():
        yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("_racing")
def test_threads_get_the_bits_that_one_caller_gets():
    def work(number):
        # Each thread draws its own copies, because the updates write to theirs.
        cases = [case for name in OPS for case in samples(name, 8)]
        results = [array for case in cases for array in run(case.function, **case.kwargs)]
        for _ in range(5):
            cached = ck.expand(np.int32(number), (2**20,))
            ck.empty_cache()
            assert (cached == number).all()
        return results

    alone = work(0)
    with ThreadPoolExecutor(6) as pool:
        for results in pool.map(work, range(6)):
            for got, want in zip(results, alone, strict=True):
                assert_same_bits(got, want)


@pytest.mark.process
@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_the_gil_stays_off():
    assert python("import sys, cykernels; print(sys._is_gil_enabled())") == "False"


@pytest.mark.process
def test_every_op_fits_in_the_smallest_stack_that_python_allows():
    printed = python("""
        import os, threading, numpy as np, cykernels as ck
        from cases import OPS, samples
        from harness import TARGETS, Setting

        cases = [case for name in OPS for case in samples(name, 30)]
        x, ids = np.random.default_rng(0).random((5000, 40), np.float32), np.arange(5000) * 7919

        def work():
            for case in cases:
                case.function(**case.kwargs)
            ck.embedding_grad(x, ids, 10**9, sparse=True), ck.top_k(x.ravel(), 9999)
            ck.expand_grad(x.reshape(10, -1), (20_000,)), ck.softmax(x.astype("f2").T)
            print("done")

        system_minimum = os.sysconf("SC_THREAD_STACK_MIN") if os.name == "posix" else 0
        threading.stack_size(max(32 << 10, system_minimum))
        for target in TARGETS:
            with Setting(target, 2, True).applied():
                (thread := threading.Thread(target=work)).start()
                thread.join()
    """)
    assert printed.split() == ["done"] * len(TARGETS)


def racing_calls(rng, dtype):
    """Return the arrays that another thread rewrites, and calls of every op that reads them."""
    count, rows = 4096, 64
    ids = fenced(rng.integers(0, rows, count, dtype), "end")
    offsets = fenced(np.arange(0, count, 64, dtype), "end")
    table, target = (fenced(normal(rng, (rows, 16)), "end") for _ in range(2))
    grad, logits = normal(rng, (count, 16)), fenced(normal(rng, (count, rows)), "end")
    packed, bag_grad = ck.quantize(table), grad[: len(offsets)]
    return [ids, offsets], [
        lambda: ck.embedding(ids, table),
        lambda: ck.embedding(ids, table[:, ::2], 3),
        lambda: ck.embedding(ids, packed),
        lambda: ck.lookup_table(ids[:, None], table),
        lambda: ck.index_sample(table.reshape(16, rows), ids.reshape(16, -1)),
        lambda: ck.index_sample(table, ids.reshape(-1, 16), 0),
        lambda: ck.embedding_bag(ids, table, offsets, per_sample_weights=grad[:, 0]),
        lambda: ck.embedding_bag(ids, table[:, ::2], offsets, mode="max"),
        lambda: ck.embedding_bag(ids, packed, offsets, padding_idx=3),
        lambda: ck.cross_entropy(logits, ids, weight=np.ones(rows)),
        lambda: ck.cross_entropy_and_grad(logits.reshape(rows, count), ids, axis=0),
        lambda: ck.embedding_grad(grad, ids, rows),
        lambda: ck.embedding_grad(grad, ids, rows, 3, sparse=True),
        lambda: ck.embedding_bag_grad(bag_grad, ids, rows, offsets),
        lambda: ck.embedding_bag_grad(bag_grad, ids, rows, offsets, sparse=True),
        lambda: ck.index_sample_grad(grad[:, 0], ids, rows),
        lambda: ck.embedding_update(target, grad, ids, scale=1e-3) or target,
        lambda: ck.embedding_bag_update(target, bag_grad, ids, offsets, scale=1e-3) or target,
    ]


@pytest.mark.usefixtures("_racing")
@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_ids_offsets_and_labels_rewritten_during_a_call(rng, dtype):
    shared, calls = racing_calls(rng, dtype)
    done = threading.Event()

    def rewrite():
        while not done.is_set():
            array = shared[rng.integers(2)]
            places = slice(rng.integers(len(array)), None)
            good = array[places].copy()
            array[places] = rng.choice([0, 3, 63, 64, 4097, -1, 2**31 - 1, -(2**31)])
            time.sleep(0)  # lets go of the GIL, so that calls meet both states
            array[places] = good
            time.sleep(0)

    def work(_):
        results = 0
        for call in calls * 15:
            try:
                result = call()
            except (IndexError, ValueError) as error:
                assert "buffer access" not in str(error)  # a bounds check of the checked build
                continue
            results += 1
            assert all(type(array) is np.ndarray for array in parts(result))
        return results

    with ThreadPoolExecutor(5) as pool:
        rewriter = pool.submit(rewrite)
        try:
            assert sum(pool.map(work, range(4))) > 0
        finally:
            done.set()
        rewriter.result()
    for call in calls:
        assert np.isfinite(parts(call())[-1]).all()


@pytest.mark.process
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "meanwhile",
    [
        "done.wait()",
        "ck.softmax(x)",
        "ck.expand(x[0, 0], (2**20,)); ck.empty_cache()",
    ],
    ids=["idle", "in a kernel", "in the cache"],
)
def test_fork_while_another_thread_is(meanwhile):
    statuses = python(f"""
        import os, signal, threading, numpy as np, cykernels as ck
        ck.set_num_threads(2)
        x = np.random.default_rng(0).random((1024, 1024), np.float32)
        want, done = ck.softmax(x), threading.Event()

        def other():
            while not done.is_set():
                {meanwhile}

        thread = threading.Thread(target=other, daemon=True)
        thread.start()
        for _ in range(12):
            child = os.fork()
            if child == 0:
                signal.alarm(20)  # only to end a hang
                same = np.array_equal(ck.softmax(x), want)
                ck.set_num_threads(2)
                ck.empty_cache()
                os._exit(0 if same and np.array_equal(ck.softmax(x), want) else 1)
            status = os.waitpid(child, 0)[1]
            assert status == 0, status
            print(np.array_equal(ck.softmax(x), want))
        done.set()
        thread.join()
    """)
    assert statuses.split() == ["True"] * 12
