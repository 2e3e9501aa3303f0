"""What runs in each contender's own process, where no other's threads can disturb it."""

import time
import warnings
from itertools import cycle, islice

import numpy as np

from benchmarks.calls import Cykernels, Function, Library, Turns
from benchmarks.cases import Case
from benchmarks.classifier import fresh_epoch
from benchmarks.inputs import Array

from . import peers, specialists
from .memory import Stream

OURS, UNPOOLED, STREAM = "cykernels", "cykernels-unpooled", "stream"
# The distributions that each peer needs.
PEERS = {
    "numpy": ("numpy", "scipy"),
    "torch": ("torch",),
    "paddle": ("paddlepaddle",),
    "jax": ("jax",),
    "onnxruntime": ("onnxruntime", "onnx"),
    "faiss": ("faiss-cpu",),
    "sklearn": ("scikit-learn",),
    "ggml": ("ggml-python",),
}
_LIBRARIES = {
    OURS: Cykernels,
    UNPOOLED: Cykernels,
    STREAM: Stream,
    "numpy": peers.NumPy,
    "torch": peers.Torch,
    "paddle": peers.Paddle,
    "jax": peers.Jax,
    "onnxruntime": specialists.OnnxRuntime,
    "faiss": specialists.Faiss,
    "sklearn": specialists.ScikitLearn,
    "ggml": specialists.Ggml,
}

_library: Library
_prepared: tuple[Function, Turns] | None = None


def start(name: str) -> None:
    global _library
    warnings.simplefilter("ignore")
    _library = _LIBRARIES[name]()
    if name == UNPOOLED:
        _library.ck.set_cache_limit(0)


def load(case: Case) -> Array | None:
    """Prepare a case, and return a sample of its result; None if the library lacks the op."""
    global _prepared
    _prepared = None  # Frees the last case's arrays first.
    _prepared = _library.prepare(case)
    if _prepared is None:
        return None
    function, turns = _prepared
    result = np.ravel(np.asarray(function(*turns[0])))
    places = np.random.default_rng(0).integers(0, result.size, 4096)
    return np.append(result[places], [result.min(), result.max()]).astype(np.float64)


def _let_threads_sleep() -> None:
    """Idle threads spin for a while, and would take the cores from the next contender."""
    deadline, used = time.monotonic() + 1, -1.0
    while time.process_time() - used > 0.001 and time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(0.005)


def seconds_per_call(duration: float) -> float:
    """The mean over calls that take at least `duration` together."""
    function, turns = _prepared
    stream = cycle(turns)
    started = time.perf_counter()
    function(*next(stream))  # Wakes the threads and fills the cache.
    calls, elapsed = 1, time.perf_counter() - started
    if elapsed < 2 * duration:  # To a longer call, neither matters.
        calls, elapsed, started = 0, 0.0, time.perf_counter()
    while elapsed < duration:
        batch = 1 + calls // 8  # Reads the clock seldom, for the sake of the smallest calls.
        for arguments in islice(stream, batch):
            function(*arguments)
        calls, elapsed = calls + batch, time.perf_counter() - started
    _let_threads_sleep()
    return elapsed / calls


def train(library: str) -> tuple[float, float]:
    """The seconds and the mean loss of an epoch."""
    epoch = fresh_epoch(library)
    started = time.perf_counter()
    loss = epoch()
    seconds = time.perf_counter() - started
    _let_threads_sleep()
    return seconds, loss
