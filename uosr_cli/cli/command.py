"""What every command shares: its options, threads, progress, and errors as exit statuses."""

import inspect
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import typer

import uosr_cli as uosr
from uosr_cli.cli.console import progress_bars, tell
from uosr_cli.cli.option import Option, Purpose
from uosr_cli.cli.shared_options import CONFIG, THREADS
from uosr_cli.errors import AimNotMet, InputError

GATE_FAILED, BAD_INPUT, FAULT, INTERRUPTED = 1, 2, 3, 130


class Given:
    """The options that the user gave, sorted by what they are for."""

    def __init__(self, options: Sequence[Option], values: Mapping[str, Any]) -> None:
        by_purpose: dict[Purpose, dict[str, Any]] = {purpose: {} for purpose in Purpose}
        for option in options:
            value = values[option.name]
            if value is not None and value is not False and value != []:
                converted = option.convert(value) if option.convert else value
                by_purpose[option.purpose][option.keyword or option.name] = converted
        self.keywords = by_purpose[Purpose.FUNCTION]
        self.reading = by_purpose[Purpose.RUN]
        self._for_command = by_purpose[Purpose.COMMAND]

    def __getitem__(self, name: str) -> Any:
        """An input or an output option; None if it was not given."""
        return self._for_command.get(name)

    def run(self, source: str | None) -> "uosr.Run":
        return uosr.Run("." if source is None else source, **self.reading)

    def runs(self, sources: Sequence[str] | None) -> "list[uosr.Run]":
        if len(sources or ()) > 1 and "test" in self.reading:
            raise InputError("--test would replace every input. Give it with one run at most.")
        return [self.run(source) for source in sources or ["."]]


class Command(NamedTuple):
    function: Callable[[Given], None]  # its name and docstring are the command's
    options: Sequence[Option]
    example: str

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").partition("\n")[0]

    def callback(self) -> Callable[..., None]:
        """A function whose signature tells typer the options."""

        def callback(**values: Any) -> None:
            with errors_as_statuses():
                _run(self.function, Given(self.options, values))

        parameters = [option.parameter() for option in self.options]
        callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        callback.__annotations__ = {p.name: p.annotation for p in parameters}
        return callback


def command(*options: Option, example: str) -> Callable[[Callable[[Given], None]], Command]:
    return lambda function: Command(function, (*options, CONFIG, THREADS), example)


def _run(function: Callable[[Given], None], given: Given) -> None:
    if threading.current_thread() is threading.main_thread():
        # So that a job runner's kill also removes a half-written file.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress_bars() as progress, uosr.working(given["threads"], progress):
        function(given)


@contextmanager
def errors_as_statuses() -> Iterator[None]:
    try:
        yield
    except (typer.Exit, typer.BadParameter):
        raise
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        return
    except AimNotMet as error:
        tell("failed", f"{error.message} Nothing was written.")
        raise typer.Exit(GATE_FAILED) from None
    except InputError as error:
        tell("error", error.message)
        raise typer.Exit(BAD_INPUT) from None
    except Exception as error:
        if isinstance(error, MemoryError) or "can't start new thread" in str(error):
            tell("error", f"out of memory ({error}). Use fewer rows, methods or --threads.")
            raise typer.Exit(BAD_INPUT) from None
        if os.environ.get("UOSR_TRACEBACK"):
            raise
        tell(
            "error",
            f"a fault in uosr itself ({type(error).__name__}: {error}). Please report it, with "
            "the output of the same command under UOSR_TRACEBACK=1.",
        )
        raise typer.Exit(FAULT) from None
