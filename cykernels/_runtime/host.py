"""What the operating system says about this process."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Idle threads that spin for long take the cores from NumPy's BLAS threads.
_BRIEF_SPIN = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0"}
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC.


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Have an OpenMP runtime that loads meanwhile spin briefly, unless the user chose."""
    chosen = any(name in os.environ for name in (*_BRIEF_SPIN, "OMP_WAIT_POLICY"))
    settings = {} if chosen else _BRIEF_SPIN
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]


def _words(path: Path) -> list[str]:
    """A kernel file's words; none where the system has no such file."""
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The CPUs that this process's control groups allow, rounded up."""
    groups = root / "sys/fs/cgroup"
    limits = []
    for membership in _words(root / "proc/self/cgroup"):
        own = Path(membership.rpartition(":")[2].lstrip("/"))
        for group in (own, *own.parents):
            first_version = groups / "cpu" / group
            quota = _words(groups / group / "cpu.max") or [
                *_words(first_version / "cpu.cfs_quota_us"),
                *_words(first_version / "cpu.cfs_period_us"),
            ]
            if len(quota) == 2 and quota[0].isdigit():
                limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(limits, default=None)


def _inherited_openmp() -> bool:
    """Whether this is a fork that already holds GNU OpenMP, whose threads may be missing."""
    status = " ".join(_words(Path("/proc/self/stat"))).rpartition(")")[2].split()
    forked = bool(status) and int(status[6]) & _FORKED_WITHOUT_EXEC
    return bool(forked) and any("libgomp" in word for word in _words(Path("/proc/self/maps")))


INHERITED_OPENMP = _inherited_openmp()  # Read before this package loads its own.
