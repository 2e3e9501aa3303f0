"""Quick timings for local work: `pytest tests/test_benchmarks.py --benchmark-enable`.

By default each runs once, as a test at a size that takes threads and the cache unforced.
"""

import pytest
from arrays import normal
from harness import compare, parts
from oracle import expect

import cykernels

CASES = {
    "embedding": lambda rng: (rng.integers(0, 5000, 4096), normal(rng, (5000, 256))),
    "index_sample": lambda rng: (normal(rng, (256, 4000)), rng.integers(0, 4000, (256, 50))),
    "expand": lambda rng: (normal(rng, (8, 1, 1, 256)), (8, 12, 256, 256)),
    "softmax": lambda rng: (normal(rng, (16, 50257)),),
    "cross_entropy": lambda rng: (normal(rng, (512, 1000)), rng.integers(0, 1000, 512)),
    "top_k": lambda rng: (normal(rng, (8, 50257)), 50),
    "linear": lambda rng: (normal(rng, (8, 256)), normal(rng, (5000, 256))),
    "search": lambda rng: (normal(rng, (32, 64)), normal(rng, (10_000, 64)), 10),
    "embedding_bag": lambda rng: (rng.integers(0, 5000, (512, 80)), normal(rng, (5000, 64))),
    "embedding_grad": lambda rng: (normal(rng, (8192, 64)), rng.zipf(1.2, 8192) % 5000, 5000),
}


@pytest.mark.parametrize("name", CASES)
def test_speed(benchmark, rng, name):
    arguments = CASES[name](rng)
    result = benchmark(getattr(cykernels, name), *arguments)
    compare(parts(result), expect(name, *arguments))
