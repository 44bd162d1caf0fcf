"""Ordered, bounded work on threads, with progress.

Each thread holds BLAS to one core, so that the work between products is parallel too.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeAlias, TypeVar

from uosr_cli.errors import require_within
from uosr_cli.numerics import blas
from uosr_cli.numerics.resources import usable_cores

Item = TypeVar("Item")
Out = TypeVar("Out")
Reporter: TypeAlias = Callable[[str, int, int], None]

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


@contextmanager
def working(threads: int | None = None, progress: Reporter | None = None) -> Iterator[None]:
    """Set the number of threads, and report progress, within a `with` block.

    The settings apply to the uosr calls that this thread makes inside the block. Without it, uosr
    uses every core that the process may use, and reports no progress.

    Parameters
    ----------
    threads : int, optional
        How many threads to use, from 1 to 1,024. While the block lasts, this also limits BLAS in
        the whole process.
    progress : callable, optional
        Called as `progress(task, done, total)` as work advances. `task` is a text such as
        "Scoring rows", and `done` and `total` count its steps.

    Examples
    --------
    >>> import uosr_cli as uosr
    >>> tasks = set()
    >>> with uosr.working(threads=1, progress=lambda task, done, total: tasks.add(task)):
    ...     report = uosr.evaluate("sample_data", methods=["msp"])
    >>> "Scoring rows" in tasks
    True
    """
    require_within("threads", threads, 1, 1024)
    with ExitStack() as stack:
        stack.callback(_threads.reset, _threads.set(threads))
        stack.callback(_reporter.reset, _reporter.set(progress))
        if threads is not None:
            stack.enter_context(blas.held_to(threads))
        yield


def thread_count() -> int:
    return _threads.get() or usable_cores()


def parallel_map(
    work: Callable[[Item], Out],
    items: Iterable[Item],
    count: int,
    task: str | None = None,
    *,
    uses_blas: bool = True,
) -> Iterator[Out]:
    """`map` over `count` items. A lazy iterable is drawn only a little ahead of the results.

    The calling thread only waits, so it answers an interrupt at once.
    """
    threads = max(1, min(thread_count(), count))
    ahead = count if isinstance(items, list) else 2 * threads
    report = _reporter.get()
    context = copy_context()
    pending: deque[Future[Out]] = deque()
    done = 0

    def finish_one() -> Out:
        nonlocal done
        result = pending.popleft().result()
        done += 1
        if report and task:
            report(task, done, count)
        return result

    with ExitStack() as stack:
        if uses_blas and threads > 1:
            stack.enter_context(blas.held_to(1))
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        if report and task:
            report(task, 0, count)
        for item in items:
            pending.append(pool.submit(context.copy().run, work, item))
            if len(pending) >= ahead:
                yield finish_one()
        while pending:
            yield finish_one()


def in_turn(items: Sequence[Item], task: str) -> Iterator[Item]:
    """The items one by one, with progress, for steps that are parallel inside."""
    report = _reporter.get() or (lambda *_: None)
    for done, item in enumerate(items):
        report(task, done, len(items))
        yield item
    report(task, len(items), len(items))
