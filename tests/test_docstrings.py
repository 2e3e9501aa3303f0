"""The examples in the public docstrings run as written."""

import doctest

import numpy as np
import pytest

import cykernels


@pytest.mark.parametrize(("module", "n_examples"), [(cykernels, 25), (cykernels.optim, 9)])
def test_docstring_examples(module, n_examples):
    outcome = doctest.testmod(module, extraglobs={"np": np, "ck": cykernels})
    assert outcome.attempted >= n_examples
    assert outcome.failed == 0
