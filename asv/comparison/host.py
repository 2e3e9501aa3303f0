"""What the figures were measured on. Linux only, as is the pinning of threads."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any


def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def hardware(threads: int) -> dict[str, Any]:
    models = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    kibibytes = [int(size.read_text().strip().removesuffix("K")) for size in caches]
    return {
        "cpu": models[0] if models else platform.machine(),
        "threads": threads,
        "cache_bytes": max(kibibytes, default=64 << 10) << 10,
        "system": f"{platform.system()} {platform.machine()}",
    }
