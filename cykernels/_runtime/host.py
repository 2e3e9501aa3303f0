"""What the operating system and the environment say about this process."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC.


def _read(path: Path) -> str:
    """A kernel file's text, or nothing where the system has no such file."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _cpu_cgroups(root: Path) -> Iterator[Path]:
    """The folders of the control groups that can limit this process's CPU time."""
    mounts = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2 has one hierarchy.
            hierarchies = [mounts]
        elif "cpu" in controllers.split(","):
            hierarchies = [each for each in mounts.glob("*") if "cpu" in each.name.split(",")]
        else:
            continue
        # A parent's limit holds too, and a container may see its own group as the root.
        own = Path(path.lstrip("/"))
        yield from (top / group for top in hierarchies for group in (own, *own.parents))


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The CPUs that this process's control groups allow, rounded up."""
    limits = []
    for group in _cpu_cgroups(root):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # Version 2, then version 1.
        words = [word for name in files for word in _read(group / name).split()]
        if len(words) == 2 and words[0].isdigit():
            limits.append(math.ceil(int(words[0]) / int(words[1])))
    return min(limits, default=None)


def omp_num_threads() -> int | None:
    """The number of threads that OMP_NUM_THREADS asks for, if it is a valid one."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) < 2**31 else None


def _inherited_openmp() -> bool:
    """Whether this is a fork that already holds GNU OpenMP, whose threads may be missing."""
    status = _read(Path("/proc/self/stat")).rpartition(")")[2].split()
    forked = bool(status) and int(status[6]) & _FORKED_WITHOUT_EXEC
    return bool(forked) and "libgomp" in _read(Path("/proc/self/maps"))


INHERITED_OPENMP = _inherited_openmp()
