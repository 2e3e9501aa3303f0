"""Time the GPU kernels beside PyTorch, torch.compile and a device copy of as many bytes.

    python asv/compare_gpu.py [--only TEXT] [--output FILE]

A time is that of calls made back to back, until the device has finished them, divided by their
number. So it includes Python, allocating the result, and waiting for the check of the ids. The
contenders take turns, and the median of their rounds counts.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cykernels
import torch
import triton

ROUNDS, ROUND_SECONDS = 7, 0.02
Shape = tuple[int, ...]
Function = Callable[..., torch.Tensor]


class Case(NamedTuple):
    inputs: tuple[torch.Tensor, ...]
    nbytes: int  # The least that a call reads and writes.
    ours: Function
    theirs: Function


def softmax(name: str, axis: int, shape: Shape, **like: Any) -> Case:
    x = 3 * torch.randn(shape, **like)
    ours, theirs = getattr(cykernels, name), getattr(torch, name)
    return Case((x,), 2 * x.nbytes, lambda x: ours(x, axis), lambda x: theirs(x, axis))


def causal_softmax(shape: Shape, **like: Any) -> Case:
    x = 3 * torch.randn(shape, **like)
    future = torch.full(shape[-2:], -math.inf, **like).triu(1 + shape[-1] - shape[-2])
    ours = partial(cykernels.softmax, scale=0.125, causal=True)
    return Case((x,), 3 * x.nbytes // 2, ours, lambda x: future.add(x, alpha=0.125).softmax(-1))


def embedding(ids_a_row: float, shape: Shape, **like: Any) -> Case:
    weight = torch.randn(shape, **like)
    ids = torch.randint(shape[0], (math.ceil(ids_a_row * shape[0]),), device=weight.device)
    nbytes = ids.nbytes + (len(ids.unique()) + len(ids)) * weight[0].nbytes
    return Case((ids, weight), nbytes, cykernels.embedding, torch.nn.functional.embedding)


def index_sample(shape: Shape, **like: Any) -> Case:
    x = torch.randn(shape, **like)
    index = torch.randint(shape[1], shape, device=x.device)
    nbytes = index.nbytes + 2 * x.nbytes
    return Case((x, index), nbytes, cykernels.index_sample, lambda x, index: x.gather(1, index))


def expand(stretched: Shape, shape: Shape, **like: Any) -> Case:
    x = torch.randn([1 if i in stretched else size for i, size in enumerate(shape)], **like)
    ours, nbytes = partial(cykernels.expand, shape=shape), x.nbytes + x.expand(shape).nbytes
    return Case((x,), nbytes, ours, lambda x: x.expand(shape).contiguous())


CASES = [
    ("softmax", partial(softmax, "softmax", -1), (1048576, 32)),
    ("softmax", partial(softmax, "softmax", -1), (98304, 1024)),
    ("softmax", partial(softmax, "softmax", -1), (8192, 50257)),
    ("softmax", partial(softmax, "softmax", -1), (4096, 151936)),
    ("softmax", partial(softmax, "softmax", -1), (8, 151936)),
    ("softmax on axis 1", partial(softmax, "softmax", 1), (16, 21, 512, 512)),
    ("causal softmax", causal_softmax, (96, 1024, 1024)),
    ("log_softmax", partial(softmax, "log_softmax", -1), (8192, 50257)),
    ("embedding, 2 ids a row", partial(embedding, 2), (50257, 768)),
    ("embedding, 0.2 ids a row", partial(embedding, 0.2), (10_000_000, 32)),
    ("index_sample", index_sample, (65536, 1024)),
    ("expand a bias", partial(expand, (0,)), (32768, 4096)),
    ("expand a mask", partial(expand, (1, 2)), (32, 16, 512, 512)),
]


def seconds(call: Callable[[], object], repeats: int, synchronize: Callable[[], None]) -> float:
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - start) / repeats


def measure(case: Case, quick: bool) -> dict[str, float]:
    """Each contender's microseconds, once our result has been compared with PyTorch's."""
    result, expected = case.ours(*case.inputs), case.theirs(*case.inputs)
    rtol = max(2 * torch.finfo(result.dtype).eps, 1e-4)
    torch.testing.assert_close(result, expected, rtol=rtol, atol=1e-6)
    source = torch.zeros(case.nbytes // 2, dtype=torch.uint8, device=result.device)
    torch.compiler.reset()  # It gives up on a function that it has compiled too often.
    calls = {
        "cykernels": partial(case.ours, *case.inputs),
        "torch": partial(case.theirs, *case.inputs),
        "compile": partial(torch.compile(case.theirs, dynamic=False), *case.inputs),
        "copy": partial(torch.empty_like(source).copy_, source),
    }
    calls["compile"]()
    synchronize = partial(torch.get_device_module(result.device).synchronize, result.device)
    timed = partial(seconds, synchronize=synchronize)
    n_rounds, duration = (1, 1e-9) if quick else (ROUNDS, ROUND_SECONDS)
    repeats = {name: math.ceil(duration / timed(call, 1)) for name, call in calls.items()}
    rounds = [{name: timed(calls[name], repeats[name]) for name in calls} for _ in range(n_rounds)]
    return {name: 1e6 * statistics.median(each[name] for each in rounds) for name in calls}


def main(command_line: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    parser.add_argument("--output", type=Path, help="a JSON file for the results")
    parser.add_argument("--quick", action="store_true", help="tiny shapes, to see that it runs")
    arguments = parser.parse_args(command_line)
    if not (cases := [case for case in CASES if arguments.only in case[0]]):
        parser.error(f"no case's name contains {arguments.only!r}")

    print("The last three columns are the other's time over cykernels'.\n")
    print("| Case | Shape | dtype | µs | GB/s | PyTorch | `torch.compile` | A copy |")
    print("| --- | --- | --- |" + " ---: |" * 5)
    results, leads = [], {"torch": [], "compile": [], "copy": []}
    for name, make, shape in cases:
        shape = tuple(min(size, 4) for size in shape) if arguments.quick else shape
        for dtype in ["float32"] if arguments.quick else ["float32", "bfloat16"]:
            case = make(shape, dtype=getattr(torch, dtype), device=arguments.device)
            times = measure(case, arguments.quick)
            results.append({"case": name, "shape": shape, "dtype": dtype, "microseconds": times})
            ours = times["cykernels"]
            for other, ratios in leads.items():
                ratios.append(times[other] / ours)
            cells = [name, "x".join(map(str, shape)), dtype, f"{ours:.0f}"]
            cells += [f"{case.nbytes / ours / 1e3:.0f}", *(f"{r[-1]:.2f}" for r in leads.values())]
            print(f"| {' | '.join(cells)} |", flush=True)
    means = (f"{statistics.geometric_mean(ratios):.2f}" for ratios in leads.values())
    print(f"| Geometric mean | | | | | {' | '.join(means)} |")

    if arguments.output:
        device = torch.device(arguments.device)
        report = {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "versions": {each.__name__: each.__version__ for each in (cykernels, torch, triton)},
            "results": results,
        }
        arguments.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
