"""The host's cores and memory, within the limits of this process's control group."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from gputest.debug import swallow

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def available_cores(proc: Path = _PROC, cgroups: Path = _CGROUPS) -> int:
    return max(1, min([len(os.sched_getaffinity(0)), *map(math.ceil, _quotas(proc, cgroups))]))


def total_and_available_memory(proc: Path = _PROC, cgroups: Path = _CGROUPS) -> tuple[int, int]:
    figures = _figures_in(proc / "meminfo")
    total, available = figures["MemTotal:"] << 10, figures["MemAvailable:"] << 10
    for limit, used in _memory_limits(proc, cgroups):
        total, available = min(total, limit), min(available, max(0, limit - used))
    return total, available


def _own_groups(proc: Path) -> set[Path]:
    """This process's control group, and each above it."""
    groups = {Path()}
    with swallow(OSError):
        for line in (proc / "self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    return groups


def _quotas(proc: Path, cgroups: Path) -> Iterator[float]:
    for group in _own_groups(proc):
        old = cgroups / "cpu" / group
        for files in (
            [cgroups / group / "cpu.max"],
            [old / "cpu.cfs_quota_us", old / "cpu.cfs_period_us"],
        ):
            with swallow(OSError, ValueError):  # "max" is no limit, and so is -1.
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield quota / period


def _memory_limits(proc: Path, cgroups: Path) -> Iterator[tuple[int, int]]:
    """Each limit and its use, less the cached files that the kernel would drop to make room."""
    for group in _own_groups(proc):
        for folder, limit, usage, cached in (
            (cgroups / group, "max", "current", "inactive_file"),
            (cgroups / "memory" / group, "limit_in_bytes", "usage_in_bytes", "total_inactive_file"),
        ):
            with swallow(OSError, ValueError):  # "max" is no limit.
                most, used = (int((folder / f"memory.{end}").read_text()) for end in (limit, usage))
                with swallow(OSError):
                    used -= _figures_in(folder / "memory.stat").get(cached, 0)
                yield most, used


def _figures_in(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, file.read_text().splitlines())}


def kills_for_memory(proc: Path = _PROC) -> int:
    """How many processes the kernel has killed for want of it, in any control group."""
    with swallow(OSError, ValueError):
        return _figures_in(proc / "vmstat").get("oom_kill", 0)
    return 0
