"""One option of the command line, and the keyword that it stands for in Python."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Annotated, Any

import typer

from uosr_cli.errors import InputError


class Purpose(Enum):
    FUNCTION = auto()  # a keyword of the command's Python function
    RUN = auto()  # a keyword of `Run`
    COMMAND = auto()  # for the command itself, as the inputs and the output are


@dataclass(frozen=True)
class Option:
    """An option or argument. `usage` is as in the help: "--seed N", "--balanced" or "RUN".

    An option that is not given is not passed on, so only the Python function holds its default.
    """

    usage: str
    help: str
    kind: Any = str  # the type of its value; `list[str]` if it may be repeated
    keyword: str | None = None  # if that is not the same words as the flag
    convert: Callable[[Any], Any] | None = None
    short: str | None = None
    required: bool = False
    least: int | None = None
    most: int | None = None
    panel: str | None = None
    purpose: Purpose = Purpose.FUNCTION

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_").lower()

    @property
    def is_argument(self) -> bool:
        return not self.usage.startswith("-")

    @property
    def is_flag(self) -> bool:
        return not self.is_argument and " " not in self.usage

    def parameter(self) -> inspect.Parameter:
        """Make the parameter from which typer learns how to parse this option."""
        kind = (bool if self.is_flag else self.kind) | None
        if self.is_argument:
            info = typer.Argument(metavar=self.flag)
        else:
            info = typer.Option(
                *filter(None, [self.flag, self.short]),
                min=self.least,
                max=self.most,
                case_sensitive=False,
            )
        return inspect.Parameter(
            self.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if self.required else None,
            annotation=Annotated[kind, info],
        )


def argument(name: str, help: str, kind: Any = str, required: bool = False) -> Option:
    return Option(name, help, kind, required=required, purpose=Purpose.COMMAND)


def switch_off(flag: str, keyword: str, help: str) -> Option:
    """A flag such as --no-shuffle, which stands for shuffle=False."""
    return Option(flag, help, keyword=keyword, convert=lambda _: False)


def panel(title: str, *options: Option, purpose: Purpose = Purpose.FUNCTION) -> tuple[Option, ...]:
    """Options that the help shows together."""
    return tuple(replace(option, panel=title, purpose=purpose) for option in options)


def pairs(flag: str, example: str, value: Callable[[str], Any] = str) -> Callable[[list[str]], Any]:
    """The conversion for a repeatable NAME=VALUE option."""

    def convert(texts: list[str]) -> dict[str, Any]:
        values = {}
        for text in texts:
            name, equals, written = text.rpartition("=")
            if name.strip() in values:
                raise InputError(f"{flag} has the name '{name}' twice. Give each once.")
            try:
                values[name.strip()] = value(written)
            except ValueError:
                equals = ""
            if not equals:
                raise InputError(
                    f"{flag} {text}: write a name and a value, as in {flag} {example}."
                )
        return values

    return convert
