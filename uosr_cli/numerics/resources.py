"""The cores and memory that this process may really use."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from uosr_cli.errors import Unavailable
from uosr_cli.lists import unique

_CGROUP, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_NOT_WORTH_CHECKING = 1 << 25


def _fields(path: Path) -> list[str]:
    """The words of a kernel file; none where the system does not have it."""
    try:
        return path.read_text().split()
    except OSError:
        return []


def _kibibytes(path: str, key: str) -> int | None:
    fields = _fields(Path(path))
    return int(fields[fields.index(key) + 1]) * 1024 if key in fields else None


def _groups(controller: str) -> list[Path]:
    """This process's control group and all above it: Slurm, for one, sets limits on an ancestor."""
    folders = [_CGROUP, _CGROUP / controller]
    for line in _fields(_OWN_GROUPS):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            relative = Path(path.lstrip("/"))
            folders += [_CGROUP / controllers / group for group in (relative, *relative.parents)]
    return unique(folders)


@cache
def _core_quota() -> int | None:
    quotas = []
    for folder in _groups("cpu"):
        quota = _fields(folder / "cpu.max") or (
            _fields(folder / "cpu.cfs_quota_us") + _fields(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0].isdigit():
            quotas.append(-(-int(quota[0]) // int(quota[1])))
    return min(quotas, default=None)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _core_quota() or cores)


def free_memory() -> int | None:
    """Bytes left under the tightest of the machine's, container's and process's limits."""
    if sys.platform != "linux":
        return None
    import resource

    status = "/proc/self/status"
    room = [_kibibytes("/proc/meminfo", "MemAvailable:")]
    for folder in _groups("memory"):
        with suppress(IndexError, ValueError):
            limit = (_fields(folder / "memory.max") or _fields(folder / "memory.limit_in_bytes"))[0]
            room.append(int(limit) - (_kibibytes(status, "RssAnon:") or 0))
    for kind, key in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            room.append(cap - (_kibibytes(status, key) or 0))
    return min((max(size, 0) for size in room if size is not None), default=None)


def readable_size(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def require_memory(size: int, purpose: str, remedy: str) -> None:
    """Refuse work that would not fit in memory, before the system kills the process for it."""
    if size > _NOT_WORTH_CHECKING and (free := free_memory()) is not None and size > free:
        raise Unavailable(
            f"{purpose} needs {readable_size(size)} of memory, and {readable_size(free)} "
            f"is free. {remedy}"
        )
