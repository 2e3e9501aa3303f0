import os
import zlib

import hypothesis
import numpy as np
import pytest

pytest.register_assert_rewrite("harness", "oracle", "fuzz", "devices")

from cases import DEVICE_OPS, OPS  # noqa: E402
from devices import on_gpu  # noqa: E402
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


GPU_LIBRARIES = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch")]


def pytest_addoption(parser):
    parser.addoption(
        "--no-gpu-pools",
        action="store_true",
        help="allocate each GPU array by itself, so that compute-sanitizer knows its bounds",
    )


def pytest_configure(config):
    if config.getoption("--no-gpu-pools"):
        import cupy

        cupy.cuda.set_allocator(None)
        os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"


def pytest_collection_modifyitems(config, items):
    """On a GPU, leave out the ops that have no kernel there and the CPU's settings."""

    def applies(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        cpu_only = chosen.get("name") in OPS and chosen["name"] not in DEVICE_OPS
        repeated = chosen.get("setting", SETTINGS[0]) != SETTINGS[0]
        return chosen.get("ck", "cpu") == "cpu" or not (cpu_only or repeated)

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


@pytest.fixture(params=["cpu", *GPU_LIBRARIES])
def ck(request):
    """The ops on one device, taking and giving NumPy arrays."""
    return cykernels if request.param == "cpu" else on_gpu(request.param)


@pytest.fixture(params=GPU_LIBRARIES)
def gpu(request):
    """Like `ck`, for tests that only concern GPUs."""
    return on_gpu(request.param)


@pytest.fixture(params=SETTINGS, ids=str)
def setting(request):
    """Repeat a test on every target and thread count. `harness.check` does that by itself."""
    with request.param.applied():
        yield request.param


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that each test has the same data every time."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
