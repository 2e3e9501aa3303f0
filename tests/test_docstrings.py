"""The examples in the public docstrings run as written."""

import doctest

import numpy as np

import cykernels


def test_docstring_examples():
    outcome = doctest.testmod(cykernels, extraglobs={"np": np, "ck": cykernels})
    assert outcome.attempted >= 25
    assert outcome.failed == 0
