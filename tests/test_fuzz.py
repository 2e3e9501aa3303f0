"""A quick run of the fuzzer, and proof that it notices a wrong result."""

import functools

import fuzz
import pytest
from cases import OPS
from hypothesis import given, settings
from hypothesis import strategies as st

import cykernels


def test_quick_run():
    assert fuzz.main(["--cases", "4000", "--seed", "0"]) == 0


@pytest.mark.parametrize("name", OPS)
@settings(max_examples=20)
@given(source=st.randoms(use_true_random=False))
def test_choices_made_by_hypothesis(name, source):
    # Hypothesis favours the extremes, and shrinks a failure to a small case.
    fuzz.run_case(source, name)


@pytest.mark.parametrize("name", ["softmax", "logsumexp", "embedding_bag", "expand_grad"])
def test_an_error_of_one_part_in_ten_thousand_is_noticed(monkeypatch, name):
    right = getattr(cykernels, name)

    @functools.wraps(right)
    def wrong(**kwargs):
        result = right(**kwargs)
        if result.dtype == "float32":
            result *= 1.0001
        return result

    monkeypatch.setattr(cykernels, name, wrong)
    monkeypatch.setattr(fuzz, "OPS", [name])
    _, error = next(fuzz.fuzz(0, range(100)))
    assert "wrong, the first at" in str(error)
