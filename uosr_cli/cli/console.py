"""Standard output for results; standard error for notes, errors and progress."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TextIO

from uosr_cli.errors import InputError

_COLOURS = {"error": "red", "failed": "red", "passed": "green", "skipped": "yellow", "note": "cyan"}
_QUIET_SECONDS = 0.4  # a job that ends sooner shows no progress


def is_terminal(stream: TextIO | None) -> bool:
    """Python gives None for a stream that was closed before it started."""
    return stream is not None and stream.isatty()


def has_colour(stream: TextIO) -> bool:
    return (
        is_terminal(stream) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def table_width() -> int:
    return max(shutil.get_terminal_size((80, 24)).columns, 40)


def tell(kind: str, message: str) -> None:
    """Print one labelled line, such as a note or an error, on standard error."""
    from typer import style

    from uosr_cli.render.tables.grid import printable

    label = style(f"{kind}:", fg=_COLOURS[kind]) if has_colour(sys.stderr) else f"{kind}:"
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"{label} {printable(message)}\n")
        sys.stderr.flush()


@contextmanager
def standard_output() -> Iterator[BinaryIO]:
    """Open standard output. A closed pipe is ignored, and any other failure is an error."""
    if sys.stdout is None:
        raise InputError("standard output is closed. Name a file with -o.")
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        pass
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror or error}.") from None


def emit(text: str) -> None:
    with standard_output() as out:
        out.write(text.encode(errors="replace"))


class _Bars:
    """A bar for each running task. The display is up only while there is one."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._display: Any = None
        self._tasks: dict[str, Any] = {}

    def update(self, task: str, done: int, total: int) -> None:
        with self._lock:
            if done == total and task in self._tasks:
                self._display.remove_task(self._tasks.pop(task))
                if not self._tasks:
                    self.close()
            elif done < total and time.monotonic() - self._started > _QUIET_SECONDS:
                self._display = self._display or self._open()
                if task not in self._tasks:
                    self._tasks[task] = self._display.add_task(task, total=total)
                self._display.update(self._tasks[task], completed=done, total=total)

    def _open(self) -> Any:
        from rich.console import Console
        from rich.progress import Progress

        display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        display.start()
        return display

    def close(self) -> None:
        if self._display:
            self._display.stop()
        self._display, self._tasks = None, {}


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None] | None]:
    bars = _Bars()
    try:
        yield bars.update if is_terminal(sys.stderr) else None
    finally:
        bars.close()
