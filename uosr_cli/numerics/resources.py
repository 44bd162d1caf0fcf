"""The cores and memory that this process may really use."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from uosr_cli.errors import Unavailable

_CGROUP = Path("/sys/fs/cgroup")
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


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quota = _fields(_CGROUP / "cpu.max") or (
        _fields(_CGROUP / "cpu/cpu.cfs_quota_us") + _fields(_CGROUP / "cpu/cpu.cfs_period_us")
    )
    if len(quota) == 2 and quota[0].isdigit():
        cores = min(cores, -(-int(quota[0]) // int(quota[1])))
    return cores


def free_memory() -> int | None:
    """Bytes left under the tightest of the machine's, container's and process's limits."""
    if sys.platform != "linux":
        return None
    import resource

    status = "/proc/self/status"
    room = [_kibibytes("/proc/meminfo", "MemAvailable:")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(IndexError, ValueError):
            room.append(int(_fields(_CGROUP / name)[0]) - (_kibibytes(status, "RssAnon:") or 0))
    for limit, key in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        if (cap := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            room.append(cap - (_kibibytes(status, key) or 0))
    return min((max(size, 0) for size in room if size is not None), default=None)


def readable_size(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def require_memory(size: int, purpose: str, remedy: str) -> None:
    """Refuse now, with the figures, rather than be killed later."""
    if size > _NOT_WORTH_CHECKING and (free := free_memory()) is not None and size > free:
        raise Unavailable(
            f"{purpose} needs {readable_size(size)} of memory, and {readable_size(free)} "
            f"is free. {remedy}"
        )
