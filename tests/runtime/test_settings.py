"""Thread count, SIMD target, show_config and `python -m cykernels`."""

import os
import re
import shutil
import sys

import numpy as np
import psutil
import pytest
import threadpoolctl
from harness import TARGETS, python, raises

import cykernels
from cykernels._runtime import threads

THREADS = "import cykernels; print(cykernels.get_num_threads())"
TARGET = "from cykernels._runtime import dispatch; print(dispatch.current_target())"


@pytest.fixture(scope="module")
def default_threads():
    count = int(python(THREADS))
    if count == 1:
        pytest.skip("needs OpenMP and two CPUs")
    return count


def granted_threads(setting):
    return 1 if "serial build" in threads.openmp_runtime() else setting.threads


def test_thread_count_is_kept(setting):
    assert cykernels.get_num_threads() == granted_threads(setting)


@pytest.mark.parametrize(
    ("name", "error", "value"),
    [
        ("set_num_threads", ValueError, 0),
        ("set_num_threads", ValueError, -1),
        ("set_num_threads", TypeError, 1.5),
        ("set_cache_limit", ValueError, -1),
        ("set_cache_limit", TypeError, "1 GiB"),
    ],
)
def test_bad_setting(name, error, value):
    with raises(error, name):
        getattr(cykernels, name)(value)


@pytest.mark.process
def test_default_follows_omp_num_threads(default_threads):
    assert default_threads <= os.cpu_count()
    assert python(THREADS, OMP_NUM_THREADS="1") == "1"


@pytest.mark.process
@pytest.mark.skipif(not hasattr(psutil.Process, "cpu_affinity"), reason="needs CPU affinity")
@pytest.mark.usefixtures("default_threads")
def test_default_follows_affinity():
    cpu = psutil.Process().cpu_affinity()[0]
    assert python(f"import psutil; psutil.Process().cpu_affinity([{cpu}]); {THREADS}") == "1"


@pytest.mark.process
def test_default_follows_threadpoolctl(default_threads):
    counts = python("""
        import cykernels, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            print(cykernels.get_num_threads())
        print(cykernels.get_num_threads())
    """)
    assert counts.split() == ["1", str(default_threads)]


@pytest.mark.process
@pytest.mark.usefixtures("default_threads")
def test_threads_start_only_for_large_work_and_only_if_allowed():
    started = python("""
        import psutil, numpy as np, cykernels
        before = psutil.Process().num_threads()
        for threads, rows in [(2, 1), (1, 50_000), (2, 50_000)]:
            cykernels.set_num_threads(threads)
            cykernels.softmax(np.ones((rows, 100), np.float32))
            print(psutil.Process().num_threads() - before)
    """)
    assert started.split() == ["0", "0", "1"]


@pytest.mark.process
@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
@pytest.mark.parametrize("order", ["ours, other", "other, ours"])
def test_a_second_openmp_runtime_does_not_end_the_process(tmp_path, order):
    # A copy of ours stands in for Intel's, which PyTorch and MKL bring. They share the check.
    (runtime,) = threadpoolctl.ThreadpoolController().select(prefix="libomp").info()
    copy = shutil.copy(runtime["filepath"], tmp_path / "libiomp5md.dll")
    printed = python(f"""
        import ctypes, numpy as np

        def ours():
            import cykernels
            cykernels.set_num_threads(2)
            return cykernels.softmax(np.ones((50_000, 128)))[-1, -1] == 1 / 128

        def other():
            return ctypes.CDLL({str(copy)!r}).omp_get_max_threads() > 0

        print(*(call() for call in 2 * [{order}]))
    """)
    assert printed == "True True True True"


@pytest.mark.process
@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
def test_two_runtimes_do_end_a_process_without_our_help(tmp_path):
    (runtime,) = threadpoolctl.ThreadpoolController().select(prefix="libomp").info()
    copies = [str(shutil.copy(runtime["filepath"], tmp_path / f"{name}.dll")) for name in "ab"]
    with pytest.raises(AssertionError, match="Error #15"):
        python(f"import ctypes; [ctypes.CDLL(each).omp_get_max_threads() for each in {copies}]")


@pytest.mark.process
@pytest.mark.parametrize("target", TARGETS)
def test_environment_forces_a_target(target):
    assert python(TARGET, CYKERNELS_SIMD=target) == target


@pytest.mark.process
def test_default_target_is_the_widest():
    widest = next(name for name in ("avx512", "avx2", "neon", "generic") if name in TARGETS)
    assert python(f"import os; os.environ.pop('CYKERNELS_SIMD', None); {TARGET}") == widest


@pytest.mark.process
@pytest.mark.parametrize("target", ["avx2" if "neon" in TARGETS else "neon", "nonsense"])
def test_a_target_that_the_cpu_lacks_is_reported(target):
    message = python(
        """
        import warnings
        import numpy
        warnings.simplefilter("error")
        try:
            import cykernels
        except Exception as error:
            print(error)
        """,
        CYKERNELS_SIMD=target,
    )
    assert all(word in message for word in ("CYKERNELS_SIMD", target, "generic"))


@pytest.mark.process
def test_import_is_light_and_leaves_the_process_as_it_was():
    changes = python("""
        import os, sys, numpy as np
        environment = dict(os.environ)
        import cykernels
        print(*{"cupy", "torch", "ml_dtypes", "scipy", "threadpoolctl"} & sys.modules.keys())
        print(*environment.items() ^ os.environ.items())
        assert np.float64(5e-324).tobytes() == (np.float64(1e-323) / 2).tobytes()
    """)
    assert changes == ""


@pytest.mark.process
def test_ml_dtypes_is_optional():
    result = python("""
        import sys
        sys.modules["ml_dtypes"] = None
        import numpy as np, cykernels
        print(cykernels.softmax(np.float16([1, 1])))
    """)
    assert result == "[0.5 0.5]"


def test_show_config(capsys, setting):
    cykernels.show_config()
    text = capsys.readouterr().out
    for word in (setting.target, "OpenMP", cykernels.__version__, np.__version__):
        assert word in text
    assert ["threads:", str(granted_threads(setting))] in map(str.split, text.split("\n"))


def test_other_arrays_do_not_come_from_the_cache():
    cykernels.expand(np.ones(1), (2**22,))
    with pytest.raises(MemoryError):
        cykernels.expand(np.ones(1), (2**50,))
    assert np._core.multiarray.get_handler_name(np.empty(2**22)) == "default_allocator"


@pytest.mark.process
def test_demo_runs_the_five_kernels():
    text = python("import runpy; runpy.run_module('cykernels', run_name='__main__')")
    rows = re.findall(r"^(\w+) +[\d.]+ ms +[\d.]+ ms  agrees$", text, re.MULTILINE)
    assert rows == ["embedding", "lookup_table", "index_sample", "expand_as", "softmax"]


@pytest.mark.process
def test_demo_fails_on_a_mismatch():
    text = python("""
        import runpy
        from cykernels import reference
        right = reference.softmax
        reference.softmax = lambda *args, **kwargs: 1.01 * right(*args, **kwargs)
        try:
            runpy.run_module("cykernels", run_name="__main__")
        except SystemExit as stop:
            print("failed:", bool(stop.code))
    """)
    assert text.endswith("failed: True")
