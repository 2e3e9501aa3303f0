"""A container's CPU quota, read from made-up kernel files."""

import os
import sys

import pytest
from harness import python

from cykernels._runtime import host, threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")

POD = "kubepods.slice/x.slice:cri-containerd:abc"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("", {}, None),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        ("0::/a b", {"a b/cpu.max": "300000 100000"}, 3),
        (f"0::/{POD}", {f"{POD}/cpu.max": "300000 100000"}, 3),
        (f"4:cpu:/{POD}", version_1(f"cpu/{POD}", "300000"), 3),
        ("4:cpu:/a", version_1("cpu/a", "-1"), None),
        ("4:cpu,cpuacct:/a", version_1("cpu,cpuacct/a", "200000"), 2),
        ("4:cpuacct,cpu:/docker/abc", version_1("cpu,cpuacct", "50000"), 1),
        ("5:memory:/other\n4:cpu:/a", version_1("cpu/other", "100000"), None),
        (
            "5:cpuset:/other\n4:cpu:/a",
            version_1("cpu/other", "1") | version_1("cpu/a", "400000"),
            4,
        ),
    ],
)
def test_cpu_quota(tmp_path, membership, files, cpus):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and text + "\n")
    assert host.cpu_quota(tmp_path) == cpus


@pytest.mark.process
@pytest.mark.skipif("GNU" not in threads.openmp_runtime(), reason="needs GNU OpenMP")
@pytest.mark.parametrize(
    ("environment", "afterwards", "expected"),
    [
        ({}, "", 1),
        ({"OMP_NUM_THREADS": ""}, "", 1),
        ({"OMP_NUM_THREADS": "many"}, "", 1),
        ({"OMP_NUM_THREADS": "7"}, "", 7),
        ({"OMP_NUM_THREADS": "7,2"}, "", 7),
        # Paddle sets the variable once OpenMP has loaded, which is too late for it to count.
        ({}, f"os.environ['OMP_NUM_THREADS'] = '{os.cpu_count() + 1}'", 1),
    ],
)
def test_only_a_number_that_openmp_obeys_overrides_the_quota(environment, afterwards, expected):
    code = f"""
        import ctypes, importlib.util, os, sys
        ctypes.CDLL("libgomp.so.1")
        {afterwards}
        spec = importlib.util.spec_from_file_location({host.__name__!r}, {host.__file__!r})
        host = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(host)
        host.cpu_quota = lambda: 1
        import cykernels
        print(cykernels.get_num_threads())
    """
    assert python(code, **environment) == str(expected)
