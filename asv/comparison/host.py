"""What the figures were measured on. Linux only, as is the pinning of threads."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

# Those that cykernels or a peer has kernels for.
_FEATURES = [
    "avx2",
    "avx_vnni",
    "avx512f",
    "avx512_vnni",
    "avx512_bf16",
    "amx_int8",
    "amx_bf16",
    "asimddp",
    "i8mm",
    "sve",
]


def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def hardware(threads: int) -> dict[str, Any]:
    info = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = info.get("model name", platform.machine())
    flags = info.get("flags", info.get("Features", "")).split()
    if "cpu family" in info:  # A virtual machine's name for its CPU may leave out the generation.
        name += f" (family {info['cpu family']}, model {info['model']})"
    caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    kibibytes = [int(size.read_text().strip().removesuffix("K")) for size in caches]
    return {
        "cpu": name,
        "features": [each for each in _FEATURES if each in flags],
        "threads": threads,
        "cache_bytes": max(kibibytes, default=64 << 10) << 10,
        "system": f"{platform.system()} {platform.machine()}",
    }
