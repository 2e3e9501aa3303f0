"""Run a call on every SIMD target and thread count, and compare it with the oracle."""

import contextlib
import os
import subprocess
import sys
import textwrap
from typing import NamedTuple

import numpy as np
import pytest
from arrays import FLOATS, scribble
from oracle import assert_matches, expect

import cykernels
from cykernels._runtime import dispatch, limits

STRESS = {  # Every call, however small, takes the paths that large ones take.
    "work_per_thread": 0,
    "always_threaded_work": 0,
    "time_slice": 0,
    "products_between_clocks": 0,
    "min_streamed_bytes": 0,
    "max_stream_traffic": 0,
    "least_screen_gain": -np.inf,
    "least_survivor_share": 0.5,
    "least_symmetric_work": 0,
    "min_masked_ids": 0,
}


class Setting(NamedTuple):
    """A SIMD target, threads and a CPU's tuning. Under stress, small calls act as large ones."""

    target: str
    threads: int
    stress: bool
    tuning: str = "default"

    def __str__(self):
        return f"{self.target}-{self.threads}" + "-stress" * self.stress

    @contextlib.contextmanager
    def applied(self):
        target, count = dispatch.current_target(), cykernels.get_num_threads()
        dispatch.use_target(self.target)
        cykernels.set_num_threads(self.threads)
        previous = limits.set_limits(STRESS if self.stress else {})
        tuning = dispatch.use_tuning(self.tuning)
        try:
            yield
        except Exception as error:
            error.add_note(f"with {self!r}")
            raise
        finally:
            dispatch.use_tuning(tuning)
            limits.set_limits(previous)
            cykernels.set_num_threads(count)
            dispatch.use_target(target)


TARGETS = dispatch.available_targets()
THREADS = [
    (1, False, "amd"),
    (2, False, "default"),
    (1, True, "skylake"),
    (2, True, "amd"),
    (3, True, "default"),
]
if os.environ.get("CYKERNELS_TWO_SETTINGS") == "1":  # For slow builds and emulators.
    THREADS = [(1, False, "amd"), (3, True, "skylake")]
SETTINGS = [  # avxvnni differs from avx2 only in a few loops.
    Setting(target, *rest)
    for target in TARGETS
    for rest in (THREADS[-1:] if target == "avxvnni" else THREADS)
]


def parts(result):
    """Return the arrays in a result."""
    if isinstance(result, cykernels.LoDTensor | cykernels.QuantizedTable):
        return [result.data]
    return [each for each in result if each is not None] if isinstance(result, tuple) else [result]


def assert_same_bits(got, want):
    """Compare two arrays bit for bit, but for the payloads of NaNs."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if got.tobytes() != want.tobytes():
        raw = f"V{got.itemsize}"
        same = got.view(raw) == want.view(raw)
        if got.dtype.kind == "f" or got.dtype in FLOATS:
            same |= (got != got) & (want != want)
        assert same.all(), f"{np.sum(~same)} of {got.size} differ, first {np.argwhere(~same)[0]}"


def assert_same(got, want):
    """The same for two tuples of arrays."""
    for each, other in zip(got, want, strict=True):
        assert_same_bits(each, other)


def run(function, *args, **kwargs):
    """Return copies of a call's results, and leave the arguments ready for the same call again."""
    if function.__name__.endswith("_update"):
        table = args[0] if args else kwargs["weight"]
        before = table.copy()
        assert function(*args, **kwargs) is None
        after, table[...] = table.copy(), before
        return [after]

    results = parts(function(*args, **kwargs))
    if kwargs.get("out") is not None:
        assert results[0] is kwargs["out"]
    else:
        for result in results:
            assert type(result) is np.ndarray, f"got a {type(result)}"
            assert result.flags.c_contiguous
            assert result.flags.aligned
    copies = [result.copy() for result in results]
    for result in results:
        scribble(result)  # or a reused buffer would hold the right answer before the next call
    return copies


def compare(results, wants):
    for got, want in zip(results, wants(*results) if callable(wants) else wants, strict=True):
        assert_matches(got, want)


def _for_oracle(name, args):
    """Lay a softmax's rows out contiguously. Along other axes NumPy's own sums miss the bound."""
    if name in ("softmax", "log_softmax") and len(args) == 2 and type(args[1]) is int:
        x, axis = args
        return np.moveaxis(np.moveaxis(np.asarray(x), axis, -1).copy(), -1, axis), axis
    return args


def check(function, *args, **kwargs):
    """Check a call against the oracle on each target, and its bits on each thread count.

    Return the result, so that a test can go on to spell out what matters in it.
    """
    wants = expect(function.__name__, *_for_oracle(function.__name__, args), **kwargs)
    first = {}
    for setting in getattr(function, "settings", SETTINGS):
        with setting.applied():
            results = run(function, *args, **kwargs)
            if setting.target in first:
                for got, want in zip(results, first[setting.target], strict=True):
                    assert_same_bits(got, want)
            else:
                compare(results, wants)
                first[setting.target] = results
    return results[0] if len(results) == 1 else tuple(results)


@contextlib.contextmanager
def raises(error, name, *words):
    """Expect an error whose message starts with the function's name and has all the words."""
    with pytest.raises(error) as caught:
        yield
    message = str(caught.value)
    assert message.startswith(f"{name}: "), message
    assert all(word in message for word in words), message


def python(code, **environment):
    """Run code in a new interpreter that can import these modules, and return what it prints."""
    # Importing threadpoolctl sets the second, which would hide a clash of two OpenMP runtimes.
    # Importing scikit-learn sets the third.
    dropped = ("OMP_NUM_THREADS", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK")
    inherited = {k: v for k, v in os.environ.items() if k not in dropped}
    paths = [os.path.dirname(__file__), os.path.dirname(cykernels.__path__[0])]
    done = subprocess.run(
        [sys.executable, "-P", "-X", "faulthandler", "-c", textwrap.dedent(code)],
        env={**inherited, "PYTHONPATH": os.pathsep.join(paths), **environment},
        capture_output=True,
        text=True,
        timeout=300,  # only to end a hang
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
