"""A seeded differential fuzzer: each call gives the reference's result or a documented error.

    python tests/fuzz.py --cases 1000000 --seed 1

A case depends on the seed and its own number alone: `--start N --cases 1` repeats case N.
"""

import argparse
import faulthandler
import random
import sys
import traceback
import warnings

import numpy as np
from arrays import LAYOUTS, OUT_LAYOUTS, Tensor, overlapping, scribble
from cases import OPS, draw
from harness import SETTINGS, compare, run
from optimizers import check_step, draw_optimizer
from oracle import expect

DOCUMENTED = (TypeError, ValueError, IndexError, MemoryError)  # AxisError is two of these
JUNK = [
    *(None, "text", object(), {"key": 1}, 1j, np.nan, np.inf, -np.inf),
    *(-(2**70), 2**70, -(2**63), 2**63 - 1, -7, 2.5, (0, 0), (2**40, 2**40), [[1], [2, 3]], [None]),
    *(np.zeros((2, 0, 3)), np.zeros(3, object), np.ones((1,) * 7, np.int8), np.ma.zeros(3)),
]


def disguise(case, source):
    """Give some arguments an awkward layout, or pass them as lists or tensors."""
    for key in case.kwargs:
        if source.random() < 0.3:
            case = case.laid_out(key, source.choice(LAYOUTS))
    for key, value in case.arrays().items():
        ordinary = value.size and value.dtype.kind in "bif" and value.dtype.isnative
        if ordinary and value.flags.carray and not case.is_updated(key) and source.random() < 0.06:
            # A new array has none of the odd strides that DLPack cannot describe.
            case = case.given(**{key: source.choice([Tensor(value.copy()), value.tolist()])})
    return case


def add_out(case, want, source):
    """Add an ``out`` in some layout, or one that overlaps an input."""
    shape, arrays = want.values.shape, case.arrays()
    if arrays and source.random() < 0.4:
        key = source.choice(list(arrays))
        moved, out = overlapping(arrays[key], shape, want.dtype, source.choice([0, 0, 1, -1, 17]))
        return case.given(**{key: moved}, out=out)
    return case.given(out=source.choice(OUT_LAYOUTS)(scribble(np.empty(shape, want.dtype))))


def spoil(case, source):
    """Return the case with one bad argument, and the error that it must raise, if that is known."""
    arrays = case.arrays()
    key = source.choice([case.checks_every_id and case.ids_key, "offsets", None])
    if key in arrays and arrays[key].size:
        values = arrays[key].astype(np.int64)
        bad = source.choice([-2, 2**31, 2**32, -(2**63), 2**63 - 1])
        if key != "offsets" and source.random() < 0.4:
            bad = case.limit + (case.limit in map(case.kwargs.get, ("padding_idx", "ignore_index")))
        values.flat[source.randrange(values.size)] = bad
        return case.given(**{key: values}), ValueError if key == "offsets" else IndexError
    # `run` needs a real table to restore after an update.
    key = source.choice([k for k in case.kwargs if not case.is_updated(k)])
    if key in arrays and arrays[key].ndim and source.random() < 0.5:
        value = arrays[key]
        return case.given(**{key: source.choice([value[1:], value[..., 1:], value[None]])}), None
    junk = source.choice(JUNK)
    if key == "grad" and "labels" in case.kwargs and isinstance(junk, float):
        junk = 1j  # an infinite factor gives inf or NaN, depending on where it is applied
    return case.given(**{key: junk}), None


def run_spoiled(case, error):
    """Expect a clean refusal. Where junk happens to make a valid call, expect the right result."""
    before = {key: value.tobytes() for key, value in case.arrays().items()}
    try:
        with warnings.catch_warnings(action="error"):
            wants = None if error else expect(case.name, **case.kwargs)
    except Exception:  # the reference has no result either
        wants = None
    allowed = error or DOCUMENTED
    try:
        results = run(case.function, **case.kwargs)
    except allowed as raised:
        message = str(raised)
    else:
        assert wants is not None, "a bad argument was accepted"
        compare(results, wants)
        return
    assert message.startswith(f"{case.name}: "), message
    for key, value in case.arrays().items():
        assert value.tobytes() == before[key], f"a call that raised changed {key}"


def run_steps(case, source):
    """Give an update's arguments to an optimiser instead, for a few steps."""
    arguments = {key: value for key, value in case.kwargs.items() if key not in ("weight", "scale")}
    optimizer = draw_optimizer(case.kwargs["weight"], source)
    for _ in range(source.randint(1, 3)):
        check_step(optimizer, "bag_step" if "bag" in case.name else "step", **arguments)


def run_case(source, name=None):
    """Draw one call from a `random.Random`, and check it."""
    case = disguise(draw(name or source.choice(OPS), source), source)
    try:
        wants = expect(case.name, **case.kwargs)
        if case.takes_out and source.random() < 0.35:
            case = add_out(case, wants[0], source)
        with source.choice(SETTINGS).applied():
            if source.random() < 0.15:
                case, error = spoil(case, source)
                run_spoiled(case, error)
            elif case.name.endswith("_update") and source.random() < 0.6:
                run_steps(case, source)
            else:
                compare(run(case.function, **case.kwargs), wants)
    except Exception as error:
        error.add_note(f"in {case!r}")
        raise


def fuzz(seed, numbers, verbose=False):
    """Yield the number and the exception of each case that fails."""
    for number in numbers:
        if verbose:
            print(f"case {number}", flush=True)
        try:
            run_case(random.Random(f"{seed} {number}"))
        except Exception as error:
            yield number, error


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=10_000, help="how many to run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, help="the number of the first case")
    parser.add_argument("--verbose", action="store_true", help="name each case, to find a crash")
    options = parser.parse_args(argv)
    failures, end = 0, options.start + options.cases
    for first in range(options.start, end, 10_000):
        numbers = range(first, min(first + 10_000, end))
        for number, error in fuzz(options.seed, numbers, options.verbose):
            failures += 1
            print(f"case {number}:", *traceback.format_exception_only(error), end="")
        print(f"{numbers.stop - options.start} cases, {failures} failed", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main())
