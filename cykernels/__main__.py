"""`python -m cykernels`: check the five kernels against the reference, and time them.

With a GPU and the extra `gpu`, it also checks the GPU's kernels.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import cykernels
from cykernels import reference

_Examples = list[tuple[str, tuple[Any, ...], Callable[[], object]]]


def _examples(rows: int = 512) -> _Examples:
    """Each op's name, its arguments, and the same work in plain NumPy."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((30_000, 256), dtype=np.float32)
    ids = rng.integers(0, len(table), (16 * rows, 1))
    logits = rng.standard_normal((rows, 4096), dtype=np.float32)
    picks = rng.integers(0, 4096, (rows, 256))
    bias = logits[0]

    def softmax() -> object:
        exponentials = np.exp(logits - logits.max(-1, keepdims=True))
        return exponentials / exponentials.sum(-1, keepdims=True)

    return [
        ("embedding", (ids, table), lambda: table.take(ids, 0)),
        ("lookup_table", (ids, table), lambda: table.take(ids[:, 0], 0)),
        ("index_sample", (logits, picks), lambda: np.take_along_axis(logits, picks, -1)),
        ("expand_as", (bias, logits), lambda: np.broadcast_to(bias, logits.shape).copy()),
        ("softmax", (logits,), softmax),
    ]


def _milliseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=5, repeat=5)) / 5 * 1000


def _agrees(name: str, arguments: tuple[Any, ...], got: Any) -> bool:
    expected = getattr(reference, name)(*arguments)
    return got.shape == expected.shape and np.allclose(got, expected, rtol=1e-5, atol=0)


def _check_on_gpu(examples: _Examples, device: str) -> int:
    """Returns the number of mismatches."""
    import torch

    mismatches = 0
    for name, arguments, _ in examples:
        got = getattr(cykernels, name)(*(torch.tensor(each, device=device) for each in arguments))
        agrees = _agrees(name, arguments, got.cpu().numpy())
        mismatches += not agrees
        print(f"{name:14}{'agrees' if agrees else 'MISMATCH'}")
    return mismatches


def _main() -> int:
    cykernels.show_config()
    print(f"\n{'':14}{'cykernels':>12}{'NumPy':>12}  reference")
    mismatches, examples = 0, _examples()
    for name, arguments, plain in examples:
        ours = partial(getattr(cykernels, name), *arguments)
        agrees = _agrees(name, arguments, ours())
        mismatches += not agrees
        times = f"{_milliseconds(ours):9.2f} ms{_milliseconds(plain):9.2f} ms"
        print(f"{name:14}{times}  {'agrees' if agrees else 'MISMATCH'}")
    if all(map(find_spec, ["torch", "triton", "ml_dtypes"])):
        import torch

        if torch.cuda.is_available():
            print(f"\nOn {torch.cuda.get_device_name()}:")
            mismatches += _check_on_gpu(examples, "cuda")
        else:
            print("\nPyTorch finds no GPU.")
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(_main())
