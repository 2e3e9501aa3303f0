"""Calls from a thread that flushes subnormals to zero, as torch.set_flush_denormal asks for."""

import contextlib
import ctypes
import platform
import sys

import numpy as np
import pytest
from arrays import normal
from harness import TARGETS, Setting, assert_same_bits, run

import cykernels as ck
from cykernels._runtime import threads

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux's fenv_t"
)


@contextlib.contextmanager
def flushing():
    libm, saved = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    libm.fesetenv((ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8040))  # FTZ and DAZ in MXCSR.
    try:
        yield
    finally:
        libm.fesetenv(saved)


IDS = np.arange(512)
CALLS = {
    "softmax": lambda x: ck.softmax(x, scale=1e38),
    "softmax of one row": lambda x: ck.softmax(x, None, scale=1e38),
    "softmax_grad": lambda x: ck.softmax_grad(x, np.ones_like(x)),
    "logsumexp": lambda x: ck.logsumexp(x.reshape(-1, 1), 1),
    "cross_entropy": lambda x: ck.cross_entropy(np.ones_like(x), x, reduction="none"),
    "top_k": lambda x: ck.top_k(x, 3),
    "sample": lambda x: ck.sample(x, temperature=0),
    "linear": lambda x: ck.linear(np.ones((13, 2048)), x),
    "search": lambda x: ck.search(np.ones((13, 2048)), x, 3),
    "range_search": lambda x: ck.range_search(np.ones((13, 2048)), x, -1),
    "linear_cross_entropy": lambda x: ck.linear_cross_entropy(
        np.full((13, 2048), 1e38), x, IDS[:13], reduction="none"
    ),
    "quantize": lambda x: ck.quantize(np.vstack([x, np.ones_like(x[0])])),
    "embedding_bag": lambda x: ck.embedding_bag(IDS.reshape(-1, 2), x),
    "embedding_grad": lambda x: ck.embedding_grad(x, IDS // 2, 512),
    "index_sample_grad": lambda x: ck.index_sample_grad(x, np.zeros(x.shape, int), 1),
    "expand_grad": lambda x: ck.expand_grad(x, (512, 1)),
    "embedding_update": lambda x: ck.embedding_update(y := x.copy(), x, IDS, scale=1) or y,
    "linear with ids": lambda x: ck.linear(np.ones((256, 2048)), x, ids=IDS.reshape(256, -1)),
    "linear_cross_entropy_and_grad": lambda x: ck.linear_cross_entropy_and_grad(
        x[:64], x, IDS[:64], reduction="sum"
    )[1:3],
    "step": lambda x: ck.optim.SGD(y := x.copy(), 0.5).step(x, IDS) or y,
    "dense step": lambda x: ck.optim.SGD(y := x.copy(), 0.5).step(x) or y,
}


@pytest.mark.parametrize("name", CALLS)
def test_every_thread_computes_in_the_callers_mode(rng, name):
    x = normal(rng, (512, 2048)) * np.float32(1e-39)

    def results(n_threads):
        with Setting(TARGETS[0], n_threads, False).applied():
            return run(CALLS[name], x)

    exact = results(2)  # This also starts the threads, in the default mode.
    with flushing():
        flushed = results(1)
        for got, want in zip(results(2), flushed, strict=True):
            assert_same_bits(got, want)
    assert flushed[0].tobytes() != exact[0].tobytes()
    for got, want in zip(results(2), exact, strict=True):
        assert_same_bits(got, want)


def test_a_cut_at_zero_survives_flushing(setting):
    logits = np.zeros((50, 5000), np.float32)
    rising = np.minimum(np.arange(-9000, 1000, dtype=np.float32), 0)[:, None]
    want = ck.sample(logits, top_k=5, rng=0)
    with flushing():
        assert_same_bits(ck.sample(logits, top_k=5, rng=0), want)
        assert ck.search([1], rising, 3).indices.tolist() == [9000, 9001, 9002]


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_threads_get_their_own_mode_back(is_interrupted):
    """Other libraries share them. Here one asks each thread for its mode."""
    if "GNU" not in threads.openmp_runtime():
        pytest.skip("needs GNU OpenMP")
    libm, modes, x = ctypes.CDLL("libm.so.6"), [], np.ones((2000, 64), np.float32)

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def note_mode(_):
        libm.fegetenv(environment := (ctypes.c_uint32 * 8)())
        modes.append(environment[7] & 0x8040)

    counts = iter([0, 0])
    with Setting(TARGETS[0], 2, True).applied():
        ck.softmax(x)
        with flushing(), contextlib.suppress(StopIteration):
            ck.search(x, x, 1, progress=lambda _: is_interrupted and next(counts))
    ctypes.CDLL(threads.__file__).GOMP_parallel(note_mode, None, 2, 0)
    assert modes == [0, 0]
