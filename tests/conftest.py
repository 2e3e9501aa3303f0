import zlib

import hypothesis
import numpy as np
import pytest

pytest.register_assert_rewrite("harness", "oracle", "fuzz")

from harness import SETTINGS  # noqa: E402

import cykernels  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=["cpu"])
def ck(request):
    """The five kernels and log_softmax on one device, taking and giving NumPy arrays.

    Another device is one more parameter: an object with functions of the same names, which move
    the arguments there and the result back.
    """
    return {"cpu": cykernels}[request.param]


@pytest.fixture(params=SETTINGS, ids=str)
def setting(request):
    """Repeat a test on every target and thread count. `harness.check` does that by itself."""
    with request.param.applied():
        yield request.param


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that each test has the same data every time."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
