import zlib

import hypothesis
import numpy as np
import pytest

pytest.register_assert_rewrite("devices", "harness", "optimizers", "oracle", "fuzz")

from devices import GPUS, open_gpu  # noqa: E402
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


@pytest.fixture(params=["cpu", *GPUS])
def ck(request, monkeypatch):
    """The five kernels and log_softmax on one device, taking and giving NumPy arrays."""
    return cykernels if request.param == "cpu" else open_gpu(request.param, monkeypatch)


@pytest.fixture(params=GPUS)
def gpu(request, monkeypatch):
    """Like `ck`, without the CPU."""
    return open_gpu(request.param, monkeypatch)


@pytest.fixture(params=SETTINGS, ids=str)
def setting(request):
    """Repeat a test on every target and thread count. `harness.check` does that by itself."""
    with request.param.applied():
        yield request.param


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that each test has the same data every time."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
