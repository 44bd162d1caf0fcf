"""What every command shares: option groups, threads, progress, and errors as exit statuses."""

import inspect
import os
import signal
import threading
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from uosr_cli.cli.console import progress_bars, tell
from uosr_cli.errors import InputError

GATE_FAILED, BAD_INPUT, FAULT, INTERRUPTED = 1, 2, 3, 130
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_THREADS = inspect.Parameter(
    "threads",
    _KEYWORD,
    default=None,
    annotation=Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Threads to use. Default: every usable core."),
    ],
)


class SingleValues(TyperCommand):
    """Click would keep the last value of a repeated option, and drop the others in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not (
                option.multiple or getattr(option, "is_flag", True)
            ):
                tell(
                    "error",
                    f"{option.opts[0]} takes one value, but is repeated. Keep one.",
                )
                raise typer.Exit(BAD_INPUT)
        return super().parse_args(ctx, args)


def _is_group(annotation: Any) -> bool:
    return hasattr(annotation, "_fields")


def _run(function: Callable[..., None], threads: int | None, arguments: dict[str, Any]) -> None:
    from uosr_cli.numerics.parallel import working

    if threading.current_thread() is threading.main_thread():
        # So that a job runner's kill also removes a half-written file.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress_bars() as progress, working(threads, progress):
            function(**arguments)
    except (typer.Exit, typer.BadParameter):
        raise
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        return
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


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Typer has no option groups, so a NamedTuple parameter is spread into its fields."""
    own = inspect.signature(function).parameters
    groups = {name: p.annotation for name, p in own.items() if _is_group(p.annotation)}
    parameters = [p for name, p in own.items() if name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()
    parameters = [parameter.replace(kind=_KEYWORD) for parameter in (*parameters, _THREADS)]

    def command(threads: int | None, **arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(*(arguments.pop(field) for field in group._fields))
        _run(function, threads, arguments)

    command.__doc__ = function.__doc__
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
