"""The memory and the cores that this process may use, in a container as on a bare machine."""

import math
import os
from functools import cache
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")

# Linux has two versions of control groups. Each pair below names version 2's file, then 1's.
_MEMORY_LIMIT = ("memory.max", "memory.limit_in_bytes")
_MEMORY_IN_USE = ("anon", "total_rss")


def total_memory() -> int:
    """The bytes of the machine, or of the container if that has fewer."""
    limits = [limit for limit, _ in _memory_limits()]
    return min([psutil.virtual_memory().total, *limits])


def available_memory() -> int:
    """The bytes that can still be taken. Cached files count as free."""
    unused = [max(limit - in_use, 0) for limit, in_use in _memory_limits()]
    return min([psutil.virtual_memory().available, *unused])


@cache
def cpu_limit() -> int:
    """The cores of the machine, or the container's quota rounded up if that is less."""
    cores = os.cpu_count() or 1
    for group in _control_groups("cpu"):
        words = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # no limit is "max" or -1
            quota = int(words[0])
            period = int(words[1])
            cores = min(cores, math.ceil(quota / period))
    return cores


def _memory_limits() -> list[tuple[int, int]]:
    """The limit and the bytes in use, for each control group that has a limit."""
    found = []
    for group in _control_groups("memory"):
        limit = _words(group, *_MEMORY_LIMIT)
        if limit and limit[0].isdigit():
            words = _words(group, "memory.stat")
            statistics = dict(zip(words[::2], words[1::2], strict=False))
            in_use = sum(int(statistics.get(name, 0)) for name in _MEMORY_IN_USE)
            found.append((int(limit[0]), in_use))
    return found


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's control groups and of their ancestors, whose limits hold."""
    folders = []
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            folders += [_GROUPS / controllers / level for level in (group, *group.parents)]
    return folders


def _words(group: Path, *names: str) -> list[str]:
    return [word for name in names for word in _read(group / name).split()]


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
