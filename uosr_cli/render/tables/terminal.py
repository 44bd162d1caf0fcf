"""Grids as rich tables that fit the width, splitting rather than cutting a number."""

import io
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from uosr_cli.render.tables.grid import Column, Grid, heading, panels, printable

_FOLDED_WIDTH = 22  # text may wrap down to this before a table is split
_RULE = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")


def _header(column: Column) -> str:
    text = printable(heading(column))
    text = text.replace(" ", "\n", 1) if column.numeric else text
    return printable(column.group) + "\n" * (2 - text.count("\n")) + text if column.group else text


def _cells(column: Column) -> list[Text]:
    return [
        Text(f"*{printable(cell.text)}", "bold green") if cell.best else Text(printable(cell.text))
        for cell in column.cells
    ]


def _width(column: Column) -> int:
    lines = [*_header(column).split("\n"), *(cell.plain for cell in _cells(column))]
    return max(map(cell_len, lines))


def _least_width(column: Column) -> int:
    return _width(column) if column.numeric else min(_width(column), _FOLDED_WIDTH)


def _table(columns: Sequence[Column], width: int) -> Table:
    widths = [_width(column) for column in columns]
    roomy = sum(_least_width(column) + 2 for column in columns) <= width + 2
    gaps = (len(columns) - 1) * (1 + roomy)
    foldable = [i for i, column in enumerate(columns) if not column.numeric]
    while foldable and sum(widths) + gaps > width and max(widths[i] for i in foldable) > 8:
        widths[max(foldable, key=widths.__getitem__)] -= 1
    table = Table(box=_RULE, show_edge=False, pad_edge=False, padding=(0, 0, 0, int(roomy)))
    for column, size in zip(columns, widths):
        table.add_column(
            Text(_header(column)),
            justify="right" if column.numeric else "left",
            width=size,
            overflow="fold",
        )
    for row in zip(*map(_cells, columns)):
        table.add_row(*row)
    return table


def terminal_text(grids: Sequence[Grid], footer: str, width: int, colour: bool) -> str:
    out = io.StringIO()
    console = Console(file=out, width=width, force_terminal=colour, highlight=False)
    for index, grid in enumerate(grids):
        if index:
            console.print()
        fits = cell_len(grid.full_title()) <= width
        for line in [grid.full_title()] if fits else filter(None, [grid.title, grid.subtitle]):
            console.print(Text(printable(line), "bold"))
        for number, panel in enumerate(
            panels(grid, width + 1, lambda column: _least_width(column) + 1)
        ):
            if number:
                console.print()
            console.print(_table(panel, width))
        captions = list(grid.captions)
        if any(cell.best for row in grid.rows() for cell in row):
            captions[:1] = [" ".join(["* best.", *captions[:1]])]
        for caption in captions:
            console.print(Text(printable(caption), "dim"))
    if footer:
        console.print(Text(printable(footer), "dim"))
    return "".join(f"{line.rstrip()}\n" for line in out.getvalue().splitlines())
