"""How many cores this process may use. ONNX Runtime would count, and pin itself to, all of them."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int | None:
    """The physical cores in the CPU mask, within the container's quota. None outside Linux."""
    if not hasattr(os, "sched_getaffinity"):
        return None
    cores = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    return max(1, math.floor(min([len(cores), *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """The quota, in cores, of each control group that we are in, directly or through another."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            match " ".join(_read(folder / name) for name in names).split():
                case [quota, period] if quota.isdecimal():
                    yield int(quota) / int(period)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
