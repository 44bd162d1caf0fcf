"""Limits on the number of BLAS threads, a setting that uosr shares with the host program.

Any thread may hold the number down. The lowest limit applies, and the host's own setting comes back
when the last hold ends.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_lock = threading.RLock()  # the garbage collector may end an abandoned hold at any point
_holds: list[int] = []
_hosts_counts: dict[str, tuple[Any, int]] = {}  # by the library's path
_applied: tuple[int | None, int] = (None, 0)
_callers = 0


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> list[Any]:
    """The loaded BLAS libraries. The search is slow, so it is repeated only after an import."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    # threadpoolctl 3.8 would ignore every other thread from now on; here the lock keeps order.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _apply() -> None:
    global _applied
    limit = 1 if _callers > 1 else min(_holds, default=None)
    if limit is None:
        while _hosts_counts:
            library, count = _hosts_counts.popitem()[1]
            _set(library, count)
    elif (limit, len(sys.modules)) != _applied:
        for library in _libraries(len(sys.modules)):
            if (count := library.get_num_threads()) != limit:
                _hosts_counts.setdefault(library.filepath, (library, count))
                _set(library, limit)
    _applied = (limit, len(sys.modules))


@contextmanager
def held_to(threads: int) -> Iterator[None]:
    try:
        with _lock:
            _holds.append(threads)
            _apply()
        yield
    finally:
        with _lock:
            _holds.remove(threads)
            _apply()


@contextmanager
def shared() -> Iterator[None]:
    """Let a lone caller use every core, but give several callers one each, to avoid contention."""
    global _callers
    try:
        with _lock:
            _callers += 1
            _apply()
        yield
    finally:
        with _lock:
            _callers -= 1
            _apply()
