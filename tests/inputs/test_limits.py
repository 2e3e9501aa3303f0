"""Arrays that only broadcasting can make so large."""

import numpy as np
import pytest
from harness import raises

import cykernels as ck

ONE = np.ones((1, 1), np.float32)


def huge(*shape, dtype=np.uint8):
    return np.broadcast_to(np.zeros((), dtype), shape)


CALLS = [
    ("logsumexp", lambda n: ck.logsumexp(huge(n))),
    ("logsumexp", lambda n: ck.logsumexp(huge(n, 0), 0)),
    ("top_k", lambda n: ck.top_k(huge(n), 1)),
    ("sample", lambda n: ck.sample(huge(n))),
    ("expand_grad", lambda n: ck.expand_grad(huge(n), ())),
    ("cross_entropy", lambda n: ck.cross_entropy(huge(1, n), [0])),
    ("search", lambda n: ck.search([1], huge(n, 1), 1)),
    ("search", lambda n: ck.search([], huge(n, 0), 1)),
    ("range_search", lambda n: ck.range_search(None, huge(n, 1), 1)),
    ("linear_cross_entropy", lambda n: ck.linear_cross_entropy([1], huge(n, 1), 0)),
    ("embedding_bag", lambda n: ck.embedding_bag(huge(1, n), ONE)),
    ("embedding_grad", lambda n: ck.embedding_grad(huge(n), huge(n), 1)),
    ("index_sample_grad", lambda n: ck.index_sample_grad(huge(n), huge(n), 1)),
]


@pytest.mark.parametrize("size", [2**48 + 1, 2**61, 2**63 - 1])
@pytest.mark.parametrize(("name", "call"), CALLS)
def test_an_array_past_the_limit_is_refused(name, call, size):
    with raises(MemoryError, name, "2**48"):
        call(size)


def test_an_array_at_the_limit_is_taken():
    assert ck.embedding([2**48 - 1], huge(2**48, 1)) == 0


N = 2**46  # No address space holds four bytes for each.


@pytest.mark.memory
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("sample", lambda: ck.sample(huge(N))),
        ("quantize", lambda: ck.quantize(huge(1, 4 * N))),
        ("linear", lambda: ck.linear(huge(N), huge(1, N))),
        ("search", lambda: ck.search(huge(N), huge(1, N), 1)),
        ("search", lambda: ck.search([1], ONE, 1, exclude=huge(N))),
        ("range_search", lambda: ck.range_search(None, huge(N, 1), 1)),
        ("embedding_bag", lambda: ck.embedding_bag(huge(1, N), ONE)),
        ("embedding_bag", lambda: ck.embedding_bag(huge(1, N, dtype=np.uint64), ONE)),
        ("embedding_bag", lambda: ck.embedding_bag(huge(2, N, dtype=int)[:, ::2].T, ONE)),
        ("embedding_grad", lambda: ck.embedding_grad(huge(N), huge(N, dtype=int), 1, sparse=True)),
        ("cross_entropy", lambda: ck.cross_entropy(huge(1, N), [0], label_smoothing=0.1)),
        ("cross_entropy", lambda: ck.cross_entropy(huge(1, N), [0], weight=huge(N))),
        ("linear_cross_entropy", lambda: ck.linear_cross_entropy(huge(N, 1), ONE, huge(N))),
        ("softmax", lambda: ck.softmax(range(N))),
    ],
)
def test_a_lack_of_working_memory_names_the_function(name, call):
    with raises(MemoryError, name, "no room"):
        call()
