"""The pages of `--help`.

They are drawn here because typer's own show the names of Python types, in a way that changes from
one release to the next, and break a long example across lines.
"""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, get_origin

from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from uosr_cli.cli.option import Option

Panels: TypeAlias = Mapping[str, Sequence[tuple[str, str]]]  # names and their help, by title
_HELP = Option("--help", "Show this message and exit.", short="-h")


def option_panels(options: Iterable[Option]) -> Panels:
    """Sort the options into panels, with the arguments and the general options first."""
    panels: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
    for option in (*options, _HELP):
        title = "Arguments" if option.is_argument else option.panel or "Options"
        name = f"{option.short}, {option.usage}" if option.short else option.usage
        text = f"{option.help} Required." if option.required else option.help
        panels.setdefault(title, []).append((name, text))
    return {title: rows for title, rows in panels.items() if rows}


def command_usage(name: str, options: Iterable[Option]) -> str:
    words = [f"uosr {name} [OPTIONS]"]
    for option in options:
        if option.is_argument:
            word = option.usage if option.required else f"[{option.usage}]"
            words.append(f"{word}..." if get_origin(option.kind) is list else word)
    return " ".join(words)


def print_help(usage: str, docstring: str | None, panels: Panels, example: str) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(f"Usage: {usage}", style="bold", end="\n\n")
    console.print(re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.cleandoc(docstring or "")), end="\n\n")
    for title, rows in panels.items():
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold cyan", no_wrap=True)
        table.add_column(overflow="fold")
        for name, text in rows:
            table.add_row(Text(name), Text(text))
        console.print(Panel(table, title=title, title_align="left", border_style="dim"))
    console.print(f"\nExample: {example}", soft_wrap=True)  # on one line, so that it can be copied
